/* Checks index tensors and turns them into offsets. */
#include "ops/tensor/indices.h"

#include "ops/tensor/rules.h"

static inline ig_status resolve_index(const ig_tensor *indices, int64_t at, int64_t size,
                                      int64_t *position) {
    int64_t index = indices->dtype == IG_INT64 ? ((const int64_t *)indices->data)[at]
                                               : ((const int32_t *)indices->data)[at];
    if (index < -size || index >= size)
        return IG_INVALID("index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                          size);
    *position = index < 0 ? index + size : index;
    return IG_OK;
}

ig_status ig_resolve_indices(const ig_tensor *indices, int64_t size, int64_t *positions) {
    for (int64_t i = 0, count = ig_count(indices); i < count; i++)
        IG_TRY(resolve_index(indices, i, size, positions + i));
    return IG_OK;
}

ig_status ig_check_indices(const ig_tensor *indices, int64_t size) {
    int64_t position;
    for (int64_t i = 0, count = ig_count(indices); i < count; i++)
        IG_TRY(resolve_index(indices, i, size, &position));
    return IG_OK;
}

ig_status ig_axis_positions(const ig_call *c, int64_t size, int64_t **positions) {
    *positions = IG_NEW(c->scratch, int64_t, ig_count(c->in[1]));
    return ig_resolve_indices(c->in[1], size, *positions);
}

ig_status ig_check_element_indices(const ig_shape_call *s) {
    const ig_type *data = &s->in[0]->type, *indices = &s->in[1]->type;
    int axis;
    IG_TRY(ig_read_axis_attr(s->node, data->rank, &axis));
    IG_TRY(ig_expect_rank(s->in[1], "input indices", data->rank, data->rank));
    for (int i = 0; i < data->rank; i++)
        if (i != axis && ig_dim_at_least(ig_dim_sub(indices->dim[i], data->dim[i]), 1))
            return IG_INVALID("indices %s are larger than data %s along axis %d",
                              ig_type_text(s->arena, indices), ig_type_text(s->arena, data), i);
    return IG_OK;
}

ig_status ig_element_addresses(const ig_call *c, ig_addresses *addresses) {
    const ig_tensor *data = c->in[0], *indices = c->in[1];
    int axis = ig_axis(ig_attr_int(c->node, "axis"), data->rank), last = data->rank - 1;
    int64_t *offsets;
    IG_TRY(ig_axis_positions(c, data->dim[axis], &offsets));
    *addresses = (ig_addresses){offsets, ig_count(indices), 1};

    int64_t strides[IG_MAX_RANK], row[IG_MAX_RANK] = {0};
    ig_strides(data, strides);
    int64_t axis_stride = strides[axis], length = indices->dim[last];
    strides[axis] = 0;
    for (int64_t first = 0; first < addresses->count; first += length) {
        int64_t start = ig_offset(last, row, strides);
        for (int64_t i = 0; i < length; i++)
            offsets[first + i] = start + i * strides[last] + offsets[first + i] * axis_stride;
        ig_next_index(last, indices->dim, row);
    }
    return IG_OK;
}

ig_status ig_check_tuple_indices(const ig_shape_call *s, int64_t batch_axes, ig_type *addressed) {
    const ig_type *data = &s->in[0]->type, *indices = &s->in[1]->type;
    IG_TRY(ig_expect_rank(s->in[0], "input data", 1, IG_MAX_RANK));
    IG_TRY(ig_expect_rank(s->in[1], "input indices", 1, IG_MAX_RANK));
    int most = (int)ig_min(data->rank, indices->rank) - 1;
    if (batch_axes < 0 || batch_axes > most)
        return IG_INVALID("batch_dims is %" PRId64 ", expected 0 to %d", batch_axes, most);
    ig_type type = *indices;
    type.dtype = data->dtype;
    ig_dim length = type.dim[--type.rank];
    for (int i = 0; i < batch_axes; i++)
        IG_TRY(ig_expect_dim(&type.dim[i], data->dim[i], "a batch dimension"));
    if (!ig_dim_is_const(length)) {
        type.rank = IG_UNKNOWN_RANK;
    } else if (length.value > data->rank - batch_axes) {
        return IG_INVALID("each index has %" PRId64 " coordinates, expected at most %" PRId64,
                          length.value, data->rank - batch_axes);
    } else {
        for (int64_t i = batch_axes + length.value; i < data->rank; i++)
            IG_TRY(ig_insert_dim(&type, type.rank, data->dim[i]));
    }
    *addressed = type;
    return IG_OK;
}

ig_status ig_tuple_addresses(const ig_call *c, int batch_axes, ig_addresses *addresses) {
    const ig_tensor *data = c->in[0], *indices = c->in[1];
    int last = indices->rank - 1, length = (int)indices->dim[last];
    int64_t count = ig_count_between(indices, 0, last);
    int64_t per_batch = ig_count_between(indices, batch_axes, last);
    int64_t *offsets = IG_NEW(c->scratch, int64_t, count);
    *addresses = (ig_addresses){offsets, count, ig_count_from(data, batch_axes + length)};
    for (int64_t first = 0, batch = 0; first < count; first += per_batch, batch++) {
        for (int64_t tuple = first; tuple < first + per_batch; tuple++) {
            int64_t slice = batch;
            for (int i = 0; i < length; i++) {
                int64_t size = data->dim[batch_axes + i], position;
                IG_TRY(resolve_index(indices, tuple * length + i, size, &position));
                slice = slice * size + position;
            }
            offsets[tuple] = slice * addresses->run;
        }
    }
    return IG_OK;
}
