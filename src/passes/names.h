/* Following the model's tensors through the rewrites, so that those that outlast them can be shown
 * to the user as the model has them. */
#ifndef IG_PASSES_NAMES_H
#define IG_PASSES_NAMES_H

#include "base/map.h"
#include "passes/match.h"

typedef struct ig_model_tensor {
    const char *name;
    ig_dtype dtype;
    ig_axes perm; /* transposes the value into the tensor; has no axes if none is needed */
} ig_model_tensor;

/* Starts as {0}, and lives in the graph's arena. */
typedef struct ig_names {
    ig_map tensors; /* by the name of the value, which rewrites hand on */
} ig_names;

/* Notes the inputs and results of a graph that has been inferred, and is still the model's. */
void ig_record_names(ig_names *names, const ig_graph *g);
/* Names the nameless operand of the Transpose that makes `value`, if that is a model's tensor. */
void ig_trace_name(ig_names *names, const ig_value *value);
/* NULL unless the value holds one of the model's tensors. */
const ig_model_tensor *ig_tensor_in(const ig_names *names, const ig_value *value);

/* Makes outputs of the model's tensors that the nodes of `g` store, in the model's layout and type.
 * Only conversions are added, so after the rewrites it leaves every layer as it was. */
ig_status ig_mark_survivors(const ig_names *names, ig_graph *g);
/* Those of its subgraphs aside. */
ig_map ig_values_by_name(const ig_graph *g);
/* Makes outputs of the values of these names, ahead of the rewrites. */
ig_status ig_mark_tensors(ig_graph *g, const char *const *names, size_t count);

#endif
