/* A Conv and the depthwise one after it, a slice of the channels at a time. The lines between them
 * pass through a ring that is small enough for the L1 cache. */
#include "ops/fused/conv_pair.h"

#include <string.h>

#include "cpu/kernels/folds.h"
#include "cpu/kernels/front.h"
#include "cpu/kernels/pair_tiles.h"
#include "cpu/kernels/patches.h"
#include "cpu/loops.h"

enum {
    STEP_PIXELS = 100, /* made at a time, if a line has fewer */
    BAND_HALOS = 24    /* lines of a band, for each that its neighbour makes too */
};

/* ---- Weights: for each slice, those of the first stage and then those of the second ---- */

static const ig_tensor *weights_of(const ig_node *node, int stage) {
    return node->in[1 + 2 * stage]->fact.constant;
}

static int64_t stage_floats(const ig_tensor *w) {
    return (1 + ig_count_from(w, 1)) * IG_SLICE;
}

static int64_t slice_floats(const ig_tensor *first, const ig_tensor *second) {
    return stage_floats(first) + stage_floats(second);
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    for (int i = 1; i < node->in_count; i++)
        if (node->in[i] && !node->in[i]->fact.constant) return false;
    ig_conv_stage first, second;
    return ig_suits_conv_pair(ig_stage_of(node, 0, &first), weights_of(node, 0),
                              ig_stage_of(node, 1, &second), weights_of(node, 1));
}

static int64_t packed_floats(const ig_tensor *const *in) {
    return ig_ceil_div(in[1]->dim[0], IG_SLICE) * slice_floats(in[1], in[3]);
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *in[IG_PAIR_INPUTS] = {[1] = weights_of(node, 0), [3] = weights_of(node, 1)};
    return (size_t)packed_floats(in) * sizeof(float);
}

static void pack_filter(float *to, const ig_tensor *w, const ig_tensor *bias, int64_t filter) {
    int64_t channels = w->dim[1], taps = ig_count_from(w, 2);
    const float *from = (const float *)w->data + filter * channels * taps;
    if (bias) *to = ((const float *)bias->data)[filter];
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t c = 0; c < channels; c++)
            to[(1 + tap * channels + c) * IG_SLICE] = from[c * taps + tap];
}

static void pack_slices(const ig_tensor *const *in, float *packed) {
    for (int64_t filter = 0; filter < in[1]->dim[0]; filter++) {
        float *to = packed + filter / IG_SLICE * slice_floats(in[1], in[3]) + filter % IG_SLICE;
        pack_filter(to, in[1], in[2], filter);
        pack_filter(to + stage_floats(in[1]), in[3], in[4], filter);
    }
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic, (void)node;
    pack_slices(in, packed);
}

/* ---- Planning ---- */

typedef struct pair {
    ig_geometry first, second;
    ig_epilogue epilogues[2];
    bool pointwise;
    ig_patches patches;
    const ig_line_slider *slider;
    int64_t step, ring_lines, line_floats;
    const int64_t *places; /* [ring_lines][width] */
    int64_t bands, slices; /* a task is one of each, of one image */
    ig_workspace rings;
    ig_workspace halos; /* for each slice, the lines that one strip leaves to the next */
    size_t line_sums;   /* in the scratch, for the mean */
} pair;

static ig_geometry prepare_stage(const ig_launch *launch, ig_arena *arena, int stage,
                                 const ig_tensor *x, const ig_tensor *y) {
    pair *p = launch->state;
    ig_conv_stage room;
    ig_launch conv = {.node = ig_stage_of(launch->node, stage, &room)};
    p->epilogues[stage] = ig_prepare_epilogue(&conv, arena);
    return ig_geometry_of(conv.node, x, launch->in[1 + 2 * stage], y);
}

/* Its lines have zeros at both ends, for the padding and for a ragged last block of pixels. */
static void plan_ring(pair *p, ig_arena *arena) {
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS], *x = &p->second.axis[IG_WIDTH_AXIS];
    p->slider = ig_find_line_slider(x->kernel, x->stride, x->output);
    int64_t read = ig_round_up(x->output, p->slider->pixels) * x->stride + x->kernel;
    p->line_floats = ig_max(read, x->pad + x->input) * IG_SLICE;
    p->step = ig_max(1, ig_min(y->input, STEP_PIXELS / ig_max(1, x->input)));
    p->ring_lines = ig_min(y->input, ig_round_up(p->step + y->kernel - 1, p->step));
    int64_t *places = IG_NEW(arena, int64_t, p->ring_lines * x->input);
    p->places = places;
    for (int64_t line = 0; line < p->ring_lines; line++)
        for (int64_t i = 0; i < x->input; i++)
            *places++ = line * p->line_floats + (x->pad + i) * IG_SLICE;
}

