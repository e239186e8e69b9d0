/* GridSample, and AffineGrid, which makes its grids. */
#include "ops/checks.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"
#include "ops/nn/numbers.h"
#include "ops/nn/stencil.h"
#include "ops/nn/window.h"
#include "ops/tensor/rules.h"

#include <math.h>

/* Mode i has 2^i neighbours along an axis. */
static const char *const modes[] = {"nearest", "linear", "cubic", NULL};

enum { ZEROS, BORDER, REFLECTION };
static const char *const paddings[] = {"zeros", "border", "reflection", NULL};

static ig_status grid_sample_shape(const ig_shape_call *s) {
    const ig_type *x = &s->in[0]->type, *grid = &s->in[1]->type;
    ig_type *y = &s->out[0].type;
    IG_TRY(ig_check_choice(s->node, "mode", modes));
    IG_TRY(ig_check_choice(s->node, "padding_mode", paddings));
    if (x->dtype == IG_STRING && !ig_attr_is(s->node, "mode", "nearest"))
        return IG_INVALID("strings cannot be interpolated, expected mode nearest");
    IG_TRY(ig_expect_rank(s->in[0], "input X", 3, IG_MAX_RANK));
    IG_TRY(ig_expect_rank(s->in[1], "input grid", x->rank, x->rank));
    ig_dim coordinates = ig_dim_of(x->rank - 2);
    IG_TRY(ig_expect_dim(&coordinates, grid->dim[x->rank - 1],
                         "the spatial axes of X and the last dimension of grid"));
    *y = *x;
    for (int axis = 2; axis < x->rank; axis++) y->dim[axis] = grid->dim[axis - 1];
    return ig_expect_dim(&y->dim[0], grid->dim[0], "the batch size of X and of grid");
}

typedef struct sampler {
    const ig_tensor *x, *grid;
    int neighbours, padding;
    bool align_corners;
    ig_stencil stencil;
} sampler;

static int64_t padded_index(const sampler *v, int64_t index, int64_t size) {
    if (v->padding == ZEROS || (index >= 0 && index < size)) return index;
    if (v->padding == BORDER || size <= 1) return index < 0 ? 0 : size - 1;
    /* The mirror runs through the outermost pixel, or along its outer edge. */
    int64_t period = v->align_corners ? 2 * (size - 1) : 2 * size;
    int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - !v->align_corners;
}

static void locate(sampler *v, int64_t point) {
    int rank = v->x->rank - 2;
    const int64_t *dims = v->x->dim + 2;
    /* Which of two equally near pixels is taken depends on rounding as the frameworks do. */
    ig_dtype precision =
        v->neighbours == 1 && v->grid->dtype != IG_FLOAT64 ? IG_FLOAT32 : IG_FLOAT64;
    ig_neighbours axes[IG_MAX_SPATIAL];
    for (int axis = 0; axis < rank; axis++) {
        double unit =
            ig_round_to(precision, ig_get(v->grid, (point + 1) * rank - 1 - axis) + 1) / 2;
        double position = ig_round_to(precision, unit * (double)(dims[axis] - v->align_corners));
        axes[axis] = ig_neighbours_of(v->align_corners ? position : position - 0.5, v->neighbours);
        for (int k = 0; k < v->neighbours; k++)
            axes[axis].index[k] = padded_index(v, axes[axis].index[k], dims[axis]);
    }
    ig_fill_stencil(&v->stencil, rank, dims, axes);
}

