/* The arguments of a channels-last pool. */
#ifndef IG_CUDA_KERNELS_POOL_H
#define IG_CUDA_KERNELS_POOL_H

enum { IG_POOL_VECTORS, IG_POOL_ELEMENTS };
enum { IG_POOL_AXES = 3, IG_POOL_VECTOR_BYTES = 16 };

typedef struct ig_pool_axis {
    int64_t input, output, stride, dilation, pad_begin, pad_end;
} ig_pool_axis;

typedef struct ig_pool_arguments {
    const void *x;
    void *y;
    int64_t pixels, channels, x_stride, y_stride; /* the pixels are the output's, of all images */
    ig_pool_axis axes[IG_POOL_AXES];              /* innermost first */
    int32_t counts_padding;
} ig_pool_arguments;

#endif
