/* How far a tensor is from what it should be, and in what way. */
#ifndef IG_TOOLS_DIFFERENCE_H
#define IG_TOOLS_DIFFERENCE_H

#include <ingot/ingot.h>

#include "graph/graph.h"
#include "tools/common.h"

/* Of the finite elements; NaN if there are none. */
typedef struct ig_range {
    double low, high;
} ig_range;

typedef struct ig_difference {
    /* Of floats, the relative L2 error; of integers, the share that differ. It is infinite after an
     * overflow or a NaN, and for any other kind of value that differs at all. */
    double error;
    double largest; /* of one element's */
    ig_range found, expected;
    int64_t overflows, nans; /* where the expected element is neither */
    int64_t expected_nans;
    bool shrunken; /* the range is much less than the expected one */
    bool diverges;
    const char *remarks; /* all that is wrong besides the error, in words; or "" */
} ig_difference;

/* With the `port` of an output, floats are judged as the error budget judges them, so that small
 * values cannot hide among large ones. It may be NULL, and so may its `value` in the model. */
ig_difference ig_measure_difference(ig_arena *arena, const ig_port *port, const ig_value *value,
                                    const ig_tensor *found, const ig_tensor *expected,
                                    double tolerance);

#endif
