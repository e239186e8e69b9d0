/* The timing cache's documented format, the use of threads, and counts of work. */
#include <ingot/profiling.h>
#include <ingot/tuning.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cpu/cpu.h"
#include "onnx/wire.h"
#include "runtime/context.h"
#include "support/check.h"

#define DIGITS "examples/digits/model.onnx"
enum { HEADER_BYTES = 32, TRIAL = 1, KEY = 1, LEVEL = 2, TACTIC = 3, THREADS = 4, UNKNOWN = 99 };

typedef struct fixture {
    ig_arena arena;
    char path[32];
} fixture;

static int make_path(void **state) {
    static fixture f;
    f = (fixture){.path = "/tmp/ingot-test-XXXXXX"};
    *state = &f;
    return close(mkstemp(f.path));
}

static int remove_path(void **state) {
    fixture *f = *state;
    ig_arena_free(&f->arena);
    return unlink(f->path);
}

static void free_engine(void *engine) {
    ig_engine_free(engine);
}

static void free_context(void *context) {
    ig_context_free(context);
}

static ig_engine *build(fixture *f, const char *model, int level, int threads) {
    ig_options *options;
    ig_engine *engine;
    assert_ok(ig_options_create(&options));
    assert_ok(ig_options_set_timing_cache(options, f->path));
    assert_ok(ig_options_set_optimization_level(options, level));
    assert_ok(ig_options_set_threads(options, threads));
    assert_ok(ig_engine_build_file(model, options, &engine));
    ig_options_free(options);
    ig_arena_defer(&f->arena, free_engine, engine);
    return engine;
}

static ig_context *bind(fixture *f, const ig_engine *engine, int rank, const int64_t *dims) {
    ig_context *context;
    assert_ok(ig_context_create(engine, &context));
    ig_arena_defer(&f->arena, free_context, context);
    const ig_tensor *x = ig_new_tensor(&f->arena, IG_FLOAT32, rank, dims);
    assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, rank, dims, x->data));
    assert_ok(ig_context_prepare(context));
    return context;
}

static ig_bytes read_trials(fixture *f) {
    ig_bytes file;
    assert_ok(ig_map_file(&f->arena, f->path, &file));
    assert_true(file.size > HEADER_BYTES);
    return (ig_bytes){(const char *)file.data + HEADER_BYTES, file.size - HEADER_BYTES};
}

/* As a later release might write it, with one verdict for all layers. */
static void rewrite_cache(fixture *f, const char *tactic) {
    ig_writer out = {.arena = &f->arena};
    ig_write_text(&out, UNKNOWN, "about the file");
    for (ig_field trial = ig_fields(read_trials(f), TRIAL); ig_next_field(&trial);) {
        size_t begun = ig_begin_message(&out, TRIAL);
        ig_write_bytes(&out, KEY, ig_bytes_field(trial.bytes, KEY));
        ig_write_int(&out, LEVEL, 1);
        ig_write_text(&out, TACTIC, tactic);
        ig_write_int(&out, THREADS, 1);
        ig_write_text(&out, UNKNOWN, "about the trial");
        ig_end_message(&out, begun);
    }
    uint64_t numbers[] = {1, out.size, ig_hash(out.data, out.size)};
    ig_bytes parts[] = {{"\x89INGOTC\n", 8}, {numbers, sizeof numbers}, ig_written(&out)};
    assert_ok(ig_write_file(f->path, parts, IG_COUNT_OF(parts)));
}

/* A tactic that fits the layer but is not the one that it has, or NULL. */
static const ig_tactic *rival_of(const ig_step *step) {
    for (const ig_tactic *const *family = ig_cpu_backend(0)->families; *family; family++)
        for (const ig_tactic *t = *family; t->name; t++)
            if (t != step->tactic && ig_tactic_fits(t, step->node)) return t;
    return NULL;
}

static int first_convolution(const ig_engine *engine) {
    int layer = 0;
    while (!ig_is_fused_op(engine->plan->steps[layer].node, "Conv")) layer++;
    return layer;
}

