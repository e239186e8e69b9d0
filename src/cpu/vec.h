/* Vectors of floats for the instruction set that is being compiled.
 *
 * ig_vec and ig_ivec are compiler vector types: arithmetic works lane by lane, a comparison gives
 * an ig_ivec mask of -1 and 0, and a cast between the two keeps the bits. Each instruction set's
 * header defines IG_ISA(name), IG_LANES, IG_REGISTERS, and:
 *
 *   ig_load_first(p, n)      the first n lanes, 0 <= n <= IG_LANES, then zeros; reads no others
 *   ig_store_first(p, v, n)  writes no others
 *   ig_store_uncached(p, v)  to an aligned address, past the caches where the hardware can; call
 *   ig_finish_uncached()     before another thread may read it
 *   ig_splat(x)
 *   ig_fma(a, b, c)          a * b + c, rounded once where the hardware can
 *   ig_accumulate(sum, a, b) the same in sum's own register; left to choose, GCC moves the sums of
 *                            an unrolled tile from register to register until it spills them
 *   ig_vmin(a, b)            a < b ? a : b, so b if either is NaN: put the data second
 *   ig_vmax(a, b)            a > b ? a : b, likewise
 *   ig_select(mask, a, b)    mask ? a : b
 *   ig_any(mask)
 *   ig_vsqrt, ig_vfloor, ig_vceil, ig_vround (ties to even)
 *   ig_transpose(rows)       of IG_LANES vectors, in place */
#ifndef IG_CPU_VEC_H
#define IG_CPU_VEC_H

#include <stdbool.h>
#include <stdint.h>

#define IG_INLINE static inline __attribute__((always_inline))
/* A loop that is unrolled completely, so that arrays indexed by `i` can live in registers. */
#ifdef __clang__ /* given a number, it unrolls by that before inlining has made `count` a constant \
                  */
#pragma clang diagnostic ignored "-Wpass-failed" /* builds for debugging need not unroll */
#define IG_EACH(i, count) _Pragma("clang loop unroll(full)") for (int i = 0; i < (count); i++)
#else
#define IG_EACH(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++)
#endif

#if defined(IG_ISA_AVX512)
#include "cpu/vec_avx512.h"
#elif defined(IG_ISA_AVX2)
#include "cpu/vec_avx2.h"
#elif defined(IG_ISA_NEON)
#include "cpu/vec_neon.h"
#else
#include "cpu/vec_scalar.h"
#endif

typedef float ig_unaligned_vec __attribute__((vector_size(sizeof(ig_vec)), aligned(4)));

/* The same pointer, of which the compiler then knows nothing. That keeps it from turning a loop's
 * addresses into more running totals than there are registers. */
IG_INLINE void *ig_opaque(const void *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return (void *)pointer;
}

IG_INLINE ig_vec ig_load(const float *p) {
    return *(const ig_unaligned_vec *)p;
}

IG_INLINE void ig_store(float *p, ig_vec v) {
    *(ig_unaligned_vec *)p = v;
}

/* These two take the number of floats that remain, which may be more than a vector's. */
IG_INLINE ig_vec ig_load_upto(const float *p, int64_t remaining) {
    return remaining >= IG_LANES ? ig_load(p) : ig_load_first(p, (int)remaining);
}

IG_INLINE void ig_store_upto(float *p, ig_vec v, int64_t remaining) {
    if (remaining >= IG_LANES)
        ig_store(p, v);
    else
        ig_store_first(p, v, (int)remaining);
}

IG_INLINE ig_vec ig_zero(void) {
    return (ig_vec){0};
}

IG_INLINE ig_ivec ig_splat_int(int32_t x) {
    return (ig_ivec){0} + x;
}

/* 0, 1, 2, ... */
IG_INLINE ig_ivec ig_lane_numbers(void) {
    ig_ivec numbers = {0};
    IG_EACH (i, IG_LANES) numbers[i] = i;
    return numbers;
}

/* Truncates. Lanes that are NaN or out of range give any value. */
IG_INLINE ig_ivec ig_to_int(ig_vec v) {
    return __builtin_convertvector(v, ig_ivec);
}

IG_INLINE ig_vec ig_to_float(ig_ivec v) {
    return __builtin_convertvector(v, ig_vec);
}

IG_INLINE ig_vec ig_vabs(ig_vec v) {
    return (ig_vec)((ig_ivec)v & INT32_MAX);
}

/* NaN in `v` comes through. */
IG_INLINE ig_vec ig_clamp(ig_vec v, ig_vec low, ig_vec high) {
    return ig_vmin(high, ig_vmax(low, v));
}

/* Lane i takes lane i ^ distance. */
IG_INLINE ig_vec ig_swap_lanes(ig_vec v, const int distance) {
    ig_vec swapped = v;
    IG_EACH (i, IG_LANES) swapped[i] = v[i ^ distance];
    return swapped;
}

IG_INLINE float ig_sum_lanes(ig_vec v) {
    IG_EACH (step, __builtin_ctz(IG_LANES)) v += ig_swap_lanes(v, IG_LANES / 2 >> step);
    return v[0];
}

/* A NaN lane may be passed over. */
IG_INLINE float ig_max_lanes(ig_vec v) {
    IG_EACH (step, __builtin_ctz(IG_LANES)) v = ig_vmax(ig_swap_lanes(v, IG_LANES / 2 >> step), v);
    return v[0];
}

#endif
