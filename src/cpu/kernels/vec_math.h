/* Elementary functions on vectors, within a few units in the last place unless noted. NaN comes
 * through all of them. The coefficients are minimax fits over the ranges given. */
#ifndef IG_CPU_KERNELS_VEC_MATH_H
#define IG_CPU_KERNELS_VEC_MATH_H

#include <math.h>

#include "cpu/vec.h"

typedef uint32_t ig_uvec __attribute__((vector_size(sizeof(ig_vec))));

#define IG_LOG2_E 1.44269504F
/* ln 2 in two parts. The first is short, so that its products with exponents are exact. */
#define IG_LN2_HIGH 0.693359375F
#define IG_LN2_LOW (-2.12194440e-4F)
/* Adding this to a small float rounds it, and leaves the integer in the sum's low bits. */
#define IG_ROUNDER 0x1.8p23F
#define IG_EXPONENT_ROUNDER (IG_ROUNDER + 127)

/* IG_POLYNOMIAL(x, c0, c1, ...) is c0 + c1 x + ... */
#define IG_POLYNOMIAL(x, ...)                                                                      \
    ig_horner(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

IG_INLINE ig_vec ig_horner(ig_vec x, const float *coefficients, const int count) {
    ig_vec sum = ig_splat(coefficients[count - 1]);
    IG_EACH (i, count - 1) sum = ig_fma(sum, x, ig_splat(coefficients[count - 2 - i]));
    return sum;
}

IG_INLINE ig_vec ig_clamp_to(ig_vec v, float low, float high) {
    return ig_clamp(v, ig_splat(low), ig_splat(high));
}

IG_INLINE ig_ivec ig_is_nan(ig_vec v) {
    return v != v; /* NOLINT(misc-redundant-expression) */
}

/* These two give NaN if either is. */
IG_INLINE ig_vec ig_vmin_or_nan(ig_vec a, ig_vec b) {
    return (ig_vec)(ig_is_nan(a) | (ig_ivec)ig_vmin(a, b));
}

IG_INLINE ig_vec ig_vmax_or_nan(ig_vec a, ig_vec b) {
    return (ig_vec)(ig_is_nan(a) | (ig_ivec)ig_vmax(a, b));
}

/* ---- Exponentials and logarithms ---- */

/* 2^r, for r from -1/2 to 1/2. */
IG_INLINE ig_vec ig_exp2_fraction(ig_vec r) {
    return IG_POLYNOMIAL(r, 1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151765F,
                         0.00132647424F);
}

/* 2^n, given n + IG_EXPONENT_ROUNDER. It is zero for -127, and infinite for 128. */
IG_INLINE ig_vec ig_power_of_two(ig_vec rounded) {
    return (ig_vec)((ig_uvec)rounded << 23);
}

/* For x <= 0. The error is absolute, and the result is zero below -87.7. */
IG_INLINE ig_vec ig_vexp_negative(ig_vec x) {
    x = ig_vmax(ig_splat(-88), x);
    ig_vec rounded = ig_fma(x, ig_splat(IG_LOG2_E), ig_splat(IG_EXPONENT_ROUNDER));
    ig_vec r = ig_fma(x, ig_splat(IG_LOG2_E), IG_EXPONENT_ROUNDER - rounded);
    return ig_exp2_fraction(r) * ig_power_of_two(rounded);
}

/* Scales in two steps, to reach both the subnormals and the largest floats. */
IG_INLINE ig_vec ig_vexp(ig_vec x) {
    const ig_vec rounder = ig_splat(IG_EXPONENT_ROUNDER + 127);
    x = ig_clamp_to(x, -104, 89);
    ig_vec rounded = ig_fma(x, ig_splat(IG_LOG2_E), rounder);
    ig_vec n = rounded - rounder;
    ig_vec r = ig_fma(n, ig_splat(-IG_LN2_LOW), ig_fma(n, ig_splat(-IG_LN2_HIGH), x));
    ig_uvec first = (ig_uvec)rounded >> 1 << 23;
    ig_uvec second = ((ig_uvec)rounded << 23) - first;
    return ig_exp2_fraction(r * IG_LOG2_E) * (ig_vec)first * (ig_vec)second;
}

/* With x = m 2^n and m within a factor of sqrt 2 of 1, log m = 2 atanh((m - 1) / (m + 1)). */
IG_INLINE ig_vec ig_vlog(ig_vec x) {
    ig_ivec subnormal = x < 0x1p-126F;
    ig_uvec bits = (ig_uvec)ig_select(subnormal, x * 0x1p24F, x);
    ig_ivec exponent = (ig_ivec)(bits - (ig_uvec)ig_splat(0.70710678F)) >> 23;
    ig_vec m = (ig_vec)(bits - ((ig_uvec)exponent << 23));
    ig_vec n = ig_to_float(exponent - (subnormal & 24));
    ig_vec s = (m - 1) / (m + 1);
    ig_vec log_m = s * IG_POLYNOMIAL(s * s, 2, 0.666667759F, 0.399775237F, 0.298722237F);
    ig_vec result = ig_fma(n, ig_splat(IG_LN2_HIGH), ig_fma(n, ig_splat(IG_LN2_LOW), log_m));
    result = ig_select(x < INFINITY, result, x);
    return ig_select(x <= 0, ig_select(x == 0, ig_splat(-INFINITY), ig_splat(NAN)), result);
}

/* ---- Activations ---- */

/* 1 / (1 + 2^t), within about 1e-7. The fraction r of t has 2^r = (even + r) / (even - r), which
 * shares the one division. */
IG_INLINE ig_vec ig_logistic(ig_vec t) {
    t = ig_clamp_to(t, -127, 128);
    ig_vec rounded = t + IG_EXPONENT_ROUNDER;
    ig_vec r = t - (rounded - IG_EXPONENT_ROUNDER);
    ig_vec even = IG_POLYNOMIAL(r * r, 2.88539004F, 0.115523957F, -0.000920453458F);
    return (even - r) / ig_fma(even + r, ig_power_of_two(rounded), even - r);
}

IG_INLINE ig_vec ig_vsigmoid(ig_vec x) {
    return ig_logistic(x * -IG_LOG2_E);
}

IG_INLINE ig_vec ig_vswish(ig_vec x, float alpha) {
    return x * ig_logistic(x * (alpha * -IG_LOG2_E));
}

IG_INLINE ig_vec ig_vtanh(ig_vec x) {
    x = ig_clamp_to(x, -9, 9);
    ig_vec square = x * x;
    ig_vec above =
        IG_POLYNOMIAL(square, 1, 0.133810133F, 0.00349557237F, 2.06088189e-05F, 1.33542892e-08F);
    ig_vec below =
        IG_POLYNOMIAL(square, 1, 0.467143267F, 0.0258769225F, 0.000328560884F, 7.77640764e-07F);
    return ig_clamp_to(x * above / below, -1, 1);
}

/* Exactly 1 or -1 past the limit, so that 1 + erf(x) vanishes however large x is. */
IG_INLINE ig_vec ig_verf(ig_vec x) {
    const float limit = 3.92F;
    ig_vec square = x * x;
    ig_vec above = IG_POLYNOMIAL(square, 1.12837911F, 0.190407664F, 0.052748803F, 0.00376564986F,
                                 0.000284880283F, 2.05003516e-06F);
    ig_vec below = IG_POLYNOMIAL(square, 1, 0.502077162F, 0.114109538F, 0.0149692819F,
                                 0.00116253772F, 3.80910496e-05F);
    return ig_clamp_to(ig_select(ig_vabs(x) > limit, x, x * above / below), -1, 1);
}

/* max(x, 0) less |x| times the normal distribution's tail, which is a polynomial to the power of
 * -16. The error is under 1e-6, and in the tail under 5e-8 plus 5e-4 of the result. */
IG_INLINE ig_vec ig_vgelu(ig_vec x) {
    ig_vec size = ig_vabs(ig_vmin(ig_splat(16), x));
    ig_vec root = IG_POLYNOMIAL(size, 1.04427671F, 0.05204501F, 0.0221738555F, 0.00328749907F,
                                0.000130361717F, 2.25508138e-05F, 8.96958136e-06F);
    IG_EACH (i, 4) root *= root;
    return ig_vmax(ig_zero(), x) - size / root;
}

/* (1 + tanh u) / 2 is sigmoid(2 u). */
IG_INLINE ig_vec ig_vgelu_tanh(ig_vec x) {
    const float factor = -2 * 0.79788456F * IG_LOG2_E;
    return x * ig_logistic(x * IG_POLYNOMIAL(x * x, factor, factor * 0.044715F));
}

/* The last term restores what was lost in rounding 1 + small. */
IG_INLINE ig_vec ig_vsoftplus(ig_vec x) {
    ig_vec small = ig_vexp_negative(-ig_vabs(x));
    ig_vec sum = 1 + small;
    return ig_vmax(ig_zero(), x) + (ig_vlog(sum) + (small - (sum - 1)) / sum);
}

/* exp(x) - 1 for x <= 0, without cancellation near zero. */
IG_INLINE ig_vec ig_vexpm1_negative(ig_vec x) {
    ig_vec near_zero =
        x * IG_POLYNOMIAL(x, 1, 0.5F, 0.16666542F, 0.0416662805F, 0.00836662389F, 0.00139465171F);
    return ig_select(x > -0.3465F, near_zero, ig_vexp_negative(x) - 1);
}

/* ---- Sine and cosine ---- */

/* sin(x + phase pi) for a phase of 0 or 1/2, within about 1e-7 while |x| < IG_SINE_LIMIT. */
#define IG_SINE_LIMIT 8192.0F

IG_INLINE ig_vec ig_vsine(ig_vec x, const float phase) {
    ig_vec rounded = ig_fma(x, ig_splat(0.318309886F), ig_splat(phase)) + IG_ROUNDER;
    ig_vec half_turns = rounded - IG_ROUNDER - phase;
    ig_vec r = ig_fma(half_turns, ig_splat(-3.140625F), x);
    r = ig_fma(half_turns, ig_splat(-0x7edp-21F), r);
    r = ig_fma(half_turns, ig_splat(-1.50995799e-7F), r);
    ig_vec sine = r * IG_POLYNOMIAL(r * r, 1, -0.166666597F, 0.00833305623F, -0.000198088455F,
                                    2.60401907e-06F);
    return (ig_vec)((ig_uvec)ig_clamp_to(sine, -1, 1) ^ (ig_uvec)rounded << 31);
}

#endif