/* Bands keep what the slices share in cache, and a thread on the lines that it has in the layers
 * before and after. */
static int64_t count_bands(const pair *p, int threads) {
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS];
    int64_t cheap = y->input / (BAND_HALOS * (y->kernel - y->stride));
    int64_t bands = 2 * cheap >= threads ? ig_round_up(cheap, threads) : cheap;
    bands = ig_max(bands, ig_ceil_div(threads, ig_max(1, p->first.images * p->slices)));
    return ig_min(bands, y->output);
}

static int64_t halo_floats(const pair *p) {
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS];
    return (y->kernel - y->stride) * p->line_floats;
}

static void plan(ig_launch *launch, ig_arena *arena, bool in_strips) {
    pair *p = launch->state = IG_NEW(arena, pair, 1);
    ig_tensor middle = ig_middle_shape(launch->node, launch->in[0], launch->in[1]);
    p->first = prepare_stage(launch, arena, 0, launch->in[0], &middle);
    p->second = prepare_stage(launch, arena, 1, &middle, launch->out[0]);
    p->pointwise = ig_is_pointwise(&p->first);
    p->slices = ig_ceil_div(p->second.groups, IG_SLICE);
    p->bands = count_bands(p, launch->threads);
    plan_ring(p, arena);
    p->rings = ig_reserve_workspace(launch, launch->threads,
                                    p->ring_lines * p->line_floats * (int64_t)sizeof(float));
    if (in_strips)
        p->halos = ig_reserve_workspace(launch, launch->threads,
                                        p->slices * halo_floats(p) * (int64_t)sizeof(float));
    if (!p->pointwise)
        p->patches =
            ig_prepare_patches(launch, arena, &p->first, p->step * middle.dim[2], launch->threads);
    if (launch->out[1]) {
        int64_t sums = ig_count_between(launch->out[0], 0, 2) * p->slices * IG_SLICE;
        p->line_sums = ig_reserve_scratch(launch, sums * (int64_t)sizeof(float));
    }
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    plan(launch, arena, false);
}

/* ---- Running ---- */

typedef struct task {
    const ig_launch *launch;
    int worker;
    int64_t image, slice;
    int64_t first_line, end_line; /* to make between the stages, from the ring's start on */
    ig_expansion expansion;
    ig_pair_line window;
} task;

static ig_ending ending_of(const ig_epilogue *e, const float *weights) {
    return (ig_ending){(const ig_vec *)weights, e->clamp, e->clamp && e->beta != INFINITY, e->alpha,
                       e->beta};
}

/* A halo lies before the first line, and so at the ring's end. */
static int64_t slot_of(const task *t, int64_t line) {
    const pair *p = t->launch->state;
    return (line - t->first_line + p->ring_lines) % p->ring_lines;
}

/* Makes a step of lines from `line` on, and returns its end. */
static int64_t make_lines(task *t, int64_t line) {
    const pair *p = t->launch->state;
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS], *x = &p->second.axis[IG_WIDTH_AXIS];
    int64_t count = ig_min(p->step, t->end_line - line);
    int64_t first = (t->image * y->input + line) * x->input;
    ig_expansion *e = &t->expansion;
    e->pixels = count * x->input;
    if (!e->pixels) return line + count;
    e->places = p->places + slot_of(t, line) * x->input;
    if (p->pointwise)
        e->input = (const float *)t->launch->in[0]->data + first * e->input_stride;
    else
        e->table = ig_find_patches(t->launch, &p->patches, &p->first, first, e->pixels, t->worker);
    ig_expand_pixels(e);
    if (p->epilogues[0].unfinished)
        ig_finish_tile(&p->epilogues[0], (ig_tile){.data = e->ring + e->places[0],
                                                   .stride = p->line_floats,
                                                   .rows = count,
                                                   .columns = x->input * IG_SLICE});
    return line + count;
}

