/* The AArch64 NEON part of cpu/vec.h. */
#ifndef IG_CPU_VEC_NEON_H
#define IG_CPU_VEC_NEON_H

#include <arm_neon.h>

#define IG_ISA(name) name##_neon
#define IG_LANES 4
#define IG_REGISTERS 32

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
    vst1q_f32(p, v);
}

IG_INLINE void ig_finish_uncached(void) {
}

IG_INLINE ig_vec ig_splat(float x) {
    return vdupq_n_f32(x);
}

IG_INLINE ig_vec ig_fma(ig_vec a, ig_vec b, ig_vec c) {
    return vfmaq_f32(c, a, b);
}

IG_INLINE ig_vec ig_accumulate(ig_vec sum, ig_vec a, ig_vec b) {
    return ig_fma(a, b, sum);
}

IG_INLINE ig_vec ig_select(ig_ivec mask, ig_vec a, ig_vec b) {
    return vbslq_f32((uint32x4_t)mask, a, b);
}

/* NEON's own minimum and maximum have other rules for NaN. */
IG_INLINE ig_vec ig_vmin(ig_vec a, ig_vec b) {
    return ig_select(a < b, a, b);
}

IG_INLINE ig_vec ig_vmax(ig_vec a, ig_vec b) {
    return ig_select(a > b, a, b);
}

IG_INLINE bool ig_any(ig_ivec mask) {
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

IG_INLINE ig_vec ig_vsqrt(ig_vec v) {
    return vsqrtq_f32(v);
}

IG_INLINE ig_vec ig_vfloor(ig_vec v) {
    return vrndmq_f32(v);
}

IG_INLINE ig_vec ig_vceil(ig_vec v) {
    return vrndpq_f32(v);
}

IG_INLINE ig_vec ig_vround(ig_vec v) {
    return vrndnq_f32(v);
}

IG_INLINE void ig_transpose(ig_vec *rows) {
    IG_EACH (round, 2) {
        ig_vec mixed[4] = {vzip1q_f32(rows[0], rows[2]), vzip2q_f32(rows[0], rows[2]),
                           vzip1q_f32(rows[1], rows[3]), vzip2q_f32(rows[1], rows[3])};
        IG_EACH (i, 4) rows[i] = mixed[i];
    }
}

#endif
