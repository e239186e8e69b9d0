/* Depthwise QConv. Its sums are short enough to be exact in float32, whose multiply-add is the
 * quickest way to multiply each lane by a weight of its own.
 *
 * A task converts the input rows of one strip of the image, for one vector of codes' worth of
 * channels, into a ring of padded rows that stays in L1. */
#include "cpu/kernels/int8/layer.h"

enum {
    CHANNELS = IG_BYTE_LANES, /* at a time */
    PIXELS = 8,               /* whose sums are in registers */
    STRIP = 32,               /* output pixels across */
    SUM_PIXELS = 64,          /* finished at a time, if the strip is the whole width */
    BAND_BYTES = 131072,      /* of input, which stays in L2 from one set of channels to the next */
    FEWEST_BAND_ROWS = 8,
    MOST_TAPS = 256, /* times 255 times 255 is below 2^24 */
    MOST_STEP = 64,  /* strides and dilations widen the ring */
    THREAD_CYCLES = 4000
};

/* A task is a set of channels of a band of rows of an image. */
typedef struct depthwise {
    ig_geometry geometry;
    ig_qlayer layer;
    int64_t bands, channel_sets, ring_pixels;
    int threads;
    ig_workspace ring, sums;
} depthwise;

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    if (!ig_fits_qlayer(node)) return false;
    const ig_tensor *w = node->in[1]->fact.constant;
    return w->rank <= 4 && w->dim[1] == 1 && w->dim[0] == ig_attr_int(node, "group") &&
           ig_count_from(w, 2) <= MOST_TAPS &&
           ig_step_attr(node, "strides", IG_WIDTH_AXIS) <= MOST_STEP &&
           ig_step_attr(node, "dilations", IG_WIDTH_AXIS) <= MOST_STEP;
}

static double cycles_of(const ig_geometry *g) {
    double vectors = (double)ig_output_pixels(g) * (double)ig_ceil_div(g->groups, IG_LANES);
    return vectors * (0.6 * (double)ig_tap_count(g) + 2 + IG_FINISH_CYCLES);
}

static int threads_for(const ig_geometry *g, int threads) {
    return (int)fmax(1, fmin(threads, cycles_of(g) / THREAD_CYCLES));
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    (void)tactic;
    ig_geometry g = ig_estimated_geometry(node);
    return cycles_of(&g) / threads_for(&g, threads) * IG_CYCLE_SECONDS;
}

/* Floats, [channel sets][taps][CHANNELS]. */
static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *w = node->in[1]->fact.constant;
    return (size_t)(ig_round_up(w->dim[0], CHANNELS) * ig_count_from(w, 2)) * sizeof(float);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic;
    const int64_t *zero_points = ig_get_layer_coding(node).w_zero_points;
    const int8_t *from = in[1]->data;
    int64_t taps = ig_count_from(in[1], 2);
    for (int64_t c = 0; c < in[1]->dim[0]; c++) {
        float *to = (float *)packed + c / CHANNELS * taps * CHANNELS + c % CHANNELS;
        for (int64_t tap = 0; tap < taps; tap++)
            to[tap * CHANNELS] = (float)(*from++ - (zero_points ? (int8_t)zero_points[c] : 0));
    }
}

/* The input pixels that `count` outputs span, if they are computed PIXELS at a time. */
static int64_t pixels_under(const ig_slide *x, int64_t count) {
    return (ig_round_up(count, PIXELS) - 1) * x->stride + (x->kernel - 1) * x->dilation + 1;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    depthwise *d = launch->state = IG_NEW(arena, depthwise, 1);
    ig_geometry *g = &d->geometry;
    *g = ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]);
    g->pixel_stride = ig_code_stride(launch);
    const ig_slide *y = &g->axis[IG_HEIGHT_AXIS], *x = &g->axis[IG_WIDTH_AXIS];
    d->layer = ig_prepare_qlayer(launch, arena);
    d->threads = threads_for(g, launch->threads);
    d->channel_sets = ig_ceil_div(g->groups, CHANNELS);
    int64_t bands = ig_ceil_div(y->input * x->input * g->groups, BAND_BYTES);
    bands = ig_max(1, ig_min(bands, y->output / FEWEST_BAND_ROWS));
    /* Threads share out rows when the layers around do, so that each reads what it wrote. */
    bool by_rows =
        ig_output_pixels(g) / d->threads >= IG_WORTHWHILE_ROWS || d->channel_sets < d->threads;
    if (g->images == 1 && by_rows) bands = ig_round_up(bands, d->threads);
    d->bands = ig_min(y->output, bands);
    d->ring_pixels = pixels_under(x, ig_min(STRIP, x->output));
    const int64_t pixel_bytes = CHANNELS * sizeof(float);
    d->ring = ig_reserve_workspace(launch, d->threads, y->kernel * d->ring_pixels * pixel_bytes);
    d->sums = ig_reserve_workspace(launch, d->threads, (SUM_PIXELS + PIXELS) * pixel_bytes);
}

