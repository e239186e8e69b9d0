/* The pointwise convolution that first scales and shifts its input's channels. */
#include "ops/arithmetic.h"
#include "ops/checks.h"
#include "ops/fused/fused.h"
#include "ops/fused/layers.h"
#include "ops/nn/conv.h"

static ig_status check_vector(const ig_fact *vector, const char *what, const ig_type *x) {
    if (!vector) return IG_OK;
    IG_TRY(ig_expect_rank(vector, what, x->rank, x->rank));
    ig_type shape = *x;
    for (int axis = !ig_dim_is(vector->type.dim[0], 1); axis < x->rank - 1; axis++)
        shape.dim[axis] = ig_dim_of(1);
    return ig_expect_shape(vector, what, shape.rank, shape.dim);
}

static ig_status scaled_shape(const ig_shape_call *s) {
    IG_TRY(ig_pointwise_conv_shape(s, s->in[0]));
    IG_TRY(check_vector(s->in[IG_INPUT_SCALE], "input scale", &s->in[0]->type));
    return check_vector(s->in[IG_INPUT_SHIFT], "input shift", &s->in[0]->type);
}

/* Of the same rank, but one line of `count` pixels. */
static ig_tensor line_like(const ig_tensor *image, int64_t count) {
    ig_tensor line = *image;
    for (int axis = 0; axis < line.rank - 1; axis++) line.dim[axis] = 1;
    line.dim[line.rank - 2] = count;
    return line;
}

static float channel_of(const ig_tensor *vector, int64_t image, int64_t channel) {
    int64_t row = vector->dim[0] == 1 ? 0 : image;
    return ((const float *)vector->data)[row * vector->dim[vector->rank - 1] + channel];
}

static ig_tensor *scale_pixels(const ig_call *c, int64_t first, int64_t end) {
    const ig_tensor *x = c->in[0], *scale = c->in[IG_INPUT_SCALE], *shift = c->in[IG_INPUT_SHIFT];
    ig_tensor *scaled =
        ig_new_tensor(c->scratch, IG_FLOAT32, x->rank, line_like(x, end - first).dim);
    int64_t channels = x->dim[x->rank - 1], image_pixels = ig_count_between(x, 1, x->rank - 1);
    bool relu = ig_attr_int(c->node, "relu");
    float *to = scaled->data;
    for (int64_t pixel = first; pixel < end; pixel++) {
        for (int64_t i = 0, image = pixel / image_pixels; i < channels; i++) {
            float value =
                ((const float *)x->data)[pixel * channels + i] * channel_of(scale, image, i);
            if (shift) value += channel_of(shift, image, i);
            *to++ = relu && value < 0 ? 0 : value;
        }
    }
    return scaled;
}

static ig_status scaled_reference(const ig_call *c) {
    if (c->first >= c->end) return IG_OK;
    int64_t filters = c->in[1]->dim[0];
    int64_t first = c->first / filters, end = ig_ceil_div(c->end, filters),
            skipped = first * filters;
    ig_tensor line = line_like(c->out[0], end - first);
    line.data = (float *)line.data + skipped;
    ig_convolve(c->node, scale_pixels(c, first, end), c->in[1], c->in[2], &line,
                (ig_span){c->first - skipped, c->end - skipped}, c->scratch);
    ig_run_epilogue(c, c->out[0]);
    return IG_OK;
}

const ig_op ig_scaled_conv_ops[] = {
    {.name = "ScaledConv",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T? T T? T*",
     .T = IG_ONLY(IG_FLOAT32),
     .attrs = IG_ATTRS(IG_CONV_ATTRS, IG_INT("relu", 0), IG_INTS("program")),
     .flags = IG_OP_RANGED,
     .variant = IG_CONV_CHANNELS_LAST,
     .shape = scaled_shape,
     .reference = scaled_reference,
     .arithmetic = ig_conv_arithmetic},
    {0},
};
