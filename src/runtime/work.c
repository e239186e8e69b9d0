/* Counting what steps do, for profiles. */
#include "runtime/work.h"

#include <math.h>

#include "base/os.h"

static bool has_own_work(const ig_job *job) {
    return job->sized && !job->idle && !job->step->body_count;
}

double ig_job_operations(const ig_job *job) {
    const ig_launch *launch = &job->launch;
    if (!has_own_work(job) || !launch->node->op->arithmetic) return 0;
    return launch->node->op->arithmetic(&(ig_call){.node = launch->node,
                                                   .in = launch->in,
                                                   .out = launch->out,
                                                   .in_count = launch->in_count,
                                                   .out_count = launch->out_count});
}

/* Whether it reads no more of input 0 than it writes. */
static bool picks_elements(const ig_node *node) {
    static const char *const names[] = {"Gather", "GatherElements", "GatherND", "Slice"};
    for (size_t i = 0; i < IG_COUNT_OF(names); i++)
        if (ig_is_op(node, names[i])) return true;
    return false;
}

double ig_job_bytes(const ig_job *job) {
    const ig_launch *launch = &job->launch;
    if (!has_own_work(job)) return 0;
    double written = 0, read = (double)launch->node->packed.size;
    for (int i = 0; i < launch->out_count; i++)
        if (launch->out[i]) written += (double)ig_tensor_bytes(launch->out[i]);
    uint32_t packed = launch->tactic ? launch->tactic->packed_inputs : 0;
    for (int i = 0; i < launch->in_count; i++) {
        if (!launch->in[i] || ig_has_port(packed, i)) continue;
        double bytes = (double)ig_tensor_bytes(launch->in[i]);
        read += i == 0 && picks_elements(launch->node) ? fmin(bytes, written) : bytes;
    }
    return read + written;
}

static bool is_on_reference_kernel(const ig_job *job) {
    const ig_step *step = job->step;
    return !job->launch.tactic && !step->body_count &&
           !ig_clerical_work(step->node, job->frame->plan->backend);
}

ig_status ig_run_tallied(ig_job *job) {
    ig_tally *tally = job->frame->runner->tally;
    double start = ig_seconds();
    IG_TRY(ig_run_job(job));
    if (is_on_reference_kernel(job)) tally->reference_seconds += ig_seconds() - start;
    if (job->frame->tallies) return IG_OK;
    tally->body_operations += ig_job_operations(job);
    tally->body_bytes += ig_job_bytes(job);
    return IG_OK;
}
