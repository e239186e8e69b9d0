/* Describes the engine's layers, with the keys of both TensorRT 10 and 11. */
#include "command.h"
#include "console.h"
#include "json.h"

#include <ingot/tuning.h>

typedef struct type_names {
    const char *precision, *datatype, *format;
} type_names;

static type_names names_of(ig_dtype dtype) {
    static const type_names known[IG_DTYPE_COUNT] = {
        [IG_FLOAT32] = {"fp32", "Float", "Row major linear FP32"},
        [IG_FLOAT16] = {"fp16", "Half", "Row major linear FP16 format"},
        [IG_FLOAT64] = {"fp64", "Double", "Double"},
        [IG_BFLOAT16] = {"bf16", "BFloat16", "BFloat16"},
        [IG_FLOAT8E4M3FN] = {"fp8", "FP8", "FP8"},
        [IG_INT8] = {"int8", "Int8", "Row major Int8 format"},
        [IG_UINT8] = {"uint8", "UInt8", "UInt8"},
        [IG_INT16] = {"int16", "Int16", "Int16"},
        [IG_UINT16] = {"uint16", "UInt16", "UInt16"},
        [IG_INT32] = {"int32", "Int32", "Int32"},
        [IG_UINT32] = {"uint32", "UInt32", "UInt32"},
        [IG_INT64] = {"int64", "Int64", "Int64"},
        [IG_UINT64] = {"uint64", "UInt64", "UInt64"},
        [IG_BOOL] = {"bool", "Bool", "Bool"},
    };
    const char *name = ig_dtype_name(dtype);
    return known[dtype].precision ? known[dtype] : (type_names){name, name, name};
}

const char *ig_precision_name(ig_dtype dtype) {
    return names_of(dtype).precision;
}

static json_t *dim_json(const void *port, size_t axis) {
    return json_integer(ig_port_dim(port, (int)axis));
}

static json_t *dims_json(const ig_port *port) {
    return ig_json_array(port, (size_t)ig_max(ig_port_rank(port), 0), dim_json);
}

static const char *location_of(const ig_port *port) {
    return ig_port_is_on_device(port) ? "Device" : "Host";
}

static json_t *tensor_json(const ig_port *port) {
    type_names type = names_of(ig_port_dtype(port));
    return json_pack("{so ss so ss ss ss}", "Name", ig_json_text(ig_port_name(port)), "Location",
                     location_of(port), "Dimensions", dims_json(port), "Format/Datatype",
                     type.format, "Format", "Row major linear", "Datatype", type.datatype);
}

static json_t *input_json(const void *layer, size_t index) {
    return tensor_json(ig_layer_input(layer, index));
}

static json_t *output_json(const void *layer, size_t index) {
    return tensor_json(ig_layer_output(layer, index));
}

static json_t *origin_json(const void *layer, size_t index) {
    return ig_json_text(ig_layer_origin(layer, index));
}

/* trex makes its column of types from ParameterType, and fails if no layer has one. */
static json_t *layer_json(const void *engine, size_t index) {
    const ig_layer *layer = ig_engine_layer(engine, index);
    size_t inputs = 0, outputs = 0, origins = 0;
    while (ig_layer_input(layer, inputs)) inputs++;
    while (ig_layer_output(layer, outputs)) outputs++;
    while (ig_layer_origin(layer, origins)) origins++;
    return json_pack(
        "{so so so so so ss ss ss so}", "Name", ig_json_text(ig_layer_name(layer)), "LayerType",
        ig_json_text(ig_layer_type(layer)), "ParameterType", ig_json_text(ig_layer_type(layer)),
        "Inputs", ig_json_array(layer, inputs, input_json), "Outputs",
        ig_json_array(layer, outputs, output_json), "TacticName", ig_layer_tactic(layer), "Device",
        ig_layer_device(layer), "Precision", ig_precision_name(ig_layer_precision(layer)),
        "Origins", ig_json_array(layer, origins, origin_json));
}

