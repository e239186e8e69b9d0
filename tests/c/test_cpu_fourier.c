/* The tactics for DFT and STFT. */
#include "support/tactics.h"

/* Powers of two, mixed radices, the largest radix, and primes that need Bluestein's convolution. */
static const int64_t lengths[] = {1, 2, 3, 8, 10, 32, 45, 61, 67, 134, 400};

static void add_scalar(test_layer *layer, int64_t value) {
    ig_put_int(layer_constant(layer, IG_INT64, 0, NULL), 0, value);
}

static void check_dft(int64_t length, int64_t parts, bool inverse, bool onesided) {
    test_layer *layer = new_layer(ig_onnx_op("DFT"));
    int64_t dims[] = {random_between(1, 5), random_between(1, 7), random_between(1, 3), parts};
    int64_t axis = random_between(0, 2);
    dims[axis] = ig_max(1, length + random_between(-2, 2));
    layer_input(layer, IG_FLOAT32, 4, dims);
    add_scalar(layer, length);
    add_scalar(layer, axis);
    ig_set_int(layer->node, "inverse", inverse);
    ig_set_int(layer->node, "onesided", onesided);
    layer->tolerance = 2e-6;
    check_tactics(layer);
}

static void transforms_lines(void **state) {
    (void)state;
    for (size_t i = 0; i < IG_COUNT_OF(lengths); i++) {
        for (int parts = 1; parts <= 2; parts++) {
            check_dft(lengths[i], parts, false, false);
            check_dft(lengths[i], parts, true, false);
            check_dft(lengths[i], parts, parts == 2, true);
        }
    }
}

static void transforms_frames(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * IG_COUNT_OF(lengths); i++) {
        int64_t length = lengths[i / 2], parts = random_between(1, 2);
        test_layer *layer = new_layer(ig_onnx_op("STFT"));
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(2, length + random_between(0, 90), parts));
        add_scalar(layer, random_between(1, 9));
        if (i % 2) {
            layer_input(layer, IG_FLOAT32, LAYER_DIMS(length));
        } else {
            layer_skip_input(layer);
            add_scalar(layer, length);
        }
        ig_set_int(layer->node, "onesided", parts == 1);
        layer->tolerance = 2e-6;
        check_tactics(layer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transforms_lines),
        cmocka_unit_test(transforms_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
