// The common forms again, as loops over all 32 lanes that the compiler vectorises.
// Each must agree with the general function for its opcode.
#include <math.h>
#include <string.h>

#include "ptx/decoder.h"
#include "ptx/half.h"
#include "ptx/operations.h"

#define UNUSED __attribute__((unused))
#define SIGNATURE(name)                                                                            \
    static void name(sim_row *d, const sim_row *a, UNUSED const sim_row *b, UNUSED const sim_row *c)

// A lane reads only its own elements, so the result may be one of the sources.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" // No vector instruction divides integers.
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define LANEWISE(name, field, expression)                                                          \
    SIGNATURE(name) {                                                                              \
        INDEPENDENT for (int i = 0; i < SIM_LANES; i++) d->field[i] = (expression);                \
    }

#define TEST(name, condition)                                                                      \
    SIGNATURE(name) {                                                                              \
        uint32_t mask = 0;                                                                         \
        for (int i = 0; i < SIM_LANES; i++) mask |= lane_bits[i] & -(uint32_t)(condition);         \
        d->mask = mask;                                                                            \
    }

#define LOGIC(name, expression)                                                                    \
    SIGNATURE(name) {                                                                              \
        d->mask = (expression);                                                                    \
    }

#define EIGHT_BITS(n) 1u << n, 2u << n, 4u << n, 8u << n, 16u << n, 32u << n, 64u << n, 128u << n
static const uint32_t lane_bits[] = {EIGHT_BITS(0), EIGHT_BITS(8), EIGHT_BITS(16), EIGHT_BITS(24)};

static inline uint64_t choose(bool condition, uint64_t if_true, uint64_t if_false) {
    return condition ? if_true : if_false;
}

static inline uint32_t choose32(bool condition, uint32_t if_true, uint32_t if_false) {
    return condition ? if_true : if_false;
}

static inline float least(float x, float y) {
    uint32_t a = sim_bits_of_single(x), b = sim_bits_of_single(y);
    return sim_single_from_bits(x == y ? a | b : choose32((x < y) | (y != y), a, b));
}

static inline float saturate(float x) {
    return x > 1 ? 1 : x > 0 ? x : 0;
}

static inline float flush(float x) {
    return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x;
}

static inline int32_t truncate(float x) {
    return x != x ? 0 : x >= 0x1p31f ? INT32_MAX : x <= -0x1p31f ? INT32_MIN : (int32_t)x;
}

// The exact sum is the rounded one plus an error, whose sign says whether to step down.
static inline float fma_down(float x, float y, float z) {
    double product = (double)x * y, sum = product + z, z_part = sum - product;
    double error = (product - (sum - z_part)) + (z - z_part);
    float nearest = sum == 0 ? -(float)(-product - z) : (float)sum;
    uint32_t bits = sim_bits_of_single(nearest);
    bool is_above = (nearest > sum) | ((nearest == sum) & (error < 0));
    return sim_single_from_bits(is_above ? bits + (bits >> 31 ? 1 : UINT32_MAX) : bits);
}

static inline uint64_t quotient(uint64_t x, uint64_t y) {
    return y ? x / y : UINT64_MAX;
}

static inline int64_t signed_quotient(int64_t x, int64_t y) {
    return y == -1 ? (int64_t)(0 - (uint64_t)x) : y ? x / y : -1;
}

