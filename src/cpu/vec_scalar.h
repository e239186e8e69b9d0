/* The part of cpu/vec.h for any CPU: the compiler's portable vectors, with no intrinsics. */
#ifndef IG_CPU_VEC_SCALAR_H
#define IG_CPU_VEC_SCALAR_H

#include <math.h>

#ifdef IG_ISA_WIDE /* AVX-512's shapes, for testing them on any CPU */
#define IG_ISA(name) name##_wide
#define IG_LANES 16
#define IG_REGISTERS 32
#else
#define IG_ISA(name) name##_scalar
#define IG_LANES 4
#define IG_REGISTERS 16
#endif

typedef float ig_vec __attribute__((vector_size(IG_LANES * sizeof(float))));
typedef int32_t ig_ivec __attribute__((vector_size(sizeof(ig_vec))));

IG_INLINE ig_vec ig_load_first(const float *p, int n) {
    ig_vec v = {0};
    IG_EACH (i, IG_LANES) v[i] = i < n ? p[i] : 0;
    return v;
}

IG_INLINE void ig_store_first(float *p, ig_vec v, int n) {
    IG_EACH (i, IG_LANES)
        if (i < n) p[i] = v[i];
}

IG_INLINE void ig_store_uncached(float *p, ig_vec v) {
    *(ig_vec *)p = v;
}

IG_INLINE void ig_finish_uncached(void) {
}

IG_INLINE ig_vec ig_splat(float x) {
    return x - (ig_vec){0}; /* adding zeros would change -0 */
}

IG_INLINE ig_vec ig_fma(ig_vec a, ig_vec b, ig_vec c) {
    return a * b + c;
}

IG_INLINE ig_vec ig_accumulate(ig_vec sum, ig_vec a, ig_vec b) {
    return ig_fma(a, b, sum);
}

IG_INLINE ig_vec ig_select(ig_ivec mask, ig_vec a, ig_vec b) {
    return (ig_vec)((mask & (ig_ivec)a) | (~mask & (ig_ivec)b));
}

IG_INLINE ig_vec ig_vmin(ig_vec a, ig_vec b) {
    return ig_select(a < b, a, b);
}

IG_INLINE ig_vec ig_vmax(ig_vec a, ig_vec b) {
    return ig_select(a > b, a, b);
}

IG_INLINE bool ig_any(ig_ivec mask) {
    int32_t any = 0;
    IG_EACH (i, IG_LANES) any |= mask[i];
    return any != 0;
}

IG_INLINE ig_vec ig_vsqrt(ig_vec v) {
    IG_EACH (i, IG_LANES) v[i] = sqrtf(v[i]);
    return v;
}

IG_INLINE ig_vec ig_vfloor(ig_vec v) {
    IG_EACH (i, IG_LANES) v[i] = floorf(v[i]);
    return v;
}

IG_INLINE ig_vec ig_vceil(ig_vec v) {
    IG_EACH (i, IG_LANES) v[i] = ceilf(v[i]);
    return v;
}

IG_INLINE ig_vec ig_vround(ig_vec v) {
    IG_EACH (i, IG_LANES) v[i] = rintf(v[i]);
    return v;
}

IG_INLINE void ig_transpose(ig_vec *rows) {
    ig_vec old[IG_LANES];
    IG_EACH (i, IG_LANES) old[i] = rows[i];
    IG_EACH (i, IG_LANES) {
        ig_vec column = {0};
        IG_EACH (j, IG_LANES) column[j] = old[j][i];
        rows[i] = column;
    }
}

#endif
