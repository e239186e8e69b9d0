/* Writes an optimised graph as ONNX. A value is named by its position in its graph's value_info,
 * whose doc_string holds the name that people know it by. */
#include "onnx/messages.h"

enum { IR_VERSION = 14, ONNX_OPSET = 29 };

typedef struct plan_writer {
    ig_writer out;
    ig_blobs *blobs;       /* NULL writes plain ONNX, with all data in the message */
    ig_map blob_numbers;   /* ig_bytes -> its index among the blobs */
    ig_map symbol_numbers; /* ig_dim -> its number */
} plan_writer;

/* The values of one graph, in the order in which they are first met. */
typedef struct numbering {
    IG_LIST(const ig_value *) values;
    size_t *positions; /* by id; one more than the position, so 0 is none */
} numbering;

/* The number that `key` has in `map`. A new key gets `next`. */
static size_t intern(ig_arena *arena, ig_map *map, const void *key, size_t size, size_t next) {
    const size_t *number = ig_map_get(map, key, size);
    if (number) return *number;
    ig_map_put(arena, map, ig_duplicate(arena, key, size), size,
               ig_duplicate(arena, &next, sizeof next));
    return next;
}

static size_t add_blob(plan_writer *w, ig_bytes blob) {
    size_t index = intern(w->out.arena, &w->blob_numbers, &blob, sizeof blob, w->blobs->count);
    if (index == w->blobs->count) IG_PUSH(w->out.arena, *w->blobs, blob);
    return index;
}

static void write_strings(plan_writer *w, uint32_t field, const ig_string *strings, size_t count) {
    for (size_t i = 0; i < count; i++)
        ig_write_bytes(&w->out, field, (ig_bytes){strings[i].data, strings[i].size});
}

static void write_tensor_fields(plan_writer *w, const ig_tensor *tensor) {
    for (int i = 0; i < tensor->rank; i++) ig_write_int(&w->out, IG_TENSOR_DIMS, tensor->dim[i]);
    ig_write_int(&w->out, IG_TENSOR_DTYPE, tensor->dtype);
    ig_bytes data = {tensor->data, ig_tensor_bytes(tensor)};
    if (!data.data && data.size)
        ig_write_int(&w->out, IG_TENSOR_LOCATION, IG_LOCATION_EXTERNAL);
    else if (tensor->dtype == IG_STRING)
        write_strings(w, IG_TENSOR_STRINGS, tensor->data, (size_t)ig_count(tensor));
    else if (data.size < IG_BLOB_BYTES || !w->blobs)
        ig_write_bytes(&w->out, IG_TENSOR_RAW, data);
    else
        ig_write_blob_reference(&w->out, add_blob(w, data));
}

/* Writes nothing for NULL. */
static void write_tensor(plan_writer *w, uint32_t field, const ig_tensor *tensor) {
    if (!tensor) return;
    size_t begun = ig_begin_message(&w->out, field);
    write_tensor_fields(w, tensor);
    ig_end_message(&w->out, begun);
}

/* A sequence, or the absent optional. */
static void write_optional(plan_writer *w, uint32_t field, const ig_tensor *value) {
    size_t begun = ig_begin_message(&w->out, field);
    if (value->kind == IG_SEQUENCE) {
        size_t sequence = ig_begin_message(&w->out, IG_HOLDER_SEQUENCE);
        for (int64_t i = 0; i < value->dim[0]; i++)
            write_tensor(w, IG_HOLDER_TENSOR, ig_items(value)[i]);
        ig_end_message(&w->out, sequence);
    }
    ig_end_message(&w->out, begun);
}

static void write_dim(plan_writer *w, ig_dim dim) {
    size_t begun = ig_begin_message(&w->out, IG_SHAPE_DIM);
    if (ig_dim_is_const(dim)) {
        ig_write_int(&w->out, IG_DIM_VALUE, dim.value);
    } else if (!w->blobs) {
        if (!ig_dim_is_unknown(dim)) ig_write_text(&w->out, IG_DIM_PARAM, ig_dim_name(dim));
    } else if (!ig_dim_is_unknown(dim)) {
        size_t number =
            intern(w->out.arena, &w->symbol_numbers, &dim, sizeof dim, w->symbol_numbers.count + 1);
        ig_write_text(&w->out, IG_DIM_PARAM, ig_dim_name(dim));
        ig_write_int(&w->out, IG_DIM_SYMBOL, (int64_t)number);
    }
    ig_end_message(&w->out, begun);
}

static void write_tensor_type(plan_writer *w, const ig_type *type) {
    ig_write_int(&w->out, IG_TYPE_ELEMENT, type->dtype);
    if (type->rank == IG_UNKNOWN_RANK) return;
    size_t shape = ig_begin_message(&w->out, IG_TYPE_SHAPE);
    for (int i = 0; i < type->rank; i++) write_dim(w, type->dim[i]);
    ig_end_message(&w->out, shape);
}

