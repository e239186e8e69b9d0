/* Elementwise functions of one operand that take no parameters. */
#include "graph/functions.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"
#include "ops/math/tracking.h"

typedef enum function {
    ABS,
    ACOS,
    ACOSH,
    ASIN,
    ASINH,
    ATAN,
    ATANH,
    CEIL,
    COS,
    COSH,
    ERF,
    ERFC,
    EXP,
    EXPM1,
    FLOOR,
    HARD_SWISH,
    LOG,
    LOG1P,
    MISH,
    NEG,
    RECIPROCAL,
    RELU,
    ROUND,
    SIGMOID,
    SIGN,
    SIN,
    SINH,
    SOFTPLUS,
    SOFTSIGN,
    SQRT,
    TAN,
    TANH,
    IS_NAN,
    NOT,
    BITWISE_NOT
} function;

static double hard_swish(double x) {
    return x * ig_real_clip(x / 6 + 0.5, 0, 1);
}

static double mish(double x) {
    return x * tanh(ig_real_softplus(x));
}

static double negate(double x) {
    return -x;
}

static double reciprocal(double x) {
    return 1 / x;
}

static double relu(double x) {
    return x < 0 ? 0 : x;
}

static double sign(double x) {
    return isnan(x) ? x : (x > 0) - (x < 0);
}

static double softsign(double x) {
    return x / (1 + fabs(x));
}

static double is_nan(double x) {
    return isnan(x) != 0;
}

static double (*const real_functions[])(double) = {
    [ABS] = fabs,
    [ACOS] = acos,
    [ACOSH] = acosh,
    [ASIN] = asin,
    [ASINH] = asinh,
    [ATAN] = atan,
    [ATANH] = atanh,
    [CEIL] = ceil,
    [COS] = cos,
    [COSH] = cosh,
    [ERF] = erf,
    [ERFC] = erfc,
    [EXP] = exp,
    [EXPM1] = expm1,
    [FLOOR] = floor,
    [HARD_SWISH] = hard_swish,
    [LOG] = log,
    [LOG1P] = log1p,
    [MISH] = mish,
    [NEG] = negate,
    [RECIPROCAL] = reciprocal,
    [RELU] = relu,
    [ROUND] = rint,
    [SIGMOID] = ig_real_sigmoid,
    [SIGN] = sign,
    [SIN] = sin,
    [SINH] = sinh,
    [SOFTPLUS] = ig_real_softplus,
    [SOFTSIGN] = softsign,
    [SQRT] = sqrt,
    [TAN] = tan,
    [TANH] = tanh,
    [IS_NAN] = is_nan,
};

static int64_t integer_function(function f, ig_dtype dtype, int64_t x) {
    switch (f) {
    case ABS: return ig_wrapping_abs(dtype, x);
    case NEG: return ig_wrapping_sub(0, x);
    case RELU: return x < 0 ? 0 : x;
    case SIGN: return ig_integer_less(dtype, x, 0) ? -1 : x != 0;
    case NOT: return !x;
    default: return ~x;
    }
}

static ig_status unary_reference(const ig_call *c) {
    function f = (function)c->node->op->variant;
    ig_dtype dtype = c->in[0]->dtype;
    ig_stream in = ig_broadcast_stream(c->in[0], c->out[0], c->first);
    ig_stream out = ig_broadcast_stream(c->out[0], c->out[0], c->first);
    /* Erf's first version took integers, and truncated the real result. */
    bool is_real = ig_is_float(dtype) || f == ERF;
    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        if (is_real) {
            double run[IG_RUN];
            ig_read_reals(&in, run, count);
            for (int i = 0; i < count; i++) run[i] = real_functions[f](run[i]);
            ig_write_reals(&out, run, count);
        } else {
            int64_t run[IG_RUN];
            ig_read_integers(&in, run, count);
            for (int i = 0; i < count; i++) run[i] = integer_function(f, dtype, run[i]);
            ig_write_integers(&out, run, count);
        }
    }
    return IG_OK;
}

static ig_status predicate_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_like_input(s));
    s->out[0].type.dtype = IG_BOOL;
    return IG_OK;
}

