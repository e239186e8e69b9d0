/* Taking a run's inputs to the device and its outputs back.
 *
 * Each run in flight has a lane: buffers on the device and in pinned memory for every input and
 * output. Enqueued runs take two lanes in turn and copy on streams of their own, so that one run's
 * copies overlap its neighbours' kernels. A plain run needs one lane and one stream. */
#include <string.h>

#include "runtime/context.h"
#include "runtime/device.h"

enum { LANES = 2, PHASES = IG_PHASE_DOWNLOAD + 1 };
/* A large input is staged in pieces, each of which travels while the next is staged. */
#define PIECE_BYTES ((size_t)1 << 20)

typedef struct berth {
    ig_buffer device, pinned;
    /* For an output that is on its way to the caller's host memory: */
    void *destination;
    size_t size;
} berth;

typedef struct lane {
    berth *inputs, *outputs;
    void *starts[PHASES], *ends[PHASES]; /* events */
    void *alarm; /* a blocking event, which follows them if `sleeps` is set */
    bool in_flight, sleeps;
} lane;

struct ig_transfers {
    ig_device *device;
    lane lanes[LANES], *lane; /* the latest run's */
    bool enqueued;            /* whether the latest run was */
    bool never_spins;
    void *streams[PHASES];
    void *borrowed;                      /* the caller's stream, as the caller knows it */
    void *callers_stream, *callers_work; /* as the back end does, and an event on it */
    ig_tensor *inputs;                   /* as the frame sees them */
    const ig_tensor **input_pointers;
    double seconds[PHASES];
};

/* ---- Opening and closing ---- */

static void release_berths(ig_device *device, berth *berths, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ig_release_on(device, IG_DEVICE_MEMORY, &berths[i].device);
        ig_release_on(device, IG_PINNED_MEMORY, &berths[i].pinned);
    }
}

static void destroy_event(const ig_device *device, void *event) {
    if (event) device->calls->destroy_event(device->backend, event);
}

static void close_stream(const ig_device *device, void *stream) {
    if (stream) device->calls->close_stream(stream);
}

static void close_transfers(void *argument) {
    ig_context *context = argument;
    ig_transfers *t = context->transfers;
    for (lane *l = t->lanes; l < t->lanes + LANES; l++) {
        release_berths(t->device, l->inputs, context->engine->inputs.count);
        release_berths(t->device, l->outputs, context->engine->outputs.count);
        destroy_event(t->device, l->alarm);
        for (int phase = 0; phase < PHASES; phase++) {
            destroy_event(t->device, l->starts[phase]);
            destroy_event(t->device, l->ends[phase]);
        }
    }
    destroy_event(t->device, t->callers_work);
    close_stream(t->device, t->callers_stream);
    close_stream(t->device, t->streams[IG_PHASE_UPLOAD]);
    close_stream(t->device, t->streams[IG_PHASE_DOWNLOAD]);
}

static ig_status open_streams(ig_transfers *t) {
    const ig_backend *backend = t->device->backend;
    const ig_device_calls *calls = t->device->calls;
    IG_TRY(calls->open_copy_stream(backend, NULL, &t->streams[IG_PHASE_UPLOAD]));
    IG_TRY(calls->open_copy_stream(backend, NULL, &t->streams[IG_PHASE_DOWNLOAD]));
    for (lane *l = t->lanes; l < t->lanes + LANES; l++) {
        for (int phase = 0; phase < PHASES; phase++) {
            IG_TRY(calls->create_event(backend, &l->starts[phase]));
            IG_TRY(calls->create_event(backend, &l->ends[phase]));
        }
    }
    return calls->create_event(backend, &t->callers_work);
}

ig_status ig_open_transfers(ig_context *context) {
    const ig_engine *engine = context->engine;
    ig_arena *arena = &context->runner.arena;
    IG_TRY(ig_open_device(&context->runner, engine->backend));
    ig_transfers *t = IG_NEW(arena, ig_transfers, 1);
    t->device = context->runner.device;
    t->lane = t->lanes;
    t->streams[IG_PHASE_COMPUTE] = t->device->stream;
    t->inputs = IG_NEW(arena, ig_tensor, engine->inputs.count);
    t->input_pointers = IG_NEW(arena, const ig_tensor *, engine->inputs.count);
    for (size_t i = 0; i < engine->inputs.count; i++) t->input_pointers[i] = &t->inputs[i];
    for (lane *l = t->lanes; l < t->lanes + LANES; l++) {
        l->inputs = IG_NEW(arena, berth, engine->inputs.count);
        l->outputs = IG_NEW(arena, berth, engine->outputs.count);
    }
    ig_arena_defer(arena, close_transfers, context);
    context->transfers = t;
    return open_streams(t);
}

