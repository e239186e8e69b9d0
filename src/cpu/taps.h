/* The part of a pool's window that lies inside its input. */
#ifndef IG_CPU_TAPS_H
#define IG_CPU_TAPS_H

#include "ops/nn/window.h"

/* Along one axis: the input position of the first such tap, and how many there are. */
typedef struct ig_taps {
    int64_t first, count;
} ig_taps;

static inline ig_taps ig_taps_inside(const ig_window *w, int axis, int64_t output) {
    int64_t step = w->dilation[axis], start = output * w->stride[axis] - w->pad_begin[axis];
    int64_t skipped = ig_ceil_div(ig_max(0, -start), step);
    int64_t end = ig_min(w->kernel[axis], ig_ceil_div(ig_max(0, w->input[axis] - start), step));
    return end > skipped ? (ig_taps){start + skipped * step, end - skipped} : (ig_taps){0};
}

#endif
