// Streams. Work runs only when something waits for it, so a missing wait gives stale data.
#include <stdlib.h>

#include "driver/driver.h"

#define LEGACY_HANDLE ((CUstream)1)

static sim_stream legacy = {.handle = LEGACY_HANDLE, .is_blocking = true};
static sim_stream *newest = &legacy;

static void discard_work(sim_stream *stream) {
    sim_work_clear(&stream->queue);
    if (stream->capture) sim_work_clear(&stream->capture->work);
    free(stream->capture);
    stream->capture = NULL;
    stream->next = 0;
    stream->completed = stream->submitted;
}

static void destroy_stream(void *object) {
    sim_stream *stream = object, **link = &newest;
    while (*link != stream) link = &(*link)->older;
    *link = stream->older;
    discard_work(stream);
    free(stream);
}

static const sim_class stream_class = {"stream", destroy_stream};

void sim_streams_clear(void) {
    discard_work(&legacy);
}

sim_stream *sim_stream_find(CUstream handle) {
    return !handle || handle == LEGACY_HANDLE ? &legacy : sim_handle_find(&stream_class, handle);
}

sim_mark sim_stream_end(const sim_stream *stream) {
    return (sim_mark){stream->handle, stream->submitted};
}

// The stream that has yet to reach the mark, or NULL.
static sim_stream *lagging(sim_mark mark) {
    for (sim_stream *stream = newest; stream; stream = stream->older)
        if (stream->handle == mark.stream) return stream->completed < mark.position ? stream : NULL;
    return NULL;
}

bool sim_is_reached(sim_mark mark) {
    return !lagging(mark);
}

void sim_run_until(sim_mark mark) {
    sim_stream *stream = lagging(mark);
    if (!stream) return;
    for (; stream->completed < mark.position; stream->completed++)
        sim_work_run(&stream->queue.items[stream->next++]);
    if (stream->next < stream->queue.count) return;
    sim_work_clear(&stream->queue);
    stream->next = 0;
}

static void enqueue(sim_stream *stream, const sim_work *work) {
    sim_work_append(&stream->queue, work);
    stream->submitted++;
}

// The legacy stream waits for every blocking stream, and each of those waits for it.
static CUresult order_with_legacy(sim_stream *stream) {
    for (sim_stream *other = newest; other && stream->is_blocking; other = other->older) {
        if (!other->is_blocking || (stream == &legacy) == (other == &legacy)) continue;
        if (other->capture) {
            other->capture->is_invalidated = true;
            return SIM_REFUSE(STREAM_CAPTURE_IMPLICIT,
                              "the legacy stream was used while a blocking stream is captured");
        }
        if (other->completed < other->submitted)
            enqueue(stream, &(sim_work){.kind = SIM_WAIT, .awaited = sim_stream_end(other)});
    }
    return CUDA_SUCCESS;
}

CUresult sim_stream_submit(CUstream handle, const sim_work *work) {
    sim_stream *stream = sim_stream_find(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) {
        if (stream->capture->is_invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
        sim_work_append(&stream->capture->work, work);
        return CUDA_SUCCESS;
    }
    SIM_TRY(order_with_legacy(stream));
    enqueue(stream, work);
    return CUDA_SUCCESS;
}

CUresult sim_stream_finish(CUstream handle) {
    sim_stream *stream = sim_stream_find(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) {
        stream->capture->is_invalidated = true;
        return SIM_REFUSE(STREAM_CAPTURE_UNSUPPORTED,
                          "waiting for a stream that is being captured");
    }
    if (stream == &legacy) SIM_TRY(order_with_legacy(stream));
    sim_run_until(sim_stream_end(stream));
    return sim_sticky_error;
}

CUresult sim_finish_all(void) {
    for (sim_stream *stream = newest; stream; stream = stream->older)
        sim_run_until(sim_stream_end(stream));
    return sim_sticky_error;
}

CUresult sim_check_not_capturing(const char *function) {
    for (sim_stream *stream = newest; stream; stream = stream->older) {
        sim_capture *capture = stream->capture;
        if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
        if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
            pthread_equal(capture->thread, pthread_self())) {
            capture->is_invalidated = true;
            return SIM_REFUSE(STREAM_CAPTURE_UNSUPPORTED, "%s during stream capture", function);
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    if (flags > CU_STREAM_NON_BLOCKING)
        return SIM_REFUSE(INVALID_VALUE, "unknown stream flags %#x", flags);
    sim_stream *stream = sim_zeroed(sizeof *stream);
    *handle = sim_handle_create(&stream_class, stream);
    *stream = (sim_stream){.handle = *handle, .is_blocking = !flags, .older = newest};
    newest = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_stream *stream = sim_handle_find(&stream_class, handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    sim_run_until(sim_stream_end(stream));
    return sim_handle_destroy(&stream_class, handle);
}

CUresult cuStreamSynchronize(CUstream handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(sim_check_not_capturing(__func__));
    return sim_stream_finish(handle);
}

// Pending work is done by the next query, so that polling ends.
CUresult cuStreamQuery(CUstream handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    const sim_stream *stream = sim_stream_find(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    bool was_idle = stream->completed == stream->submitted;
    SIM_TRY(sim_stream_finish(handle));
    return was_idle ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
