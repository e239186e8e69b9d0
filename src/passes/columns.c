/* Finding the tensor whose columns a value is, so that attention can read them where they lie. */
#include "passes/rules.h"

static bool is_last_axis(const ig_node *cut, int64_t axis) {
    return axis == -1 || axis == ig_rank_of(cut->in[0]) - 1;
}

static bool split_start(const ig_node *split, int output, int64_t *first) {
    if (!is_last_axis(split, ig_attr_int(split, "axis"))) return false;
    for (int i = 0; i < output; i++) {
        if (!ig_has_rank(split->out[i]) || !ig_dim_is_const(ig_dim_at(split->out[i], -1)))
            return false;
        *first += ig_dim_at(split->out[i], -1).value;
    }
    return true;
}

static bool slice_start(const ig_node *slice, int64_t *first) {
    int64_t axis, step = 1;
    if (ig_input(slice, 4) && !ig_constant_int(slice->in[4], &step)) return false;
    return step == 1 && ig_constant_int(ig_input(slice, 3), &axis) && is_last_axis(slice, axis) &&
           ig_constant_int(slice->in[1], first) && *first >= 0;
}

ig_value *ig_whole_of(ig_value *part, int64_t *first) {
    const ig_node *cut = part->producer;
    int64_t start = 0;
    if (!ig_is_any(cut, "Split Slice") || ig_rank_of(cut->in[0]) < 1) return part;
    if (!ig_dim_is_const(ig_dim_at(cut->in[0], -1))) return part;
    if (ig_is_op(cut, "Split") ? !split_start(cut, part->output_index, &start)
                               : !slice_start(cut, &start))
        return part;
    *first = start;
    return cut->in[0];
}

static void read_in_place(ig_patch *p, ig_node *attention) {
    if (ig_find_attr(attention, "columns")) return;
    int64_t columns[3][2] = {0};
    ig_value *wholes[3];
    bool found = false;
    for (int i = 0; i < 3; i++) {
        ig_value *part = attention->in[i];
        if (!ig_has_rank(part) || !ig_is_positive(ig_dim_at(part, 2))) return;
        wholes[i] = ig_whole_of(part, &columns[i][0]);
        columns[i][1] = ig_dim_at(part, 2).value;
        found |= wholes[i] != part;
    }
    if (!found) return;
    ig_node *copy = ig_patch_copy(p, attention);
    for (int i = 0; i < 3; i++) ig_set_input(copy, i, wholes[i]);
    ig_set_ints(copy, "columns", (const int64_t *)columns, 6);
    ig_patch_replace(p, attention->out[0], ig_patch_infer(p, copy));
}

/* For a device, which has no views with a row stride. */
const ig_rule ig_column_rules[] = {
    {"attention-columns", "ingot.Attention", read_in_place},
    {0},
};
