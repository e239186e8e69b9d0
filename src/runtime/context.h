/* A context: one caller's bindings, and the frames that run them. */
#ifndef IG_RUNTIME_CONTEXT_H
#define IG_RUNTIME_CONTEXT_H

#include "runtime/engine.h"
#include "runtime/frame.h"

typedef struct ig_input_binding {
    ig_tensor tensor; /* IG_NONE while nothing is bound */
    ig_buffer own;    /* a sequence's items, or a copy of an output that was fed back */
} ig_input_binding;

typedef struct ig_output_binding {
    void *target; /* the caller's memory, or NULL */
    size_t capacity;
    ig_tensor result;
    bool known;    /* `result` has its shape */
    ig_buffer own; /* a copy of a result that is part of an input */
} ig_output_binding;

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
    bool profiling;
    double *step_seconds;
};

#endif
