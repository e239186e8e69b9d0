/* The arguments of the kernels for MatMul, Conv and ConvTranspose, and for QMatMul and QConv.
 *
 * Each of these is a number of matrix products, its places: one for each matrix of a batch, group
 * of a convolution and phase of a transposed one. A convolution's rows are output pixels, and its
 * depth runs over the taps of the kernel and, within each tap, over the channels. */
#ifndef IG_CUDA_KERNELS_PRODUCT_H
#define IG_CUDA_KERNELS_PRODUCT_H

enum { IG_PRODUCT_AXES = 10, IG_PRODUCT_EXTRAS = 7 };
/* The columns that a thread finishes together, where their alignment allows. */
enum { IG_OUTPUT_VECTOR = 4 };
/* Floats after each row of sums in shared memory, which spread the rows over the banks. */
enum { IG_SUMS_PADDING = 8 };

/* When a tensor may be accessed in vectors. The middle two depend on an argument. */
enum { IG_VECTORS_NEVER, IG_VECTORS_MAYBE, IG_VECTORS_USUALLY, IG_VECTORS_ALWAYS };

/* A transposed convolution's outputs fall into `stride` phases along an axis. Each phase is an
 * ordinary convolution with every (stride / common)th position of the kernel. */
typedef struct ig_product_axis {
    int32_t input, output, kernel, stride, dilation, pad;
    int32_t common;             /* the greatest common divisor of stride and dilation */
    ig_divisor positions, taps; /* of one phase */
} ig_product_axis;

/* Those that are constants are also written into the source. */
typedef struct ig_product_sizes {
    int32_t rows, columns, depth;
    ig_divisor channels, groups;
    ig_product_axis axis[IG_PRODUCT_AXES];
} ig_product_sizes;

/* The matrices of A and B that a step along a batch axis passes. */
typedef struct ig_batch_axis {
    ig_divisor size;
    int32_t a_step, b_step;
} ig_batch_axis;

/* The layout of B, in elements. A group of filters is a matrix. */
typedef struct ig_weight_steps {
    int64_t matrix, column, tap, channel;
} ig_weight_steps;

typedef struct ig_product_rows {
    void *data;
    int32_t stride; /* 0 if one row serves all */
} ig_product_rows;

/* ---- 8-bit products: see ops/fused/quantized.h ---- */

/* The kernels that may come ahead of the product's own, in this order. */
enum { IG_FIND_RANGES = 2, IG_ENCODE_ROWS, IG_SUM_PATCHES };
enum { IG_PREPARING_THREADS = 256, IG_MOST_RANGES = 256, IG_PRODUCT_ROUNDINGS = 48 };

typedef struct ig_product_coding {
    float scale;
    int32_t zero_point;
} ig_product_coding;

typedef struct ig_product_codes {
    ig_product_coding x; /* if it is static */
    /* For each output channel. The sums are of the weights as they are packed. */
    const float *w_scales;
    const int32_t *w_sums, *w_zero_points;
    /* A dynamic input, the range that each block finds in it, and one coding or each row's. */
    const float *floats;
    int32_t float_rows, float_columns, float_stride, range_count;
    float *ranges;
    ig_product_coding *codings;
    /* Where weights have zero points: each group's sum of x - x_zero_point in each row. */
    int32_t *patch_sums;
    /* By instruction of the epilogue, so that layers with other scales share their source. */
    float roundings[IG_PRODUCT_ROUNDINGS][2];
} ig_product_codes;

typedef struct ig_product_arguments {
    ig_product_sizes sizes;
    ig_batch_axis batch[IG_PRODUCT_AXES];
    ig_product_rows a, y, extra[IG_PRODUCT_EXTRAS];
    const void *b, *bias;
    ig_weight_steps b_steps;
    int32_t a_aligned, b_aligned, y_aligned; /* the last covers the bias and the extras too */
    ig_divisor row_tiles, column_tiles;
    /* With split-K: the depth that a block sums, and a tile of sums for each block. */
    int32_t split_depth, splits;
    void *partial_sums;
    ig_product_codes codes;
} ig_product_arguments;

#endif
