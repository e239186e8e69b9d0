/* The product of many rows with narrow weights, which are widened into the L1 cache for ig_gemm. */
#include "cpu/kernels/panels.h"

/* The share of the arithmetic's time that starting each strip anew adds. */
#define STRIP_OVERHEAD 0.06

enum {
    STRIP_DEPTH = IG_PANEL > 32 ? 128 : 256,
    LEAST_BLOCK = 16 /* of codes */
};

/* One panel over part of the depth, as ig_gemm reads a B that is `vectors` wide. */
typedef struct strip {
    _Alignas(IG_CACHE_LINE) float data[(STRIP_DEPTH + 1) * IG_PANEL];
    const char *panel;
    int64_t first, depth, vectors;
} strip;

/* Rows are written at their full width; the next row overwrites any excess. */
IG_INLINE void widen_floats(strip *s, const ig_storage storage) {
    const char *panel = s->panel;
    int64_t pitch = s->vectors * IG_LANES;
    float *to = s->data;
    for (int64_t k = s->first, end = k + s->depth; k < end; k++, to += pitch)
        IG_EACH (j, IG_PANEL_VECTORS)
            ig_store(to + j * IG_LANES, ig_load_stored(panel, k * IG_PANEL_VECTORS + j, storage));
}

IG_INLINE void widen_codes(strip *s, const ig_panels *b, const int bits) {
    const int per_word = 32 / bits, words_in_block = LEAST_BLOCK / per_word;
    int64_t vectors = s->vectors, pitch = vectors * IG_LANES;
    for (int64_t k = 0; k < s->depth; k += LEAST_BLOCK) {
        const char *block = s->panel + ig_block_offset(b, s->first + k);
        const char *run = block + ig_word_offset(b, s->first + k, bits);
        for (int j = 0; j < vectors; j++) {
            ig_vec scales = ig_block_scales(block, j);
            ig_vec zero_points = ig_block_zero_points(b, block, j);
            float *to = s->data + k * pitch + j * IG_LANES;
            IG_EACH (word, words_in_block) {
                ig_uvec words =
                    (ig_uvec)ig_load_stored(run, word * IG_PANEL_VECTORS + j, IG_AS_FLOAT32);
                IG_EACH (position, per_word) {
                    ig_uvec codes = words >> position * bits & ((1U << bits) - 1);
                    ig_store(to, (ig_to_float((ig_ivec)codes) - zero_points) * scales);
                    to += pitch;
                }
            }
        }
    }
}

static void widen(strip *s, const ig_panels *b) {
    switch (b->storage) {
    case IG_AS_FLOAT16: widen_floats(s, IG_AS_FLOAT16); break;
    case IG_AS_BFLOAT16: widen_floats(s, IG_AS_BFLOAT16); break;
    case IG_AS_NIBBLES: widen_codes(s, b, 4); break;
    default: widen_codes(s, b, 8);
    }
}

/* About where a row of the depth lies in a panel. */
static int64_t row_offset(const ig_panels *b, int64_t k) {
    if (ig_holds_codes(b->storage)) return k * b->block_bytes / b->block_depth;
    return k * IG_PANEL * (int64_t)sizeof(uint16_t);
}

/* Runs every panel over a part of the depth, which starts at `first`. */
static void run_part(const ig_product *part, const ig_panels *b, const char *panels,
                     int64_t first) {
    strip s;
    s.first = first;
    s.depth = part->depth;
    int64_t offset = row_offset(b, first), bytes = row_offset(b, part->depth);
    for (int64_t column = 0; column < part->columns; column += IG_PANEL) {
        ig_product p = *part;
        p.columns = ig_min(IG_PANEL, part->columns - column);
        p.b = s.data;
        p.c += column;
        if (p.bias) p.bias += column;
        if (p.addend) p.addend += column;
        s.panel = panels + column / IG_PANEL * b->panel_bytes;
        s.vectors = ig_ceil_div(p.columns, IG_LANES);
        widen(&s, b);

        bool wraps = column + IG_PANEL >= part->columns;
        const char *next = wraps ? panels + ig_min(offset + bytes, b->panel_bytes)
                                 : s.panel + b->panel_bytes + offset;
        int64_t floats = bytes / (int64_t)sizeof(float);
        ig_fetch fetch;
        ig_clear_fetch(&fetch);
        ig_add_fetch(&fetch, (const float *)next, floats, 0, 1, floats);
        ig_pace_fetch(&fetch, ig_tile_count(&p));
        p.fetch = &fetch;
        ig_gemm(&p);
    }
}

