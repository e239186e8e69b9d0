/* Reading ONNX Runtime's graphs, nodes and tensors. */
#include "reading.h"

#include <stdlib.h>
#include <string.h>

/* ---- Graphs ---- */

ig_ort_nodes ig_ort_graph_nodes(ig_ort_job *job, const OrtGraph *graph) {
    ig_ort_nodes nodes;
    IG_ORT(job, Graph_GetNumNodes, graph, &nodes.count);
    nodes.items = IG_ORT_NEW(job, const OrtNode *, nodes.count);
    IG_ORT(job, Graph_GetNodes, graph, nodes.items, nodes.count);
    return nodes;
}

static ig_ort_values graph_values(ig_ort_job *job, const OrtGraph *graph,
                                  OrtStatus *(*count)(const OrtGraph *, size_t *),
                                  OrtStatus *(*get)(const OrtGraph *, const OrtValueInfo **,
                                                    size_t)) {
    ig_ort_values values;
    ig_ort_check(job, count(graph, &values.count));
    values.items = IG_ORT_NEW(job, const OrtValueInfo *, values.count);
    ig_ort_check(job, get(graph, values.items, values.count));
    return values;
}

ig_ort_values ig_ort_graph_inputs(ig_ort_job *job, const OrtGraph *graph) {
    return graph_values(job, graph, ig_ort.Graph_GetNumInputs, ig_ort.Graph_GetInputs);
}

ig_ort_values ig_ort_graph_outputs(ig_ort_job *job, const OrtGraph *graph) {
    return graph_values(job, graph, ig_ort.Graph_GetNumOutputs, ig_ort.Graph_GetOutputs);
}

ig_ort_values ig_ort_graph_weights(ig_ort_job *job, const OrtGraph *graph) {
    return graph_values(job, graph, ig_ort.Graph_GetNumInitializers, ig_ort.Graph_GetInitializers);
}

const OrtNode *ig_ort_graph_parent(ig_ort_job *job, const OrtGraph *graph) {
    const OrtNode *parent = NULL;
    IG_ORT(job, Graph_GetParentNode, graph, &parent);
    return parent;
}

static bool is_onnx_domain(const char *domain) {
    return !*domain || !strcmp(domain, "ai.onnx");
}

int ig_ort_graph_opset(ig_ort_job *job, const OrtGraph *graph) {
    size_t count;
    IG_ORT(job, Graph_GetNumOperatorSets, graph, &count);
    const char **domains = IG_ORT_NEW(job, const char *, count);
    int64_t *versions = IG_ORT_NEW(job, int64_t, count);
    IG_ORT(job, Graph_GetOperatorSets, graph, domains, versions, count);
    for (size_t i = 0; i < count; i++)
        if (is_onnx_domain(domains[i])) return (int)versions[i];
    return 1; /* no node depends on it */
}

/* ---- Nodes ---- */

const char *ig_ort_node_name(ig_ort_job *job, const OrtNode *node) {
    const char *name;
    IG_ORT(job, Node_GetName, node, &name);
    return name;
}

const char *ig_ort_node_op(ig_ort_job *job, const OrtNode *node) {
    const char *domain, *op;
    IG_ORT(job, Node_GetDomain, node, &domain);
    IG_ORT(job, Node_GetOperatorType, node, &op);
    return is_onnx_domain(domain) ? op : ig_ort_format(job, "%s.%s", domain, op);
}

static ig_ort_values
node_values(ig_ort_job *job, const OrtNode *node, OrtStatus *(*count)(const OrtNode *, size_t *),
            OrtStatus *(*get)(const OrtNode *, const OrtValueInfo **, size_t)) {
    ig_ort_values values;
    ig_ort_check(job, count(node, &values.count));
    values.items = IG_ORT_NEW(job, const OrtValueInfo *, values.count);
    ig_ort_check(job, get(node, values.items, values.count));
    return values;
}

