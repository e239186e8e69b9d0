/* Slice. */
#include "ops/tensor/slice.h"

#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

enum { DATA, STARTS, ENDS, AXES, STEPS };

/* Exporters write "to the end" as 10^9, INT32_MAX or INT64_MAX. */
enum { FAR_BOUND = 1 << 24 };

/* Where a bound lies in an axis, in [lowest, size]. Symbolic bounds and the constants that mean
 * "first", "last" or "to the end" are assumed to behave, which keeps min and max out of shapes. */
static ig_dim locate_bound(ig_symbols *symbols, ig_dim bound, ig_dim size, int64_t lowest) {
    bool symbolic = !ig_dim_is_const(bound);
    bool likely_inside = symbolic || (bound.value >= -1 && bound.value <= 1);
    bool likely_outside = !symbolic && (bound.value >= FAR_BOUND || bound.value <= -FAR_BOUND);
    if (!symbolic && bound.value >= IG_MAX_ELEMENTS) return size;
    if (!symbolic && bound.value < -IG_MAX_ELEMENTS) return ig_dim_of(lowest);

    bool from_end = symbolic ? ig_dim_at_most(bound, bound.value) : bound.value < 0;
    /* How far the bound reaches from its own end of the axis, and how far it can. */
    ig_dim reach = from_end ? ig_dim_sub(ig_dim_of(0), bound) : bound;
    ig_dim room = from_end ? ig_dim_sub(size, ig_dim_of(lowest)) : size;
    if (!ig_assume_at_least(symbols, reach, from_end ? 1 : 0)) return IG_DIM_UNKNOWN;
    if (likely_outside && ig_assume_at_least(symbols, ig_dim_sub(reach, room), 0))
        reach = room;
    else if (!likely_inside || !ig_assume_at_least(symbols, ig_dim_sub(room, reach), 0))
        reach = ig_dim_min(reach, room);
    return from_end ? ig_dim_sub(size, reach) : reach;
}

typedef struct axis_range {
    ig_dim first, count;
} axis_range;

static axis_range range_of(ig_symbols *symbols, ig_dim size, ig_dim start, ig_dim end,
                           int64_t step) {
    ig_dim first = locate_bound(symbols, start, size, 0);
    ig_dim stop = locate_bound(symbols, end, size, step > 0 ? 0 : -1);
    if (step < 0) {
        ig_dim last = ig_dim_sub(size, ig_dim_of(1));
        first = ig_dim_min(first, last);
        if (!ig_dim_is(stop, -1)) stop = ig_dim_min(stop, last);
    }
    ig_dim span = step > 0 ? ig_dim_sub(stop, first) : ig_dim_sub(first, stop);
    int64_t stride = ig_min(step > 0 ? step : -ig_max(step, -INT64_MAX), IG_MAX_ELEMENTS);
    return (axis_range){first, ig_dim_ceil_div(ig_likely_size(symbols, span), ig_dim_of(stride))};
}

/* Reads an input that has an entry for each sliced axis. One left out is all ones. */
static ig_status read_entries(const ig_fact *fact, const char *what, int count, ig_dim_list *list) {
    for (int i = 0; i < count; i++) list->items[i] = fact ? IG_DIM_UNKNOWN : ig_dim_of(1);
    if (!fact) return IG_OK;
    IG_TRY(ig_expect_count(fact, what, count));
    return ig_read_dim_list(fact, what, list);
}

static ig_status read_sliced_axes(const ig_shape_call *s, ig_axis_list *axes) {
    int rank = s->in[DATA]->type.rank;
    if (s->in[AXES]) return ig_read_axis_list(s->in[AXES], rank, axes);
    ig_dim_list starts;
    IG_TRY(ig_read_dim_list(s->in[STARTS], "input starts", &starts));
    if (starts.count > rank)
        return IG_INVALID("input starts has %d elements, expected at most %d", starts.count, rank);
    *axes = ig_leading_axes(starts.count);
    return IG_OK;
}

static ig_status slice_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    *output = s->in[DATA]->type;
    ig_axis_list axes;
    IG_TRY(read_sliced_axes(s, &axes));
    if (axes.count < 0) {
        ig_set_unknown_dims(output, output->rank);
        return IG_OK;
    }
    ig_dim_list starts, ends, steps;
    IG_TRY(read_entries(s->in[STARTS], "input starts", axes.count, &starts));
    IG_TRY(read_entries(s->in[ENDS], "input ends", axes.count, &ends));
    IG_TRY(read_entries(s->in[STEPS], "input steps", axes.count, &steps));
    for (int i = 0; i < axes.count; i++) {
        ig_dim *size = &output->dim[axes.items[i]], step = steps.items[i];
        if (ig_dim_is(step, 0)) return IG_INVALID("the step of axis %d is 0", axes.items[i]);
        if (ig_dim_is_const(step))
            *size = range_of(s->symbols, *size, starts.items[i], ends.items[i], step.value).count;
        else
            *size = IG_DIM_UNKNOWN;
    }
    return IG_OK;
}

ig_slice_ranges ig_slice_of(const ig_tensor *const *in) {
    ig_slice_ranges ranges = {0};
    for (int axis = 0; axis < in[DATA]->rank; axis++) ranges.step[axis] = 1;
    for (int i = 0; i < ig_count(in[STARTS]); i++) {
        int axis = in[AXES] ? ig_axis(ig_get_int(in[AXES], i), in[DATA]->rank) : i;
        int64_t step = in[STEPS] ? ig_get_int(in[STEPS], i) : 1;
        ig_dim start = ig_dim_of(ig_get_int(in[STARTS], i));
        ig_dim end = ig_dim_of(ig_get_int(in[ENDS], i));
        axis_range range = range_of(NULL, ig_dim_of(in[DATA]->dim[axis]), start, end, step);
        if (range.count.value > 0) ranges.start[axis] = range.first.value;
        if (range.count.value > 1) ranges.step[axis] = step;
    }
    return ranges;
}

static ig_status slice_reference(const ig_call *c) {
    ig_tensor *output = c->out[0];
    ig_slice_ranges ranges = ig_slice_of(c->in);
    int64_t strides[IG_MAX_RANK];
    ig_strides(c->in[DATA], strides);
    int64_t start = ig_offset(output->rank, ranges.start, strides);
    for (int i = 0; i < output->rank; i++) strides[i] *= ranges.step[i];
    ig_copy_view(output, c->in[DATA], start, output->rank, output->dim, strides);
    return IG_OK;
}

const ig_op ig_slice_ops[] = {
    {.name = "Slice",
     .since = 1,
     .inputs = "t i i i? i?",
     .value_inputs = IG_INPUT(STARTS) | IG_INPUT(ENDS) | IG_INPUT(AXES) | IG_INPUT(STEPS),
     .shape = slice_shape,
     .reference = slice_reference,
     .elements = ig_move_elements},
    {0},
};
