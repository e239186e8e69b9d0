/* The types that the host shares with every kernel. */
#ifndef IG_CUDA_KERNELS_PRELUDE_H
#define IG_CUDA_KERNELS_PRELUDE_H

enum { IG_FAULT_INDEX = 1, IG_FAULT_DIVISION_BY_ZERO = 2, IG_FAULT_VALUE = 3 };

/* One for each stream, in host memory that kernels can write. */
typedef struct ig_fault_record {
    int32_t kind; /* 0 until a kernel reports */
    int64_t value;
    const void *node;
} ig_fault_record;

typedef struct ig_fault {
    ig_fault_record *record;
    const void *node;
} ig_fault;

typedef struct ig_divisor {
    uint32_t value, multiplier, shift;
} ig_divisor;

#endif
