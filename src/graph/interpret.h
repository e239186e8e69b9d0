/* The plain interpreter: reference kernels, one after another, every result kept in an arena.
 * It folds constants, and is the yardstick in tests. */
#ifndef IG_GRAPH_INTERPRET_H
#define IG_GRAPH_INTERPRET_H

#include "graph/op.h"

/* `in` has node->in_count entries, at any alignment, and `out` receives node->out_count; both are
 * NULL where the node leaves them out. */
ig_status ig_interpret_node(ig_arena *arena, const ig_node *node, const ig_tensor *const *in,
                            const ig_tensor **out);
ig_status ig_interpret_graph(ig_arena *arena, const ig_graph *g, const ig_tensor *const *inputs,
                             const ig_tensor **outputs);

#endif
