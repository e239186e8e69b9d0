/* Finding nodes that repeat an earlier one. */
#include "passes/rules.h"

#include <string.h>

/* Constants of up to this many elements are compared by content, and others by identity. */
enum { SMALL_CONSTANT = 64 };

/* Everything that decides what a node computes, as words. */
typedef struct signature {
    ig_arena *arena;
    IG_LIST(uint64_t) words;
} signature;

static void add_word(signature *s, uint64_t word) {
    IG_PUSH(s->arena, s->words, word);
}

static void add_bytes(signature *s, const void *data, size_t size) {
    add_word(s, size);
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + done, (size_t)ig_min(sizeof word, size - done));
        add_word(s, word);
    }
}

static void add_tensor(signature *s, const ig_tensor *tensor) {
    bool by_content = ig_dtype_in(tensor->dtype, IG_NUMBERS | IG_ONLY(IG_BOOL)) &&
                      ig_count(tensor) <= SMALL_CONSTANT;
    add_word(s, tensor->dtype);
    add_bytes(s, tensor->dim, (size_t)tensor->rank * sizeof(int64_t));
    if (!by_content) add_word(s, (uintptr_t)tensor->data);
    for (int64_t i = 0; by_content && i < ig_count(tensor); i++)
        add_word(s, ig_get_bits(tensor, i));
}

static void add_attr(signature *s, const ig_attr *attr) {
    add_bytes(s, attr->name, strlen(attr->name));
    switch (attr->kind) {
    case IG_ATTR_INT: add_word(s, (uint64_t)attr->i); break;
    case IG_ATTR_FLOAT: add_bytes(s, &attr->f, sizeof attr->f); break;
    case IG_ATTR_STRING: add_bytes(s, attr->s, strlen(attr->s)); break;
    case IG_ATTR_INTS: add_bytes(s, attr->ints.items, attr->ints.count * sizeof(int64_t)); break;
    case IG_ATTR_FLOATS:
        add_bytes(s, attr->floats.items, attr->floats.count * sizeof(float));
        break;
    case IG_ATTR_TENSOR: add_tensor(s, attr->tensor); break;
    default: add_word(s, (uintptr_t)attr); /* equal to no other */
    }
}

static void add_node(signature *s, const ig_node *node) {
    add_word(s, (uintptr_t)node->op);
    add_word(s, (uint64_t)node->in_count);
    for (int i = 0; i < node->in_count; i++) {
        const ig_tensor *constant = node->in[i] ? node->in[i]->fact.constant : NULL;
        add_word(s, constant ? UINT64_MAX : (uintptr_t)node->in[i]);
        if (constant) add_tensor(s, constant);
    }
    add_word(s, (uint64_t)node->out_count);
    for (int i = 0; i < node->out_count; i++) add_word(s, node->out[i] != NULL);
    for (size_t i = 0; i < node->attrs.count; i++) add_attr(s, &node->attrs.items[i]);
}

void ig_propose_repeat(ig_patch *p, ig_node *root, ig_map *seen) {
    if (root->op->flags & IG_OP_RANDOM || ig_has_bodies(root)) return;
    signature s = {.arena = p->graph->arena};
    add_node(&s, root);
    size_t size = s.words.count * sizeof(uint64_t);
    ig_node *earlier = ig_map_get(seen, s.words.items, size);
    if (!earlier || !earlier->graph) {
        ig_map_put(s.arena, seen, s.words.items, size, root);
        return;
    }
    for (int i = 0; i < root->out_count; i++)
        if (root->out[i]) ig_patch_replace(p, root->out[i], earlier->out[i]);
}
