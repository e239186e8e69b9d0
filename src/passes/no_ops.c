/* Removing nodes that change nothing. */
#include "passes/rules.h"

static void pass_through(ig_patch *p, ig_node *node) {
    ig_patch_replace(p, node->out[0], node->in[0]);
}

static bool keeps_shape(const ig_node *node) {
    return node->out[0] && ig_same_shape(ig_type_at(node->in[0]), ig_type_at(node->out[0]));
}

static bool is_filled_with(const ig_value *value, double scalar) {
    const ig_tensor *tensor = value->fact.constant;
    if (!tensor) return false;
    for (int64_t i = 0; i < ig_count(tensor); i++)
        if (ig_get(tensor, i) != scalar) return false;
    return true;
}

static void drop_dropout(ig_patch *p, ig_node *node) {
    const ig_value *training = ig_input(node, 2);
    if (ig_has_one_result(node) && (!training || is_filled_with(training, 0)))
        pass_through(p, node);
}

/* A cast to a narrow float may saturate an infinity, even from the same type. */
static void drop_cast(ig_patch *p, ig_node *node) {
    ig_dtype dtype = ig_type_at(node->in[0])->dtype;
    if (dtype == ig_type_at(node->out[0])->dtype && !ig_dtype_in(dtype, IG_NARROW_FLOATS))
        pass_through(p, node);
}

static void settle_cast_like(ig_patch *p, ig_node *node) {
    ig_node *cast = ig_patch_like(p, node, "Cast", IG_VALUES(node->in[0]));
    ig_set_int(cast, "to", ig_type_at(node->out[0])->dtype);
    ig_patch_replace(p, node->out[0], ig_patch_infer(p, cast));
}

static void drop_same_shape(ig_patch *p, ig_node *node) {
    if (ig_has_one_result(node) && keeps_shape(node)) pass_through(p, node);
}

/* A negative step keeps the shape too, and reverses. */
static void drop_slice(ig_patch *p, ig_node *node) {
    const ig_value *steps = ig_input(node, 4);
    if (keeps_shape(node) && (!steps || is_filled_with(steps, 1))) pass_through(p, node);
}

/* A scale a little over 1 keeps the shape too, and moves the samples. */
static void drop_resize(ig_patch *p, ig_node *node) {
    const char *mode = "coordinate_transformation_mode";
    if (ig_attr_is(node, mode, "tf_crop_and_resize")) return;
    if (ig_attr_is(node, mode, "tf_half_pixel_for_nn")) return;
    if (!ig_attr_is(node, "keep_aspect_ratio_policy", "stretch")) return;
    const ig_value *scales = ig_input(node, 2);
    if (keeps_shape(node) && (!scales || is_filled_with(scales, 1))) pass_through(p, node);
}

static void drop_pad(ig_patch *p, ig_node *node) {
    if (is_filled_with(node->in[1], 0)) pass_through(p, node);
}

static void drop_lone_operand(ig_patch *p, ig_node *node) {
    if (node->in_count == 1) pass_through(p, node);
}

/* Adding 0 to a float is not neutral: it turns -0 into 0. */
static void drop_neutral_operand(ig_patch *p, ig_node *node) {
    double scalar;
    ig_value *x = ig_scalar_operand(node, &scalar);
    if (!x || scalar != (ig_is_any(node, "Add Sub") ? 0 : 1)) return;
    if (ig_is_any(node, "Add Sub") && ig_is_float(ig_type_at(x)->dtype)) return;
    ig_patch_replace(p, node->out[0], x);
}

const ig_rule ig_no_op_rules[] = {
    {"identity", "Identity", pass_through},
    {"inference-dropout", "Dropout", drop_dropout},
    {"same-type", "Cast", drop_cast},
    {"cast-like", "CastLike", settle_cast_like},
    {"same-shape", IG_RESHAPES " Expand Tile Split", drop_same_shape},
    {"whole-slice", "Slice", drop_slice},
    {"same-size-resize", "Resize", drop_resize},
    {"zero-pad", "Pad", drop_pad},
    {"lone-operand", "Concat Sum Mean Max Min", drop_lone_operand},
    {"neutral-operand", "Add Sub Mul Div Pow", drop_neutral_operand},
    {0},
};
