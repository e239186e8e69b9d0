/* The AVX-512 part of cpu/vec.h. */
#ifndef IG_CPU_VEC_AVX512_H
#define IG_CPU_VEC_AVX512_H

#include <immintrin.h>

#define IG_ISA(name) name##_avx512
#define IG_LANES 16
#define IG_REGISTERS 32

typedef float ig_vec __attribute__((vector_size(64)));
typedef int32_t ig_ivec __attribute__((vector_size(64)));

IG_INLINE ig_vec ig_load_first(const float *p, int n) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << n) - 1), p);
}

IG_INLINE void ig_store_first(float *p, ig_vec v, int n) {
    _mm512_mask_storeu_ps(p, (__mmask16)((1U << n) - 1), v);
}

IG_INLINE void ig_store_uncached(float *p, ig_vec v) {
    _mm512_stream_ps(p, v);
}

IG_INLINE void ig_finish_uncached(void) {
    _mm_sfence();
}

IG_INLINE ig_vec ig_splat(float x) {
    return _mm512_set1_ps(x);
}

IG_INLINE ig_vec ig_fma(ig_vec a, ig_vec b, ig_vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

IG_INLINE ig_vec ig_vmin(ig_vec a, ig_vec b) {
    return _mm512_min_ps(a, b);
}

IG_INLINE ig_vec ig_vmax(ig_vec a, ig_vec b) {
    return _mm512_max_ps(a, b);
}

IG_INLINE ig_vec ig_accumulate(ig_vec sum, ig_vec a, ig_vec b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

IG_INLINE ig_vec ig_select(ig_ivec mask, ig_vec a, ig_vec b) {
    return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)mask), b, a);
}

IG_INLINE bool ig_any(ig_ivec mask) {
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}

IG_INLINE ig_vec ig_vsqrt(ig_vec v) {
    return _mm512_sqrt_ps(v);
}

IG_INLINE ig_vec ig_vfloor(ig_vec v) {
    return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

IG_INLINE ig_vec ig_vceil(ig_vec v) {
    return _mm512_roundscale_ps(v, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
}

IG_INLINE ig_vec ig_vround(ig_vec v) {
    return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

/* Four perfect shuffles exchange the four bits of the row number with those of the lane. */
IG_INLINE void ig_transpose(ig_vec *rows) {
    const ig_ivec low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    IG_EACH (round, 4) {
        ig_vec mixed[16];
        IG_EACH (i, 8) {
            mixed[2 * i] = _mm512_permutex2var_ps(rows[i], (__m512i)low, rows[i + 8]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(rows[i], (__m512i)(low + 8), rows[i + 8]);
        }
        IG_EACH (i, 16) rows[i] = mixed[i];
    }
}

#endif
