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

/* ---- For shape rules ---- */

#define IG_WINDOW_ATTRS                                                                            \
    IG_TEXT("auto_pad", "NOTSET"), IG_INTS("dilations"), IG_INTS("pads"), IG_INTS("strides")

/* These check the node's window attributes, and give the output's spatial dimensions. */
ig_status ig_window_shape(const ig_node *node, int rank, const ig_dim *input, const ig_dim *kernel,
                          ig_dim *output);
ig_status ig_transposed_window_shape(const ig_node *node, int rank, const ig_dim *input,
                                     const ig_dim *kernel, ig_dim *output);

/* ---- For kernels ---- */

int64_t ig_window_taps(const ig_window *w);
/* For each kernel position, in row-major order: which element of an input plane the output element
 * `pixel` reads there, or -1 for none. */
void ig_window_sources(const ig_window *w, bool transposed, int64_t pixel, int64_t *sources);

#endif
