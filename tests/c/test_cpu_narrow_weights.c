/* Products whose weights arrive in 16 bits or fewer, against the reference kernels. */
#include <math.h>

#include "support/tactics.h"

typedef enum zero_points { DEFAULT_ZEROS, CODED_ZEROS, FLOAT_ZEROS, ZERO_KINDS } zero_points;

static void matmul_by_halves(void **state) {
    (void)state;
    for (int round = 0; round < 16; round++) {
        int64_t depth = random_between(1, 600), columns = random_between(1, 150);
        bool transposed = round / 2 % 2;
        test_layer *layer = new_layer(ig_fused_op("MatMul"));
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(round / 2 + 1, depth));
        layer_constant(layer, round % 2 ? IG_FLOAT16 : IG_BFLOAT16,
                       LAYER_DIMS(transposed ? columns : depth, transposed ? depth : columns));
        ig_set_int(layer->node, "transB", transposed);
        check_tactics(layer);
    }
}

static void add_bytes(test_layer *layer, int64_t count) {
    fill_random(layer_constant(layer, IG_UINT8, LAYER_DIMS(count)), 0, UINT8_MAX);
}

static test_layer *nbits_layer(int64_t rows, int64_t depth, int64_t columns, int bits,
                               int64_t block, zero_points zeros) {
    test_layer *layer = new_layer(ig_find_op(IG_MICROSOFT_DOMAIN, "MatMulNBits"));
    int64_t blocks = ig_ceil_div(depth, block);
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(1, rows, depth));
    add_bytes(layer, columns * blocks * block * bits / 8);
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(columns, blocks));
    if (zeros == CODED_ZEROS)
        add_bytes(layer, columns * ig_ceil_div(blocks * bits, 8));
    else if (zeros == FLOAT_ZEROS)
        fill_random(layer_constant(layer, IG_FLOAT32, LAYER_DIMS(columns, blocks)), 0, 1 << bits);
    else
        layer_skip_input(layer);
    ig_set_int(layer->node, "K", depth);
    ig_set_int(layer->node, "N", columns);
    ig_set_int(layer->node, "bits", bits);
    ig_set_int(layer->node, "block_size", block);
    return layer;
}

static void nbits_in_every_form(void **state) {
    (void)state;
    for (int bits = 2; bits <= 8; bits *= 2) {
        for (int64_t block = 16; block <= 512; block *= 2) {
            for (int64_t rows = 1; rows <= 9; rows++) {
                int64_t columns = random_between(2, 140);
                test_layer *layer = nbits_layer(rows, random_between(1, 700), columns, bits, block,
                                                (zero_points)random_between(0, ZERO_KINDS - 1));
                layer_skip_input(layer);
                if (random_between(0, 1)) layer_constant(layer, IG_FLOAT32, LAYER_DIMS(columns));
                check_tactics(layer);
            }
        }
    }
    check_tactics(nbits_layer(215, 300, 290, 4, 32, CODED_ZEROS));
    check_tactics(nbits_layer(1, 1024, 1000, 4, 32, DEFAULT_ZEROS));
}

/* One row goes through integers, unless its values have no scale. */
static void nbits_by_a_row_of_any_size(void **state) {
    (void)state;
    static const float sizes[] = {0, 5e-31F, 1e-25F, 1e30F, NAN};
    for (size_t i = 0; i < 2 * IG_COUNT_OF(sizes); i++) {
        test_layer *layer = nbits_layer(1, 100, 70, 4, 32, CODED_ZEROS);
        float *a = layer->inputs[0]->data;
        for (int k = 0; k < (i % 2 ? 100 : 1); k++) a[k] *= sizes[i / 2];
        check_tactics(layer);
    }
}

/* The largest codes by the most negative digits. */
static void nbits_sums_do_not_wrap(void **state) {
    (void)state;
    test_layer *layer = nbits_layer(1, 64, 20, 4, 64, DEFAULT_ZEROS);
    float *a = layer->inputs[0]->data;
    for (int k = 0; k < 64; k++) a[k] = k % 32 ? -0x208080 : 0x400000;
    fill_random((ig_tensor *)layer->inputs[1], UINT8_MAX, UINT8_MAX);
    check_tactics(layer);
}

static void nbits_that_may_round_the_row(void **state) {
    (void)state;
    for (int64_t block = 16; block <= 128; block *= 2) {
        test_layer *layer = nbits_layer(1, random_between(1, 700), random_between(20, 140), 4,
                                        block, (zero_points)random_between(0, ZERO_KINDS - 1));
        ig_set_int(layer->node, "accuracy_level", 4);
        check_tactics(layer);
    }
    assert_all_tactics_checked(ig_find_op(IG_MICROSOFT_DOMAIN, "MatMulNBits"));
}

static void nbits_leaves_shuffled_blocks_to_the_reference(void **state) {
    (void)state;
    test_layer *layer = nbits_layer(2, 32, 8, 4, 16, DEFAULT_ZEROS);
    fill_random(layer_constant(layer, IG_INT32, LAYER_DIMS(32)), 0, 1);
    check_no_tactic_fits(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_by_halves),
        cmocka_unit_test(nbits_in_every_form),
        cmocka_unit_test(nbits_by_a_row_of_any_size),
        cmocka_unit_test(nbits_sums_do_not_wrap),
        cmocka_unit_test(nbits_that_may_round_the_row),
        cmocka_unit_test(nbits_leaves_shuffled_blocks_to_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
