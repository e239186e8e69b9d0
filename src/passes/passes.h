/* The rewrites that turn an imported graph into a fused one. */
#ifndef IG_PASSES_PASSES_H
#define IG_PASSES_PASSES_H

#include "graph/graph.h"

/* Infers, folds and fuses `g` and its subgraphs, leaving every value with its type. The graph's
 * inputs and outputs keep their order, names, types and layout. What a rewrite assumed is among
 * g->symbols->guards. Each rewrite is logged, as verbose, under its rule's name. */
ig_status ig_optimize(ig_graph *g, const ig_logger *log);

#endif
