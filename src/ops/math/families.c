#include "ops/registry.h"

const ig_op *const ig_math_families[] = {NULL};
