/* Splits a model file into a skeleton and blobs, gathering its external data. */
#include "onnx/external.h"
#include "onnx/tensors.h"

typedef struct splitter {
    ig_arena *arena;
    ig_external_files files;
    ig_writer skeleton;
    ig_blobs *blobs;
    ig_import_problems *problems; /* NULL stops at the first */
    ig_map blamed;                /* the locations among them */
} splitter;

/* Consumes a failure to find a tensor's external data, if the split is lenient. */
static ig_status excuse(splitter *s, ig_bytes proto, ig_status status) {
    if (!status || !s->problems || ig_status_code(status) == IG_NO_MEMORY) return status;
    ig_bytes location = ig_external_entry(proto, "location");
    const char *name = ig_text_field(s->arena, proto, IG_TENSOR_NAME);
    const char *file = ig_text(s->arena, location.data, location.size);
    ig_import_problem problem = {
        name, ig_format(s->arena, "tensor '%s': %s", name, ig_status_message(status)),
        ig_status_code(status)};
    ig_status_free(status);
    if (!ig_map_find(&s->blamed, file)) IG_PUSH(s->arena, *s->problems, problem);
    ig_map_set(s->arena, &s->blamed, file, s);
    return IG_OK;
}

static ig_status split_tensor(splitter *s, ig_bytes proto) {
    ig_tensor shape = {0};
    IG_TRY(ig_read_tensor_shape(proto, &shape));
    size_t size = ig_tensor_bytes(&shape);
    bool external = ig_is_external(proto);
    if (shape.dtype == IG_STRING || (!external && size < IG_BLOB_BYTES)) {
        ig_write_raw(&s->skeleton, proto);
        return IG_OK;
    }
    ig_bytes data = {0};
    IG_TRY(external ? excuse(s, proto, ig_find_external_data(&s->files, proto, size, &data))
                    : ig_read_tensor_data(s->arena, proto, &shape, &data));
    ig_write_tensor_without_data(&s->skeleton, proto);
    if (size < IG_BLOB_BYTES && data.size == size) {
        ig_write_bytes(&s->skeleton, IG_TENSOR_RAW, data);
    } else {
        ig_write_blob_reference(&s->skeleton, s->blobs->count);
        IG_PUSH(s->arena, *s->blobs, data);
    }
    return IG_OK;
}

static ig_status split_named_tensor(void *argument, ig_bytes proto) {
    splitter *s = argument;
    const char *name = ig_text_field(s->arena, proto, IG_TENSOR_NAME);
    return ig_where(split_tensor(s, proto), "tensor '%s'", name);
}

ig_status ig_onnx_split(ig_arena *arena, ig_bytes file, const char *path, ig_bytes *skeleton,
                        ig_blobs *blobs) {
    return ig_onnx_split_leniently(arena, file, path, NULL, skeleton, blobs);
}

ig_status ig_onnx_split_leniently(ig_arena *arena, ig_bytes file, const char *path,
                                  ig_import_problems *problems, ig_bytes *skeleton,
                                  ig_blobs *blobs) {
    IG_TRY(ig_check_model_file(file));
    splitter s = {.arena = arena,
                  .files = {.arena = arena, .path = path},
                  .skeleton = {.arena = arena},
                  .blobs = blobs,
                  .problems = problems};
    IG_TRY(ig_rewrite_tensors(&s.skeleton, file, IG_MODEL_PROTO, split_named_tensor, &s));
    *skeleton = ig_written(&s.skeleton);
    return IG_OK;
}
