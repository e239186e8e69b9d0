/* Reads values from files, and binds them to a context. */
#include "tools/values.h"

#include "onnx/onnx.h"
#include "tools/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

bool ig_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

ig_status ig_read_pb_file(ig_arena *arena, const char *path, const ig_port *port, const char **name,
                          const ig_tensor **value) {
    ig_bytes file;
    IG_TRY(ig_map_file(arena, path, &file));
    ig_status status =
        ig_onnx_read_value(arena, file, ig_port_kind(port), ig_port_is_optional(port), name, value);
    return ig_where(status, "%s", path);
}

static ig_status read_typed_pb(ig_arena *arena, const char *path, const ig_port *port,
                               const ig_tensor **value) {
    const char *name;
    IG_TRY(ig_read_pb_file(arena, path, port, &name, value));
    if ((*value)->kind != IG_TENSOR || (*value)->dtype == ig_port_dtype(port)) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "%s: the element type is %s, expected %s", path,
                   ig_dtype_name((*value)->dtype), ig_dtype_name(ig_port_dtype(port)));
}

static ig_status read_raw(ig_arena *arena, ig_bytes file, ig_dtype dtype, ig_tensor **tensor) {
    if (dtype == IG_STRING) return ig_fail(IG_BAD_ARGUMENT, "strings need a .npy or .pb file");
    int64_t count = (int64_t)file.size * 8 / ig_dtype_bits(dtype);
    IG_TRY(ig_check_dims(1, &count));
    *tensor = ig_new_tensor(arena, dtype, 1, &count);
    if (ig_tensor_bytes(*tensor) != file.size)
        return ig_fail(IG_BAD_ARGUMENT, "its %zu bytes are not a whole number of %s elements",
                       file.size, ig_dtype_name(dtype));
    if (file.size) memcpy((*tensor)->data, file.data, file.size);
    return IG_OK;
}

static bool is_text(ig_bytes file) {
    const uint8_t *bytes = file.data;
    for (size_t i = 0; i < file.size; i++)
        if (bytes[i] < ' ' && !isspace(bytes[i])) return false;
    return true;
}

/* What a file is, if its name says that it holds more than bare elements; else NULL. */
static const char *other_format(const char *path, ig_bytes file) {
    static const struct {
        const char *what, *extensions[10];
    } formats[] = {
        {"text", {"csv", "tsv", "json"}},
        {"an image", {"jpg", "jpeg", "png", "bmp", "webp", "tif", "tiff", "gif", "ppm", "pgm"}},
        {"sound", {"wav", "flac", "mp3", "ogg"}},
        {"in another program's format", {"pt", "pth", "pkl", "safetensors", "h5", "mat"}},
    };
    for (size_t i = 0; i < IG_COUNT_OF(formats); i++) {
        const char *const *extensions = formats[i].extensions;
        for (size_t k = 0; k < IG_COUNT_OF(formats[i].extensions) && extensions[k]; k++)
            if (ig_has_extension(path, extensions[k])) return formats[i].what;
    }
    /* Some people give raw files this name. */
    return ig_has_extension(path, "txt") && is_text(file) ? "text" : NULL;
}

/* A model that decodes files itself takes one as a row of bytes. */
static bool takes_any_file(const ig_port *port) {
    int rank = ig_port_rank(port);
    return ig_port_dtype(port) == IG_UINT8 &&
           (rank <= 1 || (rank == 2 && ig_port_dim(port, 0) == 1));
}

/* Kernels rely on a bool being 0 or 1. */
static void normalise_bools(ig_tensor *tensor) {
    uint8_t *bools = tensor->data;
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) bools[i] = bools[i] != 0;
}

