/* Packs the operands of the 8-bit product, and makes its sums exact. */
#include "cpu/kernels/int8/product.h"

#include "base/arena.h"

/* ---- Weights ---- */

static void pack_panel(const ig_weight_view *w, int64_t first, uint8_t *panel, uint32_t *sums) {
    const int64_t columns = ig_min(IG_QPANEL, w->columns - first), stride = w->column_stride;
    int64_t k = 0;
    for (int64_t tap = 0; tap < w->taps; tap++) {
        for (int64_t channel = 0; channel < w->channels; channel++, k++) {
            const int8_t *from = w->data + first * stride + channel * w->channel_stride + tap;
            uint8_t *to = panel + k / IG_QUAD * IG_QSTEP + k % IG_QUAD;
            for (int64_t j = 0; j < columns; j++)
                to[j * IG_QUAD] = (uint8_t)(from[j * stride] + IG_WEIGHT_OFFSET);
        }
    }
    IG_EACH (j, IG_QPANEL_VECTORS) {
        ig_sums total = (ig_sums){0} - (uint32_t)(k * IG_WEIGHT_OFFSET);
        for (int64_t step = 0; step < ig_ceil_div(k, IG_QUAD); step++) {
            ig_bvec quads = ig_load_bytes(panel + step * IG_QSTEP + j * IG_BYTE_LANES);
            total = ig_add_quads(total, quads, ig_splat_byte(1));
        }
        ig_store_sums(sums + j * IG_LANES, total);
    }
}

void ig_pack_qweights(void *packed, const ig_weight_view *w) {
    int64_t depth = w->taps * w->channels;
    for (int64_t column = 0; column < w->columns; column += IG_QPANEL) {
        ig_qweights to = ig_qweights_at(packed, depth, w->columns, column);
        uint32_t *sums = (uint32_t *)to.column_sums, *zero_points = (uint32_t *)to.zero_points;
        pack_panel(w, column, (uint8_t *)to.panels, sums);
        for (int64_t j = 0; w->zero_points && j < ig_min(IG_QPANEL, w->columns - column); j++) {
            zero_points[j] = (uint32_t)(int8_t)w->zero_points[column + j];
            sums[j] -= zero_points[j] * (uint32_t)depth;
        }
    }
}

/* ---- Rows ---- */

typedef struct outlier {
    int64_t step;
    int16_t values[2][2]; /* those at even depths, and those at odd ones */
    int row;
} outlier;

/* A packed sheet is its rows, with room for them to be int16, and then this. */
typedef struct sheet_notes {
    int rows;
    bool crowded;
    int64_t outlier_count;
    uint32_t sums[IG_MOST_SHEET_ROWS];  /* of the codes less the center */
    uint32_t terms[IG_MOST_SHEET_ROWS]; /* what undoes IG_WEIGHT_OFFSET */
    uint32_t
        shifts[IG_MOST_SHEET_ROWS]; /* the center less the zero point, if each row has its own */
    outlier outliers[];
} sheet_notes;

static bool saturates(const ig_qlayout *layout) {
    return IG_QUADS_SATURATE && layout->multiplier == IG_BY_QUADS;
}

ig_qlayout ig_plan_qlayout(int64_t tiles, int64_t depth) {
    enum { QUADS_PER_OUTLIER = 12, FEW_OUTLIERS = 3, CACHE_WAY = 1024 };
    ig_qlayout layout = {ig_byte_multiplier(), tiles * IG_QROWS, depth,
                         .span = ig_round_up(depth, IG_BYTE_LANES)};
    layout.pitch = layout.span + (layout.span % CACHE_WAY ? 0 : IG_ALIGNMENT);
    if (saturates(&layout))
        layout.most_outliers = FEW_OUTLIERS + layout.rows * depth / IG_QUAD / QUADS_PER_OUTLIER;
    layout.notes_offset = (saturates(&layout) ? 2 : 1) * layout.rows * layout.pitch;
    int64_t notes = (int64_t)sizeof(sheet_notes) + layout.most_outliers * (int64_t)sizeof(outlier);
    layout.sheet_bytes = ig_round_up(layout.notes_offset + notes, IG_ALIGNMENT);
    return layout;
}

