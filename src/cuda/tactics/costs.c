/* The part of a cost that every layer has: its launch, and its traffic with memory. */
#include "cuda/tactics/costs.h"

#include <math.h>

#include "backend/estimate.h"

#define CYCLE_SECONDS (1 / 1.5e9)

static double estimated_bytes(const ig_value *value) {
    ig_tensor shape = ig_estimated_shape(value);
    return (double)ig_tensor_bytes(&shape);
}

double ig_layer_seconds(const ig_node *node, double cycles, int units) {
    double bytes = estimated_bytes(node->out[0]);
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i]) bytes += estimated_bytes(node->in[i]);
    double moving = bytes / IG_MEMORY_BYTES_PER_CYCLE / units;
    /* The two overlap, but never perfectly. */
    return (IG_LAUNCH_CYCLES + hypot(cycles, moving)) * CYCLE_SECONDS;
}
