/* Control flow: inlining the branch that is always taken, and tidying what bodies capture. */
#include "passes/rules.h"

#include <string.h>

static bool known_condition(const ig_value *condition, bool *holds) {
    double scalar;
    if (ig_type_at(condition)->dtype != IG_BOOL || !ig_constant_scalar(condition, &scalar))
        return false;
    *holds = scalar != 0;
    return true;
}

/* The outer graph's counterpart of one of the body's values. */
static ig_value *outer_value(ig_patch *p, ig_value **outer, const ig_value *value) {
    if (!value) return NULL;
    if (!outer[value->id])
        outer[value->id] = ig_add_constant(p->graph, value->name, value->fact.constant);
    return outer[value->id];
}

/* The copies are inferred when the sweep reaches them. */
static void inline_branch(ig_patch *p, ig_node *node) {
    bool holds;
    if (!known_condition(node->in[0], &holds)) return;
    const ig_graph *body = ig_attr_graph(node, holds ? "then_branch" : "else_branch");
    if (body->inputs.count != (size_t)node->captures) return;
    if (body->outputs.count < (size_t)node->out_count) return;
    ig_value **outer = IG_NEW(p->graph->arena, ig_value *, body->value_count);
    for (int i = 0; i < node->captures; i++)
        outer[body->inputs.items[i]->id] = node->in[node->in_count - node->captures + i];
    for (const ig_node *inner = body->first; inner; inner = inner->next) {
        ig_node *copy = ig_patch_copy(p, inner);
        for (int i = 0; i < inner->in_count; i++)
            ig_set_input(copy, i, outer_value(p, outer, inner->in[i]));
        for (int i = 0; i < inner->out_count; i++) {
            if (!inner->out[i]) continue;
            copy->out[i]->name = inner->out[i]->name;
            outer[inner->out[i]->id] = copy->out[i];
        }
    }
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            ig_patch_replace(p, node->out[i], outer_value(p, outer, body->outputs.items[i].value));
}

/* Captures are counted from the end, where the node's inputs and its bodies' line up. NULL if the
 * attribute is not a body. */
static ig_value **capture_slot(const ig_node *node, size_t attr, int from_end) {
    if (node->attrs.items[attr].kind != IG_ATTR_GRAPH) return NULL;
    ig_graph *body = node->attrs.items[attr].graph;
    return &body->inputs.items[body->inputs.count - (size_t)from_end];
}

void ig_push_constant_captures(ig_node *node) {
    for (int from_end = 1; from_end <= node->captures; from_end++) {
        const ig_value *captured = node->in[node->in_count - from_end];
        if (!captured->fact.constant) continue;
        for (size_t i = 0; i < node->attrs.count; i++) {
            ig_value **slot = capture_slot(node, i, from_end);
            if (!slot || !(*slot)->use_count) continue;
            ig_graph *body = node->attrs.items[i].graph;
            ig_replace_uses(*slot, ig_add_constant(body, captured->name, captured->fact.constant));
        }
    }
}

static bool is_capture_used(const ig_node *node, int from_end) {
    for (size_t i = 0; i < node->attrs.count; i++) {
        ig_value **slot = capture_slot(node, i, from_end);
        if (slot && (*slot)->use_count) return true;
    }
    return false;
}

static void drop_capture(ig_node *node, int from_end) {
    for (size_t i = 0; i < node->attrs.count; i++) {
        ig_value **slot = capture_slot(node, i, from_end);
        if (!slot) continue;
        memmove(slot, slot + 1, (size_t)(from_end - 1) * sizeof(ig_value *));
        node->attrs.items[i].graph->inputs.count--;
    }
    ig_remove_input(node, node->in_count - from_end);
    node->captures--;
}

void ig_drop_unused_captures(ig_node *node) {
    int from_end = 1;
    while (from_end <= node->captures) {
        if (is_capture_used(node, from_end))
            from_end++;
        else
            drop_capture(node, from_end);
    }
}

const ig_rule ig_branch_rules[] = {
    {"known-branch", "If", inline_branch},
    {0},
};
