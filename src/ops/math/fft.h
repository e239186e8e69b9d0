/* The discrete Fourier transform of any length, in O(n log n). */
#ifndef IG_OPS_MATH_FFT_H
#define IG_OPS_MATH_FFT_H

#include "base/arena.h"

/* The inputs of DFT and STFT that follow the signal. */
enum { IG_DFT_LENGTH = 1, IG_DFT_AXIS, IG_DEFAULT_DFT_AXIS = -2 };
enum { IG_STFT_STEP = 1, IG_STFT_WINDOW, IG_STFT_LENGTH };

typedef struct ig_complex {
    double re, im;
} ig_complex;

typedef struct ig_fft {
    int64_t length;
    ig_complex *values; /* the caller's `length` inputs, and then the results */
    int64_t size;       /* the power of two that is actually transformed */
    ig_complex *roots;
    ig_complex *chirp, *filter; /* NULL if the length is itself a power of two */
} ig_fft;

/* exp(-2 pi i * k / whole), for each k below `count`. */
ig_complex *ig_roots_of_unity(ig_arena *arena, int64_t count, int64_t whole);
/* For a length of 1 or more. */
ig_fft ig_plan_fft(ig_arena *arena, int64_t length);
/* The forward transform, unscaled. */
void ig_run_fft(const ig_fft *fft);

#endif
