/* Splits a model file into a skeleton and blobs, gathering its external data. */
#include "base/os.h"
#include "graph/op.h"
#include "onnx/tensors.h"

#include <inttypes.h>
#include <string.h>

typedef struct splitter {
    ig_arena *arena;
    const char *path; /* of the model */
    ig_map files;     /* location -> its ig_bytes */
    ig_writer skeleton;
    ig_blobs *blobs;
    ig_import_problems *problems; /* NULL stops at the first */
    ig_map blamed;                /* the locations among them */
} splitter;

static bool stays_inside_folder(const char *location) {
    if (strspn(location, "/\\")) return false;
    while (*location) {
        size_t length = strcspn(location, "/\\");
        if (ig_bytes_are((ig_bytes){location, length}, "..")) return false;
        location += length + (location[length] != '\0');
    }
    return true;
}

/* Both paths are real. */
static bool lies_within(ig_arena *arena, const char *path, const char *folder) {
    for (const char *above = ig_folder_of(arena, path); strlen(above) < strlen(path);) {
        if (!strcmp(above, folder)) return true;
        path = above;
        above = ig_folder_of(arena, path);
    }
    return false;
}

/* A model hub's cache links each file below X/snapshots to one in X/blobs. */
static bool is_hub_blob(ig_arena *arena, const char *file, const char *folder) {
    const char *store = ig_folder_of(arena, file), *snapshots;
    if (strcmp(ig_name_of(store), "blobs") != 0) return false;
    snapshots = ig_real_path(arena, ig_format(arena, "%s/snapshots", ig_folder_of(arena, store)));
    return snapshots && lies_within(arena, folder, snapshots);
}

/* An archive can hold a link to any of the user's files. Opening reports what does not exist. */
static bool link_is_allowed(const splitter *s, const char *path) {
    ig_arena *arena = s->arena;
    const char *file = ig_real_path(arena, path);
    const char *folder = ig_real_path(arena, ig_folder_of(arena, s->path));
    if (!file || !folder || !strcmp(file, folder)) return true;
    if (lies_within(arena, file, folder) || is_hub_blob(arena, file, folder)) return true;
    const char *model = *ig_name_of(s->path) ? ig_real_path(arena, s->path) : NULL;
    return model && lies_within(arena, file, ig_folder_of(arena, model));
}

static ig_status map_external_file(splitter *s, const char *location, ig_bytes *contents) {
    ig_bytes *file = ig_map_find(&s->files, location);
    if (!file) {
        if (!stays_inside_folder(location))
            return IG_INVALID("external data '%s' is outside the model's folder", location);
        if (!s->path)
            return IG_INVALID("its data is in the external file '%s', but the model was given "
                              "with no folder to find that in",
                              location);
        file = IG_NEW(s->arena, ig_bytes, 1);
        const char *path = ig_format(s->arena, "%s/%s", ig_folder_of(s->arena, s->path), location);
        if (!link_is_allowed(s, path))
            return IG_INVALID("external data '%s' is a link to a file outside the model's folder",
                              location);
        IG_TRY(ig_where(ig_map_file(s->arena, path, file), "external data"));
        ig_map_set(s->arena, &s->files, location, file);
    }
    *contents = *file;
    return IG_OK;
}

/* Leaves `*value` alone if the tensor has no such entry. */
static ig_status read_external_number(ig_bytes proto, const char *key, uint64_t *value) {
    ig_bytes text = ig_external_entry(proto, key);
    if (!text.size || ig_parse_size(text, value)) return IG_OK;
    return IG_INVALID("the %s of its external data is not a number of bytes", key);
}

static ig_status find_external_data(splitter *s, ig_bytes proto, size_t size, ig_bytes *data) {
    ig_bytes named = ig_external_entry(proto, "location");
    if (!named.size || memchr(named.data, '\0', named.size))
        return IG_INVALID("its external data has no valid location");
    const char *location = ig_text(s->arena, named.data, named.size);
    uint64_t offset = 0, length = 0;
    IG_TRY(read_external_number(proto, "offset", &offset));
    IG_TRY(read_external_number(proto, "length", &length));
    if (length && length != size)
        return IG_INVALID("its external data is %" PRIu64 " bytes long, but its shape needs %zu",
                          length, size);
    if (!size) return IG_OK;
    ig_bytes file = {0};
    IG_TRY(map_external_file(s, location, &file));
    if (offset > file.size || size > file.size - offset) {
        /* Weights can begin with any bytes, so only a file of a pointer's size is named. */
        const char *what = file.size < IG_BLOB_BYTES ? ig_identify_other_format(file) : NULL;
        return IG_INVALID("it needs %zu bytes at offset %" PRIu64 " of '%s', which has only %zu; "
                          "the file may be %s",
                          size, offset, location, file.size, what ? what : "truncated");
    }
    *data = (ig_bytes){(const char *)file.data + offset, size};
    return IG_OK;
}

static bool is_data_field(uint32_t number) {
    switch (number) {
    case IG_TENSOR_FLOATS:
    case IG_TENSOR_INT32S:
    case IG_TENSOR_INT64S:
    case IG_TENSOR_RAW:
    case IG_TENSOR_DOUBLES:
    case IG_TENSOR_UINT64S:
    case IG_TENSOR_EXTERNAL:
    case IG_TENSOR_LOCATION: return true;
    default: return false;
    }
}

void ig_write_tensor_without_data(ig_writer *writer, ig_bytes proto) {
    for (ig_field field = ig_fields(proto, 0); ig_next_field(&field);)
        if (!is_data_field(field.number)) ig_write_raw(writer, field.whole);
}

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
    IG_TRY(external ? excuse(s, proto, find_external_data(s, proto, size, &data))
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

bool ig_may_hold_tensors(ig_message kind) {
    return kind != IG_NO_MESSAGE && kind != IG_INFO_PROTO && kind != IG_TYPE_PROTO &&
           kind != IG_OPSET_PROTO && kind != IG_ENTRY_PROTO;
}

ig_status ig_rewrite_tensors(ig_writer *writer, ig_bytes message, ig_message kind,
                             ig_tensor_rewriter rewrite, void *user) {
    if (kind == IG_TENSOR_PROTO) return rewrite(user, message);
    for (ig_field field = ig_fields(message, 0); ig_next_field(&field);) {
        ig_message nested = ig_nested_message(kind, field.number);
        /* Some exporters write every field of an attribute, leaving the unused ones empty. */
        if (!ig_may_hold_tensors(nested) || !field.bytes.size) {
            ig_write_raw(writer, field.whole);
            continue;
        }
        size_t begun = ig_begin_message(writer, field.number);
        IG_TRY(ig_rewrite_tensors(writer, field.bytes, nested, rewrite, user));
        ig_end_message(writer, begun);
    }
    return IG_OK;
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
                  .path = path,
                  .skeleton = {.arena = arena},
                  .blobs = blobs,
                  .problems = problems};
    IG_TRY(ig_rewrite_tensors(&s.skeleton, file, IG_MODEL_PROTO, split_named_tensor, &s));
    *skeleton = ig_written(&s.skeleton);
    return IG_OK;
}
