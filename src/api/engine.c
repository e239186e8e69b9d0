/* Building, loading and saving engines. */
#include "runtime/engine.h"

#include <stdlib.h>
#include <string.h>

#include "api/options.h"
#include "base/os.h"
#include "base/version.h"
#include "cpu/cpu.h"

typedef struct request {
    ig_status (*fill)(struct request *);
    const ig_options *options;
    const char *path; /* of the file, or NULL if it is in memory */
    ig_bytes memory;
    const char *folder;
    ig_engine *engine;
} request;

/* ---- Building plans ---- */

static ig_build build_of(const ig_engine *engine) {
    return (ig_build){.source = engine->image.source,
                      .source_blobs = &engine->image.source_blobs,
                      .mapped_by = engine->maps_model ? &engine->arena : NULL,
                      .settings = engine->settings,
                      .may_assume = true,
                      .backend = engine->backend,
                      .threads = engine->threads,
                      .log = engine->log};
}

/* The source is not read, or checked, until it is needed. */
static ig_status check_source(const ig_engine *engine) {
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_verify_source(&engine->image, engine->threads);
}

static ig_status build_fallback(const ig_engine *engine, ig_arena *arena, ig_plan_image *plan) {
    ig_build build = build_of(engine);
    build.settings.level = 0;
    build.may_assume = false;
    IG_TRY(check_source(engine));
    return ig_build_plan(&build, arena, plan);
}

/* The new plan becomes the engine's only one, and its source is known to be whole. */
static ig_status build_and_open(const request *r, int level) {
    ig_engine *engine = r->engine;
    ig_build build = build_of(engine);
    build.settings.level = level;
    build.progress = r->options->progress;
    ig_plan_image *plan = IG_NEW(&engine->arena, ig_plan_image, 1);
    IG_TRY(ig_build_plan(&build, &engine->arena, plan));
    engine->image.plans = plan;
    engine->image.plan_count = 1;
    engine->image.checksums = NULL;
    return ig_open_plan(engine, plan);
}

/* ---- From a model ---- */

static ig_bytes own_copy(ig_arena *arena, ig_bytes bytes) {
    void *copy = ig_alloc_data(arena, bytes.size);
    if (bytes.size) memcpy(copy, bytes.data, bytes.size);
    return (ig_bytes){copy, bytes.size};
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
    image->source = own_copy(arena, image->source);
    for (size_t i = 0; i < image->source_blobs.count; i++)
        image->source_blobs.items[i] = own_copy(arena, image->source_blobs.items[i]);
    return IG_OK;
}

static ig_status build(request *r) {
    ig_engine *engine = r->engine;
    IG_TRY(read_source(r));
    engine->image.options = ig_encode_settings(&engine->arena, &r->options->settings);
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    return build_and_open(r, engine->settings.level);
}

/* ---- From an engine file ---- */

/* A plan runs only on the target, and with the build of ingot, that made it. */
static bool find_plan(const ig_engine *engine, size_t *index) {
    const ig_backend *backend = engine->backend;
    for (*index = 0; *index < engine->image.plan_count; ++*index) {
        const ig_plan_image *plan = &engine->image.plans[*index];
        if (!strcmp(plan->target, backend->target) && !strcmp(plan->release, ig_build_id()))
            return true;
    }
    return false;
}

static ig_status rebuild(const request *r) {
    ig_engine *engine = r->engine;
    const ig_plan_image *first = engine->image.plan_count ? engine->image.plans : NULL;
    const char *reason =
        ig_format(&engine->arena, "was built for %s by ingot %s, and this is %s with ingot %s",
                  first ? first->target : "no target", first ? first->release : "of some release",
                  engine->backend->target, ig_build_id());
    if (r->options->strict) return ig_fail(IG_BAD_ENGINE, "the engine %s", reason);
    IG_TRY(check_source(engine));
    ig_log(&engine->log, IG_LOG_WARNING, "The engine %s: building a plan from its model, untuned",
           reason);
    return build_and_open(r, 0);
}

static ig_status load(request *r) {
    ig_engine *engine = r->engine;
    if (!r->path) r->memory = own_copy(&engine->arena, r->memory);
    IG_TRY(ig_read_engine_file(&engine->arena, r->memory, &engine->image));
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    size_t plan;
    if (!find_plan(engine, &plan)) return rebuild(r);
    IG_TRY(ig_verify_plan(&engine->image, plan, engine->threads));
    return ig_recode(ig_open_plan(engine, &engine->image.plans[plan]), IG_BAD_MODEL, IG_BAD_ENGINE);
}

/* ---- The life of an engine ---- */

static ig_status set_up(void *argument) {
    request *r = argument;
    ig_engine *engine = r->engine;
    int threads = r->options->threads;
    engine->threads = threads ? threads : (int)ig_min(ig_usable_cpus(), IG_MAX_THREADS);
    engine->log = r->options->log;
    engine->backend = ig_cpu_backend(0);
    engine->fallback = IG_NEW(&engine->arena, ig_fallback, 1);
    engine->fallback->build = build_fallback;
    engine->fallback->lock = ig_new_lock(&engine->arena);
    if (!r->path) return r->fill(r);
    IG_TRY(ig_map_file(&engine->arena, r->path, &r->memory));
    return ig_where(r->fill(r), "%s", r->path);
}

static ig_status make_engine(request r, ig_engine **engine) {
    *engine = NULL;
    if (!r.path && !r.memory.data) return ig_fail(IG_BAD_ARGUMENT, "no file or data was given");
    if (!r.options) r.options = &ig_default_options;
    r.engine = calloc(1, sizeof *r.engine);
    if (!r.engine) return ig_no_memory();
    ig_status status = ig_protect(set_up, &r);
    if (status)
        ig_engine_free(r.engine);
    else
        *engine = r.engine;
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

ig_status ig_engine_save(const ig_engine *engine, const char *path) {
    if (!path) return ig_fail(IG_BAD_ARGUMENT, "no path was given");
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_write_engine_file(&engine->image, path);
}

void ig_engine_free(ig_engine *engine) {
    if (!engine) return;
    if (engine->fallback) ig_arena_free(&engine->fallback->arena);
    ig_arena_free(&engine->arena);
    free(engine);
}
