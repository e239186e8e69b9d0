/* The GPU's tactics for MatMul, Conv and ConvTranspose. Each layer costs a compilation for each of
 * its tactics, so after one pass over all tiles a case names the one tile that it needs. */
#include "ops/fused/fused.h"
#include "support/conv.h"
#include "support/gpu.h"

typedef enum epilogue { NOTHING, BIAS, RESIDUAL, EVERY_EXTRA } epilogue;

/* relu(result + residual) * vector, and then the sum with any further extras. */
static void set_program(ig_node *node, int extras) {
    ig_program program = {0};
    ig_instruction *code = program.code;
    int result = program.count++;
    code[result] = (ig_instruction){.op = IG_P_INPUT};
    for (int k = 1; k <= extras; k++) {
        int input = program.count++;
        code[input] = (ig_instruction){.op = IG_P_INPUT, .a = k};
        code[program.count] =
            (ig_instruction){.op = k == 2 ? IG_P_MUL : IG_P_ADD, .a = result, .b = input};
        if (k == 1) code[++program.count] = (ig_instruction){.op = IG_P_RELU, .a = input + 1};
        result = program.count++;
    }
    ig_set_program(node, &program);
}

/* Odd extras have the output's shape, and even ones are vectors. */
static void add_epilogue(test_layer *layer, epilogue kind, ig_dtype dtype, int rank,
                         const int64_t *dims) {
    if (kind == NOTHING) return;
    layer_constant(layer, dtype, 1, &dims[rank - 1]);
    int extras = kind == BIAS ? 0 : kind == RESIDUAL ? 2 : IG_MAX_OPERANDS - 1;
    for (int k = 1; k <= extras; k++)
        layer_input(layer, dtype, k % 2 ? rank : 1, k % 2 ? dims : &dims[rank - 1]);
    if (extras) set_program(layer->node, extras);
}

/* And with it bfloat16. */
static bool has_tf32(void) {
    return gpu_backend()->version >= 80;
}

/* The type for a plain kernel: each is tried on one of the two architectures. */
static ig_dtype plain_type(void) {
    return has_tf32() ? IG_FLOAT32 : IG_FLOAT16;
}

/* ---- MatMul ---- */

static test_layer *matmul_layer(const char *tactics) {
    test_layer *layer = new_layer(ig_fused_op("MatMul"));
    layer->tactic_prefix = tactics;
    return layer;
}

static void check_matmul(const char *tactics, ig_dtype dtype, int64_t rows, int64_t depth,
                         int64_t columns, epilogue kind) {
    test_layer *layer = matmul_layer(tactics);
    layer_input(layer, dtype, LAYER_DIMS(rows, depth));
    layer_constant(layer, dtype, LAYER_DIMS(depth, columns));
    add_epilogue(layer, kind, dtype, LAYER_DIMS(rows, columns));
    check_gpu_tactics(layer);
}

/* Each depth is more slabs than any ring holds, and ends inside one. */
static void multiplies_in_every_tile(void **state) {
    (void)state;
    check_matmul("matmul_fp32", plain_type(), 131, 84, 68, BIAS);
    check_matmul("matmul_fp16", IG_FLOAT16, 131, 264, 132, BIAS);
    if (!has_tf32()) return;
    check_matmul("matmul_tf32", IG_FLOAT32, 131, 132, 132, BIAS);
    check_matmul("matmul_bf16", IG_BFLOAT16, 67, 136, 68, BIAS);
}

static void splits_a_deep_product(void **state) {
    (void)state;
    check_matmul("matmul_fp32_64x64_split", plain_type(), 70, 276, 12, RESIDUAL);
    check_matmul("matmul_fp16_64x64_split", IG_FLOAT16, 9, 1100, 67, RESIDUAL);
    check_matmul("matmul_fp16_32x32_split", IG_FLOAT16, 35, 1672, 36, NOTHING);
    if (!has_tf32()) return;
    check_matmul("matmul_tf32_64x64_split", IG_FLOAT32, 20, 300, 20, NOTHING);
    check_matmul("matmul_tf32_32x32_split", IG_FLOAT32, 3, 900, 40, NOTHING);
    check_matmul("matmul_bf16_64x64_split", IG_BFLOAT16, 9, 520, 12, RESIDUAL);
    check_matmul("matmul_bf16_32x32_split", IG_BFLOAT16, 3, 1032, 12, NOTHING);
}

