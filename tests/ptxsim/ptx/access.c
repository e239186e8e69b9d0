// Loads, stores, atomics and asynchronous copies, each checked against the memory it may touch.
#include <string.h>

#include "ptx/operations.h"

enum { MAX_ACCESS = 8 * sizeof(uint64_t) };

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

static inline void write_element(uint8_t *bytes, uint32_t size, uint64_t value) {
    switch (size) {
    case 1: memcpy(bytes, &value, 1); break;
    case 2: memcpy(bytes, &value, 2); break;
    case 4: memcpy(bytes, &value, 4); break;
    default: memcpy(bytes, &value, 8); break;
    }
}

static void get_addresses(const sim_warp *warp, const sim_instruction *instruction, int operand,
                          uint64_t *restrict addresses) {
    sim_get_all(warp, instruction->operands[operand], addresses);
    for (int i = 0; i < SIM_LANES; i++) addresses[i] += instruction->displacements[0];
}

static void load_element(const sim_warp *warp, sim_type type, sim_operand operand, uint32_t lanes,
                         uint8_t *const *places, uint32_t offset) {
    if (type.bits == 32 && operand.width == SIM_NARROW && lanes == warp->live) {
        uint32_t *restrict words = sim_row_of(warp, operand)->u32;
#pragma GCC unroll 32
        for (int i = 0; i < SIM_LANES; i++) memcpy(&words[i], places[i] + offset, sizeof *words);
        return;
    }
    uint64_t values[SIM_LANES];
    uint32_t size = type.bits / 8;
    for (int i = 0; i < SIM_LANES; i++) values[i] = read_element(places[i] + offset, size);
    if (type.kind == SIM_SIGNED)
        for (int i = 0; i < SIM_LANES; i++) values[i] = sim_extend(type, values[i]);
    sim_set_all(warp, operand, lanes, values);
}

void sim_load(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint32_t size = instruction->type.bits / 8, count = instruction->elements;
    uint64_t addresses[SIM_LANES];
    uint8_t *places[SIM_LANES];
    get_addresses(warp, instruction, (int)count, addresses);
    sim_locate_all(warp, lanes, instruction->space, addresses, size * count, SIM_READ, places);
    for (uint32_t i = 0; i < count; i++)
        load_element(warp, instruction->type, instruction->operands[i], lanes, places, i * size);
}

// Every lane has the same address.
void sim_load_parameter(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint32_t size = instruction->type.bits / 8, count = instruction->elements;
    uint32_t lane = __builtin_ctz(lanes);
    uint64_t address = address_in(warp, instruction, (int)count, lane), values[SIM_LANES];
    const uint8_t *bytes = sim_locate(warp, lane, SIM_PARAM, address, size * count, SIM_READ, NULL);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t value = sim_extend(instruction->type, read_element(bytes + i * size, size));
        for (int j = 0; j < SIM_LANES; j++) values[j] = value;
        sim_set_all(warp, instruction->operands[i], lanes, values);
    }
}

// A lane at a time, since a write to shared memory is checked against the earlier lanes' values.
static void store_in_turn(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes,
                          const uint64_t *addresses) {
    uint32_t size = instruction->type.bits / 8, count = instruction->elements;
    SIM_EACH_LANE(lane, lanes) {
        uint8_t data[MAX_ACCESS];
        for (uint32_t i = 0; i < count; i++)
            write_element(data + i * size, size, sim_get(warp, instruction->operands[1 + i], lane));
        uint8_t *place = sim_locate(warp, lane, instruction->space, addresses[lane], size * count,
                                    SIM_WRITE, data);
        for (uint32_t i = 0; i < count; i++)
            write_element(place + i * size, size, read_element(data + i * size, size));
    }
}

void sim_store(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint32_t size = instruction->type.bits / 8, count = instruction->elements;
    uint64_t addresses[SIM_LANES], values[SIM_LANES];
    get_addresses(warp, instruction, 0, addresses);
    if (instruction->space == SIM_SHARED || instruction->space == SIM_GENERIC) {
        store_in_turn(warp, instruction, lanes, addresses);
        return;
    }
    uint8_t *places[SIM_LANES];
    sim_locate_all(warp, lanes, instruction->space, addresses, size * count, SIM_WRITE, places);
    for (uint32_t i = 0; i < count; i++) {
        sim_get_all(warp, instruction->operands[1 + i], values);
        SIM_EACH_LANE(lane, lanes) write_element(places[lane] + i * size, size, values[lane]);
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
        if (present) memcpy(copy.data, sim_locate_global(warp, lane, source, present), present);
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
