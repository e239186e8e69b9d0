/* Sets up the card for a test program, compiles its sources, and visits the tactics that fit. */
#include "support/gpu.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cuda/cuda.h"
#include "graph/interpret.h"
#include "support/gpu_targets.h"
#include "support/ports.h"

static ig_arena lasting;
static ig_map loaded; /* from source to code */

/* ---- The card ---- */

bool gpu_is_simulated(void) {
    const char *real = getenv("INGOT_TEST_REAL_GPU");
    return !real || strcmp(real, "1") != 0;
}

/* Once the simulator is loaded, it is what the name libcuda.so.1 finds. */
static void prepare_environment(void) {
    char program[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", program));
    const char *build = ig_folder_of(&lasting, ig_folder_of(&lasting, program));
    setenv("INGOT_CACHE_DIR", ig_format(&lasting, "%s/kernel-cache", build), 0);
    if (!gpu_is_simulated()) return;
    setenv("INGOT_CUDA_LINEINFO", "1", 1);
    void *simulator;
    assert_ok(ig_open_library(ig_format(&lasting, "%s/ptxsim/libcuda.so.1", build), &simulator));
}

void require_nvrtc(const ig_backend *backend) {
    ig_status absence = ig_cuda_can_compile(backend);
    if (absence && gpu_is_simulated() && !getenv("INGOT_TEST_NEEDS_NVRTC")) {
        print_message("%s\n", ig_status_message(absence));
        ig_status_free(absence);
        skip();
    }
    assert_ok(absence);
}

const ig_backend *gpu_backend(void) {
    static const ig_backend *backend;
    if (!backend) {
        prepare_environment();
        assert_ok(ig_cuda_backend(0, &backend));
    }
    require_nvrtc(backend);
    return backend;
}

int run_gpu_tests(const char *name, const struct CMUnitTest *tests, size_t count,
                  int architecture) {
    if (!gpu_is_simulated()) return _cmocka_run_group_tests(name, tests, count, NULL, NULL) != 0;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        if (architecture) setenv("INGOT_SIM_SM", ig_format(&lasting, "%d", architecture), 1);
        exit(_cmocka_run_group_tests(name, tests, count, NULL, NULL) != 0);
    }
    int status = 0;
    return child < 0 || waitpid(child, &status, 0) != child || status != 0;
}

/* ---- Compiling ---- */

static void load_sources(const char *const *sources, size_t count) {
    const ig_backend *backend = gpu_backend();
    const ig_device_calls *calls = backend->calls;
    ig_compiled *compiled = IG_NEW(&lasting, ig_compiled, count);
    assert_ok(calls->compile(backend, sources, count, ig_usable_cpus(), &lasting, compiled));
    void *module = NULL;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compiled[i].module.data != compiled[i - 1].module.data)
            assert_ok(calls->load_module(backend, &lasting, compiled[i].module, &module));
        const void *code;
        assert_ok(calls->find_code(backend, &lasting, module, compiled[i].entry, &code));
        ig_map_set(&lasting, &loaded, ig_format(&lasting, "%s", sources[i]), (void *)code);
    }
}

const void *gpu_code(const char *source) {
    if (!ig_map_find(&loaded, source)) load_sources(&source, 1);
    return ig_map_find(&loaded, source);
}

/* ---- Checking ---- */

/* Compiling their sources in one call is quicker than one by one. */
static tactic_list load_tactics(test_layer *layer) {
    const ig_backend *backend = gpu_backend();
    finish_layer(layer);
    tactic_list tactics = fitting_tactics(layer, backend);
    if (!tactics.count)
        fail_msg("no tactic fits\n%s", ig_graph_text(&layer->arena, layer->node->graph));
    IG_LIST(const char *) sources = {0};
    ig_map seen = {0};
    for (size_t i = 0; i < tactics.count; i++) {
        const ig_tactic *tactic = tactics.items[i];
        if (!tactic->source) continue;
        const char *source = tactic->source(tactic, layer->node, backend, &layer->arena);
        if (ig_map_find(&loaded, source) || ig_map_find(&seen, source)) continue;
        ig_map_set(&layer->arena, &seen, source, layer);
        IG_PUSH(&layer->arena, sources, source);
    }
    load_sources(sources.items, sources.count);
    return tactics;
}

static void run_tactics(test_layer *layer) {
    tactic_list tactics = load_tactics(layer);
    const ig_tensor *expected[LAYER_MAX_PORTS] = {0};
    assert_ok(ig_interpret_node(&layer->arena, layer->node, layer->inputs, expected));
    for (size_t i = 0; i < tactics.count; i++) {
        ig_status status = try_gpu_tactic(layer, tactics.items[i], expected);
        if (status) print_error("%s", ig_graph_text(&layer->arena, layer->node->graph));
        assert_ok(status);
        mark_checked(tactics.items[i]);
    }
}

static void compile_tactics(test_layer *layer, const char *targets) {
    finish_layer(layer);
    tactic_list tactics = fitting_tactics(layer, gpu_backend());
    for (size_t i = 0; i < tactics.count; i++) mark_checked(tactics.items[i]);
    compile_for_targets(layer, targets);
}

void check_gpu_tactics(test_layer *layer) {
    const char *targets = getenv("INGOT_TEST_TARGETS");
    if (targets) {
        compile_tactics(layer, targets);
    } else {
        run_tactics(layer);
    }
    free_layer(layer);
}

void check_gpu_tactics_fail(test_layer *layer, const char *text) {
    tactic_list tactics = load_tactics(layer);
    for (size_t i = 0; i < tactics.count; i++)
        assert_fails(try_gpu_tactic(layer, tactics.items[i], NULL), text);
    free_layer(layer);
}

void check_no_gpu_tactic_fits(test_layer *layer) {
    finish_layer(layer);
    tactic_list tactics = fitting_tactics(layer, gpu_backend());
    if (tactics.count) fail_msg("%s claims to fit", tactics.items[0]->name);
    free_layer(layer);
}

void assert_all_gpu_tactics_checked(const ig_op *op) {
    assert_backend_checked(gpu_backend(), op);
}
