/* The product of a few rows, at the speed at which memory gives B: several panels are read in step,
 * a short chunk of the depth at a time, and widened in registers. */
#include "cpu/kernels/panels.h"
#include "cpu/loops.h"

enum {
    VECTORS = IG_PANEL_VECTORS,
    STAGE_DEPTH = 256,
    FLOAT_CHUNK = 16, /* also the shortest */
    CODE_CHUNK = 64   /* at most, and within a block */
};

/* IG_STREAMS panels, and a stage of A. Where there are fewer panels, the last is repeated. */
typedef struct group {
    _Alignas(IG_CACHE_LINE) float a[IG_FEW_ROWS][STAGE_DEPTH];
    float totals[IG_FEW_ROWS][IG_STREAMED_COLUMNS];
    float chunk_sums[IG_FEW_ROWS][STAGE_DEPTH / FLOAT_CHUNK]; /* of -A, for the zero points */
    ig_panels b;
    const char *panels[IG_STREAMS];
    int64_t first, depth, chunk; /* of the stage */
} group;

/* A tile is some rows by as many panels as leave it in registers: [row][panel][vector]. */
typedef ig_vec tile_sums[IG_FEW_ROWS * VECTORS];

IG_INLINE int panels_in_tile(const int height) {
    return height > 2 ? 1 : IG_STREAMS / height;
}

/* ---- Tiles ---- */

/* Adds column k of the stage times a row of one of the tile's panels. */
IG_INLINE void add_terms(tile_sums sum, const group *g, int64_t k, int panel, const ig_vec *weights,
                         const int height) {
    IG_EACH (i, height) {
        ig_vec factor = ig_splat(g->a[i][k]),
               *own = sum + (i * panels_in_tile(height) + panel) * VECTORS;
        IG_EACH (j, VECTORS) own[j] = ig_accumulate(own[j], factor, weights[j]);
    }
}

IG_INLINE void add_floats(tile_sums sum, const group *g, int first_panel, int64_t start,
                          const int height, const ig_storage storage) {
    const int64_t row_bytes = IG_PANEL * ig_storage_bits(storage) / 8;
    for (int64_t k = start, end = ig_min(g->depth, start + FLOAT_CHUNK); k < end; k++) {
        IG_EACH (panel, panels_in_tile(height)) {
            const char *row = g->panels[first_panel + panel] + (g->first + k) * row_bytes;
            ig_prefetch_stream(row, row_bytes);
            ig_vec weights[VECTORS];
            IG_EACH (j, VECTORS) weights[j] = ig_load_stored(row, j, storage);
            add_terms(sum, g, k, panel, weights, height);
        }
    }
}

/* Adds the codes that `mask` picks from a row of words, or with `shift`, those at the top. */
IG_INLINE void add_position(tile_sums sum, const group *g, const char *const *blocks, int64_t at,
                            int64_t k, ig_uvec mask, const int shift, const int height) {
    IG_EACH (panel, panels_in_tile(height)) {
        ig_vec codes[VECTORS];
        IG_EACH (j, VECTORS) {
            ig_uvec words = (ig_uvec)ig_load_stored(blocks[panel] + at, j, IG_AS_FLOAT32);
            codes[j] = ig_to_float((ig_ivec)(shift ? words >> shift : words & mask));
        }
        add_terms(sum, g, k, panel, codes, height);
    }
}

/* A code is masked but not shifted down, since staging has divided A to match. The highest needs no
 * mask, and would be taken for a negative number where it lies. */
IG_INLINE void add_words(tile_sums sum, const group *g, const char *const *blocks, int64_t at,
                         int64_t k, const int height, const int bits) {
    IG_EACH (panel, panels_in_tile(height))
        ig_prefetch_stream(blocks[panel] + at, IG_PANEL_WORD_BYTES);
    ig_uvec mask = (ig_uvec)ig_splat_int((1 << bits) - 1);
    int64_t last = k + 32 / bits - 1;
    /* Unrolled, or with the words kept in registers, this spills the sums. */
#pragma GCC unroll 1
    for (; k < last; k++, mask <<= bits) {
        __asm__ volatile("" ::: "memory");
        add_position(sum, g, blocks, at, k, mask, 0, height);
    }
    __asm__ volatile("" ::: "memory");
    add_position(sum, g, blocks, at, last, mask, 32 - bits, height);
}

