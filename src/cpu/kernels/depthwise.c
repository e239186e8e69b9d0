/* Conv with one filter for each channel, or with groups too narrow for a product's tiles. Vectors
 * run along the output's channels. */
#include "cpu/kernels/front.h"
#include "cpu/kernels/patches.h"
#include "cpu/kernels/sliding.h"
#include "cpu/loops.h"

enum { SLIDING_VARIANT, GROUPED_VARIANT };
enum {
    WIDEST_GROUP = 32,      /* channels */
    SPAN_PIXELS = 112,      /* the most that share a table: whole blocks of either width */
    CACHED_FLOATS = 1 << 21 /* tensors up to this come from a cache, and prefetching slows them */
};

/* Consecutive output pixels, over a range of channels. */
typedef struct span {
    const float *const *table;
    int64_t segments, pitch; /* of the table */
    const float *weights;    /* [rows][group_channels][columns][weight_stride] */
    int64_t weight_stride, group_channels, group_filters;
    const float *bias, *addend;
    float *out;
    int64_t out_stride, addend_stride;
    int64_t pixels, first_channel, end_channel;
    bool clamp;
    float low, high;
    ig_fetch *fetch; /* or NULL */
} span;

typedef struct slider {
    int kernel, stride, pixels;
    bool grouped;
    void (*run)(const span *s);
} slider;

typedef struct depthwise {
    ig_geometry geometry;
    /* What the tables are made from. For a slider, each segment is a padded line of the input. */
    ig_geometry gathered;
    const slider *slider; /* NULL if the table has a segment for each tap */
    ig_patches patches;
    ig_epilogue epilogue;
    /* A line is a row of the image for a slider, and else all the pixels. */
    int64_t lines, line_pixels, spans_per_line;
    bool fetches;
    int64_t channels, slices; /* of the output */
} depthwise;

IG_INLINE void start_sums(const span *s, ig_vec *sum, int64_t channel, const int pixels,
                          int lanes) {
    ig_vec bias = s->bias ? ig_load_upto(s->bias + channel, lanes) : ig_zero();
    IG_EACH (i, pixels) sum[i] = bias;
}

IG_INLINE void store_sums(const span *s, ig_vec *sum, int64_t pixel, int64_t channel,
                          const int pixels, int lanes) {
    int64_t count = s->pixels - pixel;
    if (s->addend) {
        const float *addend = s->addend + pixel * s->addend_stride + channel;
        IG_EACH (i, pixels)
            if (i < count) sum[i] += ig_load_upto(addend + i * s->addend_stride, lanes);
    }
    if (s->clamp) {
        IG_EACH (i, pixels) sum[i] = ig_clamp(sum[i], ig_splat(s->low), ig_splat(s->high));
    }
    float *out = s->out + pixel * s->out_stride + channel;
    IG_EACH (i, pixels)
        if (i < count) ig_store_upto(out + i * s->out_stride, sum[i], lanes);
}

/* Loads each input once for all the outputs that a row of the kernel gives it to. */
IG_INLINE void slide_vector(const span *s, int64_t pixel, int64_t channel, const int kernel,
                            const int stride, const int pixels) {
    if (s->fetch) ig_fetch_some(s->fetch);
    ig_vec sum[IG_SLID_PIXELS];
    start_sums(s, sum, channel, pixels, IG_LANES);
    const float *const *line = s->table + pixel * stride;
    const float *w = s->weights + channel;
    for (int64_t row = 0; row < s->segments; row++, line += s->pitch) {
        ig_vec weights[IG_WIDEST_SLIDE];
        IG_EACH (k, kernel) weights[k] = ig_load(w + k * s->weight_stride);
        w += kernel * s->weight_stride;
        IG_EACH (x, (pixels - 1) * stride + kernel)
            ig_spread_input(sum, ig_load(line[x] + channel), x, weights, kernel, stride, pixels);
    }
    store_sums(s, sum, pixel, channel, pixels, IG_LANES);
}

/* A ragged last vector moves back to overlap the one before. */
IG_INLINE void slide(const span s, const int kernel, const int stride, const int pixels) {
    for (int64_t pixel = 0; pixel < s.pixels; pixel += pixels)
        for (int64_t channel = s.first_channel; channel < s.end_channel; channel += IG_LANES)
            slide_vector(&s, pixel, ig_min(channel, s.end_channel - IG_LANES), kernel, stride,
                         pixels);
}

