/* Refitting: a build from an engine's source with other weights, and the engine's choices. */
#include <ingot/refit.h>

#include <stdlib.h>

#include "api/options.h"
#include "api/rebuild.h"
#include "base/os.h"
#include "onnx/weights.h"
#include "runtime/arguments.h"

struct ig_refitter {
    ig_arena arena;
    const ig_engine *engine; /* NULL if it was opened from `path` */
    const char *path;
    ig_engine_image image;
    ig_weights weights, original;
    void **copies; /* by weight: room for new values, made when the first are given */
    ig_port *ports;
    ig_map by_name;
};

static ig_status read_image(ig_refitter *r) {
    if (r->engine) {
        r->image = r->engine->image;
        IG_TRY(ig_check_mapped_files(&r->engine->arena));
    } else {
        ig_bytes file;
        IG_TRY(ig_map_file(&r->arena, r->path, &file));
        IG_TRY(ig_where(ig_read_engine_file(&r->arena, file, &r->image), "%s", r->path));
    }
    return ig_verify_image(&r->image, 1);
}

static ig_status set_up(void *argument) {
    ig_refitter *r = argument;
    IG_TRY(read_image(r));
    IG_TRY(ig_list_weights(&r->arena, r->image.source, &r->image.source_blobs, &r->weights));
    r->original = r->weights;
    r->original.items =
        ig_duplicate(&r->arena, r->weights.items, r->weights.count * sizeof(ig_weight));
    r->copies = IG_NEW(&r->arena, void *, r->weights.count);
    r->ports = IG_NEW(&r->arena, ig_port, r->weights.count);
    for (size_t i = 0; i < r->weights.count; i++) {
        ig_weight *weight = &r->weights.items[i];
        r->ports[i] = (ig_port){.name = weight->name, .type = ig_type_of(&weight->tensor)};
        ig_map_set(&r->arena, &r->by_name, weight->name, weight);
    }
    return IG_OK;
}

static ig_status make_refitter(const ig_engine *engine, const char *path, ig_refitter **made) {
    *made = NULL;
    if (!engine && !path) return ig_fail(IG_BAD_ARGUMENT, "no engine was given");
    ig_refitter *r = malloc(sizeof *r);
    if (!r) return ig_no_memory();
    *r = (ig_refitter){.engine = engine, .path = path};
    ig_status status = ig_protect(set_up, r);
    if (status)
        ig_refitter_free(r);
    else
        *made = r;
    return status;
}

ig_status ig_refitter_create(const ig_engine *engine, ig_refitter **refitter) {
    return make_refitter(engine, NULL, refitter);
}

ig_status ig_refitter_open(const char *path, ig_refitter **refitter) {
    return make_refitter(NULL, path, refitter);
}

void ig_refitter_free(ig_refitter *refitter) {
    if (!refitter) return;
    ig_arena_free(&refitter->arena);
    free(refitter);
}

size_t ig_refitter_weight_count(const ig_refitter *refitter) {
    return refitter->weights.count;
}

const ig_port *ig_refitter_weight(const ig_refitter *refitter, size_t index) {
    return index < refitter->weights.count ? &refitter->ports[index] : NULL;
}

bool ig_refitter_is_missing(const ig_refitter *refitter, size_t index) {
    if (index >= refitter->weights.count) return false;
    const ig_weight *weight = &refitter->weights.items[index];
    return weight->blob >= 0 && !weight->tensor.data;
}

/* ---- New weights ---- */

typedef struct change {
    ig_refitter *refitter;
    const char *path;
    ig_weight given;
    ig_arena scratch; /* maps the file */
} change;

static ig_status check_weight(const ig_refitter *r, const ig_weight *given) {
    const ig_weight *old = ig_map_find(&r->by_name, given->name);
    if (!old) return ig_fail(IG_BAD_ARGUMENT, "the engine has no weight '%s'", given->name);
    if (ig_same_layout(&old->tensor, &given->tensor)) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "weight '%s' is %s%s, expected %s%s", given->name,
                   ig_dtype_name(given->tensor.dtype), IG_SHAPE_TEXT(&given->tensor),
                   ig_dtype_name(old->tensor.dtype), IG_SHAPE_TEXT(&old->tensor));
}

