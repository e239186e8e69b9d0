/* The geometry of a sliding window, shared by convolutions, pools and their tactics. */
#ifndef IG_OPS_NN_WINDOW_H
#define IG_OPS_NN_WINDOW_H

#include "graph/op.h"

enum { IG_MAX_SPATIAL = IG_MAX_RANK - 2 };

/* With auto_pad resolved. For a transposed convolution, input position i and kernel position k
 * add to output position i * stride + k * dilation - pad_begin. */
typedef struct ig_window {
    int rank; /* spatial axes */
    int64_t input[IG_MAX_SPATIAL], output[IG_MAX_SPATIAL];
    int64_t kernel[IG_MAX_SPATIAL], stride[IG_MAX_SPATIAL], dilation[IG_MAX_SPATIAL];
    int64_t pad_begin[IG_MAX_SPATIAL], pad_end[IG_MAX_SPATIAL];
} ig_window;

/* The window of a node that has passed its shape rule. `input` and `output` are the spatial
 * dimensions. `kernel` is the weights' spatial dimensions, or NULL to read kernel_shape. */
ig_window ig_window_of(const ig_node *node, int rank, const int64_t *input, const int64_t *output,
                       const int64_t *kernel);
ig_window ig_transposed_window_of(const ig_node *node, int rank, const int64_t *input,
                                  const int64_t *output, const int64_t *kernel);

#endif
