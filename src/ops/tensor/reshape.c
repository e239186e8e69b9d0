/* Operators that give the same bytes another shape, and those that report a shape. */
#include "ops/tensor/rules.h"

#include <string.h>

static ig_status view_reference(const ig_call *c) {
    size_t size = ig_tensor_bytes(c->out[0]);
    if (size) memcpy(c->out[0]->data, c->in[0]->data, size);
    return IG_OK;
}

static ig_status identity_shape(const ig_shape_call *s) {
    s->out[0].type = s->in[0]->type;
    return IG_OK;
}

/* ---- Reshape ---- */

/* A symbolic entry of the target is the size itself unless it comes to -1, or to a 0 that copies
 * a dimension which is not 0 too. */
static ig_dim symbolic_target(const ig_shape_call *s, int axis, ig_dim entry) {
    const ig_type *input = &s->in[0]->type;
    bool zero_is_zero = ig_attr_int(s->node, "allowzero");
    if (axis < input->rank) {
        ig_dim own = input->dim[axis];
        if (ig_dim_same(own, entry)) return entry;
        zero_is_zero |= ig_dim_same(ig_dim_mul(ig_dim_div(own, entry), entry), own);
    }
    return ig_assume_at_least(s->symbols, entry, zero_is_zero ? 0 : 1) ? entry : IG_DIM_UNKNOWN;
}

/* An entry of -1 gives an unknown size. */
static ig_status target_size(const ig_shape_call *s, int axis, ig_dim entry, ig_dim *size) {
    const ig_type *input = &s->in[0]->type;
    *size = IG_DIM_UNKNOWN;
    if (!ig_dim_is_const(entry)) {
        *size = symbolic_target(s, axis, entry);
    } else if (entry.value < -1) {
        return IG_INVALID("shape has the entry %" PRId64 ", expected -1 or more", entry.value);
    } else if (entry.value == 0 && !ig_attr_int(s->node, "allowzero")) {
        if (input->rank == IG_UNKNOWN_RANK) return IG_OK;
        if (axis >= input->rank)
            return IG_INVALID("shape copies dimension %d of an input of rank %d", axis,
                              input->rank);
        *size = input->dim[axis];
    } else if (entry.value != -1) {
        *size = entry;
    }
    return IG_OK;
}

static ig_dim product_without_zeros(const ig_type *type) {
    ig_dim product = ig_dim_of(1);
    for (int i = 0; i < type->rank; i++)
        if (!ig_dim_is(type->dim[i], 0)) product = ig_dim_mul(product, type->dim[i]);
    return product;
}

/* The size that -1 stands for. Zeros cancel as symbols do, so that an empty batch gets the shape
 * that the build foresaw: [0,2,3] reshaped to [0,-1] is [0,6]. A copied axis cancels only itself,
 * so [0,0,3] becomes [0,0]. */
static ig_dim remaining_size(const ig_shape_call *s, const ig_dim_list *target, int axis) {
    ig_type input = s->in[0]->type, output = s->out[0].type;
    bool zero_copies = !ig_attr_int(s->node, "allowzero");
    for (int i = 0; zero_copies && i < input.rank && i < output.rank; i++)
        if (ig_dim_is(target->items[i], 0)) input.dim[i] = output.dim[i] = ig_dim_of(1);
    ig_remove_dim(&output, axis);
    ig_dim others = ig_type_count(&output);
    if (!ig_dim_is(others, 0) || input.rank == IG_UNKNOWN_RANK)
        return ig_dim_div(ig_type_count(&input), others);
    return ig_dim_div(product_without_zeros(&input), product_without_zeros(&output));
}

static ig_status refuse_reshape(const ig_shape_call *s, const ig_dim_list *target) {
    ig_type wanted = ig_tensor_type(s->in[0]->type.dtype, target->count, target->items);
    const char *from = ig_type_text(s->arena, &s->in[0]->type);
    return IG_INVALID("cannot reshape %s to %s", from, ig_type_text(s->arena, &wanted));
}

