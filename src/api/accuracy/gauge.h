/* Measuring a float tensor's error against float32's, over a few samples. docs/precision.md says
 * what is measured. */
#ifndef IG_API_ACCURACY_GAUGE_H
#define IG_API_ACCURACY_GAUGE_H

#include "graph/graph.h"

typedef struct ig_gauge ig_gauge;

typedef struct ig_reading {
    double error;       /* INFINITY for an overflow, a NaN or another shape */
    const char *aspect; /* the worst, as it follows a tensor's name: " in its range", or "" */
} ig_reading;

/* Borrows the right value for each sample. `type` tells which axes are static, and the tensor's
 * `value` in the model, which may be NULL, which it had before a last reshape. */
ig_gauge *ig_new_gauge(ig_arena *arena, const ig_type *type, const ig_value *value,
                       const ig_tensor *const *wanted, size_t samples);
void ig_reset_gauge(ig_gauge *gauge);
void ig_feed_gauge(ig_gauge *gauge, size_t sample, const ig_tensor *found);
/* Once it has been fed each sample. */
ig_reading ig_read_gauge(const ig_gauge *gauge);

#endif