/* ---- Phases ---- */

static void *stream_of(const ig_transfers *t, ig_phase phase) {
    return t->streams[t->enqueued ? phase : IG_PHASE_COMPUTE];
}

static ig_status begin_phase(const ig_transfers *t, ig_phase phase) {
    const ig_device_calls *calls = t->device->calls;
    if (!t->enqueued) return IG_OK;
    if (phase > 0) IG_TRY(calls->wait(t->streams[phase], t->lane->ends[phase - 1]));
    return calls->record(t->streams[phase], t->lane->starts[phase]);
}

static ig_status end_phase(const ig_transfers *t, ig_phase phase) {
    return t->enqueued ? t->device->calls->record(t->streams[phase], t->lane->ends[phase]) : IG_OK;
}

/* Where kernels find a tensor that comes from the host or goes to it. */
static ig_status reserve_shuttle(ig_device *device, berth *b, size_t size, void **address) {
    IG_TRY(ig_reserve_on(device, IG_PINNED_MEMORY, &b->pinned, size));
    if (!device->info.integrated) IG_TRY(ig_reserve_on(device, IG_DEVICE_MEMORY, &b->device, size));
    *address = device->info.integrated ? b->pinned.data : b->device.data;
    return IG_OK;
}

/* ---- Inputs ---- */

static ig_status upload_input(const ig_transfers *t, berth *b, ig_tensor *input) {
    const char *from = input->data;
    size_t size = ig_tensor_bytes(input);
    IG_TRY(reserve_shuttle(t->device, b, size, &input->data));
    for (size_t at = 0; at < size; at += PIECE_BYTES) {
        size_t piece = size - at < PIECE_BYTES ? size - at : PIECE_BYTES;
        const void *staged = memcpy((char *)b->pinned.data + at, from + at, piece);
        if (!t->device->info.integrated)
            IG_TRY(ig_copy_on(t->device, stream_of(t, IG_PHASE_UPLOAD), IG_TO_DEVICE,
                              (char *)input->data + at, staged, piece));
    }
    return IG_OK;
}

static bool is_own_output(const ig_context *context, const void *address) {
    const lane *lanes = context->transfers->lanes;
    for (const lane *l = lanes; l < lanes + LANES; l++)
        for (const berth *b = l->outputs; b < l->outputs + context->engine->outputs.count; b++)
            if ((uintptr_t)address - (uintptr_t)b->device.data < b->device.capacity) return true;
    return false;
}

/* An input in device memory is read in place, unless the host needs it or this run will overwrite
 * it. */
static ig_status take_device_input(const ig_context *context, berth *b, ig_place wanted,
                                   ig_tensor *input) {
    ig_device *device = context->transfers->device;
    const void *from = input->data;
    size_t size = ig_tensor_bytes(input);
    bool to_host = wanted == IG_HOST;
    if (!to_host && size && !is_own_output(context, from)) return IG_OK;
    ig_buffer *buffer = to_host ? &b->pinned : &b->device;
    IG_TRY(ig_reserve_on(device, to_host ? IG_PINNED_MEMORY : IG_DEVICE_MEMORY, buffer, size));
    input->data = buffer->data;
    IG_TRY(ig_copy_on(device, device->stream, to_host ? IG_TO_HOST : IG_WITHIN_DEVICE, input->data,
                      from, size));
    return to_host ? ig_synchronize(device) : IG_OK;
}

/* Brings the inputs that the caller holds in `source` to where the plan wants them. */
static ig_status take_inputs(const ig_context *context, ig_place source) {
    const ig_transfers *t = context->transfers;
    const ig_graph *graph = context->frame->plan->graph;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        if (context->inputs[i].place != source) continue;
        ig_place wanted = graph->inputs.items[i]->place;
        t->inputs[i] = context->inputs[i].tensor;
        if (source == IG_DEVICE)
            IG_TRY(take_device_input(context, &t->lane->inputs[i], wanted, &t->inputs[i]));
        else if (wanted == IG_DEVICE)
            IG_TRY(upload_input(t, &t->lane->inputs[i], &t->inputs[i]));
    }
    return IG_OK;
}

/* ---- Outputs ---- */

