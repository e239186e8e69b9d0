/* Runs one GPU tactic as the runtime would, in each layout, and compares its results. */
#include <string.h>

#include "graph/infer.h"
#include "support/gpu.h"
#include "support/ports.h"

/* Where one port alone is out of line, a check of alignment that forgets it cannot hide. */
typedef enum layout { DENSE, ONE_MISALIGNED, ALIGNED_ROWS, ONE_RAGGED, LAYOUT_COUNT } layout;

static const char *const layout_names[] = {"dense", "misaligned", "strided", "ragged strides"};

/* Ports are numbered with the inputs first. */
enum { FIRST_OUTPUT = LAYER_MAX_PORTS, PORT_COUNT = 2 * LAYER_MAX_PORTS, ALIGNED_GAP = 16 };

typedef struct trial {
    test_layer *layer;
    const ig_tactic *tactic;
    const ig_backend *backend;
    const void *code;
    void *packed;
    ig_arena *arena;
    void *stream;
    layout layout;
    int odd_port;
    ig_tensor *ports[PORT_COUNT];
} trial;

/* ---- Memory ---- */

static void release_block(void *memory) {
    const ig_backend *backend = gpu_backend();
    backend->calls->release(backend, IG_DEVICE_MEMORY, memory);
}

static void copy_now(const trial *t, ig_direction direction, void *to, const void *from,
                     size_t size) {
    assert_ok(t->backend->calls->copy(t->stream, direction, to, from, size));
    assert_ok(t->backend->calls->synchronize(t->stream, NULL));
}

static unsigned char *upload(const trial *t, const void *data, size_t size) {
    void *memory;
    assert_ok(t->backend->calls->allocate(t->backend, IG_DEVICE_MEMORY, size, &memory));
    ig_arena_defer(t->arena, release_block, memory);
    copy_now(t, IG_TO_DEVICE, memory, data, size);
    return memory;
}

static size_t skew_of(const trial *t, int port) {
    return t->layout == ONE_MISALIGNED && port == t->odd_port ? element_bytes(t->ports[port]) : 0;
}

/* Gives a port its memory, which holds `contents` or else filler. */
static void place_port(const trial *t, int port, const ig_tensor *contents) {
    ig_tensor *tensor = t->ports[port];
    size_t skew = skew_of(t, port), size = skew + span_bytes(tensor);
    unsigned char *image = guarded_block(t->arena, size);
    tensor->data = image + skew;
    if (contents) ig_copy_tensor(tensor, contents);
    tensor->data = upload(t, image, size) + skew;
}

/* ---- Ports ---- */

static bool is_on_host(const trial *t, int port) {
    return port < FIRST_OUTPUT &&
           (ig_reads_value(t->layer->node->op, port) || ig_has_port(t->tactic->host_inputs, port));
}

static bool has_device_data(const trial *t, int port) {
    if (port >= FIRST_OUTPUT) return t->ports[port] != NULL;
    return t->ports[port] && !is_on_host(t, port) && !ig_has_port(t->tactic->packed_inputs, port);
}

static bool sizes_itself(const trial *t) {
    return t->layer->node->op->flags & IG_OP_SIZES_ITSELF;
}

static bool may_stride(const trial *t, int port) {
    if (!has_device_data(t, port) || t->ports[port]->rank < 2) return false;
    if (port >= FIRST_OUTPUT) return ig_has_port(t->tactic->strided_outputs, port - FIRST_OUTPUT);
    return !constant_input(t->layer, port) && ig_has_port(t->tactic->strided_inputs, port);
}

static void shape_ports(trial *t) {
    const ig_node *node = t->layer->node;
    ig_tensor *shapes = IG_NEW(t->arena, ig_tensor, LAYER_MAX_PORTS);
    bool known = true;
    if (!sizes_itself(t))
        assert_ok(ig_infer_shapes(node, t->layer->inputs, shapes, t->arena, &known));
    assert_true(known);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) t->ports[FIRST_OUTPUT + i] = &shapes[i];
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i]) continue;
        t->ports[i] = ig_duplicate(t->arena, t->layer->inputs[i], sizeof(ig_tensor));
        t->ports[i]->data = NULL;
    }
}

/* Returns false if no port can take the layout. Each gets a gap of its own, so that mixing up two
 * strides shows. */
static bool lay_out_ports(trial *t) {
    bool strided = t->layout >= ALIGNED_ROWS;
    int ports[PORT_COUNT], count = 0;
    for (int port = 0; port < PORT_COUNT; port++)
        if (strided ? may_stride(t, port) : has_device_data(t, port)) ports[count++] = port;
    if (!count) return t->layout == DENSE;
    t->odd_port = ports[random_between(0, count - 1)];
    for (int i = 0; strided && i < count; i++) {
        ig_tensor *tensor = t->ports[ports[i]];
        bool ragged = t->layout == ONE_RAGGED && ports[i] == t->odd_port;
        tensor->row_stride =
            ig_round_up(row_length(tensor), ALIGNED_GAP) + ALIGNED_GAP * (i + 1) + ragged;
    }
    return true;
}

/* The early ones are those whose data `prepare` may see. */
static void fill_inputs(const trial *t, bool early) {
    for (int i = 0; i < FIRST_OUTPUT; i++) {
        bool is_early = constant_input(t->layer, i) || ig_reads_value(t->layer->node->op, i);
        if (!t->ports[i] || is_early != early) continue;
        if (is_on_host(t, i)) t->ports[i]->data = t->layer->inputs[i]->data;
        if (has_device_data(t, i)) place_port(t, i, t->layer->inputs[i]);
    }
}

