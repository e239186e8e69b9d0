/* Checking nodes and their inputs against their operators' schemas. */
#include "graph/op.h"

#include <string.h>

bool ig_op_is(const ig_op *op, const char *domain, const char *name) {
    return !strcmp(op->name, name) &&
           !strcmp(op->domain ? op->domain : IG_ONNX_DOMAIN, domain ? domain : IG_ONNX_DOMAIN);
}

bool ig_is_op(const ig_node *node, const char *name) {
    return node && ig_op_is(node->op, IG_ONNX_DOMAIN, name);
}

bool ig_is_fused_op(const ig_node *node, const char *name) {
    return node && ig_op_is(node->op, IG_INGOT_DOMAIN, name);
}

/* ---- Signatures ---- */

typedef struct parameter {
    char letter; /* 0 past the end of the signature */
    bool optional, repeats;
} parameter;

static const char *signature_of(const ig_op *op) {
    return op->inputs ? op->inputs : "";
}

/* Reads the next parameter. One that repeats is read again and again. */
static parameter next_parameter(const char **signature) {
    const char *at = *signature;
    while (*at == ' ') at++;
    if (!*at) return (parameter){0};
    parameter p = {at[0], at[1] == '?' || at[1] == '*', at[1] == '+' || at[1] == '*'};
    if (!p.repeats) *signature = at + 1 + p.optional;
    return p;
}

int ig_padded_inputs(const ig_node *node) {
    const char *signature = signature_of(node->op);
    int count = 0;
    for (parameter p = {0}; !p.repeats && (p = next_parameter(&signature)).letter;) count++;
    return (int)ig_max(ig_max(count, node->in_count), 1);
}

static int least_outputs(const ig_op *op) {
    return op->min_outputs || op->max_outputs ? op->min_outputs : 1;
}

static int most_outputs(const ig_op *op) {
    return (int)ig_max(op->max_outputs, least_outputs(op));
}

int ig_padded_outputs(const ig_node *node) {
    int most = most_outputs(node->op);
    return (int)ig_max(node->out_count, most == IG_VARIADIC ? 1 : most);
}

/* ---- Nodes ---- */

static ig_status check_inputs(const ig_node *node) {
    const char *signature = signature_of(node->op);
    for (int i = 0, count = ig_padded_inputs(node); i < count; i++) {
        parameter p = next_parameter(&signature);
        if (!p.letter && ig_input(node, i))
            return IG_INVALID("it has %d inputs, expected at most %d", node->in_count, i);
        if (p.letter && !p.optional && !ig_input(node, i))
            return IG_INVALID("input %d is required, but is missing", i);
    }
    return IG_OK;
}

static ig_status check_outputs(ig_node *node) {
    int most = most_outputs(node->op);
    for (int i = most; i < node->out_count; i++)
        if (node->out[i])
            return IG_INVALID("it has %d outputs, expected at most %d", node->out_count, most);
    for (int i = 0; i < least_outputs(node->op); i++)
        if (i >= node->out_count || !node->out[i])
            ig_set_output(node, i, ig_new_value(node->graph, NULL));
    return IG_OK;
}

static const char *kind_name(ig_attr_kind kind) {
    static const char *const names[] = {
        [IG_ATTR_INT] = "an integer",
        [IG_ATTR_FLOAT] = "a float",
        [IG_ATTR_STRING] = "a string",
        [IG_ATTR_INTS] = "a list of integers",
        [IG_ATTR_FLOATS] = "a list of floats",
        [IG_ATTR_STRINGS] = "a list of strings",
        [IG_ATTR_TENSOR] = "a tensor",
        [IG_ATTR_GRAPH] = "a graph",
        [IG_ATTR_TYPE] = "a type",
    };
    return names[kind];
}

static bool is_list(ig_attr_kind kind) {
    return kind == IG_ATTR_INTS || kind == IG_ATTR_FLOATS || kind == IG_ATTR_STRINGS;
}