static ig_place place_of_result(const ig_context *context, size_t index) {
    return context->frame->plan->graph->outputs.items[index].value->place;
}

/* Where on the device an output is to be, once its shape is known. */
static ig_status device_address(const ig_context *context, size_t index, void **address) {
    const ig_transfers *t = context->transfers;
    const ig_output_binding *output = &context->outputs[index];
    berth *b = &t->lane->outputs[index];
    size_t size = ig_tensor_bytes(&output->result);
    if (output->target) IG_TRY(ig_check_capacity(context, index));
    if (output->place == IG_HOST) return reserve_shuttle(t->device, b, size, address);
    if (!output->target) IG_TRY(ig_reserve_on(t->device, IG_DEVICE_MEMORY, &b->device, size));
    *address = output->target ? output->target : b->device.data;
    return IG_OK;
}

static ig_status aim_outputs(const ig_context *context) {
    for (size_t i = 0; i < context->engine->outputs.count; i++) {
        const ig_output_binding *output = &context->outputs[i];
        if (place_of_result(context, i) == IG_DEVICE && output->known)
            IG_TRY(device_address(context, i, &context->targets[i]));
        else if (output->place == IG_DEVICE)
            context->targets[i] = NULL;
    }
    return IG_OK;
}

/* Moves a result out of the frame, which the next run may reuse at once. */
static ig_status gather_output(ig_context *context, size_t index) {
    ig_device *device = context->transfers->device;
    ig_output_binding *output = &context->outputs[index];
    bool computed_on_host = place_of_result(context, index) == IG_HOST;
    if (computed_on_host && output->place == IG_HOST) return ig_deliver(context, index);
    output->result = *ig_frame_output(context->frame, index);
    output->known = true;
    if (output->result.kind == IG_NONE) return IG_OK;
    const void *from = output->result.data;
    size_t size = ig_tensor_bytes(&output->result);
    IG_TRY(device_address(context, index, &output->result.data));
    if (from == output->result.data) return IG_OK;
    if (!computed_on_host)
        return ig_copy_on(device, device->stream, IG_WITHIN_DEVICE, output->result.data, from,
                          size);
    IG_TRY(ig_copy_on(device, device->stream, IG_TO_DEVICE, output->result.data, from, size));
    return ig_synchronize(device);
}

static ig_status download_output(const ig_context *context, size_t index) {
    const ig_transfers *t = context->transfers;
    ig_output_binding *output = &context->outputs[index];
    if (place_of_result(context, index) == IG_HOST || output->place == IG_DEVICE) return IG_OK;
    berth *b = &t->lane->outputs[index];
    b->destination = output->target;
    b->size = ig_tensor_bytes(&output->result);
    output->result.data = output->target ? output->target : b->pinned.data;
    if (t->device->info.integrated) return IG_OK;
    return ig_copy_on(t->device, stream_of(t, IG_PHASE_DOWNLOAD), IG_TO_HOST, b->pinned.data,
                      b->device.data, b->size);
}

/* Ends a lane's run, which the device has finished. */
static void clear_lane(const ig_context *context, lane *l, bool deliver) {
    for (berth *b = l->outputs; b < l->outputs + context->engine->outputs.count; b++) {
        if (deliver && b->destination) memcpy(b->destination, b->pinned.data, b->size);
        b->destination = NULL;
    }
    l->in_flight = false;
}

static ig_status set_alarm(const ig_transfers *t) {
    lane *l = t->lane;
    l->sleeps = t->enqueued && t->never_spins;
    if (!l->sleeps) return IG_OK;
    if (!l->alarm) IG_TRY(t->device->calls->create_blocking_event(t->device->backend, &l->alarm));
    return t->device->calls->record(t->streams[IG_PHASE_DOWNLOAD], l->alarm);
}

/* Any wait for the run that follows this is over at once. */
static ig_status sleep_until_alarm(const ig_transfers *t, const lane *l) {
    double unused;
    return l->sleeps ? t->device->calls->elapsed(t->device->backend, l->alarm, l->alarm, &unused)
                     : IG_OK;
}

/* Waits for an enqueued run. */
static ig_status land(const ig_context *context, lane *l) {
    ig_transfers *t = context->transfers;
    if (!l->in_flight) return IG_OK;
    IG_TRY(sleep_until_alarm(t, l));
    for (int phase = PHASES - 1; phase >= 0; phase--)
        IG_TRY(t->device->calls->elapsed(t->device->backend, l->starts[phase], l->ends[phase],
                                         &t->seconds[phase]));
    clear_lane(context, l, true);
    return IG_OK;
}

