/* Counts for the `arithmetic` of an operator's row. A multiply-add is two operations, and a
 * convolution counts as direct, whatever its tactic saves. */
#ifndef IG_OPS_ARITHMETIC_H
#define IG_OPS_ARITHMETIC_H

#include "graph/op.h"

/* Of applying weights in ONNX's layout, [channels of `side`, ...], to give each element of `side`:
 * a convolution's output, or a transposed one's input. */
double ig_filter_operations(const ig_tensor *side, const ig_tensor *weights);

/* For rows whose weights are input 1. */
double ig_conv_arithmetic(const ig_call *c);
double ig_conv_transpose_arithmetic(const ig_call *c);
/* For rows whose input 0 is the left matrix, and whose output has its rows. */
double ig_matmul_arithmetic(const ig_call *c);
double ig_gemm_arithmetic(const ig_call *c);
/* For rows that start with X, W and R. */
double ig_recurrent_arithmetic(const ig_call *c);

#endif
