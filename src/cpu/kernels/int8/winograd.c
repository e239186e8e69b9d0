/* A 3x3 QConv by Winograd's F(4, 3) in integers, which gives the very sums of the direct way.
 *
 * On the points 0, 1, -1, 2, -2 and infinity, the transformed codes fit 16 bits, and so do the
 * weights once their transform is scaled to integers. The products then give 576 times each sum,
 * modulo 2^32. Dividing by 9 loses nothing in that ring and dividing by 64 loses six bits, so a
 * sum is recovered if it is below 2^25; the tactic fits only weights that guarantee it. */
#include <stdlib.h>

#include "cpu/kernels/int8/layer.h"
#include "cpu/kernels/int8/product.h"

enum {
    KERNEL = 3,
    SIDE = 4, /* of a tile of the output */
    PATCH = SIDE + KERNEL - 1,
    POINTS = PATCH * PATCH,
    COLUMNS = IG_BYTE_LANES, /* filters in a task */
    SUM_LIMIT = 1 << 25,
    BLOCK_BYTES = 262144, /* of transformed input, which stays in L2 */
    FEWEST_TILES = 16,    /* in a block, to repay fetching the weights */
    MOST_TILES = 25,
    THREAD_CYCLES = 20000
};

#define INVERSE_OF_9 0x38e38e39U

/* A task is a set of filters for a block of tiles. */
typedef struct winograd {
    ig_geometry geometry;
    int64_t across, down, tiles; /* across and down one image, and in all */
    int64_t blocks, block_tiles, filter_sets;
    int threads;
    ig_qlayer layer;
    const uint8_t *padding; /* a pixel of zero points */
    ig_workspace inputs, products, sums;
} winograd;

/* ---- Planning ---- */

/* The bound is reached when each code is at the end of the range that suits its weight's sign. */
static bool sums_are_small(const ig_tensor *w, int zero_point) {
    const int64_t depth = ig_count_from(w, 1), above = UINT8_MAX - zero_point;
    if (depth * ig_max(above, zero_point) * -INT8_MIN < SUM_LIMIT) return true;
    const int8_t *weights = w->data;
    for (int64_t filter = 0; filter < w->dim[0]; filter++, weights += depth) {
        int64_t total = 0, size = 0;
        for (int64_t k = 0; k < depth; k++) {
            total += weights[k];
            size += abs(weights[k]);
        }
        int64_t positive = (size + total) / 2, negative = size - positive;
        if (positive * above + negative * zero_point >= SUM_LIMIT ||
            positive * zero_point + negative * above >= SUM_LIMIT)
            return false;
    }
    return true;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    if (!ig_fits_qlayer(node) || ig_attr_int(node, "group") != 1) return false;
    const ig_tensor *w = node->in[1]->fact.constant;
    if (w->rank != 4 || w->dim[1] % IG_SHORT_LANES || w->dim[2] != KERNEL || w->dim[3] != KERNEL)
        return false;
    for (int axis = IG_HEIGHT_AXIS; axis < IG_AXES; axis++)
        if (ig_step_attr(node, "strides", axis) != 1 || ig_step_attr(node, "dilations", axis) != 1)
            return false;
    ig_layer_coding coding = ig_get_layer_coding(node);
    return coding.dynamic == IG_STATIC && !coding.w_zero_points &&
           sums_are_small(w, coding.x.zero_point);
}

static int64_t weight_bytes(int64_t channels, int64_t filters) {
    return POINTS * channels * ig_round_up(filters, COLUMNS) * (int64_t)sizeof(int16_t);
}

static double cycles_of(const winograd *w) {
    const ig_geometry *g = &w->geometry;
    double vectors = (double)ig_round_up(g->filters, IG_QPANEL) / IG_LANES;
    double products = POINTS * ((double)g->channels / 2 * ig_step_cycles(IG_BY_PAIRS) + 2);
    double outputs = SIDE * SIDE * (4 + IG_FINISH_CYCLES);
    double inputs = 120.0 * (double)g->channels / IG_SHORT_LANES;
    double compute = (double)w->tiles * (vectors * (products + outputs) + inputs);
    double memory = (double)weight_bytes(g->channels, g->filters) * IG_MEMORY_FLOAT_CYCLES / 4;
    return fmax(compute, memory) + 0.25 * fmin(compute, memory);
}

