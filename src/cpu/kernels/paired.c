/* The paired product: scaling A, and the register tiles. */
#include "cpu/kernels/paired.h"

#include "cpu/kernels/tile.h"

enum { TILE_ROWS = 5, VECTORS = IG_PANEL_VECTORS, ROWS_AHEAD = 3 };

/* An element is lost among the others if it is below this share of their root mean square. A row is
 * paired unless such elements outnumber the rest, with a zero counting for this much of one. */
#define LOST_SHARE 0x1p-7F
#define ZERO_VOTE 0x1p-4F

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

/* One block of one row of A, times the scales of B's rows. */
typedef struct gathered_row {
    _Alignas(IG_CACHE_LINE) float data[IG_PAIRED_DEPTH];
    float scale; /* near its root mean square; 0 if that is out of range or not a number */
} gathered_row;

/* False if the row must not be paired, and `to` is then spoilt. */
IG_INLINE bool scale_row(ig_scaled_row *to, const gathered_row *from, int64_t count) {
    if (from->scale == 0) return false;
    float factor = 1 / from->scale;
    ig_vec pairs = ig_zero(), votes = ig_zero();
    for (int64_t k = 0; k < count; k += IG_LANES) {
        ig_vec v = ig_load_upto(from->data + k, count - k) * factor;
        ig_store(to->data + k, v);
        pairs += v * ig_swap_lanes(v, 1);
        ig_vec against = ig_select(v == 0, ig_splat(-ZERO_VOTE), ig_splat(-1));
        votes += ig_select(ig_vabs(v) >= LOST_SHARE, ig_splat(1), against);
    }
    IG_EACH (half, 2) {
        float sum = 0;
        IG_EACH (i, IG_LANES / IG_PAIRED_STEP) sum += pairs[i * IG_PAIRED_STEP + 2 * half];
        to->corrections[half] = -sum;
    }
    to->scale = from->scale;
    return ig_sum_lanes(votes) >= 0;
}

/* Fills `rows` with the paired rows from the front, and the plain ones from the back. Each row is
 * finished while the next is gathered, to hide the wait for its scale. */
static void scale_block(const ig_product *p, const float *factors, int64_t start, int64_t count,
                        ig_scaled_row *rows) {
    gathered_row gathered[2];
    ig_scaled_row *front = rows, *back = rows + p->rows;
    for (int64_t r = 0; r <= p->rows; r++) {
        if (r < p->rows) {
            gathered_row *next = &gathered[r % 2];
            float squares = gather_row(p, factors, r, start, count, next->data);
            bool in_range = squares > 0x1p-100F && squares < 0x1p100F;
            next->scale = in_range ? ig_nearest_power_of_two(sqrtf(squares / (float)count)) : 0;
        }
        if (r == 0) continue;
        const gathered_row *last = &gathered[(r - 1) % 2];
        bool paired = scale_row(front, last, count);
        ig_scaled_row *row = paired ? front++ : --back;
        row->index = r - 1;
        row->paired = paired;
        if (paired) continue;
        memcpy(row->data, last->data, (size_t)count * sizeof(float));
        row->scale = 1;
    }
}

/* One panel of B over one block of the depth. */
typedef struct strip {
    const ig_scaled_row *a;
    const float *b, *scales, *corrections;
    int64_t depth;
    ig_target target;
    uintptr_t ahead, ahead_step; /* as in ig_gemm */
} strip;

/* Adds terms k and k + 1. Every other vector pairs them: the even ones in the first half of a step,
 * and the odd ones in the second. Then a factor is not needed again once a weight has been added to
 * it, which saves the two registers that AVX2 lacks. */
IG_INLINE void add_half_step(ig_tile_sums sum, const ig_scaled_row *a, int64_t k, const float *b,
                             const int half, const int height) {
    ig_vec b0[VECTORS], b1[VECTORS];
    IG_EACH (j, VECTORS) {
        b0[j] = ig_load(b + j * IG_LANES);
        b1[j] = ig_load(b + IG_PANEL + j * IG_LANES);
    }
    IG_EACH (i, height) {
        ig_vec a0 = ig_splat(a[i].data[k]);
        IG_EACH (j, VECTORS)
            if (j % 2 != half) sum[i][j] = ig_accumulate(sum[i][j], a0, b0[j]);
        ig_vec a1 = ig_splat(a[i].data[k + 1]); /* any sooner, and GCC spills a sum */
        IG_EACH (j, VECTORS)
            if (j % 2 != half) sum[i][j] = ig_accumulate(sum[i][j], a1, b1[j]);
        IG_EACH (j, VECTORS)
            if (j % 2 == half) sum[i][j] = ig_accumulate(sum[i][j], a0 + b1[j], a1 + b0[j]);
    }
}

