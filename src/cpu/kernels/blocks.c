/* Cuts products into tasks, and estimates their time. */
#include "cpu/kernels/blocks.h"

#include "cpu/cpu.h"

enum {
    /* A block of C stays in L2 while the depth goes by, beside a block of A. */
    MOST_ROWS = 204,
    MOST_COLUMNS = 256,
    FEWEST_ROWS = 24,        /* below this, fetching B costs too much beside using it */
    CACHED_B_FLOATS = 32768, /* a B this small stays in L2 from one block to the next */

    TASKS_PER_THREAD = 4, /* so that a thread that is held up can be helped */
    TASK_CYCLES = 20000,  /* the least work that is worth a task of its own, */
    THREAD_CYCLES = 4000, /* and a thread */
    TILE_CYCLES = 12      /* to start and finish a tile */
};

static double compute_cycles(ig_extent e) {
    double vectors = (double)e.batches * (double)ig_ceil_div(e.columns, IG_LANES);
    double per_tile = TILE_CYCLES / (double)(IG_TILE_ROWS * IG_PANEL_VECTORS);
    return vectors * (double)e.rows * ((double)e.depth / IG_FMAS_PER_CYCLE + per_tile);
}

static double b_floats(ig_extent e) {
    return (double)e.batches * (double)ig_packed_floats(e.depth, e.columns);
}

void ig_cut_finer(const ig_blocks *b, int64_t *count, int64_t most, int64_t wanted) {
    int64_t others = ig_block_count(b) / *count;
    *count = ig_max(*count, ig_min(most, ig_ceil_div(wanted, others)));
    while (*count < most && *count * others % b->threads) ++*count;
}

/* With a small B, as few rows as repay setting up a task: the block then stays in L1. */
static int64_t rows_for_cached_b(ig_extent e) {
    double row_cycles = compute_cycles((ig_extent){1, 1, e.depth, e.columns});
    return (int64_t)fmin(MOST_ROWS, fmax(2 * FEWEST_ROWS, TASK_CYCLES / 2.0 / row_cycles));
}

ig_blocks ig_plan_blocks(ig_extent e, ig_split split, int threads) {
    double cycles = compute_cycles(e) + b_floats(e) * IG_MEMORY_FLOAT_CYCLES;
    bool cached = ig_packed_floats(e.depth, e.columns) <= CACHED_B_FLOATS;
    ig_blocks b = {
        .extent = e,
        .split = split,
        .row_blocks = ig_ceil_div(e.rows, cached ? rows_for_cached_b(e) : MOST_ROWS),
        .column_blocks = e.rows <= IG_TILE_ROWS ? 1 : ig_ceil_div(e.columns, MOST_COLUMNS),
        .threads = (int)fmax(1, fmin(threads, cycles / THREAD_CYCLES)),
    };
    if (b.threads == 1) return b;
    int64_t wanted =
        b.threads * (int64_t)fmax(1, fmin(TASKS_PER_THREAD, cycles / b.threads / TASK_CYCLES));
    int64_t most_row_blocks = ig_ceil_div(e.rows, FEWEST_ROWS), panels = ig_panel_count(e.columns);
    if (split == IG_SPLIT_ROWS) {
        ig_cut_finer(&b, &b.row_blocks, most_row_blocks, cached ? wanted : b.threads);
        ig_cut_finer(&b, &b.column_blocks, panels, cached ? b.threads : wanted);
    } else {
        ig_cut_finer(&b, &b.column_blocks, panels, wanted);
        ig_cut_finer(&b, &b.row_blocks, most_row_blocks, b.threads);
    }
    return b;
}

ig_block ig_block_at(const ig_blocks *b, int64_t task) {
    const ig_extent *e = &b->extent;
    int64_t per_batch = b->row_blocks * b->column_blocks, within = task % per_batch;
    bool by_rows = b->split == IG_SPLIT_ROWS;
    int64_t down = by_rows ? within / b->column_blocks : within % b->row_blocks;
    int64_t across = by_rows ? within % b->column_blocks : within / b->row_blocks;
    /* Whole tiles would give one thread more rows than another, and leave none to make up for it.
     */
    int64_t unit = b->row_blocks <= b->threads ? 1 : IG_TILE_ROWS;
    int64_t units = ig_ceil_div(e->rows, unit), panels = ig_panel_count(e->columns);

    ig_block block = {.batch = task / per_batch};
    block.row = ig_part_start(units, b->row_blocks, down) * unit;
    block.rows = ig_min(e->rows, ig_part_start(units, b->row_blocks, down + 1) * unit) - block.row;
    block.column = ig_part_start(panels, b->column_blocks, across) * IG_PANEL;
    block.columns =
        ig_panel_start(e->columns, ig_part_start(panels, b->column_blocks, across + 1)) -
        block.column;
    return block;
}

