// Loads, stores, atomics and asynchronous copies, each checked against the memory it may touch.
#include <string.h>

#include "heap.h"
#include "ptx/operations.h"

enum { WINDOW_SHIFT = 56, MAX_ACCESS = 32 };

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

static uint8_t *locate_global(const sim_warp *warp, uint32_t lane, uint64_t address,
                              uint32_t size) {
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
    if (space == SIM_GLOBAL || space == SIM_CONST) return locate_global(warp, lane, address, size);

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

static uint64_t address_in(const sim_warp *warp, const sim_instruction *instruction, int operand,
                           uint32_t lane) {
    return sim_get(warp, instruction->operands[operand], lane) + instruction->displacements[0];
}

// Sizes are spelled out so that each copy is one move.
static inline uint64_t read_element(const uint8_t *bytes, uint32_t size) {
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    switch (size) {
    case 1: return *bytes;
    case 2: memcpy(&u16, bytes, 2); return u16;
    case 4: memcpy(&u32, bytes, 4); return u32;
    default: memcpy(&u64, bytes, 8); return u64;
    }
}

void sim_load(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint32_t size = instruction->type.bits / 8, count = instruction->elements;
    SIM_EACH_LANE(lane, lanes) {
        uint64_t address = address_in(warp, instruction, count, lane);
        const uint8_t *bytes =
            sim_locate(warp, lane, instruction->space, address, size * count, SIM_READ, NULL);
        for (uint32_t i = 0; i < count; i++)
            sim_set(warp, instruction->operands[i], lane,
                    sim_extend(instruction->type, read_element(bytes + i * size, size)));
    }
}

void sim_store(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint32_t size = instruction->type.bits / 8, count = instruction->elements;
    SIM_EACH_LANE(lane, lanes) {
        uint8_t data[MAX_ACCESS * 2 + sizeof(uint64_t)];
        for (uint32_t i = 0; i < count; i++) {
            uint64_t value = sim_get(warp, instruction->operands[1 + i], lane);
            memcpy(data + i * size, &value, sizeof value);
        }
        uint64_t address = address_in(warp, instruction, 0, lane);
        memcpy(sim_locate(warp, lane, instruction->space, address, size * count, SIM_WRITE, data),
               data, size * count);
    }
}

// Operand `first` is the address, and the values follow it. Returns what was there.
static uint64_t update(sim_warp *warp, const sim_instruction *instruction, int first,
                       uint32_t lane) {
    uint32_t size = instruction->type.bits / 8;
    uint64_t address = address_in(warp, instruction, first, lane);
    uint8_t *bytes = sim_locate(warp, lane, instruction->space, address, size, SIM_ATOMIC, NULL);
    uint64_t old = read_element(bytes, size), updated = old;
    uint64_t value = sim_get(warp, instruction->operands[first + 1], lane) & sim_low_bits(8 * size);
    if (instruction->mode != SIM_CAS)
        updated = sim_combine(instruction, old, value);
    else if (old == value)
        updated = sim_get(warp, instruction->operands[first + 2], lane);
    memcpy(bytes, &updated, size);
    return old;
}

void sim_atom(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    SIM_EACH_LANE(lane, lanes) {
        sim_set(warp, instruction->operands[0], lane, update(warp, instruction, 1, lane));
    }
}

void sim_red(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    SIM_EACH_LANE(lane, lanes) update(warp, instruction, 0, lane);
}

// How many bytes of a cp.async come from global memory; the rest are zeros.
static uint32_t source_size(const sim_warp *warp, const sim_instruction *instruction, uint32_t lane,
                            uint32_t size) {
    if (instruction->operand_count < 4) return size;
    uint32_t value = (uint32_t)sim_get(warp, instruction->operands[3], lane);
    if (instruction->operands[3].width == SIM_PREDICATE) return value ? 0 : size;
    return value;
}

void sim_copy_async(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    SIM_EACH_LANE(lane, lanes) {
        uint32_t size = (uint32_t)sim_get(warp, instruction->operands[2], lane);
        uint32_t present = source_size(warp, instruction, lane, size);
        if ((size != 4 && size != 8 && size != 16) || present > size)
            sim_fail(warp, lane, SIM_ILLEGAL_INSTRUCTION, "cp.async of %u bytes into %u", present,
                     size);
        sim_pending_copy copy = {.address = (uint32_t)address_in(warp, instruction, 0, lane),
                                 .group = warp->committed_groups[lane],
                                 .lane = lane,
                                 .size = size};
        uint64_t source =
            sim_get(warp, instruction->operands[1], lane) + instruction->displacements[1];
        if (present && source & (size - 1))
            sim_fail(warp, lane, SIM_MISALIGNED_ADDRESS, "source %#llx is misaligned for %u bytes",
                     (unsigned long long)source, size);
        if (present) memcpy(copy.data, locate_global(warp, lane, source, present), present);
        sim_locate(warp, lane, SIM_SHARED, copy.address, size, SIM_ASYNC_WRITE, NULL);
        *SIM_APPEND(warp->copies, warp->copy_count) = copy;
    }
}

void sim_commit_copies(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    (void)instruction;
    SIM_EACH_LANE(lane, lanes) warp->committed_groups[lane]++;
}

// Lands every committed group of the lanes but the newest `pending`.
static void land_copies(sim_warp *warp, uint32_t lanes, uint64_t pending) {
    size_t kept = 0;
    for (size_t i = 0; i < warp->copy_count; i++) {
        const sim_pending_copy *copy = &warp->copies[i];
        if (lanes >> copy->lane & 1 && copy->group + pending < warp->committed_groups[copy->lane])
            sim_shared_land(warp, copy);
        else
            warp->copies[kept++] = *copy;
    }
    warp->copy_count = kept;
}

void sim_wait_copies(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    land_copies(warp, lanes, sim_get(warp, instruction->operands[0], 0));
}

void sim_wait_all_copies(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    sim_commit_copies(warp, instruction, lanes);
    land_copies(warp, lanes, 0);
}
