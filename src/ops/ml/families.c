/* The families of operators in the ai.onnx.ml domain. */
#include "ops/registry.h"

extern const ig_op ig_feature_ops[];
extern const ig_op ig_tree_ops[];

const ig_op *const ig_ml_families[] = {ig_feature_ops, ig_tree_ops, NULL};
