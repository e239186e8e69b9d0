// Runs one warp. The lanes at the lowest program counter go first, so that paths rejoin.
#include "ptx/operations.h"

void sim_each_lane(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    SIM_EACH_LANE(lane, lanes) {
        uint64_t in[4] = {0};
        for (int i = 1; i < instruction->operand_count; i++)
            in[i - 1] = sim_get(warp, instruction->operands[i], lane);
        sim_set(warp, instruction->operands[0], lane, instruction->lane(instruction, in));
    }
}

void sim_trap(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    sim_fail(warp, __builtin_ctz(lanes), SIM_LAUNCH_FAILED, "%s", instruction->opcode);
}

void sim_nothing(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    (void)warp, (void)instruction, (void)lanes;
}

// The lanes that run together.
typedef struct {
    uint32_t pc, lanes;
    uint32_t limit; // Other lanes wait here, so the choice must be made again.
} lane_group;

static void move_lanes(sim_warp *warp, uint32_t lanes, uint32_t pc) {
    for (uint32_t lane = 0; lane < SIM_LANES; lane++)
        warp->pcs[lane] = lanes >> lane & 1 ? pc : warp->pcs[lane];
}

// Parked lanes never start a group, but join one that reaches them.
static lane_group choose_group(sim_warp *warp) {
    uint32_t ready = warp->live & ~warp->parked, live = warp->live;
    if (!ready)
        sim_fail(warp, __builtin_ctz(live), SIM_LAUNCH_FAILED,
                 "deadlock: lanes of one warp wait for each other at different instructions");
    uint32_t pc = UINT32_MAX, limit = UINT32_MAX, lanes = 0;
    for (uint32_t lane = 0; lane < SIM_LANES; lane++) {
        uint32_t candidate = warp->pcs[lane] | ((ready >> lane & 1) - 1);
        pc = candidate < pc ? candidate : pc;
    }
    for (uint32_t lane = 0; lane < SIM_LANES; lane++) {
        uint32_t other = warp->pcs[lane] | ((live >> lane & 1) - 1);
        uint32_t candidate = other | -(uint32_t)(other <= pc);
        lanes |= (uint32_t)(other == pc) << lane;
        limit = candidate < limit ? candidate : limit;
    }
    warp->parked &= ~lanes;
    return (lane_group){pc, lanes, limit};
}

static inline void run_vector(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    const sim_operand *operands = instruction->operands;
    _Alignas(64) sim_row partial;
    sim_row *row = sim_row_of(warp, operands[0]);
    bool is_whole = lanes == warp->live;
    instruction->vector(is_whole ? row : &partial, sim_row_of(warp, operands[1]),
                        sim_row_of(warp, operands[2]), sim_row_of(warp, operands[3]));
    if (!is_whole) sim_blend(row, &partial, operands[0].width, lanes);
}

// The lanes that must be at a synchronising instruction before it runs.
static uint32_t lanes_awaited(const sim_warp *warp, const sim_instruction *instruction,
                              uint32_t lanes) {
    if (instruction->run == SIM_RUN_BARRIER) return warp->live;
    if (instruction->run == SIM_RUN_ALIGNED) {
        if (warp->live != SIM_ALL_LANES)
            sim_fail(warp, __builtin_ctz(lanes), SIM_ILLEGAL_INSTRUCTION,
                     "the instruction needs a whole warp, but only lanes %#x exist", warp->live);
        return SIM_ALL_LANES;
    }
    uint64_t masks[SIM_LANES], awaited = 0, included = 0;
    sim_get_all(warp, instruction->operands[instruction->operand_count - 1], masks);
    for (uint64_t lane = 0; lane < SIM_LANES; lane++) {
        awaited |= masks[lane] & -((uint64_t)lanes >> lane & 1);
        included |= (masks[lane] >> lane & 1) << lane;
    }
    SIM_EACH_LANE(lane, lanes & ~included) {
        sim_fail(warp, lane, SIM_ILLEGAL_INSTRUCTION, "the member mask %#x omits this lane",
                 (uint32_t)masks[lane]);
    }
    return (uint32_t)awaited & warp->live;
}

static void branch_by_index(sim_warp *warp, const sim_instruction *instruction, lane_group group) {
    SIM_EACH_LANE(lane, group.lanes) {
        uint32_t index = (uint32_t)sim_get(warp, instruction->operands[0], lane);
        if (index >= instruction->target)
            sim_fail(warp, lane, SIM_ILLEGAL_INSTRUCTION, "branch index %u is out of range", index);
        warp->pcs[lane] = instruction[1 + index].target;
    }
}

// Returns whether the group goes on to the next instruction; if not, its lanes have been placed.
static bool synchronize(sim_warp *warp, const sim_instruction *instruction, lane_group group,
                        uint32_t lanes) {
    uint32_t awaited = lanes_awaited(warp, instruction, lanes);
    if (awaited & group.lanes & ~lanes)
        sim_fail(warp, __builtin_ctz(lanes), SIM_LAUNCH_FAILED,
                 "divergence: only lanes %#x of %#x execute the instruction", lanes, awaited);
    if (awaited & ~lanes) {
        move_lanes(warp, group.lanes, group.pc + 1);
        move_lanes(warp, lanes, group.pc);
        warp->parked |= lanes;
        return false;
    }
    if (instruction->run == SIM_RUN_BARRIER) {
        move_lanes(warp, lanes, group.pc + 1);
        warp->barrier = instruction;
        return false;
    }
    instruction->warp(warp, instruction, lanes);
    return true;
}

static void exit_lanes(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    if (warp->copy_count) sim_wait_all_copies(warp, instruction, lanes);
    warp->live &= ~lanes;
    warp->parked = 0; // They may have been waiting for these.
}

// Runs until the group splits, ends, waits or reaches other lanes.
static void run_group(sim_warp *warp, lane_group group) {
    const sim_instruction *code = warp->block->launch->kernel->code;
    uint64_t steps = 0;
    bool is_placed = false;
    while (!is_placed && group.pc < group.limit) {
        const sim_instruction *instruction = &code[group.pc];
        uint32_t lanes = group.lanes, next = group.pc + 1;
        steps++;
        if (instruction->guard.width) {
            uint32_t mask = sim_row_of(warp, instruction->guard)->mask;
            lanes &= instruction->guard.is_negated ? ~mask : mask;
        }
        warp->current = instruction;
        if (!lanes) {
            // Every lane skips the instruction.
        } else if (instruction->run == SIM_RUN_VECTOR) {
            run_vector(warp, instruction, lanes);
        } else if (instruction->run == SIM_RUN_WARP) {
            instruction->warp(warp, instruction, lanes);
        } else if (instruction->run == SIM_RUN_BRANCH && lanes == group.lanes) {
            next = instruction->target;
        } else if (instruction->run == SIM_RUN_BRANCH) {
            move_lanes(warp, lanes, instruction->target);
            group.lanes &= ~lanes;
            group.limit = 0;
        } else if (instruction->run == SIM_RUN_EXIT) {
            exit_lanes(warp, instruction, lanes);
            group.limit = 0;
        } else if (instruction->run == SIM_RUN_INDEXED_BRANCH) {
            branch_by_index(warp, instruction, group);
            is_placed = true;
        } else {
            is_placed = !synchronize(warp, instruction, group, lanes);
        }
        group.pc = next;
    }
    if (!is_placed) move_lanes(warp, group.lanes, group.pc);
    warp->block->steps += steps;
}

void sim_run_warp(sim_warp *warp) {
    while (warp->live && !warp->barrier) run_group(warp, choose_group(warp));
}
