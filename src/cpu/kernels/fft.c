/* Stockham's self-sorting transform, decimated in frequency, with one pass for each factor. */
#include "cpu/kernels/fft.h"

/* A pass costs as much as its radix, so beyond this Bluestein's convolution is quicker. */
enum { LARGEST_RADIX = 61 };

/* From [groups][radix][span] to [radix][groups][span]. */
typedef struct pass {
    const ig_lane_fft *fft;
    int64_t radix, groups, span;
} pass;

IG_INLINE ig_samples sum(ig_samples a, ig_samples b) {
    return (ig_samples){a.re + b.re, a.im + b.im};
}

IG_INLINE ig_samples difference(ig_samples a, ig_samples b) {
    return (ig_samples){a.re - b.re, a.im - b.im};
}

IG_INLINE ig_samples scaled(ig_samples a, double factor) {
    return (ig_samples){a.re * (float)factor, a.im * (float)factor};
}

IG_INLINE ig_samples times_i(ig_samples a) {
    return (ig_samples){-a.im, a.re};
}

IG_INLINE ig_samples product(ig_samples a, ig_complex b) {
    return sum(scaled(a, b.re), times_i(scaled(a, b.im)));
}

IG_INLINE ig_samples conjugate(ig_samples a) {
    return (ig_samples){a.re, -a.im};
}

static void butterfly_of_4(const ig_samples *in, int64_t stride, ig_samples *out) {
    ig_samples even = sum(in[0], in[2 * stride]), odd = sum(in[stride], in[3 * stride]);
    ig_samples even_rest = difference(in[0], in[2 * stride]);
    ig_samples odd_rest = times_i(difference(in[stride], in[3 * stride]));
    out[0] = sum(even, odd);
    out[1] = difference(even_rest, odd_rest);
    out[2] = difference(even, odd);
    out[3] = sum(even_rest, odd_rest);
}

/* Samples j and radix - j meet the same cosines and opposite sines, which halves the work. */
static void odd_butterfly(const pass *p, const ig_samples *in, ig_samples *out) {
    ig_samples sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1];
    int64_t half = p->radix / 2, root_stride = p->groups * p->span;
    out[0] = in[0];
    for (int64_t j = 1; j <= half; j++) {
        sums[j] = sum(in[j * p->span], in[(p->radix - j) * p->span]);
        differences[j] = difference(in[j * p->span], in[(p->radix - j) * p->span]);
        out[0] = sum(out[0], sums[j]);
    }
    for (int64_t k = 1; k <= half; k++) {
        ig_samples cosines = in[0], sines = {ig_zero(), ig_zero()};
        for (int64_t j = 1, turn = k; j <= half; j++, turn += k) {
            if (turn >= p->radix) turn -= p->radix;
            cosines = sum(cosines, scaled(sums[j], p->fft->roots[turn * root_stride].re));
            sines = sum(sines, scaled(differences[j], p->fft->roots[turn * root_stride].im));
        }
        out[k] = sum(cosines, times_i(sines));
        out[p->radix - k] = difference(cosines, times_i(sines));
    }
}

static void butterfly(const pass *p, const ig_samples *in, ig_samples *out) {
    if (p->radix == 4) {
        butterfly_of_4(in, p->span, out);
    } else if (p->radix == 2) {
        out[0] = sum(in[0], in[p->span]);
        out[1] = difference(in[0], in[p->span]);
    } else {
        odd_butterfly(p, in, out);
    }
}

static void run_pass(const pass *p, const ig_samples *from, ig_samples *to) {
    ig_samples wings[LARGEST_RADIX];
    for (int64_t group = 0; group < p->groups; group++) {
        for (int64_t i = 0; i < p->span; i++) {
            butterfly(p, from + group * p->radix * p->span + i, wings);
            for (int64_t k = 0; k < p->radix; k++)
                to[(k * p->groups + group) * p->span + i] =
                    i && k ? product(wings[k], p->fft->roots[i * k * p->groups]) : wings[k];
        }
    }
}

/* 0 if `count` has no factor that is small enough. */
static int64_t next_radix(int64_t count) {
    if (count % 4 == 0) return 4;
    for (int64_t radix = 2; radix <= LARGEST_RADIX; radix++)
        if (count % radix == 0) return radix;
    return 0;
}

/* Passes to and fro between `values` and `spare`, and returns the one that holds the result. */
static ig_samples *transform(const ig_lane_fft *fft, ig_samples *values, ig_samples *spare) {
    for (pass p = {fft, .groups = 1, .span = fft->size}; p.span > 1; p.groups *= p.radix) {
        p.radix = next_radix(p.span);
        p.span /= p.radix;
        run_pass(&p, values, spare);
        ig_samples *read = values;
        values = spare;
        spare = read;
    }
    return values;
}

ig_lane_fft ig_plan_lane_fft(ig_arena *arena, int64_t length) {
    ig_lane_fft fft = {.length = length, .size = length};
    int64_t rest = length;
    for (int64_t radix = next_radix(rest); radix; radix = next_radix(rest)) rest /= radix;
    if (rest > 1) {
        ig_fft plain = ig_plan_fft(arena, length);
        fft = (ig_lane_fft){length, plain.size, .chirp = plain.chirp, .filter = plain.filter};
    }
    fft.roots = ig_roots_of_unity(arena, fft.size, fft.size);
    return fft;
}

ig_samples *ig_run_lane_fft(const ig_lane_fft *fft, ig_samples *work) {
    ig_samples *spare = work + fft->size;
    if (!fft->chirp) return transform(fft, work, spare);
    for (int64_t k = 0; k < fft->size; k++)
        work[k] = k < fft->length ? product(work[k], fft->chirp[k]) : (ig_samples){{0}, {0}};
    const ig_samples *spectrum = transform(fft, work, spare);
    for (int64_t k = 0; k < fft->size; k++)
        work[k] = conjugate(product(spectrum[k], fft->filter[k]));
    const ig_samples *convolved = transform(fft, work, spare);
    for (int64_t k = 0; k < fft->length; k++)
        work[k] = product(conjugate(convolved[k]), fft->chirp[k]);
    return work;
}
