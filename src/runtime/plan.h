/* A plan: a fused graph with its tactics looked up, ready to run. It is immutable. */
#ifndef IG_RUNTIME_PLAN_H
#define IG_RUNTIME_PLAN_H

#include "backend/backend.h"

typedef struct ig_plan ig_plan;

typedef struct ig_step {
    const ig_node *node;
    const ig_tactic *tactic; /* NULL is the reference kernel */
    ig_plan **bodies;        /* one for each subgraph */
    int body_count;
} ig_step;

struct ig_plan {
    const ig_graph *graph;
    const ig_node *guard; /* what the plan assumes of its inputs' shapes, or NULL */
    ig_step *steps;
    int step_count;
    /* By value id: the last step that needs it, which is step_count for an output. */
    int *last_use;
};

ig_status ig_make_plan(ig_arena *arena, const ig_graph *graph, const ig_backend *backend,
                       ig_plan **plan);

#endif
