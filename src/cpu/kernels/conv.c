/* Conv as a product of input patches and filters, for any kernel, stride, padding and groups. */
#include "cpu/kernels/conv_pool.h"
#include "cpu/kernels/patches.h"
#include "passes/exact.h"

typedef enum method { GEMM, PAIRED, DOTS } method;

enum { SPLIT_VARIANT, METHOD_VARIANT };
enum {
    FETCHED_OUTPUTS = 16384, /* the most that a task prefetches for the next */
    BUNDLE_CHANNELS = 128    /* the most in a bundle of groups */
};

typedef struct conv {
    ig_geometry geometry;
    ig_blocks blocks; /* a batch is a bundle of groups, which share a table and cache lines */
    ig_epilogue epilogue;
    const ig_conv_pool *pool;
    bool pointwise;           /* the input is A as it stands */
    double inputs_per_output; /* pixels; 0 if the stride skips some */
    int64_t reach;            /* how many pixels further on than in proportion a patch may end */
    ig_patches patches;
    ig_workspace scaled_rows;
    size_t late_weights; /* their place in the scratch, if they arrive at run time */
} conv;

static method method_of(const ig_tactic *tactic) {
    return tactic->variant[METHOD_VARIANT];
}

static ig_blocks plan_blocks(const ig_tactic *tactic, const ig_geometry *g, int threads) {
    ig_split split = tactic->variant[SPLIT_VARIANT];
    return method_of(tactic) == PAIRED ? ig_plan_paired_blocks(ig_conv_extent(g), split, threads)
                                       : ig_plan_blocks(ig_conv_extent(g), split, threads);
}

static void bundle_groups(ig_blocks *b, const ig_geometry *g) {
    if (g->groups == 1 || b->column_blocks > 1) return;
    int64_t size = ig_max(1, BUNDLE_CHANNELS / ig_max(g->channels, g->filters));
    while (g->groups % size) size--;
    b->extent.batches /= size;
    ig_cut_finer(b, &b->row_blocks, ig_ceil_div(b->extent.rows, IG_TILE_ROWS), b->threads);
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_conv(tactic, node)) return false;
    if (method_of(tactic) == GEMM) return true;
    if (method_of(tactic) == PAIRED) {
        const ig_tensor *w = node->in[1]->fact.constant;
        return ig_attr_int(node, "group") == 1 &&
               ig_suits_pairing(ig_count_from(w, 1), w->dim[0]) && !ig_is_exact_product(node);
    }
    return ig_dim_at_most(node->in[1]->fact.type.dim[0],
                          ig_saturating_mul(ig_attr_int(node, "group"), IG_LANES - 1));
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_geometry g = ig_estimated_geometry(node);
    ig_extent e = ig_conv_extent(&g);
    ig_blocks blocks = plan_blocks(tactic, &g, threads);
    /* Each run of a patch takes a pointer, and short runs keep loops from getting up to speed. */
    double runs = (double)e.batches * (double)e.rows * (double)ig_segment_count(&g);
    double cycles = runs * (double)blocks.column_blocks;
    if (method_of(tactic) == GEMM && e.depth < IG_LONG_TAP * ig_segment_count(&g))
        cycles += runs * (double)ig_panel_count(e.columns) * (e.columns <= IG_LANES ? 4 : 2);
    if (method_of(tactic) == DOTS)
        cycles += ig_dots_cycles(e) + runs * (double)e.columns;
    else if (method_of(tactic) == PAIRED)
        cycles += ig_paired_cycles(&blocks) + 15 * runs;
    else
        cycles += ig_gemm_cycles(&blocks);
    double packing = tactic->pack ? 0 : ig_pack_cycles(e) * IG_CYCLE_SECONDS;
    return ig_blocks_seconds(&blocks, cycles) + packing;
}

static int64_t group_floats(const ig_tactic *tactic, int64_t depth, int64_t filters) {
    if (method_of(tactic) == PAIRED) return ig_paired_floats(depth, filters);
    return method_of(tactic) == DOTS ? depth * filters : ig_packed_floats(depth, filters);
}

