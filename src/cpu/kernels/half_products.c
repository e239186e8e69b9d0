/* Tactics for MatMul and Conv that keep their weights as float16 or bfloat16. */
#include "cpu/kernels/conv_pool.h"
#include "cpu/kernels/fits.h"
#include "cpu/kernels/panels.h"
#include "cpu/kernels/patches.h"

/* Rows of a [depth][columns] source taken at a time, so that each of its pages is visited once. */
enum { BAND_ROWS = 16 };

/* ---- Packing ---- */

/* The weights as a matrix. Its depth is [taps][channels], and taps are neighbours in the source. */
typedef struct matrix {
    int64_t depth, columns, channels;
    int64_t channel_step, column_step;
} matrix;

static matrix matrix_of(const ig_node *node) {
    const ig_tensor *w = node->in[1]->fact.constant;
    if (ig_is_fused_op(node, "MatMul") && !ig_attr_int(node, "transB"))
        return (matrix){w->dim[0], w->dim[1], w->dim[0], w->dim[1], 1};
    int64_t depth = ig_count_from(w, 1);
    return (matrix){depth, w->dim[0], w->dim[1], ig_count_from(w, 2), depth};
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    matrix m = matrix_of(node);
    ig_panels b = ig_float_panels(ig_storage_of(tactic->weight_type), NULL, m.depth);
    return (size_t)ig_panels_bytes(&b, m.columns);
}

/* One row of one panel, from the `count` weights that are `step` apart. */
static void pack_row(uint16_t *to, ig_dtype type, const ig_tensor *w, int64_t first, int64_t step,
                     int64_t count) {
    if (w->dtype == type) {
        for (int64_t i = 0; i < count; i++) to[i] = ((const uint16_t *)w->data)[first + i * step];
        return;
    }
    const float *from = (const float *)w->data + first;
    for (int64_t i = 0; i < count; i += IG_LANES) {
        ig_vec v = ig_zero();
        if (step == 1)
            v = ig_load_upto(from + i, count - i);
        else
            IG_EACH (lane, IG_LANES) v[lane] = i + lane < count ? from[(i + lane) * step] : 0;
        ig_store_stored(to + i, 0, v, ig_storage_of(type));
    }
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    matrix m = matrix_of(node);
    int64_t band = m.column_step == 1 ? BAND_ROWS : m.channels, taps = m.depth / m.channels;
    for (int64_t first = 0; first < m.channels; first += band) {
        for (int64_t column = 0; column < m.columns; column += IG_PANEL) {
            uint16_t *panel = (uint16_t *)packed + column * m.depth;
            for (int64_t channel = first; channel < ig_min(m.channels, first + band); channel++)
                for (int64_t tap = 0; tap < taps; tap++)
                    pack_row(panel + (tap * m.channels + channel) * IG_PANEL, tactic->weight_type,
                             in[1], column * m.column_step + channel * m.channel_step + tap,
                             m.column_step, ig_min(IG_PANEL, m.columns - column));
        }
    }
}

static ig_panel_layer plan_layer(const ig_launch *launch, ig_extent e, ig_arena *arena) {
    return (ig_panel_layer){
        ig_plan_panel_blocks(e, launch->threads), ig_prepare_epilogue(launch, arena),
        ig_float_panels(ig_storage_of(launch->tactic->weight_type), launch->packed, e.depth)};
}

/* ---- MatMul ---- */

static bool fits_matmul(const ig_tactic *tactic, const ig_node *node) {
    const ig_tensor *b = node->in[1]->fact.constant;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32)) && node->in[0]->fact.type.rank >= 2 &&
           b && b->rank == 2 && ig_count(b) > 0 &&
           (b->dtype == IG_FLOAT32 || b->dtype == tactic->weight_type);
}

static ig_extent matmul_extent(const ig_tensor *a, const ig_tensor *out) {
    return (ig_extent){1, ig_count_between(out, 0, out->rank - 1), a->dim[a->rank - 1],
                       out->dim[out->rank - 1]};
}

