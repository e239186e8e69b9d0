/* The AArch64 NEON part of cpu/bytes.h. */
#ifndef IG_CPU_BYTES_NEON_H
#define IG_CPU_BYTES_NEON_H

#define IG_WEIGHT_OFFSET 0
#define IG_QUADS_SATURATE false

IG_INLINE ig_sums ig_add_quads(ig_sums sums, ig_bvec w, ig_bvec x) {
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)w), vget_low_s8((int8x16_t)x));
    int16x8_t high = vmull_high_s8((int8x16_t)w, (int8x16_t)x);
    return sums + (ig_sums)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high));
}

/* In assembly, so that the compiler uses the extension nowhere else. */
IG_INLINE ig_sums ig_dot_quads(ig_sums sums, ig_bvec w, ig_bvec x) {
#ifdef __ARM_FEATURE_DOTPROD
    return (ig_sums)vdotq_s32((int32x4_t)sums, (int8x16_t)w, (int8x16_t)x);
#else
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(w), "w"(x));
    return sums;
#endif
}

IG_INLINE ig_sums ig_add_pairs(ig_sums sums, ig_svec a, ig_svec b) {
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return sums + (ig_sums)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

IG_INLINE ig_sums ig_add_bytes(ig_sums sums, ig_bvec codes) {
    return (ig_sums)vpadalq_u16((uint32x4_t)sums, vpaddlq_u8((uint8x16_t)codes));
}

IG_INLINE ig_svec ig_load_shorts(const uint8_t *p) {
    return (ig_svec)vmovl_u8(vld1_u8(p));
}

IG_INLINE ig_ivec ig_load_words(const uint8_t *p) {
    uint32_t quad;
    memcpy(&quad, p, sizeof quad);
    return (ig_ivec)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(quad))));
}

IG_INLINE ig_ivec ig_nearest_int(ig_vec v) {
    return (ig_ivec)vcvtnq_s32_f32(v);
}

IG_INLINE ig_bvec ig_narrow(const ig_ivec *words, int offset) {
    int16x8_t halves[2];
    IG_EACH (i, 2) {
        int16x8_t shorts = vqmovn_high_s32(vqmovn_s32(words[2 * i]), words[2 * i + 1]);
        halves[i] = vqaddq_s16(shorts, vdupq_n_s16((int16_t)offset));
    }
    return (ig_bvec)vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]);
}

IG_INLINE ig_bvec ig_bmin(ig_bvec a, ig_bvec b) {
    return (ig_bvec)vminq_u8((uint8x16_t)a, (uint8x16_t)b);
}

IG_INLINE ig_bvec ig_bmax(ig_bvec a, ig_bvec b) {
    return (ig_bvec)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
}

static inline void ig_arrange_table(uint8_t *table) {
    (void)table;
}

/* Each instruction looks up 64 entries, and gives zero for an index past them. */
IG_INLINE ig_bvec ig_look_up(const uint8_t *table, ig_bvec codes) {
    ig_bvec found = {0};
    IG_EACH (part, 4) {
        uint8x16_t index = (uint8x16_t)(codes - (uint8_t)(64 * part));
        found |= (ig_bvec)vqtbl4q_u8(vld1q_u8_x4(table + 64 * part), index);
    }
    return found;
}

#endif
