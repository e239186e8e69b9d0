// Floating-point instructions and the math library against the host. These also run on a card.
#include "forms.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

// Zeros, subnormals, ties, the limits of float16 and of integers, infinities and a NaN.
static const edge_values edges = {
    {0,          0x80000000, 1,          0x807fffff, 0x00800000, 0x33000000, 0x33000001,
     0x33c00000, 0xb87fc000, 0x38800000, 0x3effffff, 0x3f000000, 0xbf000000, 0x3f800000,
     0xbf800000, 0x3f800001, 0x3f801000, 0x3f803000, 0x3f808000, 0x3fc00000, 0xc0200000,
     0x477fe000, 0x477ff000, 0x4f000000, 0xcf000001, 0x5f000000, 0x60ad78ec, 0x7f7fffff,
     0xff7fffff, 0x7f800000, 0xff800000, 0x7fc00000},
    {0,
     1ull << 63,
     1,
     0x800fffffffffffff,
     0x0010000000000000,
     0x3690000000000000,
     0x3690000000000001,
     0x3fe0000000000000,
     0xbfe0000000000000,
     0x3ff0000000000000,
     0xbff0000000000000,
     0x3ff0000000000001,
     0x3ff0000010000000,
     0x3ff0000030000000,
     0x3ff8000000000000,
     0xc004000000000000,
     0x400921fb54442d18,
     0x41dfffffffc00000,
     0x41e0000000000000,
     0xc1e0000000200000,
     0x43e0000000000000,
     0xc3e0000000000001,
     0x43f0000000000000,
     0x4480f0cf064dd592,
     0x47effffff0000000,
     0x4000004000000001,
     0x4000004000000000,
     0x7fefffffffffffff,
     0xffefffffffffffff,
     0x7ff0000000000000,
     0xfff0000000000000,
     0x7ff8000000000000},
};

