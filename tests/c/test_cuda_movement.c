/* The GPU's kernels for operators that move elements, against the reference kernels. */
#include "support/gpu.h"

/* Every size is an argument, so that one source serves all of a test's shapes. */
static test_layer *dynamic_layer(const char *op, ig_dtype dtype, int rank, const int64_t *dims) {
    static const char *const names[] = {"a", "b", "c", "d"};
    test_layer *layer = new_layer(ig_onnx_op(op));
    layer_input(layer, dtype, rank, dims);
    for (int axis = 0; axis < rank; axis++) layer_dynamic(layer, 0, axis, names[axis]);
    return layer;
}

static test_layer *static_layer(const char *op, ig_dtype dtype, int rank, const int64_t *dims) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    layer_input(layer, dtype, rank, dims);
    return layer;
}

/* An int64 vector that is not known until the layer runs. */
static void late_ints(test_layer *layer, int count, const int64_t *values) {
    ig_tensor *vector = layer_input(layer, IG_INT64, LAYER_DIMS(count));
    for (int i = 0; i < count; i++) ig_put_int(vector, i, values[i]);
}

/* Every other turn suits the lanes. */
static int64_t random_size(int turn) {
    return turn % 2 ? 8 * random_between(1, 3) : random_between(1, 11);
}

static void transposes(void **state) {
    (void)state;
    static const int64_t perms[][4] = {{0, 2, 3, 1}, {0, 2, 1, 3}};
    for (int turn = 0; turn < 8; turn++) {
        int64_t channels = turn < 4 ? random_between(1, 70) : 3;
        test_layer *layer = dynamic_layer("Transpose", turn < 4 ? IG_FLOAT16 : IG_INT64,
                                          LAYER_DIMS(2, channels, 5, random_size(turn)));
        ig_set_ints(layer->node, "perm", perms[turn / 4], 4);
        check_gpu_tactics(layer);
    }
    check_gpu_tactics(static_layer("Transpose", IG_UINT8, LAYER_DIMS(40, 3, 35)));
    assert_all_gpu_tactics_checked(ig_onnx_op("Transpose"));
}

static void slices(void **state) {
    (void)state;
    static const int64_t ranges[][3] = {
        {8, 24, 1}, {3, 19, 1}, {0, 32, 2}, {-1, -99, -3}, {4, 5, 9}};
    for (size_t i = 0; i < IG_COUNT_OF(ranges); i++) {
        test_layer *layer = dynamic_layer("Slice", IG_FLOAT32, LAYER_DIMS(3, 5, 32));
        late_ints(layer, LAYER_DIMS(4, ranges[i][0]));
        late_ints(layer, LAYER_DIMS(0, ranges[i][1]));
        layer_ints(layer, LAYER_DIMS(1, -1));
        late_ints(layer, LAYER_DIMS(-2, ranges[i][2]));
        check_gpu_tactics(layer);
    }
    test_layer *layer = static_layer("Slice", IG_FLOAT16, LAYER_DIMS(130, 21));
    layer_ints(layer, LAYER_DIMS(1, 3));
    layer_ints(layer, LAYER_DIMS(129, 19));
    check_gpu_tactics(layer);
}

static void concats_and_splits(void **state) {
    (void)state;
    static const ig_dtype dtypes[] = {IG_UINT8, IG_FLOAT16, IG_FLOAT32, IG_INT64};
    for (int turn = 0; turn < 24; turn++) {
        int axis = turn % 3, parts = turn < 20 ? (int)random_between(1, 4) : 14;
        ig_dtype dtype = dtypes[turn / 2 % 4];
        int64_t dims[] = {random_between(1, 3), random_between(1, 4), random_size(turn)};
        int64_t sizes[LAYER_MAX_PORTS], total = 0;
        test_layer *concat = new_layer(ig_onnx_op("Concat"));
        for (int i = 0; i < parts; i++) {
            total += dims[axis] = sizes[i] = i == 2 ? 0 : random_size(turn);
            layer_input(concat, dtype, 3, dims);
        }
        ig_set_int(concat->node, "axis", axis);
        check_gpu_tactics(concat);
        dims[axis] = total;
        test_layer *split = static_layer("Split", dtype, 3, dims);
        layer_ints(split, parts, sizes);
        layer_set_outputs(split, parts);
        ig_set_int(split->node, "axis", axis - 3);
        check_gpu_tactics(split);
    }
}

static void repeats(void **state) {
    (void)state;
    for (int turn = 0; turn < 4; turn++) {
        int64_t columns = random_size(turn);
        test_layer *layer =
            dynamic_layer("Expand", IG_INT16, LAYER_DIMS(3, turn < 2 ? 1 : columns));
        late_ints(layer, LAYER_DIMS(2, 1, columns));
        check_gpu_tactics(layer);
        layer = dynamic_layer("Tile", IG_FLOAT32, LAYER_DIMS(3, turn < 2 ? 2 : columns));
        late_ints(layer, LAYER_DIMS(turn + 1, 4));
        check_gpu_tactics(layer);
    }
}

