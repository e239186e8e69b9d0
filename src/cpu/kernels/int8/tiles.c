/* The inner loops of the 8-bit products. */
#include "cpu/cpu.h"
#include "cpu/kernels/int8/product.h"

enum { STREAM_LEAD = 1024 }; /* bytes */

typedef ig_sums tile_sums[IG_QROWS][IG_QPANEL_VECTORS];

IG_INLINE ig_sums multiply_add(const ig_multiplier multiplier, ig_sums sums, ig_bvec w, ig_bvec x) {
    if (multiplier == IG_BY_QUADS) return ig_add_quads(sums, w, x);
    if (multiplier == IG_BY_DOT_PRODUCT) return ig_dot_quads(sums, w, x);
    return ig_add_pairs(sums, (ig_svec)w, (ig_svec)x);
}

/* What is in registers: several rows of one panel, or one row of several panels. */
typedef struct shape {
    int rows, panels;
} shape;

IG_INLINE void run_step(const ig_multiplier multiplier, const shape s, const bool odd,
                        const ig_qproduct *t, const uint8_t *x, const uint8_t *w, tile_sums sums) {
    IG_EACH (p, s.panels) {
        const uint8_t *step = w + p * t->steps * IG_QSTEP;
        if (s.panels > 1) __builtin_prefetch((const void *)((uintptr_t)step + STREAM_LEAD));
        ig_bvec weights[IG_QPANEL_VECTORS];
        IG_EACH (j, IG_QPANEL_VECTORS) {
            weights[j] = ig_load_bytes(step + j * IG_BYTE_LANES);
            if (multiplier == IG_BY_HALF_QUADS)
                weights[j] = (ig_bvec)(odd ? ig_odd_bytes(weights[j]) : ig_even_bytes(weights[j]));
        }
        IG_EACH (i, s.rows) {
            ig_bvec quad = ig_splat_quad(x + i * t->pitch);
            IG_EACH (j, IG_QPANEL_VECTORS)
                sums[i + p][j] = multiply_add(multiplier, sums[i + p][j], weights[j], quad);
        }
    }
}

/* Returns the address to prefetch next. */
IG_INLINE uintptr_t run_steps(const ig_multiplier multiplier, const shape s, const bool odd,
                              const ig_qproduct *t, const uint8_t *x, tile_sums sums) {
    const int unrolled = s.rows > 1 ? 2 : 1;
    const uint8_t *w = t->w, *end = w + (t->steps & -unrolled) * IG_QSTEP;
    uintptr_t ahead = t->ahead;
    for (; w < end; w += unrolled * IG_QSTEP, x += unrolled * IG_QUAD) {
        x = ig_opaque(x);
        IG_EACH (k, unrolled) {
            if (!odd && s.panels == 1) {
                __builtin_prefetch(ig_opaque((const void *)ahead), 0, 2);
                ahead += t->pace;
            }
            run_step(multiplier, s, odd, t, x + k * IG_QUAD, w + k * IG_QSTEP, sums);
        }
    }
    if (t->steps & (unrolled - 1)) run_step(multiplier, s, odd, t, x, w, sums);
    return ahead;
}

/* Panels `first` to `end` of the rows from `row` on. */
IG_INLINE void run_panels(const ig_multiplier multiplier, const shape s, ig_qproduct *tile,
                          int64_t row, int64_t first, int64_t end) {
    ig_qproduct t = *tile;
    const uint8_t *x = t.x + row * t.pitch;
    t.w += first * t.steps * IG_QSTEP;
    for (int64_t column = first * IG_QPANEL; column < end * IG_QPANEL;
         column += s.panels * IG_QPANEL) {
        tile_sums sums;
        IG_EACH (i, s.rows * s.panels) {
            IG_EACH (j, IG_QPANEL_VECTORS) {
                int64_t at = column + i / s.rows * IG_QPANEL + j * IG_LANES;
                sums[i][j] = multiplier == IG_BY_PAIRS ? (ig_sums){0}
                                                       : ig_load_sums(t.column_terms + at) +
                                                             t.row_terms[row + i % s.rows];
            }
        }
        t.ahead = run_steps(multiplier, s, false, &t, x, sums);
        if (multiplier == IG_BY_HALF_QUADS)
            run_steps(multiplier, s, true, &t, x + t.odd_offset, sums);
        t.w += s.panels * t.steps * IG_QSTEP;
        uint32_t *out = t.sums + row * t.stride + column;
        IG_EACH (i, s.rows * s.panels) {
            if (i) out = ig_opaque(out + (s.rows > 1 ? t.stride : IG_QPANEL));
            IG_EACH (j, IG_QPANEL_VECTORS) ig_store_sums(out + j * IG_LANES, sums[i][j]);
        }
    }
    tile->ahead = t.ahead;
}

IG_INLINE void run_rows(const ig_multiplier multiplier, ig_qproduct *t) {
    int64_t row = 0;
    for (; t->rows - row > IG_FEW_QROWS; row += IG_QROWS)
        run_panels(multiplier, (shape){IG_QROWS, 1}, t, row, 0, t->panels);
    int64_t streamed = multiplier == IG_BY_PAIRS ? 0 : t->panels - t->panels % IG_QSTREAMS;
    for (; row < t->rows; row++) {
        run_panels(multiplier, (shape){1, IG_QSTREAMS}, t, row, 0, streamed);
        run_panels(multiplier, (shape){1, 1}, t, row, streamed, t->panels);
    }
}

/* Clang's assembler takes its extensions from the function. */
#if defined(__clang__) && defined(IG_ISA_NEON)
__attribute__((target("dotprod")))
#endif
void ig_multiply_tiles(ig_qproduct *t) {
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