static ig_status reshape_shape(const ig_shape_call *s) {
    const ig_type *input = &s->in[0]->type;
    ig_type *output = &s->out[0].type;
    ig_dim_list target;
    IG_TRY(ig_read_dim_list(s->in[1], "input shape", &target));
    if (target.count < 0) return IG_OK;
    output->rank = target.count;
    int inferred = -1;
    for (int i = 0; i < target.count; i++) {
        IG_TRY(target_size(s, i, target.items[i], &output->dim[i]));
        if (!ig_dim_is(target.items[i], -1)) continue;
        if (inferred >= 0) return IG_INVALID("shape has more than one entry of -1");
        inferred = i;
    }
    if (inferred >= 0) output->dim[inferred] = remaining_size(s, &target, inferred);
    ig_dim before = ig_type_count(input), after = ig_type_count(output);
    return ig_dim_differs(before, after) ? refuse_reshape(s, &target) : IG_OK;
}

/* ---- Flatten, Squeeze and Unsqueeze ---- */

static ig_status flatten_shape(const ig_shape_call *s) {
    const ig_type *input = &s->in[0]->type;
    ig_type *output = &s->out[0].type;
    ig_set_unknown_dims(output, 2);
    if (input->rank == IG_UNKNOWN_RANK) return IG_OK;
    int axis = input->rank;
    if (ig_attr_int(s->node, "axis") != axis) IG_TRY(ig_read_axis_attr(s->node, axis, &axis));
    output->dim[0] = ig_dim_product(input->dim, axis);
    output->dim[1] = ig_dim_product(input->dim + axis, input->rank - axis);
    return IG_OK;
}

static void squeeze_all(const ig_shape_call *s) {
    ig_type type = s->in[0]->type;
    for (int i = type.rank - 1; i >= 0; i--) {
        if (ig_dim_is(type.dim[i], 1))
            ig_remove_dim(&type, i);
        else if (!ig_dim_is_const(type.dim[i]) && !ig_dim_at_least(type.dim[i], 2))
            return;
    }
    s->out[0].type = type;
}

static ig_status squeeze_shape(const ig_shape_call *s) {
    if (!s->in[1]) {
        squeeze_all(s);
        return IG_OK;
    }
    ig_type type = s->in[0]->type;
    ig_axis_list axes;
    IG_TRY(ig_read_axis_list(s->in[1], type.rank, &axes));
    if (axes.count < 0) return IG_OK;
    for (int i = type.rank - 1; i >= 0; i--) {
        if (!axes.has[i]) continue;
        if (ig_dim_differs(type.dim[i], ig_dim_of(1)))
            return IG_INVALID("axis %d has size %" PRId64 ", expected 1", i, type.dim[i].value);
        ig_remove_dim(&type, i);
    }
    s->out[0].type = type;
    return IG_OK;
}

static ig_status unsqueeze_shape(const ig_shape_call *s) {
    const ig_type *input = &s->in[0]->type;
    ig_type *output = &s->out[0].type;
    ig_dim_list added;
    IG_TRY(ig_read_dim_list(s->in[1], "input axes", &added));
    if (added.count < 0) return IG_OK;
    IG_TRY(ig_expect_output_rank(input->rank + added.count));
    ig_set_unknown_dims(output, input->rank + added.count);
    ig_axis_list axes;
    IG_TRY(ig_read_axis_list(s->in[1], output->rank, &axes));
    if (axes.count < 0) return IG_OK;
    for (int i = 0, next = 0; i < output->rank; i++)
        output->dim[i] = axes.has[i] ? ig_dim_of(1) : input->dim[next++];
    return IG_OK;
}

/* ---- Shape and Size ---- */

static int clamp_axis(int64_t axis, int rank) {
    return (int)ig_min(ig_max(axis < 0 ? axis + rank : axis, 0), rank);
}