static float as_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double as_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float flushed(float x) {
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

static float least(float x, float y) {
    return x == y ? (signbit(x) ? x : y) : isnan(x) || y < x ? y : x;
}

// The operands are volatile, so that each operation happens under the mode set for it.
#define ROUNDED(mode, check) (fesetround(mode), (check), fesetround(FE_TONEAREST))
#define EACH_ROUNDING(form, opcode, rest, expected)                                                \
    (form(opcode ".rn" rest, expected, 0),                                                         \
     ROUNDED(FE_TOWARDZERO, form(opcode ".rz" rest, expected, 0)),                                 \
     ROUNDED(FE_DOWNWARD, form(opcode ".rm" rest, expected, 0)),                                   \
     ROUNDED(FE_UPWARD, form(opcode ".rp" rest, expected, 0)))

static void rounded_arithmetic(operands in) {
    volatile float x = as_float(in.a), y = as_float(in.b), z = as_float(in.c);
    volatile double u = as_double(in.A), v = as_double(in.B), w = as_double(in.C);
    volatile int64_t integer = (int64_t)in.A;
    EACH_ROUNDING(form_float, "add", ".f32 d, a, b", x + y);
    EACH_ROUNDING(form_float, "sub", ".f32 d, a, b", x - y);
    EACH_ROUNDING(form_float, "mul", ".f32 d, a, b", x * y);
    EACH_ROUNDING(form_float, "div", ".f32 d, a, b", x / y);
    EACH_ROUNDING(form_float, "fma", ".f32 d, a, b, c", fmaf(x, y, z));
    EACH_ROUNDING(form_float, "rcp", ".f32 d, a", 1 / x);
    EACH_ROUNDING(form_float, "sqrt", ".f32 d, a", sqrtf(x));
    EACH_ROUNDING(form_double, "add", ".f64 D, A, B", u + v);
    EACH_ROUNDING(form_double, "mul", ".f64 D, A, B", u * v);
    EACH_ROUNDING(form_double, "div", ".f64 D, A, B", u / v);
    EACH_ROUNDING(form_double, "fma", ".f64 D, A, B, C", fma(u, v, w));
    EACH_ROUNDING(form_float, "cvt", ".f32.f64 d, A", (float)u);
    EACH_ROUNDING(form_float, "cvt", ".f32.s32 d, A", (float)(int32_t)integer);
    EACH_ROUNDING(form_float, "cvt", ".f32.s64 d, A", (float)integer);
    EACH_ROUNDING(form_double, "cvt", ".f64.s64 D, A", (double)integer);
}

static void other_arithmetic(operands in) {
    float x = as_float(in.a), y = as_float(in.b);
    form_float("neg.f32 d, a", -x, 0);
    form_float("abs.f32 d, a", fabsf(x), 0);
    form_float("min.f32 d, a, b", least(x, y), 0);
    form_float("max.f32 d, a, b", -least(-x, -y), 0);
    form_float("min.ftz.f32 d, a, b", least(flushed(x), flushed(y)), 0);
    form_float("add.ftz.f32 d, a, b", flushed(flushed(x) + flushed(y)), 0);
    form_float("copysign.f32 d, a, b", copysignf(y, x), 0);
    form_float("cvt.sat.f32.f32 d, a", x > 0 ? fminf(x, 1) : 0, 0);
    form_float("rcp.approx.ftz.f32 d, a", flushed(1 / flushed(x)), 1);
    form_float("ex2.approx.ftz.f32 d, a", flushed((float)exp2(x)), 2);
    form_float("rsqrt.approx.f32 d, a", (float)(1 / sqrt(x)), 2);
    form_predicate("setp.eq.f32 r, a, b", x == y);
    form_predicate("setp.ne.f32 r, a, b", islessgreater(x, y));
    form_predicate("setp.lt.f32 r, a, b", x < y);
    form_predicate("setp.le.f32 r, a, b", x <= y);
    form_predicate("setp.gt.f32 r, a, b", x > y);
    form_predicate("setp.ge.f32 r, a, b", x >= y);
    form_predicate("setp.neu.f32 r, a, b", x != y);
    form_predicate("setp.ltu.f32 r, a, b", isunordered(x, y) || x < y);
    form_predicate("setp.leu.f32 r, a, b", isunordered(x, y) || x <= y);
    form_predicate("setp.gtu.f32 r, a, b", isunordered(x, y) || x > y);
    form_predicate("setp.geu.f32 r, a, b", isunordered(x, y) || x >= y);
    form_predicate("setp.nan.f32 r, a, b", isunordered(x, y));
    form_predicate("setp.le.f64 r, A, B", as_double(in.A) <= as_double(in.B));
    form_predicate("testp.finite.f32 r, a", isfinite(x));
    form_predicate("testp.subnormal.f32 r, a", fpclassify(x) == FP_SUBNORMAL);
}

static int64_t saturated(double value, int64_t low, int64_t high) {
    if (isnan(value)) return 0;
    return value <= (double)low ? low : value >= (double)high ? high : (int64_t)value;
}

static float half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? ldexpf((float)(1024 + fraction), exponent - 25)
                                     : ldexpf((float)fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

// The nearest number with this many digits, ties to even, in a format of this range.
static float nearest(double x, int digits, int least_exponent, double largest) {
    if (!isfinite(x) || x == 0) return (float)x;
    int step = (ilogb(x) < least_exponent ? least_exponent : ilogb(x)) - digits + 1;
    double result = ldexp(rint(ldexp(x, -step)), step);
    return (float)(fabs(result) > largest ? copysign(INFINITY, x) : result);
}

static float nearest_half(double x) {
    return nearest(x, 11, -14, 65504);
}

static void conversions(operands in) {
    float x = as_float(in.a);
    double u = as_double(in.A), first = half_value(in.a), second = half_value(in.b);
    form32("cvt.rzi.s32.f32 d, a", saturated(truncf(x), INT32_MIN, INT32_MAX));
    form32("cvt.rni.s32.f32 d, a", saturated(rintf(x), INT32_MIN, INT32_MAX));
    form32("cvt.rmi.s32.f32 d, a", saturated(floorf(x), INT32_MIN, INT32_MAX));
    form32("cvt.rpi.u32.f32 d, a", saturated(ceilf(x), 0, UINT32_MAX));
    form32("cvt.rni.sat.s8.f32 d, a", saturated(rintf(x), INT8_MIN, INT8_MAX));
    provided(!isnan(u));
    form64("cvt.rzi.s64.f64 D, A", saturated(trunc(u), INT64_MIN, INT64_MAX));
    form_float("cvt.rni.f32.f32 d, a", rintf(x), 0);
    form_float("cvt.rzi.f32.f32 d, a", truncf(x), 0);
    form_float("cvt.rmi.f32.f32 d, a", floorf(x), 0);
    form_float("cvt.rpi.f32.f32 d, a", ceilf(x), 0);
    form_float("cvt.rn.f32.s32 d, a", (float)(int32_t)in.a, 0);
    form_float("cvt.rn.f32.u32 d, a", (float)in.a, 0);
    form_float("cvt.rn.f32.u64 d, A", (float)in.A, 0);
    form_double("cvt.f64.f32 D, a", x, 0);
    form_float("cvt.f32.f16 d, ha", (float)first, 0);
    form_float("cvt.rn.f16.f32 hd, a; cvt.f32.f16 d, hd", nearest_half(x), 0);
    form_float("cvt.rn.f16.f64 hd, A; cvt.f32.f16 d, hd", nearest_half(u), 0);
    form_float("add.f16 hd, ha, hb; cvt.f32.f16 d, hd", nearest_half(first + second), 0);
    form_float("mul.f16x2 d, a, b; mov.b32 {_, hd}, d; cvt.f32.f16 d, hd",
               nearest_half((double)half_value(in.a >> 16) * half_value(in.b >> 16)), 0);
}

static void ampere_conversions(operands in) {
    float x = as_float(in.a), y = as_float(in.b);
    form_float("cvt.rn.f16x2.f32 d, a, b; mov.b32 {_, hd}, d; cvt.f32.f16 d, hd", nearest_half(x),
               0);
    form_float("cvt.rn.f16x2.f32 d, a, b; mov.b32 {hd, _}, d; cvt.f32.f16 d, hd", nearest_half(y),
               0);
    form_float("cvt.rn.bf16.f32 hd, a; mov.b32 d, {0, hd}", nearest(x, 8, -126, 0x1.fep127), 0);
    form_float("cvt.rz.bf16.f32 hd, a; mov.b32 d, {0, hd}",
               isnan(x) ? x : as_float(in.a & 0xffff0000), 0);
    form_float("cvt.rna.tf32.f32 d, a", nearest(x * (1 + 0x1p-40), 11, -126, 0x1.ffcp127), 0);
    form_float("min.NaN.f32 d, a, b", isunordered(x, y) ? NAN : least(x, y), 0);
}

// The bounds are those in CUDA's programming guide, and one more step for the host's own error.
static void math_library(operands in) {
    double x = as_float(in.a), y = as_float(in.b), u = as_double(in.A), v = as_double(in.B);
    form_float("=sinf(x)", (float)sin(x), 3);
    form_float("=tanf(x)", (float)tan(x), 5);
    form_float("=expf(x)", (float)exp(x), 3);
    form_float("=logf(x)", (float)log(x), 2);
    form_float("=tanhf(x)", (float)tanh(x), 3);
    form_float("=erff(x)", (float)erf(x), 3);
    form_float("=powf(x, y)", (float)pow(x, y), 5);
    form_float("=atan2f(x, y)", (float)atan2(x, y), 4);
    form_float("=fmodf(x, y)", (float)fmod(x, y), 0);
    form_double("=cos(X)", cos(u), 3);
    form_double("=exp(X)", exp(u), 2);
    form_double("=log(X)", log(u), 2);
    form_double("=pow(X, Y)", pow(u, v), 3);
}

static void test_rounding_modes(void **state) {
    (void)state;
    check_family(rounded_arithmetic, &edges);
}

static void test_other_arithmetic(void **state) {
    (void)state;
    check_family(other_arithmetic, &edges);
}

static void test_conversions(void **state) {
    (void)state;
    check_family(conversions, &edges);
    if (device_architecture() >= 80) check_family(ampere_conversions, &edges);
}

static void test_math_library(void **state) {
    (void)state;
    check_family(math_library, &edges);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_rounding_modes),
        CONTEXT_TEST(test_other_arithmetic),
        CONTEXT_TEST(test_conversions),
        CONTEXT_TEST(test_math_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
