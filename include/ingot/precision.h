/* Narrower types, and what they cost. docs/precision.md explains how they are chosen. */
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
 * stands for several nodes follows the closest match, and of equally close ones the widest. */
IG_API ig_status ig_options_set_layer_precision(ig_options *options, const char *node,
                                                ig_dtype dtype);
IG_API ig_status ig_options_set_layer_output_type(ig_options *options, const char *node,
                                                  ig_dtype dtype);
/* Makes the build fail, rather than warn, when such a request cannot be met. */
IG_API void ig_options_set_strict_types(ig_options *options, bool strict);

/* The types of the engine's inputs, or outputs: one for all that can take it, or one each, where
 * IG_UNDEFINED keeps the model's. Floats may become other floats, and int32 and int64 each other. A
 * float input may be uint8, which is cast; and float32 may be int8, which is calibrated. */
IG_API ig_status ig_options_set_input_types(ig_options *options, size_t count,
                                            const ig_dtype *types);
IG_API ig_status ig_options_set_output_types(ig_options *options, size_t count,
                                             const ig_dtype *types);
/* What 1 stands for in a float32 input or output that is bound as int8; 0 for any other port. */
IG_API float ig_port_scale(const ig_port *port);

/* ---- The error budget ---- */

/* Bounds each output's relative L2 error against float32. Layers are widened until that holds, and
 * the build fails if it cannot. 0 is the default: 0.1 with INT8, else 0.01. INFINITY is no budget.
 */
IG_API ig_status ig_options_set_max_error(ig_options *options, double max_error);
/* What the build measured of an output, or -1 if it measured nothing. ig_engine_property gives
 * "error_budget", "error_target", "error_data" ("given" or "generated") and, for an engine with
 * INT8 ranges, "calibrated" ("0" or "1"). */
IG_API double ig_engine_output_error(const ig_engine *engine, size_t index);

/* ---- Calibration ---- */

/* One sample, while the callback fills it in. */
typedef struct ig_feed ig_feed;
/* Called on the building thread for each sample in turn, and no sample twice. It sets the feed's
 * inputs, or leaves the feed alone to say that there are no more. A failure ends the build. */
typedef ig_status (*ig_data_fn)(void *user, ig_feed *feed);

/* Real inputs, on which INT8 is calibrated and the error is measured. */
IG_API void ig_options_set_calibration_data(ig_options *options, ig_data_fn data, void *user);
/* The model's inputs, with the model's own types. NULL past the end. */
IG_API size_t ig_feed_input_count(const ig_feed *feed);
IG_API const ig_port *ig_feed_input(const ig_feed *feed, size_t index);
/* Copies the data. Refuses a wrong type or shape, NaN and plus infinity. */
IG_API ig_status ig_feed_set_input(ig_feed *feed, size_t index, ig_dtype dtype, int rank,
                                   const int64_t *dims, const void *data);
/* What the library's own messages call the sample, in place of its number. The callback's failures
 * are then left as they are. */
IG_API ig_status ig_feed_set_name(ig_feed *feed, const char *name);
/* A failure for the callback to return. */
IG_API ig_status ig_feed_error(const char *message);

typedef enum ig_calibration {
    IG_CALIBRATE_BEST, /* tries the others, and keeps that with the least error */
    IG_CALIBRATE_MIN_MAX,
    IG_CALIBRATE_PERCENTILE,
    IG_CALIBRATE_ENTROPY
} ig_calibration;

/* `percentile` is from 50 to 100, or 0 for 99.99. */
IG_API ig_status ig_options_set_calibration(ig_options *options, ig_calibration method,
                                            double percentile);
/* A calibration cache in TensorRT's format, or NULL. It is read if it exists, and otherwise written
 * after calibrating on data. */
IG_API ig_status ig_options_set_calibration_cache(ig_options *options, const char *path);

/* ---- Seeing inside ----
 * Marked tensors follow the model's own outputs, under their ONNX names and in their ONNX layout
 * and type. */

/* Marks a tensor of the main graph, which then cannot be fused away. */
IG_API ig_status ig_options_mark_tensor(ig_options *options, const char *tensor);
/* Marks, in the order of execution, all that the plan stores anyway, so that no layer changes. With
 * ig_options_set_reference that is every node's result. */
IG_API void ig_options_mark_unfused_tensors(ig_options *options, bool mark);
/* How many of the engine's outputs are there only because they were marked. */
IG_API size_t ig_engine_marked_count(const ig_engine *engine);

#ifdef __cplusplus
}
#endif

#endif
