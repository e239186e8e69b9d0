/* Finding the places where a model counts on exact arithmetic. */
#include "passes/exact.h"

#include "graph/program.h"
#include "passes/match.h"

#include <math.h>

/* Dividing by a norm is a step too, at zero. */
#define STEP_FUNCTIONS                                                                             \
    "Floor Ceil Sign Equal Less LessOrEqual Greater GreaterOrEqual NonZero ReduceL2 "              \
    "LpNormalization"
#define PRODUCTS                                                                                   \
    "Conv ConvTranspose MatMul Gemm ingot.Conv ingot.ConvTranspose ingot.MatMul ingot.Attention "  \
    "ingot.QConv ingot.QMatMul ingot.RoundedAttention"

enum {
    MOST_FOLLOWED = 24,
    ROUND_DENOMINATOR = 256 /* a multiple of its inverse is a round number */
};

static bool program_has_step(const ig_node *node) {
    ig_program program;
    ig_get_program(node, &program);
    for (int i = 0; i < program.count; i++) {
        ig_opcode op = program.code[i].op;
        if (op == IG_P_FLOOR || op == IG_P_CEIL || op == IG_P_EQUAL || op == IG_P_LESS ||
            op == IG_P_LESS_EQUAL)
            return true;
    }
    return false;
}

static bool is_step_function(const ig_node *node) {
    if (ig_is_op(node, "Cast")) return !ig_is_float((ig_dtype)ig_attr_int(node, "to"));
    return ig_is_any(node, STEP_FUNCTIONS) || program_has_step(node);
}

static bool passes_errors_on(const ig_node *node) {
    return node && !(node->op->flags & IG_OP_READS_SHAPES) && !ig_is_any(node, PRODUCTS);
}

bool ig_feeds_step_function(const ig_node *node) {
    const ig_node *queue[MOST_FOLLOWED] = {node};
    for (int next = 0, count = 1; next < count; next++) {
        node = queue[next];
        if (is_step_function(node)) return true;
        for (int i = 0; i < node->out_count; i++)
            for (const ig_use *use = node->out[i] ? node->out[i]->uses : NULL; use; use = use->next)
                if (count < MOST_FOLLOWED && passes_errors_on(use->node))
                    queue[count++] = use->node;
    }
    return false;
}

static bool has_round_numbers(const ig_tensor *t) {
    for (int64_t i = 0, count = ig_count(t); i < count; i++) {
        double scaled = ig_get(t, i) * ROUND_DENOMINATOR;
        if (scaled != floor(scaled)) return false;
    }
    return true;
}

bool ig_is_exact_product(const ig_node *node) {
    return has_round_numbers(node->in[1]->fact.constant) || ig_feeds_step_function(node);
}
