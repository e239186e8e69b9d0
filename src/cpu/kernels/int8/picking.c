/* MaxPool and nearest Resize of codes, which only pick among them. */
#include "cpu/bytes.h"
#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "cpu/taps.h"
#include "ops/nn/resize.h"

/* ---- MaxPool, over one or two spatial axes ---- */

typedef struct pool_axis {
    int64_t input, output, dilation;
    const ig_taps *taps;
} pool_axis;

typedef struct pool {
    pool_axis down, across;
    int64_t channels, window;
} pool;

static bool fits_pool(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_UINT8)) &&
           ig_attr_ints(node, "kernel_shape").count <= 2;
}

static pool_axis plan_axis(ig_arena *arena, const ig_window *w, int axis) {
    static const ig_taps only = {0, 1};
    if (axis < 0) return (pool_axis){1, 1, 1, &only};
    ig_taps *all = IG_NEW(arena, ig_taps, w->output[axis]);
    for (int64_t o = 0; o < w->output[axis]; o++) all[o] = ig_taps_inside(w, axis, o);
    return (pool_axis){w->input[axis], w->output[axis], ig_min(w->dilation[axis], w->input[axis]),
                       all};
}

static void prepare_pool(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    int rank = x->rank - 2;
    ig_window w = ig_window_of(launch->node, rank, x->dim + 1, launch->out[0]->dim + 1, NULL);
    pool *p = launch->state = IG_NEW(arena, pool, 1);
    *p = (pool){plan_axis(arena, &w, rank - 2), plan_axis(arena, &w, rank - 1), x->dim[rank + 1],
                ig_window_taps(&w)};
}

/* A window's pixels. */
typedef struct window {
    const uint8_t *first;
    int64_t rows, row_step, columns, column_step;
} window;

IG_INLINE void pool_vector(uint8_t *out, const window w, int64_t at, const int64_t count) {
    ig_bvec most = {0};
    for (int64_t y = 0; y < w.rows; y++) {
        const uint8_t *row = w.first + y * w.row_step + at;
        for (int64_t x = 0; x < w.columns; x++)
            most = ig_bmax(most, ig_load_bytes_upto(row + x * w.column_step, count));
    }
    ig_store_bytes_upto(out + at, most, count);
}

static void pool_lines(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const pool p = *(const pool *)launch->state;
    const int64_t stride = ig_row_stride(launch->in[0]), pitch = p.across.input * stride;
    const int64_t out_stride = ig_row_stride(launch->out[0]);
    for (int64_t line = first; line < end; line++) {
        ig_taps down = p.down.taps[line % p.down.output];
        const uint8_t *in = launch->in[0]->data;
        in += (line / p.down.output * p.down.input + down.first) * pitch;
        for (int64_t x = 0; x < p.across.output; x++) {
            uint8_t *out = launch->out[0]->data;
            out += (line * p.across.output + x) * out_stride;
            window w = {in + p.across.taps[x].first * stride, down.count, p.down.dilation * pitch,
                        p.across.taps[x].count, p.across.dilation * stride};
            int64_t at = 0;
            for (; at + IG_BYTE_LANES <= p.channels; at += IG_BYTE_LANES)
                pool_vector(out, w, at, IG_BYTE_LANES);
            if (at < p.channels) pool_vector(out, w, at, p.channels - at);
        }
    }
}

static ig_status run_pool(const ig_launch *launch) {
    const pool *p = launch->state;
    int64_t cost =
        ig_saturating_mul(p->across.output * ig_ceil_div(p->channels, IG_QUAD), p->window);
    ig_parallel_ranges(launch->threads, launch->out[0]->dim[0] * p->down.output, cost, pool_lines,
                       launch);
    return IG_OK;
}

/* ---- Resize ---- */

/* A pixel is a row of the last axis if that axis keeps its size, else a single code. */
typedef struct resize {
    int along; /* the last axis of pixels */
    int64_t channels;
    const int64_t *sources[IG_MAX_RANK];
    int64_t in_strides[IG_MAX_RANK], out_strides[IG_MAX_RANK];
} resize;

static bool fits_resize(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_UINT8)) && ig_attr_is(node, "mode", "nearest") &&
           !ig_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize");
}

static void prepare_resize(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0], *y = launch->out[0];
    resize *r = launch->state = IG_NEW(arena, resize, 1);
    r->along = x->rank - 1;
    for (int axis = 0; axis < x->rank; axis++) {
        ig_resize_taps found = ig_resize_taps_of(arena, launch->node, launch->in, y, axis);
        r->sources[axis] = found.index;
        if (axis == x->rank - 1 && axis > 0 && found.identity) r->along--;
    }
    r->channels = ig_count_from(x, r->along + 1);
    ig_view_strides(x, x->rank, r->in_strides);
    ig_view_strides(y, y->rank, r->out_strides);
}

static void resize_lines(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const resize *r = launch->state;
    const ig_tensor *y = launch->out[0];
    for (int64_t line = first; line < end; line++) {
        const uint8_t *in = launch->in[0]->data;
        uint8_t *out = y->data;
        for (int64_t axis = r->along - 1, rest = line; axis >= 0; rest /= y->dim[axis--]) {
            in += r->sources[axis][rest % y->dim[axis]] * r->in_strides[axis];
            out += rest % y->dim[axis] * r->out_strides[axis];
        }
        for (int64_t o = 0; o < y->dim[r->along]; o++)
            memcpy(out + o * r->out_strides[r->along],
                   in + r->sources[r->along][o] * r->in_strides[r->along], (size_t)r->channels);
    }
}

static ig_status run_resize(const ig_launch *launch) {
    const resize *r = launch->state;
    const ig_tensor *y = launch->out[0];
    int64_t cost = y->dim[r->along] * ig_max(r->channels / IG_QUAD, IG_BYTE_LANES);
    ig_parallel_ranges(launch->threads, ig_count_between(y, 0, r->along), cost, resize_lines,
                       launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_int8_picking_tactics)[] = {
    {.name = "int8_max_pool",
     .op = "MaxPool",
     .domain = IG_INGOT_DOMAIN,
     .strided_inputs = IG_INPUT(0),
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_pool,
     .prepare = prepare_pool,
     .run = run_pool},
    {.name = "int8_resize",
     .op = "Resize",
     .strided_inputs = IG_INPUT(0),
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_resize,
     .prepare = prepare_resize,
     .run = run_resize},
    {0},
};
