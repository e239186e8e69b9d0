/* Imports a model and its graphs: initializers, inputs, nodes and outputs. */
#include "onnx/import.h"

#include <string.h>

const char *ig_read_domain(ig_arena *arena, ig_bytes proto, uint32_t number) {
    const char *domain = ig_text_field(arena, proto, number);
    return strcmp(domain, "ai.onnx") ? domain : IG_ONNX_DOMAIN;
}

int64_t ig_read_opset(ig_arena *arena, ig_bytes proto, uint32_t number, int64_t fallback) {
    int64_t version = 0;
    for (ig_field opset = ig_fields(proto, number); ig_next_field(&opset);)
        if (!strcmp(ig_read_domain(arena, opset.bytes, IG_OPSET_DOMAIN), IG_ONNX_DOMAIN))
            version = ig_max(version, ig_int_field(opset.bytes, IG_OPSET_VERSION));
    return version ? version : fallback;
}

ig_status ig_descend(ig_importer *importer) {
    if (++importer->depth <= IG_MAX_IMPORT_DEPTH) return IG_OK;
    return IG_INVALID("subgraphs and function calls nest more than %d deep; a function may be "
                      "calling itself",
                      IG_MAX_IMPORT_DEPTH);
}

ig_status ig_admit_sparse(ig_importer *importer, ig_bytes proto) {
    ig_tensor shape = {0};
    IG_TRY(ig_read_sparse_shape(proto, &shape));
    size_t total = importer->dense_bytes + ig_tensor_bytes(&shape);
    if (total > (size_t)IG_MAX_DENSE_GIB << 30)
        return ig_fail(IG_UNSUPPORTED, "the model's sparse tensors expand to more than %d GiB",
                       IG_MAX_DENSE_GIB);
    importer->dense_bytes = total;
    return IG_OK;
}

bool ig_bind_if_absent(ig_scope *scope, ig_bytes name, ig_bytes tensor) {
    ig_importer *importer = scope->importer;
    uint64_t index;
    if (!importer->problems || !ig_find_blob(tensor, importer->blobs, &index) ||
        importer->blobs->items[index].size)
        return false;
    ig_tensor shape = {0};
    ig_status_free(ig_read_tensor_shape(tensor, &shape));
    ig_value *value =
        ig_new_value(scope->frame->graph, ig_text(importer->arena, name.data, name.size));
    value->fact.type = ig_type_of(&shape);
    ig_map_set(importer->arena, &importer->absent, value->name, value);
    ig_bind(scope, name, value);
    return true;
}

static ig_status import_initializer(ig_scope *scope, ig_bytes proto, bool sparse) {
    ig_arena *arena = scope->importer->arena;
    const ig_blobs *blobs = scope->importer->blobs;
    ig_bytes name = sparse ? ig_sparse_name(proto) : ig_bytes_field(proto, IG_TENSOR_NAME);
    if (!sparse && ig_bind_if_absent(scope, name, proto)) return IG_OK;
    const char *text = ig_text(arena, name.data, name.size);
    const ig_tensor *tensor = NULL;
    ig_status status = sparse ? ig_admit_sparse(scope->importer, proto) : IG_OK;
    if (!status)
        status = (sparse ? ig_read_sparse_tensor : ig_read_tensor)(arena, proto, blobs, &tensor);
    if (status) return ig_where(status, "initializer '%s'", text);
    ig_bind(scope, name, ig_add_constant(scope->frame->graph, text, tensor));
    return IG_OK;
}

/* What exporters write for any dimension that they do not know: two need not be equal. */
static bool is_placeholder(const char *name) {
    return !strcmp(name, "?") || !strcmp(name, "-1") || !strcmp(name, "None");
}

static ig_dim read_input_dim(void *user, ig_bytes dimension) {
    ig_importer *importer = user;
    const char *name = ig_text_field(importer->arena, dimension, IG_DIM_PARAM);
    if (!*name) return ig_dim_symbol(importer->symbols, NULL, true);
    const ig_dim *shared = ig_map_find(&importer->input_dims, name);
    if (shared) return *shared;
    ig_dim dim = ig_dim_symbol(importer->symbols, name, true);
    if (importer->symbols->may_assume && !is_placeholder(name))
        ig_map_set(importer->arena, &importer->input_dims, name,
                   ig_duplicate(importer->arena, &dim, sizeof dim));
    return dim;
}

