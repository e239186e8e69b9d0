/* Concat and Split. */
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

static ig_status concat_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    int axis = 0;
    bool all_ranked = true;
    for (int i = 0; i < s->in_count; i++) {
        const ig_type *part = &s->in[i]->type;
        if (part->rank == IG_UNKNOWN_RANK) {
            all_ranked = false;
        } else if (output->rank == IG_UNKNOWN_RANK) {
            *output = *part;
            IG_TRY(ig_read_axis_attr(s->node, output->rank, &axis));
        } else {
            IG_TRY(ig_append_shape(output, part, axis));
        }
    }
    if (!all_ranked) output->dim[axis] = IG_DIM_UNKNOWN;
    return IG_OK;
}

static ig_status concat_reference(const ig_call *c) {
    int axis = ig_axis(ig_attr_int(c->node, "axis"), c->out[0]->rank);
    int64_t start = 0;
    for (int i = 0; i < c->in_count; i++) {
        ig_put_part(c->out[0], axis, start, c->in[i]);
        start += c->in[i]->dim[axis];
    }
    return IG_OK;
}

/* Without sizes, all parts but the last have the quotient rounded up. */
static ig_status even_sizes(const ig_shape_call *s, ig_dim total, ig_dim *sizes) {
    int64_t declared = ig_attr_int(s->node, "num_outputs");
    if (ig_find_attr(s->node, "num_outputs") && declared != s->out_count)
        return IG_INVALID("num_outputs is %" PRId64 ", but the node has %d outputs", declared,
                          s->out_count);
    int last = s->out_count - 1;
    ig_dim each = ig_dim_ceil_div(total, ig_dim_of(s->out_count));
    for (int i = 0; i < last; i++) sizes[i] = each;
    sizes[last] = ig_dim_sub(total, ig_dim_mul(each, ig_dim_of(last)));
    return ig_expect_size(sizes[last], "the size left for the last output");
}

static ig_status listed_sizes(const ig_shape_call *s, ig_dim total, ig_dim *sizes) {
    int count;
    IG_TRY(ig_expect_count(s->in[1], "input split", s->out_count));
    IG_TRY(ig_read_elements(s->in[1], "input split", sizes, s->out_count, &count));
    ig_dim sum = ig_dim_of(0);
    for (int i = 0; i < s->out_count; i++) {
        if (count < 0) sizes[i] = IG_DIM_UNKNOWN;
        IG_TRY(ig_expect_size(sizes[i], "an entry of split"));
        sum = ig_dim_add(sum, sizes[i]);
    }
    return ig_expect_dim(&sum, total, "the sum of split");
}

static ig_status split_shape(const ig_shape_call *s) {
    const ig_type *input = &s->in[0]->type;
    int axis;
    IG_TRY(ig_read_axis_attr(s->node, input->rank, &axis));
    ig_dim *sizes = IG_NEW(s->arena, ig_dim, s->out_count);
    IG_TRY((s->in[1] ? listed_sizes : even_sizes)(s, input->dim[axis], sizes));
    for (int i = 0; i < s->out_count; i++) {
        s->out[i].type = *input;
        s->out[i].type.dim[axis] = sizes[i];
    }
    return IG_OK;
}

static ig_status split_reference(const ig_call *c) {
    int axis = ig_axis(ig_attr_int(c->node, "axis"), c->in[0]->rank);
    int64_t each = ig_ceil_div(c->in[0]->dim[axis], c->out_count), start = 0;
    for (int i = 0; i < c->out_count; i++) {
        if (c->out[i]) ig_take_part(c->out[i], c->in[0], axis, start);
        start += c->in[1] ? ig_get_int(c->in[1], i) : each;
    }
    return IG_OK;
}

const ig_op ig_concat_ops[] = {
    {.name = "Concat",
     .since = 1,
     .inputs = "T+",
     .T = IG_ALL_TYPES,
     .attrs = IG_ATTRS(IG_REQUIRED("axis", IG_ATTR_INT)),
     .flags = IG_OP_ANY_RANK,
     .shape = concat_shape,
     .reference = concat_reference,
     .elements = ig_move_all_elements},
    {.name = "Split",
     .since = 1,
     .inputs = "t l?",
     .min_outputs = 1,
     .max_outputs = IG_VARIADIC,
     .attrs = IG_ATTRS(IG_INT("axis", 0), IG_OPTIONAL("num_outputs", IG_ATTR_INT)),
     .value_inputs = IG_INPUT(1),
     .shape = split_shape,
     .reference = split_reference,
     .elements = ig_move_elements},
    {0},
};
