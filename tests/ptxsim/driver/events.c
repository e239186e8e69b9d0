// Events: marks in streams, with the simulated clock's reading when they were reached.
#include <stdio.h>
#include <stdlib.h>

#include "driver/driver.h"

typedef struct {
    sim_mark mark;
    uint64_t time;
    bool is_timed, is_blocking, is_captured;
    // Records that have yet to run keep a destroyed event's handle alive.
    unsigned pending_records;
    bool is_destroyed;
} sim_event;

static const sim_class event_class = {"event", free};

static sim_event *find_event(CUevent handle) {
    sim_event *event = sim_handle_find(&event_class, handle);
    if (!event || !event->is_destroyed) return event;
    sim_report(0, "event %p has been destroyed", (void *)handle);
    return NULL;
}

void sim_event_reached(CUevent handle) {
    sim_event *event = sim_handle_find(&event_class, handle);
    event->time = sim_clock;
    if (--event->pending_records == 0 && event->is_destroyed)
        sim_handle_destroy(&event_class, handle);
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    if (flags > 3) return SIM_REFUSE(INVALID_VALUE, "event flags %#x are not simulated", flags);
    sim_event event = {.is_timed = !(flags & CU_EVENT_DISABLE_TIMING),
                       .is_blocking = flags & CU_EVENT_BLOCKING_SYNC};
    *handle = sim_handle_create(&event_class, sim_duplicate(&event, sizeof event));
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_event *event = find_event(handle);
    if (!event) return CUDA_ERROR_INVALID_HANDLE;
    event->is_destroyed = true;
    return event->pending_records ? CUDA_SUCCESS : sim_handle_destroy(&event_class, handle);
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_event *event = find_event(event_handle);
    const sim_stream *stream = sim_stream_find(stream_handle);
    if (!event || !stream) return CUDA_ERROR_INVALID_HANDLE;
    event->is_captured = stream->capture;
    if (event->is_captured) return CUDA_SUCCESS;
    SIM_TRY(
        sim_stream_submit(stream_handle, &(sim_work){.kind = SIM_RECORD, .event = event_handle}));
    event->pending_records++;
    event->mark = sim_stream_end(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent event_handle, unsigned flags) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    const sim_event *event = find_event(event_handle);
    const sim_stream *stream = sim_stream_find(stream_handle);
    if (!event || !stream) return CUDA_ERROR_INVALID_HANDLE;
    if (flags || event->is_captured)
        return SIM_REFUSE(NOT_SUPPORTED, "captures that span streams are not simulated");
    if (stream->capture && event->mark.stream) {
        stream->capture->is_invalidated = true;
        return SIM_REFUSE(STREAM_CAPTURE_ISOLATION, "a capture waits for an event outside it");
    }
    return sim_stream_submit(stream_handle, &(sim_work){.kind = SIM_WAIT, .awaited = event->mark});
}

static CUresult find_recorded(CUevent handle, sim_event *copy) {
    const sim_event *event = find_event(handle);
    if (!event) return CUDA_ERROR_INVALID_HANDLE;
    if (event->is_captured)
        return SIM_REFUSE(CAPTURED_EVENT, "the event was recorded in a capture");
    *copy = *event;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(sim_check_not_capturing(__func__));
    sim_event event = {0};
    SIM_TRY(find_recorded(handle, &event));
    if (sim_device.is_traced && event.is_blocking) fputs("(sleeping)\n", stderr);
    sim_run_until(event.mark);
    return sim_sticky_error;
}

// Pending work is done by the next query, so that polling ends.
CUresult cuEventQuery(CUevent handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_event event = {0};
    SIM_TRY(find_recorded(handle, &event));
    if (sim_is_reached(event.mark)) return CUDA_SUCCESS;
    sim_run_until(event.mark);
    return CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_event first = {0}, last = {0};
    SIM_TRY(find_recorded(start, &first));
    SIM_TRY(find_recorded(end, &last));
    if (!first.is_timed || !last.is_timed || !first.mark.stream || !last.mark.stream)
        return SIM_REFUSE(INVALID_HANDLE, "an event is untimed, or was never recorded");
    if (!sim_is_reached(first.mark) || !sim_is_reached(last.mark)) return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(int64_t)(last.time - first.time) * 1e-6f;
    return CUDA_SUCCESS;
}
