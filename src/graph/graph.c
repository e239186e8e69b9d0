/* Making and editing graphs. */
#include "graph/op.h"

#include <string.h>

/* ---- Values ---- */

ig_graph *ig_new_graph(ig_arena *arena, ig_symbols *symbols) {
    if (!symbols) {
        symbols = IG_NEW(arena, ig_symbols, 1);
        *symbols = (ig_symbols){.arena = arena, .may_assume = true};
    }
    ig_graph *g = IG_NEW(arena, ig_graph, 1);
    *g = (ig_graph){.arena = arena, .symbols = symbols, .name = ""};
    return g;
}

ig_value *ig_new_value(ig_graph *g, const char *name) {
    ig_value *value = IG_NEW(g->arena, ig_value, 1);
    value->name = name;
    value->fact.type.rank = IG_UNKNOWN_RANK;
    value->id = g->value_count++;
    return value;
}

ig_value *ig_add_input(ig_graph *g, const char *name, ig_type type) {
    ig_value *value = ig_new_value(g, name);
    value->fact.type = type;
    IG_PUSH(g->arena, g->inputs, value);
    return value;
}

ig_value *ig_add_constant(ig_graph *g, const char *name, const ig_tensor *tensor) {
    ig_value *value = ig_new_value(g, name);
    value->fact.type = ig_type_of(tensor);
    value->fact.constant = tensor;
    return value;
}

ig_value *ig_add_ints(ig_graph *g, const int64_t *values, int count) {
    ig_tensor *tensor = ig_new_tensor(g->arena, IG_INT64, 1, &(int64_t){count});
    for (int i = 0; i < count; i++) ig_put_int(tensor, i, values[i]);
    return ig_add_constant(g, NULL, tensor);
}

ig_value *ig_add_scalar(ig_graph *g, ig_dtype dtype, double value) {
    ig_tensor *tensor = ig_new_tensor(g->arena, dtype, 0, NULL);
    ig_put(tensor, 0, value);
    return ig_add_constant(g, NULL, tensor);
}

/* ---- Uses ---- */

static void link_use(ig_value *value, ig_use *use) {
    if (!value) return;
    use->previous = NULL;
    use->next = value->uses;
    if (use->next) use->next->previous = use;
    value->uses = use;
    value->use_count++;
}

static void unlink_use(ig_value *value, ig_use *use) {
    if (!value) return;
    *(use->previous ? &use->previous->next : &value->uses) = use->next;
    if (use->next) use->next->previous = use->previous;
    value->use_count--;
}

static void redirect(ig_value **slot, ig_use *use, ig_value *value) {
    unlink_use(*slot, use);
    *slot = value;
    link_use(value, use);
}

ig_output *ig_add_output(ig_graph *g, const char *name, ig_value *value) {
    ig_use *use = IG_NEW(g->arena, ig_use, 1);
    *use = (ig_use){.graph = g, .index = (int)g->outputs.count};
    IG_PUSH(g->arena, g->outputs, ((ig_output){name, value, ig_unknown_type(), use}));
    link_use(value, use);
    return &g->outputs.items[use->index];
}

void ig_set_graph_output(ig_graph *g, int index, ig_value *value) {
    redirect(&g->outputs.items[index].value, g->outputs.items[index].use, value);
}

bool ig_is_graph_output(const ig_value *value) {
    for (const ig_use *use = value->uses; use; use = use->next)
        if (!use->node) return true;
    return false;
}

void ig_replace_uses(ig_value *from, ig_value *to) {
    while (from != to && from->uses) {
        const ig_use *use = from->uses;
        if (use->node)
            ig_set_input(use->node, use->index, to);
        else
            ig_set_graph_output(use->graph, use->index, to);
    }
}

/* ---- Inputs and outputs of nodes ---- */

/* Arrays of pointers have room for the next power of two, so that appending is cheap. */
static size_t room_for(int count) {
    size_t room = count ? 1 : 0;
    while (room < (size_t)count) room *= 2;
    return room;
}

static void *widen(ig_arena *arena, void *pointers, int count, int new_count) {
    if ((size_t)new_count <= room_for(count)) return pointers;
    void *wider = ig_alloc(arena, room_for(new_count), sizeof(void *));
    return count ? memcpy(wider, pointers, (size_t)count * sizeof(void *)) : wider;
}

