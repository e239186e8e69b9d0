/* Storing, checking and evaluating expression programs. */
#include "graph/program.h"

#include "graph/functions.h"

#include <string.h>

/* The attribute is a list of integers with these fields for each instruction. The two floats are
 * stored as their bits. */
enum { FIELD_OP, FIELD_A, FIELD_B, FIELD_C, FIELD_ALPHA, FIELD_BETA, FIELD_COUNT };

int ig_opcode_arity(ig_opcode op) {
    if (op < IG_P_NEG) return 0;
    if (op < IG_P_ADD) return 1;
    return op < IG_P_WHERE ? 2 : 3;
}

static int64_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(int64_t field) {
    uint32_t bits = (uint32_t)field;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void ig_set_program(ig_node *node, const ig_program *program) {
    int64_t words[IG_MAX_INSTRUCTIONS * FIELD_COUNT];
    for (int i = 0; i < program->count; i++) {
        const ig_instruction *step = &program->code[i];
        int64_t *fields = &words[i * FIELD_COUNT];
        fields[FIELD_OP] = step->op;
        fields[FIELD_A] = step->a;
        fields[FIELD_B] = step->b;
        fields[FIELD_C] = step->c;
        fields[FIELD_ALPHA] = bits_of(step->alpha);
        fields[FIELD_BETA] = bits_of(step->beta);
    }
    ig_set_ints(node, "program", words, (size_t)program->count * FIELD_COUNT);
}

static ig_status check_instruction(const int64_t *fields, int position, int input_count) {
    long long op = fields[FIELD_OP], input = fields[FIELD_A];
    if (op < 0 || op >= IG_P_COUNT) return ig_fail(IG_BAD_MODEL, "opcode %lld is unknown", op);
    if (op == IG_P_INPUT && (input < 0 || input >= input_count || input >= IG_MAX_OPERANDS))
        return ig_fail(IG_BAD_MODEL, "reads input %lld, expected one below %d", input,
                       (int)ig_min(input_count, IG_MAX_OPERANDS));
    for (int i = 0; i < ig_opcode_arity((ig_opcode)op); i++) {
        long long operand = fields[FIELD_A + i];
        if (operand < 0 || operand >= position)
            return ig_fail(IG_BAD_MODEL, "reads instruction %lld, expected an earlier one",
                           operand);
    }
    return IG_OK;
}

ig_status ig_check_program(const ig_node *node, int input_count) {
    ig_ints words = ig_attr_ints(node, "program");
    if (words.count % FIELD_COUNT || words.count / FIELD_COUNT > IG_MAX_INSTRUCTIONS)
        return ig_fail(IG_BAD_MODEL,
                       "program has %zu fields, expected %d for each of up to %d instructions",
                       words.count, FIELD_COUNT, IG_MAX_INSTRUCTIONS);
    for (int i = 0; i < (int)(words.count / FIELD_COUNT); i++) {
        ig_status status = check_instruction(&words.items[i * FIELD_COUNT], i, input_count);
        if (status) return ig_where(status, "program instruction %d", i);
    }
    return IG_OK;
}

void ig_get_program(const ig_node *node, ig_program *program) {
    ig_ints words = ig_attr_ints(node, "program");
    program->count = (int)(words.count / FIELD_COUNT);
    for (int i = 0; i < program->count; i++) {
        const int64_t *fields = &words.items[i * FIELD_COUNT];
        ig_opcode op = (ig_opcode)fields[FIELD_OP];
        int arity = ig_opcode_arity(op);
        /* Fields that the opcode does not use were not checked, so they read as 0. */
        program->code[i] = (ig_instruction){
            .op = op,
            .a = op == IG_P_CONST ? 0 : (int)fields[FIELD_A],
            .b = arity >= 2 ? (int)fields[FIELD_B] : 0,
            .c = arity >= 3 ? (int)fields[FIELD_C] : 0,
            .alpha = float_of(fields[FIELD_ALPHA]),
            .beta = float_of(fields[FIELD_BETA]),
        };
    }
}

static double apply_unary(const ig_instruction *step, double a) {
    double alpha = step->alpha, beta = step->beta;
    switch (step->op) {
    case IG_P_NEG: return -a;
    case IG_P_ABS: return fabs(a);
    case IG_P_SQRT: return sqrt(a);
    case IG_P_RECIPROCAL: return 1 / a;
    case IG_P_EXP: return exp(a);
    case IG_P_LOG: return log(a);
    case IG_P_ERF: return erf(a);
    case IG_P_TANH: return tanh(a);
    case IG_P_SIN: return sin(a);
    case IG_P_COS: return cos(a);
    case IG_P_FLOOR: return floor(a);
    case IG_P_CEIL: return ceil(a);
    case IG_P_ROUND: return rint(a);
    case IG_P_NOT: return a == 0;
    case IG_P_RELU: return a < 0 ? 0 : a;
    case IG_P_LEAKY_RELU: return a < 0 ? alpha * a : a;
    case IG_P_CLIP: return ig_real_clip(a, alpha, beta);
    case IG_P_SIGMOID: return ig_real_sigmoid(a);
    case IG_P_HARD_SIGMOID: return ig_real_clip(alpha * a + beta, 0, 1);
    case IG_P_HARD_SWISH: return a * ig_real_clip(alpha * a + beta, 0, 1);
    case IG_P_SWISH: return a * ig_real_sigmoid(alpha * a);
    case IG_P_GELU: return ig_real_gelu(a);
    case IG_P_GELU_TANH: return ig_real_gelu_tanh(a);
    case IG_P_SOFTPLUS: return ig_real_softplus(a);
    case IG_P_QUANTIZE: return fmin(fmax(rint((float)(a / alpha)) + beta, 0), UINT8_MAX);
    case IG_P_DEQUANTIZE: return (a - beta) * alpha;
    default: return ig_real_elu(a, alpha);
    }
}

static double apply_binary(ig_opcode op, double a, double b) {
    switch (op) {
    case IG_P_ADD: return a + b;
    case IG_P_SUB: return a - b;
    case IG_P_MUL: return a * b;
    case IG_P_DIV: return a / b;
    case IG_P_POW: return pow(a, b);
    case IG_P_MIN: return ig_real_min(a, b);
    case IG_P_MAX: return ig_real_max(a, b);
    case IG_P_PRELU: return a < 0 ? a * b : a;
    case IG_P_EQUAL: return a == b;
    case IG_P_LESS: return a < b;
    case IG_P_LESS_EQUAL: return a <= b;
    case IG_P_AND: return a != 0 && b != 0;
    default: return a != 0 || b != 0;
    }
}

static float evaluate(const ig_instruction *step, const float *inputs, const float *values) {
    switch (ig_opcode_arity(step->op)) {
    case 0: return step->op == IG_P_INPUT ? inputs[step->a] : step->alpha;
    case 1: return (float)apply_unary(step, values[step->a]);
    case 2: return (float)apply_binary(step->op, values[step->a], values[step->b]);
    default: return values[step->a] != 0 ? values[step->b] : values[step->c];
    }
}

float ig_run_program(const ig_program *program, const float *inputs) {
    if (program->count <= 0) return inputs[0];
    float values[IG_MAX_INSTRUCTIONS];
    for (int i = 0; i < program->count; i++)
        values[i] = evaluate(&program->code[i], inputs, values);
    return values[program->count - 1];
}
