/* Maximum and average pools over channels-last tensors of up to three spatial axes. */
#include "cpu/kernels/pool.h"

#include "backend/scratch.h"
#include "cpu/kernels/fits.h"
#include "cpu/kernels/folds.h"
#include "cpu/loops.h"
#include "cpu/taps.h"

enum { DEPTH, HEIGHT, WIDTH, AXES };

/* The taps of one output position that fall inside the input, along one axis. */
typedef struct span {
    int64_t first, count;
    float counted; /* what an average divides by */
} span;

typedef struct pool_axis {
    int64_t input, output, dilation;
    const span *spans;
} pool_axis;

struct ig_pool {
    pool_axis axis[AXES];
    int64_t channels, window;
    /* Unless it is empty, each worker first folds the window's rows into it. */
    ig_workspace line;
};

static bool fits_pool(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_float32(tactic, node) && ig_attr_ints(node, "kernel_shape").count <= AXES;
}

static pool_axis plan_axis(ig_arena *arena, const ig_window *w, int axis, bool count_padding) {
    static const span whole = {0, 1, 1};
    if (axis < 0) return (pool_axis){1, 1, 1, &whole};
    span *spans = IG_NEW(arena, span, w->output[axis]);
    int64_t step = w->dilation[axis];
    for (int64_t o = 0; o < w->output[axis]; o++) {
        int64_t start = o * w->stride[axis] - w->pad_begin[axis];
        int64_t room = w->input[axis] - start;
        int64_t padded = ig_min(w->kernel[axis], ig_ceil_div(room + w->pad_end[axis], step));
        ig_taps inside = ig_taps_inside(w, axis, o);
        spans[o] = (span){.first = inside.first, .count = inside.count};
        spans[o].counted = (float)(count_padding ? padded : spans[o].count);
    }
    return (pool_axis){w->input[axis], w->output[axis], ig_min(step, w->input[axis]), spans};
}

ig_pool *ig_plan_pool(ig_arena *arena, const ig_window *w, bool count_padding) {
    ig_pool *p = IG_NEW(arena, ig_pool, 1);
    for (int i = 0; i < AXES; i++)
        p->axis[i] = plan_axis(arena, w, i - (AXES - w->rank), count_padding);
    return p;
}

static void prepare_pool(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    int rank = x->rank - 2;
    ig_window w = ig_window_of(launch->node, rank, x->dim + 1, launch->out[0]->dim + 1, NULL);
    bool count_padding = ig_attr_int(launch->node, "count_include_pad");
    ig_pool *p = launch->state = ig_plan_pool(arena, &w, count_padding);
    p->channels = x->dim[x->rank - 1];
    int64_t rows = 1;
    for (int i = 0; i < rank - 1; i++) rows *= ig_min(w.kernel[i], w.input[i]);
    const pool_axis *across = &p->axis[WIDTH];
    int64_t columns = ig_min(w.kernel[rank - 1], across->input);
    p->window = rows * columns;
    /* Two passes pay if they need under half the loads. */
    double separate =
        (double)rows * (double)across->input / (double)across->output + (double)columns;
    if (rank == AXES || 2 * separate < (double)p->window) {
        int64_t bytes = across->input * p->channels * (int64_t)sizeof(float);
        p->line = ig_reserve_workspace(launch, launch->threads, bytes);
    }
}

/* `lines` are the input rows under one row of the output, whose pixels are `stride` apart. */
IG_INLINE void fold_lines(const ig_fold fold, const ig_pool *p, float *line, ig_runs lines,
                          int64_t stride) {
    int64_t pixels = stride == p->channels ? 1 : p->axis[WIDTH].input;
    int64_t length = p->axis[WIDTH].input * p->channels / pixels;
    for (int64_t x = 0; x < pixels; x++) {
        ig_runs runs = lines;
        runs.first += x * stride;
        ig_fold_across(fold, line + x * length, runs, length, 1);
    }
}

/* A whole window of `side` by `side` pixels, the most common kind, with no loop but the channels'.
 */
IG_INLINE void fold_square(const ig_fold fold, float *out, const ig_runs *runs, const int side,
                           int64_t channels, float divisor) {
    for (int64_t c = 0; c < channels; c += IG_LANES) {
        ig_vec total = ig_load(runs->first + c);
        IG_EACH (i, side * side - 1) {
            int64_t offset =
                (i + 1) / side * runs->outer_stride + (i + 1) % side * runs->inner_stride;
            total = ig_fold_step(fold, total, ig_load(runs->first + offset + c), total);
        }
        ig_store(out + c, fold == IG_FOLD_SUM ? total / divisor : total);
    }
}

/* The windows of one line of the output. `runs` is at the start of their first input line. */
typedef struct strip {
    ig_runs runs;
    const span *spans;
    float *out;
    int64_t stride, out_stride, channels;
    float counted; /* along the other axes */
} strip;

/* Folds the windows from `first` on while they are squares of `side`, and returns where that ends.
 */
