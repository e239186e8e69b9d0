/* The families of the layers of neural networks. */
#include "ops/registry.h"

extern const ig_op ig_conv_ops[];
extern const ig_op ig_matmul_ops[];
extern const ig_op ig_pool_ops[];
extern const ig_op ig_recurrent_ops[];
extern const ig_op ig_resize_ops[];

const ig_op *const ig_nn_families[] = {
    ig_conv_ops, ig_matmul_ops, ig_pool_ops, ig_recurrent_ops, ig_resize_ops, NULL,
};
