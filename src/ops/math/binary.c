/* Arithmetic, comparisons and logic on broadcast operands. */
#include "ops/math/binary.h"

#include "graph/functions.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"
#include "ops/math/tracking.h"

#include <string.h>

/* Replaces each a[i] of a run. The loops sit inside the switches so that each is tight. */
#define EACH(result)                                                                               \
    for (int i = 0; i < count; i++) a[i] = (result)

/* ---- Reals ---- */

static double floored_modulo(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double real_power(double base, double exponent) {
    return exponent == 2 ? base * base : pow(base, exponent);
}

static void combine_reals(ig_binary op, double *a, const double *b, int count) {
    switch (op) {
    case IG_B_ADD:
    case IG_B_MEAN: EACH(a[i] + b[i]); break;
    case IG_B_SUB: EACH(a[i] - b[i]); break;
    case IG_B_MUL: EACH(a[i] * b[i]); break;
    case IG_B_DIV: EACH(a[i] / b[i]); break;
    case IG_B_MOD: EACH(floored_modulo(a[i], b[i])); break;
    case IG_B_FMOD: EACH(fmod(a[i], b[i])); break;
    case IG_B_POW: EACH(real_power(a[i], b[i])); break;
    case IG_B_MIN: EACH(ig_real_min(a[i], b[i])); break;
    case IG_B_MAX: EACH(ig_real_max(a[i], b[i])); break;
    case IG_B_PRELU: EACH(a[i] < 0 ? a[i] * b[i] : a[i]); break;
    case IG_B_EQUAL: EACH(a[i] == b[i]); break;
    case IG_B_LESS: EACH(a[i] < b[i]); break;
    case IG_B_LESS_EQUAL: EACH(a[i] <= b[i]); break;
    case IG_B_GREATER: EACH(a[i] > b[i]); break;
    default: EACH(a[i] >= b[i]);
    }
}

/* Any number of operands, so each finds its place again for every run. */
static void run_reals(const ig_call *c, ig_binary op) {
    ig_stream out = ig_broadcast_stream(c->out[0], c->out[0], c->first);
    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        double a[IG_RUN], b[IG_RUN];
        for (int k = 0; k < c->in_count; k++) {
            ig_stream operand = ig_broadcast_stream(c->in[k], c->out[0], first);
            ig_read_reals(&operand, k ? b : a, count);
            if (k) combine_reals(op, a, b, count);
        }
        if (op == IG_B_MEAN) EACH(a[i] / c->in_count);
        ig_write_reals(&out, a, count);
    }
}

/* ---- Integers and bools ---- */

static ig_status check_divisors(ig_binary op, ig_dtype dtype, const int64_t *a, const int64_t *b,
                                int count) {
    int64_t lowest = ig_lowest_integer(dtype);
    for (int i = 0; i < count; i++) {
        if (b[i] == 0) return IG_INVALID("integer division by zero");
        if (op == IG_B_DIV && lowest < 0 && a[i] == lowest && b[i] == -1)
            return IG_INVALID("dividing %lld by -1 overflows %s", (long long)lowest,
                              ig_dtype_name(dtype));
    }
    return IG_OK;
}

static int64_t quotient(ig_dtype dtype, int64_t a, int64_t b) {
    return dtype == IG_UINT64 ? (int64_t)((uint64_t)a / (uint64_t)b) : a / b;
}

static int64_t integer_modulo(ig_dtype dtype, int64_t a, int64_t b, bool floored) {
    if (dtype == IG_UINT64) return (int64_t)((uint64_t)a % (uint64_t)b);
    int64_t rest = b == -1 ? 0 : a % b;
    return floored && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* A negative exponent gives the real result, truncated. */
static int64_t integer_power(int64_t base, ig_dtype exponent_type, int64_t exponent) {
    if (ig_integer_less(exponent_type, exponent, 0) && base != 1 && base != -1) return 0;
    int64_t power = 1;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1) {
        if (rest & 1) power = ig_wrapping_mul(power, base);
        base = ig_wrapping_mul(base, base);
    }
    return power;
}

/* Narrow operands arrive widened, so a shift past their own width needs no special case. */
static int64_t shift_left(int64_t a, int64_t by) {
    return (uint64_t)by < 64 ? (int64_t)((uint64_t)a << by) : 0;
}

static int64_t shift_right(ig_dtype dtype, int64_t a, int64_t by) {
    int64_t fill = ig_integer_less(dtype, a, 0) ? -1 : 0;
    return (uint64_t)by < 64 ? fill ^ (int64_t)((uint64_t)(a ^ fill) >> by) : fill;
}

