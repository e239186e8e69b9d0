/* Translating ONNX's elementwise operators into the instructions of a program. */
#include "passes/group.h"

#include "ops/fused/quantized.h"

#include <math.h>

#define OPERAND_TYPES                                                                              \
    (IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_BOOL) | IG_ONLY(IG_UINT8) | IG_ONLY(IG_INT8))

bool ig_group_has(const ig_group *group, const ig_node *node) {
    for (int i = 0; i < group->count; i++)
        if (group->nodes[i] == node) return true;
    return false;
}

bool ig_group_keeps(const ig_group *group, const ig_value *value) {
    for (const ig_use *use = value->uses; use; use = use->next)
        if (!ig_group_has(group, use->node)) return false;
    return true;
}

bool ig_group_add(ig_group *group, ig_node *node) {
    if (group->count == IG_MAX_INSTRUCTIONS) return false;
    int place = group->count++;
    for (; place > 0 && group->nodes[place - 1]->order > node->order; place--)
        group->nodes[place] = group->nodes[place - 1];
    group->nodes[place] = node;
    return true;
}

/* ---- Emitting ---- */

/* Once it has failed, emitting returns instruction 0 and changes nothing. */
typedef struct compiler {
    const ig_group *group;
    ig_compiled_group *out;
    int results[IG_MAX_INSTRUCTIONS]; /* the instruction that gives each node's output */
    bool failed;
} compiler;

static int emit(compiler *c, ig_instruction instruction) {
    ig_program *program = &c->out->program;
    c->failed |= program->count == IG_MAX_INSTRUCTIONS;
    if (c->failed) return 0;
    program->code[program->count] = instruction;
    return program->count++;
}

static int constant(compiler *c, double value) {
    return emit(c, (ig_instruction){.op = IG_P_CONST, .alpha = (float)value});
}

static int unary(compiler *c, ig_opcode op, int a) {
    return emit(c, (ig_instruction){.op = op, .a = a});
}

static int binary(compiler *c, ig_opcode op, int a, int b) {
    return emit(c, (ig_instruction){.op = op, .a = a, .b = b});
}

static int activation(compiler *c, ig_opcode op, int a, float alpha, float beta) {
    return emit(c, (ig_instruction){.op = op, .a = a, .alpha = alpha, .beta = beta});
}

static int choose(compiler *c, int condition, int then, int otherwise) {
    return emit(c, (ig_instruction){.op = IG_P_WHERE, .a = condition, .b = then, .c = otherwise});
}

static int read_operand(compiler *c, ig_value *value) {
    ig_compiled_group *out = c->out;
    for (int i = 0; i < out->program.count; i++) {
        const ig_instruction *earlier = &out->program.code[i];
        if (earlier->op == IG_P_INPUT && out->operands[earlier->a] == value) return i;
    }
    c->failed |= out->operand_count == IG_MAX_OPERANDS;
    if (c->failed) return 0;
    out->operands[out->operand_count] = value;
    return unary(c, IG_P_INPUT, out->operand_count++);
}

/* Whether dropping this constant from the operands leaves the node's rank as it is. */
static bool is_implied(const ig_node *node, const ig_value *scalar) {
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *other = node->in[i];
        if (!other || other->fact.constant) continue;
        if (ig_rank_of(scalar) <= ig_max(ig_rank_of(other), 0)) return true;
    }
    return false;
}

static bool scalar_input(const ig_node *node, int index, double *scalar) {
    return ig_constant_scalar(node->in[index], scalar) && is_implied(node, node->in[index]);
}

/* The instruction that gives one of the node's inputs. */
static int input(compiler *c, const ig_node *node, int index) {
    ig_value *value = node->in[index];
    c->failed |= !ig_dtype_in(ig_type_at(value)->dtype, OPERAND_TYPES);
    for (int i = 0; c->group->nodes[i] != node; i++)
        if (c->group->nodes[i] == value->producer) return c->results[i];
    double scalar;
    return scalar_input(node, index, &scalar) ? constant(c, scalar) : read_operand(c, value);
}

/* ---- Operators ---- */

