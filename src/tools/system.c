/* The facts of this machine's CPU and GPUs. */
#include "tools/inspect.h"

#include <string.h>

#include "cpu/cpu.h"
#include "cuda/card.h"
#include "cuda/cuda.h"

/* Consumes the status. NULL for success. */
static const char *message_of(ig_arena *arena, ig_status status) {
    const char *text = status ? ig_format(arena, "%s", ig_status_message(status)) : NULL;
    ig_status_free(status);
    return text;
}

static ig_device_summary describe_cpu(ig_arena *arena) {
    const char *target = ig_cpu_backend(0)->target;
    ig_device_summary cpu = {ig_processor_name(arena), target, .units = ig_usable_cpus()};
    IG_PUSH(arena, cpu.fast_types, "fp32");
    if (strcmp(target, "cpu-scalar") != 0) IG_PUSH(arena, cpu.fast_types, "int8");
    IG_PUSH(arena, cpu.fast_types, "fp16 weights");
    IG_PUSH(arena, cpu.fast_types, "bf16 weights");
    return cpu;
}

static ig_device_summary describe_gpu(ig_arena *arena, const ig_backend *backend) {
    static const struct {
        const char *name;
        int since;
    } types[] = {{"fp32", 0}, {"int8", 61}, {"fp16", 75}, {"tf32", 80}, {"bf16", 80}};
    ig_device_info info = backend->calls->describe(backend);
    ig_device_summary gpu = {info.name, backend->target, backend->units, (int64_t)info.memory_bytes,
                             .obstacle = message_of(arena, ig_cuda_can_compile(backend))};
    for (size_t i = 0; i < IG_COUNT_OF(types); i++)
        if (backend->version >= types[i].since) IG_PUSH(arena, gpu.fast_types, types[i].name);
    return gpu;
}

ig_status ig_inspect_system(ig_arena *arena, ig_system *system) {
    int count = 0;
    *system =
        (ig_system){describe_cpu(arena), .driver = message_of(arena, ig_cuda_device_count(&count))};
    for (int i = 0; i < count; i++) {
        const ig_backend *backend;
        const char *obstacle = message_of(arena, ig_cuda_backend(i, &backend));
        if (obstacle) {
            IG_PUSH(arena, system->gpus, ((ig_device_summary){"", "", .obstacle = obstacle}));
            continue;
        }
        int version = ig_card_of(backend)->driver_version;
        system->driver = ig_format(arena, "CUDA %d.%d", version / 1000, version % 1000 / 10);
        IG_PUSH(arena, system->gpus, describe_gpu(arena, backend));
    }
    if (!system->driver) system->driver = "it has no usable GPU";
    return IG_OK;
}