static void multiplies_few_rows(void **state) {
    (void)state;
    check_matmul("matmul_1_row", IG_FLOAT16, 2, 2104, 5, RESIDUAL);
    check_matmul("matmul_4_rows", IG_FLOAT32, 7, 300, 37, RESIDUAL);
    check_matmul("matmul_4_rows", IG_BFLOAT16, 45, 13, 3, NOTHING);
}

static void takes_every_extra(void **state) {
    (void)state;
    check_matmul("matmul_fp16_128x128", IG_FLOAT16, 70, 19, 24, EVERY_EXTRA);
}

/* One source meets broadcasts on either side, every alignment, and a depth of 0. */
static void check_batches(const char *tactics, ig_dtype dtype, bool swapped) {
    static const char *const a_names[] = {"a0", "a1", "rows", "depth"};
    static const int64_t depths[] = {0, 72, 37, 8, 1, 150};
    for (size_t i = 0; i < IG_COUNT_OF(depths); i++) {
        int64_t rows = random_between(1, swapped ? 16 : 70), columns = random_between(1, 10) * 4;
        if (i % 2) columns += 31;
        test_layer *layer = matmul_layer(tactics);
        ig_set_int(layer->node, "transB", swapped);
        layer_input(layer, dtype, LAYER_DIMS(2, i % 2 ? 1 : 3, rows, depths[i]));
        layer_input(layer, dtype,
                    LAYER_DIMS(i % 3 ? 3 : 1, swapped ? columns : depths[i],
                               swapped ? depths[i] : columns));
        for (int axis = 0; axis < 4; axis++) layer_dynamic(layer, 0, axis, a_names[axis]);
        layer_dynamic(layer, 1, 0, "b1");
        layer_dynamic(layer, 1, 1 + swapped, "depth");
        layer_dynamic(layer, 1, 2 - swapped, "columns");
        check_gpu_tactics(layer);
    }
}

static void multiplies_batches_given_at_run_time(void **state) {
    (void)state;
    check_batches("matmul_fp32_64x64_unpacked", IG_FLOAT32, false);
    check_batches("matmul_fp16_32x32_unpacked", IG_FLOAT16, true);
    check_batches("matmul_1_row_unpacked", IG_FLOAT32, true);
}

static void packs_a_batch_of_transposed_matrices(void **state) {
    (void)state;
    test_layer *layer = matmul_layer("matmul_fp32_128x16");
    ig_set_int(layer->node, "transB", 1);
    layer_input(layer, IG_FLOAT16, LAYER_DIMS(2, 1, 5, 35));
    layer_constant(layer, IG_FLOAT16, LAYER_DIMS(3, 19, 35));
    add_epilogue(layer, RESIDUAL, IG_FLOAT16, LAYER_DIMS(2, 3, 5, 19));
    check_gpu_tactics(layer);
}

/* Truncating these would lose nearly 2^-10 of each factor, and rounding loses next to nothing. */
static void rounds_tf32_operands_to_nearest(void **state) {
    (void)state;
    static const char *const tactics[] = {"matmul_tf32_128x16", "matmul_tf32_32x32_unpacked"};
    for (size_t i = 0; i < IG_COUNT_OF(tactics); i++) {
        double value = 1 + 0x1p-10 - 0x1p-20;
        test_layer *layer = matmul_layer(tactics[i]);
        layer->tolerance = 1e-5;
        fill_random(layer_input(layer, IG_FLOAT32, LAYER_DIMS(3, 8)), value, value);
        fill_random(layer_constant(layer, IG_FLOAT32, LAYER_DIMS(8, 4)), value, value);
        check_gpu_tactics(layer);
    }
}