LANEWISE(mov32, u32, a->u32[i])
LANEWISE(mov64, u64, a->u64[i])
LANEWISE(add32, u32, a->u32[i] + b->u32[i])
LANEWISE(add64, u64, a->u64[i] + b->u64[i])
LANEWISE(sub32, u32, a->u32[i] - b->u32[i])
LANEWISE(sub64, u64, a->u64[i] - b->u64[i])
LANEWISE(neg32, u32, 0 - a->u32[i])
LANEWISE(neg64, u64, 0 - a->u64[i])
LANEWISE(mul32, u32, a->u32[i] * b->u32[i])
LANEWISE(mul64, u64, a->u64[i] * b->u64[i])
LANEWISE(mad32, u32, a->u32[i] * b->u32[i] + c->u32[i])
LANEWISE(mad64, u64, a->u64[i] * b->u64[i] + c->u64[i])
LANEWISE(mul_wide_s32, s64, (int64_t)a->s32[i] * b->s32[i])
LANEWISE(mul_wide_u32, u64, (uint64_t)a->u32[i] * b->u32[i])
LANEWISE(mul_wide_u16, u32, (a->u32[i] & 0xffff) * (b->u32[i] & 0xffff))
LANEWISE(mad_wide_s32, u64, (uint64_t)((int64_t)a->s32[i] * b->s32[i]) + c->u64[i])
LANEWISE(mad_wide_u32, u64, (uint64_t)a->u32[i] * b->u32[i] + c->u64[i])
LANEWISE(mul_hi_s32, s32, (int64_t)a->s32[i] * b->s32[i] >> 32)
LANEWISE(mul_hi_u32, u32, (uint64_t)a->u32[i] * b->u32[i] >> 32)
LANEWISE(mul_hi_s64, s64, (sim_int128)a->s64[i] * b->s64[i] >> 64)
LANEWISE(mul_hi_u64, u64, (sim_uint128)a->u64[i] * b->u64[i] >> 64)
LANEWISE(div_u32, u32, quotient(a->u32[i], b->u32[i]))
LANEWISE(div_s32, u32, signed_quotient(a->s32[i], b->s32[i]))
LANEWISE(div_u64, u64, quotient(a->u64[i], b->u64[i]))
LANEWISE(div_s64, s64, signed_quotient(a->s64[i], b->s64[i]))
LANEWISE(rem_u32, u32, b->u32[i] ? a->u32[i] % b->u32[i] : UINT32_MAX)
LANEWISE(rem_s32, s32, b->s32[i] ? (int64_t)a->s32[i] % b->s32[i] : -1)
LANEWISE(min_s32, s32, a->s32[i] < b->s32[i] ? a->s32[i] : b->s32[i])
LANEWISE(max_s32, s32, a->s32[i] > b->s32[i] ? a->s32[i] : b->s32[i])
LANEWISE(min_u32, u32, a->u32[i] < b->u32[i] ? a->u32[i] : b->u32[i])
LANEWISE(max_u32, u32, a->u32[i] > b->u32[i] ? a->u32[i] : b->u32[i])
LANEWISE(min_s64, s64, a->s64[i] < b->s64[i] ? a->s64[i] : b->s64[i])
LANEWISE(max_s64, s64, a->s64[i] > b->s64[i] ? a->s64[i] : b->s64[i])
LANEWISE(and32, u32, a->u32[i] & b->u32[i])
LANEWISE(and64, u64, a->u64[i] & b->u64[i])
LANEWISE(or32, u32, a->u32[i] | b->u32[i])
LANEWISE(or64, u64, a->u64[i] | b->u64[i])
LANEWISE(xor32, u32, a->u32[i] ^ b->u32[i])
LANEWISE(xor64, u64, a->u64[i] ^ b->u64[i])
LANEWISE(not32, u32, ~a->u32[i])
LANEWISE(not64, u64, ~a->u64[i])
LANEWISE(shl32, u32, choose32(b->u32[i] < 32, a->u32[i] << (b->u32[i] & 31), 0))
LANEWISE(shl64, u64, choose(b->u64[i] << 32 >> 38, 0, a->u64[i] << (b->u64[i] & 63)))
LANEWISE(shr_u32, u32, choose32(b->u32[i] < 32, a->u32[i] >> (b->u32[i] & 31), 0))
LANEWISE(shr_u64, u64, choose(b->u64[i] << 32 >> 38, 0, a->u64[i] >> (b->u64[i] & 63)))
LANEWISE(shr_s32, s32, a->s32[i] >> (b->u32[i] < 31 ? b->u32[i] : 31))
LANEWISE(shr_s64, s64, a->s64[i] >> (b->u32[i] < 63 ? b->u32[i] : 63))
LANEWISE(select32, u32, choose32(c->mask &lane_bits[i], a->u32[i], b->u32[i]))
LANEWISE(select64, u64, choose(c->mask &lane_bits[i], a->u64[i], b->u64[i]))
LANEWISE(pack16, u32, (a->u32[i] & 0xffff) | b->u32[i] << 16)
LANEWISE(pack32, u64, a->u32[i] | (uint64_t)b->u32[i] << 32)
LANEWISE(low32, u32, (uint32_t)a->u64[i])
LANEWISE(low16, u32, a->u32[i] & 0xffff)
LANEWISE(extend_s32, s64, a->s32[i])
LANEWISE(extend_u32, u64, a->u32[i])
LANEWISE(add_f32, f32, a->f32[i] + b->f32[i])
LANEWISE(sub_f32, f32, a->f32[i] - b->f32[i])
LANEWISE(mul_f32, f32, a->f32[i] * b->f32[i])
LANEWISE(div_f32, f32, a->f32[i] / b->f32[i])
LANEWISE(fma_f32, f32, fmaf(a->f32[i], b->f32[i], c->f32[i]))
LANEWISE(fma_down_f32, f32, fma_down(a->f32[i], b->f32[i], c->f32[i]))
LANEWISE(neg_f32, f32, -a->f32[i])
LANEWISE(abs_f32, f32, fabsf(a->f32[i]))
LANEWISE(min_f32, f32, least(a->f32[i], b->f32[i]))
LANEWISE(max_f32, f32, -least(-a->f32[i], -b->f32[i]))
LANEWISE(copysign_f32, f32, copysignf(b->f32[i], a->f32[i]))
LANEWISE(rcp_f32, f32, 1 / a->f32[i])
LANEWISE(rcp_ftz_f32, f32, flush(1 / flush(a->f32[i])))
LANEWISE(sqrt_f32, f32, sqrtf(a->f32[i]))
LANEWISE(ex2_f32, f32, exp2f(a->f32[i]))
LANEWISE(ex2_ftz_f32, f32, flush(exp2f(a->f32[i])))
LANEWISE(saturate_f32, f32, saturate(a->f32[i]))
LANEWISE(f32_of_s32, f32, (float)a->s32[i])
LANEWISE(s32_of_f32, s32, truncate(a->f32[i]))
LANEWISE(f32_of_f16, f32, sim_widen_half(a->u32[i]))
LANEWISE(f16_of_f32, u32, sim_narrow_to_half(a->u32[i]))
LANEWISE(f16x2_of_f32, u32, sim_narrow_to_half(a->u32[i]) << 16 | sim_narrow_to_half(b->u32[i]))
LANEWISE(tf32_of_f32, u32, a->f32[i] != a->f32[i] ? 0x7fffe000 : (a->u32[i] + 0x1000) & ~0x1fffu)
LANEWISE(f64_of_f32, f64, a->f32[i])
LANEWISE(f32_of_f64, f32, (float)a->f64[i])
LANEWISE(add_f64, f64, a->f64[i] + b->f64[i])
LANEWISE(mul_f64, f64, a->f64[i] * b->f64[i])
LANEWISE(fma_f64, f64, fma(a->f64[i], b->f64[i], c->f64[i]))