/* `dtype` is that of b, and except in a power that of a too. */
static void combine_integers(ig_binary op, ig_dtype dtype, int64_t *a, const int64_t *b,
                             int count) {
    switch (op) {
    case IG_B_ADD: EACH(ig_wrapping_add(a[i], b[i])); break;
    case IG_B_SUB: EACH(ig_wrapping_sub(a[i], b[i])); break;
    case IG_B_MUL: EACH(ig_wrapping_mul(a[i], b[i])); break;
    case IG_B_DIV: EACH(quotient(dtype, a[i], b[i])); break;
    case IG_B_MOD:
    case IG_B_FMOD: EACH(integer_modulo(dtype, a[i], b[i], op == IG_B_MOD)); break;
    case IG_B_POW: EACH(integer_power(a[i], dtype, b[i])); break;
    case IG_B_MIN: EACH(ig_integer_less(dtype, b[i], a[i]) ? b[i] : a[i]); break;
    case IG_B_MAX: EACH(ig_integer_less(dtype, a[i], b[i]) ? b[i] : a[i]); break;
    case IG_B_PRELU:
        EACH(ig_integer_less(dtype, a[i], 0) ? ig_wrapping_mul(a[i], b[i]) : a[i]);
        break;
    case IG_B_AND: EACH(a[i] & b[i]); break;
    case IG_B_OR: EACH(a[i] | b[i]); break;
    case IG_B_XOR: EACH(a[i] ^ b[i]); break;
    case IG_B_SHIFT_LEFT: EACH(shift_left(a[i], b[i])); break;
    case IG_B_SHIFT_RIGHT: EACH(shift_right(dtype, a[i], b[i])); break;
    case IG_B_EQUAL: EACH(a[i] == b[i]); break;
    case IG_B_LESS: EACH(ig_integer_less(dtype, a[i], b[i])); break;
    case IG_B_LESS_EQUAL: EACH(!ig_integer_less(dtype, b[i], a[i])); break;
    case IG_B_GREATER: EACH(ig_integer_less(dtype, b[i], a[i])); break;
    default: EACH(!ig_integer_less(dtype, a[i], b[i]));
    }
}

static ig_status run_integers(const ig_call *c, ig_binary op) {
    bool divides = op == IG_B_DIV || op == IG_B_MOD || op == IG_B_FMOD;
    ig_stream out = ig_broadcast_stream(c->out[0], c->out[0], c->first);
    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        int64_t a[IG_RUN], b[IG_RUN];
        for (int k = 0; k < c->in_count; k++) {
            ig_stream operand = ig_broadcast_stream(c->in[k], c->out[0], first);
            ig_read_integers(&operand, k ? b : a, count);
            if (k && divides) IG_TRY(check_divisors(op, c->in[k]->dtype, a, b, count));
            if (k) combine_integers(op, c->in[k]->dtype, a, b, count);
        }
        ig_write_integers(&out, a, count);
    }
    return IG_OK;
}

/* ---- Kernels ---- */

static ig_status run(const ig_call *c, ig_binary op) {
    if (!ig_is_float(c->in[0]->dtype)) return run_integers(c, op);
    run_reals(c, op);
    return IG_OK;
}

static ig_status binary_reference(const ig_call *c) {
    return run(c, (ig_binary)c->node->op->variant);
}

static ig_status mod_reference(const ig_call *c) {
    return run(c, ig_attr_int(c->node, "fmod") ? IG_B_FMOD : IG_B_MOD);
}

static ig_status shift_reference(const ig_call *c) {
    return run(c, ig_attr_is(c->node, "direction", "LEFT") ? IG_B_SHIFT_LEFT : IG_B_SHIFT_RIGHT);
}

/* An integer base stays exact wherever a float exponent is a whole number. */
static ig_status pow_reference(const ig_call *c) {
    if (ig_is_float(c->in[0]->dtype) || !ig_is_float(c->in[1]->dtype)) return run(c, IG_B_POW);
    ig_stream bases = ig_broadcast_stream(c->in[0], c->out[0], c->first);
    ig_stream exponents = ig_broadcast_stream(c->in[1], c->out[0], c->first);
    for (int64_t i = c->first; i < c->end; i++) {
        int64_t base;
        double exponent;
        ig_read_integers(&bases, &base, 1);
        ig_read_reals(&exponents, &exponent, 1);
        if (exponent == floor(exponent) && fabs(exponent) < 0x1p63)
            ig_put_int(c->out[0], i, integer_power(base, IG_INT64, (int64_t)exponent));
        else
            ig_put(c->out[0], i, pow((double)base, exponent));
    }
    return IG_OK;
}

static ig_status equal_reference(const ig_call *c) {
    if (c->in[0]->dtype != IG_STRING) return run(c, IG_B_EQUAL);
    const ig_string *left = c->in[0]->data, *right = c->in[1]->data;
    ig_stream lefts = ig_broadcast_stream(c->in[0], c->out[0], c->first);
    ig_stream rights = ig_broadcast_stream(c->in[1], c->out[0], c->first);
    uint8_t *out = c->out[0]->data;
    for (int64_t i = c->first; i < c->end; i++) {
        ig_string a = left[ig_next_span(&lefts, 1).first],
                  b = right[ig_next_span(&rights, 1).first];
        out[i] = a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
    }
    return IG_OK;
}

