/* Expression programs: the one form of fused elementwise work, alone or as an epilogue.
 *
 * A program is a list of instructions over float32, each of which names earlier ones as its
 * operands; the last is the result. A bool is 0 or 1. NaN and infinity behave as in the ONNX
 * operators of the same names. */
#ifndef IG_GRAPH_PROGRAM_H
#define IG_GRAPH_PROGRAM_H

#include "graph/graph.h"

enum { IG_MAX_INSTRUCTIONS = 48, IG_MAX_OPERANDS = 8 };

/* The numbers are stored in plans. */
typedef enum ig_opcode {
    IG_P_INPUT, /* the program's input number `a` */
    IG_P_CONST, /* alpha */
    /* Of a: */
    IG_P_NEG,
    IG_P_ABS,
    IG_P_SQRT,
    IG_P_RECIPROCAL,
    IG_P_EXP,
    IG_P_LOG,
    IG_P_ERF,
    IG_P_TANH,
    IG_P_SIN,
    IG_P_COS,
    IG_P_FLOOR,
    IG_P_CEIL,
    IG_P_ROUND,
    IG_P_NOT,
    IG_P_RELU,
    IG_P_LEAKY_RELU, /* a < 0 ? alpha * a : a */
    IG_P_CLIP,       /* min(max(a, alpha), beta) */
    IG_P_SIGMOID,
    IG_P_HARD_SIGMOID, /* clip(alpha * a + beta, 0, 1) */
    IG_P_HARD_SWISH,   /* a * clip(alpha * a + beta, 0, 1) */
    IG_P_SWISH,        /* a * sigmoid(alpha * a) */
    IG_P_GELU,
    IG_P_GELU_TANH,
    IG_P_SOFTPLUS,
    IG_P_ELU,        /* a < 0 ? alpha * (exp(a) - 1) : a */
    IG_P_QUANTIZE,   /* clip(round(a / alpha) + beta, 0, 255), and 0 for NaN */
    IG_P_DEQUANTIZE, /* (a - beta) * alpha */
    /* Of a and b: */
    IG_P_ADD,
    IG_P_SUB,
    IG_P_MUL,
    IG_P_DIV,
    IG_P_POW,
    IG_P_MIN,
    IG_P_MAX,
    IG_P_PRELU,
    IG_P_EQUAL,
    IG_P_LESS,
    IG_P_LESS_EQUAL,
    IG_P_AND,
    IG_P_OR,
    /* Of a, b and c: */
    IG_P_WHERE, /* a ? b : c */
    IG_P_COUNT
} ig_opcode;

typedef struct ig_instruction {
    ig_opcode op;
    int a, b, c;
    float alpha, beta;
} ig_instruction;

/* An empty program, as an epilogue, changes nothing. */
typedef struct ig_program {
    int count;
    ig_instruction code[IG_MAX_INSTRUCTIONS];
} ig_program;

/* How many of a, b and c name instructions. */
int ig_opcode_arity(ig_opcode op);

/* Stores it as the node's "program" attribute. */
void ig_set_program(ig_node *node, const ig_program *program);
/* Refuses a malformed "program" attribute, or one that reads an input from `input_count` on. */
ig_status ig_check_program(const ig_node *node, int input_count);
/* The program of a node that has passed that check; empty if it has none. */
void ig_get_program(const ig_node *node, ig_program *program);
/* The result for one element, with each instruction's value rounded to float32. */
float ig_run_program(const ig_program *program, const float *inputs);

#endif
