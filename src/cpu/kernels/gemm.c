/* The register tiles of the matrix product, and the loops that feed them. */
#include "cpu/kernels/gemm.h"

#include "cpu/kernels/tile.h"

/* The height of a tile in a last panel that has an extra vector. */
enum { WIDE_TILE_ROWS = 4 };
/* A lone row spans several panels, to have this many sums in flight. */
enum { ROW_VECTORS = IG_MOST_VECTORS };
/* With AVX2's narrow panels, a tile half as high over two of them takes an eighth fewer
 * instructions. That tells when another thread shares the core. */
enum {
    HAS_TWIN_TILES = IG_REGISTERS == 16 && IG_LANES == 8,
    TWIN_VECTORS = 2 * IG_PANEL_VECTORS,
    TWIN_TILE_ROWS = IG_TILE_ROWS / 2,
    TWIN_STEP = 4 /* of the depth, between prefetches; fewer tiles than this would leave gaps */
};

/* One panel of B over one block of the depth. The tiles move its pointers down as they go. */
typedef struct strip {
    const float *a;
    const float *const *table; /* or NULL; at the block's first segment */
    int64_t a_stride, table_pitch;
    int64_t segments, offset, run; /* how many of a row's runs, and what part of each */
    const float *b;
    int64_t panel_floats;
    ig_target target;
    int last_lanes;
    /* The tiles prefetch B from here on, moving `ahead_step` bytes for each step of depth. An
     * integer, since it may stray from any object. */
    uintptr_t ahead, ahead_step;
} strip;

/* Each block of the depth is summed from zero and then added on, which rounds less than one long
 * sum does. */
IG_INLINE void finish_tile(strip *s, ig_tile_sums sum, const int height, const int vectors,
                           int last_lanes) {
    const float *row = s->target.start;
    IG_EACH (i, height) {
        IG_EACH (j, vectors) sum[i][j] += ig_load_column(row, j, vectors, last_lanes);
        row += s->target.start_stride;
    }
    ig_store_tile(&s->target, sum, height, vectors, last_lanes);
}

/* Adds column k of A times one row of B, whose `vectors` come from panels `across` wide. */
IG_INLINE void multiply(ig_tile_sums sum, const float *const *a, int64_t k, const float *b,
                        int64_t panel_floats, const int height, const int vectors,
                        const int across) {
    ig_vec weights[IG_MOST_VECTORS];
    IG_EACH (j, vectors)
        weights[j] = ig_load(b + j / across * panel_floats + j % across * IG_LANES);
    IG_EACH (i, height) {
        ig_vec factor = ig_splat(a[i][k]);
        IG_EACH (j, vectors) sum[i][j] = ig_fma(factor, weights[j], sum[i][j]);
    }
}

/* Returns where B goes on. */
IG_INLINE const float *multiply_run(strip *s, ig_tile_sums sum, const float *const *a,
                                    const float *b, const int height, const int vectors) {
    const int across = vectors == ROW_VECTORS ? IG_PANEL_VECTORS : vectors;
    uintptr_t ahead = s->ahead, ahead_step = s->ahead_step;
    /* Unrolled by hand, this gets a register allocation from GCC that spills. */
#pragma GCC unroll 4
    for (int64_t k = 0, run = s->run; k < run; k++, b += across * IG_LANES, ahead += ahead_step) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        multiply(sum, a, k, b, s->panel_floats, height, vectors, across);
    }
    s->ahead = ahead;
    return b;
}

IG_INLINE void tile(strip *s, const int height, const int vectors) {
    ig_prefetch_for_tile(&s->target, height);
    ig_tile_sums sum;
    IG_EACH (i, height)
        IG_EACH (j, vectors) sum[i][j] = ig_zero();

    const float *a[IG_TILE_ROWS], *b = s->b;
    if (s->table) {
        for (int64_t segment = 0; segment < s->segments; segment++) {
            const float *const *runs = ig_opaque(s->table + segment * s->table_pitch);
            IG_EACH (i, height) a[i] = runs[i] + s->offset;
            b = multiply_run(s, sum, a, b, height, vectors);
        }
        s->table += height;
    } else {
        IG_EACH (i, height) a[i] = i ? a[i - 1] + s->a_stride : s->a;
        s->a = a[height - 1] + s->a_stride;
        multiply_run(s, sum, a, b, height, vectors);
    }

    if (s->last_lanes == IG_LANES)
        finish_tile(s, sum, height, vectors, IG_LANES);
    else
        finish_tile(s, sum, height, vectors, s->last_lanes);
}

