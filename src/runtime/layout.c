/* The memory plan: values whose lifetimes do not overlap share addresses. */
#include "base/pages.h"
#include "base/threads.h"
#include "runtime/branches.h"
#include "runtime/device.h"
#include "runtime/offsets.h"

/* A device reads memory in longer lines than the host. */
enum { DEVICE_ALIGNMENT = 256 };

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

/* Lists the planned values, and for each place, those that hold memory in the order in which it is
 * first used. */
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
                IG_PUSH(&frame->scratch, roots[node->out[i]->place], root);
            }
            root->dies = (int)ig_max(root->dies, frame->plan->last_use[node->out[i]->id] + 1);
        }
    }
}

static size_t place_all(ig_arena *scratch, const slot_list *roots, int alignment) {
    return ig_assign_offsets(scratch, roots->items, roots->count, alignment);
}

static void point_at_parent(ig_slot *view) {
    char *base = view->parent->tensor.data;
    view->tensor.data = base ? base + view->offset : NULL;
}

static void settle(ig_slot *root, void *address) {
    root->tensor.data = root->home = address;
}

static void settle_all(const slot_list *roots, char *memory) {
    for (size_t i = 0; i < roots->count; i++)
        settle(roots->items[i], memory + roots->items[i]->offset);
}

static ig_status lay_out_on_device(ig_frame *frame, const slot_list *roots) {
    ig_device *device = frame->runner->device;
    ig_device_frame *own = frame->device;
    if (!own->separate) {
        size_t total = place_all(&frame->scratch, roots, DEVICE_ALIGNMENT);
        IG_TRY(ig_reserve_on(device, IG_DEVICE_MEMORY, &own->memory, total));
        settle_all(roots, own->memory.data);
    }
    for (size_t i = 0; own->separate && i < roots->count; i++) {
        ig_slot *root = roots->items[i];
        ig_buffer *buffer = &own->separate[root - frame->slots];
        IG_TRY(ig_reserve_on(device, IG_DEVICE_MEMORY, buffer, ig_tensor_bytes(&root->tensor)));
        settle(root, buffer->data);
    }
    return IG_OK;
}

static void touch_page(void *memory, int64_t page, int worker) {
    (void)worker;
    ((volatile char *)memory)[page * IG_HUGE_PAGE] = 0;
}

/* The threads of a layer would each meet the same fresh page, and wait while one of them clears it.
 */
static void touch_new_pages(ig_frame *frame, size_t used) {
    size_t pages = used / IG_HUGE_PAGE, first = frame->touched_pages;
    if (pages <= first) return;
    ig_parallel(frame->runner->threads, (int64_t)(pages - first), touch_page,
                (char *)frame->memory.data + first * IG_HUGE_PAGE);
    frame->touched_pages = pages;
}

ig_status ig_lay_out_memory(ig_frame *frame) {
    slot_list values = {0}, roots[IG_DEVICE + 1] = {0};
    ig_arena_reset(&frame->scratch);
    find_lifetimes(frame, &values, roots);
    for (size_t i = 0; i < roots[IG_HOST].count; i++)
        ig_widen_lifetime(frame, roots[IG_HOST].items[i]);
    size_t total = place_all(&frame->scratch, &roots[IG_HOST], IG_ALIGNMENT);
    settle_all(&roots[IG_HOST], ig_buffer_reserve(&frame->memory, total, &frame->runner->budget));
    touch_new_pages(frame, total);
    if (frame->device) IG_TRY(lay_out_on_device(frame, &roots[IG_DEVICE]));
    frame->movable = (__typeof__(frame->movable)){0};
    for (size_t i = 0; i < values.count; i++) {
        ig_slot *slot = values.items[i];
        if (!slot->parent) continue;
        point_at_parent(slot);
        if (slot->parent->is_input || slot->parent->dies > frame->plan->step_count)
            IG_PUSH(&frame->state, frame->movable, slot);
    }
    return IG_OK;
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
        root->tensor.data = targets[i] ? targets[i] : root->home;
    }
    for (size_t i = 0; i < frame->movable.count; i++) point_at_parent(frame->movable.items[i]);
}
