/* Building, loading and saving engines. */
#include "runtime/engine.h"

#include <ingot/cache.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/accuracy/accuracy.h"
#include "api/devices.h"
#include "api/engine_cache.h"
#include "api/options.h"
#include "api/rebuild.h"
#include "api/sample.h"
#include "api/timings.h"
#include "api/twin.h"
#include "base/os.h"
#include "base/version.h"
#include "cpu/cpu.h"
#include "cuda/cache.h"
#include "cuda/cuda.h"
#include "onnx/weights.h"

typedef struct request {
    ig_status (*fill)(struct request *);
    const ig_options *options;
    const char *path; /* of the file, or NULL if it is in memory */
    ig_bytes memory;
    const char *folder;
    const ig_engine_image *earlier; /* for a refit */
    ig_engine *engine;
    ig_engine *cached; /* if not NULL, it takes the engine's place */
    ig_arena scratch;
    ig_timings *timings;
} request;

/* ---- Building plans ---- */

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

/* The source is not read, or checked, until it is needed. */
static ig_status check_source(const ig_engine *engine) {
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_verify_source(&engine->image, engine->threads);
}

static ig_status build_fallback(const ig_engine *engine, ig_arena *arena, ig_plan_image *plan) {
    ig_build build = build_of(engine, engine->backend, 0);
    ig_generalize_build(arena, engine->model->graph, &build);
    IG_TRY(check_source(engine));
    return ig_build_plan(&build, arena, plan);
}

/* Lets a build report to the caller, and use the caller's timings. */
static void involve_caller(const request *r, ig_build *build) {
    build->progress = r->options->progress;
    build->timings = &r->timings->cache;
    build->timing_policy = r->options->timing_policy;
}

static ig_status build_plan(const request *r, const ig_backend *backend, int level,
                            ig_plan_image *plan) {
    ig_build build = build_of(r->engine, backend, level);
    involve_caller(r, &build);
    for (size_t i = r->earlier ? r->earlier->plan_count : 0; i-- > 0;)
        if (!strcmp(r->earlier->plans[i].target, backend->target))
            build.earlier_plan = r->earlier->plans[i].skeleton;
    return ig_build_plan(&build, &r->engine->arena, plan);
}

/* ---- Trying a GPU's plan beside the CPU's ---- */

/* Made-up shapes that fail the guard would not try the plan at all. */
static ig_status refuse_fallback(const ig_engine *engine, ig_arena *arena, ig_plan_image *plan) {
    (void)engine, (void)arena, (void)plan;
    return ig_fail(IG_BAD_ARGUMENT, "their shapes are unlike those that the plan assumes");
}

/* An engine for the CPU, which borrows the source, logs nothing and ends with the request. Its
 * plan lives in `arena`. */
static ig_status make_twin(request *r, int level, ig_arena *arena, ig_engine **made) {
    const ig_engine *engine = r->engine;
    ig_build build = build_of(engine, ig_cpu_backend(0), level);
    if (engine->settings.precision.marks_survivors)
        ig_keep_outputs(&r->scratch, engine->model->graph, &build);
    involve_caller(r, &build);
    IG_TRY(ig_make_twin(engine, build, &r->scratch, arena, made));
    (*made)->fallback->build = refuse_fallback;
    return IG_OK;
}

static bool skips_checks(void) {
    const char *skip = getenv("INGOT_SKIP_CHECK");
    return skip && !strcmp(skip, "1");
}

/* Whoever turns the budget off may want to look at an overflow. */
static bool accepts_any_error(const ig_precision *precision) {
    return precision->max_error == INFINITY && ig_types_in_play(&precision->policy);
}

static ig_status check_against_cpu(request *r) {
    if (r->engine->backend->place == IG_HOST || skips_checks() ||
        accepts_any_error(&r->engine->settings.precision))
        return IG_OK;
    ig_engine *twin;
    IG_TRY(make_twin(r, 0, &r->scratch, &twin));
    IG_TRY(ig_check_answers(&r->scratch, r->engine, twin));
    ig_arena_free(&r->scratch);
    return IG_OK;
}

static void free_arena(void *arena) {
    ig_arena_free(arena);
}

