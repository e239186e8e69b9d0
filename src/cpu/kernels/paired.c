/* The paired product: scaling A, and the register tiles. */
#include "cpu/kernels/paired.h"

#include "cpu/kernels/tile.h"

enum { TILE_ROWS = 5, VECTORS = IG_PANEL_VECTORS, ROWS_AHEAD = 3 };

/* Copies `count` floats times their factors, and adds their squares to a sum. Prefetches as many
 * from `later`. */
IG_INLINE ig_vec copy_run(float *to, const float *from, const float *factors, int64_t count,
                          const float *later, ig_vec squares) {
    int64_t k = 0;
    for (; k + 2 * IG_LANES <= count; k += 2 * IG_LANES) {
        __builtin_prefetch(later + k);
        ig_vec u = ig_load(from + k) * ig_load(factors + k);
        ig_vec v = ig_load(from + k + IG_LANES) * ig_load(factors + k + IG_LANES);
        ig_store(to + k, u);
        ig_store(to + k + IG_LANES, v);
        squares += ig_fma(u, u, v * v);
    }
    for (; k < count; k += IG_LANES) {
        ig_vec v = ig_load_upto(from + k, count - k) * ig_load_upto(factors + k, count - k);
        ig_store_upto(to + k, v, count - k);
        squares += v * v;
    }
    return squares;
}

/* Gathers depth [start, start + count) of a row of A, and returns the sum of its squares. */
IG_INLINE float gather_row(const ig_product *p, const float *factors, int64_t row, int64_t start,
                           int64_t count, float *to) {
    int64_t later = ig_min(row + ROWS_AHEAD, p->rows - 1);
    if (!p->table) {
        const float *from = p->a + row * p->a_stride + start;
        return ig_sum_lanes(copy_run(to, from, factors + start, count,
                                     from + (later - row) * p->a_stride, ig_zero()));
    }
    ig_vec squares = ig_zero();
    int64_t run = p->depth / p->segments, segment = start / run, offset = start % run;
    for (int64_t done = 0, part; done < count; done += part, offset = 0, segment++) {
        part = ig_min(count - done, run - offset);
        const float *const *runs = p->table + segment * p->rows;
        int64_t at = p->table_offset + offset;
        squares = copy_run(to + done, runs[row] + at, factors + start + done, part,
                           runs[later] + at, squares);
    }
    return ig_sum_lanes(squares);
}

/* For a row whose squares leave float32's range. */
static float extreme_scale(const float *data, int64_t count) {
    ig_vec largest = ig_zero();
    ig_ivec not_zero = {0};
    for (int64_t k = 0; k < count; k += IG_LANES) {
        ig_vec size = ig_vabs(ig_load_upto(data + k, count - k));
        largest = ig_vmax(size, largest);
        not_zero |= size != 0;
    }
    return ig_any(not_zero) ? ig_nearest_power_of_two(ig_max_lanes(largest) / 4) : 0;
}

IG_INLINE void scale_row(ig_scaled_row *row, int64_t count) {
    float factor = row->scale == 0 ? 0 : 1 / row->scale;
    ig_vec pairs = ig_zero();
    for (int64_t k = 0; k < count; k += IG_LANES) {
        ig_vec v = ig_load_upto(row->data + k, count - k) * factor;
        ig_store(row->data + k, v);
        pairs += v * ig_swap_lanes(v, 1);
    }
    float sum = 0;
    IG_EACH (i, IG_LANES / IG_PAIRED_STEP) sum += pairs[i * IG_PAIRED_STEP];
    row->correction = -sum;
}

/* Each row is finished while the next is gathered, to hide the wait for its scale. */
static void scale_block(const ig_product *p, const float *factors, int64_t start, int64_t count,
                        ig_scaled_row *rows) {
    for (int64_t r = 0; r < p->rows; r++) {
        float squares = gather_row(p, factors, r, start, count, rows[r].data);
        rows[r].scale = squares > 0x1p-100F && squares < 0x1p100F
                            ? ig_nearest_power_of_two(sqrtf(squares / (float)count))
                            : extreme_scale(rows[r].data, count);
        if (r) scale_row(&rows[r - 1], count);
    }
    scale_row(&rows[p->rows - 1], count);
}

/* One panel of B over one block of the depth. */
typedef struct strip {
    const ig_scaled_row *a;
    const float *b, *scales, *corrections;
    int64_t depth;
    ig_target target;
    uintptr_t ahead, ahead_step; /* as in ig_gemm */
} strip;

IG_INLINE void add_pair(ig_sums sum, const ig_scaled_row *a, int64_t k, const float *b,
                        const int height) {
    ig_vec b0[VECTORS], b1[VECTORS];
    IG_EACH (j, VECTORS) {
        b0[j] = ig_load(b + j * IG_LANES);
        b1[j] = ig_load(b + IG_PANEL + j * IG_LANES);
    }
    IG_EACH (i, height) {
        ig_vec left = ig_splat(a[i].data[k]), right = ig_splat(a[i].data[k + 1]);
        IG_EACH (j, VECTORS) {
            left += b1[j];
            right += b0[j];
            sum[i][j] = ig_accumulate(sum[i][j], left, right);
        }
    }
}

