/* The settings that concern types, and what calibration and the error budget found. All of it is
 * kept by the model's own names, so it holds for any plan that is built later. */
#ifndef IG_RUNTIME_PRECISION_H
#define IG_RUNTIME_PRECISION_H

#include "passes/policy.h"

typedef IG_LIST(const char *) ig_name_list;
typedef IG_LIST(ig_dtype) ig_dtype_list;

/* What calibration found of a tensor that a layer may read in INT8. */
typedef struct ig_tensor_range {
    const char *tensor;
    float low, high;
    ig_floats means; /* of each channel, for correcting biases; may be empty */
    int axis;        /* of the channels */
} ig_tensor_range;

typedef IG_LIST(ig_tensor_range) ig_tensor_ranges;

enum { IG_LARGEST_INT8 = 127 };

/* As TensorRT has it, in its caches and its int8 bindings. */
static inline float ig_symmetric_scale(const ig_tensor_range *range) {
    return (-range->low > range->high ? -range->low : range->high) / IG_LARGEST_INT8;
}

ig_map ig_ranges_by_tensor(ig_arena *arena, const ig_tensor_ranges *ranges);

typedef struct ig_output_error {
    const char *output;
    double error;
} ig_output_error;

typedef struct ig_measurement {
    const char *target; /* of the plan that was measured, or NULL if none was */
    bool on_generated_inputs;
    double budget;
    IG_LIST(ig_output_error) errors;
} ig_measurement;

typedef struct ig_precision {
    ig_policy policy;
    double max_error; /* 0 is the default for the types in use, and INFINITY no budget */
    ig_dtype_list input_types, output_types; /* none, one for all, or one each */
    ig_name_list marked;
    bool marks_survivors;

    ig_tensor_ranges ranges;
    bool dynamic_products;    /* INT8 products find their inputs' ranges at run time */
    bool uncalibrated;        /* the ranges are of generated inputs, so no layer uses them */
    ig_name_list slow_on_cpu; /* the layers that gain nothing there from INT8 */
    ig_measurement measured;
    /* A digest of the weights that all this was found with; 0 until a refit or stripping needs it.
     */
    uint64_t studied_weights;
    bool is_stale; /* the engine now has other weights */
} ig_precision;

/* A protobuf message, whose unknown fields are skipped. Decoding copies what it keeps. */
ig_bytes ig_encode_precision(ig_arena *arena, const ig_precision *precision);
bool ig_decode_precision(ig_arena *arena, ig_bytes message, ig_precision *precision);

#endif
