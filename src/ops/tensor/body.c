/* Inferring the types of subgraphs. */
#include "ops/tensor/body.h"

#include "graph/infer.h"
#include "ops/tensor/rules.h"

/* Each round infers the bodies nested inside again, so only loops with few levels below them look
 * for a fixed point, and only for a few rounds. */
enum { MAX_ROUNDS = 4, MAX_NESTING = 2 };

ig_status ig_check_body(const ig_node *node, const ig_graph *body, int first_required, int inputs,
                        int outputs) {
    int found = (int)body->inputs.count - node->captures;
    if (found != inputs)
        return IG_INVALID("the subgraph has %d inputs, expected %d", found, inputs);
    if ((int)body->outputs.count < outputs)
        return IG_INVALID("the subgraph has %zu outputs, expected %d", body->outputs.count,
                          outputs);
    for (int i = first_required; i < node->in_count; i++)
        if (!node->in[i]) return IG_INVALID("input %d is left out, but is required", i);
    return IG_OK;
}

void ig_type_body_input(ig_graph *body, int input, ig_type type) {
    ig_name_unknown_dims(body->symbols, &type);
    body->inputs.items[input]->fact = (ig_fact){.type = type};
}

ig_status ig_infer_with_captures(const ig_shape_call *s, ig_graph *body) {
    for (int back = 1; back <= s->node->captures; back++) {
        const ig_fact *outer = s->in[s->in_count - back];
        body->inputs.items[body->inputs.count - (size_t)back]->fact =
            (ig_fact){.type = outer->type, .elements = ig_elements_of(body->arena, outer)};
    }
    return ig_infer_body(body);
}

ig_type ig_stable_output(const ig_graph *body, int output, int64_t mark) {
    ig_type type = body->outputs.items[output].value->fact.type;
    for (int i = 0; i < type.rank; i++)
        if (!ig_dim_predates(type.dim[i], mark)) type.dim[i] = IG_DIM_UNKNOWN;
    return type;
}

bool ig_widen_type(ig_type *into, const ig_type *other) {
    bool changed = other->optional && !into->optional;
    into->optional |= other->optional;
    if (into->rank != IG_UNKNOWN_RANK && (into->rank != other->rank || into->optional)) {
        into->rank = IG_UNKNOWN_RANK;
        changed = true;
    }
    for (int i = 0; i < into->rank; i++) {
        if (ig_dim_is_unknown(into->dim[i]) || ig_dim_same(into->dim[i], other->dim[i])) continue;
        into->dim[i] = IG_DIM_UNKNOWN;
        changed = true;
    }
    return changed;
}

static bool nests_loops(const ig_graph *g, int levels) {
    for (const ig_node *node = g->first; node; node = node->next) {
        int left = levels - (ig_is_op(node, "Loop") || ig_is_op(node, "Scan"));
        if (!left) return true;
        for (size_t i = 0; i < node->attrs.count; i++) {
            const ig_attr *attr = &node->attrs.items[i];
            if (attr->kind == IG_ATTR_GRAPH && nests_loops(attr->graph, left)) return true;
        }
    }
    return false;
}

ig_status ig_infer_carried(const ig_shape_call *s, ig_graph *body, ig_carried carried) {
    ig_type *types = IG_NEW(s->arena, ig_type, carried.count);
    for (int i = 0; i < carried.count; i++) types[i] = s->in[carried.first_input + i]->type;
    int rounds_left = nests_loops(body, MAX_NESTING + 1) ? 0 : MAX_ROUNDS;
    for (bool changed = true; changed; rounds_left--) {
        for (int i = 0; i < carried.count; i++) {
            if (rounds_left <= 0) types[i].rank = IG_UNKNOWN_RANK;
            ig_type_body_input(body, carried.first_input + i, types[i]);
        }
        IG_TRY(ig_infer_with_captures(s, body));
        changed = false;
        for (int i = 0; i < carried.count; i++) {
            const ig_value *next = body->outputs.items[carried.first_output + i].value;
            changed |= ig_widen_type(&types[i], &next->fact.type);
        }
        if (rounds_left <= 0) break;
    }
    for (int i = 0; i < carried.count && i < s->out_count; i++) s->out[i].type = types[i];
    return IG_OK;
}

ig_status ig_type_stack(const ig_shape_call *s, ig_type item, int64_t axis, ig_dim trips,
                        ig_type *stack) {
    *stack = ig_unknown_type();
    stack->dtype = item.dtype;
    if (item.kind != IG_TENSOR || item.rank == IG_UNKNOWN_RANK) return IG_OK;
    /* With no trips, the kernel knows only the constant sizes. */
    if (!ig_type_is_static(&item, NULL) && !ig_assume_at_least(s->symbols, trips, 1))
        for (int i = 0; i < item.rank; i++)
            if (!ig_dim_is_const(item.dim[i])) item.dim[i] = IG_DIM_UNKNOWN;
    int resolved;
    IG_TRY(ig_resolve_axis(axis, item.rank + 1, &resolved));
    *stack = ig_tensor_type(item.dtype, item.rank, item.dim);
    return ig_insert_dim(stack, resolved, trips);
}
