/* Writing an operator out as others. New nodes go ahead of the `node` that is being expanded. */
#ifndef IG_OPS_CONTRIB_EXPANSION_H
#define IG_OPS_CONTRIB_EXPANSION_H

#include "ops/registry.h"

/* The one output of a new node of ONNX's domain. Inputs that are left out may be NULL. */
ig_value *ig_insert_op(ig_node *node, const char *name, ig_value *const *inputs, int count);
#define IG_INSERT(node, name, ...) ig_insert_op(node, name, IG_VALUES(__VA_ARGS__))

ig_value *ig_insert_cast(ig_node *node, ig_value *x, ig_dtype to);
ig_value *ig_insert_transpose(ig_node *node, ig_value *x, const int64_t *perm, int rank);
/* A scalar of the element type of `like`. */
ig_value *ig_insert_scalar_like(ig_node *node, double value, ig_value *like);

/* Whether anything reads this output of the node. */
bool ig_output_is_read(const ig_node *node, int index);
/* Moves the readers of an output, if the node has it, to `result`. */
void ig_replace_output(ig_node *node, int index, ig_value *result);
/* Moves the readers of the node's first output to `result`, and succeeds. */
ig_status ig_finish_expansion(ig_node *node, ig_value *result);

#endif
