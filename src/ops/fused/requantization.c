/* Taking apart the programs that read and write codes. */
#include "ops/fused/quantized.h"

#include <math.h>
#include <string.h>

int ig_quantize(float value, ig_coding coding) {
    float code = rintf(value / coding.scale) + (float)coding.zero_point;
    return (int)fminf(fmaxf(code, 0), UINT8_MAX);
}

bool ig_gives_codes(const ig_node *node) {
    ig_program program;
    ig_get_program(node, &program);
    return program.count && program.code[program.count - 1].op == IG_P_QUANTIZE;
}

void ig_tabulate_program(const ig_program *program, float results[IG_CODES]) {
    for (int code = 0; code < IG_CODES; code++)
        results[code] = ig_run_program(program, (float[IG_MAX_OPERANDS]){(float)code});
}

/* A rounding, with the clamp before it and the table after it. */
typedef struct stage {
    int source; /* the instruction ahead of the clamp */
    ig_coding coding;
    int lowest, highest;
    bool has_table;
} stage;

static bool read_coding(const ig_instruction *step, ig_coding *coding) {
    if (!isnormal(step->alpha)) return false;
    if (!(step->alpha > 0 && step->beta >= 0 && step->beta <= UINT8_MAX)) return false;
    *coding = (ig_coding){step->alpha, (int)step->beta};
    return (float)coding->zero_point == step->beta;
}

/* Whether every path from an input to instruction `end` passes through instruction `cut`. */
static bool is_function_of(const ig_program *program, int end, int cut) {
    bool bypasses[IG_MAX_INSTRUCTIONS] = {0};
    for (int i = 0; i <= end; i++) {
        const ig_instruction *step = &program->code[i];
        const int operands[] = {step->a, step->b, step->c};
        bypasses[i] = step->op == IG_P_INPUT;
        for (int k = 0; i != cut && k < ig_opcode_arity(step->op); k++)
            bypasses[i] |= bypasses[operands[k]];
    }
    return !bypasses[end];
}

static void tabulate_between(const ig_program *program, int cut, int end, uint8_t *table) {
    ig_program part = *program;
    part.count = end + 1;
    part.code[cut] = (ig_instruction){.op = IG_P_INPUT};
    float results[IG_CODES];
    ig_tabulate_program(&part, results);
    for (int code = 0; code < IG_CODES; code++) table[code] = (uint8_t)results[code];
}

/* Reads the longest stage that gives the codes of instruction `end`. */
static bool read_stage(const ig_program *program, int end, stage *s, uint8_t *table) {
    const ig_instruction *code = program->code;
    if (code[end].op != IG_P_QUANTIZE) return false;
    int cut = 0;
    while (code[cut].op != IG_P_QUANTIZE || !is_function_of(program, end, cut)) cut++;
    *s = (stage){.source = code[cut].a, .highest = UINT8_MAX, .has_table = cut != end};
    if (!read_coding(&code[cut], &s->coding)) return false;
    if (s->has_table) tabulate_between(program, cut, end, table);
    const ig_instruction *clamp = &code[s->source];
    if (clamp->op != IG_P_RELU && clamp->op != IG_P_CLIP) return true;
    s->source = clamp->a;
    s->highest = clamp->op == IG_P_CLIP ? ig_quantize(clamp->beta, s->coding) : UINT8_MAX;
    int lowest = ig_quantize(clamp->op == IG_P_CLIP ? clamp->alpha : 0, s->coding);
    s->lowest = (int)ig_min(lowest, s->highest);
    return true;
}

static bool read_addend(const ig_node *node, const ig_program *program, int at,
                        ig_coded_addend *addend) {
    const ig_instruction *step = &program->code[at];
    if (step->op != IG_P_DEQUANTIZE) return false;
    const ig_instruction *codes = &program->code[step->a];
    if (codes->op != IG_P_INPUT || codes->a == 0) return false;
    int input = IG_FIRST_EXTRA + codes->a - 1;
    const ig_type *type = &node->in[input]->fact.type, *output = &node->out[0]->fact.type;
    /* An extra that is not a vector has the output's shape. */
    bool is_vector = true, output_is_vector = true;
    for (int i = 0; i < type->rank - 1; i++) is_vector &= ig_dim_is(type->dim[i], 1);
    for (int i = 0; i < output->rank - 1; i++) output_is_vector &= ig_dim_is(output->dim[i], 1);
    if (type->dtype != IG_UINT8 || (is_vector && !output_is_vector)) return false;
    if (!read_coding(step, &addend->coding)) return false;
    addend->input = input;
    return true;
}

/* If instruction `at` adds a coded extra, returns its other operand, and otherwise `at`. */
static int without_addend(const ig_node *node, const ig_program *program, int at,
                          ig_coded_addend *addend) {
    const ig_instruction *sum = &program->code[at];
    *addend = (ig_coded_addend){0};
    if (sum->op != IG_P_ADD) return at;
    if (read_addend(node, program, sum->b, addend)) return sum->a;
    return read_addend(node, program, sum->a, addend) ? sum->b : at;
}

static void make_last_stage(ig_requantization *steps, const stage *s) {
    steps->late_addend = steps->addend;
    steps->last = s->coding;
    steps->last_lowest = s->lowest;
    steps->last_highest = s->highest;
    steps->has_last_table = s->has_table;
    memcpy(steps->last_table, steps->table, sizeof steps->table);
}

bool ig_get_requantization(const ig_node *node, ig_requantization *steps) {
    ig_program program;
    ig_get_program(node, &program);
    *steps = (ig_requantization){0};
    stage s;
    if (!program.count || !read_stage(&program, program.count - 1, &s, steps->table)) return false;
    const ig_instruction *rest =
        &program.code[without_addend(node, &program, s.source, &steps->addend)];
    if (steps->addend.input && rest->op == IG_P_DEQUANTIZE) {
        make_last_stage(steps, &s);
        if (!read_coding(rest, &steps->middle)) return false;
        if (!read_stage(&program, rest->a, &s, steps->table)) return false;
        rest = &program.code[without_addend(node, &program, s.source, &steps->addend)];
    }
    steps->first = s.coding;
    steps->lowest = s.lowest;
    steps->highest = s.highest;
    steps->has_table = s.has_table;
    return rest->op == IG_P_INPUT && rest->a == 0;
}
