#include "ops/registry.h"

const ig_op *const ig_nn_families[] = {NULL};
