/* Reads tensors: dense, sparse, and in sequences and optionals. */
#include "onnx/tensors.h"

#include "graph/op.h"

#include <inttypes.h>
#include <string.h>

#define BLOB_KEY "blob"

static ig_status read_dims(ig_bytes proto, uint32_t number, ig_dtype dtype, ig_tensor *shape) {
    ig_scalars dim = ig_scalars_of(proto, number, IG_WIRE_VARINT);
    size_t rank = ig_count_scalars(dim);
    if (rank > IG_MAX_RANK)
        return ig_fail(IG_UNSUPPORTED, "its rank is %zu, and ingot allows %d", rank, IG_MAX_RANK);
    int64_t dims[IG_MAX_RANK] = {0};
    for (int i = 0; ig_next_scalar(&dim); i++) dims[i] = (int64_t)dim.value;
    IG_TRY(ig_check_dims((int)rank, dims));
    *shape = ig_tensor_of(dtype, (int)rank, dims);
    return IG_OK;
}

ig_status ig_read_tensor_shape(ig_bytes proto, ig_tensor *shape) {
    int64_t dtype = ig_int_field(proto, IG_TENSOR_DTYPE);
    if (dtype <= IG_UNDEFINED) return IG_INVALID("it has no element type");
    if (dtype >= IG_DTYPE_COUNT)
        return ig_fail(IG_UNSUPPORTED, "element type %" PRId64 " is not supported", dtype);
    if (ig_has_field(proto, IG_TENSOR_SEGMENT))
        return ig_fail(IG_UNSUPPORTED, "tensors stored in segments are not supported");
    return read_dims(proto, IG_TENSOR_DIMS, (ig_dtype)dtype, shape);
}

static ig_status expect_amount(const ig_tensor *shape, size_t found, size_t needed,
                               const char *unit) {
    if (found == needed) return IG_OK;
    return IG_INVALID("it holds %zu %s, but %s%s needs %zu", found, unit,
                      ig_dtype_name(shape->dtype), IG_SHAPE_TEXT(shape), needed);
}

static ig_status read_strings(ig_arena *arena, ig_bytes proto, const ig_tensor *shape,
                              ig_bytes *data) {
    size_t count = ig_count_fields(proto, IG_TENSOR_STRINGS);
    IG_TRY(expect_amount(shape, count, (size_t)ig_count(shape), "strings"));
    ig_string *strings = IG_NEW(arena, ig_string, count);
    ig_field text = ig_fields(proto, IG_TENSOR_STRINGS);
    for (size_t i = 0; ig_next_field(&text); i++)
        strings[i] = (ig_string){ig_text(arena, text.bytes.data, text.bytes.size), text.bytes.size};
    *data = (ig_bytes){strings, count * sizeof *strings};
    return IG_OK;
}

/* Where a type's elements are when they are not raw bytes. Each number of the field is one `unit`:
 * an element, half of a complex one, or a byte of packed ones. */
typedef struct typed_field {
    uint32_t number;
    ig_wire_type type;
    ig_dtype unit;
} typed_field;

static typed_field typed_field_of(ig_dtype dtype) {
    switch (dtype) {
    case IG_FLOAT32:
    case IG_COMPLEX64: return (typed_field){IG_TENSOR_FLOATS, IG_WIRE_FIXED32, IG_UINT32};
    case IG_FLOAT64:
    case IG_COMPLEX128: return (typed_field){IG_TENSOR_DOUBLES, IG_WIRE_FIXED64, IG_UINT64};
    case IG_INT64: return (typed_field){IG_TENSOR_INT64S, IG_WIRE_VARINT, dtype};
    case IG_UINT32:
    case IG_UINT64: return (typed_field){IG_TENSOR_UINT64S, IG_WIRE_VARINT, dtype};
    default:
        return (typed_field){IG_TENSOR_INT32S, IG_WIRE_VARINT,
                             ig_dtype_bits(dtype) <= 4 ? IG_UINT8 : dtype};
    }
}

static ig_status read_typed_data(ig_arena *arena, ig_bytes proto, const ig_tensor *shape,
                                 ig_bytes *data) {
    typed_field field = typed_field_of(shape->dtype);
    size_t size = ig_tensor_bytes(shape);
    if (field.type != IG_WIRE_VARINT && ig_count_fields(proto, field.number) == 1) {
        *data = ig_bytes_field(proto, field.number);
        if (data->size == size) return IG_OK;
    }
    int64_t count =
        ig_ceil_div(ig_count(shape) * ig_dtype_bits(shape->dtype), ig_dtype_bits(field.unit));
    ig_scalars scalar = ig_scalars_of(proto, field.number, field.type);
    IG_TRY(expect_amount(shape, ig_count_scalars(scalar), (size_t)count, "values"));
    ig_tensor *units = ig_new_tensor(arena, field.unit, 1, &count);
    for (int64_t i = 0; ig_next_scalar(&scalar); i++)
        ig_put_bits(units, i, field.unit == IG_BOOL ? scalar.value != 0 : scalar.value);
    *data = (ig_bytes){units->data, size};
    return IG_OK;
}

