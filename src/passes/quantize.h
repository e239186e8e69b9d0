/* Asking ig_optimize to run layers of a float32 model in INT8.
 *
 * The builder lists the candidates, measures their inputs on the float32 model, fills in each
 * entry, and passes the list in ig_pass_options. Only the inputs of layers need ranges: a layer
 * writes codes for the one that reads it, through any pools and data movement between. Weights are
 * quantized for each output channel, after batch normalization has been folded into them. */
#ifndef IG_PASSES_QUANTIZE_H
#define IG_PASSES_QUANTIZE_H

#include "graph/graph.h"

typedef enum ig_int8_mode {
    IG_INT8_OFF,    /* the layer stays wide */
    IG_INT8_STATIC, /* its input is rounded to 256 codes from `low` to `high` */
    /* The range is found at run time, so `low` and `high` are not read. A product finds one for
     * each row, which keeps the outliers of a transformer's activations. */
    IG_INT8_DYNAMIC
} ig_int8_mode;

/* A Conv, Gemm or MatMul of the main graph, whose weights are constant. Names are the model's. */
typedef struct ig_int8_layer {
    const char *name;   /* of the node, which need not be unique */
    const char *output; /* of its result: this is what identifies the layer */
    const char *input;  /* of the tensor to measure, which other layers may read too */
    int channel_axis;   /* of that tensor: 1 for a Conv, else -1, or -2 for a Gemm with transA */
    bool is_product;

    /* For the builder to set. Layers with one input should get one range, or it is stored twice. */
    ig_int8_mode mode;
    float low, high; /* widened to include 0; a range that is not finite leaves the layer wide */
    /* Optional: the input's mean in each channel. The bias then makes up for the shift that
     * rounding the weights causes. */
    ig_floats input_means;

    /* Set by ig_optimize: */
    bool taken;          /* the layer is INT8, since it may be and that is faster */
    double wide_seconds; /* if so, its estimate in float32, fused with nothing */
} ig_int8_layer;

typedef IG_LIST(ig_int8_layer) ig_int8_layers;

/* Lists the candidates of a freshly imported graph, in order and all IG_INT8_OFF. Infers the
 * graph's types, and otherwise leaves it alone. The list and its names are copied into `arena`, and
 * serve any import of the same model. */
ig_status ig_list_int8_layers(ig_graph *g, ig_arena *arena, ig_int8_layers *layers);

#endif
