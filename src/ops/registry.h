/* The table of all operators. */
#ifndef IG_OPS_REGISTRY_H
#define IG_OPS_REGISTRY_H

#include "graph/op.h"

/* A family is one file's rows, ended by {0}. Each folder lists its families, ended by NULL, in its
 * families.c. */
extern const ig_op *const ig_math_families[];
extern const ig_op *const ig_tensor_families[];
extern const ig_op *const ig_nn_families[];
extern const ig_op *const ig_ml_families[];
extern const ig_op *const ig_contrib_families[];
extern const ig_op *const ig_fused_families[];

/* NULL if there is no such operator. */
const ig_op *ig_find_op(const char *domain, const char *name);
/* Every operator in turn, then NULL. */
const ig_op *ig_op_at(size_t index);

static inline const ig_op *ig_onnx_op(const char *name) {
    return ig_find_op(IG_ONNX_DOMAIN, name);
}

static inline const ig_op *ig_fused_op(const char *name) {
    return ig_find_op(IG_INGOT_DOMAIN, name);
}

#endif