static void level_0_follows_the_cache(void **state) {
    fixture *f = *state;
    const ig_engine *plain = build(f, DIGITS, 0, 2);
    int layer = first_convolution(plain);
    const ig_tactic *rival = rival_of(&plain->plan->steps[layer]);
    assert_non_null(rival);
    build(f, DIGITS, 1, 2);
    rewrite_cache(f, rival->name);

    const ig_engine *informed = build(f, DIGITS, 0, 2);
    assert_ptr_equal(informed->plan->steps[layer].tactic, rival);
    const ig_context *context = bind(f, informed, 4, (int64_t[]){1, 1, 8, 8});
    assert_int_equal(context->frame->jobs[layer].launch.threads, 1);
    /* The verdicts are for two threads. */
    assert_int_equal(build(f, DIGITS, 0, 3)->plan->steps[layer].node->threads, 0);
}

static void what_a_later_release_wrote_is_kept(void **state) {
    fixture *f = *state;
    build(f, DIGITS, 1, 2);
    rewrite_cache(f, "a tactic yet to be written");
    size_t before = ig_count_fields(read_trials(f), TRIAL), kept = 0;
    const ig_engine *engine = build(f, DIGITS, 0, 2);
    assert_non_null(engine->plan->steps[first_convolution(engine)].tactic);

    build(f, DIGITS, 1, 1);
    for (ig_field trial = ig_fields(read_trials(f), TRIAL); ig_next_field(&trial);)
        kept += ig_has_field(trial.bytes, UNKNOWN);
    assert_int_equal(kept, before);
    assert_true(ig_count_fields(read_trials(f), TRIAL) > before);
}

static void work_is_counted_at_the_prepared_shapes(void **state) {
    fixture *f = *state;
    const ig_engine *engine = build(f, DIGITS, 0, 1);
    size_t layer = (size_t)first_convolution(engine);
    const ig_node *conv = engine->plan->steps[layer].node;
    double channels = (double)conv->in[1]->fact.type.dim[0].value;
    const ig_context *one = bind(f, engine, 4, (int64_t[]){1, 1, 8, 8});
    const ig_context *five = bind(f, engine, 4, (int64_t[]){5, 1, 8, 8});
    /* 3x3 windows on one channel, padded. */
    assert_true(ig_context_layer_operations(five, layer) == 2 * 5 * 64 * channels * 9);
    assert_true(ig_context_layer_bytes(five, layer) - ig_context_layer_bytes(one, layer) ==
                4 * 64 * (1 + channels) * sizeof(float));
    assert_true(ig_context_layer_operations(five, ig_engine_layer_count(engine)) == 0);
}

static void a_profiled_run_counts_the_bodies_of_loops(void **state) {
    fixture *f = *state;
    const ig_engine *engine = build(f, "tests/models/cases/tf_lstm_while_loop/model.onnx", 0, 1);
    ig_context *context = bind(f, engine, 3, (int64_t[]){2, 110, 16});
    size_t loop = 0;
    while (!engine->plan->steps[loop].body_count) loop++;
    assert_true(ig_context_layer_operations(context, loop) == 0);
    ig_context_set_profiling(context, true);
    assert_ok(ig_context_run(context));
    double operations = ig_context_layer_operations(context, loop);
    assert_true(operations >= 2 * 2 * 110 * 16);
    assert_ok(ig_context_run(context));
    assert_true(ig_context_layer_operations(context, loop) == operations);
    assert_true(ig_context_layer_reference_ms(context, loop) < ig_context_layer_ms(context, loop));
}

static int steps_in_forks(fixture *f, int threads) {
    const ig_engine *engine = build(f, "tests/models/cases/hrnet_opset11/model.onnx", 0, threads);
    const ig_frame *frame = bind(f, engine, 4, (int64_t[]){32, 3, 64, 64})->frame;
    int count = 0;
    for (int i = 0; i < frame->plan->step_count; i++) count += frame->jobs[i].fork != NULL;
    return count;
}

static void parallel_branches_are_found(void **state) {
    assert_true(steps_in_forks(*state, 2) >= 4);
    assert_int_equal(steps_in_forks(*state, 1), 0);
}

#define WITH_PATH(test) cmocka_unit_test_setup_teardown(test, make_path, remove_path)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_PATH(level_0_follows_the_cache),
        WITH_PATH(what_a_later_release_wrote_is_kept),
        WITH_PATH(parallel_branches_are_found),
        WITH_PATH(work_is_counted_at_the_prepared_shapes),
        WITH_PATH(a_profiled_run_counts_the_bodies_of_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
