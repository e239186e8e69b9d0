/* Running a prepared frame. */
#include <string.h>

#include "base/os.h"
#include "runtime/branches.h"
#include "runtime/device.h"
#include "runtime/work.h"

ig_status ig_run_kernel(ig_job *job) {
    ig_launch *launch = &job->launch;
    if (job->step->kind != IG_HOST_STEP) return ig_run_on_device(job);
    ig_lend_scratch(&job->frame->runner->scratch, launch);
    ig_status status = launch->tactic ? launch->tactic->run(launch) : ig_run_reference(job);
    return status ? ig_at_node(status, launch->node) : IG_OK;
}

/* ---- Late steps ---- */

static ig_status take_memory(ig_frame *frame, const ig_value *value) {
    ig_slot *slot = ig_slot_of(frame, value);
    ig_release_block(slot->block);
    if (value->place == IG_DEVICE) return ig_take_device_memory(frame, slot);
    slot->block = ig_pool_take(&frame->pool, ig_tensor_bytes(&slot->tensor));
    slot->tensor.data = slot->block->buffer.data;
    return IG_OK;
}

ig_status ig_size_output(const ig_job *job, int output, const ig_tensor *shape) {
    ig_tensor *out = job->launch.out[output];
    if (!out) return IG_OK;
    IG_TRY(ig_check_dims(shape->rank, shape->dim));
    *out = *shape;
    out->row_stride = 0;
    return take_memory(job->frame, job->step->node->out[output]);
}

static bool inputs_are_as_seen(const ig_job *job) {
    const ig_launch *launch = &job->launch;
    if (!job->seen) return false;
    for (int i = 0; i < launch->in_count; i++) {
        const ig_tensor *now = launch->in[i], *then = job->seen[i];
        if (!now) continue;
        if (!ig_same_layout(now, then)) return false;
        size_t bytes = ig_reads_value(launch->node->op, i) ? ig_tensor_bytes(now) : 0;
        if (bytes && memcmp(now->data, then->data, bytes) != 0) return false;
    }
    return true;
}

static ig_status prepare_late(ig_job *job) {
    const ig_launch *launch = &job->launch;
    job->seen = NULL;
    ig_arena_reset(&job->state);
    IG_TRY(ig_size_job(job));
    ig_choose_kernel(job);
    ig_prepare_kernel(job, &job->state);
    const ig_tensor **seen = IG_NEW(&job->state, const ig_tensor *, launch->in_count);
    for (int i = 0; i < launch->in_count; i++) {
        if (!launch->in[i]) continue;
        ig_tensor *copy = ig_duplicate(&job->state, launch->in[i], sizeof *copy);
        if (ig_reads_value(launch->node->op, i))
            copy->data = ig_duplicate(&job->state, copy->data, ig_tensor_bytes(copy));
        seen[i] = copy;
    }
    job->seen = seen;
    return IG_OK;
}

/* A reshape of a late value shares its block. Planned memory would not last long enough. */
static bool share_block(const ig_job *job) {
    const ig_node *node = job->step->node;
    if (!job->sized || !(node->op->flags & IG_OP_VIEW)) return false;
    const ig_slot *in = ig_slot_of(job->frame, node->in[0]);
    ig_slot *out = ig_slot_of(job->frame, node->out[0]);
    if (!in->block) return false;
    out->block = in->block;
    out->block->users++;
    out->tensor.data = in->tensor.data;
    return true;
}

static void release_finished(const ig_job *job, ig_value *const *values, int count) {
    ig_frame *frame = job->frame;
    for (int i = 0; i < count; i++) {
        if (!values[i] || frame->plan->last_use[values[i]->id] != job - frame->jobs) continue;
        ig_slot *slot = ig_slot_of(frame, values[i]);
        ig_release_block(slot->block);
        slot->block = NULL;
    }
}

static ig_status run_late(ig_job *job) {
    const ig_node *node = job->step->node;
    ig_frame *frame = job->frame;
    if (!inputs_are_as_seen(job)) IG_TRY(prepare_late(job));
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) ig_slot_of(frame, node->out[i])->block = NULL;
    if (!share_block(job)) {
        for (int i = 0; job->sized && i < node->out_count; i++)
            if (node->out[i]) IG_TRY(take_memory(frame, node->out[i]));
        if (!job->idle) IG_TRY(ig_run_kernel(job));
    }
    release_finished(job, node->in, node->in_count);
    release_finished(job, node->out, node->out_count);
    return IG_OK;
}

/* ---- Frames ---- */

ig_status ig_run_job(ig_job *job) {
    ig_runner *runner = job->frame->runner;
    runner->current = job->step->node;
    return job->timing == IG_LATE ? run_late(job) : ig_run_kernel(job);
}

static ig_status time_job(ig_job *job, ig_tally *tally) {
    job->frame->runner->tally = tally;
    if (job->frame->device && job->step->kind != IG_HOST_STEP)
        return ig_time_on_device(job, &tally->seconds);
    double start = ig_seconds();
    IG_TRY(ig_run_tallied(job));
    tally->seconds = ig_seconds() - start;
    return IG_OK;
}

static ig_status check_cancelled(ig_runner *runner) {
    if (!atomic_load_explicit(&runner->cancelled, memory_order_relaxed)) return IG_OK;
    return ig_fail(IG_CANCELLED, "the run was cancelled");
}

ig_status ig_run_steps(ig_frame *frame, int first, int end) {
    for (int i = first; i < end; i++) {
        ig_job *job = &frame->jobs[i];
        if (!ig_job_has_work(job)) continue;
        IG_TRY(check_cancelled(frame->runner));
        if (frame->tallies) {
            IG_TRY(time_job(job, &frame->tallies[i]));
        } else if (frame->runner->tally) {
            IG_TRY(ig_run_tallied(job));
        } else if (job->fork) {
            IG_TRY(ig_run_fork(frame, job->fork));
            i = job->fork->end - 1;
        } else {
            IG_TRY(ig_run_job(job));
        }
    }
    return check_cancelled(frame->runner);
}

ig_status ig_run_frame(ig_frame *frame, const ig_tensor *const *inputs, void *const *targets) {
    ig_bind_memory(frame, inputs, targets);
    ig_pool_reclaim(&frame->pool);
    if (!frame->device) return ig_run_steps(frame, 0, frame->plan->step_count);
    ig_pool_reclaim(&frame->device->pool);
    return ig_run_segments(frame);
}
