/* Convolution in either direction and layout, for the operators that are built on it. */
#ifndef IG_OPS_NN_CONV_H
#define IG_OPS_NN_CONV_H

#include "ops/nn/product.h"
#include "ops/nn/window.h"

#define IG_CONV_ATTRS IG_WINDOW_ATTRS, IG_INT("group", 1), IG_INTS("kernel_shape")
#define IG_CONV_TRANSPOSE_ATTRS IG_CONV_ATTRS, IG_INTS("output_padding"), IG_INTS("output_shape")

/* The `variant` of a convolution's row. */
enum { IG_CONV_TRANSPOSED = 1, IG_CONV_CHANNELS_LAST = 2 };

/* Sets the shape of `y`. `bias` may be NULL. */
ig_status ig_conv_shape(const ig_node *node, const ig_fact *x, const ig_fact *w,
                        const ig_fact *bias, ig_type *y);
/* Computes a range of the elements of `y`. The tensors are all floats or all integers. */
void ig_convolve(const ig_node *node, const ig_tensor *x, const ig_tensor *w, const ig_tensor *bias,
                 ig_tensor *y, ig_span range, ig_arena *scratch);

#endif
