/* A Protocol Buffers message as a tree that can be edited. */
#ifndef IG_FUZZERS_TREE_H
#define IG_FUZZERS_TREE_H

#include "onnx/schema.h"

typedef struct twig twig;
typedef IG_LIST(twig *) twigs;

/* One field. */
struct twig {
    uint32_t number; /* 0 once it has been deleted */
    ig_wire_type type;
    uint64_t value;
    ig_bytes bytes;
    ig_message kind; /* if it has children in place of bytes */
    twigs children;
    twig *parent;
};

/* Adds a field whose contents are `bytes`; with no parent, makes the root of a ModelProto. */
twig *add_bytes(ig_arena *arena, twig *parent, uint32_t number, ig_bytes bytes);
twig *add_text(ig_arena *arena, twig *parent, uint32_t number, const char *text);
twig *add_number(ig_arena *arena, twig *parent, uint32_t number, ig_wire_type type, uint64_t value);
twig *add_copy(ig_arena *arena, twig *parent, const twig *original);
/* The last such field, or NULL. `parent` may be NULL. */
twig *child_of(const twig *parent, uint32_t number);
void delete_children(twig *parent, uint32_t number);
/* Appends all that lies below `root`. */
void list_twigs(ig_arena *arena, const twig *root, twigs *list);
ig_bytes contents_of(ig_arena *arena, const twig *t);

static inline bool is_field(const twig *t, ig_message kind, uint32_t number) {
    return t->parent->kind == kind && t->number == number;
}

/* mutate.c: a ModelProto with a few changes, of which some may come from `donor`. */
ig_bytes mutate_model(ig_arena *arena, ig_bytes model, ig_bytes donor, unsigned seed);
/* The same for any bytes, with libFuzzer's own changes. */
ig_bytes mutate_bytes(ig_arena *arena, ig_bytes bytes);

#endif