static int64_t weight_bytes(const ig_tactic *tactic, const ig_tensor *w, int64_t groups) {
    return groups * group_floats(tactic, ig_count_from(w, 1), w->dim[0] / groups) *
           (int64_t)sizeof(float);
}

static void pack_weights(const ig_tactic *tactic, const ig_tensor *w, int64_t groups, float *to) {
    int64_t filters = w->dim[0] / groups, channels = w->dim[1], taps = ig_count_from(w, 2);
    int64_t depth = channels * taps;
    const float *from = w->data;
    if (method_of(tactic) == DOTS) {
        for (int64_t filter = 0; filter < w->dim[0]; filter++, from += depth)
            for (int64_t tap = 0; tap < taps; tap++)
                for (int64_t c = 0; c < channels; c++) *to++ = from[c * taps + tap];
        return;
    }
    for (int64_t group = 0; group < groups; group++)
        ig_pack_filters(to + group * ig_packed_floats(depth, filters),
                        from + group * filters * depth, channels, taps, filters);
    if (method_of(tactic) == PAIRED) ig_pair_weights(to, depth, filters);
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    return (size_t)weight_bytes(tactic, node->in[1]->fact.constant, ig_attr_int(node, "group"));
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    pack_weights(tactic, in[1], ig_attr_int(node, "group"), packed);
}

static void find_input_pace(conv *c) {
    double inputs = 1, reach = 0;
    c->inputs_per_output = 1;
    for (int i = IG_AXES - 1; i >= 0; i--) {
        const ig_slide *a = &c->geometry.axis[i];
        c->inputs_per_output *= a->kernel < a->stride ? 0 : (double)a->input / (double)a->output;
        int64_t last_tap = (a->kernel - 1) * a->dilation - a->pad + (a->stride > 1);
        reach += inputs * (double)ig_max(0, ig_min(a->input, last_tap));
        inputs *= (double)a->input;
    }
    c->reach = (int64_t)reach;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_tactic *tactic = launch->tactic;
    conv *c = launch->state = IG_NEW(arena, conv, 1);
    const ig_geometry *g = &c->geometry;
    c->geometry = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    c->blocks = plan_blocks(tactic, g, launch->threads);
    bundle_groups(&c->blocks, g);
    if (method_of(tactic) == PAIRED) c->scaled_rows = ig_reserve_scaled_rows(launch, &c->blocks);
    c->epilogue = ig_prepare_epilogue(launch, arena);
    c->pool = ig_prepare_conv_pool(launch, arena, &c->blocks, 1, 1);
    c->pointwise = ig_is_pointwise(g);
    find_input_pace(c);
    if (!c->pointwise)
        c->patches =
            ig_prepare_patches(launch, arena, g, ig_block_rows(&c->blocks), c->blocks.threads);
    if (!tactic->pack)
        c->late_weights =
            ig_reserve_scratch(launch, weight_bytes(tactic, launch->in[1], g->groups));
}

static float *late_weights(const ig_launch *launch) {
    const conv *c = launch->state;
    return (float *)((char *)launch->scratch + c->late_weights);
}

/* Prefetches the next task's output if it is small, and its share of the input: from as far ahead
 * as the kernel reaches, so that each input is fetched once. */
static void plan_fetch(const ig_launch *launch, int64_t task, const ig_block *block,
                       ig_fetch *fetch) {
    const conv *c = launch->state;
    const ig_geometry *g = &c->geometry;
    ig_clear_fetch(fetch);
    if (task + 1 == ig_block_count(&c->blocks) || g->groups > 1) return;
    ig_block next = ig_block_at(&c->blocks, task + 1);
    if (next.row <= block->row) return;
    int64_t first = (int64_t)((double)next.row * c->inputs_per_output) + c->reach;
    ig_add_fetch(fetch, launch->in[0]->data, g->pixel_stride, first,
                 (int64_t)((double)next.rows * c->inputs_per_output), g->channels);
    if (next.rows * next.columns > FETCHED_OUTPUTS) return;
    ig_add_fetch(fetch, (float *)launch->out[0]->data + next.column, ig_row_stride(launch->out[0]),
                 next.row, next.rows, next.columns);
    ig_add_fetch(fetch, ig_extra_at(&c->epilogue.addend, 0, next.column),
                 c->epilogue.addend.row_stride, next.row, next.rows, next.columns);
}

