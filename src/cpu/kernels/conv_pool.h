/* Pools a Conv's output block by block, while it is in cache (ops/fused/conv_pool.h).
 *
 * A window belongs to the task that computes its last pixel. The task pools it at once if the same
 * worker has just computed the others. What is left, where the workers' shares meet, is pooled when
 * all have finished. */
#ifndef IG_CPU_KERNELS_CONV_POOL_H
#define IG_CPU_KERNELS_CONV_POOL_H

#include "cpu/kernels/blocks.h"

typedef struct ig_conv_pool ig_conv_pool;

/* NULL if the Conv has no pool, which the others accept. The rows of `blocks` are tiles of this
 * many pixels, in reading order. It must last as long as the result. */
#define ig_prepare_conv_pool IG_ISA(ig_prepare_conv_pool)
const ig_conv_pool *ig_prepare_conv_pool(ig_launch *launch, ig_arena *arena,
                                         const ig_blocks *blocks, int tile_height, int tile_width);

/* ig_run_blocks, for tasks that end with ig_pool_block. */
#define ig_run_pooled_blocks IG_ISA(ig_run_pooled_blocks)
void ig_run_pooled_blocks(const ig_launch *launch, const ig_conv_pool *p, const ig_blocks *blocks,
                          ig_task_fn task);

/* Plans to prefetch what the block will add to the pooled output. */
#define ig_fetch_pool IG_ISA(ig_fetch_pool)
void ig_fetch_pool(const ig_launch *launch, const ig_conv_pool *p, const ig_block *block,
                   ig_fetch *fetch);

/* The block's columns are the filters that the task has computed. */
#define ig_pool_block IG_ISA(ig_pool_block)
void ig_pool_block(const ig_launch *launch, const ig_conv_pool *p, int64_t task,
                   const ig_block *block, int worker);

#endif