/* [line][channel], for one image. */
static float *line_sums(const ig_launch *launch, int64_t image) {
    const pair *p = launch->state;
    float *sums = (float *)((char *)launch->scratch + p->line_sums);
    return sums + image * launch->out[0]->dim[1] * p->slices * IG_SLICE;
}

static void write_line(task *t, int64_t line) {
    const ig_launch *launch = t->launch;
    const pair *p = launch->state;
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS];
    int64_t top = line * y->stride - y->pad, channel = t->slice * IG_SLICE;
    ig_pair_line *w = &t->window;
    w->first_row = ig_min(y->kernel, ig_max(0, -top));
    w->rows = ig_min(y->kernel, y->input - top) - w->first_row;
    int64_t slot = w->rows > 0 ? slot_of(t, top + w->first_row) : 0;
    for (int64_t row = 0; row < w->rows; row++, slot = slot + 1 < p->ring_lines ? slot + 1 : 0)
        w->lines[row] = t->expansion.ring + slot * p->line_floats;
    p->slider->run(w);
    if (p->epilogues[1].unfinished)
        ig_finish_tile(&p->epilogues[1],
                       (ig_tile){w->out, w->out_stride, 0, 0, w->pixels, w->channels});
    if (!launch->out[1]) return;
    ig_runs pixels = {
        .first = w->out, .outer = 1, .inner = w->pixels, .inner_stride = w->out_stride};
    ig_fold_across(IG_FOLD_SUM, line_sums(launch, t->image) + line * p->slices * IG_SLICE + channel,
                   pixels, w->channels, 1);
}

/* Points the task at its slice's weights, and plans to prefetch the next one's. */
static void begin_slice(task *t) {
    const ig_launch *launch = t->launch;
    const pair *p = launch->state;
    int64_t floats = slice_floats(launch->in[1], launch->in[3]);
    const float *weights = (const float *)launch->packed + t->slice * floats;
    t->expansion.stage = ending_of(&p->epilogues[0], weights);
    t->window.stage = ending_of(&p->epilogues[1], weights + stage_floats(launch->in[1]));
    t->window.channels = ig_min(IG_SLICE, p->second.groups - t->slice * IG_SLICE);
    int64_t pixels = (t->end_line - t->first_line) * p->second.axis[IG_WIDTH_AXIS].input;
    ig_fetch *fetch = t->expansion.fetch;
    ig_clear_fetch(fetch);
    if (pixels > floats) return; /* waiting for them costs little beside their use */
    ig_add_fetch(fetch, weights, floats, 1, t->slice + 1 < p->slices, floats);
    ig_pace_fetch(fetch, ig_max(1, pixels / IG_TILE_ROWS));
}

/* Where the lines between the stages end that the output's lines before `end` need. */
static int64_t end_needed(const ig_slide *y, int64_t end) {
    return ig_min(y->input, (end - 1) * y->stride - y->pad + y->kernel);
}

/* Saves or restores the lines between the stages that the output's `line` shares with the one
 * before. */
static void move_halo(const task *t, int64_t line, bool saves) {
    const pair *p = t->launch->state;
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS];
    float *halo =
        (float *)ig_workspace_of(t->launch, p->halos, t->worker) + t->slice * halo_floats(p);
    for (int64_t i = ig_max(0, line * y->stride - y->pad); i < end_needed(y, line); i++) {
        float *in_ring = t->expansion.ring + slot_of(t, i) * p->line_floats;
        memcpy(saves ? halo : in_ring, saves ? in_ring : halo,
               (size_t)p->line_floats * sizeof(float));
        halo += p->line_floats;
    }
}

/* Writes the next lines of a band, the first at `out`. */
static void run_lines(task *t, ig_span band, ig_span lines, float *out) {
    const pair *p = t->launch->state;
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS];
    t->first_line = ig_max(0, lines.first * y->stride - y->pad);
    t->end_line = end_needed(y, lines.end);
    if (lines.first > band.first) {
        t->first_line = ig_max(t->first_line, end_needed(y, lines.first));
        move_halo(t, lines.first, false);
    }
    begin_slice(t);
    int64_t made = t->first_line;
    ig_pair_line *w = &t->window;
    for (int64_t line = lines.first; line < lines.end; line++) {
        while (made < end_needed(y, line + 1)) made = make_lines(t, made);
        w->out = out + (line - lines.first) * w->pixels * w->out_stride + t->slice * IG_SLICE;
        write_line(t, line);
    }
    if (lines.end < band.end) move_halo(t, lines.end, true);
}

