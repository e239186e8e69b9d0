/* The operators that move elements by their position alone. */
#include "cuda/generator/generator.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

static const ig_value *data_of(const ig_value *value) {
    return value->producer->in[0];
}

static int own_axis(const ig_value *value) {
    return ig_axis(ig_attr_int(value->producer, "axis"), ig_value_rank(value));
}

static const char *reshape_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    if (p->lanes != IG_NO_LANES && !ig_lanes_are_flat(value, p))
        return ig_term_by_lane(g, value, p);
    int lanes = p->lanes == IG_NO_LANES ? IG_NO_LANES : IG_FLAT_LANES;
    ig_position source = ig_position_of_flat(g, data_of(value), p->flat, lanes);
    return ig_term(g, data_of(value), &source);
}

static const char *expand_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    return ig_broadcast_term(g, data_of(value), value, p);
}

static const char *transpose_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const char *at[IG_MAX_RANK] = {0};
    int lanes = IG_NO_LANES;
    for (int axis = 0; axis < ig_value_rank(value); axis++) {
        int source = ig_transposed_axis(value->producer, axis);
        at[source] = p->at[axis];
        if (p->lanes == axis) lanes = source;
    }
    return ig_term_at(g, data_of(value), at, lanes);
}

static const char *tile_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_value *x = data_of(value);
    if (p->lanes >= 0 && !ig_lanes_divide(g, ig_axis_size(g, x, p->lanes)))
        return ig_term_by_lane(g, value, p);
    ig_position source = *p;
    for (int axis = 0; axis < ig_value_rank(x); axis++) {
        if (ig_dim_same(x->fact.type.dim[axis], value->fact.type.dim[axis])) continue;
        const char *size = ig_axis_size(g, x, axis).divisor;
        source.at[axis] = ig_let(g, "Index", ig_say(g, "modulo<Index>(%s, %s)", p->at[axis], size));
    }
    return ig_term_at(g, x, source.at, p->lanes);
}

/* ---- Parts of an axis ---- */

static const char *slice_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    const ig_value *x = data_of(value);
    const ig_tensor *const *in = ig_inputs_for(g, node);
    ig_slice_ranges ranges = in ? ig_slice_of(in) : (ig_slice_ranges){0};
    const char *at[IG_MAX_RANK] = {0};
    for (int axis = 0; axis < ig_value_rank(x); axis++) {
        ig_quantity size = ig_axis_size(g, x, axis);
        bool fixed = size.fixed && ig_has_fixed_settings(node);
        ig_quantity start = ig_quantity_of(g, node, 2 * axis, ranges.start[axis], fixed);
        ig_quantity step = ig_quantity_of(g, node, 2 * axis + 1, ranges.step[axis], fixed);
        if (p->lanes == axis &&
            !(ig_lanes_divide(g, size) && ig_lanes_divide(g, start) && ig_lanes_assume(g, step, 1)))
            return ig_term_by_lane(g, value, p);
        at[axis] =
            ig_let(g, "Index", ig_say(g, "%s + %s * %s", start.text, p->at[axis], step.text));
    }
    return ig_term_at(g, x, at, p->lanes);
}

static bool lanes_divide_parts(ig_generator *g, ig_value *const *parts, int count, int axis) {
    for (int i = 0; i < count; i++)
        if (!ig_lanes_divide(g, ig_axis_size(g, parts[i], axis))) return false;
    return true;
}

static const char *split_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    int axis = own_axis(value);
    for (int i = 0; i < node->out_count; i++)
        if (!node->out[i]) return ig_refuse(g);
    if (p->lanes == axis && !lanes_divide_parts(g, node->out, node->out_count, axis))
        return ig_term_by_lane(g, value, p);
    ig_position source = *p;
    const char *sum = p->at[axis];
    for (int i = 0; i < value->output_index; i++)
        sum = ig_say(g, "%s + %s", sum, ig_axis_size(g, node->out[i], axis).text);
    source.at[axis] = ig_let(g, "Index", sum);
    return ig_term_at(g, data_of(value), source.at, p->lanes);
}

