/* The maximum, average and Lp norm over windows or whole planes, and MaxUnpool. */
#include "ops/nn/pool.h"

#include "ops/checks.h"
#include "ops/nn/product.h"

#include <inttypes.h>
#include <math.h>

enum { MAXIMUM, AVERAGE, NORM };

static ig_status check_options(const ig_node *node) {
    int64_t value;
    if (node->op->variant == NORM) return ig_attr_count(node, "p", &value);
    return ig_attr_between(node, "storage_order", 0, 1, &value);
}

static ig_status pool_shape(const ig_shape_call *s) {
    const ig_type *x = &s->in[0]->type;
    ig_type *y = &s->out[0].type;
    IG_TRY(ig_expect_rank(s->in[0], "input X", 3, IG_MAX_RANK));
    IG_TRY(check_options(s->node));
    *y = *x;
    IG_TRY(ig_window_shape(s->node, x->rank - 2, x->dim + 2, NULL, y->dim + 2));
    if (s->out_count > 1) s->out[1].type = ig_tensor_type(IG_INT64, y->rank, y->dim);
    return IG_OK;
}

static ig_status global_shape(const ig_shape_call *s) {
    ig_type *y = &s->out[0].type;
    IG_TRY(ig_expect_rank(s->in[0], "input X", 2, IG_MAX_RANK));
    IG_TRY(check_options(s->node));
    *y = s->in[0]->type;
    for (int i = 2; i < y->rank; i++) y->dim[i] = ig_dim_of(1);
    return IG_OK;
}

/* The elements of a plane that one window covers, in row-major order. */
typedef struct footprint {
    int64_t *sources;
    int64_t count;
    double padded_count; /* with those in the padding */
} footprint;

/* Clips the window first, so that padding costs nothing. */
static void find_footprint(const ig_window *w, const int64_t *position, footprint *f) {
    int64_t pitch = 1;
    f->sources[0] = 0;
    f->count = 1;
    f->padded_count = 1;
    for (int axis = w->rank - 1; axis >= 0; axis--) {
        int64_t start = position[axis] * w->stride[axis] - w->pad_begin[axis];
        int64_t step = w->dilation[axis], room = w->input[axis] - start;
        int64_t first = ig_ceil_div(ig_max(0, -start), step);
        int64_t end = ig_min(w->kernel[axis], ig_ceil_div(ig_max(0, room), step));
        for (int64_t tap = end - 1; tap >= first; tap--)
            for (int64_t i = 0; i < f->count; i++)
                f->sources[(tap - first) * f->count + i] =
                    (start + tap * step) * pitch + f->sources[i];
        f->count *= ig_max(0, end - first);
        f->padded_count *=
            (double)ig_min(w->kernel[axis], ig_ceil_div(room + w->pad_end[axis], step));
        pitch *= w->input[axis];
    }
}

/* The first largest element, or the first NaN; -1 if there is no element. */
static int64_t find_largest(const ig_number *plane, const footprint *f, bool integer) {
    int64_t best = f->count ? f->sources[0] : -1;
    for (int64_t i = 1; i < f->count; i++) {
        ig_number value = plane[f->sources[i]];
        if (!integer && isnan(plane[best].real)) break;
        if (integer ? (int64_t)value.whole > (int64_t)plane[best].whole
                    : !(value.real <= plane[best].real))
            best = f->sources[i];
    }
    return best;
}

static int64_t column_major(const ig_window *w, int64_t row_major) {
    int64_t index = 0;
    for (int axis = w->rank - 1; axis >= 0; axis--) {
        index = index * w->input[axis] + row_major % w->input[axis];
        row_major /= w->input[axis];
    }
    return index;
}

typedef struct pooling {
    ig_window window;
    ig_number *x;
    ig_tensor *y, *indices;
    int64_t plane_size;
    bool column_major, count_padding;
    double p;
} pooling;

static void put_maximum(const pooling *v, int64_t plane, const footprint *f, int64_t at) {
    const ig_number *x = v->x + plane * v->plane_size;
    int64_t best = find_largest(x, f, ig_is_integer(v->y->dtype));
    if (best < 0) {
        ig_put_nearest(v->y, at, -INFINITY);
    } else {
        ig_put_number(v->y, at, x[best]);
        best = plane * v->plane_size + (v->column_major ? column_major(&v->window, best) : best);
    }
    if (v->indices) ig_put_int(v->indices, at, best);
}

static void put_average(const pooling *v, int64_t plane, const footprint *f, int64_t at) {
    const ig_number *x = v->x + plane * v->plane_size;
    double sum = 0;
    for (int64_t i = 0; i < f->count; i++) sum += x[f->sources[i]].real;
    ig_put(v->y, at, sum / (v->count_padding ? f->padded_count : (double)f->count));
}

static void put_norm(const pooling *v, int64_t plane, const footprint *f, int64_t at) {
    const ig_number *x = v->x + plane * v->plane_size;
    double sum = 0;
    for (int64_t i = 0; i < f->count; i++) sum += pow(fabs(x[f->sources[i]].real), v->p);
    ig_put(v->y, at, pow(sum, 1 / v->p));
}

