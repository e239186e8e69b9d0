/* Picking one row before it is computed. A classifier reads only the first or last token of a
 * sequence, so the layers that treat each row alike need not compute the others. */
#include "passes/rules.h"

/* The axis, counted from the end, along which a Gather or a Slice keeps one fixed position. */
static bool picks_one_row(const ig_node *node, int *axis) {
    const ig_value *x = node->in[0];
    if (!ig_is_float32(x) || !ig_has_rank(x) || !ig_has_rank(node->out[0])) return false;
    for (int i = 1; i < node->in_count; i++)
        if (node->in[i] && !node->in[i]->fact.constant) return false;
    int64_t given = ig_attr_int(node, "axis");
    int rank = ig_rank_of(x);
    if (ig_is_op(node, "Gather")) {
        if (!ig_is_single(node->in[1]) || ig_rank_of(node->in[1]) > 1) return false;
    } else if (!ig_constant_int(ig_input(node, 3), &given)) {
        return false;
    }
    *axis = ig_axis(given, rank) - rank;
    if (*axis == -1 || ig_dim_is(ig_dim_at(x, *axis), 1)) return false;
    return ig_is_op(node, "Gather") || ig_dim_at_most(ig_dim_at(node->out[0], *axis), 1);
}

static bool reaches(const ig_value *operand, int axis) {
    return operand && ig_rank_of(operand) >= -axis && !ig_is_single(operand);
}

/* How many of the node's first inputs hold rows, if each row of its result needs only theirs. */
static int row_inputs(const ig_node *node, const ig_node *pick) {
    if (ig_is_elementwise(node)) return node->in_count;
    if (!ig_has_one_result(node)) return 0;
    if (ig_is_any(node, "MatMul ingot.MatMul"))
        return ig_rank_of(node->in[1]) == 2 && ig_rank_of(pick->out[0]) >= 2;
    if (!ig_is_any(node, "LayerNormalization RMSNormalization")) return 0;
    for (int i = 1; i < node->in_count; i++)
        if (node->in[i] && ig_rank_of(node->in[i]) != 1) return 0;
    return ig_attr_int(node, "axis") == -1;
}

static ig_value *pick_from(ig_patch *p, const ig_node *pick, ig_value *x, int axis) {
    ig_node *copy = ig_patch_copy(p, pick);
    int64_t own_axis = ig_axis(axis, ig_rank_of(x));
    ig_set_input(copy, 0, x);
    if (ig_is_op(pick, "Gather")) {
        ig_set_int(copy, "axis", own_axis);
    } else {
        ig_tensor *axes = ig_clone_tensor(p->graph->arena, pick->in[3]->fact.constant);
        ig_put_int(axes, 0, own_axis);
        ig_set_input(copy, 3, ig_add_constant(p->graph, NULL, axes));
    }
    return ig_patch_infer(p, copy);
}

static void pick_earlier(ig_patch *p, ig_node *pick) {
    const ig_value *rows = pick->in[0];
    const ig_node *node = rows->producer;
    int axis;
    if (!node || rows->use_count > 1 || rows->output_index || !picks_one_row(pick, &axis)) return;
    int count = row_inputs(node, pick);
    if (count == 0) return;
    ig_value **picked = IG_NEW(p->graph->arena, ig_value *, count);
    for (int i = 0; i < count; i++) {
        picked[i] = node->in[i];
        if (!reaches(picked[i], axis)) continue;
        if (!ig_dim_same(ig_dim_at(picked[i], axis), ig_dim_at(rows, axis))) return;
        picked[i] = pick_from(p, pick, picked[i], axis);
    }
    ig_node *copy = ig_patch_copy(p, node);
    for (int i = 0; i < count; i++) ig_set_input(copy, i, picked[i]);
    ig_patch_replace(p, pick->out[0], ig_patch_infer(p, copy));
}

const ig_rule ig_selection_rules[] = {
    {"picked-row", "Gather Slice", pick_earlier},
    {0},
};
