/* The operators that are one formula over their broadcast operands. */
#include <string.h>

#include "cuda/generator/generator.h"

/* The operands are a, b and c, each in its working type, and the result has type T. The functions
 * are CUDA's, the prelude's and those of arithmetic.cuh. */
typedef struct formula {
    const char *op;
    const char *real;
    const char *integer;      /* NULL if it is the same */
    const char *alpha, *beta; /* the attributes that these names stand for */
    const char *when, *is;    /* a string attribute that selects the row */
    const char *flag;         /* or an integer one, which is not 0 */
    bool folds;               /* it takes any number of operands, two at a time */
} formula;

/* The first row that matches wins. */
static const formula formulas[] = {
    {.op = "Abs", "fabs(a)", "a < 0 ? -bits(a) : bits(a)"},
    {.op = "Acos", "acos(a)"},
    {.op = "Acosh", "acosh(a)"},
    {.op = "Asin", "asin(a)"},
    {.op = "Asinh", "asinh(a)"},
    {.op = "Atan", "atan(a)"},
    {.op = "Atanh", "atanh(a)"},
    {.op = "BitwiseNot", "~a"},
    {.op = "Ceil", "ceil(a)"},
    {.op = "Cos", "cos(a)"},
    {.op = "Cosh", "cosh(a)"},
    {.op = "Erf", "erf(a)", "convert<T>(erf(double(a)))"},
    {.op = "Erfc", "erfc(a)"},
    {.op = "Exp", "exp(a)"},
    {.op = "Expm1", "expm1(a)"},
    {.op = "Floor", "floor(a)"},
    {.op = "IsInf",
     "is_infinite(a) && (a < 0 ? alpha : beta)",
     .alpha = "detect_negative",
     .beta = "detect_positive"},
    {.op = "IsNaN", "a != a"},
    {.op = "Log", "log(a)"},
    {.op = "Log1p", "log1p(a)"},
    {.op = "Neg", "-a", "-bits(a)"},
    {.op = "Not", "!a"},
    {.op = "Reciprocal", "1 / a"},
    {.op = "Round", "rint(a)"},
    {.op = "Sign", "a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a"},
    {.op = "Sin", "sin(a)"},
    {.op = "Sinh", "sinh(a)"},
    {.op = "Sqrt", "sqrt(a)"},
    {.op = "Tan", "tan(a)"},
    {.op = "Tanh", "tanh(a)"},

    {.op = "Celu", "a < 0 ? alpha * expm1(a / alpha) : a", .alpha = "alpha"},
    {.op = "Elu", "a < 0 ? alpha * expm1(a) : a", .alpha = "alpha"},
    {.op = "GeGLU", "gelu_tanh(a) * b", .when = "approximate", .is = "tanh"},
    {.op = "GeGLU", "gelu(a) * b"},
    {.op = "Gelu", "gelu_tanh(a)", .when = "approximate", .is = "tanh"},
    {.op = "Gelu", "gelu(a)"},
    {.op = "HardSigmoid", "unit_clip(alpha * a + beta)", .alpha = "alpha", .beta = "beta"},
    {.op = "HardSwish", "a * unit_clip((a + 3) / 6)"},
    {.op = "LeakyRelu", "a < 0 ? alpha * a : a", .alpha = "alpha"},
    {.op = "Mish", "a * tanh(softplus(a))"},
    {.op = "PRelu", "a < 0 ? a * b : a", "a < 0 ? bits(a) * bits(b) : bits(a)"},
    {.op = "Relu", "a < 0 ? 0 : a"},
    {.op = "Selu", "beta * (a < 0 ? alpha * expm1(a) : a)", .alpha = "alpha", .beta = "gamma"},
    {.op = "Shrink",
     "a < -alpha ? a + beta : a > alpha ? a - beta : 0",
     "shrink_integer(a, alpha, beta)",
     .alpha = "lambd",
     .beta = "bias"},
    {.op = "Sigmoid", "sigmoid(a)"},
    {.op = "Softplus", "softplus(a)"},
    {.op = "Softsign", "a / (1 + fabs(a))"},
    {.op = "SwiGLU", "a * sigmoid(alpha * a) * b", .alpha = "alpha"},
    {.op = "Swish", "a * sigmoid(alpha * a)", .alpha = "alpha"},
    {.op = "ThresholdedRelu", "a > alpha ? a : 0", .alpha = "alpha"},

    {.op = "Add", "a + b", "bits(a) + bits(b)"},
    {.op = "Sub", "a - b", "bits(a) - bits(b)"},
    {.op = "Mul", "a * b", "bits(a) * bits(b)"},
    {.op = "Div", "a / b", "checked_quotient(args.fault, a, b)"},
    {.op = "Mod", "fmod(a, b)", "checked_remainder(args.fault, a, b, false)", .flag = "fmod"},
    {.op = "Mod", "floored_modulo(a, b)", "checked_remainder(args.fault, a, b, true)"},
    {.op = "Pow", "real_power(a, b)", "integer_power(a, b)"},
    {.op = "Min", "nan_min(a, b)", .folds = true},
    {.op = "Max", "nan_max(a, b)", .folds = true},
    {.op = "Sum", "a + b", .folds = true},
    {.op = "Mean", "a + b", .folds = true},
    {.op = "And", "a & b"},
    {.op = "Or", "a | b"},
    {.op = "Xor", "a ^ b"},
    {.op = "BitwiseAnd", "a & b"},
    {.op = "BitwiseOr", "a | b"},
    {.op = "BitwiseXor", "a ^ b"},
    {.op = "BitShift", "shift_left(a, b)", .when = "direction", .is = "LEFT"},
    {.op = "BitShift", "shift_right(a, b)"},
    {.op = "Equal", "a == b"},
    {.op = "Less", "a < b"},
    {.op = "LessOrEqual", "a <= b"},
    {.op = "Greater", "a > b"},
    {.op = "GreaterOrEqual", "a >= b"},
    {.op = "Where", "a ? b : c"},
};

