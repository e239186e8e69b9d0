/* The plain interpreter. */
#include "graph/interpret.h"

#include "graph/infer.h"

typedef struct evaluation {
    ig_arena *results;
    ig_arena scratch;
    ig_arena body; /* holds the results of the subgraph that ran last */
    const ig_node *node;
    const ig_tensor *const *in;
    const ig_tensor **out;
} evaluation;

static ig_status allocate(const ig_call *c, int output, const ig_tensor *shape) {
    const evaluation *e = c->host_data;
    ig_tensor *tensor = c->out[output];
    if (!tensor) return IG_OK;
    IG_TRY(ig_check_dims(shape->rank, shape->dim));
    *tensor = *shape;
    tensor->row_stride = 0;
    tensor->data = ig_alloc_data(e->results, ig_tensor_bytes(tensor));
    /* The unused bits of a packed type's last byte. */
    if (ig_element_bits(tensor) % 8) ig_zero_tensor(tensor);
    return IG_OK;
}

static ig_status run_graph(const ig_call *c, const ig_graph *body, const ig_tensor *const *inputs,
                           const ig_tensor **outputs) {
    evaluation *e = c->host_data;
    ig_arena_reset(&e->body);
    IG_TRY(ig_interpret_graph(&e->body, body, inputs, outputs));
    /* Strings and items outlive the next trip, though the tensors that point at them need not. */
    for (size_t i = 0; i < body->outputs.count; i++)
        if (outputs[i]->kind == IG_SEQUENCE || outputs[i]->dtype == IG_STRING)
            outputs[i] = ig_clone_tensor(e->results, outputs[i]);
    return IG_OK;
}

/* As in a run, the kernel is then spared the other axes, which may be of any length. */
static bool has_no_results(const ig_call *c) {
    for (int i = 0; i < c->out_count; i++)
        if (c->out[i] && ig_tensor_bytes(c->out[i])) return false;
    return true;
}

static ig_status evaluate(void *argument) {
    static const ig_host host = {.allocate = allocate, .run_graph = run_graph};
    evaluation *e = argument;
    const ig_node *node = e->node;
    const ig_tensor **in = IG_NEW(&e->scratch, const ig_tensor *, ig_padded_inputs(node));
    ig_tensor **out = IG_NEW(&e->scratch, ig_tensor *, ig_padded_outputs(node));
    ig_tensor *shapes = IG_NEW(&e->scratch, ig_tensor, ig_padded_outputs(node));
    for (int i = 0; i < node->in_count; i++)
        in[i] = e->in[i] ? ig_aligned_tensor(&e->scratch, e->in[i]) : NULL;
    for (int i = 0; i < node->out_count; i++)
        e->out[i] = out[i] = node->out[i] ? IG_NEW(e->results, ig_tensor, 1) : NULL;
    ig_call call = {.node = node,
                    .in = in,
                    .out = out,
                    .in_count = node->in_count,
                    .out_count = node->out_count,
                    .scratch = &e->scratch,
                    .lasting = e->results,
                    .host = &host,
                    .host_data = e};
    bool sized;
    IG_TRY(ig_infer_shapes(node, in, shapes, &e->scratch, &sized));
    for (int i = 0; sized && i < node->out_count; i++) IG_TRY(allocate(&call, i, &shapes[i]));
    if (sized && has_no_results(&call)) return IG_OK;
    call.end = sized && out[0] ? ig_count(out[0]) : 0;
    return ig_at_node(node->op->reference(&call), node);
}

ig_status ig_interpret_node(ig_arena *arena, const ig_node *node, const ig_tensor *const *in,
                            const ig_tensor **out) {
    evaluation e = {.results = arena, .node = node, .in = in, .out = out};
    e.scratch.budget = e.body.budget = arena->budget;
    ig_status status = ig_protect(evaluate, &e);
    ig_arena_free(&e.scratch);
    ig_arena_free(&e.body);
    return status;
}

static const ig_tensor *look_up(const ig_tensor *const *known, const ig_value *value) {
    if (!value) return NULL;
    return known[value->id] ? known[value->id] : value->fact.constant;
}

ig_status ig_interpret_graph(ig_arena *arena, const ig_graph *g, const ig_tensor *const *inputs,
                             const ig_tensor **outputs) {
    const ig_tensor **known = IG_NEW(arena, const ig_tensor *, g->value_count);
    for (size_t i = 0; i < g->inputs.count; i++) known[g->inputs.items[i]->id] = inputs[i];
    for (const ig_node *node = g->first; node; node = node->next) {
        const ig_tensor **in = IG_NEW(arena, const ig_tensor *, node->in_count);
        const ig_tensor **out = IG_NEW(arena, const ig_tensor *, node->out_count);
        for (int i = 0; i < node->in_count; i++) in[i] = look_up(known, node->in[i]);
        IG_TRY(ig_interpret_node(arena, node, in, out));
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i]) known[node->out[i]->id] = out[i];
    }
    for (size_t i = 0; i < g->outputs.count; i++)
        outputs[i] = ig_aligned_tensor(arena, look_up(known, g->outputs.items[i].value));
    return IG_OK;
}
