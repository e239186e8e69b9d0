/* Reads types, attributes and a model's properties. */
#include "onnx/messages.h"

#include <inttypes.h>

static ig_dim read_dim(ig_bytes dimension, const ig_dim_reader *dims) {
    int64_t size = ig_int_field(dimension, IG_DIM_VALUE);
    if (size >= 0 && ig_has_field(dimension, IG_DIM_VALUE)) return ig_dim_of(size);
    return dims ? dims->read(dims->user, dimension) : IG_DIM_UNKNOWN;
}

static bool read_tensor_type(ig_bytes proto, const ig_dim_reader *dims, ig_type *type) {
    int64_t dtype = ig_int_field(proto, IG_TYPE_ELEMENT);
    if (dtype < 0 || dtype >= IG_DTYPE_COUNT) return false;
    type->dtype = (ig_dtype)dtype;
    if (!ig_has_field(proto, IG_TYPE_SHAPE)) return true;
    ig_bytes shape = ig_bytes_field(proto, IG_TYPE_SHAPE);
    type->rank = 0;
    for (ig_field dimension = ig_fields(shape, IG_SHAPE_DIM); ig_next_field(&dimension);) {
        if (type->rank == IG_MAX_RANK) return false;
        type->dim[type->rank++] = read_dim(dimension.bytes, dims);
    }
    return true;
}

/* Steps into a sequence or optional type, if that is what `*proto` is. */
static bool unwrap_type(ig_bytes *proto, uint32_t wrapper) {
    if (!ig_has_field(*proto, wrapper)) return false;
    *proto = ig_bytes_field(ig_bytes_field(*proto, wrapper), IG_TYPE_ELEMENT);
    return true;
}

bool ig_read_type(ig_bytes proto, const ig_dim_reader *dims, ig_type *type) {
    *type = ig_unknown_type();
    type->optional = unwrap_type(&proto, IG_TYPE_OPTIONAL);
    type->kind = unwrap_type(&proto, IG_TYPE_SEQUENCE) ? IG_SEQUENCE : IG_TENSOR;
    if (!proto.size) return true;
    if (ig_has_field(proto, IG_TYPE_TENSOR) &&
        read_tensor_type(ig_bytes_field(proto, IG_TYPE_TENSOR), dims, type))
        return true;
    *type = ig_unknown_type();
    return false;
}

typedef struct attribute_form {
    int type; /* ONNX's AttributeType */
    uint32_t field;
    ig_attr_kind kind;
} attribute_form;

static const attribute_form forms[] = {
    {1, IG_ATTRIBUTE_FLOAT, IG_ATTR_FLOAT},    {2, IG_ATTRIBUTE_INT, IG_ATTR_INT},
    {3, IG_ATTRIBUTE_STRING, IG_ATTR_STRING},  {4, IG_ATTRIBUTE_TENSOR, IG_ATTR_TENSOR},
    {5, IG_ATTRIBUTE_GRAPH, IG_ATTR_GRAPH},    {6, IG_ATTRIBUTE_FLOATS, IG_ATTR_FLOATS},
    {7, IG_ATTRIBUTE_INTS, IG_ATTR_INTS},      {8, IG_ATTRIBUTE_STRINGS, IG_ATTR_STRINGS},
    {11, IG_ATTRIBUTE_SPARSE, IG_ATTR_TENSOR}, {13, IG_ATTRIBUTE_TYPE_PROTO, IG_ATTR_TYPE},
};

int ig_attribute_type(ig_attr_kind kind) {
    for (size_t i = 0; i < IG_COUNT_OF(forms); i++)
        if (forms[i].kind == kind) return forms[i].type;
    return 0;
}

/* The oldest files give no type: the field that is set says it, or else the operator does. */
static int64_t type_of_attribute(ig_bytes proto, const char *name, const ig_op *op) {
    int64_t type = ig_int_field(proto, IG_ATTRIBUTE_TYPE);
    if (type) return type;
    for (size_t i = 0; i < IG_COUNT_OF(forms); i++)
        if (ig_has_field(proto, forms[i].field)) return forms[i].type;
    const ig_attr *known = op ? ig_schema_attr(op, name) : NULL;
    return ig_attribute_type(known ? known->kind : IG_ATTR_INTS);
}

static ig_ints read_ints(ig_arena *arena, ig_bytes proto) {
    ig_scalars scalar = ig_scalars_of(proto, IG_ATTRIBUTE_INTS, IG_WIRE_VARINT);
    size_t count = ig_count_scalars(scalar);
    int64_t *items = IG_NEW(arena, int64_t, count);
    for (size_t i = 0; ig_next_scalar(&scalar); i++) items[i] = (int64_t)scalar.value;
    return (ig_ints){items, count};
}

