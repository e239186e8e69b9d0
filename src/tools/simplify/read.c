/* Reads a model into a document. */
#include "tools/simplify/document.h"

typedef struct scope {
    ig_document *d;
    const struct scope *parent;
    ig_map values; /* by the name in the file */
} scope;

static ig_doc_value *look_up(const scope *s, ig_bytes name) {
    ig_doc_value *value = NULL;
    for (; s && !value; s = s->parent) value = ig_map_get(&s->values, name.data, name.size);
    return value;
}

static ig_doc_value *define(scope *s, ig_bytes name) {
    if (!name.size) return NULL;
    ig_doc_value *value = ig_map_get(&s->values, name.data, name.size);
    if (!value) value = ig_doc_new_value(s->d, ig_text(s->d->arena, name.data, name.size));
    ig_map_put(s->d->arena, &s->values, name.data, name.size, value);
    return value;
}

static ig_status read_graph(ig_document *d, const scope *parent, ig_bytes proto, ig_doc_graph **g);

static ig_status read_node(scope *s, ig_bytes proto, ig_doc_node *node) {
    ig_arena *arena = s->d->arena;
    *node = (ig_doc_node){.name = ig_text_field(arena, proto, IG_NODE_NAME),
                          .op = ig_text_field(arena, proto, IG_NODE_OP),
                          .domain = ig_read_domain(arena, proto, IG_NODE_DOMAIN),
                          .overload = ig_text_field(arena, proto, IG_NODE_OVERLOAD)};
    for (ig_field name = ig_fields(proto, IG_NODE_INPUT); ig_next_field(&name);)
        IG_PUSH(arena, node->in, name.bytes.size ? look_up(s, name.bytes) : NULL);
    for (ig_field field = ig_fields(proto, IG_NODE_ATTRIBUTE); ig_next_field(&field);) {
        ig_doc_attribute attribute = {ig_text_field(arena, field.bytes, IG_ATTRIBUTE_NAME),
                                      .proto = field.bytes};
        ig_bytes graph = ig_bytes_field(field.bytes, IG_ATTRIBUTE_GRAPH);
        if (graph.size) IG_TRY(read_graph(s->d, s, graph, &attribute.graph));
        IG_PUSH(arena, node->attributes, attribute);
    }
    for (ig_field name = ig_fields(proto, IG_NODE_OUTPUT); ig_next_field(&name);) {
        ig_doc_value *value = define(s, name.bytes);
        if (value) value->producer = node;
        IG_PUSH(arena, node->out, value);
    }
    return IG_OK;
}

static ig_status read_initializers(scope *s, ig_bytes proto) {
    ig_document *d = s->d;
    for (ig_field field = ig_fields(proto, 0); ig_next_field(&field);) {
        bool sparse = field.number == IG_GRAPH_SPARSE_INITIALIZER;
        if (!sparse && field.number != IG_GRAPH_INITIALIZER) continue;
        ig_doc_value *value = define(s, sparse ? ig_sparse_name(field.bytes)
                                               : ig_bytes_field(field.bytes, IG_TENSOR_NAME));
        if (!value) continue;
        IG_TRY((sparse ? ig_read_sparse_tensor : ig_read_tensor)(d->arena, field.bytes, &d->blobs,
                                                                 &value->constant));
    }
    return IG_OK;
}

/* Constants move to the main graph, and a subgraph's output has to be its own. */
static ig_doc_value *copy_into(ig_document *d, ig_doc_graph *g, ig_doc_value *value) {
    d->rewritten = &g->nodes;
    return ig_doc_emit(d, "Identity", value, NULL);
}

static ig_doc_port port_of(ig_doc_value *value, ig_bytes info) {
    return (ig_doc_port){value, .type = ig_bytes_field(info, IG_INFO_TYPE)};
}

static ig_status read_graph(ig_document *d, const scope *parent, ig_bytes proto,
                            ig_doc_graph **graph) {
    scope s = {d, .parent = parent};
    ig_doc_graph *g = *graph = IG_NEW(d->arena, ig_doc_graph, 1);
    g->name = ig_text_field(d->arena, proto, IG_GRAPH_NAME);
    IG_TRY(read_initializers(&s, proto));
    for (ig_field info = ig_fields(proto, IG_GRAPH_INPUT); ig_next_field(&info);) {
        ig_doc_value *value = define(&s, ig_bytes_field(info.bytes, IG_INFO_NAME));
        if (!value) value = ig_doc_new_value(d, "unused");
        if (!value->constant) IG_PUSH(d->arena, g->inputs, port_of(value, info.bytes));
    }
    /* The model's outputs claim their names before a subgraph can. */
    for (ig_field info = ig_fields(proto, IG_GRAPH_OUTPUT); !parent && ig_next_field(&info);)
        define(&s, ig_bytes_field(info.bytes, IG_INFO_NAME));
    ig_protos nodes = {0};
    IG_TRY(ig_sort_nodes(d->arena, proto, IG_GRAPH_NODE, &nodes));
    d->nodes_read += nodes.count;
    for (size_t i = 0; i < nodes.count; i++) {
        IG_PUSH(d->arena, g->nodes, IG_NEW(d->arena, ig_doc_node, 1));
        IG_TRY(read_node(&s, nodes.items[i], g->nodes.items[i]));
    }
    for (ig_field info = ig_fields(proto, IG_GRAPH_OUTPUT); ig_next_field(&info);) {
        ig_doc_value *value = look_up(&s, ig_bytes_field(info.bytes, IG_INFO_NAME));
        if (parent && value->constant) value = copy_into(d, g, value);
        value->is_output = true;
        IG_PUSH(d->arena, g->outputs, port_of(value, info.bytes));
    }
    return IG_OK;
}

ig_status ig_read_document(ig_arena *arena, const char *path, ig_document *d) {
    ig_bytes file;
    ig_model *model;
    IG_TRY(ig_map_file(arena, path, &file));
    IG_TRY(ig_onnx_split(arena, file, path, &d->skeleton, &d->blobs));
    /* Import refuses what is malformed, so that every name is found below. */
    IG_TRY(ig_onnx_import(d->analysis, d->skeleton, &d->blobs, false, &model));
    d->opset = ig_read_opset(arena, d->skeleton, IG_MODEL_OPSET, 1);
    return read_graph(d, NULL, ig_bytes_field(d->skeleton, IG_MODEL_GRAPH), &d->graph);
}
