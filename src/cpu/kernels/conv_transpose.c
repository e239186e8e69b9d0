/* ConvTranspose as several plain convolutions. The outputs that lie a whole number of strides
 * apart make a phase, and all of them see the same taps of the kernel. */
#include <string.h>

#include "base/threads.h"
#include "cpu/kernels/patches.h"
#include "cpu/loops.h"

enum { DOTS_VARIANT };

/* The taps of a phase along one axis: `count` of them from `first`, `step` apart. */
typedef struct comb {
    int64_t first, step, count;
} comb;

typedef struct phase {
    ig_geometry geometry;
    int64_t origin[IG_AXES]; /* its first output */
    int64_t weights;         /* the offset of its own, in floats */
    ig_blocks blocks;
} phase;

typedef struct transposed {
    ig_geometry geometry;
    comb first_combs[IG_AXES];
    phase *phases; /* those that have both taps and outputs */
    int64_t phase_count;
    bool has_gaps;      /* outputs that no tap reaches */
    bool late_epilogue; /* it needs to know positions, or to reach the gaps */
    int64_t tasks;      /* each takes one block of every phase, since those read the same input */
    int threads;
    ig_patches patches;
    ig_workspace results;
    size_t late_weights;
    ig_epilogue epilogue;
} transposed;

static int64_t kernel_size(const ig_tensor *w, int axis) {
    int index = w->rank - IG_AXES + axis;
    return index < 2 ? 1 : w->dim[index];
}

static void find_first_combs(const ig_node *node, const ig_tensor *w, comb *combs) {
    for (int axis = 0; axis < IG_AXES; axis++) {
        int64_t stride = ig_step_attr(node, "strides", axis);
        int64_t step = stride / ig_gcd(stride, ig_step_attr(node, "dilations", axis));
        combs[axis] = (comb){0, step, ig_ceil_div(kernel_size(w, axis), step)};
    }
}

/* Steps to the next phase; false after the last. */
static bool next_combs(const ig_tensor *w, comb *combs) {
    for (int axis = IG_AXES - 1; axis >= 0; axis--) {
        comb *c = &combs[axis];
        c->first = (c->first + 1) % ig_min(c->step, kernel_size(w, axis));
        c->count = ig_ceil_div(kernel_size(w, axis) - c->first, c->step);
        if (c->first) return true;
    }
    return false;
}

/* The index in the kernel of a phase's tap. Phases take theirs backwards. */
static int64_t kernel_index(const ig_tensor *w, const comb *combs, int64_t tap) {
    int64_t index = 0, stride = 1;
    for (int axis = IG_AXES - 1; axis >= 0; axis--) {
        const comb *c = &combs[axis];
        index += (c->first + (c->count - 1 - tap % c->count) * c->step) * stride;
        stride *= kernel_size(w, axis);
        tap /= c->count;
    }
    return index;
}

static int64_t weight_floats(const ig_tactic *tactic, int64_t depth, int64_t filters) {
    return tactic->variant[DOTS_VARIANT] ? depth * filters : ig_packed_floats(depth, filters);
}

static size_t weight_bytes(const ig_tactic *tactic, const ig_tensor *w) {
    return (size_t)weight_floats(tactic, w->dim[0] * ig_count_from(w, 2), w->dim[1]) *
           sizeof(float);
}

/* Packs one group's share of one phase into zeroed memory, and returns its end. */
static float *pack_phase(const ig_tactic *tactic, const ig_tensor *w, const comb *combs,
                         int64_t first_channel, int64_t channels, float *to) {
    int64_t filters = w->dim[1], all_taps = ig_count_from(w, 2);
    int64_t taps = combs[0].count * combs[1].count * combs[2].count, depth = taps * channels;
    for (int64_t tap = 0; tap < taps; tap++) {
        const float *from = (const float *)w->data + first_channel * filters * all_taps +
                            kernel_index(w, combs, tap);
        for (int64_t k = tap * channels; k < (tap + 1) * channels; k++) {
            for (int64_t filter = 0; filter < filters; filter++, from += all_taps) {
                ig_packed_column column = tactic->variant[DOTS_VARIANT]
                                              ? (ig_packed_column){filter * depth, 1}
                                              : ig_find_column(depth, filters, filter);
                to[column.offset + k * column.stride] = *from;
            }
        }
    }
    return to + weight_floats(tactic, depth, filters);
}

