/* The normalizations. Statistics are in double, whatever stash_type asks for. */
#include "ops/math/rules.h"
#include "ops/math/stream.h"

#include <math.h>

enum { CHANNEL_AXIS = 1 };

typedef struct moments {
    double mean, variance;
} moments;

static double mean_square(const ig_lines *lines, double center) {
    double sum = 0;
    for (int64_t i = 0; i < lines->length; i++)
        sum += (lines->values[i] - center) * (lines->values[i] - center);
    return sum / (double)lines->length;
}

static moments moments_of(const ig_lines *lines) {
    double sum = 0;
    for (int64_t i = 0; i < lines->length; i++) sum += lines->values[i];
    double mean = sum / (double)lines->length;
    return (moments){mean, mean_square(lines, mean)};
}

static void standardize(ig_lines *lines, double center, double factor) {
    for (int64_t i = 0; i < lines->length; i++)
        lines->values[i] = (lines->values[i] - center) * factor;
}

/* Multiplies the line by the next scales, and adds the next biases unless that is NULL. */
static void scale_and_shift(ig_lines *lines, ig_stream *scales, ig_stream *biases) {
    for (int64_t first = 0; first < lines->length; first += IG_RUN) {
        int count = ig_run_length(first, lines->length);
        double run[IG_RUN], *values = lines->values + first;
        ig_read_reals(scales, run, count);
        for (int i = 0; i < count; i++) values[i] *= run[i];
        if (!biases) continue;
        ig_read_reals(biases, run, count);
        for (int i = 0; i < count; i++) values[i] += run[i];
    }
}

static uint32_t axes_from(int first) {
    return UINT32_MAX << first;
}

/* The statistics of no elements. */
static void fill_with_nan(ig_tensor *t) {
    for (int64_t i = 0; t && i < ig_count(t); i++) ig_put(t, i, NAN);
}

/* The inputs after the first are vectors with an element for each channel. */
static ig_status per_channel_shape(const ig_shape_call *s) {
    static const char *const names[] = {"input scale", "input bias", "input mean",
                                        "input variance"};
    IG_TRY(ig_shape_like_input(s));
    ig_type *type = &s->out[0].type;
    ig_dim one = ig_dim_of(1), *channels = type->rank > 1 ? &type->dim[CHANNEL_AXIS] : &one;
    for (int i = 1; i < s->in_count; i++) {
        IG_TRY(ig_expect_rank(s->in[i], names[i - 1], 1, 1));
        ig_status status = ig_expect_dim(channels, s->in[i]->type.dim[0], "the number of channels");
        if (status) return ig_where(status, "%s", names[i - 1]);
    }
    return IG_OK;
}

/* ---- BatchNormalization ---- */

enum { BATCH_SCALE = 1, BATCH_BIAS, BATCH_MEAN, BATCH_VARIANCE };

static ig_status batch_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(s->in[0], "input X", 1, IG_MAX_RANK));
    s->out[1].type = s->in[BATCH_MEAN]->type;
    s->out[2].type = s->in[BATCH_VARIANCE]->type;
    return per_channel_shape(s);
}

static ig_status batch_reference(const ig_call *c) {
    bool training = ig_attr_int(c->node, "training_mode");
    double epsilon = ig_attr_float(c->node, "epsilon");
    double momentum = training ? ig_attr_float(c->node, "momentum") : 1;
    fill_with_nan(c->out[1]);
    fill_with_nan(c->out[2]);
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], ~(1u << CHANNEL_AXIS));
    while (ig_next_line(&lines)) {
        int64_t channel = lines.index;
        moments given = {ig_get(c->in[BATCH_MEAN], channel),
                         ig_get(c->in[BATCH_VARIANCE], channel)};
        moments used = training ? moments_of(&lines) : given;
        double factor = ig_get(c->in[BATCH_SCALE], channel) / sqrt(used.variance + epsilon);
        double bias = ig_get(c->in[BATCH_BIAS], channel);
        for (int64_t i = 0; i < lines.length; i++)
            lines.values[i] = (lines.values[i] - used.mean) * factor + bias;
        if (c->out[1])
            ig_put(c->out[1], channel, given.mean * momentum + used.mean * (1 - momentum));
        if (c->out[2])
            ig_put(c->out[2], channel, given.variance * momentum + used.variance * (1 - momentum));
    }
    return IG_OK;
}

/* ---- InstanceNormalization and GroupNormalization ---- */

static ig_status instance_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(s->in[0], "input X", 2, IG_MAX_RANK));
    return per_channel_shape(s);
}

static ig_status group_shape(const ig_shape_call *s) {
    IG_TRY(instance_shape(s));
    int64_t groups = ig_attr_int(s->node, "num_groups");
    ig_dim channels = s->out[0].type.dim[CHANNEL_AXIS];
    if (groups < 1 || (ig_dim_is_const(channels) && channels.value % groups))
        return IG_INVALID("attribute 'num_groups' is %lld, expected a divisor of the %s channels",
                          (long long)groups, ig_dim_text(s->arena, channels));
    return IG_OK;
}

