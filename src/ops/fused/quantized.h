/* The 8-bit operators of the `ingot` domain, and how fused layers stay in 8 bits between them.
 *
 * A quantized activation is always uint8, with one scale and zero point: a model's int8 codes are
 * moved up by 128. Both are constants, which its readers and its writer each hold.
 *
 * QConv(X, W, B?, extras...) {Conv's attributes, coding, program}
 * QMatMul(A, B, bias?, extras...) {transB, coding, program}
 *     As ingot.Conv (channels last; any group) and ingot.MatMul. Input 1 is a constant int8
 *     tensor, which for QMatMul has rank 2, and the bias is a float32 constant. The layer's result
 *     in output channel c is
 *         sum((x - x_zero_point) * (w - w_zero_points[c])) * (x_scale * w_scales[c]) + bias[c]
 *     where the sum is exact and fits in an int32, and padding adds nothing. Weights may be -128.
 *     The coding is these attributes, which ig_get_layer_coding reads:
 *         w_scales        a positive float for each output channel
 *         w_zero_points   an int8 for each; absent if all are 0, as they nearly always are
 *         x_scale, x_zero_point
 *         dynamic         an ig_dynamic. Unless it is IG_STATIC, input 0 is float32 and the layer
 *                         quantizes it itself, with ig_coding_of_range of its least and greatest
 *                         element, in place of x_scale and x_zero_point.
 *     The epilogue is as in fused.h, but an extra may be uint8 as well as float32. The output is
 *     uint8 if the program ends in IG_P_QUANTIZE, and otherwise float32.
 *
 * Every rounding is an instruction of a program (graph/program.h), which sees a uint8 operand as
 * its codes, 0 to 255. IG_P_DEQUANTIZE turns a code into its value, and IG_P_QUANTIZE a value into
 * a code. So where a file rounds between a convolution and its Add, the epilogue is
 *     Quantize(Dequantize(Quantize(result)) + Dequantize(extra))
 * and ig_get_requantization takes the usual epilogues apart, so that they need no interpreter.
 * A tactic may fold scales together and multiply by reciprocals: a value within rounding error of
 * a tie may fall either way, and what follows it in the program moves with it.
 *
 * RoundedAttention(Q, K, V, mask?) {heads, program}
 *     ingot.Attention in float32, for a file that rounds the scores or the weights. The program has
 *     two parts. The first turns a product of Q and K, input 0, and the float32 or bool mask, input
 *     1, into a score. The second starts by reading IG_SOFTMAX_INPUT, the softmax of those scores,
 *     and turns that alone into a weight. With no program, neither changes anything.
 *
 * Between those layers:
 *  - ingot.Elementwise takes uint8 operands, and with `to` uint8 its program ends in IG_P_QUANTIZE.
 *    That is also how a tensor is quantized, dequantized or given another scale. One with a single
 *    uint8 operand is a table: see ig_tabulate_program.
 *  - ingot.MaxPool, Resize (nearest), Concat, Split, Slice, Gather, Transpose and the other
 *    operators that only move or pick elements run on the codes.
 *  - Averages and everything else are float32, which the layer before them then writes. */
#ifndef IG_OPS_FUSED_QUANTIZED_H
#define IG_OPS_FUSED_QUANTIZED_H

#include "graph/program.h"
#include "ops/fused/fused.h"

enum { IG_CODES = 256 };

/* value = (code - zero_point) * scale. The scale is positive and finite. */
typedef struct ig_coding {
    float scale;
    int zero_point;
} ig_coding;

/* As IG_P_QUANTIZE does. */
int ig_quantize(float value, ig_coding coding);
/* DynamicQuantizeLinear's choice for values from `low` to `high`. */
ig_coding ig_coding_of_range(float low, float high);

typedef enum ig_dynamic {
    IG_STATIC,
    IG_DYNAMIC_TENSOR, /* one coding for the whole input, as DynamicQuantizeLinear gives */
    IG_DYNAMIC_ROWS    /* QMatMul only: one for each row of A */
} ig_dynamic;

typedef struct ig_layer_coding {
    ig_dynamic dynamic;
    ig_coding x;                  /* if it is IG_STATIC */
    const float *w_scales;        /* one for each output channel; borrowed from the node */
    const int64_t *w_zero_points; /* likewise, or NULL if all are 0 */
} ig_layer_coding;

/* Whether it is a QConv or a QMatMul. `node` may be NULL. */
bool ig_is_quantized_layer(const ig_node *node);
ig_layer_coding ig_get_layer_coding(const ig_node *node);

/* Whether the node's program ends in IG_P_QUANTIZE. */
bool ig_gives_codes(const ig_node *node);

/* A uint8 extra of the output's shape, and what its codes stand for. */
typedef struct ig_coded_addend {
    int input; /* of the node, or 0 if there is none */
    ig_coding coding;
} ig_coded_addend;

/* The usual epilogues that end in codes, as these steps:
 *     v = result + addend                      if there is one
 *     code = Quantize(v, first), clamped from `lowest` to `highest` (a Relu or Clip)
 *     code = table[code]                       if has_table (a SiLU, or another scale)
 *     if there is a late addend:
 *         code = Quantize(Dequantize(code, middle) + late_addend, last), clamped likewise
 *         code = last_table[code]              if has_last_table */
typedef struct ig_requantization {
    ig_coded_addend addend, late_addend;
    ig_coding first, middle, last;
    int lowest, highest, last_lowest, last_highest;
    bool has_table, has_last_table;
    uint8_t table[IG_CODES], last_table[IG_CODES];
} ig_requantization;

/* False if the layer's epilogue has another form, such as any with a float32 output. */
bool ig_get_requantization(const ig_node *node, ig_requantization *steps);

/* The result for each code of a program whose only input is uint8. */
void ig_tabulate_program(const ig_program *program, float results[IG_CODES]);

enum { IG_SOFTMAX_INPUT = 2 };

/* The two parts of a RoundedAttention's program, each of which reads its own value as input 0. */
typedef struct ig_attention_programs {
    ig_program scores, weights;
} ig_attention_programs;

/* False if they are too long together. */
bool ig_set_attention_programs(ig_node *node, const ig_attention_programs *programs);
/* False if the node's program, which has passed ig_check_program, is not two such parts. */
bool ig_get_attention_programs(const ig_node *node, ig_attention_programs *programs);

#endif
