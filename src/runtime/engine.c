/* Opening an engine's plans. */
#include "runtime/engine.h"

#include <inttypes.h>

#include "base/names.h"
#include "base/os.h"
#include "runtime/device.h"

static ig_status read_plan(const ig_engine *engine, ig_arena *arena, const ig_plan_image *image,
                           const ig_backend *built_for, ig_model **model, ig_plan **plan) {
    IG_TRY(ig_onnx_read_plan(arena, image->skeleton, &image->blobs, model));
    IG_TRY(ig_make_plan(arena, (*model)->graph, built_for, plan));
    if (built_for->place == IG_HOST) return IG_OK;
    ig_lend_host_tactics(*plan, engine->host);
    IG_TRY(ig_upload_plan(arena, engine->backend, engine->plan, *plan));
    for (size_t i = 0; i < image->blobs.count; i++)
        ig_release_mapped_pages(&engine->arena, image->blobs.items[i]);
    return IG_OK;
}

ig_status ig_expect_device(const ig_engine *engine) {
    if (engine->backend->place == IG_DEVICE) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "the engine runs on the CPU, and this call needs a GPU");
}

/* ---- Descriptions ---- */

static ig_port input_port(const ig_engine *engine, const ig_value *input) {
    ig_port port = {
        .name = input->name ? input->name : "", .type = input->fact.type, .place = input->place};
    for (int role = 0; role < IG_SHAPE_ROLES; role++) {
        const ig_shape_hint *hint =
            ig_find_shape(&engine->settings, 0, port.name, (ig_shape_role)role);
        if (hint && hint->rank == port.type.rank) port.shapes[role] = hint->dim;
    }
    return port;
}

/* What was inferred, with the model's own word for what could not be. */
static ig_port output_port(const ig_output *output) {
    const ig_type *declared = &output->declared;
    ig_type type = output->value->fact.type;
    if (type.dtype == IG_UNDEFINED) {
        type = *declared;
        type.rank = IG_UNKNOWN_RANK;
    }
    /* Inference is cautious: a value that a loop starts as an optional stays one. */
    if (declared->dtype != IG_UNDEFINED) type.optional = declared->optional;
    for (int i = 0; type.rank == declared->rank && i < type.rank; i++)
        if (!ig_dim_is_const(type.dim[i]) && ig_dim_name(declared->dim[i]))
            type.dim[i] = declared->dim[i];
    return (ig_port){.name = output->name, .type = type, .place = output->value->place};
}

static ig_ports layer_ports(ig_arena *arena, ig_value *const *values, int count) {
    ig_ports ports = {.items = IG_NEW(arena, ig_port, count)};
    for (int i = 0; i < count; i++) {
        const ig_value *value = values[i];
        if (!value || value->fact.constant) continue;
        const char *name = value->name ? value->name : ig_format(arena, "value_%d", value->id);
        ports.items[ports.count++] =
            (ig_port){.name = name, .type = value->fact.type, .place = value->place};
    }
    return ports;
}

static void describe_layers(ig_engine *engine) {
    ig_arena *arena = &engine->opened;
    ig_map taken = {0};
    engine->layers = IG_NEW(arena, ig_layer, engine->plan->step_count);
    for (int i = 0; i < engine->plan->step_count; i++) {
        const ig_step *step = &engine->plan->steps[i];
        const ig_node *node = step->node;
        const char *tactic =
            step->tactic ? step->tactic->name : ig_clerical_work(node, engine->backend);
        bool falls_to_host = !tactic || (step->tactic && step->kind == IG_HOST_STEP);
        engine->layers[i] = (ig_layer){.name = ig_unique_name(arena, &taken, node->name),
                                       .tactic = tactic ? tactic : "reference",
                                       .device = falls_to_host ? "cpu" : engine->backend->device,
                                       .step = step,
                                       .inputs = layer_ports(arena, node->in, node->in_count),
                                       .outputs = layer_ports(arena, node->out, node->out_count)};
    }
}

static void add_property(ig_engine *engine, const char *key, const char *value) {
    IG_PUSH(&engine->opened, engine->properties, ((ig_property){key, value}));
}

static void add_number(ig_engine *engine, const char *key, int64_t value) {
    add_property(engine, key, ig_format(&engine->opened, "%" PRId64, value));
}

