/* The rewrites that turn an imported graph into a fused one. */
#ifndef IG_PASSES_PASSES_H
#define IG_PASSES_PASSES_H

#include "passes/names.h"
#include "passes/policy.h"
#include "passes/quantize.h"

typedef struct ig_pass_options {
    bool for_device;         /* rewrite for a device's tactics, which also take float16 */
    ig_dtypes slow_types;    /* those that gain nothing there, and are used only on demand */
    const ig_policy *policy; /* the narrower types that float32 layers may use; NULL allows none */
    ig_names *names;         /* if set, learns which of the model's tensors each value holds */
    const ig_arena *mapped_by; /* if set, a weight's pages are given back once it is converted */
    /* The seconds that the back end's cheapest tactic is expected to take over a node, or INFINITY
     * if none fits. The 8-bit operators are written only where it is finite, and never if this is
     * NULL. */
    double (*layer_cost)(const void *context, const ig_node *node);
    const void *cost_context;
    double launch_seconds, byte_seconds; /* of a layer that only converts */
    ig_int8_layers int8; /* the float32 layers that may become INT8; sets their `taken` */
} ig_pass_options;

/* Infers, folds and fuses `g` and its subgraphs, leaving every value with its type. The graph's
 * inputs and outputs keep their order, names, types and layout. What a rewrite assumed is among
 * g->symbols->guards. Each rewrite is logged, as verbose, under its rule's name. */
ig_status ig_optimize(ig_graph *g, const ig_pass_options *options, const ig_logger *log);

#endif
