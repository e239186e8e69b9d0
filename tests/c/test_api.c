/* The C API, as a caller sees it. */
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "support/check.h"

#define DIGITS "examples/digits/model.onnx"
#define DIMS(batch) 4, ((const int64_t[]){batch, 1, 8, 8})

static float pixels[3][64];

typedef struct fixture {
    ig_engine *engine;
    ig_context *context;
} fixture;

static int open_digits(void **state) {
    static fixture f;
    for (int i = 0; i < 3 * 64; i++) pixels[i / 64][i % 64] = (float)(i * 7 % 17);
    assert_ok(ig_engine_build_file(DIGITS, NULL, &f.engine));
    assert_ok(ig_context_create(f.engine, &f.context));
    *state = &f;
    return 0;
}

static int close_digits(void **state) {
    fixture *f = *state;
    ig_context_free(f->context);
    ig_engine_free(f->engine);
    return 0;
}

static void ports_are_described(void **state) {
    const fixture *f = *state;
    const ig_port *input = ig_engine_input(f->engine, 0), *output = ig_engine_output(f->engine, 0);
    assert_string_equal(ig_port_name(input), "image");
    assert_int_equal(ig_port_rank(input), 4);
    assert_int_equal(ig_port_dim(input, 0), -1);
    assert_string_equal(ig_port_dim_name(output, 0), "batch");
    assert_int_equal(ig_port_dim(output, 1), 10);
    assert_null(ig_engine_input(f->engine, 1));
}

static void outputs_go_where_the_caller_says(void **state) {
    ig_context *context = ((fixture *)*state)->context;
    float own[30], first[30], second[30] = {0};
    assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, DIMS(3), pixels));
    assert_ok(ig_context_prepare(context));
    assert_int_equal(ig_tensor_bytes(ig_context_output(context, 0)), sizeof own);
    assert_ok(ig_context_run(context));
    memcpy(own, ig_tensor_data(ig_context_output(context, 0)), sizeof own);

    assert_ok(ig_context_set_output(context, 0, first, sizeof first - 1));
    assert_fails(ig_context_run(context), "needs 120 bytes, but was given 119");
    assert_ok(ig_context_set_output(context, 0, first, sizeof first));
    assert_ok(ig_context_run(context));
    assert_memory_equal(first, own, sizeof own);

    assert_ok(ig_context_set_output(context, 0, second, sizeof second));
    assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, DIMS(1), pixels[2]));
    assert_ok(ig_context_run(context));
    for (int i = 0; i < 10; i++) assert_float_equal(second[i], own[20 + i], 1e-5);
    assert_memory_equal(first, own, sizeof own);
}

static void wrong_inputs_are_refused(void **state) {
    ig_context *context = ((fixture *)*state)->context;
    assert_fails(ig_context_run(context), "input 'image' was not given");
    assert_fails(ig_context_set_input(context, 1, IG_FLOAT32, DIMS(1), pixels), "no input 1");
    assert_fails(ig_context_set_input(context, 0, IG_INT32, DIMS(1), pixels), "expected float32");
    assert_fails(ig_context_set_input(context, 0, IG_FLOAT32, DIMS(-1), pixels), "negative");
    assert_fails(ig_context_set_input(context, 0, IG_FLOAT32, DIMS(INT64_MAX), pixels), "limit");
    assert_fails(ig_context_set_input(context, 0, IG_FLOAT32, DIMS(1), NULL), "NULL");
    assert_fails(ig_context_set_input(context, 0, IG_FLOAT32, DIMS(1), (char *)pixels + 1),
                 "align");
    assert_fails(ig_context_set_input(context, 0, IG_FLOAT32, 4, (int64_t[]){1, 1, 8, 7}, pixels),
                 "input 'image': shape [1,1,8,7] has size 7 on axis 3, expected 8");
    assert_fails(ig_context_set_input_sequence(context, 0, 2), "not a sequence");
    assert_null(ig_context_output(context, 0));
}

