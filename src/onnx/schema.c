/* Checks the structure of ONNX's messages against a table of their fields. */
#include "onnx/schema.h"

/* A subgraph takes three levels. Protocol Buffers' own readers stop at 100. */
enum { MAX_NESTING = 200 };

typedef struct field_rule {
    uint32_t number;
    ig_wire_type type;
    bool may_pack;
    ig_message nested;
} field_rule;

#define FIELDS(...) ((const field_rule[]){__VA_ARGS__, {0}})
#define INT(number)                                                                                \
    { number, IG_WIRE_VARINT, false, IG_NO_MESSAGE }
#define FLOAT(number)                                                                              \
    { number, IG_WIRE_FIXED32, false, IG_NO_MESSAGE }
#define TEXT(number)                                                                               \
    { number, IG_WIRE_BYTES, false, IG_NO_MESSAGE }
#define LIST(number, type)                                                                         \
    { number, type, true, IG_NO_MESSAGE }
#define NESTED(number, kind)                                                                       \
    { number, IG_WIRE_BYTES, false, kind }

static const struct {
    const char *name;
    const field_rule *fields;
} messages[] = {
    [IG_MODEL_PROTO] = {"ModelProto",
                        FIELDS(INT(IG_MODEL_IR_VERSION), TEXT(IG_MODEL_PRODUCER),
                               TEXT(IG_MODEL_DOMAIN), INT(IG_MODEL_VERSION), TEXT(IG_MODEL_DOC),
                               NESTED(IG_MODEL_GRAPH, IG_GRAPH_PROTO),
                               NESTED(IG_MODEL_OPSET, IG_OPSET_PROTO),
                               NESTED(IG_MODEL_METADATA, IG_ENTRY_PROTO),
                               NESTED(IG_MODEL_TRAINING, IG_TRAINING_PROTO),
                               NESTED(IG_MODEL_FUNCTION, IG_FUNCTION_PROTO))},
    [IG_OPSET_PROTO] = {"OperatorSetIdProto", FIELDS(TEXT(IG_OPSET_DOMAIN), INT(IG_OPSET_VERSION))},
    [IG_ENTRY_PROTO] = {"StringStringEntryProto", FIELDS(TEXT(IG_ENTRY_KEY), TEXT(IG_ENTRY_VALUE))},
    [IG_TRAINING_PROTO] = {"TrainingInfoProto",
                           FIELDS(NESTED(IG_TRAINING_INITIALIZATION, IG_GRAPH_PROTO),
                                  NESTED(IG_TRAINING_ALGORITHM, IG_GRAPH_PROTO))},
    [IG_FUNCTION_PROTO] = {"FunctionProto",
                           FIELDS(TEXT(IG_FUNCTION_NAME), TEXT(IG_FUNCTION_INPUT),
                                  TEXT(IG_FUNCTION_OUTPUT), NESTED(IG_FUNCTION_NODE, IG_NODE_PROTO),
                                  NESTED(IG_FUNCTION_OPSET, IG_OPSET_PROTO),
                                  TEXT(IG_FUNCTION_DOMAIN),
                                  NESTED(IG_FUNCTION_DEFAULT, IG_ATTRIBUTE_PROTO),
                                  TEXT(IG_FUNCTION_OVERLOAD))},
    [IG_GRAPH_PROTO] = {"GraphProto",
                        FIELDS(NESTED(IG_GRAPH_NODE, IG_NODE_PROTO), TEXT(IG_GRAPH_NAME),
                               NESTED(IG_GRAPH_INITIALIZER, IG_TENSOR_PROTO), TEXT(IG_GRAPH_DOC),
                               NESTED(IG_GRAPH_INPUT, IG_INFO_PROTO),
                               NESTED(IG_GRAPH_OUTPUT, IG_INFO_PROTO),
                               NESTED(IG_GRAPH_VALUE_INFO, IG_INFO_PROTO),
                               NESTED(IG_GRAPH_SPARSE_INITIALIZER, IG_SPARSE_PROTO))},
    [IG_NODE_PROTO] = {"NodeProto",
                       FIELDS(TEXT(IG_NODE_INPUT), TEXT(IG_NODE_OUTPUT), TEXT(IG_NODE_NAME),
                              TEXT(IG_NODE_OP), NESTED(IG_NODE_ATTRIBUTE, IG_ATTRIBUTE_PROTO),
                              TEXT(IG_NODE_DOMAIN), TEXT(IG_NODE_OVERLOAD))},
    [IG_ATTRIBUTE_PROTO] =
        {"AttributeProto",
         FIELDS(TEXT(IG_ATTRIBUTE_NAME), INT(IG_ATTRIBUTE_TYPE), FLOAT(IG_ATTRIBUTE_FLOAT),
                INT(IG_ATTRIBUTE_INT), TEXT(IG_ATTRIBUTE_STRING),
                NESTED(IG_ATTRIBUTE_TENSOR, IG_TENSOR_PROTO),
                NESTED(IG_ATTRIBUTE_GRAPH, IG_GRAPH_PROTO),
                LIST(IG_ATTRIBUTE_FLOATS, IG_WIRE_FIXED32), LIST(IG_ATTRIBUTE_INTS, IG_WIRE_VARINT),
                TEXT(IG_ATTRIBUTE_STRINGS), NESTED(IG_ATTRIBUTE_TENSORS, IG_TENSOR_PROTO),
                NESTED(IG_ATTRIBUTE_GRAPHS, IG_GRAPH_PROTO),
                NESTED(IG_ATTRIBUTE_TYPE_PROTO, IG_TYPE_PROTO), TEXT(IG_ATTRIBUTE_REFERENCE),
                NESTED(IG_ATTRIBUTE_SPARSE, IG_SPARSE_PROTO),
                NESTED(IG_ATTRIBUTE_SPARSES, IG_SPARSE_PROTO))},
    [IG_TENSOR_PROTO] = {"TensorProto",
                         FIELDS(LIST(IG_TENSOR_DIMS, IG_WIRE_VARINT), INT(IG_TENSOR_DTYPE),
                                LIST(IG_TENSOR_FLOATS, IG_WIRE_FIXED32),
                                LIST(IG_TENSOR_INT32S, IG_WIRE_VARINT), TEXT(IG_TENSOR_STRINGS),
                                LIST(IG_TENSOR_INT64S, IG_WIRE_VARINT), TEXT(IG_TENSOR_NAME),
                                TEXT(IG_TENSOR_RAW), LIST(IG_TENSOR_DOUBLES, IG_WIRE_FIXED64),
                                LIST(IG_TENSOR_UINT64S, IG_WIRE_VARINT),
                                NESTED(IG_TENSOR_EXTERNAL, IG_ENTRY_PROTO),
                                INT(IG_TENSOR_LOCATION))},
    [IG_SPARSE_PROTO] = {"SparseTensorProto", FIELDS(NESTED(IG_SPARSE_VALUES, IG_TENSOR_PROTO),
                                                     NESTED(IG_SPARSE_INDICES, IG_TENSOR_PROTO),
                                                     LIST(IG_SPARSE_DIMS, IG_WIRE_VARINT))},
    [IG_INFO_PROTO] = {"ValueInfoProto",
                       FIELDS(TEXT(IG_INFO_NAME), NESTED(IG_INFO_TYPE, IG_TYPE_PROTO))},
    [IG_TYPE_PROTO] = {"TypeProto", FIELDS(NESTED(IG_TYPE_TENSOR, IG_TENSOR_TYPE_PROTO),
                                           NESTED(IG_TYPE_SEQUENCE, IG_WRAPPER_TYPE_PROTO),
                                           NESTED(IG_TYPE_OPTIONAL, IG_WRAPPER_TYPE_PROTO))},
    [IG_TENSOR_TYPE_PROTO] = {"TypeProto.Tensor",
                              FIELDS(INT(IG_TYPE_ELEMENT), NESTED(IG_TYPE_SHAPE, IG_SHAPE_PROTO))},
    [IG_WRAPPER_TYPE_PROTO] = {"TypeProto", FIELDS(NESTED(IG_TYPE_ELEMENT, IG_TYPE_PROTO))},
    [IG_SHAPE_PROTO] = {"TensorShapeProto", FIELDS(NESTED(IG_SHAPE_DIM, IG_DIM_PROTO))},
    [IG_DIM_PROTO] = {"Dimension", FIELDS(INT(IG_DIM_VALUE), TEXT(IG_DIM_PARAM))},
    [IG_HOLDER_PROTO] = {"SequenceProto or OptionalProto",
                         FIELDS(TEXT(IG_HOLDER_NAME), INT(IG_HOLDER_KIND),
                                NESTED(IG_HOLDER_TENSOR, IG_TENSOR_PROTO),
                                NESTED(IG_HOLDER_SEQUENCE, IG_HOLDER_PROTO))},
};

