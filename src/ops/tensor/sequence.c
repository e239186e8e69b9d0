/* Sequences. A sequence is a list of pointers to tensors that never change, so
 * sequences share their items, and a tensor is copied only on its way in or out. */
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

#include <string.h>

/* ---- Making and editing sequences ---- */

static ig_status sequence_shape(const ig_shape_call *s) {
    s->out[0].type.kind = IG_SEQUENCE;
    return IG_OK;
}

static ig_status read_dtype(const ig_node *node, ig_dtype *dtype) {
    int64_t number = ig_attr_int(node, "dtype");
    if (number <= IG_UNDEFINED || number >= IG_DTYPE_COUNT)
        return IG_INVALID("dtype is %" PRId64 ", which names no type", number);
    *dtype = (ig_dtype)number;
    return IG_OK;
}

static ig_status empty_shape(const ig_shape_call *s) {
    IG_TRY(read_dtype(s->node, &s->out[0].type.dtype));
    return sequence_shape(s);
}

static ig_status empty_reference(const ig_call *c) {
    ig_dtype dtype = IG_UNDEFINED;
    IG_TRY(read_dtype(c->node, &dtype));
    return ig_allocate_sequence(c, 0, dtype, 0);
}

static ig_status construct_reference(const ig_call *c) {
    IG_TRY(ig_allocate_sequence(c, 0, c->in[0]->dtype, c->in_count));
    for (int i = 0; i < c->in_count; i++)
        ig_items(c->out[0])[i] = ig_clone_tensor(c->lasting, c->in[i]);
    return IG_OK;
}

/* Reads a position in in[0], from -length to `last`. One left out is `last`. */
static ig_status read_position(const ig_call *c, int input, int64_t last, int64_t *position) {
    int64_t length = c->in[0]->dim[0];
    *position = last;
    if (c->in[input])
        IG_TRY(ig_scalar_value(c->in[input], "input position", IG_INDEX_TYPES, position));
    if (*position < -length || *position > last)
        return IG_INVALID("position %" PRId64 " is out of range for a sequence of %" PRId64
                          " tensors",
                          *position, length);
    if (*position < 0) *position += length;
    return IG_OK;
}

/* Makes out[0] from in[0], with `removed` items at `position` replaced by a gap of `added`. */
static ig_status splice(const ig_call *c, int64_t position, int removed, int added) {
    const ig_tensor *input = c->in[0];
    int64_t tail = input->dim[0] - position - removed;
    IG_TRY(ig_allocate_sequence(c, 0, input->dtype, position + added + tail));
    const ig_tensor **from = ig_items(input), **to = ig_items(c->out[0]);
    if (position) memcpy(to, from, (size_t)position * sizeof *to);
    if (tail) memcpy(to + position + added, from + position + removed, (size_t)tail * sizeof *to);
    return IG_OK;
}

static ig_status insert_reference(const ig_call *c) {
    int64_t position;
    IG_TRY(ig_expect_value(c->in[1], "input tensor", IG_TENSOR, IG_ONLY(c->in[0]->dtype)));
    IG_TRY(read_position(c, 2, c->in[0]->dim[0], &position));
    IG_TRY(splice(c, position, 0, 1));
    ig_items(c->out[0])[position] = ig_clone_tensor(c->lasting, c->in[1]);
    return IG_OK;
}

static ig_status erase_reference(const ig_call *c) {
    int64_t position;
    IG_TRY(read_position(c, 1, c->in[0]->dim[0] - 1, &position));
    return splice(c, position, 1, 0);
}

