/* Keys that tell which layers are alike. */
#include <string.h>

#include "builder/builder.h"

typedef struct key {
    ig_arena *arena;
    IG_LIST(int64_t) words;
    bool weights;
} key;

static void add(key *k, int64_t word) {
    IG_PUSH(k->arena, k->words, word);
}

static void add_bytes(key *k, const void *data, size_t size) {
    add(k, (int64_t)ig_hash(size ? data : "", size));
}

static void add_text(key *k, const char *text) {
    add_bytes(k, text, text ? strlen(text) : 0);
}

static void add_node(key *k, const ig_node *node);

static void add_tensor(key *k, const ig_tensor *tensor) {
    add(k, tensor->dtype);
    add_bytes(k, tensor->dim, (size_t)tensor->rank * sizeof *tensor->dim);
    if (tensor->dtype != IG_STRING) add_bytes(k, tensor->data, ig_tensor_bytes(tensor));
}

/* Weights are shared only where such an attribute is the very same. A rough likeness will do for
 * timing, whose keys must hold no address. */
static void add_nested_attr(key *k, const ig_attr *attr) {
    if (k->weights)
        add(k, (int64_t)(intptr_t)attr->tensor);
    else if (attr->kind == IG_ATTR_TENSOR)
        add_tensor(k, attr->tensor);
    else if (attr->kind == IG_ATTR_GRAPH)
        for (const ig_node *node = attr->graph->first; node; node = node->next) add_node(k, node);
}

static void add_attr(key *k, const ig_attr *attr) {
    add_text(k, attr->name);
    switch (attr->kind) {
    case IG_ATTR_INT: add(k, attr->i); break;
    case IG_ATTR_FLOAT: add_bytes(k, &attr->f, sizeof attr->f); break;
    case IG_ATTR_STRING: add_text(k, attr->s); break;
    case IG_ATTR_INTS: add_bytes(k, attr->ints.items, attr->ints.count * sizeof(int64_t)); break;
    case IG_ATTR_FLOATS:
        add_bytes(k, attr->floats.items, attr->floats.count * sizeof(float));
        break;
    case IG_ATTR_STRINGS:
        for (size_t i = 0; i < attr->strings.count; i++) add_text(k, attr->strings.items[i].data);
        break;
    default: add_nested_attr(k, attr);
    }
}

static void add_value(key *k, const ig_value *value) {
    const ig_tensor *constant = value ? value->fact.constant : NULL;
    add(k, !value ? 0 : constant ? 1 : 2);
    if (!value || (k->weights && !constant)) return;
    const ig_type *type = &value->fact.type;
    add(k, type->dtype);
    add(k, type->rank);
    for (int i = 0; i < type->rank; i++) {
        add(k, ig_dim_is_const(type->dim[i]));
        add(k, ig_dim_estimate(type->dim[i]));
    }
    if (k->weights) add(k, (int64_t)(intptr_t)constant->data);
}

static void add_node(key *k, const ig_node *node) {
    add_text(k, node->op->domain);
    add_text(k, node->op->name);
    add_text(k, node->tactic);
    add(k, node->in_count);
    add(k, node->out_count);
    for (int i = 0; i < node->in_count; i++) add_value(k, node->in[i]);
    for (int i = 0; i < node->out_count; i++) add_value(k, node->out[i]);
    for (size_t i = 0; i < node->attrs.count; i++) add_attr(k, &node->attrs.items[i]);
}

ig_bytes ig_layer_signature(ig_arena *arena, const ig_node *node, bool weights) {
    key k = {.arena = arena, .weights = weights};
    add_node(&k, node);
    return (ig_bytes){k.words.items, k.words.count * sizeof(int64_t)};
}
