/* Putting a plan's kernels and weights on the device. */
#include "base/map.h"
#include "runtime/device.h"

enum { WEIGHT_ALIGNMENT = 256 };

typedef struct weight {
    ig_bytes bytes;
    void *address;
} weight;

/* One of the plan's pointers, which is to get a weight's address. */
typedef struct reference {
    const weight *to;
    void **pointer;
} reference;

typedef struct uploader {
    ig_arena *arena;
    const ig_backend *backend;
    ig_map modules, known_weights, earlier_weights; /* by their ig_bytes */
    IG_LIST(weight *) weights;
    IG_LIST(reference) references;
} uploader;

static ig_status load_code(uploader *u, ig_step *step) {
    const ig_device_calls *calls = u->backend->calls;
    const ig_bytes *bytes = &step->node->code;
    if (!bytes->data) return IG_OK;
    void *module = ig_map_get(&u->modules, bytes, sizeof *bytes);
    if (!module) {
        IG_TRY(calls->load_module(u->backend, u->arena, *bytes, &module));
        ig_map_put(u->arena, &u->modules, bytes, sizeof *bytes, module);
    }
    return calls->find_code(u->backend, u->arena, module, step->node->entry, &step->code);
}

static void add_weight(uploader *u, ig_bytes bytes, void **pointer) {
    weight *w = ig_map_get(&u->earlier_weights, &bytes, sizeof bytes);
    if (!w) w = ig_map_get(&u->known_weights, &bytes, sizeof bytes);
    if (!w) {
        w = ig_duplicate(u->arena, &(weight){.bytes = bytes}, sizeof *w);
        ig_map_put(u->arena, &u->known_weights, &w->bytes, sizeof bytes, w);
        IG_PUSH(u->arena, u->weights, w);
    }
    IG_PUSH(u->arena, u->references, ((reference){w, pointer}));
}

static void add_constants(uploader *u, ig_plan *plan, const ig_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *value = node->in[i];
        const ig_tensor *constant = value ? value->fact.constant : NULL;
        if (constant && value->place == IG_DEVICE)
            add_weight(u, (ig_bytes){constant->data, ig_tensor_bytes(constant)},
                       &plan->device_constants[value->id]);
    }
}

static ig_status visit(uploader *u, ig_plan *plan) {
    plan->device_constants = IG_NEW(u->arena, void *, plan->graph->value_count);
    for (ig_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        IG_TRY(ig_at_node(load_code(u, step), step->node));
        if (step->node->packed.data) add_weight(u, step->node->packed, &step->packed);
        add_constants(u, plan, step->node);
        for (int i = 0; i < step->body_count; i++) IG_TRY(visit(u, step->bodies[i]));
    }
    return IG_OK;
}

static size_t room_for(const weight *w) {
    return (size_t)ig_round_up((int64_t)w->bytes.size, WEIGHT_ALIGNMENT);
}

static ig_status allocate_weights(const uploader *u) {
    const ig_backend *backend = u->backend;
    bool separate = backend->calls->describe(backend).separate_tensors;
    size_t total = 0;
    void *next = NULL;
    for (size_t i = 0; i < u->weights.count; i++) total += room_for(u->weights.items[i]);
    if (!separate) IG_TRY(ig_device_alloc(backend, u->arena, total, &next));
    for (size_t i = 0; i < u->weights.count; i++) {
        weight *w = u->weights.items[i];
        if (separate) IG_TRY(ig_device_alloc(backend, u->arena, w->bytes.size, &next));
        w->address = next;
        next = (char *)next + room_for(w);
    }
    return IG_OK;
}

static ig_status copy_weights(const uploader *u, void *stream) {
    for (size_t i = 0; i < u->weights.count; i++) {
        const weight *w = u->weights.items[i];
        if (w->bytes.size)
            IG_TRY(u->backend->calls->copy(stream, IG_TO_DEVICE, w->address, w->bytes.data,
                                           w->bytes.size));
    }
    return u->backend->calls->synchronize(stream, NULL);
}

ig_status ig_upload_plan(ig_arena *arena, const ig_backend *backend, const ig_plan *first,
                         ig_plan *plan) {
    uploader u = {.arena = arena, .backend = backend, .earlier_weights = first->uploaded};
    IG_TRY(visit(&u, plan));
    plan->uploaded = u.known_weights;
    IG_TRY(ig_where(allocate_weights(&u), "the weights"));
    for (size_t i = 0; i < u.references.count; i++)
        *u.references.items[i].pointer = u.references.items[i].to->address;
    void *stream;
    IG_TRY(backend->calls->open_copy_stream(backend, NULL, &stream));
    ig_status status = copy_weights(&u, stream);
    backend->calls->close_stream(stream);
    return status;
}