IG_INLINE void add_codes(tile_sums sum, const group *g, int first_panel, int64_t start,
                         const int height, const int bits) {
    const int vectors = panels_in_tile(height) * VECTORS;
    const char *blocks[IG_STREAMS];
    IG_EACH (j, panels_in_tile(height))
        blocks[j] = g->panels[first_panel + j] + ig_block_offset(&g->b, g->first + start);
    int64_t at = ig_word_offset(&g->b, g->first + start, bits), end = start + g->chunk;
    for (int64_t k = start; k < end; k += 32 / bits, at += IG_PANEL_WORD_BYTES)
        add_words(sum, g, blocks, at, k, height, bits);
    int64_t chunk = start >> __builtin_ctzll((uint64_t)g->chunk);
    IG_EACH (j, vectors) {
        ig_vec scales = ig_block_scales(blocks[j / VECTORS], j % VECTORS);
        ig_vec zero_points = ig_block_zero_points(&g->b, blocks[j / VECTORS], j % VECTORS);
        IG_EACH (i, height) {
            ig_vec *own = &sum[i * vectors + j];
            *own = ig_accumulate(*own, zero_points, ig_splat(g->chunk_sums[i][chunk])) * scales;
        }
    }
}

IG_INLINE void run_stage(group *g, const int height, const ig_storage storage) {
    const int vectors = panels_in_tile(height) * VECTORS;
    for (int64_t start = 0; start < g->depth; start += g->chunk) {
        for (int panel = 0; panel < IG_STREAMS; panel += panels_in_tile(height)) {
            tile_sums sum;
            IG_EACH (i, height * vectors) sum[i] = ig_zero();
            if (ig_holds_codes(storage))
                add_codes(sum, g, panel, start, height, ig_storage_bits(storage));
            else
                add_floats(sum, g, panel, start, height, storage);
            IG_EACH (i, height * vectors) {
                float *total = g->totals[i / vectors] + panel * IG_PANEL + i % vectors * IG_LANES;
                ig_store(total, ig_load(total) + sum[i]);
            }
        }
    }
}

/* Heights are 1 or even, and rows of zeros make up the difference. */
#define EACH_HEIGHT(X, storage) X(1, storage) X(2, storage) X(4, storage) X(6, storage)
#define EACH_STAGE(X)                                                                              \
    EACH_HEIGHT(X, IG_AS_FLOAT32)                                                                  \
    EACH_HEIGHT(X, IG_AS_FLOAT16)                                                                  \
    EACH_HEIGHT(X, IG_AS_BFLOAT16) EACH_HEIGHT(X, IG_AS_NIBBLES) EACH_HEIGHT(X, IG_AS_BYTES)
#define DEFINE_STAGE(height, storage)                                                              \
    static void stage_##height##_##storage(group *g) {                                             \
        run_stage(g, height, storage);                                                             \
    }
#define LIST_STAGE(height, storage) [storage][height] = stage_##height##_##storage,

EACH_STAGE(DEFINE_STAGE)
static void (*const stages[IG_STORAGES][IG_FEW_ROWS + 1])(group *) = {EACH_STAGE(LIST_STAGE)};

/* ---- One group of panels ---- */

/* What undoes the place of each code in its word, for nibbles and for bytes. */
static const float code_factors[][16] = {
    {1, 0x1p-4F, 0x1p-8F, 0x1p-12F, 0x1p-16F, 0x1p-20F, 0x1p-24F, 1, //
     1, 0x1p-4F, 0x1p-8F, 0x1p-12F, 0x1p-16F, 0x1p-20F, 0x1p-24F, 1},
    {1, 0x1p-8F, 0x1p-16F, 1, 1, 0x1p-8F, 0x1p-16F, 1, //
     1, 0x1p-8F, 0x1p-16F, 1, 1, 0x1p-8F, 0x1p-16F, 1},
};

static void stage_for_codes(group *g, int64_t row, const float *a) {
    const float *factors = code_factors[g->b.storage == IG_AS_BYTES];
    for (int64_t start = 0, chunk = 0; start < g->depth; start += g->chunk, chunk++) {
        ig_vec sum = ig_zero();
        for (int64_t k = start; k < start + g->chunk; k += IG_LANES) {
            ig_vec v = k < g->depth ? ig_load_upto(a + k, g->depth - k) : ig_zero();
            ig_store(g->a[row] + k, v * ig_load(factors + (k & 15)));
            sum += v;
        }
        g->chunk_sums[row][chunk] = -ig_sum_lanes(sum);
    }
}

static void stage_for_floats(group *g, int64_t row, const float *a, const float *factors) {
    for (int64_t k = 0; k < g->depth; k += IG_LANES) {
        ig_vec v = ig_load_upto(a + k, g->depth - k);
        if (factors) v *= ig_load_upto(factors + g->first + k, g->depth - k);
        ig_store(g->a[row] + k, v);
    }
}

static void store_totals(const group *g, const ig_product *p, const float *factors) {
    for (int64_t row = 0; row < p->rows; row++) {
        for (int64_t column = 0; column < p->columns; column += IG_LANES) {
            int64_t left = p->columns - column;
            ig_vec v = ig_load(g->totals[row] + column);
            if (factors) v *= ig_load(factors + column);
            if (p->bias) v += ig_load_upto(p->bias + column, left);
            if (p->addend) v += ig_load_upto(p->addend + row * p->addend_stride + column, left);
            if (p->clamp) v = ig_clamp(v, ig_splat(p->low), ig_splat(p->high));
            ig_store_upto(p->c + row * p->c_stride + column, v, left);
        }
    }
}

