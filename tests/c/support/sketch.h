/* Small graphs from text, for tests of the passes. Statements end with `;`:
 *
 *     x = float 2 8;           an input, float, half, bfloat, bool or long, with its dimensions
 *     w = const half 8 4;      a random constant
 *     c = const float 4 of 1e9;    one that is filled with a number
 *     s = ints 0 -1;           an int64 vector
 *     y = Softmax x axis=0;    a node, with attributes that are integers or lists such as 1,0
 *     return y;
 *
 * Names are one letter. Random floats lie between -1 and 1, and integers between 0 and 3. */
#ifndef IG_TESTS_SKETCH_H
#define IG_TESTS_SKETCH_H

#include "graph/graph.h"

/* The same text gives the same numbers. `parent` is for a subgraph, and may be NULL. */
ig_graph *sketch_graph(ig_arena *arena, const ig_graph *parent, const char *text);
/* Tensors for the graph's inputs. */
ig_tensor **sketch_inputs(ig_arena *arena, const ig_graph *g);

#endif
