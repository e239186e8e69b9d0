/* Resize: its output shape, and the passes that apply the taps of each axis. */
#include "ops/nn/resize.h"

#include "ops/checks.h"
#include "ops/math/stream.h"
#include "ops/nn/numbers.h"
#include "ops/tensor/rules.h"

#include <inttypes.h>
#include <math.h>

enum { X, ROI, SCALES, SIZES };

/* An input that is left out counts as an empty one. */
static ig_dim length_of(const ig_fact *fact) {
    return fact ? ig_type_count(&fact->type) : ig_dim_of(0);
}

static ig_status check_length(const ig_fact *fact, const char *what, int expected) {
    ig_dim length = length_of(fact);
    if (!ig_dim_is_const(length) || !length.value || length.value == expected) return IG_OK;
    return IG_INVALID("input %s has %" PRId64 " elements, expected %d", what, length.value,
                      expected);
}

static ig_dim truncated(double size) {
    return ig_dim_of(size < 0x1p62 ? (int64_t)size : INT64_MAX);
}

static ig_dim scaled(ig_dim size, float scale) {
    /* Whole numbers and binary fractions are exact, so they also apply to symbols. */
    for (int64_t divisor = 1; divisor <= 256 && scale < 0x1p20F; divisor *= 2) {
        float factor = scale * (float)divisor;
        if (factor == floorf(factor))
            return ig_dim_div(ig_dim_mul(size, ig_dim_of((int64_t)factor)), ig_dim_of(divisor));
    }
    if (!ig_dim_is_const(size)) return IG_DIM_UNKNOWN;
    /* Rounded to float32, 10 * 0.7f is the 7 that its author meant. */
    double product = (double)size.value * scale;
    return truncated(product < 0x1p22 ? (float)product : product);
}

static ig_status apply_scales(const ig_tensor *scales, int count, ig_dim *dims) {
    for (int i = 0; i < count; i++) {
        float scale = (float)ig_get(scales, i);
        if (!(scale > 0) || isinf(scale))
            return IG_INVALID("a scale is %g, expected a finite number above 0", scale);
        dims[i] = scaled(dims[i], scale);
    }
    return IG_OK;
}

static ig_status apply_sizes(const ig_shape_call *s, int count, ig_dim *dims) {
    ig_dim sizes[IG_MAX_RANK];
    int64_t from[IG_MAX_RANK], to[IG_MAX_RANK];
    int found;
    bool constant = true;
    IG_TRY(ig_read_elements(s->in[SIZES], "input sizes", sizes, IG_MAX_RANK, &found));
    for (int i = 0; i < count; i++) {
        if (ig_dim_is_const(sizes[i]) && sizes[i].value < 0)
            return IG_INVALID("a size is %" PRId64 ", expected 0 or more", sizes[i].value);
        constant = constant && ig_dim_is_const(sizes[i]) && ig_dim_is_const(dims[i]);
        from[i] = dims[i].value;
        to[i] = sizes[i].value;
        dims[i] = sizes[i];
    }
    if (ig_attr_is(s->node, "keep_aspect_ratio_policy", "stretch")) return IG_OK;
    double scale = constant ? ig_resize_common_scale(s->node, from, to, count) : 0;
    for (int i = 0; i < count; i++)
        dims[i] = constant ? truncated(scale * (double)from[i] + 0.5) : IG_DIM_UNKNOWN;
    return IG_OK;
}

/* Turns the input's dimensions along the listed axes into the output's. */
static ig_status resize_dims(const ig_shape_call *s, int count, ig_dim *dims) {
    IG_TRY(check_length(s->in[SCALES], "scales", count));
    IG_TRY(check_length(s->in[SIZES], "sizes", count));
    if (ig_attr_is(s->node, "coordinate_transformation_mode", "tf_crop_and_resize"))
        IG_TRY(check_length(s->in[ROI], "roi", 2 * count));
    ig_dim scales = length_of(s->in[SCALES]), sizes = length_of(s->in[SIZES]);
    if (ig_dim_same(scales, sizes) && ig_dim_is_const(scales))
        return IG_INVALID("expected either scales or sizes, found %s",
                          scales.value ? "both" : "neither");
    if (ig_dim_is(sizes, count)) return apply_sizes(s, count, dims);
    if (ig_dim_is(scales, count) && s->in[SCALES]->constant)
        return apply_scales(s->in[SCALES]->constant, count, dims);
    for (int i = 0; i < count; i++) dims[i] = IG_DIM_UNKNOWN;
    return IG_OK;
}

static ig_status resize_shape(const ig_shape_call *s) {
    const ig_type *x = &s->in[X]->type;
    ig_type *y = &s->out[0].type;
    int axes[IG_MAX_RANK], count;
    ig_dim dims[IG_MAX_RANK];
    IG_TRY(ig_expect_rank(s->in[X], "input X", 1, IG_MAX_RANK));
    IG_TRY(ig_check_resize_modes(s->node));
    if (x->dtype == IG_STRING && !ig_attr_is(s->node, "mode", "nearest"))
        return IG_INVALID("strings cannot be interpolated, expected mode nearest");
    IG_TRY(ig_resize_axes(s->node, x->rank, axes, &count));
    for (int i = 0; i < count; i++) dims[i] = x->dim[axes[i]];
    IG_TRY(resize_dims(s, count, dims));
    *y = *x;
    for (int i = 0; i < count; i++) {
        if (ig_dim_is(x->dim[axes[i]], 0) && ig_dim_at_least(dims[i], 1))
            return IG_INVALID("axis %d of X is empty, so it cannot be made longer", axes[i]);
        y->dim[axes[i]] = dims[i];
    }
    return IG_OK;
}

