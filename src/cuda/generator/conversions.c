/* The elementwise operators that take more than a formula: programs, casts and scaling. */
#include "cuda/generator/generator.h"
#include "ops/math/rules.h"

static const char *new_term(ig_generator *g, const ig_value *value, const ig_position *p,
                            const char *expression) {
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    ig_assign_term(g, p, term, expression);
    return term;
}

/* A term in its working type. */
static const char *widened(ig_generator *g, const ig_value *value, const char *term) {
    return ig_say(g, "%s(%s)", ig_working_type(g, ig_value_dtype(value)), term);
}

static const char *converted(ig_generator *g, ig_dtype to, const char *number) {
    if (!ig_cuda_type(to)) return ig_refuse(g);
    if (to == IG_BOOL) return ig_say(g, "%s != 0", number);
    g->needs_arithmetic = true;
    return ig_say(g, "convert<%s>(%s)", ig_cuda_type(to), number);
}

static const char *program_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    const char *operands = "";
    for (int i = 0; i < node->in_count; i++) {
        const char *operand = ig_broadcast_term(g, node->in[i], value, p);
        operands = ig_say(g, "%s%sfloat(%s)", operands, i ? ", " : "", operand);
    }
    const char *function = ig_new_name(g, 'f');
    if (!g->launch) ig_emit_program(&g->functions, function, node);
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    ig_line(g, "%s{ const float in[] = {%s}; %s = %s(in)%s; }", ig_each_lane(p), operands, term,
            function, ig_value_dtype(value) == IG_BOOL ? " != 0" : "");
    return term;
}

static const char *cast_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_value *x = value->producer->in[0];
    const char *operand = ig_term(g, x, p);
    if (ig_value_dtype(x) == ig_value_dtype(value)) return operand;
    return new_term(g, value, p, converted(g, ig_value_dtype(value), widened(g, x, operand)));
}

static const char *bit_cast_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const char *operand = ig_term(g, value->producer->in[0], p);
    const char *bits = ig_say(g, "bit_cast<%s>(%s)", ig_storage_type(g, value), operand);
    g->needs_arithmetic = true;
    return new_term(g, value, p,
                    ig_value_dtype(value) == IG_BOOL ? converted(g, IG_BOOL, bits) : bits);
}

static const char *clip_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    static const char *const bounders[] = {NULL, "nan_max", "nan_min"};
    const ig_node *node = value->producer;
    const char *result = widened(g, value, ig_term(g, node->in[0], p));
    for (int i = 1; i < (int)IG_COUNT_OF(bounders); i++) {
        if (!ig_input(node, i)) continue;
        const char *bound = widened(g, value, ig_element_term(g, node->in[i], "0"));
        result = ig_say(g, "%s(%s, %s)", bounders[i], result, bound);
    }
    return new_term(g, value, p, result);
}

static const char *batch_norm_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    enum { X, SCALE, BIAS, MEAN, VARIANCE, INPUTS, CHANNEL_AXIS = 1 };
    const ig_node *node = value->producer;
    if (ig_attr_int(node, "training_mode") || ig_value_rank(value) <= CHANNEL_AXIS)
        return ig_refuse(g);
    const char *type = ig_working_type(g, ig_value_dtype(value)), *in[INPUTS];
    for (int i = 0; i < INPUTS; i++) {
        in[i] = i ? ig_vector_term(g, node->in[i], p, CHANNEL_AXIS) : ig_term(g, node->in[X], p);
        in[i] = ig_say(g, "%s(%s)", type, widened(g, node->in[i], in[i]));
    }
    const char *epsilon = ig_cuda_float(g->arena, ig_attr_float(node, "epsilon"));
    return new_term(g, value, p,
                    ig_say(g, "(%s - %s) * (%s / sqrt(%s + %s)) + %s", in[X], in[MEAN], in[SCALE],
                           in[VARIANCE], epsilon, in[BIAS]));
}

/* ---- Linear quantization ---- */

enum { SCALE = 1, ZERO_POINT };

/* The scale or zero point of the element at `p`, in its working type. */
static const char *parameter(ig_generator *g, const ig_node *node, int input,
                             const ig_position *p) {
    const ig_value *values = ig_input(node, input);
    ig_tensor shape;
    if (!values) return "0";
    if (!ig_type_is_static(&values->fact.type, &shape)) return ig_refuse(g);
    if (ig_count(&shape) == 1) return widened(g, values, ig_element_term(g, values, "0"));
    int rank = ig_value_rank(node->in[0]), axis = ig_axis(ig_attr_int(node, "axis"), rank);
    int64_t block = ig_attr_int(node, "block_size");
    if (!block) return widened(g, values, ig_vector_term(g, values, p, axis));
    if (shape.rank != rank) return ig_refuse(g);
    ig_position q = *p;
    q.at[axis] = ig_say(g, "quotient<Index>(%s, %s)", p->at[axis], ig_fixed(g, block).divisor);
    return widened(g, values,
                   ig_term_at(g, values, q.at, p->lanes == axis ? IG_NO_LANES : p->lanes));
}

static bool lanes_cross_blocks(const ig_generator *g, const ig_node *node, const ig_position *p) {
    int axis = ig_axis(ig_attr_int(node, "axis"), ig_value_rank(node->in[0]));
    return p->lanes >= 0 && p->lanes == axis && ig_attr_int(node, "block_size") % g->lanes;
}

static const char *quantize_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    ig_dtype to = ig_value_dtype(value), precision = (ig_dtype)ig_attr_int(node, "precision");
    if (precision == IG_UNDEFINED) precision = ig_value_dtype(node->in[SCALE]);
    if (precision == IG_INT32) precision = IG_FLOAT64;
    if (!ig_dtype_in(to, IG_INTEGERS) || !ig_cuda_type(precision)) return ig_refuse(g);
    if (lanes_cross_blocks(g, node, p)) return ig_term_by_lane(g, value, p);
    const char *x = widened(g, node->in[0], ig_term(g, node->in[0], p));
    const char *scale = parameter(g, node, SCALE, p);
    const char *zero_point = parameter(g, node, ZERO_POINT, p);
    g->needs_arithmetic = true;
    return new_term(g, value, p,
                    ig_say(g, "quantize<%s, %s>(%s, %s, %s, %d, %d)", ig_cuda_type(precision),
                           ig_working_type(g, precision), x, scale, zero_point,
                           (int)ig_lowest_integer(to), (int)ig_highest_integer(to)));
}

static const char *dequantize_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    if (lanes_cross_blocks(g, node, p)) return ig_term_by_lane(g, value, p);
    const char *x = widened(g, node->in[0], ig_term(g, node->in[0], p));
    const char *scale = parameter(g, node, SCALE, p);
    const char *zero_point = parameter(g, node, ZERO_POINT, p);
    const char *type = ig_value_dtype(node->in[0]) == IG_INT32 ? "int64_t" : "int32_t";
    return new_term(g, value, p,
                    ig_say(g, "__fmul_rn(%s(%s) - %s, %s)", type, x, zero_point, scale));
}

const ig_operator_rule ig_conversion_terms[] = {
    {"Elementwise", program_term, true},
    {"Cast", cast_term, true},
    {"CastLike", cast_term, true},
    {"BitCast", bit_cast_term, true},
    {"Clip", clip_term, true},
    {"BatchNormalization", batch_norm_term, false},
    {"QuantizeLinear", quantize_term, false},
    {"DequantizeLinear", dequantize_term, false},
    {0},
};
