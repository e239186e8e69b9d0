/* ConvPair(X, W1, B1?, W2, B2?) {first_..., second_...} -> Y, mean?
 *
 * Two of fused.h's Convs in a row, float32, so that a CPU need not store what lies between them.
 * Each has its attributes under its own prefix, and its epilogue has no extras. `mean` is Y's over
 * the spatial axes, which stay with a size of 1.
 *
 * SeparableConv(X, W, B?, W1?, B1?, W2, B2?, extras...) {Conv's attributes, first_..., second_...}
 *
 * A pointwise Conv, the projection, of what those two stages make of X. Without W1 there is only
 * the second. */
#ifndef IG_OPS_FUSED_CONV_PAIR_H
#define IG_OPS_FUSED_CONV_PAIR_H

#include "graph/op.h"
#include "ops/nn/product.h"

enum { IG_STAGE_ATTRS = 6, IG_PAIR_INPUTS = 5 };

#define IG_ATTRS_OF_STAGE(prefix)                                                                  \
    IG_TEXT(prefix "auto_pad", "NOTSET"), IG_INTS(prefix "dilations"), IG_INT(prefix "group", 1),  \
        IG_INTS(prefix "pads"), IG_INTS(prefix "strides"), IG_INTS(prefix "program")

/* One of the two, as a Conv that is in no graph and has only its attributes. */
typedef struct ig_conv_stage {
    ig_node node;
    ig_attr attrs[IG_STAGE_ATTRS];
} ig_conv_stage;

/* `stage` is 0 or 1. The result lies in `room`. */
const ig_node *ig_stage_of(const ig_node *pair, int stage, ig_conv_stage *room);
void ig_set_stage(ig_node *pair, int stage, const ig_node *conv);

/* The shape between the stages, for inputs that have passed the shape rule. */
ig_tensor ig_middle_shape(const ig_node *pair, const ig_tensor *x, const ig_tensor *first_weights);
/* The shape of what the projection reads to give `y`. */
ig_tensor ig_projected_shape(const ig_tensor *y, const ig_tensor *weights);

/* For the shape rules and reference kernels of both. Pixels are counted through all the images. */
ig_status ig_stage_shape(const ig_shape_call *s, int stage, const ig_fact *x, ig_fact *y);
ig_status ig_run_stage(const ig_call *c, int stage, const ig_tensor *x, ig_tensor *y,
                       ig_span pixels);

/* Whether each channel has one filter to itself. The weights may be NULL, as below. */
bool ig_is_depthwise(const ig_node *conv, const ig_tensor *weights);

/* Whether the CPU runs these two faster as a pair: on images, a shallow Conv and then a depthwise
 * one with a common window. The weights may be NULL, for ones that are not constant. */
bool ig_suits_conv_pair(const ig_node *first, const ig_tensor *first_weights, const ig_node *second,
                        const ig_tensor *second_weights);

#endif
