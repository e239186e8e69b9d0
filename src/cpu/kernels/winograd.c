/* Conv with a small square kernel, by Winograd's minimal filtering. Each task takes a block of
 * tiles through both transforms and the products between, so that they stay in its cache. A dilated
 * layer is several plain ones, interleaved. */
#include "cpu/kernels/winograd.h"

#include "passes/exact.h"

#include <math.h>

enum { SCHEME_VARIANT, SPLIT_VARIANT, TILES_VARIANT, FOLDS_VARIANT };
enum {
    L2_FLOATS = 1 << 16,      /* the planes that can stay there while the weights go by */
    MOST_FILTERS = 64,        /* of a task */
    FETCHED_FLOATS = 1 << 17, /* smaller tensors are likely to be in L2 already */
    MOST_DILATION = 4096      /* far more than is used, and too little to overflow an offset */
};

typedef struct winograd {
    ig_geometry geometry;
    ig_scheme scheme;
    ig_tiling tiling;
    int64_t tiles_down, tiles_across;
    ig_blocks blocks; /* rows are tiles */
    ig_epilogue epilogue;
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

/* Along an axis, `dilation` tiles interleave over each stretch of m * dilation outputs. */
static int64_t tiles_along(const ig_slide *axis, int m) {
    int64_t stretch = m * axis->dilation;
    return axis->output / stretch * axis->dilation + ig_min(axis->dilation, axis->output % stretch);
}

static ig_blocks plan_blocks(const ig_tactic *tactic, const ig_geometry *g, int threads) {
    int m = tiling_of(tactic).outputs;
    int64_t tiles = g->images * tiles_along(&g->axis[IG_HEIGHT_AXIS], m) *
                    tiles_along(&g->axis[IG_WIDTH_AXIS], m);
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
            ig_step_attr(node, "strides", axis) != stride ||
            ig_step_attr(node, "dilations", axis) > (stride == 1 ? MOST_DILATION : 1))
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
    const ig_geometry *g = &w->geometry;
    w->geometry = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    w->scheme = launch->tactic->variant[SCHEME_VARIANT];
    w->tiling = ig_tiling_of(w->scheme);
    w->tiles_down = tiles_along(&g->axis[IG_HEIGHT_AXIS], w->tiling.outputs);
    w->tiles_across = tiles_along(&g->axis[IG_WIDTH_AXIS], w->tiling.outputs);
    w->blocks = plan_blocks(launch->tactic, g, launch->threads);
    w->epilogue = ig_prepare_epilogue(launch, arena);
    int64_t panels = ig_ceil_div(ig_panel_count(g->filters), w->blocks.column_blocks);
    w->tile_space = ig_reserve_workspace(
        launch, launch->threads, ig_block_rows(&w->blocks) * (int64_t)sizeof(ig_winograd_tile));
    int64_t written = g->channels;
    if (folds(launch->tactic)) written = 2 * g->channels + ig_round_up(2 * g->channels, IG_LANES);
    w->input_space = reserve_planes(launch, &w->inputs, w->tiling.inputs, written);
    w->product_space = reserve_planes(launch, &w->products, w->tiling.points,
                                      ig_min(g->filters, panels * IG_PANEL + IG_LANES));
}

/* A tile along one axis. */
typedef struct side {
    int64_t input, output;
    unsigned inputs_inside;
    int outputs_inside;
} side;

static side side_of(const ig_slide *axis, ig_tiling tiling, int64_t index) {
    int m = tiling.outputs;
    int64_t step = axis->dilation;
    side s = {.output = step == 1 ? index * m : index / step * m * step + index % step};
    s.input = s.output * axis->stride - axis->pad;
    for (int i = 0; i < tiling.inputs; i++) {
        int64_t at = s.input + i * step;
        s.inputs_inside |= (unsigned)(at >= 0 && at < axis->input) << i;
        s.outputs_inside += i < m && s.output + i * step < axis->output;
    }
    return s;
}

