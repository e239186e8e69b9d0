/* Applying shape rules, to symbolic facts at build time and to real shapes before a run. */
#include "graph/infer.h"

/* Most nodes have few enough inputs and outputs for their call to live on the stack. */
enum { FEW = 8 };

static void preset_outputs(const ig_shape_call *s, int count, bool typed) {
    for (int i = 0; i < count; i++) {
        s->out[i] = (ig_fact){.type = ig_unknown_type()};
        if (typed && s->in[0]) s->out[i].type.dtype = s->in[0]->type.dtype;
    }
}

ig_status ig_check_type_size(const ig_type *type) {
    int64_t dims[IG_MAX_RANK];
    if (type->rank == IG_UNKNOWN_RANK) return IG_OK;
    for (int i = 0; i < type->rank && i < IG_MAX_RANK; i++)
        dims[i] = ig_dim_is_const(type->dim[i]) ? type->dim[i].value : 1;
    return ig_check_dims(type->rank, dims);
}

static ig_status apply_rule(const ig_shape_call *s) {
    IG_TRY(s->node->op->shape(s));
    for (int i = 0; i < s->out_count; i++)
        if (s->node->out[i]) IG_TRY(ig_where(ig_check_type_size(&s->out[i].type), "output %d", i));
    return IG_OK;
}

/* ---- At build time ---- */

void ig_name_unknown_dims(ig_symbols *symbols, ig_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (ig_dim_is_unknown(type->dim[i])) type->dim[i] = ig_dim_symbol(symbols, NULL, false);
}

/* Control flow passes its inputs on, so it alone copes with inputs of unknown type. */
static bool knows_enough(const ig_node *node) {
    bool any_rank = node->op->flags & IG_OP_ANY_RANK;
    bool any_type = any_rank && (node->op->flags & (IG_OP_SIZES_ITSELF | IG_OP_READS_SHAPES));
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i]) continue;
        const ig_type *type = &node->in[i]->fact.type;
        if (type->dtype == IG_UNDEFINED && !any_type) return false;
        if (type->kind == IG_TENSOR && type->rank == IG_UNKNOWN_RANK && !any_rank) return false;
    }
    return true;
}

static bool is_trackable(const ig_type *type) {
    ig_tensor shape;
    return ig_dtype_in(type->dtype, IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64) | IG_ONLY(IG_BOOL)) &&
           type->kind == IG_TENSOR && !type->optional && ig_type_is_static(type, &shape) &&
           ig_count(&shape) <= IG_MAX_TRACKED;
}

static void store_outputs(ig_node *node, const ig_fact *facts) {
    for (int i = 0; i < node->out_count; i++) {
        if (!node->out[i]) continue;
        ig_fact fact = {.type = facts ? facts[i].type : ig_unknown_type()};
        if (fact.type.kind == IG_SEQUENCE) fact.type.rank = IG_UNKNOWN_RANK;
        if (facts && is_trackable(&fact.type)) fact.elements = facts[i].elements;
        ig_name_unknown_dims(node->graph->symbols, &fact.type);
        node->out[i]->fact = fact;
    }
}

ig_status ig_infer_node(ig_node *node) {
    ig_arena *arena = node->graph->arena;
    int inputs = ig_padded_inputs(node), outputs = ig_padded_outputs(node);
    const ig_fact *few_in[FEW];
    ig_fact few_out[FEW];
    const ig_fact **in = inputs <= FEW ? few_in : IG_NEW(arena, const ig_fact *, inputs);
    ig_fact *out = outputs <= FEW ? few_out : IG_NEW(arena, ig_fact, outputs);
    for (int i = 0; i < inputs; i++) in[i] = ig_input(node, i) ? &node->in[i]->fact : NULL;
    ig_shape_call s = {node, in, out, node->in_count, node->out_count, node->graph->symbols, arena};

    bool applies = knows_enough(node);
    preset_outputs(&s, outputs, applies);
    ig_status status = ig_check_input_types(&s);
    if (!status && applies) status = apply_rule(&s);
    if (status) return ig_at_node(status, node);
    if (applies && node->op->elements && is_trackable(&out[0].type)) node->op->elements(&s);
    store_outputs(node, out);
    return IG_OK;
}

ig_status ig_infer_graph(ig_graph *g) {
    for (ig_node *node = g->first; node; node = node->next) IG_TRY(ig_infer_node(node));
    return IG_OK;
}

ig_status ig_infer_body(ig_graph *body) {
    for (ig_node *node = body->first; node; node = node->next) {
        ig_status status = ig_infer_node(node);
        if (ig_status_code(status) == IG_NO_MEMORY) return status;
        if (!status) continue;
        ig_status_free(status);
        store_outputs(node, NULL);
    }
    return IG_OK;
}

/* ---- Before a run ---- */

static const ig_fact *const *facts_of(const ig_node *node, const ig_tensor *const *in,
                                      ig_arena *scratch, bool *complete) {
    const ig_fact **facts = IG_NEW(scratch, const ig_fact *, ig_padded_inputs(node));
    *complete = true;
    for (int i = 0; i < node->in_count; i++) {
        if (!in[i]) continue;
        ig_fact *fact = IG_NEW(scratch, ig_fact, 1);
        fact->type = ig_type_of(in[i]);
        if (ig_reads_value(node->op, i)) {
            fact->constant = in[i];
            *complete &= in[i]->data || !ig_tensor_bytes(in[i]);
        }
        facts[i] = fact;
    }
    return facts;
}

ig_status ig_infer_shapes(const ig_node *node, const ig_tensor *const *in, ig_tensor *out,
                          ig_arena *scratch, bool *known) {
    int outputs = ig_padded_outputs(node);
    ig_shape_call s = {.node = node,
                       .in = facts_of(node, in, scratch, known),
                       .out = IG_NEW(scratch, ig_fact, outputs),
                       .in_count = node->in_count,
                       .out_count = node->out_count,
                       .arena = scratch};
    IG_TRY(ig_at_node(ig_check_input_types(&s), node));
    *known &= !(node->op->flags & IG_OP_SIZES_ITSELF);
    if (!*known) return IG_OK;
    preset_outputs(&s, outputs, true);
    IG_TRY(ig_at_node(apply_rule(&s), node));
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && !ig_type_is_static(&s.out[i].type, &out[i]))
            return ig_at_node(IG_INVALID("these inputs give output %d no size", i), node);
    return IG_OK;
}
