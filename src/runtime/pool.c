/* Memory for tensors whose sizes are known only while running. */
#include "runtime/pool.h"

/* The smallest block that is large enough; failing that, the one that must grow least. */
static bool suits_better(const ig_block *block, const ig_block *best, size_t size) {
    if (!best) return true;
    size_t candidate = block->buffer.capacity, current = best->buffer.capacity;
    return current < size ? candidate > current : candidate >= size && candidate < current;
}

ig_block *ig_pool_find(ig_pool *pool, size_t size) {
    ig_block *best = NULL;
    for (ig_block *block = pool->blocks; block; block = block->next)
        if (!block->users && suits_better(block, best, size)) best = block;
    if (!best) {
        best = IG_NEW(pool->arena, ig_block, 1);
        best->next = pool->blocks;
        pool->blocks = best;
    }
    return best;
}

ig_block *ig_pool_take(ig_pool *pool, size_t size) {
    ig_block *block = ig_pool_find(pool, size);
    ig_buffer_reserve(&block->buffer, size, pool->arena->budget);
    block->users = 1;
    return block;
}

void ig_pool_reclaim(ig_pool *pool) {
    for (ig_block *block = pool->blocks; block; block = block->next) block->users = 0;
}

void ig_pool_free(ig_pool *pool) {
    for (ig_block *block = pool->blocks; block; block = block->next)
        ig_buffer_free(&block->buffer, pool->arena->budget);
}
