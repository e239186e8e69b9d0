/* The GPU's reductions, normalizations and pools, against the reference. */
#include <math.h>

#include "support/gpu.h"

/* ---- Reductions ---- */

typedef struct reduce_case {
    int rank;
    int64_t dims[5];
    int axis_count;
    int64_t axes[3];
} reduce_case;

static const reduce_case short_rows = {2, {37, 13}, 1, {-1}}, one_long_row = {1, {17011}, 0, {0}};

static test_layer *reduce_layer(const char *op, ig_dtype dtype, const reduce_case *c,
                                ig_tensor **x) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    *x = layer_input(layer, dtype, c->rank, c->dims);
    layer_ints(layer, c->axis_count, c->axes);
    return layer;
}

static void check_reduce(const char *op, ig_dtype dtype, const reduce_case *c, double least,
                         double most) {
    ig_tensor *x;
    test_layer *layer = reduce_layer(op, dtype, c, &x);
    fill_random(x, least, most);
    check_gpu_tactics(layer);
}

static void reductions_take_any_axes(void **state) {
    (void)state;
    static const reduce_case cases[] = {
        {2, {301, 3}, 1, {1}},
        {2, {3, 700}, 1, {1}},
        {4, {2, 7, 7, 40}, 2, {1, 2}},
        {2, {1300, 19}, 1, {0}},
        {2, {5000, 2}, 1, {0}},
        {2, {3, 4200}, 1, {0}},
        {5, {3, 4, 5, 2, 7}, 3, {0, 2, 4}},
        {5, {3, 4, 5, 2, 7}, 2, {1, 3}},
        {3, {4, 1, 5}, 1, {1}},
        {3, {4, 0, 5}, 1, {1}},
        {3, {4, 6, 5}, 0, {0}},
        {0, {0}, 0, {0}},
    };
    for (size_t i = 0; i < IG_COUNT_OF(cases); i++)
        check_reduce("ReduceMean", IG_FLOAT32, &cases[i], 0, 1);
    ig_tensor *x;
    test_layer *layer =
        reduce_layer("ReduceMean", IG_FLOAT32, &(reduce_case){2, {3, 5}, 0, {0}}, &x);
    ig_set_int(layer->node, "noop_with_empty_axes", 1);
    check_gpu_tactics(layer);
}

static void each_reduction_runs_in_one_stage_and_two(void **state) {
    (void)state;
    static const struct {
        const char *op;
        ig_dtype dtype;
        double least, most;
    } kinds[] = {
        {"ReduceSum", IG_INT64, -1e17, 1e17},   {"ReduceMean", IG_FLOAT16, 10, 100},
        {"ReduceMean", IG_INT32, -2e9, 1e9},    {"ReduceL1", IG_INT32, -50, 50},
        {"ReduceL2", IG_FLOAT32, -1, 1},        {"ReduceSumSquare", IG_FLOAT64, -1, 1},
        {"ReduceLogSum", IG_FLOAT32, 0, 1},     {"ReduceLogSumExp", IG_FLOAT32, -200, 200},
        {"ReduceProd", IG_FLOAT32, 0.99, 1.01}, {"ReduceMin", IG_INT8, 3, 127},
        {"ReduceMax", IG_FLOAT32, -9, -1},      {"ReduceMin", IG_BOOL, 1, 1},
    };
    for (size_t i = 0; i < IG_COUNT_OF(kinds); i++) {
        check_reduce(kinds[i].op, kinds[i].dtype, &short_rows, kinds[i].least, kinds[i].most);
        check_reduce(kinds[i].op, kinds[i].dtype, &one_long_row, kinds[i].least, kinds[i].most);
        check_reduce(kinds[i].op, kinds[i].dtype, &(reduce_case){2, {3, 0}, 1, {1}}, 0, 0);
    }
}

/* Rows 0 to 3 get a NaN, an infinity, a minus infinity, and nothing but minus infinities. */
static void plant_non_finite(ig_tensor *x) {
    int64_t length = x->dim[x->rank - 1];
    ig_put(x, length / 2, NAN);
    ig_put(x, length + 1, INFINITY);
    ig_put(x, 2 * length, -INFINITY);
    for (int64_t i = 0; i < length; i++) ig_put(x, 3 * length + i, -INFINITY);
}

