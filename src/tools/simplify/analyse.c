/* Learning what a document's values hold, by importing it and running what is constant. */
#include "tools/simplify/document.h"

#include <stdlib.h>

#include "graph/infer.h"
#include "graph/interpret.h"
#include "passes/rules.h"

enum { SMALL_BYTES = 1 << 20, MAX_GROWTH = 4 };
enum { MOST_TRIPS = 100000, LARGEST_COUNTER = 64 };

static bool may_evaluate(const ig_node *node) {
    /* Runtimes recognise quantized weights by their QuantizeLinear. */
    return !(node->op->flags & (IG_OP_RANDOM | IG_OP_NEVER_FOLD)) && !ig_has_bodies(node) &&
           !ig_is_op(node, "QuantizeLinear");
}

/* Whether its inputs are constants, and its results would not swell the file. */
static bool is_worth_folding(const ig_node *node) {
    double read = 0, written = 0;
    for (int i = 0; i < node->in_count; i++) {
        if (node->in[i] && !node->in[i]->fact.constant) return false;
        if (node->in[i]) read += (double)ig_tensor_bytes(node->in[i]->fact.constant);
    }
    if (ig_is_any(node, "NonZero Unique Compress")) return true;
    for (int i = 0; i < node->out_count; i++) {
        ig_tensor shape;
        if (!node->out[i]) continue;
        if (!ig_has_rank(node->out[i]) || !ig_type_is_static(ig_type_at(node->out[i]), &shape))
            return false;
        written += (double)ig_tensor_bytes(&shape);
    }
    return written <= SMALL_BYTES || written <= MAX_GROWTH * read;
}

/* False if the node refuses its inputs. */
static bool evaluate(ig_arena *arena, const ig_node *node, const ig_tensor **in,
                     const ig_tensor **out) {
    ig_status status = ig_interpret_node(arena, node, in, out);
    bool evaluated = !status;
    ig_status_free(status);
    return evaluated;
}

static void set_constant(ig_value *value, const ig_tensor *tensor) {
    if (value && tensor->kind == IG_TENSOR && !value->fact.type.optional)
        value->fact = (ig_fact){ig_type_of(tensor), .constant = tensor};
}

static void fold_node(ig_arena *arena, ig_arena *folded, const ig_node *node) {
    const ig_tensor **in = IG_NEW(arena, const ig_tensor *, node->in_count);
    const ig_tensor **out = IG_NEW(arena, const ig_tensor *, node->out_count);
    for (int i = 0; i < node->in_count; i++)
        in[i] = node->in[i] ? node->in[i]->fact.constant : NULL;
    if (!evaluate(folded, node, in, out)) return;
    for (int i = 0; i < node->out_count; i++) set_constant(node->out[i], out[i]);
}

static void fold_sizes(ig_arena *arena, ig_value *value) {
    ig_tensor shape;
    if (!value || !value->fact.elements || !ig_type_is_static(ig_type_at(value), &shape)) return;
    ig_tensor *sizes = ig_new_tensor(arena, shape.dtype, shape.rank, shape.dim);
    for (int64_t i = 0; i < ig_count(sizes); i++) {
        if (!ig_dim_is_const(value->fact.elements[i])) return;
        ig_put_int(sizes, i, value->fact.elements[i].value);
    }
    set_constant(value, sizes);
}

/* A body's copy of a value that it captures has the same name, and comes later. */
static void record(ig_document *d, const ig_value *value, bool is_refused) {
    if (!value || !value->name || *value->name != *IG_ID_MARK) return;
    size_t id = strtoul(value->name + 1, NULL, 10);
    if (id >= d->values.count || d->values.items[id]->known) return;
    ig_doc_value *own = d->values.items[id];
    own->known = value;
    if (own->producer) own->producer->is_refused = is_refused;
}

