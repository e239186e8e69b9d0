/* The register tiles of the matrix product, and the loops that feed them. */
#include "cpu/kernels/gemm.h"

enum {
    UNROLL = 4,
    
    WIDE_TILE_ROWS = 4, /* for a last panel that has an extra vector */
    ROW_VECTORS = 8,    /* a lone row spans several panels, to have this many sums in flight */
    MAX_VECTORS = ROW_VECTORS
};

/* One panel of B over one block of the depth. */
typedef struct strip {
    const ig_product *product;
    const float *b;
    int64_t column, width;
    int64_t segment, segment_count; /* which of a row's runs */
    int64_t offset, run;            /* and what part of each */
    bool first, last;               /* of the blocks */
    /* The tiles prefetch from here on, moving `ahead_step` bytes for each UNROLL of depth. An
     * integer, since it may stray from any object. */
    uintptr_t ahead, ahead_step;
} strip;

typedef ig_vec sums[IG_TILE_ROWS][MAX_VECTORS];

/* Only a tile's last vector can be ragged. */
IG_INLINE ig_vec load_column(const strip *s, const float *row, int j, const int vectors) {
    if (j < vectors - 1) return ig_load(row + j * IG_LANES);
    return ig_load_upto(row + j * IG_LANES, s->width - j * IG_LANES);
}

IG_INLINE void start_tile(const strip *s, sums sum, const float *c, const int height,
                          const int vectors) {
    const ig_product *p = s->product;
    if (!s->first || p->accumulate) {
        IG_EACH (i, height)
            IG_EACH (j, vectors) sum[i][j] = load_column(s, c + i * p->c_stride, j, vectors);
        return;
    }
    IG_EACH (j, vectors) {
        ig_vec bias = p->bias ? load_column(s, p->bias + s->column, j, vectors) : ig_zero();
        IG_EACH (i, height) sum[i][j] = bias;
    }
}

IG_INLINE void finish_tile(const strip *s, sums sum, int64_t row, const int height,
                           const int vectors) {
    const ig_product *p = s->product;
    if (p->addend) {
        const float *addend = p->addend + row * p->addend_stride + s->column;
        IG_EACH (i, height)
            IG_EACH (j, vectors)
                sum[i][j] += load_column(s, addend + i * p->addend_stride, j, vectors);
    }
    if (p->clamp) {
        ig_vec low = ig_splat(p->low), high = ig_splat(p->high);
        IG_EACH (i, height)
            IG_EACH (j, vectors) sum[i][j] = ig_clamp(sum[i][j], low, high);
    }
}

IG_INLINE void store_tile(const strip *s, sums sum, float *c, const int height, const int vectors) {
    const int last = vectors - 1;
    int64_t stride = s->product->c_stride;
    int lanes = (int)(s->width - last * IG_LANES);
    if (lanes == IG_LANES) {
        IG_EACH (i, height)
            IG_EACH (j, vectors) ig_store(c + i * stride + j * IG_LANES, sum[i][j]);
        return;
    }
    IG_EACH (i, height) {
        IG_EACH (j, last) ig_store(c + i * stride + j * IG_LANES, sum[i][j]);
        ig_store_first(c + i * stride + last * IG_LANES, sum[i][last], lanes);
    }
}

/* Adds column k of A times one row of B, whose `vectors` come from panels `across` wide. */
IG_INLINE void multiply(sums sum, const float *const *a, int64_t k, const float *b,
                        int64_t panel_floats, const int height, const int vectors,
                        const int across) {
    ig_vec weights[MAX_VECTORS];
    IG_EACH (j, vectors)
        weights[j] = ig_load(b + j / across * panel_floats + j % across * IG_LANES);
    IG_EACH (i, height) {
        ig_vec factor = ig_splat(a[i][k]);
        IG_EACH (j, vectors) sum[i][j] = ig_accumulate(sum[i][j], factor, weights[j]);
    }
}

IG_INLINE void tile(strip *s, int64_t row, const int height, const int vectors) {
    const int across = vectors == ROW_VECTORS ? IG_PANEL_VECTORS : vectors;
    const ig_product *p = s->product;
    float *c = p->c + row * p->c_stride + s->column;
    ig_prefetch_for_tile(p, row, s->column, s->last, height);
 sums sum;
 start_tile(s, sum, c, height, vectors);

    const float *b = s->b;
    int64_t panel_floats = p->depth * IG_PANEL, run = s->run;
    uintptr_t ahead = s->ahead;
    for (int64_t segment = s->segment; segment < s->segment + s->segment_count; segment++) {
        const float *a[IG_TILE_ROWS];
        if (p->table) {
            IG_EACH (i, height) a[i] = p->table[segment * p->rows + row + i] + s->offset;
        } else {
            IG_EACH (i, height) a[i] = p->a + (row + i) * p->a_stride + s->offset;
        }
        int64_t k = 0;
        for (; k + UNROLL <= run; k += UNROLL, ahead += s->ahead_step) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            IG_EACH (u, UNROLL) {
                multiply(sum, a, k + u, b, panel_floats, height, vectors, across);
                b += across * IG_LANES;
            }
        }
        for (; k < run; k++, b += across * IG_LANES)
            multiply(sum, a, k, b, panel_floats, height, vectors, across);
    }
    s->ahead = ahead;

    if (s->last) finish_tile(s, sum, row, height, vectors);
    store_tile(s, sum, c, height, vectors);
}

