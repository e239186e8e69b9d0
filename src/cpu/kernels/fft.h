/* Fourier transforms in float32, of as many signals at once as a vector has lanes. */
#ifndef IG_CPU_KERNELS_FFT_H
#define IG_CPU_KERNELS_FFT_H

#include "cpu/vec.h"
#include "ops/math/fft.h"

/* One complex sample of each signal. */
typedef struct ig_samples {
    ig_vec re, im;
} ig_samples;

typedef struct ig_lane_fft {
    int64_t length;
    int64_t size; /* what is transformed: more than the length, if that has a large prime factor */
    const ig_complex *roots;
    const ig_complex *chirp, *filter; /* Bluestein's, for such a length; else NULL */
} ig_lane_fft;

#define ig_plan_lane_fft IG_ISA(ig_plan_lane_fft)
ig_lane_fft ig_plan_lane_fft(ig_arena *arena, int64_t length);

/* The forward transform, unscaled, of the first `length` of `work`'s 2 * `size` samples. Returns
 * where in `work` the result is. */
#define ig_run_lane_fft IG_ISA(ig_run_lane_fft)
ig_samples *ig_run_lane_fft(const ig_lane_fft *fft, ig_samples *work);

#endif