static winograd plan_of(ig_geometry g, int threads) {
    winograd w = {.geometry = g,
                  .across = ig_ceil_div(g.axis[IG_WIDTH_AXIS].output, SIDE),
                  .down = ig_ceil_div(g.axis[IG_HEIGHT_AXIS].output, SIDE),
                  .filter_sets = ig_ceil_div(g.filters, COLUMNS)};
    w.tiles = g.images * w.down * w.across;
    w.threads = (int)fmax(1, fmin(threads, cycles_of(&w) / THREAD_CYCLES));
    int64_t most = BLOCK_BYTES / (POINTS * g.channels * (int64_t)sizeof(int16_t));
    most = ig_max(FEWEST_TILES, ig_min(most, MOST_TILES));
    w.blocks = ig_ceil_div(w.tiles, most);
    if (w.tiles >= (int64_t)w.threads * FEWEST_TILES || w.filter_sets < w.threads)
        w.blocks = ig_round_up(w.blocks, w.threads);
    w.block_tiles = ig_round_up(ig_ceil_div(w.tiles, w.blocks), IG_QROWS);
    w.blocks = ig_ceil_div(w.tiles, w.block_tiles);
    return w;
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    (void)tactic;
    winograd w = plan_of(ig_estimated_geometry(node), threads);
    return cycles_of(&w) / w.threads * IG_CYCLE_SECONDS;
}

/* ---- The transforms, each along one axis ---- */

/* Times 24, but the last point times 6: transform_products makes up the rest. */
IG_INLINE void transform_weights(const ig_svec *g, int step, ig_svec *u, int u_step) {
    ig_svec ends = g[0] + g[2 * step], far = g[0] + 4 * g[2 * step];
    u[0] = 6 * g[0];
    u[u_step] = -4 * (ends + g[step]);
    u[2 * u_step] = -4 * (ends - g[step]);
    u[3 * u_step] = far + 2 * g[step];
    u[4 * u_step] = far - 2 * g[step];
    u[5 * u_step] = 6 * g[2 * step];
}

IG_INLINE void transform_codes(const ig_svec *d, ig_svec *v) {
    ig_svec even = d[4] - d[2], odd = d[3] - d[1];
    ig_svec near_even = d[4] - 4 * d[2], near_odd = d[3] - 4 * d[1];
    v[0] = 4 * (d[0] - d[2]) + even;
    v[1] = near_even + near_odd;
    v[2] = near_even - near_odd;
    v[3] = even + 2 * odd;
    v[4] = even - 2 * odd;
    v[5] = d[5] - d[3] - 4 * odd;
}

IG_INLINE void transform_products(const ig_sums *m, ig_sums *y) {
    ig_sums near_even = m[1] + m[2], near_odd = m[1] - m[2];
    ig_sums far_even = m[3] + m[4], far_odd = (m[3] - m[4]) << 1;
    y[0] = m[0] + near_even + far_even;
    y[1] = near_odd + far_odd;
    y[2] = near_even + (far_even << 2);
    y[3] = near_odd + ((far_odd + m[5]) << 2);
}

/* ---- Weights: [filter sets][POINTS][panels][channels / 2][IG_QPANEL][2] ---- */

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *w = node->in[1]->fact.constant;
    return (size_t)weight_bytes(w->dim[1], w->dim[0]);
}

/* One vector of each point: two channels of IG_LANES filters. */
static void pack_vector(const ig_tensor *w, int64_t filter, int64_t channel, int16_t *to) {
    enum { TAPS = KERNEL * KERNEL };
    const int64_t channels = w->dim[1];
    int16_t taps[TAPS][IG_SHORT_LANES] = {0};
    for (int64_t i = 0; i < 2 * ig_min(IG_LANES, w->dim[0] - filter); i++) {
        const int8_t *from = w->data;
        from += ((filter + i / 2) * channels + channel + i % 2) * TAPS;
        IG_EACH (tap, TAPS) taps[tap][i] = (int16_t)from[tap];
    }
    ig_svec g[TAPS], half[PATCH * KERNEL], u[POINTS];
    memcpy(g, taps, sizeof g);
    for (int x = 0; x < KERNEL; x++) transform_weights(g + x, KERNEL, half + x, KERNEL);
    for (int y = 0; y < PATCH; y++) transform_weights(half + y * KERNEL, 1, u + y * PATCH, 1);
    for (int point = 0; point < POINTS; point++)
        ig_store_bytes(to + point * channels * COLUMNS, (ig_bvec)u[point]);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic;
    (void)node;
    const int64_t channels = in[1]->dim[1];
    for (int64_t filter = 0; filter < in[1]->dim[0]; filter += IG_LANES) {
        int64_t set = filter / COLUMNS, panel = filter % COLUMNS / IG_QPANEL;
        int16_t *to = (int16_t *)packed + (set * POINTS * COLUMNS + panel * IG_QPANEL) * channels;
        for (int64_t channel = 0; channel < channels; channel += 2)
            pack_vector(in[1], filter, channel, to + channel * IG_QPANEL + filter % IG_QPANEL * 2);
    }
}

