/* What a model or engine file holds, and what this machine has. */
#ifndef IG_TOOLS_INSPECT_H
#define IG_TOOLS_INSPECT_H

#include <ingot/ingot.h>

#include "tools/common.h"

typedef struct ig_tally_entry {
    const char *name;
    int64_t count;
} ig_tally_entry;

typedef IG_LIST(ig_tally_entry *) ig_counts;

typedef struct ig_named_type {
    const char *name, *type; /* "float32[batch,3]" */
} ig_named_type;

typedef IG_LIST(ig_named_type) ig_named_types;

typedef struct ig_plan_summary {
    const char *target, *release;
    int64_t layers, bytes;
} ig_plan_summary;

typedef struct ig_error_summary {
    const char *output;
    double error;
} ig_error_summary;

typedef struct ig_contents {
    bool is_engine, is_stripped;
    const char *producer;
    ig_named_types inputs, outputs;
    ig_counts opsets, operators, weights; /* the last counts elements, by their type */
    int64_t weight_bytes;
    IG_LIST(const char *) missing_data; /* what is wrong with each external file at fault */
    /* Of the main graph's products, with a dynamic dimension at its tuned or usual size; -1 if the
     * model cannot be imported, or lacks a weight that may hold sizes. */
    double operations;
    IG_LIST(ig_plan_summary) plans;
    const char *warning; /* why its outputs may be wrong, or NULL */
    /* Of an engine whose error was measured: */
    double error_budget;
    bool on_generated_inputs;
    IG_LIST(ig_error_summary) errors;
} ig_contents;

static inline const char *ig_kind_of_file(const ig_contents *c) {
    return c->is_stripped ? "stripped engine" : c->is_engine ? "engine" : "model";
}

/* Builds and loads nothing. */
ig_status ig_inspect_file(ig_arena *arena, const char *path, ig_contents *contents);
/* Fills in only the measured error. */
void ig_inspect_errors(ig_arena *arena, const ig_engine *engine, ig_contents *contents);

typedef struct ig_device_summary {
    const char *name, *target;
    int64_t units;  /* threads, or multiprocessors */
    int64_t memory; /* of a GPU */
    IG_LIST(const char *) fast_types;
    const char *obstacle; /* to building for it, or NULL */
} ig_device_summary;

typedef struct ig_system {
    ig_device_summary cpu;
    IG_LIST(ig_device_summary) gpus;
    const char *driver; /* its CUDA version, or why there is none */
} ig_system;

ig_status ig_inspect_system(ig_arena *arena, ig_system *system);

#endif
