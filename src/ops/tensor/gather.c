/* Gather, GatherElements and GatherND. */
#include "ops/tensor/copy.h"
#include "ops/tensor/indices.h"
#include "ops/tensor/rules.h"

static ig_status gather_shape(const ig_shape_call *s) {
    const ig_type *indices = &s->in[1]->type;
    ig_type *output = &s->out[0].type;
    *output = s->in[0]->type;
    int axis;
    IG_TRY(ig_read_axis_attr(s->node, output->rank, &axis));
    ig_remove_dim(output, axis);
    for (int i = 0; i < indices->rank; i++)
        IG_TRY(ig_insert_dim(output, axis + i, indices->dim[i]));
    return IG_OK;
}

static ig_status gather_reference(const ig_call *c) {
    const ig_tensor *data = c->in[0];
    int axis = ig_axis(ig_attr_int(c->node, "axis"), data->rank);
    int64_t *positions;
    IG_TRY(ig_axis_positions(c, data->dim[axis], &positions));
    ig_gather_positions(c->out[0], data, data->dim[axis], ig_count_from(data, axis + 1), positions,
                        ig_count(c->in[1]), c->scratch);
    return IG_OK;
}

static ig_status gather_elements_shape(const ig_shape_call *s) {
    const ig_type *indices = &s->in[1]->type;
    s->out[0].type = ig_tensor_type(s->in[0]->type.dtype, indices->rank, indices->dim);
    return ig_check_element_indices(s);
}

static ig_status gather_elements_reference(const ig_call *c) {
    ig_addresses from;
    IG_TRY(ig_element_addresses(c, &from));
    ig_gather_runs(c->out[0], 0, c->in[0], 0, from.offsets, from.count, from.run);
    return IG_OK;
}

static ig_status gather_nd_shape(const ig_shape_call *s) {
    return ig_check_tuple_indices(s, ig_attr_int(s->node, "batch_dims"), &s->out[0].type);
}

static ig_status gather_nd_reference(const ig_call *c) {
    ig_addresses from;
    IG_TRY(ig_tuple_addresses(c, (int)ig_attr_int(c->node, "batch_dims"), &from));
    ig_gather_runs(c->out[0], 0, c->in[0], 0, from.offsets, from.count, from.run);
    return IG_OK;
}

const ig_op ig_gather_ops[] = {
    {.name = "Gather",
     .since = 1,
     .inputs = "t i",
     .attrs = IG_ATTRS(IG_INT("axis", 0)),
     .shape = gather_shape,
     .reference = gather_reference,
     .elements = ig_move_elements},
    {.name = "GatherElements",
     .since = 11,
     .inputs = "t i",
     .attrs = IG_ATTRS(IG_INT("axis", 0)),
     .shape = gather_elements_shape,
     .reference = gather_elements_reference},
    {.name = "GatherND",
     .since = 11,
     .inputs = "t i",
     .attrs = IG_ATTRS(IG_INT("batch_dims", 0)),
     .shape = gather_nd_shape,
     .reference = gather_nd_reference},
    {0},
};
