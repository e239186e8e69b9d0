/* The operators of the `ingot` domain. Passes write them, tactics run them, and each has a shape
 * rule and a reference kernel like any other. A model file may not use them. One that holds a
 * product also states its `arithmetic`, for profiles: see ops/arithmetic.h.
 *
 * A layer's tensors are all float32 or, on a device, all float16 or all bfloat16, except where this
 * says otherwise. Either way it computes in float32 or better, and rounds once, as it stores its
 * output.
 *
 * Elementwise(operands...) {program, to}
 *     Runs the program over its broadcast operands, each of those floats, or bool, uint8 or int8.
 *     `to` is float32, the default, another of them, bool or uint8 (see quantized.h).
 *
 * An epilogue is an optional "program" attribute. Its input 0 is the layer's result, bias
 * included, and its input k is the node's input IG_FIRST_EXTRA + k - 1. Each such extra
 * either has the output's shape or is a vector along the output's last axis (all its other
 * dimensions are 1).
 *
 * Conv(X, W, B?, extras...) {ONNX's attributes, program}
 * ConvTranspose(X, W, B?, extras...) {ONNX's attributes, program}
 *     X and the output are channels-last, [N, spatial..., C]. W keeps ONNX's layout. On the CPU,
 *     a Conv may also give a MaxPool of its output: see conv_pool.h.
 * ScaledConv(X, W, B?, scale, shift?, extras...) {Conv's attributes, relu}
 *     A pointwise Conv of X * scale + shift, or with `relu` of that sum's positive part. Both have
 *     X's rank, and a float for each channel of all the images or of each. Only the CPU gets it, as
 *     it does the ConvPair and SeparableConv of conv_pair.h.
 * MatMul(A, B, bias?, extras...) {transB, program}
 *     ONNX's MatMul on ranks of 2 or more. With transB, the last two axes of B are swapped. The
 *     bias is a vector along the output's last axis. On the CPU, a constant B may have 16 bits.
 * MaxPool(X), AveragePool(X), InstanceNormalization(X, scale, B),
 * GroupNormalization(X, scale, B) {ONNX's attributes}
 *     Channels-last, with one output. A global average is ONNX's ReduceMean over the spatial axes,
 *     and Resize, Pad, Concat, Split and Slice stay ONNX's, with their axes permuted.
 * Resize(X, roi?, scales?, sizes?, extras...) {ONNX's attributes, program}
 *     ONNX's on float32, with an epilogue whose extras may have any shape that broadcasts to the
 *     output's. Only the CPU gets it.
 * Attention(Q, K, V, mask?) {heads, scale, zero_nan_rows, mask_replaces, sequence_first, columns}
 *     softmax(scale * Q K' + mask) V for each head. Q is [batch, queries, heads * size], K is
 *     [batch, keys, heads * size] and V is [batch, keys, heads * value size]; the output is
 *     [batch, queries, heads * value size]. The mask broadcasts to [batch, heads, queries, keys],
 *     and may be any of the floats whatever the others are, since -1e9 is a common penalty. With
 *     zero_nan_rows, a row of the softmax that would be NaN (all its scores are minus infinity, or
 *     one is NaN or infinity) is zeros instead. With `columns`, which only a device gets, Q, K and
 *     V are each just a part of their input's last axis: see ig_attention_columns.
 *     With mask_replaces, a mask of IG_REPLACING_MASK or less takes the score's place, as in a
 *     Where. Only the host gets these: any of Q, K and V may be [batch, heads, length, size]; if K
 *     and V both are, neighbouring heads of Q may share one of theirs; and sequence_first swaps the
 *     first two axes of the output and of the operands of rank 3.
 *
 * Dims(sources...) {code, shape, to}
 *     An int64, int32 or bool tensor of constant `shape`, whose elements are the size expressions
 *     in `code` (graph/dim_code.h), over the shapes of the sources.
 * Copy(X)
 *     X in the other place, host or device. Only the builder writes it.
 * Guard(sources...) {code}
 *     Has no output. `code` gives pairs of size expressions, and its rule fails unless the first of
 *     each pair is at least the second. The builder puts one at the head of a plan. */
#ifndef IG_OPS_FUSED_FUSED_H
#define IG_OPS_FUSED_FUSED_H

#include "graph/op.h"

#define IG_LAYER_TYPES (IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_FLOAT16) | IG_ONLY(IG_BFLOAT16))

enum { IG_FIRST_EXTRA = 3, IG_FIRST_RESIZE_EXTRA = 4 };
enum { IG_INPUT_SCALE = 3, IG_INPUT_SHIFT }; /* of a ScaledConv, whose extras come after them */
enum { IG_FIRST_STAGE = 3, IG_SECOND_STAGE = 5 }; /* a SeparableConv's W1 and W2 */

static inline int ig_first_extra(const ig_node *node) {
    if (ig_is_fused_op(node, "SeparableConv")) return IG_SECOND_STAGE + 2;
    if (ig_is_fused_op(node, "Resize")) return IG_FIRST_RESIZE_EXTRA;
    return ig_is_fused_op(node, "ScaledConv") ? IG_INPUT_SHIFT + 1 : IG_FIRST_EXTRA;
}

/* Whether a Conv has one tap and one group, and no stride or padding. */
bool ig_is_pointwise_conv(const ig_node *conv);

typedef struct ig_columns {
    int64_t first, count;
} ig_columns;

/* The part that Attention reads of input 0, 1 or 2, whose last dimension is `width`. The attribute
 * "columns" holds these three pairs; without it, it is the whole. */
ig_columns ig_attention_columns(const ig_node *node, int input, int64_t width);

#endif
