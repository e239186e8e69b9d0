/* The memory plan: values whose lifetimes do not overlap share addresses. */
#include <string.h>

#include "runtime/frame.h"

typedef IG_LIST(ig_slot *) slot_list;

/* Makes a view's parent the value that really holds the memory, and returns that. */
static ig_slot *flatten(ig_slot *slot) {
    while (slot->parent && slot->parent->parent) {
        slot->offset += slot->parent->offset;
        slot->parent = slot->parent->parent;
    }
    return slot->parent ? slot->parent : slot;
}

static bool is_in_frame(const ig_slot *root) {
    return root->timing == IG_PLANNED && !root->is_input;
}

/* Lists the planned values, and those that hold memory in the order in which it is first used. */
static void find_lifetimes(ig_frame *frame, slot_list *values, slot_list *roots) {
    for (int s = 0; s < frame->plan->step_count; s++) {
        const ig_node *node = frame->plan->steps[s].node;
        for (int i = 0; frame->jobs[s].timing == IG_PLANNED && i < node->out_count; i++) {
            if (!node->out[i]) continue;
            ig_slot *slot = ig_slot_of(frame, node->out[i]), *root = flatten(slot);
            IG_PUSH(&frame->scratch, *values, slot);
            if (!is_in_frame(root)) continue;
            if (!root->dies) {
                root->born = s;
                IG_PUSH(&frame->scratch, *roots, root);
            }
            root->dies = (int)ig_max(root->dies, frame->plan->last_use[node->out[i]->id] + 1);
        }
    }
}

static size_t end_of(const ig_slot *root) {
    size_t bytes = ig_tensor_bytes(&root->tensor);
    return root->offset + (size_t)ig_round_up((int64_t)bytes, IG_ALIGNMENT);
}

/* Puts `root` in the lowest gap that holds it, which tends to be memory that is still in cache.
 * `live` is sorted by offset. Returns its new length. */
static size_t place(ig_slot *root, ig_slot **live, size_t count) {
    size_t kept = 0, at = 0;
    for (size_t i = 0; i < count; i++)
        if (live[i]->dies > root->born) live[kept++] = live[i];
    root->offset = 0;
    for (; at < kept && end_of(root) > live[at]->offset; at++) root->offset = end_of(live[at]);
    memmove(live + at + 1, live + at, (kept - at) * sizeof *live);
    live[at] = root;
    return kept + 1;
}

static size_t place_all(ig_arena *scratch, const slot_list *roots) {
    ig_slot **live = IG_NEW(scratch, ig_slot *, roots->count);
    size_t count = 0, total = 0;
    for (size_t i = 0; i < roots->count; i++) {
        count = place(roots->items[i], live, count);
        if (end_of(roots->items[i]) > total) total = end_of(roots->items[i]);
        if (total > SIZE_MAX / 4) ig_out_of_memory(total);
    }
    return total;
}

static void point_at_parent(ig_slot *view) {
    char *base = view->parent->tensor.data;
    view->tensor.data = base ? base + view->offset : NULL;
}

void ig_lay_out_memory(ig_frame *frame) {
    slot_list values = {0}, roots = {0};
    ig_arena_reset(&frame->scratch);
    find_lifetimes(frame, &values, &roots);
    size_t total = place_all(&frame->scratch, &roots);
    char *memory = ig_buffer_reserve(&frame->memory, total, &frame->runner->budget);
    for (size_t i = 0; i < roots.count; i++)
        roots.items[i]->tensor.data = memory + roots.items[i]->offset;
    frame->movable = (__typeof__(frame->movable)){0};
    for (size_t i = 0; i < values.count; i++) {
        ig_slot *slot = values.items[i];
        if (!slot->parent) continue;
        point_at_parent(slot);
        if (slot->parent->is_input || slot->parent->dies > frame->plan->step_count)
            IG_PUSH(&frame->state, frame->movable, slot);
    }
}

/* The holder of an output's memory, if it holds nothing else. */
static ig_slot *sole_holder(const ig_frame *frame, size_t output) {
    ig_slot *slot = ig_slot_of(frame, frame->plan->graph->outputs.items[output].value);
    ig_slot *root = slot->parent ? slot->parent : slot;
    bool whole = ig_tensor_bytes(&root->tensor) == ig_tensor_bytes(&slot->tensor);
    return is_in_frame(root) && whole ? root : NULL;
}

void ig_bind_memory(ig_frame *frame, const ig_tensor *const *inputs, void *const *targets) {
    const ig_graph *graph = frame->plan->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        ig_slot_of(frame, graph->inputs.items[i])->tensor.data = inputs[i]->data;
    for (size_t i = 0; targets && i < graph->outputs.count; i++) {
        ig_slot *root = sole_holder(frame, i);
        if (!root) continue;
        root->tensor.data = targets[i] ? targets[i] : (char *)frame->memory.data + root->offset;
    }
    for (size_t i = 0; i < frame->movable.count; i++) point_at_parent(frame->movable.items[i]);
}
