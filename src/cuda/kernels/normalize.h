/* The arguments of the kernels that normalize each line of a tensor. */
#ifndef IG_CUDA_KERNELS_NORMALIZE_H
#define IG_CUDA_KERNELS_NORMALIZE_H

enum { IG_LINES_IN_VECTORS, IG_LINES_IN_ELEMENTS };
enum { IG_SOFTMAX, IG_HALF_SOFTMAX, IG_LOG_SOFTMAX, IG_LAYER_NORM, IG_RMS_NORM };

/* A thread keeps this many of a line's vectors, or else elements, in its registers. */
enum { IG_LINE_WIDTH = 4, IG_HELD_PER_THREAD = 4 };

typedef struct ig_normalize_arguments {
    const void *x, *scale, *bias;
    void *y;
    float *mean, *inverse_deviation;
    ig_walk x_lines, y_lines;
    int64_t length, x_step, y_step;
    ig_team team;
    float epsilon;
} ig_normalize_arguments;

#endif