ig_product ig_block_product(const ig_blocks *b, int64_t task, const ig_block *block,
                            const float *packed) {
    const ig_extent *e = &b->extent;
    ig_product p = {.rows = block->rows, .columns = block->columns, .depth = e->depth};
    p.b = packed + block->column * e->depth;
    p.prefetch = true;
    if (b->column_blocks > 1 && task + 1 < ig_block_count(b))
        p.next_b = packed + ig_block_at(b, task + 1).column * e->depth;
    return p;
}

void ig_aim_at_output(ig_product *p, const ig_launch *launch, const ig_epilogue *epilogue,
                      int64_t row, int64_t column) {
    const ig_tensor *bias = launch->in[2], *out = launch->out[0];
    p->c_stride = ig_row_stride(out);
    p->c = (float *)out->data + row * p->c_stride + column;
    p->bias = bias ? (const float *)bias->data + column : NULL;
    p->addend = ig_extra_at(&epilogue->addend, row, column);
    p->addend_stride = epilogue->addend.row_stride;
    p->clamp = epilogue->clamp;
    p->low = epilogue->alpha;
    p->high = epilogue->beta;
}

double ig_blocks_seconds(const ig_blocks *b, double cycles) {
    double tasks = (double)ig_block_count(b);
    return cycles * ceil(tasks / b->threads) / tasks * IG_CYCLE_SECONDS;
}

/* Adds the cycles spent waiting for B, and for the operand that every thread reads. */
static double with_traffic(const ig_blocks *b, double compute, bool by_rows) {
    ig_extent e = b->extent;
    double memory = b_floats(e) * IG_MEMORY_FLOAT_CYCLES;
    double shared = by_rows ? b_floats(e) : (double)e.batches * (double)e.rows * (double)e.depth;
    /* Prefetching hides most of the shorter of the two. */
    return fmax(compute, memory) + 0.25 * fmin(compute, memory) +
           shared * (b->threads - 1) * IG_CACHE_FLOAT_CYCLES;
}

double ig_gemm_cycles(const ig_blocks *b) {
    return with_traffic(b, compute_cycles(b->extent), b->split == IG_SPLIT_ROWS);
}

void ig_run_blocks(const ig_launch *launch, const ig_blocks *b, ig_task_fn task) {
    ig_job job;
    job.launch = launch;
    for (int i = 0; i < b->threads; i++) job.held_row[i] = -1;
    ig_parallel(b->threads, ig_block_count(b), task, &job);
}

/* However the threads divide it, tasks on the same rows follow each other. */
ig_blocks ig_plan_paired_blocks(ig_extent e, ig_split split, int threads) {
    ig_blocks b = ig_plan_blocks(e, split, threads);
    b.split = IG_SPLIT_ROWS;
    return b;
}

/* The factors are fitted to Zen 3. */
double ig_paired_cycles(const ig_blocks *b) {
    ig_extent e = b->extent, filled = e;
    filled.rows += 3; /* few rows gain nothing */
    bool quick = IG_LANES > 4 && ig_cpu_has_spare_adders();
    double products = compute_cycles(filled) * (quick ? 0.88 : 1.25);
    double scaled_rows = (double)e.rows * (double)ig_paired_blocks(e.depth);
    double scaling = (double)e.rows * (double)e.depth * 6 / IG_LANES + scaled_rows * 40;
    double unscaling = scaled_rows * (double)e.columns * 2.5 / IG_LANES;
    /* Two threads that share a block of rows both scale it. */
    int64_t shared_blocks = b->threads - ig_gcd(b->row_blocks, b->threads);
    scaling *= 1 + (double)shared_blocks / (double)b->row_blocks;
    return with_traffic(b, products + scaling + unscaling, b->row_blocks >= b->threads);
}

void ig_multiply_paired(ig_job *job, const ig_blocks *b, ig_workspace scaled_rows,
                        const ig_product *p, const ig_block *block, int worker) {
    ig_paired weights = ig_paired_at(job->launch->packed, b->extent.depth, b->extent.columns);
    ig_paired_gemm(p, &weights, ig_workspace_of(job->launch, scaled_rows, worker),
                   ig_holds_rows(job, worker, block));
}
