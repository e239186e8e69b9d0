/* The inner loops of the 8-bit products. */
#include "cpu/cpu.h"
#include "cpu/kernels/int8/product.h"

typedef ig_sums tile_sums[IG_QROWS][IG_QPANEL_VECTORS];

IG_INLINE ig_sums multiply_add(const ig_multiplier multiplier, ig_sums sums, ig_bvec w, ig_bvec x) {
    if (multiplier == IG_BY_QUADS) return ig_add_quads(sums, w, x);
    if (multiplier == IG_BY_DOT_PRODUCT) return ig_dot_quads(sums, w, x);
    return ig_add_pairs(sums, (ig_svec)w, (ig_svec)x);
}

IG_INLINE void run_steps(const ig_multiplier multiplier, const int rows, const bool odd,
                         ig_qtile *t, const uint8_t *x, const uint8_t *w, tile_sums sums) {
    const int64_t pitch = t->pitch;
    uintptr_t ahead = t->ahead, pace = odd ? 0 : t->pace;
    for (const uint8_t *end = w + t->steps * IG_QSTEP; w < end; w += IG_QSTEP, x += IG_QUAD) {
        ig_bvec weights[IG_QPANEL_VECTORS];
        IG_EACH (j, IG_QPANEL_VECTORS) {
            weights[j] = ig_load_bytes(w + j * IG_BYTE_LANES);
            if (multiplier == IG_BY_HALF_QUADS)
                weights[j] = (ig_bvec)(odd ? ig_odd_bytes(weights[j]) : ig_even_bytes(weights[j]));
        }
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += pace;
        IG_EACH (i, rows) {
            ig_bvec quad = ig_splat_quad(x + i * pitch);
            IG_EACH (j, IG_QPANEL_VECTORS)
                sums[i][j] = multiply_add(multiplier, sums[i][j], weights[j], quad);
        }
    }
    t->ahead = ahead;
}

IG_INLINE void run_panels(const ig_multiplier multiplier, const int rows, ig_qtile *t,
                          int64_t row) {
    const uint8_t *x = t->x + row * t->pitch;
    for (int64_t panel = 0; panel < t->panels; panel++) {
        const uint8_t *w = t->w + panel * t->steps * IG_QSTEP;
        tile_sums sums;
        IG_EACH (j, IG_QPANEL_VECTORS) {
            int64_t column = panel * IG_QPANEL + j * IG_LANES;
            IG_EACH (i, rows)
                sums[i][j] = multiplier == IG_BY_PAIRS
                                 ? (ig_sums){0}
                                 : ig_load_sums(t->column_terms + column) + t->row_terms[row + i];
        }
        run_steps(multiplier, rows, false, t, x, w, sums);
        if (multiplier == IG_BY_HALF_QUADS)
            run_steps(multiplier, rows, true, t, x + IG_QROWS * t->pitch, w, sums);
        int64_t stride = t->stride;
        uint32_t *out = t->sums + row * stride + panel * IG_QPANEL;
        IG_EACH (i, rows)
            IG_EACH (j, IG_QPANEL_VECTORS)
                ig_store_sums(out + i * stride + j * IG_LANES, sums[i][j]);
    }
}

IG_INLINE void run_rows(const ig_multiplier multiplier, ig_qtile *t) {
    if (3 * t->rows > 2 * IG_QROWS) {
        run_panels(multiplier, IG_QROWS, t, 0);
        return;
    }
    for (int64_t row = 0; row < t->rows; row++) run_panels(multiplier, 1, t, row);
}

void ig_multiply_tile(ig_qtile *t) {
    switch (t->multiplier) {
    case IG_BY_QUADS: run_rows(IG_BY_QUADS, t); break;
    case IG_BY_DOT_PRODUCT: run_rows(IG_BY_DOT_PRODUCT, t); break;
    case IG_BY_HALF_QUADS:
        if (IG_QUADS_SATURATE) run_rows(IG_BY_HALF_QUADS, t);
        break;
    case IG_BY_PAIRS: run_rows(IG_BY_PAIRS, t); break;
    }
}

ig_multiplier ig_byte_multiplier(void) {
    return ig_cpu_has_dot_product(IG_BYTE_LANES) ? IG_BY_DOT_PRODUCT : IG_BY_QUADS;
}

/* The x86 figures are Zen 3's; the others count instructions. */
double ig_step_cycles(ig_multiplier multiplier) {
    if (multiplier == IG_BY_DOT_PRODUCT) return 0.5;
    if (!IG_QUADS_SATURATE) return multiplier == IG_BY_PAIRS ? 2 : 3;
    return multiplier == IG_BY_PAIRS ? 0.75 : 1.1;
}
