/* The Reduce operators. */
#include "graph/functions.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"
#include "ops/math/tracking.h"

typedef enum reduction {
    SUM,
    MEAN,
    L1,
    L2,
    SUM_SQUARE,
    LOG_SUM,
    LOG_SUM_EXP,
    PRODUCT,
    MIN,
    MAX
} reduction;

/* Exporters repeat axes at times, so there is room for more than the rank. */
enum { MAX_AXES = IG_MAX_TRACKED };

static uint32_t default_axes(const ig_node *node) {
    return ig_attr_int(node, "noop_with_empty_axes") ? 0 : UINT32_MAX;
}

/* `count` axes are reduced, or some number if it is -1, but it is not known which. */
static void shape_for_unknown_axes(const ig_shape_call *s, int count) {
    ig_type *type = &s->out[0].type;
    if (ig_attr_int(s->node, "keepdims")) {
        *type = s->in[0]->type;
        for (int i = 0; i < type->rank; i++)
            if (!ig_dim_is(type->dim[i], 1)) type->dim[i] = IG_DIM_UNKNOWN;
    } else if (count == 1 && s->in[0]->type.rank > 0) {
        type->rank = s->in[0]->type.rank - 1;
        for (int i = 0; i < type->rank; i++) type->dim[i] = IG_DIM_UNKNOWN;
    }
}

static ig_status reduce_shape(const ig_shape_call *s) {
    const ig_type *data = &s->in[0]->type;
    ig_dim listed[MAX_AXES];
    int count = 0;
    if (s->in[1]) IG_TRY(ig_read_elements(s->in[1], "input axes", listed, MAX_AXES, &count));
    uint32_t axes = count ? 0 : default_axes(s->node);
    bool known = count >= 0;
    for (int i = 0; i < count; i++) {
        if (ig_dim_is_const(listed[i]))
            IG_TRY(ig_add_axis(listed[i].value, data->rank, &axes));
        else
            known = false;
    }
    if (!known) {
        shape_for_unknown_axes(s, count);
        return IG_OK;
    }
    bool keep = ig_attr_int(s->node, "keepdims");
    ig_type *type = &s->out[0].type;
    type->rank = 0;
    for (int i = 0; i < data->rank; i++) {
        if (!(axes >> i & 1))
            type->dim[type->rank++] = data->dim[i];
        else if (keep)
            type->dim[type->rank++] = ig_dim_of(1);
    }
    return IG_OK;
}

/* ---- Reals ---- */

static double fold_reals(reduction kind, double total, const double *run, int count) {
    switch (kind) {
    case L1:
        for (int i = 0; i < count; i++) total += fabs(run[i]);
        break;
    case L2:
    case SUM_SQUARE:
        for (int i = 0; i < count; i++) total += run[i] * run[i];
        break;
    case PRODUCT:
        for (int i = 0; i < count; i++) total *= run[i];
        break;
    case MIN:
        for (int i = 0; i < count; i++) total = ig_real_min(total, run[i]);
        break;
    case MAX:
        for (int i = 0; i < count; i++) total = ig_real_max(total, run[i]);
        break;
    default:
        for (int i = 0; i < count; i++) total += run[i];
    }
    return total;
}

static double fold_line(reduction kind, double total, ig_stream *in, int64_t length) {
    for (int64_t first = 0; first < length; first += IG_RUN) {
        int count = ig_run_length(first, length);
        double run[IG_RUN];
        ig_read_reals(in, run, count);
        total = fold_reals(kind, total, run, count);
    }
    return total;
}

static double log_sum_exp(ig_stream *in, int64_t length) {
    ig_stream again = *in;
    double largest = fold_line(MAX, -INFINITY, in, length), total = 0;
    if (!isfinite(largest)) return largest;
    for (int64_t first = 0; first < length; first += IG_RUN) {
        int count = ig_run_length(first, length);
        double run[IG_RUN];
        ig_read_reals(&again, run, count);
        for (int i = 0; i < count; i++) total += exp(run[i] - largest);
    }
    return largest + log(total);
}

static double reduce_reals(reduction kind, ig_stream *in, int64_t length) {
    switch (kind) {
    case MEAN: return fold_line(kind, 0, in, length) / (double)length;
    case L2: return sqrt(fold_line(kind, 0, in, length));
    case LOG_SUM: return log(fold_line(kind, 0, in, length));
    case LOG_SUM_EXP: return log_sum_exp(in, length);
    case PRODUCT: return fold_line(kind, 1, in, length);
    case MIN: return fold_line(kind, INFINITY, in, length);
    case MAX: return fold_line(kind, -INFINITY, in, length);
    default: return fold_line(kind, 0, in, length);
    }
}