static void multiply_group(ig_job *job, ig_product p, const ig_block *block, int64_t group,
                           int worker) {
    const ig_launch *launch = job->launch;
    const conv *c = launch->state;
    const ig_geometry *g = &c->geometry;
    p.b += group * group_floats(launch->tactic, p.depth, g->filters);
    if (p.table)
        p.table_offset = group * g->channels;
    else
        p.a += group * g->channels;
    ig_aim_at_output(&p, launch, &c->epilogue, block->row, group * g->filters + block->column);
    switch (method_of(launch->tactic)) {
    case GEMM: ig_gemm(&p); break;
    case PAIRED: ig_multiply_paired(job, &c->blocks, c->scaled_rows, &p, block, worker); break;
    case DOTS: ig_dots(&p); break;
    }
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_job *job = argument;
    const ig_launch *launch = job->launch;
    const conv *c = launch->state;
    const ig_geometry *g = &c->geometry;
    ig_block block = ig_block_at(&c->blocks, task);
    const float *weights = launch->tactic->pack ? launch->packed : late_weights(launch);
    ig_product p = ig_block_product(&c->blocks, task, &block, weights);
    if (c->pointwise) {
        p.a = (const float *)launch->in[0]->data + block.row * g->pixel_stride;
        p.a_stride = g->pixel_stride;
    } else {
        p.table = ig_find_patches(launch, &c->patches, g, block.row, block.rows, worker);
        p.segments = ig_segment_count(g);
    }
    ig_fetch fetch;
    plan_fetch(launch, task, &block, &fetch);
    bool per_segment = method_of(launch->tactic) == DOTS;
    ig_pace_fetch(&fetch, ig_tile_count(&p) * (per_segment ? ig_segment_count(g) : 1));
    p.fetch = fetch.count ? &fetch : NULL;

    int64_t size = g->groups / c->blocks.extent.batches, first = block.batch * size;
    for (int64_t group = first; group < first + size; group++)
        multiply_group(job, p, &block, group, worker);
    ig_finish_output(launch, &c->epilogue, block.row, block.rows, first * g->filters + block.column,
                     size * block.columns);
    ig_pool_block(launch, c->pool, task, &block, worker);
}

static ig_status run(const ig_launch *launch) {
    const conv *c = launch->state;
    if (!launch->tactic->pack)
        pack_weights(launch->tactic, launch->in[1], c->geometry.groups, late_weights(launch));
    ig_run_pooled_blocks(launch, c->pool, &c->blocks, run_task);
    return IG_OK;
}

#define CONV(name_, split, method_)                                                                \
    IG_CONV_TACTIC(name_, "Conv"), .variant = {(split), (method_)}, .fits = fits, .cost = cost,    \
                                   .prepare = prepare, .run = run
#define PACKS IG_PACKS_WEIGHTS(packed_bytes, pack)

const ig_tactic IG_ISA(ig_conv_tactics)[] = {
    {CONV("conv_by_pixels", IG_SPLIT_ROWS, GEMM), PACKS},
    {CONV("conv_by_filters", IG_SPLIT_COLUMNS, GEMM), PACKS},
    {CONV("conv_paired_by_pixels", IG_SPLIT_ROWS, PAIRED), PACKS},
    {CONV("conv_paired_by_filters", IG_SPLIT_COLUMNS, PAIRED), PACKS},
    {CONV("conv_dots", IG_SPLIT_ROWS, DOTS), PACKS},
    {CONV("conv_unpacked", IG_SPLIT_ROWS, GEMM)},
    {CONV("conv_dots_unpacked", IG_SPLIT_ROWS, DOTS)},
    {0},
};