/* Only float32 tensors have ranges. */
static void set_scales(ig_ports *ports, const ig_map *ranges) {
    for (size_t i = 0; i < ports->count; i++) {
        ig_port *port = &ports->items[i];
        const ig_tensor_range *range = ig_map_find(ranges, port->name);
        if (range && port->type.dtype == IG_INT8) port->scale = ig_symmetric_scale(range);
    }
}

void ig_describe_accuracy(ig_engine *engine) {
    const ig_precision *p = &engine->settings.precision;
    ig_map ranges = ig_ranges_by_tensor(&engine->opened, &p->ranges);
    set_scales(&engine->inputs, &ranges);
    set_scales(&engine->outputs, &ranges);
    if (p->ranges.count) add_number(engine, "calibrated", !p->uncalibrated && !p->is_stale);
    if (!p->measured.target) return;
    add_property(engine, "error_budget", ig_format(&engine->opened, "%g", p->measured.budget));
    add_property(engine, "error_target", p->measured.target);
    add_property(engine, "error_data", p->measured.on_generated_inputs ? "generated" : "given");
}

static void list_properties(ig_engine *engine, const char *target) {
    const ig_model *model = engine->model;
    const ig_backend *backend = engine->backend;
    add_property(engine, "producer_name", model->producer_name);
    add_property(engine, "graph_name", model->graph->name);
    add_property(engine, "domain", model->domain);
    add_property(engine, "description", model->description);
    add_property(engine, "graph_description", model->graph_description);
    add_number(engine, "version", model->version);
    add_property(engine, "device", backend->device);
    add_property(engine, "target", target);
    add_number(engine, "threads", engine->threads);
    if (backend->place == IG_HOST) return;
    ig_device_info info = backend->calls->describe(backend);
    add_number(engine, "device_index", engine->gpu);
    add_property(engine, "device_name", info.name);
    add_property(engine, "compute_capability",
                 ig_format(&engine->opened, "%d.%d", backend->version / 10, backend->version % 10));
    add_number(engine, "device_memory", (int64_t)info.memory_bytes);
    add_number(engine, "multiprocessors", backend->units);
    add_number(engine, "integrated", info.integrated);
}

ig_status ig_open_plan(ig_engine *engine, const ig_plan_image *image, const ig_backend *built_for) {
    double start = ig_seconds();
    ig_arena *arena = &engine->opened;
    ig_arena_free(arena);
    engine->general = image->general;
    engine->is_measured = image->is_measured && built_for == engine->backend;
    engine->inputs = engine->outputs = (ig_ports){0};
    engine->properties = (__typeof__(engine->properties)){0};
    IG_TRY(read_plan(engine, arena, image, built_for, &engine->model, &engine->plan));
    const ig_graph *graph = engine->model->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        IG_PUSH(arena, engine->inputs, input_port(engine, graph->inputs.items[i]));
    for (size_t i = 0; i < graph->outputs.count; i++)
        IG_PUSH(arena, engine->outputs, output_port(&graph->outputs.items[i]));
    describe_layers(engine);
    list_properties(engine, image->target);
    add_property(engine, "deserialize_seconds", ig_format(arena, "%g", ig_seconds() - start));
    return IG_OK;
}

/* ---- The plan without assumptions ---- */

static ig_status find_general_plan(const ig_engine *engine, ig_plan_image *image) {
    ig_fallback *fallback = engine->fallback;
    ig_log(&engine->log, IG_LOG_INFO,
           "These input shapes are unlike those that the plan assumes: %s a general plan",
           engine->general ? "loading" : "building");
    if (!engine->general) return fallback->build(engine, &fallback->arena, image);
    *image = *engine->general;
    if (!engine->image.checksums) return IG_OK;
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_verify_plan(&engine->image, image, engine->threads);
}

static ig_status make_fallback(void *argument) {
    const ig_engine *engine = argument;
    ig_fallback *fallback = engine->fallback;
    ig_plan_image image;
    ig_model *model;
    ig_plan *plan;
    IG_TRY(find_general_plan(engine, &image));
    IG_TRY(read_plan(engine, &fallback->arena, &image, engine->plan->backend, &model, &plan));
    fallback->plan = plan;
    return IG_OK;
}

ig_status ig_fallback_plan(const ig_engine *engine, const ig_plan **plan) {
    ig_fallback *fallback = engine->fallback;
    ig_lock_acquire(fallback->lock);
    ig_status status = fallback->plan ? IG_OK : ig_protect(make_fallback, (void *)engine);
    if (status) ig_arena_free(&fallback->arena);
    *plan = fallback->plan;
    ig_lock_release(fallback->lock);
    return status;
}