void ig_widening_gemm(const ig_product *p, const ig_panels *b, int64_t column) {
    const char *panels = b->data + column / IG_PANEL * b->panel_bytes;
    int64_t run = p->table ? p->depth / p->segments : p->depth;
    ig_product part = *p;
    part.prefetch = false;
    /* A part is some whole runs of a row of A, or a piece of one. */
    for (int64_t first = 0; first < p->depth; first += part.depth) {
        int64_t within = first % run;
        part.segments = ig_max(1, ig_min(STRIP_DEPTH, p->depth - first) / run);
        part.depth = ig_min(STRIP_DEPTH, part.segments * run - within);
        if (p->table) {
            part.table = p->table + first / run * p->rows;
            part.table_offset = p->table_offset + within;
        } else {
            part.a = p->a + first;
        }
        bool last = first + part.depth == p->depth;
        part.accumulate = first > 0 || p->accumulate;
        part.addend = last ? p->addend : NULL;
        part.clamp = last && p->clamp;
        run_part(&part, b, panels, first);
    }
}

/* ---- Layers ---- */

/* The threads share the smaller operand. */
ig_blocks ig_plan_panel_blocks(ig_extent e, int threads) {
    return ig_plan_blocks(e, e.rows > e.columns ? IG_SPLIT_ROWS : IG_SPLIT_COLUMNS, threads);
}

/* As a plain product, less the waiting for memory that it saves, plus the widening. */
double ig_panel_seconds(const ig_blocks *blocks, ig_storage storage) {
    ig_extent e = blocks->extent;
    double floats = (double)ig_packed_floats(e.depth, e.columns);
    double compute = floats / IG_LANES * (double)e.rows / IG_FMAS_PER_CYCLE;
    double memory = floats * IG_MEMORY_FLOAT_CYCLES;
    double saved = fmin(fmax(0, memory - compute), memory * (1 - ig_storage_bits(storage) / 32.0));
    double widening = floats / IG_LANES * (double)blocks->row_blocks + STRIP_OVERHEAD * compute;
    if (e.rows <= IG_FEW_ROWS) widening = 0;
    return ig_blocks_seconds(blocks, ig_gemm_cycles(blocks) - saved + widening);
}

static void run_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const ig_launch *launch = ((const ig_job *)argument)->launch;
    const ig_panel_layer *layer = launch->state;
    ig_block block = ig_block_at(&layer->blocks, task);
    ig_product p = {.rows = block.rows,
                    .columns = block.columns,
                    .depth = layer->blocks.extent.depth,
                    .a_stride = ig_row_stride(launch->in[0])};
    p.a = (const float *)launch->in[0]->data + block.row * p.a_stride;
    ig_aim_at_output(&p, launch, &layer->epilogue, block.row, block.column);
    ig_widening_gemm(&p, &layer->b, block.column);
    ig_finish_output(launch, &layer->epilogue, block.row, block.rows, block.column, block.columns);
}

ig_status ig_run_panel_layer(const ig_launch *launch) {
    const ig_panel_layer *layer = launch->state;
    ig_extent e = layer->blocks.extent;
    if (e.rows <= IG_FEW_ROWS)
        ig_multiply_few_rows(&(ig_few_rows){launch, &layer->epilogue, e, layer->b, false});
    else
        ig_run_blocks(launch, &layer->blocks, run_task);
    return IG_OK;
}
