/* Which of the tactics that store weights in 16 bits a layer may have. */
#ifndef IG_BUILDER_WEIGHTS_H
#define IG_BUILDER_WEIGHTS_H

#include "builder/builder.h"

/* Whether the tactic, which fits the node, may store its weights as it does: that loses nothing, or
 * the policy allows it and they are within the type's range. */
bool ig_may_store_weights(const ig_policy *policy, const ig_tactic *tactic, const ig_node *node);

/* Whether a layer that may have half-size weights should, whatever a timing at its estimated shapes
 * says: the user demands it, or it is a product in a model that mostly runs on one token. */
bool ig_wants_half_weights(const ig_policy *policy, const ig_node *node);

#endif
