/* Arithmetic on sizes. */
#ifndef IG_BASE_SIZES_H
#define IG_BASE_SIZES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline int64_t ig_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t ig_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t ig_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline int64_t ig_round_up(int64_t a, int64_t multiple) {
    return ig_ceil_div(a, multiple) * multiple;
}

/* These two stop at the ends of the range, where a later size check refuses them. */
static inline int64_t ig_saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    if (!__builtin_add_overflow(a, b, &sum)) return sum;
    return a < 0 ? INT64_MIN : INT64_MAX;
}

static inline int64_t ig_saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

#endif