static ig_status is_inf_reference(const ig_call *c) {
    bool negative = ig_attr_int(c->node, "detect_negative");
    bool positive = ig_attr_int(c->node, "detect_positive");
    ig_stream in = ig_broadcast_stream(c->in[0], c->out[0], c->first);
    uint8_t *out = c->out[0]->data;
    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        double run[IG_RUN];
        ig_read_reals(&in, run, count);
        for (int i = 0; i < count; i++)
            out[first + i] = isinf(run[i]) && (run[i] < 0 ? negative : positive);
    }
    return IG_OK;
}

#define UNARY(name_, since_, types, function_)                                                     \
    .name = (name_), .since = (since_), .inputs = "T", .T = (types), .variant = (function_),       \
    .flags = IG_POINTWISE, .shape = ig_shape_like_input, .reference = unary_reference

const ig_op ig_unary_ops[] = {
    {UNARY("Abs", 1, IG_NUMBERS, ABS), .elements = ig_track_abs},
    {UNARY("Acos", 7, IG_FLOATS, ACOS)},
    {UNARY("Acosh", 9, IG_FLOATS, ACOSH)},
    {UNARY("Asin", 7, IG_FLOATS, ASIN)},
    {UNARY("Asinh", 9, IG_FLOATS, ASINH)},
    {UNARY("Atan", 7, IG_FLOATS, ATAN)},
    {UNARY("Atanh", 9, IG_FLOATS, ATANH)},
    {UNARY("BitwiseNot", 18, IG_INTEGERS, BITWISE_NOT)},
    {UNARY("Ceil", 1, IG_FLOATS, CEIL)},
    {UNARY("Cos", 7, IG_FLOATS, COS)},
    {UNARY("Cosh", 9, IG_FLOATS, COSH)},
    {UNARY("Erf", 9, IG_NUMBERS, ERF)},
    {UNARY("Erfc", 1, IG_FLOATS, ERFC)}, /* not in the standard, but Keras exports it */
    {UNARY("Exp", 1, IG_FLOATS, EXP)},
    {UNARY("Expm1", 29, IG_FLOATS, EXPM1)},
    {UNARY("Floor", 1, IG_FLOATS, FLOOR)},
    {UNARY("HardSwish", 14, IG_FLOATS, HARD_SWISH)},
    {UNARY("Log", 1, IG_FLOATS, LOG)},
    {UNARY("Log1p", 29, IG_FLOATS, LOG1P)},
    {UNARY("Mish", 18, IG_FLOATS, MISH)},
    {UNARY("Neg", 1, IG_FLOATS | IG_SIGNED, NEG), .elements = ig_track_neg},
    {UNARY("Not", 1, IG_ONLY(IG_BOOL), NOT), .elements = ig_track_not},
    {UNARY("Reciprocal", 1, IG_FLOATS, RECIPROCAL)},
    {UNARY("Relu", 1, IG_FLOATS | IG_SIGNED, RELU)},
    {UNARY("Round", 11, IG_FLOATS, ROUND)},
    {UNARY("Sigmoid", 1, IG_FLOATS, SIGMOID)},
    {UNARY("Sign", 9, IG_NUMBERS, SIGN)},
    {UNARY("Sin", 7, IG_FLOATS, SIN)},
    {UNARY("Sinh", 9, IG_FLOATS, SINH)},
    {UNARY("Softplus", 1, IG_FLOATS, SOFTPLUS)},
    {UNARY("Softsign", 1, IG_FLOATS, SOFTSIGN)},
    {UNARY("Sqrt", 1, IG_FLOATS, SQRT)},
    {UNARY("Tan", 7, IG_FLOATS, TAN)},
    {UNARY("Tanh", 1, IG_FLOATS, TANH)},
    {.name = "IsNaN",
     .since = 9,
     .inputs = "T",
     .T = IG_FLOATS | IG_FLOAT8S,
     .variant = IS_NAN,
     .flags = IG_POINTWISE,
     .shape = predicate_shape,
     .reference = unary_reference},
    {.name = "IsInf",
     .since = 10,
     .inputs = "T",
     .T = IG_FLOATS | IG_FLOAT8S,
     .attrs = IG_ATTRS(IG_INT("detect_negative", 1), IG_INT("detect_positive", 1)),
     .flags = IG_POINTWISE,
     .shape = predicate_shape,
     .reference = is_inf_reference},
    {0},
};
