/* ingot.Chain: its shape rule and reference kernel are those of the nodes of its body. */
#include "ops/fused/chain.h"

#include "graph/infer.h"
#include "graph/interpret.h"

const ig_graph *ig_chain_body(const ig_node *node) {
    return ig_is_fused_op(node, "Chain") ? ig_attr_graph(node, "body") : NULL;
}

const ig_node *ig_chain_transpose(const ig_node *chain) {
    const ig_graph *body = ig_chain_body(chain);
    const ig_node *transpose = NULL;
    for (const ig_node *node = body->first; node; node = node->next) {
        if (node->op->flags & IG_OP_ELEMENTWISE) continue;
        if (transpose || !ig_is_op(node, "Transpose")) return NULL;
        transpose = node;
    }
    const ig_type *result = &body->outputs.items[0].value->fact.type;
    return transpose && ig_same_shape(&transpose->out[0]->fact.type, result) ? transpose : NULL;
}

static ig_status size_node(const ig_node *node, ig_arena *arena, const ig_tensor **tensors) {
    const ig_tensor **in = IG_NEW(arena, const ig_tensor *, ig_padded_inputs(node));
    ig_tensor *out = IG_NEW(arena, ig_tensor, ig_padded_outputs(node));
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *value = node->in[i];
        if (!value) continue;
        if (value->fact.constant) tensors[value->id] = value->fact.constant;
        in[i] = tensors[value->id];
        if (!in[i]) return ig_at_node(IG_INVALID("input %d is left out", i), node);
    }
    bool known;
    IG_TRY(ig_infer_shapes(node, in, out, arena, &known));
    if (!known) return ig_at_node(IG_INVALID("its shape depends on an operand's contents"), node);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) tensors[node->out[i]->id] = &out[i];
    return IG_OK;
}

ig_status ig_size_chain(const ig_node *chain, const ig_tensor *const *in, ig_arena *arena,
                        const ig_tensor *const **tensors) {
    const ig_graph *body = ig_chain_body(chain);
    const ig_tensor **by_id = IG_NEW(arena, const ig_tensor *, body->value_count);
    *tensors = by_id;
    for (int i = 0; i < chain->in_count; i++) by_id[body->inputs.items[i]->id] = in[i];
    for (const ig_node *node = body->first; node; node = node->next)
        IG_TRY(size_node(node, arena, by_id));
    return IG_OK;
}

/* NULL unless all shapes and settings are known. */
static const ig_tensor *const *concrete_inputs(const ig_shape_call *s) {
    const ig_tensor **in = IG_NEW(s->arena, const ig_tensor *, s->in_count);
    for (int i = 0; i < s->in_count; i++) {
        if (!s->in[i]) continue;
        ig_tensor *shape = IG_NEW(s->arena, ig_tensor, 1);
        if (!ig_type_is_static(&s->in[i]->type, shape)) return NULL;
        in[i] = i < IG_CHAIN_SETTINGS ? s->in[i]->constant : shape;
        if (!in[i]) return NULL;
    }
    return in;
}

static ig_status chain_shape(const ig_shape_call *s) {
    const ig_graph *body = ig_chain_body(s->node);
    if ((int)body->inputs.count != s->in_count || body->outputs.count != 1 ||
        !body->outputs.items[0].value->producer)
        return IG_INVALID(
            "the body has %zu inputs and %zu outputs, expected %d and one that it makes",
            body->inputs.count, body->outputs.count, s->in_count);
    const ig_value *result = body->outputs.items[0].value;
    s->out[0].type = result->fact.type;
    const ig_tensor *const *in = concrete_inputs(s), *const * tensors;
    if (!in) return IG_OK;
    IG_TRY(ig_size_chain(s->node, in, s->arena, &tensors));
    s->out[0].type = ig_type_of(tensors[result->id]);
    return IG_OK;
}

static ig_status chain_reference(const ig_call *c) {
    const ig_tensor *result;
    IG_TRY(ig_interpret_graph(c->scratch, ig_chain_body(c->node), c->in, &result));
    ig_copy_tensor(c->out[0], result);
    return IG_OK;
}

const ig_op ig_chain_ops[] = {
    {.name = "Chain",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "t*",
     .attrs = IG_ATTRS(IG_REQUIRED("body", IG_ATTR_GRAPH)),
     .value_inputs = IG_INPUT(IG_CHAIN_SETTINGS) - 1,
     .shape = chain_shape,
     .reference = chain_reference},
    {0},
};
