/* Replaying runs of device steps as graphs, each of which costs the host one launch.
 *
 * A graph holds addresses, so it is kept under a key made of those that can change while the shapes
 * do not. It is captured when a key comes a second time. By then the steps have allocated what they
 * need, and a caller whose shapes or addresses never repeat pays nothing. */
#include "base/map.h"
#include "runtime/device.h"

enum { GRAPHS_KEPT = 8, FEWEST_STEPS = 2 };

typedef struct recording {
    uint64_t key;
    void *graph;       /* NULL if the key has come only once */
    uint64_t last_use; /* 0 if there is no key either */
} recording;

/* Steps with no work for the host between them. */
typedef struct ig_segment {
    int first, end;
    uint64_t uses;
    recording recordings[GRAPHS_KEPT];
} ig_segment;

/* ---- Finding segments ---- */

/* What a step reads on the host is fixed by the capture, so it must be fixed by the shapes. */
static bool can_capture(const ig_job *job) {
    const ig_node *node = job->step->node;
    if (job->timing != IG_PLANNED || (node->op->flags & IG_OP_RANDOM)) return false;
    if (job->step->kind != IG_DEVICE_STEP && job->step->kind != IG_UPLOAD_STEP) return false;
    for (int i = 0; i < node->in_count && !(node->op->flags & IG_OP_READS_SHAPES); i++)
        if (node->in[i] && node->in[i]->place == IG_HOST &&
            ig_slot_of(job->frame, node->in[i])->timing != IG_EARLY)
            return false;
    return true;
}

void ig_find_segments(ig_frame *frame) {
    int count = frame->plan->step_count, first = 0, working = 0;
    for (int i = 0; i <= count; i++) {
        if (i < count && !ig_job_has_work(&frame->jobs[i])) continue;
        if (i < count && can_capture(&frame->jobs[i])) {
            working++;
            continue;
        }
        if (working >= FEWEST_STEPS)
            IG_PUSH(&frame->state, frame->device->segments,
                    ((ig_segment){.first = first, .end = i}));
        first = i + 1;
        working = 0;
    }
}

/* A graph that is still running may be reading pinned memory that is about to be rewritten. */
static ig_status discard(ig_device *device, recording *r) {
    void *graph = r->graph;
    *r = (recording){0};
    if (!graph) return IG_OK;
    ig_status status = ig_synchronize(device);
    device->calls->destroy_graph(device->backend, graph);
    return status;
}

ig_status ig_forget_segments(ig_frame *frame) {
    ig_device_frame *own = frame->device;
    for (int i = 0; i < frame->plan->step_count; i++) own->staging[i].settled = false;
    for (; own->segments.count; own->segments.count--) {
        ig_segment *segment = &own->segments.items[own->segments.count - 1];
        for (int i = 0; i < GRAPHS_KEPT; i++)
            IG_TRY(discard(frame->runner->device, &segment->recordings[i]));
    }
    own->segments = (__typeof__(own->segments)){0};
    return IG_OK;
}

/* ---- Running them ---- */

static uint64_t mix_address(uint64_t key, const ig_frame *frame, const ig_value *value) {
    const ig_slot *slot = ig_slot_of(frame, value);
    bool matters = value->place == IG_DEVICE && slot->timing == IG_PLANNED;
    return matters ? ig_mix(key, (uintptr_t)slot->tensor.data) : key;
}

static uint64_t current_key(const ig_frame *frame) {
    const ig_graph *graph = frame->plan->graph;
    const ig_buffer *scratch = &frame->runner->device->scratch;
    uint64_t key = ig_mix((uintptr_t)scratch->data, scratch->capacity);
    for (size_t i = 0; i < graph->inputs.count; i++)
        key = mix_address(key, frame, graph->inputs.items[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        key = mix_address(key, frame, graph->outputs.items[i].value);
    return key;
}

static ig_status capture(ig_frame *frame, const ig_segment *segment, void **graph) {
    ig_device *device = frame->runner->device;
    IG_TRY(device->calls->begin_capture(device->stream));
    ig_status status = ig_run_steps(frame, segment->first, segment->end);
    void *captured = NULL;
    ig_status ending = device->calls->end_capture(device->stream, &captured);
    if (!status) {
        if (!ending) *graph = captured;
        return ending;
    }
    if (!ending) device->calls->destroy_graph(device->backend, captured);
    ig_status_free(ending);
    return status;
}

/* Any thread of the program spoils a capture by waiting for the whole device. The steps are then
 * launched one by one, which also reports an error that was their own. */
static ig_status replay(ig_frame *frame, const ig_segment *segment, recording *r) {
    ig_device *device = frame->runner->device;
    if (!r->graph) ig_status_free(capture(frame, segment, &r->graph));
    return r->graph ? device->calls->replay(device->stream, r->graph)
                    : ig_run_steps(frame, segment->first, segment->end);
}

/* The key's own recording, else the one that has gone unused for longest. */
static recording *find_recording(ig_segment *segment, uint64_t key) {
    recording *oldest = segment->recordings;
    for (recording *r = oldest; r < segment->recordings + GRAPHS_KEPT; r++) {
        if (r->last_use && r->key == key) return r;
        if (r->last_use < oldest->last_use) oldest = r;
    }
    return oldest;
}

static ig_status run_segment(ig_frame *frame, ig_segment *segment) {
    ig_device *device = frame->runner->device;
    uint64_t key = current_key(frame);
    recording *r = find_recording(segment, key);
    if (r->last_use && r->key == key) {
        IG_TRY(replay(frame, segment, r));
    } else {
        IG_TRY(discard(device, r));
        IG_TRY(ig_run_steps(frame, segment->first, segment->end));
        r->key = current_key(frame); /* the scratch may have grown */
    }
    r->last_use = ++segment->uses;
    return IG_OK;
}

ig_status ig_run_segments(ig_frame *frame) {
    bool use_graphs = frame->runner->device->use_graphs && !frame->tallies;
    int done = 0;
    for (size_t i = 0; use_graphs && i < frame->device->segments.count; i++) {
        ig_segment *segment = &frame->device->segments.items[i];
        IG_TRY(ig_run_steps(frame, done, segment->first));
        IG_TRY(run_segment(frame, segment));
        done = segment->end;
    }
    return ig_run_steps(frame, done, frame->plan->step_count);
}
