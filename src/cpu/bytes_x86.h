/* The AVX2 and AVX-512 part of cpu/bytes.h. The multiplications take one unsigned operand and one
 * signed, and the weights are the unsigned one. */
#ifndef IG_CPU_BYTES_X86_H
#define IG_CPU_BYTES_X86_H

#define IG_WEIGHT_OFFSET 128
#define IG_QUADS_SATURATE true

#ifdef IG_ISA_AVX512

#define IG_X86(name) _mm512_##name
#define IG_VNNI "vpdpbusd"
typedef __m512i ig_x86;

IG_INLINE unsigned ig_nonzero_quads(ig_x86 v) {
    return _mm512_test_epi32_mask(v, v);
}

IG_INLINE ig_ivec ig_load_words(const uint8_t *p) {
    return (ig_ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p));
}

IG_INLINE ig_svec ig_load_shorts(const uint8_t *p) {
    return (ig_svec)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)p));
}

IG_INLINE ig_x86 ig_repeat_16_bytes(const uint8_t *p) {
    return _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)p));
}

IG_INLINE ig_x86 ig_order_packed_quads(ig_x86 v) {
    const ig_ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((ig_x86)order, v);
}

IG_INLINE ig_x86 ig_blend_by_top_bit(ig_x86 clear, ig_x86 set, ig_x86 bytes) {
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), clear, set);
}

#else

#define IG_X86(name) _mm256_##name
#define IG_VNNI "%{vex%} vpdpbusd"
typedef __m256i ig_x86;

IG_INLINE unsigned ig_nonzero_quads(ig_x86 v) {
    return (unsigned)_mm256_movemask_ps((__m256)((ig_ivec)v == 0)) ^ UINT8_MAX;
}

IG_INLINE ig_ivec ig_load_words(const uint8_t *p) {
    return (ig_ivec)_mm256_cvtepu8_epi32(_mm_loadu_si64(p));
}

IG_INLINE ig_svec ig_load_shorts(const uint8_t *p) {
    return (ig_svec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)p));
}

IG_INLINE ig_x86 ig_repeat_16_bytes(const uint8_t *p) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)p));
}

IG_INLINE ig_x86 ig_order_packed_quads(ig_x86 v) {
    return _mm256_permutevar8x32_epi32(v, (ig_x86)(ig_ivec){0, 4, 1, 5, 2, 6, 3, 7});
}

IG_INLINE ig_x86 ig_blend_by_top_bit(ig_x86 clear, ig_x86 set, ig_x86 bytes) {
    return _mm256_blendv_epi8(clear, set, bytes);
}

#endif

/* The addition is spelled out for the reason that ig_accumulate is. */
IG_INLINE ig_sums ig_add_pairs(ig_sums sums, ig_svec a, ig_svec b) {
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(IG_X86(madd_epi16)((ig_x86)a, (ig_x86)b)));
    return sums;
}

IG_INLINE ig_sums ig_add_quads(ig_sums sums, ig_bvec w, ig_bvec x) {
    return ig_add_pairs(sums, (ig_svec)IG_X86(maddubs_epi16)((ig_x86)w, (ig_x86)x),
                        (ig_svec){0} + 1);
}

/* In assembly, so that the compiler uses the extension nowhere else. */
IG_INLINE ig_sums ig_dot_quads(ig_sums sums, ig_bvec w, ig_bvec x) {
    __asm__(IG_VNNI " %2, %1, %0" : "+v"(sums) : "v"(w), "v"(x));
    return sums;
}

/* vpmaddubsw adds two products in 16 bits. With weights up to 255 that is safe whenever the two
 * signed bytes add up to between -128 and 128. */
IG_INLINE unsigned ig_outliers(ig_bvec codes, int center) {
    ig_svec pairs = (ig_svec)IG_X86(maddubs_epi16)((ig_x86)codes, (ig_x86)ig_splat_byte(1));
    ig_x86 large_pairs =
        IG_X86(subs_epu16)((ig_x86)(pairs - (int16_t)(2 * center - 128)), IG_X86(set1_epi16)(256));
    /* Only the end of the range that is further from the center can be out of reach. */
    int flip = center > 128 ? UINT8_MAX : 0, limit = center > 128 ? 383 - center : center + 127;
    ig_x86 large_codes =
        IG_X86(subs_epu8)((ig_x86)(codes ^ (uint8_t)flip), (ig_x86)ig_splat_byte(limit));
    return ig_nonzero_quads(large_pairs | large_codes);
}

IG_INLINE ig_sums ig_add_bytes(ig_sums sums, ig_bvec codes) {
    return sums + (ig_sums)IG_X86(sad_epu8)((ig_x86)codes, (ig_x86){0});
}

IG_INLINE ig_ivec ig_nearest_int(ig_vec v) {
    return (ig_ivec)IG_X86(cvtps_epi32)(v);
}

IG_INLINE ig_bvec ig_narrow(const ig_ivec *words, int offset) {
    ig_x86 halves[2];
    IG_EACH (i, 2) {
        ig_x86 shorts = IG_X86(packs_epi32)((ig_x86)words[2 * i], (ig_x86)words[2 * i + 1]);
        halves[i] = IG_X86(adds_epi16)(shorts, IG_X86(set1_epi16)((int16_t)offset));
    }
    return (ig_bvec)ig_order_packed_quads(IG_X86(packus_epi16)(halves[0], halves[1]));
}

IG_INLINE ig_bvec ig_bmin(ig_bvec a, ig_bvec b) {
    return (ig_bvec)IG_X86(min_epu8)((ig_x86)a, (ig_x86)b);
}

IG_INLINE ig_bvec ig_bmax(ig_bvec a, ig_bvec b) {
    return (ig_bvec)IG_X86(max_epu8)((ig_x86)a, (ig_x86)b);
}

/* A shuffle looks up 16 entries, and gives zero for a negative index. So in each half of the table
 * a row of 16 holds its difference from the row before, and a code collects all up to its own. */
static inline void ig_arrange_table(uint8_t *table) {
    for (int i = UINT8_MAX; i >= 0; i--)
        if (i % 128 >= 16) table[i] ^= table[i - 16];
}

IG_INLINE ig_bvec ig_look_up(const uint8_t *table, ig_bvec codes) {
    ig_bvec index = codes & 127;
    ig_x86 halves[2] = {0};
    IG_EACH (row, 8) {
        IG_EACH (half, 2) {
            ig_x86 entries = ig_repeat_16_bytes(table + 128 * half + 16 * row);
            halves[half] ^= IG_X86(shuffle_epi8)(entries, (ig_x86)index);
        }
        index -= 16;
        /* Or the compiler keeps a constant for each row, and spills them. */
        __asm__("" : "+v"(index), "+v"(halves[0]), "+v"(halves[1]));
    }
    return (ig_bvec)ig_blend_by_top_bit(halves[0], halves[1], (ig_x86)codes);
}

#endif
