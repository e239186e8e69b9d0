/* Shares loops among threads: a range of items, or a nest of loops over strided tensors. */
#ifndef IG_CPU_LOOPS_H
#define IG_CPU_LOOPS_H

#include "graph/program.h"

typedef void (*ig_range_fn)(const void *job, int64_t first, int64_t end, int worker);

/* Covers items 0 to count-1 with ranges, which depend on the threads. `cost` is about how many
 * floats could be copied in the time of one item; small work stays on the calling thread. */
void ig_parallel_ranges(int threads, int64_t count, int64_t cost, ig_range_fn run, const void *job);

/* A stream is a tensor that the loops step through. */
enum { IG_MAX_STREAMS = IG_MAX_OPERANDS + 1 };

typedef struct ig_loop {
    int64_t count;
    int64_t stride[IG_MAX_STREAMS];
} ig_loop;

/* Outermost first; starts as {0}. The last two, rows and columns, are cut into blocks. */
typedef struct ig_loops {
    int rank;
    ig_loop loop[IG_MAX_RANK + 1];
    int64_t block_rows, block_columns;
} ig_loops;

/* Adds an inner loop, unless it runs once or merges with the one around it. */
void ig_add_loop(ig_loops *loops, ig_loop loop);
/* Adds the loops of an elementwise operator, with long rows. Input k is stream k. */
void ig_add_broadcast_loops(ig_loops *loops, const ig_tensor *const *in, int in_count,
                            const ig_tensor *out, int out_stream);
/* Moves a loop inward, to position `to`. */
void ig_sink_loop(ig_loops *loops, int from, int to);
/* Ends the nest: blocks get about `size` iterations, in at most `most_columns` columns. */
void ig_block_loops(ig_loops *loops, int64_t size, int64_t most_columns);
/* Before that, if a block would be tiny, makes the longest outer loop the rows. */
void ig_lengthen_rows(ig_loops *loops);

static inline const ig_loop *ig_row_loop(const ig_loops *loops) {
    return &loops->loop[loops->rank - 2];
}

static inline const ig_loop *ig_column_loop(const ig_loops *loops) {
    return &loops->loop[loops->rank - 1];
}

/* `offsets` holds the block's start in each stream. */
typedef void (*ig_block_fn)(const void *job, const int64_t *offsets, int64_t rows, int64_t columns);

/* `cost` is that of a full block. */
void ig_parallel_blocks(int threads, const ig_loops *loops, int64_t cost, ig_block_fn run,
                        const void *job);

/* Strides in elements that honour the row stride, to read `t` as if broadcast to `rank` axes. */
void ig_view_strides(const ig_tensor *t, int rank, int64_t *strides);

#endif
