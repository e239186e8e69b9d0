/* check_zoo "TARGET..." "PRECISION..." MODEL_FOLDER...
 *
 * Builds each model at level 0 for cards that need not be here, in tf32, fp16 or bf16, and holds
 * its plan to the limits below. It runs nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "api/options.h"
#include "base/os.h"
#include "cuda/cuda.h"
#include "runtime/plan.h"
#include "support/gpu_targets.h"

/* Besides these, no layer may run on the host, and no kernel for tensor cores may spill. */
typedef struct limits {
    const char *model;
    int layers;
    double compile_seconds; /* of the CPU, with no cache; 0 is no limit */
} limits;

static const limits zoo_limits[] = {{"resnet50", 60, 25}, {"bert_base", 95, 0}};

typedef struct job {
    ig_arena arena;
    const char *folder, *target, *precision;
    limits limits;
    int layers, on_host, spilling;
    double compile_seconds;
} job;

static bool time_compiling(void *user, const char *phase, size_t done, size_t total) {
    job *j = user;
    double now = (double)clock() / CLOCKS_PER_SEC;
    if (!strcmp(phase, "compile")) j->compile_seconds += done < total ? -now : now;
    return true;
}

static void count_layers(job *j, const ig_plan *plan) {
    for (const ig_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const ig_tactic *tactic = step->tactic;
        bool on_host = !tactic && !ig_clerical_work(step->node, plan->backend);
        bool spills = tactic && uses_tensor_cores(tactic) && local_bytes(step->node->code);
        if (on_host) printf("  '%s' runs on the host\n", step->node->name);
        if (spills) printf("  '%s' spills in %s\n", step->node->name, tactic->name);
        j->layers++;
        j->on_host += on_host;
        j->spilling += spills;
        for (int i = 0; i < step->body_count; i++) count_layers(j, step->bodies[i]);
    }
}

static ig_status choose_precision(const char *name, ig_settings *settings) {
    ig_dtypes *allowed = &settings->precision.policy.allowed;
    if (!strcmp(name, "fp16")) *allowed = IG_ONLY(IG_FLOAT16);
    if (!strcmp(name, "bf16")) *allowed = IG_ONLY(IG_BFLOAT16);
    if (*allowed || !strcmp(name, "tf32")) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "precision '%s' is unknown; expected tf32, fp16 or bf16", name);
}

static ig_status build_and_count(void *argument) {
    job *j = argument;
    ig_blobs blobs = {0};
    ig_build build = {.source_blobs = &blobs,
                      .mapped_by = &j->arena,
                      .settings = ig_default_options.settings,
                      .may_assume = true,
                      .threads = ig_usable_cpus(),
                      .progress = {time_compiling, j}};
    build.settings.level = 0;
    IG_TRY(choose_precision(j->precision, &build.settings));
    IG_TRY(ig_cuda_target(j->target, &build.backend));
    ig_bytes file;
    IG_TRY(ig_map_file(&j->arena, ig_format(&j->arena, "%s/model.onnx", j->folder), &file));
    IG_TRY(ig_onnx_split(&j->arena, file, ig_format(&j->arena, "%s/", j->folder), &build.source,
                         &blobs));
    ig_plan_image image;
    ig_model *model;
    ig_plan *plan;
    IG_TRY(ig_build_plan(&build, &j->arena, &image));
    IG_TRY(ig_onnx_read_plan(&j->arena, image.skeleton, &image.blobs, &model));
    IG_TRY(ig_make_plan(&j->arena, model->graph, build.backend, &plan));
    count_layers(j, plan);
    return IG_OK;
}

static limits limits_of(const char *folder) {
    const char *slash = strrchr(folder, '/'), *name = slash ? slash + 1 : folder;
    for (size_t i = 0; i < IG_COUNT_OF(zoo_limits); i++)
        if (!strcmp(zoo_limits[i].model, name)) return zoo_limits[i];
    return (limits){.model = name};
}

static bool report(const job *j) {
    const limits *most = &j->limits;
    bool passed = !j->on_host && !j->spilling && (!most->layers || j->layers <= most->layers) &&
                  (!most->compile_seconds || j->compile_seconds < most->compile_seconds);
    printf("%s %s for %s in %s: %d layers, %d on the host, %d spilling", passed ? "PASS" : "FAIL",
           most->model, j->target, j->precision, j->layers, j->on_host, j->spilling);
    if (most->layers) printf("; at most %d layers", most->layers);
    if (most->compile_seconds)
        printf("; compiled in %.1f of %.0f CPU seconds", j->compile_seconds, most->compile_seconds);
    printf("\n");
    return passed;
}

static bool check(job j, const char *cache) {
    j.limits = limits_of(j.folder);
    if (j.limits.compile_seconds || cache)
        setenv("INGOT_CACHE_DIR", j.limits.compile_seconds ? "" : cache, 1);
    else
        unsetenv("INGOT_CACHE_DIR");
    ig_status status = ig_protect(build_and_count, &j);
    if (status) printf("FAIL %s: %s\n", j.folder, ig_status_message(status));
    bool passed = !status && report(&j);
    fflush(stdout);
    ig_status_free(status);
    ig_arena_free(&j.arena);
    return passed;
}

int main(int count, char **values) {
    if (count < 4) {
        fputs("usage: check_zoo \"TARGET...\" \"PRECISION...\" MODEL_FOLDER...\n", stderr);
        return 2;
    }
    ig_arena arena = {0};
    const char *cache = getenv("INGOT_CACHE_DIR");
    if (cache) cache = ig_format(&arena, "%s", cache);
    bool passed = true;
    for (char *target, *targets = values[1]; (target = strtok_r(targets, " ", &targets));) {
        char *precisions = ig_format(&arena, "%s", values[2]);
        for (char *precision; (precision = strtok_r(precisions, " ", &precisions));)
            for (int i = 3; i < count; i++)
                passed &= check(
                    (job){.folder = values[i], .target = target, .precision = precision}, cache);
    }
    ig_arena_free(&arena);
    return !passed;
}
