/* The families of the ingot domain. */
#include "ops/registry.h"

extern const ig_op ig_fused_attention_ops[];
extern const ig_op ig_chain_ops[];
extern const ig_op ig_channels_last_ops[];
extern const ig_op ig_conv_pair_ops[];
extern const ig_op ig_scaled_conv_ops[];
extern const ig_op ig_separable_conv_ops[];
extern const ig_op ig_copy_ops[];
extern const ig_op ig_dims_ops[];
extern const ig_op ig_fused_elementwise_ops[];
extern const ig_op ig_guard_ops[];
extern const ig_op ig_fused_layer_ops[];
extern const ig_op ig_fused_resize_ops[];
extern const ig_op ig_quantized_layer_ops[];

const ig_op *const ig_fused_families[] = {
    ig_fused_attention_ops,
    ig_chain_ops,
    ig_channels_last_ops,
    ig_conv_pair_ops,
    ig_scaled_conv_ops,
    ig_separable_conv_ops,
    ig_copy_ops,
    ig_dims_ops,
    ig_fused_elementwise_ops,
    ig_guard_ops,
    ig_fused_layer_ops,
    ig_fused_resize_ops,
    ig_quantized_layer_ops,
    NULL,
};
