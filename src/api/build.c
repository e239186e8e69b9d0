/* Building an engine from a model, or from another engine's source. */
#include <string.h>

#include "api/accuracy/accuracy.h"
#include "api/devices.h"
#include "api/engine_cache.h"
#include "api/rebuild.h"
#include "api/request.h"
#include "base/os.h"
#include "base/version.h"

static void own_source(ig_arena *arena, ig_engine_image *image) {
    ig_blobs borrowed = image->source_blobs;
    image->source = ig_own_bytes(arena, image->source);
    image->source_blobs = (ig_blobs){0};
    for (size_t i = 0; i < borrowed.count; i++)
        IG_PUSH(arena, image->source_blobs, ig_own_bytes(arena, borrowed.items[i]));
}

static ig_status read_source(const ig_request *r) {
    ig_arena *arena = &r->engine->arena;
    ig_engine_image *image = &r->engine->image;
    if (r->path) {
        r->engine->maps_model = true;
        return ig_onnx_split(arena, r->memory, r->path, &image->source, &image->source_blobs);
    }
    const char *folder = r->folder ? ig_format(arena, "%s/", *r->folder ? r->folder : ".") : NULL;
    IG_TRY(ig_onnx_split(arena, r->memory, folder, &image->source, &image->source_blobs));
    own_source(arena, image);
    return IG_OK;
}

static ig_status make_plan(void *argument, bool is_measured) {
    ig_request *r = argument;
    IG_TRY(ig_build_and_open(r, r->engine->settings.level));
    if (!is_measured) IG_TRY(ig_check_against_cpu(r));
    return ig_keep_fastest(r, r->engine->settings.level);
}

static ig_status build_plans(ig_request *r) {
    ig_engine *engine = r->engine;
    ig_commission commission = {engine, &r->options->calibration,
                                ig_requested_build(r, engine->backend, 0), make_plan, r};
    IG_TRY(ig_build_accurately(&commission));
    engine->image.options = ig_encode_settings(&engine->arena, &engine->settings);
    return ig_add_target_plans(r);
}

static ig_status build(ig_request *r) {
    ig_engine *engine = r->engine;
    IG_TRY(read_source(r));
    engine->image.options = ig_encode_settings(&engine->arena, &r->options->settings);
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    IG_TRY(ig_choose_device(engine, engine->settings.device));
    const char *entry = ig_engine_cache_path(&r->scratch, engine, r->options);
    if (entry) r->cached = ig_load_cached_engine(entry, engine, r->options);
    if (r->cached) return IG_OK;
    IG_TRY(build_plans(r));
    if (entry) ig_cache_engine(&r->scratch, entry, engine);
    return IG_OK;
}

ig_status ig_engine_build_file(const char *path, const ig_options *options, ig_engine **engine) {
    return ig_make_engine((ig_request){.fill = build, .options = options, .path = path}, engine);
}

ig_status ig_engine_build_memory(const void *onnx, size_t size, const char *folder,
                                 const ig_options *options, ig_engine **engine) {
    ig_request r = {.fill = build, .options = options, .memory = {onnx, size}, .folder = folder};
    return ig_make_engine(r, engine);
}

/* A refit leaves the measurement in the settings only if the weights are the same. */
static bool repeats_measured_plan(const ig_engine *engine, const ig_engine_image *earlier) {
    const char *target = engine->settings.precision.measured.target;
    return target && !strcmp(target, engine->backend->target) && earlier->plan_count &&
           earlier->plans[0].is_measured && !strcmp(earlier->plans[0].release, ig_build_id());
}

static ig_status build_again(ig_request *r) {
    ig_engine *engine = r->engine;
    engine->image = *r->earlier;
    own_source(&engine->arena, &engine->image);
    engine->image.options = ig_own_bytes(&engine->arena, engine->image.options);
    IG_TRY(ig_decode_settings(&engine->arena, engine->image.options, &engine->settings));
    int device = r->options->settings.device;
    if (device == IG_ANY_DEVICE && engine->settings.device == IG_CPU_DEVICE) device = IG_CPU_DEVICE;
    IG_TRY(ig_choose_device(engine, device));
    IG_TRY(ig_build_and_open(r, 0));
    engine->is_measured = engine->image.plans->is_measured =
        repeats_measured_plan(engine, r->earlier);
    IG_TRY(ig_check_against_cpu(r));
    IG_TRY(ig_keep_fastest(r, 0));
    return ig_add_target_plans(r);
}

ig_status ig_build_from_image(const ig_engine_image *image, const ig_options *options,
                              ig_engine **engine) {
    ig_request r = {
        .fill = build_again, .options = options, .memory = image->source, .earlier = image};
    return ig_make_engine(r, engine);
}
