/* Conv with a small square kernel, by Winograd's minimal filtering. Each task takes a block of
 * tiles through both transforms and the products between, so that they stay in its cache.
 * The weights are transformed once, when they are packed. */
#include "cpu/kernels/winograd_layer.h"

#include "passes/exact.h"

#include <math.h>

enum { SCHEME_VARIANT, SPLIT_VARIANT, TILES_VARIANT, FOLDS_VARIANT };
enum {
    L2_FLOATS = 1 << 16, /* the planes that can stay there while the weights go by */
    MOST_FILTERS = 64    /* of a task */
};

typedef struct winograd {
    ig_winograd_layer layer;
    ig_blocks blocks;                    /* rows are tiles */
    ig_winograd_planes inputs, products; /* their strides */
    ig_workspace tile_space, input_space, product_space;
} winograd;

static ig_tiling tiling_of(const ig_tactic *tactic) {
    return ig_tiling_of(tactic->variant[SCHEME_VARIANT]);
}

static bool folds(const ig_tactic *tactic) {
    return tactic->variant[FOLDS_VARIANT];
}

/* Of the products. */
static int64_t depth_of(const ig_tactic *tactic, int64_t channels) {
    return folds(tactic) ? 4 * channels : channels;
}

static ig_blocks plan_blocks(const ig_tactic *tactic, const ig_geometry *g, int threads) {
    int64_t tiles = ig_tile_layer(*g, tactic->variant[SCHEME_VARIANT]).tiles;
    ig_blocks b = {.extent = {1, tiles, depth_of(tactic, g->channels), g->filters},
                   .split = IG_SPLIT_ROWS};
    b.threads = threads;
    b.row_blocks = ig_max(1, (tiles + IG_TILE_ROWS) / tactic->variant[TILES_VARIANT]);
    b.column_blocks = ig_ceil_div(ig_panel_count(g->filters), ig_max(1, MOST_FILTERS / IG_PANEL));
    if (tactic->variant[SPLIT_VARIANT] == IG_SPLIT_ROWS)
        ig_cut_finer(&b, &b.row_blocks, ig_ceil_div(tiles, IG_TILE_ROWS), threads);
    ig_cut_finer(&b, &b.column_blocks, ig_panel_count(g->filters), threads);
    return b;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_conv(tactic, node) || ig_attr_int(node, "group") != 1) return false;
    const ig_tensor *w = node->in[1]->fact.constant;
    if (w->rank != 4 || w->dim[0] < IG_LANES) return false;
    ig_tiling t = tiling_of(tactic);
    int stride = folds(tactic) ? 2 : t.stride;
    for (int axis = IG_HEIGHT_AXIS; axis < IG_AXES; axis++) {
        int64_t kernel = w->dim[axis + 1];
        if ((folds(tactic) ? ig_ceil_div(kernel, 2) : kernel) != t.kernel ||
            !ig_suits_tiles(node, axis, stride))
            return false;
    }
    if (folds(tactic) ? w->dim[1] > IG_MOST_FOLDED_CHANNELS : w->dim[1] < IG_LANES) return false;
    return !ig_is_exact_product(node);
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_geometry g = ig_estimated_geometry(node);
    ig_blocks b = plan_blocks(tactic, &g, threads);
    int64_t depth = b.extent.depth;
    ig_tiling t = tiling_of(tactic);
    double planes = t.inputs * t.inputs, tiles = (double)b.extent.rows;
    double in_vectors = (double)ig_ceil_div(depth, IG_LANES);
    double out_vectors = (double)ig_ceil_div(g.filters, IG_LANES);
    double weights = planes * (double)ig_packed_floats(depth, g.filters);
    double repeats = ceil((double)threads / (double)b.row_blocks);

    /* Cycles for each vector, and for each call of ig_gemm, are fitted to Zen 3. */
    double transforms =
        tiles * (4 * planes * in_vectors * repeats + 3 * t.points * t.points * out_vectors);
    double products = planes * tiles * out_vectors * ((double)depth / IG_FMAS_PER_CYCLE + 1);
    double memory = weights * IG_MEMORY_FLOAT_CYCLES * fmin(threads, (double)b.row_blocks);
    double passes = (double)b.row_blocks * (weights * IG_CACHE_FLOAT_CYCLES / 2 + planes * 50);
    double held =
        planes * (double)ig_block_rows(&b) * (double)(depth + ig_min(g.filters, MOST_FILTERS));
    if (held > L2_FLOATS) transforms *= 1.3;
    if (held > 2.5 * L2_FLOATS) products *= 1.08;
    return ig_blocks_seconds(&b, transforms + fmax(products, memory) +
                                     0.25 * fmin(products, memory) + passes);
}

