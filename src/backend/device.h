/* What a back end with memory of its own provides: memory, streams, compiled code and graphs.
 *
 * Any thread may call any of these; each makes the device current for itself. A stream is used by
 * one thread at a time. None unwinds, unless it takes an arena. */
#ifndef IG_BACKEND_DEVICE_H
#define IG_BACKEND_DEVICE_H

#include "backend/backend.h"

typedef enum ig_memory_kind {
    IG_DEVICE_MEMORY,
    IG_PINNED_MEMORY /* on the host, for copies that do not block */
} ig_memory_kind;

/* Where one source went. */
typedef struct ig_compiled {
    ig_bytes module; /* shared by the sources that were compiled together */
    int entry;
} ig_compiled;

typedef struct ig_device_info {
    const char *name; /* "NVIDIA H100 80GB HBM3" */
    /* False for a target that is only built for, of which nothing but `compile` may be called. */
    bool present;
    /* The device reads pinned memory in place and at full speed, so nothing need be staged. */
    bool integrated;
    /* Each tensor gets an allocation of its own, so that a memory checker sees its overruns. */
    bool separate_tensors;
    size_t memory_bytes;
} ig_device_info;

typedef struct ig_device_calls {
    ig_device_info (*describe)(const ig_backend *backend);
    /* Fails after a fork, as the other calls do. Pinned memory is then still the parent's, and must
     * not be touched. */
    ig_status (*expect_own_process)(void);

    /* Aligned to 256 bytes. On an integrated device, kernels may use a pinned address. */
    ig_status (*allocate)(const ig_backend *backend, ig_memory_kind kind, size_t size,
                          void **memory);
    /* Waits for the work that uses it. */
    void (*release)(const ig_backend *backend, ig_memory_kind kind, void *memory);

    ig_status (*open_stream)(const ig_backend *backend, void **stream);
    /* One for copies and events alone, which takes no memory. `borrowed` is the caller's own
     * stream, or NULL to make one. */
    ig_status (*open_copy_stream)(const ig_backend *backend, void *borrowed, void **stream);
    void (*close_stream)(void *stream);
    /* In the stream's order. Host memory must last, and is valid, only after `synchronize`. */
    ig_status (*copy)(void *stream, ig_direction direction, void *to, const void *from,
                      size_t size);
    /* Waits, and reports the first bad data that a kernel has met since the last call; then
     * `*culprit`, if asked for, is that kernel's node, and else NULL. */
    ig_status (*synchronize)(void *stream, const ig_node **culprit);

    /* An event marks a point in a stream's work. */
    ig_status (*create_event)(const ig_backend *backend, void **event);
    /* One that puts the threads that wait for it to sleep. */
    ig_status (*create_blocking_event)(const ig_backend *backend, void **event);
    void (*destroy_event)(const ig_backend *backend, void *event);
    ig_status (*record)(void *stream, void *event);
    ig_status (*wait)(void *stream, void *event);
    /* Waits for `end`. */
    ig_status (*elapsed)(const ig_backend *backend, void *start, void *end, double *seconds);

    /* Compiles distinct sources, small ones together, on up to `threads` threads. The modules
     * live in `arena`. The same sources give the same bytes. */
    ig_status (*compile)(const ig_backend *backend, const char *const *sources, size_t count,
                         int threads, ig_arena *arena, ig_compiled *compiled);
    /* Loads a module until `arena` ends, and finds the kernels of one of its sources, for
     * ig_launch.code. Neither needs the compiler. */
    ig_status (*load_module)(const ig_backend *backend, ig_arena *arena, ig_bytes bytes,
                             void **module);
    ig_status (*find_code)(const ig_backend *backend, ig_arena *arena, void *module, int entry,
                           const void **code);

    /* Between these two, on one thread, launches and copies are recorded and not run, and nothing
     * may allocate or synchronize. Ending is due even after a failure. */
    ig_status (*begin_capture)(void *stream);
    ig_status (*end_capture)(void *stream, void **graph);
    ig_status (*replay)(void *stream, void *graph);
    void (*destroy_graph)(const ig_backend *backend, void *graph);
} ig_device_calls;

/* Device memory that lasts until the arena is reset. May unwind. */
ig_status ig_device_alloc(const ig_backend *backend, ig_arena *arena, size_t size, void **memory);

#endif