static void pack_phases(const ig_tactic *tactic, const ig_tensor *w, int64_t groups,
                        const comb *first_combs, float *to) {
    comb combs[IG_AXES];
    memcpy(combs, first_combs, sizeof combs);
    int64_t channels = w->dim[0] / groups;
    do {
        for (int64_t group = 0; group < groups; group++)
            to = pack_phase(tactic, w, combs, group * channels, channels, to);
    } while (next_combs(w, combs));
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    return weight_bytes(tactic, node->in[1]->fact.constant);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    comb combs[IG_AXES];
    find_first_combs(node, in[1], combs);
    pack_phases(tactic, in[1], ig_attr_int(node, "group"), combs, packed);
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_conv(tactic, node) &&
           (!tactic->variant[DOTS_VARIANT] ||
            ig_dim_at_most(node->in[1]->fact.type.dim[1], IG_LANES - 1));
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_geometry g = ig_estimated_geometry(node);
    ig_extent e = ig_conv_extent(&g);
    e.rows = g.images * g.axis[0].input * g.axis[1].input * g.axis[2].input;
    ig_blocks blocks = ig_plan_blocks(e, IG_SPLIT_ROWS, threads);
    double cycles = tactic->variant[DOTS_VARIANT] ? ig_dots_cycles(e) : ig_gemm_cycles(&blocks);
    double packing = tactic->pack ? 0 : 4 * ig_pack_cycles(e) * IG_CYCLE_SECONDS;
    return ig_blocks_seconds(&blocks, cycles) + packing;
}

/* The plain convolution that a comb makes along an axis, whose first output is at `*origin`. */
static ig_slide slide_of_comb(const ig_slide *whole, const comb *c, int64_t *origin) {
    int64_t shift = c->first * whole->dilation - whole->pad;
    *origin = shift % whole->stride + (shift % whole->stride < 0 ? whole->stride : 0);
    int64_t dilation = whole->dilation / (whole->stride / c->step);
    return (ig_slide){
        .input = whole->input,
        .output = ig_ceil_div(ig_max(0, whole->output - *origin), whole->stride),
        .kernel = c->count,
        .stride = 1,
        .dilation = dilation,
        .pad = (c->count - 1) * dilation - (*origin - shift) / whole->stride,
    };
}

static void plan_phases(const ig_launch *launch, transposed *t, ig_arena *arena) {
    IG_LIST(phase) phases = {0};
    comb combs[IG_AXES];
    memcpy(combs, t->first_combs, sizeof combs);
    int64_t weights = 0, covered = 0;
    do {
        phase p = {.geometry = t->geometry, .weights = weights};
        for (int i = 0; i < IG_AXES; i++)
            p.geometry.axis[i] = slide_of_comb(&t->geometry.axis[i], &combs[i], &p.origin[i]);
        ig_extent e = ig_conv_extent(&p.geometry);
        weights += e.batches * weight_floats(launch->tactic, e.depth, e.columns);
        covered += e.rows;
        if (e.rows == 0) continue;
        p.blocks = ig_plan_blocks(e, e.rows < e.columns ? IG_SPLIT_COLUMNS : IG_SPLIT_ROWS,
                                  launch->threads);
        IG_PUSH(arena, phases, p);
    } while (next_combs(launch->in[1], combs));
    t->phases = phases.items;
    t->phase_count = (int64_t)phases.count;
    t->has_gaps = covered < ig_output_pixels(&t->geometry);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    transposed *t = launch->state = IG_NEW(arena, transposed, 1);
    t->geometry = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    t->epilogue = ig_prepare_epilogue(launch, arena);
    find_first_combs(launch->node, launch->in[1], t->first_combs);
    plan_phases(launch, t, arena);
    int64_t rows = 0;
    for (int64_t i = 0; i < t->phase_count; i++) {
        const ig_blocks *blocks = &t->phases[i].blocks;
        rows = ig_max(rows, ig_block_rows(blocks));
        t->tasks = ig_max(t->tasks, ig_block_count(blocks));
        t->threads = (int)ig_max(t->threads, blocks->threads);
    }
    t->late_epilogue = t->has_gaps || t->epilogue.extras[1].tensor;
    t->patches = ig_prepare_patches(launch, arena, &t->geometry, rows, launch->threads);
    t->results = ig_reserve_workspace(launch, launch->threads,
                                      rows * t->geometry.filters * (int64_t)sizeof(float));
    if (!launch->tactic->pack)
        t->late_weights =
            ig_reserve_scratch(launch, (int64_t)weight_bytes(launch->tactic, launch->in[1]));
}

/* The output pixel that is pixel number `index` of a phase. */
static int64_t output_pixel(const transposed *t, const phase *p, int64_t index) {
    int64_t pixel = 0, stride = 1;
    for (int i = IG_AXES - 1; i >= 0; i--) {
        const ig_slide *whole = &t->geometry.axis[i];
        pixel += (p->origin[i] + index % p->geometry.axis[i].output * whole->stride) * stride;
        stride *= whole->output;
        index /= p->geometry.axis[i].output;
    }
    return pixel + index * stride;
}