ig_status ig_read_tensor_data(ig_arena *arena, ig_bytes proto, const ig_tensor *shape,
                              ig_bytes *data) {
    if (shape->dtype == IG_STRING) return read_strings(arena, proto, shape, data);
    *data = ig_bytes_field(proto, IG_TENSOR_RAW);
    if (!data->size) return read_typed_data(arena, proto, shape, data);
    return expect_amount(shape, data->size, ig_tensor_bytes(shape), "bytes");
}

bool ig_is_external(ig_bytes proto) {
    return ig_int_field(proto, IG_TENSOR_LOCATION) == IG_LOCATION_EXTERNAL;
}

ig_bytes ig_external_entry(ig_bytes proto, const char *key) {
    ig_bytes value = {0};
    for (ig_field entry = ig_fields(proto, IG_TENSOR_EXTERNAL); ig_next_field(&entry);)
        if (ig_bytes_are(ig_bytes_field(entry.bytes, IG_ENTRY_KEY), key))
            value = ig_bytes_field(entry.bytes, IG_ENTRY_VALUE);
    return value;
}

bool ig_find_blob(ig_bytes proto, const ig_blobs *blobs, uint64_t *index) {
    return ig_is_external(proto) && ig_parse_size(ig_external_entry(proto, BLOB_KEY), index) &&
           *index < blobs->count;
}

void ig_write_blob_reference(ig_writer *writer, size_t index) {
    size_t entry = ig_begin_message(writer, IG_TENSOR_EXTERNAL);
    ig_write_text(writer, IG_ENTRY_KEY, BLOB_KEY);
    ig_write_decimal(writer, IG_ENTRY_VALUE, index);
    ig_end_message(writer, entry);
    ig_write_int(writer, IG_TENSOR_LOCATION, IG_LOCATION_EXTERNAL);
}

static ig_status read_blob(ig_bytes proto, const ig_blobs *blobs, const ig_tensor *shape,
                           ig_bytes *data) {
    if (!blobs || shape->dtype == IG_STRING) return IG_INVALID("it may not have external data");
    if (!ig_external_entry(proto, BLOB_KEY).data) return IG_OK;
    uint64_t index;
    if (!ig_find_blob(proto, blobs, &index))
        return IG_INVALID("it names a blob that does not exist");
    *data = blobs->items[index];
    if (!data->size && ig_count(shape)) return IG_INVALID("its data is missing");
    return expect_amount(shape, data->size, ig_tensor_bytes(shape), "bytes");
}

/* Kernels rely on a bool being 0 or 1, and some exporters write 255 for true. */
static void normalise_bools(ig_arena *arena, ig_tensor *tensor) {
    const uint8_t *bytes = tensor->data;
    size_t count = ig_tensor_bytes(tensor);
    uint8_t seen = 0;
    for (size_t i = 0; i < count; i++) seen |= bytes[i];
    if (seen <= 1) return;
    uint8_t *flags = ig_alloc_data(arena, count);
    for (size_t i = 0; i < count; i++) flags[i] = bytes[i] != 0;
    tensor->data = flags;
}

ig_status ig_read_tensor(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs,
                         const ig_tensor **tensor) {
    ig_tensor *read = IG_NEW(arena, ig_tensor, 1);
    IG_TRY(ig_read_tensor_shape(proto, read));
    ig_bytes data = {0};
    if (ig_is_external(proto)) {
        IG_TRY(read_blob(proto, blobs, read, &data));
    } else {
        IG_TRY(ig_read_tensor_data(arena, proto, read, &data));
        data.data = memcpy(ig_alloc_data(arena, data.size), data.data, data.size);
    }
    read->data = (void *)data.data;
    if (read->dtype == IG_BOOL && read->data) normalise_bools(arena, read);
    *tensor = read;
    return IG_OK;
}

/* Indices are either one offset for each value, or a row of coordinates for each. */
static ig_status sparse_offset(const ig_tensor *dense, const ig_tensor *indices, int64_t item,
                               int64_t *offset) {
    int64_t total = ig_count(dense);
    int rank = indices->rank == 1 ? 1 : dense->rank;
    const int64_t *dims = indices->rank == 1 ? &total : dense->dim;
    *offset = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t index = ig_get_int(indices, item * rank + axis);
        if (index < 0 || index >= dims[axis])
            return IG_INVALID("sparse index %" PRId64 " is outside the shape %s", index,
                              IG_SHAPE_TEXT(dense));
        *offset = *offset * dims[axis] + index;
    }
    return IG_OK;
}

