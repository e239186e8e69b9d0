/* Chain(settings..., operands...) {body}
 *
 * Operators that compute or move elements one at a time, which a GPU runs as one kernel. The body
 * has an input for each of the node's, and one output. It is not control flow: it is never
 * rewritten, planned or given tactics.
 *
 * The first IG_CHAIN_SETTINGS inputs, of which any may be left out, are those whose contents the
 * body's shape rules read. Such inputs that are constant are in the body itself. */
#ifndef IG_OPS_FUSED_CHAIN_H
#define IG_OPS_FUSED_CHAIN_H

#include "graph/op.h"

enum { IG_CHAIN_SETTINGS = 8 };

/* NULL if the node is not a Chain. */
const ig_graph *ig_chain_body(const ig_node *node);

/* The shape of each value of the body, by id, for these inputs. Only settings have data. */
ig_status ig_size_chain(const ig_node *chain, const ig_tensor *const *in, ig_arena *arena,
                        const ig_tensor *const **tensors);

/* The body's one Transpose, if all its other nodes are elementwise and it has the result's shape.
 * Else NULL. */
const ig_node *ig_chain_transpose(const ig_node *chain);

#endif
