/* DeformConv: a convolution whose taps are each moved by a fractional offset. */
#include "ops/arithmetic.h"
#include "ops/checks.h"
#include "ops/math/stream.h"
#include "ops/nn/conv.h"
#include "ops/nn/stencil.h"

enum { X, W, OFFSET, BIAS, MASK };

static ig_status deform_shape(const ig_shape_call *s) {
    ig_type *y = &s->out[0].type;
    int64_t groups;
    ig_dim share;
    IG_TRY(ig_conv_shape(s->node, s->in[X], s->in[W], s->in[BIAS], y));
    IG_TRY(ig_attr_count(s->node, "offset_group", &groups));
    IG_TRY(ig_divide_evenly(s->in[X]->type.dim[1], groups, "the number of channels", &share));
    ig_type per_tap = *y;
    per_tap.dim[1] =
        ig_dim_mul(ig_dim_of(groups), ig_dim_product(s->in[W]->type.dim + 2, y->rank - 2));
    IG_TRY(ig_expect_shape(s->in[MASK], "input mask", y->rank, per_tap.dim));
    per_tap.dim[1] = ig_dim_mul(per_tap.dim[1], ig_dim_of(y->rank - 2));
    return ig_expect_shape(s->in[OFFSET], "input offset", y->rank, per_tap.dim);
}

typedef struct deformation {
    const ig_call *call;
    const double *x;
    ig_window window;
    ig_stencil stencil;
    int64_t taps, pixels, plane_size;
    int64_t channels, group_channels, offset_channels; /* in all, and in each kind of group */
    int64_t image, group;
} deformation;

/* `field` counts the taps of all offset groups of all images. */
static void locate(deformation *v, int64_t pixel, int64_t field) {
    const ig_window *w = &v->window;
    ig_neighbours axes[IG_MAX_SPATIAL];
    int64_t position = pixel, tap = field % v->taps;
    for (int axis = w->rank - 1; axis >= 0; axis--) {
        int64_t regular = position % w->output[axis] * w->stride[axis] +
                          tap % w->kernel[axis] * w->dilation[axis] - w->pad_begin[axis];
        double offset = ig_get(v->call->in[OFFSET], (field * w->rank + axis) * v->pixels + pixel);
        axes[axis] = ig_neighbours_of((double)regular + offset, 2);
        position /= w->output[axis];
        tap /= w->kernel[axis];
    }
    ig_fill_stencil(&v->stencil, w->rank, w->input, axes);
}

static void read_patch(void *self, int64_t pixel, ig_number *to, bool *absent) {
    deformation *v = self;
    const ig_tensor *mask = v->call->in[MASK];
    int64_t first = v->image * v->channels + v->group * v->group_channels;
    int64_t end = first + v->group_channels;
    *absent = false;
    for (int64_t tap = 0; tap < v->taps; tap++) {
        for (int64_t plane = first; plane < end;) {
            int64_t offset_group = plane / v->offset_channels, field = offset_group * v->taps + tap;
            double weight = mask ? ig_get(mask, field * v->pixels + pixel) : 1;
            locate(v, pixel, field);
            for (; plane < ig_min(end, (offset_group + 1) * v->offset_channels); plane++)
                to[(plane - first) * v->taps + tap].real =
                    weight * ig_apply_stencil(&v->stencil, v->x + plane * v->plane_size, 1);
        }
    }
}

static void read_filter(void *self, int64_t filter, ig_number *to) {
    const deformation *v = self;
    int64_t length = v->group_channels * v->taps;
    ig_widen_numbers(v->call->in[W], filter * length, 1, length, to);
}

static void write_output(void *self, int64_t pixel, int64_t filter, ig_number sum) {
    const deformation *v = self;
    ig_tensor *y = v->call->out[0];
    if (v->call->in[BIAS]) sum.real += ig_get(v->call->in[BIAS], filter);
    ig_put(y, (v->image * y->dim[1] + filter) * v->pixels + pixel, sum.real);
}

static ig_status deform_reference(const ig_call *c) {
    const ig_tensor *x = c->in[X], *w = c->in[W], *y = c->out[0];
    if (!ig_count(y)) return IG_OK;
    deformation v = {.call = c,
                     .x = ig_all_reals(c->scratch, x),
                     .window =
                         ig_window_of(c->node, x->rank - 2, x->dim + 2, y->dim + 2, w->dim + 2),
                     .stencil = ig_new_stencil(c->scratch, x->rank - 2, 2),
                     .taps = ig_count_from(w, 2),
                     .pixels = ig_count_from(y, 2),
                     .plane_size = ig_count_from(x, 2),
                     .channels = x->dim[1],
                     .group_channels = w->dim[1],
                     .offset_channels = x->dim[1] / ig_attr_int(c->node, "offset_group")};
    ig_contraction p = {.segments = 1,
                        .length = ig_count_from(w, 1),
                        .self = &v,
                        .read_row = read_patch,
                        .read_column = read_filter,
                        .write = write_output};
    ig_reserve_contraction(&p, v.pixels, c->scratch);
    int64_t groups = ig_attr_int(c->node, "group"), filters = y->dim[1] / groups;
    for (v.image = 0; v.image < y->dim[0]; v.image++)
        for (v.group = 0; v.group < groups; v.group++)
            ig_contract(&p, (ig_span){0, v.pixels},
                        (ig_span){v.group * filters, (v.group + 1) * filters});
    return IG_OK;
}

const ig_op ig_deform_conv_ops[] = {
    {.name = "DeformConv",
     .since = 19,
     .inputs = "T T T T? T?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INTS("dilations"), IG_INT("group", 1), IG_INTS("kernel_shape"),
                       IG_INT("offset_group", 1), IG_INTS("pads"), IG_INTS("strides")),
     .arithmetic = ig_conv_arithmetic,
     .shape = deform_shape,
     .reference = deform_reference},
    {0},
};
