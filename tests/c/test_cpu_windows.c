/* The pooling, Resize and GridSample tactics. */
#include <math.h>

#include "support/tactics.h"

static int64_t random_channels(void) {
    static const int64_t choices[] = {1, 1, 3, 8, 16, 18, 37, 64, 83};
    return choices[random_between(0, IG_COUNT_OF(choices) - 1)];
}

static void set_random_window(ig_node *node, int rank, int64_t *sizes) {
    int64_t kernel[3], strides[3], dilations[3], pads[6];
    for (int i = 0; i < rank; i++) {
        kernel[i] = random_between(1, rank == 3 || random_between(0, 1) ? 3 : 7);
        strides[i] = random_between(0, 1) ? 1 : random_between(2, 3);
        dilations[i] = random_between(0, 3) ? 1 : 2;
        pads[i] = random_between(0, kernel[i] - 1);
        pads[rank + i] = random_between(0, kernel[i] - 1);
        sizes[i] = (kernel[i] - 1) * dilations[i] + random_between(1, rank == 3 ? 4 : 12);
    }
    ig_set_ints(node, "kernel_shape", kernel, (size_t)rank);
    ig_set_ints(node, "strides", strides, (size_t)rank);
    ig_set_ints(node, "dilations", dilations, (size_t)rank);
    ig_set_ints(node, "pads", pads, 2 * (size_t)rank);
    ig_set_int(node, "ceil_mode", random_between(0, 1));
}

static void pools(void **state) {
    (void)state;
    for (int round = 0; round < 180; round++) {
        bool average = round % 2;
        int rank = 1 + round % 3;
        test_layer *layer = new_layer(ig_fused_op(average ? "AveragePool" : "MaxPool"));
        int64_t dims[5] = {random_between(1, 2)};
        set_random_window(layer->node, rank, dims + 1);
        dims[rank + 1] = random_channels();
        if (average) ig_set_int(layer->node, "count_include_pad", random_between(0, 1));
        ig_tensor *x = layer_input(layer, IG_FLOAT32, rank + 2, dims);
        if (round % 5 == 0) ig_put(x, random_between(0, ig_count(x) - 1), NAN);
        check_tactics(layer);
    }
}

static test_layer *resize_layer(const char *mode, const char *transformation) {
    test_layer *layer = new_layer(ig_onnx_op("Resize"));
    ig_set_string(layer->node, "mode", mode);
    ig_set_string(layer->node, "coordinate_transformation_mode", transformation);
    return layer;
}

static void add_sizes(test_layer *layer, int rank, const int64_t *sizes) {
    layer_skip_input(layer);
    layer_skip_input(layer);
    layer_ints(layer, rank, sizes);
}

static test_layer *random_resize_layer(int round) {
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const transformations[] = {"half_pixel", "asymmetric", "align_corners",
                                                  "pytorch_half_pixel"};
    return resize_layer(modes[round % 3], transformations[random_between(0, 3)]);
}

static void resizes_images_in_both_layouts(void **state) {
    (void)state;
    for (int round = 0; round < 48; round++) {
        test_layer *layer = random_resize_layer(round);
        int channel_axis = round % 2 ? 1 : 3;
        int64_t dims[4] = {random_between(1, 2)}, sizes[4] = {dims[0]};
        for (int i = 1; i < 4; i++) {
            dims[i] = i == channel_axis ? random_channels() : random_between(1, 12);
            sizes[i] = i == channel_axis ? dims[i] : random_between(1, 24);
        }
        layer_input(layer, IG_FLOAT32, 4, dims);
        add_sizes(layer, 4, sizes);
        check_tactics(layer);
    }
}

static void resizes_any_axes(void **state) {
    (void)state;
    for (int round = 0; round < 60; round++) {
        test_layer *layer = random_resize_layer(round);
        int rank = (int)random_between(1, 5);
        int64_t dims[5], sizes[5];
        for (int i = 0; i < rank; i++) {
            dims[i] = random_between(1, 5);
            sizes[i] = random_between(0, 1) ? dims[i] : random_between(1, 7);
        }
        layer_input(layer, IG_FLOAT32, rank, dims);
        add_sizes(layer, rank, sizes);
        check_tactics(layer);
    }
}

static void resizes_past_the_caches(void **state) {
    (void)state;
    test_layer *layer = resize_layer("nearest", "asymmetric");
    layer->aligned = true;
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(5, 7, 64));
    add_sizes(layer, LAYER_DIMS(256, 256, 64));
    check_tactics(layer);
}

static void an_infinity_does_not_leak_through_a_zero_weight(void **state) {
    (void)state;
    test_layer *layer = resize_layer("linear", "asymmetric");
    ig_put(layer_input(layer, IG_FLOAT32, LAYER_DIMS(1, 3, 3, 2)), 8, INFINITY);
    add_sizes(layer, LAYER_DIMS(1, 6, 6, 2));
    check_tactics(layer);
}

