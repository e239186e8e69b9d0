/* The AVX2 part of cpu/vec.h. */
#ifndef IG_CPU_VEC_AVX2_H
#define IG_CPU_VEC_AVX2_H

#include <immintrin.h>

#define IG_ISA(name) name##_avx2
#define IG_LANES 8
#define IG_REGISTERS 16

typedef float ig_vec __attribute__((vector_size(32)));
typedef int32_t ig_ivec __attribute__((vector_size(32)));

IG_INLINE ig_vec ig_load_first(const float *p, int n) {
    return _mm256_maskload_ps(p, (__m256i)((ig_ivec){0, 1, 2, 3, 4, 5, 6, 7} < n));
}

/* In pieces, because AMD's masked store is microcoded. */
IG_INLINE void ig_store_first(float *p, ig_vec v, int n) {
    if (n == IG_LANES) {
        _mm256_storeu_ps(p, v);
        return;
    }
    __m128 part = _mm256_castps256_ps128(v);
    if (n & 4) {
        _mm_storeu_ps(p, part);
        part = _mm256_extractf128_ps(v, 1);
        p += 4;
    }
    if (n & 2) {
        _mm_storeu_si64(p, _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
        p += 2;
    }
    if (n & 1) _mm_store_ss(p, part);
}

IG_INLINE void ig_store_uncached(float *p, ig_vec v) {
    _mm256_stream_ps(p, v);
}

IG_INLINE void ig_finish_uncached(void) {
    _mm_sfence();
}

IG_INLINE ig_vec ig_splat(float x) {
    return _mm256_set1_ps(x);
}

IG_INLINE ig_vec ig_fma(ig_vec a, ig_vec b, ig_vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

IG_INLINE ig_vec ig_vmin(ig_vec a, ig_vec b) {
    return _mm256_min_ps(a, b);
}

IG_INLINE ig_vec ig_vmax(ig_vec a, ig_vec b) {
    return _mm256_max_ps(a, b);
}

IG_INLINE ig_vec ig_accumulate(ig_vec sum, ig_vec a, ig_vec b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

IG_INLINE ig_vec ig_select(ig_ivec mask, ig_vec a, ig_vec b) {
    return _mm256_blendv_ps(b, a, (__m256)mask);
}

IG_INLINE bool ig_any(ig_ivec mask) {
    return _mm256_movemask_ps((__m256)mask) != 0;
}

IG_INLINE ig_vec ig_vsqrt(ig_vec v) {
    return _mm256_sqrt_ps(v);
}

IG_INLINE ig_vec ig_vfloor(ig_vec v) {
    return _mm256_floor_ps(v);
}

IG_INLINE ig_vec ig_vceil(ig_vec v) {
    return _mm256_ceil_ps(v);
}

IG_INLINE ig_vec ig_vround(ig_vec v) {
    return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

IG_INLINE void ig_transpose(ig_vec *rows) {
    ig_vec pairs[8], quads[8];
    IG_EACH (i, 4) {
        pairs[2 * i] = _mm256_unpacklo_ps(rows[2 * i], rows[2 * i + 1]);
        pairs[2 * i + 1] = _mm256_unpackhi_ps(rows[2 * i], rows[2 * i + 1]);
    }
    IG_EACH (i, 4) {
        int from = i / 2 * 4 + i % 2;
        quads[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    IG_EACH (i, 4) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#endif