/* ---- Running ---- */

/* The bytes from one point's tiles to the next's, which must not all share a set of the cache. */
static int64_t input_pitch(const winograd *w) {
    return (w->block_tiles * w->geometry.channels * (int64_t)sizeof(int16_t)) | IG_ALIGNMENT;
}

static int64_t product_pitch(const winograd *w) {
    return w->block_tiles * COLUMNS | IG_ALIGNMENT / (int64_t)sizeof(uint32_t);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    winograd *w = launch->state = IG_NEW(arena, winograd, 1);
    *w = plan_of(ig_geometry_of(launch->node, launch->in[0], launch->in[1], launch->out[0]),
                 launch->threads);
    w->layer = ig_prepare_qlayer(launch, arena);
    w->padding = memset(IG_NEW(arena, uint8_t, w->geometry.channels), w->layer.coding.x.zero_point,
                        (size_t)w->geometry.channels);
    const int64_t size = sizeof(uint32_t);
    w->inputs = ig_reserve_workspace(launch, w->threads, POINTS * input_pitch(w));
    w->products = ig_reserve_workspace(launch, w->threads, POINTS * product_pitch(w) * size);
    w->sums =
        ig_reserve_workspace(launch, w->threads, SIDE * SIDE * w->block_tiles * COLUMNS * size);
}

/* The first output pixel of a tile. */
typedef struct corner {
    int64_t image, y, x;
} corner;

static corner corner_of(const winograd *w, int64_t tile) {
    int64_t line = tile / w->across;
    return (corner){line / w->down, line % w->down * SIDE, tile % w->across * SIDE};
}

static void find_pixels(const winograd *w, const uint8_t *codes, corner at,
                        const uint8_t *pixels[PATCH][PATCH]) {
    const ig_slide *y = &w->geometry.axis[IG_HEIGHT_AXIS], *x = &w->geometry.axis[IG_WIDTH_AXIS];
    for (int i = 0; i < PATCH; i++) {
        for (int j = 0; j < PATCH; j++) {
            int64_t iy = at.y + i - y->pad, ix = at.x + j - x->pad;
            pixels[i][j] = w->padding;
            if (iy < 0 || iy >= y->input || ix < 0 || ix >= x->input) continue;
            int64_t pixel = (at.image * y->input + iy) * x->input + ix;
            pixels[i][j] = codes + pixel * w->geometry.pixel_stride;
        }
    }
}

static void transform_patch(const winograd *w, const uint8_t *pixels[PATCH][PATCH], uint8_t *to) {
    /* A constant shows at only one point, where the weights along each axis add up to -6. */
    const int16_t zero = (int16_t)(w->layer.coding.x.zero_point * -6);
    const int64_t pitch = input_pitch(w);
    for (int64_t c = 0; c < w->geometry.channels; c += IG_SHORT_LANES, to += IG_BYTE_LANES) {
        ig_svec half[PATCH][PATCH], d[PATCH], v[PATCH];
        for (int y = 0; y < PATCH; y++) {
            IG_EACH (x, PATCH) d[x] = ig_load_shorts(pixels[y][x] + c);
            transform_codes(d, half[y]);
            half[y][1] -= zero;
        }
        for (int x = 0; x < PATCH; x++) {
            IG_EACH (y, PATCH) d[y] = half[y][x];
            transform_codes(d, v);
            IG_EACH (y, PATCH) ig_store_bytes(to + (y * PATCH + x) * pitch, (ig_bvec)v[y]);
        }
    }
}

