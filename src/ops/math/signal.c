/* Signal processing: DFT, STFT, the windows and MelWeightMatrix. */
#include "graph/functions.h"
#include "ops/math/fft.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"

static ig_dim unique_bins(ig_dim length) {
    return ig_dim_add(ig_dim_div(length, ig_dim_of(2)), ig_dim_of(1));
}

/* The last axis of a signal holds a real, or the two parts of a complex number. */
static ig_status expect_parts(const ig_type *signal) {
    ig_dim parts = signal->dim[signal->rank - 1];
    if (ig_dim_is_const(parts) && parts.value != 1 && parts.value != 2)
        return IG_INVALID("the signal's last dimension is %lld, expected 1 or 2",
                          (long long)parts.value);
    return IG_OK;
}

static ig_complex sample_at(const double *signal, int64_t parts, int64_t i) {
    return (ig_complex){signal[i * parts], parts == 2 ? signal[2 * i + 1] : 0};
}

/* ---- DFT ---- */

static ig_status dft_length(const ig_shape_call *s, ig_dim given, bool to_real, ig_dim *length) {
    if (s->in[IG_DFT_LENGTH])
        return ig_read_single(s->in[IG_DFT_LENGTH], "input dft_length", 1, length);
    *length = to_real ? ig_dim_mul(ig_dim_sub(given, ig_dim_of(1)), ig_dim_of(2)) : given;
    if (ig_dim_at_most(*length, 0))
        return IG_INVALID("a signal of %s samples is too short to transform",
                          ig_dim_text(s->arena, given));
    return IG_OK;
}

static ig_status dft_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(s->in[0], "the signal", 2, IG_MAX_RANK));
    IG_TRY(expect_parts(&s->in[0]->type));
    IG_TRY(ig_shape_like_input(s));
    ig_type *type = &s->out[0].type;
    bool inverse = ig_attr_int(s->node, "inverse"), onesided = ig_attr_int(s->node, "onesided");
    int last = type->rank - 1, axis;
    if (onesided && !inverse && ig_dim_is(type->dim[last], 2))
        return IG_INVALID("the signal is complex, but a one-sided transform needs a real one");
    type->dim[last] = ig_dim_of(onesided && inverse ? 1 : 2);

    ig_dim given_axis = ig_dim_of(IG_DEFAULT_DFT_AXIS), length;
    if (s->in[IG_DFT_AXIS])
        IG_TRY(ig_read_single(s->in[IG_DFT_AXIS], "input axis", INT64_MIN, &given_axis));
    if (!ig_dim_is_const(given_axis)) {
        for (int i = 0; i < last; i++) type->dim[i] = IG_DIM_UNKNOWN;
        return IG_OK;
    }
    IG_TRY(ig_resolve_axis(given_axis.value, type->rank, &axis));
    if (axis == last) return IG_INVALID("the axis is the last, which holds the parts of a number");
    IG_TRY(dft_length(s, type->dim[axis], onesided && inverse, &length));
    type->dim[axis] = onesided && !inverse ? unique_bins(length) : length;
    return IG_OK;
}

/* Completes the spectrum of a real signal from its first half. */
static void mirror_spectrum(const ig_fft *fft) {
    for (int64_t k = fft->length / 2 + 1; k < fft->length; k++) {
        ig_complex twin = fft->values[fft->length - k];
        fft->values[k] = (ig_complex){twin.re, -twin.im};
    }
}

/* The inverse is the conjugate of the forward transform of the conjugate, scaled. */
static void run_inverse(const ig_fft *fft) {
    double length = (double)fft->length;
    for (int64_t k = 0; k < fft->length; k++) fft->values[k].im = -fft->values[k].im;
    ig_run_fft(fft);
    for (int64_t k = 0; k < fft->length; k++)
        fft->values[k] = (ig_complex){fft->values[k].re / length, -fft->values[k].im / length};
}

static void write_samples(ig_stream *out, const ig_complex *values, int64_t count) {
    int64_t parts = out->tensor.dim[out->tensor.rank - 1];
    for (int64_t k = 0; k < count; k++)
        ig_write_reals(out, (double[]){values[k].re, values[k].im}, parts);
}

static ig_status dft_reference(const ig_call *c) {
    const ig_tensor *x = c->in[0], *y = c->out[0];
    if (ig_count(y) == 0) return IG_OK;
    bool inverse = ig_attr_int(c->node, "inverse"), onesided = ig_attr_int(c->node, "onesided");
    int last = x->rank - 1;
    int axis = ig_axis(c->in[IG_DFT_AXIS] ? ig_get_int(c->in[IG_DFT_AXIS], 0) : IG_DEFAULT_DFT_AXIS,
                       x->rank);
    int64_t given = x->dim[axis], parts = x->dim[last], length = inverse ? y->dim[axis] : given;
    if (c->in[IG_DFT_LENGTH]) length = ig_get_int(c->in[IG_DFT_LENGTH], 0);

    ig_fft fft = ig_plan_fft(c->scratch, length);
    double *line = IG_NEW(c->scratch, double, given *parts);
    uint32_t axes = 1u << axis | 1u << last;
    ig_stream in = ig_line_stream(x, axes), out = ig_line_stream(y, axes);
    for (int64_t lines = ig_line_length(y, ~axes); lines > 0; lines--) {
        ig_read_reals(&in, line, given * parts);
        for (int64_t k = 0; k < length; k++)
            fft.values[k] = k < given ? sample_at(line, parts, k) : (ig_complex){0, 0};
        if (inverse && onesided) mirror_spectrum(&fft);
        if (inverse)
            run_inverse(&fft);
        else
            ig_run_fft(&fft);
        write_samples(&out, fft.values, y->dim[axis]);
    }
    return IG_OK;
}