ig_ort_values ig_ort_node_inputs(ig_ort_job *job, const OrtNode *node) {
    return node_values(job, node, ig_ort.Node_GetNumInputs, ig_ort.Node_GetInputs);
}

ig_ort_values ig_ort_node_outputs(ig_ort_job *job, const OrtNode *node) {
    return node_values(job, node, ig_ort.Node_GetNumOutputs, ig_ort.Node_GetOutputs);
}

ig_ort_values ig_ort_node_reads(ig_ort_job *job, const OrtNode *node) {
    ig_ort_values inputs = ig_ort_node_inputs(job, node);
    ig_ort_values captures =
        node_values(job, node, ig_ort.Node_GetNumImplicitInputs, ig_ort.Node_GetImplicitInputs);
    ig_ort_values reads = {IG_ORT_NEW(job, const OrtValueInfo *, inputs.count + captures.count), 0};
    for (size_t i = 0; i < inputs.count; i++)
        if (inputs.items[i]) reads.items[reads.count++] = inputs.items[i];
    for (size_t i = 0; i < captures.count; i++) reads.items[reads.count++] = captures.items[i];
    return reads;
}

ig_ort_attributes ig_ort_node_attributes(ig_ort_job *job, const OrtNode *node) {
    ig_ort_attributes attributes;
    IG_ORT(job, Node_GetNumAttributes, node, &attributes.count);
    attributes.items = IG_ORT_NEW(job, const OrtOpAttr *, attributes.count);
    IG_ORT(job, Node_GetAttributes, node, attributes.items, attributes.count);
    return attributes;
}

ig_string ig_ort_attribute_bytes(ig_ort_job *job, const OrtOpAttr *attribute, ig_ort_enum type) {
    /* With no room the call fails, but gives the size. */
    size_t size = 0;
    ig_ort.ReleaseStatus(ig_ort.ReadOpAttr(attribute, type, NULL, 0, &size));
    char *data = IG_ORT_NEW(job, char, size + 1);
    IG_ORT(job, ReadOpAttr, attribute, type, data, size, &size);
    return (ig_string){data, size};
}

/* ---- Values ---- */

const char *ig_ort_value_name(ig_ort_job *job, const OrtValueInfo *value) {
    const char *name = "";
    if (value) IG_ORT(job, GetValueInfoName, value, &name);
    return name;
}

const char **ig_ort_value_names(ig_ort_job *job, ig_ort_values values) {
    const char **names = IG_ORT_NEW(job, const char *, values.count + 1);
    for (size_t i = 0; i < values.count; i++) names[i] = ig_ort_value_name(job, values.items[i]);
    return names;
}

static ig_dtype dtype_of(ig_ort_enum element) {
    if (element <= IG_ORT_FLOAT4E2M1) return (ig_dtype)element;
    if (element == IG_ORT_UINT2) return IG_UINT2;
    return element == IG_ORT_INT2 ? IG_INT2 : IG_UNDEFINED;
}

/* NULL unless the value is known to be a tensor. */
static const OrtTensorTypeAndShapeInfo *tensor_type(ig_ort_job *job, const OrtValueInfo *value) {
    const OrtTypeInfo *type = NULL;
    /* The call fails for a value whose type was not inferred. */
    ig_ort.ReleaseStatus(ig_ort.GetValueInfoTypeInfo(value, &type));
    if (!type) return NULL;
    ig_ort_enum kind;
    IG_ORT(job, GetOnnxTypeFromTypeInfo, type, &kind);
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    if (kind == IG_ORT_TENSOR) IG_ORT(job, CastTypeInfoToTensorInfo, type, &tensor);
    return tensor;
}

