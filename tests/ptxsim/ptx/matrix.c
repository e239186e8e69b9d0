// The tensor-core instructions: ldmatrix, and mma on 16 x 8 tiles and on their upper halves.
//
// Lane L is in group g = L / 4 at place t = L % 4. With E elements in a register, element e of
// register r is
//   A[g + 8 (r % 2)][E (t + 4 (r / 2)) + e],  B[E (t + 4 r) + e][g],  C[g + 8 (r / 2)][2 t + r %
//   2].
#include <string.h>

#include "ptx/half.h"
#include "ptx/operations.h"

enum { ROWS = 16, COLUMNS = 8, ACCUMULATORS = 4 };

void sim_ldmatrix(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    (void)lanes;
    uint32_t count = instruction->elements;
    uint16_t matrices[4][8][8];
    uint64_t addresses[SIM_LANES];
    uint8_t *places[SIM_LANES];
    sim_get_all(warp, instruction->operands[count], addresses);
    for (int i = 0; i < SIM_LANES; i++) addresses[i] += instruction->displacements[0];
    sim_locate_all(warp, (uint32_t)sim_low_bits(8 * count), instruction->space, addresses, 16,
                   SIM_WARP_READ, places);
    for (uint32_t i = 0; i < 8 * count; i++) memcpy(matrices[i / 8][i % 8], places[i], 16);
    for (uint32_t r = 0; r < count; r++) {
        uint32_t *result = sim_row_of(warp, instruction->operands[r])->u32;
        if (!(instruction->flags & SIM_TRANSPOSE)) {
            memcpy(result, matrices[r], sizeof matrices[r]);
            continue;
        }
        for (int g = 0; g < 8; g++)
            for (int t = 0; t < 4; t++)
                result[4 * g + t] = matrices[r][2 * t][g] | (uint32_t)matrices[r][2 * t + 1][g]
                                                                << 16;
    }
}

// Element e of a register in every lane. Sums of 32 products of bytes are exact as floats too.
static void widen(sim_type type, const uint32_t *restrict words, int e, float *restrict values) {
    if (type.bits == 8) {
        for (int i = 0; i < SIM_LANES; i++)
            values[i] = (float)(int32_t)sim_extend(type, words[i] >> 8 * e);
    } else if (type.exponent == 5) {
        for (int i = 0; i < SIM_LANES; i++) values[i] = sim_widen_half(words[i] >> 16 * e);
    } else if (type.bits == 16) {
        for (int i = 0; i < SIM_LANES; i++)
            values[i] = sim_single_from_bits(words[i] >> 16 * e << 16);
    } else {
        for (int i = 0; i < SIM_LANES; i++) values[i] = sim_single_from_bits(words[i] & ~0x1fffu);
    }
}

// Adds the products along the part of k that one register of B holds.
static void multiply(const sim_warp *warp, sim_type a_type, sim_type b_type, const sim_operand *a,
                     sim_operand b, float sums[restrict ROWS][COLUMNS]) {
    for (int e = 0; e < 32 / a_type.bits; e++) {
        float left[2 * SIM_LANES], right[SIM_LANES], rows[4][COLUMNS];
        widen(a_type, sim_row_of(warp, a[0])->u32, e, left);
        widen(a_type, sim_row_of(warp, a[1])->u32, e, left + SIM_LANES);
        widen(b_type, sim_row_of(warp, b)->u32, e, right);
        for (int t = 0; t < 4; t++)
            for (int n = 0; n < COLUMNS; n++) rows[t][n] = right[4 * n + t];
        for (int m = 0; m < ROWS; m++) {
            const float *x = &left[4 * m];
#pragma GCC unroll 1
            for (int n = 0; n < COLUMNS; n++)
                sums[m][n] +=
                    x[0] * rows[0][n] + x[1] * rows[1][n] + x[2] * rows[2][n] + x[3] * rows[3][n];
        }
    }
}

static uint32_t add_integer(const sim_instruction *instruction, int32_t accumulator, float sum) {
    int64_t total = accumulator + (int64_t)sum;
    if (!(instruction->flags & SIM_SATFINITE)) return (uint32_t)total;
    return (uint32_t)(total > INT32_MAX ? INT32_MAX : total < INT32_MIN ? INT32_MIN : total);
}

static void accumulate(sim_warp *warp, const sim_instruction *instruction, const float *sums,
                       const sim_operand *c, int count) {
    uint32_t results[ACCUMULATORS][SIM_LANES];
    for (int r = 0; r < count; r++) {
        const sim_row *old = sim_row_of(warp, c[r]);
        const float *sum = sums + 8 * COLUMNS * (r / 2) + r % 2;
        if (instruction->type.kind == SIM_REAL)
            for (int i = 0; i < SIM_LANES; i++)
                results[r][i] = sim_bits_of_single(old->f32[i] + sum[2 * i]);
        else
            for (int i = 0; i < SIM_LANES; i++)
                results[r][i] = add_integer(instruction, old->s32[i], sum[2 * i]);
    }
    for (int r = 0; r < count; r++)
        memcpy(sim_row_of(warp, instruction->operands[r]), results[r], sizeof results[r]);
}

void sim_mma(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    (void)lanes;
    int b_count = (instruction->operand_count - 2 * ACCUMULATORS) / 3;
    const sim_operand *a = instruction->operands + ACCUMULATORS, *b = a + 2 * b_count;
    float sums[ROWS][COLUMNS] = {{0}};
    for (int r = 0; r < b_count; r++)
        multiply(warp, instruction->source_type, instruction->third_type, a + 2 * r, b[r], sums);
    accumulate(warp, instruction, (const float *)sums, b + b_count, ACCUMULATORS);
}

// m8n8k16 has the first register of A and of B, and the first two of C.
void sim_small_mma(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    (void)lanes;
    const sim_operand *a = instruction->operands + ACCUMULATORS / 2, *b = a + 1;
    float sums[ROWS][COLUMNS] = {{0}};
    multiply(warp, instruction->source_type, instruction->third_type, (sim_operand[]){*a, *a}, *b,
             sums);
    accumulate(warp, instruction, (const float *)sums, b + 1, ACCUMULATORS / 2);
}
