/* Following the elements of small integer and bool tensors as expressions, so that arithmetic on
 * shapes stays symbolic. Each function is an operator's `elements` hook. */
#ifndef IG_OPS_MATH_TRACKING_H
#define IG_OPS_MATH_TRACKING_H

#include "graph/op.h"

void ig_track_abs(const ig_shape_call *s);
void ig_track_neg(const ig_shape_call *s);
void ig_track_not(const ig_shape_call *s);
void ig_track_cast(const ig_shape_call *s);
void ig_track_where(const ig_shape_call *s);
/* For rows whose variant is an ig_binary. */
void ig_track_binary(const ig_shape_call *s);
/* For a reduction of all the elements to one. */
void ig_track_sum(const ig_shape_call *s);
void ig_track_product(const ig_shape_call *s);

#endif