static void memory_can_be_limited(void **state) {
    ig_context *context = ((fixture *)*state)->context;
    static float many[1000][64];
    assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, DIMS(1000), many));
    ig_context_set_memory_limit(context, 1 << 20);
    assert_fails(ig_context_run(context), "memory limit of 1048576");
    ig_context_set_memory_limit(context, 0);
    assert_ok(ig_context_run(context));
}

/* The Loop's trip count is INT64_MAX, and its condition ends it after 110 steps. */
static void a_loop_takes_the_memory_of_its_real_steps(void **state) {
    (void)state;
    static float steps[110][16];
    ig_engine *engine;
    ig_context *context;
    assert_ok(
        ig_engine_build_file("tests/models/cases/tf_lstm_while_loop/model.onnx", NULL, &engine));
    assert_ok(ig_context_create(engine, &context));
    ig_context_set_memory_limit(context, 1 << 20);
    assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, 3, (int64_t[]){1, 110, 16}, steps));
    assert_ok(ig_context_run(context));
    ig_context_free(context);
    ig_engine_free(engine);
}

static void an_empty_folder_is_the_current_one(void **state) {
    (void)state;
    ig_arena arena = {0};
    ig_bytes model;
    ig_engine *engine;
    const char *root = ig_real_path(&arena, ".");
    assert_int_equal(chdir("tests/models/reports/external_data"), 0);
    assert_ok(ig_map_file(&arena, "model.onnx", &model));
    ig_status status = ig_engine_build_memory(model.data, model.size, "", NULL, &engine);
    assert_int_equal(chdir(root), 0);
    assert_ok(status);
    ig_engine_free(engine);
    ig_arena_free(&arena);
}

static bool stop_at_tactics(void *calls, const char *phase, size_t done, size_t total) {
    assert_true(done <= total);
    ++*(int *)calls;
    return strcmp(phase, "tactics") != 0;
}

static void builds_report_progress_and_can_be_cancelled(void **state) {
    (void)state;
    ig_options *options;
    ig_engine *engine;
    int calls = 0;
    assert_ok(ig_options_create(&options));
    ig_options_set_progress(options, stop_at_tactics, &calls);
    assert_fails(ig_engine_build_file(DIGITS, options, &engine), "cancelled");
    assert_null(engine);
    assert_true(calls > 1);
    ig_options_free(options);
}

static void bad_options_are_refused(void **state) {
    (void)state;
    ig_options *options;
    ig_engine *engine;
    assert_ok(ig_options_create(&options));
    assert_fails(ig_options_set_optimization_level(options, 6), "expected 0 to 5");
    assert_fails(ig_options_set_threads(options, -1), "threads is -1");
    assert_fails(ig_options_set_device(options, "tpu"), "'tpu'");
    assert_ok(ig_options_set_shape(options, "im*", IG_SHAPE_MIN, DIMS(4)));
    assert_ok(ig_options_set_shape(options, "image", IG_SHAPE_MAX, DIMS(2)));
    assert_fails(ig_engine_build_file(DIGITS, options, &engine), "min <= opt <= max");
    assert_ok(ig_options_set_shape(options, "picture", IG_SHAPE_OPT, DIMS(2)));
    assert_fails(ig_engine_build_file(DIGITS, options, &engine), "inputs are 'image'");
    ig_options_free(options);
}

#define WITH_DIGITS(test) cmocka_unit_test_setup_teardown(test, open_digits, close_digits)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DIGITS(ports_are_described),
        WITH_DIGITS(outputs_go_where_the_caller_says),
        WITH_DIGITS(wrong_inputs_are_refused),
        WITH_DIGITS(memory_can_be_limited),
        cmocka_unit_test(a_loop_takes_the_memory_of_its_real_steps),
        cmocka_unit_test(builds_report_progress_and_can_be_cancelled),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(an_empty_folder_is_the_current_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
