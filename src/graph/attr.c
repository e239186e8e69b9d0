/* The attributes of nodes. */
#include "graph/op.h"

#include <string.h>

const ig_attr *ig_find_attr(const ig_node *node, const char *name) {
    for (size_t i = 0; i < node->attrs.count; i++)
        if (!strcmp(node->attrs.items[i].name, name)) return &node->attrs.items[i];
    return NULL;
}

const ig_attr *ig_schema_attr(const ig_op *op, const char *name) {
    for (const ig_attr *attr = op->attrs; attr && attr->name; attr++)
        if (!strcmp(attr->name, name)) return attr;
    return NULL;
}

/* Never NULL: an attribute of another kind counts as absent. */
static const ig_attr *effective(const ig_node *node, const char *name, ig_attr_kind kind) {
    static const ig_attr empty = {.ints = {NULL, 0}};
    const ig_attr *attr = ig_find_attr(node, name);
    if (!attr) attr = ig_schema_attr(node->op, name);
    return attr && attr->kind == kind ? attr : &empty;
}

int64_t ig_attr_int(const ig_node *node, const char *name) {
    return effective(node, name, IG_ATTR_INT)->i;
}

float ig_attr_float(const ig_node *node, const char *name) {
    return effective(node, name, IG_ATTR_FLOAT)->f;
}

const char *ig_attr_string(const ig_node *node, const char *name) {
    const char *text = effective(node, name, IG_ATTR_STRING)->s;
    return text ? text : "";
}

ig_ints ig_attr_ints(const ig_node *node, const char *name) {
    return effective(node, name, IG_ATTR_INTS)->ints;
}

ig_floats ig_attr_floats(const ig_node *node, const char *name) {
    return effective(node, name, IG_ATTR_FLOATS)->floats;
}

ig_strings ig_attr_strings(const ig_node *node, const char *name) {
    return effective(node, name, IG_ATTR_STRINGS)->strings;
}

const ig_tensor *ig_attr_tensor(const ig_node *node, const char *name) {
    return effective(node, name, IG_ATTR_TENSOR)->tensor;
}

ig_graph *ig_attr_graph(const ig_node *node, const char *name) {
    return effective(node, name, IG_ATTR_GRAPH)->graph;
}

bool ig_attr_is(const ig_node *node, const char *name, const char *text) {
    return !strcmp(ig_attr_string(node, name), text);
}

void ig_set_attr(ig_node *node, ig_attr attr) {
    const ig_attr *old = ig_find_attr(node, attr.name);
    if (old)
        node->attrs.items[old - node->attrs.items] = attr;
    else
        IG_PUSH(node->graph->arena, node->attrs, attr);
}

void ig_set_int(ig_node *node, const char *name, int64_t value) {
    ig_set_attr(node, (ig_attr)IG_INT(name, value));
}

void ig_set_float(ig_node *node, const char *name, float value) {
    ig_set_attr(node, (ig_attr)IG_FLOAT(name, value));
}

void ig_set_string(ig_node *node, const char *name, const char *value) {
    ig_set_attr(node, (ig_attr)IG_TEXT(name, value));
}

void ig_set_ints(ig_node *node, const char *name, const int64_t *values, size_t count) {
    ig_ints ints = {ig_duplicate(node->graph->arena, values, count * sizeof *values), count};
    ig_set_attr(node, (ig_attr){.name = name, .kind = IG_ATTR_INTS, .ints = ints});
}

void ig_remove_attr(ig_node *node, const char *name) {
    const ig_attr *attr = ig_find_attr(node, name);
    if (!attr) return;
    size_t at = (size_t)(attr - node->attrs.items);
    node->attrs.count--;
    memmove(node->attrs.items + at, attr + 1, (node->attrs.count - at) * sizeof *attr);
}

void ig_copy_attrs(ig_node *to, const ig_node *from) {
    for (size_t i = 0; i < from->attrs.count; i++) ig_set_attr(to, from->attrs.items[i]);
}