ig_ort_type ig_ort_value_type(ig_ort_job *job, const OrtValueInfo *value) {
    ig_ort_type type = {.rank = -1};
    const OrtTensorTypeAndShapeInfo *tensor = tensor_type(job, value);
    if (!tensor) return type;
    ig_ort_enum element;
    IG_ORT(job, GetTensorElementType, tensor, &element);
    type.dtype = dtype_of(element);
    if (!ig_ort.TensorTypeAndShape_HasShape(tensor)) return type;
    size_t rank;
    IG_ORT(job, GetDimensionsCount, tensor, &rank);
    type.rank = (int)rank;
    type.dims = IG_ORT_NEW(job, int64_t, rank);
    type.dim_names = IG_ORT_NEW(job, const char *, rank);
    IG_ORT(job, GetDimensions, tensor, type.dims, rank);
    IG_ORT(job, GetSymbolicDimensions, tensor, type.dim_names, rank);
    return type;
}

static const ig_string *read_strings(ig_ort_job *job, const OrtValue *value, size_t count) {
    size_t size;
    IG_ORT(job, GetStringTensorDataLength, value, &size);
    char *text = IG_ORT_NEW(job, char, size);
    size_t *starts = IG_ORT_NEW(job, size_t, count + 1);
    IG_ORT(job, GetStringTensorContent, value, text, size, starts, count);
    starts[count] = size;
    ig_string *strings = IG_ORT_NEW(job, ig_string, count);
    for (size_t i = 0; i < count; i++)
        strings[i] = (ig_string){text + starts[i], starts[i + 1] - starts[i]};
    return strings;
}

ig_ort_tensor ig_ort_read_tensor(ig_ort_job *job, const OrtValue *value) {
    ig_ort_tensor tensor;
    ig_ort_enum element;
    size_t rank, count = 1;
    IG_ORT(job, GetTensorElementTypeAndShapeDataReference, value, &element, &tensor.dims, &rank);
    tensor.dtype = dtype_of(element);
    tensor.rank = (int)rank;
    for (size_t i = 0; i < rank; i++) count *= (size_t)tensor.dims[i];
    if (tensor.dtype == IG_STRING)
        tensor.data = read_strings(job, value, count);
    else
        IG_ORT(job, GetTensorData, value, &tensor.data);
    return tensor;
}

/* ---- Finding values by name ---- */

static int compare_names(const void *a, const void *b) {
    return strcmp(((const ig_ort_entry *)a)->name, ((const ig_ort_entry *)b)->name);
}

static void add_entry(ig_ort_job *job, ig_ort_index *index, const OrtValueInfo *value,
                      size_t position) {
    if (!value) return;
    index->items[index->count++] = (ig_ort_entry){ig_ort_value_name(job, value), value, position};
}

ig_ort_index ig_ort_index_values(ig_ort_job *job, ig_ort_values values) {
    ig_ort_index index = {IG_ORT_NEW(job, ig_ort_entry, values.count), 0};
    for (size_t i = 0; i < values.count; i++) add_entry(job, &index, values.items[i], i);
    qsort(index.items, index.count, sizeof *index.items, compare_names);
    return index;
}

ig_ort_index ig_ort_index_nodes(ig_ort_job *job, ig_ort_nodes nodes,
                                ig_ort_values (*list)(ig_ort_job *, const OrtNode *)) {
    ig_ort_values *lists = IG_ORT_NEW(job, ig_ort_values, nodes.count);
    size_t total = 0;
    for (size_t n = 0; n < nodes.count; n++) {
        lists[n] = list(job, nodes.items[n]);
        total += lists[n].count;
    }
    ig_ort_index index = {IG_ORT_NEW(job, ig_ort_entry, total), 0};
    for (size_t n = 0; n < nodes.count; n++)
        for (size_t i = 0; i < lists[n].count; i++) add_entry(job, &index, lists[n].items[i], n);
    qsort(index.items, index.count, sizeof *index.items, compare_names);
    return index;
}

size_t ig_ort_find(ig_ort_index index, const char *name) {
    const ig_ort_entry *found = bsearch(&(ig_ort_entry){.name = name}, index.items, index.count,
                                        sizeof *index.items, compare_names);
    return found ? found->position : IG_ORT_ABSENT;
}
