/* A Conv and the depthwise one after it, a slice of the channels at a time. The lines between them
 * pass through a ring that is small enough for the L1 cache. */
#include "ops/fused/conv_pair.h"

#include <string.h>

#include "cpu/kernels/folds.h"
#include "cpu/kernels/patches.h"
#include "cpu/kernels/slice_tile.h"
#include "cpu/kernels/sliding.h"
#include "cpu/kernels/tile.h"
#include "cpu/loops.h"

enum { VECTORS = IG_SLICE_VECTORS };
enum {
    STEP_PIXELS = 100, /* made at a time, if a line has fewer */
    BAND_HALOS = 24    /* lines of a band, for each that its neighbour makes too */
};

/* ---- Register tiles ---- */

/* What follows a stage's sums. */
typedef struct ending {
    const ig_vec *weights; /* the bias, and then [depth][VECTORS] */
    bool clamp;
    float low, high;
} ending;

/* Pixels for the first stage to make. */
typedef struct expansion {
    ending stage;
    const float *input;
    const float *const *table; /* in place of the input, as in ig_product */
    int64_t input_stride, pixels, segments, run;
    float *ring;
    const int64_t *places; /* of the pixels in the ring */
    ig_fetch *fetch;
} expansion;

IG_INLINE void expand_tile(const expansion *e, int64_t pixel, const int height) {
    if (e->fetch->quota) ig_fetch_some(e->fetch);
    ig_slice_sums sum;
    IG_EACH (i, height)
        IG_EACH (j, VECTORS) sum[i][j] = e->stage.weights[j];
    const ig_vec *b = e->stage.weights + VECTORS;
    if (e->table) {
        for (int64_t s = 0; s < e->segments; s++, b += e->run * VECTORS)
            ig_add_slice_product(sum, ig_opaque(e->table + s * e->pixels + pixel), b, e->run,
                                 height, VECTORS);
    } else {
        const float *a[IG_TILE_ROWS];
        IG_EACH (i, height)
            a[i] = i ? a[i - 1] + e->input_stride : e->input + pixel * e->input_stride;
        ig_add_slice_product(sum, a, b, e->run, height, VECTORS);
    }
    if (e->stage.clamp) {
        ig_vec low = ig_splat(e->stage.low), high = ig_splat(e->stage.high);
        IG_EACH (i, height)
            IG_EACH (j, VECTORS) sum[i][j] = ig_clamp(sum[i][j], low, high);
    }
    float *ring = e->ring;
    const int64_t *places = e->places + pixel;
    IG_EACH (i, height) {
        float *to = ring + places[i];
        IG_EACH (j, VECTORS) ig_store(to + j * IG_LANES, sum[i][j]);
    }
}

#define DEFINE_EXPANDER(height)                                                                    \
    static void expand_##height(const expansion *e, int64_t first, int64_t end) {                  \
        for (; first < end; first += (height)) expand_tile(ig_opaque(e), first, height);           \
    }
#define LIST_EXPANDER(height) [height] = expand_##height,

IG_EACH_TILE_HEIGHT(DEFINE_EXPANDER)
static void (*const expanders[IG_TILE_ROWS + 1])(const expansion *, int64_t,
                                                 int64_t) = {IG_EACH_TILE_HEIGHT(LIST_EXPANDER)};

/* One line of the output. */
typedef struct window {
    ending stage;
    const float *lines[IG_WIDEST_SLIDE]; /* those under the kernel's rows from `first_row` on */
    int64_t first_row, rows;
    float *out;
    int64_t out_stride, pixels, channels;
} window;

