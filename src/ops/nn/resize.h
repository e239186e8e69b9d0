/* Resize as one table of taps for each axis, shared by the reference kernel and tactics. */
#ifndef IG_OPS_NN_RESIZE_H
#define IG_OPS_NN_RESIZE_H

#include "graph/op.h"

/* Along the axis, output position o is the sum over t < count of
 * weight[o * count + t] * input[index[o * count + t]]. Every index is inside the input. */
typedef struct ig_resize_taps {
    bool identity; /* the axis is copied as it is */
    int64_t count; /* 1 for nearest, whose weights are all 1 */
    const int64_t *index;
    const double *weight;
    const bool *outside; /* positions that take extrapolation_value; NULL if there are none */
} ig_resize_taps;

/* For a node that has passed its shape rule on these tensors, and whose output has elements. `in`
 * has four entries. The data of X and of the output is not read. */
ig_resize_taps ig_resize_taps_of(ig_arena *arena, const ig_node *node, const ig_tensor *const *in,
                                 const ig_tensor *out, int axis);

/* The axes that the node's roi, scales and sizes describe, in their order. */
ig_status ig_resize_axes(const ig_node *node, int rank, int *axes, int *count);
/* Refuses a mode, coordinate transformation, rounding or aspect ratio policy that ONNX lacks. */
ig_status ig_check_resize_modes(const ig_node *node);
/* The one scale of all axes under a keep_aspect_ratio_policy other than stretch. */
double ig_resize_common_scale(const ig_node *node, const int64_t *from, const int64_t *to,
                              int count);

#endif
