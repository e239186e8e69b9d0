/* ConvPair(X, W1, B1?, W2, B2?) {first_..., second_...} -> Y, mean?
 *
 * Two of fused.h's Convs in a row, float32, so that a CPU need not store what lies between them.
 * Each has its attributes under its own prefix, and its epilogue has no extras. `mean` is Y's over
 * the spatial axes, which stay with a size of 1. */
#ifndef IG_OPS_FUSED_CONV_PAIR_H
#define IG_OPS_FUSED_CONV_PAIR_H

#include "graph/op.h"

enum { IG_STAGE_ATTRS = 6 };

/* One of the two, as a Conv that is in no graph and has only its attributes. */
typedef struct ig_conv_stage {
    ig_node node;
    ig_attr attrs[IG_STAGE_ATTRS];
} ig_conv_stage;

/* `stage` is 0 or 1. The result lies in `room`. */
const ig_node *ig_stage_of(const ig_node *pair, int stage, ig_conv_stage *room);
void ig_set_stage(ig_node *pair, int stage, const ig_node *conv);

/* The shape between the stages, for inputs that have passed the shape rule. */
ig_tensor ig_middle_shape(const ig_node *pair, const ig_tensor *const *in);

/* Whether the CPU runs these two faster as a pair: on images, a shallow Conv and then a depthwise
 * one with a common window. The weights may be NULL, for ones that are not constant. */
bool ig_suits_conv_pair(const ig_node *first, const ig_tensor *first_weights, const ig_node *second,
                        const ig_tensor *second_weights);

#endif
