/* Imports one node: as an operator, a constant or a call of a function. */
#include "onnx/import.h"
#include "onnx/upgrade.h"
#include "ops/registry.h"

#include <string.h>

/* Far more than any operator has. Attributes are looked up one by one. */
enum { MAX_ATTRIBUTES = 256 };

/* A node's attributes, and its subgraphs among them. */
typedef struct attributes {
    IG_LIST(ig_attr) list;
    IG_LIST(ig_frame *) bodies;
    ig_captures captures;
} attributes;

static ig_status import_body(ig_scope *scope, const ig_op *op, const ig_argument *argument,
                             attributes *read, ig_attr *attr) {
    ig_arena *arena = scope->importer->arena;
    ig_frame *frame = IG_NEW(arena, ig_frame, 1);
    attr->graph = ig_new_graph(arena, scope->importer->symbols);
    *frame = (ig_frame){.graph = attr->graph,
                        .is_loop_body = op && ig_op_is(op, IG_ONNX_DOMAIN, "Loop"),
                        .parent = scope->frame,
                        .captures = &read->captures};
    IG_PUSH(arena, read->bodies, frame);
    ig_bytes proto = ig_bytes_field(argument->proto, IG_ATTRIBUTE_GRAPH);
    return ig_where(ig_import_subgraph(argument->scope, frame, proto), "%s", attr->name);
}

static bool has_inlined_too_much(const ig_importer *importer) {
    return importer->inlined_count > IG_MAX_INLINED_NODES ||
           importer->inlined_bytes > (size_t)IG_MAX_INLINED_MIB << 20;
}

static ig_status count_inlined(ig_importer *importer, size_t nodes, size_t bytes) {
    importer->inlined_count += nodes;
    importer->inlined_bytes += bytes;
    if (!has_inlined_too_much(importer)) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "the model's functions expand to more than %d nodes or %d MiB",
                   IG_MAX_INLINED_NODES, IG_MAX_INLINED_MIB);
}

static ig_status read_attributes(ig_scope *scope, ig_bytes node, const ig_op *op,
                                 attributes *read) {
    ig_arena *arena = scope->importer->arena;
    if (ig_count_fields(node, IG_NODE_ATTRIBUTE) > MAX_ATTRIBUTES)
        return IG_INVALID("it has more than %d attributes", MAX_ATTRIBUTES);
    for (ig_field field = ig_fields(node, IG_NODE_ATTRIBUTE); ig_next_field(&field);) {
        const char *name = ig_text_field(arena, field.bytes, IG_ATTRIBUTE_NAME);
        ig_argument argument;
        /* ONNX leaves names that begin with two underscores to tools. */
        if (!strncmp(name, "__", 2) || !ig_resolve_argument(scope, field.bytes, &argument))
            continue;
        bool is_passed = argument.proto.data != field.bytes.data;
        if (is_passed) IG_TRY(count_inlined(scope->importer, 0, argument.proto.size));
        ig_bytes sparse = ig_bytes_field(argument.proto, IG_ATTRIBUTE_SPARSE);
        if (ig_has_field(sparse, IG_SPARSE_DIMS)) IG_TRY(ig_admit_sparse(scope->importer, sparse));
        ig_attr attr;
        IG_TRY(ig_read_attribute(arena, argument.proto, scope->importer->blobs, op, &attr));
        attr.name = name;
        if (attr.kind == IG_ATTR_GRAPH) IG_TRY(import_body(scope, op, &argument, read, &attr));
        IG_PUSH(arena, read->list, attr);
    }
    for (size_t i = 0; i < read->bodies.count; i++) ig_close_frame(read->bodies.items[i]);
    return IG_OK;
}

static const ig_tensor *tensor_from(ig_arena *arena, ig_dtype dtype, int rank, size_t count,
                                    const void *elements) {
    ig_tensor tensor = ig_tensor_of(dtype, rank, &(int64_t){(int64_t)count});
    tensor.data = (void *)elements;
    return ig_clone_tensor(arena, &tensor);
}

/* NULL if the attribute is none of Constant's. */
static const ig_tensor *constant_from(ig_arena *arena, const ig_attr *attr) {
    if (strncmp(attr->name, "value", 5) != 0 && strcmp(attr->name, "sparse_value") != 0)
        return NULL;
    switch (attr->kind) {
    case IG_ATTR_TENSOR: return attr->tensor;
    case IG_ATTR_INT: return tensor_from(arena, IG_INT64, 0, 1, &attr->i);
    case IG_ATTR_FLOAT: return tensor_from(arena, IG_FLOAT32, 0, 1, &attr->f);
    case IG_ATTR_STRING:
        return tensor_from(arena, IG_STRING, 0, 1, &(ig_string){attr->s, strlen(attr->s)});
    case IG_ATTR_INTS: return tensor_from(arena, IG_INT64, 1, attr->ints.count, attr->ints.items);
    case IG_ATTR_FLOATS:
        return tensor_from(arena, IG_FLOAT32, 1, attr->floats.count, attr->floats.items);
    case IG_ATTR_STRINGS:
        return tensor_from(arena, IG_STRING, 1, attr->strings.count, attr->strings.items);
    default: return NULL;
    }
}