static const formula *find_formula(const ig_node *node) {
    for (const formula *f = formulas; f < formulas + IG_COUNT_OF(formulas); f++) {
        if (strcmp(f->op, node->op->name) != 0) continue;
        if (f->when && !ig_attr_is(node, f->when, f->is)) continue;
        if (!f->flag || ig_attr_int(node, f->flag)) return f;
    }
    return NULL;
}

static void name_attribute(ig_generator *g, const ig_node *node, const char *name,
                           const char *attribute) {
    if (!attribute) return;
    float value = ig_schema_attr(node->op, attribute)->kind == IG_ATTR_INT
                      ? (float)ig_attr_int(node, attribute)
                      : ig_attr_float(node, attribute);
    ig_line(g, "const float %s = %s;", name, ig_cuda_float(g->arena, value));
}

static const char *write_fold(ig_generator *g, const ig_node *node, const char *step,
                              const char *const *operands) {
    const char *type = ig_working_type(g, ig_value_dtype(node->in[0]));
    ig_line(g, "%s a = %s, b;", type, operands[0]);
    for (int i = 1; i < node->in_count; i++) ig_line(g, "b = %s; a = %s;", operands[i], step);
    return ig_is_op(node, "Mean") ? ig_say(g, "a / %d", node->in_count) : "a";
}

static const char *formula_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    const formula *f = find_formula(node);
    const char **operands = IG_NEW(g->arena, const char *, node->in_count);
    for (int i = 0; i < node->in_count; i++)
        operands[i] = ig_broadcast_term(g, node->in[i], value, p);
    const char *result =
        f->integer && !ig_is_float(ig_value_dtype(node->in[0])) ? f->integer : f->real;
    g->needs_arithmetic = true;

    const char *type = ig_storage_type(g, value), *term = ig_declare_term(g, type, p);
    size_t block = ig_open_block(g, ig_each_lane(p));
    ig_line(g, "using T = %s;", type);
    name_attribute(g, node, "alpha", f->alpha);
    name_attribute(g, node, "beta", f->beta);
    if (f->folds) result = write_fold(g, node, result, operands);
    for (int i = 0; !f->folds && i < node->in_count; i++)
        ig_line(g, "const %s %c = %s;", ig_working_type(g, ig_value_dtype(node->in[i])), 'a' + i,
                operands[i]);
    ig_line(g, "%s = T(%s);", term, result);
    ig_close_block(g, block);
    return term;
}

const ig_operator_rule *ig_formula_rule(const ig_node *node) {
    static const ig_operator_rule rule = {.write = formula_term, .takes_flat_lanes = true};
    return find_formula(node) ? &rule : NULL;
}
