// The memory that kernels may touch: device allocations and pinned host memory.
#ifndef SIM_HEAP_H
#define SIM_HEAP_H

#include "support.h"

typedef struct {
    uint64_t address; // As the program sees it. The host cannot read a device address.
    size_t size;
    uint8_t *data;
    bool is_pinned;
} sim_allocation;

// Both return 0 when the host has no room. The contents are garbage.
uint64_t sim_heap_allocate(size_t size);
uint64_t sim_heap_allocate_pinned(size_t size);
void sim_heap_free(uint64_t address);
void sim_heap_clear(void);
// Makes the whole pages of pinned memory crash whoever touches them.
void sim_heap_forbid_pinned(void);
size_t sim_heap_used(void);

bool sim_is_device_address(uint64_t address);

// The live allocation that `address` is in (or, for device addresses, near), or NULL.
const sim_allocation *sim_heap_find(uint64_t address);

static inline bool sim_allocation_holds(const sim_allocation *allocation, uint64_t address,
                                        size_t size) {
    uint64_t offset = address - allocation->address;
    return offset <= allocation->size && size <= allocation->size - offset;
}

// Where the bytes are kept, or NULL unless one allocation holds them all.
uint8_t *sim_heap_resolve(uint64_t address, size_t size);

#endif
