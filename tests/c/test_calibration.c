/* Calibration through the C API, and the search for harmful layers. */
#include <ingot/precision.h>

#include <math.h>
#include <string.h>

#include "api/accuracy/search.h"
#include "support/check.h"

#define DIGITS "examples/digits/model.onnx"

typedef struct source {
    int count, given;
    int spoilt; /* the sample that holds a NaN, or -1 */
} source;

static ig_status supply(void *user, ig_feed *feed) {
    source *s = user;
    if (s->given == s->count) return IG_OK;
    float pixels[64];
    for (int i = 0; i < 64; i++) pixels[i] = (float)((i * 7 + s->given) % 17);
    if (s->given++ == s->spoilt) pixels[3] = NAN;
    assert_int_equal(ig_feed_input_count(feed), 1);
    assert_string_equal(ig_port_name(ig_feed_input(feed, 0)), "image");
    return ig_feed_set_input(feed, 0, IG_FLOAT32, 4, (const int64_t[]){1, 1, 8, 8}, pixels);
}

static ig_status build(source *s, ig_engine **engine) {
    ig_options *options;
    assert_ok(ig_options_create(&options));
    assert_ok(ig_options_set_device(options, "cpu"));
    assert_ok(ig_options_set_optimization_level(options, 0));
    assert_ok(ig_options_set_layer_precision(options, "*Conv", IG_INT8));
    ig_options_set_calibration_data(options, supply, s);
    ig_status status = ig_engine_build_file(DIGITS, options, engine);
    ig_options_free(options);
    return status;
}

static void a_callback_calibrates(void **state) {
    (void)state;
    source s = {.count = 12, .spoilt = -1};
    ig_engine *engine;
    assert_ok(build(&s, &engine));
    assert_int_equal(s.given, 12);
    assert_true(ig_engine_output_error(engine, 0) > 0 && ig_engine_output_error(engine, 0) <= 0.1);
    assert_true(ig_engine_output_error(engine, 1) < 0);
    assert_string_equal(ig_engine_property(engine, "calibrated"), "1");
    assert_string_equal(ig_engine_property(engine, "error_budget"), "0.1");
    assert_string_equal(ig_engine_property(engine, "error_data"), "given");
    ig_engine_free(engine);
}

static void a_bad_sample_ends_the_build(void **state) {
    (void)state;
    ig_engine *engine;
    ig_status status = build(&(source){.count = 12, .spoilt = 7}, &engine);
    assert_non_null(strstr(ig_status_message(status), "sample 7: input 'image': element 3 is NaN"));
    assert_null(engine);
    ig_status_free(status);
}

/* ---- The search, on layers whose errors add as squares ---- */

enum { LAYERS = 200 };

typedef struct network {
    double harm[LAYERS];
    double hidden[LAYERS]; /* harm that shows only once the first layer is wide */
    int trials;
} network;

static ig_status measure(void *user, const bool *wide, double *error) {
    network *n = user;
    n->trials++;
    *error = 0;
    for (int i = 0; i < LAYERS; i++)
        if (!wide[i]) *error = hypot(*error, n->harm[i] + (wide[0] ? n->hidden[i] : 0));
    return IG_OK;
}

/* Returns how many layers it widens. */
static int search(network *n, bool *wide) {
    static const double no_priors[LAYERS];
    ig_search s = {LAYERS, no_priors, .aim = 0.1, .measure = measure, .user = n};
    ig_arena arena = {0};
    double error;
    assert_ok(measure(n, wide, &s.none_wide));
    assert_ok(ig_search_layers(&arena, &s, wide));
    assert_ok(measure(n, wide, &error));
    assert_true(error <= s.aim);
    assert_true(n->trials < LAYERS / 4);
    ig_arena_free(&arena);
    int count = 0;
    for (int i = 0; i < LAYERS; i++) count += wide[i];
    return count;
}

static void culprits_are_found_wherever_they_are(void **state) {
    (void)state;
    const double harms[] = {0.2, 30, INFINITY};
    for (int first = 0; first < LAYERS; first++) {
        network n = {0};
        bool wide[LAYERS] = {0};
        int second = (first * 7 + 101) % LAYERS;
        for (int i = 0; i < LAYERS; i++) n.harm[i] = 0.002;
        n.harm[first] = harms[first % 3];
        n.harm[second] = harms[first / 3 % 3];
        assert_int_equal(search(&n, wide), 2);
        assert_true(wide[first] && wide[second]);
    }
}

static void of_equal_harms_no_more_are_widened_than_must_be(void **state) {
    (void)state;
    network n = {0};
    bool wide[LAYERS] = {0};
    for (int i = 0; i < LAYERS; i++) n.harm[i] = 0.1 / sqrt(120.5);
    assert_int_equal(search(&n, wide), LAYERS - 120);
}

static void a_harm_that_larger_ones_hide_is_found(void **state) {
    (void)state;
    network n = {0};
    bool wide[LAYERS] = {0};
    for (int i = 0; i < LAYERS; i++) n.harm[i] = i < 3 ? 0.12 : 0.004;
    n.hidden[150] = 0.09;
    assert_int_equal(search(&n, wide), 4);
    assert_true(wide[150]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_callback_calibrates),
        cmocka_unit_test(a_bad_sample_ends_the_build),
        cmocka_unit_test(culprits_are_found_wherever_they_are),
        cmocka_unit_test(of_equal_harms_no_more_are_widened_than_must_be),
        cmocka_unit_test(a_harm_that_larger_ones_hide_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
