/* What the register tiles of the plain and the paired product share: where their sums begin and
 * end, and prefetching. */
#ifndef IG_CPU_KERNELS_TILE_H
#define IG_CPU_KERNELS_TILE_H

#include "cpu/kernels/gemm.h"

enum { IG_MOST_VECTORS = 8 };

typedef ig_vec ig_tile_sums[IG_TILE_ROWS][IG_MOST_VECTORS];

/* Some columns of C during one block of the depth. Tiles move the pointers down as they go. */
typedef struct ig_target {
    const float *start;  /* what the block adds to: C itself, the bias or zeros */
    const float *addend; /* or NULL */
    float *c;
    int64_t start_stride, addend_stride, c_stride;
    bool clamp;
    float low, high;
    ig_fetch *fetch;
} ig_target;

/* `first` and `last` are of the blocks. */
IG_INLINE ig_target ig_target_of(const ig_product *p, int64_t column, bool first, bool last) {
    static const float zeros[IG_MOST_VECTORS * IG_LANES];
    bool resumes = !first || p->accumulate;
    return (ig_target){
        .start = resumes   ? p->c + column
                 : p->bias ? p->bias + column
                           : zeros,
        .addend = last && p->addend ? p->addend + column : NULL,
        .c = p->c + column,
        .start_stride = resumes ? p->c_stride : 0,
        .addend_stride = p->addend_stride,
        .c_stride = p->c_stride,
        .clamp = last && p->clamp,
        .low = p->low,
        .high = p->high,
        .fetch = p->fetch,
    };
}

IG_INLINE void ig_prefetch_for_tile(const ig_target *t, const int height) {
    if (t->fetch) ig_fetch_some(t->fetch);
    if (t->addend) ig_prefetch_rows(t->addend, t->addend_stride, height);
}

/* Vector j of a row of a tile, of which only the last can be ragged. */
IG_INLINE ig_vec ig_load_column(const float *row, int j, const int vectors, int last_lanes) {
    return ig_load_upto(row + j * IG_LANES, j == vectors - 1 ? last_lanes : IG_LANES);
}

IG_INLINE void ig_store_tile(ig_target *t, ig_tile_sums sum, const int height, const int vectors,
                             int last_lanes) {
    if (t->addend) {
        IG_EACH (i, height) {
            IG_EACH (j, vectors) sum[i][j] += ig_load_column(t->addend, j, vectors, last_lanes);
            t->addend += t->addend_stride;
        }
    }
    if (t->clamp) {
        ig_vec low = ig_splat(t->low), high = ig_splat(t->high);
        IG_EACH (i, height)
            IG_EACH (j, vectors) sum[i][j] = ig_clamp(sum[i][j], low, high);
    }
    float *row = t->c;
    int64_t stride = t->c_stride;
    IG_EACH (i, height) {
        IG_EACH (j, vectors)
            ig_store_upto(row + j * IG_LANES, sum[i][j], j == vectors - 1 ? last_lanes : IG_LANES);
        row += stride;
    }
    t->c = row;
    t->start += height * t->start_stride;
}

/* Rows are spread evenly over the fewest tiles, since a very short tile waits on its own sums. */
typedef struct ig_row_split {
    int64_t count, height;
    int64_t tall_rows; /* those in tiles of `height`; the other tiles have one row fewer */
} ig_row_split;

IG_INLINE ig_row_split ig_split_rows(int64_t rows, const int most) {
    int64_t count = ig_ceil_div(rows, most), height = most;
    while ((height - 1) * count >= rows) height--;
    return (ig_row_split){count, height, (rows - (height - 1) * count) * height};
}

/* The bytes that a prefetch moves on by, for `tiles` tiles to cover what each of them reads, if
 * each prefetches once for every `bytes` of it. */
static inline uintptr_t ig_prefetch_step(uint32_t bytes, int64_t tiles) {
    return (uintptr_t)ig_min(IG_CACHE_LINE, (bytes - 1) / (uint32_t)ig_min(tiles, bytes) + 1);
}

#endif
