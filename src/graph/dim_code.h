/* Size expressions compiled to a list of integers, so that they fit in a node's attribute. They
 * read the dimensions of that node's inputs, and leave one result for each expression. */
#ifndef IG_GRAPH_DIM_CODE_H
#define IG_GRAPH_DIM_CODE_H

#include "graph/graph.h"

/* Starts as {0}. */
typedef struct ig_dim_code {
    IG_LIST(int64_t) words;
    IG_LIST(ig_value *) sources; /* the inputs of the graph that the words refer to, by position */
} ig_dim_code;

/* Appends `d`. False, with nothing appended, if the shapes of g's inputs do not determine it. */
bool ig_compile_dim(ig_dim_code *code, const ig_graph *g, ig_dim d);
/* Appends one dimension of one of g's inputs, whatever symbol it has. */
void ig_compile_input_dim(ig_dim_code *code, const ig_graph *g, ig_value *input, int axis);

/* Writes at most `capacity` results, and their number. Refuses malformed words. */
ig_status ig_evaluate_dims(ig_ints words, const ig_type *const *sources, int source_count,
                           ig_dim *results, size_t capacity, size_t *count);

#endif
