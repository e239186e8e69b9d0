/* The part of cpu/vec.h for any CPU: the compiler's portable vectors, with no intrinsics. */
#ifndef IG_CPU_VEC_SCALAR_H
#define IG_CPU_VEC_SCALAR_H

#include <math.h>

#define IG_ISA(name) name##_scalar
#define IG_LANES 4
#define IG_REGISTERS 16

typedef float ig_vec __attribute__((vector_size(16)));
typedef int32_t ig_ivec __attribute__((vector_size(16)));

IG_INLINE ig_vec ig_load_first(const float *p, int n) {
    return (ig_vec){n > 0 ? p[0] : 0, n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, n > 3 ? p[3] : 0};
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
    return (ig_vec){x, x, x, x};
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
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

IG_INLINE ig_vec ig_vsqrt(ig_vec v) {
    return (ig_vec){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])};
}

IG_INLINE ig_vec ig_vfloor(ig_vec v) {
    return (ig_vec){floorf(v[0]), floorf(v[1]), floorf(v[2]), floorf(v[3])};
}

IG_INLINE ig_vec ig_vceil(ig_vec v) {
    return (ig_vec){ceilf(v[0]), ceilf(v[1]), ceilf(v[2]), ceilf(v[3])};
}

IG_INLINE ig_vec ig_vround(ig_vec v) {
    return (ig_vec){rintf(v[0]), rintf(v[1]), rintf(v[2]), rintf(v[3])};
}

IG_INLINE void ig_transpose(ig_vec *rows) {
    ig_vec columns[4];
    IG_EACH (i, 4) columns[i] = (ig_vec){rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
    IG_EACH (i, 4) rows[i] = columns[i];
}

#endif
