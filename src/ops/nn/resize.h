/* Resize as one table of taps for each axis, shared by the reference kernel and tactics. */
#ifndef IG_OPS_NN_RESIZE_H
#define IG_OPS_NN_RESIZE_H

#include "graph/op.h"

#define IG_RESIZE_ATTRS                                                                            \
    IG_INT("antialias", 0), IG_INTS("axes"),                                                       \
        IG_TEXT("coordinate_transformation_mode", "half_pixel"),                                   \
        IG_FLOAT("cubic_coeff_a", -0.75F), IG_INT("exclude_outside", 0),                           \
        IG_FLOAT("extrapolation_value", 0), IG_TEXT("keep_aspect_ratio_policy", "stretch"),        \
        IG_TEXT("mode", "nearest"), IG_TEXT("nearest_mode", "round_prefer_floor")
#define IG_RESIZE_SETTINGS (IG_INPUT(1) | IG_INPUT(2) | IG_INPUT(3)) /* roi, scales and sizes */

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

typedef enum ig_resize_rounding {
    IG_PREFER_FLOOR,
    IG_PREFER_CEIL,
    IG_ROUND_DOWN,
    IG_ROUND_UP
} ig_resize_rounding;

/* What the taps of an axis are made from, for a kernel that cannot be given tables. Output position
 * o lies at before + (o + shift) * stretch * length / divisor + after in the input. */
typedef struct ig_resize_map {
    bool identity;
    double shift, stretch, length, divisor, before, after;
    bool snaps; /* a quotient under 2^22 is rounded to float32 */
    ig_resize_rounding rounding;
    int64_t taps;
    double narrowing; /* below 1 when antialiasing widens the filter */
} ig_resize_map;

/* On the same terms as the taps. */
ig_resize_map ig_resize_map_of(const ig_node *node, const ig_tensor *const *in,
                               const ig_tensor *out, int axis);
double ig_resize_source(const ig_resize_map *map, double position);
ig_resize_rounding ig_resize_rounding_of(const ig_node *node);
double ig_round_source(ig_resize_rounding rounding, double source);

/* The axes that the node's roi, scales and sizes describe, in their order. */
ig_status ig_resize_axes(const ig_node *node, int rank, int *axes, int *count);
/* Refuses a mode, coordinate transformation, rounding or aspect ratio policy that ONNX lacks. */
ig_status ig_check_resize_modes(const ig_node *node);
/* The one scale of all axes under a keep_aspect_ratio_policy other than stretch. */
double ig_resize_common_scale(const ig_node *node, const int64_t *from, const int64_t *to,
                              int count);

#endif