/* Pairs are safe if their mean is within 64 of the center, so no center need be nearer an end. */
static int center_for(const ig_qlayout *layout, int zero_point) {
    return saturates(layout) ? (int)ig_min(ig_max(zero_point, 64), 192) : 128;
}

/* A sheet that is being packed. */
typedef struct packing {
    const ig_qlayout *layout;
    const ig_code_rows *rows;
    uint8_t *sheet;
    sheet_notes *notes;
    int center;
} packing;

/* Zeroes the quads of `mask` in a vector of a row, and notes them. False if there is no room. */
IG_INLINE bool take_outliers(const packing *p, int row, int64_t at, unsigned mask) {
    for (; mask; mask &= mask - 1) {
        if (p->notes->outlier_count == p->layout->most_outliers) return false;
        int64_t first = at + IG_QUAD * __builtin_ctz(mask);
        outlier *o = &p->notes->outliers[p->notes->outlier_count++];
        o->step = first / IG_QUAD;
        o->row = row;
        IG_EACH (i, IG_QUAD) {
            int code = first + i < p->layout->depth ? p->rows->codes[row][first + i] : p->center;
            o->values[i % 2][i / 2] = (int16_t)(code - p->center);
        }
        memset(p->sheet + row * p->layout->pitch + first, 0, IG_QUAD);
    }
    return true;
}

typedef enum row_form { SIGNED_BYTES, CHECKED_BYTES, SHORTS } row_form;

/* Returns the vector's outliers. */
IG_INLINE unsigned pack_vector(const row_form form, uint8_t *to, int64_t odd_offset, ig_bvec codes,
                               int center) {
    if (form == SHORTS) {
        ig_store_bytes(to, (ig_bvec)(ig_even_bytes(codes) - (int16_t)center));
        ig_store_bytes(to + odd_offset, (ig_bvec)(ig_odd_bytes(codes) - (int16_t)center));
        return 0;
    }
    ig_store_bytes(to, codes - (uint8_t)center);
    return form == CHECKED_BYTES ? ig_outliers(codes, center) : 0;
}

/* Bytes past the depth become the center, which adds nothing to any sum. */
IG_INLINE bool pack_rows(const row_form form, const packing *p) {
    const int64_t span = p->layout->span, pitch = p->layout->pitch, last = span - IG_BYTE_LANES;
    const int64_t odd_offset = p->layout->rows * pitch;
    const int center = p->center, count = p->rows->count;
    const ig_bvec positions = (ig_bvec)(ig_lane_numbers() * 0x04040404 + 0x03020100);
    const ig_bvec kept = (ig_bvec)(positions < (uint8_t)(p->layout->depth - last));
    const ig_bvec filler = ig_splat_byte(center) & ~kept;
    sheet_notes *notes = p->notes;
    notes->crowded = form == SHORTS;
    notes->outlier_count = 0;
    for (int row = 0; row < count; row++) {
        const uint8_t *from = p->rows->codes[row];
        uint8_t *to = p->sheet + row * pitch;
        ig_sums sums = {0};
        for (int64_t at = 0; at < span; at += IG_BYTE_LANES) {
            ig_bvec codes = ig_load_bytes(from + at);
            if (at == last) codes = (codes & kept) | filler;
            sums = ig_add_bytes(sums, codes);
            unsigned outliers = pack_vector(form, to + at, odd_offset, codes, center);
            if (__builtin_expect(outliers != 0, 0) && !take_outliers(p, row, at, outliers))
                return false;
        }
        uint32_t sum = ig_total(sums) - (uint32_t)(center * span);
        notes->sums[row] = sum;
        notes->terms[row] = sum * (uint32_t)-IG_WEIGHT_OFFSET;
    }
    return true;
}

