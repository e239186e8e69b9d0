/* The arguments of the kernel that copies the parts of a Concat or a Split. */
#ifndef IG_CUDA_KERNELS_PARTS_H
#define IG_CUDA_KERNELS_PARTS_H

enum { PARTS_THREADS = 256, PARTS_AT_ONCE = 12 };

/* Slabs of rows of units. Strides are in units too. */
typedef struct part_side {
    void *data;
    int64_t slab_stride, row_stride;
} part_side;

typedef struct part_copy {
    part_side from, to;
    int64_t count, rows, columns;
    ig_divisor by_rows, by_columns;
    int32_t unit;        /* 1, 2, 4, 8 or 16 bytes */
    int32_t first_block; /* its blocks end where the next part's begin */
} part_copy;

typedef struct parts_arguments {
    int32_t count;
    part_copy part[PARTS_AT_ONCE];
} parts_arguments;

#endif
