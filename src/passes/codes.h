/* What the rules for 8-bit tensors share.
 *
 * They work on conversions: ingot.Elementwise nodes whose program is one IG_P_QUANTIZE or
 * IG_P_DEQUANTIZE. Those follow layouts and join programs as any elementwise node does. */
#ifndef IG_PASSES_CODES_H
#define IG_PASSES_CODES_H

#include "ops/fused/quantized.h"
#include "passes/patch.h"

/* What moves an int8 code to the uint8 that stands for the same value. */
enum { IG_SIGN_OFFSET = 128 };

/* ---- codes.c ---- */

/* Whether every code has a value of its own, which rounds back to it. */
bool ig_is_usable_scale(double scale);
/* Whether the back end has a tactic for the node, which the patch has inferred. */
bool ig_has_tactic(const ig_patch *p, const ig_node *node);

/* Whether `node` is a conversion by `op`, with a usable scale. It may be NULL, as may `coding`. */
bool ig_is_conversion(const ig_node *node, ig_opcode op, ig_coding *coding);
ig_value *ig_patch_conversion(ig_patch *p, ig_opcode op, ig_value *x, ig_coding coding);
int ig_count_roundings(const ig_program *program);
/* Whether the graph or one of its bodies has 8-bit activations. */
bool ig_is_quantized_graph(const ig_graph *g);

static inline bool ig_same_coding(ig_coding a, ig_coding b) {
    return a.scale == b.scale && a.zero_point == b.zero_point;
}

/* ---- hoisting.c ---- */

/* Whether the value is dequantized codes, at most moved or picked since, and if so their coding. */
bool ig_is_coded(const ig_value *value, ig_coding *coding);
/* Whether a Quantize of the node's result may move ahead of the node. */
bool ig_commutes_with_rounding(const ig_node *node);

/* ---- quantized_layers.c ---- */

/* A layer's weights, seen as [outer, channels, inner] about the axis of its output channels. */
typedef struct ig_weight_layout {
    int axis;
    int64_t outer, channels, inner;
} ig_weight_layout;

typedef struct ig_weight_codes {
    const ig_tensor *codes; /* int8 */
    ig_floats scales;
    int64_t *zero_points; /* NULL if all are 0 */
} ig_weight_codes;

/* False if the ingot.Conv or ingot.MatMul could not be an 8-bit layer with weights of this shape.
 */
bool ig_read_weight_layout(const ig_node *layer, const ig_tensor *weights,
                           ig_weight_layout *layout);
/* Adds the 8-bit form of `layer`, not yet inferred. A static one quantizes `x` by `coding`. */
ig_node *ig_patch_quantized_layer(ig_patch *p, const ig_node *layer, ig_value *x,
                                  ig_dynamic dynamic, ig_coding coding, const ig_weight_codes *w);

/* ---- rounded_weights.c ---- */

/* False if a weight is not finite. */
bool ig_round_weights(ig_arena *arena, const ig_tensor *weights, const ig_weight_layout *l,
                      ig_weight_codes *w);
/* The float32 layer's bias, plus what `w` loses on an input whose channels have these means. */
ig_value *ig_patch_corrected_bias(ig_patch *p, const ig_node *layer, const ig_weight_layout *l,
                                  const ig_weight_codes *w, const float *means);

/* ---- quantize.c ---- */

/* Before any rewrite: lets ig_quantize_layers find the layers, whatever becomes of them. */
void ig_tag_int8_layers(ig_graph *g, const ig_int8_layers *layers);
/* Once layouts and weights are settled: makes 8-bit layers of those that options->int8 allows. */
void ig_quantize_layers(ig_graph *g, const ig_pass_options *options, const ig_logger *log);
/* Once their Quantize nodes are hoisted: has each of those layers write its result just once. */
void ig_share_codes(ig_graph *g);
/* After fusion: a layer that has taken in the rounding of the next one's input does not stand for
 * that layer too, or the two could only be widened together. */
void ig_untangle_int8_origins(ig_graph *g, const ig_int8_layers *layers);

#endif