bool ig_pack_sheet(const ig_qlayout *layout, void *sheet, const ig_code_rows *rows, bool crowded) {
    sheet_notes *notes = (sheet_notes *)((uint8_t *)sheet + layout->notes_offset);
    const packing p = {layout, rows, sheet, notes, center_for(layout, rows->codings->zero_point)};
    notes->rows = rows->count;
    for (int i = 0; rows->has_coding_each && i < rows->count; i++)
        notes->shifts[i] = (uint32_t)(p.center - rows->codings[i].zero_point);
    if (!saturates(layout)) return !pack_rows(SIGNED_BYTES, &p);
    if (!crowded && pack_rows(CHECKED_BYTES, &p)) return false;
    return pack_rows(SHORTS, &p);
}

/* ---- Multiplying ---- */

void ig_start_qcolumns(ig_qcolumns *c, int64_t columns, int zero_point) {
    ig_qproduct *t = &c->product;
    t->panels = ig_ceil_div(columns, IG_QPANEL);
    t->steps = ig_ceil_div(c->layout->depth, IG_QUAD);
    t->pitch = c->layout->pitch;
    t->odd_offset = c->layout->rows * t->pitch;
    t->w = c->weights.panels;
    t->column_terms = c->terms;
    int shift = c->has_row_zero_points ? 0 : center_for(c->layout, zero_point) - zero_point;
    for (int64_t j = 0; j < t->panels * IG_QPANEL; j += IG_LANES)
        ig_store_sums(c->terms + j, ig_load_sums(c->weights.column_sums + j) * (uint32_t)shift);
}

static void add_outlier(const ig_qproduct *t, const outlier *o) {
    ig_svec even = (ig_svec)ig_splat_quad(o->values[0]), odd = (ig_svec)ig_splat_quad(o->values[1]);
    const int64_t panel_bytes = t->steps * IG_QSTEP;
    uint32_t *sums = t->sums + o->row * t->stride;
    const uint8_t *w = t->w + o->step * IG_QSTEP;
    for (int64_t panel = 0, panels = t->panels; panel < panels; panel++) {
        IG_EACH (j, IG_QPANEL_VECTORS) {
            ig_bvec weights = ig_load_bytes(w + panel * panel_bytes + j * IG_BYTE_LANES);
            uint32_t *at = sums + panel * IG_QPANEL + j * IG_LANES;
            ig_sums total = ig_add_pairs(ig_load_sums(at), ig_even_bytes(weights), even);
            ig_store_sums(at, ig_add_pairs(total, ig_odd_bytes(weights), odd));
        }
    }
}

/* Adds a multiple of `factors` to a row. */
static void correct_row(const ig_qproduct *t, int row, const uint32_t *factors, uint32_t multiple) {
    uint32_t *sums = t->sums + row * t->stride;
    for (int64_t j = 0, end = t->panels * IG_QPANEL; j < end; j += IG_LANES)
        ig_store_sums(sums + j, ig_load_sums(sums + j) + ig_load_sums(factors + j) * multiple);
}

void ig_multiply_sheet(ig_qcolumns *c, const void *sheet, uint32_t *sums) {
    const sheet_notes *notes = (const void *)((const uint8_t *)sheet + c->layout->notes_offset);
    ig_qproduct *t = &c->product;
    t->multiplier = notes->crowded ? IG_BY_HALF_QUADS : c->layout->multiplier;
    t->rows = notes->rows;
    t->x = sheet;
    t->row_terms = notes->terms;
    t->sums = sums;
    ig_multiply_tiles(t);
    for (int64_t i = 0; i < notes->outlier_count; i++) add_outlier(t, &notes->outliers[i]);
    for (int i = 0; c->has_row_zero_points && i < notes->rows; i++)
        if (notes->shifts[i]) correct_row(t, i, c->weights.column_sums, notes->shifts[i]);
    for (int i = 0; c->has_column_zero_points && i < notes->rows; i++)
        correct_row(t, i, c->weights.zero_points, -notes->sums[i]);
}
