/* Applies the rules for old opsets, and gives them their tools. */
#include "onnx/upgrade.h"

#include "ops/registry.h"

#include <string.h>

static const ig_upgrade_rule *const tables[] = {ig_retired_upgrades, ig_attribute_upgrades,
                                                ig_meaning_upgrades};

static bool applies(const ig_upgrade_rule *rule, const char *name, int64_t opset) {
    return opset < rule->until && !strcmp(rule->op, name);
}

const char *ig_upgraded_name(const char *name, int64_t opset) {
    for (const ig_upgrade_rule *rule = ig_retired_upgrades; rule->op; rule++)
        if (applies(rule, name, opset)) return rule->successor;
    return name;
}

ig_status ig_upgrade_node(ig_node *node, const char *name, int64_t opset, ig_value **results) {
    if (!node->out_count) return IG_INVALID("it has no outputs");
    ig_upgrade u = {.g = node->graph, .node = node, .opset = opset, .results = results};
    if (opset < 6) ig_remove_attr(node, "consumed_inputs");
    for (size_t i = 0; i < IG_COUNT_OF(tables); i++)
        for (const ig_upgrade_rule *rule = tables[i]; rule->op && !u.problem; rule++)
            if (applies(rule, name, opset) && rule->rewrite) rule->rewrite(&u);
    return u.problem ? IG_INVALID("%s", u.problem) : IG_OK;
}

ig_attr ig_take_attr(ig_upgrade *u, const char *name, ig_attr_kind kind) {
    const ig_attr *found = ig_find_attr(u->node, name);
    ig_attr attr = {.ints = {NULL, 0}};
    if (found && found->kind == kind)
        attr = *found;
    else if (found && found->kind == IG_ATTR_INT && kind == IG_ATTR_FLOAT)
        attr = (ig_attr)IG_FLOAT(name, (float)found->i);
    else if (found)
        u->problem = ig_format(u->g->arena, "attribute '%s' has the wrong type for opset %lld",
                               name, (long long)u->opset);
    ig_remove_attr(u->node, name);
    return attr;
}

int64_t ig_take_int(ig_upgrade *u, const char *name, int64_t fallback) {
    ig_attr attr = ig_take_attr(u, name, IG_ATTR_INT);
    return attr.name ? attr.i : fallback;
}

float ig_take_float(ig_upgrade *u, const char *name, float fallback) {
    ig_attr attr = ig_take_attr(u, name, IG_ATTR_FLOAT);
    return attr.name ? attr.f : fallback;
}

ig_value *ig_emit_op(ig_upgrade *u, const char *op, ig_value *const *inputs, int count) {
    ig_node *node = ig_add_node(u->g, u->node, ig_onnx_op(op), inputs, count, 1);
    if (u->after) ig_move_node(node, NULL);
    return node->out[0];
}

ig_value *ig_with_int(ig_value *value, const char *name, int64_t attribute) {
    ig_set_int(value->producer, name, attribute);
    return value;
}

ig_value *ig_emit_shape(ig_upgrade *u, ig_value *x) {
    return ig_emit_op(u, "Shape", IG_VALUES(x));
}

ig_value *ig_emit_dims(ig_upgrade *u, ig_value *x, int64_t start, int64_t end) {
    return ig_with_int(ig_with_int(ig_emit_shape(u, x), "start", start), "end", end);
}

ig_value *ig_emit_reshape(ig_upgrade *u, ig_value *x, ig_value *shape) {
    return ig_with_int(ig_emit_op(u, "Reshape", IG_VALUES(x, shape)), "allowzero", 1);
}

ig_value *ig_emit_int64(ig_upgrade *u, ig_value *x) {
    return ig_with_int(ig_emit_op(u, "Cast", IG_VALUES(x)), "to", IG_INT64);
}

ig_value *ig_emit_ones(ig_upgrade *u, ig_value *like) {
    ig_value *length = ig_emit_shape(u, like);
    return ig_emit_op(u, "Expand", IG_VALUES(ig_add_scalar(u->g, IG_INT64, 1), length));
}

ig_value *ig_emit_number(ig_upgrade *u, float number, ig_value *like) {
    return ig_emit_op(u, "CastLike", IG_VALUES(ig_add_scalar(u->g, IG_FLOAT32, number), like));
}

ig_value *ig_emit_index(ig_upgrade *u, int64_t index) {
    return ig_add_ints(u->g, &index, 1);
}

ig_value *ig_emit_floats(ig_upgrade *u, ig_floats floats) {
    int64_t count = (int64_t)floats.count;
    ig_tensor *tensor = ig_new_tensor(u->g->arena, IG_FLOAT32, 1, &count);
    for (int64_t i = 0; i < count; i++) ig_put(tensor, i, floats.items[i]);
    return ig_add_constant(u->g, NULL, tensor);
}
