/* Pad in the modes that repeat the input, a line of the last padded axis at a time. */
#include <string.h>

#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "cpu/vec.h"
#include "ops/tensor/slice.h"

typedef enum mode { EDGE, REFLECT, WRAP } mode;

/* `kept` positions of the input, from `cropped` on, lie in the output from `before` on. */
typedef struct pad_axis {
    int64_t cropped, kept, before;
    int64_t stride; /* of the input, in bytes */
} pad_axis;

typedef struct padding {
    mode mode;
    int along; /* the axis of the lines */
    pad_axis axis[IG_MAX_RANK];
} padding;

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_bytes(tactic, node) && node->in[0]->fact.type.rank > 0 &&
           !ig_attr_is(node, "mode", "constant");
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    padding *p = launch->state = IG_NEW(arena, padding, 1);
    p->mode = ig_attr_is(launch->node, "mode", "edge")   ? EDGE
              : ig_attr_is(launch->node, "mode", "wrap") ? WRAP
                                                         : REFLECT;
    ig_pad_amounts pads = ig_pad_of(launch->in);
    for (int i = 0; i < x->rank; i++) {
        int64_t cropped = ig_max(0, -pads.before[i]);
        p->axis[i] = (pad_axis){.cropped = cropped,
                                .kept = x->dim[i] - cropped + ig_min(0, pads.after[i]),
                                .before = ig_max(0, pads.before[i]),
                                .stride = ig_count_from(x, i + 1) * (ig_dtype_bits(x->dtype) / 8)};
        if (pads.before[i] || pads.after[i]) p->along = i;
    }
}

/* The offset in the input, along one axis, of what a position of the output holds. */
static int64_t source_of(mode how, const pad_axis *a, int64_t position) {
    int64_t at = position - a->before;
    if (how == EDGE || a->kept == 1) {
        at = ig_max(0, ig_min(at, a->kept - 1));
    } else if (at < 0 || at >= a->kept) {
        int64_t period = how == WRAP ? a->kept : 2 * (a->kept - 1);
        at = (at % period + period) % period;
        if (at >= a->kept) at = period - at;
    }
    return (a->cropped + at) * a->stride;
}

static void pad_line(const padding *p, char *to, const char *from, int64_t length) {
    const pad_axis *a = &p->axis[p->along];
    for (int64_t i = 0, count; i < length; i += count) {
        count = i == a->before ? a->kept : 1;
        memcpy(to + i * a->stride, from + source_of(p->mode, a, i), (size_t)(count * a->stride));
    }
}

static void pad_lines(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const padding *p = launch->state;
    const ig_tensor *y = launch->out[0];
    int64_t length = y->dim[p->along];
    for (int64_t line = first; line < end; line++) {
        const char *from = launch->in[0]->data;
        for (int64_t i = p->along - 1, rest = line; i >= 0; rest /= y->dim[i--])
            from += source_of(p->mode, &p->axis[i], rest % y->dim[i]);
        pad_line(p, (char *)y->data + line * length * p->axis[p->along].stride, from, length);
    }
}

static ig_status run(const ig_launch *launch) {
    const padding *p = launch->state;
    const ig_tensor *y = launch->out[0];
    for (int i = 0; i < y->rank; i++)
        if (p->axis[i].kept <= 0)
            return IG_INVALID("the mode has nothing to repeat: axis %d is cropped away", i);
    ig_parallel_ranges(launch->threads, ig_count_between(y, 0, p->along),
                       ig_count_from(y, p->along), pad_lines, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_pad_tactics)[] = {
    {.name = "pad_repeating", .op = "Pad", .fits = fits, .prepare = prepare, .run = run},
    {0},
};