/* The same for a vector of one group's filters, to all of which each of its channels adds. */
IG_INLINE void slide_group(const span *s, int64_t pixel, int64_t filter, int64_t first_channel,
                           const int kernel, const int stride, const int pixels) {
    ig_vec sum[IG_SLID_PIXELS];
    start_sums(s, sum, filter, pixels, IG_LANES);
    const float *const *line = s->table + pixel * stride;
    const float *w = s->weights + filter;
    for (int64_t row = 0; row < s->segments; row++, line += s->pitch) {
        for (int64_t c = first_channel; c < first_channel + s->group_channels; c++) {
            const float *const *inputs = ig_opaque(line);
            ig_vec weights[IG_WIDEST_SLIDE];
            IG_EACH (k, kernel) weights[k] = ig_load(w + k * s->weight_stride);
            w += kernel * s->weight_stride;
            IG_EACH (x, (pixels - 1) * stride + kernel)
                ig_spread_input(sum, ig_splat(inputs[x][c]), x, weights, kernel, stride, pixels);
        }
    }
    store_sums(s, sum, pixel, filter, pixels, IG_LANES);
}

IG_INLINE void slide_groups(const span s, const int kernel, const int stride, const int pixels) {
    for (int64_t filter = s.first_channel; filter < s.end_channel; filter += IG_LANES) {
        int64_t first_channel = filter / s.group_filters * s.group_channels;
        for (int64_t pixel = 0; pixel < s.pixels; pixel += pixels)
            slide_group(&s, pixel, filter, first_channel, kernel, stride, pixels);
    }
}

#define EACH_GROUP_SLIDER(X) IG_EACH_SLID_WIDTH(X, 3, 1) IG_EACH_SLID_WIDTH(X, 3, 2)
#define DEFINE(name, kernel, stride, pixels)                                                       \
    static void name##_##kernel##_##stride##_##pixels(const span *s) {                             \
        name(*s, kernel, stride, pixels);                                                          \
    }
