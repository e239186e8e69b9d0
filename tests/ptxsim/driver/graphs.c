// Stream capture, and the graphs that it makes: lists of work in order.
#include <stdlib.h>

#include "driver/driver.h"

typedef struct {
    sim_work_list work;
    sim_mark last_launch; // An executable graph never overlaps itself.
} sim_graph;

static void destroy_graph(void *object) {
    sim_graph *graph = object;
    sim_work_clear(&graph->work);
    free(graph);
}

static const sim_class graph_class = {"graph", destroy_graph};
static const sim_class executable_class = {"executable graph", destroy_graph};

static void *create_graph(const sim_class *class, const sim_work_list *work) {
    sim_graph *graph = sim_zeroed(sizeof *graph);
    for (size_t i = 0; i < work->count; i++) sim_work_append(&graph->work, &work->items[i]);
    return sim_handle_create(class, graph);
}

CUresult cuStreamBeginCapture_v2(CUstream handle, unsigned mode) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_stream *stream = sim_stream_find(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return SIM_REFUSE(INVALID_VALUE, "unknown capture mode %u", mode);
    if (stream == sim_stream_find(NULL))
        return SIM_REFUSE(STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
    if (stream->capture) return SIM_REFUSE(ILLEGAL_STATE, "the stream is already being captured");
    sim_capture capture = {.thread = pthread_self(), .mode = mode};
    stream->capture = sim_duplicate(&capture, sizeof capture);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_stream *stream = sim_stream_find(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    sim_capture *capture = stream->capture;
    if (!capture) return SIM_REFUSE(ILLEGAL_STATE, "the stream is not being captured");
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return SIM_REFUSE(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
    *graph = capture->is_invalidated ? NULL : create_graph(&graph_class, &capture->work);
    sim_work_clear(&capture->work);
    free(capture);
    stream->capture = NULL;
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream handle, unsigned *status) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    const sim_stream *stream = sim_stream_find(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    *status = stream->capture ? 1 + stream->capture->is_invalidated : 0;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle,
                                     unsigned long long flags) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    const sim_graph *graph = sim_handle_find(&graph_class, handle);
    if (!graph) return CUDA_ERROR_INVALID_HANDLE;
    if (flags) return SIM_REFUSE(NOT_SUPPORTED, "graph flags %#llx are not simulated", flags);
    *executable = create_graph(&executable_class, &graph->work);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_graph *graph = sim_handle_find(&executable_class, handle);
    const sim_stream *stream = sim_stream_find(stream_handle);
    if (!graph || !stream) return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) {
        stream->capture->is_invalidated = true;
        return SIM_REFUSE(STREAM_CAPTURE_UNSUPPORTED, "launching a graph into a capture");
    }
    SIM_TRY(sim_stream_submit(stream_handle,
                              &(sim_work){.kind = SIM_WAIT, .awaited = graph->last_launch}));
    for (size_t i = 0; i < graph->work.count; i++)
        SIM_TRY(sim_stream_submit(stream_handle, &graph->work.items[i]));
    graph->last_launch = sim_stream_end(stream);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    return sim_handle_destroy(&graph_class, handle);
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    return sim_handle_destroy(&executable_class, handle);
}