/* Output pixels `first` to `first + count` of each row, for one set of channels. */
typedef struct strip {
    const depthwise *d;
    const ig_qrun *run;
    int64_t image, channel, channels, first, count;
    const float *weights;
    float *ring;
    /* For each row of the kernel: its floats, and the input row that they hold. */
    float *lines[MOST_TAPS];
    int64_t held[MOST_TAPS];
} strip;

IG_INLINE void convert_pixels(float *to, const uint8_t *from, int64_t stride, int64_t count,
                              const int64_t channels, float zero_point) {
    for (int64_t i = 0; i < count; i++)
        IG_EACH (j, IG_QUAD)
            ig_store(to + i * CHANNELS + j * IG_LANES,
                     ig_load_codes(from + i * stride, j, channels) - zero_point);
}

static void clear_pixels(float *to, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        IG_EACH (j, IG_QUAD) ig_store(ig_opaque(to + i * CHANNELS + j * IG_LANES), ig_zero());
}

static void convert_line(const strip *s, float *line, int64_t row) {
    const ig_geometry *g = &s->d->geometry;
    const ig_slide *y = &g->axis[IG_HEIGHT_AXIS], *x = &g->axis[IG_WIDTH_AXIS];
    int64_t start = s->first * x->stride - x->pad, pixels = pixels_under(x, s->count);
    int64_t first = ig_max(0, -start), end = ig_min(pixels, x->input - start);
    if (row < 0 || row >= y->input || first >= end) {
        clear_pixels(line, pixels);
        return;
    }
    int64_t pixel = (s->image * y->input + row) * x->input + start + first;
    const uint8_t *from = s->run->codes + pixel * g->pixel_stride + s->channel;
    float *to = line + first * CHANNELS, zero_point = (float)s->run->codings->zero_point;
    clear_pixels(line, first);
    if (s->channels == CHANNELS)
        convert_pixels(to, from, g->pixel_stride, end - first, CHANNELS, zero_point);
    else
        convert_pixels(to, from, g->pixel_stride, end - first, s->channels, zero_point);
    clear_pixels(line + end * CHANNELS, pixels - end);
}

/* Makes `lines` those under an output row, keeping the ones that the row before had too. */
static void slide_down(strip *s, int64_t output_row) {
    const ig_slide *y = &s->d->geometry.axis[IG_HEIGHT_AXIS];
    for (int64_t k = 0; k < y->kernel; k++) {
        int64_t row = output_row * y->stride + k * y->dilation - y->pad, found = k;
        while (found < y->kernel && s->held[found] != row) found++;
        if (found == y->kernel) {
            convert_line(s, s->lines[k], row);
        } else {
            float *line = s->lines[found];
            s->lines[found] = s->lines[k];
            s->held[found] = s->held[k];
            s->lines[k] = line;
        }
        s->held[k] = row;
    }
}

