/* The inner loops of the 8-bit products. */
#include "cpu/cpu.h"
#include "cpu/kernels/int8/product.h"

typedef ig_sums tile_sums[IG_QROWS][IG_QPANEL_VECTORS];

IG_INLINE ig_sums multiply_add(const ig_multiplier multiplier, ig_sums sums, ig_bvec w, ig_bvec x) {
    if (multiplier == IG_BY_QUADS) return ig_add_quads(sums, w, x);
    if (multiplier == IG_BY_DOT_PRODUCT) return ig_dot_quads(sums, w, x);
    return ig_add_pairs(sums, (ig_svec)w, (ig_svec)x);
}

IG_INLINE void run_step(const ig_multiplier multiplier, const int rows, const bool odd,
                        const uint8_t *x, int64_t pitch, const uint8_t *w, tile_sums sums) {
    ig_bvec weights[IG_QPANEL_VECTORS];
    IG_EACH (j, IG_QPANEL_VECTORS) {
        weights[j] = ig_load_bytes(w + j * IG_BYTE_LANES);
        if (multiplier == IG_BY_HALF_QUADS)
            weights[j] = (ig_bvec)(odd ? ig_odd_bytes(weights[j]) : ig_even_bytes(weights[j]));
    }
    IG_EACH (i, rows) {
        ig_bvec quad = ig_splat_quad(x + i * pitch);
        IG_EACH (j, IG_QPANEL_VECTORS)
            sums[i][j] = multiply_add(multiplier, sums[i][j], weights[j], quad);
    }
}

/* Returns the address to prefetch next. */
IG_INLINE uintptr_t run_steps(const ig_multiplier multiplier, const int rows, const bool odd,
                              const ig_qtile *t, const uint8_t *x, tile_sums sums) {
    const uint8_t *w = t->w, *end = w + (t->steps & ~1) * IG_QSTEP;
    uintptr_t ahead = t->ahead;
    for (; w < end; w += 2 * IG_QSTEP, x += 2 * IG_QUAD) {
        x = ig_opaque(x);
        IG_EACH (k, 2) {
            if (!odd) __builtin_prefetch((const void *)(ahead + (uintptr_t)k * t->pace), 0, 2);
            run_step(multiplier, rows, odd, x + k * IG_QUAD, t->pitch, w + k * IG_QSTEP, sums);
        }
        ahead = (uintptr_t)ig_opaque((const void *)(ahead + 2 * t->pace));
    }
    if (t->steps & 1) run_step(multiplier, rows, odd, x, t->pitch, w, sums);
    return ahead;
}

IG_INLINE void run_panels(const ig_multiplier multiplier, const int rows, ig_qtile *tile,
                          int64_t row) {
    ig_qtile t = *tile;
    const uint8_t *x = t.x + row * t.pitch;
    for (int64_t column = 0; column < t.panels * IG_QPANEL; column += IG_QPANEL) {
        tile_sums sums;
        IG_EACH (j, IG_QPANEL_VECTORS)
            IG_EACH (i, rows)
                sums[i][j] = multiplier == IG_BY_PAIRS
                                 ? (ig_sums){0}
                                 : ig_load_sums(t.column_terms + column + j * IG_LANES) +
                                       t.row_terms[row + i];
        t.ahead = run_steps(multiplier, rows, false, &t, x, sums);
        if (multiplier == IG_BY_HALF_QUADS)
            run_steps(multiplier, rows, true, &t, x + IG_QROWS * t.pitch, sums);
        t.w += t.steps * IG_QSTEP;
        uint32_t *out = t.sums + row * t.stride + column;
        IG_EACH (i, rows) {
            out = ig_opaque(out + (i ? t.stride : 0));
            IG_EACH (j, IG_QPANEL_VECTORS) ig_store_sums(out + j * IG_LANES, sums[i][j]);
        }
    }
    tile->ahead = t.ahead;
}

IG_INLINE void run_rows(const ig_multiplier multiplier, ig_qtile *t) {
    if (3 * t->rows > 2 * IG_QROWS) {
        run_panels(multiplier, IG_QROWS, t, 0);
        return;
    }
    for (int64_t row = 0; row < t->rows; row++) run_panels(multiplier, 1, t, row);
}

/* Clang's assembler takes its extensions from the function. */
#if defined(__clang__) && defined(IG_ISA_NEON)
__attribute__((target("dotprod")))
#endif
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
