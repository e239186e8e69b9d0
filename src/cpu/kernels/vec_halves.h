/* Vectors to and from float16 and bfloat16 in memory, at any alignment. Narrowing rounds to even.
 */
#ifndef IG_CPU_KERNELS_VEC_HALVES_H
#define IG_CPU_KERNELS_VEC_HALVES_H

#include <string.h>

#include "cpu/kernels/vec_math.h"

typedef uint16_t ig_halves __attribute__((vector_size(sizeof(ig_vec) / 2)));

IG_INLINE ig_halves ig_load_halves(const void *p) {
    ig_halves halves;
    memcpy(&halves, p, sizeof halves);
    return halves;
}

IG_INLINE void ig_store_halves(void *p, ig_halves halves) {
    memcpy(p, &halves, sizeof halves);
}

/* Left to itself, GCC extends a wide vector in two parts. */
IG_INLINE ig_uvec ig_extend_halves(ig_halves halves) {
#if defined(IG_ISA_AVX512)
    return (ig_uvec)_mm512_cvtepu16_epi32((__m256i)halves);
#elif defined(IG_ISA_AVX2)
    return (ig_uvec)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, ig_uvec);
#endif
}

IG_INLINE ig_vec ig_from_bfloat16(ig_halves halves) {
    return (ig_vec)(ig_extend_halves(halves) << 16);
}

IG_INLINE ig_halves ig_to_bfloat16(ig_vec v) {
    ig_uvec bits = (ig_uvec)v, rounded = bits + 0x7fff + (bits >> 16 & 1);
    ig_vec result = ig_select(ig_is_nan(v), (ig_vec)(bits | 0x400000), (ig_vec)rounded);
    return __builtin_convertvector((ig_uvec)result >> 16, ig_halves);
}

IG_INLINE ig_vec ig_from_float16(ig_halves halves) {
#if defined(IG_ISA_AVX512)
    return _mm512_cvtph_ps((__m256i)halves);
#elif defined(IG_ISA_AVX2)
    return _mm256_cvtph_ps((__m128i)halves);
#elif defined(IG_ISA_NEON)
    return vcvt_f32_f16((float16x4_t)halves);
#else
    ig_uvec half = ig_extend_halves(halves);
    ig_ivec size = (ig_ivec)(half & 0x7fff);
    ig_ivec bias = ((size >= 0x7c00) & (112 << 23)) + (112 << 23);
    ig_vec v = ig_select(size < 0x400, ig_to_float(size) * 0x1p-24F, (ig_vec)((size << 13) + bias));
    return (ig_vec)((ig_uvec)v | half >> 15 << 31);
#endif
}

IG_INLINE ig_halves ig_to_float16(ig_vec v) {
#if defined(IG_ISA_AVX512)
    return (ig_halves)_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(IG_ISA_AVX2)
    return (ig_halves)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(IG_ISA_NEON)
    return (ig_halves)vcvt_f16_f32(v);
#else
    /* A normal result is rounded by a carry into its last bit, and a subnormal one by adding 1/2,
     * whose last place is a float16's smallest step. */
    ig_vec size = ig_vmin(ig_splat(0x1p16F), ig_vabs(v));
    ig_uvec bits = (ig_uvec)size;
    ig_uvec normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    ig_uvec subnormal = (ig_uvec)(size + 0.5F) - (ig_uvec)ig_splat(0.5F);
    ig_vec half = ig_select(size < 0x1p-14F, (ig_vec)subnormal, (ig_vec)normal);
    half = ig_select(ig_is_nan(v), (ig_vec)ig_splat_int(0x7e00), half);
    return __builtin_convertvector((ig_uvec)half | (ig_uvec)v >> 31 << 15, ig_halves);
#endif
}

#endif