/* Computes the strip's next rows: a whole number of tiles. */
typedef void (*tiles_fn)(strip *s, int64_t rows);

#define EACH_SHORT_TILE(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors)
#define EACH_HEIGHT(X, vectors) EACH_SHORT_TILE(X, vectors) X(5, vectors) X(6, vectors)
#if IG_REGISTERS == 16
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_SHORT_TILE(X, 3) X(1, 8)
#else
#define EACH_TILE(X)                                                                               \
    EACH_HEIGHT(X, 1)                                                                              \
    EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4) EACH_SHORT_TILE(X, 5) X(1, 8)
#endif

#define DEFINE_TILES(height, vectors)                                                              \
    static void tiles_##height##x##vectors(strip *s, int64_t rows) {                               \
        for (; rows; rows -= (height)) tile(ig_opaque(s), height, vectors);                        \
    }
#define LIST_TILES(height, vectors) [vectors][height] = tiles_##height##x##vectors,

EACH_TILE(DEFINE_TILES)
static const tiles_fn tiles[IG_MOST_VECTORS + 1][IG_TILE_ROWS + 1] = {EACH_TILE(LIST_TILES)};

/* ---- Tiles over two panels ---- */

/* As `multiply`, but it is the column of A that stays in registers. */
IG_INLINE void multiply_twin(ig_tile_sums sum, const float *const *a, int64_t k, const float *left,
                             const float *right, const int height) {
    ig_vec factors[IG_TILE_ROWS];
    IG_EACH (i, height) factors[i] = ig_splat(a[i][k]);
    IG_EACH (j, TWIN_VECTORS) {
        ig_vec weights =
            ig_load((j < IG_PANEL_VECTORS ? left : right) + j % IG_PANEL_VECTORS * IG_LANES);
        IG_EACH (i, height) sum[i][j] = ig_fma(factors[i], weights, sum[i][j]);
    }
}

/* For one run of whole steps. It needs every register, and with any more loops GCC spills. */
IG_INLINE void twin_tile(strip *s, const int height) {
    ig_prefetch_for_tile(&s->target, height);
    const float *a[IG_TILE_ROWS];
    if (s->table) {
        IG_EACH (i, height) a[i] = s->table[i] + s->offset;
        s->table += height;
    } else {
        IG_EACH (i, height) a[i] = s->a + i * s->a_stride;
        s->a += height * s->a_stride;
    }
    ig_tile_sums sum;
    IG_EACH (i, height)
        IG_EACH (j, TWIN_VECTORS) sum[i][j] = ig_zero();
    const float *left = s->b, *right = ig_opaque(s->b + s->panel_floats);
    uintptr_t ahead = s->ahead, ahead_step = s->ahead_step;
    uintptr_t gap = (uintptr_t)s->panel_floats * sizeof(float);
    for (int64_t k = 0, run = s->run; k < run; k += TWIN_STEP, ahead += ahead_step) {
        IG_EACH (j, 2) __builtin_prefetch((const void *)(ahead + j * gap), 0, 2);
        IG_EACH (i, TWIN_STEP)
            multiply_twin(sum, a, k + i, left + i * IG_PANEL, right + i * IG_PANEL, height);
        left += TWIN_STEP * IG_PANEL;
        right += TWIN_STEP * IG_PANEL;
    }
    s = ig_opaque(s);
    s->ahead = ahead;
    finish_tile(s, sum, height, TWIN_VECTORS, IG_LANES);
}

static void twin_2(strip *s, int64_t rows) {
    for (; rows; rows -= 2) twin_tile(ig_opaque(s), 2);
}

static void twin_3(strip *s, int64_t rows) {
    for (; rows; rows -= 3) twin_tile(ig_opaque(s), 3);
}

static const tiles_fn twin_tiles[] = {[2] = twin_2, [3] = twin_3};

/* ---- Blocking ---- */

/* Where B goes on after the strip that ends at a column and a depth. */
IG_INLINE const float *next_strip(const ig_product *p, int64_t column, int64_t start, int64_t end) {
    if (column < p->columns) return p->b + column * p->depth + start * IG_PANEL;
    if (end < p->depth) return p->b + end * ig_find_column(p->depth, p->columns, 0).stride;
    return p->next_b;
}

