/* The GPU's tactics for QMatMul, QConv and MatMulNBits. The epilogues' scales are powers of two, so
 * that a reciprocal rounds as the reference's division does, and every code must match. */
#include <math.h>

#include "ops/fused/quantized.h"
#include "support/conv.h"
#include "support/gpu.h"

/* What a layer has, besides a bias. Without CODES it gives float32. */
enum { CODES = 1, RESIDUAL = 2, ASYMMETRIC = 4, ONE_RANGE = 8, ROW_RANGES = 16 };

static ig_dtype input_type(int features) {
    return features & (ONE_RANGE | ROW_RANGES) ? IG_FLOAT32 : IG_UINT8;
}

/* The results spread over about -2 to 2, whatever the depth. */
static void set_coding(test_layer *layer, int features, int64_t channels) {
    ig_tensor *x = (ig_tensor *)layer->inputs[0], *w = (ig_tensor *)layer->inputs[1];
    fill_random(x, x->dtype == IG_UINT8 ? 0 : -0.7, x->dtype == IG_UINT8 ? UINT8_MAX : 1.9);
    fill_random(w, INT8_MIN, INT8_MAX);
    double depth = (double)ig_count(w) / (double)channels;
    float *scales = IG_NEW(&layer->arena, float, channels);
    int64_t *zero_points = IG_NEW(&layer->arena, int64_t, channels);
    for (int64_t c = 0; c < channels; c++) {
        scales[c] = (float)((double)random_between(50, 150) * 1e-4 / sqrt(depth));
        zero_points[c] = c ? random_between(-9, 9) : INT8_MIN;
    }
    ig_node *node = layer->node;
    ig_set_attr(node, (ig_attr){"w_scales", IG_ATTR_FLOATS, .floats = {scales, (size_t)channels}});
    if (features & ASYMMETRIC) ig_set_ints(node, "w_zero_points", zero_points, (size_t)channels);
    ig_set_float(node, "x_scale", 0.011F);
    ig_set_int(node, "x_zero_point", random_between(90, 170));
    if (features & ONE_RANGE) ig_set_int(node, "dynamic", IG_DYNAMIC_TENSOR);
    if (features & ROW_RANGES) ig_set_int(node, "dynamic", IG_DYNAMIC_ROWS);
}

static void check_coded(test_layer *layer, const char *tactics, int features, ig_tensor y) {
    static const ig_program to_codes = {
        2, {{.op = IG_P_INPUT}, {.op = IG_P_QUANTIZE, .alpha = 0x1p-6F, .beta = 120}}};
    static const ig_program with_residual = {
        10,
        {{.op = IG_P_INPUT},
         {.op = IG_P_QUANTIZE, .a = 0, .alpha = 0x1p-5F, .beta = 131},
         {.op = IG_P_DEQUANTIZE, .a = 1, .alpha = 0x1p-5F, .beta = 131},
         {.op = IG_P_INPUT, .a = 1},
         {.op = IG_P_DEQUANTIZE, .a = 3, .alpha = 0.013F, .beta = 40},
         {.op = IG_P_ADD, .a = 2, .b = 4},
         {.op = IG_P_RELU, .a = 5},
         {.op = IG_P_INPUT, .a = 2},
         {.op = IG_P_MUL, .a = 6, .b = 7},
         {.op = IG_P_QUANTIZE, .a = 8, .alpha = 0x1p-7F, .beta = 100}}};
    const int64_t *channels = &y.dim[y.rank - 1];
    layer->tactic_prefix = tactics;
    set_coding(layer, features, *channels);
    layer_constant(layer, IG_FLOAT32, 1, channels);
    if (features & RESIDUAL) {
        fill_random(layer_input(layer, IG_UINT8, y.rank, y.dim), 0, UINT8_MAX);
        layer_input(layer, IG_FLOAT32, 1, channels);
    }
    if (features & (CODES | RESIDUAL))
        ig_set_program(layer->node, features & RESIDUAL ? &with_residual : &to_codes);
    check_gpu_tactics(layer);
}

