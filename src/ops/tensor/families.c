#include "ops/registry.h"

const ig_op *const ig_tensor_families[] = {NULL};