static ig_dim read_declared_dim(void *user, ig_bytes dimension) {
    ig_importer *importer = user;
    const char *name = ig_text_field(importer->arena, dimension, IG_DIM_PARAM);
    return *name ? ig_dim_symbol(importer->symbols, name, false) : IG_DIM_UNKNOWN;
}

static ig_status read_model_input_type(ig_importer *importer, ig_bytes proto, ig_type *type) {
    if (!ig_read_type(proto, &(ig_dim_reader){read_input_dim, importer}, type))
        return ig_fail(IG_UNSUPPORTED,
                       "its type is not supported: ingot takes tensors of up to %d "
                       "dimensions, sequences of them, and optionals of either",
                       IG_MAX_RANK);
    if (type->dtype == IG_UNDEFINED) return IG_INVALID("it has no element type");
    if (type->kind == IG_SEQUENCE) type->rank = IG_UNKNOWN_RANK;
    int64_t least[IG_MAX_RANK] = {0};
    for (int i = 0; i < type->rank; i++)
        least[i] = ig_dim_is_const(type->dim[i]) ? type->dim[i].value : 1;
    return ig_check_dims((int)ig_max(type->rank, 0), least);
}

/* A body's shapes come from its node, whatever the file says. But a Loop makes the iteration number
 * and the condition itself, and they are vectors of one element if the body declares that. */
static ig_type read_body_input_type(const ig_frame *frame, ig_bytes proto) {
    ig_type type;
    ig_read_type(proto, NULL, &type);
    bool is_counter = frame->is_loop_body && frame->graph->inputs.count < 2;
    if (is_counter && type.kind == IG_TENSOR && type.rank == 1)
        type.dim[0] = ig_dim_of(1);
    else
        type.rank = IG_UNKNOWN_RANK;
    return type;
}

static ig_status import_input(ig_scope *scope, ig_bytes info) {
    ig_bytes name = ig_bytes_field(info, IG_INFO_NAME);
    const char *text = ig_text(scope->importer->arena, name.data, name.size);
    if (ig_is_bound(scope, name)) {
        ig_value *earlier;
        IG_TRY(ig_resolve(scope, name, &earlier));
        bool is_weight = earlier->fact.constant || ig_map_find(&scope->importer->absent, text);
        return is_weight ? IG_OK : IG_INVALID("two inputs are named '%s'", text);
    }
    ig_bytes declared = ig_bytes_field(info, IG_INFO_TYPE);
    ig_type type;
    if (scope->frame->parent) {
        type = read_body_input_type(scope->frame, declared);
    } else {
        if (!name.size) return IG_INVALID("an input has no name");
        IG_TRY(
            ig_where(read_model_input_type(scope->importer, declared, &type), "input '%s'", text));
    }
    ig_bind(scope, name, ig_add_input(scope->frame->graph, text, type));
    return IG_OK;
}

static ig_status import_output(ig_scope *scope, ig_bytes info) {
    ig_bytes name = ig_bytes_field(info, IG_INFO_NAME);
    const char *text = ig_text(scope->importer->arena, name.data, name.size);
    ig_value *value;
    IG_TRY(ig_where(ig_resolve(scope, name, &value), "graph output"));
    if (!value) return IG_INVALID("graph output '%s' has no value", text);
    ig_output *output = ig_add_output(scope->frame->graph, text, value);
    ig_read_type(ig_bytes_field(info, IG_INFO_TYPE),
                 &(ig_dim_reader){read_declared_dim, scope->importer}, &output->declared);
    return IG_OK;
}

/* Expansion moves readers, so it waits until the graph is whole. What it inserts may expand too. */
static ig_status expand_nodes(ig_graph *g) {
    for (ig_node *node = g->first; node;) {
        if (!node->op->expand) {
            node = node->next;
            continue;
        }
        ig_node *previous = node->previous;
        IG_TRY(ig_at_node(node->op->expand(node), node));
        ig_remove_node(node);
        node = previous ? previous->next : g->first;
    }
    return IG_OK;
}

/* A lenient import notes a graph that has no order, and takes its nodes as they come. */
static ig_status order_nodes(const ig_scope *scope, ig_bytes proto, ig_protos *nodes) {
    ig_arena *arena = scope->importer->arena;
    ig_status status = ig_sort_nodes(arena, proto, IG_GRAPH_NODE, nodes);
    if (ig_status_code(status) != IG_BAD_MODEL || !scope->importer->problems || scope->call)
        return status;
    ig_import_problem problem = {.node = "",
                                 .code = IG_BAD_MODEL,
                                 .message = ig_format(arena, "%s", ig_status_message(status))};
    ig_status_free(status);
    IG_PUSH(arena, *scope->importer->problems, problem);
    nodes->count = 0;
    for (ig_field node = ig_fields(proto, IG_GRAPH_NODE); ig_next_field(&node);)
        IG_PUSH(arena, *nodes, node.bytes);
    return IG_OK;
}

