/* The families of operators that other tools define. */
#include "ops/registry.h"

extern const ig_op ig_contrib_gelu_ops[];
extern const ig_op ig_contrib_quantized_ops[];

const ig_op *const ig_contrib_families[] = {
    ig_contrib_gelu_ops,
    ig_contrib_quantized_ops,
    NULL,
};