static void find_tiles(const winograd *w, const ig_block *block, ig_winograd_tile *tiles) {
    const ig_slide *y = &w->geometry.axis[IG_HEIGHT_AXIS], *x = &w->geometry.axis[IG_WIDTH_AXIS];
    int64_t line = block->row / w->tiles_across, index = block->row % w->tiles_across;
    for (int64_t t = 0; t < block->rows; line++, index = 0) {
        int64_t image = line / w->tiles_down;
        side down = side_of(y, w->tiling, line % w->tiles_down);
        for (; index < w->tiles_across && t < block->rows; index++) {
            side across = side_of(x, w->tiling, index);
            tiles[t++] = (ig_winograd_tile){
                .input = (image * y->input + down.input) * x->input + across.input,
                .output = (image * y->output + down.output) * x->output + across.output,
                .rows_inside = down.inputs_inside,
                .columns_inside = across.inputs_inside,
                .height = down.outputs_inside,
                .width = across.outputs_inside,
            };
        }
    }
}

static ig_winograd_image image_of(const winograd *w, const float *data, int64_t pixel_stride,
                                  int64_t width) {
    const ig_slide *axis = w->geometry.axis;
    return (ig_winograd_image){(float *)data, pixel_stride,
                               axis[IG_HEIGHT_AXIS].dilation * width * pixel_stride,
                               axis[IG_WIDTH_AXIS].dilation * pixel_stride};
}

/* A tensor to prefetch. Tiles are `step` apart, and what is new in each begins at the shifts. */
typedef struct fetched_image {
    const float *data;
    int64_t stride, channels, height, width, step, shift_down, shift_across;
} fetched_image;

/* Adds a square of `step` pixels for each tile of a block. Without dilation, neighbours' are
 * contiguous. */
static void fetch_tiles(ig_fetch *fetch, const winograd *w, const ig_block *block,
                        const fetched_image *image) {
    for (int64_t t = block->row, end = t + block->rows, count; t < end; t += count) {
        int64_t line = t / w->tiles_across, x = t % w->tiles_across * image->step;
        int64_t y = line / w->tiles_down * image->height + line % w->tiles_down * image->step;
        int64_t first = (y + image->shift_down) * image->width + x + image->shift_across;
        count = ig_min(end - t, w->tiles_across - t % w->tiles_across);
        bool whole_lines = count == w->tiles_across;
        for (int i = 0; i < (whole_lines ? 1 : image->step); i++)
            ig_add_fetch(fetch, image->data, image->stride, first + i * image->width,
                         image->step * (whole_lines ? image->width : count), image->channels);
    }
}

/* While a task multiplies, it fetches its own outputs and the next task's inputs. */
static void plan_fetch(const ig_launch *launch, int64_t task, const ig_block *block,
                       ig_fetch *fetch) {
    const winograd *w = launch->state;
    const ig_geometry *g = &w->geometry;
    const ig_slide *y = &g->axis[IG_HEIGHT_AXIS], *x = &g->axis[IG_WIDTH_AXIS];
    ig_clear_fetch(fetch);
    if (x->dilation > 1 || y->dilation > 1) return;
    if (ig_output_pixels(g) * (g->channels * x->stride * y->stride + g->filters) < FETCHED_FLOATS)
        return;
    fetched_image out = {
        .data = (float *)launch->out[0]->data + block->column,
        .stride = ig_row_stride(launch->out[0]),
        .channels = block->columns,
        .height = y->output,
        .width = x->output,
        .step = w->tiling.outputs,
    };
    fetch_tiles(fetch, w, block, &out);
    out.data = ig_extra_at(&w->epilogue.addend, 0, block->column);
    out.stride = w->epilogue.addend.row_stride;
    fetch_tiles(fetch, w, block, &out);
    if (task + 1 == ig_block_count(&w->blocks)) return;

    int64_t step = w->tiling.outputs * x->stride;
    fetched_image in = {
        .data = launch->in[0]->data,
        .stride = g->pixel_stride,
        .channels = g->channels,
        .height = y->input,
        .width = x->input,
        .step = step,
        .shift_down = y->kernel - y->stride - y->pad,
        .shift_across = x->kernel - x->stride - x->pad,
    };
    ig_block next = ig_block_at(&w->blocks, task + 1);
    if (next.row != block->row) fetch_tiles(fetch, w, &next, &in);
}

