/* Running reference kernels inside a frame, control flow included. */
#include "base/threads.h"
#include "runtime/device.h"

enum { LEAST_ELEMENTS_PER_THREAD = 512 };

static ig_status allocate(const ig_call *c, int output, const ig_tensor *shape) {
    return ig_size_output(c->host_data, output, shape);
}

static ig_status run_graph(const ig_call *c, const ig_graph *body, const ig_tensor *const *inputs,
                           const ig_tensor **outputs) {
    const ig_job *job = c->host_data;
    ig_runner *runner = job->frame->runner;
    if (++runner->bodies_run == runner->most_bodies)
        return ig_fail(IG_CANCELLED, "the loop does not end");
    int which = 0;
    while (job->step->bodies[which]->graph != body) which++;
    if (!job->bodies[which]) job->bodies[which] = ig_new_frame(runner, job->step->bodies[which]);
    ig_frame *frame = job->bodies[which];
    if (!ig_frame_fits(frame, inputs)) IG_TRY(ig_prepare_frame(frame, inputs));
    IG_TRY(ig_run_frame(frame, inputs, NULL));
    runner->current = c->node;
    for (size_t i = 0; i < body->outputs.count; i++) outputs[i] = ig_frame_output(frame, i);
    return IG_OK;
}

/* ---- Kernels that can be split among threads ---- */

typedef struct share {
    ig_call call;
    ig_status status;
} share;

static ig_status run_kernel(void *call) {
    return ((const ig_call *)call)->node->op->reference(call);
}

static void run_share(void *shares, int64_t index, int worker) {
    (void)worker;
    share *s = (share *)shares + index;
    s->status = ig_protect(run_kernel, &s->call);
}

static ig_status run_shared(const ig_call *call, ig_frame *frame, int count) {
    /* Whole bytes, even of a packed type. */
    int64_t size = ig_round_up(ig_ceil_div(call->end, count), 8);
    share shares[IG_MAX_THREADS];
    for (int i = 0; i < count; i++) {
        shares[i] = (share){.call = *call};
        shares[i].call.scratch = &frame->runner->thread_scratch[i];
        shares[i].call.first = ig_min(i * size, call->end);
        shares[i].call.end = ig_min((i + 1) * size, call->end);
        ig_arena_reset(shares[i].call.scratch);
    }
    ig_parallel(count, count, run_share, shares);
    ig_status status = IG_OK;
    for (int i = 0; i < count; i++) status = ig_first_failure(status, shares[i].status);
    return status;
}

ig_status ig_run_reference(ig_job *job) {
    static const ig_host host = {allocate, run_graph, ig_hold_on_device, ig_emit_on_device};
    const ig_launch *launch = &job->launch;
    ig_frame *frame = job->frame;
    ig_call call = {.node = launch->node,
                    .in = launch->in,
                    .out = launch->out,
                    .in_count = launch->in_count,
                    .out_count = launch->out_count,
                    .repeats = job->repeats++,
                    .scratch = &frame->scratch,
                    .lasting = &frame->runner->lasting,
                    .host = &host,
                    .host_data = job};
    if (launch->node->op->flags & IG_OP_RANGED) {
        call.end = ig_count(launch->out[0]);
        int shares = (int)ig_min(launch->threads, call.end / LEAST_ELEMENTS_PER_THREAD);
        /* The threads' arenas are outside the budget, which only one thread may touch. A second
         * output is made from the whole of the first. */
        if (shares > 1 && !frame->runner->budget.limit && launch->out_count == 1)
            return run_shared(&call, frame, shares);
    }
    ig_arena_reset(&frame->scratch);
    return run_kernel(&call);
}
