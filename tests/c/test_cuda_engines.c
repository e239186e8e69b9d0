/* Engines on a GPU through the C API, with a spy between the runtime and the device calls. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/context.h"
#include "support/gpu.h"

#define DIGITS "examples/digits/model.onnx"
enum { PIXELS = 64, CLASSES = 10, MOST_IMAGES = 4, SAMPLES = 5 };

/* ---- The spy ---- */

static ig_device_calls real, spying;
static struct {
    long calls, failing_call; /* of those that may fail; 0 fails none */
    long live;                /* blocks, streams, events and graphs */
    long allocations, captures, replays, copies;
    bool corrupt_weights, spoil_captures;
} spy;

static ig_status may_fail(void) {
    return ++spy.calls == spy.failing_call ? ig_fail(IG_NO_MEMORY, "a planted failure") : IG_OK;
}

static ig_status acquired(ig_status status) {
    spy.live += !status;
    return status;
}

static ig_status allocate(const ig_backend *b, ig_memory_kind kind, size_t size, void **memory) {
    IG_TRY(may_fail());
    spy.allocations++;
    return acquired(real.allocate(b, kind, size, memory));
}

static void release(const ig_backend *b, ig_memory_kind kind, void *memory) {
    spy.live--;
    real.release(b, kind, memory);
}

static ig_status open_stream(const ig_backend *b, void **stream) {
    IG_TRY(may_fail());
    spy.allocations++; /* for its faults */
    return acquired(real.open_stream(b, stream));
}

static ig_status open_copy_stream(const ig_backend *b, void *borrowed, void **stream) {
    IG_TRY(may_fail());
    return acquired(real.open_copy_stream(b, borrowed, stream));
}

static void close_stream(void *stream) {
    spy.live--;
    real.close_stream(stream);
}

static ig_status create_event(const ig_backend *b, void **event) {
    IG_TRY(may_fail());
    return acquired(real.create_event(b, event));
}

static void destroy_event(const ig_backend *b, void *event) {
    spy.live--;
    real.destroy_event(b, event);
}

static ig_status begin_capture(void *stream) {
    IG_TRY(may_fail());
    spy.captures++;
    IG_TRY(real.begin_capture(stream));
    if (spy.spoil_captures) assert_fails(real.synchronize(stream, NULL), "CAPTURE");
    return IG_OK;
}

static ig_status end_capture(void *stream, void **graph) {
    return acquired(real.end_capture(stream, graph));
}

static void destroy_graph(const ig_backend *b, void *graph) {
    spy.live--;
    real.destroy_graph(b, graph);
}

static ig_status replay(void *stream, void *graph) {
    IG_TRY(may_fail());
    spy.replays++;
    return real.replay(stream, graph);
}

static ig_status copy(void *stream, ig_direction direction, void *to, const void *from,
                      size_t size) {
    static const char zeros[1 << 16];
    IG_TRY(may_fail());
    spy.copies++;
    bool is_weight = direction == IG_TO_DEVICE && size > 1024 && size <= sizeof zeros;
    return real.copy(stream, direction, to, spy.corrupt_weights && is_weight ? zeros : from, size);
}

static void start_spying(void) {
    ig_backend *backend = (ig_backend *)gpu_backend();
    memset(&spy, 0, sizeof spy);
    if (backend->calls == &spying) return;
    spying = real = *backend->calls;
    spying.allocate = allocate;
    spying.release = release;
    spying.open_stream = open_stream;
    spying.open_copy_stream = open_copy_stream;
    spying.close_stream = close_stream;
    spying.create_event = create_event;
    spying.destroy_event = destroy_event;
    spying.begin_capture = begin_capture;
    spying.end_capture = end_capture;
    spying.destroy_graph = destroy_graph;
    spying.replay = replay;
    spying.copy = copy;
    backend->calls = &spying;
}

/* ---- The demo's model, and what the CPU makes of some images ---- */

typedef float images[MOST_IMAGES][PIXELS];
typedef float scores[MOST_IMAGES][CLASSES];

static images samples[SAMPLES];
static scores answers[SAMPLES];

static ig_status build(const char *model, const char *device, ig_engine **engine) {
    ig_options *options;
    assert_ok(ig_options_create(&options));
    assert_ok(ig_options_set_device(options, device));
    assert_ok(ig_options_set_optimization_level(options, 0));
    ig_options_set_tf32(options, false);
    ig_status status = ig_engine_build_file(model, options, engine);
    ig_options_free(options);
    return status;
}

