/* Any QConv or QMatMul, as a product of gathered rows and packed weights. */
#include "cpu/kernels/int8/gather.h"

enum {
    COLUMN_BLOCK_BYTES = 65536, /* of weights: a block is in L2, and the next is on its way */
    CACHED_BYTES = 163840,      /* weights that stay in L2 from one block of rows to the next */
    SMALL_ROW_BLOCK_BYTES = 16384,
    LARGE_ROW_BLOCK_BYTES = 212992,
    MOST_TILES = 48,  /* in a block of rows */
    FEWEST_TILES = 4, /* likewise */
    SUMS = 2560,      /* finished at a time, while they are in L1 */
    TASKS_PER_THREAD = 4,
    THREAD_CYCLES = 4000
};

/* A task is a block of columns of a block of rows of a group. */
typedef struct plan {
    ig_extent extent;
    ig_qlayout layout;
    int64_t tiles, row_blocks, block_columns, column_blocks;
    int threads;
} plan;

typedef struct direct {
    plan plan;
    ig_qlayer layer;
    ig_gather gather;
    ig_workspace sheets, sums;
} direct;

/* ---- Planning ---- */

static double cycles_of(const plan *p) {
    const ig_extent e = p->extent;
    double vectors = (double)ig_round_up(e.columns, IG_QPANEL) / IG_LANES;
    double steps = (double)ig_ceil_div(e.depth, IG_QUAD);
    double packing = 10 + 4.0 * (double)p->layout.span / IG_BYTE_LANES;
    double row = vectors * (steps * ig_step_cycles(p->layout.multiplier) + IG_FINISH_CYCLES);
    double memory = (double)ig_qweight_bytes(e.depth, e.columns) * IG_MEMORY_FLOAT_CYCLES / 4;
    return (double)e.batches * fmax((double)e.rows * (row + packing), memory);
}

static void cut_rows(plan *p) {
    const ig_extent e = p->extent;
    bool cached = ig_qweight_bytes(e.depth, e.columns) <= CACHED_BYTES;
    int64_t bytes = cached ? SMALL_ROW_BLOCK_BYTES : LARGE_ROW_BLOCK_BYTES;
    int64_t tiles = ig_min(MOST_TILES, ig_max(FEWEST_TILES, bytes / IG_QROWS / p->layout.pitch));
    p->row_blocks = ig_ceil_div(p->tiles, tiles);
    bool few_columns = e.columns < (int64_t)p->threads * 2 * IG_BYTE_LANES;
    if (e.batches < p->threads && (few_columns || e.rows / p->threads >= IG_WORTHWHILE_ROWS))
        p->row_blocks = ig_min(p->tiles, ig_round_up(p->row_blocks, p->threads));
}

static void cut_columns(plan *p) {
    const ig_extent e = p->extent;
    const int64_t unit = e.rows <= IG_FEW_QROWS ? IG_QSTREAMS * IG_QPANEL : IG_BYTE_LANES;
    int64_t most = ig_min(IG_MOST_QCOLUMNS, COLUMN_BLOCK_BYTES / p->layout.span) / unit;
    int64_t units = ig_ceil_div(e.columns, unit), others = e.batches * p->row_blocks;
    int64_t blocks = ig_ceil_div(units, ig_max(1, most));
    if (p->threads > 1)
        blocks = ig_max(blocks, ig_ceil_div((int64_t)p->threads * TASKS_PER_THREAD, others));
    p->block_columns = ig_ceil_div(units, blocks) * unit;
    p->column_blocks = ig_ceil_div(e.columns, p->block_columns);
}

/* As many as keep both a sheet and its sums in L1. */
static int64_t sheet_tiles(ig_extent e) {
    int64_t width = ig_max(ig_round_up(e.columns, IG_BYTE_LANES), e.depth / 2);
    return ig_max(1, ig_min(IG_MOST_SHEET_TILES, SUMS / IG_QROWS / width));
}

static plan plan_of(const ig_geometry *g, int threads) {
    plan p = {.extent = ig_conv_extent(g)};
    p.layout = ig_plan_qlayout(sheet_tiles(p.extent), p.extent.depth);
    p.tiles = ig_ceil_div(p.extent.rows, IG_QROWS);
    p.threads = (int)fmax(1, fmin(threads, cycles_of(&p) / THREAD_CYCLES));
    cut_rows(&p);
    cut_columns(&p);
    return p;
}