static int64_t planes_floats(const ig_tactic *tactic, const ig_tensor *w) {
    int size = tiling_of(tactic).inputs;
    return size * size * ig_winograd_plane_floats(depth_of(tactic, w->dim[1]), w->dim[0]);
}

/* Folded filters are few, and are put together after the planes. */
static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    const ig_tensor *w = node->in[1]->fact.constant;
    int kernel = tiling_of(tactic).kernel;
    int64_t folded = folds(tactic) ? w->dim[0] * depth_of(tactic, w->dim[1]) * kernel * kernel : 0;
    return (size_t)(planes_floats(tactic, w) + folded) * sizeof(float);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)node;
    const ig_tensor *w = in[1];
    float *folded = (float *)packed + planes_floats(tactic, w);
    if (folds(tactic)) ig_fold_filters(folded, w, tiling_of(tactic).kernel);
    ig_winograd_filters(tactic->variant[SCHEME_VARIANT], packed, folds(tactic) ? folded : w->data,
                        depth_of(tactic, w->dim[1]), w->dim[0]);
}

static ig_workspace reserve_planes(ig_launch *launch, ig_winograd_planes *planes, int size,
                                   int64_t channels) {
    const winograd *w = launch->state;
    planes->tile_stride = ig_round_up(channels, IG_LANES);
    planes->plane_stride = ig_winograd_stride(ig_block_rows(&w->blocks) * planes->tile_stride);
    return ig_reserve_workspace(launch, launch->threads,
                                size * size * planes->plane_stride * (int64_t)sizeof(float));
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    winograd *w = launch->state = IG_NEW(arena, winograd, 1);
    const ig_geometry *g = &w->layer.geometry;
    w->layer =
        ig_tile_layer(ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]),
                      launch->tactic->variant[SCHEME_VARIANT]);
    w->blocks = plan_blocks(launch->tactic, g, launch->threads);
    w->layer.epilogue = ig_prepare_epilogue(launch, arena);
    w->layer.pool = ig_prepare_conv_pool(launch, arena, &w->blocks, w->layer.down.outputs,
                                         w->layer.across.outputs);
    int64_t panels = ig_ceil_div(ig_panel_count(g->filters), w->blocks.column_blocks);
    w->tile_space = ig_reserve_workspace(
        launch, launch->threads, ig_block_rows(&w->blocks) * (int64_t)sizeof(ig_winograd_tile));
    int64_t written = g->channels;
    if (folds(launch->tactic)) written = 2 * g->channels + ig_round_up(2 * g->channels, IG_LANES);
    w->input_space = reserve_planes(launch, &w->inputs, w->layer.across.inputs, written);
    w->product_space = reserve_planes(launch, &w->products, w->layer.across.points,
                                      ig_min(g->filters, panels * IG_PANEL + IG_LANES));
}

