/* Radix-2 transforms, and Bluestein's convolution for the other lengths. */
#include "ops/math/fft.h"

#include "graph/functions.h"

static ig_complex multiply(ig_complex a, ig_complex b) {
    return (ig_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static ig_complex conjugate(ig_complex a) {
    return (ig_complex){a.re, -a.im};
}

/* exp(-2 pi i * part / whole) */
static ig_complex turn(int64_t part, int64_t whole) {
    double angle = -2 * IG_PI * (double)part / (double)whole;
    return (ig_complex){cos(angle), sin(angle)};
}

ig_complex *ig_roots_of_unity(ig_arena *arena, int64_t count, int64_t whole) {
    ig_complex *roots = IG_NEW(arena, ig_complex, count);
    for (int64_t k = 0; k < count; k++) roots[k] = turn(k, whole);
    return roots;
}

static void reverse_index_bits(ig_complex *values, int64_t size) {
    for (int64_t i = 1, mirror = 0; i < size; i++) {
        int64_t bit = size / 2;
        for (; mirror & bit; bit /= 2) mirror ^= bit;
        mirror |= bit;
        if (i >= mirror) continue;
        ig_complex kept = values[i];
        values[i] = values[mirror];
        values[mirror] = kept;
    }
}

static void transform(const ig_fft *fft, ig_complex *values) {
    reverse_index_bits(values, fft->size);
    for (int64_t half = 1, step = fft->size / 2; half < fft->size; half *= 2, step /= 2) {
        for (ig_complex *group = values; group < values + fft->size; group += 2 * half) {
            for (int64_t k = 0; k < half; k++) {
                ig_complex a = group[k], b = multiply(group[k + half], fft->roots[k * step]);
                group[k] = (ig_complex){a.re + b.re, a.im + b.im};
                group[k + half] = (ig_complex){a.re - b.re, a.im - b.im};
            }
        }
    }
}

static void plan_convolution(ig_arena *arena, ig_fft *fft) {
    fft->chirp = IG_NEW(arena, ig_complex, fft->length);
    fft->filter = IG_NEW(arena, ig_complex, fft->size);
    /* k squared is kept within one turn, where the angle is precise. */
    int64_t period = 2 * fft->length;
    for (int64_t k = 0, square = 0; k < fft->length; square = (square + 2 * k + 1) % period, k++) {
        fft->chirp[k] = turn(square, period);
        ig_complex tap = multiply(conjugate(fft->chirp[k]), (ig_complex){1 / (double)fft->size, 0});
        fft->filter[k] = fft->filter[k ? fft->size - k : 0] = tap;
    }
    transform(fft, fft->filter);
}

ig_fft ig_plan_fft(ig_arena *arena, int64_t length) {
    bool direct = (length & (length - 1)) == 0;
    ig_fft fft = {.length = length, .size = 1};
    while (fft.size < (direct ? length : 2 * length - 1)) fft.size *= 2;
    fft.values = IG_NEW(arena, ig_complex, fft.size);
    fft.roots = ig_roots_of_unity(arena, fft.size / 2, fft.size);
    if (!direct) plan_convolution(arena, &fft);
    return fft;
}

void ig_run_fft(const ig_fft *fft) {
    ig_complex *values = fft->values;
    if (!fft->chirp) {
        transform(fft, values);
        return;
    }
    for (int64_t k = 0; k < fft->size; k++)
        values[k] = k < fft->length ? multiply(values[k], fft->chirp[k]) : (ig_complex){0, 0};
    transform(fft, values);
    /* Conjugating before and after turns the next transform into an inverse. */
    for (int64_t k = 0; k < fft->size; k++)
        values[k] = conjugate(multiply(values[k], fft->filter[k]));
    transform(fft, values);
    for (int64_t k = 0; k < fft->length; k++)
        values[k] = multiply(conjugate(values[k]), fft->chirp[k]);
}