static ig_status grid_sample_reference(const ig_call *c) {
    const ig_tensor *x = c->in[0];
    ig_tensor *y = c->out[0];
    ig_zero_tensor(y);
    if (!ig_count(y) || !ig_count(x)) return IG_OK;
    sampler v = {.x = x,
                 .grid = c->in[1],
                 .neighbours = 1 << ig_attr_choice(c->node, "mode", modes),
                 .padding = ig_attr_choice(c->node, "padding_mode", paddings),
                 .align_corners = ig_attr_int(c->node, "align_corners")};
    v.stencil = ig_new_stencil(c->scratch, x->rank - 2, v.neighbours);
    ig_tensor source = ig_real_parts(x), result = ig_real_parts(y);
    const double *values = v.neighbours > 1 ? ig_all_reals(c->scratch, &source) : NULL;
    int64_t parts = ig_count(&source) / ig_count(x), channels = x->dim[1];
    int64_t plane_size = ig_count_from(x, 2), pixels = ig_count_from(y, 2);
    for (int64_t point = 0; point < y->dim[0] * pixels; point++) {
        locate(&v, point);
        int64_t from = point / pixels * channels * plane_size;
        int64_t to = point / pixels * channels * pixels + point % pixels;
        for (int64_t channel = 0; channel < channels && v.stencil.count;
             channel++, from += plane_size, to += pixels) {
            if (!values) ig_copy_elements(y, to, x, from + v.stencil.offset[0], 1);
            for (int64_t part = 0; values && part < parts; part++)
                ig_put(&result, to * parts + part,
                       ig_apply_stencil(&v.stencil, values + from * parts + part, parts));
        }
    }
    return IG_OK;
}

static ig_status affine_grid_shape(const ig_shape_call *s) {
    ig_dim size[5];
    int count;
    IG_TRY(ig_read_elements(s->in[1], "input size", size, 5, &count));
    if (count < 0) return IG_OK;
    if (count < 4) return IG_INVALID("input size has %d elements, expected 4 or 5", count);
    IG_TRY(ig_expect_shape(s->in[0], "input theta",
                           IG_DIMS(size[0], ig_dim_of(count - 2), ig_dim_of(count - 1))));
    ig_type *y = &s->out[0].type;
    y->rank = count;
    y->dim[0] = s->in[0]->type.dim[0];
    for (int axis = 2; axis < count; axis++) y->dim[axis - 1] = size[axis];
    y->dim[count - 1] = ig_dim_of(count - 2);
    return IG_OK;
}

static double normalized(int64_t index, int64_t size, bool align_corners) {
    if (!align_corners) return (2 * (double)index + 1) / (double)size - 1;
    return size > 1 ? 2 * (double)index / (double)(size - 1) - 1 : -1;
}

static ig_status affine_grid_reference(const ig_call *c) {
    ig_tensor *y = c->out[0];
    int rank = y->rank - 2;
    bool align_corners = ig_attr_int(c->node, "align_corners");
    const double *theta = ig_all_reals(c->scratch, c->in[0]);
    int64_t index[IG_MAX_RANK] = {0};
    for (int64_t at = 0, count = ig_count(y); at < count; at += rank) {
        double point[4] = {1, 1, 1, 1};
        for (int i = 0; i < rank; i++)
            point[i] = normalized(index[rank - i], y->dim[rank - i], align_corners);
        for (int i = 0; i < rank; i++)
            ig_put(y, at + i, ig_dot(theta + (index[0] * rank + i) * (rank + 1), point, rank + 1));
        ig_next_index(rank + 1, y->dim, index);
    }
    return IG_OK;
}

const ig_op ig_grid_ops[] = {
    {.name = "GridSample",
     .since = 16,
     .inputs = "T f",
     .T = IG_NUMBERS | IG_COMPLEXES | IG_ONLY(IG_BOOL) | IG_ONLY(IG_STRING),
     .attrs = IG_ATTRS(IG_INT("align_corners", 0), IG_TEXT("mode", "linear"),
                       IG_TEXT("padding_mode", "zeros")),
     .shape = grid_sample_shape,
     .reference = grid_sample_reference},
    {.name = "AffineGrid",
     .since = 20,
     .inputs = "T l",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("align_corners", 0)),
     .value_inputs = IG_INPUT(1),
     .shape = affine_grid_shape,
     .reference = affine_grid_reference},
    {0},
};
