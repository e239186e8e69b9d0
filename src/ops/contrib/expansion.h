/* Writing an operator out as others. New nodes go ahead of the `node` that is being expanded. */
#ifndef IG_OPS_CONTRIB_EXPANSION_H
#define IG_OPS_CONTRIB_EXPANSION_H

#include "ops/registry.h"

/* The one output of a new node of ONNX's domain. Inputs that are left out may be NULL. */
ig_value *ig_insert_op(ig_node *node, const char *name, ig_value *const *inputs, int count);
#define IG_INSERT(node, name, ...) ig_insert_op(node, name, IG_VALUES(__VA_ARGS__))

ig_value *ig_insert_cast(ig_node *node, ig_value *x, ig_dtype to);
ig_value *ig_insert_transpose(ig_node *node, ig_value *x, const int64_t *perm, int rank);

/* Moves the readers of the node's first output to `result`, and succeeds. */
ig_status ig_finish_expansion(ig_node *node, ig_value *result);

#endif