static void feed(ig_context *context, int sample, int64_t batch) {
    assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, 4, (int64_t[]){batch, 1, 8, 8},
                                   samples[sample]));
}

static void find_answers(void) {
    for (int i = 0; i < SAMPLES * MOST_IMAGES * PIXELS; i++)
        samples[i / PIXELS / MOST_IMAGES][i / PIXELS % MOST_IMAGES][i % PIXELS] =
            (float)(ig_hash(&i, sizeof i) % 17);
    ig_engine *engine;
    ig_context *context;
    assert_ok(build(DIGITS, "cpu", &engine));
    assert_ok(ig_context_create(engine, &context));
    for (int i = 0; i < SAMPLES; i++) {
        feed(context, i, MOST_IMAGES);
        assert_ok(ig_context_set_output(context, 0, answers[i], sizeof(scores)));
        assert_ok(ig_context_enqueue(context));
        assert_ok(ig_context_wait(context));
    }
    assert_fails(ig_context_set_device_output(context, 0, NULL, 0), "needs a GPU");
    ig_context_free(context);
    ig_engine_free(engine);
}

static void expect_scores(const void *data, int sample, int batch) {
    const float *got = data;
    for (int i = 0; i < batch * CLASSES; i++)
        assert_true(fabsf(got[i] - answers[sample][i / CLASSES][i % CLASSES]) < 1e-4F);
}

static void run_and_check(ig_context *context, int sample, int batch) {
    feed(context, sample, batch);
    assert_ok(ig_context_run(context));
    expect_scores(ig_tensor_data(ig_context_output(context, 0)), sample, batch);
}

typedef struct rig {
    ig_engine *engine;
    ig_context *context;
} rig;

static rig open_rig(void) {
    rig r;
    start_spying();
    find_answers();
    assert_ok(build(DIGITS, "0", &r.engine));
    assert_ok(ig_context_create(r.engine, &r.context));
    spy.allocations = spy.captures = spy.replays = spy.copies = 0;
    return r;
}

static void close_rig(rig r) {
    ig_context_free(r.context);
    ig_engine_free(r.engine);
    assert_int_equal(spy.live, 0);
}

/* ---- Graphs ---- */

static void a_shape_is_captured_when_it_repeats(void **state) {
    (void)state;
    rig r = open_rig();
    for (int batch = 1; batch <= MOST_IMAGES; batch++) run_and_check(r.context, batch, batch);
    assert_int_equal(spy.captures, 0);
    spy.allocations = 0;
    for (int i = 0; i < 3; i++) run_and_check(r.context, i, MOST_IMAGES);
    assert_int_equal(spy.captures, 1);
    assert_int_equal(spy.replays, 3);
    assert_int_equal(spy.allocations, 0);

    ig_context_set_cuda_graphs(r.context, false);
    run_and_check(r.context, 3, MOST_IMAGES);
    assert_int_equal(spy.replays, 3);
    ig_context_set_cuda_graphs(r.context, true);
    for (int i = 0; i < 2; i++) run_and_check(r.context, i, 1);
    assert_int_equal(spy.captures, 2);
    close_rig(r);
}

static void a_spoilt_capture_costs_no_run(void **state) {
    (void)state;
    rig r = open_rig();
    spy.spoil_captures = true;
    for (int i = 0; i < 2; i++) run_and_check(r.context, i, 1);
    assert_int_equal(spy.captures, 1);
    assert_int_equal(spy.replays, 0);
    spy.spoil_captures = false;
    run_and_check(r.context, 2, 1);
    assert_int_equal(spy.replays, 1);
    close_rig(r);
}

static void *on_device(const ig_engine *engine, const void *data, size_t size) {
    void *memory;
    assert_ok(ig_device_allocate(engine, size, &memory));
    assert_ok(ig_device_copy(engine, IG_TO_DEVICE, memory, data, size));
    return memory;
}

static void expect_device_scores(const ig_engine *engine, const void *memory, int sample) {
    float got[CLASSES];
    assert_ok(ig_device_copy(engine, IG_TO_HOST, got, memory, sizeof got));
    expect_scores(got, sample, 1);
}

static void feed_device(ig_context *context, const void *memory) {
    assert_ok(
        ig_context_set_device_input(context, 0, IG_FLOAT32, 4, (int64_t[]){1, 1, 8, 8}, memory));
}

