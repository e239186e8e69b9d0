// Runs a grid, one block at a time, and the barriers within a block.
#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/machine.h"
#include "ptx/source.h"

enum { CACHE_LINE = 64 };

void sim_fail(const sim_warp *warp, uint32_t lane, sim_fault fault, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sim_block *block = warp->block;
    const sim_kernel *kernel = block->launch->kernel;
    int length;
    const char *text = sim_source_line(kernel->module, warp->current->line, &length);
    sim_report(0, "%s\n  in kernel %s, block (%u, %u, %u), thread %u\n  at PTX line %d: %.*s",
               message, kernel->name, block->index[0], block->index[1], block->index[2],
               warp->index * SIM_LANES + lane, warp->current->line, length, text);
    block->fault = fault;
    longjmp(block->failure, 1);
}

static uint32_t *special_row(const sim_warp *warp, uint32_t special) {
    return (uint32_t *)(warp->registers + special * SIM_NARROW_ROW_BYTES);
}

static void fill_special(const sim_warp *warp, uint32_t special, uint32_t value) {
    uint32_t *row = special_row(warp, special);
    for (int lane = 0; lane < SIM_LANES; lane++) row[lane] = value;
}

// The rows that are the same in every warp and block.
static void fill_constants(const sim_warp *warp) {
    const sim_launch *launch = warp->block->launch;
    for (size_t i = 0; i < launch->kernel->constant_count; i++) {
        sim_constant constant = launch->kernel->constants[i];
        sim_operand operand = {.offset = constant.offset, .width = constant.width};
        for (uint32_t lane = 0; lane < SIM_LANES; lane++)
            sim_set(warp, operand, lane, constant.value);
    }
    for (int axis = 0; axis < 3; axis++) {
        fill_special(warp, SIM_NTID + axis, launch->block[axis]);
        fill_special(warp, SIM_NCTAID + axis, launch->grid[axis]);
    }
    fill_special(warp, SIM_DYNAMIC_SHARED_SIZE, launch->dynamic_shared_bytes);
    for (uint32_t lane = 0; lane < SIM_LANES; lane++) {
        uint32_t own = 1u << lane, below = own - 1;
        special_row(warp, SIM_LANE_ID)[lane] = lane;
        special_row(warp, SIM_LANES_EQ)[lane] = own;
        special_row(warp, SIM_LANES_LT)[lane] = below;
        special_row(warp, SIM_LANES_LE)[lane] = below | own;
        special_row(warp, SIM_LANES_GT)[lane] = ~(below | own);
        special_row(warp, SIM_LANES_GE)[lane] = ~below;
    }
}

static uint32_t thread_count(const sim_launch *launch) {
    return launch->block[0] * launch->block[1] * launch->block[2];
}

static void fill_thread_indices(const sim_warp *warp) {
    const uint32_t *extents = warp->block->launch->block;
    uint32_t first = warp->index * SIM_LANES;
    uint32_t *rows = special_row(warp, SIM_TID);
    uint32_t x = first % extents[0], y = first / extents[0] % extents[1];
    uint32_t z = first / extents[0] / extents[1];
    if (x + SIM_LANES <= extents[0]) {
        for (uint32_t lane = 0; lane < SIM_LANES; lane++) rows[lane] = x + lane;
        fill_special(warp, SIM_TID + 1, y);
        fill_special(warp, SIM_TID + 2, z);
        return;
    }
    for (uint32_t lane = 0; lane < SIM_LANES; lane++) {
        rows[lane] = x;
        rows[SIM_LANES + lane] = y;
        rows[2 * SIM_LANES + lane] = z;
        if (++x < extents[0]) continue;
        x = 0;
        if (++y < extents[1]) continue;
        y = 0;
        z++;
    }
}

static void start_warp(sim_warp *warp) {
    const sim_block *block = warp->block;
    fill_thread_indices(warp);
    fill_special(warp, SIM_WARP_ID, warp->index);
    for (int axis = 0; axis < 3; axis++) fill_special(warp, SIM_CTAID + axis, block->index[axis]);
    warp->live = (uint32_t)sim_low_bits(thread_count(block->launch) - warp->index * SIM_LANES);
    warp->barrier_time = block->start_time;
    memset(warp->pcs, 0, sizeof warp->pcs);
}

static bool reduces(const sim_instruction *barrier) {
    return barrier->mode != SIM_NO_MODE;
}

// The barrier's number (which = 0) or its thread count (which = 1), which is 0 if left out.
static uint32_t barrier_operand(const sim_warp *warp, int which) {
    const sim_instruction *barrier = warp->barrier;
    if (which >= barrier->operand_count - 2 * reduces(barrier)) return 0;
    return sim_get(warp, barrier->operands[reduces(barrier) + which], __builtin_ctz(warp->live));
}

