/* The rewrites that turn an imported graph into a fused one. */
#ifndef IG_PASSES_PASSES_H
#define IG_PASSES_PASSES_H

#include "graph/graph.h"

typedef struct ig_pass_options {
    bool for_device; /* rewrite for a device's tactics, which also take float16 */
    bool fp16;       /* with for_device: store float32 tensors as float16 where that is safe */
    const ig_arena *mapped_by; /* if set, a weight's pages are given back once it is converted */
} ig_pass_options;

/* Infers, folds and fuses `g` and its subgraphs, leaving every value with its type. The graph's
 * inputs and outputs keep their order, names, types and layout. What a rewrite assumed is among
 * g->symbols->guards. Each rewrite is logged, as verbose, under its rule's name. */
ig_status ig_optimize(ig_graph *g, const ig_pass_options *options, const ig_logger *log);

#endif