static ig_floats read_floats(ig_arena *arena, ig_bytes proto) {
    ig_scalars scalar = ig_scalars_of(proto, IG_ATTRIBUTE_FLOATS, IG_WIRE_FIXED32);
    size_t count = ig_count_scalars(scalar);
    float *items = IG_NEW(arena, float, count);
    for (size_t i = 0; ig_next_scalar(&scalar); i++) items[i] = ig_float_from_bits(scalar.value);
    return (ig_floats){items, count};
}

static ig_strings read_strings(ig_arena *arena, ig_bytes proto) {
    size_t count = ig_count_fields(proto, IG_ATTRIBUTE_STRINGS);
    ig_string *items = IG_NEW(arena, ig_string, count);
    ig_field text = ig_fields(proto, IG_ATTRIBUTE_STRINGS);
    for (size_t i = 0; ig_next_field(&text); i++)
        items[i] = (ig_string){ig_text(arena, text.bytes.data, text.bytes.size), text.bytes.size};
    return (ig_strings){items, count};
}

static ig_status read_type_attribute(ig_arena *arena, ig_bytes proto, ig_attr *attr) {
    ig_type *type = IG_NEW(arena, ig_type, 1);
    attr->type = type;
    if (!ig_read_type(proto, NULL, type))
        return ig_fail(IG_UNSUPPORTED, "the type that it names is not supported");
    if (type->kind == IG_SEQUENCE) type->rank = IG_UNKNOWN_RANK;
    return IG_OK;
}

static ig_status read_value(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs, uint32_t field,
                            ig_attr *attr) {
    switch (field) {
    case IG_ATTRIBUTE_FLOAT: attr->f = ig_float_field(proto, field); break;
    case IG_ATTRIBUTE_INT: attr->i = ig_int_field(proto, field); break;
    case IG_ATTRIBUTE_STRING: attr->s = ig_text_field(arena, proto, field); break;
    case IG_ATTRIBUTE_FLOATS: attr->floats = read_floats(arena, proto); break;
    case IG_ATTRIBUTE_INTS: attr->ints = read_ints(arena, proto); break;
    case IG_ATTRIBUTE_STRINGS: attr->strings = read_strings(arena, proto); break;
    case IG_ATTRIBUTE_TENSOR:
        return ig_read_tensor(arena, ig_bytes_field(proto, field), blobs, &attr->tensor);
    case IG_ATTRIBUTE_SPARSE:
        return ig_read_sparse_tensor(arena, ig_bytes_field(proto, field), blobs, &attr->tensor);
    case IG_ATTRIBUTE_TYPE_PROTO:
        return read_type_attribute(arena, ig_bytes_field(proto, field), attr);
    default: break;
    }
    return IG_OK;
}

ig_status ig_read_attribute(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs, const ig_op *op,
                            ig_attr *attr) {
    *attr = (ig_attr){.name = ig_text_field(arena, proto, IG_ATTRIBUTE_NAME)};
    int64_t type = type_of_attribute(proto, attr->name, op);
    for (size_t i = 0; i < IG_COUNT_OF(forms); i++) {
        if (forms[i].type != type) continue;
        attr->kind = forms[i].kind;
        ig_status status = read_value(arena, proto, blobs, forms[i].field, attr);
        return ig_where(status, "attribute '%s'", attr->name);
    }
    return IG_INVALID("attribute '%s' has type %" PRId64 ", which no operator takes", attr->name,
                      type);
}

ig_model *ig_read_model_properties(ig_arena *arena, ig_bytes proto) {
    ig_model *model = IG_NEW(arena, ig_model, 1);
    model->producer_name = ig_text_field(arena, proto, IG_MODEL_PRODUCER);
    model->domain = ig_text_field(arena, proto, IG_MODEL_DOMAIN);
    model->description = ig_text_field(arena, proto, IG_MODEL_DOC);
    model->graph_description =
        ig_text_field(arena, ig_bytes_field(proto, IG_MODEL_GRAPH), IG_GRAPH_DOC);
    model->version = ig_int_field(proto, IG_MODEL_VERSION);
    for (ig_field entry = ig_fields(proto, IG_MODEL_METADATA); ig_next_field(&entry);) {
        ig_property property = {ig_text_field(arena, entry.bytes, IG_ENTRY_KEY),
                                ig_text_field(arena, entry.bytes, IG_ENTRY_VALUE)};
        IG_PUSH(arena, model->metadata, property);
    }
    return model;
}