static void add_input_slots(ig_node *node, int count) {
    ig_arena *arena = node->graph->arena;
    node->in = widen(arena, node->in, node->in_count, count);
    node->in_uses = widen(arena, node->in_uses, node->in_count, count);
    for (; node->in_count < count; node->in_count++) {
        ig_use *use = IG_NEW(arena, ig_use, 1);
        *use = (ig_use){.graph = node->graph, .node = node, .index = node->in_count};
        node->in[node->in_count] = NULL;
        node->in_uses[node->in_count] = use;
    }
}

void ig_set_input(ig_node *node, int index, ig_value *value) {
    if (index >= node->in_count) add_input_slots(node, index + 1);
    redirect(&node->in[index], node->in_uses[index], value);
}

void ig_remove_input(ig_node *node, int index) {
    ig_set_input(node, index, NULL);
    node->in_count--;
    for (int i = index; i < node->in_count; i++) {
        node->in[i] = node->in[i + 1];
        node->in_uses[i] = node->in_uses[i + 1];
        node->in_uses[i]->index = i;
    }
}

void ig_set_output(ig_node *node, int index, ig_value *value) {
    if (index >= node->out_count) {
        node->out = widen(node->graph->arena, node->out, node->out_count, index + 1);
        while (node->out_count <= index) node->out[node->out_count++] = NULL;
    }
    ig_value *old = node->out[index];
    if (old && old->producer == node && old->output_index == index) old->producer = NULL;
    node->out[index] = value;
    if (!value) return;
    value->producer = node;
    value->output_index = index;
}

/* ---- The list of nodes ---- */

#define ORDER_STEP ((int64_t)1 << 32)

/* Spreads out the nodes that follow `node`, as few as will leave a gap after each. */
static void renumber_from(ig_node *node) {
    int64_t base = node->previous ? node->previous->order : 0, count = 1;
    const ig_node *end = node->next;
    for (; end && end->order - base <= 4 * count * count; end = end->next) count++;
    int64_t step = end ? (end->order - base) / (count + 1) : ORDER_STEP;
    for (; node != end; node = node->next) node->order = base += step;
}

static void link_node(ig_node *node, ig_node *before) {
    ig_graph *g = node->graph;
    node->next = before;
    node->previous = before ? before->previous : g->last;
    *(node->previous ? &node->previous->next : &g->first) = node;
    *(before ? &before->previous : &g->last) = node;
    renumber_from(node);
}

static void unlink_node(ig_node *node) {
    ig_graph *g = node->graph;
    *(node->previous ? &node->previous->next : &g->first) = node->next;
    *(node->next ? &node->next->previous : &g->last) = node->previous;
}

ig_node *ig_add_node(ig_graph *g, ig_node *before, const ig_op *op, ig_value *const *inputs,
                     int in_count, int out_count) {
    ig_node *node = IG_NEW(g->arena, ig_node, 1);
    node->op = op;
    node->graph = g;
    node->name = before ? before->name : op->name;
    if (before) ig_merge_origins(node, before);
    add_input_slots(node, in_count);
    for (int i = 0; i < in_count; i++) ig_set_input(node, i, inputs[i]);
    for (int i = 0; i < out_count; i++) ig_set_output(node, i, ig_new_value(g, NULL));
    link_node(node, before);
    g->node_count++;
    return node;
}

void ig_remove_node(ig_node *node) {
    for (int i = 0; i < node->in_count; i++) ig_set_input(node, i, NULL);
    unlink_node(node);
    node->graph->node_count--;
    node->graph = NULL;
}

void ig_move_node(ig_node *node, ig_node *before) {
    if (node == before) return;
    unlink_node(node);
    link_node(node, before);
}

void ig_merge_origins(ig_node *to, const ig_node *from) {
    size_t own = to->origins.count;
    for (size_t i = 0; i < from->origins.count && to->origins.count < IG_MAX_ORIGINS; i++) {
        size_t same = 0;
        while (same < own && strcmp(to->origins.items[same], from->origins.items[i]) != 0) same++;
        if (same == own) IG_PUSH(to->graph->arena, to->origins, from->origins.items[i]);
    }
}

ig_status ig_at_node(ig_status status, const ig_node *node) {
    return ig_where(status, "node '%s' (%s)", node->name, node->op->name);
}
