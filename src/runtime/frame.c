/* Making frames, and preparing them for new shapes. */
#include "runtime/frame.h"

#include <limits.h>

#include "graph/infer.h"
#include "runtime/branches.h"
#include "runtime/device.h"

/* An early result stays in memory until the shapes change, so it must be small. */
enum { LARGEST_EARLY_RESULT = 256 << 10 };

static void free_frame(void *argument) {
    ig_frame *frame = argument;
    for (int i = 0; i < frame->plan->step_count; i++) ig_arena_free(&frame->jobs[i].state);
    ig_arena_free(&frame->state);
    ig_arena_free(&frame->scratch);
    ig_buffer_free(&frame->memory, &frame->runner->budget);
    ig_pool_free(&frame->pool);
}

static ig_tensor *tensor_of(ig_frame *frame, const ig_value *value) {
    if (!value) return NULL;
    ig_slot *slot = ig_slot_of(frame, value);
    if (!value->fact.constant) return &slot->tensor;
    slot->tensor = *value->fact.constant;
    if (value->place == IG_DEVICE) slot->tensor.data = frame->plan->device_constants[value->id];
    return &slot->tensor;
}

static ig_status allocate_output(const ig_launch *launch, int output, const ig_tensor *shape) {
    return ig_size_output(launch->owner, output, shape);
}

static void make_job(ig_frame *frame, const ig_step *step, ig_job *job) {
    ig_runner *runner = frame->runner;
    const ig_node *node = step->node;
    const ig_tensor **in = IG_NEW(&runner->arena, const ig_tensor *, ig_padded_inputs(node));
    ig_tensor **out = IG_NEW(&runner->arena, ig_tensor *, ig_padded_outputs(node));
    for (int i = 0; i < node->in_count; i++) in[i] = tensor_of(frame, node->in[i]);
    for (int i = 0; i < node->out_count; i++) out[i] = tensor_of(frame, node->out[i]);
    *job = (ig_job){.step = step, .frame = frame, .state.budget = &runner->budget};
    job->launch = (ig_launch){
        .node = node,
        .in = in,
        .out = out,
        .in_count = node->in_count,
        .out_count = node->out_count,
        .packed = step->packed,
        .threads = (int)ig_min(runner->threads, node->threads ? node->threads : INT_MAX),
        .backend = frame->plan->backend,
        .stream = runner->device ? runner->device->stream : NULL,
        .code = step->code,
        .allocate = allocate_output,
        .owner = job};
    job->bodies = IG_NEW(&runner->arena, ig_frame *, step->body_count);
}

ig_frame *ig_new_frame(ig_runner *runner, const ig_plan *plan) {
    ig_frame *frame = IG_NEW(&runner->arena, ig_frame, 1);
    *frame = (ig_frame){.plan = plan, .runner = runner, .pool.arena = &runner->arena};
    frame->state.budget = frame->scratch.budget = &runner->budget;
    frame->slots = IG_NEW(&runner->arena, ig_slot, plan->graph->value_count);
    frame->jobs = IG_NEW(&runner->arena, ig_job, plan->step_count);
    ig_arena_defer(&runner->arena, free_frame, frame);
    if (plan->backend->place == IG_DEVICE) ig_add_device_frame(frame);
    for (int i = 0; i < plan->step_count; i++) make_job(frame, &plan->steps[i], &frame->jobs[i]);
    for (size_t i = 0; i < plan->graph->outputs.count; i++)
        tensor_of(frame, plan->graph->outputs.items[i].value);
    return frame;
}

const ig_tensor *ig_frame_output(const ig_frame *frame, size_t index) {
    return &ig_slot_of(frame, frame->plan->graph->outputs.items[index].value)->tensor;
}

bool ig_frame_fits(const ig_frame *frame, const ig_tensor *const *inputs) {
    const ig_graph *graph = frame->plan->graph;
    if (!frame->prepared) return false;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!ig_same_layout(inputs[i], &ig_slot_of(frame, graph->inputs.items[i])->tensor))
            return false;
    return true;
}

/* ---- Preparing one job ---- */

ig_status ig_size_job(ig_job *job) {
    const ig_launch *launch = &job->launch;
    ig_arena *scratch = &job->frame->scratch;
    ig_arena_reset(scratch);
    ig_tensor *shapes = IG_NEW(scratch, ig_tensor, ig_padded_outputs(launch->node));
    IG_TRY(ig_infer_shapes(launch->node, launch->in, shapes, scratch, &job->sized));
    for (int i = 0; job->sized && i < launch->out_count; i++)
        if (launch->out[i]) *launch->out[i] = shapes[i];
    return IG_OK;
}

