/* What the cost models share. They count cycles of a recent card, and serve only to rank the
 * tactics of one layer. */
#ifndef IG_CUDA_TACTICS_COSTS_H
#define IG_CUDA_TACTICS_COSTS_H

#include "graph/graph.h"

enum {
    IG_LAUNCH_CYCLES = 3000,
    IG_MEMORY_LATENCY = 600,
    IG_CACHE_BYTES_PER_CYCLE = 40, /* from the second level to one multiprocessor */
    IG_MEMORY_BYTES_PER_CYCLE = 12 /* each multiprocessor's share */
};

/* The seconds of a launch that computes for `cycles`, and has to move the node's tensors. */
double ig_layer_seconds(const ig_node *node, double cycles, int units);

#endif
