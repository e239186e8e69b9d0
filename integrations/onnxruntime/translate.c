/* Writes ONNX Runtime's nodes as a network, and builds it. */
#include "translate.h"

#include <ingot/network.h>
#include <string.h>

typedef struct writer {
    ig_ort_job *job;
    ig_network *network;
    int opset;
} writer;

static void free_network(void *network) {
    ig_network_free(network);
}

static writer new_writer(ig_ort_job *job, int opset) {
    writer w = {job, NULL, opset};
    ig_ort_require(job, ig_network_create(opset, &w.network));
    ig_ort_defer(job, free_network, w.network);
    return w;
}

/* ---- Values ---- */

static void add_weight(const writer *w, const OrtValueInfo *value) {
    const char *name = ig_ort_value_name(w->job, value);
    const OrtValue *weight = NULL;
    IG_ORT(w->job, ValueInfo_GetInitializerValue, value, &weight);
    if (!weight)
        ig_ort_refuse(w->job,
                      "ONNX Runtime does not pass '%s': an input that only a subgraph reads needs "
                      "its release 1.27 or later",
                      name);
    ig_ort_tensor t = ig_ort_read_tensor(w->job, weight);
    ig_ort_require(w->job,
                   ig_network_add_weight(w->network, name, t.dtype, t.rank, t.dims, t.data));
}

static void add_input(const writer *w, const OrtValueInfo *value, ig_ort_type type) {
    const char *name = ig_ort_value_name(w->job, value);
    ig_ort_require(w->job, ig_network_add_input(w->network, name, type.dtype, type.rank, type.dims,
                                                type.dim_names));
}

static void add_outputs(const writer *w, ig_ort_values outputs) {
    for (const char **name = ig_ort_value_names(w->job, outputs); *name; name++)
        ig_ort_require(w->job, ig_network_add_output(w->network, *name));
}

/* ---- Attributes ---- */

static void release_value(void *value) {
    ig_ort.ReleaseValue(value);
}

static ig_status set_tensor(const writer *w, const char *name, const OrtOpAttr *attribute) {
    OrtValue *value;
    IG_ORT(w->job, OpAttr_GetTensorAttributeAsOrtValue, attribute, &value);
    ig_ort_defer(w->job, release_value, value);
    ig_ort_tensor t = ig_ort_read_tensor(w->job, value);
    return ig_network_set_tensor(w->network, name, t.dtype, t.rank, t.dims, t.data);
}

/* Each string ends with a zero. */
static ig_status set_strings(const writer *w, const char *name, ig_string bytes) {
    size_t count = 0;
    for (size_t at = 0; at < bytes.size; at++) count += !bytes.data[at];
    ig_string *strings = IG_ORT_NEW(w->job, ig_string, count);
    const char *next = bytes.data;
    for (size_t i = 0; i < count; i++) {
        strings[i] = (ig_string){next, strlen(next)};
        next += strings[i].size + 1;
    }
    return ig_network_set_strings(w->network, name, count, strings);
}

static ig_status set_plain(const writer *w, const char *name, ig_ort_enum type, ig_string bytes) {
    const int64_t *ints = (const void *)bytes.data;
    const float *floats = (const void *)bytes.data;
    switch (type) {
    case IG_ORT_INT: return ig_network_set_int(w->network, name, *ints);
    case IG_ORT_FLOAT: return ig_network_set_float(w->network, name, *floats);
    case IG_ORT_INTS: return ig_network_set_ints(w->network, name, bytes.size / sizeof *ints, ints);
    case IG_ORT_FLOATS:
        return ig_network_set_floats(w->network, name, bytes.size / sizeof *floats, floats);
    case IG_ORT_STRINGS: return set_strings(w, name, bytes);
    default:
        if (type != IG_ORT_STRING || strlen(bytes.data) != bytes.size)
            ig_ort_refuse(w->job, "attribute '%s' is of a kind that cannot be passed on", name);
        return ig_network_set_string(w->network, name, bytes.data);
    }
}

static void set_attribute(const writer *w, const OrtOpAttr *attribute) {
    const char *name;
    ig_ort_enum type;
    IG_ORT(w->job, OpAttr_GetName, attribute, &name);
    IG_ORT(w->job, OpAttr_GetType, attribute, &type);
    if (type == IG_ORT_TENSOR_ATTRIBUTE)
        ig_ort_require(w->job, set_tensor(w, name, attribute));
    else if (type != IG_ORT_GRAPH)
        ig_ort_require(w->job,
                       set_plain(w, name, type, ig_ort_attribute_bytes(w->job, attribute, type)));
}

/* ---- Nodes ---- */