/* Bindings are the inputs and then the outputs. */
static const ig_port *binding(const ig_engine *engine, size_t index) {
    size_t inputs = ig_engine_input_count(engine);
    return index < inputs ? ig_engine_input(engine, index)
                          : ig_engine_output(engine, index - inputs);
}

static json_t *binding_name_json(const void *engine, size_t index) {
    return ig_json_text(ig_port_name(binding(engine, index)));
}

static json_t *size_json(const void *dims, size_t axis) {
    return json_integer(((const int64_t *)dims)[axis]);
}

typedef struct engine_input {
    const ig_engine *engine;
    size_t index;
} engine_input;

static json_t *tuned_shape_json(const engine_input *input, size_t profile, ig_shape_role role) {
    ig_shape shape = ig_profile_shape(input->engine, profile, input->index, role);
    return ig_json_array(shape.dim, (size_t)shape.rank, size_json);
}

static json_t *profile_json(const void *input, size_t profile) {
    return json_pack("{so so so ss}", "MinShape", tuned_shape_json(input, profile, IG_SHAPE_MIN),
                     "OptShape", tuned_shape_json(input, profile, IG_SHAPE_OPT), "MaxShape",
                     tuned_shape_json(input, profile, IG_SHAPE_MAX), "Format", "Row major linear");
}

/* A profile says nothing of an output's shape. */
static json_t *output_profile_json(const void *port, size_t profile) {
    (void)profile;
    return json_pack("{so so so ss}", "MinShape", dims_json(port), "OptShape", dims_json(port),
                     "MaxShape", dims_json(port), "Format", "Row major linear");
}

static json_t *binding_json(const void *engine, size_t index) {
    const ig_port *port = binding(engine, index);
    bool is_input = index < ig_engine_input_count(engine);
    size_t count = ig_engine_profile_count(engine);
    json_t *profiles = is_input ? ig_json_array(&(engine_input){engine, index}, count, profile_json)
                                : ig_json_array(port, count, output_profile_json);
    return json_pack("{so ss ss so ss sb so}", "Name", binding_name_json(engine, index), "IOMode",
                     is_input ? "Input" : "Output", "DataType",
                     names_of(ig_port_dtype(port)).datatype, "Dimensions", dims_json(port),
                     "Location", location_of(port), "IsShapeInferenceIO",
                     is_input && ig_may_hold_sizes(port), "ProfileInfo", profiles);
}

static json_t *layer_name_json(const void *engine, size_t index) {
    return ig_json_text(ig_layer_name(ig_engine_layer(engine, index)));
}

static json_t *engine_json(const ig_engine *engine, size_t layers, bool is_detailed) {
    size_t bindings = ig_engine_input_count(engine) + ig_own_output_count(engine);
    return json_pack("{so so so}", "Layers",
                     ig_json_array(engine, layers, is_detailed ? layer_json : layer_name_json),
                     "Bindings", ig_json_array(engine, bindings, binding_name_json), "I/O Tensors",
                     ig_json_array(engine, bindings, binding_json));
}

static void print_layer(const ig_layer *layer, bool is_detailed) {
    if (is_detailed)
        ig_info("Name: %s, LayerType: %s, TacticName: %s, Device: %s, Precision: %s",
                ig_layer_name(layer), ig_layer_type(layer), ig_layer_tactic(layer),
                ig_layer_device(layer), ig_precision_name(ig_layer_precision(layer)));
    else
        ig_info("%s", ig_layer_name(layer));
}

ig_status ig_report_layers(const ig_job *job) {
    const ig_settings *s = job->settings;
    bool is_detailed = s->detail == IG_DETAILED || s->detail == IG_OLDER_DETAILED;
    size_t layers = s->detail == IG_NO_DETAIL ? 0 : ig_engine_layer_count(job->engine);
    if (s->dump_layers) ig_info("Layer Information:");
    for (size_t i = 0; s->dump_layers && i < layers; i++)
        print_layer(ig_engine_layer(job->engine, i), is_detailed);
    if (!s->export_layers) return IG_OK;
    return ig_write_json(s->export_layers, engine_json(job->engine, layers, is_detailed));
}