static ig_status allocate_output(const ig_launch *launch, int output, const ig_tensor *shape) {
    const trial *t = launch->owner;
    ig_tensor *tensor = t->ports[FIRST_OUTPUT + output];
    if (!tensor) return IG_OK;
    IG_TRY(ig_check_dims(shape->rank, shape->dim));
    *tensor = ig_tensor_of(shape->dtype, shape->rank, shape->dim);
    place_port(t, FIRST_OUTPUT + output, NULL);
    return IG_OK;
}

/* ---- Running ---- */

static ig_status run_as_graph(const trial *t, const ig_launch *launch) {
    const ig_device_calls *calls = t->backend->calls;
    void *graph = NULL;
    assert_ok(calls->begin_capture(t->stream));
    ig_status status = t->tactic->run(launch);
    ig_status ended = calls->end_capture(t->stream, &graph);
    if (status) ig_status_free(ended);
    if (!status) status = ended;
    if (!status) status = calls->replay(t->stream, graph);
    if (!status) status = calls->synchronize(t->stream, NULL);
    calls->destroy_graph(t->backend, graph);
    return status;
}

static ig_status run_tactic(trial *t) {
    const ig_node *node = t->layer->node;
    ig_launch launch = {.node = node,
                        .tactic = t->tactic,
                        .in = (const ig_tensor *const *)t->ports,
                        .out = t->ports + FIRST_OUTPUT,
                        .in_count = node->in_count,
                        .out_count = node->out_count,
                        .packed = t->packed,
                        .threads = 1,
                        .backend = t->backend,
                        .stream = t->stream,
                        .code = t->code,
                        .allocate = allocate_output,
                        .owner = t};
    bool has_work = sizes_itself(t);
    for (int port = FIRST_OUTPUT; port < PORT_COUNT; port++)
        has_work |= t->ports[port] && ig_count(t->ports[port]) > 0;
    if (!has_work) return IG_OK;
    fill_inputs(t, true);
    if (t->tactic->prepare) t->tactic->prepare(&launch, t->arena);
    fill_inputs(t, false);
    for (int port = FIRST_OUTPUT; port < PORT_COUNT && !sizes_itself(t); port++)
        if (t->ports[port]) place_port(t, port, NULL);
    launch.scratch = upload(t, guarded_block(t->arena, launch.scratch_bytes), launch.scratch_bytes);
    if (t->layout == ONE_MISALIGNED && !sizes_itself(t)) return run_as_graph(t, &launch);
    IG_TRY(t->tactic->run(&launch));
    return t->backend->calls->synchronize(t->stream, NULL);
}

static double storage_rounding(ig_dtype dtype) {
    return dtype == IG_FLOAT16 ? 0x1p-10 : dtype == IG_BFLOAT16 ? 0x1p-7 : 0;
}

static ig_status check_output(const trial *t, int port, const ig_tensor *expected) {
    ig_tensor found = *t->ports[port];
    if (!found.dtype) return ig_fail(IG_BAD_ENGINE, "it did not allocate an output");
    ig_tensor *dense = ig_new_tensor(t->arena, found.dtype, found.rank, found.dim);
    if (ig_count(&found)) {
        size_t skew = skew_of(t, port), size = skew + span_bytes(&found);
        unsigned char *image = ig_alloc_data(t->arena, size);
        copy_now(t, IG_TO_HOST, image, (unsigned char *)found.data - skew, size);
        found.data = image + skew;
        if (!is_filler(image, skew) || !gaps_hold(&found))
            return ig_fail(IG_BAD_ENGINE, "it wrote outside an output");
        ig_copy_tensor(dense, &found);
    }
    const char *problem =
        find_difference(t->layer, t->tactic, dense, expected, storage_rounding(found.dtype));
    return problem ? ig_fail(IG_BAD_ENGINE, "%s", problem) : IG_OK;
}

static ig_status try_layout(trial t, const ig_tensor *const *expected) {
    shape_ports(&t);
    if (!lay_out_ports(&t)) return IG_OK;
    ig_status status = run_tactic(&t);
    for (int i = 0; expected && !status && i < LAYER_MAX_PORTS; i++)
        if (t.ports[FIRST_OUTPUT + i]) status = check_output(&t, FIRST_OUTPUT + i, expected[i]);
    return ig_where(status, "%s on %s, %s", t.tactic->name, t.backend->target,
                    layout_names[t.layout]);
}

ig_status try_gpu_tactic(test_layer *layer, const ig_tactic *tactic,
                         const ig_tensor *const *expected) {
    ig_arena arena = {0};
    trial t = {layer, tactic, gpu_backend(), .arena = &arena};
    if (tactic->source) t.code = gpu_code(tactic->source(tactic, layer->node, t.backend, &arena));
    assert_ok(t.backend->calls->open_stream(t.backend, &t.stream));
    ig_bytes packed = pack_weights(layer, tactic, &arena);
    if (packed.data) t.packed = upload(&t, packed.data, packed.size);
    ig_status status = IG_OK;
    for (t.layout = DENSE; !status && t.layout < LAYOUT_COUNT; t.layout++)
        status = try_layout(t, expected);
    t.backend->calls->close_stream(t.stream);
    ig_arena_free(&arena);
    return status;
}
