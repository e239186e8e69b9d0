/* CumSum along a constant axis. Floats are summed as doubles, as the reference kernel sums them. */
#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "cpu/vec.h"

enum { STRIP = 64 }; /* lines that are summed side by side */

/* The tensor is [outer, length, inner], and an item is a strip of `inner`. */
typedef struct scan {
    int64_t outer, length, inner, strips;
    bool exclusive, reverse;
} scan;

static bool fits_scan(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *axis = node->in[1]->fact.constant;
    int rank = node->in[0]->fact.type.rank;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_INT64)) && axis &&
           ig_count(axis) == 1 && ig_get_int(axis, 0) >= -rank && ig_get_int(axis, 0) < rank;
}

static void prepare_scan(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    int axis = ig_axis(ig_get_int(launch->in[1], 0), x->rank);
    scan *s = launch->state = IG_NEW(arena, scan, 1);
    *s = (scan){.outer = ig_count_between(x, 0, axis),
                .length = x->dim[axis],
                .inner = ig_count_from(x, axis + 1),
                .exclusive = ig_attr_int(launch->node, "exclusive"),
                .reverse = ig_attr_int(launch->node, "reverse")};
    s->strips = ig_ceil_div(s->inner, STRIP);
}

IG_INLINE void add_floats(double *restrict totals, const float *restrict from, float *restrict to,
                          int64_t width, bool exclusive) {
    for (int64_t i = 0; exclusive && i < width; i++) to[i] = (float)totals[i];
    for (int64_t i = 0; i < width; i++) totals[i] += from[i];
    for (int64_t i = 0; !exclusive && i < width; i++) to[i] = (float)totals[i];
}

IG_INLINE void add_integers(uint64_t *restrict totals, const uint64_t *restrict from,
                            uint64_t *restrict to, int64_t width, bool exclusive) {
    for (int64_t i = 0; i < width; i++) {
        totals[i] += from[i];
        to[i] = totals[i] - (exclusive ? from[i] : 0);
    }
}

IG_INLINE void scan_strip(const ig_launch *launch, int64_t at, int64_t width) {
    const scan s = *(const scan *)launch->state;
    int64_t step = s.reverse ? -s.inner : s.inner;
    const void *from = launch->in[0]->data;
    void *to = launch->out[0]->data;
    if (s.reverse) at += (s.length - 1) * s.inner;
    if (launch->in[0]->dtype == IG_FLOAT32) {
        double totals[STRIP] = {0};
        for (int64_t i = 0; i < s.length; i++, at += step)
            add_floats(totals, (const float *)from + at, (float *)to + at, width, s.exclusive);
    } else {
        uint64_t totals[STRIP] = {0};
        for (int64_t i = 0; i < s.length; i++, at += step)
            add_integers(totals, (const uint64_t *)from + at, (uint64_t *)to + at, width,
                         s.exclusive);
    }
}

/* The two usual widths are constants, so that one is vectorised and the other stays in a register.
 */
static void scan_strips(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const scan *s = launch->state;
    for (int64_t item = first; item < end; item++) {
        int64_t column = item % s->strips * STRIP, width = s->inner - column;
        int64_t at = item / s->strips * s->length * s->inner + column;
        if (width == 1)
            scan_strip(launch, at, 1);
        else if (width >= STRIP)
            scan_strip(launch, at, STRIP);
        else
            scan_strip(launch, at, width);
    }
}

static ig_status run_scan(const ig_launch *launch) {
    const scan *s = launch->state;
    ig_parallel_ranges(launch->threads, s->outer * s->strips,
                       4 * s->length * ig_min(s->inner, STRIP), scan_strips, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_cumulative_tactics)[] = {
    {.name = "cumulative_sum",
     .op = "CumSum",
     .fits = fits_scan,
     .prepare = prepare_scan,
     .run = run_scan},
    {0},
};