/* ---- Convolutions ---- */

static void check_conv(const char *tactics, ig_dtype dtype, conv c) {
    test_layer *layer = new_layer(ig_fused_op(c.transposed ? "ConvTranspose" : "Conv"));
    layer->tactic_prefix = tactics;
    ig_tensor y = set_up_conv(layer, c, dtype, dtype);
    add_epilogue(layer, (epilogue)c.epilogue, dtype, y.rank, y.dim);
    check_gpu_tactics(layer);
}

static void convolves_in_every_tile(void **state) {
    (void)state;
    conv c = {.batch = 2,
              .channels = 8,
              .filters = 36,
              .input = {9, 15},
              .kernel = {3, 2},
              .stride = {1, 2},
              .pad_begin = {1, 1},
              .pad_end = {1, 0}};
    check_conv("conv_fp32", plain_type(), c);
    check_conv("conv_fp16", IG_FLOAT16, c);
    if (!has_tf32()) return;
    check_conv("conv_tf32", IG_FLOAT32, c);
    check_conv("conv_bf16", IG_BFLOAT16, c);
}

static void splits_a_deep_convolution(void **state) {
    (void)state;
    conv c = {.groups = 2,
              .channels = 120,
              .filters = 8,
              .input = {9},
              .kernel = {9},
              .pad_begin = {4},
              .pad_end = {4},
              .epilogue = BIAS};
    check_conv("conv_fp32_64x64_split", IG_FLOAT32, c);
    check_conv("conv_fp16_64x64_split", IG_FLOAT16, c);
    check_conv("conv_fp16_32x32_split", IG_FLOAT16, c);
    check_conv("conv_bf16_64x64_split", IG_BFLOAT16, c);
    check_conv("conv_bf16_32x32_split", IG_BFLOAT16, c);
    check_conv("conv_tf32_64x64_split", IG_FLOAT32, c);
    check_conv("conv_tf32_32x32_split", IG_FLOAT32, c);
}

static void convolves_a_stem_at_any_size(void **state) {
    (void)state;
    for (int round = 0; round < 4; round++)
        check_conv("conv_fp16_64x32", IG_FLOAT16,
                   (conv){.dynamic = true,
                          .batch = 1 + round % 2,
                          .channels = 3,
                          .filters = 10,
                          .input = {random_between(1, 20), random_between(1, 20)},
                          .kernel = {5, 4},
                          .stride = {2, 3},
                          .auto_pad = "SAME_LOWER",
                          .epilogue = BIAS});
}

static void convolves_in_other_geometries(void **state) {
    (void)state;
    check_conv("conv_fp32_128x16", IG_FLOAT32,
               (conv){.groups = 3,
                      .channels = 4,
                      .filters = 5,
                      .input = {3, 2, 6, 5},
                      .kernel = {2, 1, 3, 2},
                      .stride = {1, 1, 2, 1},
                      .dilation = {1, 1, 2, 3},
                      .pad_begin = {1, 0, 5, 0},
                      .pad_end = {0, 1, 1, 2},
                      .epilogue = RESIDUAL});
    check_conv("conv_fp16_64x64_unpacked", IG_FLOAT16,
               (conv){.late_weights = true,
                      .batch = 2,
                      .groups = 2,
                      .channels = 16,
                      .filters = 12,
                      .input = {5, 7}});
    check_conv("conv_1_pixel", IG_FLOAT32,
               (conv){.groups = 2,
                      .channels = 12,
                      .filters = 1,
                      .input = {4, 5},
                      .kernel = {3, 3},
                      .pad_begin = {1, 1},
                      .epilogue = BIAS});
}

static void takes_bfloat16_without_tensor_cores(void **state) {
    (void)state;
    check_matmul("matmul_fp32_64x64_unpacked", IG_BFLOAT16, 20, 40, 12, RESIDUAL);
}

