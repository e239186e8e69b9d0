/* Running an engine beside its model as written, to find where they part. */
#ifndef IG_TOOLS_COMPARISON_H
#define IG_TOOLS_COMPARISON_H

#include <ingot/ingot.h>

#include "tools/difference.h"

typedef struct ig_comparison_request {
    const ig_engine *engine;
    /* One of the engine's, with inputs bound in host memory; it is not run. NULL makes some up. */
    const ig_context *inputs;
    /* If set, a value or NULL for each output: these, and only these, are then expected. */
    const ig_tensor *const *saved;
    double tolerance; /* 0 suits the types that the engine works in */
    bool speed;
    ig_status (*run)(ig_context *); /* if set, it stands for ig_context_run, and may cancel it */
} ig_comparison_request;

/* One of the model's tensors. Text is "" where it is not known. */
typedef struct ig_finding {
    const char *tensor;
    const char *node, *node_type; /* that makes it in the model */
    const char *layer;            /* of the engine, that stands for that node */
    ig_dtype precision;           /* the layer's */
    ig_difference difference;
} ig_finding;

typedef IG_LIST(ig_finding) ig_findings;

typedef struct ig_comparison {
    bool passed; /* no output diverges */
    bool against_saved;
    double tolerance;
    ig_findings outputs;
    /* All that the engine stores, against the model as written, in the model's order. */
    ig_findings tensors;
    /* Among those, or NULL: the first to diverge, and the first with an overflow or a NaN. */
    const ig_finding *first_divergent, *first_broken;
    double model_ms, engine_ms; /* of a run, if asked for; else 0 */
} ig_comparison;

/* The result lives in `arena`, which should end soon: it also holds two more engines. */
ig_status ig_compare_engine(ig_arena *arena, const ig_comparison_request *request,
                            ig_comparison *comparison);

typedef IG_LIST(const char *) ig_lines;

/* For people. With `every_tensor`, there is a line for each. */
ig_lines ig_describe_comparison(ig_arena *arena, const ig_comparison *c, bool every_tensor);

#endif
