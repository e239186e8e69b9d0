/* Functions of real numbers that expression programs and the operators' kernels share, in forms
 * that keep their precision at both ends and pass NaN through. */
#ifndef IG_GRAPH_FUNCTIONS_H
#define IG_GRAPH_FUNCTIONS_H

#include <math.h>

#define IG_PI 3.14159265358979323846

static inline double ig_real_min(double a, double b) {
    return b < a || isnan(b) ? b : a;
}

static inline double ig_real_max(double a, double b) {
    return b > a || isnan(b) ? b : a;
}

/* `high` wins if the bounds cross. */
static inline double ig_real_clip(double x, double low, double high) {
    return ig_real_min(ig_real_max(x, low), high);
}

static inline double ig_real_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static inline double ig_real_softplus(double x) {
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static inline double ig_real_elu(double x, double alpha) {
    return x < 0 ? alpha * expm1(x) : x;
}

static inline double ig_real_gelu(double x) {
    return 0.5 * x * erfc(-x * sqrt(0.5));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel for negative u. */
static inline double ig_real_gelu_tanh(double x) {
    return x * ig_real_sigmoid(2 * sqrt(2 / IG_PI) * (x + 0.044715 * x * x * x));
}

#endif