/* Those that are one instruction, whose alpha and beta are the attributes of those names. */
static const struct {
    const char *names;
    ig_opcode op;
} direct[] = {
    {"Add", IG_P_ADD},
    {"Mul", IG_P_MUL},
    {"Relu", IG_P_RELU},
    {"Sub", IG_P_SUB},
    {"Div", IG_P_DIV},
    {"Neg", IG_P_NEG},
    {"Abs", IG_P_ABS},
    {"Sqrt", IG_P_SQRT},
    {"Reciprocal", IG_P_RECIPROCAL},
    {"Exp", IG_P_EXP},
    {"Log", IG_P_LOG},
    {"Erf", IG_P_ERF},
    {"Tanh", IG_P_TANH},
    {"Sin", IG_P_SIN},
    {"Cos", IG_P_COS},
    {"Floor", IG_P_FLOOR},
    {"Ceil", IG_P_CEIL},
    {"Round", IG_P_ROUND},
    {"Not", IG_P_NOT},
    {"LeakyRelu", IG_P_LEAKY_RELU},
    {"Sigmoid", IG_P_SIGMOID},
    {"HardSigmoid", IG_P_HARD_SIGMOID},
    {"Swish", IG_P_SWISH},
    {"Softplus", IG_P_SOFTPLUS},
    {"Elu", IG_P_ELU},
    {"Min", IG_P_MIN},
    {"Max", IG_P_MAX},
    {"Equal", IG_P_EQUAL},
    {"Less", IG_P_LESS},
    {"LessOrEqual", IG_P_LESS_EQUAL},
    {"And", IG_P_AND},
    {"Or", IG_P_OR},
    {"Where", IG_P_WHERE},
};

static int compile_direct(compiler *c, const ig_node *node, ig_opcode op) {
    int operands[3] = {0};
    c->failed |= node->in_count != ig_opcode_arity(op);
    for (int i = 0; i < node->in_count && !c->failed; i++) operands[i] = input(c, node, i);
    return emit(c, (ig_instruction){op, operands[0], operands[1], operands[2],
                                    ig_attr_float(node, "alpha"), ig_attr_float(node, "beta")});
}

static int compile_program(compiler *c, const ig_node *node) {
    ig_program inner;
    ig_get_program(node, &inner);
    int place[IG_MAX_INSTRUCTIONS] = {0};
    for (int i = 0; i < inner.count; i++) {
        ig_instruction instruction = inner.code[i];
        int *operands[] = {&instruction.a, &instruction.b, &instruction.c};
        for (int k = 0; k < ig_opcode_arity(instruction.op); k++)
            *operands[k] = place[*operands[k]];
        place[i] =
            instruction.op == IG_P_INPUT ? input(c, node, instruction.a) : emit(c, instruction);
    }
    return place[inner.count - 1];
}

static int compile_clip(compiler *c, const ig_node *node) {
    int x = input(c, node, 0);
    double low = -INFINITY, high = INFINITY;
    const ig_value *min = ig_input(node, 1), *max = ig_input(node, 2);
    if ((!min || ig_constant_scalar(min, &low)) && (!max || ig_constant_scalar(max, &high))) {
        c->failed |= isnan(low) || isnan(high);
        return activation(c, IG_P_CLIP, x, (float)low, (float)high);
    }
    c->failed |= (min && ig_rank_of(min) != 0) || (max && ig_rank_of(max) != 0);
    if (min) x = binary(c, IG_P_MAX, x, input(c, node, 1));
    return max ? binary(c, IG_P_MIN, x, input(c, node, 2)) : x;
}

static int compile_pow(compiler *c, const ig_node *node) {
    int x = input(c, node, 0);
    double exponent;
    if (!scalar_input(node, 1, &exponent)) return binary(c, IG_P_POW, x, input(c, node, 1));
    if (exponent == 2) return binary(c, IG_P_MUL, x, x);
    if (exponent == 3) return binary(c, IG_P_MUL, binary(c, IG_P_MUL, x, x), x);
    if (exponent == 0.5) return unary(c, IG_P_SQRT, x);
    if (exponent == -1) return unary(c, IG_P_RECIPROCAL, x);
    /* Rounding a large integer to float32 could turn it from odd to even. */
    c->failed |= !ig_is_float32(node->in[1]) && !(fabs(exponent) <= 0x1p24);
    return binary(c, IG_P_POW, x, constant(c, exponent));
}

static int compile_prelu(compiler *c, const ig_node *node) {
    int x = input(c, node, 0);
    double slope;
    if (scalar_input(node, 1, &slope)) return activation(c, IG_P_LEAKY_RELU, x, (float)slope, 0);
    return binary(c, IG_P_PRELU, x, input(c, node, 1));
}

