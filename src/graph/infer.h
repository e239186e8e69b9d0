/* Applying shape rules. Failures name the node. */
#ifndef IG_GRAPH_INFER_H
#define IG_GRAPH_INFER_H

#include "graph/op.h"

/* Sets the facts of a node's outputs from those of its inputs. A dimension that the rule cannot
 * tell gets a fresh symbol, so after changing a node, infer its readers again or keep its type. */
ig_status ig_infer_node(ig_node *node);
ig_status ig_infer_graph(ig_graph *g);
/* For the rules of control flow, once they have set the facts of the body's inputs. A body may
 * never run, so a node that its rule refuses gets unknown outputs, and fails only if it runs.
 * The one failure returned is IG_NO_MEMORY. */
ig_status ig_infer_body(ig_graph *body);
/* Refuses a type whose constant dimensions are too large. Outputs are checked so; a rule must
 * check a type that it makes up for a body. */
ig_status ig_check_type_size(const ig_type *type);
/* Replaces each unknown dimension with a fresh symbol. */
void ig_name_unknown_dims(ig_symbols *symbols, ig_type *type);

/* Applies the rule to concrete inputs, padded as for a call, and writes the shapes of the
 * ig_padded_outputs outputs, with no data. `*known` is false if they depend on an input whose data
 * is NULL, or on running the node. */
ig_status ig_infer_shapes(const ig_node *node, const ig_tensor *const *in, ig_tensor *out,
                          ig_arena *scratch, bool *known);

#endif
