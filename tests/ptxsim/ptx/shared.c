// Shared memory and the record of who touched it, which finds races whatever the schedule.
#include <stdio.h>
#include <string.h>

#include "ptx/operations.h"

// Who made an access: a thread's index in the block, or one of these.
enum {
    LANES_OF_WARP = 0x400, // Plus the index of the warp's first thread.
    SEVERAL_WARPS = 0x800,
    ATOMICALLY = 0x1000, // Added to any of the above.
    THREAD_BITS = 0x3ff,
};

// Write times that no clock reaches.
#define UNMAPPED UINT32_MAX
#define IN_FLIGHT (UINT32_MAX - 1)

// A cell is as large as the smallest store, so any access to it overlaps any write to it.
static uint32_t cell_size(const sim_kernel *kernel) {
    uint32_t smallest = 16;
    for (size_t i = 0; i < kernel->code_count; i++) {
        const sim_instruction *instruction = &kernel->code[i];
        sim_warp_function *function = instruction->run == SIM_RUN_WARP ? instruction->warp : NULL;
        uint32_t size = instruction->type.bits / 8 * instruction->elements;
        bool stores = (function == sim_store || function == sim_atom || function == sim_red) &&
                      (instruction->space == SIM_SHARED || instruction->space == SIM_GENERIC);
        if (function == sim_copy_async) size = strstr(instruction->opcode, ".cg") ? 16 : 4;
        if ((stores || function == sim_copy_async) && size < smallest) smallest = size;
    }
    return smallest;
}

static void set_write_times(sim_block *block, sim_extent extent, uint32_t time) {
    for (uint32_t offset = 0; offset < extent.size; offset += 1u << block->cell_shift)
        block->cells[(extent.start + offset) >> block->cell_shift].write_time = time;
}

// The static variables, and then the dynamic memory.
static sim_extent extent_of(const sim_launch *launch, size_t index) {
    if (index < launch->kernel->shared_variable_count)
        return launch->kernel->shared_variables[index];
    return (sim_extent){SIM_DYNAMIC_SHARED_START, launch->dynamic_shared_bytes};
}

void sim_shared_create(sim_block *block) {
    const sim_launch *launch = block->launch;
    size_t count = launch->kernel->shared_variable_count + (launch->dynamic_shared_bytes > 0);
    if (!count) return;
    sim_extent last = extent_of(launch, count - 1);
    block->shared_end = last.start + last.size;
    block->cell_shift = __builtin_ctz(cell_size(launch->kernel));
    block->shared = sim_zeroed(block->shared_end);
    block->cells = sim_zeroed(((block->shared_end >> block->cell_shift) + 1) * sizeof(sim_cell));
    set_write_times(block, (sim_extent){0, last.start}, UNMAPPED);
    for (size_t i = 0; i + 1 < count; i++) set_write_times(block, extent_of(launch, i), 0);
}

void sim_shared_begin_block(sim_block *block) {
    block->start_time = ++block->clock;
    for (size_t i = 0; i <= block->launch->kernel->shared_variable_count; i++) {
        sim_extent extent = extent_of(block->launch, i);
        if (extent.size) memset(block->shared + extent.start, SIM_GARBAGE, extent.size);
    }
}

// Whether an access since this warp's last barrier is certain to precede the one by `me`.
static bool precedes(const sim_warp *warp, uint32_t other, uint32_t time, uint32_t me) {
    if (other & me & ATOMICALLY) return true;
    other &= ~ATOMICALLY;
    me &= ~ATOMICALLY;
    if (other == me) return true;
    if (other & SEVERAL_WARPS || (other & THREAD_BITS) / SIM_LANES != warp->index) return false;
    return time < warp->sync_times[me % SIM_LANES] &&
           (other & LANES_OF_WARP || time < warp->sync_times[other % SIM_LANES]);
}

static _Noreturn void fail_outside(const sim_warp *warp, uint32_t lane, uint64_t address) {
    const sim_launch *launch = warp->block->launch;
    size_t index = launch->kernel->shared_variable_count;
    while (index > 0 && extent_of(launch, index).start > address + SIM_SHARED_GAP / 2) index--;
    sim_extent nearest = extent_of(launch, index);
    sim_fail(warp, lane, SIM_ILLEGAL_ADDRESS,
             "shared address %#llx is out of bounds: offset %lld in a variable of %u bytes",
             (unsigned long long)address, (long long)(address - nearest.start), nearest.size);
}

static _Noreturn void fail_race(const sim_warp *warp, uint32_t lane, uint64_t address,
                                uint32_t other, const char *action) {
    char who[32] = "several threads";
    if (!(other & (LANES_OF_WARP | SEVERAL_WARPS)))
        snprintf(who, sizeof who, "thread %u", other & THREAD_BITS);
    sim_fail(warp, lane, SIM_LAUNCH_FAILED,
             "race on shared address %#llx, which %s %s with no barrier since",
             (unsigned long long)address, who, action);
}

// `repeats` is set for a write of the value already there, which cannot change the outcome.
static void check_recent_write(const sim_warp *warp, uint32_t me, uint64_t address,
                               const sim_cell *cell, bool repeats) {
    uint32_t lane = me % SIM_LANES;
    if (cell->write_time == UNMAPPED) fail_outside(warp, lane, address);
    if (cell->write_time == IN_FLIGHT)
        sim_fail(warp, lane, SIM_LAUNCH_FAILED,
                 "race on shared address %#llx: thread %u has not waited for its cp.async to it",
                 (unsigned long long)address, cell->writer);
    if (!repeats && !precedes(warp, cell->writer, cell->write_time, me))
        fail_race(warp, lane, address, cell->writer, "wrote");
}

