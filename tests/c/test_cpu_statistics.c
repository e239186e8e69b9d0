/* The tactics for reductions, softmax and normalization. */
#include <math.h>

#include "support/tactics.h"

static ig_tensor *add_random_input(test_layer *layer, int least_rank) {
    int64_t dims[IG_MAX_RANK];
    int rank = (int)random_between(least_rank, 4);
    random_dims(rank, dims, random_between(0, 3) ? 1500 : 30000);
    return layer_input(layer, IG_FLOAT32, rank, dims);
}

static void reduces_neighbouring_axes(void **state) {
    (void)state;
    static const char *const ops[] = {"ReduceSum", "ReduceMean", "ReduceMax",
                                      "ReduceMin", "ReduceL2",   "ReduceSumSquare"};
    for (int round = 0; round < 180; round++) {
        test_layer *layer = new_layer(ig_onnx_op(ops[round % 6]));
        ig_tensor *x = add_random_input(layer, 1);
        fill_random(x, -1, 2);
        if (round % 7 == 0) ig_put(x, random_between(0, ig_count(x) - 1), NAN);
        int64_t axes[IG_MAX_RANK], first = random_between(0, x->rank - 1);
        int count = (int)random_between(0, x->rank - first);
        for (int i = 0; i < count; i++) axes[i] = first + i - random_between(0, 1) * x->rank;
        if (count) layer_ints(layer, count, axes);
        ig_set_int(layer->node, "keepdims", random_between(0, 1));
        check_tactics(layer);
    }
}

/* Few distinct values make ties, zero among them. */
static void finds_the_first_extreme(void **state) {
    (void)state;
    for (int round = 0; round < 80; round++) {
        test_layer *layer = new_layer(ig_onnx_op(round % 2 ? "ArgMax" : "ArgMin"));
        ig_tensor *x = add_random_input(layer, 1);
        for (int64_t i = 0; i < ig_count(x); i++)
            ig_put(x, i, (double)random_between(0, round) * (round % 2 ? -1 : 1));
        for (int i = 0; round % 3 == 0 && i < 20; i++)
            ig_put(x, random_between(0, ig_count(x) - 1), NAN);
        ig_set_int(layer->node, "axis", random_between(-x->rank, x->rank - 1));
        check_tactics(layer);
    }
}

static void scattered_axes_are_left_to_the_reference(void **state) {
    (void)state;
    test_layer *layer = new_layer(ig_onnx_op("ReduceSum"));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(2, 3, 4));
    layer_ints(layer, LAYER_DIMS(0, 2));
    check_no_tactic_fits(layer);
}

static void pools_whole_planes(void **state) {
    (void)state;
    for (int round = 0; round < 12; round++) {
        test_layer *layer =
            new_layer(ig_onnx_op(round % 2 ? "GlobalMaxPool" : "GlobalAveragePool"));
        fill_random(add_random_input(layer, 3), -1, 2);
        check_tactics(layer);
    }
}

static void softmax_along_any_axis(void **state) {
    (void)state;
    for (int round = 0; round < 60; round++) {
        test_layer *layer = new_layer(ig_onnx_op(round % 2 ? "Softmax" : "LogSoftmax"));
        ig_tensor *x = add_random_input(layer, 1);
        fill_random(x, round % 3 ? -5 : -500, round % 3 ? 5 : -300);
        ig_set_int(layer->node, "axis", random_between(-x->rank, x->rank - 1));
        check_tactics(layer);
    }
}

static void softmax_of_values_that_are_not_finite(void **state) {
    (void)state;
    enum { SIZE = 11 };
    for (int round = 0; round < 4; round++) {
        test_layer *layer = new_layer(ig_onnx_op(round % 2 ? "Softmax" : "LogSoftmax"));
        ig_tensor *x = layer_input(layer, IG_FLOAT32, LAYER_DIMS(SIZE, SIZE));
        for (int i = 0; i < SIZE; i++) ig_put(x, i, -INFINITY);
        for (int i = 0; i < SIZE; i++) ig_put(x, i * SIZE, -INFINITY);
        ig_put(x, 2 * SIZE + 2, NAN);
        ig_put(x, SIZE * SIZE - 1, INFINITY);
        ig_set_int(layer->node, "axis", round / 2);
        check_tactics(layer);
    }
}

static void normalizes_layers(void **state) {
    (void)state;
    for (int round = 0; round < 45; round++) {
        test_layer *layer =
            new_layer(ig_onnx_op(round % 3 ? "LayerNormalization" : "RMSNormalization"));
        const ig_tensor *x = add_random_input(layer, 1);
        int axis = (int)random_between(0, x->rank - 1);
        ig_set_int(layer->node, "axis", axis - x->rank);
        layer_constant(layer, IG_FLOAT32, x->rank - axis, x->dim + axis);
        if (round % 3 == 1) layer_constant(layer, IG_FLOAT32, x->rank - axis, x->dim + axis);
        check_tactics(layer);
    }
}

static void a_broadcast_scale_is_left_to_the_reference(void **state) {
    (void)state;
    test_layer *layer = new_layer(ig_onnx_op("LayerNormalization"));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(4, 4));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(4, 1));
    check_no_tactic_fits(layer);
}

/* The mean is far from zero, where a variance taken in one pass would cancel. */
static void normalizes_groups_in_both_layouts(void **state) {
    (void)state;
    for (int round = 0; round < 32; round++) {
        bool grouped = round % 2, channels_last = round / 2 % 2;
        const char *name = grouped ? "GroupNormalization" : "InstanceNormalization";
        test_layer *layer = new_layer(channels_last ? ig_fused_op(name) : ig_onnx_op(name));
        int64_t groups = random_between(1, 9), channels = groups * random_between(1, 5);
        int64_t dims[] = {random_between(1, 2), random_between(3, 30), 0, random_between(3, 30)};
        dims[2] = dims[channels_last ? 3 : 1];
        dims[channels_last ? 3 : 1] = channels;
        fill_random(layer_input(layer, IG_FLOAT32, 4, dims), 19, 21);
        layer_constant(layer, IG_FLOAT32, 1, &channels);
        layer_constant(layer, IG_FLOAT32, 1, &channels);
        if (grouped) ig_set_int(layer->node, "num_groups", groups);
        check_tactics(layer);
    }
}

static void normalizes_local_responses(void **state) {
    (void)state;
    for (int round = 0; round < 12; round++) {
        test_layer *layer = new_layer(ig_onnx_op("LRN"));
        int64_t dims[] = {2, random_between(1, 9), random_between(1, 40), random_between(1, 9)};
        fill_random(layer_input(layer, IG_FLOAT32, 2 + round % 3, dims), -30, 30);
        ig_set_int(layer->node, "size", random_between(1, 6));
        ig_set_float(layer->node, "alpha", 0.01F);
        ig_set_float(layer->node, "bias", 2);
        if (round % 2) ig_set_float(layer->node, "beta", 0.4F);
        layer->per_element = true;
        check_tactics(layer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reduces_neighbouring_axes),
        cmocka_unit_test(finds_the_first_extreme),
        cmocka_unit_test(scattered_axes_are_left_to_the_reference),
        cmocka_unit_test(pools_whole_planes),
        cmocka_unit_test(softmax_along_any_axis),
        cmocka_unit_test(softmax_of_values_that_are_not_finite),
        cmocka_unit_test(normalizes_layers),
        cmocka_unit_test(normalizes_local_responses),
        cmocka_unit_test(a_broadcast_scale_is_left_to_the_reference),
        cmocka_unit_test(normalizes_groups_in_both_layouts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
