/* The parts of a generated kernel's arguments, which are a fault, then ports, then numbers. */
#ifndef IG_CUDA_KERNELS_GENERATED_H
#define IG_CUDA_KERNELS_GENERATED_H

enum { GENERATED_THREADS = 256, GENERATED_TILE = 32 };

typedef struct generated_port {
    void *data;
    int64_t gap; /* elements between the end of a row and the start of the next */
} generated_port;

typedef struct generated_number {
    int64_t value;
    uint32_t multiplier, shift; /* of its ig_divisor */
} generated_number;

#endif
