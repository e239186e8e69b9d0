/* The shapes at which tactics estimate their costs. */
#ifndef IG_BACKEND_ESTIMATE_H
#define IG_BACKEND_ESTIMATE_H

#include "graph/graph.h"

/* With each dimension as ig_dim_estimate has it, but never empty or too large to count. */
ig_tensor ig_estimated_shape(const ig_value *value);

#endif
