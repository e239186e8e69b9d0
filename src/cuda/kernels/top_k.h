/* The arguments of TopK's two stages. */
#ifndef IG_CUDA_KERNELS_TOP_K_H
#define IG_CUDA_KERNELS_TOP_K_H

enum { IG_SELECT_IN_SLICES, IG_SELECT_AND_SORT };

/* A long line is cut into slices, each of which puts its best k forward as finalists. The last
 * slice takes what is left over, so none has fewer than k. */
typedef struct ig_top_k_arguments {
    const void *x;
    void *values;
    int64_t *indices;
    void *finalists; /* [line][slice][k], if there is more than one slice */
    void *winners;   /* [line][k] */
    ig_walk x_lines, y_lines;
    int64_t x_step, y_step;
    uint32_t length, k, slices;
    int32_t wants_largest;
} ig_top_k_arguments;

#endif