static ig_status keep_fastest(request *r, int level) {
    ig_engine *engine = r->engine, *twin;
    if (r->options->settings.device != IG_FASTEST_DEVICE || engine->backend->place == IG_HOST)
        return IG_OK;
    ig_arena *cpu_plan = IG_NEW(&engine->arena, ig_arena, 1);
    ig_arena_defer(&engine->arena, free_arena, cpu_plan);
    bool cpu_won;
    IG_TRY(check_source(engine));
    IG_TRY(make_twin(r, level, cpu_plan, &twin));
    IG_TRY(ig_race(&r->scratch, engine, twin, &cpu_won));
    ig_plan_image *plan = twin->image.plans;
    ig_arena_free(&r->scratch);
    if (!cpu_won) {
        ig_arena_free(cpu_plan);
        return IG_OK;
    }
    engine->backend = ig_cpu_backend(0);
    engine->is_measured = false;
    engine->settings.device = IG_CPU_DEVICE;
    engine->image.options = ig_encode_settings(&engine->arena, &engine->settings);
    return ig_adopt_plan(engine, plan);
}

static ig_status build_and_open(request *r, int level) {
    ig_engine *engine = r->engine;
    ig_plan_image *plan = IG_NEW(&engine->arena, ig_plan_image, 1);
    IG_TRY(build_plan(r, engine->backend, level, plan));
    return ig_adopt_plan(engine, plan);
}

/* ---- From a model ---- */

static ig_bytes own_copy(ig_arena *arena, ig_bytes bytes) {
    void *copy = ig_alloc_data(arena, bytes.size);
    if (bytes.size) memcpy(copy, bytes.data, bytes.size);
    return (ig_bytes){copy, bytes.size};
}

static void own_source(ig_arena *arena, ig_engine_image *image) {
    ig_blobs borrowed = image->source_blobs;
    image->source = own_copy(arena, image->source);
    image->source_blobs = (ig_blobs){0};
    for (size_t i = 0; i < borrowed.count; i++)
        IG_PUSH(arena, image->source_blobs, own_copy(arena, borrowed.items[i]));
}

static ig_status read_source(const request *r) {
    ig_arena *arena = &r->engine->arena;
    ig_engine_image *image = &r->engine->image;
    if (r->path) {
        r->engine->maps_model = true;
        return ig_onnx_split(arena, r->memory, ig_folder_of(arena, r->path), &image->source,
                             &image->source_blobs);
    }
    IG_TRY(ig_onnx_split(arena, r->memory, r->folder, &image->source, &image->source_blobs));
    own_source(arena, image);
    return IG_OK;
}

static bool has_plan_for(const ig_engine_image *image, const char *target) {
    for (size_t i = 0; i < image->plan_count; i++)
        if (!strcmp(image->plans[i].target, target)) return true;
    return false;
}