IG_INLINE int64_t fold_squares(const ig_fold fold, const int side, const strip s, int64_t first,
                               int64_t end) {
    ig_runs runs = s.runs;
    for (; first < end && s.spans[first].count == side; first++) {
        runs.first = s.runs.first + s.spans[first].first * s.stride;
        fold_square(fold, s.out + first * s.out_stride, &runs, side, s.channels,
                    s.counted * s.spans[first].counted);
    }
    return first;
}

IG_INLINE void fold_strip(const ig_fold fold, const strip s, int64_t first, int64_t end) {
    int64_t side = s.channels % IG_LANES ? 0 : s.runs.outer;
    for (int64_t i = first; i < end; i++) {
        if (side == 2) i = fold_squares(fold, 2, s, i, end);
        if (side == 3) i = fold_squares(fold, 3, s, i, end);
        if (i == end) break;
        ig_runs runs = s.runs;
        runs.first += s.spans[i].first * s.stride;
        runs.inner = s.spans[i].count;
        ig_fold_across(fold, s.out + i * s.out_stride, runs, s.channels,
                       s.counted * s.spans[i].counted);
    }
}

/* With a `line` to fold the rows into, the part has all the channels. */
IG_INLINE void pool_part(const ig_fold fold, const ig_pool *p, const ig_tensor *x,
                         const ig_tensor *y, ig_pool_part part, float *line) {
    const pool_axis *depth = &p->axis[DEPTH], *height = &p->axis[HEIGHT], *width = &p->axis[WIDTH];
    int64_t plane = part.line / height->output;
    span zs = depth->spans[plane % depth->output];
    span ys = height->spans[part.line % height->output];
    int64_t stride = ig_row_stride(x);
    int64_t pitch = width->input * stride;
    int64_t source = (plane / depth->output * depth->input + zs.first) * height->input + ys.first;
    const float *in = (const float *)x->data + source * pitch + part.channel;
    ig_runs runs = {.outer = ys.count, .outer_stride = height->dilation * pitch};
    if (line) {
        ig_runs lines = {.first = in,
                         .outer = zs.count,
                         .outer_stride = depth->dilation * height->input * pitch,
                         .inner = ys.count,
                         .inner_stride = runs.outer_stride};
        fold_lines(fold, p, line, lines, stride);
        in = line;
        stride = p->channels;
        runs.outer = 1;
    }
    runs.first = in;
    runs.inner_stride = width->dilation * stride;
    strip s = {.runs = runs,
               .spans = width->spans,
               .stride = stride,
               .out_stride = ig_row_stride(y),
               .channels = part.channels,
               .counted = zs.counted * ys.counted};
    s.out = (float *)y->data + part.line * width->output * s.out_stride + part.channel;
    fold_strip(fold, s, part.first, part.end);
}

void ig_max_pool_part(const ig_pool *p, const ig_tensor *x, const ig_tensor *y, ig_pool_part part) {
    pool_part(IG_FOLD_MAX_OR_NAN, p, x, y, part, NULL);
}

IG_INLINE void pool_rows(const ig_fold fold, const ig_launch *launch, int64_t first, int64_t end,
                         int worker) {
    const ig_pool *p = launch->state;
    float *line = p->line.bytes ? ig_workspace_of(launch, p->line, worker) : NULL;
    ig_pool_part part = {.end = p->axis[WIDTH].output, .channels = p->channels};
    for (part.line = first; part.line < end; part.line++)
        pool_part(fold, p, launch->in[0], launch->out[0], part, line);
}

static void max_rows(const void *launch, int64_t first, int64_t end, int worker) {
    pool_rows(IG_FOLD_MAX_OR_NAN, launch, first, end, worker);
}

static void average_rows(const void *launch, int64_t first, int64_t end, int worker) {
    pool_rows(IG_FOLD_SUM, launch, first, end, worker);
}

static ig_status run_pool(const ig_launch *launch) {
    const ig_pool *p = launch->state;
    int64_t rows = launch->out[0]->dim[0] * p->axis[DEPTH].output * p->axis[HEIGHT].output;
    int64_t cost = ig_saturating_mul(p->axis[WIDTH].output * p->channels, p->window);
    bool sums = launch->tactic->variant[0] == IG_FOLD_SUM;
    ig_parallel_ranges(launch->threads, rows, cost, sums ? average_rows : max_rows, launch);
    return IG_OK;
}

#define POOL(name_, op_, fold)                                                                     \
    {                                                                                              \
        .name = (name_), .op = (op_), .domain = IG_INGOT_DOMAIN, .variant = {fold},                \
        .strided_inputs = IG_INPUT(0), .strided_outputs = IG_ALL_PORTS, .fits = fits_pool,         \
        .prepare = prepare_pool, .run = run_pool                                                   \
    }

const ig_tactic IG_ISA(ig_pool_tactics)[] = {
    POOL("max_pool", "MaxPool", IG_FOLD_MAX_OR_NAN),
    POOL("average_pool", "AveragePool", IG_FOLD_SUM),
    {0},
};