static void multiply_planes(const ig_launch *launch, int64_t task, const ig_block *block,
                            const ig_winograd_planes *inputs, const ig_winograd_planes *products,
                            ig_fetch *fetch) {
    const winograd *w = launch->state;
    int size = w->layer.across.inputs, points = w->layer.across.points;
    int64_t plane_floats =
        ig_winograd_plane_floats(w->blocks.extent.depth, w->layer.geometry.filters);
    ig_product p = ig_block_product(&w->blocks, task, block, launch->packed);
    const float *first_b = p.b, *after_last = p.next_b;
    p.a_stride = inputs->tile_stride;
    p.c_stride = products->tile_stride;
    p.columns = ig_round_up(p.columns, IG_LANES);
    p.fetch = fetch;
    ig_pace_fetch(fetch, size * size * ig_tile_count(&p));
    for (int i = 0, plane = 0; i < size; i++) {
        for (int j = 0; j < size; j++, plane++) {
            int down = i < points ? i : i - points, across = j < points ? j : j - points;
            p.a = inputs->data + plane * inputs->plane_stride;
            p.b = first_b + plane * plane_floats;
            p.c = products->data + (down * points + across) * products->plane_stride;
            p.accumulate = i >= points || j >= points;
            p.next_b = plane + 1 < size * size ? p.b + plane_floats : after_last;
            ig_gemm(&p);
        }
    }
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_job *job = argument;
    const ig_launch *launch = job->launch;
    const winograd *w = launch->state;
    const ig_geometry *g = &w->layer.geometry;
    ig_block block = ig_block_at(&w->blocks, task);
    ig_winograd_tile *tiles = ig_workspace_of(launch, w->tile_space, worker);
    ig_winograd_planes inputs = w->inputs, products = w->products;
    inputs.tiles = products.tiles = tiles;
    inputs.tile_count = products.tile_count = block.rows;
    inputs.channels = g->channels;
    inputs.data = ig_workspace_of(launch, w->input_space, worker);
    products.channels = block.columns;
    products.data = ig_workspace_of(launch, w->product_space, worker);

    if (!ig_holds_rows(job, worker, &block)) {
        ig_find_tiles(&w->layer, &block, (int64_t[IG_AXES]){0}, tiles);
        if (folds(launch->tactic))
            ig_winograd_folded_inputs(w->layer.scheme, &inputs, g, launch->in[0]->data);
        else
            ig_read_tiles(launch, &w->layer, &inputs, 0);
    }
    ig_fetch fetch;
    ig_fetch_tiles(launch, &w->layer, &w->blocks, task, &block, &fetch);
    multiply_planes(launch, task, &block, &inputs, &products, &fetch);
    ig_write_tiles(launch, &w->layer, &products, block.column);
    ig_pool_block(launch, w->layer.pool, task, &block, worker);
}

static ig_status run(const ig_launch *launch) {
    const winograd *w = launch->state;
    ig_run_pooled_blocks(launch, w->layer.pool, &w->blocks, run_task);
    return IG_OK;
}

#define FUNCTIONS                                                                                  \
    IG_PACKS_WEIGHTS(packed_bytes, pack), .fits = fits, .cost = cost, .prepare = prepare, .run = run
#define WINOGRAD(name_, scheme, split, tiles)                                                      \
    IG_CONV_TACTIC(name_, "Conv"), .variant = {(scheme), (split), (tiles)}, FUNCTIONS
#define FOLDED(name_, scheme)                                                                      \
    .name = (name_), .op = "Conv", .domain = IG_INGOT_DOMAIN,                                      \
    .variant = {(scheme), IG_SPLIT_ROWS, 24, true},                                                \
    .strided_inputs = ~(IG_INPUT(0) | IG_INPUT(1)), .strided_outputs = IG_ALL_PORTS, FUNCTIONS

const ig_tactic IG_ISA(ig_winograd_tactics)[] = {
    {WINOGRAD("winograd4_12", IG_F4, IG_SPLIT_ROWS, 12)},
    {WINOGRAD("winograd4_24", IG_F4, IG_SPLIT_ROWS, 24)},
    {WINOGRAD("winograd4_by_filters", IG_F4, IG_SPLIT_COLUMNS, 48)},
    {WINOGRAD("winograd2_24", IG_F2, IG_SPLIT_ROWS, 24)},
    {WINOGRAD("winograd2_by_filters", IG_F2, IG_SPLIT_COLUMNS, 48)},
    {WINOGRAD("winograd4_strided_24", IG_F4_STRIDED, IG_SPLIT_ROWS, 24)},
    {WINOGRAD("winograd4_strided_by_filters", IG_F4_STRIDED, IG_SPLIT_COLUMNS, 48)},
    {WINOGRAD("winograd2_strided_24", IG_F2_STRIDED, IG_SPLIT_ROWS, 24)},
    {WINOGRAD("winograd2_strided_by_filters", IG_F2_STRIDED, IG_SPLIT_COLUMNS, 48)},
    {WINOGRAD("winograd3_4x4_24", IG_F3_4X4, IG_SPLIT_ROWS, 24)},
    {WINOGRAD("winograd2_5x5_24", IG_F2_5X5, IG_SPLIT_ROWS, 24)},
    {WINOGRAD("winograd2_5x5_by_filters", IG_F2_5X5, IG_SPLIT_COLUMNS, 48)},
    {FOLDED("winograd4_folded", IG_F4)},
    {FOLDED("winograd3_folded", IG_F3_4X4)},
    {0},
};
