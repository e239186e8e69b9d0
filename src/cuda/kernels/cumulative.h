/* The arguments of CumSum and CumProd. */
#ifndef IG_CUDA_KERNELS_CUMULATIVE_H
#define IG_CUDA_KERNELS_CUMULATIVE_H

enum { IG_CUMULATIVE_RUN = 4 }; /* the elements in a row that a thread takes */

typedef struct ig_cumulative_arguments {
    const void *x;
    void *y;
    ig_walk lines;
    int64_t length;
    int64_t start, step; /* within a line; the step is negative in reverse */
    ig_team team;
    int32_t is_exclusive;
} ig_cumulative_arguments;

#endif