/* ---- Shape rules ---- */

static ig_status comparison_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_broadcast(s));
    s->out[0].type.dtype = IG_BOOL;
    return IG_OK;
}

static ig_status mod_shape(const ig_shape_call *s) {
    int64_t truncates = ig_attr_int(s->node, "fmod");
    if (truncates != 0 && truncates != 1)
        return IG_INVALID("attribute 'fmod' is %lld, expected 0 or 1", (long long)truncates);
    return ig_shape_broadcast(s);
}

static ig_status shift_shape(const ig_shape_call *s) {
    IG_TRY(ig_check_choice(s->node, "direction", IG_CHOICES("LEFT", "RIGHT")));
    return ig_shape_broadcast(s);
}

static ig_status prelu_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_broadcasts_to(&s->in[1]->type, &s->in[0]->type, "input slope"));
    return ig_shape_like_input(s);
}

#define ROW(name_, since_, inputs_, types, op)                                                     \
    .name = (name_), .since = (since_), .inputs = (inputs_), .T = (types), .variant = (op),        \
    .flags = IG_POINTWISE
#define PLAIN .shape = ig_shape_broadcast, .reference = binary_reference
#define TRACKED PLAIN, .elements = ig_track_binary
#define ORDERING                                                                                   \
    .shape = comparison_shape, .reference = binary_reference, .elements = ig_track_binary

const ig_op ig_binary_ops[] = {
    {ROW("Add", 1, "T T", IG_NUMBERS, IG_B_ADD), TRACKED},
    {ROW("Sub", 1, "T T", IG_NUMBERS, IG_B_SUB), TRACKED},
    {ROW("Mul", 1, "T T", IG_NUMBERS, IG_B_MUL), TRACKED},
    {ROW("Div", 1, "T T", IG_NUMBERS, IG_B_DIV), TRACKED},
    {ROW("Min", 1, "T+", IG_NUMBERS, IG_B_MIN), TRACKED},
    {ROW("Max", 1, "T+", IG_NUMBERS, IG_B_MAX), TRACKED},
    {ROW("Sum", 1, "T+", IG_FLOATS, IG_B_ADD), PLAIN},
    {ROW("Mean", 1, "T+", IG_FLOATS, IG_B_MEAN), PLAIN},
    {ROW("And", 1, "T T", IG_ONLY(IG_BOOL), IG_B_AND), TRACKED},
    {ROW("Or", 1, "T T", IG_ONLY(IG_BOOL), IG_B_OR), TRACKED},
    {ROW("Xor", 1, "T T", IG_ONLY(IG_BOOL), IG_B_XOR), PLAIN},
    {ROW("BitwiseAnd", 18, "T T", IG_INTEGERS, IG_B_AND), PLAIN},
    {ROW("BitwiseOr", 18, "T T", IG_INTEGERS, IG_B_OR), PLAIN},
    {ROW("BitwiseXor", 18, "T T", IG_INTEGERS, IG_B_XOR), PLAIN},
    {ROW("Less", 1, "T T", IG_NUMBERS, IG_B_LESS), ORDERING},
    {ROW("LessOrEqual", 12, "T T", IG_NUMBERS, IG_B_LESS_EQUAL), ORDERING},
    {ROW("Greater", 1, "T T", IG_NUMBERS, IG_B_GREATER), ORDERING},
    {ROW("GreaterOrEqual", 12, "T T", IG_NUMBERS, IG_B_GREATER_EQUAL), ORDERING},
    {ROW("Equal", 1, "T T", IG_NUMBERS | IG_ONLY(IG_BOOL) | IG_ONLY(IG_STRING), IG_B_EQUAL),
     .shape = comparison_shape, .reference = equal_reference, .elements = ig_track_binary},
    {ROW("Mod", 10, "T T", IG_NUMBERS, IG_B_MOD), .attrs = IG_ATTRS(IG_INT("fmod", 0)),
     .shape = mod_shape, .reference = mod_reference, .elements = ig_track_binary},
    {ROW("Pow", 1, "T U", IG_FLOATS | IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64), IG_B_POW),
     .U = IG_NUMBERS, .shape = ig_shape_broadcast, .reference = pow_reference},
    {ROW("PRelu", 1, "T T", IG_FLOATS | IG_WIDE_INTEGERS, IG_B_PRELU), .shape = prelu_shape,
     .reference = binary_reference},
    {ROW("BitShift", 11, "T T", IG_INTEGERS, IG_B_SHIFT_LEFT),
     .attrs = IG_ATTRS(IG_REQUIRED("direction", IG_ATTR_STRING)), .shape = shift_shape,
     .reference = shift_reference},
    {0},
};