TEST(eq16, (uint16_t)a->u32[i] == (uint16_t)b->u32[i])
TEST(ne16, (uint16_t)a->u32[i] != (uint16_t)b->u32[i])
TEST(eq32, a->u32[i] == b->u32[i])
TEST(ne32, a->u32[i] != b->u32[i])
TEST(eq64, a->u64[i] == b->u64[i])
TEST(ne64, a->u64[i] != b->u64[i])
TEST(eq_f32, a->f32[i] == b->f32[i])
TEST(neu_f32, a->f32[i] != b->f32[i])

#define ORDERINGS(field)                                                                           \
    TEST(lt_##field, a->field[i] < b->field[i])                                                    \
    TEST(le_##field, a->field[i] <= b->field[i])                                                   \
    TEST(gt_##field, a->field[i] > b->field[i])                                                    \
    TEST(ge_##field, a->field[i] >= b->field[i])
ORDERINGS(s32)
ORDERINGS(u32)
ORDERINGS(s64)
ORDERINGS(u64)
ORDERINGS(f32)
TEST(ltu_f32, !(a->f32[i] >= b->f32[i]))
TEST(leu_f32, !(a->f32[i] > b->f32[i]))
TEST(gtu_f32, !(a->f32[i] <= b->f32[i]))
TEST(geu_f32, !(a->f32[i] < b->f32[i]))

LOGIC(mov_pred, a->mask)
LOGIC(not_pred, ~a->mask)
LOGIC(and_pred, a->mask & b->mask)
LOGIC(or_pred, a->mask | b->mask)
LOGIC(xor_pred, a->mask ^ b->mask)

typedef struct {
    const char *opcodes; // Each is followed by a space.
    const char *widths;  // Of the operands.
    sim_vector_function *function;
} vector_form;

#define ORDERING_FORMS(field, widths)                                                              \
    {"setp.lt." #field " ", widths, lt_##field}, {"setp.le." #field " ", widths, le_##field},      \
        {"setp.gt." #field " ", widths, gt_##field}, {                                             \
        "setp.ge." #field " ", widths, ge_##field                                                  \
    }

static const vector_form vector_forms[] = {
    {"mov.u32 mov.b32 mov.s32 mov.f32 mov.u16 mov.b16 ", "nn", mov32},
    {"mov.u64 mov.b64 mov.s64 mov.f64 cvta.to.global.u64 cvta.global.u64 ", "ww", mov64},
    {"mov.b32 ", "nnn", pack16},
    {"mov.b64 ", "wnn", pack32},
    {"add.s32 add.u32 add.s16 ", "nnn", add32},
    {"add.s64 add.u64 ", "www", add64},
    {"sub.s32 sub.u32 sub.s16 ", "nnn", sub32},
    {"sub.s64 sub.u64 ", "www", sub64},
    {"neg.s32 ", "nn", neg32},
    {"neg.s64 ", "ww", neg64},
    {"mul.lo.s32 mul.lo.u32 mul.lo.s16 ", "nnn", mul32},
    {"mul.lo.s64 mul.lo.u64 ", "www", mul64},
    {"mad.lo.s32 mad.lo.u32 ", "nnnn", mad32},
    {"mad.lo.s64 mad.lo.u64 ", "wwww", mad64},
    {"mul.wide.s32 ", "wnn", mul_wide_s32},
    {"mul.wide.u32 ", "wnn", mul_wide_u32},
    {"mul.wide.u16 ", "nnn", mul_wide_u16},
    {"mad.wide.s32 ", "wnnw", mad_wide_s32},
    {"mad.wide.u32 ", "wnnw", mad_wide_u32},
    {"mul.hi.s32 ", "nnn", mul_hi_s32},
    {"mul.hi.u32 ", "nnn", mul_hi_u32},
    {"mul.hi.s64 ", "www", mul_hi_s64},
    {"mul.hi.u64 ", "www", mul_hi_u64},
    {"div.u32 ", "nnn", div_u32},
    {"div.s32 ", "nnn", div_s32},
    {"div.u64 ", "www", div_u64},
    {"div.s64 ", "www", div_s64},
    {"rem.u32 ", "nnn", rem_u32},
    {"rem.s32 ", "nnn", rem_s32},
    {"min.s32 ", "nnn", min_s32},
    {"max.s32 ", "nnn", max_s32},
    {"min.u32 ", "nnn", min_u32},
    {"max.u32 ", "nnn", max_u32},
    {"min.s64 ", "www", min_s64},
    {"max.s64 ", "www", max_s64},
    {"and.b32 and.b16 ", "nnn", and32},
    {"and.b64 ", "www", and64},
    {"or.b32 or.b16 ", "nnn", or32},
    {"or.b64 ", "www", or64},
    {"xor.b32 xor.b16 ", "nnn", xor32},
    {"xor.b64 ", "www", xor64},
    {"not.b32 ", "nn", not32},
    {"not.b64 ", "ww", not64},
    {"shl.b32 shl.b16 ", "nnn", shl32},
    {"shl.b64 ", "www", shl64},
    {"shr.u32 ", "nnn", shr_u32},
    {"shr.u64 ", "www", shr_u64},
    {"shr.s32 ", "nnn", shr_s32},
    {"shr.s64 ", "wwn", shr_s64},
    {"selp.b32 selp.u32 selp.s32 selp.f32 selp.b16 selp.u16 ", "nnnp", select32},
    {"selp.b64 selp.u64 selp.s64 selp.f64 ", "wwwp", select64},
    {"cvt.u32.u64 ", "nw", low32},
    {"cvt.u16.u32 cvt.u32.u16 ", "nn", low16},
    {"cvt.s64.s32 ", "wn", extend_s32},
    {"cvt.u64.u32 ", "wn", extend_u32},
    {"add.f32 add.rn.f32 ", "nnn", add_f32},
    {"sub.f32 sub.rn.f32 ", "nnn", sub_f32},
    {"mul.f32 mul.rn.f32 ", "nnn", mul_f32},
    {"div.rn.f32 div.full.f32 ", "nnn", div_f32},
    {"fma.rn.f32 ", "nnnn", fma_f32},
    {"fma.rm.f32 ", "nnnn", fma_down_f32},
    {"neg.f32 ", "nn", neg_f32},
    {"abs.f32 ", "nn", abs_f32},
    {"min.f32 ", "nnn", min_f32},
    {"max.f32 ", "nnn", max_f32},
    {"copysign.f32 ", "nnn", copysign_f32},
    {"rcp.rn.f32 rcp.approx.f32 ", "nn", rcp_f32},
    {"rcp.approx.ftz.f32 ", "nn", rcp_ftz_f32},
    {"sqrt.rn.f32 sqrt.approx.f32 ", "nn", sqrt_f32},
    {"ex2.approx.f32 ", "nn", ex2_f32},
    {"ex2.approx.ftz.f32 ", "nn", ex2_ftz_f32},
    {"cvt.sat.f32.f32 ", "nn", saturate_f32},
    {"cvt.rn.f32.s32 ", "nn", f32_of_s32},
    {"cvt.rzi.s32.f32 ", "nn", s32_of_f32},
    {"cvt.f32.f16 ", "nn", f32_of_f16},
    {"cvt.rn.f16.f32 ", "nn", f16_of_f32},
    {"cvt.rn.f16x2.f32 ", "nnn", f16x2_of_f32},
    {"cvt.rna.tf32.f32 ", "nn", tf32_of_f32},
    {"cvt.f64.f32 ", "wn", f64_of_f32},
    {"cvt.rn.f32.f64 ", "nw", f32_of_f64},
    {"add.f64 add.rn.f64 ", "www", add_f64},
    {"mul.f64 mul.rn.f64 ", "www", mul_f64},
    {"fma.rn.f64 ", "wwww", fma_f64},
    {"setp.eq.s16 setp.eq.b16 ", "pnn", eq16},
    {"setp.ne.s16 setp.ne.b16 ", "pnn", ne16},
    {"setp.eq.s32 setp.eq.u32 setp.eq.b32 ", "pnn", eq32},
    {"setp.ne.s32 setp.ne.u32 setp.ne.b32 ", "pnn", ne32},
    {"setp.eq.s64 setp.eq.u64 setp.eq.b64 ", "pww", eq64},
    {"setp.ne.s64 setp.ne.u64 setp.ne.b64 ", "pww", ne64},
    {"setp.eq.f32 ", "pnn", eq_f32},
    {"setp.neu.f32 ", "pnn", neu_f32},
    {"setp.ltu.f32 ", "pnn", ltu_f32},
    {"setp.leu.f32 ", "pnn", leu_f32},
    {"setp.gtu.f32 ", "pnn", gtu_f32},
    {"setp.geu.f32 ", "pnn", geu_f32},
    ORDERING_FORMS(s32, "pnn"),
    ORDERING_FORMS(u32, "pnn"),
    ORDERING_FORMS(f32, "pnn"),
    ORDERING_FORMS(s64, "pww"),
    ORDERING_FORMS(u64, "pww"),
    {"mov.pred ", "pp", mov_pred},
    {"not.pred ", "pp", not_pred},
    {"and.pred ", "ppp", and_pred},
    {"or.pred ", "ppp", or_pred},
    {"xor.pred ", "ppp", xor_pred},
};

static bool matches(const vector_form *form, const sim_instruction *instruction) {
    if ((uint8_t)form->widths[0] != instruction->operands[0].width) return false;
    if (strlen(form->widths) != instruction->operand_count) return false;
    for (int i = 1; i < instruction->operand_count; i++) {
        sim_operand operand = instruction->operands[i];
        if (operand.is_negated ||
            (!operand.is_literal && operand.width != (uint8_t)form->widths[i]))
            return false;
    }
    return sim_lists(form->opcodes, instruction->opcode);
}

void sim_choose_vector_function(sim_instruction *instruction) {
    if (instruction->first_group != 1 || instruction->second_result.width) return;
    for (size_t i = 0; i < SIM_COUNT(vector_forms); i++) {
        const vector_form *form = &vector_forms[i];
        if (!matches(form, instruction)) continue;
        for (int j = 0; j < instruction->operand_count; j++)
            instruction->operands[j].width = form->widths[j];
        instruction->run = SIM_RUN_VECTOR;
        instruction->vector = form->function;
        return;
    }
}
