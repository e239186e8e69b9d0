/* Many threads on one engine. `make test-threads` runs this under ThreadSanitizer. */
#define _XOPEN_SOURCE 700
#include <ingot/network.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/os.h"
#include "runtime/context.h"
#include "support/check.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DIMS(...) (int)IG_COUNT_OF(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

/* Enough runs at one shape for branches to be tried both ways. */
enum { CALLERS = 4, POOL = 3, RUNS = 8, NUMBERS = 1 << 18, HIDDEN = 128 };

static float numbers[NUMBERS]; /* every weight and input */

/* ---- Models ---- */

typedef struct shape {
    int rank;
    int64_t dim[4];
} shape;

/* A model with one output, and two sets of shapes for its inputs. */
typedef struct example {
    void (*write)(ig_network *);
    shape inputs[2][2];
} example;

static void add_node(ig_network *n, const char *op, const char *const *in, const char *out) {
    assert_ok(ig_network_add_node(n, op, NULL, in, NAMES(out)));
}

static void write_branches(ig_network *n) {
    static const char *const ends[] = {"a", "b", "c"};
    assert_ok(ig_network_add_input(n, "x", IG_FLOAT32, DIMS(1, 24, -1, -1), NULL));
    for (int i = 0; i < 3; i++) {
        const char weight[] = {'w', *ends[i], 0};
        assert_ok(ig_network_add_weight(n, weight, IG_FLOAT32, DIMS(24, 24, 3, 3), numbers + i));
        add_node(n, "Conv", NAMES("x", weight), ends[i]);
    }
    add_node(n, "Concat", NAMES("a", "b", "c"), "y");
    assert_ok(ig_network_set_int(n, "axis", 1));
}

static void write_lstm(ig_network *n) {
    assert_ok(ig_network_add_input(n, "x", IG_FLOAT32, DIMS(-1, 1, 8), NULL));
    assert_ok(ig_network_add_weight(n, "w", IG_FLOAT32, DIMS(1, 4 * HIDDEN, 8), numbers));
    assert_ok(ig_network_add_weight(n, "r", IG_FLOAT32, DIMS(1, 4 * HIDDEN, HIDDEN), numbers));
    add_node(n, "LSTM", NAMES("x", "w", "r"), "y");
    assert_ok(ig_network_set_int(n, "hidden_size", HIDDEN));
}

/* The plan assumes that the two dimensions named N are equal. */
static void write_guarded(ig_network *n) {
    static const char *const dim_names[] = {"N", NULL};
    assert_ok(ig_network_add_input(n, "a", IG_FLOAT32, DIMS(-1, 96), dim_names));
    assert_ok(ig_network_add_input(n, "b", IG_FLOAT32, DIMS(-1, 96), dim_names));
    assert_ok(ig_network_add_weight(n, "w", IG_FLOAT32, DIMS(96, 96), numbers));
    add_node(n, "MatMul", NAMES("a", "w"), "p");
    add_node(n, "Add", NAMES("p", "b"), "y");
}

static void write_counter(ig_network *n) {
    ig_network *body;
    assert_ok(ig_network_create(21, &body));
    assert_ok(ig_network_add_input(body, "i", IG_INT64, 0, NULL, NULL));
    assert_ok(ig_network_add_input(body, "going", IG_BOOL, 0, NULL, NULL));
    assert_ok(ig_network_add_input(body, "last", IG_INT64, 0, NULL, NULL));
    assert_ok(ig_network_add_output(body, "going"));
    assert_ok(ig_network_add_output(body, "i"));
    assert_ok(ig_network_add_input(n, "trips", IG_INT64, 0, NULL, NULL));
    add_node(n, "Loop", NAMES("trips", "", "trips"), "y");
    assert_ok(ig_network_set_graph(n, "body", body));
    ig_network_free(body);
}