/* Paired weights have `scales`, which are undone on A and on the totals. */
static void multiply_group(const ig_product *p, const ig_panels *b, int64_t column,
                           const ig_paired *scales) {
    group g;
    g.b = *b;
    g.chunk = ig_holds_codes(b->storage) ? ig_min(b->block_depth, CODE_CHUNK) : FLOAT_CHUNK;
    for (int64_t i = 0; i < IG_STREAMS; i++) {
        int64_t panel = (column + ig_min(i * IG_PANEL, p->columns - 1)) / IG_PANEL;
        g.panels[i] = b->data + panel * b->panel_bytes;
    }
    int64_t height = p->rows == 1 ? 1 : ig_round_up(p->rows, 2);
    memset(g.totals, 0, (size_t)height * sizeof *g.totals);
    if (height > p->rows) {
        memset(g.a[p->rows], 0, sizeof *g.a);
        memset(g.chunk_sums[p->rows], 0, sizeof *g.chunk_sums);
    }
    for (g.first = 0; g.first < p->depth; g.first += STAGE_DEPTH) {
        g.depth = ig_min(STAGE_DEPTH, p->depth - g.first);
        for (int64_t row = 0; row < p->rows; row++) {
            const float *a = p->a + row * p->a_stride + g.first;
            if (ig_holds_codes(b->storage))
                stage_for_codes(&g, row, a);
            else
                stage_for_floats(&g, row, a, scales ? scales->row_scales : NULL);
        }
        stages[b->storage][height](&g);
    }
    store_totals(&g, p, scales ? scales->column_scales + column : NULL);
}

/* ---- The layer ---- */

static ig_product product_at(const ig_few_rows *layer, int64_t column, int64_t end) {
    const ig_tensor *a = layer->launch->in[0];
    ig_product p = {.rows = layer->extent.rows,
                    .columns = end - column,
                    .depth = layer->extent.depth,
                    .a = a->data,
                    .a_stride = ig_row_stride(a)};
    ig_aim_at_output(&p, layer->launch, layer->epilogue, 0, column);
    return p;
}

/* Where the panels of the usual width end. */
static int64_t regular_columns(const ig_few_rows *layer) {
    int64_t columns = layer->extent.columns;
    if (layer->b.storage != IG_AS_FLOAT32 || columns % IG_PANEL == 0) return columns;
    return ig_panel_start(columns, ig_panel_count(columns) - 1);
}

/* Panels that pairing left plain cannot share a stage of A with the others. */
static void multiply_paired(const ig_few_rows *layer, int64_t column, int64_t end) {
    ig_paired b =
        ig_paired_at((const float *)layer->b.data, layer->extent.depth, layer->extent.columns);
    for (int64_t next; column < end; column = next) {
        bool plain = b.column_scales[column] < 0;
        next = column + IG_PANEL;
        while (next < end && (b.column_scales[next] < 0) == plain) next += IG_PANEL;
        ig_product p = product_at(layer, column, next);
        multiply_group(&p, &layer->b, column, plain ? NULL : &b);
    }
}

/* The panels are spread evenly over the fewest groups that the threads share evenly. */
static int64_t group_count(const ig_few_rows *layer) {
    int64_t panels = ig_max(1, ig_ceil_div(regular_columns(layer), IG_PANEL));
    return ig_min(panels, ig_round_up(ig_ceil_div(panels, IG_STREAMS), layer->launch->threads));
}

static int64_t group_start(const ig_few_rows *layer, int64_t index) {
    int64_t regular = regular_columns(layer), panels = ig_ceil_div(regular, IG_PANEL);
    return ig_min(regular, ig_part_start(panels, group_count(layer), index) * IG_PANEL);
}

static void multiply_groups(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_few_rows *layer = job;
    int64_t columns = layer->extent.columns, regular = regular_columns(layer);
    for (int64_t index = first; regular && index < end; index++) {
        int64_t column = group_start(layer, index), stop = group_start(layer, index + 1);
        if (layer->paired) {
            multiply_paired(layer, column, stop);
        } else {
            ig_product p = product_at(layer, column, stop);
            multiply_group(&p, &layer->b, column, NULL);
        }
    }
    first = group_start(layer, first);
    end = group_start(layer, end);
    if (end == regular && regular < columns) {
        ig_product p = product_at(layer, regular, columns);
        p.b = (const float *)layer->b.data + regular * p.depth;
        ig_gemm(&p);
        end = columns;
    }
    ig_finish_output(layer->launch, layer->epilogue, 0, layer->extent.rows, first, end - first);
}

void ig_multiply_few_rows(const ig_few_rows *layer) {
    int64_t groups = group_count(layer);
    int64_t cost = layer->extent.depth * ig_ceil_div(layer->extent.columns, groups);
    ig_parallel_ranges(layer->launch->threads, groups, cost, multiply_groups, layer);
}