static void multiply_planes(const ig_launch *launch, int64_t task, const ig_block *block,
                            const ig_winograd_planes *inputs, const ig_winograd_planes *products,
                            ig_fetch *fetch) {
    const winograd *w = launch->state;
    int size = w->tiling.inputs, points = w->tiling.points;
    int64_t plane_floats = ig_winograd_plane_floats(w->blocks.extent.depth, w->geometry.filters);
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

/* Runs the rest of the epilogue on each row of each run of neighbouring tiles. */
static void finish_tiles(const ig_launch *launch, const ig_winograd_planes *products,
                         int64_t column) {
    const winograd *w = launch->state;
    const ig_slide *y = &w->geometry.axis[IG_HEIGHT_AXIS], *x = &w->geometry.axis[IG_WIDTH_AXIS];
    const ig_winograd_tile *tile = products->tiles, *end = tile + products->tile_count;
    bool dense = x->dilation == 1;
    while (tile < end) {
        const ig_winograd_tile *first = tile++;
        int64_t width = first->width;
        while (dense && tile < end && tile->output == first->output + width &&
               tile->output % x->output)
            width += tile++->width;
        for (int64_t i = 0; i < first->height; i++) {
            for (int64_t j = 0; j < (dense ? 1 : width); j++) {
                int64_t row = first->output + i * y->dilation * x->output + j * x->dilation;
                ig_finish_output(launch, &w->epilogue, row, dense ? width : 1, column,
                                 products->channels);
            }
        }
    }
}

static void read_inputs(const ig_launch *launch, const ig_winograd_planes *inputs) {
    const winograd *w = launch->state;
    const ig_geometry *g = &w->geometry;
    const float *input = launch->in[0]->data;
    if (folds(launch->tactic)) {
        ig_winograd_folded_inputs(w->scheme, inputs, g, input);
        return;
    }
    ig_winograd_image image = image_of(w, input, g->pixel_stride, g->axis[IG_WIDTH_AXIS].input);
    ig_winograd_inputs(w->scheme, inputs, &image);
}

static void write_outputs(const ig_launch *launch, const ig_winograd_planes *products,
                          int64_t column) {
    const winograd *w = launch->state;
    const ig_epilogue *e = &w->epilogue;
    const ig_tensor *bias = launch->in[2], *out = launch->out[0];
    int64_t width = w->geometry.axis[IG_WIDTH_AXIS].output;
    ig_winograd_output output = {
        .image = image_of(w, (float *)out->data + column, ig_row_stride(out), width),
        .addend = image_of(w, ig_extra_at(&e->addend, 0, column), e->addend.row_stride, width),
        .bias = bias ? (const float *)bias->data + column : NULL,
        .clamp = e->clamp,
        .low = e->alpha,
        .high = e->beta,
    };
    ig_winograd_outputs(w->scheme, &output, products);
    if (e->unfinished) finish_tiles(launch, products, column);
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_job *job = argument;
    const ig_launch *launch = job->launch;
    const winograd *w = launch->state;
    const ig_geometry *g = &w->geometry;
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
        find_tiles(w, &block, tiles);
        read_inputs(launch, &inputs);
    }
    ig_fetch fetch;
    plan_fetch(launch, task, &block, &fetch);
    multiply_planes(launch, task, &block, &inputs, &products, &fetch);
    write_outputs(launch, &products, block.column);
}

static ig_status run(const ig_launch *launch) {
    const winograd *w = launch->state;
    ig_run_blocks(launch, &w->blocks, run_task);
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
