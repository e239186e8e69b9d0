/* An engine outlives the release that built it. */
#include <ingot/tuning.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/engine.h"
#include "support/check.h"

enum { PIXELS = 64, CLASSES = 10 };

static const int64_t one_image[] = {1, 1, 8, 8}, many_images[] = {16, 1, 8, 8};

static ig_engine *build_with_two_profiles(ig_options *options) {
    ig_engine *engine;
    assert_ok(ig_options_set_device(options, "cpu"));
    assert_ok(ig_options_set_optimization_level(options, 0));
    assert_ok(ig_options_set_shape(options, "image", IG_SHAPE_OPT, 4, one_image));
    assert_ok(ig_options_add_profile(options));
    assert_ok(ig_options_set_shape(options, "image", IG_SHAPE_OPT, 4, many_images));
    assert_ok(ig_engine_build_file("examples/digits/model.onnx", options, &engine));
    return engine;
}

static void classify(const ig_engine *engine, float scores[CLASSES]) {
    float pixels[PIXELS];
    for (int i = 0; i < PIXELS; i++) pixels[i] = (float)(i * 7 % 17);
    ig_context *context;
    assert_ok(ig_context_create(engine, &context));
    assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, 4, one_image, pixels));
    assert_ok(ig_context_set_output(context, 0, scores, CLASSES * sizeof *scores));
    assert_ok(ig_context_run(context));
    ig_context_free(context);
}

static void another_releases_plan_is_built_anew(void **state) {
    (void)state;
    char path[] = "/tmp/ingot-release-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    ig_options *options;
    assert_ok(ig_options_create(&options));
    ig_engine *built = build_with_two_profiles(options), *loaded;
    built->image.plans[0].release = "0.0.1";
    built->image.plans[0].skeleton = (ig_bytes){"unreadable", strlen("unreadable")};
    assert_ok(ig_engine_save(built, path));

    ig_options_set_strict_loading(options, true);
    assert_fails(ig_engine_load_file(path, options, &loaded), "by ingot 0.0.1");
    assert_ok(ig_engine_load_file(path, NULL, &loaded));
    float expected[CLASSES], found[CLASSES];
    classify(built, expected);
    classify(loaded, found);
    assert_memory_equal(found, expected, sizeof found);
    assert_int_equal(ig_engine_profile_count(loaded), 2);
    assert_memory_equal(ig_engine_profile_shape(loaded, 1, 0, IG_SHAPE_MAX), many_images,
                        sizeof many_images);
    assert_null(ig_engine_profile_shape(loaded, 2, 0, IG_SHAPE_MAX));

    ig_engine_free(loaded);
    ig_engine_free(built);
    ig_options_free(options);
    unlink(path);
}

/* Those that no public call shows. tests/releases/record.py chose them. */
static void the_first_releases_settings_keep_their_meaning(void **state) {
    (void)state;
    ig_engine *engine;
    assert_ok(ig_engine_load_file("tests/releases/0.1.0/settings.engine", NULL, &engine));
    const ig_settings *settings = &engine->settings;
    assert_int_equal(settings->level, 4);
    assert_int_equal(settings->device, IG_CPU_DEVICE);
    assert_false(settings->tf32);
    assert_true(settings->limits_workspace);
    assert_int_equal(settings->workspace, 1 << 24);
    assert_int_equal(settings->precision.policy.allowed, IG_ONLY(IG_BFLOAT16));
    assert_true(settings->precision.max_error == 1e-5);
    ig_engine_free(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_releases_settings_keep_their_meaning),
        cmocka_unit_test(another_releases_plan_is_built_anew)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
