/* Moving a Quantize ahead of the operators that only move or pick elements, so that those run on
 * codes, until it cancels a Dequantize or joins the program that makes its input. */
#include "passes/codes.h"
#include "passes/rules.h"

#include <math.h>

/* A result of these has every element of the input, or is made from all of them. */
#define WHOLE_MOVERS                                                                               \
    IG_RESHAPES " Transpose Concat Pad Resize Expand Tile DepthToSpace SpaceToDepth MaxPool "      \
                "ingot.MaxPool"
#define PARTIAL_MOVERS "Slice Split Gather"

/* These keep a sweep linear. */
enum { MOST_MOVES = 16, MOST_READERS = 16 };

static int moved_inputs(const ig_node *node) {
    return ig_is_op(node, "Concat") ? node->in_count : 1;
}

/* What a Pad adds. False for another node, or mode. */
static bool read_fill(const ig_node *node, double *fill) {
    *fill = 0;
    if (!ig_is_op(node, "Pad") || !ig_attr_is(node, "mode", "constant")) return false;
    if (ig_input(node, 2) && !ig_constant_scalar(node->in[2], fill)) *fill = NAN;
    return true;
}

bool ig_commutes_with_rounding(const ig_node *node) {
    if (!ig_is_any(node, WHOLE_MOVERS " " PARTIAL_MOVERS)) return false;
    for (int i = 0; i < moved_inputs(node); i++)
        if (!ig_has_rank(node->in[i])) return false;
    double fill;
    if (read_fill(node, &fill)) return !isnan(fill);
    if (ig_is_op(node, "Resize"))
        return ig_attr_is(node, "mode", "nearest") &&
               !ig_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize");
    return !ig_is_op(node, "MaxPool") || ig_has_one_result(node);
}

static bool is_coded_within(const ig_value *value, int *moves_left, ig_coding *coding) {
    const ig_node *node = value->producer;
    if (ig_is_conversion(node, IG_P_DEQUANTIZE, coding)) return true;
    if (--*moves_left < 0 || !ig_commutes_with_rounding(node)) return false;
    double fill;
    if (read_fill(node, &fill) && fill != 0) return false;
    if (!is_coded_within(node->in[0], moves_left, coding)) return false;
    for (int i = 1; i < moved_inputs(node); i++) {
        ig_coding other;
        if (!is_coded_within(node->in[i], moves_left, &other) || !ig_same_coding(*coding, other))
            return false;
    }
    return true;
}

bool ig_is_coded(const ig_value *value, ig_coding *coding) {
    return ig_is_float32(value) && is_coded_within(value, &(int){MOST_MOVES}, coding);
}

/* Whether the float32 value is likely to vanish, once all its readers have been moved. */
static bool only_leads_to_codes(const ig_value *value) {
    if (value->use_count > MOST_READERS) return false;
    for (const ig_use *use = value->uses; use; use = use->next)
        if (!ig_is_conversion(use->node, IG_P_QUANTIZE, NULL) &&
            !ig_is_any(use->node, "Concat MaxPool ingot.MaxPool"))
            return false;
    return true;
}

static bool is_worth_hoisting(const ig_value *x, ig_coding coding) {
    ig_coding own;
    if (ig_has_dtype(x, IG_INT8)) return !x->producer->in[0]->fact.constant;
    if (ig_is_coded(x, &own) && ig_same_coding(own, coding)) return true;
    return ig_is_any(x->producer, WHOLE_MOVERS) && only_leads_to_codes(x);
}

static void hoist_quantize(ig_patch *p, ig_node *node) {
    ig_coding coding;
    if (!ig_is_conversion(node, IG_P_QUANTIZE, &coding)) return;
    const ig_value *x = node->in[0];
    const ig_node *mover = x->producer;
    if (!ig_commutes_with_rounding(mover) || !is_worth_hoisting(x, coding)) return;
    int count = moved_inputs(mover);
    ig_value **codes = IG_NEW(p->graph->arena, ig_value *, count);
    for (int i = 0; i < count; i++)
        codes[i] = ig_patch_conversion(p, IG_P_QUANTIZE, mover->in[i], coding);
    ig_node *copy = ig_patch_copy(p, mover);
    for (int i = 0; i < count; i++) ig_set_input(copy, i, codes[i]);
    double fill;
    if (read_fill(mover, &fill))
        ig_set_input(copy, 2, ig_add_scalar(p->graph, IG_UINT8, ig_quantize((float)fill, coding)));
    else if (ig_is_op(mover, "Pad") && ig_input(copy, 2))
        ig_set_input(copy, 2, NULL);
    ig_patch_infer(p, copy);
    if (ig_has_tactic(p, copy) || !ig_has_tactic(p, mover))
        ig_patch_replace(p, node->out[0], copy->out[x->output_index]);
}

static void cancel_conversions(ig_patch *p, ig_node *node) {
    ig_coding to, from;
    if (!ig_is_conversion(node, IG_P_QUANTIZE, &to)) return;
    const ig_node *source = node->in[0]->producer;
    if (ig_is_conversion(source, IG_P_DEQUANTIZE, &from) && ig_same_coding(to, from))
        ig_patch_replace(p, node->out[0], source->in[0]);
}

/* The codes of a residual are then read where they lie, by the program that adds them. */
static void reshape_codes(ig_patch *p, ig_node *reshape) {
    const ig_node *source = reshape->in[0]->producer;
    ig_coding coding;
    if (!ig_is_conversion(source, IG_P_DEQUANTIZE, &coding) || source->in[0]->use_count == 1)
        return;
    ig_node *copy = ig_patch_copy(p, reshape);
    ig_set_input(copy, 0, source->in[0]);
    ig_value *codes = ig_patch_infer(p, copy);
    ig_patch_replace(p, reshape->out[0], ig_patch_conversion(p, IG_P_DEQUANTIZE, codes, coding));
}

const ig_rule ig_hoisting_rules[] = {
    {"same-codes", "ingot.Elementwise", cancel_conversions},
    {"hoisted-quantize", "ingot.Elementwise", hoist_quantize},
    {"reshaped-codes", IG_RESHAPES, reshape_codes},
    {0},
};
