#include "ops/registry.h"

const ig_op *const ig_fused_families[] = {NULL};
