// Encodes and decodes reals, converts between types, and compares.
#include <fenv.h>
#include <math.h>
#include <string.h>

#include "ptx/operations.h"

void sim_set_host_rounding(sim_rounding rounding) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    fesetround(modes[rounding]);
}

static int bias_of(sim_type type) {
    return (1 << (type.exponent - 1)) - 1;
}

// tf32 sits at the top of its 32 bits.
static int padding_of(sim_type type) {
    return (type.is_pair ? type.bits / 2 : type.bits) - 1 - type.exponent - type.fraction;
}

// For exponents in the normal range of a double.
static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double sim_real_value(sim_type type, uint64_t bits, uint32_t flags) {
    bits >>= padding_of(type);
    uint64_t fraction = bits & sim_low_bits(type.fraction);
    uint64_t exponent = bits >> type.fraction & sim_low_bits(type.exponent);
    double sign = bits >> (type.fraction + type.exponent) & 1 ? -1 : 1, value;
    if (!exponent && flags & SIM_FTZ) return sign * 0;
    if (type.bits == 64) {
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (exponent == sim_low_bits(type.exponent)) return fraction ? NAN : sign * INFINITY;
    if (exponent) fraction |= UINT64_C(1) << type.fraction;
    int scale = (exponent ? (int)exponent : 1) - bias_of(type) - type.fraction;
    return sign * (double)fraction * power_of_two(scale);
}

static double to_integer(double value, sim_rounding rounding) {
    switch (rounding) {
    case SIM_TO_ZERO: return trunc(value);
    case SIM_DOWN: return floor(value);
    case SIM_UP: return ceil(value);
    case SIM_NEAREST_AWAY: return round(value);
    default: return rint(value);
    }
}

// The exponent and fraction fields, for a format narrower than a double.
static uint64_t encode_magnitude(sim_type type, double value, sim_rounding rounding) {
    uint64_t infinity = sim_low_bits(type.exponent) << type.fraction;
    if (isinf(value)) return infinity;
    int lowest = 1 - bias_of(type);
    int exponent = fabs(value) < power_of_two(lowest) ? lowest : ilogb(value);
    double digits = to_integer(value * power_of_two(type.fraction - exponent), rounding);
    // The leading digit adds one to the exponent field, and so does a carry out of the fraction.
    uint64_t bits = ((uint64_t)(exponent - lowest) << type.fraction) + (uint64_t)fabs(digits);
    if (bits < infinity) return bits;
    bool goes_inward = rounding == SIM_TO_ZERO || rounding == (value < 0 ? SIM_UP : SIM_DOWN);
    return infinity - goes_inward;
}

uint64_t sim_real_result(const sim_instruction *instruction, double value) {
    sim_type type = instruction->type;
    uint32_t flags = instruction->flags;
    if (flags & SIM_SAT) value = value > 1 ? 1 : value > 0 ? value : 0;
    if (flags & SIM_RELU && value <= 0) value = 0;
    uint64_t bits;
    if (type.bits == 64) {
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    int sign_position = type.exponent + type.fraction;
    if (isnan(value)) return sim_low_bits(sign_position) << padding_of(type);
    bits = encode_magnitude(type, value, instruction->rounding);
    if (flags & SIM_SATFINITE && bits >> type.fraction == sim_low_bits(type.exponent)) bits--;
    bool narrows_single = instruction->lane == sim_cvt && type.fraction != 23;
    if (flags & SIM_FTZ && !narrows_single && !(bits >> type.fraction)) bits = 0;
    return (bits | (uint64_t)(signbit(value) != 0) << sign_position) << padding_of(type);
}

static uint64_t largest_of(sim_type type) {
    return sim_low_bits(type.bits - (type.kind == SIM_SIGNED));
}

static uint64_t smallest_of(sim_type type) {
    return type.kind == SIM_SIGNED ? ~largest_of(type) : 0;
}

static uint64_t integer_to_integer(const sim_instruction *instruction, uint64_t value) {
    sim_type type = instruction->type;
    if (!(instruction->flags & SIM_SAT)) return sim_extend(type, value);
    if (instruction->source_type.kind == SIM_SIGNED && (int64_t)value < 0)
        return (int64_t)value < (int64_t)smallest_of(type) ? smallest_of(type) : value;
    return value > largest_of(type) ? largest_of(type) : value;
}

static uint64_t integer_to_real(const sim_instruction *instruction, uint64_t value) {
    bool is_negative = instruction->source_type.kind == SIM_SIGNED && (int64_t)value < 0;
    uint64_t magnitude = is_negative ? 0 - value : value;
    // Folding the low bits into a sticky one makes the double exact without changing the result.
    if (instruction->type.bits < 64 && magnitude >> 53 && magnitude & 0x7ff)
        magnitude = (magnitude & ~UINT64_C(0x7ff)) | 0x800;
    if (instruction->rounding) sim_set_host_rounding(instruction->rounding);
    volatile uint64_t exact = is_negative ? 0 - magnitude : magnitude;
    volatile double result = is_negative ? (double)(int64_t)exact : (double)exact;
    if (instruction->rounding) sim_set_host_rounding(SIM_NEAREST);
    return sim_real_result(instruction, result);
}

static uint64_t real_to_integer(const sim_instruction *instruction, double value) {
    sim_type type = instruction->type;
    if (isnan(value)) {
        bool gives_zero = instruction->source_type.bits < 64 && type.bits < 64;
        return gives_zero ? 0 : sim_extend(type, UINT64_C(1) << (type.bits - 1));
    }
    if (value >= (double)largest_of(type)) return largest_of(type);
    if (value <= (double)(int64_t)smallest_of(type)) return smallest_of(type);
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static uint64_t convert(const sim_instruction *instruction, uint64_t bits) {
    sim_type source = instruction->source_type;
    bool gives_real = instruction->type.kind == SIM_REAL;
    if (source.kind != SIM_REAL) {
        bits = sim_extend(source, bits);
        return gives_real ? integer_to_real(instruction, bits)
                          : integer_to_integer(instruction, bits);
    }
    double value = sim_real_value(source, bits, source.bits == 32 ? instruction->flags : 0);
    if (instruction->flags & SIM_INTEGRAL) value = to_integer(value, instruction->rounding);
    return gives_real ? sim_real_result(instruction, value) : real_to_integer(instruction, value);
}

uint64_t sim_cvt(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t first = convert(instruction, in[0]);
    return instruction->type.is_pair ? first << 16 | convert(instruction, in[1]) : first;
}

static int outcome(const sim_instruction *instruction, uint64_t a, uint64_t b) {
    sim_type type = instruction->source_type;
    if (type.kind == SIM_REAL) {
        double x = sim_real_value(type, a, instruction->flags);
        double y = sim_real_value(type, b, instruction->flags);
        return x < y ? SIM_LESS : x > y ? SIM_GREATER : x == y ? SIM_EQUAL : SIM_UNORDERED;
    }
    a = sim_extend(type, a);
    b = sim_extend(type, b);
    if (a == b) return SIM_EQUAL;
    return (type.kind == SIM_SIGNED ? (int64_t)a < (int64_t)b : a < b) ? SIM_LESS : SIM_GREATER;
}

static bool holds(const sim_instruction *instruction, const uint64_t *in, int shift) {
    return outcome(instruction, in[0] >> shift, in[1] >> shift) & instruction->comparison;
}

static bool combined(const sim_instruction *instruction, bool result, const uint64_t *in) {
    return instruction->operand_count == 4 ? sim_combine(instruction, result, in[2] & 1) : result;
}

void sim_setp(sim_warp *warp, const sim_instruction *instruction, uint32_t lanes) {
    SIM_EACH_LANE(lane, lanes) {
        uint64_t in[3] = {0};
        for (int i = 1; i < instruction->operand_count; i++)
            in[i - 1] = sim_get(warp, instruction->operands[i], lane);
        bool first = holds(instruction, in, 0);
        bool second = instruction->type.is_pair ? holds(instruction, in, 16) : !first;
        sim_set(warp, instruction->operands[0], lane, combined(instruction, first, in));
        sim_set(warp, instruction->second_result, lane, combined(instruction, second, in));
    }
}

uint64_t sim_set_value(const sim_instruction *instruction, const uint64_t *in) {
    bool is_real = instruction->type.kind == SIM_REAL;
    uint64_t truth = is_real ? sim_real_result(instruction, 1) : UINT32_MAX;
    uint64_t low = combined(instruction, holds(instruction, in, 0), in) ? truth : 0;
    if (!instruction->source_type.is_pair) return low;
    uint64_t high = combined(instruction, holds(instruction, in, 16), in) ? truth : 0;
    return high << 16 | (low & 0xffff);
}

uint64_t sim_slct(const sim_instruction *instruction, const uint64_t *in) {
    return outcome(instruction, in[2], 0) & (SIM_GREATER | SIM_EQUAL) ? in[0] : in[1];
}
