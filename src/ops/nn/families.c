/* The families of the layers of neural networks. */
#include "ops/registry.h"

extern const ig_op ig_attention_ops[];
extern const ig_op ig_box_ops[];
extern const ig_op ig_col2im_ops[];
extern const ig_op ig_conv_ops[];
extern const ig_op ig_deform_conv_ops[];
extern const ig_op ig_einsum_ops[];
extern const ig_op ig_grid_ops[];
extern const ig_op ig_matmul_ops[];
extern const ig_op ig_pool_ops[];
extern const ig_op ig_quantized_product_ops[];
extern const ig_op ig_recurrent_ops[];
extern const ig_op ig_resize_ops[];
extern const ig_op ig_roi_ops[];
extern const ig_op ig_rotary_ops[];
extern const ig_op ig_stateful_ops[];

const ig_op *const ig_nn_families[] = {
    ig_attention_ops,   ig_box_ops,
    ig_col2im_ops,      ig_conv_ops,
    ig_deform_conv_ops, ig_einsum_ops,
    ig_grid_ops,        ig_matmul_ops,
    ig_pool_ops,        ig_quantized_product_ops,
    ig_recurrent_ops,   ig_resize_ops,
    ig_roi_ops,         ig_rotary_ops,
    ig_stateful_ops,    NULL,
};
