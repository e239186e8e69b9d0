/* Sets of element types, and the encodings of the narrow floats. */
#ifndef IG_BASE_DTYPE_H
#define IG_BASE_DTYPE_H

#include <ingot/types.h>

enum { IG_DTYPE_COUNT = IG_FLOAT6E3M2 + 1 };

typedef uint32_t ig_dtypes;

#define IG_ONLY(dtype) ((ig_dtypes)1 << (dtype))
#define IG_FLOATS                                                                                  \
    (IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_FLOAT64) | IG_ONLY(IG_FLOAT16) | IG_ONLY(IG_BFLOAT16))
#define IG_FLOAT8S                                                                                 \
    (IG_ONLY(IG_FLOAT8E4M3FN) | IG_ONLY(IG_FLOAT8E4M3FNUZ) | IG_ONLY(IG_FLOAT8E5M2) |              \
     IG_ONLY(IG_FLOAT8E5M2FNUZ))
#define IG_FLOAT6S (IG_ONLY(IG_FLOAT6E2M3) | IG_ONLY(IG_FLOAT6E3M2))
#define IG_NARROW_FLOATS (IG_FLOAT8S | IG_FLOAT6S | IG_ONLY(IG_FLOAT4E2M1) | IG_ONLY(IG_FLOAT8E8M0))
#define IG_SIGNED (IG_ONLY(IG_INT8) | IG_ONLY(IG_INT16) | IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64))
#define IG_UNSIGNED                                                                                \
    (IG_ONLY(IG_UINT8) | IG_ONLY(IG_UINT16) | IG_ONLY(IG_UINT32) | IG_ONLY(IG_UINT64))
#define IG_INTEGERS (IG_SIGNED | IG_UNSIGNED)
#define IG_BYTE_INTEGERS (IG_ONLY(IG_INT8) | IG_ONLY(IG_UINT8))
#define IG_NARROW_INTEGERS                                                                         \
    (IG_ONLY(IG_INT4) | IG_ONLY(IG_UINT4) | IG_ONLY(IG_INT2) | IG_ONLY(IG_UINT2))
#define IG_NUMBERS (IG_FLOATS | IG_INTEGERS)
#define IG_COMPLEXES (IG_ONLY(IG_COMPLEX64) | IG_ONLY(IG_COMPLEX128))
#define IG_ALL_TYPES (IG_ONLY(IG_DTYPE_COUNT) - 2)

static inline bool ig_dtype_in(ig_dtype dtype, ig_dtypes set) {
    return (unsigned)dtype < IG_DTYPE_COUNT && (set >> dtype & 1);
}

/* Narrow types count in these two; bool is neither. */
static inline bool ig_is_float(ig_dtype dtype) {
    return ig_dtype_in(dtype, IG_FLOATS | IG_NARROW_FLOATS);
}

static inline bool ig_is_integer(ig_dtype dtype) {
    return ig_dtype_in(dtype, IG_INTEGERS | IG_NARROW_INTEGERS);
}

/* For the float types of 16 bits or fewer. Encoding rounds to nearest, ties to even. With
 * `saturate`, a float8 clamps where it would overflow, as ONNX's Cast describes. */
double ig_decode_float(ig_dtype dtype, uint32_t bits);
uint32_t ig_encode_float(ig_dtype dtype, double value, bool saturate);

#endif
