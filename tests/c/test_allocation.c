/* Every allocation of a network, a build, a save, a load, a refit and a run is made to fail in
 * turn; and a repeat run makes none. The linker routes the library's calls to the allocator through
 * this file. */
#include <errno.h>
#include <ingot/network.h>
#include <ingot/plugin.h>
#include <ingot/refit.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/check.h"
#include "tools/handles.h"
#include "tools/test_case.h"
#include "tools/values.h"

static atomic_long allocations, live, failing_allocation = -1;

static bool refuse(void) {
    if (allocations++ != failing_allocation) {
        live++;
        return false;
    }
    errno = ENOMEM;
    return true;
}

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size);
void __real_free(void *block), __wrap_free(void *block);
void *__real_mmap(void *at, size_t size, int access, int flags, int file, off_t offset);
void *__wrap_mmap(void *at, size_t size, int access, int flags, int file, off_t offset);
int __real_munmap(void *at, size_t size), __wrap_munmap(void *at, size_t size);

void *__wrap_malloc(size_t size) {
    return refuse() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return refuse() ? NULL : __real_calloc(count, size);
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    return refuse() ? ENOMEM : __real_posix_memalign(block, alignment, size);
}

void __wrap_free(void *block) {
    live -= block != NULL;
    __real_free(block);
}

void *__wrap_mmap(void *at, size_t size, int access, int flags, int file, off_t offset) {
    return refuse() ? MAP_FAILED : __real_mmap(at, size, access, flags, file, offset);
}

int __wrap_munmap(void *at, size_t size) {
    live--;
    return __real_munmap(at, size);
}

/* ---- Failing ---- */

typedef struct journey {
    const char *folder; /* of a test case, or NULL for the network below */
    char engine_path[32];
    ig_arena arena;
    ig_options *options;
    ig_engine *built, *loaded;
    ig_network *network;
    ig_refitter *refitter;
} journey;

static ig_status travel(void *argument) {
    journey *j = argument;
    ig_case_result result = {0};
    IG_TRY(ig_options_create(&j->options));
    IG_TRY(ig_options_set_optimization_level(j->options, 1));
    IG_TRY(ig_engine_build_file(ig_case_model(&j->arena, j->folder), j->options, &j->built));
    IG_TRY(ig_engine_save(j->built, j->engine_path));
    IG_TRY(ig_engine_load_file(j->engine_path, j->options, &j->loaded));
    return ig_run_case(&j->arena, j->loaded, j->folder, (ig_tolerance){1e-4, 1e-6}, &result);
}

enum { WIDTH = 300 };

static const char *run_scale(const ig_plugin_call *call) {
    const float *x = call->inputs[0].data;
    float *y = call->outputs[0].data;
    for (int64_t i = 0; i < call->inputs[0].dims[0]; i++)
        y[i] = x[i] * call->attributes[0].floats[0];
    return NULL;
}

/* y = 3 * (x + w), through a plugin. */
static ig_status build_network(journey *j) {
    static const float zeros[WIDTH];
    const int64_t width = WIDTH;
    const void *onnx;
    size_t size;
    IG_TRY(ig_network_create(21, &j->network));
    IG_TRY(ig_network_add_input(j->network, "x", IG_FLOAT32, 1, &width, NULL));
    IG_TRY(ig_network_add_weight(j->network, "w", IG_FLOAT32, 1, &width, zeros));
    IG_TRY(ig_network_add_node(j->network, "Add", NULL, (const char *[]){"x", "w", NULL},
                               (const char *[]){"sum", NULL}));
    IG_TRY(ig_network_add_node(j->network, "test.Scale", "scale", (const char *[]){"sum", NULL},
                               (const char *[]){"y", NULL}));
    IG_TRY(ig_network_set_float(j->network, "factor", 3));
    IG_TRY(ig_network_add_output(j->network, "y"));
    IG_TRY(ig_network_model(j->network, &onnx, &size));
    return ig_engine_build_memory(onnx, size, NULL, NULL, &j->built);
}

static ig_status build_and_refit(void *argument) {
    static const float x[WIDTH] = {[WIDTH - 1] = 2}, w[WIDTH] = {[WIDTH - 1] = 5};
    const int64_t width = WIDTH;
    journey *j = argument;
    IG_TRY(build_network(j));
    IG_TRY(ig_engine_save_stripped(j->built, j->engine_path));
    IG_TRY(ig_refitter_open(j->engine_path, &j->refitter));
    assert_true(ig_refitter_is_missing(j->refitter, 0));
    IG_TRY(ig_refitter_set_weight(j->refitter, "w", IG_FLOAT32, 1, &width, w));
    IG_TRY(ig_refitter_build(j->refitter, NULL, &j->loaded));
    ig_context **context = ig_context_slot(&j->arena);
    IG_TRY(ig_context_create(j->loaded, context));
    IG_TRY(ig_context_set_input(*context, 0, IG_FLOAT32, 1, &width, x));
    IG_TRY(ig_context_run(*context));
    assert_true(((const float *)ig_context_output(*context, 0)->data)[WIDTH - 1] == 21);
    return IG_OK;
}

static int register_scale(void **state) {
    static const ig_plugin_attribute attributes[] = {{"factor", .kind = IG_FLOAT_ATTRIBUTE}, {0}};
    static const ig_plugin_operator scale = {IG_PLUGIN_VERSION, "test", "Scale", attributes,
                                             .run = run_scale};
    (void)state;
    assert_ok(ig_register_operator(&scale));
    return 0;
}