static void add_nodes(const writer *w, ig_ort_nodes nodes);

static void set_body(const writer *outer, const char *name, const OrtGraph *graph) {
    ig_ort_job *job = outer->job;
    writer w = new_writer(job, outer->opset);
    ig_ort_values inputs = ig_ort_graph_inputs(job, graph);
    ig_ort_values weights = ig_ort_graph_weights(job, graph);
    for (size_t i = 0; i < inputs.count; i++)
        add_input(&w, inputs.items[i], (ig_ort_type){IG_UNDEFINED, .rank = -1});
    for (size_t i = 0; i < weights.count; i++) add_weight(&w, weights.items[i]);
    add_nodes(&w, ig_ort_graph_nodes(job, graph));
    add_outputs(&w, ig_ort_graph_outputs(job, graph));
    ig_ort_require(job, ig_network_set_graph(outer->network, name, w.network));
}

static void set_bodies(const writer *w, const OrtNode *node) {
    size_t count;
    IG_ORT(w->job, Node_GetNumSubgraphs, node, &count);
    if (!count) return;
    const OrtGraph **bodies = IG_ORT_NEW(w->job, const OrtGraph *, count);
    const char **names = IG_ORT_NEW(w->job, const char *, count);
    IG_ORT(w->job, Node_GetSubgraphs, node, bodies, count, names);
    for (size_t i = 0; i < count; i++) set_body(w, names[i], bodies[i]);
}

static void add_nodes(const writer *w, ig_ort_nodes nodes) {
    ig_ort_job *job = w->job;
    for (size_t n = 0; n < nodes.count; n++) {
        const OrtNode *node = nodes.items[n];
        const char **inputs = ig_ort_value_names(job, ig_ort_node_inputs(job, node));
        const char **outputs = ig_ort_value_names(job, ig_ort_node_outputs(job, node));
        ig_ort_require(job, ig_network_add_node(w->network, ig_ort_node_op(job, node),
                                                ig_ort_node_name(job, node), inputs, outputs));
        ig_ort_attributes attributes = ig_ort_node_attributes(job, node);
        for (size_t i = 0; i < attributes.count; i++) set_attribute(w, attributes.items[i]);
        set_bodies(w, node);
    }
}

/* ---- Pieces ---- */

ig_ort_values ig_ort_outside_reads(ig_ort_job *job, ig_ort_nodes nodes) {
    ig_ort_index reads = ig_ort_index_nodes(job, nodes, ig_ort_node_reads);
    ig_ort_index produced = ig_ort_index_nodes(job, nodes, ig_ort_node_outputs);
    ig_ort_values outside = {IG_ORT_NEW(job, const OrtValueInfo *, reads.count), 0};
    for (size_t i = 0; i < reads.count; i++) {
        const char *name = reads.items[i].name;
        bool is_repeat = i && !strcmp(name, reads.items[i - 1].name);
        if (!is_repeat && ig_ort_find(produced, name) == IG_ORT_ABSENT)
            outside.items[outside.count++] = reads.items[i].value;
    }
    return outside;
}

static void add_inputs_and_weights(const writer *w, const ig_ort_piece *piece) {
    /* The shapes that a body declares are often those of its first iteration alone. */
    bool is_body = ig_ort_graph_parent(w->job, piece->graph) != NULL;
    for (size_t i = 0; i < piece->inputs.count; i++) {
        ig_ort_type type = ig_ort_value_type(w->job, piece->inputs.items[i]);
        for (int axis = 0; is_body && axis < type.rank; axis++) type.dims[axis] = -1;
        add_input(w, piece->inputs.items[i], type);
    }
    ig_ort_index inputs = ig_ort_index_values(w->job, piece->inputs);
    ig_ort_values outside = ig_ort_outside_reads(w->job, piece->nodes);
    for (size_t i = 0; i < outside.count; i++)
        if (ig_ort_find(inputs, ig_ort_value_name(w->job, outside.items[i])) == IG_ORT_ABSENT)
            add_weight(w, outside.items[i]);
}

ig_engine *ig_ort_build(ig_ort_job *job, const ig_ort_piece *piece, const ig_options *options) {
    writer w = new_writer(job, ig_ort_graph_opset(job, piece->graph));
    add_inputs_and_weights(&w, piece);
    add_nodes(&w, piece->nodes);
    add_outputs(&w, piece->outputs);
    const void *model;
    size_t size;
    ig_ort_require(job, ig_network_model(w.network, &model, &size));
    ig_engine *engine;
    ig_ort_require(job, ig_engine_build_memory(model, size, NULL, options, &engine));
    return engine;
}