static void normalize_groups(const ig_call *c, int64_t groups) {
    const ig_tensor *x = c->in[0];
    if (ig_count(x) == 0) return;
    int64_t rows = x->dim[0] * groups, dims[] = {rows, ig_count(x) / rows};
    ig_tensor in = ig_tensor_of(x->dtype, 2, dims), out = in;
    in.data = x->data;
    out.data = c->out[0]->data;
    const int64_t by_channel[IG_MAX_RANK] = {[CHANNEL_AXIS] = 1};
    ig_stream scales = ig_strided_stream(c->in[1], x->rank, x->dim, by_channel);
    ig_stream biases = ig_strided_stream(c->in[2], x->rank, x->dim, by_channel);
    double epsilon = ig_attr_float(c->node, "epsilon");
    ig_lines lines = ig_lines_of(c->scratch, &in, &out, axes_from(1));
    while (ig_next_line(&lines)) {
        moments m = moments_of(&lines);
        standardize(&lines, m.mean, 1 / sqrt(m.variance + epsilon));
        scale_and_shift(&lines, &scales, &biases);
    }
}

static ig_status instance_reference(const ig_call *c) {
    normalize_groups(c, c->in[0]->dim[CHANNEL_AXIS]);
    return IG_OK;
}

static ig_status group_reference(const ig_call *c) {
    normalize_groups(c, ig_attr_int(c->node, "num_groups"));
    return IG_OK;
}

/* ---- LayerNormalization and RMSNormalization ---- */

static ig_status rms_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_broadcasts_to(&s->in[1]->type, &s->in[0]->type, "input scale"));
    IG_TRY(ig_shape_along_axis(s));
    s->out[0].type.dtype = s->in[1]->type.dtype;
    return IG_OK;
}

static ig_status rms_reference(const ig_call *c) {
    double epsilon = ig_attr_float(c->node, "epsilon");
    ig_stream scales = ig_broadcast_stream(c->in[1], c->in[0], 0);
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], axes_from(ig_own_axis(c)));
    while (ig_next_line(&lines)) {
        standardize(&lines, 0, 1 / sqrt(mean_square(&lines, 0) + epsilon));
        scale_and_shift(&lines, &scales, NULL);
    }
    return IG_OK;
}

static ig_status layer_shape(const ig_shape_call *s) {
    IG_TRY(rms_shape(s));
    ig_type statistics = s->in[0]->type;
    if (s->in[2]) IG_TRY(ig_expect_broadcasts_to(&s->in[2]->type, &statistics, "input bias"));
    IG_TRY(ig_dtype_attribute(s->node, "stash_type", IG_FLOATS, IG_FLOAT32, &statistics.dtype));
    for (int i = ig_axis(ig_attr_int(s->node, "axis"), statistics.rank); i < statistics.rank; i++)
        statistics.dim[i] = ig_dim_of(1);
    s->out[1].type = s->out[2].type = statistics;
    return IG_OK;
}

static ig_status layer_reference(const ig_call *c) {
    double epsilon = ig_attr_float(c->node, "epsilon");
    ig_stream scales = ig_broadcast_stream(c->in[1], c->in[0], 0);
    ig_stream biases = c->in[2] ? ig_broadcast_stream(c->in[2], c->in[0], 0) : scales;
    fill_with_nan(c->out[1]);
    fill_with_nan(c->out[2]);
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], axes_from(ig_own_axis(c)));
    while (ig_next_line(&lines)) {
        moments m = moments_of(&lines);
        double factor = 1 / sqrt(m.variance + epsilon);
        standardize(&lines, m.mean, factor);
        scale_and_shift(&lines, &scales, c->in[2] ? &biases : NULL);
        if (c->out[1]) ig_put(c->out[1], lines.index, m.mean);
        if (c->out[2]) ig_put(c->out[2], lines.index, factor);
    }
    return IG_OK;
}

/* ---- LpNormalization ---- */

static ig_status lp_shape(const ig_shape_call *s) {
    int64_t p = ig_attr_int(s->node, "p");
    if (p != 1 && p != 2) return IG_INVALID("attribute 'p' is %lld, expected 1 or 2", (long long)p);
    return ig_shape_along_axis(s);
}

static ig_status lp_reference(const ig_call *c) {
    bool squares = ig_attr_int(c->node, "p") == 2;
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], 1u << ig_own_axis(c));
    while (ig_next_line(&lines)) {
        /* Dividing by the largest first keeps the sum of a float64 line in range. */
        double *values = lines.values, unit = 0, sum = 0;
        for (int64_t i = 0; i < lines.length; i++)
            if (fabs(values[i]) > unit) unit = fabs(values[i]);
        if (unit == 0 || isinf(unit)) unit = 1;
        for (int64_t i = 0; i < lines.length; i++) {
            values[i] /= unit;
            sum += squares ? values[i] * values[i] : fabs(values[i]);
        }
        if (sum != 0) standardize(&lines, 0, 1 / (squares ? sqrt(sum) : sum));
    }
    return IG_OK;
}