/* A body may never run, so a node of it that is refused is passed over. */
static ig_status analyse_graph(ig_document *d, ig_graph *g, ig_arena *folded, bool is_body) {
    for (size_t i = 0; i < g->inputs.count; i++) record(d, g->inputs.items[i], false);
    for (ig_node *node = g->first; node; node = node->next) {
        ig_status status = ig_infer_node(node);
        if (status && !is_body) return status;
        bool is_refused = status != IG_OK;
        ig_status_free(status);
        if (!is_refused && may_evaluate(node) && is_worth_folding(node))
            fold_node(g->arena, folded, node);
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH)
                IG_TRY(analyse_graph(d, node->attrs.items[i].graph, folded, true));
        for (int i = 0; i < node->out_count; i++) {
            fold_sizes(g->arena, node->out[i]);
            record(d, node->out[i], is_refused);
        }
    }
    return IG_OK;
}

ig_status ig_analyse(ig_document *d) {
    ig_arena_reset(d->analysis);
    for (size_t i = 0; i < d->values.count; i++) d->values.items[i]->known = NULL;
    ig_blobs *blobs = IG_NEW(d->analysis, ig_blobs, 1);
    ig_bytes skeleton = ig_write_document(d->analysis, d, true, blobs);
    ig_model *model;
    IG_TRY(ig_onnx_import(d->analysis, skeleton, blobs, false, &model));
    return analyse_graph(d, model->graph, ig_folding_arena(model->graph), false);
}

/* ---- Loops ---- */

static const ig_tensor *held(const ig_tensor **values, const ig_value *value) {
    return value->fact.constant ? value->fact.constant : values[value->id];
}

/* Runs those nodes whose inputs are known and small, as counters are. */
static void run_counters(ig_arena *arena, const ig_graph *body, const ig_tensor **values) {
    for (const ig_node *node = body->first; node; node = node->next) {
        const ig_tensor **in = IG_NEW(arena, const ig_tensor *, node->in_count);
        const ig_tensor **out = IG_NEW(arena, const ig_tensor *, node->out_count);
        bool ready = may_evaluate(node) && !ig_is_any(node, "Expand Tile Range ConstantOfShape");
        for (int i = 0; ready && i < node->in_count; i++) {
            in[i] = node->in[i] ? held(values, node->in[i]) : NULL;
            ready = !node->in[i] || (in[i] && ig_count(in[i]) <= LARGEST_COUNTER);
        }
        if (!ready || !evaluate(arena, node, in, out)) continue;
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i]) values[node->out[i]->id] = out[i];
    }
}

/* `state` holds the body's inputs, or NULL for those that are not known. */
static void run_trip(ig_arena *arena, const ig_node *loop, const ig_tensor **state) {
    const ig_graph *body = ig_attr_graph(loop, "body");
    const ig_tensor **values = IG_NEW(arena, const ig_tensor *, body->value_count);
    for (int i = 0; i < loop->in_count; i++) values[body->inputs.items[i]->id] = state[i];
    run_counters(arena, body, values);
    for (int i = 1; i < loop->in_count - loop->captures; i++) {
        const ig_tensor *next = held(values, body->outputs.items[i - 1].value);
        state[i] = next && ig_count(next) <= LARGEST_COUNTER ? ig_clone_tensor(arena, next) : NULL;
    }
}

int64_t ig_count_trips(const ig_node *loop) {
    ig_arena *arena = loop->graph->arena, *turns = IG_NEW(arena, ig_arena, 2);
    ig_arena_adopt(arena, &turns[0]);
    ig_arena_adopt(arena, &turns[1]);
    const ig_tensor **state = IG_NEW(arena, const ig_tensor *, loop->in_count);
    for (int i = 1; i < loop->in_count; i++)
        state[i] = loop->in[i] ? loop->in[i]->fact.constant : NULL;
    const ig_graph *body = ig_attr_graph(loop, "body");
    int rank = body->inputs.count && body->inputs.items[0]->fact.type.rank == 1;
    ig_tensor *trip = ig_new_tensor(arena, IG_INT64, rank, (int64_t[]){1});
    state[0] = trip;
    for (int64_t count = 0; count <= MOST_TRIPS && state[1] && ig_count(state[1]) == 1; count++) {
        if (!ig_get_int(state[1], 0)) return count;
        ig_put_int(trip, 0, count);
        ig_arena_reset(&turns[count % 2]);
        run_trip(&turns[count % 2], loop, state);
    }
    return -1;
}
