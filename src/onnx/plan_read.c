/* Reads back the graph that plan_write.c wrote. */
#include "onnx/messages.h"
#include "ops/registry.h"

typedef struct plan_reader {
    ig_arena *arena;
    const ig_blobs *blobs;
    ig_symbols *symbols;
    ig_map dims;    /* a symbol's number -> its ig_dim */
    bool at_inputs; /* whether new symbols are dimensions of the model's inputs */
} plan_reader;

typedef struct graph_reader {
    plan_reader *plan;
    ig_graph *g;
    IG_LIST(ig_value *) values;
} graph_reader;

/* NULL if the field is absent. */
static const char *optional_text(ig_arena *arena, ig_bytes proto, uint32_t field) {
    return ig_has_field(proto, field) ? ig_text_field(arena, proto, field) : NULL;
}

static ig_dim read_symbol(void *user, ig_bytes dimension) {
    plan_reader *r = user;
    int64_t number = ig_int_field(dimension, IG_DIM_SYMBOL);
    if (!number) return IG_DIM_UNKNOWN;
    const ig_dim *known = ig_map_get(&r->dims, &number, sizeof number);
    if (known) return *known;
    ig_dim dim =
        ig_dim_symbol(r->symbols, optional_text(r->arena, dimension, IG_DIM_PARAM), r->at_inputs);
    ig_map_put(r->arena, &r->dims, ig_duplicate(r->arena, &number, sizeof number), sizeof number,
               ig_duplicate(r->arena, &dim, sizeof dim));
    return dim;
}

static ig_status read_type(plan_reader *r, ig_bytes info, ig_type *type) {
    if (ig_read_type(ig_bytes_field(info, IG_INFO_TYPE), &(ig_dim_reader){read_symbol, r}, type))
        return IG_OK;
    return IG_INVALID("a value has an invalid type");
}

static ig_status read_quantization(plan_reader *r, ig_bytes info, ig_value *value) {
    ig_quantization *quantization = IG_NEW(r->arena, ig_quantization, 1);
    value->quantization = quantization;
    quantization->axis = (int)ig_int_field(info, IG_INFO_AXIS);
    if (ig_has_field(info, IG_INFO_ZERO_POINT))
        IG_TRY(ig_read_tensor(r->arena, ig_bytes_field(info, IG_INFO_ZERO_POINT), r->blobs,
                              &quantization->zero_point));
    return ig_read_tensor(r->arena, ig_bytes_field(info, IG_INFO_SCALE), r->blobs,
                          &quantization->scale);
}

static ig_status read_value(graph_reader *reader, ig_bytes info) {
    plan_reader *r = reader->plan;
    ig_value *value = ig_new_value(reader->g, optional_text(r->arena, info, IG_INFO_DOC));
    IG_PUSH(r->arena, reader->values, value);
    IG_TRY(read_type(r, info, &value->fact.type));
    value->place = ig_int_field(info, IG_INFO_PLACE) ? IG_DEVICE : IG_HOST;
    if (ig_has_field(info, IG_INFO_CONSTANT)) {
        ig_tensor *constant;
        IG_TRY(ig_read_optional(r->arena, ig_bytes_field(info, IG_INFO_CONSTANT), r->blobs,
                                &constant));
        if (constant->kind == IG_TENSOR)
            return IG_INVALID("a constant is stored in the wrong place");
        constant->dtype = value->fact.type.dtype;
        value->fact.constant = constant;
        value->fact.type.kind = constant->kind;
    }
    return ig_has_field(info, IG_INFO_SCALE) ? read_quantization(r, info, value) : IG_OK;
}

static ig_status find_value(const graph_reader *reader, ig_bytes name, ig_value **value) {
    uint64_t position;
    if (!ig_parse_size(name, &position) || position >= reader->values.count)
        return IG_INVALID("it names a value that does not exist");
    *value = reader->values.items[position];
    return IG_OK;
}

static ig_status read_initializer(graph_reader *reader, ig_bytes proto) {
    ig_value *value = NULL;
    IG_TRY(find_value(reader, ig_bytes_field(proto, IG_TENSOR_NAME), &value));
    return ig_read_tensor(reader->plan->arena, proto, reader->plan->blobs, &value->fact.constant);
}

static ig_status read_input(graph_reader *reader, ig_bytes info) {
    ig_value *value = NULL;
    IG_TRY(find_value(reader, ig_bytes_field(info, IG_INFO_NAME), &value));
    IG_PUSH(reader->plan->arena, reader->g->inputs, value);
    return IG_OK;
}

static ig_status read_output(graph_reader *reader, ig_bytes info) {
    ig_value *value = NULL;
    IG_TRY(find_value(reader, ig_bytes_field(info, IG_INFO_NAME), &value));
    const char *name = optional_text(reader->plan->arena, info, IG_INFO_DOC);
    return read_type(reader->plan, info, &ig_add_output(reader->g, name, value)->declared);
}

static ig_status read_graph(plan_reader *r, ig_bytes proto, ig_graph *g);

