/* Finding the values that can share memory, so that Reshape, Concat, Split and Slice copy nothing.
 *
 * A part of a tensor can be a view if it is one contiguous run, or if it is a range of the last
 * axis and every kernel that touches it accepts a row stride. */
#include "ops/tensor/slice.h"
#include "runtime/frame.h"

static void mark_dense_values(const ig_job *job) {
    const ig_node *node = job->step->node;
    const ig_tactic *tactic = job->timing == IG_PLANNED ? job->launch.tactic : NULL;
    if (node->op->flags & IG_OP_READS_SHAPES) return;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !(tactic && ig_has_port(tactic->strided_inputs, i)))
            ig_slot_of(job->frame, node->in[i])->must_be_dense = true;
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && !(tactic && ig_has_port(tactic->strided_outputs, i)))
            ig_slot_of(job->frame, node->out[i])->must_be_dense = true;
}

static bool needs_memory(const ig_slot *slot) {
    return slot->timing == IG_PLANNED && !slot->is_input && !slot->parent;
}

/* Where a part lies within a whole of the same rank. */
typedef struct window {
    size_t offset;
    int64_t row_stride;
} window;

/* False if no offset and row stride describe the part that begins at `start`. */
static bool locate(const ig_tensor *whole, const ig_tensor *part, const int64_t *start, window *w) {
    int last = whole->rank - 1, bits = ig_element_bits(whole);
    if (last < 0 || bits % 8 || !ig_count(part)) return false;
    /* The rows must be evenly spaced: single indices, then one range, then whole axes. */
    int axis = 0;
    while (axis < last && part->dim[axis] == 1) axis++;
    bool one_row = axis == last;
    for (axis++; axis < last; axis++)
        if (part->dim[axis] != whole->dim[axis]) return false;
    int64_t strides[IG_MAX_RANK];
    ig_strides(whole, strides);
    w->offset = (size_t)(ig_offset(whole->rank, start, strides) * (bits / 8));
    w->row_stride = one_row || ig_row_stride(whole) == part->dim[last] ? 0 : ig_row_stride(whole);
    return true;
}

static bool attach(ig_slot *view, ig_slot *parent, window w) {
    if (!needs_memory(view) || (w.row_stride && view->must_be_dense)) return false;
    view->parent = parent;
    view->offset = w.offset;
    view->tensor.row_stride = w.row_stride;
    return true;
}

/* Has an input of a Concat computed in its place, looking back through reshapes. */
static bool place_part(const ig_frame *frame, const ig_value *part, ig_slot *whole, window w) {
    while (part->producer && (part->producer->op->flags & IG_OP_VIEW)) {
        if (w.row_stride) return false;
        part = part->producer->in[0];
    }
    return attach(ig_slot_of(frame, part), whole, w);
}

static void view_concat(ig_job *job) {
    const ig_node *node = job->step->node;
    ig_slot *whole = ig_slot_of(job->frame, node->out[0]);
    int axis = ig_axis(ig_attr_int(node, "axis"), whole->tensor.rank);
    int64_t start[IG_MAX_RANK] = {0};
    job->idle = true;
    for (int i = 0; i < node->in_count; i++) {
        const ig_tensor *part = job->launch.in[i];
        window w;
        job->idle &= locate(&whole->tensor, part, start, &w) &&
                     place_part(job->frame, node->in[i], whole, w);
        start[axis] += part->dim[axis];
    }
}

static bool view_part(const ig_job *job, int output, const int64_t *start) {
    ig_slot *whole = ig_slot_of(job->frame, job->step->node->in[0]);
    ig_slot *part = ig_slot_of(job->frame, job->step->node->out[output]);
    window w;
    return locate(&whole->tensor, &part->tensor, start, &w) && attach(part, whole, w);
}

static void view_split(ig_job *job) {
    const ig_node *node = job->step->node;
    int axis = ig_axis(ig_attr_int(node, "axis"), job->launch.in[0]->rank);
    int64_t start[IG_MAX_RANK] = {0};
    for (int i = 0; i < node->out_count; i++)
        if (!node->out[i]) return;
    job->idle = true;
    for (int i = 0; i < node->out_count; i++) {
        job->idle &= view_part(job, i, start);
        start[axis] += job->launch.out[i]->dim[axis];
    }
}

static void view_slice(ig_job *job) {
    const ig_tensor *out = job->launch.out[0];
    ig_slice_ranges ranges = ig_slice_of(job->launch.in);
    for (int axis = 0; axis < out->rank; axis++)
        if (ranges.step[axis] != 1 && out->dim[axis] > 1) return;
    job->idle = view_part(job, 0, ranges.start);
}

static void view_reshape(ig_job *job) {
    const ig_node *node = job->step->node;
    job->idle = attach(ig_slot_of(job->frame, node->out[0]), ig_slot_of(job->frame, node->in[0]),
                       (window){0});
}

static bool has_work(const ig_job *job) {
    return job->timing == IG_PLANNED && !job->idle;
}

/* Only a tactic knows to skip the parts that are already in place. */
static bool has_tactic_for(const ig_job *job, const char *op) {
    return has_work(job) && job->launch.tactic && ig_is_op(job->step->node, op);
}

void ig_find_views(ig_frame *frame) {
    const ig_plan *plan = frame->plan;
    for (int i = 0; i < plan->step_count; i++) mark_dense_values(&frame->jobs[i]);
    for (size_t i = 0; i < plan->graph->outputs.count; i++)
        ig_slot_of(frame, plan->graph->outputs.items[i].value)->must_be_dense = true;
    /* In each direction, a whole has its final stride by the time that its parts are placed. */
    for (int i = plan->step_count - 1; i >= 0; i--)
        if (has_tactic_for(&frame->jobs[i], "Concat")) view_concat(&frame->jobs[i]);
    for (int i = 0; i < plan->step_count; i++) {
        ig_job *job = &frame->jobs[i];
        if (has_work(job) && (job->step->node->op->flags & IG_OP_VIEW))
            view_reshape(job);
        else if (has_tactic_for(job, "Split"))
            view_split(job);
        else if (has_tactic_for(job, "Slice"))
            view_slice(job);
    }
}
