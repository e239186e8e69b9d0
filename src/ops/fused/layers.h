/* What the shape rules and reference kernels of the fused layers share. */
#ifndef IG_OPS_FUSED_LAYERS_H
#define IG_OPS_FUSED_LAYERS_H

#include "graph/op.h"

/* Each also checks the epilogue. */
ig_status ig_fused_conv_shape(const ig_shape_call *s);
/* Refuses any other window. `x` stands for input 0. */
ig_status ig_pointwise_conv_shape(const ig_shape_call *s, const ig_fact *x);
ig_status ig_fused_matmul_shape(const ig_shape_call *s);

/* For a layer whose attributes another node holds under a prefix: copies those of `names` that the
 * node has, as the same entries of `new_names`. Returns how many there are. */
size_t ig_rename_attrs(const ig_node *node, const char *const *names, const char *const *new_names,
                       int count, ig_attr *to);

/* Where the layer puts the result that its epilogue reads, which is not yet rounded. */
ig_tensor *ig_layer_result(const ig_call *c);
void ig_run_epilogue(const ig_call *c, const ig_tensor *result);

#endif
