/* The device's part in a trial: compiling the rivals, giving them memory, and timing them. */
#include <math.h>
#include <string.h>

#include "builder/trial.h"

/* More than any card's cache holds, unless that is much of its memory. */
#define FLUSH_BYTES ((size_t)64 << 20)
/* Launches in a row hide the host's time, as they do in a model. */
enum { WARM_LAUNCHES = 4 };

struct ig_bench {
    const ig_backend *backend;
    void *stream, *start, *end;
    void *flush; /* two halves, of which one is copied to the other; NULL if weights stay warm */
    size_t flush_bytes;
};

static void close_bench(void *argument) {
    const ig_bench *bench = argument;
    const ig_device_calls *calls = bench->backend->calls;
    if (bench->start) calls->destroy_event(bench->backend, bench->start);
    if (bench->end) calls->destroy_event(bench->backend, bench->end);
    if (bench->stream) calls->close_stream(bench->stream);
}

ig_status ig_open_bench(const ig_backend *backend, ig_arena *arena, bool cold_weights,
                        ig_bench **opened) {
    const ig_device_calls *calls = backend->calls;
    ig_bench *bench = *opened = ig_duplicate(arena, &(ig_bench){.backend = backend}, sizeof *bench);
    ig_arena_defer(arena, close_bench, bench);
    IG_TRY(calls->open_stream(backend, &bench->stream));
    IG_TRY(calls->create_event(backend, &bench->start));
    IG_TRY(calls->create_event(backend, &bench->end));
    if (!cold_weights) return IG_OK;
    size_t share = calls->describe(backend).memory_bytes / 256;
    bench->flush_bytes = share < FLUSH_BYTES ? share : FLUSH_BYTES;
    return ig_device_alloc(backend, arena, 2 * bench->flush_bytes, &bench->flush);
}

static ig_status copy(const ig_bench *bench, ig_direction direction, void *to, const void *from,
                      size_t size) {
    if (size) IG_TRY(bench->backend->calls->copy(bench->stream, direction, to, from, size));
    return bench->backend->calls->synchronize(bench->stream, NULL);
}

static ig_status upload(const ig_trial *trial, ig_bytes bytes, void **address) {
    IG_TRY(ig_device_alloc(trial->bench->backend, trial->arena, bytes.size, address));
    return copy(trial->bench, IG_TO_DEVICE, *address, bytes.data, bytes.size);
}

/* The rivals share `*twin`, which is made when one first needs it. */
static ig_status mirror(const ig_trial *trial, const ig_tensor *tensor, ig_tensor **twin) {
    if (*twin) return IG_OK;
    *twin = ig_duplicate(trial->arena, tensor, sizeof *tensor);
    return upload(trial, (ig_bytes){tensor->data, ig_tensor_bytes(tensor)}, &(*twin)->data);
}

static ig_status move_tensors(ig_trial *trial, ig_launch *launch) {
    const ig_node *node = trial->node;
    int inputs = ig_padded_inputs(node);
    if (!trial->device_in) {
        trial->device_in = IG_NEW(trial->arena, ig_tensor *, inputs);
        trial->device_out = IG_NEW(trial->arena, ig_tensor *, ig_padded_outputs(node));
    }
    const ig_tensor **in = ig_duplicate(trial->arena, trial->in, (size_t)inputs * sizeof *in);
    for (int i = 0; i < node->in_count; i++) {
        if (!in[i] || ig_reads_on_host(launch->tactic, node, i)) continue;
        IG_TRY(mirror(trial, in[i], &trial->device_in[i]));
        in[i] = trial->device_in[i];
    }
    for (int i = 0; i < node->out_count; i++)
        if (trial->out[i]) IG_TRY(mirror(trial, trial->out[i], &trial->device_out[i]));
    launch->in = in;
    launch->out = trial->device_out;
    return IG_OK;
}

static ig_status seat(ig_trial *trial, ig_contender *contender, const ig_compiled *compiled) {
    const ig_backend *backend = trial->bench->backend;
    ig_launch *launch = &contender->launch;
    void *module, *packed;
    if (compiled) {
        IG_TRY(backend->calls->load_module(backend, trial->arena, compiled->module, &module));
        IG_TRY(backend->calls->find_code(backend, trial->arena, module, compiled->entry,
                                         &launch->code));
    }
    if (launch->packed) {
        IG_TRY(upload(trial, (ig_bytes){launch->packed, contender->packed_bytes}, &packed));
        launch->packed = packed;
    }
    IG_TRY(move_tensors(trial, launch));
    launch->stream = trial->bench->stream;
    if (launch->tactic->prepare) launch->tactic->prepare(launch, trial->arena);
    return ig_device_alloc(backend, trial->arena, launch->scratch_bytes, &launch->scratch);
}

ig_status ig_seat_contenders(ig_trial *trial, ig_contender *field, size_t count) {
    ig_kernels *kernels = IG_NEW(trial->arena, ig_kernels, count);
    for (size_t i = 0; i < count; i++)
        kernels[i] = (ig_kernels){.node = trial->node, .tactic = field[i].tactic};
    IG_TRY(ig_compile_kernels(trial->build, trial->arena, kernels, count, trial->arena));
    for (size_t i = 0; i < count; i++) IG_TRY(seat(trial, &field[i], kernels[i].compiled));
    return IG_OK;
}

/* A kernel that faults ends the process's use of the device, so the log must name it first. */
static void announce(const ig_trial *trial, const ig_launch *launch) {
    ig_log(&trial->build->log, IG_LOG_VERBOSE, "%s: launching %s", trial->node->name,
           launch->tactic->name);
}

static ig_status time_launches(const ig_bench *bench, const ig_launch *launch, double *seconds) {
    const ig_device_calls *calls = bench->backend->calls;
    int launches = bench->flush ? 1 : WARM_LAUNCHES;
    IG_TRY(launch->tactic->run(launch));
    if (bench->flush)
        IG_TRY(calls->copy(bench->stream, IG_WITHIN_DEVICE, bench->flush,
                           (char *)bench->flush + bench->flush_bytes, bench->flush_bytes));
    IG_TRY(calls->record(bench->stream, bench->start));
    for (int i = 0; i < launches; i++) IG_TRY(launch->tactic->run(launch));
    IG_TRY(calls->record(bench->stream, bench->end));
    IG_TRY(calls->elapsed(bench->backend, bench->start, bench->end, seconds));
    *seconds /= launches;
    return calls->synchronize(bench->stream, NULL);
}

ig_status ig_time_on_bench(const ig_trial *trial, const ig_contender *contender, double *seconds) {
    const ig_launch *launch = &contender->launch;
    if (isinf(contender->seconds)) announce(trial, launch);
    return ig_where(time_launches(trial->bench, launch, seconds), "tactic %s",
                    launch->tactic->name);
}

ig_status ig_run_on_bench(const ig_trial *trial, const ig_contender *contender) {
    const ig_launch *launch = &contender->launch;
    void *result = trial->out[0]->data, *address = launch->out[0]->data;
    size_t size = ig_tensor_bytes(trial->out[0]);
    /* NaNs, so that a rival's result cannot pass for this one's. */
    IG_TRY(copy(trial->bench, IG_TO_DEVICE, address, memset(result, 0xFF, size), size));
    announce(trial, launch);
    ig_status status = launch->tactic->run(launch);
    if (!status) status = copy(trial->bench, IG_TO_HOST, result, address, size);
    return ig_where(status, "tactic %s", launch->tactic->name);
}
