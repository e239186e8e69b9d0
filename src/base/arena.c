/* Arenas, reusable buffers, and unwinding when memory runs out. */
#include "base/arena.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/os.h"
#include "base/pages.h"

/* Under AddressSanitizer, allocations are fenced from each other as malloc's would be. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { FENCE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
enum { FENCE = 0 };
#endif

enum { FIRST_CHUNK = 4 << 10, LARGEST_SHARED_CHUNK = 1 << 20 };

/* Its header takes the first IG_ALIGNMENT bytes. */
typedef struct ig_chunk {
    struct ig_chunk *next;
    size_t size, used;
} ig_chunk;

/* ---- Unwinding ---- */

static _Thread_local jmp_buf *handler;
static _Thread_local size_t refused_size, exceeded_limit;

static ig_status memory_error(void) {
    if (exceeded_limit)
        return ig_fail(IG_NO_MEMORY, "%zu more bytes would pass the memory limit of %zu",
                       refused_size, exceeded_limit);
    return ig_fail(IG_NO_MEMORY, "out of memory: cannot allocate %zu bytes", refused_size);
}

ig_status ig_protect(ig_status (*body)(void *), void *argument) {
    jmp_buf here;
    jmp_buf *volatile outer = handler;
    if (setjmp(here)) {
        handler = outer;
        return memory_error();
    }
    handler = &here;
    ig_status status = body(argument);
    handler = outer;
    return status;
}

static _Noreturn void unwind(size_t size, size_t limit) {
    refused_size = size;
    exceeded_limit = limit;
    longjmp(*handler, 1);
}

void ig_out_of_memory(size_t size) {
    unwind(size, 0);
}

/* ---- Blocks ---- */

static bool fits_budget(const ig_budget *budget, size_t size) {
    if (!budget || !budget->limit) return true;
    return budget->used <= budget->limit && size <= budget->limit - budget->used;
}

static void *take_block(size_t size, ig_budget *budget) {
    if (!fits_budget(budget, size)) unwind(size, budget->limit);
    void *block = ig_os_alloc(size);
    if (!block) ig_out_of_memory(size);
    if (budget) budget->used += size;
    return block;
}

static void return_block(void *block, size_t size, ig_budget *budget) {
    if (budget) budget->used -= size;
    ig_os_free(block);
}

/* ---- Arenas ---- */

/* The smallest spare chunk of at least `size` bytes, unlinked, or NULL. */
static ig_chunk *take_spare(ig_arena *arena, size_t size) {
    ig_chunk **best = NULL;
    for (ig_chunk **link = &arena->spare; *link; link = &(*link)->next) {
        if ((*link)->size < size || (best && (*link)->size >= (*best)->size)) continue;
        best = link;
        if ((*best)->size == size) break;
    }
    if (!best) return NULL;
    ig_chunk *chunk = *best;
    *best = chunk->next;
    return chunk;
}

static ig_chunk *new_chunk(ig_arena *arena, size_t size) {
    /* Spare chunks are never freed, so slowly growing requests must not each leave one behind. */
    size_t rounded = FIRST_CHUNK;
    while (rounded < size) rounded *= 2;
    if (arena->reused && fits_budget(arena->budget, rounded)) size = rounded;
    ig_chunk *chunk = take_block(size, arena->budget);
    chunk->size = size;
    return chunk;
}

static ig_chunk *add_chunk(ig_arena *arena, size_t room) {
    ig_chunk *current = arena->chunks;
    size_t shared = current ? current->size * 2 : FIRST_CHUNK;
    if (shared > LARGEST_SHARED_CHUNK) shared = LARGEST_SHARED_CHUNK;
    bool alone = room + IG_ALIGNMENT > shared / 2;
    size_t size = alone ? room + IG_ALIGNMENT : shared;
    ig_chunk *chunk = take_spare(arena, size);
    if (!chunk) chunk = new_chunk(arena, size);
    chunk->used = IG_ALIGNMENT;
    ASAN_POISON_MEMORY_REGION((char *)chunk + IG_ALIGNMENT, chunk->size - IG_ALIGNMENT);
    /* Whichever has more room left takes the next allocations. */
    bool behind = current && current->size - current->used > chunk->size - IG_ALIGNMENT - room;
    ig_chunk **link = behind ? &current->next : &arena->chunks;
    chunk->next = *link;
    *link = chunk;
    return chunk;
}

static void *allocate(ig_arena *arena, size_t size, size_t alignment) {
    if (size > SIZE_MAX / 4) ig_out_of_memory(size);
    ig_chunk *chunk = arena->chunks;
    size_t start = chunk ? (chunk->used + alignment - 1) & ~(alignment - 1) : 0;
    if (!chunk || start + size + FENCE > chunk->size) {
        chunk = add_chunk(arena, size + FENCE);
        start = chunk->used;
    }
    chunk->used = start + size + FENCE;
    ASAN_UNPOISON_MEMORY_REGION((char *)chunk + start, size);
    return (char *)chunk + start;
}

