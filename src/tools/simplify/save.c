/* Joins a document's skeleton and blobs into an ONNX file. */
#include "tools/simplify/document.h"

#include "tools/model_files.h"

#define PROTOBUF_LIMIT (((size_t)2 << 30) - (1 << 20))

typedef struct joiner {
    ig_writer model;
    ig_blobs blobs;
    const char *location; /* of the external data, or NULL to keep it in the model */
    ig_blobs external;
    size_t bytes; /* of the blobs so far */
} joiner;

static void write_entry(ig_writer *out, const char *key, const char *value) {
    size_t entry = ig_begin_message(out, IG_TENSOR_EXTERNAL);
    ig_write_text(out, IG_ENTRY_KEY, key);
    ig_write_text(out, IG_ENTRY_VALUE, value);
    ig_end_message(out, entry);
}

static ig_status join_tensor(void *argument, ig_bytes proto) {
    joiner *j = argument;
    ig_arena *arena = j->model.arena;
    uint64_t index;
    if (!ig_find_blob(proto, &j->blobs, &index)) {
        ig_write_raw(&j->model, proto);
        return IG_OK;
    }
    ig_bytes data = j->blobs.items[index];
    ig_write_tensor_without_data(&j->model, proto);
    if (j->location) {
        write_entry(&j->model, "location", j->location);
        write_entry(&j->model, "offset", ig_format(arena, "%zu", j->bytes));
        write_entry(&j->model, "length", ig_format(arena, "%zu", data.size));
        ig_write_int(&j->model, IG_TENSOR_LOCATION, IG_LOCATION_EXTERNAL);
        IG_PUSH(arena, j->external, data);
    } else {
        ig_write_bytes(&j->model, IG_TENSOR_RAW, data);
    }
    j->bytes += data.size;
    return IG_OK;
}

static ig_status join(ig_arena *arena, const ig_document *d, const char *location, joiner *j) {
    *j = (joiner){.model.arena = arena, .location = location};
    ig_bytes skeleton = ig_write_document(arena, d, false, &j->blobs);
    return ig_rewrite_tensors(&j->model, skeleton, IG_MODEL_PROTO, join_tensor, j);
}

ig_status ig_join_document(ig_arena *arena, const ig_document *d, ig_bytes *model) {
    joiner j;
    IG_TRY(join(arena, d, NULL, &j));
    *model = ig_written(&j.model);
    return IG_OK;
}

/* A model that was renamed still has its weights under the old name, which the result may get. */
static ig_status spare_original(ig_arena *arena, const char *original, const char *path) {
    if (ig_is_same_file(original, path))
        return ig_fail(IG_BAD_ARGUMENT, "%s would overwrite the model", path);
    if (ig_is_external_data(arena, original, path))
        return ig_fail(IG_BAD_ARGUMENT, "%s would overwrite the model's external data", path);
    return IG_OK;
}

ig_status ig_save_simplified(ig_arena *arena, const ig_simplification *job, const char *path) {
    IG_TRY(spare_original(arena, job->path, path));
    const char *data_path = ig_format(arena, "%s.data", path);
    joiner j;
    IG_TRY(join(arena, job->document, ig_name_of(data_path), &j));
    ig_bytes model = ig_written(&j.model);
    if (model.size + j.bytes > PROTOBUF_LIMIT) {
        IG_TRY(spare_original(arena, job->path, data_path));
        IG_TRY(ig_write_file(data_path, j.external.items, j.external.count));
    } else {
        IG_TRY(ig_join_document(arena, job->document, &model));
    }
    return ig_write_file(path, &model, 1);
}
