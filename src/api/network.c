/* Networks: ONNX messages that grow call by call. */
#include <ingot/network.h>

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "onnx/messages.h"
#include "runtime/arguments.h"

enum { IR_VERSION = 10 };

typedef IG_LIST(const char *) domains;

struct ig_network {
    ig_arena arena, model_arena;
    int opset;
    ig_writer graph; /* all its fields but the last node */
    ig_writer node;  /* the last node's fields, which attributes are added to */
    domains domains;
    ig_map weights; /* their names */
};

/* The arguments of any one call. */
typedef struct edit {
    void (*write)(const struct edit *);
    ig_network *network;
    const char *name, *op;
    const char *const *inputs, *const *outputs, *const *dim_names;
    ig_tensor tensor;
    bool any_rank;
    ig_attr attr;
    const ig_network *body;
} edit;

static ig_status write_edit(void *argument) {
    const edit *e = argument;
    e->write(e);
    return IG_OK;
}

static ig_status apply(edit e) {
    if (!e.name) return ig_fail(IG_BAD_ARGUMENT, "no name was given");
    ig_writer graph = e.network->graph, node = e.network->node;
    ig_status status = ig_protect(write_edit, &e);
    if (status) {
        e.network->graph.size = graph.size;
        e.network->node = node;
    }
    return status;
}

ig_status ig_network_create(int opset, ig_network **network) {
    *network = NULL;
    if (opset < 1) return ig_fail(IG_BAD_ARGUMENT, "the opset is %d, expected 1 or more", opset);
    ig_network *n = *network = calloc(1, sizeof *n);
    if (!n) return ig_no_memory();
    n->opset = opset;
    n->graph.arena = n->node.arena = &n->arena;
    return IG_OK;
}

void ig_network_free(ig_network *network) {
    if (!network) return;
    ig_arena_free(&network->model_arena);
    ig_arena_free(&network->arena);
    free(network);
}

/* ---- Values ---- */

static void write_shape(ig_writer *out, const edit *e) {
    size_t shape = ig_begin_message(out, IG_TYPE_SHAPE);
    for (int i = 0; i < e->tensor.rank; i++) {
        size_t dim = ig_begin_message(out, IG_SHAPE_DIM);
        if (e->tensor.dim[i] >= 0)
            ig_write_int(out, IG_DIM_VALUE, e->tensor.dim[i]);
        else if (e->dim_names)
            ig_write_text(out, IG_DIM_PARAM, e->dim_names[i]);
        ig_end_message(out, dim);
    }
    ig_end_message(out, shape);
}

static void write_input(const edit *e) {
    ig_writer *out = &e->network->graph;
    size_t info = ig_begin_message(out, IG_GRAPH_INPUT);
    ig_write_text(out, IG_INFO_NAME, e->name);
    if (e->tensor.dtype != IG_UNDEFINED) {
        size_t type = ig_begin_message(out, IG_INFO_TYPE);
        size_t tensor = ig_begin_message(out, IG_TYPE_TENSOR);
        ig_write_int(out, IG_TYPE_ELEMENT, e->tensor.dtype);
        if (!e->any_rank) write_shape(out, e);
        ig_end_message(out, tensor);
        ig_end_message(out, type);
    }
    ig_end_message(out, info);
}

ig_status ig_network_add_input(ig_network *network, const char *name, ig_dtype dtype, int rank,
                               const int64_t *dims, const char *const *dim_names) {
    edit e = {write_input, network, name, .dim_names = dim_names, .any_rank = rank == -1};
    if (e.any_rank && dtype == IG_UNDEFINED) return apply(e);
    if (e.any_rank) rank = 0;
    IG_TRY(ig_where(ig_check_type(dtype, rank, dims), "input '%s'", name ? name : ""));
    e.tensor = ig_tensor_of(dtype, rank, dims);
    return apply(e);
}