static size_t output_bytes(const ig_launch *launch) {
    size_t bytes = 0;
    for (int i = 0; i < launch->out_count; i++)
        if (launch->out[i]) bytes += ig_tensor_bytes(launch->out[i]);
    return bytes;
}

void ig_choose_kernel(ig_job *job) {
    ig_launch *launch = &job->launch;
    bool on_host = job->step->kind == IG_HOST_STEP;
    launch->tactic = job->sized || !on_host ? job->step->tactic : NULL;
    job->idle = job->sized && !output_bytes(launch);
    for (int i = 0; on_host && i < launch->in_count; i++)
        if (launch->tactic && !launch->tactic->pack && launch->in[i] && !ig_count(launch->in[i]) &&
            !ig_reads_value(launch->node->op, i) && !ig_has_port(launch->tactic->empty_inputs, i))
            launch->tactic = NULL;
}

void ig_prepare_kernel(ig_job *job, ig_arena *state) {
    ig_launch *launch = &job->launch;
    ig_runner *runner = job->frame->runner;
    if (job->idle || !launch->tactic) return;
    ig_prepare_launch(launch, state);
    if (job->step->kind == IG_HOST_STEP)
        ig_grow_scratch(&runner->scratch, launch, runner->threads, &runner->budget);
}

static ig_timing latest_input(const ig_job *job) {
    const ig_node *node = job->step->node;
    ig_timing latest = IG_EARLY;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && ig_slot_of(job->frame, node->in[i])->timing > latest)
            latest = ig_slot_of(job->frame, node->in[i])->timing;
    return latest;
}

/* Strings and the items of sequences last for only one run. */
static bool outputs_are_plain(const ig_launch *launch) {
    for (int i = 0; i < launch->out_count; i++) {
        const ig_tensor *out = launch->out[i];
        if (out && (out->kind == IG_SEQUENCE || out->dtype == IG_STRING)) return false;
    }
    return true;
}

static ig_timing timing_of(const ig_job *job, ig_timing inputs) {
    unsigned flags = job->step->node->op->flags;
    if (!job->sized) return IG_LATE;
    if (job->step->kind != IG_HOST_STEP) return IG_PLANNED;
    bool settled = inputs == IG_EARLY || (flags & IG_OP_READS_SHAPES);
    if (!settled || (flags & IG_OP_RANDOM) || !outputs_are_plain(&job->launch)) return IG_PLANNED;
    return output_bytes(&job->launch) <= LARGEST_EARLY_RESULT ? IG_EARLY : IG_PLANNED;
}

static ig_status run_early(ig_job *job) {
    ig_arena *state = &job->frame->state;
    for (int i = 0; i < job->launch.out_count; i++) {
        ig_tensor *out = job->launch.out[i];
        if (out) out->data = ig_alloc_data(state, ig_tensor_bytes(out));
    }
    ig_prepare_kernel(job, state);
    ig_status status = job->idle ? IG_OK : ig_run_kernel(job);
    job->idle = true;
    return status;
}

static ig_status classify_job(ig_job *job) {
    const ig_node *node = job->step->node;
    ig_timing inputs = latest_input(job);
    job->frame->runner->current = node;
    job->sized = job->idle = false;
    job->seen = NULL;
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) *ig_slot_of(job->frame, node->out[i]) = (ig_slot){0};
    if (inputs != IG_LATE) IG_TRY(ig_size_job(job));
    job->timing = timing_of(job, inputs);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) ig_slot_of(job->frame, node->out[i])->timing = job->timing;
    ig_choose_kernel(job);
    return job->timing == IG_EARLY ? run_early(job) : IG_OK;
}

/* ---- Preparing a frame ---- */

ig_status ig_prepare_frame(ig_frame *frame, const ig_tensor *const *inputs) {
    const ig_plan *plan = frame->plan;
    frame->prepared = false;
    if (frame->device) IG_TRY(ig_forget_segments(frame));
    ig_arena_reset(&frame->state);
    for (size_t i = 0; i < plan->graph->inputs.count; i++) {
        ig_slot *slot = ig_slot_of(frame, plan->graph->inputs.items[i]);
        *slot = (ig_slot){.tensor = *inputs[i], .timing = IG_PLANNED, .is_input = true};
        slot->tensor.data = NULL;
    }
    for (int i = 0; i < plan->step_count; i++) IG_TRY(classify_job(&frame->jobs[i]));
    frame->runner->current = NULL;
    ig_find_views(frame);
    for (int i = 0; i < plan->step_count; i++)
        if (frame->jobs[i].timing == IG_PLANNED) ig_prepare_kernel(&frame->jobs[i], &frame->state);
    ig_find_forks(frame);
    IG_TRY(ig_lay_out_memory(frame));
    if (frame->device) ig_find_segments(frame);
    frame->prepared = true;
    return IG_OK;
}
