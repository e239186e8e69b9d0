/* A context's stream and memory on the device, and the steps that run there. */
#include "runtime/device.h"

#include <string.h>

static void close_device(void *argument) {
    ig_device *device = argument;
    ig_release_on(device, IG_DEVICE_MEMORY, &device->scratch);
    if (device->step_start) device->calls->destroy_event(device->backend, device->step_start);
    if (device->step_end) device->calls->destroy_event(device->backend, device->step_end);
    if (device->stream) device->calls->close_stream(device->stream);
}

ig_status ig_open_device(ig_runner *runner, const ig_backend *backend) {
    ig_device *device = IG_NEW(&runner->arena, ig_device, 1);
    *device = (ig_device){.backend = backend,
                          .calls = backend->calls,
                          .info = backend->calls->describe(backend),
                          .budget = &runner->budget,
                          .epoch = 1,
                          .use_graphs = true};
    ig_arena_defer(&runner->arena, close_device, device);
    IG_TRY(device->calls->open_stream(backend, &device->stream));
    IG_TRY(device->calls->create_event(backend, &device->step_start));
    IG_TRY(device->calls->create_event(backend, &device->step_end));
    runner->device = device;
    return IG_OK;
}

ig_status ig_synchronize(ig_device *device) {
    const ig_node *culprit = NULL;
    ig_status status = device->calls->synchronize(device->stream, &culprit);
    device->epoch++;
    return status && culprit ? ig_at_node(status, culprit) : status;
}

/* ---- Memory ---- */

void ig_release_on(ig_device *device, ig_memory_kind kind, ig_buffer *buffer) {
    if (buffer->data) device->calls->release(device->backend, kind, buffer->data);
    device->budget->used -= buffer->capacity;
    *buffer = (ig_buffer){0};
}

static ig_status replace(ig_device *device, ig_memory_kind kind, ig_buffer *buffer, size_t size) {
    ig_budget *budget = device->budget;
    ig_release_on(device, kind, buffer);
    if (budget->limit && budget->used + size > budget->limit)
        return ig_fail(IG_NO_MEMORY, "%zu more bytes would pass the memory limit of %zu", size,
                       budget->limit);
    void *memory;
    IG_TRY(device->calls->allocate(device->backend, kind, size ? size : 1, &memory));
    *buffer = (ig_buffer){memory, size};
    budget->used += size;
    return IG_OK;
}

ig_status ig_reserve_on(ig_device *device, ig_memory_kind kind, ig_buffer *buffer, size_t size) {
    bool exact = device->info.separate_tensors && kind == IG_DEVICE_MEMORY;
    if (buffer->data && (exact ? size == buffer->capacity : size <= buffer->capacity)) return IG_OK;
    /* One that has had to grow will likely grow again. */
    size_t roomy = buffer->capacity + buffer->capacity / 2;
    if (!exact && size < roomy) ig_status_free(replace(device, kind, buffer, roomy));
    if (!exact && buffer->data && size <= buffer->capacity) return IG_OK;
    return replace(device, kind, buffer, size);
}

ig_status ig_copy_on(const ig_device *device, void *stream, ig_direction direction, void *to,
                     const void *from, size_t size) {
    return size ? device->calls->copy(stream, direction, to, from, size) : IG_OK;
}

static void free_device_frame(void *argument) {
    ig_frame *frame = argument;
    ig_device *device = frame->runner->device;
    ig_device_frame *own = frame->device;
    ig_status_free(ig_forget_segments(frame));
    ig_release_on(device, IG_DEVICE_MEMORY, &own->memory);
    for (int i = 0; own->separate && i < frame->plan->graph->value_count; i++)
        ig_release_on(device, IG_DEVICE_MEMORY, &own->separate[i]);
    for (int i = 0; i < own->carried_count; i++)
        ig_release_on(device, IG_DEVICE_MEMORY, &own->carried[i]);
    for (ig_block *block = own->pool.blocks; block; block = block->next)
        ig_release_on(device, IG_DEVICE_MEMORY, &block->buffer);
    for (int i = 0; i < frame->plan->step_count; i++)
        ig_release_on(device, IG_PINNED_MEMORY, &own->staging[i].buffer);
}

void ig_add_device_frame(ig_frame *frame) {
    ig_arena *arena = &frame->runner->arena;
    ig_device_frame *own = frame->device = IG_NEW(arena, ig_device_frame, 1);
    own->pool.arena = arena;
    own->staging = IG_NEW(arena, ig_staging, frame->plan->step_count);
    for (int i = 0; i < frame->plan->step_count; i++) {
        const ig_step *step = &frame->plan->steps[i];
        if (step->body_count)
            own->carried_count = (int)ig_max(own->carried_count, 2 * (int64_t)step->node->in_count);
    }
    own->carried = IG_NEW(arena, ig_buffer, own->carried_count);
    if (frame->runner->device->info.separate_tensors)
        own->separate = IG_NEW(arena, ig_buffer, frame->plan->graph->value_count);
    ig_arena_defer(arena, free_device_frame, frame);
}

