/* The MaxPool that a Conv of fused.h may give as its second output, so that a CPU can pool while
 * the first is in cache. The pool's attributes have the prefix "pool_".
 *
 * The shape rule accepts only images, a Conv of one group, no dilation in either layer, and windows
 * of up to 3 x 3 that are too large for their padding to hold. */
#ifndef IG_OPS_FUSED_CONV_POOL_H
#define IG_OPS_FUSED_CONV_POOL_H

#include "graph/op.h"

enum { IG_POOL_ATTR_COUNT = 6 };

#define IG_CONV_POOL_ATTRS                                                                         \
    IG_TEXT("pool_auto_pad", "NOTSET"), IG_INT("pool_ceil_mode", 0), IG_INTS("pool_dilations"),    \
        IG_INTS("pool_kernel_shape"), IG_INTS("pool_pads"), IG_INTS("pool_strides")

/* A MaxPool that is in no graph, and has only its attributes. */
typedef struct ig_pool_room {
    ig_node node;
    ig_attr attrs[IG_POOL_ATTR_COUNT];
} ig_pool_room;

static inline bool ig_has_pool(const ig_node *node) {
    return node->out_count > 1 && node->out[1] && ig_is_fused_op(node, "Conv");
}

/* The result lies in `room`. */
const ig_node *ig_pool_of(const ig_node *conv, ig_pool_room *room);
/* Sets the attributes, and leaves the output to the caller. */
void ig_set_pool(ig_node *conv, const ig_node *pool);

/* These give a Conv's second output from its first. */
ig_status ig_conv_pool_shape(const ig_shape_call *s);
ig_status ig_conv_pool_reference(const ig_call *c);

#endif
