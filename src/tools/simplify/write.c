/* Writes a document as a skeleton and blobs. All its constants are the main graph's initializers.
 */
#include "tools/simplify/document.h"

/* From here on, an initializer need not be listed as an input. */
enum { LEAST_IR_VERSION = 4 };

typedef struct writer {
    ig_writer out;
    bool by_id;
    ig_blobs *blobs;
} writer;

static const char *name_of(const writer *w, const ig_doc_value *value) {
    if (!value) return "";
    return w->by_id ? ig_format(w->out.arena, IG_ID_MARK "%zu", value->id) : value->name;
}

static void write_constant(writer *w, const ig_doc_value *value) {
    const ig_tensor *t = value->constant;
    if (t->dtype == IG_STRING || ig_tensor_bytes(t) < IG_BLOB_BYTES) {
        ig_write_whole_tensor(&w->out, IG_GRAPH_INITIALIZER, name_of(w, value), t);
        return;
    }
    size_t begun = ig_begin_message(&w->out, IG_GRAPH_INITIALIZER);
    ig_write_text(&w->out, IG_TENSOR_NAME, name_of(w, value));
    for (int i = 0; i < t->rank; i++) ig_write_int(&w->out, IG_TENSOR_DIMS, t->dim[i]);
    ig_write_int(&w->out, IG_TENSOR_DTYPE, t->dtype);
    ig_write_blob_reference(&w->out, w->blobs->count);
    IG_PUSH(w->out.arena, *w->blobs, ((ig_bytes){t->data, ig_tensor_bytes(t)}));
    ig_end_message(&w->out, begun);
}

static void write_ports(writer *w, uint32_t field, const ig_doc_ports *ports) {
    for (const ig_doc_port *port = ports->items; port < ports->items + ports->count; port++) {
        size_t begun = ig_begin_message(&w->out, field);
        ig_write_text(&w->out, IG_INFO_NAME, name_of(w, port->value));
        if (port->new_type.dtype != IG_UNDEFINED)
            ig_write_plain_type(&w->out, IG_INFO_TYPE, &port->new_type);
        else if (port->type.size)
            ig_write_bytes(&w->out, IG_INFO_TYPE, port->type);
        ig_end_message(&w->out, begun);
    }
}

static void write_graph(writer *w, const ig_doc_graph *g);

static void write_attribute(writer *w, const ig_doc_attribute *attribute) {
    if (!attribute->graph) {
        ig_write_bytes(&w->out, IG_NODE_ATTRIBUTE, attribute->proto);
        return;
    }
    size_t begun = ig_begin_message(&w->out, IG_NODE_ATTRIBUTE);
    ig_write_text(&w->out, IG_ATTRIBUTE_NAME, attribute->name);
    ig_write_int(&w->out, IG_ATTRIBUTE_TYPE, ig_attribute_type(IG_ATTR_GRAPH));
    size_t graph = ig_begin_message(&w->out, IG_ATTRIBUTE_GRAPH);
    write_graph(w, attribute->graph);
    ig_end_message(&w->out, graph);
    ig_end_message(&w->out, begun);
}

static void write_node(writer *w, const ig_doc_node *node) {
    size_t begun = ig_begin_message(&w->out, IG_GRAPH_NODE);
    for (size_t i = 0; i < node->in.count; i++)
        ig_write_text(&w->out, IG_NODE_INPUT, name_of(w, node->in.items[i]));
    for (size_t i = 0; i < node->out.count; i++)
        ig_write_text(&w->out, IG_NODE_OUTPUT, name_of(w, node->out.items[i]));
    if (*node->name) ig_write_text(&w->out, IG_NODE_NAME, node->name);
    ig_write_text(&w->out, IG_NODE_OP, node->op);
    if (*node->domain) ig_write_text(&w->out, IG_NODE_DOMAIN, node->domain);
    if (*node->overload) ig_write_text(&w->out, IG_NODE_OVERLOAD, node->overload);
    for (size_t i = 0; i < node->attributes.count; i++)
        write_attribute(w, &node->attributes.items[i]);
    ig_end_message(&w->out, begun);
}

static void write_graph(writer *w, const ig_doc_graph *g) {
    ig_write_text(&w->out, IG_GRAPH_NAME, *g->name ? g->name : "graph");
    for (size_t i = 0; i < g->nodes.count; i++) write_node(w, g->nodes.items[i]);
    write_ports(w, IG_GRAPH_INPUT, &g->inputs);
    write_ports(w, IG_GRAPH_OUTPUT, &g->outputs);
}

ig_bytes ig_write_document(ig_arena *arena, const ig_document *d, bool by_id, ig_blobs *blobs) {
    writer w = {{.arena = arena}, by_id, blobs};
    for (size_t i = 0; i < d->blobs.count; i++) IG_PUSH(arena, *blobs, d->blobs.items[i]);
    ig_write_int(&w.out, IG_MODEL_IR_VERSION,
                 ig_max(LEAST_IR_VERSION, ig_int_field(d->skeleton, IG_MODEL_IR_VERSION)));
    if (!ig_has_field(d->skeleton, IG_MODEL_OPSET))
        ig_write_opset(&w.out, IG_ONNX_DOMAIN, (int)d->opset);
    for (ig_field field = ig_fields(d->skeleton, 0); ig_next_field(&field);)
        if (field.number != IG_MODEL_IR_VERSION && field.number != IG_MODEL_GRAPH &&
            field.number != IG_MODEL_TRAINING)
            ig_write_raw(&w.out, field.whole);
    size_t graph = ig_begin_message(&w.out, IG_MODEL_GRAPH);
    write_graph(&w, d->graph);
    ig_bytes doc = ig_bytes_field(ig_bytes_field(d->skeleton, IG_MODEL_GRAPH), IG_GRAPH_DOC);
    if (doc.size) ig_write_bytes(&w.out, IG_GRAPH_DOC, doc);
    for (size_t i = 0; i < d->values.count; i++)
        if (d->values.items[i]->constant && d->values.items[i]->readers)
            write_constant(&w, d->values.items[i]);
    ig_end_message(&w.out, graph);
    return ig_written(&w.out);
}