/* They follow the plan that was built for this machine, and nothing runs them. */
static ig_status add_target_plans(const request *r) {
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

static ig_status make_plan(void *argument, bool is_measured) {
    request *r = argument;
    IG_TRY(build_and_open(r, r->engine->settings.level));
    if (!is_measured) IG_TRY(check_against_cpu(r));
    return keep_fastest(r, r->engine->settings.level);
}

static ig_status build_plans(request *r) {
    ig_engine *engine = r->engine;
    ig_commission commission = {engine, &r->options->calibration,
                                build_of(engine, engine->backend, 0), make_plan, r};
    involve_caller(r, &commission.build);
    IG_TRY(ig_build_accurately(&commission));
    engine->image.options = ig_encode_settings(&engine->arena, &engine->settings);
    return add_target_plans(r);
}

static ig_status build(request *r) {
    ig_engine *engine = r->engine;
    IG_TRY(read_source(r));
    engine->image.options = ig_encode_settings(&engine->arena, &r->options->settings);
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    IG_TRY(ig_choose_device(engine, engine->settings.device));
    const char *entry = ig_engine_cache_path(&engine->arena, engine, r->options);
    if (entry) r->cached = ig_load_cached_engine(entry, engine, r->options);
    if (r->cached) return IG_OK;
    IG_TRY(build_plans(r));
    if (entry) ig_cache_engine(&r->scratch, entry, engine);
    return IG_OK;
}

static ig_status build_again(request *r) {
    ig_engine *engine = r->engine;
    engine->image = *r->earlier;
    own_source(&engine->arena, &engine->image);
    engine->image.options = own_copy(&engine->arena, engine->image.options);
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    int device = r->options->settings.device;
    if (device == IG_ANY_DEVICE && engine->settings.device == IG_CPU_DEVICE) device = IG_CPU_DEVICE;
    IG_TRY(ig_choose_device(engine, device));
    IG_TRY(build_and_open(r, 0));
    const char *measured_for = engine->settings.precision.measured.target;
    engine->is_measured = measured_for && r->earlier->plan_count &&
                          !strcmp(measured_for, engine->backend->target) &&
                          !strcmp(r->earlier->plans[0].release, ig_build_id());
    IG_TRY(check_against_cpu(r));
    return add_target_plans(r);
}

/* ---- From an engine file ---- */

static ig_status rebuild(request *r) {
    ig_engine *engine = r->engine;
    const ig_engine_image *image = &engine->image;
    const char *targets = image->plan_count ? image->plans[0].target : "no target";
    for (size_t i = 1; i < image->plan_count; i++)
        targets = ig_format(&engine->arena, "%s, %s", targets, image->plans[i].target);
    const char *reason =
        ig_format(&engine->arena, "was built for %s by ingot %s, and this is %s with ingot %s",
                  targets, image->plan_count ? image->plans[0].release : "of some release",
                  engine->backend->target, ig_build_id());
    if (r->options->strict) return ig_fail(IG_BAD_ENGINE, "the engine %s", reason);
    if (engine->backend->place == IG_DEVICE)
        IG_TRY(ig_where(ig_cuda_can_compile(engine->backend), "the engine %s", reason));
    IG_TRY(check_source(engine));
    ig_log(&engine->log, IG_LOG_WARNING, "The engine %s: building a plan from its model, untuned",
           reason);
    engine->is_measured = false;
    IG_TRY(build_and_open(r, 0));
    return check_against_cpu(r);
}

/* A plan that has never run on such a card is checked once; the cache remembers that it passed. */
static ig_status check_first_load(request *r, const ig_plan_image *plan) {
    ig_engine *engine = r->engine;
    uint64_t digest = ig_hash(plan->skeleton.data, plan->skeleton.size);
    for (const ig_bytes *blob = plan->blobs.items; blob < plan->blobs.items + plan->blobs.count;
         blob++)
        digest =
            ig_hash((const uint64_t[]){digest, ig_hash(blob->data, blob->size)}, 2 * sizeof digest);
    const char *key = ig_format(&engine->arena, "plan %016" PRIx64 " of %s is right on %s, %s",
                                digest, plan->release, engine->backend->target,
                                ig_engine_property(engine, "device_name"));
    ig_bytes note;
    if (skips_checks() || ig_find_cached_module(&r->scratch, key, &note)) return IG_OK;
    ig_log(&engine->log, IG_LOG_INFO,
           "The plan for %s has not run on such a GPU before: checking it against the CPU",
           plan->target);
    IG_TRY(check_source(engine));
    IG_TRY(check_against_cpu(r));
    ig_cache_module(&r->scratch, key, (ig_bytes){&digest, sizeof digest});
    return IG_OK;
}

static ig_status open_choice(request *r, ig_choice choice) {
    ig_engine *engine = r->engine;
    IG_TRY(ig_verify_plan(&engine->image, choice.plan, engine->threads));
    IG_TRY(ig_recode(ig_open_plan(engine, choice.plan, choice.built_for), IG_BAD_MODEL,
                     IG_BAD_ENGINE));
    bool has_run = choice.plan == engine->image.plans && choice.built_for == engine->backend;
    engine->is_measured = has_run;
    return has_run || engine->backend->place == IG_HOST ? IG_OK : check_first_load(r, choice.plan);
}

static ig_status open_or_rebuild(request *r, ig_choice choice) {
    if (!choice.plan) return rebuild(r);
    ig_status status = open_choice(r, choice);
    if (!status || choice.built_for == r->engine->backend || r->options->strict) return status;
    /* A later card may, for one, have less shared memory. */
    ig_log(&r->engine->log, IG_LOG_INFO, "The plan for %s does not suit this GPU: %s",
           choice.plan->target, ig_status_message(status));
    ig_status_free(status);
    ig_arena_free(&r->scratch);
    return rebuild(r);
}

static ig_status load(request *r) {
    ig_engine *engine = r->engine;
    if (!r->path) r->memory = own_copy(&engine->arena, r->memory);
    IG_TRY(ig_read_engine_file(&engine->arena, r->memory, &engine->image));
    if (ig_is_stripped(&engine->image.source_blobs))
        return ig_fail(IG_BAD_ENGINE, "the engine was saved without its weights: refit it");
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    ig_choice choice;
    IG_TRY(ig_choose_plan(engine, r->options->settings.device, r->options->strict, &choice));
    IG_TRY(open_or_rebuild(r, choice));
    return keep_fastest(r, 0);
}

/* ---- The life of an engine ---- */

/* Ray and batch schedulers give each worker its share of the CPUs in OMP_NUM_THREADS. */
static int default_threads(void) {
    const char *share = getenv("OMP_NUM_THREADS");
    int64_t wanted = share ? strtol(share, NULL, 10) : 0;
    return (int)ig_min(ig_min(ig_usable_cpus(), IG_MAX_THREADS), wanted > 0 ? wanted : INT64_MAX);
}

static ig_status set_up(void *argument) {
    request *r = argument;
    ig_engine *engine = r->engine;
    engine->threads = r->options->threads ? r->options->threads : default_threads();
    engine->host = ig_cpu_backend(0);
    engine->log = r->options->log;
    engine->fallback = IG_NEW(&engine->arena, ig_fallback, 1);
    engine->fallback->build = build_fallback;
    engine->fallback->lock = ig_new_lock(&engine->arena);
    if (r->path) IG_TRY(ig_map_file(&engine->arena, r->path, &r->memory));
    IG_TRY(ig_open_timings(r->timings, r->options));
    IG_TRY(r->path ? ig_where(r->fill(r), "%s", r->path) : r->fill(r));
    if (r->cached) return IG_OK;
    ig_describe_accuracy(engine);
    ig_report_accuracy(engine);
    ig_save_timings(r->timings, r->options);
    return IG_OK;
}

static ig_status make_engine(request r, ig_engine **engine) {
    *engine = NULL;
    if (!r.path && !r.memory.data) return ig_fail(IG_BAD_ARGUMENT, "no file or data was given");
    if (!r.options) r.options = &ig_default_options;
    r.engine = calloc(1, sizeof *r.engine);
    if (!r.engine) return ig_no_memory();
    r.timings = &(ig_timings){0};
    ig_status status = ig_protect(set_up, &r);
    ig_arena_free(&r.timings->arena);
    ig_arena_free(&r.scratch);
    if (status || r.cached) ig_engine_free(r.engine);
    if (!status) *engine = r.cached ? r.cached : r.engine;
    return status;
}

ig_status ig_engine_build_file(const char *path, const ig_options *options, ig_engine **engine) {
    return make_engine((request){.fill = build, .options = options, .path = path}, engine);
}

ig_status ig_engine_build_memory(const void *onnx, size_t size, const char *folder,
                                 const ig_options *options, ig_engine **engine) {
    request r = {.fill = build, .options = options, .memory = {onnx, size}, .folder = folder};
    return make_engine(r, engine);
}

ig_status ig_engine_load_file(const char *path, const ig_options *options, ig_engine **engine) {
    return make_engine((request){.fill = load, .options = options, .path = path}, engine);
}

ig_status ig_engine_load_memory(const void *data, size_t size, const ig_options *options,
                                ig_engine **engine) {
    return make_engine((request){.fill = load, .options = options, .memory = {data, size}}, engine);
}

ig_status ig_build_from_image(const ig_engine_image *image, const ig_options *options,
                              ig_engine **engine) {
    request r = {
        .fill = build_again, .options = options, .memory = image->source, .earlier = image};
    return make_engine(r, engine);
}

ig_status ig_engine_save(const ig_engine *engine, const char *path) {
    if (!path) return ig_fail(IG_BAD_ARGUMENT, "no path was given");
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_write_engine_file(&engine->image, path);
}

ig_status ig_engine_save_memory(const ig_engine *engine, ig_room_fn room, void *user) {
    if (!room) return ig_fail(IG_BAD_ARGUMENT, "no function was given for the engine's memory");
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_write_engine_memory(&engine->image, room, user);
}

void ig_engine_free(ig_engine *engine) {
    if (!engine) return;
    if (engine->fallback) ig_arena_free(&engine->fallback->arena);
    ig_arena_free(&engine->opened);
    ig_arena_free(&engine->arena);
    free(engine);
}