static size_t index_of(const ig_refitter *r, const ig_weight *given) {
    return (size_t)((const ig_weight *)ig_map_find(&r->by_name, given->name) - r->weights.items);
}

/* All the room is made first, so that running out of memory changes no weight. */
static void take_weights(ig_refitter *r, const ig_weight *given, size_t count) {
    for (size_t i = 0; i < count; i++) {
        void **copy = &r->copies[index_of(r, &given[i])];
        if (!*copy) *copy = ig_alloc_data(&r->arena, ig_tensor_bytes(&given[i].tensor));
    }
    for (size_t i = 0; i < count; i++) {
        size_t index = index_of(r, &given[i]);
        r->weights.items[index].tensor.data = r->copies[index];
        ig_copy_tensor(&r->weights.items[index].tensor, &given[i].tensor);
    }
}

static ig_status copy_weight(void *argument) {
    change *c = argument;
    take_weights(c->refitter, &c->given, 1);
    return IG_OK;
}

ig_status ig_refitter_set_weight(ig_refitter *refitter, const char *name, ig_dtype dtype, int rank,
                                 const int64_t *dims, const void *data) {
    change c = {refitter, .given = {.name = name ? name : ""}};
    IG_TRY(ig_where(ig_borrow_tensor(dtype, rank, dims, data, &c.given.tensor), "weight '%s'",
                    c.given.name));
    IG_TRY(check_weight(refitter, &c.given));
    return ig_protect(copy_weight, &c);
}

/* Otherwise the result would be neither model. Exporters merge equal weights, for one. */
static ig_status check_same_model(change *c, uint64_t structure, const ig_weights *given) {
    const ig_refitter *r = c->refitter;
    if (structure != ig_digest_structure(r->image.source, &r->image.source_blobs))
        return ig_fail(IG_BAD_ARGUMENT, "its operators, attributes or sparse tensors are not the "
                                        "engine's, and a refit changes only weights: build it");
    ig_map names = {0};
    for (size_t i = 0; i < given->count; i++)
        ig_map_set(&c->scratch, &names, given->items[i].name, c);
    for (size_t i = 0; i < r->weights.count; i++)
        if (!ig_map_find(&names, r->weights.items[i].name))
            return ig_fail(IG_BAD_ARGUMENT, "it lacks the engine's weight '%s'",
                           r->weights.items[i].name);
    return IG_OK;
}

static ig_status read_model(void *argument) {
    change *c = argument;
    ig_arena *arena = &c->scratch;
    ig_bytes file, skeleton;
    ig_blobs blobs = {0};
    ig_weights given = {0};
    IG_TRY(ig_map_file(arena, c->path, &file));
    IG_TRY(ig_onnx_split(arena, file, c->path, &skeleton, &blobs));
    IG_TRY(ig_list_weights(arena, skeleton, &blobs, &given));
    for (size_t i = 0; i < given.count; i++) IG_TRY(check_weight(c->refitter, &given.items[i]));
    uint64_t structure = ig_digest_structure(skeleton, &blobs);
    if (structure) IG_TRY(check_same_model(c, structure, &given));
    take_weights(c->refitter, given.items, given.count);
    return IG_OK;
}

ig_status ig_refitter_read_model(ig_refitter *refitter, const char *path) {
    if (!path) return ig_fail(IG_BAD_ARGUMENT, "no path was given");
    change c = {refitter, .path = path};
    ig_status status = ig_protect(read_model, &c);
    ig_arena_free(&c.scratch);
    return ig_where(status, "%s", path);
}

/* ---- New engines and files ---- */

typedef struct result {
    const ig_refitter *refitter;
    ig_arena scratch;
    const ig_options *options;
    ig_engine **engine;
    const char *path;
} result;

