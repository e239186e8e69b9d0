/* Memory for tensors whose sizes are known only while running. Blocks are kept when they are
 * released, so a run that repeats allocates nothing. */
#ifndef IG_RUNTIME_POOL_H
#define IG_RUNTIME_POOL_H

#include "base/arena.h"

typedef struct ig_block {
    ig_buffer buffer;
    int users; /* a tensor and its views; 0 if it is free */
    struct ig_pool *pool;
    struct ig_block *next, *next_free;
} ig_block;

/* Starts as {0}, with an arena that outlives it and whose budget it shares. */
typedef struct ig_pool {
    ig_arena *arena;
    ig_block *blocks, *free_blocks;
} ig_pool;

/* A block that suits `size` but may have yet to grow, with one user. Unwinds like an arena. */
ig_block *ig_pool_claim(ig_pool *pool, size_t size);
/* A block of at least `size` bytes, with one user. Unwinds like an arena. */
ig_block *ig_pool_take(ig_pool *pool, size_t size);
/* One user fewer. Accepts NULL. */
void ig_release_block(ig_block *block);
/* Makes every block free. */
void ig_pool_reclaim(ig_pool *pool);
void ig_pool_free(ig_pool *pool);

#endif
