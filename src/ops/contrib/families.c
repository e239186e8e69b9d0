/* The families of operators that other tools define. */
#include "ops/registry.h"

extern const ig_op ig_contrib_efficient_nms_ops[];
extern const ig_op ig_contrib_fusion_ops[];
extern const ig_op ig_contrib_gelu_ops[];
extern const ig_op ig_contrib_group_query_ops[];
extern const ig_op ig_contrib_nbits_ops[];
extern const ig_op ig_contrib_multi_head_ops[];
extern const ig_op ig_contrib_normalization_ops[];
extern const ig_op ig_contrib_projected_attention_ops[];
extern const ig_op ig_contrib_quantized_ops[];
extern const ig_op ig_contrib_rotary_ops[];

const ig_op *const ig_contrib_families[] = {
    ig_contrib_efficient_nms_ops,
    ig_contrib_fusion_ops,
    ig_contrib_gelu_ops,
    ig_contrib_group_query_ops,
    ig_contrib_nbits_ops,
    ig_contrib_multi_head_ops,
    ig_contrib_normalization_ops,
    ig_contrib_projected_attention_ops,
    ig_contrib_quantized_ops,
    ig_contrib_rotary_ops,
    NULL,
};