static void graphs_follow_the_callers_pointers(void **state) {
    (void)state;
    rig r = open_rig();
    images *in = on_device(r.engine, samples, sizeof samples);
    scores *out = on_device(r.engine, answers, sizeof answers);
    /* More pairs of addresses than graphs are kept for, each twice running. */
    for (int i = 0; i < 24; i++) {
        int sample = i / 2 % SAMPLES, slot = i / 2 % 3;
        feed_device(r.context, in[sample]);
        assert_ok(ig_context_set_device_output(r.context, 0, out[slot], sizeof(scores)));
        spy.copies = 0;
        assert_ok(ig_context_run(r.context));
        assert_int_equal(spy.copies, 0);
        expect_device_scores(r.engine, out[slot], sample);
    }
    assert_int_equal(spy.captures, 12);
    assert_ok(ig_context_set_device_output(r.context, 0, out, 4));
    assert_fails(ig_context_run(r.context), "needs 40 bytes, but was given 4");
    assert_ok(ig_context_set_device_output(r.context, 0, NULL, 0));
    feed(r.context, 2, 1);
    assert_ok(ig_context_run(r.context));
    expect_device_scores(r.engine, ig_tensor_data(ig_context_output(r.context, 0)), 2);
    ig_device_free(r.engine, in);
    ig_device_free(r.engine, out);
    close_rig(r);
}

/* ---- Runs in flight ---- */

static void enqueued_runs_keep_their_own_bindings(void **state) {
    (void)state;
    rig r = open_rig();
    ig_context *contexts[2] = {r.context};
    assert_ok(ig_context_create(r.engine, &contexts[1]));
    static scores got[2][2 * SAMPLES];
    for (int i = 0; i < 2 * SAMPLES; i++) {
        for (int c = 0; c < 2; c++) {
            images passing;
            memcpy(passing, samples[(i + c) % SAMPLES], sizeof passing);
            int64_t dims[] = {i < 7 ? 1 : 3, 1, 8, 8};
            assert_ok(ig_context_set_input(contexts[c], 0, IG_FLOAT32, 4, dims, passing));
            assert_ok(ig_context_set_output(contexts[c], 0, got[c][i], sizeof(scores)));
            assert_ok(ig_context_enqueue(contexts[c]));
            memset(passing, 0, sizeof passing);
        }
    }
    for (int c = 0; c < 2; c++) {
        assert_ok(ig_context_wait(contexts[c]));
        for (int i = 0; i < 2 * SAMPLES; i++)
            expect_scores(got[c][i], (i + c) % SAMPLES, i < 7 ? 1 : 3);
    }
    assert_true(spy.replays > 0);
    assert_true(ig_context_phase_ms(r.context, IG_PHASE_COMPUTE) > 0);
    feed(contexts[1], 0, 1);
    assert_ok(ig_context_enqueue(contexts[1]));
    ig_context_free(contexts[1]);
    close_rig(r);
}

static void a_run_takes_its_turn_in_the_callers_stream(void **state) {
    (void)state;
    void *const default_stream = (void *)1;
    rig r = open_rig();
    void *in = on_device(r.engine, samples[0], sizeof(images));
    void *out = on_device(r.engine, answers[0], sizeof(scores));
    void *mine, *pinned;
    assert_ok(real.open_copy_stream(gpu_backend(), default_stream, &mine));
    assert_ok(real.allocate(gpu_backend(), IG_PINNED_MEMORY, sizeof(images), &pinned));
    spy.allocations = 0;
    assert_ok(ig_context_set_stream(r.context, default_stream));
    expect_device_scores(r.engine, out, 0);
    assert_int_equal(spy.allocations, 0);
    feed_device(r.context, in);
    assert_ok(ig_context_set_device_output(r.context, 0, out, sizeof(scores)));
    for (int sample = 1; sample < SAMPLES; sample++) {
        memcpy(pinned, samples[sample], sizeof(images));
        assert_ok(real.copy(mine, IG_TO_DEVICE, in, pinned, sizeof(images)));
        assert_ok(ig_context_enqueue(r.context));
        assert_ok(real.copy(mine, IG_TO_HOST, pinned, out, sizeof(scores)));
        assert_ok(real.synchronize(mine, NULL));
        expect_scores(pinned, sample, 1);
    }
    assert_ok(ig_context_wait(r.context));
    real.release(gpu_backend(), IG_PINNED_MEMORY, pinned);
    real.close_stream(mine);
    ig_device_free(r.engine, in);
    ig_device_free(r.engine, out);
    close_rig(r);
}