ig_status ig_read_value_file(ig_arena *arena, const char *path, const ig_port *port,
                             const ig_tensor **value, bool *is_raw) {
    *is_raw = false;
    if (ig_has_extension(path, "pb")) return read_typed_pb(arena, path, port, value);
    if (ig_port_kind(port) == IG_SEQUENCE)
        return ig_fail(IG_BAD_ARGUMENT, "%s: a sequence needs a .pb file", path);
    if (ig_has_extension(path, "npz"))
        return ig_fail(IG_BAD_ARGUMENT, "%s: this is an archive; unzip it for its .npy files",
                       path);
    ig_bytes file;
    IG_TRY(ig_map_file(arena, path, &file));
    *is_raw = !ig_is_npy(file) && !ig_has_extension(path, "npy");
    const char *what = *is_raw && !takes_any_file(port) ? other_format(path, file) : NULL;
    if (what)
        return ig_fail(IG_BAD_ARGUMENT,
                       "%s: the file is %s, expected .npy, .pb or raw elements: save the array "
                       "with numpy.save",
                       path, what);
    ig_tensor *tensor = NULL;
    ig_status status = *is_raw ? read_raw(arena, file, ig_port_dtype(port), &tensor)
                               : ig_read_npy(arena, file, ig_port_dtype(port), &tensor);
    if (status) return ig_where(status, "%s", path);
    if (tensor->dtype == IG_BOOL) normalise_bools(tensor);
    *value = tensor;
    return IG_OK;
}

static ig_tensor without_unit_axes(const ig_tensor *tensor) {
    ig_tensor squeezed = {.kind = tensor->kind, .dtype = tensor->dtype};
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->dim[axis] != 1) squeezed.dim[squeezed.rank++] = tensor->dim[axis];
    return squeezed;
}

ig_status ig_fit_shape(ig_arena *arena, const ig_shape *shape, const ig_tensor **value) {
    const ig_tensor *found = *value;
    IG_TRY(ig_check_dims(shape->rank, shape->dim));
    ig_tensor wanted = ig_tensor_of(found->dtype, shape->rank, shape->dim);
    ig_tensor found_axes = without_unit_axes(found), wanted_axes = without_unit_axes(&wanted);
    /* Counted in bytes, since the last byte of packed elements may be part full. */
    if (found->rank == 1 &&
        (ig_tensor_bytes(found) != ig_tensor_bytes(&wanted) || ig_count(found) < ig_count(&wanted)))
        return ig_fail(IG_BAD_ARGUMENT,
                       "there are %" PRId64 " %s elements, expected %" PRId64 " for shape %s",
                       ig_count(found), ig_dtype_name(found->dtype), ig_count(&wanted),
                       IG_SHAPE_TEXT(&wanted));
    if (found->rank != 1 && !ig_same_layout(&found_axes, &wanted_axes))
        return ig_fail(IG_BAD_ARGUMENT, "the shape is %s, expected %s", IG_SHAPE_TEXT(found),
                       IG_SHAPE_TEXT(&wanted));
    wanted.data = found->data;
    *value = ig_duplicate(arena, &wanted, sizeof(wanted));
    return IG_OK;
}

ig_status ig_bind_input(ig_context *context, size_t index, const ig_tensor *value) {
    if (value->kind == IG_NONE) return ig_context_unset_input(context, index);
    if (value->kind == IG_TENSOR)
        return ig_context_set_input(context, index, value->dtype, value->rank, value->dim,
                                    value->data);
    size_t length = (size_t)value->dim[0];
    IG_TRY(ig_context_set_input_sequence(context, index, length));
    for (size_t i = 0; i < length; i++) {
        const ig_tensor *item = ig_tensor_item(value, i);
        IG_TRY(ig_context_set_input_item(context, index, i, item->dtype, item->rank, item->dim,
                                         item->data));
    }
    return IG_OK;
}

ig_number_text ig_format_element(const ig_tensor *tensor, int64_t index, int digits) {
    ig_number_text number;
    if (ig_is_float(tensor->dtype))
        snprintf(number.text, sizeof(number.text), "%.*g", digits, ig_get(tensor, index));
    else if (tensor->dtype == IG_UINT64)
        snprintf(number.text, sizeof(number.text), "%" PRIu64, ig_get_bits(tensor, index));
    else
        snprintf(number.text, sizeof(number.text), "%" PRId64, ig_get_int(tensor, index));
    return number;
}
