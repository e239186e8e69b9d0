/* The names and widths of the element types. */
#include "base/dtype.h"

static const struct {
    const char *name;
    int bits;
} dtypes[IG_DTYPE_COUNT] = {
    [IG_UNDEFINED] = {"undefined", 0},
    [IG_FLOAT32] = {"float32", 32},
    [IG_UINT8] = {"uint8", 8},
    [IG_INT8] = {"int8", 8},
    [IG_UINT16] = {"uint16", 16},
    [IG_INT16] = {"int16", 16},
    [IG_INT32] = {"int32", 32},
    [IG_INT64] = {"int64", 64},
    [IG_STRING] = {"string", 8 * sizeof(ig_string)},
    [IG_BOOL] = {"bool", 8},
    [IG_FLOAT16] = {"float16", 16},
    [IG_FLOAT64] = {"float64", 64},
    [IG_UINT32] = {"uint32", 32},
    [IG_UINT64] = {"uint64", 64},
    [IG_COMPLEX64] = {"complex64", 64},
    [IG_COMPLEX128] = {"complex128", 128},
    [IG_BFLOAT16] = {"bfloat16", 16},
    [IG_FLOAT8E4M3FN] = {"float8e4m3fn", 8},
    [IG_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8},
    [IG_FLOAT8E5M2] = {"float8e5m2", 8},
    [IG_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8},
    [IG_UINT4] = {"uint4", 4},
    [IG_INT4] = {"int4", 4},
    [IG_FLOAT4E2M1] = {"float4e2m1", 4},
    [IG_FLOAT8E8M0] = {"float8e8m0", 8},
    [IG_UINT2] = {"uint2", 2},
    [IG_INT2] = {"int2", 2},
    [IG_FLOAT6E2M3] = {"float6e2m3", 6},
    [IG_FLOAT6E3M2] = {"float6e3m2", 6},
};

const char *ig_dtype_name(ig_dtype dtype) {
    return dtypes[(unsigned)dtype < IG_DTYPE_COUNT ? dtype : IG_UNDEFINED].name;
}

int ig_dtype_bits(ig_dtype dtype) {
    return (unsigned)dtype < IG_DTYPE_COUNT ? dtypes[dtype].bits : 0;
}