/* The columns of the next strip, when `left` remain. */
IG_INLINE int64_t strip_width(const strip *s, int64_t rows, int64_t left) {
    if (rows == 1 && left > (ROW_VECTORS + 1) * IG_LANES) return ROW_VECTORS * IG_LANES;
    if (left <= IG_PANEL + IG_LANES) return left;
    bool has_twin = left == 2 * IG_PANEL || left > 2 * IG_PANEL + IG_LANES;
    bool suits =
        rows > (TWIN_STEP - 1) * TWIN_TILE_ROWS && s->segments == 1 && s->run % TWIN_STEP == 0;
    return HAS_TWIN_TILES && has_twin && suits ? 2 * IG_PANEL : IG_PANEL;
}

/* Runs every panel over the strip's block of the depth, which begins at `start`, in `segment`. */
IG_INLINE void run_block(strip *s, const ig_product *p, int64_t segment, int64_t start) {
    const ig_row_split usual = ig_split_rows(p->rows, IG_TILE_ROWS);
    int64_t end = start + s->segments * s->run;
    for (int64_t column = 0, width; column < p->columns; column += width) {
        width = strip_width(s, p->rows, p->columns - column);
        unsigned vectors = ((unsigned)width + IG_LANES - 1) / IG_LANES;
        bool spans = vectors == ROW_VECTORS, twin = HAS_TWIN_TILES && vectors == TWIN_VECTORS;
        ig_row_split split = usual;
        if (twin)
            split = ig_split_rows(p->rows, TWIN_TILE_ROWS);
        else if (!spans && vectors > IG_PANEL_VECTORS)
            split = ig_split_rows(p->rows, WIDE_TILE_ROWS);

        s->a = p->table ? NULL : p->a + s->offset;
        s->table = p->table ? p->table + segment * p->rows : NULL;
        s->b = p->b + column * p->depth + start * (spans || twin ? IG_PANEL : vectors * IG_LANES);
        s->last_lanes = (int)(width - (vectors - 1) * IG_LANES);
        s->target = ig_target_of(p, column, start == 0, end == p->depth);
        const float *next =
            p->prefetch && !spans ? next_strip(p, column + width, start, end) : NULL;
        s->ahead = (uintptr_t)(next ? next : s->b);
        uint32_t step_vectors = twin ? TWIN_STEP * IG_PANEL_VECTORS : vectors;
        s->ahead_step = next ? ig_prefetch_step(step_vectors * sizeof(ig_vec), split.count) : 0;

        const tiles_fn *by_height = twin ? twin_tiles : tiles[vectors];
        by_height[split.height](s, split.tall_rows);
        if (split.tall_rows < p->rows) by_height[split.height - 1](s, p->rows - split.tall_rows);
    }
}

/* The size of the fewest equal pieces of `total` that have at most `most` each. */
static int64_t piece_size(int64_t total, int64_t most) {
    return total <= most ? total : ig_ceil_div(total, ig_ceil_div(total, most));
}

static void run_blocks(strip *s, const ig_product *p) {
    int64_t segments = s->segments, run = s->run;
    int64_t group = piece_size(segments, ig_max(1, IG_BLOCK_DEPTH / run));
    int64_t piece = ig_round_up(piece_size(run, IG_BLOCK_DEPTH), IG_LANES);
    for (int64_t segment = 0; segment < segments; segment += group) {
        s->segments = ig_min(group, segments - segment);
        for (int64_t k = 0; k < run; k += piece) {
            s->offset = p->table_offset + k;
            s->run = ig_min(piece, run - k);
            run_block(s, p, segment, segment * run + k);
        }
    }
}

void ig_gemm(const ig_product *p) {
    if (p->rows == 0) return;
    strip s; /* run_block sets the rest */
    s.a_stride = p->a_stride;
    s.table_pitch = p->rows;
    s.segments = p->table ? p->segments : 1;
    s.offset = p->table_offset;
    s.run = p->table ? p->depth / p->segments : p->depth;
    s.panel_floats = p->depth * IG_PANEL;
    if (p->depth <= IG_BLOCK_DEPTH)
        run_block(&s, p, 0, 0);
    else
        run_blocks(&s, p);
}
