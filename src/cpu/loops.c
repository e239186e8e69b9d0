/* Simplifies loop nests, and divides them among threads. */
#include "cpu/loops.h"

#include "base/threads.h"

enum {
    TASK_COST = 8192, /* less work than this is not worth handing to another core */
    TASKS_PER_THREAD = 8,
    TINY_BLOCK = 32
};

typedef struct ranges {
    ig_range_fn run;
    const void *job;
    int64_t count, tasks;
} ranges;

static void run_range(void *argument, int64_t task, int worker) {
    const ranges *r = argument;
    r->run(r->job, r->count * task / r->tasks, r->count * (task + 1) / r->tasks, worker);
}

void ig_parallel_ranges(int threads, int64_t count, int64_t cost, ig_range_fn run,
                        const void *job) {
    int64_t tasks = ig_min(count, ig_saturating_mul(count, cost) / TASK_COST);
    if (threads < 2 || tasks < 2) {
        if (count) run(job, 0, count, 0);
        return;
    }
    if (tasks > threads) tasks = ig_min(tasks / threads, TASKS_PER_THREAD) * threads;
    ig_parallel(threads, tasks, run_range, &(ranges){run, job, count, tasks});
}

static bool continues(const ig_loop *outer, const ig_loop *inner) {
    for (int s = 0; s < IG_MAX_STREAMS; s++)
        if (outer->stride[s] != inner->stride[s] * inner->count) return false;
    return true;
}

void ig_add_loop(ig_loops *loops, ig_loop loop) {
    if (loop.count == 1) return;
    if (loops->rank && continues(&loops->loop[loops->rank - 1], &loop))
        loop.count *= loops->loop[--loops->rank].count;
    loops->loop[loops->rank++] = loop;
}

void ig_add_broadcast_loops(ig_loops *loops, const ig_tensor *const *in, int in_count,
                            const ig_tensor *out, int out_stream) {
    int64_t strides[IG_MAX_STREAMS][IG_MAX_RANK] = {0};
    for (int i = 0; i < in_count; i++) ig_view_strides(in[i], out->rank, strides[i]);
    ig_view_strides(out, out->rank, strides[out_stream]);
    for (int axis = 0; axis < out->rank; axis++) {
        ig_loop loop = {.count = out->dim[axis]};
        for (int s = 0; s < IG_MAX_STREAMS; s++) loop.stride[s] = strides[s][axis];
        ig_add_loop(loops, loop);
    }
    ig_lengthen_rows(loops);
}

void ig_sink_loop(ig_loops *loops, int from, int to) {
    ig_loop moved = loops->loop[from];
    for (int i = from; i < to; i++) loops->loop[i] = loops->loop[i + 1];
    loops->loop[to] = moved;
}

void ig_lengthen_rows(ig_loops *loops) {
    if (loops->rank < 3) return;
    int rows = loops->rank - 2;
    if (loops->loop[rows].count * ig_column_loop(loops)->count >= TINY_BLOCK) return;
    int longest = rows;
    for (int i = rows - 1; i >= 0; i--)
        if (loops->loop[i].count > loops->loop[longest].count) longest = i;
    ig_sink_loop(loops, longest, rows);
}

void ig_block_loops(ig_loops *loops, int64_t size, int64_t most_columns) {
    enum { ROW_MULTIPLE = 16 }; /* the widest vector */
    while (loops->rank < 2) {
        loops->loop[1] = loops->loop[0];
        loops->loop[0] = (ig_loop){.count = 1};
        loops->rank++;
    }
    loops->block_columns = ig_max(1, ig_min(ig_column_loop(loops)->count, most_columns));
    int64_t rows = ig_max(1, size / loops->block_columns);
    if (rows > ROW_MULTIPLE) rows -= rows % ROW_MULTIPLE;
    loops->block_rows = ig_max(1, ig_min(ig_row_loop(loops)->count, rows));
}

typedef struct blocks {
    const ig_loops *loops;
    ig_block_fn run;
    const void *job;
    int64_t count[IG_MAX_RANK + 1], step[IG_MAX_RANK + 1];
} blocks;

static void run_blocks(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const blocks *b = job;
    const ig_loops *loops = b->loops;
    int last = loops->rank - 1;
    int64_t index[IG_MAX_RANK + 1] = {0};
    for (int64_t axis = last, rest = first; rest; axis--) {
        index[axis] = rest % b->count[axis];
        rest /= b->count[axis];
    }
    for (int64_t block = first; block < end; block++) {
        int64_t offsets[IG_MAX_STREAMS] = {0};
        for (int axis = 0; axis <= last; axis++) {
            int64_t position = index[axis] * b->step[axis];
            for (int s = 0; s < IG_MAX_STREAMS; s++)
                offsets[s] += position * loops->loop[axis].stride[s];
        }
        int64_t rows = ig_row_loop(loops)->count - index[last - 1] * loops->block_rows;
        int64_t columns = ig_column_loop(loops)->count - index[last] * loops->block_columns;
        b->run(b->job, offsets, ig_min(rows, loops->block_rows),
               ig_min(columns, loops->block_columns));
        ig_next_index(loops->rank, b->count, index);
    }
}

void ig_parallel_blocks(int threads, const ig_loops *loops, int64_t cost, ig_block_fn run,
                        const void *job) {
    blocks b = {.loops = loops, .run = run, .job = job};
    int64_t total = 1;
    for (int axis = 0; axis < loops->rank; axis++) {
        b.step[axis] = 1;
        if (axis == loops->rank - 2) b.step[axis] = loops->block_rows;
        if (axis == loops->rank - 1) b.step[axis] = loops->block_columns;
        b.count[axis] = ig_ceil_div(loops->loop[axis].count, b.step[axis]);
        total *= b.count[axis];
    }
    ig_parallel_ranges(threads, total, cost, run_blocks, &b);
}

void ig_view_strides(const ig_tensor *t, int rank, int64_t *strides) {
    int64_t stride = 1;
    for (int axis = rank - 1, own = t->rank - 1; axis >= 0; axis--, own--) {
        strides[axis] = own >= 0 && t->dim[own] != 1 ? stride : 0;
        if (own >= 0) stride *= own == t->rank - 1 ? ig_row_stride(t) : t->dim[own];
    }
}