/* The rows are dynamic. An odd number of columns comes transposed. */
static void check_matmul(const char *tactics, int64_t rows, int64_t depth, int64_t columns,
                         int features) {
    bool swapped = columns % 2;
    test_layer *layer = new_layer(ig_fused_op("QMatMul"));
    ig_set_int(layer->node, "transB", swapped);
    layer_input(layer, input_type(features), LAYER_DIMS(1, rows, depth));
    layer_dynamic(layer, 0, 1, "rows");
    layer_constant(layer, IG_INT8,
                   LAYER_DIMS(swapped ? columns : depth, swapped ? depth : columns));
    check_coded(layer, tactics, features, ig_tensor_of(IG_UINT8, LAYER_DIMS(1, rows, columns)));
}

static void check_conv(const char *tactics, conv c) {
    test_layer *layer = new_layer(ig_fused_op("QConv"));
    ig_tensor y = set_up_conv(layer, c, input_type(c.epilogue), IG_INT8);
    check_coded(layer, tactics, c.epilogue, y);
}

/* ---- Products ---- */

/* Each depth is more slabs than any ring holds, and ends inside one. */
static void multiplies_in_every_tile(void **state) {
    (void)state;
    check_matmul("matmul_int8", 131, 528, 132, CODES);
    check_matmul("matmul_dp4a", 131, 336, 68, 0);
}

static void splits_a_deep_product(void **state) {
    (void)state;
    check_matmul("matmul_int8_32x32_split", 35, 2064, 36, RESIDUAL);
    check_matmul("matmul_int8_64x64_split", 9, 1100, 67, ROW_RANGES | ASYMMETRIC);
    check_matmul("matmul_dp4a_64x64_split", 70, 530, 12, ONE_RANGE | CODES);
}

static void multiplies_few_rows(void **state) {
    (void)state;
    check_matmul("matmul_1_row", 2, 4112, 5, ROW_RANGES);
    check_matmul("matmul_4_rows", 7, 45, 38, ONE_RANGE | ASYMMETRIC);
}

static void quantizes_any_number_of_rows(void **state) {
    (void)state;
    static const int64_t rows[] = {1, 8, 2100};
    for (size_t i = 0; i < IG_COUNT_OF(rows); i++)
        check_matmul("matmul_int8_128x16", rows[i], 16, 8, ONE_RANGE);
}

/* ---- Convolutions ---- */

static const conv padded = {.batch = 2,
                            .channels = 16,
                            .filters = 36,
                            .input = {9, 15},
                            .kernel = {3, 2},
                            .stride = {1, 2},
                            .pad_begin = {1, 1},
                            .pad_end = {1, 0},
                            .epilogue = RESIDUAL};

static void convolves_in_every_tile(void **state) {
    (void)state;
    check_conv("conv_int8", padded);
    check_conv("conv_dp4a", padded);
}

static void splits_a_deep_convolution(void **state) {
    (void)state;
    conv c = {.groups = 2,
              .channels = 256,
              .filters = 8,
              .input = {9},
              .kernel = {9},
              .pad_begin = {4},
              .pad_end = {4},
              .epilogue = CODES | ASYMMETRIC};
    check_conv("conv_int8_32x32_split", c);
    check_conv("conv_int8_64x64_split", c);
    check_conv("conv_dp4a_64x64_split", c);
    check_conv("conv_1_pixel", c);
}

static void convolves_a_stem_at_any_size(void **state) {
    (void)state;
    for (int round = 0; round < 3; round++)
        check_conv("conv_int8_128x64",
                   (conv){.dynamic = true,
                          .batch = 1 + round % 2,
                          .channels = 3,
                          .filters = 10,
                          .input = {random_between(1, 20), random_between(1, 20)},
                          .kernel = {5, 4},
                          .stride = {2, 3},
                          .auto_pad = "SAME_LOWER",
                          .epilogue = ONE_RANGE | ASYMMETRIC});
}

