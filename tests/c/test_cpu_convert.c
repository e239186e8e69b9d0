/* The tactics for casts and quantization, which must agree with the reference exactly. */
#include <math.h>

#include "support/tactics.h"

enum { HALVES = 1 << 16 };

static test_layer *exact_layer(const char *op) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    layer->per_element = true;
    layer->tolerance = 1e-30;
    return layer;
}

static test_layer *cast_layer(ig_dtype to) {
    test_layer *layer = exact_layer("Cast");
    ig_set_int(layer->node, "to", to);
    return layer;
}

static void check_widening(ig_dtype half) {
    test_layer *layer = cast_layer(IG_FLOAT32);
    ig_tensor *x = layer_input(layer, half, LAYER_DIMS(HALVES + 3));
    for (int bits = 0; bits < HALVES; bits++) ig_put_bits(x, bits, (uint64_t)bits);
    check_tactics(layer);
}

static void widens_every_half(void **state) {
    (void)state;
    check_widening(IG_FLOAT16);
    check_widening(IG_BFLOAT16);
}

/* Each half, and the floats at and around the tie with its successor. `beyond` stands for the
 * successor of the largest. */
static void check_rounding(ig_dtype half, double beyond) {
    test_layer *layer = cast_layer(half);
    float *x = layer_input(layer, IG_FLOAT32, LAYER_DIMS(HALVES, 4))->data;
    for (uint32_t bits = 0; bits < HALVES; bits++, x += 4) {
        x[0] = (float)ig_decode_float(half, bits);
        double next = ig_decode_float(half, (bits + 1) % HALVES);
        x[1] = (float)((x[0] + (isinf(next) ? copysign(beyond, next) : next)) / 2);
        x[2] = nextafterf(x[1], 0);
        x[3] = nextafterf(x[1], 2 * x[1]);
    }
    check_tactics(layer);
}

static void rounds_to_halves(void **state) {
    (void)state;
    check_rounding(IG_FLOAT16, 0x1p16);
    check_rounding(IG_BFLOAT16, 0x1p128);
}

static void casts_integers(void **state) {
    (void)state;
    test_layer *layer = cast_layer(IG_FLOAT32);
    fill_random(layer_input(layer, IG_INT32, LAYER_DIMS(333)), INT32_MIN, INT32_MAX);
    check_tactics(layer);

    layer = cast_layer(IG_FLOAT32);
    fill_random(layer_input(layer, IG_INT64, LAYER_DIMS(3, 64)), -1e18, 1e18);
    check_tactics(layer);

    static const double extremes[] = {NAN, INFINITY, -INFINITY, 3e9, -3e9, 1e30, -1e30};
    for (int round = 0; round < 2; round++) {
        layer = cast_layer(round ? IG_UINT8 : IG_INT64);
        ig_tensor *x = layer_input(layer, IG_FLOAT32, LAYER_DIMS(77));
        fill_random(x, -300, 300);
        for (size_t i = 0; i < IG_COUNT_OF(extremes); i++) ig_put(x, 12 * (int64_t)i, extremes[i]);
        check_tactics(layer);
    }
}

static void quantizes_and_dequantizes(void **state) {
    (void)state;
    for (int round = 0; round < 24; round++) {
        bool encodes = round % 2, is_signed = round / 2 % 2;
        ig_dtype codes = is_signed ? IG_INT8 : IG_UINT8;
        double low = is_signed ? -128 : 0, scale = round % 3 ? 0.037 : 0.5;
        test_layer *layer = exact_layer(encodes ? "QuantizeLinear" : "DequantizeLinear");
        int64_t count = random_between(1, round % 5 ? 700 : 20000);
        ig_tensor *x = layer_input(layer, encodes ? IG_FLOAT32 : codes, 1, &count);
        for (int64_t i = 0; i < count; i++)
            ig_put(x, i,
                   encodes ? (double)random_between(-600, 600) / 2 * scale
                           : low + (double)(i % 256));
        if (encodes) ig_put(x, 0, NAN);
        ig_put(layer_input(layer, IG_FLOAT32, 0, &count), 0, scale);
        if (round < 20) fill_random(layer_input(layer, codes, 0, &count), low, low + 255);
        check_tactics(layer);
    }
}

static void a_scale_for_each_channel_is_left_to_the_reference(void **state) {
    (void)state;
    test_layer *layer = exact_layer("DequantizeLinear");
    layer_input(layer, IG_INT8, LAYER_DIMS(2, 3));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(3));
    check_no_tactic_fits(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(widens_every_half),
        cmocka_unit_test(rounds_to_halves),
        cmocka_unit_test(casts_integers),
        cmocka_unit_test(quantizes_and_dequantizes),
        cmocka_unit_test(a_scale_for_each_channel_is_left_to_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