static void pads(void **state) {
    (void)state;
    static const char *const modes[] = {"constant", "edge", "reflect", "wrap"};
    static const int64_t amounts[][4] = {{1, 0, 2, 0},   {0, 4, 0, 4},  {7, 19, 1, 2},
                                         {-1, -4, 3, 4}, {0, 1, -2, 3}, {-3, 0, 2, 0}};
    for (size_t turn = 0; turn < IG_COUNT_OF(modes) * IG_COUNT_OF(amounts); turn++) {
        size_t mode = turn / IG_COUNT_OF(amounts), which = turn % IG_COUNT_OF(amounts);
        test_layer *layer = dynamic_layer("Pad", IG_FLOAT32, LAYER_DIMS(3, 8));
        late_ints(layer, 4, amounts[which]);
        layer_input(layer, IG_FLOAT32, 0, NULL);
        ig_set_string(layer->node, "mode", modes[mode]);
        if (mode && which == IG_COUNT_OF(amounts) - 1)
            check_gpu_tactics_fail(layer, "nothing to repeat");
        else
            check_gpu_tactics(layer);
    }
    test_layer *layer = static_layer("Pad", IG_FLOAT16, LAYER_DIMS(9, 9, 24));
    layer_ints(layer, LAYER_DIMS(1, -1, 0, 2, 1, 0));
    check_gpu_tactics(layer);
    layer = static_layer("CenterCropPad", IG_UINT8, LAYER_DIMS(9, 4));
    layer_ints(layer, LAYER_DIMS(4, 7));
    check_gpu_tactics(layer);
}

static void blocks_of_pixels(void **state) {
    (void)state;
    for (int turn = 0; turn < 4; turn++) {
        test_layer *layer = static_layer(turn < 2 ? "DepthToSpace" : "SpaceToDepth", IG_FLOAT32,
                                         LAYER_DIMS(2, 18, 3, 6));
        ig_set_int(layer->node, "blocksize", 3);
        ig_set_string(layer->node, "mode", turn % 2 ? "CRD" : "DCR");
        check_gpu_tactics(layer);
    }
}

static test_layer *gather_layer(int axis, int64_t rows, int64_t columns, int64_t reach) {
    test_layer *layer = dynamic_layer("Gather", IG_FLOAT16, LAYER_DIMS(rows, columns));
    ig_tensor *indices = layer_input(layer, IG_INT64, LAYER_DIMS(3, 8));
    for (int i = 0; i < ig_count(indices); i++)
        ig_put_int(indices, i, i ? random_between(-reach, reach - 1) : reach - 1);
    ig_set_int(layer->node, "axis", axis);
    return layer;
}

static void gathers(void **state) {
    (void)state;
    for (int turn = 0; turn < 4; turn++) {
        int64_t columns = random_size(turn);
        check_gpu_tactics(gather_layer(turn / 2, 7, columns, turn / 2 ? columns : 7));
    }
    check_gpu_tactics_fail(gather_layer(0, 7, 8, 8), "out of range");
    check_gpu_tactics_fail(gather_layer(0, 0, 8, 1), "out of range");

    test_layer *layer = static_layer("GatherElements", IG_INT32, LAYER_DIMS(4, 6, 5));
    fill_random(layer_input(layer, IG_INT32, LAYER_DIMS(3, 9, 4)), -6, 5);
    ig_set_int(layer->node, "axis", 1);
    check_gpu_tactics(layer);
    for (int bad = 0; bad < 2; bad++) {
        layer = static_layer("GatherND", IG_FLOAT32, LAYER_DIMS(2, 4, 3, 256));
        ig_tensor *tuples = layer_input(layer, IG_INT64, LAYER_DIMS(2, 5, 2));
        fill_random(tuples, -3, 2);
        ig_put_int(tuples, 7, 2 + bad);
        ig_set_int(layer->node, "batch_dims", 1);
        if (bad)
            check_gpu_tactics_fail(layer, "index 3");
        else
            check_gpu_tactics(layer);
    }
    layer = static_layer("ReverseSequence", IG_FLOAT32, LAYER_DIMS(5, 4, 3));
    late_ints(layer, LAYER_DIMS(5, 0, 2, 3));
    check_gpu_tactics(layer);
}

