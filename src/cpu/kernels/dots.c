/* The matrix product for too few columns to fill a vector. */
#include "cpu/kernels/gemm.h"

enum { DOT_ROWS = 8 };

/* Rows past the last repeat it. */
IG_INLINE void find_runs(const ig_product *p, int64_t row, int64_t segment, const float **a) {
    IG_EACH (i, DOT_ROWS) {
        int64_t r = ig_min(row + i, p->rows - 1);
        a[i] =
            p->table ? p->table[segment * p->rows + r] + p->table_offset : p->a + r * p->a_stride;
    }
}

static void dot_rows(const ig_product *p, int64_t row, const float *b, float *dots) {
    int64_t segments = p->table ? p->segments : 1, run = p->depth / segments;
    ig_vec sum[DOT_ROWS];
    IG_EACH (i, DOT_ROWS) sum[i] = ig_zero();
    for (int64_t segment = 0; segment < segments; segment++, b += run) {
        const float *a[DOT_ROWS];
        find_runs(p, row, segment, a);
        int64_t k = 0;
        for (; k + IG_LANES <= run; k += IG_LANES) {
            ig_vec weights = ig_load(b + k);
            IG_EACH (i, DOT_ROWS) sum[i] = ig_fma(ig_load(a[i] + k), weights, sum[i]);
        }
        if (k == run) continue;
        int lanes = (int)(run - k);
        ig_vec weights = ig_load_first(b + k, lanes);
        IG_EACH (i, DOT_ROWS) sum[i] = ig_fma(ig_load_first(a[i] + k, lanes), weights, sum[i]);
    }
    IG_EACH (i, DOT_ROWS) dots[i] = ig_sum_lanes(sum[i]);
}

static float finish(const ig_product *p, float value, int64_t row, int64_t column) {
    if (p->bias) value += p->bias[column];
    if (p->addend) value += p->addend[row * p->addend_stride + column];
    if (p->clamp && value < p->low) value = p->low;
    if (p->clamp && value > p->high) value = p->high;
    return value;
}

void ig_dots(const ig_product *p) {
    for (int64_t row = 0; row < p->rows; row += DOT_ROWS) {
        for (int64_t column = 0; column < p->columns; column++) {
            float dots[DOT_ROWS];
            dot_rows(p, row, p->b + column * p->depth, dots);
            for (int64_t r = row; r < ig_min(p->rows, row + DOT_ROWS); r++)
                p->c[r * p->c_stride + column] = finish(p, dots[r - row], r, column);
        }
    }
}
