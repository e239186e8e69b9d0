/* Shapes, sizes and copies of whole tensors. */
#include "base/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

ig_kind ig_tensor_kind(const ig_tensor *tensor) {
    return tensor->kind;
}

ig_dtype ig_tensor_dtype(const ig_tensor *tensor) {
    return tensor->dtype;
}

int ig_tensor_rank(const ig_tensor *tensor) {
    return tensor->rank;
}

const int64_t *ig_tensor_dims(const ig_tensor *tensor) {
    return tensor->dim;
}

const void *ig_tensor_data(const ig_tensor *tensor) {
    return tensor->data;
}

const ig_tensor *ig_tensor_item(const ig_tensor *sequence, size_t index) {
    if (sequence->kind != IG_SEQUENCE || !sequence->data) return NULL;
    return index < (size_t)sequence->dim[0] ? ig_items(sequence)[index] : NULL;
}

size_t ig_tensor_bytes(const ig_tensor *tensor) {
    if (tensor->kind == IG_NONE) return 0;
    return (size_t)ig_ceil_div(ig_count(tensor) * ig_element_bits(tensor), 8);
}

int ig_element_bits(const ig_tensor *t) {
    return t->kind == IG_SEQUENCE ? 8 * (int)sizeof(ig_tensor *) : ig_dtype_bits(t->dtype);
}

size_t ig_dtype_alignment(ig_dtype dtype) {
    return (size_t)ig_min(ig_max(ig_dtype_bits(dtype) / 8, 1), 8);
}

ig_shape_text ig_dims_text(int rank, const int64_t *dims) {
    ig_shape_text shape = {"["};
    size_t length = 1;
    for (int i = 0; i < rank && i < IG_MAX_RANK; i++)
        length += (size_t)snprintf(shape.text + length, sizeof shape.text - length, "%s%" PRId64,
                                   i ? "," : "", dims[i]);
    shape.text[length] = ']';
    return shape;
}

ig_status ig_check_dims(int rank, const int64_t *dims) {
    if (rank < 0 || rank > IG_MAX_RANK)
        return ig_fail(IG_UNSUPPORTED, "rank is %d, and the limit is %d", rank, IG_MAX_RANK);
    /* Zeros are skipped, so that no product of some of the dimensions can overflow either. */
    int64_t count = 1;
    for (int i = 0; i < rank; i++) {
        if (dims[i] < 0)
            return ig_fail(IG_BAD_MODEL, "shape %s has a negative dimension",
                           ig_dims_text(rank, dims).text);
        count = ig_saturating_mul(count, ig_max(dims[i], 1));
    }
    if (count <= IG_MAX_ELEMENTS) return IG_OK;
    return ig_fail(IG_BAD_MODEL, "shape %s is past the limit of 2^48 elements",
                   ig_dims_text(rank, dims).text);
}

ig_tensor ig_tensor_of(ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor t = {.dtype = dtype, .rank = rank};
    for (int i = 0; i < rank; i++) t.dim[i] = dims[i];
    return t;
}

ig_tensor *ig_new_tensor(ig_arena *arena, ig_dtype dtype, int rank, const int64_t *dims) {
    ig_tensor *t = IG_NEW(arena, ig_tensor, 1);
    *t = ig_tensor_of(dtype, rank, dims);
    t->data = ig_alloc_data(arena, ig_tensor_bytes(t));
    ig_zero_tensor(t);
    return t;
}

ig_tensor *ig_clone_tensor(ig_arena *arena, const ig_tensor *tensor) {
    ig_tensor *copy = ig_duplicate(arena, tensor, sizeof *tensor);
    copy->row_stride = 0;
    copy->data = ig_alloc_data(arena, ig_tensor_bytes(copy));
    ig_copy_tensor(copy, tensor);
    if (copy->kind == IG_SEQUENCE) {
        const ig_tensor **items = ig_items(copy);
        for (int64_t i = 0; i < copy->dim[0]; i++) items[i] = ig_clone_tensor(arena, items[i]);
    } else if (copy->kind == IG_TENSOR && copy->dtype == IG_STRING) {
        ig_string *strings = copy->data;
        for (int64_t i = 0, count = ig_count(copy); i < count; i++)
            strings[i].data = ig_text(arena, strings[i].data, strings[i].size);
    }
    return copy;
}

ig_tensor ig_real_view(const ig_tensor *tensor) {
    if (!ig_dtype_in(tensor->dtype, IG_COMPLEXES)) return *tensor;
    return (ig_tensor){.dtype = tensor->dtype == IG_COMPLEX64 ? IG_FLOAT32 : IG_FLOAT64,
                       .rank = 1,
                       .dim = {2 * ig_count(tensor)},
                       .data = tensor->data};
}

const ig_tensor *ig_aligned_tensor(ig_arena *arena, const ig_tensor *tensor) {
    bool aligned = (uintptr_t)tensor->data % ig_dtype_alignment(tensor->dtype) == 0;
    return aligned ? tensor : ig_clone_tensor(arena, tensor);
}

bool ig_same_layout(const ig_tensor *a, const ig_tensor *b) {
    if (a->kind != b->kind || a->dtype != b->dtype || a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dim[i] != b->dim[i]) return false;
    return true;
}

void ig_strides(const ig_tensor *t, int64_t *strides) {
    int64_t stride = 1;
    for (int i = t->rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride = i == t->rank - 1 ? ig_row_stride(t) : stride * t->dim[i];
    }
}

void ig_broadcast_strides(const ig_tensor *t, int rank, int64_t *strides) {
    int added = rank - t->rank;
    ig_strides(t, strides + added);
    for (int i = 0; i < rank; i++)
        if (i < added || t->dim[i - added] == 1) strides[i] = 0;
}

bool ig_next_index(int rank, const int64_t *dims, int64_t *index) {
    for (int i = rank - 1; i >= 0; i--) {
        if (++index[i] < dims[i]) return true;
        index[i] = 0;
    }
    return false;
}

int64_t ig_offset(int rank, const int64_t *index, const int64_t *strides) {
    int64_t offset = 0;
    for (int i = 0; i < rank; i++) offset += index[i] * strides[i];
    return offset;
}

void ig_copy_tensor(ig_tensor *to, const ig_tensor *from) {
    size_t bytes = ig_tensor_bytes(from);
    if (!bytes) return;
    if (!to->row_stride && !from->row_stride) {
        memcpy(to->data, from->data, bytes);
        return;
    }
    int64_t columns = from->dim[from->rank - 1], rows = ig_count(from) / columns;
    for (int64_t row = 0; row < rows; row++)
        ig_copy_elements(to, row * ig_row_stride(to), from, row * ig_row_stride(from), columns);
}

void ig_zero_tensor(ig_tensor *t) {
    if (t->kind == IG_TENSOR && t->dtype == IG_STRING) {
        ig_string *strings = t->data;
        for (int64_t i = 0, count = ig_count(t); i < count; i++) strings[i] = (ig_string){"", 0};
    } else if (ig_tensor_bytes(t)) {
        memset(t->data, 0, ig_tensor_bytes(t));
    }
}