static void multiply(const ig_launch *launch, const ig_block *b, int worker) {
    const winograd *w = launch->state;
    const int64_t channels = w->geometry.channels, row_bytes = channels * (int64_t)sizeof(int16_t);
    const uint8_t *inputs = ig_workspace_of(launch, w->inputs, worker);
    uint32_t *products = ig_workspace_of(launch, w->products, worker);
    ig_qproduct t = {.multiplier = IG_BY_PAIRS,
                     .rows = b->rows,
                     .panels = ig_ceil_div(b->columns, IG_QPANEL),
                     .steps = channels / 2,
                     .w = (const uint8_t *)launch->packed + b->column * POINTS * row_bytes,
                     .pitch = row_bytes,
                     .stride = COLUMNS,
                     .pace = (uintptr_t)ig_ceil_div(IG_QSTEP, ig_ceil_div(b->rows, IG_QROWS))};
    for (int point = 0; point < POINTS; point++, t.w += COLUMNS * row_bytes) {
        t.ahead = (uintptr_t)t.w + (uintptr_t)(COLUMNS * row_bytes);
        t.x = inputs + point * input_pitch(w);
        t.sums = products + point * product_pitch(w);
        ig_multiply_tiles(&t);
    }
}

/* One vector of filters of one tile. Its rows of sums are `line` apart. */
static void recover_sums(const uint32_t *products, int64_t pitch, uint32_t *sums, int64_t line) {
    ig_sums half[PATCH][SIDE], m[PATCH], out[SIDE];
    for (int y = 0; y < PATCH; y++) {
        IG_EACH (x, PATCH) m[x] = ig_load_sums(products + (y * PATCH + x) * pitch);
        transform_products(m, half[y]);
    }
    for (int x = 0; x < SIDE; x++) {
        IG_EACH (y, PATCH) m[y] = half[y][x];
        transform_products(m, out);
        IG_EACH (y, SIDE)
            ig_store_sums(sums + y * line + x * COLUMNS,
                          (ig_sums)((ig_ivec)(out[y] * INVERSE_OF_9) >> 6));
    }
}

/* Takes the tiles that lie side by side together. */
static void finish(const ig_qrun *run, const ig_block *b, int worker) {
    const winograd *w = run->job.launch->state;
    const int64_t height = w->geometry.axis[IG_HEIGHT_AXIS].output;
    const int64_t width = w->geometry.axis[IG_WIDTH_AXIS].output;
    const uint32_t *products = ig_workspace_of(run->job.launch, w->products, worker);
    uint32_t *sums = ig_workspace_of(run->job.launch, w->sums, worker);
    for (int64_t done = 0, count; done < b->rows; done += count) {
        corner at = corner_of(w, b->row + done);
        count = ig_min(b->rows - done, w->across - at.x / SIDE);
        int64_t line = count * SIDE * COLUMNS;
        for (int64_t i = 0; i < count; i++)
            for (int64_t c = 0; c < b->columns; c += IG_LANES)
                recover_sums(products + (done + i) * COLUMNS + c, product_pitch(w),
                             sums + i * SIDE * COLUMNS + c, line);
        for (int64_t y = 0; y < ig_min(SIDE, height - at.y); y++) {
            ig_sum_block block = {.data = sums + y * line,
                                  .stride = COLUMNS,
                                  .row = (at.image * height + at.y + y) * width + at.x,
                                  .column = b->column,
                                  .rows = ig_min(count * SIDE, width - at.x),
                                  .columns = b->columns};
            ig_finish_sums(run, &block);
        }
    }
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_qrun *run = argument;
    const ig_launch *launch = run->job.launch;
    const winograd *w = launch->state;
    ig_block b = {.row = task / w->filter_sets * w->block_tiles,
                  .column = task % w->filter_sets * COLUMNS};
    b.rows = ig_min(w->block_tiles, w->tiles - b.row);
    b.columns = ig_min(COLUMNS, w->geometry.filters - b.column);
    if (!ig_holds_rows(&run->job, worker, &b)) {
        int16_t *inputs = ig_workspace_of(launch, w->inputs, worker);
        for (int64_t i = 0; i < b.rows; i++) {
            const uint8_t *pixels[PATCH][PATCH];
            find_pixels(w, run->codes, corner_of(w, b.row + i), pixels);
            transform_patch(w, pixels, (uint8_t *)(inputs + i * w->geometry.channels));
        }
    }
    multiply(launch, &b, worker);
    finish(run, &b, worker);
}

static ig_status run(const ig_launch *launch) {
    const winograd *w = launch->state;
    ig_run_qlayer(launch, &w->layer, w->threads, w->blocks * w->filter_sets, run_task);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_int8_winograd_tactics)[] = {
    {IG_QLAYER_TACTIC("int8_winograd", "QConv")},
    {0},
};
