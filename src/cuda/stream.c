/* Streams, with their faults, events and graphs. */
#include <stdlib.h>

#include "cuda/card.h"

ig_status ig_card_open_copy_stream(const ig_backend *backend, void *borrowed, void **stream) {
    ig_card_stream *s = malloc(sizeof *s);
    if (!s) return ig_no_memory();
    *s = (ig_card_stream){.card = ig_card_of(backend), .handle = borrowed, .is_borrowed = borrowed};
    cu_result result =
        borrowed ? IG_CU_SUCCESS
                 : IG_ON_CARD(s->card, ig_cu.create_stream(&s->handle, IG_CU_NON_BLOCKING));
    if (result)
        free(s);
    else
        *stream = s;
    return ig_cuda_check(result, "create a stream");
}

ig_status ig_card_open_stream(const ig_backend *backend, void **stream) {
    void *record;
    IG_TRY(ig_card_allocate(backend, IG_PINNED_MEMORY, sizeof(ig_fault_record), &record));
    ig_status status = ig_card_open_copy_stream(backend, NULL, stream);
    if (status) {
        ig_card_release(backend, IG_PINNED_MEMORY, record);
        return status;
    }
    ig_card_stream *s = *stream;
    s->fault = record;
    *s->fault = (ig_fault_record){0};
    return IG_OK;
}

void ig_card_close_stream(void *stream) {
    ig_card_stream *s = stream;
    if (!s) return;
    if (!s->is_borrowed) (void)IG_ON_CARD(s->card, ig_cu.destroy_stream(s->handle));
    ig_card_release(&s->card->backend, IG_PINNED_MEMORY, s->fault);
    free(s);
}

/* ---- Faults ---- */

ig_fault ig_cuda_fault(const ig_launch *launch) {
    const ig_card_stream *s = launch->stream;
    return (ig_fault){s->fault, launch->node};
}

static ig_status fault_status(const ig_fault_record *fault) {
    long long value = fault->value;
    switch (fault->kind) {
    case IG_FAULT_INDEX: return ig_fail(IG_BAD_ARGUMENT, "index %lld is out of range", value);
    case IG_FAULT_DIVISION_BY_ZERO: return ig_fail(IG_BAD_ARGUMENT, "integer division by zero");
    default: return ig_fail(IG_BAD_ARGUMENT, "value %lld is out of range", value);
    }
}

static ig_status drain(const ig_card_stream *s) {
    return ig_cuda_check(IG_ON_CARD(s->card, ig_cu.synchronize(s->handle)), "run on the GPU");
}

ig_status ig_cuda_await(const ig_launch *launch) {
    const ig_card_stream *s = launch->stream;
    IG_TRY(drain(s));
    return s->fault->kind ? fault_status(s->fault) : IG_OK;
}

ig_status ig_card_synchronize(void *stream, const ig_node **culprit) {
    const ig_card_stream *s = stream;
    if (culprit) *culprit = NULL;
    IG_TRY(drain(s));
    if (!s->fault || !s->fault->kind) return IG_OK;
    ig_fault_record fault = *s->fault;
    *s->fault = (ig_fault_record){0};
    if (culprit) *culprit = fault.node;
    return fault_status(&fault);
}

/* ---- Events ---- */

static ig_status create_event(const ig_backend *backend, unsigned flags, void **event) {
    cu_event created = NULL;
    cu_result result = IG_ON_CARD(ig_card_of(backend), ig_cu.create_event(&created, flags));
    *event = created;
    return ig_cuda_check(result, "create an event");
}

ig_status ig_card_create_event(const ig_backend *backend, void **event) {
    return create_event(backend, 0, event);
}

ig_status ig_card_create_blocking_event(const ig_backend *backend, void **event) {
    return create_event(backend, IG_CU_BLOCKING_EVENT, event);
}

void ig_card_destroy_event(const ig_backend *backend, void *event) {
    if (event) (void)IG_ON_CARD(ig_card_of(backend), ig_cu.destroy_event(event));
}

ig_status ig_card_record(void *stream, void *event) {
    const ig_card_stream *s = stream;
    return ig_cuda_check(IG_ON_CARD(s->card, ig_cu.record_event(event, s->handle)),
                         "record an event");
}

ig_status ig_card_wait(void *stream, void *event) {
    const ig_card_stream *s = stream;
    return ig_cuda_check(IG_ON_CARD(s->card, ig_cu.wait_for_event(s->handle, event, 0)),
                         "wait for an event");
}

ig_status ig_card_elapsed(const ig_backend *backend, void *start, void *end, double *seconds) {
    const ig_card *card = ig_card_of(backend);
    float milliseconds = 0;
    cu_result result = IG_ON_CARD(card, ig_cu.synchronize_event(end));
    if (!result) result = IG_ON_CARD(card, ig_cu.elapsed(&milliseconds, start, end));
    *seconds = 1e-3 * milliseconds;
    return ig_cuda_check(result, "time the GPU");
}

/* ---- Graphs ---- */

ig_status ig_card_begin_capture(void *stream) {
    const ig_card_stream *s = stream;
    return ig_cuda_check(
        IG_ON_CARD(s->card, ig_cu.begin_capture(s->handle, IG_CU_CAPTURE_THREAD_LOCAL)),
        "capture a graph");
}

static cu_result instantiate_capture(cu_stream stream, cu_graph_exec *executable) {
    cu_graph graph = NULL;
    cu_result result = ig_cu.end_capture(stream, &graph);
    if (!result) result = ig_cu.instantiate(executable, graph, 0);
    if (graph) ig_cu.destroy_graph(graph);
    return result;
}

ig_status ig_card_end_capture(void *stream, void **graph) {
    const ig_card_stream *s = stream;
    cu_graph_exec executable = NULL;
    cu_result result = IG_ON_CARD(s->card, instantiate_capture(s->handle, &executable));
    *graph = executable;
    return ig_cuda_check(result, "capture a graph");
}

ig_status ig_card_replay(void *stream, void *graph) {
    const ig_card_stream *s = stream;
    return ig_cuda_check(IG_ON_CARD(s->card, ig_cu.launch_graph(graph, s->handle)),
                         "launch a graph");
}

void ig_card_destroy_graph(const ig_backend *backend, void *graph) {
    if (graph) (void)IG_ON_CARD(ig_card_of(backend), ig_cu.destroy_graph_exec(graph));
}