/* ---- STFT ---- */

static ig_status frame_length(const ig_shape_call *s, ig_dim *length) {
    const ig_fact *window = s->in[IG_STFT_WINDOW];
    if (window) IG_TRY(ig_expect_rank(window, "input window", 1, 1));
    ig_dim samples = s->in[0]->type.dim[1];
    *length = window ? window->type.dim[0] : samples;
    if (s->in[IG_STFT_LENGTH]) {
        IG_TRY(ig_read_single(s->in[IG_STFT_LENGTH], "input frame_length", 1, length));
        if (window)
            IG_TRY(ig_expect_dim(length, window->type.dim[0], "frame_length and the window"));
    }
    if (ig_dim_is(*length, 0) || ig_dim_at_most(ig_dim_sub(samples, *length), -1))
        return IG_INVALID("a frame has %s samples, expected from 1 to the signal's %s",
                          ig_dim_text(s->arena, *length), ig_dim_text(s->arena, samples));
    return IG_OK;
}

static ig_status stft_shape(const ig_shape_call *s) {
    const ig_type *signal = &s->in[0]->type;
    /* PyTorch's exporter leaves out the last axis of a real signal. */
    IG_TRY(ig_expect_rank(s->in[0], "the signal", 2, 3));
    if (signal->rank == 3) IG_TRY(expect_parts(signal));
    ig_dim step, length;
    IG_TRY(ig_read_single(s->in[IG_STFT_STEP], "input frame_step", 1, &step));
    IG_TRY(frame_length(s, &length));
    ig_dim frames = ig_dim_add(ig_dim_div(ig_dim_sub(signal->dim[1], length), step), ig_dim_of(1));
    ig_dim bins = ig_attr_int(s->node, "onesided") ? unique_bins(length) : length;
    s->out[0].type =
        ig_tensor_type(signal->dtype, 4, (ig_dim[]){signal->dim[0], frames, bins, ig_dim_of(2)});
    return IG_OK;
}

static ig_status stft_reference(const ig_call *c) {
    const ig_tensor *x = c->in[0], *y = c->out[0];
    if (ig_count(y) == 0) return IG_OK;
    int64_t step = ig_get_int(c->in[IG_STFT_STEP], 0), parts = ig_count_from(x, 2);
    int64_t length = c->in[IG_STFT_WINDOW] ? c->in[IG_STFT_WINDOW]->dim[0] : x->dim[1];
    if (c->in[IG_STFT_LENGTH]) length = ig_get_int(c->in[IG_STFT_LENGTH], 0);
    const double *signal = ig_all_reals(c->scratch, x);
    const double *window =
        c->in[IG_STFT_WINDOW] ? ig_all_reals(c->scratch, c->in[IG_STFT_WINDOW]) : NULL;
    ig_fft fft = ig_plan_fft(c->scratch, length);
    ig_stream out = ig_flat_stream(y);
    for (int64_t batch = 0; batch < y->dim[0]; batch++) {
        for (int64_t frame = 0; frame < y->dim[1]; frame++) {
            for (int64_t k = 0; k < length; k++) {
                ig_complex sample = sample_at(signal, parts, batch * x->dim[1] + frame * step + k);
                double weight = window ? window[k] : 1;
                fft.values[k] = (ig_complex){sample.re * weight, sample.im * weight};
            }
            ig_run_fft(&fft);
            write_samples(&out, fft.values, y->dim[2]);
        }
    }
    return IG_OK;
}

/* ---- Windows ---- */

enum { BLACKMAN, HAMMING, HANN };

static ig_status generated_shape(const ig_shape_call *s, int rank, const ig_dim *dims) {
    s->out[0].type = ig_tensor_type(IG_FLOAT32, rank, dims);
    return ig_dtype_attribute(s->node, "output_datatype", IG_NUMBERS, IG_FLOAT32,
                              &s->out[0].type.dtype);
}

static ig_status window_shape(const ig_shape_call *s) {
    ig_dim size;
    IG_TRY(ig_read_single(s->in[0], "input size", 0, &size));
    return generated_shape(s, 1, &size);
}

