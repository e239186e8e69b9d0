/* A context: one caller's bindings, and the frames that run them. */
#ifndef IG_RUNTIME_CONTEXT_H
#define IG_RUNTIME_CONTEXT_H

#include "runtime/engine.h"
#include "runtime/frame.h"

typedef struct ig_input_binding {
    ig_tensor tensor; /* IG_NONE while nothing is bound */
    ig_place place;
    ig_buffer own; /* a sequence's items, or a copy of an output that was fed back */
} ig_input_binding;

typedef struct ig_output_binding {
    void *target; /* the caller's memory, or NULL */
    size_t capacity;
    ig_place place; /* where the caller wants it */
    ig_tensor result;
    const void *last_target; /* of the run that gave `result` */
    bool known;              /* `result` has its shape */
    ig_buffer own;           /* a copy of a result that lay in the caller's memory */
} ig_output_binding;

typedef struct ig_transfers ig_transfers;

struct ig_context {
    const ig_engine *engine;
    ig_runner runner;
    ig_frame *usual, *fallback; /* made when first needed */
    ig_frame *frame;            /* the one that was prepared last */
    ig_input_binding *inputs;
    ig_output_binding *outputs;
    /* The bindings as a frame takes them. */
    const ig_tensor **input_tensors;
    void **targets;
    ig_transfers *transfers; /* NULL on the CPU */
    bool was_quick;          /* its last run */
    bool awaits_run;         /* it has been prepared, and a cancel since then counts */
    bool profiling;
    ig_tally *tallies;
};

/* context.c */

/* Fails unless the caller's memory suits the output's result. */
ig_status ig_check_capacity(const ig_context *context, size_t index);
/* Hands over an output that is on the host and wanted there. */
ig_status ig_deliver(ig_context *context, size_t index);

/* transfers.c, for an engine on a device */

ig_status ig_open_transfers(ig_context *context);
/* Runs the prepared frame, whose targets on the host are set. */
ig_status ig_run_with_transfers(ig_context *context, bool enqueue);
ig_status ig_finish_earliest_transfer(ig_context *context);
/* Both wait for the runs in flight; the second drops their results and errors. */
ig_status ig_finish_transfers(ig_context *context);
void ig_abandon_transfers(ig_context *context);

#endif