static ig_status import_constant(ig_scope *scope, const ig_source_node *source) {
    ig_arena *arena = scope->importer->arena;
    ig_bytes attribute = ig_bytes_field(source->proto, IG_NODE_ATTRIBUTE);
    if (source->outputs.count == 1 &&
        ig_bind_if_absent(scope, source->outputs.items[0],
                          ig_bytes_field(attribute, IG_ATTRIBUTE_TENSOR)))
        return IG_OK;
    attributes read = {0};
    IG_TRY(read_attributes(scope, source->proto, NULL, &read));
    const ig_tensor *tensor = read.list.count == 1 ? constant_from(arena, read.list.items) : NULL;
    if (!tensor) return IG_INVALID("expected exactly one attribute, which gives its value");
    if (source->inputs.count || source->outputs.count != 1)
        return IG_INVALID("it has %zu inputs and %zu outputs, expected 0 and 1",
                          source->inputs.count, source->outputs.count);
    ig_bytes name = source->outputs.items[0];
    ig_bind(scope, name,
            ig_add_constant(scope->frame->graph, ig_text(arena, name.data, name.size), tensor));
    return IG_OK;
}

/* Inputs that are left out at the end are dropped, unless captures may follow them. */
static ig_values node_inputs(ig_arena *arena, const ig_source_node *source,
                             const attributes *read) {
    ig_values inputs = source->inputs;
    if (!read->bodies.count)
        while (inputs.count && !inputs.items[inputs.count - 1]) inputs.count--;
    if (!strcmp(source->op, "Loop"))
        while (inputs.count < 2) IG_PUSH(arena, inputs, NULL);
    for (size_t i = 0; i < read->captures.values.count; i++)
        IG_PUSH(arena, inputs, read->captures.values.items[i]);
    return inputs;
}

/* Likewise for outputs, unless their number has a meaning, as Split's has. */
static int output_count(const ig_source_node *source, const ig_op *op) {
    size_t count = source->outputs.count;
    if (op->max_outputs != IG_VARIADIC)
        while (count > 1 && !source->outputs.items[count - 1].size) count--;
    return (int)count;
}

static ig_node *add_node(ig_graph *g, const ig_source_node *source, const ig_op *op,
                         const attributes *read) {
    ig_values inputs = node_inputs(g->arena, source, read);
    ig_node *node =
        ig_add_node(g, NULL, op, inputs.items, (int)inputs.count, output_count(source, op));
    node->name = source->name;
    IG_PUSH(g->arena, node->origins, source->name);
    node->captures = (int)read->captures.values.count;
    for (size_t i = 0; i < read->list.count; i++) ig_set_attr(node, read->list.items[i]);
    for (int i = 0; i < node->out_count; i++)
        if (!source->outputs.items[i].size) ig_set_output(node, i, NULL);
    return node;
}

static ig_status import_operator(ig_scope *scope, const ig_source_node *source, const ig_op *op) {
    ig_graph *g = scope->frame->graph;
    attributes read = {0};
    IG_TRY(read_attributes(scope, source->proto, op, &read));
    ig_node *node = add_node(g, source, op, &read);
    int count = node->out_count;
    ig_value **results = IG_NEW(g->arena, ig_value *, count);
    for (int i = 0; i < count; i++) results[i] = node->out[i];
    if (!*source->domain) IG_TRY(ig_upgrade_node(node, source->op, scope->opset, results));
    for (int i = 0; i < count; i++) {
        ig_bytes name = source->outputs.items[i];
        if (results[i]) {
            const char *text = ig_text(g->arena, name.data, name.size);
            results[i]->name =
                scope->call ? ig_format(g->arena, "%s/%s", scope->call->name, text) : text;
            ig_bind(scope, name, results[i]);
        } else {
            ig_bind_missing(scope, name);
        }
    }
    return IG_OK;
}

/* Import goes on with stand-ins for the outputs, so as to report every such node at once. */
static void note_unsupported(ig_scope *scope, const ig_source_node *source) {
    ig_importer *importer = scope->importer;
    const char *op = ig_format(importer->arena, "%s%s%s", source->domain,
                               *source->domain ? "." : "", source->op);
    ig_unsupported *entry = ig_map_find(&importer->unsupported_by_op, op);
    if (!entry) {
        entry = IG_NEW(importer->arena, ig_unsupported, 1);
        *entry = (ig_unsupported){.op = op, .first_node = source->name};
        ig_map_set(importer->arena, &importer->unsupported_by_op, op, entry);
        IG_PUSH(importer->arena, importer->unsupported, entry);
    }
    entry->count++;
    for (size_t i = 0; i < source->outputs.count; i++)
        ig_bind(scope, source->outputs.items[i], ig_new_value(scope->frame->graph, NULL));
}