/* ---- Runs ---- */

static lane *other_lane(ig_transfers *t) {
    return t->lane == t->lanes ? t->lanes + 1 : t->lanes;
}

static ig_status compute(ig_context *context) {
    const ig_transfers *t = context->transfers;
    const ig_device_calls *calls = t->device->calls;
    if (t->callers_stream) {
        IG_TRY(calls->record(t->callers_stream, t->callers_work));
        IG_TRY(calls->wait(t->device->stream, t->callers_work));
    }
    IG_TRY(begin_phase(t, IG_PHASE_COMPUTE));
    IG_TRY(take_inputs(context, IG_DEVICE));
    IG_TRY(aim_outputs(context));
    IG_TRY(ig_run_frame(context->frame, t->input_pointers, context->targets));
    context->runner.current = NULL;
    for (size_t i = 0; i < context->engine->outputs.count; i++) IG_TRY(gather_output(context, i));
    IG_TRY(end_phase(t, IG_PHASE_COMPUTE));
    if (!t->callers_stream || !t->enqueued) return IG_OK;
    return calls->wait(t->callers_stream, t->lane->ends[IG_PHASE_COMPUTE]);
}

ig_status ig_run_with_transfers(ig_context *context, bool enqueue) {
    ig_transfers *t = context->transfers;
    IG_TRY(t->device->calls->expect_own_process());
    if (!enqueue) IG_TRY(ig_finish_transfers(context));
    if (t->lane->in_flight) t->lane = other_lane(t);
    IG_TRY(land(context, t->lane));
    t->enqueued = enqueue;
    IG_TRY(begin_phase(t, IG_PHASE_UPLOAD));
    IG_TRY(take_inputs(context, IG_HOST));
    IG_TRY(end_phase(t, IG_PHASE_UPLOAD));
    IG_TRY(compute(context));
    IG_TRY(begin_phase(t, IG_PHASE_DOWNLOAD));
    for (size_t i = 0; i < context->engine->outputs.count; i++) IG_TRY(download_output(context, i));
    IG_TRY(end_phase(t, IG_PHASE_DOWNLOAD));
    IG_TRY(set_alarm(t));
    t->lane->in_flight = enqueue;
    if (enqueue) return IG_OK;
    IG_TRY(ig_synchronize(t->device));
    clear_lane(context, t->lane, true);
    return IG_OK;
}

ig_status ig_finish_transfers(ig_context *context) {
    ig_transfers *t = context->transfers;
    if (!t->lane->in_flight) return IG_OK;
    IG_TRY(sleep_until_alarm(t, t->lane));
    IG_TRY(ig_synchronize(t->device));
    IG_TRY(land(context, other_lane(t)));
    return land(context, t->lane);
}

ig_status ig_finish_earliest_transfer(ig_context *context) {
    lane *earlier = other_lane(context->transfers);
    return earlier->in_flight ? land(context, earlier) : ig_finish_transfers(context);
}

void ig_abandon_transfers(ig_context *context) {
    ig_transfers *t = context->transfers;
    ig_status_free(ig_synchronize(t->device));
    for (int phase = 0; phase < PHASES; phase++)
        if (t->streams[phase] && phase != IG_PHASE_COMPUTE)
            ig_status_free(t->device->calls->synchronize(t->streams[phase], NULL));
    for (lane *l = t->lanes; l < t->lanes + LANES; l++) clear_lane(context, l, false);
}

/* ---- Settings ---- */

ig_status ig_context_set_stream(ig_context *context, void *stream) {
    IG_TRY(ig_expect_device(context->engine));
    ig_transfers *t = context->transfers;
    if (stream == t->borrowed) return IG_OK;
    close_stream(t->device, t->callers_stream);
    t->callers_stream = t->borrowed = NULL;
    if (stream)
        IG_TRY(t->device->calls->open_copy_stream(t->device->backend, stream, &t->callers_stream));
    t->borrowed = stream;
    return IG_OK;
}

void ig_context_set_cuda_graphs(ig_context *context, bool on) {
    if (context->transfers) context->transfers->device->use_graphs = on;
}

void ig_context_set_spin_wait(ig_context *context, bool on) {
    if (context->transfers) context->transfers->never_spins = !on;
}

double ig_context_phase_ms(const ig_context *context, ig_phase phase) {
    if (!context->transfers || (unsigned)phase >= PHASES) return 0;
    return 1e3 * context->transfers->seconds[phase];
}
