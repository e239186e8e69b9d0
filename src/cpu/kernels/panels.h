/* Products whose constant B may be stored in fewer bits. The arithmetic is float32.
 *
 * B is a row of panels of IG_PANEL columns, the last padded with zeros. A panel of floats is
 * [depth][IG_PANEL]. A panel of codes is a run of blocks along the depth. Each holds a float scale
 * for every column, then perhaps as many float zero points, and then [word][IG_PANEL] words of 32
 * bits, in which a column's codes follow each other from the low bits up. */
#ifndef IG_CPU_KERNELS_PANELS_H
#define IG_CPU_KERNELS_PANELS_H

#include "cpu/kernels/blocks.h"
#include "cpu/kernels/storage.h"

enum {
    IG_FEW_ROWS = 6,
    IG_PANEL_WORD_BYTES = IG_PANEL * sizeof(uint32_t), /* a word or a float for each column */
    /* One core reads memory half as fast again from this many places at once as from one. */
    IG_STREAMS = 4,
    IG_STREAMED_COLUMNS = IG_STREAMS * IG_PANEL
};

typedef struct ig_panels {
    ig_storage storage;
    const char *data;
    int64_t panel_bytes;
    /* For codes. The depth is a power of two, from 16 on. */
    int64_t block_depth, header_bytes, block_bytes;
    ig_unaligned_vec zero_point; /* where the blocks have none */
} ig_panels;

/* Of floats of any size. */
static inline ig_panels ig_float_panels(ig_storage storage, const void *data, int64_t depth) {
    return (ig_panels){storage, data,
                       .panel_bytes = depth * IG_PANEL * ig_storage_bits(storage) / 8};
}

static inline int64_t ig_panels_bytes(const ig_panels *b, int64_t columns) {
    return ig_ceil_div(columns, IG_PANEL) * b->panel_bytes;
}

IG_INLINE ig_vec ig_block_scales(const char *block, int vector) {
    return ig_load_stored(block, vector, IG_AS_FLOAT32);
}

IG_INLINE ig_vec ig_block_zero_points(const ig_panels *b, const char *block, int vector) {
    const float *own = (const float *)block + IG_PANEL + vector * IG_LANES;
    return ig_load(b->header_bytes > IG_PANEL_WORD_BYTES ? own : (const float *)&b->zero_point);
}

/* The block that holds row `k` of the depth, in bytes from the start of a panel of codes. */
IG_INLINE int64_t ig_block_offset(const ig_panels *b, int64_t k) {
    return (k >> __builtin_ctzll((uint64_t)b->block_depth)) * b->block_bytes;
}

/* The words that hold it, in bytes from the start of that block. */
IG_INLINE int64_t ig_word_offset(const ig_panels *b, int64_t k, const int bits) {
    return b->header_bytes + (k & (b->block_depth - 1)) / (32 / bits) * IG_PANEL_WORD_BYTES;
}

/* Fetches what lies some way after these bytes of a panel. */
IG_INLINE void ig_prefetch_stream(const char *row, const int64_t bytes) {
    enum { AHEAD = 1024 };
    IG_EACH (line, (int)ig_ceil_div(bytes, IG_CACHE_LINE))
        __builtin_prefetch(
            (const void *)((uintptr_t)row + AHEAD + (uintptr_t)line * IG_CACHE_LINE));
}

/* ---- few_rows.c ---- */

/* A layer that is one product of at most IG_FEW_ROWS rows, whose time goes to reading B. A is its
 * first input. */
typedef struct ig_few_rows {
    const ig_launch *launch;
    const ig_epilogue *epilogue;
    ig_extent extent;
    /* Float32 is as ig_pack or ig_pair_weights leaves it, with their last panel. */
    ig_panels b;
    bool paired;
} ig_few_rows;

#define ig_multiply_few_rows IG_ISA(ig_multiply_few_rows)
void ig_multiply_few_rows(const ig_few_rows *layer);

/* ---- nibble_row.c ---- */

/* The same, faster, for one row by nibbles with no epilogue; its scratch is the launch's. Returns
 * false, having done nothing, if the instruction set or the row's values rule it out. With
 * `coarse`, the row is rounded to 15 bits of the largest of every 32 elements. */
#define ig_multiply_nibble_row IG_ISA(ig_multiply_nibble_row)
bool ig_multiply_nibble_row(const ig_few_rows *layer, bool coarse);
#define ig_nibble_row_bytes IG_ISA(ig_nibble_row_bytes)
size_t ig_nibble_row_bytes(const ig_panels *b, int64_t depth);

/* ---- panels.c ---- */

/* ig_gemm with `b`, from a panel's first `column` on, in place of p->b. It widens a strip of B at a
 * time, and prefetches the next in place of p->fetch. Not for float32. */
#define ig_widening_gemm IG_ISA(ig_widening_gemm)
void ig_widening_gemm(const ig_product *p, const ig_panels *b, int64_t column);

/* Whichever of the two suits a layer that is one product of its first input's rows. */
typedef struct ig_panel_layer {
    ig_blocks blocks;
    ig_epilogue epilogue;
    ig_panels b;
} ig_panel_layer;

#define ig_plan_panel_blocks IG_ISA(ig_plan_panel_blocks)
ig_blocks ig_plan_panel_blocks(ig_extent e, int threads);
#define ig_panel_seconds IG_ISA(ig_panel_seconds)
double ig_panel_seconds(const ig_blocks *blocks, ig_storage storage);
/* The launch's state starts with an ig_panel_layer, and its input 2 is the bias. */
#define ig_run_panel_layer IG_ISA(ig_run_panel_layer)
ig_status ig_run_panel_layer(const ig_launch *launch);

#endif
