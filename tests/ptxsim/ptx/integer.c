// Integer and bit operations on one lane, for every width.
#include "ptx/operations.h"

static bool is_signed(const sim_instruction *instruction) {
    return instruction->type.kind == SIM_SIGNED;
}

static sim_int128 value_of(const sim_instruction *instruction, uint64_t bits) {
    bits = sim_extend(instruction->type, bits);
    return is_signed(instruction) ? (sim_int128)(int64_t)bits : (sim_int128)bits;
}

static uint64_t unsigned_value(const sim_instruction *instruction, uint64_t bits) {
    return bits & sim_low_bits(instruction->type.bits);
}

static uint64_t saturated(const sim_instruction *instruction, sim_int128 value) {
    if (!(instruction->flags & SIM_SAT)) return (uint64_t)value;
    return (uint64_t)(value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : value);
}

uint64_t sim_add(const sim_instruction *instruction, const uint64_t *in) {
    return saturated(instruction, value_of(instruction, in[0]) + value_of(instruction, in[1]));
}

uint64_t sim_sub(const sim_instruction *instruction, const uint64_t *in) {
    return saturated(instruction, value_of(instruction, in[0]) - value_of(instruction, in[1]));
}

uint64_t sim_mul(const sim_instruction *instruction, const uint64_t *in) {
    sim_uint128 product =
        (sim_uint128)value_of(instruction, in[0]) * (sim_uint128)value_of(instruction, in[1]);
    return (uint64_t)(instruction->mode == SIM_HIGH ? product >> instruction->type.bits : product);
}

uint64_t sim_mad(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t terms[] = {sim_mul(instruction, in), in[2]};
    return instruction->flags & SIM_SAT ? sim_add(instruction, terms) : terms[0] + terms[1];
}

uint64_t sim_mul24(const sim_instruction *instruction, const uint64_t *in) {
    sim_type type = {.kind = instruction->type.kind, .bits = 24};
    uint64_t product = sim_extend(type, in[0]) * sim_extend(type, in[1]);
    return instruction->mode == SIM_HIGH ? product >> 16 : product;
}

uint64_t sim_mad24(const sim_instruction *instruction, const uint64_t *in) {
    return sim_mul24(instruction, in) + in[2];
}

// Division by zero does not fault on a card; PTX leaves its result unspecified.
uint64_t sim_div(const sim_instruction *instruction, const uint64_t *in) {
    sim_int128 divisor = value_of(instruction, in[1]);
    return divisor ? (uint64_t)(value_of(instruction, in[0]) / divisor) : UINT64_MAX;
}

uint64_t sim_rem(const sim_instruction *instruction, const uint64_t *in) {
    sim_int128 divisor = value_of(instruction, in[1]);
    return divisor ? (uint64_t)(value_of(instruction, in[0]) % divisor) : UINT64_MAX;
}

uint64_t sim_abs(const sim_instruction *instruction, const uint64_t *in) {
    return value_of(instruction, in[0]) < 0 ? 0 - in[0] : in[0];
}

uint64_t sim_neg(const sim_instruction *instruction, const uint64_t *in) {
    return sim_extend(instruction->type, 0 - in[0]);
}

static uint64_t rectified(const sim_instruction *instruction, uint64_t bits) {
    return instruction->flags & SIM_RELU && value_of(instruction, bits) < 0 ? 0 : bits;
}

uint64_t sim_min(const sim_instruction *instruction, const uint64_t *in) {
    return rectified(instruction, in[value_of(instruction, in[1]) < value_of(instruction, in[0])]);
}

uint64_t sim_max(const sim_instruction *instruction, const uint64_t *in) {
    return rectified(instruction, in[value_of(instruction, in[1]) > value_of(instruction, in[0])]);
}

uint64_t sim_sad(const sim_instruction *instruction, const uint64_t *in) {
    return sim_max(instruction, in) - sim_min(instruction, in) + in[2];
}

