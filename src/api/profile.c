/* The work of an engine's layers, and the machine's peaks. */
#include <ingot/profiling.h>

#include "runtime/context.h"
#include "runtime/work.h"

/* NULL unless the engine's own plan is prepared: the general one has other steps. */
static const ig_job *job_of(const ig_context *context, size_t layer) {
    const ig_frame *frame = context->frame;
    if (!frame || frame != context->usual || !frame->prepared) return NULL;
    return layer < (size_t)frame->plan->step_count ? &frame->jobs[layer] : NULL;
}

double ig_context_layer_operations(const ig_context *context, size_t layer) {
    const ig_job *job = job_of(context, layer);
    return job ? ig_job_operations(job) + context->tallies[layer].body_operations : 0;
}

double ig_context_layer_bytes(const ig_context *context, size_t layer) {
    const ig_job *job = job_of(context, layer);
    return job ? ig_job_bytes(job) + context->tallies[layer].body_bytes : 0;
}

double ig_context_layer_reference_ms(const ig_context *context, size_t layer) {
    return job_of(context, layer) ? 1e3 * context->tallies[layer].reference_seconds : 0;
}

ig_status ig_engine_measure_peaks(const ig_engine *engine, double *operations_per_second,
                                  double *bytes_per_second) {
    const ig_backend *backend = engine->backend;
    *operations_per_second = *bytes_per_second = 0;
    if (!backend->measure_peaks)
        return ig_fail(IG_UNSUPPORTED, "the peaks of %s cannot be measured", backend->target);
    return backend->measure_peaks(engine->threads, operations_per_second, bytes_per_second);
}