static void each_failure_is_an_error_and_leaks_nothing(void **state) {
    journey j = {.folder = *state, .engine_path = "/tmp/ingot-test-XXXXXX"};
    assert_int_equal(close(mkstemp(j.engine_path)), 0);
    long errors = 0;
    for (bool reached = true; reached;) {
        allocations = live = 0;
        failing_allocation++;
        j.options = NULL;
        j.built = j.loaded = NULL;
        j.network = NULL;
        j.refitter = NULL;
        ig_status status = ig_protect(j.folder ? travel : build_and_refit, &j);
        reached = allocations > failing_allocation;
        errors += status != NULL;
        if (reached && ig_status_code(status) == IG_NO_MEMORY)
            ig_status_free(status);
        else
            assert_ok(status);   /* what failed was not needed, or nothing failed */
        ig_arena_free(&j.arena); /* with the context */
        ig_refitter_free(j.refitter);
        ig_network_free(j.network);
        ig_engine_free(j.loaded);
        ig_engine_free(j.built);
        ig_options_free(j.options);
        assert_int_equal(live, 0);
    }
    assert_true(errors > 10);
    unlink(j.engine_path);
}

static int stop_failing(void **state) {
    (void)state;
    failing_allocation = -1;
    return 0;
}

/* ---- Repeating ---- */

static void repeat_runs_allocate_nothing_and_survive_failure(void **state) {
    (void)state;
    static float steps[2][110][16];
    ig_engine *engine;
    assert_ok(
        ig_engine_build_file("tests/models/cases/tf_lstm_while_loop/model.onnx", NULL, &engine));
    for (long failure = 0, needed = 1; failure < needed; failure++) {
        ig_context *context;
        assert_ok(ig_context_create(engine, &context));
        assert_ok(ig_context_set_input(context, 0, IG_FLOAT32, 3, (int64_t[]){2, 110, 16}, steps));
        allocations = 0;
        failing_allocation = failure;
        ig_status status = ig_context_run(context);
        failing_allocation = -1;
        if (status) needed = failure + 2;
        assert_int_equal(ig_status_code(status), allocations > failure ? IG_NO_MEMORY : IG_SUCCESS);
        ig_status_free(status);
        assert_ok(ig_context_run(context));
        allocations = 0;
        assert_ok(ig_context_run(context));
        assert_int_equal(allocations, 0);
        ig_context_free(context);
    }
    ig_engine_free(engine);
}

/* Enough runs for branches to be tried both ways. */
static void repeat_runs_allocate_nothing(void **state) {
    ig_arena arena = {0};
    ig_options **options = ig_options_slot(&arena);
    ig_engine **engine = ig_engine_slot(&arena);
    ig_context **context = ig_context_slot(&arena);
    assert_ok(ig_options_create(options));
    assert_ok(ig_options_set_optimization_level(*options, 0));
    assert_ok(ig_options_set_threads(*options, 2));
    assert_ok(ig_engine_build_file(ig_case_model(&arena, *state), *options, engine));
    assert_ok(ig_context_create(*engine, context));
    for (size_t i = 0; i < ig_engine_input_count(*engine); i++) {
        const char *name,
            *path = ig_format(&arena, "%s/test_data_set_0/input_%zu.pb", (char *)*state, i);
        const ig_tensor *value;
        assert_ok(ig_read_pb_file(&arena, path, ig_engine_input(*engine, i), &name, &value));
        assert_ok(ig_bind_input(*context, i, value));
    }
    assert_ok(ig_context_run(*context));
    allocations = 0;
    for (int run = 0; run < 8; run++) assert_ok(ig_context_run(*context));
    assert_int_equal(allocations, 0);
    ig_arena_free(&arena);
}

static void giving_a_weight_again_allocates_nothing(void **state) {
    (void)state;
    static const float w[WIDTH];
    const int64_t width = WIDTH;
    journey j = {0};
    assert_ok(build_network(&j));
    assert_ok(ig_refitter_create(j.built, &j.refitter));
    for (int step = 0; step < 1000; step++) {
        if (step == 1) allocations = 0;
        assert_ok(ig_refitter_set_weight(j.refitter, "w", IG_FLOAT32, 1, &width, w));
    }
    assert_int_equal(allocations, 0);
    ig_refitter_free(j.refitter);
    ig_engine_free(j.built);
    ig_network_free(j.network);
}

#define REPEATING(folder)                                                                          \
    { "repeating " folder, repeat_runs_allocate_nothing, NULL, NULL, "tests/models/" folder }

#define FAILING(folder)                                                                            \
    {                                                                                              \
        folder, each_failure_is_an_error_and_leaks_nothing, NULL, stop_failing,                    \
            "tests/models/" folder                                                                 \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        FAILING("cases/tf_lstm_while_loop"),
        FAILING("cases/tf_pad_opset11"),
        FAILING("cases/int64_values"),
        FAILING("reports/attention_mask_holes"),
        FAILING("reports/external_data"),
        FAILING("reports/nested_outer_scope"),
        FAILING("reports/reshape_allowzero"),
        FAILING("reports/sequence_in_loop"),
        {"a network with a plugin, refitted", each_failure_is_an_error_and_leaks_nothing,
         register_scale, stop_failing, NULL},
        cmocka_unit_test_setup(giving_a_weight_again_allocates_nothing, register_scale),
        REPEATING("cases/hrnet_opset11"),
        REPEATING("cases/u2net"),
        REPEATING("cases/yolox_opset11"),
        REPEATING("cases/tf_lstm_fused"),
        REPEATING("reports/attention_mask_holes"),
        REPEATING("reports/if_branch_shapes"),
        REPEATING("reports/nms_variable_count"),
        REPEATING("reports/sequence_in_loop"),
        REPEATING("reports/topk_runtime_k"),
        cmocka_unit_test_teardown(repeat_runs_allocate_nothing_and_survive_failure, stop_failing),
    };
    /* What the first search for a driver finds is kept until the process ends. */
    (void)ig_gpu_count();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