/* One vector of channels of PIXELS pixels, whose input starts `at` floats into each line. */
IG_INLINE void convolve_pixels(const strip *s, const float *weights, int64_t at, int64_t height,
                               const int64_t stride, const int64_t width, const int64_t dilation,
                               float *out) {
    ig_vec sums[PIXELS];
    IG_EACH (i, PIXELS) sums[i] = ig_zero();
    for (int64_t ky = 0; ky < height; ky++) {
        const float *line = ig_opaque(s->lines[ky] + at);
#pragma GCC unroll 3
        for (int64_t kx = 0; kx < width; kx++, weights += CHANNELS) {
            ig_vec w = ig_load(weights);
            IG_EACH (i, PIXELS)
                sums[i] = ig_accumulate(sums[i],
                                        ig_load(line + (i * stride + kx * dilation) * CHANNELS), w);
        }
    }
    IG_EACH (i, PIXELS) ig_store(out + i * CHANNELS, sums[i]);
}

IG_INLINE void convolve_row_by(const strip *s, const int64_t stride, const int64_t width,
                               const int64_t dilation, float *sums) {
    const int64_t height = s->d->geometry.axis[IG_HEIGHT_AXIS].kernel, channels = s->channels;
    for (int64_t i = 0, count = s->count; i < count; i += PIXELS)
        for (int64_t c = 0; c < channels; c += IG_LANES)
            convolve_pixels(s, s->weights + c, i * stride * CHANNELS + c, height, stride, width,
                            dilation, sums + i * CHANNELS + c);
}

/* Writes up to PIXELS past the row's end. */
static void convolve_row(const strip *s, float *sums) {
    const ig_slide *x = &s->d->geometry.axis[IG_WIDTH_AXIS];
    bool common = x->kernel == 3 && x->dilation == 1;
    if (common && x->stride == 1)
        convolve_row_by(s, 1, 3, 1, sums);
    else if (common && x->stride == 2)
        convolve_row_by(s, 2, 3, 1, sums);
    else
        convolve_row_by(s, x->stride, x->kernel, x->dilation, sums);
}

static void run_strip(strip *s, int64_t first_row, int64_t end_row, float *sums) {
    const ig_slide *y = &s->d->geometry.axis[IG_HEIGHT_AXIS];
    const int64_t width = s->d->geometry.axis[IG_WIDTH_AXIS].output;
    for (int64_t k = 0; k < y->kernel; k++) {
        s->lines[k] = s->ring + k * s->d->ring_pixels * CHANNELS;
        s->held[k] = INT64_MIN;
    }
    ig_sum_block block = {sums, true, CHANNELS, .column = s->channel, .columns = s->channels};
    for (int64_t row = first_row; row < end_row; row++) {
        if (!block.rows) block.row = (s->image * y->output + row) * width + s->first;
        slide_down(s, row);
        convolve_row(s, sums + block.rows * CHANNELS);
        block.rows += s->count;
        if (s->count == width && block.rows + width <= SUM_PIXELS && row + 1 < end_row) continue;
        ig_finish_sums(s->run, &block);
        block.rows = 0;
    }
}

static void run_task(void *argument, int64_t task, int worker) {
    const ig_qrun *run = argument;
    const ig_launch *launch = run->job.launch;
    const depthwise *d = launch->state;
    const ig_geometry *g = &d->geometry;
    const int64_t height = g->axis[IG_HEIGHT_AXIS].output, width = g->axis[IG_WIDTH_AXIS].output;
    int64_t band = task / d->channel_sets % d->bands;
    strip s; /* too large to clear */
    s.d = d;
    s.run = run;
    s.image = task / d->channel_sets / d->bands;
    s.channel = task % d->channel_sets * CHANNELS;
    s.channels = ig_min(CHANNELS, g->groups - s.channel);
    s.weights = (const float *)launch->packed + s.channel * ig_tap_count(g);
    s.ring = ig_workspace_of(launch, d->ring, worker);
    for (s.first = 0; s.first < width; s.first += STRIP) {
        s.count = ig_min(STRIP, width - s.first);
        run_strip(&s, ig_part_start(height, d->bands, band),
                  ig_part_start(height, d->bands, band + 1),
                  ig_workspace_of(launch, d->sums, worker));
    }
}

static ig_status run(const ig_launch *launch) {
    const depthwise *d = launch->state;
    ig_run_qlayer(launch, &d->layer, d->threads, d->geometry.images * d->bands * d->channel_sets,
                  run_task);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_int8_depthwise_tactics)[] = {
    {IG_QLAYER_TACTIC("int8_depthwise", "QConv")},
    {0},
};