/* Computes rows [row, end) of a strip: a whole number of tiles. */
typedef void (*tiles_fn)(strip *s, int64_t row, int64_t end);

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
    static void tiles_##height##x##vectors(strip *s, int64_t row, int64_t end) {                   \
        for (; row < end; row += (height)) tile(s, row, height, vectors);                          \
    }
#define LIST_TILES(height, vectors) [vectors][height] = tiles_##height##x##vectors,

EACH_TILE(DEFINE_TILES)
static const tiles_fn tiles[MAX_VECTORS + 1][IG_TILE_ROWS + 1] = {EACH_TILE(LIST_TILES)};

static void run_strip(strip *s, const ig_row_split *split, int64_t vectors) {
    int64_t rows = s->product->rows;
    tiles[vectors][split->height](s, 0, split->tall_rows);
    if (split->tall_rows < rows) tiles[vectors][split->height - 1](s, split->tall_rows, rows);
}

/* Where B goes on after a strip that ends at depth `end`. */
static const float *next_strip(const strip *s, int64_t start, int64_t end) {
    const ig_product *p = s->product;
    int64_t column = s->column + s->width;
    if (column < p->columns) return p->b + column * p->depth + start * IG_PANEL;
    if (end < p->depth) return p->b + end * ig_find_column(p->depth, p->columns, 0).stride;
    return p->next_b;
}

/* Runs every panel over the block of the depth that begins at `start`. */
static void run_block(strip *s, int64_t start) {
    const ig_product *p = s->product;
    const ig_row_split usual = ig_split_rows(p->rows, IG_TILE_ROWS);
    int64_t end = start + s->segment_count * s->run;
    s->first = start == 0;
    s->last = end == p->depth;
    for (s->column = 0; s->column < p->columns; s->column += s->width) {
        int64_t left = p->columns - s->column;
        bool spans = p->rows == 1 && left > (ROW_VECTORS + 1) * IG_LANES;
        s->width = spans ? ROW_VECTORS * IG_LANES : left > IG_PANEL + IG_LANES ? IG_PANEL : left;
        int64_t vectors = ig_ceil_div(s->width, IG_LANES);
        s->b = p->b + s->column * p->depth + start * (spans ? IG_PANEL : vectors * IG_LANES);

        ig_row_split split = usual;
        if (!spans && vectors > IG_PANEL_VECTORS) split = ig_split_rows(p->rows, WIDE_TILE_ROWS);
        const float *next = p->prefetch && split.count > 1 ? next_strip(s, start, end) : NULL;
        s->ahead = (uintptr_t)(next ? next : s->b);
        s->ahead_step = 0;
        if (next) {
            uint32_t bytes = (uint32_t)vectors * sizeof(ig_vec) * UNROLL;
            s->ahead_step = ig_min(IG_CACHE_LINE, (bytes - 1) / (uint32_t)split.count + 1);
        }
        run_strip(s, &split, vectors);
    }
}

/* The size of the fewest equal pieces of `total` that have at most `most` each. */
static int64_t piece_size(int64_t total, int64_t most) {
    return total <= most ? total : ig_ceil_div(total, ig_ceil_div(total, most));
}

void ig_gemm(const ig_product *p) {
    if (p->rows == 0) return;
    int64_t segments = p->table ? p->segments : 1;
    int64_t run = p->table ? p->depth / segments : p->depth;
    strip s = {.product = p, .segment_count = segments, .offset = p->table_offset, .run = run};
    if (p->depth <= IG_BLOCK_DEPTH || p->rows <= IG_TILE_ROWS) {
        run_block(&s, 0);
        return;
    }
    int64_t group = piece_size(segments, ig_max(1, IG_BLOCK_DEPTH / run));
    int64_t piece = ig_round_up(piece_size(run, IG_BLOCK_DEPTH), UNROLL);
    for (s.segment = 0; s.segment < segments; s.segment += group) {
        s.segment_count = ig_min(group, segments - s.segment);
        for (int64_t k = 0; k < run; k += piece) {
            s.offset = p->table_offset + k;
            s.run = ig_min(piece, run - k);
            run_block(&s, s.segment * run + k);
        }
    }
}
