/* Sums and extremes of floats, along a run or across runs: the core of pools, reductions, softmax
 * and normalisation. */
#ifndef IG_CPU_KERNELS_FOLDS_H
#define IG_CPU_KERNELS_FOLDS_H

#include "cpu/kernels/vec_math.h"

typedef enum ig_fold {
    IG_FOLD_SUM,
    IG_FOLD_SQUARES,    /* of the distances from a centre */
    IG_FOLD_MAX,        /* passes over NaN */
    IG_FOLD_MAX_OR_NAN, /* keeps it */
    IG_FOLD_MIN_OR_NAN
} ig_fold;

enum { IG_FOLD_VECTORS = 4 }; /* independent chains, to hide latency */

/* The fold that combines partial results. */
IG_INLINE ig_fold ig_fold_merge(ig_fold fold) {
    return fold == IG_FOLD_SQUARES ? IG_FOLD_SUM : fold;
}

IG_INLINE ig_vec ig_fold_start(const ig_fold fold) {
    if (fold == IG_FOLD_MIN_OR_NAN) return ig_splat(INFINITY);
    return fold >= IG_FOLD_MAX ? ig_splat(-INFINITY) : ig_zero();
}

IG_INLINE ig_vec ig_fold_step(const ig_fold fold, ig_vec total, ig_vec v, ig_vec centre) {
    if (fold == IG_FOLD_SUM) return total + v;
    if (fold == IG_FOLD_SQUARES) return ig_fma(v - centre, v - centre, total);
    if (fold == IG_FOLD_MIN_OR_NAN) return ig_vmin_or_nan(v, total);
    return fold == IG_FOLD_MAX ? ig_vmax(v, total) : ig_vmax_or_nan(v, total);
}

/* The first `count` floats, fewer than a vector's, then lanes of `filler`. */
IG_INLINE ig_vec ig_load_padded(const float *p, int64_t count, ig_vec filler) {
    return ig_select(ig_lane_numbers() < (int)count, ig_load_first(p, (int)count), filler);
}

IG_INLINE float ig_fold_run(const ig_fold fold, const float *p, int64_t count, float centre) {
    const ig_fold merge = ig_fold_merge(fold);
    ig_vec middle = ig_splat(centre);
    ig_vec totals[IG_FOLD_VECTORS];
    IG_EACH (j, IG_FOLD_VECTORS) totals[j] = ig_fold_start(fold);
    int64_t i = 0;
    for (; i + IG_FOLD_VECTORS * IG_LANES <= count; i += IG_FOLD_VECTORS * IG_LANES) {
        IG_EACH (j, IG_FOLD_VECTORS)
            totals[j] = ig_fold_step(fold, totals[j], ig_load(p + i + j * IG_LANES), middle);
    }
    ig_vec total = totals[0];
    IG_EACH (j, IG_FOLD_VECTORS - 1) total = ig_fold_step(merge, total, totals[j + 1], middle);
    for (; i + IG_LANES <= count; i += IG_LANES)
        total = ig_fold_step(fold, total, ig_load(p + i), middle);
    if (i < count) {
        ig_vec neutral = fold == IG_FOLD_SQUARES ? middle : ig_fold_start(fold);
        total = ig_fold_step(fold, total, ig_load_padded(p + i, count - i, neutral), middle);
    }
    if (merge == IG_FOLD_SUM) return ig_sum_lanes(total);
    if (fold != IG_FOLD_MAX && ig_any(ig_is_nan(total))) return NAN;
    return fold == IG_FOLD_MIN_OR_NAN ? -ig_max_lanes(-total) : ig_max_lanes(total);
}

/* A sum of any length, in pieces, so that its rounding error does not grow. */
IG_INLINE double ig_long_sum(const ig_fold fold, const float *p, int64_t count, float centre) {
    enum { PIECE = 4096 };
    double sum = 0;
    for (int64_t i = 0; i < count; i += PIECE)
        sum += ig_fold_run(fold, p + i, count - i < PIECE ? count - i : PIECE, centre);
    return sum;
}

/* out = (in - centre) * factor + shift. `out` may be `in`. */
IG_INLINE void ig_rescale(float *out, const float *in, int64_t count, float centre, float factor,
                          float shift) {
    for (int64_t i = 0; i < count; i += IG_LANES) {
        ig_vec v = ig_load_upto(in + i, count - i) - centre;
        ig_store_upto(out + i, ig_fma(v, ig_splat(factor), ig_splat(shift)), count - i);
    }
}

/* A grid of runs, `outer` by `inner`, with strides in floats. */
typedef struct ig_runs {
    const float *first;
    int64_t outer, outer_stride, inner, inner_stride;
    const float *centres; /* for IG_FOLD_SQUARES: one for each position of a run */
} ig_runs;

IG_INLINE void ig_fold_vectors(const ig_fold fold, float *out, const ig_runs *runs, int64_t at,
                               const int vectors, int64_t lanes, float divisor) {
    ig_vec totals[IG_FOLD_VECTORS], centres[IG_FOLD_VECTORS];
    IG_EACH (j, vectors) {
        totals[j] = centres[j] = ig_fold_start(fold);
        if (fold == IG_FOLD_SQUARES)
            centres[j] = ig_load_upto(runs->centres + at + j * IG_LANES, lanes);
    }
    for (int64_t a = 0; a < runs->outer; a++) {
        for (int64_t b = 0; b < runs->inner; b++) {
            const float *p = runs->first + a * runs->outer_stride + b * runs->inner_stride + at;
            IG_EACH (j, vectors) {
                ig_vec v = ig_load_upto(p + j * IG_LANES, lanes);
                totals[j] = ig_fold_step(fold, totals[j], v, centres[j]);
            }
        }
    }
    IG_EACH (j, vectors) {
        ig_vec result = fold >= IG_FOLD_MAX ? totals[j] : totals[j] / divisor;
        ig_store_upto(out + at + j * IG_LANES, result, lanes);
    }
}

/* Folds the runs, each of `length` floats, position by position. Sums are then divided. */
IG_INLINE void ig_fold_across(const ig_fold fold, float *out, ig_runs runs, int64_t length,
                              float divisor) {
    int64_t at = 0;
    for (; at + IG_FOLD_VECTORS * IG_LANES <= length; at += IG_FOLD_VECTORS * IG_LANES)
        ig_fold_vectors(fold, out, &runs, at, IG_FOLD_VECTORS, IG_LANES, divisor);
    for (; at + IG_LANES <= length; at += IG_LANES)
        ig_fold_vectors(fold, out, &runs, at, 1, IG_LANES, divisor);
    if (at < length) ig_fold_vectors(fold, out, &runs, at, 1, length - at, divisor);
}

#endif
