/* ingot: narrower types, and what they cost. docs/precision.md explains how they are chosen. */
#ifndef INGOT_PRECISION_H
#define INGOT_PRECISION_H

#include <ingot/ingot.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Types ---- */

/* Like ig_options_set_fp16, each lets layers of a float32 model use the type where it is faster. */
IG_API void ig_options_set_bf16(ig_options *options, bool bf16);
IG_API void ig_options_set_int8(ig_options *options, bool int8);

/* Ask for float32, float16, bfloat16 or int8 as the type that an ONNX node works in, or stores its
 * results in. `node` may hold one `*`: an exact name wins, then a later pattern. A layer that
 * stands for several nodes takes the widest type that is asked of them. */
IG_API ig_status ig_options_set_layer_precision(ig_options *options, const char *node,
                                                ig_dtype dtype);
IG_API ig_status ig_options_set_layer_output_type(ig_options *options, const char *node,
                                                  ig_dtype dtype);
/* Makes the build fail, rather than warn, when such a request cannot be met. */
IG_API void ig_options_set_strict_types(ig_options *options, bool strict);

/* ---- Seeing inside ----
 * Marked tensors follow the model's own outputs, under their ONNX names and in their ONNX layout
 * and type. */

/* Marks a tensor of the main graph, which then cannot be fused away. */
IG_API ig_status ig_options_mark_tensor(ig_options *options, const char *tensor);
/* Marks, in the order of execution, all that the plan stores anyway, so that no layer changes. With
 * ig_options_set_reference that is every node's result. */
IG_API void ig_options_mark_unfused_tensors(ig_options *options, bool mark);

#ifdef __cplusplus
}
#endif

#endif