/* A product, or a convolution that is one, becomes a single line of pixels. */
static ig_geometry geometry_of(const ig_node *node, const ig_tensor *x, const ig_tensor *w,
                               const ig_tensor *out) {
    ig_geometry g = {
        .groups = 1, .channels = x->dim[x->rank - 1], .filters = out->dim[out->rank - 1]};
    if (ig_is_fused_op(node, "QConv")) {
        g = ig_geometry_of(node, x, w, out);
        if (!ig_is_pointwise(&g)) return g;
    }
    int64_t rows = ig_count_between(out, 0, out->rank - 1);
    g.images = 1;
    g.axis[IG_DEPTH_AXIS] = g.axis[IG_HEIGHT_AXIS] = (ig_slide){1, 1, 1, 1, 1, 0};
    g.axis[IG_WIDTH_AXIS] = (ig_slide){rows, rows, 1, 1, 1, 0};
    return g;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_fits_qlayer(node);
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    (void)tactic;
    ig_tensor x = ig_estimated_shape(node->in[0]), out = ig_estimated_shape(node->out[0]);
    ig_geometry g = geometry_of(node, &x, node->in[1]->fact.constant, &out);
    g.channels = ig_max(1, g.channels);
    plan p = plan_of(&g, threads);
    return cycles_of(&p) / p.threads * IG_CYCLE_SECONDS;
}

/* ---- Packing ---- */

/* Of the first group. */
static ig_weight_view weights_of(const ig_node *node, const ig_tensor *w, int64_t *groups) {
    ig_weight_view view = {w->data, ig_get_layer_coding(node).w_zero_points, .taps = 1};
    bool is_conv = ig_is_fused_op(node, "QConv");
    *groups = is_conv ? ig_attr_int(node, "group") : 1;
    if (is_conv || ig_attr_int(node, "transB")) {
        view.columns = w->dim[0] / *groups;
        view.channels = w->dim[1];
        view.taps = view.channel_stride = ig_count_from(w, 2);
        view.column_stride = ig_count_from(w, 1);
    } else {
        view.columns = view.channel_stride = w->dim[1];
        view.channels = w->dim[0];
        view.column_stride = 1;
    }
    return view;
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    int64_t groups;
    ig_weight_view w = weights_of(node, node->in[1]->fact.constant, &groups);
    return (size_t)(groups * ig_qweight_bytes(w.taps * w.channels, w.columns));
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic;
    int64_t groups;
    ig_weight_view w = weights_of(node, in[1], &groups);
    int64_t depth = w.taps * w.channels;
    for (int64_t group = 0; group < groups; group++) {
        ig_pack_qweights((char *)packed + group * ig_qweight_bytes(depth, w.columns), &w);
        w.data += w.columns * depth;
        if (w.zero_points) w.zero_points += w.columns;
    }
}

/* ---- Running ---- */

static int64_t rows_at_a_time(const plan *p) {
    return ig_max(1, SUMS / p->layout.rows / p->block_columns) * p->layout.rows;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    direct *d = launch->state = IG_NEW(arena, direct, 1);
    ig_geometry g = geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    g.pixel_stride = ig_code_stride(launch);
    const plan p = d->plan = plan_of(&g, launch->threads);
    d->layer = ig_prepare_qlayer(launch, arena);
    d->gather = ig_prepare_gather(launch, arena, &g, &p.layout, p.threads);
    int64_t sheets = ig_ceil_div(ig_ceil_div(p.tiles, p.row_blocks) * IG_QROWS, p.layout.rows);
    d->sheets = ig_reserve_workspace(launch, p.threads, sheets * p.layout.sheet_bytes);
    int64_t sums = rows_at_a_time(&p) * p.block_columns;
    d->sums = ig_reserve_workspace(launch, p.threads, sums * (int64_t)sizeof(uint32_t));
}