static void convolves_transposed(void **state) {
    (void)state;
    conv c = {.transposed = true,
              .batch = 2,
              .channels = 8,
              .filters = 12,
              .input = {4, 5},
              .kernel = {3, 4},
              .stride = {2, 2},
              .pad_begin = {1, 0},
              .pad_end = {1, 1}};
    check_conv("conv_transpose_fp16", IG_FLOAT16, c);
    if (!has_tf32()) return;
    check_conv("conv_transpose_tf32", IG_FLOAT32, c);
    check_conv("conv_transpose_bf16", IG_BFLOAT16, c);
    /* Some phases have no taps at all, and others have taps that are far apart. */
    check_conv("conv_transpose_fp32", IG_FLOAT32,
               (conv){.transposed = true,
                      .groups = 2,
                      .channels = 3,
                      .filters = 5,
                      .input = {3, 4},
                      .kernel = {3, 4},
                      .stride = {4, 3},
                      .dilation = {2, 2},
                      .pad_begin = {3, 1},
                      .epilogue = RESIDUAL});
}

static void filters_each_channel(void **state) {
    (void)state;
    for (int round = 0; round < 3; round++)
        check_conv("depthwise", IG_FLOAT16,
                   (conv){.dynamic = true,
                          .batch = 2,
                          .groups = 12,
                          .channels = 1,
                          .filters = 1,
                          .input = {random_between(2, 9), random_between(2, 19)},
                          .kernel = {3, 3},
                          .stride = {1, 2},
                          .pad_begin = {1, 1},
                          .pad_end = {1, 0},
                          .epilogue = BIAS});
    check_conv("depthwise", IG_FLOAT32,
               (conv){.groups = 3,
                      .channels = 1,
                      .filters = 2,
                      .input = {23},
                      .kernel = {4},
                      .dilation = {2},
                      .pad_begin = {3},
                      .epilogue = RESIDUAL});
    check_conv("depthwise", IG_FLOAT32,
               (conv){.transposed = true,
                      .groups = 8,
                      .channels = 1,
                      .filters = 1,
                      .input = {4, 3},
                      .kernel = {4, 3},
                      .stride = {2, 3},
                      .pad_begin = {1, 1},
                      .epilogue = BIAS});
}

static void every_tactic_was_checked(void **state) {
    (void)state;
    assert_all_gpu_tactics_checked(ig_fused_op("MatMul"));
    assert_all_gpu_tactics_checked(ig_fused_op("Conv"));
    assert_all_gpu_tactics_checked(ig_fused_op("ConvTranspose"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_in_every_tile),
        cmocka_unit_test(splits_a_deep_product),
        cmocka_unit_test(multiplies_few_rows),
        cmocka_unit_test(takes_every_extra),
        cmocka_unit_test(multiplies_batches_given_at_run_time),
        cmocka_unit_test(packs_a_batch_of_transposed_matrices),
        cmocka_unit_test(rounds_tf32_operands_to_nearest),
        cmocka_unit_test(convolves_in_every_tile),
        cmocka_unit_test(splits_a_deep_convolution),
        cmocka_unit_test(convolves_a_stem_at_any_size),
        cmocka_unit_test(convolves_in_other_geometries),
        cmocka_unit_test(convolves_transposed),
        cmocka_unit_test(filters_each_channel),
        cmocka_unit_test(every_tactic_was_checked),
    };
    /* What differs before sm_80 is the copies and the product, which convolutions share. */
    const struct CMUnitTest turing_tests[] = {
        cmocka_unit_test(multiplies_in_every_tile),
        cmocka_unit_test(splits_a_deep_product),
        cmocka_unit_test(convolves_a_stem_at_any_size),
        cmocka_unit_test(convolves_transposed),
        cmocka_unit_test(takes_bfloat16_without_tensor_cores),
    };
    return RUN_GPU_TESTS(tests, 90) | RUN_GPU_TESTS(turing_tests, 75);
}