static task new_task(const ig_launch *launch, int worker, ig_fetch *fetch) {
    const pair *p = launch->state;
    int64_t segments = ig_segment_count(&p->first);
    return (task){
        .launch = launch,
        .worker = worker,
        .expansion = {.input_stride = p->first.pixel_stride,
                      .segments = segments,
                      .run = ig_count_from(launch->in[1], 1) / segments,
                      .ring = ig_workspace_of(launch, p->rings, worker),
                      .fetch = fetch},
        .window = {.out_stride = ig_row_stride(launch->out[0]), .pixels = launch->out[0]->dim[2]},
    };
}

static void run_tasks(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const pair *p = launch->state;
    ig_fetch fetch;
    task t = new_task(launch, worker, &fetch);
    t.window.prefetches = true;
    memset(t.expansion.ring, 0, p->rings.bytes);
    int64_t height = launch->out[0]->dim[1], line_floats = t.window.pixels * t.window.out_stride;
    for (int64_t i = first; i < end; i++) {
        t.image = i / p->slices / p->bands;
        t.slice = i % p->slices;
        int64_t index = i / p->slices % p->bands;
        ig_span band = {ig_part_start(height, p->bands, index),
                        ig_part_start(height, p->bands, index + 1)};
        float *out = launch->out[0]->data;
        run_lines(&t, band, band, out + (t.image * height + band.first) * line_floats);
    }
}

static void finish_means(const ig_launch *launch) {
    const pair *p = launch->state;
    const int64_t *dim = launch->out[0]->dim;
    for (int64_t image = 0; image < dim[0]; image++) {
        ig_runs lines = {.first = line_sums(launch, image),
                         .outer = 1,
                         .inner = dim[1],
                         .inner_stride = p->slices * IG_SLICE};
        ig_fold_across(IG_FOLD_SUM, (float *)launch->out[1]->data + image * dim[3], lines, dim[3],
                       (float)(dim[1] * dim[2]));
    }
}

static ig_status run(const ig_launch *launch) {
    const pair *p = launch->state;
    int64_t tasks = p->first.images * p->bands * p->slices;
    int64_t pixels = ig_output_pixels(&p->first) / ig_max(1, p->first.images * p->bands);
    int64_t cost = pixels * slice_floats(launch->in[1], launch->in[3]) / IG_LANES;
    ig_parallel_ranges(launch->threads, tasks, cost, run_tasks, launch);
    if (launch->out[1]) finish_means(launch);
    return IG_OK;
}

/* The lines of the task's image among these pixels. */
static ig_span lines_among(const task *t, int64_t first, int64_t end) {
    int64_t height = t->launch->out[0]->dim[1], top = t->image * height, width = t->window.pixels;
    return (ig_span){ig_max(0, first / width - top), ig_min(height, end / width - top)};
}

static void make_strip(const ig_launch *launch, const ig_strip *strip) {
    const pair *p = launch->state;
    ig_fetch fetch;
    task t = new_task(launch, strip->worker, &fetch);
    if (strip->first == strip->band_first) memset(t.expansion.ring, 0, p->rings.bytes);
    int64_t pixels = ig_count_between(launch->out[0], 1, 3);
    for (; t.slice < p->slices; t.slice++) {
        for (t.image = strip->first / pixels; t.image * pixels < strip->end; t.image++) {
            int64_t done = ig_max(0, t.image * pixels - strip->first);
            run_lines(&t, lines_among(&t, strip->band_first, strip->band_end),
                      lines_among(&t, strip->first, strip->end),
                      strip->data + done * t.window.out_stride);
        }
    }
}

const ig_front ig_pair_front = {packed_floats, pack_slices, plan, run, make_strip};

const ig_tactic IG_ISA(ig_conv_pair_tactics)[] = {
    {.name = "conv_then_depthwise",
     .op = "ConvPair",
     .domain = IG_INGOT_DOMAIN,
     .strided_inputs = IG_INPUT(0),
     .strided_outputs = 1,
     .packed_inputs = ~IG_INPUT(0),
     .fits = fits,
     .packed_bytes = packed_bytes,
     .pack = pack,
     .prepare = prepare,
     .run = run},
    {0},
};
