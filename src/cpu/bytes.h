/* Vectors of small integers, as wide as those of cpu/vec.h. A quad is the four bytes of one lane.
 *
 * Each instruction set's header defines:
 *
 *   IG_WEIGHT_OFFSET           what is added to an int8 weight to give the byte that is multiplied
 *   IG_QUADS_SATURATE          whether ig_add_quads has the limit below
 *   ig_add_quads(sums, w, x)   adds to each lane the four products of its weights and signed bytes;
 *                              if it saturates, it is exact except in ig_outliers
 *   ig_dot_quads(sums, w, x)   the same in one exact instruction, if ig_cpu_has_dot_product
 *   ig_add_pairs(sums, a, b)   adds to each lane the two products of its int16
 *   ig_outliers(codes, center) a bit for each quad that, less the center, is not four
 *                              signed bytes or might saturate
 *   ig_add_bytes(sums, codes)  adds each byte to some lane
 *   ig_load_words(p)           IG_LANES bytes, widened
 *   ig_load_shorts(p)          twice as many
 *   ig_nearest_int(v)          ties to even
 *   ig_narrow(words, offset)   four vectors in order, plus 0 to 255, saturated to bytes
 *   ig_bmin, ig_bmax
 *   ig_arrange_table(table)    rewrites 256 bytes in place, for
 *   ig_look_up(table, codes) */
#ifndef IG_CPU_BYTES_H
#define IG_CPU_BYTES_H

#include <string.h>

#include "cpu/vec.h"

enum { IG_QUAD = 4, IG_OCTET = 8 };
enum { IG_BYTE_LANES = IG_QUAD * IG_LANES, IG_SHORT_LANES = 2 * IG_LANES };

typedef uint8_t ig_bvec __attribute__((vector_size(IG_BYTE_LANES)));
typedef int16_t ig_svec __attribute__((vector_size(IG_BYTE_LANES)));
/* Unsigned, since a sum may wrap on its way to a result that fits. */
typedef uint32_t ig_sums __attribute__((vector_size(IG_BYTE_LANES)));

IG_INLINE ig_bvec ig_load_bytes(const void *p) {
    ig_bvec v;
    memcpy(&v, p, sizeof v);
    return v;
}

IG_INLINE void ig_store_bytes(void *p, ig_bvec v) {
    memcpy(p, &v, sizeof v);
}

IG_INLINE ig_bvec ig_splat_byte(int x) {
    return (ig_bvec){0} + (uint8_t)x;
}

#if defined(IG_ISA_AVX512) || defined(IG_ISA_AVX2)
#include "cpu/bytes_x86.h"
#elif defined(IG_ISA_NEON)
#include "cpu/bytes_neon.h"
#else
#include "cpu/bytes_scalar.h"
#endif

#if !IG_QUADS_SATURATE
IG_INLINE unsigned ig_outliers(ig_bvec codes, int center) {
    (void)codes;
    (void)center;
    return 0;
}
#endif

IG_INLINE ig_sums ig_load_sums(const uint32_t *p) {
    return (ig_sums)ig_load_bytes(p);
}

IG_INLINE void ig_store_sums(uint32_t *p, ig_sums v) {
    ig_store_bytes(p, (ig_bvec)v);
}

IG_INLINE ig_bvec ig_splat_quad(const void *p) {
    int32_t quad;
    memcpy(&quad, p, sizeof quad);
    return (ig_bvec)ig_splat_int(quad);
}

/* The first and second byte of each pair. */
IG_INLINE ig_svec ig_even_bytes(ig_bvec v) {
    return (ig_svec)v & UINT8_MAX;
}

IG_INLINE ig_svec ig_odd_bytes(ig_bvec v) {
    typedef uint16_t pairs __attribute__((vector_size(IG_BYTE_LANES)));
    return (ig_svec)((pairs)v >> 8);
}

IG_INLINE uint32_t ig_total(ig_sums v) {
    IG_EACH (step, __builtin_ctz(IG_LANES))
        v += (ig_sums)ig_swap_lanes((ig_vec)v, IG_LANES / 2 >> step);
    return v[0];
}

/* Copies fewer bytes than a vector holds, in pieces of constant sizes. */
IG_INLINE void ig_copy_few(uint8_t *to, const uint8_t *from, int64_t count) {
    IG_EACH (step, __builtin_ctz(IG_BYTE_LANES)) {
        const int piece = IG_BYTE_LANES / 2 >> step;
        if (!(count & piece)) continue;
        memcpy(to, from, (size_t)piece);
        to += piece;
        from += piece;
    }
}

/* These take the number of bytes that remain, which may be more than they handle. */
IG_INLINE void ig_store_bytes_upto(uint8_t *p, ig_bvec v, int64_t remaining) {
    if (remaining >= IG_BYTE_LANES) {
        ig_store_bytes(p, v);
        return;
    }
    uint8_t bytes[IG_BYTE_LANES];
    ig_store_bytes(bytes, v);
    ig_copy_few(p, bytes, remaining);
}

/* In registers: a vector that is pieced together in memory stalls the load that reads it. */
IG_INLINE ig_bvec ig_load_octets(const uint8_t *p, int64_t count) {
    uint64_t __attribute__((vector_size(IG_BYTE_LANES))) v = {0};
    IG_EACH (i, IG_BYTE_LANES / IG_OCTET) {
        uint64_t octet = 0;
        if (i < count) memcpy(&octet, p + i * IG_OCTET, IG_OCTET);
        v[i] = octet;
    }
    return (ig_bvec)v;
}

IG_INLINE ig_bvec ig_load_bytes_upto(const uint8_t *p, int64_t remaining) {
    if (remaining >= IG_BYTE_LANES) return ig_load_bytes(p);
    if (remaining % IG_OCTET == 0) return ig_load_octets(p, remaining / IG_OCTET);
    uint8_t bytes[IG_BYTE_LANES] = {0};
    ig_copy_few(bytes, p, remaining);
    return ig_load_bytes(bytes);
}

/* Vector number `index` of a run of `count` codes, as floats; zeros past the end. */
IG_INLINE ig_vec ig_load_codes(const uint8_t *run, int index, int64_t count) {
    int64_t at = (int64_t)index * IG_LANES;
    if (at + IG_LANES <= count) return ig_to_float(ig_load_words(run + at));
    if (at >= count) return ig_zero();
    uint8_t bytes[IG_LANES] = {0};
    for (int64_t i = at; i < count; i++) bytes[i - at] = run[i];
    return ig_to_float(ig_load_words(bytes));
}

#endif
