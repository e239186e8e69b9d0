/* Describing an engine: its properties, inputs, outputs and layers. */
#include <ingot/precision.h>
#include <ingot/tuning.h>

#include <string.h>

#include "onnx/schema.h"
#include "ops/fused/quantized.h"
#include "runtime/engine.h"

size_t ig_engine_metadata_count(const ig_engine *engine) {
    return engine->model->metadata.count;
}

const char *ig_engine_metadata_key(const ig_engine *engine, size_t index) {
    return index < engine->model->metadata.count ? engine->model->metadata.items[index].key : NULL;
}

const char *ig_engine_metadata_value(const ig_engine *engine, size_t index) {
    return index < engine->model->metadata.count ? engine->model->metadata.items[index].value
                                                 : NULL;
}

const char *ig_engine_property(const ig_engine *engine, const char *key) {
    for (size_t i = 0; i < engine->properties.count; i++)
        if (!strcmp(engine->properties.items[i].key, key)) return engine->properties.items[i].value;
    return NULL;
}

/* ---- Ports ---- */

static const ig_port *port_at(const ig_ports *ports, size_t index) {
    return index < ports->count ? &ports->items[index] : NULL;
}

size_t ig_engine_input_count(const ig_engine *engine) {
    return engine->inputs.count;
}

size_t ig_engine_output_count(const ig_engine *engine) {
    return engine->outputs.count;
}

const ig_port *ig_engine_input(const ig_engine *engine, size_t index) {
    return port_at(&engine->inputs, index);
}

const ig_port *ig_engine_output(const ig_engine *engine, size_t index) {
    return port_at(&engine->outputs, index);
}

const char *ig_port_name(const ig_port *port) {
    return port->name;
}

ig_kind ig_port_kind(const ig_port *port) {
    return port->type.kind;
}

bool ig_port_is_optional(const ig_port *port) {
    return port->type.optional;
}

bool ig_port_is_on_device(const ig_port *port) {
    return port->place == IG_DEVICE;
}

ig_dtype ig_port_dtype(const ig_port *port) {
    return port->type.dtype;
}

int ig_port_rank(const ig_port *port) {
    return port->type.rank;
}

static ig_dim dim_at(const ig_port *port, int axis) {
    return axis >= 0 && axis < port->type.rank ? port->type.dim[axis] : IG_DIM_UNKNOWN;
}

int64_t ig_port_dim(const ig_port *port, int axis) {
    ig_dim dim = dim_at(port, axis);
    return ig_dim_is_const(dim) ? dim.value : -1;
}

const char *ig_port_dim_name(const ig_port *port, int axis) {
    return ig_dim_name(dim_at(port, axis));
}

float ig_port_scale(const ig_port *port) {
    return port->scale;
}

double ig_engine_output_error(const ig_engine *engine, size_t index) {
    const ig_measurement *measured = &engine->settings.precision.measured;
    return index < measured->errors.count ? measured->errors.items[index].error : -1;
}

/* The model's own are counted in its source. */
size_t ig_engine_marked_count(const ig_engine *engine) {
    const ig_precision *precision = &engine->settings.precision;
    if (!precision->marked.count && !precision->marks_survivors) return 0;
    ig_bytes graph = ig_bytes_field(engine->image.source, IG_MODEL_GRAPH);
    size_t own = ig_count_fields(graph, IG_GRAPH_OUTPUT);
    return own < engine->outputs.count ? engine->outputs.count - own : 0;
}

/* ---- Profiles ---- */

size_t ig_engine_profile_count(const ig_engine *engine) {
    return (size_t)engine->settings.last_profile + 1;
}

const int64_t *ig_engine_profile_shape(const ig_engine *engine, size_t profile, size_t input,
                                       ig_shape_role role) {
    const ig_port *port = ig_engine_input(engine, input);
    if (!port || profile >= ig_engine_profile_count(engine) || (unsigned)role >= IG_SHAPE_ROLES)
        return NULL;
    const ig_shape_hint *hint = ig_find_shape(&engine->settings, (int)profile, port->name, role);
    return hint && hint->rank == port->type.rank ? hint->dim : NULL;
}

/* ---- Layers ---- */

size_t ig_engine_layer_count(const ig_engine *engine) {
    return (size_t)engine->plan->step_count;
}

const ig_layer *ig_engine_layer(const ig_engine *engine, size_t index) {
    return index < ig_engine_layer_count(engine) ? &engine->layers[index] : NULL;
}

const char *ig_layer_name(const ig_layer *layer) {
    return layer->name;
}

const char *ig_layer_type(const ig_layer *layer) {
    return layer->step->node->op->name;
}

const char *ig_layer_tactic(const ig_layer *layer) {
    return layer->tactic;
}

const char *ig_layer_device(const ig_layer *layer) {
    return layer->device;
}

ig_dtype ig_layer_precision(const ig_layer *layer) {
    return ig_step_precision(layer->step);
}

bool ig_layer_has_shared_scale(const ig_layer *layer) {
    const ig_node *node = layer->step->node;
    if (ig_is_quantized_layer(node)) return ig_get_layer_coding(node).dynamic == IG_DYNAMIC_TENSOR;
    return ig_is_op(node, "DynamicQuantizeLinear");
}

const char *ig_layer_origin(const ig_layer *layer, size_t index) {
    const ig_node *node = layer->step->node;
    return index < node->origins.count ? node->origins.items[index] : NULL;
}

const ig_port *ig_layer_input(const ig_layer *layer, size_t index) {
    return port_at(&layer->inputs, index);
}

const ig_port *ig_layer_output(const ig_layer *layer, size_t index) {
    return port_at(&layer->outputs, index);
}
