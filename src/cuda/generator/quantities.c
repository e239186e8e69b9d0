/* The sizes and settings of a generated kernel: constants where they can be, else arguments. */
#include <inttypes.h>
#include <string.h>

#include "cuda/generator/generator.h"

ig_quantity ig_fixed(ig_generator *g, int64_t value) {
    const char *text = value == INT64_MIN ? "INT64_MIN" : ig_say(g, "%" PRId64, value);
    /* Code that divides by the size of an empty axis never runs, but has to compile. */
    const char *divisor = ig_say(g, "fixed<%" PRId64 ">()", ig_max(value, 1));
    return (ig_quantity){true, value, text, text, divisor};
}

static size_t find_argument(ig_generator *g, ig_quantity_key key, int64_t value) {
    for (size_t i = 0; i < g->arguments.count; i++) {
        ig_quantity_key known = g->arguments.items[i].key;
        if (known.owner == key.owner && known.which == key.which) return i;
    }
    IG_PUSH(g->arena, g->arguments, ((ig_argument){key, value}));
    return g->arguments.count - 1;
}

ig_quantity ig_quantity_of(ig_generator *g, const void *owner, int64_t which, int64_t value,
                           bool fixed) {
    if (fixed) return ig_fixed(g, value);
    size_t slot = find_argument(g, (ig_quantity_key){owner, which}, value);
    const char *number = ig_say(g, "args.number[%zu]", slot);
    const char *wide = ig_say(g, "%s.value", number);
    return (ig_quantity){false, g->launch ? value : 0, ig_say(g, "Index(%s)", wide), wide, number};
}

const char *ig_real_quantity(ig_generator *g, const void *owner, int64_t which, double value,
                             bool fixed) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ig_say(g, "__longlong_as_double(%s)", ig_quantity_of(g, owner, which, bits, fixed).wide);
}

static int64_t current_size(ig_generator *g, const ig_value *value, int first, int end) {
    return ig_count_between(ig_shape_for(g, value), first, end);
}

ig_quantity ig_axis_size(ig_generator *g, const ig_value *value, int axis) {
    ig_dim dim = value->fact.type.dim[axis];
    if (ig_dim_is_const(dim)) return ig_fixed(g, dim.value);
    int64_t size = current_size(g, value, axis, axis + 1);
    if (ig_dim_is_unknown(dim)) return ig_quantity_of(g, value, -1 - axis, size, false);
    return ig_quantity_of(g, dim.expr, dim.value, size, false);
}

ig_quantity ig_size_between(ig_generator *g, const ig_value *value, int first, int end) {
    if (end == first + 1) return ig_axis_size(g, value, first);
    bool fixed = true;
    for (int axis = first; axis < end; axis++) fixed &= ig_dim_is_const(value->fact.type.dim[axis]);
    return ig_quantity_of(g, value, first * (IG_MAX_RANK + 1) + end,
                          current_size(g, value, first, end), fixed);
}

static bool lanes_rely_on(ig_generator *g, ig_quantity q, bool holds) {
    if (q.fixed) return holds;
    g->lanes_fit &= holds;
    return true;
}

bool ig_lanes_divide(ig_generator *g, ig_quantity q) {
    return lanes_rely_on(g, q, q.value % g->lanes == 0);
}

bool ig_lanes_assume(ig_generator *g, ig_quantity q, int64_t expected) {
    return lanes_rely_on(g, q, q.value == expected);
}

/* ---- Tensors ---- */

static const ig_tensor *stand_in(ig_generator *g, const ig_value *value) {
    const ig_type *type = &value->fact.type;
    if (value->fact.constant) return value->fact.constant;
    ig_tensor *shape = IG_NEW(g->arena, ig_tensor, 1);
    *shape = (ig_tensor){.kind = IG_TENSOR, .dtype = type->dtype, .rank = type->rank};
    for (int i = 0; i < type->rank; i++)
        shape->dim[i] = ig_dim_is_const(type->dim[i]) ? type->dim[i].value : 1;
    return shape;
}

const ig_tensor *ig_shape_for(ig_generator *g, const ig_value *value) {
    if (!g->launch) return stand_in(g, value);
    if (g->tensors) return g->tensors[value->id];
    for (int i = 0; i < g->layer->in_count; i++)
        if (g->layer->in[i] == value) return g->launch->in[i];
    return g->launch->out[0];
}

bool ig_has_fixed_settings(const ig_node *node) {
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && ig_reads_value(node->op, i) && !node->in[i]->fact.constant) return false;
    return true;
}

const ig_tensor *const *ig_inputs_for(ig_generator *g, const ig_node *node) {
    if (!g->launch && !ig_has_fixed_settings(node)) return NULL;
    if (g->launch && node == g->layer) return g->launch->in;
    const ig_tensor **in = IG_NEW(g->arena, const ig_tensor *, ig_padded_inputs(node));
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i]) in[i] = ig_shape_for(g, node->in[i]);
    return in;
}
