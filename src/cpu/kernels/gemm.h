/* The matrix product that all the heavy kernels share: C = A B on one thread, with B packed.
 *
 * Packed B is a row of panels. A panel holds IG_PANEL columns, [depth][IG_PANEL]. The last holds
 * what remains, padded to whole vectors, and may be one vector wider than the rest. So the columns
 * from a panel's first on are themselves a packed matrix, at `packed + column * depth`.
 *
 * Each element of C is summed in fixed blocks of the depth, so its bits do not depend on how a
 * caller divides rows and columns among calls. */
#ifndef IG_CPU_KERNELS_GEMM_H
#define IG_CPU_KERNELS_GEMM_H

#include "cpu/kernels/fetch.h"

enum {
    IG_PANEL_VECTORS = IG_REGISTERS / 8,
    IG_PANEL = IG_PANEL_VECTORS * IG_LANES,
    IG_BLOCK_DEPTH = 320, /* at most; a panel's share of it is reused by every tile of rows */
    IG_TILE_ROWS = 6      /* blocks of rows are best a multiple of this */
};

static inline int64_t ig_packed_floats(int64_t depth, int64_t columns) {
    return depth * ig_round_up(columns, IG_LANES);
}

static inline int64_t ig_panel_count(int64_t columns) {
    return ig_max(1, ig_ceil_div(ig_max(0, columns - IG_LANES), IG_PANEL));
}

/* The first column of a panel; `columns` for any past the last. */
static inline int64_t ig_panel_start(int64_t columns, int64_t panel) {
    return panel < ig_panel_count(columns) ? panel * IG_PANEL : columns;
}

/* Where the top of a column of packed B is, and the floats from one of its rows to the next. */
typedef struct ig_packed_column {
    int64_t offset, stride;
} ig_packed_column;

static inline ig_packed_column ig_find_column(int64_t depth, int64_t columns, int64_t column) {
    int64_t panel = ig_min(column / IG_PANEL, ig_panel_count(columns) - 1);
    int64_t start = panel * IG_PANEL, width = ig_panel_start(columns, panel + 1) - start;
    return (ig_packed_column){start * depth + column - start, ig_round_up(width, IG_LANES)};
}

/* Packs B from `b`, which is [depth][columns], or [columns][depth] for the transposed form, with
 * `stride` floats between its rows. Writes all of ig_packed_floats. */
#define ig_pack IG_ISA(ig_pack)
#define ig_pack_transposed IG_ISA(ig_pack_transposed)
void ig_pack(float *packed, const float *b, int64_t stride, int64_t depth, int64_t columns);
void ig_pack_transposed(float *packed, const float *b, int64_t stride, int64_t depth,
                        int64_t columns);

/* From [columns][channels][taps], to a depth of [taps][channels]. */
#define ig_pack_filters IG_ISA(ig_pack_filters)
void ig_pack_filters(float *packed, const float *filters, int64_t channels, int64_t taps,
                     int64_t columns);

/* C = clamp(start + A B + addend). Fields left at zero do nothing. Strides are in floats. */
typedef struct ig_product {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_stride;
    /* In place of `a`: each row of A is `segments` equal runs, and run s of row r is at
     * table[s * rows + r] + table_offset. */
    const float *const *table;
    int64_t segments, table_offset;
    const float *b; /* packed */
    float *c;
    int64_t c_stride;
    /* The start is C itself if `accumulate`, else the bias, which has a float for each column. */
    bool accumulate;
    const float *bias;
    const float *addend;
    int64_t addend_stride;
    bool clamp;
    float low, high;
    /* Whether to prefetch each part of B while the part before is in use, and after the last, the
     * packed matrix `next_b`, if any. It pays when B is not in the core's own caches. */
    bool prefetch;
    const float *next_b;
    ig_fetch *fetch; /* advanced once for each tile */
} ig_product;

/* About how many tiles a product runs. */
static inline int64_t ig_tile_count(const ig_product *p) {
    return ig_ceil_div(p->rows, IG_TILE_ROWS) * ig_panel_count(p->columns) *
           (p->depth / (IG_BLOCK_DEPTH + 1) + 1);
}

/* Blocks the depth for the L1 cache. A is read once for each panel, so the caller should keep the
 * rows few enough (a hundred or two) to stay in L2. */
#define ig_gemm IG_ISA(ig_gemm)
void ig_gemm(const ig_product *p);

/* The same product for very few columns or rows, with vectors along the depth. B is not packed: it
 * is [columns][depth]. It never accumulates or prefetches B. */
#define ig_dots IG_ISA(ig_dots)
void ig_dots(const ig_product *p);

#endif