static void antialiases(void **state) {
    (void)state;
    for (int round = 0; round < 36; round++) {
        test_layer *layer = random_resize_layer(round);
        ig_set_int(layer->node, "antialias", 1);
        ig_set_int(layer->node, "exclude_outside", random_between(0, 1));
        int64_t dims[4], sizes[4];
        for (int i = 0; i < 4; i++) {
            dims[i] = random_between(1, i ? 19 : 3);
            sizes[i] = random_between(0, 2) ? random_between(1, dims[i] + 2) : dims[i];
        }
        layer_input(layer, IG_FLOAT32, 4, dims);
        add_sizes(layer, 4, sizes);
        check_tactics(layer);
    }
}

static void an_infinity_survives_hundreds_of_zero_weights(void **state) {
    (void)state;
    test_layer *layer = resize_layer("linear", "half_pixel");
    ig_set_int(layer->node, "antialias", 1);
    ig_set_int(layer->node, "exclude_outside", 1);
    ig_put(layer_input(layer, IG_FLOAT32, LAYER_DIMS(601, 2)), 600, INFINITY);
    add_sizes(layer, LAYER_DIMS(1, 2));
    check_tactics(layer);
}

/* Relu(resized * first - second), where each extra is broadcast along the axes of its bits. */
static void check_resize_epilogue(const char *mode, const int64_t *dims, const int64_t *sizes,
                                  const int64_t broadcast[2]) {
    static const ig_program program = {6,
                                       {{.op = IG_P_INPUT},
                                        {.op = IG_P_INPUT, .a = 1},
                                        {.op = IG_P_MUL, .b = 1},
                                        {.op = IG_P_INPUT, .a = 2},
                                        {.op = IG_P_SUB, .a = 2, .b = 3},
                                        {.op = IG_P_RELU, .a = 4}}};
    test_layer *layer = new_layer(ig_fused_op("Resize"));
    ig_set_string(layer->node, "mode", mode);
    layer_input(layer, IG_FLOAT32, 4, dims);
    add_sizes(layer, 4, sizes);
    for (int k = 0; k < 2; k++) {
        int64_t shape[4];
        for (int i = 0; i < 4; i++) shape[i] = broadcast[k] >> i & 1 ? 1 : sizes[i];
        int dropped = shape[0] == 1;
        layer_input(layer, IG_FLOAT32, 4 - dropped, shape + dropped);
    }
    ig_set_program(layer->node, &program);
    check_tactics(layer);
}

static void resizes_with_an_epilogue(void **state) {
    (void)state;
    for (int round = 0; round < 48; round++) {
        int channel_axis = round % 3 ? 3 : 1;
        int64_t dims[4] = {2}, sizes[4] = {2};
        for (int i = 1; i < 4; i++) {
            dims[i] = i == channel_axis ? random_channels() : random_between(1, 6);
            sizes[i] = i == channel_axis ? dims[i] : random_between(1, 12);
        }
        check_resize_epilogue(round % 2 ? "nearest" : "linear", dims, sizes,
                              (int64_t[]){round % 16, round < 16 ? 0 : random_between(0, 15)});
    }
    /* Lines of several pieces. */
    check_resize_epilogue("cubic", (int64_t[]){1, 2, 40, 83}, (int64_t[]){1, 3, 130, 83},
                          (int64_t[]){0, 7});
    check_resize_epilogue("linear", (int64_t[]){1, 1, 2, 40}, (int64_t[]){1, 1, 3, 9000},
                          (int64_t[]){0, 8});
}

static void samples_grids(void **state) {
    (void)state;
    for (int round = 0; round < 32; round++) {
        test_layer *layer = new_layer(ig_onnx_op("GridSample"));
        int64_t batch = random_between(1, 2);
        layer_input(
            layer, IG_FLOAT32,
            LAYER_DIMS(batch, random_between(1, 5), random_between(1, 9), random_between(1, 300)));
        ig_tensor *grid = layer_input(
            layer, IG_FLOAT32, LAYER_DIMS(batch, random_between(2, 30), random_between(1, 30), 2));
        fill_random(grid, -1.5, 1.5);
        ig_put(grid, 0, NAN);
        ig_put(grid, 3, 1e30);
        ig_set_int(layer->node, "align_corners", round % 2);
        ig_set_string(layer->node, "padding_mode", round / 2 % 2 ? "border" : "zeros");
        check_tactics(layer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pools),
        cmocka_unit_test(resizes_images_in_both_layouts),
        cmocka_unit_test(resizes_any_axes),
        cmocka_unit_test(resizes_past_the_caches),
        cmocka_unit_test(an_infinity_does_not_leak_through_a_zero_weight),
        cmocka_unit_test(antialiases),
        cmocka_unit_test(an_infinity_survives_hundreds_of_zero_weights),
        cmocka_unit_test(resizes_with_an_epilogue),
        cmocka_unit_test(samples_grids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