static ig_status window_reference(const ig_call *c) {
    const double terms[][3] = {
        [BLACKMAN] = {0.42, 0.5, 0.08},
        [HAMMING] = {ig_attr_float(c->node, "alpha"), ig_attr_float(c->node, "beta"), 0},
        [HANN] = {0.5, 0.5, 0},
    };
    const double *term = terms[c->node->op->variant];
    int64_t size = c->out[0]->dim[0], period = ig_attr_int(c->node, "periodic") ? size : size - 1;
    for (int64_t i = 0; i < size; i++) {
        /* A symmetric window of one sample is its own peak. */
        double angle = period ? 2 * IG_PI * (double)i / (double)period : IG_PI;
        ig_put(c->out[0], i, term[0] + term[2] * cos(2 * angle) - term[1] * cos(angle));
    }
    return IG_OK;
}

/* ---- MelWeightMatrix ---- */

enum { MEL_BANDS, MEL_DFT_LENGTH, MEL_SAMPLE_RATE, MEL_LOWER_EDGE, MEL_UPPER_EDGE };

static ig_status mel_shape(const ig_shape_call *s) {
    ig_dim bands, length;
    IG_TRY(ig_read_single(s->in[MEL_BANDS], "input num_mel_bins", 0, &bands));
    IG_TRY(ig_read_single(s->in[MEL_DFT_LENGTH], "input dft_length", 1, &length));
    IG_TRY(ig_expect_single(s->in[MEL_SAMPLE_RATE], "input sample_rate"));
    IG_TRY(ig_expect_single(s->in[MEL_LOWER_EDGE], "input lower_edge_hertz"));
    IG_TRY(ig_expect_single(s->in[MEL_UPPER_EDGE], "input upper_edge_hertz"));
    return generated_shape(s, 2, (ig_dim[]){unique_bins(length), bands});
}

/* The bin of corner `index` of the triangles, which are evenly spaced in log(1 + hertz / 700). */
static double mel_corner(const ig_call *c, int64_t index) {
    double low = log1p(ig_get(c->in[MEL_LOWER_EDGE], 0) / 700);
    double high = log1p(ig_get(c->in[MEL_UPPER_EDGE], 0) / 700);
    double hertz =
        700 * expm1(low + (high - low) * (double)index / (double)(c->out[0]->dim[1] + 2));
    return floor((ig_get(c->in[MEL_DFT_LENGTH], 0) + 1) * hertz /
                 ig_get(c->in[MEL_SAMPLE_RATE], 0));
}

static ig_status mel_reference(const ig_call *c) {
    int64_t bins = c->out[0]->dim[0], bands = c->out[0]->dim[1];
    for (int64_t band = 0; band < bands; band++) {
        double left = mel_corner(c, band), peak = mel_corner(c, band + 1),
               right = mel_corner(c, band + 2);
        if (!(left >= 0 && left <= right && right <= (double)bins))
            return IG_INVALID("band %lld spans bins %g to %g, expected a rising range within %lld",
                              (long long)band, left, right, (long long)bins);
        for (int64_t bin = 0; bin < bins; bin++) {
            double at = (double)bin, weight = at == peak;
            if (at > left && at < peak) weight = (at - left) / (peak - left);
            if (at > peak && at < right) weight = (right - at) / (right - peak);
            ig_put(c->out[0], bin * bands + band, weight);
        }
    }
    return IG_OK;
}

#define WINDOW_ATTRS IG_INT("output_datatype", IG_FLOAT32), IG_INT("periodic", 1)
#define WINDOW_ROW(name_, which)                                                                   \
    .name = (name_), .since = 17, .inputs = "i", .variant = (which), .value_inputs = IG_INPUT(0),  \
    .shape = window_shape, .reference = window_reference

const ig_op ig_signal_ops[] = {
    {.name = "DFT",
     .since = 17,
     .inputs = "f i? l?",
     .attrs = IG_ATTRS(IG_INT("inverse", 0), IG_INT("onesided", 0)),
     .value_inputs = IG_INPUT(IG_DFT_LENGTH) | IG_INPUT(IG_DFT_AXIS),
     .shape = dft_shape,
     .reference = dft_reference},
    {.name = "STFT",
     .since = 17,
     .inputs = "T i T? i?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("onesided", 1)),
     .value_inputs = IG_INPUT(IG_STFT_STEP) | IG_INPUT(IG_STFT_LENGTH),
     .shape = stft_shape,
     .reference = stft_reference},
    {WINDOW_ROW("BlackmanWindow", BLACKMAN), .attrs = IG_ATTRS(WINDOW_ATTRS)},
    {WINDOW_ROW("HammingWindow", HAMMING),
     .attrs = IG_ATTRS(WINDOW_ATTRS, IG_FLOAT("alpha", 0.54f), IG_FLOAT("beta", 0.46f))},
    {WINDOW_ROW("HannWindow", HANN), .attrs = IG_ATTRS(WINDOW_ATTRS)},
    {.name = "MelWeightMatrix",
     .since = 17,
     .inputs = "i i i f f",
     .attrs = IG_ATTRS(IG_INT("output_datatype", IG_FLOAT32)),
     .value_inputs = IG_INPUT(MEL_BANDS) | IG_INPUT(MEL_DFT_LENGTH),
     .shape = mel_shape,
     .reference = mel_reference},
    {0},
};