static void masks(void **state) {
    (void)state;
    for (int turn = 0; turn < 4; turn++) {
        test_layer *layer = dynamic_layer("Trilu", IG_FLOAT32, LAYER_DIMS(2, 7, random_size(turn)));
        late_ints(layer, LAYER_DIMS(turn % 2 ? 2 : -1));
        ig_set_int(layer->node, "upper", turn / 2);
        check_gpu_tactics(layer);
    }
    test_layer *layer = static_layer("EyeLike", IG_FLOAT16, LAYER_DIMS(4, 6));
    ig_set_int(layer->node, "k", -1);
    check_gpu_tactics(layer);
    for (int axis = 1; axis <= 2; axis++) {
        layer = new_layer(ig_onnx_op("OneHot"));
        fill_random(layer_input(layer, axis == 1 ? IG_FLOAT32 : IG_INT64, LAYER_DIMS(16, 16)), -10,
                    10);
        layer_ints(layer, LAYER_DIMS(8));
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(2));
        ig_set_int(layer->node, "axis", axis);
        check_gpu_tactics(layer);
    }
}

static void sequences(void **state) {
    (void)state;
    test_layer *layer = new_layer(ig_onnx_op("ConstantOfShape"));
    ig_tensor *value = ig_new_tensor(&layer->arena, IG_FLOAT16, LAYER_DIMS(1));
    ig_put(value, 0, -2.5);
    ig_set_attr(layer->node, (ig_attr){.name = "value", .kind = IG_ATTR_TENSOR, .tensor = value});
    late_ints(layer, LAYER_DIMS(3, 16));
    check_gpu_tactics(layer);
    for (int real = 0; real < 2; real++) {
        const double ends[] = {5.5, -42.25, -3};
        layer = new_layer(ig_onnx_op("Range"));
        for (int i = 0; i < 3; i++)
            ig_put(layer_input(layer, real ? IG_FLOAT32 : IG_INT64, 0, NULL), 0, ends[i]);
        check_gpu_tactics(layer);
    }
}

/* ---- Resize ---- */

/* Channels-last, with scales or sizes for the two axes in the middle. */
static test_layer *resize_layer(const char *mode, const char *transformation, int turn) {
    static const float scales[] = {2, 0.6F, 1, 3, 1.7F, 0.5F, 0.7F};
    int64_t height = random_between(2, 12), width = random_between(2, 12);
    test_layer *layer =
        dynamic_layer("Resize", IG_FLOAT32, LAYER_DIMS(height, width, turn % 3 ? 4 : 3));
    ig_set_string(layer->node, "mode", mode);
    ig_set_string(layer->node, "coordinate_transformation_mode", transformation);
    ig_set_ints(layer->node, "axes", (int64_t[]){1, 0}, 2);
    fill_random(layer_input(layer, IG_FLOAT32, LAYER_DIMS(4)), -0.2, 1.2);
    if (mode[0] == 'n') {
        ig_tensor *factors = layer_input(layer, IG_FLOAT32, LAYER_DIMS(2));
        for (int i = 0; i < 2; i++)
            ig_put(factors, i, scales[(size_t)(turn + i) % IG_COUNT_OF(scales)]);
    } else {
        layer_skip_input(layer);
        late_ints(layer, LAYER_DIMS(random_between(1, 15), random_between(1, 15)));
    }
    return layer;
}

static void resizes(void **state) {
    (void)state;
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const transformations[] = {"half_pixel",    "half_pixel_symmetric",
                                                  "align_corners", "pytorch_half_pixel",
                                                  "asymmetric",    "tf_half_pixel_for_nn"};
    static const char *const roundings[] = {"round_prefer_ceil", "floor", "ceil"};
    for (int turn = 0; turn < 54; turn++)
        check_gpu_tactics(resize_layer(modes[turn / 18], transformations[turn % 6], turn));
    for (int turn = 0; turn < 21; turn++) {
        test_layer *layer = resize_layer("nearest", transformations[turn % 5], turn);
        ig_set_string(layer->node, "nearest_mode", roundings[turn / 7]);
        check_gpu_tactics(layer);
    }
    for (int turn = 0; turn < 4; turn++) {
        test_layer *layer = resize_layer("cubic", "half_pixel", turn);
        ig_set_int(layer->node, "antialias", 1);
        ig_set_int(layer->node, "exclude_outside", 1);
        check_gpu_tactics(layer);
        layer = resize_layer(modes[turn / 2], "tf_crop_and_resize", turn);
        ig_set_float(layer->node, "extrapolation_value", 7);
        check_gpu_tactics(layer);
    }
    test_layer *layer = static_layer("Resize", IG_FLOAT16, LAYER_DIMS(1, 5, 6, 16));
    layer_skip_input(layer);
    layer_skip_input(layer);
    layer_ints(layer, LAYER_DIMS(1, 13, 12, 16));
    ig_set_string(layer->node, "mode", "linear");
    check_gpu_tactics(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes),
        cmocka_unit_test(slices),
        cmocka_unit_test(concats_and_splits),
        cmocka_unit_test(repeats),
        cmocka_unit_test(pads),
        cmocka_unit_test(blocks_of_pixels),
        cmocka_unit_test(gathers),
        cmocka_unit_test(masks),
        cmocka_unit_test(sequences),
        cmocka_unit_test(resizes),
    };
    return RUN_GPU_TESTS(tests, 0);
}
