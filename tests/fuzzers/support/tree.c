/* Parses and writes trees of fields. */
#include "support/tree.h"

#include <string.h>

enum { DEEPEST = 40 };

static int depth_of(const twig *t) {
    return t ? 1 + depth_of(t->parent) : 0;
}

/* The schema's check passes over the messages that only plans have. */
static ig_message kind_of(const twig *parent, uint32_t number) {
    if (!parent) return IG_MODEL_PROTO;
    if (depth_of(parent) > DEEPEST) return IG_NO_MESSAGE;
    if (parent->kind == IG_INFO_PROTO && number == IG_INFO_CONSTANT) return IG_HOLDER_PROTO;
    if (parent->kind == IG_INFO_PROTO && (number == IG_INFO_SCALE || number == IG_INFO_ZERO_POINT))
        return IG_TENSOR_PROTO;
    return ig_nested_message(parent->kind, number);
}

twig *add_number(ig_arena *arena, twig *parent, uint32_t number, ig_wire_type type,
                 uint64_t value) {
    twig *t = IG_NEW(arena, twig, 1);
    *t = (twig){number, type, value, .bytes = {"", 0}, .parent = parent};
    if (parent) IG_PUSH(arena, parent->children, t);
    return t;
}

twig *add_bytes(ig_arena *arena, twig *parent, uint32_t number, ig_bytes bytes) {
    twig *t = add_number(arena, parent, number, IG_WIRE_BYTES, 0);
    t->bytes = bytes;
    t->kind = kind_of(parent, number);
    for (ig_field field = ig_fields(bytes, 0); t->kind && ig_next_field(&field);) {
        if (field.type == IG_WIRE_BYTES)
            add_bytes(arena, t, field.number, field.bytes);
        else
            add_number(arena, t, field.number, field.type, field.value);
    }
    return t;
}

twig *add_text(ig_arena *arena, twig *parent, uint32_t number, const char *text) {
    return add_bytes(arena, parent, number, (ig_bytes){text, strlen(text)});
}

twig *add_copy(ig_arena *arena, twig *parent, const twig *original) {
    if (original->type == IG_WIRE_BYTES)
        return add_bytes(arena, parent, original->number, contents_of(arena, original));
    return add_number(arena, parent, original->number, original->type, original->value);
}

twig *child_of(const twig *parent, uint32_t number) {
    for (size_t i = parent ? parent->children.count : 0; i-- > 0;)
        if (parent->children.items[i]->number == number) return parent->children.items[i];
    return NULL;
}

void delete_children(twig *parent, uint32_t number) {
    for (twig *t; (t = child_of(parent, number));) t->number = 0;
}

void list_twigs(ig_arena *arena, const twig *root, twigs *list) {
    for (size_t i = 0; i < root->children.count; i++) {
        twig *t = root->children.items[i];
        if (!t->number) continue;
        IG_PUSH(arena, *list, t);
        list_twigs(arena, t, list);
    }
}

ig_bytes contents_of(ig_arena *arena, const twig *t) {
    if (!t->kind) return t->bytes;
    ig_writer w = {.arena = arena};
    for (size_t i = 0; i < t->children.count; i++) {
        const twig *child = t->children.items[i];
        if (!child->number) continue;
        if (child->type == IG_WIRE_BYTES)
            ig_write_bytes(&w, child->number, contents_of(arena, child));
        else if (child->type == IG_WIRE_FIXED32)
            ig_write_float(&w, child->number, ig_float_from_bits(child->value));
        else
            ig_write_int(&w, child->number, (int64_t)child->value);
    }
    return w.size ? ig_written(&w) : (ig_bytes){"", 0};
}
