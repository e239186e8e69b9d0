/* What the precision settings do to a graph that has just been imported. */
#ifndef IG_BUILDER_TYPES_H
#define IG_BUILDER_TYPES_H

#include "passes/quantize.h"
#include "runtime/precision.h"

/* Lists the layers that have a range and may be INT8, for ig_pass_options. */
ig_status ig_request_int8(const ig_precision *precision, ig_place place, ig_graph *g,
                          ig_int8_layers *layers);

/* Fails if the inputs and outputs cannot have the types that are asked for. */
ig_status ig_check_bindings(const ig_precision *precision, const ig_graph *g);
/* Those of float16, bfloat16 and int8 that a float input or output is converted from or to. */
ig_dtypes ig_reduced_bindings(const ig_precision *precision, const ig_graph *g);
/* The float32 inputs and outputs that are bound as int8, and so need a range. */
ig_name_list ig_int8_bindings(ig_arena *arena, const ig_precision *precision, const ig_graph *g);
/* Gives the inputs and outputs those types. If it only `pretends`, they keep the model's, but lose
 * what the conversions would. */
ig_status ig_rebind(const ig_precision *precision, ig_graph *g, bool pretends);

#endif