#define DEFINE_SLIDER(kernel, stride, pixels) DEFINE(slide, kernel, stride, pixels)
#define DEFINE_GROUP_SLIDER(kernel, stride, pixels) DEFINE(slide_groups, kernel, stride, pixels)
#define LIST_SLIDER(kernel, stride, pixels)                                                        \
    {kernel, stride, pixels, false, slide_##kernel##_##stride##_##pixels},
#define LIST_GROUP_SLIDER(kernel, stride, pixels)                                                  \
    {kernel, stride, pixels, true, slide_groups_##kernel##_##stride##_##pixels},

IG_EACH_SLIDER(DEFINE_SLIDER)
EACH_GROUP_SLIDER(DEFINE_GROUP_SLIDER)
static const slider sliders[] = {IG_EACH_SLIDER(LIST_SLIDER) EACH_GROUP_SLIDER(LIST_GROUP_SLIDER)};

static const slider *find_slider(bool grouped, int64_t kernel, int64_t stride, int64_t width) {
    for (const slider *s = sliders; s < sliders + IG_COUNT_OF(sliders); s++)
        if (s->kernel == kernel && s->stride == stride && s->pixels == ig_slid_pixels(width) &&
            s->grouped == grouped)
            return s;
    return NULL;
}

IG_INLINE void gather_vector(const span *s, int64_t pixel, int64_t channel, int lanes) {
    ig_vec sum[IG_SLID_PIXELS];
    start_sums(s, sum, channel, IG_SLID_PIXELS, lanes);
    int64_t last = s->pixels - 1 - pixel;
    for (int64_t tap = 0; tap < s->segments; tap++) {
        const float *const *inputs = s->table + tap * s->pitch + pixel;
        ig_vec weight = ig_load(s->weights + tap * s->weight_stride + channel);
        IG_EACH (i, IG_SLID_PIXELS)
            sum[i] = ig_fma(ig_load_upto(inputs[ig_min(i, last)] + channel, lanes), weight, sum[i]);
    }
    store_sums(s, sum, pixel, channel, IG_SLID_PIXELS, lanes);
}

static void gather(const span s) {
    for (int64_t pixel = 0; pixel < s.pixels; pixel += IG_SLID_PIXELS) {
        int64_t channel = s.first_channel;
        for (; channel + IG_LANES <= s.end_channel; channel += IG_LANES)
            gather_vector(&s, pixel, channel, IG_LANES);
        if (channel < s.end_channel)
            gather_vector(&s, pixel, channel, (int)(s.end_channel - channel));
    }
}

static bool suits_groups(const ig_tactic *tactic, const ig_tensor *w, int64_t groups) {
    if (!tactic->variant[GROUPED_VARIANT]) return w->dim[1] == 1 && w->dim[0] == groups;
    return w->dim[1] <= WIDEST_GROUP && w->dim[0] / groups % IG_LANES == 0;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_conv(tactic, node)) return false;
    const ig_tensor *w = node->in[1]->fact.constant;
    int64_t groups = ig_attr_int(node, "group");
    if (groups == 1 || !suits_groups(tactic, w, groups)) return false;
    if (!tactic->variant[SLIDING_VARIANT]) return true;
    return w->dim[0] >= IG_LANES && ig_step_attr(node, "dilations", IG_WIDTH_AXIS) == 1 &&
           find_slider(tactic->variant[GROUPED_VARIANT], w->dim[w->rank - 1],
                       ig_step_attr(node, "strides", IG_WIDTH_AXIS), 1);
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_geometry g = ig_estimated_geometry(node);
    int64_t width = g.axis[IG_WIDTH_AXIS].output;
    double fmas = (double)ig_output_pixels(&g) * (double)ig_tap_count(&g) *
                  (double)(g.channels * ig_ceil_div(g.groups * g.filters, IG_LANES));
    double waste = (double)ig_round_up(width, IG_SLID_PIXELS - 1) / (double)width;
    double cycles = fmas * (tactic->variant[SLIDING_VARIANT] ? 0.6 * waste : 1.1);
    return cycles * IG_CYCLE_SECONDS / threads;
}

static int64_t packed_floats(const ig_tensor *const *in) {
    return ig_packed_floats(ig_count_from(in[1], 1), in[1]->dim[0]);
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *in[] = {NULL, node->in[1]->fact.constant};
    return (size_t)packed_floats(in) * sizeof(float);
}

static void pack_weights(const ig_tensor *const *in, float *packed) {
    const ig_tensor *w = in[1];
    int64_t filters = w->dim[0], channels = w->dim[1], width = w->dim[w->rank - 1];
    int64_t rows = ig_count_between(w, 2, w->rank - 1), stride = ig_round_up(filters, IG_LANES);
    const float *from = w->data;
    for (int64_t filter = 0; filter < filters; filter++) {
        for (int64_t c = 0; c < channels; c++) {
            for (int64_t row = 0; row < rows; row++) {
                float *to = packed + (row * channels + c) * width * stride + filter;
                for (int64_t x = 0; x < width; x++) to[x * stride] = *from++;
            }
        }
    }
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic, (void)node;
    pack_weights(in, packed);
}

/* The entries that a segment needs for this many output pixels. */
static int64_t table_pitch(const depthwise *d, int64_t pixels) {
    const slider *s = d->slider;
    return s ? (ig_round_up(pixels, s->pixels) - 1) * s->stride + s->kernel : pixels;
}

static void plan(ig_launch *launch, ig_arena *arena, bool sliding, bool grouped) {
    depthwise *d = launch->state = IG_NEW(arena, depthwise, 1);
    const ig_geometry *g = &d->geometry;
    d->geometry = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    d->gathered = *g;
    d->line_pixels = ig_output_pixels(g);
    const ig_slide *x = &g->axis[IG_WIDTH_AXIS];
    if (sliding && x->dilation == 1)
        d->slider = find_slider(grouped, x->kernel, x->stride, x->output);
    if (d->slider) {
        d->line_pixels = x->output;
        /* A strip may start at any pixel, and its last block must still end within the line. */
        int64_t width = table_pitch(d, x->output + d->slider->pixels - 1);
        d->gathered.axis[IG_WIDTH_AXIS] = (ig_slide){x->input, width, 1, 1, 1, x->pad};
    }
    d->channels = g->groups * g->filters;
    d->fetches = d->slider && !d->slider->grouped &&
                 ig_count(launch->in[0]) + ig_count(launch->out[0]) > CACHED_FLOATS;
    d->lines = ig_output_pixels(g) / d->line_pixels;
    d->spans_per_line = ig_ceil_div(d->line_pixels, SPAN_PIXELS);
    /* As its neighbours do, a layer with more channels than pixels divides the channels. */
    d->slices =
        ig_output_pixels(g) < d->channels ? ig_min(launch->threads, d->channels / IG_PANEL) : 1;
    d->slices = ig_max(1, d->slices);
    int64_t pitch = table_pitch(d, ig_min(SPAN_PIXELS, d->line_pixels));
    d->patches = ig_prepare_patches(launch, arena, &d->gathered, pitch, launch->threads);
    d->epilogue = ig_prepare_epilogue(launch, arena);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const int *variant = launch->tactic->variant;
    plan(launch, arena, variant[SLIDING_VARIANT], variant[GROUPED_VARIANT]);
}

static int64_t slice_start(const depthwise *d, int64_t slice) {
    return slice == d->slices ? d->channels : d->channels / IG_PANEL * slice / d->slices * IG_PANEL;
}

/* Prefetches what the same span of the next line adds: the input rows below, and its output. */
static ig_fetch *plan_fetch(const depthwise *d, const span *s, ig_fetch *fetch) {
    const ig_geometry *g = &d->geometry;
    const ig_slide *y = &g->axis[IG_HEIGHT_AXIS], *x = &g->axis[IG_WIDTH_AXIS];
    int64_t channels = s->end_channel - s->first_channel;
    const float *lowest = s->table[(s->segments - 1) * s->pitch + ig_min(s->pitch - 1, x->pad)];
    if (lowest == d->patches.zeros) return NULL;
    ig_clear_fetch(fetch);
    for (int64_t i = 1; i <= ig_min(y->stride, y->kernel); i++)
        ig_add_fetch(fetch, lowest + s->first_channel, g->pixel_stride, i * x->input,
                     s->pixels * x->stride, channels);

    ig_add_fetch(fetch, s->out + s->first_channel, s->out_stride, x->output, s->pixels, channels);
    ig_pace_fetch(fetch, ig_ceil_div(s->pixels, IG_SLID_PIXELS) * ig_ceil_div(channels, IG_LANES));
    return fetch;
}

/* Makes `pixels` of one line, from the output's pixel `row` on. `out` is the place of that one. */
static void run_span(const ig_launch *launch, int64_t slice, int64_t row, int64_t pixels,
                     float *out, int worker) {
    const depthwise *d = launch->state;
    const ig_epilogue *e = &d->epilogue;
    int64_t line = row / d->line_pixels, x = row % d->line_pixels;
    span s = {
        .segments = ig_tap_count(&d->gathered),
        .weights = launch->packed,
        .weight_stride = ig_round_up(d->channels, IG_LANES),
        .group_channels = d->geometry.channels,
        .group_filters = d->geometry.filters,
        .bias = launch->in[2] ? launch->in[2]->data : NULL,
        .addend = ig_extra_at(&e->addend, row, 0),
        .addend_stride = e->addend.row_stride,
        .out = out,
        .out_stride = ig_row_stride(launch->out[0]),
        .pixels = pixels,
        .first_channel = slice_start(d, slice),
        .end_channel = slice_start(d, slice + 1),
        .clamp = e->clamp,
        .low = e->alpha,
        .high = e->beta,
    };
    s.pitch = table_pitch(d, s.pixels);
    int64_t first =
        d->slider ? line * d->gathered.axis[IG_WIDTH_AXIS].output + x * d->slider->stride : row;
    s.table = ig_find_patches(launch, &d->patches, &d->gathered, first, s.pitch, worker);
    ig_fetch fetch;
    if (d->fetches) s.fetch = plan_fetch(d, &s, &fetch);
    if (d->slider)
        d->slider->run(&s);
    else
        gather(s);
    if (e->unfinished)
        ig_finish_tile(e, (ig_tile){out + s.first_channel, s.out_stride, row, s.first_channel,
                                    pixels, s.end_channel - s.first_channel});
}

static void run_spans(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const depthwise *d = launch->state;
    for (int64_t i = first; i < end; i++) {
        int64_t line = i / d->spans_per_line, x = i % d->spans_per_line * SPAN_PIXELS;
        int64_t row = line % d->lines * d->line_pixels + x;
        run_span(launch, line / d->lines, row, ig_min(SPAN_PIXELS, d->line_pixels - x),
                 (float *)launch->out[0]->data + row * ig_row_stride(launch->out[0]), worker);
    }
}

static ig_status run(const ig_launch *launch) {
    const depthwise *d = launch->state;
    int64_t floats = ig_min(SPAN_PIXELS, d->line_pixels) * d->channels / d->slices;
    ig_parallel_ranges(launch->threads, d->slices * d->lines * d->spans_per_line,
                       floats * ig_count_from(launch->in[1], 1) / 2 + 1, run_spans, launch);
    return IG_OK;
}

/* ---- Ahead of a projection ---- */

static void prepare_front(ig_launch *launch, ig_arena *arena, bool in_strips) {
    plan(launch, arena, launch->in[1]->dim[0] >= IG_LANES, false);
    depthwise *d = launch->state;
    if (in_strips) d->slices = 1;
}

static void make_strip(const ig_launch *launch, const ig_strip *strip) {
    const depthwise *d = launch->state;
    for (int64_t row = strip->first, pixels; row < strip->end; row += pixels) {
        pixels =
            ig_min(SPAN_PIXELS, ig_min(strip->end - row, d->line_pixels - row % d->line_pixels));
        run_span(launch, 0, row, pixels,
                 strip->data + (row - strip->first) * ig_row_stride(launch->out[0]), strip->worker);
    }
}

const ig_front ig_depthwise_front = {packed_floats, pack_weights, prepare_front, run, make_strip};

#define DEPTHWISE(name_, sliding, grouped)                                                         \
    IG_CONV_TACTIC(name_, "Conv"), IG_PACKS_WEIGHTS(packed_bytes, pack),                           \
        .variant = {(sliding), (grouped)}, .fits = fits, .cost = cost, .prepare = prepare,         \
        .run = run

const ig_tactic IG_ISA(ig_depthwise_tactics)[] = {
    {DEPTHWISE("depthwise_sliding", true, false)},
    {DEPTHWISE("grouped_sliding", true, true)},
    {DEPTHWISE("depthwise", false, false)},
    {0},
};