static uint64_t dot(const sim_instruction *instruction, uint64_t a, uint8_t a_bits, uint64_t b) {
    sim_type a_type = {.kind = instruction->type.kind, .bits = a_bits};
    sim_type b_type = {.kind = instruction->source_type.kind, .bits = 8};
    uint64_t sum = 0;
    for (int i = 0; i < 32 / a_bits; i++)
        sum += sim_extend(a_type, a >> a_bits * i) * sim_extend(b_type, b >> 8 * i);
    return sum;
}

uint64_t sim_dp4a(const sim_instruction *instruction, const uint64_t *in) {
    return dot(instruction, in[0], 8, in[1]) + in[2];
}

uint64_t sim_dp2a(const sim_instruction *instruction, const uint64_t *in) {
    return dot(instruction, in[0], 16, instruction->mode == SIM_HIGH ? in[1] >> 16 : in[1]) + in[2];
}

uint64_t sim_and(const sim_instruction *instruction, const uint64_t *in) {
    return unsigned_value(instruction, in[0] & in[1]);
}

uint64_t sim_or(const sim_instruction *instruction, const uint64_t *in) {
    return unsigned_value(instruction, in[0] | in[1]);
}

uint64_t sim_xor(const sim_instruction *instruction, const uint64_t *in) {
    return unsigned_value(instruction, in[0] ^ in[1]);
}

uint64_t sim_not(const sim_instruction *instruction, const uint64_t *in) {
    return unsigned_value(instruction, ~in[0]);
}

uint64_t sim_cnot(const sim_instruction *instruction, const uint64_t *in) {
    return !unsigned_value(instruction, in[0]);
}

uint64_t sim_shl(const sim_instruction *instruction, const uint64_t *in) {
    uint32_t count = (uint32_t)in[1];
    return count < instruction->type.bits ? in[0] << count : 0;
}

uint64_t sim_shr(const sim_instruction *instruction, const uint64_t *in) {
    uint32_t count = (uint32_t)in[1];
    return (uint64_t)(value_of(instruction, in[0]) >> (count < 64 ? count : 64));
}

static uint32_t bit_count(const sim_instruction *instruction, uint64_t operand) {
    uint32_t count = (uint32_t)operand;
    return instruction->flags & SIM_CLAMP ? (count < 32 ? count : 32) : count & 31;
}

static uint64_t joined(const uint64_t *in) {
    return in[1] << 32 | (uint32_t)in[0];
}

uint64_t sim_shf(const sim_instruction *instruction, const uint64_t *in) {
    uint32_t count = bit_count(instruction, in[2]);
    return instruction->mode == SIM_LEFT ? joined(in) << count >> 32 : joined(in) >> count;
}

uint64_t sim_popc(const sim_instruction *instruction, const uint64_t *in) {
    return __builtin_popcountll(unsigned_value(instruction, in[0]));
}

static int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}

uint64_t sim_clz(const sim_instruction *instruction, const uint64_t *in) {
    return instruction->type.bits - bit_length(unsigned_value(instruction, in[0]));
}

uint64_t sim_bfind(const sim_instruction *instruction, const uint64_t *in) {
    sim_int128 value = value_of(instruction, in[0]);
    int length = bit_length((uint64_t)(value < 0 ? ~value : value));
    if (!length) return UINT32_MAX;
    return instruction->flags & SIM_SHIFT_AMOUNT ? instruction->type.bits - length : length - 1;
}

// The position of the nth set bit from a base, upward or downward; 0 asks about the base itself.
uint64_t sim_fns(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t mask = unsigned_value(instruction, in[0]);
    int32_t remaining = (int32_t)in[2], step = (remaining > 0) - (remaining < 0);
    for (uint32_t bit = (uint32_t)in[1]; bit < 32; bit += step) {
        if (mask >> bit & 1 && (remaining -= step) == 0) return bit;
        if (!step) break;
    }
    return UINT32_MAX;
}

uint64_t sim_brev(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t result = 0;
    for (int bit = 0; bit < instruction->type.bits; bit++)
        result = result << 1 | (in[0] >> bit & 1);
    return result;
}