static void reductions_pass_on_nan_and_infinities(void **state) {
    (void)state;
    static const char *const ops[] = {"ReduceMax", "ReduceMean", "ReduceLogSumExp"};
    for (size_t i = 0; i < IG_COUNT_OF(ops); i++) {
        ig_tensor *x;
        test_layer *layer = reduce_layer(ops[i], IG_FLOAT32, &short_rows, &x);
        plant_non_finite(x);
        check_gpu_tactics(layer);
    }
}

static void check_arg(const char *op, ig_dtype dtype, bool last_wins, int axis, int64_t length) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    ig_tensor *x = layer_input(layer, dtype, LAYER_DIMS(5, length));
    for (int64_t i = 0; i < ig_count(x); i++) ig_put(x, i, (double)random_between(-4, 4));
    if (ig_is_float(dtype)) plant_non_finite(x);
    ig_set_int(layer->node, "axis", axis);
    ig_set_int(layer->node, "select_last_index", last_wins);
    check_gpu_tactics(layer);
}

static void arg_max_and_min_settle_ties(void **state) {
    (void)state;
    for (int axis = 0; axis < 2; axis++) {
        check_arg("ArgMax", IG_FLOAT32, false, axis, 70);
        check_arg("ArgMin", IG_FLOAT16, true, axis, 70);
        check_arg("ArgMin", IG_INT64, false, axis, 70);
    }
    check_arg("ArgMax", IG_FLOAT32, false, 1, 16500);
}

/* ---- Softmax and the normalizations ---- */

static void check_softmax(const char *op, ig_dtype dtype, int axis, int rank, const int64_t *dims) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    ig_tensor *x = layer_input(layer, dtype, rank, dims);
    fill_random(x, 95, 105);
    if (dims[0] > 4 && dims[rank - 1] > 1) plant_non_finite(x);
    ig_set_int(layer->node, "axis", axis);
    check_gpu_tactics(layer);
}

static void softmax_takes_any_axis(void **state) {
    (void)state;
    static const int64_t shapes[][2] = {{9, 1}, {150, 7}, {7, 128}, {2, 1001}, {1, 8400}};
    for (size_t i = 0; i < IG_COUNT_OF(shapes); i++) {
        check_softmax("Softmax", IG_FLOAT32, -1, 2, shapes[i]);
        check_softmax("Softmax", IG_FLOAT16, -1, 2, shapes[i]);
        check_softmax("LogSoftmax", IG_FLOAT32, -1, 2, shapes[i]);
    }
    for (int axis = 0; axis < 3; axis++) {
        check_softmax("Softmax", IG_FLOAT32, axis, LAYER_DIMS(5, 70, 3, 4));
        check_softmax("LogSoftmax", IG_FLOAT32, axis, LAYER_DIMS(3, 8, 4, 1));
    }
}

static void check_norm(const char *op, ig_dtype dtype, int inputs, int outputs, int axis,
                       const int64_t dims[3]) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    fill_random(layer_input(layer, dtype, 3, dims), 9, 11);
    for (int i = 1; i < inputs; i++) layer_constant(layer, dtype, 3 - axis, dims + axis);
    ig_set_int(layer->node, "axis", axis);
    layer_set_outputs(layer, outputs);
    check_gpu_tactics(layer);
}

static void layer_and_rms_norms_take_any_length(void **state) {
    (void)state;
    static const int64_t shapes[][3] = {{3, 11, 5}, {1, 3, 768}, {1, 1, 2051}, {2, 3, 0}};
    for (size_t i = 0; i < IG_COUNT_OF(shapes); i++) {
        for (int axis = 1; axis < 3; axis++) {
            check_norm("LayerNormalization", IG_FLOAT32, 3, 3, axis, shapes[i]);
            check_norm("LayerNormalization", IG_FLOAT16, 2, 1, axis, shapes[i]);
            check_norm("RMSNormalization", IG_FLOAT16, 2, 1, axis, shapes[i]);
        }
    }
    assert_all_gpu_tactics_checked(ig_onnx_op("LayerNormalization"));
    assert_all_gpu_tactics_checked(ig_onnx_op("RMSNormalization"));
}

