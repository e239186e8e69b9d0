/* A patch: the new nodes that a rule proposes, and the values that they replace.
 *
 * Building one never needs checking. If a step cannot be done, or an operator's rule refuses a new
 * node, the patch is abandoned: later steps still return values, though perhaps of unknown type,
 * and the graph is left as it was. */
#ifndef IG_PASSES_PATCH_H
#define IG_PASSES_PATCH_H

#include "passes/match.h"
#include "passes/passes.h"

typedef struct ig_replacement {
    ig_value *old, *with;
} ig_replacement;

typedef struct ig_patch {
    ig_graph *graph;
    const ig_pass_options *options;
    /* New nodes go ahead of it, and are named after it. It starts as the rule's root; a rule may
     * point it at a later node before adding any. */
    ig_node *anchor;
    IG_LIST(ig_node *) added;
    IG_LIST(ig_replacement) replacements;
    bool abandoned;
    bool out_of_memory;
    ig_arena *folded;    /* holds what folding computes; its budget is the limit on that */
    const char *refusal; /* why folding ran out of memory */
    ig_map marks;        /* unlike the rest, they last for a whole sweep */
} ig_patch;

/* ---- For rules ---- */

/* Adds a node with one output, "Mul" or "ingot.Conv". Give it attributes, then infer it. */
ig_node *ig_patch_node(ig_patch *p, const char *op, ig_value *const *inputs, int in_count);
/* The same, with the name, origins and attributes of `like`. */
ig_node *ig_patch_like(ig_patch *p, const ig_node *like, const char *op, ig_value *const *inputs,
                       int in_count);
/* Adds a duplicate of `node`. Change its inputs or attributes, then infer it. */
ig_node *ig_patch_copy(ig_patch *p, const ig_node *node);
/* Returns the node's first output. */
ig_value *ig_patch_infer(ig_patch *p, ig_node *node);
/* Adds and infers a node that needs no attributes. */
ig_value *ig_patch_op(ig_patch *p, const char *op, ig_value *const *inputs, int in_count);
ig_value *ig_patch_cast(ig_patch *p, ig_value *x, ig_dtype to);

ig_value *ig_patch_axes(ig_patch *p, const ig_axes *axes);
ig_value *ig_patch_int(ig_patch *p, int64_t item);
ig_value *ig_patch_float(ig_patch *p, double scalar);
/* A float32 vector, and its elements for the caller to fill. */
ig_value *ig_patch_vector(ig_patch *p, int64_t count, float **elements);
/* A tensor of the static `type` that holds size expressions; NULL, with nothing added, unless the
 * shapes of the graph's inputs determine them all. */
ig_value *ig_patch_dims(ig_patch *p, const ig_type *type, const ig_dim *elements);
/* The same for an int64 vector. */
ig_value *ig_patch_sizes(ig_patch *p, const ig_dim *sizes, int count);

/* These three return `x` itself if it needs no change. */
ig_value *ig_patch_transpose(ig_patch *p, ig_value *x, const ig_axes *perm);
/* To the dimensions of `shape`, which must hold as many elements as `x` on every valid input. */
ig_value *ig_patch_reshape(ig_patch *p, ig_value *x, const ig_type *shape);
/* Inserts `count` axes of size 1 ahead of axis `position`. */
ig_value *ig_patch_unsqueeze(ig_patch *p, ig_value *x, int position, int count);
/* Adds and infers a Split into `count` parts of these sizes. */
ig_node *ig_patch_split(ig_patch *p, ig_value *x, int64_t axis, const int64_t *sizes, int count);

/* Marks a value whose layout this sweep has decided. */
void ig_mark(ig_patch *p, const ig_value *value);
bool ig_is_marked(const ig_patch *p, const ig_value *value);

/* A patch that replaces nothing is no match. Types that provably differ abandon it. */
void ig_patch_replace(ig_patch *p, ig_value *old, ig_value *with);
/* Moves `second` ahead of `first`, whose result is its first input. */
void ig_patch_swap(ig_patch *p, const ig_node *first, const ig_node *second);

/* ---- For the driver ---- */

void ig_begin_patch(ig_patch *p, ig_node *root);
/* Applies the patch and removes what it leaves unread, or else removes its new nodes. */
bool ig_finish_patch(ig_patch *p);
/* Removes the nodes that no output depends on. */
void ig_remove_dead_nodes(ig_graph *g);

#endif
