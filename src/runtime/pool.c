/* Memory for tensors whose sizes are known only while running. */
#include "runtime/pool.h"

/* Comparing all free blocks would take quadratic time in a model with thousands of them. */
enum { MOST_CANDIDATES = 64 };

/* The smallest block that is large enough; failing that, the one that must grow least. */
static bool suits_better(const ig_block *block, const ig_block *best, size_t size) {
    size_t candidate = block->buffer.capacity, current = best->buffer.capacity;
    return current < size ? candidate > current : candidate >= size && candidate < current;
}

static ig_block *take_free_block(ig_pool *pool, size_t size) {
    ig_block **best = &pool->free_blocks, **link = best;
    for (int seen = 0; *link && seen < MOST_CANDIDATES; seen++, link = &(*link)->next_free)
        if (suits_better(*link, *best, size)) best = link;
    ig_block *block = *best;
    *best = block->next_free;
    return block;
}

static ig_block *add_block(ig_pool *pool) {
    ig_block *block = IG_NEW(pool->arena, ig_block, 1);
    *block = (ig_block){.pool = pool, .next = pool->blocks};
    pool->blocks = block;
    return block;
}

ig_block *ig_pool_claim(ig_pool *pool, size_t size) {
    ig_block *block = pool->free_blocks ? take_free_block(pool, size) : add_block(pool);
    block->users = 1;
    return block;
}

ig_block *ig_pool_take(ig_pool *pool, size_t size) {
    ig_block *block = ig_pool_claim(pool, size);
    ig_buffer_reserve(&block->buffer, size, pool->arena->budget);
    return block;
}

static void make_free(ig_block *block) {
    block->users = 0;
    block->next_free = block->pool->free_blocks;
    block->pool->free_blocks = block;
}

void ig_release_block(ig_block *block) {
    if (block && --block->users == 0) make_free(block);
}

/* The oldest end up first, where a repeated run looks first. */
void ig_pool_reclaim(ig_pool *pool) {
    pool->free_blocks = NULL;
    for (ig_block *block = pool->blocks; block; block = block->next) make_free(block);
}

void ig_pool_free(ig_pool *pool) {
    for (ig_block *block = pool->blocks; block; block = block->next)
        ig_buffer_free(&block->buffer, pool->arena->budget);
}
