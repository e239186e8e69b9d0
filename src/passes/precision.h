/* Half-size floats, float16 and bfloat16. The rules know only float32, so a model's half-size nodes
 * are widened ahead of them and, on a device, narrowed again afterwards. Every graph's inputs and
 * outputs keep their types. */
#ifndef IG_PASSES_PRECISION_H
#define IG_PASSES_PRECISION_H

#include "passes/match.h"
#include "passes/passes.h"

static inline bool ig_is_half(ig_dtype dtype) {
    return ig_dtype_in(dtype, IG_HALF_TYPES);
}

/* ---- retype.c ---- */

typedef enum ig_role {
    IG_ROLE_FIXED, /* its types cannot be changed */
    IG_ROLE_MOVES,
    IG_ROLE_MAPS, /* elementwise */
    IG_ROLE_POOLS,
    IG_ROLE_SUMS,
    IG_ROLE_NORMALIZES, /* its results are small, whatever its operands are */
    IG_ROLE_MULTIPLIES
} ig_role;

/* Fixed, unless the node computes in `dtype` and could as well in the others of the three. */
ig_role ig_role_of(const ig_node *node, ig_dtype dtype);
/* Whether this input is a float that must have the type that the node computes in. */
bool ig_is_tied_input(const ig_node *node, int input);
/* Whether this input may be of any of those types, whatever the node's others are. */
bool ig_is_free_input(const ig_node *node, int input);

/* Makes the half-size nodes float32. Casts that ig_is_region_edge tells from the model's own are
 * left around each region; large weights stay behind theirs, since folding does not widen them. */
void ig_widen_regions(ig_graph *g);
bool ig_is_region_edge(const ig_node *node);
/* The same for the CPU, which never narrows them again: with a few more operators. */
void ig_widen_for_good(ig_graph *g);
/* Turns the edges into plain Casts. */
void ig_forget_region_edges(ig_graph *g);
/* Gives each node its type in `chosen`, by ig_node_index, unless that is IG_UNDEFINED, and turns
 * the regions' edges into plain Casts. Leaves subgraphs alone. */
void ig_narrow_nodes(ig_graph *g, const ig_dtype *chosen, const ig_pass_options *options);

/* Unique to a node that has an output, and below its graph's value_count. */
static inline int ig_node_index(const ig_node *node) {
    int first = 0;
    while (!node->out[first]) first++;
    return node->out[first]->id;
}

/* ---- narrowing.c ---- */

/* Narrows the regions that were widened and, where the policy allows, what else is safe to. */
void ig_narrow_regions(ig_graph *g, const ig_pass_options *options);

#endif