static ig_status read_attribute(plan_reader *r, ig_bytes proto, ig_node *node) {
    ig_attr attr;
    IG_TRY(ig_read_attribute(r->arena, proto, r->blobs, node->op, &attr));
    if (attr.kind == IG_ATTR_GRAPH) {
        attr.graph = ig_new_graph(r->arena, r->symbols);
        IG_TRY(read_graph(r, ig_bytes_field(proto, IG_ATTRIBUTE_GRAPH), attr.graph));
    }
    ig_set_attr(node, attr);
    return IG_OK;
}

static ig_status read_node_field(graph_reader *reader, const ig_field *field, ig_node *node) {
    plan_reader *r = reader->plan;
    ig_bytes bytes = field->bytes;
    ig_value *value = NULL;
    switch (field->number) {
    case IG_NODE_INPUT:
        if (bytes.size) IG_TRY(find_value(reader, bytes, &value));
        ig_set_input(node, node->in_count, value);
        break;
    case IG_NODE_OUTPUT:
        if (bytes.size) IG_TRY(find_value(reader, bytes, &value));
        ig_set_output(node, node->out_count, value);
        break;
    case IG_NODE_ATTRIBUTE: return read_attribute(r, bytes, node);
    case IG_NODE_NAME: node->name = ig_text(r->arena, bytes.data, bytes.size); break;
    case IG_NODE_TACTIC: node->tactic = ig_text(r->arena, bytes.data, bytes.size); break;
    case IG_NODE_THREADS: node->threads = (int)(field->value & INT32_MAX); break;
    case IG_NODE_ORIGIN:
        IG_PUSH(r->arena, node->origins, ig_text(r->arena, bytes.data, bytes.size));
        break;
    case IG_NODE_PACKED:
        if (field->value >= r->blobs->count) return IG_INVALID("its packed weights are missing");
        node->packed = r->blobs->items[field->value];
        break;
    case IG_NODE_CODE:
        if (field->value >= r->blobs->count) return IG_INVALID("its kernels are missing");
        node->code = r->blobs->items[field->value];
        break;
    case IG_NODE_ENTRY: node->entry = (int)(field->value & INT32_MAX); break;
    case IG_NODE_CAPTURES:
        if (field->value > (uint64_t)node->in_count) return IG_INVALID("it has too many captures");
        node->captures = (int)field->value;
        break;
    default: break;
    }
    return IG_OK;
}

static ig_status read_node(graph_reader *reader, ig_bytes proto) {
    ig_arena *arena = reader->plan->arena;
    const char *name = ig_text_field(arena, proto, IG_NODE_OP);
    const ig_op *op = ig_find_op(ig_text_field(arena, proto, IG_NODE_DOMAIN), name);
    if (!op)
        return IG_INVALID("there is no operator '%s'; if it is a plugin's, load that first", name);
    ig_node *node = ig_add_node(reader->g, NULL, op, NULL, 0, 0);
    for (ig_field field = ig_fields(proto, 0); ig_next_field(&field);)
        IG_TRY(ig_at_node(read_node_field(reader, &field, node), node));
    return IG_OK;
}

static ig_status read_graph(plan_reader *r, ig_bytes proto, ig_graph *g) {
    static const struct {
        uint32_t field;
        ig_status (*read)(graph_reader *reader, ig_bytes proto);
    } steps[] = {{IG_GRAPH_VALUE_INFO, read_value},
                 {IG_GRAPH_INITIALIZER, read_initializer},
                 {IG_GRAPH_INPUT, read_input},
                 {IG_GRAPH_NODE, read_node},
                 {IG_GRAPH_OUTPUT, read_output}};
    graph_reader reader = {.plan = r, .g = g};
    g->name = ig_text_field(r->arena, proto, IG_GRAPH_NAME);
    for (size_t i = 0; i < IG_COUNT_OF(steps); i++)
        for (ig_field field = ig_fields(proto, steps[i].field); ig_next_field(&field);)
            IG_TRY(steps[i].read(&reader, field.bytes));
    return IG_OK;
}

static ig_status read_input_symbols(plan_reader *r, ig_bytes graph) {
    ig_type type;
    r->at_inputs = true;
    for (ig_field input = ig_fields(graph, IG_GRAPH_INPUT); ig_next_field(&input);)
        IG_TRY(read_type(r, input.bytes, &type));
    r->at_inputs = false;
    return IG_OK;
}

static ig_status read_plan(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs,
                           ig_model **model) {
    IG_TRY(ig_check_message(skeleton, IG_MODEL_PROTO));
    ig_graph *g = ig_new_graph(arena, NULL);
    plan_reader r = {.arena = arena, .blobs = blobs, .symbols = g->symbols};
    ig_bytes graph = ig_bytes_field(skeleton, IG_MODEL_GRAPH);
    IG_TRY(read_input_symbols(&r, graph));
    IG_TRY(read_graph(&r, graph, g));
    for (size_t i = 0; i < g->outputs.count; i++)
        if (!g->outputs.items[i].name) g->outputs.items[i].name = "";
    *model = ig_read_model_properties(arena, skeleton);
    (*model)->graph = g;
    return IG_OK;
}

ig_status ig_onnx_read_plan(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs,
                            ig_model **model) {
    ig_status status =
        ig_recode(read_plan(arena, skeleton, blobs, model), IG_BAD_MODEL, IG_BAD_ENGINE);
    return ig_where(status, "the engine's plan is invalid");
}