static void reduce_at_barrier(const sim_block *block, uint32_t warps) {
    uint32_t votes = 0, voters = 0;
    SIM_EACH_LANE(index, warps) {
        const sim_warp *warp = &block->warps[index];
        sim_operand vote = warp->barrier->operands[warp->barrier->operand_count - 1];
        for (uint32_t lane = 0; lane < SIM_LANES; lane++)
            votes += warp->live >> lane & sim_get(warp, vote, lane) & 1;
        voters += __builtin_popcount(warp->live);
    }
    SIM_EACH_LANE(index, warps) {
        const sim_warp *warp = &block->warps[index];
        sim_mode mode = warp->barrier->mode;
        uint32_t result = mode == SIM_POPC ? votes : mode == SIM_AND ? votes == voters : votes > 0;
        for (uint32_t lane = 0; lane < SIM_LANES; lane++)
            sim_set(warp, warp->barrier->operands[0], lane, result);
    }
}

// Releases the barrier that `first` waits at, if all whom it awaits have come.
static bool release_barrier(sim_block *block, const sim_warp *first) {
    uint32_t number = barrier_operand(first, 0), expected = barrier_operand(first, 1);
    uint32_t arrived = 0;
    for (uint32_t i = 0; i < block->warp_count; i++) {
        const sim_warp *warp = &block->warps[i];
        if (!warp->live) continue;
        if (!expected && warp->barrier != first->barrier) return false;
        if (barrier_operand(warp, 0) == number) arrived |= 1u << i;
    }
    if ((uint32_t)__builtin_popcount(arrived) * SIM_LANES < expected) return false;
    if (reduces(first->barrier)) reduce_at_barrier(block, arrived);
    block->clock++;
    SIM_EACH_LANE(index, arrived) {
        block->warps[index].barrier = NULL;
        block->warps[index].barrier_time = block->clock;
    }
    return true;
}

// Returns false once every warp has exited.
static bool release_some_barrier(sim_block *block) {
    const sim_warp *stuck = NULL;
    for (uint32_t i = 0; i < block->warp_count; i++) {
        if (!block->warps[i].live) continue;
        stuck = &block->warps[i];
        if (release_barrier(block, stuck)) return true;
    }
    if (!stuck) return false;
    sim_fail(stuck, __builtin_ctz(stuck->live), SIM_LAUNCH_FAILED,
             "barrier divergence: the threads that this barrier awaits never reach it");
}

static void run_block(sim_block *block) {
    sim_shared_begin_block(block);
    for (uint32_t i = 0; i < block->warp_count; i++) {
        start_warp(&block->warps[i]);
        sim_run_warp(&block->warps[i]);
    }
    while (release_some_barrier(block))
        for (uint32_t i = 0; i < block->warp_count; i++) sim_run_warp(&block->warps[i]);
}

// Last block first, since a kernel that depends on the order most likely expects the opposite.
static void run_blocks(sim_block *block) {
    if (setjmp(block->failure)) return;
    const uint32_t *grid = block->launch->grid;
    uint32_t *index = block->index;
    for (index[2] = grid[2]; index[2]-- > 0;)
        for (index[1] = grid[1]; index[1]-- > 0;)
            for (index[0] = grid[0]; index[0]-- > 0;) run_block(block);
}

// Returns the memory for their registers and local variables.
static void *create_warps(sim_block *block) {
    const sim_kernel *kernel = block->launch->kernel;
    block->warp_count = (thread_count(block->launch) + SIM_LANES - 1) / SIM_LANES;
    block->warps = sim_zeroed(block->warp_count * sizeof *block->warps);
    block->local_stride = sim_round_up(kernel->signature.local_bytes, 16);
    // Without barriers each warp runs to its end, so all can use the same memory.
    size_t copies = kernel->has_barrier ? block->warp_count : 1;
    size_t bytes = kernel->register_bytes + SIM_LANES * block->local_stride;
    uint8_t *memory = sim_zeroed(copies * bytes + CACHE_LINE + sizeof(sim_row));
    uint8_t *aligned = memory + (0 - (uintptr_t)memory) % CACHE_LINE;
    memset(aligned, SIM_GARBAGE, copies * bytes);
    for (uint32_t i = 0; i < block->warp_count; i++) {
        sim_warp *warp = &block->warps[i];
        warp->block = block;
        warp->index = i;
        warp->registers = aligned + i % copies * bytes;
        warp->local = warp->registers + kernel->register_bytes;
        if (i < copies) fill_constants(warp);
    }
    return memory;
}

sim_fault sim_run(const sim_launch *launch, uint64_t *steps) {
    // The calling thread's rounding and flush-to-zero settings are not the device's.
    fenv_t callers_environment;
    fegetenv(&callers_environment);
    fesetenv(FE_DFL_ENV);
    sim_block block = {.launch = launch};
    void *memory = create_warps(&block);
    sim_shared_create(&block);
    run_blocks(&block);
    for (uint32_t i = 0; i < block.warp_count; i++) free(block.warps[i].copies);
    free(block.warps);
    free(block.shared);
    free(block.cells);
    free(memory);
    fesetenv(&callers_environment);
    *steps += block.steps;
    return block.fault;
}