static double matmul_cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_tensor a = ig_estimated_shape(node->in[0]), out = ig_estimated_shape(node->out[0]);
    ig_blocks blocks = ig_plan_panel_blocks(matmul_extent(&a, &out), threads);
    return ig_panel_seconds(&blocks, ig_storage_of(tactic->weight_type));
}

static void prepare_matmul(ig_launch *launch, ig_arena *arena) {
    ig_panel_layer *layer = launch->state = IG_NEW(arena, ig_panel_layer, 1);
    *layer = plan_layer(launch, matmul_extent(launch->in[0], launch->out[0]), arena);
}

/* ---- Conv ---- */

typedef struct conv {
    ig_panel_layer layer;
    ig_geometry geometry;
    ig_patches patches;
    const ig_conv_pool *pool;
    bool is_matmul;
} conv;

static bool fits_conv(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_conv(tactic, node) && ig_attr_int(node, "group") == 1;
}

static double conv_cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_geometry g = ig_estimated_geometry(node);
    ig_blocks blocks = ig_plan_panel_blocks(ig_conv_extent(&g), threads);
    double pointers = (double)blocks.extent.rows * (double)ig_segment_count(&g);
    return ig_panel_seconds(&blocks, ig_storage_of(tactic->weight_type)) +
           ig_blocks_seconds(&blocks, pointers * (double)blocks.column_blocks);
}

static void prepare_conv(ig_launch *launch, ig_arena *arena) {
    conv *c = launch->state = IG_NEW(arena, conv, 1);
    c->geometry = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    c->layer = plan_layer(launch, ig_conv_extent(&c->geometry), arena);
    c->pool = ig_prepare_conv_pool(launch, arena, &c->layer.blocks, 1, 1);
    c->is_matmul = ig_is_pointwise(&c->geometry) && !c->pool;
    if (c->is_matmul) return;
    c->patches = ig_prepare_patches(launch, arena, &c->geometry, ig_block_rows(&c->layer.blocks),
                                    c->layer.blocks.threads);
}

static void convolve_block(void *argument, int64_t task, int worker) {
    const ig_launch *launch = ((const ig_job *)argument)->launch;
    const conv *c = launch->state;
    const ig_panel_layer *layer = &c->layer;
    ig_block block = ig_block_at(&layer->blocks, task);
    ig_product p = {
        .rows = block.rows,
        .columns = block.columns,
        .depth = layer->blocks.extent.depth,
        .table = ig_find_patches(launch, &c->patches, &c->geometry, block.row, block.rows, worker),
        .segments = ig_segment_count(&c->geometry)};
    ig_aim_at_output(&p, launch, &layer->epilogue, block.row, block.column);
    ig_widening_gemm(&p, &layer->b, block.column);
    ig_finish_output(launch, &layer->epilogue, block.row, block.rows, block.column, block.columns);
    ig_pool_block(launch, c->pool, task, &block, worker);
}

static ig_status run_conv(const ig_launch *launch) {
    const conv *c = launch->state;
    if (c->is_matmul) return ig_run_panel_layer(launch);
    ig_run_pooled_blocks(launch, c->pool, &c->layer.blocks, convolve_block);
    return IG_OK;
}

#define HALF_TACTIC(name_, op_, type)                                                              \
    IG_CONV_TACTIC(name_, op_), IG_PACKS_WEIGHTS(packed_bytes, pack), IG_ROUNDS_WEIGHTS(1, type)
#define MATMUL .fits = fits_matmul, .cost = matmul_cost, .prepare = prepare_matmul
#define CONV .fits = fits_conv, .cost = conv_cost, .prepare = prepare_conv

const ig_tactic IG_ISA(ig_half_product_tactics)[] = {
    {HALF_TACTIC("matmul_fp16", "MatMul", IG_FLOAT16), MATMUL, .run = ig_run_panel_layer},
    {HALF_TACTIC("matmul_bf16", "MatMul", IG_BFLOAT16), MATMUL, .run = ig_run_panel_layer},
    {HALF_TACTIC("conv_fp16", "Conv", IG_FLOAT16), CONV, .run = run_conv},
    {HALF_TACTIC("conv_bf16", "Conv", IG_BFLOAT16), CONV, .run = run_conv},
    {0},
};
