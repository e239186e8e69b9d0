/* What the tactics built on ig_gemm share: cutting a product into tasks, estimating its time, and
 * attaching a layer's bias and epilogue. */
#ifndef IG_CPU_KERNELS_BLOCKS_H
#define IG_CPU_KERNELS_BLOCKS_H

#include "backend/estimate.h"
#include "backend/scratch.h"
#include "base/threads.h"
#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/paired.h"

/* What the threads divide among them: with rows each reads all of B, with columns all of A. */
typedef enum ig_split { IG_SPLIT_ROWS, IG_SPLIT_COLUMNS } ig_split;

/* The sizes of a batch of products. */
typedef struct ig_extent {
    int64_t batches, rows, depth, columns;
} ig_extent;

typedef struct ig_blocks {
    ig_extent extent;
    ig_split split;
    int64_t row_blocks, column_blocks;
    int threads; /* those worth waking */
} ig_blocks;

/* Its columns are whole panels. */
typedef struct ig_block {
    int64_t batch, row, rows, column, columns;
} ig_block;

static inline int64_t ig_gcd(int64_t a, int64_t b) {
    return b ? ig_gcd(b, a % b) : a;
}

/* Where part `index` of `parts` nearly equal ones begins. */
static inline int64_t ig_part_start(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + total % parts * index / parts;
}

#define ig_plan_blocks IG_ISA(ig_plan_blocks)
ig_blocks ig_plan_blocks(ig_extent e, ig_split split, int threads);

static inline int64_t ig_block_count(const ig_blocks *b) {
    return b->extent.batches * b->row_blocks * b->column_blocks;
}

/* Raises `count`, the blocks of one axis, up to `most`, until there are `wanted` tasks that the
 * threads share evenly. */
#define ig_cut_finer IG_ISA(ig_cut_finer)
void ig_cut_finer(const ig_blocks *b, int64_t *count, int64_t most, int64_t wanted);

#define ig_block_at IG_ISA(ig_block_at)
ig_block ig_block_at(const ig_blocks *b, int64_t task);

/* The most rows that any block has. */
static inline int64_t ig_block_rows(const ig_blocks *b) {
    return ig_ceil_div(ig_ceil_div(b->extent.rows, IG_TILE_ROWS), b->row_blocks) * IG_TILE_ROWS;
}

/* A block's product with `packed`, the whole of its batch's B. A and C are left to the caller. */
#define ig_block_product IG_ISA(ig_block_product)
ig_product ig_block_product(const ig_blocks *b, int64_t task, const ig_block *block,
                            const float *packed);

/* Points a product's C at a row and column of the launch's output, and gives it the bias and the
 * first parts of the epilogue. ig_finish_output does the rest afterwards. */
#define ig_aim_at_output IG_ISA(ig_aim_at_output)
void ig_aim_at_output(ig_product *p, const ig_launch *launch, const ig_epilogue *epilogue,
                      int64_t row, int64_t column);

static inline void ig_finish_output(const ig_launch *launch, const ig_epilogue *epilogue,
                                    int64_t row, int64_t rows, int64_t column, int64_t columns) {
    if (!epilogue->unfinished) return;
    int64_t stride = ig_row_stride(launch->out[0]);
    float *data = (float *)launch->out[0]->data + row * stride + column;
    ig_finish_tile(epilogue, (ig_tile){data, stride, row, column, rows, columns});
}

/* The cost model's machine. Only the ratios between tactics matter. */
#define IG_CYCLE_SECONDS (1 / 3e9)
#define IG_FMAS_PER_CYCLE 2.0      /* of whole vectors */
#define IG_MEMORY_FLOAT_CYCLES 1.0 /* for one core to read a float from memory */
#define IG_CACHE_FLOAT_CYCLES 0.2  /* or from the cache that the cores share */

/* The time of the busiest thread, given the cycles of all the tasks together. */
#define ig_blocks_seconds IG_ISA(ig_blocks_seconds)
double ig_blocks_seconds(const ig_blocks *b, double cycles);
/* The cycles of ig_gemm over all the blocks, with B coming from memory. */
#define ig_gemm_cycles IG_ISA(ig_gemm_cycles)
double ig_gemm_cycles(const ig_blocks *b);
/* The same for ig_dots, each of whose sums takes a load for every step and a reduction. */
static inline double ig_dots_cycles(ig_extent e) {
    double per_sum = 0.7 * (double)ig_ceil_div(e.depth, IG_LANES) + 6;
    return (double)e.batches * (double)e.columns *
           ((double)e.rows * per_sum + (double)e.depth * IG_MEMORY_FLOAT_CYCLES);
}
/* The cycles for one thread to pack the B of every batch. */
static inline double ig_pack_cycles(ig_extent e) {
    return 0.5 * (double)e.batches * (double)e.depth * (double)e.columns;
}

/* What each worker holds of work done on a block of rows, for its next task on the same rows. It
 * lives on the stack of one run. */
typedef struct ig_job {
    const ig_launch *launch;
    int64_t held_row[IG_MAX_THREADS];
} ig_job;

/* Runs a task for each block, with an ig_job as its argument. */
#define ig_run_blocks IG_ISA(ig_run_blocks)
void ig_run_blocks(const ig_launch *launch, const ig_blocks *b, ig_task_fn task);

/* Whether the worker's last task had the same rows as this one. */
static inline bool ig_holds_rows(ig_job *job, int worker, const ig_block *block) {
    bool held = job->held_row[worker] == block->row;
    job->held_row[worker] = block->row;
    return held;
}

/* ---- One product by ig_paired_gemm, whose B is the launch's packed weights ---- */

static inline bool ig_suits_pairing(int64_t depth, int64_t columns) {
    return depth >= IG_PAIRED_LEAST && columns >= IG_PAIRED_LEAST && depth % IG_PAIRED_STEP == 0;
}

#define ig_plan_paired_blocks IG_ISA(ig_plan_paired_blocks)
ig_blocks ig_plan_paired_blocks(ig_extent e, ig_split split, int threads);
#define ig_paired_cycles IG_ISA(ig_paired_cycles)
double ig_paired_cycles(const ig_blocks *b);

static inline ig_workspace ig_reserve_scaled_rows(ig_launch *launch, const ig_blocks *b) {
    int64_t count = ig_block_rows(b) * ig_paired_blocks(b->extent.depth);
    return ig_reserve_workspace(launch, b->threads, count * (int64_t)sizeof(ig_scaled_row));
}

#define ig_multiply_paired IG_ISA(ig_multiply_paired)
void ig_multiply_paired(ig_job *job, const ig_blocks *b, ig_workspace scaled_rows,
                        const ig_product *p, const ig_block *block, int worker);

#endif
