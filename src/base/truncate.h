/* Converting any real to an integer, with no undefined behaviour. */
#ifndef IG_BASE_TRUNCATE_H
#define IG_BASE_TRUNCATE_H

#include "base/dtype.h"

#include <math.h>

/* Truncates. What no 64-bit integer can hold stops at the nearest that can, and NaN gives 0. */
static inline int64_t ig_real_to_integer(double value, ig_dtype dtype) {
    if (isnan(value)) return 0;
    if (value < -0x1p63) return INT64_MIN;
    if (value < 0x1p63) return (int64_t)value;
    if (dtype != IG_UINT64) return INT64_MAX;
    return (int64_t)(value < 0x1p64 ? (uint64_t)value : UINT64_MAX);
}

#endif
