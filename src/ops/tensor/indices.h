/* The three ways in which an index tensor addresses a data tensor, for gathers and scatters. */
#ifndef IG_OPS_TENSOR_INDICES_H
#define IG_OPS_TENSOR_INDICES_H

#include "graph/op.h"

/* Runs of `run` elements of the data, and where each begins. */
typedef struct ig_addresses {
    const int64_t *offsets;
    int64_t count, run;
} ig_addresses;

/* Counts each index from the start of an axis of this size, and refuses one out of range. */
ig_status ig_resolve_indices(const ig_tensor *indices, int64_t size, int64_t *positions);
/* Only the refusal. */
ig_status ig_check_indices(const ig_tensor *indices, int64_t size);

/* The kernels take data and indices from in[0] and in[1], allocate from the call's scratch, and
 * refuse an index that is out of range. */

/* Gather: each index, counted from the start of an axis of this size. */
ig_status ig_axis_positions(const ig_call *c, int64_t size, int64_t **positions);

/* GatherElements and ScatterElements: an index replaces one coordinate of its own position. */
ig_status ig_check_element_indices(const ig_shape_call *s);
ig_status ig_element_addresses(const ig_call *c, ig_addresses *addresses);

/* GatherND and ScatterND: each row of the indices gives the coordinates that follow the batch
 * axes. `addressed` gets the type of all that they select. */
ig_status ig_check_tuple_indices(const ig_shape_call *s, int64_t batch_axes, ig_type *addressed);
ig_status ig_tuple_addresses(const ig_call *c, int batch_axes, ig_addresses *addresses);

#endif