static void a_scale_that_varies_by_line_stays_on_the_host(void **state) {
    (void)state;
    test_layer *layer = new_layer(ig_onnx_op("LayerNormalization"));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(3, 8));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(3, 8));
    check_no_gpu_tactic_fits(layer);
}

/* With no groups, it is an InstanceNormalization. */
static void check_groups(ig_dtype dtype, int64_t groups, int rank, const int64_t *dims) {
    test_layer *layer =
        new_layer(ig_fused_op(groups ? "GroupNormalization" : "InstanceNormalization"));
    fill_random(layer_input(layer, dtype, rank, dims), 19, 21);
    layer_constant(layer, dtype, LAYER_DIMS(dims[rank - 1]));
    layer_input(layer, dtype, LAYER_DIMS(dims[rank - 1]));
    if (groups) ig_set_int(layer->node, "num_groups", groups);
    check_gpu_tactics(layer);
}

static void images_are_normalized_by_group(void **state) {
    (void)state;
    check_groups(IG_FLOAT32, 0, LAYER_DIMS(2, 5, 7, 3));
    check_groups(IG_FLOAT32, 0, LAYER_DIMS(1, 700, 12));
    check_groups(IG_FLOAT32, 4, LAYER_DIMS(1, 25, 25, 20));
    check_groups(IG_FLOAT32, 1, LAYER_DIMS(3, 1, 9));
    check_groups(IG_FLOAT16, 2, LAYER_DIMS(3, 2, 3, 5, 12));
}

/* ---- Pools ---- */

static void check_pool(const char *op, ig_dtype dtype, int axes, const int64_t *kernel) {
    int64_t dims[5] = {random_between(1, 2)}, strides[3], dilations[3], pads[6];
    for (int i = 0; i < axes; i++) {
        strides[i] = random_between(1, 3);
        dilations[i] = random_between(1, 2);
        pads[i] = random_between(0, kernel[i] - 1);
        pads[axes + i] = random_between(0, kernel[i] - 1);
        dims[1 + i] = kernel[i] * dilations[i] + random_between(0, 4);
    }
    dims[1 + axes] = random_between(0, 2) ? 8 * random_between(1, 2) : random_between(1, 7);
    test_layer *layer = new_layer(ig_fused_op(op));
    ig_tensor *x = layer_input(layer, dtype, axes + 2, dims);
    if (dtype == IG_UINT8)
        fill_random(x, 0, UINT8_MAX);
    else
        ig_put(x, ig_count(x) / 2, NAN);
    ig_set_ints(layer->node, "kernel_shape", kernel, (size_t)axes);
    ig_set_ints(layer->node, "strides", strides, (size_t)axes);
    ig_set_ints(layer->node, "dilations", dilations, (size_t)axes);
    ig_set_ints(layer->node, "pads", pads, 2 * (size_t)axes);
    ig_set_int(layer->node, "ceil_mode", random_between(0, 1));
    if (ig_schema_attr(layer->node->op, "count_include_pad"))
        ig_set_int(layer->node, "count_include_pad", random_between(0, 1));
    check_gpu_tactics(layer);
}

static void pools_take_any_window(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        check_pool("MaxPool", IG_FLOAT16, LAYER_DIMS(3, 2));
        check_pool("MaxPool", IG_FLOAT32, LAYER_DIMS(5));
        check_pool("AveragePool", IG_FLOAT32, LAYER_DIMS(2, 4, 3));
    }
    for (int i = 0; i < 8; i++) check_pool("MaxPool", IG_UINT8, LAYER_DIMS(3, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_take_any_axes),
        cmocka_unit_test(each_reduction_runs_in_one_stage_and_two),
        cmocka_unit_test(reductions_pass_on_nan_and_infinities),
        cmocka_unit_test(arg_max_and_min_settle_ties),
        cmocka_unit_test(softmax_takes_any_axis),
        cmocka_unit_test(layer_and_rms_norms_take_any_length),
        cmocka_unit_test(a_scale_that_varies_by_line_stays_on_the_host),
        cmocka_unit_test(images_are_normalized_by_group),
        cmocka_unit_test(pools_take_any_window),
    };
    return RUN_GPU_TESTS(tests, 0);
}