static ig_status read_ports(ig_scope *scope, ig_source_node *source) {
    ig_arena *arena = scope->importer->arena;
    for (ig_field name = ig_fields(source->proto, IG_NODE_INPUT); ig_next_field(&name);) {
        ig_value *value;
        IG_TRY(ig_resolve(scope, name.bytes, &value));
        IG_PUSH(arena, source->inputs, value);
    }
    for (ig_field name = ig_fields(source->proto, IG_NODE_OUTPUT); ig_next_field(&name);) {
        if (ig_is_bound(scope, name.bytes))
            return IG_INVALID("'%s' is defined twice",
                              ig_text(arena, name.bytes.data, name.bytes.size));
        IG_PUSH(arena, source->outputs, name.bytes);
    }
    return IG_OK;
}

static ig_status import_node(ig_scope *scope, ig_source_node *source) {
    if (!strcmp(source->domain, IG_INGOT_DOMAIN))
        return IG_INVALID("the domain '" IG_INGOT_DOMAIN "' is reserved for engines");
    IG_TRY(read_ports(scope, source));
    bool standard = !*source->domain;
    if (standard && !scope->opset)
        return IG_INVALID("the model imports no ONNX opset; the file may be truncated");
    if (standard && !strcmp(source->op, "Constant")) return import_constant(scope, source);

    const char *name = standard ? ig_upgraded_name(source->op, scope->opset) : source->op;
    const ig_op *op = ig_find_op(source->domain, name);
    ig_function *function =
        op && !*source->overload ? NULL : ig_find_function(scope->importer, source);
    if (function) return ig_inline_call(scope, function, source);
    if (op) return import_operator(scope, source, op);
    if (scope->importer->problems)
        return ig_fail(IG_UNSUPPORTED, "the domain '%s' has no such operator in ingot",
                       standard ? "ai.onnx" : source->domain);
    note_unsupported(scope, source);
    return IG_OK;
}

static ig_source_node read_names(ig_scope *scope, ig_bytes proto) {
    ig_arena *arena = scope->importer->arena;
    ig_source_node source = {.proto = proto,
                             .name = ig_text_field(arena, proto, IG_NODE_NAME),
                             .op = ig_text_field(arena, proto, IG_NODE_OP),
                             .domain = ig_read_domain(arena, proto, IG_NODE_DOMAIN),
                             .overload = ig_text_field(arena, proto, IG_NODE_OVERLOAD)};
    size_t index = scope->importer->node_count++;
    if (!*source.name)
        source.name = ig_format(arena, "%s_%zu", source.op, index);
    else if (scope->call)
        source.name = ig_format(arena, "%s/%s", scope->call->name, source.name);
    return source;
}

static ig_status check_new_nodes(ig_frame *frame) {
    while (frame->checked != frame->graph->last) {
        frame->checked = frame->checked ? frame->checked->next : frame->graph->first;
        IG_TRY(ig_check_node(frame->checked));
    }
    return IG_OK;
}

static ig_status at_source_node(ig_status status, const ig_scope *scope,
                                const ig_source_node *source) {
    /* Past a limit, the outermost call says more than a long chain of them. */
    bool past_limit =
        scope->importer->depth > IG_MAX_IMPORT_DEPTH || has_inlined_too_much(scope->importer);
    if (past_limit && scope->call) return status;
    return ig_where(status, "node '%s' (%s)", source->name, source->op);
}

/* Consumes the status. `last` is the node ahead of any that were added for this one. */
static void leave_out(ig_scope *scope, const ig_source_node *source, ig_node *last,
                      ig_status status) {
    ig_importer *importer = scope->importer;
    ig_graph *g = scope->frame->graph;
    ig_import_problem problem = {source->name,
                                 ig_format(importer->arena, "%s", ig_status_message(status)),
                                 ig_status_code(status)};
    ig_status_free(status);
    IG_PUSH(importer->arena, *importer->problems, problem);
    while (g->last != last) ig_remove_node(g->last);
    scope->frame->checked = last;
    for (ig_field name = ig_fields(source->proto, IG_NODE_OUTPUT); ig_next_field(&name);)
        ig_bind(scope, name.bytes, ig_new_value(g, NULL));
}

ig_status ig_import_nodes(ig_scope *scope, const ig_protos *nodes) {
    ig_importer *importer = scope->importer;
    for (size_t i = 0; i < nodes->count; i++) {
        ig_source_node source = read_names(scope, nodes->items[i]);
        if (importer->inlining)
            IG_TRY(count_inlined(importer, 1, source.proto.size + strlen(source.name)));
        ig_node *last = scope->frame->graph->last;
        int depth = importer->depth, inlining = importer->inlining;
        ig_status status = at_source_node(import_node(scope, &source), scope, &source);
        if (!status) status = check_new_nodes(scope->frame);
        /* What goes wrong in a function is a problem of the outermost call. */
        if (status &&
            (!importer->problems || scope->call || ig_status_code(status) == IG_NO_MEMORY))
            return status;
        if (status) leave_out(scope, &source, last, status);
        importer->depth = depth;
        importer->inlining = inlining;
    }
    return IG_OK;
}
