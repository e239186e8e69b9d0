// Device addresses name their allocation in their high bits, so a lookup is one shift.
#include "heap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLOT_SHIFT = 36, SLOT_COUNT = 1 << 16, PAGE = 4096 };

// Beyond what a process can map.
static const uint64_t device_base = UINT64_C(1) << 55;
// Aligned to the 256 bytes that CUDA promises and no more, and just short of a multiple of 2^32,
// so that an address computed in 32 bits goes wrong.
static const uint64_t start_in_slot = (UINT64_C(1) << 34) - 256;

static sim_allocation slots[SLOT_COUNT];
static size_t next_slot; // Goes round, so that a freed address stays invalid for long.
static size_t used;
static sim_allocation *pinned;
static size_t pinned_count;

uint64_t sim_heap_allocate(size_t size) {
    for (size_t tried = 0; tried < SLOT_COUNT; tried++) {
        uint64_t slot = next_slot++ % SLOT_COUNT;
        if (slots[slot].data) continue;
        uint8_t *data = malloc(size);
        if (!data) return 0;
        memset(data, SIM_GARBAGE, size);
        uint64_t address = device_base + (slot << SLOT_SHIFT) + start_in_slot;
        slots[slot] = (sim_allocation){address, size, data, false};
        used += size;
        return address;
    }
    return 0;
}

uint64_t sim_heap_allocate_pinned(size_t size) {
    void *data;
    if (posix_memalign(&data, PAGE, size)) return 0;
    memset(data, SIM_GARBAGE, size);
    *SIM_APPEND(pinned, pinned_count) = (sim_allocation){(uintptr_t)data, size, data, true};
    return (uintptr_t)data;
}

bool sim_is_device_address(uint64_t address) {
    return (address - device_base) >> SLOT_SHIFT < SLOT_COUNT;
}

static sim_allocation *find(uint64_t address) {
    if (sim_is_device_address(address)) {
        sim_allocation *slot = &slots[(address - device_base) >> SLOT_SHIFT];
        return slot->data ? slot : NULL;
    }
    for (size_t i = 0; i < pinned_count; i++)
        if (sim_allocation_holds(&pinned[i], address, 1)) return &pinned[i];
    return NULL;
}

const sim_allocation *sim_heap_find(uint64_t address) {
    return find(address);
}

uint8_t *sim_heap_resolve(uint64_t address, size_t size) {
    const sim_allocation *allocation = find(address);
    if (!allocation || !sim_allocation_holds(allocation, address, size)) return NULL;
    return allocation->data + (address - allocation->address);
}

void sim_heap_free(uint64_t address) {
    sim_allocation *allocation = find(address);
    if (!allocation) return;
    free(allocation->data);
    if (allocation->is_pinned) {
        *allocation = pinned[--pinned_count];
    } else {
        used -= allocation->size;
        *allocation = (sim_allocation){0};
    }
}

void sim_heap_clear(void) {
    for (size_t i = 0; i < SLOT_COUNT && i < next_slot; i++)
        if (slots[i].data) sim_heap_free(slots[i].address);
    while (pinned_count) sim_heap_free(pinned[0].address);
}

void sim_heap_forbid_pinned(void) {
    for (size_t i = 0; i < pinned_count; i++)
        mprotect(pinned[i].data, pinned[i].size / PAGE * PAGE, PROT_NONE);
}

size_t sim_heap_used(void) {
    return used;
}
