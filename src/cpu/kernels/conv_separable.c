/* SeparableConv. Each thread takes a band of the pixels, makes the wide tensor a strip at a time,
 * and projects the strip while it is in the core's cache. Where the threads cannot share the pixels
 * well, the layers run one after the other instead, with the same bits. */
#include "cpu/kernels/front.h"
#include "cpu/kernels/patches.h"
#include "cpu/kernels/sliding.h"
#include "ops/fused/conv_pair.h"
#include "ops/fused/fused.h"
#include "passes/exact.h"

enum { EXPANDS_VARIANT, PAIRED_VARIANT };
enum {
    LINE_FLOATS = IG_CACHE_LINE / sizeof(float),
    STRIP_FLOATS = 65536, /* half of L2 */
    FEWEST_ROWS = 96,     /* of a strip, to repay fetching the weights */
    FEWEST_LINES = 8,     /* and to repay handing a pair's halo on */
    SLID_RUN = IG_SLID_PIXELS * (IG_SLID_PIXELS - 1), /* pixels: whole blocks of either width */
    BAND_HALOS = 24, /* lines of a band, for each that its neighbour makes too */
    BANDS_PER_THREAD = 4
};
/* Of the time in strips, the most that may go to idle threads and to lines that are made twice. */
#define MOST_WASTE 0.08
#define EXPANSION_SHARE 0.4

/* Bands and strips are whole units of pixels, but for the very last. */
typedef struct banding {
    int64_t unit, units;
    int64_t bands; /* 0 if the layers run one after the other */
    int64_t strip_units;
} banding;

typedef struct separable {
    ig_conv_stage depthwise;
    const ig_tensor *front_in[IG_PAIR_INPUTS];
    ig_tensor wide; /* has no data */
    ig_tensor *front_out[2];
    ig_launch front;
    banding banding;
    ig_blocks blocks;
    ig_epilogue epilogue;
    ig_workspace pixels, scaled_rows;
} separable;

static bool expands(const ig_tactic *tactic) {
    return tactic->variant[EXPANDS_VARIANT];
}

static bool is_paired(const ig_tactic *tactic) {
    return tactic->variant[PAIRED_VARIANT];
}

static const ig_front *front_of(const ig_tactic *tactic) {
    return expands(tactic) ? &ig_pair_front : &ig_depthwise_front;
}

static const ig_tensor *constant_at(const ig_node *node, int index) {
    const ig_value *value = ig_input(node, index);
    return value ? value->fact.constant : NULL;
}

static bool front_fits(const ig_tactic *tactic, const ig_node *node) {
    if (expands(tactic) != (ig_input(node, IG_FIRST_STAGE) != NULL)) return false;
    for (int i = IG_FIRST_STAGE; i < ig_first_extra(node); i++)
        if (ig_input(node, i) && !constant_at(node, i)) return false;
    ig_conv_stage first, second;
    const ig_node *depthwise = ig_stage_of(node, 1, &second);
    const ig_tensor *weights = constant_at(node, IG_SECOND_STAGE);
    if (!expands(tactic)) return ig_is_depthwise(depthwise, weights);
    return ig_suits_conv_pair(ig_stage_of(node, 0, &first), constant_at(node, IG_FIRST_STAGE),
                              depthwise, weights);
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_conv(tactic, node) || !front_fits(tactic, node)) return false;
    const ig_tensor *w = constant_at(node, 1);
    return !is_paired(tactic) ||
           (ig_suits_pairing(w->dim[1], w->dim[0]) && !ig_is_exact_product(node));
}

static ig_blocks plan_blocks(const ig_tensor *y, const ig_tensor *w, int threads) {
    ig_extent e = {1, ig_count_between(y, 0, y->rank - 1), w->dim[1], w->dim[0]};
    return ig_plan_blocks(e, e.rows < e.columns ? IG_SPLIT_COLUMNS : IG_SPLIT_ROWS, threads);
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_tensor y = ig_estimated_shape(node->out[0]);
    ig_blocks b = plan_blocks(&y, constant_at(node, 1), threads);
    double front = (double)b.extent.rows / IG_LANES / IG_FMAS_PER_CYCLE *
                   (double)(ig_count(constant_at(node, IG_SECOND_STAGE)) +
                            (expands(tactic) ? ig_count(constant_at(node, IG_FIRST_STAGE)) : 0));
    return ig_blocks_seconds(&b,
                             front + (is_paired(tactic) ? ig_paired_cycles : ig_gemm_cycles)(&b));
}

/* ---- Weights: the projection's, and then the front's ---- */

static void find_front_inputs(const ig_tensor *const *in, const ig_tensor **front) {
    int first = in[IG_FIRST_STAGE] ? IG_FIRST_STAGE : IG_SECOND_STAGE;
    *front++ = in[0];
    for (int i = first; i < IG_SECOND_STAGE + 2; i++) *front++ = in[i];
}