static void scatter(const ig_launch *launch, const phase *p, const ig_block *block,
                    const float *results) {
    const transposed *t = launch->state;
    const ig_tensor *out = launch->out[0];
    int64_t columns = block->columns;
    int64_t step = t->geometry.axis[IG_WIDTH_AXIS].stride * ig_row_stride(out);
    float *to = (float *)out->data + block->batch * t->geometry.filters + block->column;
    int64_t width = p->geometry.axis[IG_WIDTH_AXIS].output;
    for (int64_t row = block->row, end = row + block->rows; row < end;) {
        float *line = to + output_pixel(t, p, row) * ig_row_stride(out);
        int64_t count = ig_min(end - row, width - row % width);
        for (int64_t i = 0; i < count; i++, row++, results += columns)
            for (int64_t c = 0; c < columns; c += IG_LANES)
                ig_store_upto(line + i * step + c, ig_load_upto(results + c, columns - c),
                              columns - c);
    }
}

static const float *weights_of(const ig_launch *launch) {
    const transposed *t = launch->state;
    return launch->tactic->pack ? launch->packed
                                : (void *)((char *)launch->scratch + t->late_weights);
}

static void run_block(const ig_launch *launch, const phase *own, int64_t task, int worker) {
    const transposed *t = launch->state;
    const ig_blocks *blocks = &own->blocks;
    const ig_geometry *g = &own->geometry;
    ig_block block = ig_block_at(blocks, task);
    int64_t group_floats = weight_floats(launch->tactic, blocks->extent.depth, g->filters);
    const float *weights = weights_of(launch) + own->weights + block.batch * group_floats;
    ig_product p = ig_block_product(blocks, task, &block, weights);
    p.table = ig_find_patches(launch, &t->patches, g, block.row, block.rows, worker);
    p.segments = ig_segment_count(g);
    p.table_offset = block.batch * g->channels;
    p.c = ig_workspace_of(launch, t->results, worker);
    p.c_stride = block.columns;
    if (launch->in[2])
        p.bias = (const float *)launch->in[2]->data + block.batch * g->filters + block.column;
    (launch->tactic->variant[DOTS_VARIANT] ? ig_dots : ig_gemm)(&p);
    if (!t->late_epilogue)
        ig_apply_epilogue(&t->epilogue, (ig_tile){p.c, p.c_stride, 0, 0, p.rows, p.columns});
    scatter(launch, own, &block, p.c);
}

static void run_task(void *argument, int64_t task, int worker) {
    const ig_launch *launch = argument;
    const transposed *t = launch->state;
    for (const phase *p = t->phases; p < t->phases + t->phase_count; p++)
        if (task < ig_block_count(&p->blocks)) run_block(launch, p, task, worker);
}

static ig_tile output_rows(const ig_launch *launch, int64_t first, int64_t end) {
    const ig_tensor *out = launch->out[0];
    int64_t stride = ig_row_stride(out);
    return (ig_tile){(float *)out->data + first * stride,
                     stride,
                     first,
                     0,
                     end - first,
                     out->dim[out->rank - 1]};
}

static void fill_with_bias(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    ig_tile tile = output_rows(launch, first, end);
    const float *bias = launch->in[2] ? launch->in[2]->data : NULL;
    for (int64_t row = 0; row < tile.rows; row++)
        for (int64_t c = 0; c < tile.columns; c++)
            tile.data[row * tile.stride + c] = bias ? bias[c] : 0;
}

static void apply_epilogue(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const transposed *t = launch->state;
    ig_apply_epilogue(&t->epilogue, output_rows(launch, first, end));
}

static ig_status run(const ig_launch *launch) {
    const transposed *t = launch->state;
    if (!launch->tactic->pack) {
        float *late = (float *)weights_of(launch);
        memset(late, 0, weight_bytes(launch->tactic, launch->in[1]));
        pack_phases(launch->tactic, launch->in[1], t->geometry.groups, t->first_combs, late);
    }
    int64_t pixels = ig_output_pixels(&t->geometry);
    int64_t columns = t->geometry.groups * t->geometry.filters;
    if (t->has_gaps) ig_parallel_ranges(launch->threads, pixels, columns, fill_with_bias, launch);
    ig_parallel(t->threads, t->tasks, run_task, (void *)launch);
    if (t->late_epilogue)
        ig_parallel_ranges(launch->threads, pixels, 2 * columns, apply_epilogue, launch);
    return IG_OK;
}

#define TRANSPOSED(name_, dots)                                                                    \
    IG_CONV_TACTIC(name_, "ConvTranspose"), .variant = {(dots)}, .fits = fits, .cost = cost,       \
                                            .prepare = prepare, .run = run

const ig_tactic IG_ISA(ig_conv_transpose_tactics)[] = {
    {TRANSPOSED("conv_transpose", false), IG_PACKS_WEIGHTS(packed_bytes, pack)},
    {TRANSPOSED("conv_transpose_dots", true), IG_PACKS_WEIGHTS(packed_bytes, pack)},
    {TRANSPOSED("conv_transpose_unpacked", false)},
    {0},
};
