/* Expression programs on vectors: one instruction in registers, or a whole program over a block. */
#ifndef IG_CPU_KERNELS_EVALUATE_H
#define IG_CPU_KERNELS_EVALUATE_H

#include "cpu/kernels/vec_math.h"
#include "graph/program.h"

/* The activations among the opcodes; any other leaves `a` as it is. Keep `op` a constant. */
IG_INLINE ig_vec ig_activate(const ig_opcode op, ig_vec a, float alpha, float beta) {
    switch (op) {
    case IG_P_RELU: return ig_vmax(ig_zero(), a);
    case IG_P_LEAKY_RELU: return ig_select(a < 0, a * alpha, a);
    case IG_P_CLIP: return ig_clamp_to(a, alpha, beta);
    case IG_P_SIGMOID: return ig_vsigmoid(a);
    case IG_P_TANH: return ig_vtanh(a);
    case IG_P_HARD_SIGMOID: return ig_clamp_to(a * alpha + beta, 0, 1);
    case IG_P_HARD_SWISH: return a * ig_clamp_to(a * alpha + beta, 0, 1);
    case IG_P_SWISH: return ig_vswish(a, alpha);
    case IG_P_GELU: return ig_vgelu(a);
    case IG_P_GELU_TANH: return ig_vgelu_tanh(a);
    default: return a;
    }
}

#define IG_ACTIVATIONS(X)                                                                          \
    X(IG_P_RELU)                                                                                   \
    X(IG_P_LEAKY_RELU)                                                                             \
    X(IG_P_CLIP)                                                                                   \
    X(IG_P_SIGMOID)                                                                                \
    X(IG_P_TANH)                                                                                   \
    X(IG_P_HARD_SIGMOID)                                                                           \
    X(IG_P_HARD_SWISH)                                                                             \
    X(IG_P_SWISH)                                                                                  \
    X(IG_P_GELU)                                                                                   \
    X(IG_P_GELU_TANH)

/* A block of rows and columns. Strides count elements, and are 0 where it is broadcast. */
typedef struct ig_operand {
    void *data;
    int64_t row_stride, column_stride;
    ig_dtype dtype; /* float32, bool, uint8 or int8 */
} ig_operand;

/* Runs a program that is not empty. The result is float32, bool or, after IG_P_QUANTIZE, uint8,
 * and may be one of the inputs. */
#define ig_evaluate IG_ISA(ig_evaluate)
void ig_evaluate(const ig_program *program, const ig_operand *inputs, const ig_operand *result,
                 int64_t rows, int64_t columns);

#endif
