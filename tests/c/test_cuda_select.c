/* The GPU's TopK, NonMaxSuppression, NonZero, scatters and running totals, against the reference.
 */
#include <math.h>

#include "support/gpu.h"

/* With `levels` distinct values, so that many tie; or with 0, reals of which few do. */
static void fill_levels(ig_tensor *t, int64_t levels) {
    for (int64_t i = 0; levels && i < ig_count(t); i++)
        ig_put(t, i, (double)random_between(-levels / 2, (levels - 1) / 2));
}

/* ---- TopK ---- */

static void check_top_k(ig_dtype dtype, int64_t levels, int64_t k, int axis, int rank,
                        const int64_t *dims) {
    for (int largest = 0; largest < 2; largest++) {
        test_layer *layer = new_layer(ig_onnx_op("TopK"));
        ig_tensor *x = layer_input(layer, dtype, rank, dims);
        fill_levels(x, levels);
        static const double odd[] = {NAN, INFINITY, -INFINITY, -0.0};
        for (size_t i = 0; ig_is_float(dtype) && i < IG_COUNT_OF(odd); i++)
            ig_put(x, random_between(0, ig_count(x) - 1), odd[i]);
        layer_ints(layer, 1, &k);
        layer_set_outputs(layer, 2);
        ig_set_int(layer->node, "axis", axis);
        ig_set_int(layer->node, "largest", largest);
        check_gpu_tactics(layer);
    }
}

static void top_k_keeps_the_lower_index_of_a_tie(void **state) {
    (void)state;
    check_top_k(IG_FLOAT32, 0, 1, 1, LAYER_DIMS(5, 1));
    check_top_k(IG_FLOAT32, 3, 4, 1, LAYER_DIMS(2, 9, 3));
    check_top_k(IG_FLOAT32, 0, 37, 0, LAYER_DIMS(37, 2));
    check_top_k(IG_FLOAT32, 1, 150, 1, LAYER_DIMS(2, 300));
    check_top_k(IG_FLOAT16, 0, 5, -1, LAYER_DIMS(3, 1000));
    check_top_k(IG_INT64, 600, 70, -1, LAYER_DIMS(2, 500));
}

static void top_k_takes_long_lines_and_a_large_k(void **state) {
    (void)state;
    check_top_k(IG_FLOAT32, 200, 90, 1, LAYER_DIMS(2, 8300));
    check_top_k(IG_FLOAT32, 0, 2100, 0, LAYER_DIMS(2200));
}

/* ---- NonMaxSuppression and NonZero ---- */

typedef struct detections {
    int64_t images, classes, boxes, most_kept;
    double most_overlap, least_score; /* a NaN score is left out */
    bool is_centered;
} detections;

/* Small whole coordinates give overlaps that equal the threshold. */
static test_layer *suppression_layer(detections d) {
    test_layer *layer = new_layer(ig_onnx_op("NonMaxSuppression"));
    fill_levels(layer_input(layer, IG_FLOAT32, LAYER_DIMS(d.images, d.boxes, 4)), 12);
    ig_tensor *scores = layer_input(layer, IG_FLOAT32, LAYER_DIMS(d.images, d.classes, d.boxes));
    fill_levels(scores, 40);
    if (d.boxes) ig_put(scores, 0, NAN);
    layer_ints(layer, 1, &d.most_kept);
    ig_put(layer_input(layer, IG_FLOAT32, LAYER_DIMS(1)), 0, d.most_overlap);
    if (!isnan(d.least_score))
        ig_put(layer_constant(layer, IG_FLOAT32, LAYER_DIMS(1)), 0, d.least_score);
    ig_set_int(layer->node, "center_point_box", d.is_centered);
    return layer;
}

static void suppression_selects_what_the_reference_does(void **state) {
    (void)state;
    static const detections cases[] = {
        {2, 3, 90, INT64_MAX, 0.5, -10, false},
        {1, 2, 300, 150, 0.25, NAN, true},
        {1, 1, 2100, 20, 0, NAN, false},
        {2, 35, 5, 2, 0.5, 12, false},
        {1, 2, 20, -1, 0.5, 0, false},
        {1, 2, 20, 5, 0.5, 99, false},
        {1, 2, 0, 5, 0.5, 0, false},
    };
    for (size_t i = 0; i < IG_COUNT_OF(cases); i++) check_gpu_tactics(suppression_layer(cases[i]));
    check_gpu_tactics_fail(suppression_layer((detections){1, 1, 4, 2, 1.5, 0, false}),
                           "iou_threshold is 1.5");
}

static void check_non_zero(ig_dtype dtype, int64_t levels, int rank, const int64_t *dims) {
    test_layer *layer = new_layer(ig_onnx_op("NonZero"));
    fill_levels(layer_input(layer, dtype, rank, dims), levels);
    check_gpu_tactics(layer);
}