static const char *concat_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    int axis = own_axis(value), last = node->in_count - 1;
    if (p->lanes == axis && !lanes_divide_parts(g, node->in, node->in_count, axis))
        return ig_term_by_lane(g, value, p);
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p), *start = "0";
    for (int i = 0; i <= last; i++) {
        const char *end = ig_say(g, "%s + %s", start, ig_axis_size(g, node->in[i], axis).text);
        const char *test = i < last ? ig_say(g, "if (%s < %s)", p->at[axis], end) : "";
        size_t block = ig_open_block(g, ig_say(g, "%s%s", i ? "else " : "", test));
        ig_position source = *p;
        source.at[axis] = ig_let(g, "Index", ig_say(g, "%s - (%s)", p->at[axis], start));
        ig_assign_term(g, p, term, ig_term_at(g, node->in[i], source.at, p->lanes));
        ig_close_block(g, block);
        start = end;
    }
    return term;
}

/* ---- Padding ---- */

/* `kept` positions of the input, from `cropped` on, go to the output from `first` on. */
typedef struct padded_axis {
    bool untouched;
    ig_quantity first, cropped, kept;
} padded_axis;

static ig_pad_amounts amounts_of(ig_generator *g, const ig_value *value) {
    const ig_tensor *const *in = ig_inputs_for(g, value->producer);
    ig_pad_amounts amounts = {0};
    if (!in) return amounts;
    if (ig_is_op(value->producer, "Pad")) return ig_pad_of(in);
    const ig_tensor *out = ig_shape_for(g, value);
    for (int axis = 0; axis < out->rank; axis++) {
        int64_t growth = out->dim[axis] - in[0]->dim[axis];
        amounts.before[axis] = growth / 2;
        amounts.after[axis] = growth - growth / 2;
    }
    return amounts;
}

static padded_axis padded_axis_of(ig_generator *g, const ig_value *value,
                                  const ig_pad_amounts *amounts, int axis) {
    const ig_node *node = value->producer;
    ig_quantity size = ig_axis_size(g, data_of(value), axis);
    int64_t before = amounts->before[axis], after = amounts->after[axis];
    bool known = ig_has_fixed_settings(node) && (size.fixed || ig_is_op(node, "Pad"));
    if (known && !before && !after) return (padded_axis){.untouched = true};
    if (known && before >= 0 && after >= 0)
        return (padded_axis){false, ig_fixed(g, before), ig_fixed(g, 0), size};
    int64_t cropped = -ig_min(before, 0), kept = ig_max(size.value - cropped + ig_min(after, 0), 0);
    bool fixed = known && size.fixed;
    padded_axis a = {0};
    a.first = ig_quantity_of(g, node, 3 * axis, kept ? ig_max(before, 0) : 0, fixed);
    a.cropped = ig_quantity_of(g, node, 3 * axis + 1, kept ? cropped : 0, fixed);
    a.kept = ig_quantity_of(g, node, 3 * axis + 2, kept, fixed);
    return a;
}

static bool lanes_survive_padding(ig_generator *g, const ig_value *value, const padded_axis *a,
                                  int axis, bool repeats) {
    if (a->untouched) return true;
    if (!ig_lanes_divide(g, ig_axis_size(g, data_of(value), axis))) return false;
    if (!ig_lanes_divide(g, a->cropped)) return false;
    if (!repeats) return ig_lanes_divide(g, a->first) && ig_lanes_divide(g, a->kept);
    /* A border that repeats the data suits lanes only where it turns out to be absent. */
    return !a->first.fixed && ig_lanes_assume(g, a->kept, ig_axis_size(g, value, axis).value);
}

static const char *border_term(ig_generator *g, const ig_node *node) {
    enum { VALUE = 2 };
    const ig_value *border = ig_input(node, VALUE);
    ig_tensor shape;
    if (border && !ig_type_is_static(&border->fact.type, &shape)) return ig_refuse(g);
    return border && ig_count(&shape) ? ig_element_term(g, border, "0") : NULL;
}

