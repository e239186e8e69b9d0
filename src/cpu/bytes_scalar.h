/* The part of cpu/bytes.h for any CPU: the compiler's portable vectors, with no intrinsics. */
#ifndef IG_CPU_BYTES_SCALAR_H
#define IG_CPU_BYTES_SCALAR_H

#define IG_WEIGHT_OFFSET 0
#define IG_QUADS_SATURATE false

IG_INLINE ig_sums ig_first_shorts(ig_svec v) {
    return (ig_sums)((ig_ivec)((ig_sums)v << 16) >> 16);
}

IG_INLINE ig_sums ig_second_shorts(ig_svec v) {
    return (ig_sums)((ig_ivec)v >> 16);
}

IG_INLINE ig_sums ig_add_pairs(ig_sums sums, ig_svec a, ig_svec b) {
    return sums + ig_first_shorts(a) * ig_first_shorts(b) +
           ig_second_shorts(a) * ig_second_shorts(b);
}

IG_INLINE ig_sums ig_add_quads(ig_sums sums, ig_bvec w, ig_bvec x) {
    IG_EACH (half, 2) {
        ig_svec products =
            ((ig_svec)((ig_sums)w << 8 * half) >> 8) * ((ig_svec)((ig_sums)x << 8 * half) >> 8);
        sums += ig_first_shorts(products) + ig_second_shorts(products);
    }
    return sums;
}

IG_INLINE ig_sums ig_dot_quads(ig_sums sums, ig_bvec w, ig_bvec x) {
    return ig_add_quads(sums, w, x);
}

IG_INLINE ig_sums ig_add_bytes(ig_sums sums, ig_bvec codes) {
    IG_EACH (i, IG_QUAD) sums += (ig_sums)codes >> 8 * i & UINT8_MAX;
    return sums;
}

IG_INLINE ig_ivec ig_load_words(const uint8_t *p) {
    ig_ivec words = {0};
    IG_EACH (i, IG_LANES) words[i] = p[i];
    return words;
}

IG_INLINE ig_svec ig_load_shorts(const uint8_t *p) {
    ig_svec shorts = {0};
    IG_EACH (i, IG_SHORT_LANES) shorts[i] = p[i];
    return shorts;
}

IG_INLINE ig_ivec ig_nearest_int(ig_vec v) {
    return ig_to_int(ig_vround(v));
}

IG_INLINE ig_bvec ig_narrow(const ig_ivec *words, int offset) {
    ig_bvec codes = {0};
    for (int i = 0; i < IG_BYTE_LANES; i++) {
        int64_t code = (int64_t)words[i / IG_LANES][i % IG_LANES] + offset;
        codes[i] = (uint8_t)(code < 0 ? 0 : code > UINT8_MAX ? UINT8_MAX : code);
    }
    return codes;
}

IG_INLINE ig_bvec ig_bmin(ig_bvec a, ig_bvec b) {
    return b ^ ((a ^ b) & (ig_bvec)(a < b));
}

IG_INLINE ig_bvec ig_bmax(ig_bvec a, ig_bvec b) {
    return b ^ ((a ^ b) & (ig_bvec)(a > b));
}

static inline void ig_arrange_table(uint8_t *table) {
    (void)table;
}

IG_INLINE ig_bvec ig_look_up(const uint8_t *table, ig_bvec codes) {
    for (int i = 0; i < IG_BYTE_LANES; i++) codes[i] = table[codes[i]];
    return codes;
}

#endif
