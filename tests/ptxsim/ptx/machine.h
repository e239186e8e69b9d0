// The state of a running block.
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include <setjmp.h>

#include "ptx/instruction.h"

#define SIM_ALL_LANES UINT32_MAX
#define SIM_EACH_LANE(lane, lanes)                                                                 \
    for (uint32_t rest_ = (lanes), lane; rest_ && (lane = __builtin_ctz(rest_), true);             \
         rest_ &= rest_ - 1)

// What was last done to a few bytes of shared memory, and when by the block's clock.
typedef struct {
    uint32_t write_time, read_time;
    uint16_t writer, reader;
} sim_cell;

// One lane's cp.async, waiting to land.
typedef struct {
    uint32_t address, group;
    uint8_t lane, size;
    uint8_t data[16];
} sim_pending_copy;

typedef struct sim_block sim_block;

struct sim_warp {
    sim_block *block;
    uint8_t *registers, *local;
    uint32_t index;
    const sim_instruction *current;
    uint32_t live;           // Lanes that have not exited.
    uint32_t parked;         // Lanes that wait for others to reach their instruction.
    uint32_t pcs[SIM_LANES]; // Of the lanes that are not running.
    uint32_t carry;
    const sim_instruction *barrier; // Where the warp waits for others, or NULL.
    uint32_t barrier_time;          // When it last left a barrier.
    uint32_t sync_times[SIM_LANES]; // When each lane last left a __syncwarp.
    sim_pending_copy *copies;
    size_t copy_count;
    uint32_t committed_groups[SIM_LANES];
};

struct sim_block {
    const sim_launch *launch;
    uint32_t index[3];
    sim_warp *warps;
    uint32_t warp_count;
    size_t local_stride;
    uint8_t *shared;
    uint32_t shared_end;
    sim_cell *cells;
    uint32_t cell_shift;
    uint32_t clock, start_time; // The clock ticks at each synchronisation.
    uint64_t steps;
    sim_fault fault;
    jmp_buf failure;
};

// Prints the message with the kernel, thread and PTX line, and abandons the launch.
_Noreturn void sim_fail(const sim_warp *warp, uint32_t lane, sim_fault fault, const char *format,
                        ...) SIM_PRINTF(4);

// Runs until the warp has exited or waits at a barrier.
void sim_run_warp(sim_warp *warp);

static inline sim_row *sim_row_of(const sim_warp *warp, sim_operand operand) {
    return (sim_row *)(warp->registers + operand.offset);
}

static inline uint64_t sim_get(const sim_warp *warp, sim_operand operand, uint32_t lane) {
    const sim_row *row = sim_row_of(warp, operand);
    if (operand.width == SIM_NARROW) return row->u32[lane];
    if (operand.width == SIM_WIDE) return row->u64[lane];
    return (row->mask >> lane & 1) ^ operand.is_negated;
}

static inline void sim_set(const sim_warp *warp, sim_operand operand, uint32_t lane,
                           uint64_t value) {
    sim_row *row = sim_row_of(warp, operand);
    if (operand.width == SIM_NARROW)
        row->u32[lane] = (uint32_t)value;
    else if (operand.width == SIM_WIDE)
        row->u64[lane] = value;
    else if (operand.width == SIM_PREDICATE)
        row->mask = (row->mask & ~(1u << lane)) | (uint32_t)(value & 1) << lane;
}

// Copies the given lanes of `result` into `row`.
static inline void sim_blend(sim_row *restrict row, const sim_row *restrict result, sim_width width,
                             uint32_t lanes) {
    if (width == SIM_PREDICATE) {
        row->mask = (row->mask & ~lanes) | (result->mask & lanes);
    } else if (width == SIM_NARROW) {
        for (uint32_t i = 0; i < SIM_LANES; i++)
            row->u32[i] ^= (row->u32[i] ^ result->u32[i]) & -(lanes >> i & 1);
    } else {
        for (uint64_t i = 0; i < SIM_LANES; i++)
            row->u64[i] ^= (row->u64[i] ^ result->u64[i]) & -((uint64_t)lanes >> i & 1);
    }
}

// An operand in every lane, zero-extended.
static inline void sim_get_all(const sim_warp *warp, sim_operand operand,
                               uint64_t *restrict values) {
    const sim_row *row = sim_row_of(warp, operand);
    if (operand.width == SIM_WIDE)
        for (int i = 0; i < SIM_LANES; i++) values[i] = row->u64[i];
    else
        for (int i = 0; i < SIM_LANES; i++) values[i] = row->u32[i];
}

// Sets the given lanes of a register that is not a predicate.
static inline void sim_set_all(const sim_warp *warp, sim_operand operand, uint32_t lanes,
                               const uint64_t *restrict values) {
    _Alignas(64) sim_row partial;
    sim_row *row = sim_row_of(warp, operand), *result = lanes == warp->live ? row : &partial;
    if (operand.width == SIM_WIDE)
        for (int i = 0; i < SIM_LANES; i++) result->u64[i] = values[i];
    else
        for (int i = 0; i < SIM_LANES; i++) result->u32[i] = (uint32_t)values[i];
    if (result != row) sim_blend(row, &partial, operand.width, lanes);
}

typedef enum {
    SIM_READ,
    SIM_WARP_READ, // By ldmatrix, on behalf of all lanes.
    SIM_WRITE,
    SIM_ATOMIC,
    SIM_ASYNC_WRITE,
} sim_access;

// shared.c
void sim_shared_create(sim_block *block);
void sim_shared_begin_block(sim_block *block);
// Checks bounds and races, and records the access. `data` is what a plain write will store.
uint8_t *sim_shared_access(sim_warp *warp, uint32_t lane, uint64_t address, uint32_t size,
                           sim_access access, const void *data);
// The same for a read by many lanes. Each address is aligned and below `shared_end`.
void sim_shared_read(sim_warp *warp, uint32_t lanes, const uint64_t *addresses, uint32_t size,
                     sim_access access);
void sim_shared_land(sim_warp *warp, const sim_pending_copy *copy);

// locate.c: checks an access in any space, and returns where the bytes are kept.
uint8_t *sim_locate(sim_warp *warp, uint32_t lane, sim_space space, uint64_t address, uint32_t size,
                    sim_access access, const void *data);
// The same for a global access that need not be aligned.
uint8_t *sim_locate_global(const sim_warp *warp, uint32_t lane, uint64_t address, uint32_t size);
// The same for all of an instruction's lanes, except that it cannot write to shared memory. Lanes
// that take no part get some other lane's place.
void sim_locate_all(sim_warp *warp, uint32_t lanes, sim_space space, const uint64_t *addresses,
                    uint32_t size, sim_access access, uint8_t **places);

#endif