static ig_status import_graph(ig_scope *scope, ig_bytes proto) {
    ig_arena *arena = scope->importer->arena;
    ig_graph *g = scope->frame->graph;
    g->name = ig_text_field(arena, proto, IG_GRAPH_NAME);
    for (ig_field field = ig_fields(proto, 0); ig_next_field(&field);)
        if (field.number == IG_GRAPH_INITIALIZER || field.number == IG_GRAPH_SPARSE_INITIALIZER)
            IG_TRY(import_initializer(scope, field.bytes, field.number != IG_GRAPH_INITIALIZER));
    for (ig_field input = ig_fields(proto, IG_GRAPH_INPUT); ig_next_field(&input);)
        IG_TRY(import_input(scope, input.bytes));
    ig_protos nodes = {0};
    IG_TRY(order_nodes(scope, proto, &nodes));
    IG_TRY(ig_import_nodes(scope, &nodes));
    for (ig_field output = ig_fields(proto, IG_GRAPH_OUTPUT); ig_next_field(&output);)
        IG_TRY(import_output(scope, output.bytes));
    return expand_nodes(g);
}

ig_status ig_import_subgraph(const ig_scope *outer, ig_frame *frame, ig_bytes proto) {
    ig_scope scope = {.importer = outer->importer,
                      .frame = frame,
                      .parent = outer,
                      .call = outer->call,
                      .opset = outer->opset};
    IG_TRY(ig_descend(scope.importer));
    IG_TRY(import_graph(&scope, proto));
    scope.importer->depth--;
    return IG_OK;
}

static ig_status report_unsupported(const ig_importer *importer) {
    ig_writer list = {.arena = importer->arena};
    for (size_t i = 0; i < importer->unsupported.count; i++) {
        const ig_unsupported *entry = importer->unsupported.items[i];
        const char *others =
            entry->count > 1 ? ig_format(list.arena, " and %zu more", entry->count - 1) : "";
        const char *text = ig_format(list.arena, "%s%s (node '%s'%s)", i ? ", " : "", entry->op,
                                     entry->first_node, others);
        ig_write_raw(&list, (ig_bytes){text, strlen(text)});
    }
    return ig_fail(IG_UNSUPPORTED, "unsupported operator%s: %s",
                   importer->unsupported.count > 1 ? "s" : "",
                   ig_text(list.arena, list.data, list.size));
}

static ig_status import_model(ig_importer importer, ig_bytes skeleton, bool may_assume,
                              ig_model **model) {
    ig_arena *arena = importer.arena;
    IG_TRY(ig_check_model_file(skeleton));
    ig_frame frame = {.graph = ig_new_graph(arena, NULL)};
    importer.symbols = frame.graph->symbols;
    importer.symbols->may_assume = may_assume;
    /* Opsets came with IR version 3. */
    int64_t implied = ig_int_field(skeleton, IG_MODEL_IR_VERSION) < 3;
    importer.opset = ig_read_opset(arena, skeleton, IG_MODEL_OPSET, implied);
    ig_index_functions(&importer, skeleton);

    ig_scope scope = {.importer = &importer, .frame = &frame, .opset = importer.opset};
    ig_status status = import_graph(&scope, ig_bytes_field(skeleton, IG_MODEL_GRAPH));
    if (importer.unsupported.count) {
        ig_status_free(status);
        return report_unsupported(&importer);
    }
    if (status) return status;
    if (!frame.graph->outputs.count) return IG_INVALID("the model has no outputs");
    *model = ig_read_model_properties(arena, skeleton);
    (*model)->graph = frame.graph;
    return IG_OK;
}

ig_status ig_onnx_import(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs, bool may_assume,
                         ig_model **model) {
    return import_model((ig_importer){arena, .blobs = blobs}, skeleton, may_assume, model);
}

ig_status ig_onnx_import_leniently(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs,
                                   ig_import_problems *problems, ig_model **model) {
    return import_model((ig_importer){arena, blobs, .problems = problems}, skeleton, true, model);
}
