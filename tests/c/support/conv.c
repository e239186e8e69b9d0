/* Makes a convolution's inputs and attributes from its geometry. */
#include "support/conv.h"

static int64_t output_size(const conv *c, int i) {
    int64_t extent = (c->kernel[i] - 1) * c->dilation[i] + 1;
    int64_t pads = c->pad_begin[i] + c->pad_end[i];
    if (c->transposed) return (c->input[i] - 1) * c->stride[i] + extent - pads;
    return (c->input[i] + pads - extent) / c->stride[i] + 1;
}

static void set_window(ig_node *node, const conv *c, int axes) {
    int64_t pads[2 * MOST_AXES];
    for (int i = 0; i < axes; i++) {
        pads[i] = c->pad_begin[i];
        pads[axes + i] = c->pad_end[i];
    }
    ig_set_int(node, "group", c->groups);
    ig_set_ints(node, "strides", c->stride, (size_t)axes);
    ig_set_ints(node, "dilations", c->dilation, (size_t)axes);
    if (c->auto_pad)
        ig_set_string(node, "auto_pad", c->auto_pad);
    else
        ig_set_ints(node, "pads", pads, 2 * (size_t)axes);
}

ig_tensor set_up_conv(test_layer *layer, conv c, ig_dtype x_type, ig_dtype w_type) {
    c.groups = ig_max(1, c.groups);
    int64_t x[MOST_AXES + 2] = {ig_max(1, c.batch)}, y[MOST_AXES + 2] = {x[0]};
    int64_t w[MOST_AXES + 2] = {c.groups * (c.transposed ? c.channels : c.filters),
                                c.transposed ? c.filters : c.channels};
    int axes = 0;
    for (; axes < MOST_AXES && c.input[axes]; axes++) {
        w[2 + axes] = c.kernel[axes] = ig_max(1, c.kernel[axes]);
        c.stride[axes] = ig_max(1, c.stride[axes]);
        c.dilation[axes] = ig_max(1, c.dilation[axes]);
        x[1 + axes] = c.input[axes];
        y[1 + axes] = output_size(&c, axes);
    }
    x[1 + axes] = c.groups * c.channels;
    y[1 + axes] = c.groups * c.filters;
    set_window(layer->node, &c, axes);
    layer_input(layer, x_type, axes + 2, x);
    for (int i = 0; c.dynamic && i <= axes; i++)
        layer_dynamic(layer, 0, i, ig_format(&layer->arena, "x%d", i));
    (c.late_weights ? layer_input : layer_constant)(layer, w_type, axes + 2, w);
    return ig_tensor_of(x_type, axes + 2, y);
}