static ig_status scatter_sparse(ig_tensor *dense, const ig_tensor *values,
                                const ig_tensor *indices) {
    int64_t count = ig_count(values);
    bool shaped = indices->rank == 1 || (indices->rank == 2 && indices->dim[1] == dense->rank);
    if (!shaped || indices->dim[0] != count || !ig_dtype_in(indices->dtype, IG_INTEGERS))
        return IG_INVALID("sparse indices %s%s do not suit %" PRId64 " values in the shape %s",
                          ig_dtype_name(indices->dtype), IG_SHAPE_TEXT(indices), count,
                          IG_SHAPE_TEXT(dense));
    for (int64_t i = 0; i < count; i++) {
        int64_t offset;
        IG_TRY(sparse_offset(dense, indices, i, &offset));
        ig_copy_elements(dense, offset, values, i, 1);
    }
    return IG_OK;
}

ig_status ig_read_sparse_shape(ig_bytes proto, ig_tensor *shape) {
    IG_TRY(ig_read_tensor_shape(ig_bytes_field(proto, IG_SPARSE_VALUES), shape));
    return read_dims(proto, IG_SPARSE_DIMS, shape->dtype, shape);
}

ig_status ig_read_sparse_tensor(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs,
                                const ig_tensor **tensor) {
    const ig_tensor *values = NULL, *indices = NULL;
    ig_tensor shape = {0};
    IG_TRY(ig_read_tensor(arena, ig_bytes_field(proto, IG_SPARSE_VALUES), blobs, &values));
    IG_TRY(ig_read_sparse_shape(proto, &shape));
    ig_tensor *dense = ig_new_tensor(arena, shape.dtype, shape.rank, shape.dim);
    *tensor = dense;
    if (!ig_count(values)) return IG_OK;
    IG_TRY(ig_read_tensor(arena, ig_bytes_field(proto, IG_SPARSE_INDICES), blobs, &indices));
    return scatter_sparse(dense, values, indices);
}

static ig_status read_sequence(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs,
                               ig_tensor *sequence) {
    if (ig_has_field(proto, IG_HOLDER_SEQUENCE))
        return ig_fail(IG_UNSUPPORTED, "sequences of sequences are not supported");
    size_t count = ig_count_fields(proto, IG_HOLDER_TENSOR);
    const ig_tensor **items = IG_NEW(arena, const ig_tensor *, count);
    ig_field item = ig_fields(proto, IG_HOLDER_TENSOR);
    for (size_t i = 0; ig_next_field(&item); i++) {
        IG_TRY(ig_where(ig_read_tensor(arena, item.bytes, blobs, &items[i]), "item %zu", i));
        if (items[i]->dtype != items[0]->dtype)
            return IG_INVALID("item %zu is %s, but the first is %s", i,
                              ig_dtype_name(items[i]->dtype), ig_dtype_name(items[0]->dtype));
    }
    *sequence = (ig_tensor){.kind = IG_SEQUENCE,
                            .dtype = count ? items[0]->dtype : IG_UNDEFINED,
                            .rank = 1,
                            .dim = {(int64_t)count},
                            .data = (void *)items};
    return IG_OK;
}

ig_status ig_read_optional(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs,
                           ig_tensor **value) {
    *value = IG_NEW(arena, ig_tensor, 1);
    (*value)->kind = IG_NONE;
    if (ig_has_field(proto, IG_HOLDER_SEQUENCE))
        return read_sequence(arena, ig_bytes_field(proto, IG_HOLDER_SEQUENCE), blobs, *value);
    if (!ig_has_field(proto, IG_HOLDER_TENSOR)) return IG_OK;
    const ig_tensor *tensor = NULL;
    IG_TRY(ig_read_tensor(arena, ig_bytes_field(proto, IG_HOLDER_TENSOR), blobs, &tensor));
    **value = *tensor;
    return IG_OK;
}

ig_status ig_onnx_read_value(ig_arena *arena, ig_bytes file, ig_kind kind, bool optional,
                             const char **name, const ig_tensor **value) {
    bool plain = kind == IG_TENSOR && !optional;
    IG_TRY(ig_check_message(file, plain ? IG_TENSOR_PROTO : IG_HOLDER_PROTO));
    *name = ig_text_field(arena, file, plain ? IG_TENSOR_NAME : IG_HOLDER_NAME);
    if (plain) return ig_read_tensor(arena, file, NULL, value);
    ig_tensor *held = IG_NEW(arena, ig_tensor, 1);
    IG_TRY(optional ? ig_read_optional(arena, file, NULL, &held)
                    : read_sequence(arena, file, NULL, held));
    *value = held;
    return IG_OK;
}

ig_bytes ig_sparse_name(ig_bytes sparse_tensor) {
    return ig_bytes_field(ig_bytes_field(sparse_tensor, IG_SPARSE_VALUES), IG_TENSOR_NAME);
}
