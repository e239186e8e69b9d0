// Instructions through which the lanes of a warp exchange values.
#include "ptx/operations.h"

uint64_t sim_combine(const sim_instruction *instruction, uint64_t a, uint64_t b) {
    const uint64_t in[] = {a, b};
    switch (instruction->mode) {
    case SIM_AND: return a & b;
    case SIM_OR: return a | b;
    case SIM_XOR: return a ^ b;
    case SIM_MIN: return sim_min(instruction, in);
    case SIM_MAX: return sim_max(instruction, in);
    case SIM_INC: return a >= b ? 0 : a + 1;
    case SIM_DEC: return a == 0 || a > b ? b : a - 1;
    case SIM_EXCH: return b;
    default: break;
    }
    if (instruction->type.kind != SIM_REAL) return a + b;
    sim_instruction addition = {.type = instruction->type, .operand_count = 3};
    return sim_real_add(&addition, in);
}

// The running lanes that `lane` names in the instruction's member mask.
static uint32_t members_of(const sim_warp *warp, const sim_instruction *instruction, uint32_t lane,
                           uint32_t lanes) {
    return lanes &
           (uint32_t)sim_get(warp, instruction->operands[instruction->operand_count - 1], lane);
}

// Results are written last, since the destination may be the source.
static void read_sources(const sim_warp *warp, const sim_instruction *instruction,
                         uint64_t values[SIM_LANES]) {
    for (uint32_t lane = 0; lane < SIM_LANES; lane++)
        values[lane] = sim_extend(instruction->type, sim_get(warp, instruction->operands[1], lane));
}

// The lane to read from, or -1 if that would leave the segment.
static int shuffle_source(sim_mode mode, int lane, uint32_t b, uint32_t c) {
    int step = b & 31, segment = c >> 8 & 31;
    int bound = (lane & segment) | (c & 31 & ~segment);
    if (mode == SIM_SHUFFLE_UP) return lane - step >= bound ? lane - step : -1;
    int source = mode == SIM_SHUFFLE_DOWN ? lane + step
                 : mode == SIM_BUTTERFLY  ? lane ^ step
                                          : (lane & segment) | (step & ~segment);
    return source <= bound ? source : -1;
}

void sim_shfl(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint64_t in[4][SIM_LANES], results[SIM_LANES];
    int sources[SIM_LANES];
    sim_mode mode = instruction->mode;
    for (int i = 0; i < 4; i++) sim_get_all(warp, instruction->operands[1 + i], in[i]);
    uint32_t in_range = 0;
    for (int lane = 0; lane < SIM_LANES; lane++) {
        int source = shuffle_source(mode, lane, in[1][lane], in[2][lane]);
        in_range |= (uint32_t)(source >= 0) << lane;
        sources[lane] = source < 0 ? lane : source;
    }
    // What a lane that takes no part supplies is undefined.
    for (int lane = 0; lane < SIM_LANES; lane++)
        results[lane] = in[0][sources[lane]] | (((in[3][lane] & lanes) >> sources[lane] & 1) - 1);
    sim_set_all(warp, instruction->operands[0], lanes, results);
    if (!instruction->second_result.width) return;
    sim_row *predicate = sim_row_of(warp, instruction->second_result);
    predicate->mask = (predicate->mask & ~lanes) | (in_range & lanes);
}

void sim_vote(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint32_t votes = 0;
    SIM_EACH_LANE(lane, lanes) {
        votes |= (uint32_t)(sim_get(warp, instruction->operands[1], lane) & 1) << lane;
    }
    SIM_EACH_LANE(lane, lanes) {
        uint32_t members = members_of(warp, instruction, lane, lanes), result = votes & members;
        if (instruction->mode == SIM_ALL) result = result == members;
        if (instruction->mode == SIM_ANY) result = result != 0;
        if (instruction->mode == SIM_UNIFORM) result = result == 0 || result == members;
        sim_set(warp, instruction->operands[0], lane, result);
    }
}

void sim_match(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint64_t values[SIM_LANES];
    read_sources(warp, instruction, values);
    SIM_EACH_LANE(lane, lanes) {
        uint32_t members = members_of(warp, instruction, lane, lanes), equal = 0;
        for (uint32_t other = 0; other < SIM_LANES; other++)
            if (values[other] == values[lane]) equal |= members & 1u << other;
        if (instruction->mode == SIM_ALL && equal != members) equal = 0;
        sim_set(warp, instruction->operands[0], lane, equal);
        sim_set(warp, instruction->second_result, lane, equal != 0);
    }
}

void sim_redux(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    uint64_t values[SIM_LANES];
    read_sources(warp, instruction, values);
    SIM_EACH_LANE(lane, lanes) {
        uint32_t members = members_of(warp, instruction, lane, lanes);
        uint64_t result = values[lane];
        for (uint32_t other = 0; other < SIM_LANES; other++)
            if (other != lane && members >> other & 1)
                result = sim_combine(instruction, result, values[other]);
        sim_set(warp, instruction->operands[0], lane, result);
    }
}

void sim_activemask(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    SIM_EACH_LANE(lane, lanes) sim_set(warp, instruction->operands[0], lane, lanes);
}

void sim_sync_warp(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    (void)instruction;
    uint32_t now = ++warp->block->clock;
    SIM_EACH_LANE(lane, lanes) warp->sync_times[lane] = now;
}
