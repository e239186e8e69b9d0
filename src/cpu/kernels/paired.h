/* A matrix product that outruns the multipliers, on CPUs whose adders would otherwise idle.
 *
 * Winograd's inner product (1968) makes two terms with one multiplication:
 *
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
 *
 * where the sums of a0 a1 and of b0 b1 each belong to one row or column alone. Of every four
 * terms, two are paired and two are plain: three multiply-adds and two additions instead of four
 * multiply-adds.
 *
 * Adding an a to a b is accurate only if they are of a size. So B's rows and columns, and then A's
 * rows, are scaled to about 1 by powers of two, which is exact. The error is then close to a plain
 * product's, provided that most of a column of B is near its mean size. A panel of which that is
 * not true (sparse, masked or not finite) stays as it is and goes to ig_gemm. Likewise, a block of
 * a row of A that is not finite, or in which a few elements dwarf the rest, gets plain terms only.
 * Bits do not depend on how calls divide C. */
#ifndef IG_CPU_KERNELS_PAIRED_H
#define IG_CPU_KERNELS_PAIRED_H

#include <math.h>
#include <string.h>

#include "cpu/kernels/gemm.h"

enum {
    IG_PAIRED_STEP = 4,    /* the depth must be a multiple of it */
    IG_PAIRED_DEPTH = 256, /* the most in a block */
    IG_PAIRED_LEAST = 64   /* depth and columns that can repay scaling A */
};

/* A packed matrix, and the tables that follow it in memory. */
typedef struct ig_paired {
    int64_t depth, columns, block_depth;
    float *panels;
    float *row_scales;    /* [depth]: what A's columns are multiplied by */
    float *column_scales; /* [columns]; negative at the start of a panel that stays plain */
    float *corrections;   /* [block][columns]: minus the sums of b0 b1 */
} ig_paired;

static inline int64_t ig_paired_blocks(int64_t depth) {
    return ig_ceil_div(depth, IG_PAIRED_DEPTH);
}

static inline int64_t ig_paired_floats(int64_t depth, int64_t columns) {
    return ig_packed_floats(depth + 1 + ig_paired_blocks(depth), columns) + depth;
}

static inline ig_paired ig_paired_at(const float *packed, int64_t depth, int64_t columns) {
    ig_paired b = {.depth = depth, .columns = columns, .panels = (float *)packed};
    b.block_depth = ig_round_up(ig_ceil_div(depth, ig_paired_blocks(depth)), IG_LANES);
    b.column_scales = b.panels + ig_packed_floats(depth, columns);
    b.corrections = b.column_scales + ig_packed_floats(1, columns);
    b.row_scales = b.corrections + ig_packed_floats(ig_paired_blocks(depth), columns);
    return b;
}

/* The power of two nearest to x, which is positive, within a range that can be inverted. */
static inline float ig_nearest_power_of_two(float x) {
    uint32_t bits;
    x = x < 0x1p-120F ? 0x1p-120F : x > 0x1p120F ? 0x1p120F : x;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits + 0x00400000) & 0x7f800000;
    memcpy(&x, &bits, sizeof bits);
    return x;
}

/* Converts a packed matrix in place, and fills in its tables. */
#define ig_pair_weights IG_ISA(ig_pair_weights)
void ig_pair_weights(float *packed, int64_t depth, int64_t columns);

/* One block of one row of A, scaled. */
typedef struct ig_scaled_row {
    _Alignas(64) float data[IG_PAIRED_DEPTH];
    float corrections[2]; /* minus the sum of a0 a1, over the first and second halves of steps */
    float scale;          /* what undoes the scaling */
    bool paired;
    int64_t index; /* of the row in the product */
} ig_scaled_row;

/* ig_gemm, for a product whose `b` points at a panel of `weights`.
 * `rows` is [blocks][p->rows]; `reuse` says that it holds this A from an earlier call. */
#define ig_paired_gemm IG_ISA(ig_paired_gemm)
void ig_paired_gemm(const ig_product *p, const ig_paired *weights, ig_scaled_row *rows, bool reuse);

#endif