/* The size along the axis of the part that a SplitToSequence puts at `position`. */
static ig_dim part_size(const ig_shape_call *s, const ig_fact *split, ig_dim total,
                        ig_dim position) {
    const ig_dim *sizes = ig_elements_of(s->arena, split);
    if (!sizes || !ig_dim_is_const(position)) return IG_DIM_UNKNOWN;
    if (split->type.rank == 0) {
        if (position.value < 0) return IG_DIM_UNKNOWN;
        ig_dim left = ig_dim_sub(total, ig_dim_mul(position, *sizes));
        return ig_dim_min(*sizes, ig_dim_max(left, ig_dim_of(0)));
    }
    int64_t count = ig_type_count(&split->type).value;
    int64_t index = position.value < 0 ? position.value + count : position.value;
    return index >= 0 && index < count && !ig_dim_at_most(sizes[index], -1) ? sizes[index]
                                                                            : IG_DIM_UNKNOWN;
}

/* A sequence's type says nothing of its items' shapes. But PyTorch writes split and unbind as a
 * SplitToSequence that SequenceAt reads, and there the shape can be told from the tensor's. */
static ig_status at_shape(const ig_shape_call *s) {
    const ig_node *source = s->node->in[0]->producer;
    if (!ig_is_op(source, "SplitToSequence")) return IG_OK;
    const ig_type *whole = &source->in[0]->fact.type;
    if (whole->rank == IG_UNKNOWN_RANK) return IG_OK;
    int axis;
    ig_dim position;
    IG_TRY(ig_read_axis_attr(source, whole->rank, &axis));
    IG_TRY(ig_read_single(s->in[1], "input position", INT64_MIN, &position));
    const ig_value *split = ig_input(source, 1);
    ig_type *part = &s->out[0].type;
    *part = ig_tensor_type(whole->dtype, whole->rank, whole->dim);
    part->dim[axis] = split ? part_size(s, &split->fact, whole->dim[axis], position) : ig_dim_of(1);
    if (!split && !ig_attr_int(source, "keepdims")) ig_remove_dim(part, axis);
    return IG_OK;
}

static ig_status at_reference(const ig_call *c) {
    int64_t position;
    IG_TRY(read_position(c, 1, c->in[0]->dim[0] - 1, &position));
    return ig_emit_copy(c, 0, ig_items(c->in[0])[position]);
}

static ig_status length_shape(const ig_shape_call *s) {
    s->out[0].type = ig_tensor_type(IG_INT64, 0, NULL);
    return IG_OK;
}

static ig_status length_reference(const ig_call *c) {
    ig_put_int(c->out[0], 0, c->in[0]->dim[0]);
    return IG_OK;
}

/* ---- Between tensors and sequences ---- */

/* The sizes are listed in a vector, or all `each` but for the last. */
static ig_status count_parts(const ig_tensor *split, int64_t total, int64_t *each, int64_t *count) {
    *each = 1;
    if (split && split->rank > 1)
        return IG_INVALID("input split has rank %d, expected 0 or 1", split->rank);
    if (!split || split->rank == 0) {
        if (split) *each = ig_get_int(split, 0);
        if (*each < 1) return IG_INVALID("input split is %" PRId64 ", expected 1 or more", *each);
        *count = ig_ceil_div(total, *each);
        return IG_OK;
    }
    ig_dim sum = ig_dim_of(0);
    *count = split->dim[0];
    for (int64_t i = 0; i < *count; i++) {
        ig_dim size = ig_dim_of(ig_get_int(split, i));
        IG_TRY(ig_expect_size(size, "an entry of split"));
        sum = ig_dim_add(sum, size);
    }
    return ig_expect_dim(&sum, ig_dim_of(total), "the sum of split");
}

static ig_status split_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0], *split = c->in[1];
    int axis;
    int64_t each, count = 0, start = 0;
    IG_TRY(ig_read_axis_attr(c->node, input->rank, &axis));
    IG_TRY(count_parts(split, input->dim[axis], &each, &count));
    IG_TRY(ig_allocate_sequence(c, 0, input->dtype, count));
    bool keeps_axis = split || ig_attr_int(c->node, "keepdims");
    for (int64_t i = 0; i < count; i++) {
        int64_t size =
            split && split->rank ? ig_get_int(split, i) : ig_min(each, input->dim[axis] - start);
        int64_t dims[IG_MAX_RANK];
        int rank = 0;
        for (int d = 0; d < input->rank; d++)
            if (d != axis || keeps_axis) dims[rank++] = d == axis ? size : input->dim[d];
        ig_tensor *part = ig_new_tensor(c->lasting, input->dtype, rank, dims);
        ig_take_part(part, input, axis, start);
        ig_items(c->out[0])[i] = part;
        start += size;
    }
    return IG_OK;
}