static int64_t projection_floats(const ig_tactic *tactic, const ig_tensor *w) {
    int64_t floats =
        (is_paired(tactic) ? ig_paired_floats : ig_packed_floats)(w->dim[1], w->dim[0]);
    return ig_round_up(floats, IG_ALIGNMENT / sizeof(float));
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    const ig_tensor *in[IG_SECOND_STAGE + 2], *front[IG_PAIR_INPUTS];
    for (int i = 0; i < IG_SECOND_STAGE + 2; i++) in[i] = constant_at(node, i);
    find_front_inputs(in, front);
    return (size_t)(projection_floats(tactic, in[1]) + front_of(tactic)->packed_floats(front)) *
           sizeof(float);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)node;
    const ig_tensor *w = in[1], *front[IG_PAIR_INPUTS];
    ig_pack_filters(packed, w->data, w->dim[1], 1, w->dim[0]);
    if (is_paired(tactic)) ig_pair_weights(packed, w->dim[1], w->dim[0]);
    find_front_inputs(in, front);
    front_of(tactic)->pack(front, (float *)packed + projection_floats(tactic, w));
}

/* ---- Planning ---- */

/* The lines of output whose expansion costs as much as what two neighbouring bands both expand. */
static double halo_lines(const ig_launch *launch, const ig_node *depthwise) {
    if (!expands(launch->tactic)) return 0;
    double stride = (double)ig_step_attr(depthwise, "strides", IG_HEIGHT_AXIS);
    return (double)launch->in[IG_SECOND_STAGE]->dim[2] / stride - 1;
}

static banding plan_bands(const ig_launch *launch, const separable *s) {
    int64_t width = s->wide.dim[s->wide.rank - 2], rows = s->blocks.extent.rows;
    banding b = {.unit = expands(launch->tactic) || width <= 2 * SLID_RUN ? width : SLID_RUN};
    b.units = ig_ceil_div(rows, b.unit);
    int64_t strip_rows = ig_max(FEWEST_ROWS, STRIP_FLOATS / s->wide.row_stride);
    if (expands(launch->tactic)) strip_rows = ig_max(strip_rows, FEWEST_LINES * width);
    b.strip_units = ig_min(b.units, ig_ceil_div(strip_rows, b.unit));

    int threads = s->blocks.threads;
    int64_t share = ig_ceil_div(b.units, threads);
    double halo = halo_lines(launch, &s->depthwise.node);
    double repeated = EXPANSION_SHARE * halo * (threads - 1) / threads;
    double waste = ((double)share + repeated) * threads / (double)b.units - 1;
    if (threads > 1 && (waste > MOST_WASTE || share * b.unit < FEWEST_ROWS)) return b;
    int64_t cheap = share / ig_max(b.strip_units, (int64_t)(BAND_HALOS * halo));
    b.bands = threads == 1 ? 1 : threads * ig_max(1, ig_min(BANDS_PER_THREAD, cheap));
    return b;
}

/* Its scratch comes first. */
static void prepare_front(ig_launch *launch, ig_arena *arena) {
    separable *s = launch->state;
    bool in_strips = s->banding.bands;
    find_front_inputs(launch->in, s->front_in);
    s->front_out[0] = &s->wide;
    s->front = (ig_launch){.node = expands(launch->tactic) ? launch->node : &s->depthwise.node,
                           .in = s->front_in,
                           .out = s->front_out,
                           .threads = in_strips ? s->blocks.threads : launch->threads};
    front_of(launch->tactic)->prepare(&s->front, arena, in_strips);
    launch->scratch_bytes = s->front.scratch_bytes;
    launch->workspace_bytes = s->front.workspace_bytes;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    separable *s = launch->state = IG_NEW(arena, separable, 1);
    ig_stage_of(launch->node, 1, &s->depthwise);
    s->epilogue = ig_prepare_epilogue(launch, arena);
    s->blocks = plan_blocks(launch->out[0], launch->in[1], launch->threads);
    s->wide = ig_projected_shape(launch->out[0], launch->in[1]);
    s->wide.row_stride = ig_round_up(s->blocks.extent.depth, LINE_FLOATS) | LINE_FLOATS;
    s->banding = plan_bands(launch, s);
    prepare_front(launch, arena);

    const banding *b = &s->banding;
    int64_t held = b->bands ? b->strip_units * b->unit : s->blocks.extent.rows;
    s->pixels = ig_reserve_workspace(launch, b->bands ? s->blocks.threads : 1,
                                     held * s->wide.row_stride * (int64_t)sizeof(float));
    if (is_paired(launch->tactic)) s->scaled_rows = ig_reserve_scaled_rows(launch, &s->blocks);
}

/* ---- Running ---- */

/* With the data that `prepare` could not know. */
static ig_launch launch_of_front(const ig_launch *launch) {
    const separable *s = launch->state;
    ig_launch front = s->front;
    front.packed = (const float *)launch->packed + projection_floats(launch->tactic, launch->in[1]);
    front.scratch = launch->scratch;
    front.workspaces = launch->workspaces;
    front.workspace_pitch = launch->workspace_pitch;
    return front;
}

