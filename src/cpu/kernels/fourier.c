/* DFT and STFT: each lane of a vector transforms one line or frame. */
#include "cpu/kernels/fft.h"
#include "cpu/kernels/fits.h"
#include "cpu/loops.h"

/* Where the lines lie in a tensor, in floats. A sample has one part or, if complex, two. */
typedef struct lines {
    int64_t outer_stride, inner_stride, sample_stride;
    int64_t samples, parts;
} lines;

typedef struct fourier {
    ig_lane_fft fft;
    int64_t count, inner; /* the lines are [count / inner][inner] */
    lines in, out;
    bool inverse, half_spectrum_in, windowed;
} fourier;

static bool fits_fourier(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32));
}

static void plan(ig_launch *launch, ig_arena *arena, fourier f, int64_t length) {
    f.fft = ig_plan_lane_fft(arena, length);
    launch->state = ig_duplicate(arena, &f, sizeof f);
    launch->scratch_bytes = (size_t)(2 * f.fft.size * launch->threads) * sizeof(ig_samples);
}

static lines lines_along(const ig_tensor *t, int axis) {
    int64_t parts = t->dim[t->rank - 1];
    return (lines){ig_count_from(t, axis), parts, ig_count_from(t, axis + 1), t->dim[axis], parts};
}

static void prepare_dft(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0], *y = launch->out[0];
    const ig_tensor *length = launch->in[IG_DFT_LENGTH], *given_axis = launch->in[IG_DFT_AXIS];
    int axis = ig_axis(given_axis ? ig_get_int(given_axis, 0) : IG_DEFAULT_DFT_AXIS, x->rank);
    fourier f = {.inner = ig_count_between(x, axis + 1, x->rank - 1),
                 .in = lines_along(x, axis),
                 .out = lines_along(y, axis),
                 .inverse = ig_attr_int(launch->node, "inverse")};
    f.count = ig_count_between(x, 0, axis) * f.inner;
    f.half_spectrum_in = f.inverse && ig_attr_int(launch->node, "onesided");
    plan(launch, arena, f, length ? ig_get_int(length, 0) : (f.inverse ? y : x)->dim[axis]);
}

static void prepare_stft(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0], *y = launch->out[0];
    const ig_tensor *window = launch->in[IG_STFT_WINDOW], *given = launch->in[IG_STFT_LENGTH];
    int64_t length = given ? ig_get_int(given, 0) : window ? window->dim[0] : x->dim[1];
    int64_t parts = ig_count_from(x, 2);
    int64_t step = ig_min(ig_get_int(launch->in[IG_STFT_STEP], 0), x->dim[1]);
    fourier f = {.count = y->dim[0] * y->dim[1],
                 .inner = y->dim[1],
                 .in = {ig_count_from(x, 1), step * parts, parts, length, parts},
                 .out = {ig_count_from(y, 1), ig_count_from(y, 2), 2, y->dim[2], 2},
                 .windowed = window != NULL};
    plan(launch, arena, f, length);
}

static int64_t line_start(const fourier *f, const lines *layout, int64_t line) {
    return line / f->inner * layout->outer_stride + line % f->inner * layout->inner_stride;
}

/* An inverse is the conjugate of the forward transform of the conjugate. */
static void read_lines(const ig_launch *launch, int64_t first, int lanes, ig_samples *to) {
    const fourier *f = launch->state;
    int64_t length = f->fft.length, given = ig_min(f->in.samples, length);
    for (int64_t k = 0; k < length; k++) to[k] = (ig_samples){ig_zero(), ig_zero()};
    for (int lane = 0; lane < lanes; lane++) {
        const float *from =
            (const float *)launch->in[0]->data + line_start(f, &f->in, first + lane);
        for (int64_t k = 0; k < given; k++, from += f->in.sample_stride) {
            to[k].re[lane] = from[0];
            if (f->in.parts == 2) to[k].im[lane] = f->inverse ? -from[1] : from[1];
        }
    }
    for (int64_t k = 0; f->windowed && k < length; k++) {
        float weight = ((const float *)launch->in[IG_STFT_WINDOW]->data)[k];
        to[k] = (ig_samples){to[k].re * weight, to[k].im * weight};
    }
    for (int64_t k = length / 2 + 1; f->half_spectrum_in && k < length; k++)
        to[k] = (ig_samples){to[length - k].re, -to[length - k].im};
}

static void finish_spectrum(const fourier *f, ig_samples *values) {
    int64_t length = f->fft.length;
    /* These bins of a real signal are real, and rounding must not give them a phase. */
    if (f->in.parts == 1 && !f->half_spectrum_in)
        values[0].im = values[length % 2 ? 0 : length / 2].im = ig_zero();
    float scale = 1 / (float)length;
    for (int64_t k = 0; f->inverse && k < length; k++)
        values[k] = (ig_samples){values[k].re * scale, values[k].im * -scale};
}

static void write_lines(const ig_launch *launch, int64_t first, int lanes, const ig_samples *from) {
    const fourier *f = launch->state;
    for (int lane = 0; lane < lanes; lane++) {
        float *to = (float *)launch->out[0]->data + line_start(f, &f->out, first + lane);
        for (int64_t k = 0; k < f->out.samples; k++, to += f->out.sample_stride) {
            to[0] = from[k].re[lane];
            if (f->out.parts == 2) to[1] = from[k].im[lane];
        }
    }
}

static void transform_lines(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const fourier *f = launch->state;
    ig_samples *work = (ig_samples *)launch->scratch + 2 * f->fft.size * worker;
    for (int64_t line = first * IG_LANES; line < end * IG_LANES; line += IG_LANES) {
        int lanes = (int)ig_min(IG_LANES, f->count - line);
        read_lines(launch, line, lanes, work);
        ig_samples *result = ig_run_lane_fft(&f->fft, work);
        finish_spectrum(f, result);
        write_lines(launch, line, lanes, result);
    }
}

static ig_status run_fourier(const ig_launch *launch) {
    enum { COST_OF_SAMPLE = 16 * IG_LANES };
    const fourier *f = launch->state;
    ig_parallel_ranges(launch->threads, ig_ceil_div(f->count, IG_LANES),
                       COST_OF_SAMPLE * f->fft.size, transform_lines, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_fourier_tactics)[] = {
    {.name = "dft", .op = "DFT", .fits = fits_fourier, .prepare = prepare_dft, .run = run_fourier},
    {.name = "stft",
     .op = "STFT",
     .fits = fits_fourier,
     .prepare = prepare_stft,
     .run = run_fourier},
    {0},
};