static const example branches = {write_branches, {{{4, {1, 24, 20, 20}}}, {{4, {1, 24, 9, 30}}}}};
static const example lstm = {write_lstm, {{{3, {40, 1, 8}}}, {{3, {7, 1, 8}}}}};
static const example guarded = {write_guarded,
                                {{{2, {90, 96}}, {2, {1, 96}}}, {{2, {70, 96}}, {2, {70, 96}}}}};

static ig_engine *build(void (*write)(ig_network *)) {
    ig_network *network;
    ig_options *options;
    ig_engine *engine;
    const void *onnx;
    size_t size;
    assert_ok(ig_network_create(21, &network));
    write(network);
    assert_ok(ig_network_add_output(network, "y"));
    assert_ok(ig_network_model(network, &onnx, &size));
    assert_ok(ig_options_create(&options));
    assert_ok(ig_options_set_threads(options, POOL));
    assert_ok(ig_options_set_optimization_level(options, 0));
    assert_ok(ig_engine_build_memory(onnx, size, NULL, options, &engine));
    ig_options_free(options);
    ig_network_free(network);
    return engine;
}

/* ---- Callers. Only the main thread may assert. ---- */

typedef struct caller {
    ig_status (*work)(struct caller *);
    const example *example;
    const ig_engine *engine;
    ig_context *context;
    uint64_t digests[2]; /* of the output at each set of shapes */
    ig_status status;
    atomic_bool done;
    pthread_t thread;
} caller;

static void *do_work(void *argument) {
    caller *c = argument;
    c->status = c->work(c);
    c->done = true;
    return NULL;
}

static void start(caller *c) {
    assert_int_equal(pthread_create(&c->thread, NULL, do_work, c), 0);
}

static ig_status finish(caller *c) {
    pthread_join(c->thread, NULL);
    return c->status;
}

static ig_status run_at(caller *c, int which) {
    const shape *shapes = c->example->inputs[which];
    for (size_t i = 0; i < ig_engine_input_count(c->engine); i++)
        IG_TRY(ig_context_set_input(c->context, i, IG_FLOAT32, shapes[i].rank, shapes[i].dim,
                                    numbers));
    for (int run = 0; run < RUNS; run++) {
        IG_TRY(ig_context_run(c->context));
        const ig_tensor *y = ig_context_output(c->context, 0);
        uint64_t digest = ig_hash(y->data, ig_tensor_bytes(y));
        if (run && digest != c->digests[which]) return ig_fail(IG_BAD_ENGINE, "two runs differ");
        c->digests[which] = digest;
    }
    return IG_OK;
}

static ig_status run_at_both(caller *c) {
    IG_TRY(ig_context_create(c->engine, &c->context));
    IG_TRY(run_at(c, 1));
    return run_at(c, 0);
}

static void *room_in(void *file, size_t size) {
    *(ig_bytes *)file = (ig_bytes){malloc(size), size};
    return (void *)((ig_bytes *)file)->data;
}

static ig_status copy_engine(caller *c) {
    ig_bytes file = {0};
    ig_engine *copy = NULL;
    ig_status status = ig_engine_save_memory(c->engine, room_in, &file);
    if (!status) status = ig_engine_load_memory(file.data, file.size, NULL, &copy);
    ig_engine_free(copy);
    free((void *)file.data);
    return status;
}

static ig_status build_and_tune(caller *c) {
    (void)c;
    ig_options *options;
    ig_engine *engine = NULL;
    IG_TRY(ig_options_create(&options));
    ig_status status = ig_options_set_optimization_level(options, 1);
    if (!status) status = ig_engine_build_file("examples/digits/model.onnx", options, &engine);
    ig_engine_free(engine);
    ig_options_free(options);
    return status;
}

/* The crowd comes first, while the engine is fresh. A caller that is alone then has the whole pool,
 * and is returned with its context. */