static uint16_t both(uint32_t a, uint32_t b) {
    if (a == b) return a;
    uint32_t atomically = a & b & ATOMICALLY, first_thread = THREAD_BITS & ~(SIM_LANES - 1);
    if ((a | b) & SEVERAL_WARPS || (a ^ b) & first_thread) return SEVERAL_WARPS | atomically;
    return LANES_OF_WARP | (a & first_thread) | atomically;
}

// `reader` stands for `me`, and for any other lanes that read the same bytes at once.
static inline void record_read(sim_warp *warp, uint32_t me, uint32_t reader, uint64_t address,
                               uint32_t size, sim_access access) {
    const sim_block *block = warp->block;
    uint32_t barrier_time = warp->barrier_time, now = block->clock, last_write = 0;
    uint32_t sync_time = warp->sync_times[me % SIM_LANES];
    sim_cell *cell = &block->cells[address >> block->cell_shift];
    const sim_cell *last = &block->cells[(address + size - 1) >> block->cell_shift];
    for (; cell <= last; cell++) {
        if (cell->write_time >= barrier_time) check_recent_write(warp, me, address, cell, false);
        if (cell->write_time > last_write) last_write = cell->write_time;
        // Whatever follows this read also follows the reads that precede it.
        bool replaces =
            cell->read_time < barrier_time ||
            (cell->read_time < sync_time && precedes(warp, cell->reader, cell->read_time, me));
        cell->reader = replaces ? reader : both(cell->reader, reader);
        cell->read_time = now;
    }
    // A matrix may have padding that nothing wrote, and a vector may have unused elements.
    if (last_write < block->start_time && access != SIM_WARP_READ)
        sim_fail(warp, me % SIM_LANES, SIM_LAUNCH_FAILED, "shared address %#llx is uninitialised",
                 (unsigned long long)address);
}

static bool is_recently_written(const sim_warp *warp, uint32_t address, uint32_t size) {
    const sim_block *block = warp->block;
    for (uint32_t i = address >> block->cell_shift; i << block->cell_shift < address + size; i++)
        if (block->cells[i].write_time >= warp->barrier_time) return true;
    return false;
}

// Lanes that read the same vector share one record, unless each must be checked against a writer.
void sim_shared_read(sim_warp *warp, uint32_t lanes, const uint64_t *addresses, uint32_t size,
                     sim_access access) {
    uint32_t first_thread = warp->index * SIM_LANES, words[SIM_LANES];
    bool looks_for_groups = access == SIM_READ && size >> warp->block->cell_shift > 1;
    for (int i = 0; i < SIM_LANES; i++) words[i] = (uint32_t)addresses[i];
    while (lanes) {
        uint32_t lane = __builtin_ctz(lanes), group = 1u << lane, me = first_thread + lane;
        if (looks_for_groups && !is_recently_written(warp, words[lane], size))
            for (uint32_t i = 0; i < SIM_LANES; i++)
                group |= (uint32_t)(words[i] == words[lane]) << i;
        looks_for_groups = (group & lanes) != 1u << lane;
        bool is_alone = access == SIM_READ && !looks_for_groups;
        record_read(warp, me, is_alone ? me : LANES_OF_WARP | first_thread, words[lane], size,
                    access);
        lanes &= ~group;
    }
}

static void record_write(sim_warp *warp, uint32_t me, uint64_t address, sim_cell *first,
                         const sim_cell *last, sim_access access, bool repeats) {
    for (sim_cell *cell = first; cell <= last; cell++) {
        bool is_recent = cell->write_time >= warp->barrier_time;
        if (is_recent) check_recent_write(warp, me, address, cell, repeats);
        if (cell->read_time >= warp->barrier_time &&
            !precedes(warp, cell->reader, cell->read_time, me))
            fail_race(warp, me % SIM_LANES, address, cell->reader, "read");
        cell->writer = is_recent && me & cell->writer & ATOMICALLY ? both(cell->writer, me) : me;
        cell->write_time = access == SIM_ASYNC_WRITE ? IN_FLIGHT : warp->block->clock;
    }
}

uint8_t *sim_shared_access(sim_warp *warp, uint32_t lane, uint64_t address, uint32_t size,
                           sim_access access, const void *data) {
    const sim_block *block = warp->block;
    if (address >= block->shared_end || address + size > block->shared_end)
        fail_outside(warp, lane, address);
    sim_cell *first = &block->cells[address >> block->cell_shift];
    const sim_cell *last = &block->cells[(address + size - 1) >> block->cell_shift];
    uint32_t me = warp->index * SIM_LANES + lane + (access == SIM_ATOMIC ? ATOMICALLY : 0);
    uint8_t *bytes = block->shared + address;
    if (access == SIM_READ || access == SIM_WARP_READ) {
        record_read(warp, me, access == SIM_READ ? me : LANES_OF_WARP | (me - lane), address, size,
                    access);
    } else {
        bool repeats =
            data && first->write_time >= warp->barrier_time && !memcmp(bytes, data, size);
        record_write(warp, me, address, first, last, access, repeats);
    }
    return bytes;
}

void sim_shared_land(sim_warp *warp, const sim_pending_copy *copy) {
    memcpy(warp->block->shared + copy->address, copy->data, copy->size);
    set_write_times(warp->block, (sim_extent){copy->address, copy->size}, warp->block->clock);
}