IG_INLINE void add_term(ig_sums sum, const ig_scaled_row *a, int64_t k, const float *b,
                        const int height) {
    ig_vec weights[VECTORS];
    IG_EACH (j, VECTORS) weights[j] = ig_load(b + j * IG_LANES);
    IG_EACH (i, height) {
        ig_vec factor = ig_splat(a[i].data[k]);
        IG_EACH (j, VECTORS) sum[i][j] = ig_accumulate(sum[i][j], factor, weights[j]);
    }
}

/* Undoes the scaling, and adds what C held. */
IG_INLINE void unscale(const strip *s, ig_sums sum, const int height) {
    const float *start = s->target.start;
    IG_EACH (i, height) {
        ig_vec row_scale = ig_splat(s->a[i].scale);
        IG_EACH (j, VECTORS)
            sum[i][j] = ig_fma(sum[i][j] * ig_load(s->scales + j * IG_LANES), row_scale,
                               ig_load(start + j * IG_LANES));
        start += s->target.start_stride;
    }
}

IG_INLINE void tile(strip *s, const int height) {
    ig_prefetch_for_tile(&s->target, height);
    ig_prefetch_rows(s->target.c, s->target.c_stride, height);
    const ig_scaled_row *a = s->a;
    ig_sums sum;
    IG_EACH (i, height)
        IG_EACH (j, VECTORS) sum[i][j] = ig_load(s->corrections + j * IG_LANES) + a[i].correction;
    const float *b = s->b;
    uintptr_t ahead = s->ahead, ahead_step = s->ahead_step;
    for (int64_t k = 0, depth = s->depth; k != depth; k += IG_PAIRED_STEP) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        add_pair(sum, a, k, b, height);
        add_term(sum, a, k + 2, b + 2 * IG_PANEL, height);
        add_term(sum, a, k + 3, b + 3 * IG_PANEL, height);
        b += IG_PAIRED_STEP * IG_PANEL;
        ahead += ahead_step;
    }
    s = ig_opaque(s);
    s->ahead = ahead;
    unscale(s, sum, height);
    ig_store_tile(&s->target, sum, height, VECTORS, IG_LANES);
    s->a += height;
}

#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5)
#define DEFINE_TILES(height)                                                                       \
    static void tiles_##height(strip *s, int64_t rows) {                                           \
        for (; rows; rows -= (height)) tile(ig_opaque(s), height);                                 \
    }
#define LIST_TILES(height) [height] = tiles_##height,

EACH_HEIGHT(DEFINE_TILES)
static void (*const tiles[TILE_ROWS + 1])(strip *, int64_t) = {EACH_HEIGHT(LIST_TILES)};

/* Runs the paired panels over a block of the depth. `first_column` is the product's in B. */
static void run_block(const ig_product *p, const ig_paired *weights, int64_t first_column,
                      int64_t block, const ig_scaled_row *rows) {
    int64_t start = block * weights->block_depth;
    int64_t end = ig_min(p->depth, start + weights->block_depth);
    ig_row_split split = ig_split_rows(p->rows, TILE_ROWS);
    strip s = {.depth = end - start};
    s.ahead_step = ig_prefetch_step(IG_PAIRED_STEP * IG_PANEL * sizeof(float), split.count);
    const float *after = end == p->depth ? p->next_b : p->b + end * IG_PANEL;
    for (int64_t panel = 0, count = ig_panel_count(p->columns); panel < count; panel++) {
        int64_t column = panel * IG_PANEL;
        s.scales = weights->column_scales + first_column + column;
        if (*s.scales < 0) continue;
        s.corrections = weights->corrections + ig_packed_floats(block, weights->columns) +
                        first_column + column;
        s.b = p->b + column * p->depth + start * IG_PANEL;
        s.ahead = (uintptr_t)(panel + 1 < count ? s.b + IG_PANEL * p->depth : after ? after : s.b);
        s.a = rows;
        s.target = ig_target_of(p, column, start == 0, end == p->depth);
        tiles[split.height](&s, split.tall_rows);
        if (split.tall_rows < p->rows) tiles[split.height - 1](&s, p->rows - split.tall_rows);
    }
}

static void run_plain_columns(ig_product p, int64_t first, int64_t end) {
    p.columns = end - first;
    p.b += first * p.depth;
    p.c += first;
    if (p.bias) p.bias += first;
    if (p.addend) p.addend += first;
    ig_gemm(&p);
}

void ig_paired_gemm(const ig_product *p, const ig_paired *weights, ig_scaled_row *rows,
                    bool reuse) {
    int64_t first_column = (p->b - weights->panels) / p->depth;
    for (int64_t block = 0, start = 0; start < p->depth; block++, start += weights->block_depth) {
        int64_t count = ig_min(weights->block_depth, p->depth - start);
        if (!reuse) scale_block(p, weights->row_scales, start, count, rows + block * p->rows);
        run_block(p, weights, first_column, block, rows + block * p->rows);
    }
    const float *scales = weights->column_scales + first_column;
    for (int64_t panel = 0, count = ig_panel_count(p->columns); panel < count; panel++) {
        int64_t first = panel;
        while (panel < count && scales[panel * IG_PANEL] < 0) panel++;
        if (panel > first)
            run_plain_columns(*p, first * IG_PANEL, ig_panel_start(p->columns, panel));
    }
}
