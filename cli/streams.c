/* The contexts that are timed: one for each stream, with their tensors on the GPU if so asked. */
#include "command.h"
#include "console.h"

#include "tools/handles.h"

typedef struct resident {
    const ig_engine *engine;
    void *memory;
} resident;

static void free_resident(void *argument) {
    const resident *r = argument;
    ig_device_free(r->engine, r->memory);
}

/* Copies the inputs that the GPU reads to it, once. */
static ig_status upload_inputs(const ig_job *job, resident *inputs) {
    for (size_t i = 0; i < ig_engine_input_count(job->engine); i++) {
        if (!ig_port_is_on_device(ig_engine_input(job->engine, i))) continue;
        size_t size = ig_tensor_bytes(job->inputs[i]);
        inputs[i].engine = job->engine;
        ig_arena_defer(job->arena, free_resident, &inputs[i]);
        IG_TRY(ig_device_allocate(job->engine, size, &inputs[i].memory));
        IG_TRY(ig_device_copy(job->engine, IG_TO_DEVICE, inputs[i].memory, job->inputs[i]->data,
                              size));
    }
    return IG_OK;
}

static ig_status bind_stream(const ig_job *job, const resident *inputs, ig_context *context) {
    for (size_t i = 0; i < ig_engine_input_count(job->engine); i++) {
        const ig_tensor *t = job->inputs[i];
        IG_TRY(inputs[i].memory ? ig_context_set_device_input(context, i, t->dtype, t->rank, t->dim,
                                                              inputs[i].memory)
                                : ig_bind_input(context, i, t));
    }
    for (size_t i = 0; job->settings->no_transfers && i < ig_engine_output_count(job->engine); i++)
        if (ig_port_is_on_device(ig_engine_output(job->engine, i)))
            IG_TRY(ig_context_set_device_output(context, i, NULL, 0));
    return IG_OK;
}

static void note_gpu_flags(const ig_settings *s) {
    const struct {
        bool is_given;
        const char *name;
    } flags[] = {{s->no_transfers, "--noDataTransfers"},
                 {s->expose_dma, "--exposeDMA"},
                 {s->no_graphs, "--noCudaGraph"},
                 {s->no_spin_wait, "--noSpinWait"}};
    for (size_t i = 0; i < IG_COUNT_OF(flags); i++)
        if (flags[i].is_given) ig_info("%s has no effect on the CPU", flags[i].name);
}

ig_status ig_open_streams(const ig_job *job, ig_streams *streams) {
    const ig_settings *s = job->settings;
    bool on_gpu = ig_is_on_gpu(job->engine), stays_on_gpu = on_gpu && s->no_transfers;
    if (!on_gpu) note_gpu_flags(s);
    resident *inputs = IG_NEW(job->arena, resident, ig_engine_input_count(job->engine));
    if (stays_on_gpu)
        IG_TRY(upload_inputs(job, inputs));
    else
        IG_PUSH(job->arena, *streams, job->context);
    while (streams->count < (size_t)s->streams) {
        ig_context **context = ig_context_slot(job->arena);
        IG_TRY(ig_context_create(job->engine, context));
        IG_TRY(bind_stream(job, inputs, *context));
        IG_PUSH(job->arena, *streams, *context);
    }
    for (size_t i = 0; i < streams->count; i++) {
        ig_context_set_cuda_graphs(streams->items[i], !s->no_graphs);
        ig_context_set_spin_wait(streams->items[i], !s->no_spin_wait);
    }
    return IG_OK;
}