/* Ranges, widened layers and a measured error hold only for the weights that they were found with.
 * A stripped engine often gets those back. */
static void date_findings(ig_precision *p, const ig_weights *original, const ig_weights *given) {
    if (!p->measured.target && !p->ranges.count && !p->is_stale) return;
    if (!p->studied_weights) p->studied_weights = ig_digest_weights(original);
    if (!given || ig_digest_weights(given) == p->studied_weights) return;
    p->is_stale = true;
    p->measured = (ig_measurement){0};
}

static ig_status make_image(result *r, bool is_stripped, ig_engine_image *image) {
    const ig_refitter *refitter = r->refitter;
    ig_settings settings;
    *image = refitter->image;
    IG_TRY(ig_decode_settings(&r->scratch, image->options, &settings));
    date_findings(&settings.precision, &refitter->original,
                  is_stripped ? NULL : &refitter->weights);
    image->options = ig_encode_settings(&r->scratch, &settings);
    ig_replace_weights(&r->scratch, &refitter->weights, &image->source, &image->source_blobs);
    image->checksums = NULL;
    return IG_OK;
}

static ig_status check_complete(const ig_refitter *r) {
    size_t missing = 0, first = 0;
    for (size_t i = r->weights.count; i-- > 0;) {
        if (!ig_refitter_is_missing(r, i)) continue;
        missing++;
        first = i;
    }
    if (!missing) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "the engine was stripped, and lacks %zu of its weights: '%s'%s",
                   missing, r->weights.items[first].name, missing > 1 ? " is the first" : "");
}

static ig_status build(void *argument) {
    result *r = argument;
    const ig_engine *old = r->refitter->engine;
    IG_TRY(check_complete(r->refitter));
    IG_TRY(ig_check_mapped_files(&r->refitter->arena));
    if (old) IG_TRY(ig_check_mapped_files(&old->arena));
    ig_options options = r->options ? *r->options : ig_default_options;
    if (old && options.settings.device == IG_ANY_DEVICE)
        options.settings.device = old->backend->place == IG_HOST ? IG_CPU_DEVICE : old->gpu;
    if (old && !options.threads) options.threads = old->threads;
    ig_engine_image image;
    IG_TRY(make_image(r, false, &image));
    return ig_build_from_image(&image, &options, r->engine);
}

ig_status ig_refitter_build(const ig_refitter *refitter, const ig_options *options,
                            ig_engine **engine) {
    *engine = NULL;
    result r = {refitter, .options = options, .engine = engine};
    ig_status status = ig_protect(build, &r);
    ig_arena_free(&r.scratch);
    return status;
}

/* The plans keep only their skeletons, which hold their choices. */
static ig_status write_stripped(void *argument) {
    result *r = argument;
    const ig_weights *weights = &r->refitter->weights;
    for (size_t i = 0; i < weights->count; i++)
        if (weights->items[i].blob >= 0) weights->items[i].tensor.data = NULL;
    ig_engine_image image;
    IG_TRY(make_image(r, true, &image));
    if (ig_is_stripped(&image.source_blobs)) {
        image.plans =
            ig_duplicate(&r->scratch, image.plans, image.plan_count * sizeof *image.plans);
        for (size_t i = 0; i < image.plan_count; i++) {
            image.plans[i].blobs.count = 0;
            image.plans[i].general = NULL;
        }
    }
    return ig_write_engine_file(&image, r->path);
}

ig_status ig_engine_save_stripped(const ig_engine *engine, const char *path) {
    if (!path) return ig_fail(IG_BAD_ARGUMENT, "no path was given");
    ig_refitter *refitter;
    IG_TRY(ig_refitter_create(engine, &refitter));
    result r = {refitter, .path = path};
    ig_status status = ig_protect(write_stripped, &r);
    ig_arena_free(&r.scratch);
    ig_refitter_free(refitter);
    return status;
}