/* `p` has its sizes, A and B. */
static void project(const ig_launch *launch, ig_product *p, const ig_block *block, int worker,
                    bool held) {
    const separable *s = launch->state;
    p->a_stride = s->wide.row_stride;
    ig_aim_at_output(p, launch, &s->epilogue, block->row, block->column);
    if (is_paired(launch->tactic)) {
        ig_paired weights = ig_paired_at(launch->packed, p->depth, s->blocks.extent.columns);
        ig_paired_gemm(p, &weights, ig_workspace_of(launch, s->scaled_rows, worker), held);
    } else {
        ig_gemm(p);
    }
    ig_finish_output(launch, &s->epilogue, block->row, block->rows, block->column, block->columns);
}

static void project_strip(const ig_launch *launch, const ig_strip *strip) {
    const separable *s = launch->state;
    const ig_extent *e = &s->blocks.extent;
    int64_t rows = strip->end - strip->first, tiles = ig_ceil_div(rows, IG_TILE_ROWS);
    int64_t count = ig_ceil_div(rows, ig_block_rows(&s->blocks));
    for (int64_t i = 0; i < count; i++) {
        int64_t first = ig_part_start(tiles, count, i) * IG_TILE_ROWS;
        int64_t end = ig_min(rows, ig_part_start(tiles, count, i + 1) * IG_TILE_ROWS);
        ig_block block = {.row = strip->first + first, .rows = end - first, .columns = e->columns};
        ig_product p = {.rows = block.rows,
                        .columns = e->columns,
                        .depth = e->depth,
                        .a = strip->data + first * s->wide.row_stride,
                        .b = launch->packed,
                        .prefetch = true};
        project(launch, &p, &block, strip->worker, false);
    }
}

static void run_band(void *argument, int64_t band, int worker) {
    const ig_launch *launch = argument;
    const separable *s = launch->state;
    const banding *b = &s->banding;
    ig_launch front = launch_of_front(launch);
    int64_t first = ig_part_start(b->units, b->bands, band);
    int64_t units = ig_part_start(b->units, b->bands, band + 1) - first;
    ig_strip strip = {.band_first = first * b->unit,
                      .band_end = ig_min(s->blocks.extent.rows, (first + units) * b->unit),
                      .data = ig_workspace_of(launch, s->pixels, worker),
                      .worker = worker};
    strip.end = strip.band_first;
    for (int64_t i = 1, count = ig_ceil_div(units, b->strip_units); i <= count; i++) {
        strip.first = strip.end;
        strip.end = ig_min(strip.band_end, (first + ig_part_start(units, count, i)) * b->unit);
        front_of(launch->tactic)->make_strip(&front, &strip);
        project_strip(launch, &strip);
    }
}

static void project_block(void *argument, int64_t task, int worker) {
    ig_job *job = argument;
    const ig_launch *launch = job->launch;
    const separable *s = launch->state;
    ig_block block = ig_block_at(&s->blocks, task);
    ig_product p = ig_block_product(&s->blocks, task, &block, launch->packed);
    p.a = (const float *)ig_workspace_of(launch, s->pixels, 0) + block.row * s->wide.row_stride;
    project(launch, &p, &block, worker, ig_holds_rows(job, worker, &block));
}

static ig_status run_in_turn(const ig_launch *launch) {
    const separable *s = launch->state;
    ig_tensor wide = s->wide;
    wide.data = ig_workspace_of(launch, s->pixels, 0);
    ig_launch front = launch_of_front(launch);
    front.out = (ig_tensor *[]){&wide, NULL};
    IG_TRY(front_of(launch->tactic)->run(&front));
    ig_run_blocks(launch, &s->blocks, project_block);
    return IG_OK;
}

static ig_status run(const ig_launch *launch) {
    const separable *s = launch->state;
    if (!s->banding.bands) return run_in_turn(launch);
    ig_parallel(s->blocks.threads, s->banding.bands, run_band, (void *)launch);
    return IG_OK;
}

#define WEIGHTS (IG_INPUT(1) | IG_INPUT(IG_FIRST_STAGE) | IG_INPUT(IG_SECOND_STAGE))
#define STAGE_BIASES (IG_INPUT(IG_FIRST_STAGE + 1) | IG_INPUT(IG_SECOND_STAGE + 1))
#define SEPARABLE(name_, expands_, paired)                                                         \
    .name = (name_), .op = "SeparableConv", .domain = IG_INGOT_DOMAIN,                             \
    .variant = {(expands_), (paired)}, .strided_inputs = ~(WEIGHTS | STAGE_BIASES),                \
    .strided_outputs = IG_ALL_PORTS, .packed_inputs = WEIGHTS | ((expands_) ? STAGE_BIASES : 0),   \
    .packed_bytes = packed_bytes, .pack = pack, .fits = fits, .cost = cost, .prepare = prepare,    \
    .run = run

const ig_tactic IG_ISA(ig_separable_conv_tactics)[] = {
    {SEPARABLE("separable", false, false)},
    {SEPARABLE("separable_paired", false, true)},
    {SEPARABLE("inverted_residual", true, false)},
    {SEPARABLE("inverted_residual_paired", true, true)},
    {0},
};