static int differs(compiler *c, int a, int b) {
    return unary(c, IG_P_NOT, binary(c, IG_P_EQUAL, a, b));
}

static int compile_cast(compiler *c, const ig_node *node) {
    int x = input(c, node, 0);
    return ig_is_float32(node->out[0]) ? x : differs(c, x, constant(c, 0));
}

static int compile_greater(compiler *c, const ig_node *node) {
    int a = input(c, node, 0), b = input(c, node, 1);
    return binary(c, ig_is_op(node, "Greater") ? IG_P_LESS : IG_P_LESS_EQUAL, b, a);
}

static int compile_xor(compiler *c, const ig_node *node) {
    int a = input(c, node, 0), b = input(c, node, 1);
    return differs(c, a, b);
}

static int compile_is_nan(compiler *c, const ig_node *node) {
    int x = input(c, node, 0);
    return differs(c, x, x);
}

static int compile_gelu(compiler *c, const ig_node *node) {
    bool approximate = ig_attr_is(node, "approximate", "tanh");
    return unary(c, approximate ? IG_P_GELU_TANH : IG_P_GELU, input(c, node, 0));
}

static int compile_hard_swish(compiler *c, const ig_node *node) {
    return activation(c, IG_P_HARD_SWISH, input(c, node, 0), 1.0F / 6, 0.5F);
}

static int compile_mish(compiler *c, const ig_node *node) {
    int x = input(c, node, 0);
    return binary(c, IG_P_MUL, x, unary(c, IG_P_TANH, unary(c, IG_P_SOFTPLUS, x)));
}

static int compile_selu(compiler *c, const ig_node *node) {
    int elu = activation(c, IG_P_ELU, input(c, node, 0), ig_attr_float(node, "alpha"), 0);
    return binary(c, IG_P_MUL, elu, constant(c, ig_attr_float(node, "gamma")));
}

static int compile_softsign(compiler *c, const ig_node *node) {
    int x = input(c, node, 0), magnitude = unary(c, IG_P_ABS, x);
    return binary(c, IG_P_DIV, x, binary(c, IG_P_ADD, magnitude, constant(c, 1)));
}

static int compile_thresholded_relu(compiler *c, const ig_node *node) {
    int x = input(c, node, 0);
    int above = binary(c, IG_P_LESS, constant(c, ig_attr_float(node, "alpha")), x);
    return choose(c, above, x, constant(c, 0));
}

static const struct {
    const char *names;
    int (*compile)(compiler *c, const ig_node *node);
} composite[] = {
    {"ingot.Elementwise", compile_program},
    {"Clip", compile_clip},
    {"Pow", compile_pow},
    {"PRelu", compile_prelu},
    {"Cast", compile_cast},
    {"Greater GreaterOrEqual", compile_greater},
    {"Xor", compile_xor},
    {"IsNaN", compile_is_nan},
    {"Gelu", compile_gelu},
    {"HardSwish", compile_hard_swish},
    {"Mish", compile_mish},
    {"Selu", compile_selu},
    {"Softsign", compile_softsign},
    {"ThresholdedRelu", compile_thresholded_relu},
};

static int compile_node(compiler *c, const ig_node *node) {
    if (ig_is_elementwise(node) && (ig_is_float32(node->out[0]) || ig_gives_codes(node) ||
                                    ig_type_at(node->out[0])->dtype == IG_BOOL)) {
        for (size_t i = 0; i < IG_COUNT_OF(direct); i++)
            if (ig_is_any(node, direct[i].names)) return compile_direct(c, node, direct[i].op);
        for (size_t i = 0; i < IG_COUNT_OF(composite); i++)
            if (ig_is_any(node, composite[i].names)) return composite[i].compile(c, node);
    }
    c->failed = true;
    return 0;
}

bool ig_compile_group(const ig_group *group, ig_value *first, ig_compiled_group *compiled) {
    compiler c = {.group = group, .out = compiled};
    compiled->program.count = 0;
    compiled->operand_count = 0;
    if (first) read_operand(&c, first);
    for (int i = 0; i < group->count && !c.failed; i++)
        c.results[i] = compile_node(&c, group->nodes[i]);
    /* A cast emits nothing, so it cannot end a program whose last instruction is another's. */
    return !c.failed && c.results[group->count - 1] == compiled->program.count - 1;
}