static void write_type(plan_writer *w, uint32_t field, const ig_type *type) {
    size_t begun = ig_begin_message(&w->out, field);
    ig_type inner = *type;
    size_t form;
    if (type->optional) {
        inner.optional = false;
        form = ig_begin_message(&w->out, IG_TYPE_OPTIONAL);
        write_type(w, IG_TYPE_ELEMENT, &inner);
    } else if (type->kind == IG_SEQUENCE) {
        inner.kind = IG_TENSOR;
        form = ig_begin_message(&w->out, IG_TYPE_SEQUENCE);
        write_type(w, IG_TYPE_ELEMENT, &inner);
    } else {
        form = ig_begin_message(&w->out, IG_TYPE_TENSOR);
        write_tensor_type(w, type);
    }
    ig_end_message(&w->out, form);
    ig_end_message(&w->out, begun);
}

static void write_graph_fields(plan_writer *w, const ig_graph *g);

static void write_attribute(plan_writer *w, const ig_attr *attr) {
    size_t begun = ig_begin_message(&w->out, IG_NODE_ATTRIBUTE);
    ig_write_text(&w->out, IG_ATTRIBUTE_NAME, attr->name);
    ig_write_int(&w->out, IG_ATTRIBUTE_TYPE, ig_attribute_type(attr->kind));
    switch (attr->kind) {
    case IG_ATTR_INT: ig_write_int(&w->out, IG_ATTRIBUTE_INT, attr->i); break;
    case IG_ATTR_FLOAT: ig_write_float(&w->out, IG_ATTRIBUTE_FLOAT, attr->f); break;
    case IG_ATTR_STRING: ig_write_text(&w->out, IG_ATTRIBUTE_STRING, attr->s); break;
    case IG_ATTR_INTS:
        for (size_t i = 0; i < attr->ints.count; i++)
            ig_write_int(&w->out, IG_ATTRIBUTE_INTS, attr->ints.items[i]);
        break;
    case IG_ATTR_FLOATS:
        for (size_t i = 0; i < attr->floats.count; i++)
            ig_write_float(&w->out, IG_ATTRIBUTE_FLOATS, attr->floats.items[i]);
        break;
    case IG_ATTR_STRINGS:
        write_strings(w, IG_ATTRIBUTE_STRINGS, attr->strings.items, attr->strings.count);
        break;
    case IG_ATTR_TENSOR: write_tensor(w, IG_ATTRIBUTE_TENSOR, attr->tensor); break;
    case IG_ATTR_TYPE: write_type(w, IG_ATTRIBUTE_TYPE_PROTO, attr->type); break;
    case IG_ATTR_GRAPH: {
        size_t graph = ig_begin_message(&w->out, IG_ATTRIBUTE_GRAPH);
        write_graph_fields(w, attr->graph);
        ig_end_message(&w->out, graph);
        break;
    }
    }
    ig_end_message(&w->out, begun);
}

void ig_write_plain_type(ig_writer *out, uint32_t field, const ig_type *type) {
    plan_writer w = {.out = *out};
    write_type(&w, field, type);
    *out = w.out;
}

void ig_write_whole_attribute(ig_writer *out, const ig_attr *attr) {
    plan_writer w = {.out = *out};
    write_attribute(&w, attr);
    *out = w.out;
}

void ig_write_whole_tensor(ig_writer *out, uint32_t field, const char *name,
                           const ig_tensor *tensor) {
    plan_writer w = {.out = *out};
    size_t begun = ig_begin_message(&w.out, field);
    ig_write_text(&w.out, IG_TENSOR_NAME, name);
    write_tensor_fields(&w, tensor);
    ig_end_message(&w.out, begun);
    *out = w.out;
}

static void write_value_name(plan_writer *w, numbering *numbers, uint32_t field,
                             const ig_value *value) {
    if (!value) {
        ig_write_text(&w->out, field, "");
        return;
    }
    if (!numbers->positions[value->id]) {
        IG_PUSH(w->out.arena, numbers->values, value);
        numbers->positions[value->id] = numbers->values.count;
    }
    ig_write_decimal(&w->out, field, numbers->positions[value->id] - 1);
}

static void write_node(plan_writer *w, numbering *numbers, const ig_node *node) {
    size_t begun = ig_begin_message(&w->out, IG_GRAPH_NODE);
    for (int i = 0; i < node->in_count; i++)
        write_value_name(w, numbers, IG_NODE_INPUT, node->in[i]);
    for (int i = 0; i < node->out_count; i++)
        write_value_name(w, numbers, IG_NODE_OUTPUT, node->out[i]);
    ig_write_text(&w->out, IG_NODE_NAME, node->name);
    ig_write_text(&w->out, IG_NODE_OP, node->op->name);
    ig_write_text(&w->out, IG_NODE_DOMAIN, node->op->domain);
    for (size_t i = 0; i < node->attrs.count; i++) write_attribute(w, &node->attrs.items[i]);
    ig_write_text(&w->out, IG_NODE_TACTIC, node->tactic);
    if (node->threads) ig_write_int(&w->out, IG_NODE_THREADS, node->threads);
    if (node->packed.data)
        ig_write_int(&w->out, IG_NODE_PACKED, (int64_t)add_blob(w, node->packed));
    if (node->code.data) {
        ig_write_int(&w->out, IG_NODE_CODE, (int64_t)add_blob(w, node->code));
        ig_write_int(&w->out, IG_NODE_ENTRY, node->entry);
    }
    for (size_t i = 0; i < node->origins.count; i++)
        ig_write_text(&w->out, IG_NODE_ORIGIN, node->origins.items[i]);
    if (node->captures) ig_write_int(&w->out, IG_NODE_CAPTURES, node->captures);
    ig_end_message(&w->out, begun);
}