IG_INLINE void slide_vector(const window *w, int64_t pixel, int vector, const int kernel,
                            const int stride, const int pixels) {
    ig_vec sum[IG_SLID_PIXELS];
    IG_EACH (i, pixels) sum[i] = w->stage.weights[vector];
    const ig_vec *taps = w->stage.weights + (1 + w->first_row * kernel) * VECTORS + vector;
    for (int64_t row = 0; row < w->rows; row++, taps += kernel * VECTORS) {
        const float *line =
            ig_opaque(w->lines[row] + pixel * stride * IG_SLICE + vector * IG_LANES);
        ig_vec weights[IG_WIDEST_SLIDE];
        IG_EACH (k, kernel) weights[k] = taps[k * VECTORS];
        IG_EACH (x, (pixels - 1) * stride + kernel)
            ig_spread_input(sum, ig_load(line + x * IG_SLICE), x, weights, kernel, stride, pixels);
    }
    if (w->stage.clamp) {
        ig_vec low = ig_splat(w->stage.low), high = ig_splat(w->stage.high);
        IG_EACH (i, pixels) sum[i] = ig_clamp(sum[i], low, high);
    }
    int64_t count = w->pixels - pixel, lanes = w->channels - vector * IG_LANES;
    int64_t out_stride = w->out_stride;
    float *out = w->out + pixel * out_stride + vector * IG_LANES;
    if (count >= pixels && lanes >= IG_LANES) {
        IG_EACH (i, pixels) ig_store(out + i * out_stride, sum[i]);
        return;
    }
    IG_EACH (i, pixels)
        if (i < count) ig_store_upto(out + i * out_stride, sum[i], lanes);
}

/* Prefetches the output's next line, whose pieces lie too far apart for the hardware. */
IG_INLINE void slide(const window *w, const int kernel, const int stride, const int pixels) {
    uintptr_t step = (uintptr_t)w->out_stride * sizeof(float);
    uintptr_t ahead = (uintptr_t)w->out + (uintptr_t)w->pixels * step;
    for (int64_t pixel = 0; pixel < w->pixels; pixel += pixels) {
        IG_EACH (i, pixels) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += step;
        }
        for (int vector = 0; vector * IG_LANES < w->channels; vector++)
            slide_vector(w, pixel, vector, kernel, stride, pixels);
    }
}

typedef struct slider {
    int kernel, stride, pixels;
    void (*run)(const window *w);
} slider;

#define DEFINE_SLIDER(kernel, stride, pixels)                                                      \
    static void slide_##kernel##_##stride##_##pixels(const window *w) {                            \
        slide(w, kernel, stride, pixels);                                                          \
    }
#define LIST_SLIDER(kernel, stride, pixels)                                                        \
    {kernel, stride, pixels, slide_##kernel##_##stride##_##pixels},

IG_EACH_SLIDER(DEFINE_SLIDER)
static const slider sliders[] = {IG_EACH_SLIDER(LIST_SLIDER)};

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

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *first = weights_of(node, 0);
    int64_t slices = ig_ceil_div(first->dim[0], IG_SLICE);
    return (size_t)(slices * slice_floats(first, weights_of(node, 1))) * sizeof(float);
}

static void pack_filter(float *to, const ig_tensor *w, const ig_tensor *bias, int64_t filter) {
    int64_t channels = w->dim[1], taps = ig_count_from(w, 2);
    const float *from = (const float *)w->data + filter * channels * taps;
    if (bias) *to = ((const float *)bias->data)[filter];
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t c = 0; c < channels; c++)
            to[(1 + tap * channels + c) * IG_SLICE] = from[c * taps + tap];
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic, (void)node;
    for (int64_t filter = 0; filter < in[1]->dim[0]; filter++) {
        float *to =
            (float *)packed + filter / IG_SLICE * slice_floats(in[1], in[3]) + filter % IG_SLICE;
        pack_filter(to, in[1], in[2], filter);
        pack_filter(to + stage_floats(in[1]), in[3], in[4], filter);
    }
}

/* ---- Planning ---- */

