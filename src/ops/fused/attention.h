/* Where the heads of the fused Attention's operands lie. */
#ifndef IG_OPS_FUSED_ATTENTION_H
#define IG_OPS_FUSED_ATTENTION_H

#include "ops/nn/attention_core.h"

/* Far below any score, and above -1e30 however that has been rounded. */
#define IG_REPLACING_MASK (-1e29F)

/* Of input 0, 1 or 2, which has passed the shape rule. The steps are those of a dense tensor. */
ig_heads ig_attention_operand(const ig_node *node, int input, const ig_tensor *tensor);

#endif