static const field_rule *find_rule(ig_message kind, uint32_t number) {
    for (const field_rule *rule = messages[kind].fields; rule->number; rule++)
        if (rule->number == number) return rule;
    return NULL;
}

ig_message ig_nested_message(ig_message kind, uint32_t number) {
    const field_rule *rule = find_rule(kind, number);
    return rule ? rule->nested : IG_NO_MESSAGE;
}

static bool follows_rule(const ig_field *field, const field_rule *rule) {
    if (field->type == rule->type) return true;
    return rule->may_pack && field->type == IG_WIRE_BYTES && ig_is_packed(field->bytes, rule->type);
}

static ig_status check_message(ig_bytes message, ig_message kind, int depth) {
    if (depth > MAX_NESTING)
        return ig_fail(IG_BAD_MODEL, "messages are nested more than %d deep", MAX_NESTING);
    ig_field field = ig_fields(message, 0);
    while (ig_next_field(&field)) {
        const field_rule *rule = find_rule(kind, field.number);
        if (!rule) continue;
        if (!follows_rule(&field, rule))
            return ig_fail(IG_BAD_MODEL, "field %u of a %s is wrongly encoded", field.number,
                           messages[kind].name);
        if (rule->nested) IG_TRY(check_message(field.bytes, rule->nested, depth + 1));
    }
    if (field.rest.size)
        return ig_fail(IG_BAD_MODEL, "a %s ends in an incomplete or invalid field",
                       messages[kind].name);
    return IG_OK;
}

ig_status ig_check_message(ig_bytes message, ig_message kind) {
    return check_message(message, kind, 0);
}
