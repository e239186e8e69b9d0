/* Starts a run of an 8-bit layer, quantizing its input first if that is float32. */
#include "cpu/kernels/int8/layer.h"
#include "cpu/loops.h"

enum { PIECE = 4096 }; /* floats of a dense tensor that count as one run */

typedef struct range {
    float low, high;
} range;

/* The input as runs of floats, of which the last may be short. */
typedef struct float_runs {
    const float *values;
    int64_t length, stride, total;
    uint8_t *codes;
    ig_coding *codings;
    range *ranges; /* one for each worker */
} float_runs;

static int64_t run_length(const float_runs *f, int64_t run) {
    return ig_min(f->length, f->total - run * f->length);
}

/* Passes over NaN. */
static range widen(range r, const float *values, int64_t count) {
    ig_vec low[IG_QUAD], high[IG_QUAD];
    IG_EACH (j, IG_QUAD) low[j] = high[j] = ig_zero();
    int64_t at = 0;
    for (; at + IG_QUAD * IG_LANES <= count; at += IG_QUAD * IG_LANES) {
        IG_EACH (j, IG_QUAD) {
            low[j] = ig_vmin(ig_load(values + at + j * IG_LANES), low[j]);
            high[j] = ig_vmax(ig_load(values + at + j * IG_LANES), high[j]);
        }
    }
    for (; at < count; at += IG_LANES) {
        low[0] = ig_vmin(ig_load_upto(values + at, count - at), low[0]);
        high[0] = ig_vmax(ig_load_upto(values + at, count - at), high[0]);
    }
    ig_vec least = ig_splat(r.low), most = ig_splat(r.high);
    IG_EACH (j, IG_QUAD) {
        least = ig_vmin(low[j], least);
        most = ig_vmax(high[j], most);
    }
    return (range){-ig_max_lanes(-least), ig_max_lanes(most)};
}

static void measure_runs(const void *job, int64_t first, int64_t end, int worker) {
    const float_runs *f = job;
    range r = f->ranges[worker];
    for (int64_t i = first; i < end; i++) r = widen(r, f->values + i * f->stride, run_length(f, i));
    f->ranges[worker] = r;
}

static void quantize_runs(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const float_runs *f = job;
    for (int64_t i = first; i < end; i++)
        ig_quantize_run(f->codes + i * f->length, f->values + i * f->stride, run_length(f, i),
                        f->codings[0]);
}

static void quantize_each_row(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const float_runs *f = job;
    for (int64_t i = first; i < end; i++) {
        range r = widen((range){0}, f->values + i * f->stride, f->length);
        f->codings[i] = ig_coding_of_range(r.low, r.high);
        ig_quantize_run(f->codes + i * f->length, f->values + i * f->stride, f->length,
                        f->codings[i]);
    }
}

static void quantize_whole(float_runs f, int threads) {
    if (f.stride == f.length) f.stride = f.length = PIECE;
    int64_t runs = ig_ceil_div(f.total, f.length);
    range ranges[IG_MAX_THREADS] = {0}, whole = {0};
    f.ranges = ranges;
    ig_parallel_ranges(threads, runs, f.length, measure_runs, &f);
    for (int i = 0; i < threads; i++)
        whole = (range){fminf(whole.low, ranges[i].low), fmaxf(whole.high, ranges[i].high)};
    f.codings[0] = ig_coding_of_range(whole.low, whole.high);
    ig_parallel_ranges(threads, runs, 2 * f.length, quantize_runs, &f);
}

static void quantize_input(const ig_launch *launch, ig_qrun *run) {
    const ig_tensor *x = launch->in[0];
    float_runs f = {.values = x->data,
                    .length = x->dim[x->rank - 1],
                    .stride = ig_row_stride(x),
                    .total = ig_count(x),
                    .codes = (uint8_t *)launch->scratch + run->layer->codes_at,
                    .codings = (ig_coding *)((char *)launch->scratch + run->layer->codings_at)};
    if (run->layer->coding.dynamic == IG_DYNAMIC_ROWS)
        ig_parallel_ranges(launch->threads, f.total / f.length, 3 * f.length, quantize_each_row,
                           &f);
    else
        quantize_whole(f, launch->threads);
    run->codes = f.codes;
    run->codings = f.codings;
}

void ig_run_qlayer(const ig_launch *launch, const ig_qlayer *layer, int threads, int64_t count,
                   ig_task_fn task) {
    const ig_tensor *x = launch->in[0];
    ig_qrun run;
    run.job.launch = launch;
    for (int i = 0; i < threads; i++) run.job.held_row[i] = -1;
    run.layer = layer;
    run.codes = x->data;
    run.codings = &layer->coding.x;
    run.readable = ig_code_stride(launch) == x->dim[x->rank - 1] ? ig_count(x) : 0;
    if (layer->coding.dynamic != IG_STATIC) quantize_input(launch, &run);
    ig_parallel(threads, count, task, &run);
}
