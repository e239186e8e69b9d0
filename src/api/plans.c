/* Making an engine's plans, and trying a GPU's beside the CPU's. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/accuracy/accuracy.h"
#include "api/request.h"
#include "api/sample.h"
#include "api/twin.h"
#include "base/os.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

static ig_build build_of(const ig_engine *engine, const ig_backend *backend, int level) {
    ig_build build = {.source = engine->image.source,
                      .source_blobs = &engine->image.source_blobs,
                      .mapped_by = engine->maps_model ? &engine->arena : NULL,
                      .settings = engine->settings,
                      .may_assume = true,
                      .backend = backend,
                      .threads = engine->threads,
                      .log = engine->log};
    build.settings.level = level;
    return build;
}

ig_build ig_requested_build(const ig_request *r, const ig_backend *backend, int level) {
    ig_build build = build_of(r->engine, backend, level);
    build.progress = r->options->progress;
    build.timings = &r->timings->cache;
    build.timing_policy = r->options->timing_policy;
    return build;
}

ig_status ig_check_engine_source(const ig_engine *engine) {
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_verify_source(&engine->image, engine->threads);
}

ig_status ig_build_fallback(const ig_engine *engine, ig_arena *arena, ig_plan_image *plan) {
    ig_build build = build_of(engine, engine->backend, 0);
    ig_generalize_build(arena, engine->model->graph, &build);
    IG_TRY(ig_check_engine_source(engine));
    return ig_build_plan(&build, arena, plan);
}

static ig_status build_plan(const ig_request *r, const ig_backend *backend, int level,
                            ig_plan_image *plan) {
    ig_build build = ig_requested_build(r, backend, level);
    for (size_t i = r->earlier ? r->earlier->plan_count : 0; i-- > 0;)
        if (!strcmp(r->earlier->plans[i].target, backend->target))
            build.earlier_plan = r->earlier->plans[i].skeleton;
    return ig_build_plan(&build, &r->engine->arena, plan);
}

ig_status ig_build_and_open(ig_request *r, int level) {
    ig_engine *engine = r->engine;
    ig_plan_image *plan = IG_NEW(&engine->arena, ig_plan_image, 1);
    IG_TRY(build_plan(r, engine->backend, level, plan));
    return ig_adopt_plan(engine, plan);
}

static bool has_plan_for(const ig_engine_image *image, const char *target) {
    for (size_t i = 0; i < image->plan_count; i++)
        if (!strcmp(image->plans[i].target, target)) return true;
    return false;
}

ig_status ig_add_target_plans(const ig_request *r) {
    ig_engine *engine = r->engine;
    ig_engine_image *image = &engine->image;
    ig_plan_image *plans =
        IG_NEW(&engine->arena, ig_plan_image, 1 + engine->settings.targets.count);
    plans[0] = image->plans[0];
    image->plans = plans;
    for (size_t i = 0; i < engine->settings.targets.count && !engine->settings.reference; i++) {
        const ig_backend *backend;
        IG_TRY(ig_cuda_target(engine->settings.targets.items[i], &backend));
        if (has_plan_for(image, backend->target)) continue;
        ig_status status = ig_cuda_can_compile(backend);
        if (!status) status = build_plan(r, backend, 0, &plans[image->plan_count++]);
        IG_TRY(ig_where(status, "target %s", backend->target));
        ig_report_unmeasured_target(engine, backend->target);
    }
    return IG_OK;
}

/* ---- Trying a GPU's plan beside the CPU's ---- */

/* Made-up shapes that fail the guard would not try the plan at all. */
static ig_status refuse_fallback(const ig_engine *engine, ig_arena *arena, ig_plan_image *plan) {
    (void)engine, (void)arena, (void)plan;
    return ig_fail(IG_BAD_ARGUMENT, "their shapes are unlike those that the plan assumes");
}

/* An engine for the CPU, which borrows the source, logs nothing and ends with the request. Its
 * plan lives in `arena`. */
static ig_status make_twin(ig_request *r, int level, ig_arena *arena, ig_engine **made) {
    const ig_engine *engine = r->engine;
    ig_build build = ig_requested_build(r, ig_cpu_backend(0), level);
    if (engine->settings.precision.marks_survivors)
        ig_keep_outputs(&r->scratch, engine->model->graph, &build);
    IG_TRY(ig_make_twin(engine, build, &r->scratch, arena, made));
    (*made)->fallback->build = refuse_fallback;
    return IG_OK;
}

bool ig_skips_checks(void) {
    const char *skip = getenv("INGOT_SKIP_CHECK");
    return skip && !strcmp(skip, "1");
}

/* Whoever turns the budget off may want to look at an overflow. */
static bool accepts_any_error(const ig_precision *precision) {
    return precision->max_error == INFINITY && ig_types_in_play(&precision->policy);
}

ig_status ig_check_against_cpu(ig_request *r) {
    if (r->engine->backend->place == IG_HOST || ig_skips_checks() ||
        accepts_any_error(&r->engine->settings.precision))
        return IG_OK;
    ig_engine *twin;
    IG_TRY(make_twin(r, 0, &r->scratch, &twin));
    IG_TRY(ig_check_answers(&r->scratch, r->engine, twin));
    ig_arena_free(&r->scratch);
    return IG_OK;
}

ig_status ig_keep_fastest(ig_request *r, int level) {
    ig_engine *engine = r->engine, *twin;
    if (r->options->settings.device != IG_FASTEST_DEVICE || engine->backend->place == IG_HOST)
        return IG_OK;
    ig_arena *cpu_plan = IG_NEW(&engine->arena, ig_arena, 1);
    ig_arena_adopt(&engine->arena, cpu_plan);
    bool cpu_won;
    IG_TRY(ig_check_engine_source(engine));
    IG_TRY(make_twin(r, level, cpu_plan, &twin));
    IG_TRY(ig_race(&r->scratch, engine, twin, &cpu_won));
    ig_plan_image *plan = twin->image.plans;
    ig_arena_free(&r->scratch);
    if (!cpu_won) {
        ig_arena_free(cpu_plan);
        return IG_OK;
    }
    engine->backend = ig_cpu_backend(0);
    engine->settings.device = IG_CPU_DEVICE;
    engine->image.options = ig_encode_settings(&engine->arena, &engine->settings);
    return ig_adopt_plan(engine, plan);
}
