/* The GPU's tactics for fused attention. Lengths are dynamic, so one source serves many. */
#include <math.h>

#include "ops/fused/fused.h"
#include "support/gpu.h"

enum { Q, K, V, MASK };
enum { BATCH = 2, HEADS = 2 };

typedef struct heads {
    const char *tactics;
    ig_dtype dtype;
    int64_t size, value_size;
} heads;

static test_layer *attention_layer(heads h, int64_t queries, int64_t keys) {
    test_layer *layer = new_layer(ig_fused_op("Attention"));
    layer->tactic_prefix = h.tactics;
    ig_set_int(layer->node, "heads", HEADS);
    ig_set_float(layer->node, "scale", 6 / sqrtf((float)h.size + 1));
    layer_input(layer, h.dtype, LAYER_DIMS(BATCH, queries, HEADS * h.size));
    layer_input(layer, h.dtype, LAYER_DIMS(BATCH, keys, HEADS * h.size));
    layer_input(layer, h.dtype, LAYER_DIMS(BATCH, keys, HEADS * h.value_size));
    for (int i = Q; i <= V; i++) layer_dynamic(layer, i, 1, i == Q ? "queries" : "keys");
    return layer;
}

/* A mask of which every axis may turn out to be broadcast. */
static ig_tensor *add_mask(test_layer *layer, int rank, const int64_t *dims) {
    ig_tensor *mask = layer_input(layer, IG_FLOAT32, rank, dims);
    for (int axis = 0; axis < rank; axis++)
        layer_dynamic(layer, MASK, axis, ig_format(&layer->arena, "mask%d", axis));
    return mask;
}

static const heads usual = {NULL, IG_FLOAT16, 24, 40};

static void attends_at_any_length_under_any_mask(void **state) {
    (void)state;
    static const int64_t lengths[][2] = {{67, 9}, {1, 261}, {18, 64}, {5, 1}, {3, 0}};
    for (size_t i = 0; i < IG_COUNT_OF(lengths); i++) {
        int64_t queries = lengths[i][0], keys = lengths[i][1];
        test_layer *layer = attention_layer(usual, queries, keys);
        add_mask(layer, LAYER_DIMS(i % 2 ? BATCH : 1, i < 2 ? HEADS : 1, i == 2 ? 1 : queries,
                                   i == 3 ? 1 : keys));
        check_gpu_tactics(layer);
    }
}

/* Rows that are hidden wholly, at first or at last; hidden by the lowest float; and spoilt. */
static void check_extreme_rows(heads h, bool zero_nan_rows) {
    enum { QUERIES = 7, KEYS = 150 };
    test_layer *layer = attention_layer(h, QUERIES, KEYS);
    ig_set_int(layer->node, "zero_nan_rows", zero_nan_rows);
    float(*mask)[KEYS] = add_mask(layer, LAYER_DIMS(1, 1, QUERIES, KEYS))->data;
    for (int key = 0; key < KEYS; key++) {
        mask[0][key] = -INFINITY;
        if (key < KEYS - 3) mask[1][key] = -INFINITY;
        if (key > 2) mask[2][key] = -INFINITY;
        mask[3][key] = -0x1.fffffep127F;
    }
    mask[4][70] = NAN;
    mask[5][5] = INFINITY;
    check_gpu_tactics(layer);
}

static void rows_without_a_softmax_are_nan_or_zero(void **state) {
    (void)state;
    check_extreme_rows(usual, false);
    check_extreme_rows((heads){"attention_fp16_16", IG_FLOAT16, 64, 64}, true);
    check_extreme_rows((heads){"attention_fp32_16", IG_FLOAT32, 64, 64}, true);
}

static void a_replacing_mask_hides_a_key_that_is_not_finite(void **state) {
    (void)state;
    enum { KEYS = 20 };
    test_layer *layer = attention_layer(usual, 5, KEYS);
    ig_set_int(layer->node, "mask_replaces", 1);
    ig_put(add_mask(layer, LAYER_DIMS(KEYS)), 0, -1e30);
    ig_tensor keys = *layer->inputs[K];
    ig_put(&keys, 0, NAN);
    ig_put(&keys, usual.size, INFINITY);
    check_gpu_tactics(layer);
}

static void takes_the_largest_heads_of_the_tensor_cores(void **state) {
    (void)state;
    check_gpu_tactics(attention_layer((heads){"attention_fp16", IG_FLOAT16, 160, 160}, 3, 70));
}

static void attends_in_bfloat16(void **state) {
    (void)state;
    test_layer *layer = attention_layer((heads){"attention_bf16", IG_BFLOAT16, 24, 40}, 19, 150);
    layer_input(layer, IG_BFLOAT16, LAYER_DIMS(150));
    check_gpu_tactics(layer);
}

static void takes_heads_that_are_wide_or_dynamic(void **state) {
    (void)state;
    check_gpu_tactics(attention_layer((heads){"attention_fp32_32", IG_FLOAT32, 132, 136}, 3, 40));
    static const int64_t sizes[][2] = {{0, 3}, {7, 70}, {72, 8}};
    for (size_t i = 0; i < IG_COUNT_OF(sizes); i++) {
        heads h = {"attention_fp32_16", IG_FLOAT32, sizes[i][0], sizes[i][1]};
        test_layer *layer = attention_layer(h, 4, 66);
        for (int input = Q; input <= V; input++)
            layer_dynamic(layer, input, 2, input == V ? "value width" : "width");
        check_gpu_tactics(layer);
    }
}

static void reads_columns_of_a_merged_projection(void **state) {
    (void)state;
    test_layer *layer = new_layer(ig_fused_op("Attention"));
    layer->tactic_prefix = "attention_fp16_64";
    ig_set_int(layer->node, "heads", HEADS);
    ig_set_ints(layer->node, "columns", (int64_t[]){16, 16, 0, 16, 35, 10}, 6);
    for (int i = Q; i <= V; i++) layer_input(layer, IG_FLOAT16, LAYER_DIMS(BATCH, 9, 48));
    layer_input(layer, IG_FLOAT16, LAYER_DIMS(9));
    check_gpu_tactics(layer);
    assert_all_gpu_tactics_checked(ig_fused_op("Attention"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attends_at_any_length_under_any_mask),
        cmocka_unit_test(rows_without_a_softmax_are_nan_or_zero),
        cmocka_unit_test(a_replacing_mask_hides_a_key_that_is_not_finite),
        cmocka_unit_test(takes_the_largest_heads_of_the_tensor_cores),
        cmocka_unit_test(attends_in_bfloat16),
        cmocka_unit_test(takes_heads_that_are_wide_or_dynamic),
        cmocka_unit_test(reads_columns_of_a_merged_projection),
    };
    const struct CMUnitTest turing_tests[] = {
        cmocka_unit_test(attends_at_any_length_under_any_mask),
        cmocka_unit_test(takes_the_largest_heads_of_the_tensor_cores),
    };
    return RUN_GPU_TESTS(tests, 90) | RUN_GPU_TESTS(turing_tests, 75);
}