/* The stream's order makes it safe to reuse a block that an earlier launch has yet to read. */
ig_status ig_take_device_memory(ig_frame *frame, ig_slot *slot) {
    size_t size = ig_tensor_bytes(&slot->tensor);
    ig_block *block = ig_pool_claim(&frame->device->pool, size);
    IG_TRY(ig_reserve_on(frame->runner->device, IG_DEVICE_MEMORY, &block->buffer, size));
    slot->block = block;
    slot->tensor.data = block->buffer.data;
    return IG_OK;
}

/* ---- Control flow ---- */

static ig_status copy_within(const ig_job *job, void *to, const ig_tensor *from) {
    const ig_device *device = job->frame->runner->device;
    return ig_copy_on(device, device->stream, IG_WITHIN_DEVICE, to, from->data,
                      ig_tensor_bytes(from));
}

ig_status ig_hold_on_device(const ig_call *call, int buffer, const ig_tensor *value,
                            ig_tensor *held) {
    const ig_job *job = call->host_data;
    ig_buffer *memory = &job->frame->device->carried[buffer];
    IG_TRY(ig_reserve_on(job->frame->runner->device, IG_DEVICE_MEMORY, memory,
                         ig_tensor_bytes(value)));
    *held = *value;
    held->data = memory->data;
    return copy_within(job, held->data, value);
}

ig_status ig_emit_on_device(const ig_call *call, int output, const ig_tensor *value) {
    IG_TRY(ig_size_output(call->host_data, output, value));
    return copy_within(call->host_data, call->out[output]->data, value);
}

/* ---- Steps ---- */

static ig_status upload(ig_device *device, const ig_job *job) {
    const ig_tensor *from = job->launch.in[0];
    size_t size = ig_tensor_bytes(from);
    ig_staging *staging = &job->frame->device->staging[job - job->frame->jobs];
    if (!staging->settled) {
        if (staging->epoch == device->epoch) IG_TRY(ig_synchronize(device));
        IG_TRY(ig_reserve_on(device, IG_PINNED_MEMORY, &staging->buffer, size));
        memcpy(staging->buffer.data, from->data, size);
        staging->settled = ig_slot_of(job->frame, job->step->node->in[0])->timing == IG_EARLY;
    }
    staging->epoch = device->epoch;
    return ig_copy_on(device, device->stream, IG_TO_DEVICE, job->launch.out[0]->data,
                      staging->buffer.data, size);
}

static ig_status download(ig_device *device, const ig_launch *launch) {
    IG_TRY(ig_copy_on(device, device->stream, IG_TO_HOST, launch->out[0]->data, launch->in[0]->data,
                      ig_tensor_bytes(launch->in[0])));
    return ig_synchronize(device);
}

/* A layer that sizes itself waits for the stream, and so may be the first to see another's fault.
 */
static ig_status blame(ig_device *device, const ig_node *node, ig_status status) {
    ig_status earlier = node->op->flags & IG_OP_SIZES_ITSELF ? ig_synchronize(device) : IG_OK;
    return ig_first_failure(earlier, ig_at_node(status, node));
}

static ig_status launch_tactic(ig_device *device, ig_launch *launch) {
    ig_status status = IG_OK;
    if (launch->scratch_bytes > device->scratch.capacity)
        status = ig_reserve_on(device, IG_DEVICE_MEMORY, &device->scratch, launch->scratch_bytes);
    launch->scratch = device->scratch.data;
    if (!status) status = launch->tactic->run(launch);
    return status ? blame(device, launch->node, status) : IG_OK;
}

ig_status ig_run_on_device(ig_job *job) {
    ig_device *device = job->frame->runner->device;
    if (job->step->kind == IG_UPLOAD_STEP) return upload(device, job);
    if (job->step->kind == IG_DOWNLOAD_STEP) return download(device, &job->launch);
    if (job->launch.tactic) return launch_tactic(device, &job->launch);
    /* A view that could not share its input's memory. */
    return copy_within(job, job->launch.out[0]->data, job->launch.in[0]);
}

ig_status ig_time_on_device(ig_job *job, double *seconds) {
    ig_device *device = job->frame->runner->device;
    IG_TRY(device->calls->record(device->stream, device->step_start));
    IG_TRY(ig_run_job(job));
    IG_TRY(device->calls->record(device->stream, device->step_end));
    return device->calls->elapsed(device->backend, device->step_start, device->step_end, seconds);
}