/* ---- Integers and bools ---- */

static int64_t fold_integer(reduction kind, ig_dtype dtype, int64_t total, int64_t x) {
    switch (kind) {
    case L1: return ig_wrapping_add(total, ig_wrapping_abs(dtype, x));
    case L2:
    case SUM_SQUARE: return ig_wrapping_add(total, ig_wrapping_mul(x, x));
    case PRODUCT: return ig_wrapping_mul(total, x);
    case MIN: return ig_integer_less(dtype, x, total) ? x : total;
    case MAX: return ig_integer_less(dtype, total, x) ? x : total;
    default: return ig_wrapping_add(total, x);
    }
}

static int64_t integer_root(uint64_t square) {
    uint64_t root = 0;
    for (uint64_t bit = (uint64_t)1 << 31; bit; bit >>= 1)
        if ((root | bit) * (root | bit) <= square) root |= bit;
    return (int64_t)root;
}

static int64_t reduce_integers(reduction kind, ig_stream *in, int64_t length) {
    ig_dtype dtype = in->tensor.dtype;
    int64_t total = kind == PRODUCT;
    if (kind == MIN) total = ig_highest_integer(dtype);
    if (kind == MAX) total = ig_lowest_integer(dtype);
    for (int64_t first = 0; first < length; first += IG_RUN) {
        int count = ig_run_length(first, length);
        int64_t run[IG_RUN];
        ig_read_integers(in, run, count);
        for (int i = 0; i < count; i++) total = fold_integer(kind, dtype, total, run[i]);
    }
    if (kind == L2) return integer_root((uint64_t)total);
    if (kind != MEAN || length == 0) return total;
    return dtype == IG_UINT64 ? (int64_t)((uint64_t)total / (uint64_t)length) : total / length;
}

static ig_status reduce_reference(const ig_call *c) {
    const ig_tensor *data = c->in[0];
    int64_t listed = c->in[1] ? ig_count(c->in[1]) : 0;
    uint32_t axes = listed ? 0 : default_axes(c->node);
    for (int64_t i = 0; i < listed; i++) axes |= 1u << ig_axis(ig_get_int(c->in[1], i), data->rank);

    reduction kind = (reduction)c->node->op->variant;
    /* Older versions of the two logarithms took integers, and truncated the real result. */
    bool is_real = ig_is_float(data->dtype) || kind == LOG_SUM || kind == LOG_SUM_EXP;
    int64_t length = ig_line_length(data, axes);
    ig_stream in = ig_line_stream(data, axes);
    ig_seek_stream(&in, c->first * length);
    for (int64_t i = c->first; i < c->end; i++) {
        if (is_real)
            ig_put(c->out[0], i, reduce_reals(kind, &in, length));
        else
            ig_put_int(c->out[0], i, reduce_integers(kind, &in, length));
    }
    return IG_OK;
}

#define SUMMED (IG_FLOATS | IG_WIDE_INTEGERS)
#define ORDERED (SUMMED | IG_ONLY(IG_INT8) | IG_ONLY(IG_UINT8) | IG_ONLY(IG_BOOL))
#define REDUCE(name_, types, kind)                                                                 \
    .name = (name_), .since = 1, .inputs = "T l?", .T = (types), .variant = (kind),                \
    .attrs = IG_ATTRS(IG_INT("keepdims", 1), IG_INT("noop_with_empty_axes", 0)),                   \
    .flags = IG_OP_RANGED, .value_inputs = IG_INPUT(1), .shape = reduce_shape,                     \
    .reference = reduce_reference

const ig_op ig_reduce_ops[] = {
    {REDUCE("ReduceL1", SUMMED, L1)},
    {REDUCE("ReduceL2", SUMMED, L2)},
    {REDUCE("ReduceLogSum", SUMMED, LOG_SUM)},
    {REDUCE("ReduceLogSumExp", SUMMED, LOG_SUM_EXP)},
    {REDUCE("ReduceMax", ORDERED, MAX)},
    {REDUCE("ReduceMean", SUMMED, MEAN)},
    {REDUCE("ReduceMin", ORDERED, MIN)},
    {REDUCE("ReduceProd", SUMMED, PRODUCT), .elements = ig_track_product},
    {REDUCE("ReduceSum", SUMMED, SUM), .elements = ig_track_sum},
    {REDUCE("ReduceSumSquare", SUMMED, SUM_SQUARE)},
    {0},
};
