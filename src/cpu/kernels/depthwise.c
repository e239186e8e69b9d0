/* Conv with one filter for each channel: vectors run along the channels, with no product. */
#include "cpu/kernels/patches.h"
#include "cpu/kernels/sliding.h"
#include "cpu/loops.h"

enum { SLIDING_VARIANT };
enum {
    SPAN_PIXELS = 112,      /* the most that share a table: whole blocks of either width */
    CACHED_FLOATS = 1 << 21 /* tensors up to this come from a cache, and prefetching slows them */
};

/* Consecutive output pixels, over a range of channels. */
typedef struct span {
    const float *const *table;
    int64_t segments, pitch; /* of the table */
    const float *weights;    /* [taps][weight_stride] */
    int64_t weight_stride;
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
    int64_t slices; /* of the channels */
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

#define DEFINE_SLIDER(kernel, stride, pixels)                                                      \
    static void slide_##kernel##_##stride##_##pixels(const span *s) {                              \
        slide(*s, kernel, stride, pixels);                                                         \
    }
#define LIST_SLIDER(kernel, stride, pixels)                                                        \
    {kernel, stride, pixels, slide_##kernel##_##stride##_##pixels},

IG_EACH_SLIDER(DEFINE_SLIDER)
static const slider sliders[] = {IG_EACH_SLIDER(LIST_SLIDER)};

static const slider *find_slider(int64_t kernel, int64_t stride, int64_t width) {
    for (const slider *s = sliders; s < sliders + IG_COUNT_OF(sliders); s++)
        if (s->kernel == kernel && s->stride == stride && s->pixels == ig_slid_pixels(width))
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

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_conv(tactic, node)) return false;
    const ig_tensor *w = node->in[1]->fact.constant;
    if (w->dim[1] != 1 || w->dim[0] != ig_attr_int(node, "group") || w->dim[0] == 1) return false;
    if (!tactic->variant[SLIDING_VARIANT]) return true;
    return w->dim[0] >= IG_LANES && ig_step_attr(node, "dilations", IG_WIDTH_AXIS) == 1 &&
           find_slider(w->dim[w->rank - 1], ig_step_attr(node, "strides", IG_WIDTH_AXIS), 1);
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_geometry g = ig_estimated_geometry(node);
    int64_t width = g.axis[IG_WIDTH_AXIS].output;
    double fmas = (double)ig_output_pixels(&g) * (double)ig_tap_count(&g) *
                  (double)ig_ceil_div(g.groups, IG_LANES);
    double waste = (double)ig_round_up(width, IG_SLID_PIXELS - 1) / (double)width;
    double cycles = fmas * (tactic->variant[SLIDING_VARIANT] ? 0.6 * waste : 1.1);
    return cycles * IG_CYCLE_SECONDS / threads;
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *w = node->in[1]->fact.constant;
    return (size_t)ig_packed_floats(ig_count_from(w, 2), w->dim[0]) * sizeof(float);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic, (void)node;
    int64_t channels = in[1]->dim[0], taps = ig_count_from(in[1], 2);
    const float *from = in[1]->data;
    float *to = packed;
    for (int64_t tap = 0; tap < taps; tap++, to += ig_round_up(channels, IG_LANES))
        for (int64_t c = 0; c < channels; c++) to[c] = from[c * taps + tap];
}

/* The entries that a segment needs for this many output pixels. */
static int64_t table_pitch(const depthwise *d, int64_t pixels) {
    const slider *s = d->slider;
    return s ? (ig_round_up(pixels, s->pixels) - 1) * s->stride + s->kernel : pixels;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    depthwise *d = launch->state = IG_NEW(arena, depthwise, 1);
    const ig_geometry *g = &d->geometry;
    d->geometry = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    d->gathered = *g;
    d->line_pixels = ig_output_pixels(g);
    if (launch->tactic->variant[SLIDING_VARIANT]) {
        const ig_slide *x = &g->axis[IG_WIDTH_AXIS];
        d->slider = find_slider(x->kernel, x->stride, x->output);
        d->line_pixels = x->output;
        d->gathered.axis[IG_WIDTH_AXIS] =
            (ig_slide){x->input, table_pitch(d, x->output), 1, 1, 1, x->pad};
    }
    d->fetches = d->slider && ig_count(launch->in[0]) + ig_count(launch->out[0]) > CACHED_FLOATS;
    d->lines = ig_output_pixels(g) / d->line_pixels;
    d->spans_per_line = ig_ceil_div(d->line_pixels, SPAN_PIXELS);
    /* As its neighbours do, a layer with more channels than pixels divides the channels. */
    d->slices = ig_output_pixels(g) < g->groups ? ig_min(launch->threads, g->groups / IG_PANEL) : 1;
    d->slices = ig_max(1, d->slices);
    int64_t pitch = table_pitch(d, ig_min(SPAN_PIXELS, d->line_pixels));
    d->patches = ig_prepare_patches(launch, arena, &d->gathered, pitch, launch->threads);
    d->epilogue = ig_prepare_epilogue(launch, arena);
}

static int64_t slice_start(const depthwise *d, int64_t slice) {
    int64_t channels = d->geometry.groups;
    return slice == d->slices ? channels : channels / IG_PANEL * slice / d->slices * IG_PANEL;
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

static void run_span(const ig_launch *launch, int64_t slice, int64_t line, int64_t x, int worker) {
    const depthwise *d = launch->state;
    const ig_epilogue *e = &d->epilogue;
    int64_t row = line * d->line_pixels + x, out_stride = ig_row_stride(launch->out[0]);
    span s = {
        .segments = ig_tap_count(&d->gathered),
        .weights = launch->packed,
        .weight_stride = ig_round_up(d->geometry.groups, IG_LANES),
        .bias = launch->in[2] ? launch->in[2]->data : NULL,
        .addend = ig_extra_at(&e->addend, row, 0),
        .addend_stride = e->addend.row_stride,
        .out = (float *)launch->out[0]->data + row * out_stride,
        .out_stride = out_stride,
        .pixels = ig_min(SPAN_PIXELS, d->line_pixels - x),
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
    ig_finish_output(launch, e, row, s.pixels, s.first_channel, s.end_channel - s.first_channel);
}

static void run_spans(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const depthwise *d = launch->state;
    for (int64_t i = first; i < end; i++) {
        int64_t line = i / d->spans_per_line;
        run_span(launch, line / d->lines, line % d->lines, i % d->spans_per_line * SPAN_PIXELS,
                 worker);
    }
}

static ig_status run(const ig_launch *launch) {
    const depthwise *d = launch->state;
    int64_t floats = ig_min(SPAN_PIXELS, d->line_pixels) * d->geometry.groups / d->slices;
    ig_parallel_ranges(launch->threads, d->slices * d->lines * d->spans_per_line,
                       floats * ig_tap_count(&d->geometry) / 2 + 1, run_spans, launch);
    return IG_OK;
}

#define DEPTHWISE(name_, sliding)                                                                  \
    IG_CONV_TACTIC(name_, "Conv"), IG_PACKS_WEIGHTS(packed_bytes, pack),                           \
        .variant = {(sliding)}, .fits = fits, .cost = cost, .prepare = prepare, .run = run

const ig_tactic IG_ISA(ig_depthwise_tactics)[] = {
    {DEPTHWISE("depthwise_sliding", true)},
    {DEPTHWISE("depthwise", false)},
    {0},
};
