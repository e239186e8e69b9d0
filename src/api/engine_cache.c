/* An entry of the engine cache is an engine file, named by a digest of all that shapes its build.
 * Entries are renamed into place, so processes need no lock: at worst, two build the same one. */
#include "api/engine_cache.h"

#include <ingot/tuning.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "backend/device.h"
#include "base/map.h"
#include "base/os.h"
#include "base/version.h"
#include "ops/plugins.h"

/* ---- The key ---- */

static void mix(uint64_t *key, const void *data, size_t size) {
    *key = ig_mix(*key, ig_hash(data, size));
}

static void mix_text(uint64_t *key, const char *text) {
    mix(key, text ? text : "", text ? strlen(text) + 1 : 0);
}

static void mix_file(uint64_t *key, ig_arena *arena, const char *path) {
    ig_bytes contents = {"", 0};
    if (path) ig_status_free(ig_map_file(arena, path, &contents));
    mix(key, contents.data, contents.size);
}

typedef struct digests {
    const ig_bytes *blobs;
    uint64_t *items;
} digests;

static void digest_blob(void *argument, int64_t index, int worker) {
    (void)worker;
    const digests *d = argument;
    d->items[index] = ig_hash(d->blobs[index].data, d->blobs[index].size);
}

/* External data is among the blobs. Dates and sizes would be quicker to read, but copies, archives
 * and container images do not keep them honest. */
static void mix_model(uint64_t *key, ig_arena *arena, const ig_engine *engine) {
    const ig_blobs *blobs = &engine->image.source_blobs;
    digests d = {blobs->items, IG_NEW(arena, uint64_t, blobs->count)};
    ig_parallel(engine->threads, (int64_t)blobs->count, digest_blob, &d);
    mix(key, d.items, blobs->count * sizeof *d.items);
    mix(key, engine->image.source.data, engine->image.source.size);
}

static void mix_options(uint64_t *key, ig_arena *arena, const ig_engine *engine,
                        const ig_options *options) {
    mix(key, engine->image.options.data, engine->image.options.size);
    mix(key, &engine->threads, sizeof engine->threads);
    mix(key, &options->timing_policy, sizeof options->timing_policy);
    mix(key, &options->calibration.method, sizeof options->calibration.method);
    mix(key, &options->calibration.percentile, sizeof options->calibration.percentile);
    mix_file(key, arena, options->calibration.cache);
    /* A build that times layers changes this file itself, and is as good without it. */
    bool times_layers = engine->settings.level && options->timing_policy != IG_REQUIRE_TIMINGS;
    mix_file(key, arena, times_layers ? NULL : options->timing_cache);
}

static void mix_machine(uint64_t *key, ig_arena *arena, const ig_engine *engine) {
    static const char *const variables[] = {"INGOT_DENY_TACTICS", "INGOT_FORCE_TACTIC",
                                            "INGOT_DOT_PRODUCT", "INGOT_SKIP_CHECK",
                                            "INGOT_CUDA_LINEINFO"};
    mix_text(key, ig_build_id());
    mix_text(key, ig_processor_name(arena));
    mix_text(key, engine->host->target);
    mix_text(key, engine->backend->target);
    if (engine->backend->place == IG_DEVICE)
        mix_text(key, engine->backend->calls->describe(engine->backend).name);
    for (size_t i = 0; i < IG_COUNT_OF(variables); i++) mix_text(key, getenv(variables[i]));
}

const char *ig_engine_cache_path(ig_arena *scratch, ig_engine *engine, const ig_options *options) {
    if (!options->engine_cache) return NULL;
    /* Samples can be read only once. */
    if (options->calibration.data) {
        ig_log(&engine->log, IG_LOG_WARNING,
               "The engine cache is not used by a build with calibration data");
        return NULL;
    }
    uint64_t key = 0;
    mix_model(&key, scratch, engine);
    mix_options(&key, scratch, engine, options);
    mix_machine(&key, scratch, engine);
    ig_arena_free(scratch); /* with the caches that it maps, which the build may replace */
    return ig_format(&engine->arena, "%s/%016" PRIx64 ".engine", options->engine_cache, key);
}

/* ---- Entries ---- */

static int device_to_load_on(const ig_engine *wanted) {
    if (wanted->backend->place == IG_HOST) return IG_CPU_DEVICE;
    /* The file names the winner of the race. */
    return wanted->settings.device == IG_FASTEST_DEVICE ? IG_ANY_DEVICE : wanted->gpu;
}

static void report(const ig_engine *engine, ig_status status, const char *success,
                   const char *failure, const char *path) {
    if (status)
        ig_log(&engine->log, IG_LOG_WARNING, "%s: %s", failure, ig_status_message(status));
    else
        ig_log(&engine->log, IG_LOG_INFO, "%s %s", success, path);
    ig_status_free(status);
}

/* Also checks what a shape that fails the guard needs, while the entry can still be replaced. */
static ig_status load_entry(const char *path, const ig_options *options, ig_engine **engine) {
    IG_TRY(ig_engine_load_file(path, options, engine));
    const ig_engine *loaded = *engine;
    if (!loaded->plan->guard) return IG_OK;
    ig_status status = loaded->general
                           ? ig_verify_plan(&loaded->image, loaded->general, loaded->threads)
                           : ig_verify_source(&loaded->image, loaded->threads);
    if (!status) return IG_OK;
    ig_engine_free(*engine);
    *engine = NULL;
    return ig_where(status, "%s", path);
}

ig_engine *ig_load_cached_engine(const char *path, const ig_engine *wanted,
                                 const ig_options *options) {
    if (ig_is_missing(path)) return NULL;
    ig_options loading = ig_default_options;
    loading.settings.device = device_to_load_on(wanted);
    loading.threads = wanted->threads;
    loading.strict = true;
    loading.log = options->log;
    ig_engine *engine;
    report(wanted, load_entry(path, &loading, &engine), "Loaded the cached engine",
           "Building again, since the cached engine cannot be used", path);
    return engine;
}

static bool calls_plugin(const ig_plan *plan) {
    for (const ig_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (ig_plugin_of(step->node->op)) return true;
        for (int i = 0; i < step->body_count; i++)
            if (calls_plugin(step->bodies[i])) return true;
    }
    return false;
}

void ig_cache_engine(ig_arena *arena, const char *path, const ig_engine *engine) {
    /* The plan follows the plugin's shape rule, whose code cannot go into the key. */
    if (calls_plugin(engine->plan)) {
        ig_log(&engine->log, IG_LOG_WARNING, "The engine was not cached, since it calls a plugin");
        return;
    }
    ig_make_folders(arena, ig_folder_of(arena, path));
    report(engine, ig_engine_save(engine, path), "Cached the engine as",
           "The engine was not cached", path);
}