static void non_zero_lists_coordinates_in_order(void **state) {
    (void)state;
    check_non_zero(IG_BOOL, 0, LAYER_DIMS(3, 41, 37));
    check_non_zero(IG_BOOL, 0, LAYER_DIMS(3, 0));
    check_non_zero(IG_FLOAT16, 3, LAYER_DIMS(70));
    check_non_zero(IG_FLOAT16, 1, LAYER_DIMS(4, 5));
    check_non_zero(IG_FLOAT16, 0, 0, NULL);
}

/* ---- Scatters ---- */

/* Its indices run up to `highest`, along an axis of 7. */
static test_layer *elements_layer(ig_dtype dtype, const char *reduction, int64_t updates,
                                  double highest) {
    test_layer *layer = new_layer(ig_onnx_op("ScatterElements"));
    layer_input(layer, dtype, LAYER_DIMS(3, 7, 4));
    ig_tensor *indices = layer_input(layer, IG_INT64, LAYER_DIMS(2, updates, 3));
    fill_random(indices, -7, 6);
    if (updates) ig_put(indices, 1, highest);
    layer_input(layer, dtype, LAYER_DIMS(2, updates, 3));
    ig_set_int(layer->node, "axis", 1);
    ig_set_string(layer->node, "reduction", reduction);
    return layer;
}

static void check_tuples(const char *reduction, int length) {
    const int64_t dims[] = {4, 5, 3};
    int64_t update_dims[5] = {2, 9};
    for (int i = length; i < 3; i++) update_dims[2 + i - length] = dims[i];
    test_layer *layer = new_layer(ig_onnx_op("ScatterND"));
    layer_input(layer, IG_FLOAT32, 3, dims);
    fill_random(layer_input(layer, IG_INT64, LAYER_DIMS(2, 9, length)), -3, 2);
    layer_input(layer, IG_FLOAT32, 5 - length, update_dims);
    ig_set_string(layer->node, "reduction", reduction);
    check_gpu_tactics(layer);
}

static void updates_of_one_element_apply_in_order(void **state) {
    (void)state;
    check_gpu_tactics(elements_layer(IG_FLOAT32, "none", 0, 6));
    check_gpu_tactics(elements_layer(IG_FLOAT32, "none", 90, 6));
    check_gpu_tactics(elements_layer(IG_FLOAT32, "max", 5, 6));
    check_gpu_tactics(elements_layer(IG_INT8, "mul", 9, 6));
    check_gpu_tactics(elements_layer(IG_INT64, "min", 9, 6));
    /* float16 rounds each sum, so another order would show. */
    check_gpu_tactics(elements_layer(IG_FLOAT16, "add", 700, 6));
    for (int length = 0; length <= 3; length++) {
        check_tuples("none", length);
        check_tuples("max", length);
    }
    check_no_gpu_tactic_fits(elements_layer(IG_FLOAT32, "mean", 5, 6));
}

static void a_scatter_reports_a_bad_index(void **state) {
    (void)state;
    check_gpu_tactics_fail(elements_layer(IG_FLOAT32, "none", 5, 7), "index 7 is out of range");
    check_gpu_tactics_fail(elements_layer(IG_FLOAT32, "max", 5, -8), "index -8 is out of range");
}

/* ---- Running totals ---- */

static test_layer *cumulative_layer(const char *op, ig_dtype dtype, int axis, int rank,
                                    const int64_t *dims) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    layer_input(layer, dtype, rank, dims);
    ig_put_int(layer_input(layer, IG_INT32, 0, NULL), 0, axis);
    ig_set_int(layer->node, "exclusive", random_between(0, 1));
    ig_set_int(layer->node, "reverse", random_between(0, 1));
    return layer;
}

static void running_totals_take_any_axis(void **state) {
    (void)state;
    static const int64_t shapes[][3] = {{3, 70, 21}, {1, 2, 2300}, {600, 1, 3}};
    for (size_t i = 0; i < IG_COUNT_OF(shapes); i++) {
        for (int axis = -3; axis < 0; axis++) {
            check_gpu_tactics(cumulative_layer("CumSum", IG_FLOAT32, axis, 3, shapes[i]));
            check_gpu_tactics(cumulative_layer("CumProd", IG_INT32, axis, 3, shapes[i]));
        }
    }
    check_gpu_tactics_fail(cumulative_layer("CumSum", IG_FLOAT32, 2, LAYER_DIMS(3, 4)), "axis");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_k_keeps_the_lower_index_of_a_tie),
        cmocka_unit_test(top_k_takes_long_lines_and_a_large_k),
        cmocka_unit_test(suppression_selects_what_the_reference_does),
        cmocka_unit_test(non_zero_lists_coordinates_in_order),
        cmocka_unit_test(updates_of_one_element_apply_in_order),
        cmocka_unit_test(a_scatter_reports_a_bad_index),
        cmocka_unit_test(running_totals_take_any_axis),
    };
    return RUN_GPU_TESTS(tests, 0);
}
