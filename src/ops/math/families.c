/* The families of arithmetic operators. */
#include "ops/registry.h"

extern const ig_op ig_activation_ops[];
extern const ig_op ig_binary_ops[];
extern const ig_op ig_cast_ops[];
extern const ig_op ig_cumulative_ops[];
extern const ig_op ig_determinant_ops[];
extern const ig_op ig_gguf_ops[];
extern const ig_op ig_normalization_ops[];
extern const ig_op ig_pack_ops[];
extern const ig_op ig_quantize_ops[];
extern const ig_op ig_random_ops[];
extern const ig_op ig_ranking_ops[];
extern const ig_op ig_reduce_ops[];
extern const ig_op ig_signal_ops[];
extern const ig_op ig_softmax_ops[];
extern const ig_op ig_unary_ops[];
extern const ig_op ig_where_ops[];

const ig_op *const ig_math_families[] = {
    ig_activation_ops,
    ig_binary_ops,
    ig_cast_ops,
    ig_cumulative_ops,
    ig_determinant_ops,
    ig_gguf_ops,
    ig_normalization_ops,
    ig_pack_ops,
    ig_quantize_ops,
    ig_random_ops,
    ig_ranking_ops,
    ig_reduce_ops,
    ig_signal_ops,
    ig_softmax_ops,
    ig_unary_ops,
    ig_where_ops,
    NULL,
};