/* Exporters write 1 for 1.0, and an empty list says nothing of what it would hold. */
static void coerce(ig_attr *attr, ig_attr_kind kind) {
    if (attr->kind == IG_ATTR_INT && kind == IG_ATTR_FLOAT)
        *attr = (ig_attr)IG_FLOAT(attr->name, (float)attr->i);
    else if (is_list(attr->kind) && is_list(kind) && !attr->ints.count)
        attr->kind = kind;
}

static ig_status check_attrs(ig_node *node) {
    for (size_t i = 0; i < node->attrs.count; i++) {
        ig_attr *attr = &node->attrs.items[i];
        const ig_attr *schema = ig_schema_attr(node->op, attr->name);
        if (!schema)
            return ig_fail(IG_UNSUPPORTED, "the operator has no attribute '%s'", attr->name);
        coerce(attr, schema->kind);
        if (attr->kind != schema->kind)
            return IG_INVALID("attribute '%s' is %s, expected %s", attr->name,
                              kind_name(attr->kind), kind_name(schema->kind));
    }
    for (const ig_attr *schema = node->op->attrs; schema && schema->name; schema++)
        if (schema->required && !ig_find_attr(node, schema->name))
            return IG_INVALID("attribute '%s' is required, but is missing", schema->name);
    return IG_OK;
}

ig_status ig_check_node(ig_node *node) {
    ig_status status = check_inputs(node);
    if (!status) status = check_outputs(node);
    if (!status) status = check_attrs(node);
    return ig_at_node(status, node);
}

/* ---- Input types ---- */

static ig_dtypes allowed_types(const ig_op *op, char letter) {
    switch (letter) {
    case 'T': return op->T;
    case 'U': return op->U;
    case 'V': return op->V;
    case 'i': return IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64);
    case 'l': return IG_ONLY(IG_INT64);
    case 'b': return IG_ONLY(IG_BOOL);
    case 'f': return IG_FLOATS;
    case 's': return IG_ONLY(IG_STRING);
    default: return IG_ALL_TYPES;
    }
}

static ig_status wrong_type(ig_arena *arena, int index, ig_dtype found, ig_dtypes allowed) {
    const char *expected = "";
    for (int dtype = 1; dtype < IG_DTYPE_COUNT; dtype++) {
        if (!ig_dtype_in((ig_dtype)dtype, allowed)) continue;
        const char *separator = !*expected ? "" : allowed >> dtype > 1 ? ", " : " or ";
        expected = ig_format(arena, "%s%s%s", expected, separator, ig_dtype_name((ig_dtype)dtype));
    }
    return IG_INVALID("input %d is %s, expected %s", index, ig_dtype_name(found), expected);
}

static ig_status check_kind(int index, const ig_type *type, ig_kind expected) {
    static const char *const kinds[] = {"a tensor", "a sequence", "an absent optional"};
    if (type->kind == expected) return IG_OK;
    return IG_INVALID("input %d is %s, expected %s", index, kinds[type->kind], kinds[expected]);
}

ig_status ig_check_input_types(const ig_shape_call *s) {
    const ig_op *op = s->node->op;
    const char *signature = signature_of(op);
    ig_dtype bound[3] = {IG_UNDEFINED}; /* what T, U and V stand for */
    for (int i = 0; i < s->in_count; i++) {
        char letter = next_parameter(&signature).letter;
        if (!s->in[i] || letter == 'a') continue;
        const ig_type *type = &s->in[i]->type;
        if (type->dtype == IG_UNDEFINED && type->kind == IG_TENSOR) continue;
        IG_TRY(check_kind(i, type, letter == 'q' ? IG_SEQUENCE : IG_TENSOR));
        if (letter == 'q') continue;
        ig_dtype *variable = letter >= 'T' && letter <= 'V' ? &bound[letter - 'T'] : NULL;
        ig_dtypes allowed = variable && *variable ? IG_ONLY(*variable) : allowed_types(op, letter);
        if (!ig_dtype_in(type->dtype, allowed))
            return wrong_type(s->arena, i, type->dtype, allowed);
        if (variable) *variable = type->dtype;
    }
    return IG_OK;
}
