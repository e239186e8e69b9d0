/* Compares a result with what was expected. */
#ifndef IG_TOOLS_COMPARE_H
#define IG_TOOLS_COMPARE_H

#include "tools/common.h"

/* A float may be off by `relative` times the largest finite magnitude that its tensor is expected
 * to hold, plus `absolute`. NaN equals NaN. Every other type must match exactly. */
typedef struct ig_tolerance {
    double relative, absolute;
} ig_tolerance;

/* Fails with the first difference in kind, type, shape or value. Raises `*worst` to the largest
 * error seen, as a share of its tolerance. */
ig_status ig_compare_values(const ig_tensor *actual, const ig_tensor *expected,
                            ig_tolerance tolerance, double *worst);

#endif
