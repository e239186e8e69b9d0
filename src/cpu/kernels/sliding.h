/* The inner loop of depthwise convolutions whose window slides along a line of pixels. */
#ifndef IG_CPU_KERNELS_SLIDING_H
#define IG_CPU_KERNELS_SLIDING_H

#include "cpu/vec.h"

enum {
    IG_SLID_PIXELS = 8, /* the most whose sums are in registers at once */
    IG_WIDEST_SLIDE = 7 /* taps */
};

/* X(kernel, stride, pixels). Two widths of each, so that narrow images waste little. */
#define IG_EACH_SLID_WIDTH(X, kernel, stride) X(kernel, stride, 8) X(kernel, stride, 7)
#define IG_EACH_SLIDER(X)                                                                          \
    IG_EACH_SLID_WIDTH(X, 3, 1)                                                                    \
    IG_EACH_SLID_WIDTH(X, 3, 2)                                                                    \
    IG_EACH_SLID_WIDTH(X, 5, 1) IG_EACH_SLID_WIDTH(X, 5, 2) IG_EACH_SLID_WIDTH(X, 7, 1)

/* The width that wastes less of a line. */
static inline int ig_slid_pixels(int64_t line) {
    return (line + 6) / 7 * 7 < (line + 7) / 8 * 8 ? 7 : 8;
}

/* Adds input `x` of a line to all the sums that one row of the kernel gives it to. */
IG_INLINE void ig_spread_input(ig_vec *sum, ig_vec input, const int x, const ig_vec *weights,
                               const int kernel, const int stride, const int pixels) {
    IG_EACH (i, pixels) {
        const int k = x - i * stride;
        if (k >= 0 && k < kernel) sum[i] = ig_accumulate(sum[i], input, weights[k]);
    }
}

#endif