static ig_block block_at(const plan *p, int64_t task) {
    int64_t rows_index = task / p->column_blocks, down = rows_index % p->row_blocks;
    ig_block b = {.batch = rows_index / p->row_blocks};
    b.row = ig_part_start(p->tiles, p->row_blocks, down) * IG_QROWS;
    b.rows =
        ig_min(p->extent.rows, ig_part_start(p->tiles, p->row_blocks, down + 1) * IG_QROWS) - b.row;
    b.column = task % p->column_blocks * p->block_columns;
    b.columns = ig_min(p->block_columns, p->extent.columns - b.column);
    return b;
}

static void pack_block(const ig_qrun *run, const ig_block *b, int worker) {
    const direct *d = run->job.launch->state;
    const ig_qlayout *layout = &d->plan.layout;
    uint8_t *sheet = ig_workspace_of(run->job.launch, d->sheets, worker);
    ig_gather_cursor at = ig_gather_from(&d->gather, b->batch, b->row);
    bool crowded = false;
    for (int64_t done = 0; done < b->rows; done += layout->rows, sheet += layout->sheet_bytes) {
        ig_code_rows rows;
        rows.count = (int)ig_min(layout->rows, b->rows - done);
        ig_gather_rows(&d->gather, run, &at, &rows, worker);
        crowded = ig_pack_sheet(layout, sheet, &rows, crowded);
    }
}

static ig_qweights weights_at(const ig_launch *launch, int64_t group, int64_t column) {
    const ig_extent *e = &((const direct *)launch->state)->plan.extent;
    const char *packed = launch->packed;
    return ig_qweights_at(packed + group * ig_qweight_bytes(e->depth, e->columns), e->depth,
                          e->columns, column);
}

static void start_columns(const ig_qrun *run, const ig_block *b, ig_qcolumns *c) {
    const ig_launch *launch = run->job.launch;
    const direct *d = launch->state;
    const plan *p = &d->plan;
    c->layout = &p->layout;
    c->weights = weights_at(launch, b->batch, b->column);
    c->has_row_zero_points = d->layer.coding.dynamic == IG_DYNAMIC_ROWS;
    c->has_column_zero_points = d->layer.coding.w_zero_points;
    c->product.stride = p->block_columns;
    int64_t next = b->column + b->columns < p->extent.columns ? b->column + b->columns : 0;
    c->product.ahead = (uintptr_t)weights_at(launch, b->batch, next).panels;
    c->product.pace =
        p->column_blocks > 1 ? (uintptr_t)ig_ceil_div(IG_QSTEP, ig_ceil_div(b->rows, IG_QROWS)) : 0;
    ig_start_qcolumns(c, b->columns, run->codings->zero_point);
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_qrun *run = argument;
    const ig_launch *launch = run->job.launch;
    const direct *d = launch->state;
    const plan *p = &d->plan;
    ig_block b = block_at(p, task);
    ig_block rows_of_group = {.row = b.batch * p->extent.rows + b.row};
    if (!ig_holds_rows(&run->job, worker, &rows_of_group)) pack_block(run, &b, worker);
    ig_qcolumns columns;
    start_columns(run, &b, &columns);

    const uint8_t *sheet = ig_workspace_of(launch, d->sheets, worker);
    uint32_t *sums = ig_workspace_of(launch, d->sums, worker);
    ig_sum_block block = {.data = sums,
                          .stride = p->block_columns,
                          .column = b.batch * p->extent.columns + b.column,
                          .columns = b.columns};
    const int64_t most_rows = rows_at_a_time(p);
    for (block.row = b.row; block.row < b.row + b.rows; block.row += block.rows) {
        block.rows = ig_min(most_rows, b.row + b.rows - block.row);
        for (int64_t row = 0; row < block.rows;
             row += p->layout.rows, sheet += p->layout.sheet_bytes)
            ig_multiply_sheet(&columns, sheet, sums + row * block.stride);
        ig_finish_sums(run, &block);
    }
}

static ig_status run(const ig_launch *launch) {
    const direct *d = launch->state;
    const plan *p = &d->plan;
    ig_run_qlayer(launch, &d->layer, p->threads,
                  p->extent.batches * p->row_blocks * p->column_blocks, run_task);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_int8_direct_tactics)[] = {
    {IG_QLAYER_TACTIC("int8_conv", "QConv")},
    {IG_QLAYER_TACTIC("int8_matmul", "QMatMul")},
    {0},
};