static void write_weight(const edit *e) {
    ig_network *network = e->network;
    ig_write_whole_tensor(&network->graph, IG_GRAPH_INITIALIZER, e->name, &e->tensor);
    ig_map_set(&network->arena, &network->weights, ig_format(&network->arena, "%s", e->name),
               network);
}

ig_status ig_network_add_weight(ig_network *network, const char *name, ig_dtype dtype, int rank,
                                const int64_t *dims, const void *data) {
    if (name && ig_map_find(&network->weights, name))
        return ig_fail(IG_BAD_ARGUMENT, "there is already a weight '%s'", name);
    edit e = {write_weight, network, .name = name};
    IG_TRY(ig_where(ig_borrow_tensor(dtype, rank, dims, data, &e.tensor), "weight '%s'",
                    name ? name : ""));
    return apply(e);
}

static void write_output(const edit *e) {
    size_t info = ig_begin_message(&e->network->graph, IG_GRAPH_OUTPUT);
    ig_write_text(&e->network->graph, IG_INFO_NAME, e->name);
    ig_end_message(&e->network->graph, info);
}

ig_status ig_network_add_output(ig_network *network, const char *name) {
    return apply((edit){write_output, network, .name = name});
}

/* ---- Nodes ---- */

static const char *import_domain(ig_network *network, ig_bytes name) {
    for (size_t i = 0; i < network->domains.count; i++)
        if (ig_bytes_are(name, network->domains.items[i])) return network->domains.items[i];
    const char *domain = ig_text(&network->arena, name.data, name.size);
    IG_PUSH(&network->arena, network->domains, domain);
    return domain;
}

static void write_last_node(ig_writer *out, const ig_network *network) {
    if (network->node.size) ig_write_bytes(out, IG_GRAPH_NODE, ig_written(&network->node));
}

static void write_node(const edit *e) {
    ig_network *network = e->network;
    write_last_node(&network->graph, network);
    ig_writer *out = &network->node;
    *out = (ig_writer){.arena = &network->arena};
    const char *dot = strrchr(e->op, '.');
    ig_bytes domain = {e->op, dot ? (size_t)(dot - e->op) : 0};
    ig_write_text(out, IG_NODE_OP, dot ? dot + 1 : e->op);
    if (dot && !ig_bytes_are(domain, "ai.onnx"))
        ig_write_text(out, IG_NODE_DOMAIN, import_domain(network, domain));
    ig_write_text(out, IG_NODE_NAME, e->name);
    for (const char *const *name = e->inputs; name && *name; name++)
        ig_write_text(out, IG_NODE_INPUT, *name);
    for (const char *const *name = e->outputs; name && *name; name++)
        ig_write_text(out, IG_NODE_OUTPUT, *name);
}

ig_status ig_network_add_node(ig_network *network, const char *op, const char *name,
                              const char *const *inputs, const char *const *outputs) {
    if (!op) return ig_fail(IG_BAD_ARGUMENT, "no operator was given");
    return apply((edit){write_node, network, name ? name : "", op, inputs, .outputs = outputs});
}

/* ---- Attributes ---- */

static void write_graph(ig_writer *out, uint32_t field, const ig_network *network) {
    size_t graph = ig_begin_message(out, field);
    ig_write_text(out, IG_GRAPH_NAME, "network");
    ig_write_raw(out, ig_written(&network->graph));
    write_last_node(out, network);
    ig_end_message(out, graph);
}

static void write_attribute(const edit *e) {
    ig_writer *out = &e->network->node;
    if (!e->body) {
        ig_write_whole_attribute(out, &e->attr);
        return;
    }
    size_t attribute = ig_begin_message(out, IG_NODE_ATTRIBUTE);
    ig_write_text(out, IG_ATTRIBUTE_NAME, e->name);
    ig_write_int(out, IG_ATTRIBUTE_TYPE, ig_attribute_type(IG_ATTR_GRAPH));
    write_graph(out, IG_ATTRIBUTE_GRAPH, e->body);
    ig_end_message(out, attribute);
    for (size_t i = 0; i < e->body->domains.count; i++) {
        const char *domain = e->body->domains.items[i];
        import_domain(e->network, (ig_bytes){domain, strlen(domain)});
    }
}

