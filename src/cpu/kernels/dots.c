/* The matrix product as dot products, for very few columns or rows. */
#include "cpu/kernels/gemm.h"

/* The dot products made at once: of this many rows with one column, or the other way round. */
enum { DOTS = 8 };

IG_INLINE const float *run_of_a(const ig_product *p, int64_t row, int64_t segment) {
    return p->table ? p->table[segment * p->rows + row] + p->table_offset
                    : p->a + row * p->a_stride;
}

IG_INLINE void add_run(ig_vec *sum, const float *const *many, const float *one, int64_t run) {
    int64_t k = 0;
    for (; k + IG_LANES <= run; k += IG_LANES) {
        ig_vec shared = ig_load(one + k);
        IG_EACH (i, DOTS) sum[i] = ig_fma(ig_load(many[i] + k), shared, sum[i]);
    }
    if (k == run) return;
    int lanes = (int)(run - k);
    ig_vec shared = ig_load_first(one + k, lanes);
    IG_EACH (i, DOTS) sum[i] = ig_fma(ig_load_first(many[i] + k, lanes), shared, sum[i]);
}

static void finish(const ig_product *p, float value, int64_t row, int64_t column) {
    if (p->bias) value += p->bias[column];
    if (p->addend) value += p->addend[row * p->addend_stride + column];
    if (p->clamp && value < p->low) value = p->low;
    if (p->clamp && value > p->high) value = p->high;
    p->c[row * p->c_stride + column] = value;
}

/* Goes down from a position of C, or across. Positions past the edge repeat the last one. */
IG_INLINE void dots_from(const ig_product *p, int64_t row, int64_t column, const bool down) {
    int64_t segments = p->table ? p->segments : 1, run = p->depth / segments;
    int64_t count = ig_min(DOTS, down ? p->rows - row : p->columns - column);
    ig_vec sum[DOTS];
    IG_EACH (i, DOTS) sum[i] = ig_zero();
    for (int64_t segment = 0; segment < segments; segment++) {
        if (p->fetch) ig_fetch_some(p->fetch);
        const float *b = p->b + column * p->depth + segment * run, *many[DOTS];
        IG_EACH (i, DOTS) {
            int64_t step = ig_min(i, count - 1);
            many[i] = down ? run_of_a(p, row + step, segment) : b + step * p->depth;
        }
        add_run(sum, many, down ? b : run_of_a(p, row, segment), run);
    }
    float dots[DOTS];
    IG_EACH (i, DOTS) dots[i] = ig_sum_lanes(sum[i]);
    for (int64_t i = 0; i < count; i++)
        finish(p, dots[i], down ? row + i : row, down ? column : column + i);
}

void ig_dots(const ig_product *p) {
    if (p->rows >= p->columns) {
        for (int64_t row = 0; row < p->rows; row += DOTS)
            for (int64_t column = 0; column < p->columns; column++) dots_from(p, row, column, true);
    } else {
        for (int64_t column = 0; column < p->columns; column += DOTS)
            for (int64_t row = 0; row < p->rows; row++) dots_from(p, row, column, false);
    }
}
