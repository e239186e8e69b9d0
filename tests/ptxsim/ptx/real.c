// Floating-point operations on one lane, for every format and rounding mode.
//
// Each is computed in double precision and rounded again to its format. Rounding twice is exact
// when both go in one direction, and for +, -, *, / and sqrt to nearest from twice the digits.
#include <math.h>

#include "ptx/operations.h"

// Volatile operands and results keep the compiler from computing outside the rounding mode.
typedef double operation(const sim_instruction *instruction, const volatile double *x);

static uint64_t apply_to_half(const sim_instruction *instruction, const uint64_t *in, int shift,
                              operation *compute) {
    volatile double x[3] = {0};
    for (int i = 0; i < instruction->operand_count - 1; i++)
        x[i] = sim_real_value(instruction->type, in[i] >> shift, instruction->flags);
    if (instruction->rounding) sim_set_host_rounding(instruction->rounding);
    volatile double result = compute(instruction, x);
    if (instruction->rounding) sim_set_host_rounding(SIM_NEAREST);
    return sim_real_result(instruction, result) << shift;
}

static uint64_t apply(const sim_instruction *instruction, const uint64_t *in, operation *compute) {
    uint64_t low = apply_to_half(instruction, in, 0, compute);
    return instruction->type.is_pair ? low | apply_to_half(instruction, in, 16, compute) : low;
}

static double fused(const sim_instruction *instruction, const volatile double *x) {
    if (instruction->type.fraction == 23) return fmaf((float)x[0], (float)x[1], (float)x[2]);
    return fma(x[0], x[1], x[2]);
}

static double quotient(const sim_instruction *instruction, const volatile double *x) {
    // div.approx multiplies by a reciprocal, which underflows for the largest divisors.
    if (instruction->flags & SIM_APPROXIMATE && fabs(x[1]) > 0x1p126)
        return x[0] * copysign(0, x[1]);
    return x[0] / x[1];
}

// The lesser of two, where -0 is less than 0 and a NaN gives way unless .NaN is set.
static double lesser(const sim_instruction *instruction, double a, double b) {
    if (isnan(a) || isnan(b)) return instruction->flags & SIM_KEEP_NAN ? NAN : isnan(a) ? b : a;
    return a < b || (a == b && signbit(a)) ? a : b;
}

#define OPERATION(name, expression)                                                                \
    static double name##_of(const sim_instruction *instruction, const volatile double *x) {        \
        (void)instruction;                                                                         \
        return expression;                                                                         \
    }                                                                                              \
    uint64_t sim_##name(const sim_instruction *instruction, const uint64_t *in) {                  \
        return apply(instruction, in, name##_of);                                                  \
    }

OPERATION(real_add, x[0] + x[1])
OPERATION(real_sub, x[0] - x[1])
OPERATION(real_mul, x[0] * x[1])
OPERATION(real_fma, fused(instruction, x))
OPERATION(real_div, quotient(instruction, x))
OPERATION(real_abs, fabs(x[0]))
OPERATION(real_neg, -x[0])
OPERATION(real_min, lesser(instruction, x[0], x[1]))
OPERATION(real_max, -lesser(instruction, -x[0], -x[1]))
OPERATION(rcp, 1 / x[0])
OPERATION(sqrt, sqrt(x[0]))
OPERATION(rsqrt, 1 / sqrt(x[0]))
OPERATION(sin, sin(x[0]))
OPERATION(cos, cos(x[0]))
OPERATION(lg2, log2(x[0]))
OPERATION(ex2, exp2(x[0]))
OPERATION(tanh, tanh(x[0]))

uint64_t sim_copysign(const sim_instruction *instruction, const uint64_t *in) {
    uint64_t magnitude = sim_low_bits(instruction->type.bits - 1);
    return (in[0] & ~magnitude) | (in[1] & magnitude);
}

uint64_t sim_testp(const sim_instruction *instruction, const uint64_t *in) {
    double value = sim_real_value(instruction->type, in[0], 0);
    bool is_subnormal = value != 0 && sim_real_value(instruction->type, in[0], SIM_FTZ) == 0;
    switch (instruction->mode) {
    case SIM_FINITE: return isfinite(value) != 0;
    case SIM_INFINITE: return isinf(value) != 0;
    case SIM_NUMBER: return !isnan(value);
    case SIM_NOT_A_NUMBER: return isnan(value) != 0;
    case SIM_NORMAL: return isfinite(value) && !is_subnormal;
    default: return is_subnormal;
    }
}
