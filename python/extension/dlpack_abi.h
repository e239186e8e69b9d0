/* The part of DLPack's binary interface that the extension uses. */
#ifndef IG_PY_DLPACK_ABI_H
#define IG_PY_DLPACK_ABI_H

#include <stdint.h>

/* DLPack's DLTensor, with its nested structures spelled out. */
typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

/* DLManagedTensor, which consumers of every version take. */
typedef struct managed_tensor {
    dl_tensor tensor;
    void *owner;
    void (*deleter)(struct managed_tensor *);
} managed_tensor;

/* DLManagedTensorVersioned, which alone can hold a read-only array. */
typedef struct versioned_tensor {
    uint32_t major, minor;
    void *owner;
    void (*deleter)(struct versioned_tensor *);
    uint64_t flags;
    dl_tensor tensor;
} versioned_tensor;

enum { MAJOR_VERSION = 1, CUDA_DEVICE = 2 };
enum { READ_ONLY = 1, IS_COPY = 2 };
enum { INT = 0, UINT = 1, FLOAT = 2, BFLOAT = 4, COMPLEX = 5, BOOL = 6, NO_CODE = -1 };
enum { E4M3FN = 10, E4M3FNUZ, E5M2, E5M2FNUZ, E8M0 };

#endif
