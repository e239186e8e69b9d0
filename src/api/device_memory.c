/* A GPU's memory, for callers who do not use CUDA themselves. */
#include "backend/device.h"
#include "runtime/engine.h"

ig_status ig_device_allocate(const ig_engine *engine, size_t size, void **memory) {
    *memory = NULL;
    IG_TRY(ig_expect_device(engine));
    return engine->backend->calls->allocate(engine->backend, IG_DEVICE_MEMORY, size, memory);
}

void ig_device_free(const ig_engine *engine, void *memory) {
    if (memory) engine->backend->calls->release(engine->backend, IG_DEVICE_MEMORY, memory);
}

ig_status ig_device_copy(const ig_engine *engine, ig_direction direction, void *to,
                         const void *from, size_t size) {
    IG_TRY(ig_expect_device(engine));
    if (!size) return IG_OK;
    if ((unsigned)direction > IG_WITHIN_DEVICE || !to || !from)
        return ig_fail(IG_BAD_ARGUMENT, "a copy needs a direction and two addresses");
    const ig_device_calls *calls = engine->backend->calls;
    void *stream;
    IG_TRY(calls->open_copy_stream(engine->backend, NULL, &stream));
    ig_status status = calls->copy(stream, direction, to, from, size);
    if (!status) status = calls->synchronize(stream, NULL);
    calls->close_stream(stream);
    return status;
}