uint64_t sim_bfe(const sim_instruction *instruction, const uint64_t *in) {
    uint8_t position = (uint8_t)in[1], length = (uint8_t)in[2];
    if (!length) return 0;
    uint64_t field = sim_shr(instruction, (uint64_t[]){in[0], position});
    sim_type type = {.kind = instruction->type.kind, .bits = length < 64 ? length : 64};
    return sim_extend(type, field);
}

uint64_t sim_bfi(const sim_instruction *instruction, const uint64_t *in) {
    uint8_t position = (uint8_t)in[2], length = (uint8_t)in[3];
    if (position >= instruction->type.bits) return in[1];
    uint64_t field = sim_low_bits(length) << position;
    return (in[1] & ~field) | (in[0] << position & field);
}

uint64_t sim_bmsk(const sim_instruction *instruction, const uint64_t *in) {
    return sim_low_bits(bit_count(instruction, in[1])) << bit_count(instruction, in[0]);
}

uint64_t sim_szext(const sim_instruction *instruction, const uint64_t *in) {
    sim_type type = {.kind = instruction->type.kind, .bits = bit_count(instruction, in[1])};
    return type.bits ? sim_extend(type, in[0]) : 0;
}

uint64_t sim_prmt(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t result = 0;
    for (int i = 0; i < instruction->type.bits / 8; i++) {
        uint64_t selector = in[2] >> 4 * i, byte = joined(in) >> 8 * (selector & 7) & 0xff;
        if (selector & 8) byte = byte & 0x80 ? 0xff : 0;
        result |= byte << 8 * i;
    }
    return result;
}

uint64_t sim_lop3(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (in[3] >> row & 1)
            result |= (row & 4 ? in[0] : ~in[0]) & (row & 2 ? in[1] : ~in[1]) &
                      (row & 1 ? in[2] : ~in[2]);
    return unsigned_value(instruction, result);
}

uint64_t sim_mov(const sim_instruction *instruction, const uint64_t *in) {
    return unsigned_value(instruction, in[0]);
}

uint64_t sim_selp(const sim_instruction *instruction, const uint64_t *in) {
    return unsigned_value(instruction, in[2] & 1 ? in[0] : in[1]);
}

void sim_with_carry(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    const sim_operand *operands = instruction->operands;
    SIM_EACH_LANE(lane, lanes) {
        uint64_t in[] = {sim_get(warp, operands[1], lane), sim_get(warp, operands[2], lane)};
        if (instruction->lane == sim_mad) {
            in[0] = sim_mul(instruction, in);
            in[1] = sim_get(warp, operands[3], lane);
        }
        sim_uint128 a = unsigned_value(instruction, in[0]), b = unsigned_value(instruction, in[1]);
        if (instruction->flags & SIM_CARRY_IN) b += warp->carry >> lane & 1;
        sim_uint128 result = instruction->lane == sim_sub ? a - b : a + b;
        sim_set(warp, operands[0], lane, (uint64_t)result);
        uint32_t carry = (uint32_t)(result >> instruction->type.bits) & 1;
        if (instruction->flags & SIM_CARRY_OUT)
            warp->carry = (warp->carry & ~(1u << lane)) | carry << lane;
    }
}

void sim_pack(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    int count = instruction->operand_count - 1, bits = instruction->type.bits / count;
    SIM_EACH_LANE(lane, lanes) {
        uint64_t whole = 0;
        for (int i = 0; i < count; i++) {
            uint64_t part = sim_get(warp, instruction->operands[1 + i], lane);
            whole |= (part & sim_low_bits(bits)) << bits * i;
        }
        sim_set(warp, instruction->operands[0], lane, whole);
    }
}

void sim_unpack(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    int count = instruction->operand_count - 1, bits = instruction->type.bits / count;
    SIM_EACH_LANE(lane, lanes) {
        uint64_t whole = sim_get(warp, instruction->operands[count], lane);
        for (int i = 0; i < count; i++)
            sim_set(warp, instruction->operands[i], lane, whole >> bits * i & sim_low_bits(bits));
    }
}