static void an_integrated_gpu_copies_nothing(void **state) {
    (void)state;
    if (!gpu_is_simulated()) skip();
    setenv("INGOT_SIM_INTEGRATED", "1", 1);
    rig r = open_rig();
    assert_string_equal(ig_engine_property(r.engine, "integrated"), "1");
    for (int i = 0; i < 3; i++) run_and_check(r.context, i, 2);
    assert_int_equal(spy.copies, 0);
    close_rig(r);
}

/* ---- Failures ---- */

static void a_wrong_answer_fails_the_build(void **state) {
    (void)state;
    ig_engine *engine;
    start_spying();
    spy.corrupt_weights = true;
    assert_fails(build(DIGITS, "0", &engine), "the GPU gets output 'probabilities' wrong");
    assert_int_equal(spy.live, 0);
}

static ig_status load_and_run(const char *path, rig *r) {
    IG_TRY(ig_engine_load_file(path, NULL, &r->engine));
    IG_TRY(ig_context_create(r->engine, &r->context));
    feed(r->context, 0, 1);
    for (int i = 0; i < 2; i++) IG_TRY(ig_context_run(r->context));
    for (int i = 0; i < 2; i++) IG_TRY(ig_context_enqueue(r->context));
    return ig_context_wait(r->context);
}

static void each_failure_of_the_device_is_an_error_and_leaks_nothing(void **state) {
    (void)state;
    char path[] = "/tmp/ingot-test-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    rig r = open_rig();
    assert_ok(ig_engine_save(r.engine, path));
    close_rig(r);
    long errors = 0;
    for (bool reached = true; reached;) {
        r = (rig){0};
        spy.calls = 0;
        spy.failing_call++;
        ig_status status = load_and_run(path, &r);
        reached = spy.calls >= spy.failing_call;
        errors += status != NULL;
        if (status) assert_fails(status, "a planted failure");
        if (reached && r.context) run_and_check(r.context, 1, 1);
        close_rig(r);
    }
    assert_true(errors > 20);
    unlink(path);
}

static void a_memory_limit_counts_the_device(void **state) {
    (void)state;
    rig r = open_rig();
    run_and_check(r.context, 0, 1);
    size_t used = r.context->runner.budget.used;
    ig_context_set_memory_limit(r.context, used + 1024);
    feed(r.context, 0, MOST_IMAGES);
    assert_fails(ig_context_run(r.context), "would pass the memory limit");
    ig_context_set_memory_limit(r.context, 0);
    run_and_check(r.context, 2, MOST_IMAGES);
    close_rig(r);
}

static void a_profile_times_the_kernels(void **state) {
    (void)state;
    rig r = open_rig();
    ig_context_set_profiling(r.context, true);
    for (int i = 0; i < 2; i++) run_and_check(r.context, i, 1);
    assert_int_equal(spy.captures, 0);
    int convolutions = 0;
    for (size_t i = 0; i < ig_engine_layer_count(r.engine); i++) {
        if (strcmp(ig_layer_type(ig_engine_layer(r.engine, i)), "Conv") != 0) continue;
        assert_true(ig_context_layer_ms(r.context, i) > 0);
        convolutions++;
    }
    assert_true(convolutions > 0);
    close_rig(r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_is_captured_when_it_repeats),
        cmocka_unit_test(a_spoilt_capture_costs_no_run),
        cmocka_unit_test(graphs_follow_the_callers_pointers),
        cmocka_unit_test(enqueued_runs_keep_their_own_bindings),
        cmocka_unit_test(a_run_takes_its_turn_in_the_callers_stream),
        cmocka_unit_test(a_wrong_answer_fails_the_build),
        cmocka_unit_test(each_failure_of_the_device_is_an_error_and_leaks_nothing),
        cmocka_unit_test(a_memory_limit_counts_the_device),
        cmocka_unit_test(a_profile_times_the_kernels),
    };
    const struct CMUnitTest integrated_tests[] = {
        cmocka_unit_test(an_integrated_gpu_copies_nothing),
    };
    return RUN_GPU_TESTS(tests, 0) | RUN_GPU_TESTS(integrated_tests, 0);
}