static ig_status set(ig_network *network, ig_attr attr, bool has_value, const ig_network *body) {
    const char *name = attr.name ? attr.name : "";
    if (!network->node.size)
        return ig_fail(IG_BAD_ARGUMENT, "attribute '%s': no node has been added", name);
    if (!has_value) return ig_fail(IG_BAD_ARGUMENT, "attribute '%s' has no value", name);
    return apply((edit){write_attribute, network, attr.name, .attr = attr, .body = body});
}

ig_status ig_network_set_int(ig_network *network, const char *name, int64_t value) {
    return set(network, (ig_attr)IG_INT(name, value), true, NULL);
}

ig_status ig_network_set_float(ig_network *network, const char *name, float value) {
    return set(network, (ig_attr)IG_FLOAT(name, value), true, NULL);
}

ig_status ig_network_set_string(ig_network *network, const char *name, const char *value) {
    return set(network, (ig_attr)IG_TEXT(name, value), value != NULL, NULL);
}

ig_status ig_network_set_ints(ig_network *network, const char *name, size_t count,
                              const int64_t *values) {
    ig_attr attr = {name, IG_ATTR_INTS, .ints = {values, count}};
    return set(network, attr, values || !count, NULL);
}

ig_status ig_network_set_floats(ig_network *network, const char *name, size_t count,
                                const float *values) {
    ig_attr attr = {name, IG_ATTR_FLOATS, .floats = {values, count}};
    return set(network, attr, values || !count, NULL);
}

ig_status ig_network_set_strings(ig_network *network, const char *name, size_t count,
                                 const ig_string *values) {
    ig_attr attr = {name, IG_ATTR_STRINGS, .strings = {values, count}};
    return set(network, attr, values || !count, NULL);
}

ig_status ig_network_set_tensor(ig_network *network, const char *name, ig_dtype dtype, int rank,
                                const int64_t *dims, const void *data) {
    ig_tensor tensor;
    IG_TRY(ig_where(ig_borrow_tensor(dtype, rank, dims, data, &tensor), "attribute '%s'",
                    name ? name : ""));
    return set(network, (ig_attr){name, IG_ATTR_TENSOR, .tensor = &tensor}, true, NULL);
}

ig_status ig_network_set_graph(ig_network *network, const char *name, const ig_network *body) {
    if (body == network) return ig_fail(IG_BAD_ARGUMENT, "a network cannot be its own body");
    return set(network, (ig_attr){name, .kind = IG_ATTR_GRAPH}, body != NULL, body);
}

/* ---- The model ---- */

typedef struct serializing {
    const ig_network *network;
    ig_writer out;
} serializing;

static ig_status write_model(void *argument) {
    serializing *s = argument;
    ig_write_int(&s->out, IG_MODEL_IR_VERSION, IR_VERSION);
    ig_write_text(&s->out, IG_MODEL_PRODUCER, "ingot");
    ig_write_opset(&s->out, IG_ONNX_DOMAIN, s->network->opset);
    for (size_t i = 0; i < s->network->domains.count; i++)
        ig_write_opset(&s->out, s->network->domains.items[i], 1);
    write_graph(&s->out, IG_MODEL_GRAPH, s->network);
    return IG_OK;
}

ig_status ig_network_model(ig_network *network, const void **onnx, size_t *size) {
    ig_arena_free(&network->model_arena);
    serializing s = {network, {.arena = &network->model_arena}};
    IG_TRY(ig_protect(write_model, &s));
    *onnx = s.out.data;
    *size = s.out.size;
    return IG_OK;
}
