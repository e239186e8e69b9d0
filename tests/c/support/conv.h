/* The geometry of a convolution under test. */
#ifndef IG_TESTS_CONV_H
#define IG_TESTS_CONV_H

#include "support/layer.h"

enum { MOST_AXES = 4 };

/* A batch, number of groups, kernel, stride or dilation of 0 is 1. */
typedef struct conv {
    bool transposed, late_weights, dynamic;
    int64_t batch, groups, channels, filters; /* the last two for each group */
    int64_t input[MOST_AXES], kernel[MOST_AXES], stride[MOST_AXES], dilation[MOST_AXES];
    int64_t pad_begin[MOST_AXES], pad_end[MOST_AXES];
    const char *auto_pad;
    int epilogue; /* as the test numbers them */
} conv;

/* Sets the layer's window and adds X, channels last, and W. Returns the shape of the result. */
ig_tensor set_up_conv(test_layer *layer, conv c, ig_dtype x_type, ig_dtype w_type);

#endif
