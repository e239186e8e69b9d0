/* The arguments of a reduction's two stages, and of the normalization that may follow them. */
#ifndef IG_CUDA_KERNELS_REDUCE_H
#define IG_CUDA_KERNELS_REDUCE_H

enum { IG_REDUCE_LINES, IG_REDUCE_PARTS, IG_NORMALIZE_VECTORS, IG_NORMALIZE_ELEMENTS };
enum { IG_REDUCER_STATE_BYTES = 16, IG_GROUP_NORM_WIDTH = 4 };

/* A line is cut into as many parts as the grid has blocks along its second axis. */
typedef struct ig_reduce_arguments {
    const void *x;
    void *y;
    void *parts; /* [line][part]; NULL if there is no second stage */
    ig_walk lines, along;
    int64_t part_length;
    ig_team team;
} ig_reduce_arguments;

typedef struct ig_merge_arguments {
    const void *parts;
    void *y;
    int64_t results, parts_per_result;
    int64_t length; /* of a whole line */
    ig_team team;
} ig_merge_arguments;

typedef struct ig_group_statistics {
    float mean, variance;
} ig_group_statistics;

typedef struct ig_group_norm_arguments {
    const void *x, *scale, *bias;
    void *y;
    const ig_group_statistics *statistics; /* [image][group] */
    int64_t rows, pixels, channels, groups, x_stride, y_stride;
    ig_divisor group_size;
    float epsilon;
} ig_group_norm_arguments;

#endif
