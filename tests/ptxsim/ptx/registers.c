// Lays out a kernel's register file. PTX has a register for every value, so those that live
// within one basic block share rows, which keeps the file in the cache.
#include <stdlib.h>

#include "ptx/decoder.h"
#include "ptx/operations.h"

typedef struct {
    uint32_t row;         // 0 until it has one.
    uint32_t basic_block; // Where it first appears, counting from 1.
    size_t last_use;
    bool is_temporary; // Written first, and unknown outside that block.
} register_use;

typedef struct {
    uint32_t *rows;
    size_t count;
} free_list;

typedef struct {
    sim_decoder *decoder;
    register_use *uses;
    free_list free_rows[3]; // One for each width, since a row has one layout.
} allocator;

static uint32_t new_row(sim_kernel *kernel, sim_width width) {
    size_t offset = kernel->register_bytes;
    kernel->register_bytes += width == SIM_WIDE ? sizeof(sim_row) : SIM_NARROW_ROW_BYTES;
    return (uint32_t)offset;
}

static uint32_t constant_row(sim_kernel *kernel, sim_width width, uint64_t value) {
    for (size_t i = 0; i < kernel->constant_count; i++)
        if (kernel->constants[i].value == value && kernel->constants[i].width == width)
            return kernel->constants[i].offset;
    sim_constant constant = {new_row(kernel, width), width, value};
    *SIM_APPEND(kernel->constants, kernel->constant_count) = constant;
    return constant.offset;
}

// The guard, the second result, and then the operands.
enum { FIRST_OPERAND = 2 };

static sim_operand *operand_at(sim_instruction *instruction, int slot) {
    if (slot >= FIRST_OPERAND) return &instruction->operands[slot - FIRST_OPERAND];
    return slot ? &instruction->second_result : &instruction->guard;
}

static bool is_register(const sim_operand *operand) {
    return operand->width && !operand->is_literal && operand->offset >= SIM_SPECIAL_COUNT;
}

// How many leading operands the instruction is sure to overwrite.
static int result_count(const sim_instruction *instruction) {
    sim_warp_function *function = instruction->warp;
    bool has_results = instruction->run == SIM_RUN_VECTOR || function == sim_each_lane ||
                       function == sim_load || function == sim_load_parameter ||
                       function == sim_unpack || function == sim_ldmatrix || function == sim_mma;
    return has_results && !instruction->guard.width ? instruction->first_group : 0;
}

// Goes from the last operand to the first, so that reads are seen before writes.
static void note_uses(register_use *uses, sim_instruction *instruction, size_t position,
                      uint32_t basic_block) {
    for (int slot = FIRST_OPERAND + instruction->operand_count; slot-- > 0;) {
        const sim_operand *operand = operand_at(instruction, slot);
        if (!is_register(operand)) continue;
        register_use *use = &uses[operand->offset];
        if (!use->basic_block) {
            use->basic_block = basic_block;
            use->is_temporary =
                slot >= FIRST_OPERAND && slot < FIRST_OPERAND + result_count(instruction);
        }
        if (use->basic_block != basic_block) use->is_temporary = false;
        use->last_use = position;
    }
}

// A block here starts only where a branch lands: leaving one early does no harm.
static void find_temporaries(const sim_kernel *kernel, register_use *uses) {
    bool *is_target = sim_zeroed(kernel->code_count);
    for (size_t i = 0; i < kernel->code_count; i++)
        if (kernel->code[i].run == SIM_RUN_BRANCH) is_target[kernel->code[i].target] = true;
    uint32_t basic_block = 1;
    for (size_t i = 0; i < kernel->code_count; i++) {
        basic_block += is_target[i];
        note_uses(uses, &kernel->code[i], i, basic_block);
    }
    free(is_target);
}

static free_list *free_list_for(allocator *state, sim_width width) {
    return &state->free_rows[width == SIM_WIDE ? 2 : width == SIM_NARROW];
}

static uint32_t row_of(allocator *state, const sim_operand *operand) {
    sim_kernel *kernel = state->decoder->kernel;
    if (operand->is_literal)
        return constant_row(kernel, operand->width, state->decoder->literals[operand->offset]);
    if (!is_register(operand)) return operand->offset * SIM_NARROW_ROW_BYTES;
    register_use *use = &state->uses[operand->offset];
    free_list *list = free_list_for(state, operand->width);
    if (!use->row)
        use->row = use->is_temporary && list->count ? list->rows[--list->count]
                                                    : new_row(kernel, operand->width);
    return use->row;
}

static void assign_rows(allocator *state, sim_instruction *instruction, size_t position) {
    sim_instruction numbered = *instruction;
    int slots = FIRST_OPERAND + instruction->operand_count;
    for (int slot = 0; slot < slots; slot++)
        operand_at(instruction, slot)->offset = row_of(state, operand_at(&numbered, slot));
    for (int slot = 0; slot < slots; slot++) {
        const sim_operand *operand = operand_at(&numbered, slot);
        if (!is_register(operand)) continue;
        register_use *use = &state->uses[operand->offset];
        if (!use->is_temporary || use->last_use != position) continue;
        free_list *list = free_list_for(state, operand->width);
        *SIM_APPEND(list->rows, list->count) = use->row;
        use->is_temporary = false;
    }
}

void sim_allocate_registers(sim_decoder *decoder) {
    sim_kernel *kernel = decoder->kernel;
    allocator state = {.decoder = decoder,
                       .uses = sim_zeroed(decoder->register_count * sizeof(register_use))};
    kernel->register_bytes = SIM_SPECIAL_COUNT * SIM_NARROW_ROW_BYTES;
    find_temporaries(kernel, state.uses);
    for (size_t i = 0; i < kernel->code_count; i++) assign_rows(&state, &kernel->code[i], i);
    free(state.uses);
    for (size_t i = 0; i < SIM_COUNT(state.free_rows); i++) free(state.free_rows[i].rows);
}