IG_INLINE void add_term(ig_tile_sums sum, const ig_scaled_row *a, int64_t k, const float *b,
                        const int height) {
    ig_vec weights[VECTORS];
    IG_EACH (j, VECTORS) weights[j] = ig_load(b + j * IG_LANES);
    IG_EACH (i, height) {
        ig_vec factor = ig_splat(a[i].data[k]);
        IG_EACH (j, VECTORS) sum[i][j] = ig_accumulate(sum[i][j], factor, weights[j]);
    }
}

/* Undoes the scaling, adds what C held, and stores each row in its own place. */
IG_INLINE void finish_tile(const strip *s, ig_tile_sums sum, const int height) {
    const ig_target t = s->target;
    IG_EACH (i, height) {
        int64_t row = s->a[i].index;
        ig_vec row_scale = ig_splat(s->a[i].scale);
        IG_EACH (j, VECTORS) {
            ig_vec v = ig_fma(sum[i][j] * ig_load(s->scales + j * IG_LANES), row_scale,
                              ig_load(t.start + row * t.start_stride + j * IG_LANES));
            if (t.addend) v += ig_load(t.addend + row * t.addend_stride + j * IG_LANES);
            if (t.clamp) v = ig_clamp(v, ig_splat(t.low), ig_splat(t.high));
            ig_store(t.c + row * t.c_stride + j * IG_LANES, v);
        }
    }
}

IG_INLINE void prefetch_target(const strip *s, const int height) {
    const ig_target *t = &s->target;
    if (t->fetch) ig_fetch_some(t->fetch);
    IG_EACH (i, height) {
        __builtin_prefetch(t->c + s->a[i].index * t->c_stride);
        if (t->addend) __builtin_prefetch(t->addend + s->a[i].index * t->addend_stride);
    }
}

IG_INLINE void tile(strip *s, const int height, const bool paired) {
    prefetch_target(s, height);
    const ig_scaled_row *a = s->a;
    ig_tile_sums sum;
    IG_EACH (i, height)
        IG_EACH (j, VECTORS)
            sum[i][j] = paired ? ig_load(s->corrections + j * IG_LANES) + a[i].corrections[j % 2]
                               : ig_zero();
    const float *b = s->b;
    uintptr_t ahead = s->ahead, ahead_step = s->ahead_step;
    for (int64_t k = 0, depth = s->depth; k != depth; k += IG_PAIRED_STEP) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        if (paired) {
            IG_EACH (half, 2)
                add_half_step(sum, a, k + 2 * half, b + 2 * half * IG_PANEL, half, height);
        } else {
            IG_EACH (term, IG_PAIRED_STEP) add_term(sum, a, k + term, b + term * IG_PANEL, height);
        }
        b += IG_PAIRED_STEP * IG_PANEL;
        ahead += ahead_step;
    }
    s = ig_opaque(s);
    s->ahead = ahead;
    finish_tile(s, sum, height);
    s->a += height;
}

#define EACH_HEIGHT(X, paired) X(1, paired) X(2, paired) X(3, paired) X(4, paired) X(5, paired)
#define EACH_TILE(X) EACH_HEIGHT(X, 0) EACH_HEIGHT(X, 1)
#define DEFINE_TILES(height, paired)                                                               \
    static void tiles_##height##_##paired(strip *s, int64_t rows) {                                \
        for (; rows; rows -= (height)) tile(ig_opaque(s), height, paired);                         \
    }
#define LIST_TILES(height, paired) [paired][height] = tiles_##height##_##paired,

EACH_TILE(DEFINE_TILES)
static void (*const tiles[2][TILE_ROWS + 1])(strip *, int64_t) = {EACH_TILE(LIST_TILES)};

/* Runs the strip's next rows, which are all of one kind. */
static void run_rows(strip *s, int64_t rows, bool paired) {
    if (rows == 0) return;
    ig_row_split split = ig_split_rows(rows, TILE_ROWS);
    tiles[paired][split.height](s, split.tall_rows);
    if (split.tall_rows < rows) tiles[paired][split.height - 1](s, rows - split.tall_rows);
}

/* Runs the paired panels over a block of the depth. `first_column` is the product's in B. */
static void run_block(const ig_product *p, const ig_paired *weights, int64_t first_column,
                      int64_t block, const ig_scaled_row *rows) {
    int64_t start = block * weights->block_depth;
    int64_t end = ig_min(p->depth, start + weights->block_depth);
    int64_t paired_rows = p->rows;
    while (paired_rows && !rows[paired_rows - 1].paired) paired_rows--;
    strip s = {.depth = end - start};
    s.ahead_step = ig_prefetch_step(IG_PAIRED_STEP * IG_PANEL * sizeof(float),
                                    ig_ceil_div(p->rows, TILE_ROWS));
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
        run_rows(&s, paired_rows, true);
        run_rows(&s, p->rows - paired_rows, false);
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