void *ig_alloc(ig_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) ig_out_of_memory(SIZE_MAX);
    return memset(allocate(arena, bytes, alignof(max_align_t)), 0, bytes);
}

void *ig_alloc_data(ig_arena *arena, size_t size) {
    return allocate(arena, size, IG_ALIGNMENT);
}

void *ig_duplicate(ig_arena *arena, const void *data, size_t size) {
    void *copy = allocate(arena, size, alignof(max_align_t));
    if (size) memcpy(copy, data, size);
    return copy;
}

ig_bytes ig_own_bytes(ig_arena *arena, ig_bytes bytes) {
    void *copy = ig_alloc_data(arena, bytes.size);
    if (bytes.size) memcpy(copy, bytes.data, bytes.size);
    return (ig_bytes){copy, bytes.size};
}

char *ig_text(ig_arena *arena, const void *data, size_t size) {
    char *copy = allocate(arena, size + 1, 1);
    if (size) memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *ig_format(ig_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0) ig_out_of_memory(SIZE_MAX);
    char *text = allocate(arena, (size_t)length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *ig_grow(ig_arena *arena, void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity) return items;
    size_t larger = count < 2 ? 4 : count * 2;
    void *moved = ig_alloc(arena, larger, item_size);
    if (count) memcpy(moved, items, count * item_size);
    *capacity = larger;
    return moved;
}

bool ig_arena_holds(const ig_arena *arena, const void *address) {
    for (const ig_chunk *chunk = arena->chunks; chunk; chunk = chunk->next)
        if ((uintptr_t)address - (uintptr_t)chunk < chunk->used) return true;
    return false;
}

void ig_arena_defer(ig_arena *arena, void (*cleanup)(void *), void *argument) {
    ig_cleanup *entry = IG_NEW(arena, ig_cleanup, 1);
    *entry = (ig_cleanup){cleanup, argument, arena->cleanups};
    arena->cleanups = entry;
}

static void free_child(void *child) {
    ig_arena_free(child);
}

void ig_arena_adopt(ig_arena *arena, ig_arena *child) {
    ig_arena_defer(arena, free_child, child);
}

void ig_arena_reset(ig_arena *arena) {
    for (; arena->cleanups; arena->cleanups = arena->cleanups->next)
        arena->cleanups->run(arena->cleanups->argument);
    while (arena->chunks) {
        ig_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        chunk->next = arena->spare;
        arena->spare = chunk;
        arena->reused = true;
        ASAN_POISON_MEMORY_REGION((char *)chunk + IG_ALIGNMENT, chunk->size - IG_ALIGNMENT);
    }
}

void ig_arena_free(ig_arena *arena) {
    ig_arena_reset(arena);
    while (arena->spare) {
        ig_chunk *chunk = arena->spare;
        arena->spare = chunk->next;
        return_block(chunk, chunk->size, arena->budget);
    }
    arena->reused = false;
}

/* ---- Buffers ---- */

/* Fresh pages can cost as much as the run that first touches them, so a large buffer keeps its own.
 */
static void *grow_block(const ig_buffer *old, size_t size) {
    if (old->capacity >= IG_HUGE_PAGE) return ig_grow_pages(old->data, old->capacity, size);
    void *block = size >= IG_HUGE_PAGE ? ig_grow_pages(NULL, 0, size) : ig_os_alloc(size);
    if (block) ig_os_free(old->data);
    return block;
}

void *ig_buffer_reserve(ig_buffer *buffer, size_t size, ig_budget *budget) {
    if (buffer->data && size <= buffer->capacity) return buffer->data;
    /* One that has had to grow will likely grow again. */
    size_t roomy = buffer->capacity + buffer->capacity / 2;
    if (size < roomy && fits_budget(budget, roomy - buffer->capacity)) size = roomy;
    if (!fits_budget(budget, size - buffer->capacity)) unwind(size, budget->limit);
    void *grown = grow_block(buffer, size);
    if (!grown) ig_out_of_memory(size);
    if (budget) budget->used += size - buffer->capacity;
    *buffer = (ig_buffer){grown, size};
    return grown;
}

void ig_buffer_free(ig_buffer *buffer, ig_budget *budget) {
    if (budget) budget->used -= buffer->capacity;
    if (buffer->capacity >= IG_HUGE_PAGE)
        ig_free_pages(buffer->data, buffer->capacity);
    else
        ig_os_free(buffer->data);
    *buffer = (ig_buffer){0};
}
