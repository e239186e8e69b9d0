#include "ops/registry.h"

const ig_op *const ig_contrib_families[] = {NULL};