static void filters_each_channel(void **state) {
    (void)state;
    conv c = padded;
    c.groups = 12;
    c.channels = c.filters = 1;
    c.epilogue = RESIDUAL | ASYMMETRIC;
    check_conv("depthwise", c);
    c.groups = 3;
    c.filters = 2;
    c.epilogue = ONE_RANGE;
    check_conv("depthwise_int8_4_pixels", c);
}

/* ---- Weights of a few bits ---- */

static const ig_op *nbits_op(void) {
    return ig_find_op(IG_MICROSOFT_DOMAIN, "MatMulNBits");
}

/* `zeros` is the type of the zero points, if there are any. */
static void check_nbits(ig_dtype dtype, int64_t bits, int64_t depth, ig_dtype zeros) {
    enum { ROWS = 11, COLUMNS = 7, BLOCK = 32 };
    int64_t blocks = ig_ceil_div(depth, BLOCK);
    test_layer *layer = new_layer(nbits_op());
    ig_set_int(layer->node, "K", depth);
    ig_set_int(layer->node, "N", COLUMNS);
    ig_set_int(layer->node, "bits", bits);
    ig_set_int(layer->node, "block_size", BLOCK);
    layer_input(layer, dtype, LAYER_DIMS(1, ROWS, depth));
    fill_random(layer_constant(layer, IG_UINT8, LAYER_DIMS(COLUMNS, blocks, BLOCK * bits / 8)), 0,
                UINT8_MAX);
    layer_constant(layer, dtype, LAYER_DIMS(COLUMNS * blocks));
    if (zeros) {
        int64_t each = zeros == IG_UINT8 ? ig_ceil_div(blocks * bits, 8) : blocks;
        fill_random(layer_constant(layer, zeros, LAYER_DIMS(COLUMNS, each)), 0, UINT8_MAX);
        layer_skip_input(layer);
        layer_constant(layer, dtype, LAYER_DIMS(COLUMNS));
    }
    check_gpu_tactics(layer);
}

static void unpacks_weights_of_a_few_bits(void **state) {
    (void)state;
    check_nbits(IG_FLOAT16, 4, 1112, IG_UINT8);
    check_nbits(IG_FLOAT32, 2, 85, IG_UNDEFINED);
    check_nbits(IG_FLOAT32, 8, 68, IG_FLOAT32);
}

static void every_tactic_was_checked(void **state) {
    (void)state;
    assert_all_gpu_tactics_checked(ig_fused_op("QMatMul"));
    assert_all_gpu_tactics_checked(ig_fused_op("QConv"));
    assert_all_gpu_tactics_checked(nbits_op());
}

/* Before sm_80 the copies and the tensor cores' shape differ, and before sm_61 there is no dp4a. */
static void runs_on_an_older_card(void **state) {
    (void)state;
    check_conv(gpu_backend()->version >= 75 ? "conv_int8_128x128" : "conv_dp4a_64x64", padded);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_in_every_tile),
        cmocka_unit_test(splits_a_deep_product),
        cmocka_unit_test(multiplies_few_rows),
        cmocka_unit_test(quantizes_any_number_of_rows),
        cmocka_unit_test(convolves_in_every_tile),
        cmocka_unit_test(splits_a_deep_convolution),
        cmocka_unit_test(convolves_a_stem_at_any_size),
        cmocka_unit_test(filters_each_channel),
        cmocka_unit_test(unpacks_weights_of_a_few_bits),
        cmocka_unit_test(every_tactic_was_checked),
    };
    const struct CMUnitTest older_tests[] = {cmocka_unit_test(runs_on_an_older_card)};
    return RUN_GPU_TESTS(tests, 90) | RUN_GPU_TESTS(older_tests, 75) |
           RUN_GPU_TESTS(older_tests, 50);
}
