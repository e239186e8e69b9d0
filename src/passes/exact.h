/* Finding the places where a model counts on exact arithmetic, as one that sums a mask and compares
 * the sum with zero does. A shortcut that is off in the last bit would change its answer. */
#ifndef IG_PASSES_EXACT_H
#define IG_PASSES_EXACT_H

#include "graph/graph.h"

/* Whether the node's result is soon compared or truncated, with no other product between. */
bool ig_feeds_step_function(const ig_node *node);
/* That, or the node's constant input 1 has only round numbers, whose plain sums are exact. */
bool ig_is_exact_product(const ig_node *node);

#endif
