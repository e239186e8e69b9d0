/* The arguments of the kernel for MatMulNBits. */
#ifndef IG_CUDA_KERNELS_NBITS_H
#define IG_CUDA_KERNELS_NBITS_H

enum { IG_NBITS_THREADS = 128 };
enum { IG_NO_ZERO_POINTS, IG_PACKED_ZERO_POINTS, IG_REAL_ZERO_POINTS };

typedef struct ig_nbits_arguments {
    const void *a, *scales, *zero_points, *bias;
    const uint32_t *b;
    void *y;
    int64_t rows, a_stride, y_stride;
    int32_t a_aligned;
} ig_nbits_arguments;

#endif
