/* What the shape rules and reference kernels of the fused layers share. */
#ifndef IG_OPS_FUSED_LAYERS_H
#define IG_OPS_FUSED_LAYERS_H

#include "graph/op.h"

/* Each also checks the epilogue. */
ig_status ig_fused_conv_shape(const ig_shape_call *s);
/* Refuses any other window. `x` stands for input 0. */
ig_status ig_pointwise_conv_shape(const ig_shape_call *s, const ig_fact *x);
ig_status ig_fused_matmul_shape(const ig_shape_call *s);

/* Where the layer puts the result that its epilogue reads, which is not yet rounded. */
ig_tensor *ig_layer_result(const ig_call *c);
void ig_run_epilogue(const ig_call *c, const ig_tensor *result);

#endif
