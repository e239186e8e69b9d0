/* NumPy's matrix product, for the operators that are built on it. */
#ifndef IG_OPS_NN_MATMUL_H
#define IG_OPS_NN_MATMUL_H

#include "graph/op.h"
#include "ops/nn/product.h"

/* The tensors are all floats or all integers. Transposing swaps the last two axes, if any. */
typedef struct ig_matmul {
    const ig_tensor *a, *b;
    const ig_tensor *bias; /* one element for each column, or NULL */
    ig_tensor *y;
    bool transpose_a, transpose_b;
} ig_matmul;

/* Sets the shape of `y`. */
ig_status ig_matmul_shape(const ig_fact *a, const ig_fact *b, bool transpose_a, bool transpose_b,
                          ig_type *y);
/* Computes a range of the elements of the result. */
void ig_multiply_range(const ig_matmul *m, ig_span range, ig_arena *scratch);

static inline void ig_multiply(const ig_matmul *m, ig_arena *scratch) {
    ig_multiply_range(m, (ig_span){0, ig_count(m->y)}, scratch);
}

#endif
