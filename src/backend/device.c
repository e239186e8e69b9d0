/* Device memory that an arena owns. */
#include "backend/device.h"

typedef struct allocation {
    const ig_backend *backend;
    void *memory;
} allocation;

static void release(void *argument) {
    const allocation *a = argument;
    if (a->memory) a->backend->calls->release(a->backend, IG_DEVICE_MEMORY, a->memory);
}

ig_status ig_device_alloc(const ig_backend *backend, ig_arena *arena, size_t size, void **memory) {
    allocation *a = ig_duplicate(arena, &(allocation){.backend = backend}, sizeof *a);
    ig_arena_defer(arena, release, a);
    IG_TRY(backend->calls->allocate(backend, IG_DEVICE_MEMORY, size ? size : 1, memory));
    a->memory = *memory;
    return IG_OK;
}