/* Copies elements as they are, in runs over the unchanged axes at the end. */
static void pick_nearest(const ig_tensor *x, ig_tensor *y, const ig_resize_taps *taps) {
    int last = y->rank - 1;
    while (last > 0 && taps[last].identity) last--;
    int64_t run = ig_count_from(y, last + 1), at = 0;
    int64_t strides[IG_MAX_RANK], index[IG_MAX_RANK] = {0};
    ig_strides(x, strides);
    do {
        int64_t row = 0;
        for (int axis = 0; axis < last; axis++)
            row += taps[axis].index[index[axis]] * strides[axis];
        for (int64_t o = 0; o < y->dim[last]; o++, at += run)
            ig_copy_elements(y, at, x, row + taps[last].index[o] * run, run);
    } while (ig_next_index(last, y->dim, index));
}

/* From [outer, size, inner] to the zeroed [outer, length, inner]. */
static void filter_axis(const double *from, double *to, const ig_resize_taps *taps, int64_t outer,
                        int64_t size, int64_t length, int64_t inner) {
    for (int64_t block = 0; block < outer; block++, from += size * inner) {
        for (int64_t o = 0; o < length; o++, to += inner) {
            for (int64_t t = o * taps->count; t < (o + 1) * taps->count; t++) {
                const double *line = from + taps->index[t] * inner;
                double weight = taps->weight[t];
                if (weight == 0) continue; /* so that a neighbouring infinity does not leak in */
                for (int64_t i = 0; i < inner; i++) to[i] += weight * line[i];
            }
        }
    }
}

static void interpolate(const ig_tensor *x, ig_tensor *y, const ig_resize_taps *taps,
                        ig_arena *scratch) {
    ig_tensor shape = *x, source = ig_real_parts(x), result = ig_real_parts(y);
    int parts = ig_dtype_in(x->dtype, IG_COMPLEXES) ? 2 : 1;
    double *values = ig_all_reals(scratch, &source);
    /* Axes that shrink go first, so that nothing is larger than both the input and the output. */
    for (int turn = 0; turn < 2 * x->rank; turn++) {
        int axis = turn % x->rank;
        bool shrinks = y->dim[axis] < x->dim[axis];
        if (taps[axis].identity || shrinks != (turn < x->rank)) continue;
        shape.dim[axis] = y->dim[axis];
        double *next = IG_NEW(scratch, double, ig_count(&shape) * parts);
        filter_axis(values, next, &taps[axis], ig_count_between(&shape, 0, axis), x->dim[axis],
                    y->dim[axis], ig_count_from(&shape, axis + 1) * parts);
        values = next;
    }
    ig_narrow_reals(&result, 0, 1, ig_count(&result), values);
}

static void extrapolate(const ig_call *c, int axis, const bool *outside) {
    ig_tensor *y = c->out[0], *filler = ig_new_tensor(c->scratch, y->dtype, 0, y->dim);
    ig_tensor real = ig_real_parts(filler);
    ig_zero_tensor(filler);
    if (y->dtype != IG_STRING)
        ig_put_nearest(&real, 0, ig_attr_float(c->node, "extrapolation_value"));
    int64_t inner = ig_count_from(y, axis + 1), count = ig_count(y);
    for (int64_t at = 0; at < count;)
        for (int64_t o = 0; o < y->dim[axis]; o++, at += inner)
            for (int64_t i = 0; outside[o] && i < inner; i++)
                ig_copy_elements(y, at + i, filler, 0, 1);
}

static ig_status resize_reference(const ig_call *c) {
    ig_tensor *y = c->out[0];
    if (!ig_count(y)) return IG_OK;
    ig_resize_taps taps[IG_MAX_RANK];
    bool copies = true;
    for (int axis = 0; axis < y->rank; axis++) {
        taps[axis] = ig_resize_taps_of(c->scratch, c->node, c->in, y, axis);
        copies = copies && taps[axis].count == 1;
    }
    if (copies)
        pick_nearest(c->in[X], y, taps);
    else
        interpolate(c->in[X], y, taps, c->scratch);
    for (int axis = 0; axis < y->rank; axis++)
        if (taps[axis].outside) extrapolate(c, axis, taps[axis].outside);
    return IG_OK;
}

const ig_op ig_resize_ops[] = {
    {.name = "Resize",
     .since = 10,
     .inputs = "T f? U? l?",
     .T = IG_NUMBERS | IG_COMPLEXES | IG_ONLY(IG_BOOL) | IG_ONLY(IG_STRING),
     .U = IG_ONLY(IG_FLOAT32),
     .attrs = IG_ATTRS(IG_RESIZE_ATTRS),
     .value_inputs = IG_RESIZE_SETTINGS,
     .shape = resize_shape,
     .reference = resize_reference},
    {0},
};