static ig_status pool_reference(const ig_call *c) {
    static void (*const put[])(const pooling *, int64_t, const footprint *, int64_t) = {
        [MAXIMUM] = put_maximum, [AVERAGE] = put_average, [NORM] = put_norm};
    const ig_tensor *x = c->in[0];
    ig_tensor *y = c->out[0];
    if (!ig_count(y)) return IG_OK;
    /* A global pool has no kernel_shape: its one window is the plane. */
    const int64_t *kernel = ig_find_attr(c->node, "kernel_shape") ? NULL : x->dim + 2;
    pooling v = {.window = ig_window_of(c->node, x->rank - 2, x->dim + 2, y->dim + 2, kernel),
                 .x = IG_NEW(c->scratch, ig_number, ig_count(x)),
                 .y = y,
                 .indices = c->out_count > 1 ? c->out[1] : NULL,
                 .plane_size = ig_count_from(x, 2),
                 .column_major = ig_attr_int(c->node, "storage_order"),
                 .count_padding = ig_attr_int(c->node, "count_include_pad"),
                 .p = (double)ig_attr_int(c->node, "p")};
    ig_widen_numbers(x, 0, 1, ig_count(x), v.x);
    int64_t most = 1, position[IG_MAX_SPATIAL] = {0};
    for (int i = 0; i < v.window.rank; i++)
        most *= ig_max(1, ig_min(v.window.kernel[i], v.window.input[i]));
    footprint f = {.sources = IG_NEW(c->scratch, int64_t, most)};
    int64_t planes = ig_count_between(y, 0, 2), pixels = ig_count_from(y, 2);
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        find_footprint(&v.window, position, &f);
        for (int64_t plane = 0; plane < planes; plane++)
            put[c->node->op->variant](&v, plane, &f, plane * pixels + pixel);
        ig_next_index(v.window.rank, v.window.output, position);
    }
    return IG_OK;
}

static ig_status unpool_shape(const ig_shape_call *s) {
    const ig_type *x = &s->in[0]->type;
    ig_type *y = &s->out[0].type;
    IG_TRY(ig_expect_rank(s->in[0], "input X", 3, IG_MAX_RANK));
    IG_TRY(ig_expect_shape(s->in[1], "input I", x->rank, x->dim));
    *y = *x;
    IG_TRY(ig_transposed_window_shape(s->node, x->rank - 2, x->dim + 2, NULL, y->dim + 2));
    if (!s->in[2]) return IG_OK;
    int count;
    IG_TRY(ig_expect_shape(s->in[2], "input output_shape", IG_DIMS(ig_dim_of(x->rank))));
    for (int i = 0; i < y->rank; i++) y->dim[i] = IG_DIM_UNKNOWN;
    return ig_read_elements(s->in[2], "input output_shape", y->dim, y->rank, &count);
}

static ig_status unpool_reference(const ig_call *c) {
    ig_tensor *y = c->out[0];
    int64_t size = ig_count(y);
    ig_zero_tensor(y);
    for (int64_t i = 0, count = ig_count(c->in[0]); i < count; i++) {
        int64_t index = ig_get_int(c->in[1], i);
        if (index < 0 || index >= size)
            return IG_INVALID("index %" PRId64 " is outside an output of %" PRId64 " elements",
                              index, size);
        ig_copy_elements(y, index, c->in[0], i, 1);
    }
    return IG_OK;
}

const ig_op ig_pool_ops[] = {
    {.name = "MaxPool",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS | IG_BYTE_INTEGERS,
     .min_outputs = 1,
     .max_outputs = 2,
     .attrs = IG_ATTRS(IG_MAX_POOL_ATTRS),
     .variant = MAXIMUM,
     .shape = pool_shape,
     .reference = pool_reference},
    {.name = "AveragePool",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_AVERAGE_POOL_ATTRS),
     .variant = AVERAGE,
     .shape = pool_shape,
     .reference = pool_reference},
    {.name = "LpPool",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_POOL_ATTRS, IG_INT("p", 2)),
     .variant = NORM,
     .shape = pool_shape,
     .reference = pool_reference},
    {.name = "GlobalMaxPool",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS,
     .variant = MAXIMUM,
     .shape = global_shape,
     .reference = pool_reference},
    {.name = "GlobalAveragePool",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS,
     .variant = AVERAGE,
     .shape = global_shape,
     .reference = pool_reference},
    {.name = "GlobalLpPool",
     .since = 1,
     .inputs = "T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("p", 2)),
     .variant = NORM,
     .shape = global_shape,
     .reference = pool_reference},
    {.name = "MaxUnpool",
     .since = 9,
     .inputs = "T l l?",
     .T = IG_FLOATS,
     .attrs =
         IG_ATTRS(IG_REQUIRED("kernel_shape", IG_ATTR_INTS), IG_INTS("pads"), IG_INTS("strides")),
     .value_inputs = IG_INPUT(2),
     .shape = unpool_shape,
     .reference = unpool_reference},
    {0},
};