static void run_together_and_alone(const ig_engine *engine, const example *e, caller *alone) {
    caller crowd[CALLERS + 1];
    for (int i = 0; i <= CALLERS; i++) {
        crowd[i] = (caller){.work = i ? run_at_both : copy_engine, .example = e, .engine = engine};
        start(&crowd[i]);
    }
    for (int i = 0; i <= CALLERS; i++) assert_ok(finish(&crowd[i]));
    *alone = (caller){.example = e, .engine = engine};
    assert_ok(run_at_both(alone));
    for (int i = 1; i <= CALLERS; i++) {
        assert_memory_equal(crowd[i].digests, alone->digests, sizeof alone->digests);
        ig_context_free(crowd[i].context);
    }
}

/* ---- Tests ---- */

/* It comes first, so that whatever a process sets up once is set up by several threads. */
static void builds_overlap(void **state) {
    (void)state;
    caller builders[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        builders[i] = (caller){.work = build_and_tune};
        start(&builders[i]);
    }
    for (int i = 0; i < CALLERS; i++) assert_ok(finish(&builders[i]));
}

static void branches_run_side_by_side(void **state) {
    (void)state;
    ig_engine *engine = build(branches.write);
    caller alone;
    run_together_and_alone(engine, &branches, &alone);
    int forked = 0;
    for (int i = 0; i < engine->plan->step_count; i++)
        forked += alone.context->frame->jobs[i].fork != NULL;
    assert_true(forked >= 3);
    ig_context_free(alone.context);
    ig_engine_free(engine);
}

static void recurrent_units_keep_in_step(void **state) {
    (void)state;
    ig_engine *engine = build(lstm.write);
    assert_string_equal(ig_layer_tactic(ig_engine_layer(engine, 0)), "lstm_by_unit");
    caller alone;
    run_together_and_alone(engine, &lstm, &alone);
    ig_context_free(alone.context);
    ig_engine_free(engine);
}

static void one_general_plan_serves_all_who_fail_the_guard(void **state) {
    (void)state;
    ig_engine *engine = build(guarded.write);
    caller alone;
    run_together_and_alone(engine, &guarded, &alone);
    assert_ptr_equal(alone.context->frame->plan, engine->fallback->plan);
    ig_context_free(alone.context);
    ig_engine_free(engine);
}

static ig_status run_once(caller *c) {
    return ig_context_run(c->context);
}

/* A prepared run needs one cancel, whenever that comes; any other is cancelled until it ends. */
static void endless_runs_are_cancelled(void **state) {
    (void)state;
    ig_engine *engine = build(write_counter);
    int64_t trips = INT64_MAX;
    caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (caller){.work = run_once};
        assert_ok(ig_context_create(engine, &callers[i].context));
        assert_ok(ig_context_set_input(callers[i].context, 0, IG_INT64, 0, NULL, &trips));
        if (i % 2) assert_ok(ig_context_prepare(callers[i].context));
        if (i == 1) ig_context_cancel(callers[i].context);
        start(&callers[i]);
    }
    ig_sleep(0.01);
    for (int i = 0; i < CALLERS; i++) {
        if (i != 1) ig_context_cancel(callers[i].context);
        while (i % 2 == 0 && !callers[i].done) ig_context_cancel(callers[i].context);
        assert_fails(finish(&callers[i]), "the run was cancelled");
    }
    trips = 5;
    for (int i = 0; i < CALLERS; i++) {
        ig_context_cancel(callers[i].context); /* too late to mean anything */
        assert_ok(ig_context_run(callers[i].context));
        assert_int_equal(ig_get_int(ig_context_output(callers[i].context, 0), 0), 4);
        ig_context_free(callers[i].context);
    }
    ig_engine_free(engine);
}

int main(void) {
    for (int i = 0; i < NUMBERS; i++) numbers[i] = (float)(i * 37 % 101 - 50) / 500;
    putenv("INGOT_FORCE_TACTIC=lstm_by_unit");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builds_overlap),
        cmocka_unit_test(branches_run_side_by_side),
        cmocka_unit_test(recurrent_units_keep_in_step),
        cmocka_unit_test(one_general_plan_serves_all_who_fail_the_guard),
        cmocka_unit_test(endless_runs_are_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
