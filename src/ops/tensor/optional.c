/* Optional, OptionalGetElement and OptionalHasElement. */
#include "ops/tensor/rules.h"

static ig_status declared_type(const ig_node *node, const ig_type **type) {
    const ig_attr *attr = ig_find_attr(node, "type");
    if (!attr) return IG_INVALID("the node has neither an input nor the attribute 'type'");
    *type = attr->type;
    return IG_OK;
}

static ig_status optional_shape(const ig_shape_call *s) {
    const ig_type *type = s->in[0] ? &s->in[0]->type : NULL;
    if (!type) IG_TRY(declared_type(s->node, &type));
    s->out[0].type = (ig_type){
        .kind = type->kind, .optional = true, .dtype = type->dtype, .rank = IG_UNKNOWN_RANK};
    return IG_OK;
}

static ig_status optional_reference(const ig_call *c) {
    if (c->in[0]) return ig_emit_copy(c, 0, c->in[0]);
    const ig_type *type = NULL;
    IG_TRY(declared_type(c->node, &type));
    return ig_allocate(c, 0, &(ig_tensor){.kind = IG_NONE, .dtype = type->dtype});
}

static ig_status get_element_shape(const ig_shape_call *s) {
    s->out[0].type = s->in[0]->type;
    s->out[0].type.optional = false;
    return IG_OK;
}

static ig_status get_element_reference(const ig_call *c) {
    if (c->in[0]->kind == IG_NONE) return IG_INVALID("the optional is empty, expected a value");
    return ig_emit_copy(c, 0, c->in[0]);
}

static ig_status has_element_shape(const ig_shape_call *s) {
    s->out[0].type = ig_tensor_type(IG_BOOL, 0, NULL);
    return IG_OK;
}

static ig_status has_element_reference(const ig_call *c) {
    ig_put_int(c->out[0], 0, c->in[0] && c->in[0]->kind != IG_NONE);
    return IG_OK;
}

const ig_op ig_optional_ops[] = {
    {.name = "Optional",
     .since = 15,
     .inputs = "a?",
     .attrs = IG_ATTRS(IG_OPTIONAL("type", IG_ATTR_TYPE)),
     .flags = IG_OP_DYNAMIC,
     .shape = optional_shape,
     .reference = optional_reference},
    {.name = "OptionalGetElement",
     .since = 15,
     .inputs = "a",
     .flags = IG_OP_DYNAMIC,
     .shape = get_element_shape,
     .reference = get_element_reference},
    {.name = "OptionalHasElement",
     .since = 15,
     .inputs = "a?",
     .flags = IG_OP_ANY_RANK,
     .shape = has_element_shape,
     .reference = has_element_reference},
    {0},
};