static int first_reported(const ig_node *node, int rank) {
    return clamp_axis(ig_attr_int(node, "start"), rank);
}

static ig_status shape_shape(const ig_shape_call *s) {
    int rank = s->in[0]->type.rank;
    ig_dim count = IG_DIM_UNKNOWN;
    if (rank != IG_UNKNOWN_RANK) {
        int end = clamp_axis(ig_attr_int(s->node, "end"), rank);
        count = ig_dim_of(ig_max(end - first_reported(s->node, rank), 0));
    }
    s->out[0].type = ig_tensor_type(IG_INT64, 1, &count);
    return IG_OK;
}

static void shape_elements(const ig_shape_call *s) {
    const ig_type *input = &s->in[0]->type;
    size_t count = (size_t)s->out[0].type.dim[0].value;
    s->out[0].elements = ig_duplicate(s->arena, input->dim + first_reported(s->node, input->rank),
                                      count * sizeof(ig_dim));
}

static ig_status shape_reference(const ig_call *c) {
    int first = first_reported(c->node, c->in[0]->rank);
    for (int i = 0; i < c->out[0]->dim[0]; i++) ig_put_int(c->out[0], i, c->in[0]->dim[first + i]);
    return IG_OK;
}

static ig_status size_shape(const ig_shape_call *s) {
    s->out[0].type = ig_tensor_type(IG_INT64, 0, NULL);
    return IG_OK;
}

static void size_elements(const ig_shape_call *s) {
    ig_dim count = ig_type_count(&s->in[0]->type);
    s->out[0].elements = ig_duplicate(s->arena, &count, sizeof count);
}

static ig_status size_reference(const ig_call *c) {
    ig_put_int(c->out[0], 0, ig_count(c->in[0]));
    return IG_OK;
}

const ig_op ig_reshape_ops[] = {
    {.name = "Identity",
     .since = 1,
     .inputs = "a",
     .flags = IG_OP_VIEW | IG_OP_ANY_RANK,
     .shape = identity_shape,
     .reference = view_reference,
     .elements = ig_keep_elements},
    {.name = "Reshape",
     .since = 1,
     .inputs = "t l",
     .attrs = IG_ATTRS(IG_INT("allowzero", 0)),
     .flags = IG_OP_VIEW | IG_OP_ANY_RANK,
     .value_inputs = IG_INPUT(1),
     .shape = reshape_shape,
     .reference = view_reference,
     .elements = ig_keep_elements},
    {.name = "Flatten",
     .since = 1,
     .inputs = "t",
     .attrs = IG_ATTRS(IG_INT("axis", 1)),
     .flags = IG_OP_VIEW | IG_OP_ANY_RANK,
     .shape = flatten_shape,
     .reference = view_reference,
     .elements = ig_keep_elements},
    {.name = "Squeeze",
     .since = 1,
     .inputs = "t l?",
     .flags = IG_OP_VIEW,
     .value_inputs = IG_INPUT(1),
     .shape = squeeze_shape,
     .reference = view_reference,
     .elements = ig_keep_elements},
    {.name = "Unsqueeze",
     .since = 1,
     .inputs = "t l",
     .flags = IG_OP_VIEW,
     .value_inputs = IG_INPUT(1),
     .shape = unsqueeze_shape,
     .reference = view_reference,
     .elements = ig_keep_elements},
    {.name = "Shape",
     .since = 1,
     .inputs = "t",
     .attrs = IG_ATTRS(IG_INT("start", 0), IG_INT("end", IG_MAX_RANK)),
     .flags = IG_OP_READS_SHAPES | IG_OP_ANY_RANK,
     .shape = shape_shape,
     .reference = shape_reference,
     .elements = shape_elements},
    {.name = "Size",
     .since = 1,
     .inputs = "t",
     .flags = IG_OP_READS_SHAPES | IG_OP_ANY_RANK,
     .shape = size_shape,
     .reference = size_reference,
     .elements = size_elements},
    {0},
};
