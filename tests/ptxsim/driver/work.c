// Carries out the work that streams and graphs hold.
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"
#include "heap.h"

enum { TICKS_PER_WORK = 1000, BYTES_PER_TICK = 128 };

CUresult sim_sticky_error;
uint64_t sim_clock;

void sim_work_append(sim_work_list *list, const sim_work *work) {
    sim_work *copy = SIM_APPEND(list->items, list->count);
    *copy = *work;
    if (work->payload) copy->payload = sim_duplicate(work->payload, work->payload_size);
}

void sim_work_clear(sim_work_list *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i].payload);
    free(list->items);
    *list = (sim_work_list){0};
}

static uint8_t *bytes_at(uint64_t address, size_t size) {
    if (!sim_is_device_address(address)) return (uint8_t *)(uintptr_t)address;
    return sim_heap_resolve(address, size);
}

static void fill(uint8_t *to, size_t size, uint32_t pattern) {
    size_t offset = 0;
    for (; offset + sizeof pattern <= size; offset += sizeof pattern)
        memcpy(to + offset, &pattern, sizeof pattern);
    memcpy(to + offset, &pattern, size - offset);
}

static CUresult write_memory(const sim_work *work) {
    uint8_t *to = bytes_at(work->to, work->size);
    const uint8_t *from = work->payload ? work->payload : bytes_at(work->from, work->size);
    if (!to || (work->kind == SIM_COPY && !from))
        return SIM_REFUSE(ILLEGAL_ADDRESS, "a graph copies or fills memory that has been freed");
    if (work->kind == SIM_COPY)
        memcpy(to, from, work->size);
    else
        fill(to, work->size, work->pattern);
    sim_clock += TICKS_PER_WORK + work->size / BYTES_PER_TICK;
    return CUDA_SUCCESS;
}

static CUresult run_kernel(const sim_work *work) {
    sim_launch launch = work->launch;
    launch.kernel = sim_function_kernel(work->function);
    launch.parameters = work->payload;
    if (!launch.kernel) return SIM_REFUSE(LAUNCH_FAILED, "a graph's module has been unloaded");
    sim_clock += TICKS_PER_WORK;
    return (CUresult)sim_run(&launch, &sim_clock);
}

void sim_work_run(const sim_work *work) {
    if (sim_sticky_error) return;
    switch (work->kind) {
    case SIM_COPY:
    case SIM_FILL: sim_sticky_error = write_memory(work); break;
    case SIM_LAUNCH: sim_sticky_error = run_kernel(work); break;
    case SIM_WAIT: sim_run_until(work->awaited); break;
    case SIM_RECORD: sim_event_reached(work->event); break;
    }
}
