/* Loading an engine file, and building a plan if it has none that fits. */
#include <inttypes.h>

#include "api/accuracy/accuracy.h"
#include "api/devices.h"
#include "api/request.h"
#include "base/version.h"
#include "cuda/cache.h"
#include "cuda/cuda.h"
#include "onnx/weights.h"

static ig_status rebuild(ig_request *r) {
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
    IG_TRY(ig_check_engine_source(engine));
    engine->is_measured = false;
    r->rebuilt = true;
    ig_log(&engine->log, IG_LOG_WARNING, "The engine %s: building a plan from its model, untuned%s",
           reason,
           ig_lacks_measurement(engine)
               ? ". It keeps the same layers wide, but its own error was not measured"
               : "");
    IG_TRY(ig_build_and_open(r, 0));
    return ig_check_against_cpu(r);
}

/* A plan that has never run on such a card is checked once; the cache remembers that it passed. */
static ig_status check_first_load(ig_request *r, const ig_plan_image *plan) {
    ig_engine *engine = r->engine;
    uint64_t digest = ig_hash(plan->skeleton.data, plan->skeleton.size);
    for (const ig_bytes *blob = plan->blobs.items; blob < plan->blobs.items + plan->blobs.count;
         blob++)
        digest = ig_mix(digest, ig_hash(blob->data, blob->size));
    const char *key = ig_format(&engine->arena, "plan %016" PRIx64 " of %s is right on %s, %s",
                                digest, plan->release, engine->backend->target,
                                ig_engine_property(engine, "device_name"));
    ig_bytes note;
    if (ig_skips_checks() || ig_find_cached_module(&r->scratch, key, &note)) return IG_OK;
    ig_log(&engine->log, IG_LOG_INFO,
           "The plan for %s has not run on such a GPU before: checking it against the CPU",
           plan->target);
    IG_TRY(ig_check_engine_source(engine));
    IG_TRY(ig_check_against_cpu(r));
    ig_cache_module(&r->scratch, key, (ig_bytes){&digest, sizeof digest});
    return IG_OK;
}

static ig_status open_choice(ig_request *r, ig_choice choice) {
    ig_engine *engine = r->engine;
    IG_TRY(ig_verify_plan(&engine->image, choice.plan, engine->threads));
    IG_TRY(ig_recode(ig_open_plan(engine, choice.plan, choice.built_for), IG_BAD_MODEL,
                     IG_BAD_ENGINE));
    bool has_run = choice.plan == engine->image.plans && choice.built_for == engine->backend;
    return has_run || engine->backend->place == IG_HOST ? IG_OK : check_first_load(r, choice.plan);
}

static ig_status open_or_rebuild(ig_request *r, ig_choice choice) {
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

static ig_status load(ig_request *r) {
    ig_engine *engine = r->engine;
    if (!r->path) r->memory = ig_own_bytes(&engine->arena, r->memory);
    IG_TRY(ig_read_engine_file(&engine->arena, r->memory, &engine->image));
    if (ig_is_stripped(&engine->image.source_blobs))
        return ig_fail(IG_BAD_ENGINE, "the engine was saved without its weights: refit it");
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    ig_choice choice;
    IG_TRY(ig_choose_plan(engine, r->options->settings.device, r->options->strict, &choice));
    IG_TRY(open_or_rebuild(r, choice));
    return ig_keep_fastest(r, 0);
}

ig_status ig_engine_load_file(const char *path, const ig_options *options, ig_engine **engine) {
    return ig_make_engine((ig_request){.fill = load, .options = options, .path = path}, engine);
}

ig_status ig_engine_load_memory(const void *data, size_t size, const ig_options *options,
                                ig_engine **engine) {
    return ig_make_engine((ig_request){.fill = load, .options = options, .memory = {data, size}},
                          engine);
}
