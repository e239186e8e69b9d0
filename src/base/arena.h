/* Memory with one lifetime.
 *
 * An arena never returns NULL. When memory runs out it unwinds (longjmp) to the innermost
 * ig_protect on this thread, which returns IG_NO_MEMORY. So code that allocates from an arena
 * checks nothing, but while it does, it must own nothing that an arena does not: no malloc'd
 * block, lock, open file or live status. Hand those to ig_arena_defer. A task of ig_parallel that
 * allocates needs an ig_protect of its own. An arena is used by one thread at a time, and starts as
 * {0}. */
#ifndef IG_BASE_ARENA_H
#define IG_BASE_ARENA_H

#include "base/status.h"

enum { IG_ALIGNMENT = 64 };

/* A cap that several arenas and buffers share. */
typedef struct ig_budget {
    size_t used;
    size_t limit; /* 0 is none */
} ig_budget;

typedef struct ig_cleanup {
    void (*run)(void *);
    void *argument;
    struct ig_cleanup *next;
} ig_cleanup;

typedef struct ig_arena {
    struct ig_chunk *chunks, *spare;
    ig_cleanup *cleanups;
    bool reused;
    ig_budget *budget; /* may be NULL */
} ig_arena;

typedef struct ig_bytes {
    const void *data;
    size_t size;
} ig_bytes;

/* Returns what `body` returns, or IG_NO_MEMORY if an arena ran out under it. */
ig_status ig_protect(ig_status (*body)(void *), void *argument);
/* Unwinds to the innermost ig_protect. `size` is what was asked for. */
_Noreturn void ig_out_of_memory(size_t size);

/* Zeroed, and aligned for any C type. The product is checked. */
__attribute__((returns_nonnull)) void *ig_alloc(ig_arena *arena, size_t count, size_t size);
#define IG_NEW(arena, type, count) ((type *)ig_alloc(arena, (size_t)(count), sizeof(type)))
/* Not zeroed, and aligned to IG_ALIGNMENT: for tensor data. */
__attribute__((returns_nonnull)) void *ig_alloc_data(ig_arena *arena, size_t size);
void *ig_duplicate(ig_arena *arena, const void *data, size_t size);
/* A copy that is aligned to IG_ALIGNMENT. */
ig_bytes ig_own_bytes(ig_arena *arena, ig_bytes bytes);
/* A terminated copy of `size` bytes. */
char *ig_text(ig_arena *arena, const void *data, size_t size);
char *ig_format(ig_arena *arena, const char *format, ...) IG_PRINTF(2, 3);

/* Whether an address is in one of the arena's allocations. */
bool ig_arena_holds(const ig_arena *arena, const void *address);

/* Runs `cleanup(argument)` when the arena is reset or freed, latest first. Register it before
 * acquiring what it releases, since registering can unwind. */
void ig_arena_defer(ig_arena *arena, void (*cleanup)(void *), void *argument);
/* Frees `child` along with the arena. */
void ig_arena_adopt(ig_arena *arena, ig_arena *child);
/* Ends all allocations but keeps their memory, so that repeating them allocates nothing. */
void ig_arena_reset(ig_arena *arena);
void ig_arena_free(ig_arena *arena);

/* A growing array in an arena; starts as {0}. Pushing may move the items. */
#define IG_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define IG_PUSH(arena, list, item)                                                                 \
    do {                                                                                           \
        (list).items = ig_grow(arena, (list).items, (list).count, &(list).capacity,                \
                               sizeof(__typeof__(*(list).items)));                                 \
        (list).items[(list).count] = (item);                                                       \
        (list).count++;                                                                            \
    } while (0)
/* Makes room for one item after the first `count`. */
void *ig_grow(ig_arena *arena, void *items, size_t count, size_t *capacity, size_t item_size);

/* One aligned block that is reused, and replaced when it is too small; starts as {0}. */
typedef struct ig_buffer {
    void *data;
    size_t capacity;
} ig_buffer;

/* Contents are lost when it grows. Unwinds like an arena, and is then as it was, since others may
 * count on the room that it had. `budget` may be NULL. */
void *ig_buffer_reserve(ig_buffer *buffer, size_t size, ig_budget *budget);
void ig_buffer_free(ig_buffer *buffer, ig_budget *budget);

#endif
