/* The pointwise convolution that makes its own input, by a depthwise one or a ConvPair. */
#include "ops/arithmetic.h"
#include "ops/fused/conv_pair.h"
#include "ops/fused/fused.h"
#include "ops/fused/layers.h"
#include "ops/nn/conv.h"

ig_tensor ig_projected_shape(const ig_tensor *y, const ig_tensor *weights) {
    ig_tensor shape = ig_tensor_of(IG_FLOAT32, y->rank, y->dim);
    shape.dim[shape.rank - 1] = weights->dim[1];
    return shape;
}

static ig_status separable_shape(const ig_shape_call *s) {
    if (!s->in[IG_SECOND_STAGE]) return IG_INVALID("the weights of the second stage are left out");
    ig_fact expanded = s->out[0], wide = s->out[0];
    if (s->in[IG_FIRST_STAGE]) IG_TRY(ig_stage_shape(s, 0, s->in[0], &expanded));
    IG_TRY(ig_stage_shape(s, 1, s->in[IG_FIRST_STAGE] ? &expanded : s->in[0], &wide));
    return ig_pointwise_conv_shape(s, &wide);
}

static ig_tensor expanded_shape(const ig_call *c) {
    return ig_middle_shape(c->node, c->in[0], c->in[IG_FIRST_STAGE]);
}

/* Only the parts that a range of the output needs are ever touched. */
static ig_tensor with_memory(ig_tensor shape, ig_arena *arena) {
    shape.data = ig_alloc_data(arena, ig_tensor_bytes(&shape));
    return shape;
}

/* A flag for each pixel of `x`: whether the second stage reads it to make these pixels. */
static const bool *find_read_pixels(const ig_call *c, const ig_tensor *x, ig_span pixels) {
    const ig_tensor *y = c->out[0];
    ig_conv_stage room;
    ig_window window = ig_window_of(ig_stage_of(c->node, 1, &room), x->rank - 2, x->dim + 1,
                                    y->dim + 1, c->in[IG_SECOND_STAGE]->dim + 2);
    int64_t inputs = ig_count_between(x, 1, x->rank - 1), taps = ig_window_taps(&window);
    int64_t outputs = ig_count_between(y, 1, y->rank - 1);
    int64_t *sources = IG_NEW(c->scratch, int64_t, taps);
    bool *is_read = IG_NEW(c->scratch, bool, x->dim[0] * inputs);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        ig_window_sources(&window, false, pixel % outputs, sources);
        for (int64_t tap = 0; tap < taps; tap++)
            if (sources[tap] >= 0) is_read[pixel / outputs * inputs + sources[tap]] = true;
    }
    return is_read;
}

static ig_status expand_for(const ig_call *c, ig_span pixels, ig_tensor *expanded) {
    *expanded = with_memory(expanded_shape(c), c->scratch);
    const bool *is_read = find_read_pixels(c, expanded, pixels);
    int64_t count = ig_count_between(expanded, 0, expanded->rank - 1);
    for (ig_span run = {0, 0}; run.first < count; run.first = ++run.end) {
        while (run.end < count && is_read[run.end]) run.end++;
        if (run.end > run.first) IG_TRY(ig_run_stage(c, 0, c->in[0], expanded, run));
    }
    return IG_OK;
}

static ig_status separable_reference(const ig_call *c) {
    if (c->first >= c->end) return IG_OK;
    int64_t filters = c->in[1]->dim[0];
    ig_span pixels = {c->first / filters, ig_ceil_div(c->end, filters)};
    ig_tensor x = *c->in[0];
    if (c->in[IG_FIRST_STAGE]) IG_TRY(expand_for(c, pixels, &x));
    ig_tensor wide = with_memory(ig_projected_shape(c->out[0], c->in[1]), c->scratch);
    IG_TRY(ig_run_stage(c, 1, &x, &wide, pixels));
    ig_convolve(c->node, &wide, c->in[1], c->in[2], c->out[0], (ig_span){c->first, c->end},
                c->scratch);
    ig_run_epilogue(c, c->out[0]);
    return IG_OK;
}

static double separable_arithmetic(const ig_call *c) {
    ig_tensor wide = ig_projected_shape(c->out[0], c->in[1]);
    double operations = ig_conv_arithmetic(c) + ig_filter_operations(&wide, c->in[IG_SECOND_STAGE]);
    if (!c->in[IG_FIRST_STAGE]) return operations;
    ig_tensor expanded = expanded_shape(c);
    return operations + ig_filter_operations(&expanded, c->in[IG_FIRST_STAGE]);
}

const ig_op ig_separable_conv_ops[] = {
    {.name = "SeparableConv",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T? T? T? T? T? T*",
     .T = IG_ONLY(IG_FLOAT32),
     .attrs = IG_ATTRS(IG_CONV_ATTRS, IG_INTS("program"), IG_ATTRS_OF_STAGE("first_"),
                       IG_ATTRS_OF_STAGE("second_")),
     .flags = IG_OP_RANGED,
     .variant = IG_CONV_CHANNELS_LAST,
     .shape = separable_shape,
     .reference = separable_reference,
     .arithmetic = separable_arithmetic},
    {0},
};
