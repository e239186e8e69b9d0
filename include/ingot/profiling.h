/* How much work an engine's layers do, and how fast this machine could do it. */
#ifndef INGOT_PROFILING_H
#define INGOT_PROFILING_H

#include <ingot/ingot.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These two describe a layer at the shapes that the context was last prepared or run for. A layer
 * whose shapes depend on data counts only after a run, and the bodies of If, Loop and Scan only
 * after a profiled one. */

/* The arithmetic of its products, with two operations for a multiply-add. A convolution counts as
 * direct, whatever its tactic saves, and a layer that has no product counts nothing. */
IG_API double ig_context_layer_operations(const ig_context *context, size_t layer);
/* The bytes of its inputs, weights and outputs, each counted once. */
IG_API double ig_context_layer_bytes(const ig_context *context, size_t layer);

/* The part of ig_context_layer_ms that was spent in reference kernels, in its bodies too. */
IG_API double ig_context_layer_reference_ms(const ig_context *context, size_t layer);

/* Measures, in about a fifth of a second, the float32 operations that the engine's threads can do
 * in a second, and the bytes that they can read from memory. Fails for an engine on a GPU. */
IG_API ig_status ig_engine_measure_peaks(const ig_engine *engine, double *operations_per_second,
                                         double *bytes_per_second);

#ifdef __cplusplus
}
#endif

#endif