static const char *pad_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    static const char *const modes[] = {"edge", "reflect", "wrap"};
    const char *mode = NULL, *inside = "true", *at[IG_MAX_RANK] = {0};
    for (size_t i = 0; i < IG_COUNT_OF(modes); i++)
        if (ig_find_attr(value->producer, "mode") && ig_attr_is(value->producer, "mode", modes[i]))
            mode = modes[i];
    ig_pad_amounts amounts = amounts_of(g, value);
    for (int axis = 0; axis < ig_value_rank(value); axis++) {
        padded_axis a = padded_axis_of(g, value, &amounts, axis);
        if (p->lanes == axis && !lanes_survive_padding(g, value, &a, axis, mode))
            return ig_term_by_lane(g, value, p);
        at[axis] = p->at[axis];
        if (a.untouched) continue;
        if (mode && g->launch && !a.kept.value && ig_count(ig_shape_for(g, value)))
            g->error = ig_format(g->arena, "mode '%s' has nothing to repeat: axis %d is empty",
                                 mode, axis);
        const char *offset = ig_let(g, "Index", ig_say(g, "%s - %s", p->at[axis], a.first.text));
        if (mode)
            offset = ig_say(g, "pad_%s<Index>(%s, %s)", mode, offset, a.kept.text);
        else
            inside = ig_say(g, "%s && %s >= 0 && %s < %s", inside, offset, offset, a.kept.text);
        at[axis] = ig_let(g, "Index", ig_say(g, "%s + %s", a.cropped.text, offset));
    }
    if (mode) return ig_term_at(g, data_of(value), at, p->lanes);
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    const char *border = border_term(g, value->producer);
    if (border) ig_assign_term(g, p, term, border);
    size_t block = ig_open_block(g, ig_say(g, "if (%s)", inside));
    ig_assign_term(g, p, term, ig_term_at(g, data_of(value), at, p->lanes));
    ig_close_block(g, block);
    return term;
}

/* ---- Blocks of pixels ---- */

enum { BATCH, CHANNEL, ROW, COLUMN };

static const char *depth_to_space_term(ig_generator *g, const ig_value *value,
                                       const ig_position *p) {
    if (p->lanes != IG_NO_LANES) return ig_term_by_lane(g, value, p);
    const char *side = ig_fixed(g, ig_attr_int(value->producer, "blocksize")).text;
    const char *within =
        ig_say(g, "(%s %% %s * %s + %s %% %s)", p->at[ROW], side, side, p->at[COLUMN], side);
    const char *channel = ig_attr_is(value->producer, "mode", "DCR")
                              ? ig_say(g, "%s * %s + %s", within,
                                       ig_axis_size(g, value, CHANNEL).text, p->at[CHANNEL])
                              : ig_say(g, "%s * %s * %s + %s", p->at[CHANNEL], side, side, within);
    ig_position source = *p;
    source.at[CHANNEL] = ig_let(g, "Index", channel);
    for (int axis = ROW; axis <= COLUMN; axis++)
        source.at[axis] = ig_let(g, "Index", ig_say(g, "%s / %s", p->at[axis], side));
    return ig_term_at(g, data_of(value), source.at, IG_NO_LANES);
}

static const char *space_to_depth_term(ig_generator *g, const ig_value *value,
                                       const ig_position *p) {
    if (p->lanes != IG_NO_LANES) return ig_term_by_lane(g, value, p);
    int64_t side = ig_attr_int(value->producer, "blocksize");
    bool block_first = ig_attr_is(value->producer, "mode", "DCR");
    ig_quantity inner =
        block_first ? ig_axis_size(g, data_of(value), CHANNEL) : ig_fixed(g, side * side);
    const char *high =
        ig_let(g, "Index", ig_say(g, "quotient<Index>(%s, %s)", p->at[CHANNEL], inner.divisor));
    const char *low =
        ig_let(g, "Index", ig_say(g, "%s - %s * %s", p->at[CHANNEL], high, inner.text));
    const char *within = block_first ? high : low, *size = ig_fixed(g, side).text;
    ig_position source = *p;
    source.at[CHANNEL] = block_first ? low : high;
    for (int axis = ROW; axis <= COLUMN; axis++)
        source.at[axis] = ig_let(g, "Index",
                                 ig_say(g, "%s * %s + %s %c %s", p->at[axis], size, within,
                                        axis == ROW ? '/' : '%', size));
    return ig_term_at(g, data_of(value), source.at, IG_NO_LANES);
}

const ig_operator_rule ig_movement_terms[] = {
    {"Identity", reshape_term, true},
    {"Reshape", reshape_term, true},
    {"Flatten", reshape_term, true},
    {"Squeeze", reshape_term, true},
    {"Unsqueeze", reshape_term, true},
    {"Expand", expand_term, true},
    {"Transpose", transpose_term, false},
    {"Tile", tile_term, false},
    {"Slice", slice_term, false},
    {"Split", split_term, false},
    {"Concat", concat_term, false},
    {"Pad", pad_term, false},
    {"CenterCropPad", pad_term, false},
    {"DepthToSpace", depth_to_space_term, false},
    {"SpaceToDepth", space_to_depth_term, false},
    {0},
};
