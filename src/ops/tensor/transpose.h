/* The axes of a Transpose of known rank that has passed its shape rule. */
#ifndef IG_OPS_TENSOR_TRANSPOSE_H
#define IG_OPS_TENSOR_TRANSPOSE_H

#include "graph/op.h"

/* Which axis of the input is this axis of the output. */
int ig_transposed_axis(const ig_node *transpose, int axis);

/* The output seen as a stack of matrices. Their rows are the axes in [first, end), which are the
 * last ones of the input, and their columns are the axes after those. */
typedef struct ig_transposed_matrices {
    int first, end;
    int64_t rows, columns; /* estimates */
} ig_transposed_matrices;

/* False if the last axis stays where it is. */
bool ig_find_transposed_matrices(const ig_node *transpose, ig_transposed_matrices *m);

#endif
