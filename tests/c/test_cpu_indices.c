/* The tactics that make and use positions: integer arithmetic, CumSum, TopK and GatherElements. */
#include <math.h>

#include "support/tactics.h"

enum { RANK = 3 };

static const ig_dtype integer_types[] = {IG_INT64, IG_INT32, IG_BOOL};

/* Some of its axes are broadcast. Many elements are equal, and some are the type's extremes. */
static void add_integers(test_layer *layer, ig_dtype dtype, const int64_t *shape) {
    int64_t dims[RANK];
    for (int i = 0; i < RANK; i++) dims[i] = random_between(0, 3) ? shape[i] : 1;
    ig_tensor *t = layer_input(layer, dtype, RANK, dims);
    if (dtype == IG_BOOL) return;
    fill_random(t, -3, 3);
    int64_t most = dtype == IG_INT64 ? INT64_MAX : INT32_MAX;
    for (int64_t i = 0; i < ig_count(t); i += 5) ig_put_int(t, i, i % 2 ? most - i % 3 : -most - 1);
}

static void combines_integers(void **state) {
    (void)state;
    static const char *const names[] = {"Add",         "Sub",     "Mul",           "Min",
                                        "Max",         "Equal",   "Less",          "Where",
                                        "LessOrEqual", "Greater", "GreaterOrEqual"};
    for (size_t round = 0; round < 8 * IG_COUNT_OF(names); round++) {
        test_layer *layer = new_layer(ig_onnx_op(names[round / 8]));
        bool chooses = ig_is_op(layer->node, "Where");
        ig_dtype dtype = integer_types[round % (chooses || ig_is_op(layer->node, "Equal") ? 3 : 2)];
        int64_t dims[RANK];
        random_dims(RANK, dims, 20000);
        if (chooses) add_integers(layer, IG_BOOL, dims);
        for (int i = 0; i < 2; i++) add_integers(layer, dtype, dims);
        check_tactics(layer);
    }
}

static void casts_integers(void **state) {
    (void)state;
    for (int round = 0; round < 18; round++) {
        test_layer *layer = new_layer(ig_onnx_op("Cast"));
        add_integers(layer, integer_types[round % 3], (int64_t[]){3, 7, 131});
        ig_set_int(layer->node, "to", integer_types[round / 3 % 3]);
        check_tactics(layer);
    }
}

static void sums_along_any_axis(void **state) {
    (void)state;
    for (int round = 0; round < 48; round++) {
        test_layer *layer = new_layer(ig_onnx_op("CumSum"));
        int64_t dims[RANK];
        random_dims(RANK, dims, 20000);
        layer_input(layer, round % 2 ? IG_FLOAT32 : IG_INT64, RANK, dims);
        ig_put_int(layer_constant(layer, IG_INT64, 0, dims), 0, random_between(-RANK, RANK - 1));
        ig_set_int(layer->node, "exclusive", round / 2 % 2);
        ig_set_int(layer->node, "reverse", round / 4 % 2);
        check_tactics(layer);
    }
}

static void ranks_ties_zeros_and_nan(void **state) {
    (void)state;
    static const float specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0F, 0.9F, -0.9F};
    for (int round = 0; round < 40; round++) {
        test_layer *layer = new_layer(ig_onnx_op("TopK"));
        int64_t length = random_between(1, round % 3 ? 40 : 900);
        ig_tensor *x = layer_input(layer, IG_FLOAT32, LAYER_DIMS(random_between(1, 30), length));
        for (int64_t i = 0; round % 4 > 1 && i < ig_count(x); i += random_between(1, 9))
            ig_put(x, i, specials[random_between(0, IG_COUNT_OF(specials) - 1)]);
        layer_ints(layer, 1, (int64_t[]){random_between(1, length)});
        ig_set_int(layer->node, "largest", round % 2);
        layer_set_outputs(layer, 2);
        check_tactics(layer);
    }
}

static void gathers_elements(void **state) {
    (void)state;
    static const ig_dtype types[] = {IG_FLOAT32, IG_INT64, IG_UINT8};
    for (int round = 0; round < 30; round++) {
        test_layer *layer = new_layer(ig_onnx_op("GatherElements"));
        int rank = (int)random_between(1, RANK), axis = (int)random_between(0, rank - 1);
        int64_t dims[RANK];
        random_dims(rank, dims, 20000);
        layer_input(layer, types[round % 3], rank, dims);
        int64_t size = dims[axis];
        for (int i = 0; i < rank; i++) dims[i] = random_between(1, i == axis ? 20 : dims[i]);
        ig_tensor *indices = layer_input(layer, IG_INT64, rank, dims);
        fill_random(indices, (double)-size, (double)size - 1);
        ig_set_int(layer->node, "axis", axis);
        if (round % 5) {
            check_tactics(layer);
        } else {
            ig_put_int(indices, ig_count(indices) - 1, round % 2 ? size : -size - 1);
            check_tactics_fail(layer, "is out of range for an axis of size");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(combines_integers),   cmocka_unit_test(casts_integers),
        cmocka_unit_test(sums_along_any_axis), cmocka_unit_test(ranks_ties_zeros_and_nan),
        cmocka_unit_test(gathers_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
