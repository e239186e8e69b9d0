/* Conv and ConvTranspose: for each group, the product of input patches and filters. */
#include "ops/nn/conv.h"

#include "ops/arithmetic.h"
#include "ops/checks.h"

#include <string.h>

ig_status ig_conv_shape(const ig_node *node, const ig_fact *x, const ig_fact *w,
                        const ig_fact *bias, ig_type *y) {
    bool transposed = node->op->variant & IG_CONV_TRANSPOSED;
    bool channels_last = node->op->variant & IG_CONV_CHANNELS_LAST;
    int rank = x->type.rank;
    int64_t groups;
    IG_TRY(ig_expect_rank(x, "input X", 3, IG_MAX_RANK));
    IG_TRY(ig_expect_rank(w, "input W", rank, rank));
    IG_TRY(ig_attr_count(node, "group", &groups));
    int channel_axis = channels_last ? rank - 1 : 1, spatial = channels_last ? 1 : 2;

    ig_dim whole = w->type.dim[0], grouped = ig_dim_mul(w->type.dim[1], ig_dim_of(groups)), share;
    ig_dim channels = x->type.dim[channel_axis], filters = transposed ? grouped : whole;
    IG_TRY(ig_divide_evenly(whole, groups, "the first dimension of W", &share));
    IG_TRY(ig_expect_dim(&channels, transposed ? whole : grouped,
                         "the number of input channels in X and in W"));
    IG_TRY(ig_expect_shape(bias, "input B", IG_DIMS(filters)));
    y->rank = rank;
    y->dim[0] = x->type.dim[0];
    y->dim[channel_axis] = filters;
    return (transposed ? ig_transposed_window_shape : ig_window_shape)(
        node, rank - 2, x->type.dim + spatial, w->type.dim + 2, y->dim + spatial);
}

/* A batch of images in either layout. The steps are in elements. */
typedef struct images {
    int64_t channels, pixels;
    int64_t channel_step, pixel_step;
} images;

static images images_of(const ig_tensor *t, bool channels_last) {
    if (channels_last) {
        int64_t channels = t->dim[t->rank - 1];
        return (images){channels, ig_count_between(t, 1, t->rank - 1), 1, channels};
    }
    return (images){t->dim[1], ig_count_from(t, 2), ig_count_from(t, 2), 1};
}

/* A patch and a filter both hold the group's channels for one tap after another. */
typedef struct convolution {
    const ig_tensor *x, *w, *bias;
    ig_tensor *y;
    bool transposed, integer;
    ig_window window;
    images in, out;
    int64_t taps, group_channels, group_filters;
    int64_t *sources;
    int64_t image, group; /* those being computed */
} convolution;

static void read_patch(void *self, int64_t pixel, ig_number *to, bool *absent) {
    const convolution *v = self;
    int64_t first = v->image * v->in.channels * v->in.pixels +
                    v->group * v->group_channels * v->in.channel_step;
    ig_window_sources(&v->window, v->transposed, pixel, v->sources);
    for (int64_t tap = 0; tap < v->taps; tap++, to += v->group_channels) {
        int64_t source = v->sources[tap];
        if (v->transposed) absent[tap] = source < 0;
        if (source >= 0)
            ig_widen_numbers(v->x, first + source * v->in.pixel_step, v->in.channel_step,
                             v->group_channels, to);
        else if (!v->transposed)
            memset(to, 0, (size_t)v->group_channels * sizeof *to);
    }
}

static void read_filter(void *self, int64_t filter, ig_number *to) {
    const convolution *v = self;
    int64_t first = filter * v->group_channels, step = 1;
    if (v->transposed) {
        first = filter + v->group * (v->group_channels - 1) * v->group_filters;
        step = v->group_filters;
    }
    for (int64_t tap = 0; tap < v->taps; tap++, to += v->group_channels)
        ig_widen_numbers(v->w, first * v->taps + tap, step * v->taps, v->group_channels, to);
}

