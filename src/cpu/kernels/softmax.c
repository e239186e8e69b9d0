/* Softmax and LogSoftmax along any axis. */
#include "cpu/kernels/softmax.h"

#include "cpu/kernels/fits.h"
#include "cpu/loops.h"

enum {
    ELEMENT_COST = 8,
    PIECE = 1024 /* long sums are taken in pieces, so that their rounding error does not grow */
};

#define NEAR_ONE 1.01f

/* The tensor is [outer, length, inner]. */
typedef struct softmax {
    int64_t outer, length, inner;
    bool logarithm;
} softmax;

static void prepare_softmax(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), x->rank);
    softmax *s = launch->state = IG_NEW(arena, softmax, 1);
    *s = (softmax){ig_count_between(x, 0, axis), x->dim[axis], ig_count_from(x, axis + 1),
                   launch->tactic->variant[0]};
}

IG_INLINE ig_vec below_one(ig_vec power) {
    return ig_select(power < 1, power, ig_zero());
}

/* A sum near 1 is the largest term, 1, plus `rest`, whose low bits it has rounded away. */
IG_INLINE ig_vec log_of_sums(ig_vec sum, ig_vec rest) {
    return ig_vlog(sum) + ig_select(sum < NEAR_ONE, (rest - (sum - 1)) / sum, ig_zero());
}

static float log_of_row(const float *powers, int64_t length, double sum) {
    if (!(sum < NEAR_ONE)) return logf((float)sum);
    ig_vec rest = ig_zero();
    for (int64_t i = 0; i < length; i += IG_LANES)
        rest += below_one(ig_load_upto(powers + i, length - i));
    return log1pf(ig_sum_lanes(rest));
}

static void softmax_rows(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const softmax *s = launch->state;
    int64_t length = s->length;
    for (int64_t row = first; row < end; row++) {
        const float *in = (const float *)launch->in[0]->data + row * length;
        float *out = (float *)launch->out[0]->data + row * length;
        float largest = ig_fold_run(IG_FOLD_MAX, in, length, 0);
        double sum = 0;
        for (int64_t i = 0; i < length; i += PIECE)
            sum += ig_exponentiate(out + i, in + i, ig_min(PIECE, length - i), largest);
        if (s->logarithm) {
            ig_rescale(out, in, length, largest, 1, -log_of_row(out, length, sum));
        } else {
            ig_rescale(out, out, length, 0, 1 / (float)sum, 0);
        }
    }
}

/* A softmax in each of `lanes` neighbouring columns. */
IG_INLINE void softmax_strip(softmax s, float *out, const float *in, int64_t lanes) {
    int64_t end = s.length * s.inner;
    ig_vec largest = ig_splat(-INFINITY);
    for (int64_t at = 0; at < end; at += s.inner)
        largest = ig_vmax(ig_load_upto(in + at, lanes), largest);
    ig_vec sum = ig_zero(), rest = ig_zero();
    for (int64_t start = 0; start < end; start += PIECE * s.inner) {
        ig_vec part = ig_zero();
        for (int64_t at = start; at < ig_min(end, start + PIECE * s.inner); at += s.inner) {
            ig_vec shifted = ig_load_upto(in + at, lanes) - largest;
            ig_vec power = ig_vexp_negative(shifted);
            ig_store_upto(out + at, s.logarithm ? shifted : power, lanes);
            part += power;
            rest += below_one(power);
        }
        sum += part;
    }
    ig_vec factor = s.logarithm ? ig_splat(1) : 1 / sum;
    ig_vec shift = s.logarithm ? -log_of_sums(sum, rest) : ig_zero();
    for (int64_t at = 0; at < end; at += s.inner)
        ig_store_upto(out + at, ig_fma(ig_load_upto(out + at, lanes), factor, shift), lanes);
}

static void softmax_strips(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const softmax *s = launch->state;
    int64_t strips = ig_ceil_div(s->inner, IG_LANES);
    for (int64_t item = first; item < end; item++) {
        int64_t column = item % strips * IG_LANES;
        int64_t offset = item / strips * s->length * s->inner + column;
        softmax_strip(*s, (float *)launch->out[0]->data + offset,
                      (const float *)launch->in[0]->data + offset, s->inner - column);
    }
}

static ig_status run_softmax(const ig_launch *launch) {
    const softmax *s = launch->state;
    int64_t cost = s->length * ELEMENT_COST;
    if (s->inner == 1) {
        ig_parallel_ranges(launch->threads, s->outer, cost, softmax_rows, launch);
    } else {
        ig_parallel_ranges(launch->threads, s->outer * ig_ceil_div(s->inner, IG_LANES),
                           cost * IG_LANES, softmax_strips, launch);
    }
    return IG_OK;
}

const ig_tactic IG_ISA(ig_softmax_tactics)[] = {
    {.name = "softmax",
     .op = "Softmax",
     .fits = ig_fits_float32,
     .prepare = prepare_softmax,
     .run = run_softmax},
    {.name = "log_softmax",
     .op = "LogSoftmax",
     .variant = {true},
     .fits = ig_fits_float32,
     .prepare = prepare_softmax,
     .run = run_softmax},
    {0},
};
