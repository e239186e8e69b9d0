// Turns addresses in every space into host pointers, checking their alignment and bounds.
#include "heap.h"
#include "ptx/operations.h"

enum { WINDOW_SHIFT = 56 };

// Generic addresses carry the shared, local or parameter space in their top byte.
static uint64_t window_of(sim_space space) {
    return space >= SIM_SHARED ? (uint64_t)space << WINDOW_SHIFT : 0;
}

static sim_space space_of(uint64_t generic) {
    uint64_t top = generic >> WINDOW_SHIFT;
    return top >= SIM_SHARED && top <= SIM_PARAM ? (sim_space)top : SIM_GLOBAL;
}

uint64_t sim_cvta(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t window = window_of(instruction->space);
    return instruction->flags & SIM_TO_SPACE ? in[0] - window : in[0] + window;
}

uint64_t sim_isspacep(const sim_instruction *instruction, const uint64_t *in) {
    return space_of(in[0]) == instruction->space;
}

uint8_t *sim_locate_global(const sim_warp *warp, uint32_t lane, uint64_t address, uint32_t size) {
    uint8_t *bytes = sim_heap_resolve(address, size);
    if (bytes) return bytes;
    const sim_allocation *nearest = sim_heap_find(address);
    if (nearest)
        sim_fail(warp, lane, SIM_ILLEGAL_ADDRESS,
                 "global address %#llx is out of bounds: %u bytes at offset %lld of %zu",
                 (unsigned long long)address, size, (long long)(address - nearest->address),
                 nearest->size);
    sim_fail(warp, lane, SIM_ILLEGAL_ADDRESS, "global address %#llx is %s",
             (unsigned long long)address,
             sim_is_device_address(address) ? "in no live allocation"
                                            : "neither device memory nor pinned");
}

uint8_t *sim_locate(sim_warp *warp, uint32_t lane, sim_space space, uint64_t address, uint32_t size,
                    sim_access access, const void *data) {
    if (address & (size - 1))
        sim_fail(warp, lane, SIM_MISALIGNED_ADDRESS, "address %#llx is misaligned for %u bytes",
                 (unsigned long long)address, size);
    if (space == SIM_GENERIC) {
        space = space_of(address);
        address -= window_of(space);
    }
    if (space == SIM_SHARED)
        return sim_shared_access(warp, lane, (uint32_t)address, size, access, data);
    if (space == SIM_GLOBAL || space == SIM_CONST)
        return sim_locate_global(warp, lane, address, size);

    const sim_launch *launch = warp->block->launch;
    const sim_signature *signature = &launch->kernel->signature;
    bool is_local = space == SIM_LOCAL;
    size_t limit = is_local ? signature->local_bytes : signature->parameter_bytes;
    if (address >= limit || address + size > limit || (!is_local && access != SIM_READ))
        sim_fail(warp, lane, SIM_ILLEGAL_ADDRESS, "%s address %#llx is out of bounds (%zu bytes)",
                 is_local ? "local" : "parameter", (unsigned long long)address, limit);
    return (is_local ? warp->local + lane * warp->block->local_stride : launch->parameters) +
           address;
}

// The stretch of memory that a warp's accesses most likely all fall in; empty if there is none.
static sim_allocation likely_region(const sim_warp *warp, sim_space space, uint64_t address,
                                    sim_access access) {
    const sim_block *block = warp->block;
    const sim_launch *launch = block->launch;
    if (space == SIM_SHARED)
        return (sim_allocation){.size = block->shared_end, .data = block->shared};
    if (space == SIM_PARAM && access == SIM_READ)
        return (sim_allocation){.size = launch->kernel->signature.parameter_bytes,
                                .data = launch->parameters};
    if (space == SIM_LOCAL)
        return (sim_allocation){.size = launch->kernel->signature.local_bytes, .data = warp->local};
    const sim_allocation *allocation = space == SIM_PARAM ? NULL : sim_heap_find(address);
    return allocation ? *allocation : (sim_allocation){0};
}

void sim_locate_all(sim_warp *warp, uint32_t lanes, sim_space space, const uint64_t *addresses,
                    uint32_t size, sim_access access, uint8_t **places) {
    uint32_t first = __builtin_ctz(lanes);
    uint64_t leading = addresses[first], offsets[SIM_LANES], all_bits = 0, overruns = 0;
    sim_allocation region = likely_region(warp, space, leading, access);
    for (uint64_t i = 0; i < SIM_LANES; i++) {
        uint64_t takes_part = -((uint64_t)lanes >> i & 1);
        offsets[i] = ((addresses[i] & takes_part) | (leading & ~takes_part)) - region.address;
        all_bits |= offsets[i];
        overruns |= region.size - size - offsets[i];
    }
    if (!((all_bits | overruns) >> 63) && !(all_bits & (size - 1))) {
        if (space == SIM_SHARED) sim_shared_read(warp, lanes, offsets, size, access);
        if (space == SIM_LOCAL)
            for (int i = 0; i < SIM_LANES; i++) offsets[i] += i * warp->block->local_stride;
        for (int i = 0; i < SIM_LANES; i++) places[i] = region.data + offsets[i];
        return;
    }
    SIM_EACH_LANE(lane, lanes) {
        places[lane] = sim_locate(warp, lane, space, addresses[lane], size, access, NULL);
    }
    SIM_EACH_LANE(lane, ~lanes) places[lane] = places[first];
}
