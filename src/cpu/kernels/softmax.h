/* The heart of a softmax along a row, shared with attention. */
#ifndef IG_CPU_KERNELS_SOFTMAX_H
#define IG_CPU_KERNELS_SOFTMAX_H

#include "cpu/kernels/folds.h"

/* Writes exp(in - largest) and returns the sum. `out` may be `in`. The sum is NaN if the softmax
 * is: when an element is NaN or infinity, or all are minus infinity. */
IG_INLINE float ig_exponentiate(float *out, const float *in, int64_t count, float largest) {
    ig_vec sum = ig_zero();
    int64_t i = 0;
    for (; i + IG_LANES <= count; i += IG_LANES) {
        ig_vec power = ig_vexp_negative(ig_load(in + i) - largest);
        ig_store(out + i, power);
        sum += power;
    }
    if (i < count) {
        ig_vec rest = ig_load_padded(in + i, count - i, ig_splat(-INFINITY));
        ig_vec power = ig_vexp_negative(rest - largest);
        ig_store_first(out + i, power, (int)(count - i));
        sum += power;
    }
    return ig_sum_lanes(sum);
}

#endif
