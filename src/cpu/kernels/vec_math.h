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

/* Zero in the lanes of the mask. */
IG_INLINE ig_vec ig_zero_where(ig_ivec mask, ig_vec v) {
    return (ig_vec)(~mask & (ig_ivec)v);
}

IG_INLINE ig_ivec ig_is_nan(ig_vec v) {
    return ((ig_ivec)v & INT32_MAX) > (ig_ivec)ig_splat(INFINITY);
}

/* The larger, or NaN if either is. */
IG_INLINE ig_vec ig_vmax_or_nan(ig_vec a, ig_vec b) {
    return ig_select(ig_is_nan(a), a, ig_vmax(a, b));
}

/* ---- Exponentials and logarithms ---- */

/* exp(x) / 2^n, for the integer n nearest to x / ln 2. */
IG_INLINE ig_vec ig_exp_fraction(ig_vec x, ig_vec n) {
    ig_vec r = ig_fma(n, ig_splat(-IG_LN2_LOW), ig_fma(n, ig_splat(-IG_LN2_HIGH), x));
    return IG_POLYNOMIAL(r, 1, 0.999999702F, 0.499991477F, 0.166676387F, 0.0418982543F,
                         0.00829026848F);
}

/* For x up to 89. It is zero below -87.7 and infinite above 88.4, a little sooner than exp. */
IG_INLINE ig_vec ig_vexp_bounded(ig_vec x) {
    const ig_vec biased_rounder = ig_splat(IG_ROUNDER + 127);
    x = ig_vmax(ig_splat(-88), x);
    ig_vec exponent = ig_fma(x, ig_splat(IG_LOG2_E), biased_rounder);
    return ig_exp_fraction(x, exponent - biased_rounder) * (ig_vec)((ig_uvec)exponent << 23);
}

/* Scales in two steps, to reach both the subnormals and the largest floats. */
IG_INLINE ig_vec ig_vexp(ig_vec x) {
    const ig_vec biased_rounder = ig_splat(IG_ROUNDER + 2 * 127);
    x = ig_clamp_to(x, -104, 89);
    ig_vec exponents = ig_fma(x, ig_splat(IG_LOG2_E), biased_rounder);
    ig_uvec first = (ig_uvec)exponents >> 1 << 23;
    ig_uvec second = ((ig_uvec)exponents << 23) - first;
    return ig_exp_fraction(x, exponents - biased_rounder) * (ig_vec)first * (ig_vec)second;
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

/* 1 / sigmoid(x), given -x. */
IG_INLINE ig_vec ig_one_plus_exp(ig_vec x) {
    return 1 + ig_vexp_bounded(ig_vmin(ig_splat(89), x));
}

IG_INLINE ig_vec ig_vsigmoid(ig_vec x) {
    return 1 / ig_one_plus_exp(-x);
}

IG_INLINE ig_vec ig_vswish(ig_vec x, float alpha) {
    return x / ig_one_plus_exp(x * -alpha);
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

/* Past this, erf rounds to 1. */
#define IG_ERF_LIMIT 3.92F

/* May exceed 1 by a rounding error. */
IG_INLINE ig_vec ig_erf_ratio(ig_vec x) {
    x = ig_clamp_to(x, -IG_ERF_LIMIT, IG_ERF_LIMIT);
    ig_vec square = x * x;
    ig_vec above = IG_POLYNOMIAL(square, 1.12837911F, 0.190407664F, 0.052748803F, 0.00376564986F,
                                 0.000284880283F, 2.05003516e-06F);
    ig_vec below = IG_POLYNOMIAL(square, 1, 0.502077162F, 0.114109538F, 0.0149692819F,
                                 0.00116253772F, 3.80910496e-05F);
    return x * above / below;
}

/* Exactly 1 or -1 past the limit, so that 1 + erf(x) vanishes however large x is. */
IG_INLINE ig_vec ig_verf(ig_vec x) {
    return ig_clamp_to(ig_select(ig_vabs(x) > IG_ERF_LIMIT, x, ig_erf_ratio(x)), -1, 1);
}

/* For negative x the error is absolute: a few 1e-7. */
IG_INLINE ig_vec ig_vgelu(ig_vec x) {
    ig_vec scaled = x * 0.70710678F;
    ig_vec probability = ig_fma(ig_erf_ratio(scaled), ig_splat(0.5F), ig_splat(0.5F));
    return x * ig_zero_where(scaled < -IG_ERF_LIMIT, probability);
}

/* (1 + tanh u) / 2 is sigmoid(2 u). */
IG_INLINE ig_vec ig_vgelu_tanh(ig_vec x) {
    const float factor = -2 * 0.79788456F;
    return x / ig_one_plus_exp(x * IG_POLYNOMIAL(x * x, factor, factor * 0.044715F));
}

/* The last term restores what was lost in rounding 1 + small. */
IG_INLINE ig_vec ig_vsoftplus(ig_vec x) {
    ig_vec small = ig_vexp_bounded(-ig_vabs(x));
    ig_vec sum = 1 + small;
    return ig_vmax(ig_zero(), x) + (ig_vlog(sum) + (small - (sum - 1)) / sum);
}

/* exp(x) - 1 for x <= 0, without cancellation near zero. */
IG_INLINE ig_vec ig_vexpm1_negative(ig_vec x) {
    ig_vec near_zero =
        x * IG_POLYNOMIAL(x, 1, 0.5F, 0.16666542F, 0.0416662805F, 0.00836662389F, 0.00139465171F);
    return ig_select(x > -0.3465F, near_zero, ig_vexp_bounded(x) - 1);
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
