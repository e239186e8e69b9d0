/* A plan: a fused graph with its tactics looked up, ready to run. It is immutable. */
#ifndef IG_RUNTIME_PLAN_H
#define IG_RUNTIME_PLAN_H

#include "backend/backend.h"

typedef struct ig_plan ig_plan;

/* What a node of a device's plan has for a tactic if the host works it out, being about sizes. */
#define IG_SHAPE_TACTIC "shape"

typedef enum ig_step_kind {
    IG_HOST_STEP,
    IG_DEVICE_STEP, /* a tactic, or a view */
    IG_UPLOAD_STEP,
    IG_DOWNLOAD_STEP
} ig_step_kind;

typedef struct ig_step {
    const ig_node *node;
    ig_step_kind kind;
    const ig_tactic *tactic; /* NULL is the reference kernel */
    void *packed;            /* the node's, where the tactic reads them */
    const void *code;
    ig_plan **bodies; /* one for each subgraph */
    int body_count;
} ig_step;

struct ig_plan {
    const ig_graph *graph;
    const ig_backend *backend; /* that it was built for */
    const ig_node *guard;      /* what the plan assumes of its inputs' shapes, or NULL */
    ig_step *steps;
    int step_count;
    /* By value id: the last step that needs it, which is step_count for an output. */
    int *last_use;
    void **device_constants; /* by value id: the address of a constant whose place is the device */
    ig_map uploaded;         /* the weights that it has put on the device, for upload.c */
};

/* The type that a step works in: that of its weights, if they are narrower, or of its result. */
ig_dtype ig_step_precision(const ig_step *step);

/* The node's attribute `index` if it is a subgraph with a plan of its own, and else NULL. */
ig_graph *ig_planned_body(const ig_node *node, size_t index);

/* For a node that has no tactic of its back end's: "view", "shape", "copy" or "control" if it needs
 * none, and else NULL. */
const char *ig_clerical_work(const ig_node *node, const ig_backend *backend);

ig_status ig_make_plan(ig_arena *arena, const ig_graph *graph, const ig_backend *backend,
                       ig_plan **plan);
/* Gives the layers that a device's plan leaves to the host those of the host's tactics that need
 * nothing stored and have no rival. So the plan does not depend on the host's instruction set. */
void ig_lend_host_tactics(ig_plan *plan, const ig_backend *host);

#endif
