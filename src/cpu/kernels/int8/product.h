/* The exact product of codes and int8 weights on one thread, a sheet of rows at a time.
 *
 * Weights are packed in panels, [depth / 4][IG_QPANEL][4], as bytes plus IG_WEIGHT_OFFSET. Rows of
 * codes are packed too, as signed bytes about a center, and the sums of rows and columns make up
 * for both shifts.
 *
 * Without VNNI, the quick x86 instruction saturates if two neighbouring codes are both far from the
 * center on the same side. A calibrated range is set by rare extremes, so with the center near the
 * zero point that is mostly under one quad in 100. Packing replaces those outliers by zeros, and
 * their products are added afterwards in 16 bits. A sheet with many is wholly multiplied in 16
 * bits, which takes about half as long again. The sums are the same every way. */
#ifndef IG_CPU_KERNELS_INT8_PRODUCT_H
#define IG_CPU_KERNELS_INT8_PRODUCT_H

#include "base/sizes.h"
#include "cpu/bytes.h"
#include "ops/fused/quantized.h"

enum {
    IG_QPANEL_VECTORS = 2,
    IG_QPANEL = IG_QPANEL_VECTORS * IG_LANES, /* columns */
    IG_QSTEP = IG_QPANEL * IG_QUAD,           /* the bytes of a panel for one quad of the depth */
    IG_QROWS = IG_REGISTERS == 16 ? 5 : 8,    /* of a tile */
    /* This many rows or fewer go one at a time, and read several panels in step: one stream gets
     * only half of what memory can give. */
    IG_FEW_QROWS = 2 * IG_QROWS / 3,
    IG_QSTREAMS = 4
};

/* ---- The multiplications ---- */

typedef enum ig_multiplier {
    IG_BY_QUADS,       /* signed bytes by packed weights, with ig_add_quads */
    IG_BY_DOT_PRODUCT, /* the same with ig_dot_quads */
    IG_BY_HALF_QUADS,  /* int16 by the same weights: rows of even depths, then rows of odd ones */
    IG_BY_PAIRS        /* int16 by panels of int16, [depth / 2][IG_QPANEL][2] */
} ig_multiplier;

/* sums = row_terms + column_terms + x w. It may touch rows up to a multiple of IG_QROWS. */
typedef struct ig_qproduct {
    ig_multiplier multiplier;
    int64_t rows, panels, steps; /* a step is four bytes of a row */
    const uint8_t *x, *w;
    int64_t pitch, odd_offset; /* in bytes, from a row of x to the next, and to its odd half */
    const uint32_t *row_terms, *column_terms; /* not for IG_BY_PAIRS */
    uint32_t *sums;
    int64_t stride;
    /* An address to prefetch, which each step advances by `pace`. */
    uintptr_t ahead, pace;
} ig_qproduct;

#define ig_multiply_tiles IG_ISA(ig_multiply_tiles)
void ig_multiply_tiles(ig_qproduct *t);

/* The cycles for each step of one row and one vector of columns. */
#define ig_step_cycles IG_ISA(ig_step_cycles)
double ig_step_cycles(ig_multiplier multiplier);

/* The best that this CPU has for bytes. */
#define ig_byte_multiplier IG_ISA(ig_byte_multiplier)
ig_multiplier ig_byte_multiplier(void);

/* ---- Packed weights ---- */

/* Weight (column, tap, channel) is at the sum of those times their strides. The depth runs over
 * taps, and within each over channels. */
typedef struct ig_weight_view {
    const int8_t *data;
    const int64_t *zero_points; /* one for each column, or NULL */
    int64_t columns, taps, channels;
    int64_t column_stride, channel_stride; /* a tap's is 1 */
} ig_weight_view;

/* The columns of packed weights from the start of some panel on. */
typedef struct ig_qweights {
    const uint32_t *column_sums; /* of the weights less their zero point */
    const uint32_t *zero_points;
    const uint8_t *panels;
} ig_qweights;

static inline int64_t ig_qweight_bytes(int64_t depth, int64_t columns) {
    int64_t column_bytes = ig_round_up(depth, IG_QUAD) + 2 * (int64_t)sizeof(uint32_t);
    return ig_round_up(columns, IG_QPANEL) * column_bytes;
}

static inline ig_qweights ig_qweights_at(const void *packed, int64_t depth, int64_t columns,
                                         int64_t column) {
    const uint32_t *sums = packed, *zero_points = sums + ig_round_up(columns, IG_QPANEL);
    const uint8_t *panels = (const uint8_t *)(zero_points + (zero_points - sums));
    return (ig_qweights){sums + column, zero_points + column,
                         panels + column * ig_round_up(depth, IG_QUAD)};
}

/* `packed` must be zeroed. */
#define ig_pack_qweights IG_ISA(ig_pack_qweights)
void ig_pack_qweights(void *packed, const ig_weight_view *w);

/* ---- Packed rows ---- */

/* Rows are packed a sheet at a time: one tile, or several if they are short. */
enum { IG_MOST_SHEET_TILES = 4, IG_MOST_SHEET_ROWS = IG_MOST_SHEET_TILES * IG_QROWS };

typedef struct ig_qlayout {
    ig_multiplier multiplier;
    int64_t rows, depth;
    int64_t span;  /* the depth in whole vectors: packing reads this much of each row */
    int64_t pitch; /* between packed rows */
    int64_t most_outliers, notes_offset, sheet_bytes;
} ig_qlayout;

#define ig_plan_qlayout IG_ISA(ig_plan_qlayout)
ig_qlayout ig_plan_qlayout(int64_t tiles, int64_t depth);

typedef struct ig_code_rows {
    int count; /* up to the layout's rows */
    const uint8_t *codes[IG_MOST_SHEET_ROWS];
    const ig_coding *codings;
    bool has_coding_each; /* and not one for all */
} ig_code_rows;

/* Fills `sheet_bytes` of aligned memory. Returns whether the sheet has too many outliers, which is
 * taken for granted if `crowded`: pass what the sheet before returned. */
#define ig_pack_sheet IG_ISA(ig_pack_sheet)
bool ig_pack_sheet(const ig_qlayout *layout, void *sheet, const ig_code_rows *rows, bool crowded);

/* Some columns of a product, which sheet after sheet is multiplied by. */
enum { IG_MOST_QCOLUMNS = 256 };

typedef struct ig_qcolumns {
    const ig_qlayout *layout;
    ig_qweights weights;
    /* Unless all rows have one zero point and all columns none, each sum needs a correction. */
    bool has_row_zero_points, has_column_zero_points;
    ig_qproduct product;
    uint32_t terms[IG_MOST_QCOLUMNS];
} ig_qcolumns;

/* Completes `c`, of which the caller has set the other members and, in `product`, the stride and
 * what to prefetch. */
#define ig_start_qcolumns IG_ISA(ig_start_qcolumns)
void ig_start_qcolumns(ig_qcolumns *c, int64_t columns, int zero_point);

/* The sums of (code - zero point) * (weight - zero point) for a packed sheet. */
#define ig_multiply_sheet IG_ISA(ig_multiply_sheet)
void ig_multiply_sheet(ig_qcolumns *c, const void *sheet, uint32_t *sums);

#endif
