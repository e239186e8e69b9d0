/* Channels-last pools and normalizations: ONNX's operator of the same name between transposes. */
#include "ops/fused/fused.h"
#include "ops/nn/numbers.h"
#include "ops/nn/pool.h"
#include "ops/registry.h"
#include "ops/tensor/copy.h"

/* At least what any of the ONNX rows takes or gives. */
enum { MOST_INPUTS = 3, MOST_OUTPUTS = 2 };

/* The permutations to ONNX's layout and back. */
static void channel_orders(int rank, int *to_first, int *to_last) {
    for (int axis = 0; axis < rank; axis++) {
        to_first[axis] = axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
        to_last[to_first[axis]] = axis;
    }
}

static ig_type permuted_type(const ig_type *type, const int *order) {
    ig_type result = *type;
    for (int axis = 0; axis < type->rank; axis++) result.dim[axis] = type->dim[order[axis]];
    return result;
}

static ig_node as_onnx(const ig_node *node) {
    ig_node plain = *node;
    plain.op = ig_onnx_op(node->op->name);
    return plain;
}

static ig_status channels_last_shape(const ig_shape_call *s) {
    int to_first[IG_MAX_RANK], to_last[IG_MAX_RANK];
    IG_TRY(ig_expect_rank(s->in[0], "input X", 3, IG_MAX_RANK));
    channel_orders(s->in[0]->type.rank, to_first, to_last);
    ig_node node = as_onnx(s->node);
    ig_fact x = {.type = permuted_type(&s->in[0]->type, to_first)};
    ig_fact out[MOST_OUTPUTS] = {s->out[0], s->out[0]};
    const ig_fact *in[MOST_INPUTS] = {&x};
    for (int i = 1; i < s->in_count; i++) in[i] = s->in[i];
    ig_shape_call plain = *s;
    plain.node = &node;
    plain.in = in;
    plain.out = out;
    IG_TRY(node.op->shape(&plain));
    s->out[0].type = permuted_type(&out[0].type, to_last);
    return IG_OK;
}

static ig_status channels_last_reference(const ig_call *c) {
    int to_first[IG_MAX_RANK], to_last[IG_MAX_RANK];
    ig_tensor *y = c->out[0];
    int64_t dims[IG_MAX_RANK];
    channel_orders(y->rank, to_first, to_last);
    for (int axis = 0; axis < y->rank; axis++) dims[axis] = y->dim[to_first[axis]];
    ig_node node = as_onnx(c->node);
    ig_tensor *out[MOST_OUTPUTS] = {ig_new_tensor(c->scratch, y->dtype, y->rank, dims)};
    const ig_tensor *in[MOST_INPUTS] = {ig_permuted(c->scratch, c->in[0], to_first)};
    for (int i = 1; i < c->in_count; i++) in[i] = c->in[i];
    ig_call plain = *c;
    plain.node = &node;
    plain.in = in;
    plain.out = out;
    plain.first = 0;
    plain.end = ig_count(y);
    IG_TRY(node.op->reference(&plain));
    ig_permute_into(y, out[0], to_last);
    return IG_OK;
}

#define CHANNELS_LAST                                                                              \
    .domain = IG_INGOT_DOMAIN, .since = 1, .T = IG_LAYER_TYPES, .shape = channels_last_shape,      \
    .reference = channels_last_reference

const ig_op ig_channels_last_ops[] = {
    {.name = "MaxPool",
     .inputs = "U",
     .U = IG_LAYER_TYPES | IG_ONLY(IG_UINT8),
     .attrs = IG_ATTRS(IG_MAX_POOL_ATTRS),
     CHANNELS_LAST},
    {.name = "AveragePool", .inputs = "T", .attrs = IG_ATTRS(IG_AVERAGE_POOL_ATTRS), CHANNELS_LAST},
    {.name = "InstanceNormalization",
     .inputs = "T T T",
     .attrs = IG_ATTRS(IG_FLOAT("epsilon", 1e-5F)),
     CHANNELS_LAST},
    {.name = "GroupNormalization",
     .inputs = "T T T",
     .attrs = IG_ATTRS(IG_FLOAT("epsilon", 1e-5F), IG_REQUIRED("num_groups", IG_ATTR_INT),
                       IG_INT("stash_type", 1)),
     CHANNELS_LAST},
    {0},
};