static ig_status item_type(const ig_call *c, int64_t index, ig_type *type, int *axis) {
    bool stacks = ig_attr_int(c->node, "new_axis");
    *type = ig_type_of(ig_items(c->in[0])[index]);
    IG_TRY(ig_read_axis_attr(c->node, type->rank + stacks, axis));
    return stacks ? ig_insert_dim(type, *axis, ig_dim_of(1)) : IG_OK;
}

/* The element type is the sequence's, which is all that is known. */
static ig_status concat_shape(const ig_shape_call *s) {
    s->out[0].type.kind = IG_TENSOR;
    return IG_OK;
}

static ig_status concat_reference(const ig_call *c) {
    int64_t count = c->in[0]->dim[0], start = 0;
    if (!count) return IG_INVALID("the sequence is empty, expected a tensor or more");
    ig_type whole, part;
    int axis;
    IG_TRY(item_type(c, 0, &whole, &axis));
    for (int64_t i = 1; i < count; i++) {
        IG_TRY(item_type(c, i, &part, &axis));
        IG_TRY(ig_append_shape(&whole, &part, axis));
    }
    ig_tensor layout;
    ig_type_is_static(&whole, &layout);
    IG_TRY(ig_allocate(c, 0, &layout));
    for (int64_t i = 0; i < count; i++) {
        const ig_tensor *item = ig_items(c->in[0])[i];
        ig_put_part(c->out[0], axis, start, item);
        start += item->rank < layout.rank ? 1 : item->dim[axis];
    }
    return IG_OK;
}

const ig_op ig_sequence_ops[] = {
    {.name = "SequenceEmpty",
     .since = 11,
     .inputs = "",
     .attrs = IG_ATTRS(IG_INT("dtype", IG_FLOAT32)),
     .flags = IG_OP_DYNAMIC,
     .shape = empty_shape,
     .reference = empty_reference},
    {.name = "SequenceConstruct",
     .since = 11,
     .inputs = "T+",
     .T = IG_ALL_TYPES,
     .flags = IG_OP_DYNAMIC,
     .shape = sequence_shape,
     .reference = construct_reference},
    {.name = "SequenceInsert",
     .since = 11,
     .inputs = "q t i?",
     .flags = IG_OP_DYNAMIC,
     .shape = sequence_shape,
     .reference = insert_reference},
    {.name = "SequenceErase",
     .since = 11,
     .inputs = "q i?",
     .flags = IG_OP_DYNAMIC,
     .shape = sequence_shape,
     .reference = erase_reference},
    {.name = "SequenceAt",
     .since = 11,
     .inputs = "q i",
     .flags = IG_OP_DYNAMIC,
     .shape = at_shape,
     .reference = at_reference},
    {.name = "SequenceLength",
     .since = 11,
     .inputs = "q",
     .flags = IG_OP_ANY_RANK,
     .shape = length_shape,
     .reference = length_reference},
    {.name = "SplitToSequence",
     .since = 11,
     .inputs = "t i?",
     .attrs = IG_ATTRS(IG_INT("axis", 0), IG_INT("keepdims", 1)),
     .flags = IG_OP_DYNAMIC,
     .shape = sequence_shape,
     .reference = split_reference},
    {.name = "ConcatFromSequence",
     .since = 11,
     .inputs = "q",
     .attrs = IG_ATTRS(IG_REQUIRED("axis", IG_ATTR_INT), IG_INT("new_axis", 0)),
     .flags = IG_OP_DYNAMIC,
     .shape = concat_shape,
     .reference = concat_reference},
    {0},
};