/* Writes the fields of a ValueInfoProto that ONNX defines, and leaves the message open. */
static size_t begin_info(plan_writer *w, numbering *numbers, uint32_t field, const ig_value *value,
                         const char *name, const ig_type *type) {
    size_t begun = ig_begin_message(&w->out, field);
    write_value_name(w, numbers, IG_INFO_NAME, value);
    write_type(w, IG_INFO_TYPE, type);
    ig_write_text(&w->out, IG_INFO_DOC, name);
    return begun;
}

static void write_value(plan_writer *w, numbering *numbers, const ig_value *value) {
    const ig_tensor *constant = value->fact.constant;
    size_t info =
        begin_info(w, numbers, IG_GRAPH_VALUE_INFO, value, value->name, &value->fact.type);
    if (value->place != IG_HOST) ig_write_int(&w->out, IG_INFO_PLACE, value->place);
    if (constant && constant->kind != IG_TENSOR) write_optional(w, IG_INFO_CONSTANT, constant);
    if (value->quantization) {
        write_tensor(w, IG_INFO_SCALE, value->quantization->scale);
        write_tensor(w, IG_INFO_ZERO_POINT, value->quantization->zero_point);
        ig_write_int(&w->out, IG_INFO_AXIS, value->quantization->axis);
    }
    ig_end_message(&w->out, info);
    if (!constant || constant->kind != IG_TENSOR) return;
    size_t initializer = ig_begin_message(&w->out, IG_GRAPH_INITIALIZER);
    write_value_name(w, numbers, IG_TENSOR_NAME, value);
    write_tensor_fields(w, constant);
    ig_end_message(&w->out, initializer);
}

static void write_graph_fields(plan_writer *w, const ig_graph *g) {
    numbering numbers = {.positions = IG_NEW(w->out.arena, size_t, g->value_count)};
    ig_write_text(&w->out, IG_GRAPH_NAME, g->name);
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ig_value *input = g->inputs.items[i];
        ig_end_message(&w->out,
                       begin_info(w, &numbers, IG_GRAPH_INPUT, input, NULL, &input->fact.type));
    }
    for (const ig_node *node = g->first; node; node = node->next) write_node(w, &numbers, node);
    for (size_t i = 0; i < g->outputs.count; i++) {
        const ig_output *output = &g->outputs.items[i];
        ig_end_message(&w->out, begin_info(w, &numbers, IG_GRAPH_OUTPUT, output->value,
                                           output->name, &output->declared));
    }
    for (size_t i = 0; i < numbers.values.count; i++)
        write_value(w, &numbers, numbers.values.items[i]);
}

void ig_write_opset(ig_writer *out, const char *domain, int version) {
    size_t begun = ig_begin_message(out, IG_MODEL_OPSET);
    ig_write_text(out, IG_OPSET_DOMAIN, domain);
    ig_write_int(out, IG_OPSET_VERSION, version);
    ig_end_message(out, begun);
}

static void write_properties(ig_writer *out, const ig_model *model) {
    ig_write_int(out, IG_MODEL_IR_VERSION, IR_VERSION);
    ig_write_text(out, IG_MODEL_PRODUCER, model->producer_name);
    ig_write_text(out, IG_MODEL_DOMAIN, model->domain);
    ig_write_int(out, IG_MODEL_VERSION, model->version);
    ig_write_text(out, IG_MODEL_DOC, model->description);
    ig_write_opset(out, IG_ONNX_DOMAIN, ONNX_OPSET);
    ig_write_opset(out, IG_MICROSOFT_DOMAIN, 1);
    ig_write_opset(out, IG_INGOT_DOMAIN, 1);
    for (size_t i = 0; i < model->metadata.count; i++) {
        size_t entry = ig_begin_message(out, IG_MODEL_METADATA);
        ig_write_text(out, IG_ENTRY_KEY, model->metadata.items[i].key);
        ig_write_text(out, IG_ENTRY_VALUE, model->metadata.items[i].value);
        ig_end_message(out, entry);
    }
}

void ig_onnx_write_plan(ig_arena *arena, const ig_model *model, ig_bytes *skeleton,
                        ig_blobs *blobs) {
    plan_writer w = {.out = {.arena = arena}, .blobs = blobs};
    write_properties(&w.out, model);
    size_t graph = ig_begin_message(&w.out, IG_MODEL_GRAPH);
    ig_write_text(&w.out, IG_GRAPH_DOC, model->graph_description);
    write_graph_fields(&w, model->graph);
    ig_end_message(&w.out, graph);
    *skeleton = ig_written(&w.out);
}