static void write_output(void *self, int64_t pixel, int64_t filter, ig_number sum) {
    const convolution *v = self;
    if (v->bias) sum = ig_add_numbers(v->integer, sum, ig_get_number(v->bias, filter));
    int64_t image = v->image * v->out.channels * v->out.pixels;
    ig_put_number(v->y, image + filter * v->out.channel_step + pixel * v->out.pixel_step, sum);
}

static void convolve_groups(convolution *v, const ig_contraction *p, ig_span pixels,
                            ig_span filters) {
    for (v->group = filters.first / v->group_filters; filters.first < filters.end; v->group++) {
        int64_t end = ig_min(filters.end, (v->group + 1) * v->group_filters);
        ig_contract(p, pixels, (ig_span){filters.first, end});
        filters.first = end;
    }
}

void ig_convolve(const ig_node *node, const ig_tensor *x, const ig_tensor *w, const ig_tensor *bias,
                 ig_tensor *y, ig_span range, ig_arena *scratch) {
    if (range.first >= range.end) return;
    bool channels_last = node->op->variant & IG_CONV_CHANNELS_LAST;
    int spatial = channels_last ? 1 : 2;
    convolution v = {.x = x, .w = w, .bias = bias, .y = y, .integer = ig_is_integer(y->dtype)};
    v.transposed = node->op->variant & IG_CONV_TRANSPOSED;
    v.window = (v.transposed ? ig_transposed_window_of : ig_window_of)(
        node, x->rank - 2, x->dim + spatial, y->dim + spatial, w->dim + 2);
    v.in = images_of(x, channels_last);
    v.out = images_of(y, channels_last);
    v.taps = ig_window_taps(&v.window);
    v.group_channels = v.in.channels / ig_attr_int(node, "group");
    v.group_filters = v.out.channels / ig_attr_int(node, "group");
    v.sources = IG_NEW(scratch, int64_t, v.taps);

    /* Most taps of a strided transposed convolution read nothing, so each is a segment. */
    ig_contraction p = {.integer = v.integer,
                        .segments = v.transposed ? v.taps : 1,
                        .length = v.transposed ? v.group_channels : v.group_channels * v.taps,
                        .self = &v,
                        .read_row = read_patch,
                        .read_column = read_filter,
                        .write = write_output};
    ig_reserve_contraction(&p, ig_min(v.out.pixels, range.end - range.first), scratch);
    int64_t rows = channels_last ? v.out.pixels : v.out.channels;
    int64_t columns = channels_last ? v.out.channels : v.out.pixels;
    for (ig_rectangle b; ig_take_rectangle(&range, rows, columns, &b);) {
        v.image = b.matrix;
        if (channels_last)
            convolve_groups(&v, &p, b.rows, b.columns);
        else
            convolve_groups(&v, &p, b.columns, b.rows);
    }
}

static ig_status conv_shape(const ig_shape_call *s) {
    return ig_conv_shape(s->node, s->in[0], s->in[1], s->in[2], &s->out[0].type);
}

static ig_status conv_reference(const ig_call *c) {
    ig_convolve(c->node, c->in[0], c->in[1], c->in[2], c->out[0], (ig_span){c->first, c->end},
                c->scratch);
    return IG_OK;
}

const ig_op ig_conv_ops[] = {
    {.name = "Conv",
     .since = 1,
     .inputs = "T T T?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_CONV_ATTRS),
     .flags = IG_OP_RANGED,
     .arithmetic = ig_conv_arithmetic,
     .shape = conv_shape,
     .reference = conv_reference},
    {.name = "ConvTranspose",
     .since = 1,
     .inputs = "T T T?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_CONV_TRANSPOSE_ATTRS),
     .flags = IG_OP_RANGED,
     .variant = IG_CONV_TRANSPOSED,
     .arithmetic = ig_conv_transpose_arithmetic,
     .shape = conv_shape,
     .reference = conv_reference},
    {0},
};
