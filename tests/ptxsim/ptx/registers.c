// Lays out a kernel's register file.
#include <stdlib.h>

#include "ptx/decoder.h"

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

static void assign(sim_decoder *decoder, uint32_t *rows, sim_operand *operand) {
    uint32_t number = operand->offset;
    if (!operand->width) return;
    if (operand->is_literal) {
        operand->offset = constant_row(decoder->kernel, operand->width, decoder->literals[number]);
    } else if (number < SIM_SPECIAL_COUNT) {
        operand->offset = number * SIM_NARROW_ROW_BYTES;
    } else {
        if (!rows[number]) rows[number] = new_row(decoder->kernel, operand->width);
        operand->offset = rows[number];
    }
}

void sim_allocate_registers(sim_decoder *decoder) {
    sim_kernel *kernel = decoder->kernel;
    uint32_t *rows = sim_zeroed(decoder->register_count * sizeof *rows);
    kernel->register_bytes = SIM_SPECIAL_COUNT * SIM_NARROW_ROW_BYTES;
    for (size_t i = 0; i < kernel->code_count; i++) {
        sim_instruction *instruction = &kernel->code[i];
        assign(decoder, rows, &instruction->guard);
        assign(decoder, rows, &instruction->second_result);
        for (int j = 0; j < instruction->operand_count; j++)
            assign(decoder, rows, &instruction->operands[j]);
    }
    free(rows);
}
