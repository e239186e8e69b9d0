/* What the operators that run subgraphs share. */
#ifndef IG_OPS_TENSOR_BODY_H
#define IG_OPS_TENSOR_BODY_H

#include "graph/op.h"

/* Fails unless the body has `inputs` inputs besides the captures, and `outputs` or more outputs, or
 * if the node leaves out an input from `first_required` on. */
ig_status ig_check_body(const ig_node *node, const ig_graph *body, int first_required, int inputs,
                        int outputs);

/* ---- At build time ---- */

/* Gives a body's input a type, with a fresh symbol for each unknown dimension. */
void ig_type_body_input(ig_graph *body, int input, ig_type type);
/* Tells the body what is known of its captures, and infers it. */
ig_status ig_infer_with_captures(const ig_shape_call *s, ig_graph *body);
/* The type of a body's output, less the dimensions that hold a symbol made since `mark`: those
 * mean nothing outside one run of the body. */
ig_type ig_stable_output(const ig_graph *body, int output, int64_t mark);
/* Makes `into` cover values of type `other` too. True if that changed it. */
bool ig_widen_type(ig_type *into, const ig_type *other);

/* Where the values that go from trip to trip lie among a body's inputs and outputs. */
typedef struct ig_carried {
    int count;
    int first_input, first_output;
} ig_carried;

/* Infers a body whose other inputs have their types, and gives the node's first outputs types that
 * hold on every trip. The initial values are the node's inputs from first_input on. */
ig_status ig_infer_carried(const ig_shape_call *s, ig_graph *body, ig_carried carried);
/* Types `stack`, which has one `item` a trip along `axis`. */
ig_status ig_type_stack(const ig_shape_call *s, ig_type item, int64_t axis, ig_dim trips,
                        ig_type *stack);

/* ---- At run time ---- */

/* Fails if the value is not of the kind and element type that the build counted on. */
ig_status ig_expect_inferred(const ig_tensor *value, const ig_type *type);

/* Copies a result of a body, which is in the same place, to an output. */
ig_status ig_emit_result(const ig_call *c, int output, const ig_tensor *result);

/* A tensor in scratch memory that is reused while it is large enough. */
typedef struct ig_holder {
    ig_tensor tensor;
    size_t capacity;
} ig_holder;

/* Gives the holder this layout. Its bytes so far are kept only if `keep` is set. */
ig_tensor *ig_hold(ig_holder *holder, const ig_tensor *layout, bool keep, ig_arena *scratch);

/* The state of a body that runs many times. */
typedef struct ig_trips {
    const ig_call *call;
    const ig_graph *body;
    ig_carried carried;
    const ig_tensor **inputs, **outputs;
    ig_holder *holders;          /* two for each carried value, used in turn */
    struct ig_appending **lists; /* for each, or NULL: see appending.h */
} ig_trips;

/* The body's inputs start as the node's own; the caller replaces those that differ. */
ig_trips ig_start_trips(const ig_call *c, const ig_graph *body, ig_carried carried);
/* Runs the body, and makes its carried outputs the next trip's inputs. */
ig_status ig_run_trip(ig_trips *trips, int64_t trip);
/* Gives the node's first outputs the carried values. */
ig_status ig_emit_carried(const ig_trips *trips);
/* Fails unless the result of a trip is a tensor, with the layout of `first` if that is given. */
ig_status ig_expect_stackable(const ig_tensor *item, const ig_tensor *first);
/* The layout of `count` items stacked along `axis`. */
ig_status ig_stack_layout(const ig_tensor *item, int64_t axis, int64_t count, ig_tensor *stack);
/* The result of no trips: the body's inferred type, with 0 for each size that is not a constant. */
ig_status ig_emit_empty_stack(const ig_trips *trips, int output, int64_t axis);

#endif