typedef struct pair {
    ig_geometry first, second;
    ig_epilogue epilogues[2];
    bool pointwise;
    ig_patches patches;
    const slider *slider;
    int64_t step, ring_lines, line_floats;
    const int64_t *places; /* [ring_lines][width] */
    int64_t bands, slices; /* a task is one of each, of one image */
    ig_workspace rings;
    size_t line_sums; /* in the scratch, for the mean */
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
    p->slider = sliders;
    while (p->slider->kernel != x->kernel || p->slider->stride != x->stride ||
           p->slider->pixels != ig_slid_pixels(x->output))
        p->slider++;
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

static void prepare(ig_launch *launch, ig_arena *arena) {
    pair *p = launch->state = IG_NEW(arena, pair, 1);
    ig_tensor middle = ig_middle_shape(launch->node, launch->in);
    p->first = prepare_stage(launch, arena, 0, launch->in[0], &middle);
    p->second = prepare_stage(launch, arena, 1, &middle, launch->out[0]);
    p->pointwise = ig_is_pointwise(&p->first);
    p->slices = ig_ceil_div(p->second.groups, IG_SLICE);
    p->bands = count_bands(p, launch->threads);
    plan_ring(p, arena);
    p->rings = ig_reserve_workspace(launch, launch->threads,
                                    p->ring_lines * p->line_floats * (int64_t)sizeof(float));
    if (!p->pointwise)
        p->patches =
            ig_prepare_patches(launch, arena, &p->first, p->step * middle.dim[2], launch->threads);
    if (launch->out[1]) {
        int64_t sums = ig_count_between(launch->out[0], 0, 2) * p->slices * IG_SLICE;
        p->line_sums = ig_reserve_scratch(launch, sums * (int64_t)sizeof(float));
    }
}

/* ---- Running ---- */

typedef struct task {
    const ig_launch *launch;
    int worker;
    int64_t image, slice;
    int64_t first_line, end_line; /* between the stages; the first is at the ring's start */
    expansion expansion;
    window window;
} task;

static ending ending_of(const ig_epilogue *e, const float *weights) {
    return (ending){(const ig_vec *)weights, e->clamp, e->alpha, e->beta};
}

/* Makes a step of lines from `line` on, and returns its end. */
static int64_t make_lines(task *t, int64_t line) {
    const pair *p = t->launch->state;
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS], *x = &p->second.axis[IG_WIDTH_AXIS];
    int64_t count = ig_min(p->step, t->end_line - line),
            slot = (line - t->first_line) % p->ring_lines;
    int64_t first = (t->image * y->input + line) * x->input;
    expansion *e = &t->expansion;
    e->pixels = count * x->input;
    if (!e->pixels) return line + count;
    e->places = p->places + slot * x->input;
    if (p->pointwise)
        e->input = (const float *)t->launch->in[0]->data + first * e->input_stride;
    else
        e->table = ig_find_patches(t->launch, &p->patches, &p->first, first, e->pixels, t->worker);
    ig_row_split split = ig_split_rows(e->pixels, IG_TILE_ROWS);
    expanders[split.height](e, 0, split.tall_rows);
    if (split.tall_rows < e->pixels) expanders[split.height - 1](e, split.tall_rows, e->pixels);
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
    window *w = &t->window;
    w->first_row = ig_min(y->kernel, ig_max(0, -top));
    w->rows = ig_min(y->kernel, y->input - top) - w->first_row;
    int64_t slot = w->rows > 0 ? (top + w->first_row - t->first_line) % p->ring_lines : 0;
    for (int64_t row = 0; row < w->rows; row++, slot = slot + 1 < p->ring_lines ? slot + 1 : 0)
        w->lines[row] = t->expansion.ring + slot * p->line_floats;
    w->out = (float *)launch->out[0]->data +
             (t->image * y->output + line) * w->pixels * w->out_stride + channel;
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

static void run_band(task *t, int64_t band) {
    const pair *p = t->launch->state;
    const ig_slide *y = &p->second.axis[IG_HEIGHT_AXIS];
    int64_t first = ig_part_start(y->output, p->bands, band);
    int64_t end = ig_part_start(y->output, p->bands, band + 1);
    t->first_line = ig_max(0, first * y->stride - y->pad);
    t->end_line = ig_min(y->input, (end - 1) * y->stride - y->pad + y->kernel);
    begin_slice(t);
    for (int64_t line = first, made = t->first_line; line < end; line++) {
        int64_t needed = ig_min(t->end_line, line * y->stride - y->pad + y->kernel);
        while (made < needed) made = make_lines(t, made);
        write_line(t, line);
    }
}

static void run_tasks(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const pair *p = launch->state;
    int64_t segments = ig_segment_count(&p->first);
    ig_fetch fetch;
    task t = {
        .launch = launch,
        .worker = worker,
        .expansion = {.input_stride = p->first.pixel_stride,
                      .segments = segments,
                      .run = ig_count_from(launch->in[1], 1) / segments,
                      .ring = ig_workspace_of(launch, p->rings, worker),
                      .fetch = &fetch},
        .window = {.out_stride = ig_row_stride(launch->out[0]), .pixels = launch->out[0]->dim[2]},
    };
    memset(t.expansion.ring, 0, p->rings.pitch);
    for (int64_t i = first; i < end; i++) {
        t.image = i / p->slices / p->bands;
        t.slice = i % p->slices;
        run_band(&t, i / p->slices % p->bands);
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