/* ---- MeanVarianceNormalization ---- */

static ig_status mean_variance_axes(const ig_node *node, int rank, uint32_t *axes) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    const ig_attr *given = ig_find_attr(node, "axes");
    ig_ints listed = given ? given->ints : (ig_ints){all_but_channels, 3};
    *axes = listed.count ? 0 : UINT32_MAX;
    for (size_t i = 0; i < listed.count; i++) IG_TRY(ig_add_axis(listed.items[i], rank, axes));
    return IG_OK;
}

static ig_status mean_variance_shape(const ig_shape_call *s) {
    uint32_t axes;
    IG_TRY(mean_variance_axes(s->node, s->in[0]->type.rank, &axes));
    return ig_shape_like_input(s);
}

static ig_status mean_variance_reference(const ig_call *c) {
    uint32_t axes;
    IG_TRY(mean_variance_axes(c->node, c->in[0]->rank, &axes));
    double epsilon = ig_attr_float(c->node, "epsilon");
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], axes);
    while (ig_next_line(&lines)) {
        moments m = moments_of(&lines);
        standardize(&lines, m.mean, 1 / (sqrt(m.variance) + epsilon));
    }
    return IG_OK;
}

/* ---- LRN ---- */

static ig_status lrn_shape(const ig_shape_call *s) {
    int64_t size = ig_attr_int(s->node, "size");
    if (size < 1)
        return IG_INVALID("attribute 'size' is %lld, expected 1 or more", (long long)size);
    IG_TRY(ig_expect_rank(s->in[0], "input X", 2, IG_MAX_RANK));
    return ig_shape_like_input(s);
}

static ig_status lrn_reference(const ig_call *c) {
    int64_t size = ig_attr_int(c->node, "size"), below = (size - 1) / 2, above = size / 2;
    double weight = ig_attr_float(c->node, "alpha") / (double)size;
    double beta = ig_attr_float(c->node, "beta"), bias = ig_attr_float(c->node, "bias");
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], 1u << CHANNEL_AXIS);
    double *squares = IG_NEW(c->scratch, double, lines.length);
    while (ig_next_line(&lines)) {
        for (int64_t i = 0; i < lines.length; i++) squares[i] = lines.values[i] * lines.values[i];
        for (int64_t i = 0; i < lines.length; i++) {
            double sum = 0;
            int64_t last = ig_min(i + above, lines.length - 1);
            for (int64_t j = ig_max(i - below, 0); j <= last; j++) sum += squares[j];
            lines.values[i] /= pow(bias + weight * sum, beta);
        }
    }
    return IG_OK;
}

#define EPSILON IG_FLOAT("epsilon", 1e-5f)
#define STASH_TYPE IG_INT("stash_type", IG_FLOAT32)

const ig_op ig_normalization_ops[] = {
    {.name = "BatchNormalization",
     .since = 1,
     .inputs = "T U U V V",
     .T = IG_FLOATS,
     .U = IG_FLOATS,
     .V = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 3,
     .attrs = IG_ATTRS(EPSILON, IG_FLOAT("momentum", 0.9f), IG_INT("training_mode", 0)),
     .shape = batch_shape,
     .reference = batch_reference},
    {.name = "InstanceNormalization",
     .since = 1,
     .inputs = "T T T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(EPSILON),
     .shape = instance_shape,
     .reference = instance_reference},
    {.name = "GroupNormalization",
     .since = 18,
     .inputs = "T T T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_REQUIRED("num_groups", IG_ATTR_INT), EPSILON, STASH_TYPE),
     .shape = group_shape,
     .reference = group_reference},
    {.name = "LayerNormalization",
     .since = 17,
     .inputs = "T T T?",
     .T = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 3,
     .attrs = IG_ATTRS(IG_INT("axis", -1), EPSILON, STASH_TYPE),
     .shape = layer_shape,
     .reference = layer_reference},
    {.name = "RMSNormalization",
     .since = 23,
     .inputs = "T U",
     .T = IG_FLOATS,
     .U = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("axis", -1), EPSILON, STASH_TYPE),
     .shape = rms_shape,
     .reference = rms_reference},
    {.name = "LpNormalization",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("axis", -1), IG_INT("p", 2)),
     .shape = lp_shape,
     .reference = lp_reference},
    {.name = "MeanVarianceNormalization",
     .since = 9,
     .inputs = "T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INTS("axes"), IG_FLOAT("epsilon", 1e-9f)),
     .shape = mean_variance_shape,
     .reference = mean_variance_reference},
    {.name = "LRN",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_REQUIRED("size", IG_ATTR_INT), IG_FLOAT("alpha", 1e-4f),
                       IG_FLOAT("beta", 0.75f), IG_FLOAT("bias", 1)),
     .shape = lrn_shape,
     .reference = lrn_reference},
    {0},
};
