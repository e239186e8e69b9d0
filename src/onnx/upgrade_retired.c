/* Operators that ONNX has deprecated, and the experimental ones that left it with opset 10. Each
 * node already has its successor's operator, and its own inputs and attributes. */
#include "onnx/upgrade.h"

#include <string.h>

static ig_value *upsample_scales(ig_upgrade *u) {
    if (ig_input(u->node, 1)) return u->node->in[1];
    ig_attr scales = ig_take_attr(u, "scales", IG_ATTR_FLOATS);
    if (scales.name) return ig_emit_floats(u, scales.floats);
    float height = ig_take_float(u, "height_scale", 0);
    float width = ig_take_float(u, "width_scale", 0);
    if (height == 0 || width == 0) u->problem = "it has no scales";
    return ig_emit_floats(u, (ig_floats){(float[]){1, 1, height, width}, 4});
}

static void upsample(ig_upgrade *u) {
    ig_set_input(u->node, 2, upsample_scales(u));
    ig_set_input(u->node, 1, NULL);
    ig_attr mode = ig_take_attr(u, "mode", IG_ATTR_STRING);
    if (mode.name) ig_set_string(u->node, "mode", strcmp(mode.s, "bilinear") ? mode.s : "linear");
    ig_set_string(u->node, "coordinate_transformation_mode", "asymmetric");
    ig_set_string(u->node, "nearest_mode", "floor");
}

/* An attribute as a scalar of the type of input 0. */
static ig_value *take_number(ig_upgrade *u, const char *name, float fallback) {
    return ig_emit_number(u, ig_take_float(u, name, fallback), ig_input(u->node, 0));
}

static ig_value *scaled_input(ig_upgrade *u, const char *factor) {
    return ig_emit_op(u, "Mul", IG_VALUES(ig_input(u->node, 0), take_number(u, factor, 1)));
}

static void scale(ig_upgrade *u) {
    ig_set_input(u->node, 1, take_number(u, "scale", 1));
}

static void affine(ig_upgrade *u) {
    ig_set_input(u->node, 1, take_number(u, "beta", 0));
    ig_set_input(u->node, 0, scaled_input(u, "alpha"));
}

static void image_scaler(ig_upgrade *u) {
    ig_floats given = ig_take_attr(u, "bias", IG_ATTR_FLOATS).floats;
    ig_value *bias = ig_emit_floats(u, given.count ? given : (ig_floats){(const float[]){0}, 1});
    bias = ig_emit_op(u, "Unsqueeze", IG_VALUES(bias, ig_add_ints(u->g, (int64_t[]){1, 2}, 2)));
    ig_set_input(u->node, 1, ig_emit_op(u, "CastLike", IG_VALUES(bias, ig_input(u->node, 0))));
    ig_set_input(u->node, 0, scaled_input(u, "scale"));
}

/* alpha * activation(beta * x) */
static void scaled_activation(ig_upgrade *u, const char *activation) {
    ig_set_input(u->node, 1, take_number(u, "alpha", 1));
    ig_value *scaled = scaled_input(u, "beta");
    ig_set_input(u->node, 0, ig_emit_op(u, activation, IG_VALUES(scaled)));
}

static void scaled_tanh(ig_upgrade *u) {
    scaled_activation(u, "Tanh");
}

static void parametric_softplus(ig_upgrade *u) {
    scaled_activation(u, "Softplus");
}

/* `border` is left, top, right, bottom; `scale`, if given, is the height and width to keep. */
static void crop(ig_upgrade *u) {
    ig_ints border = ig_take_attr(u, "border", IG_ATTR_INTS).ints;
    ig_ints size = ig_take_attr(u, "scale", IG_ATTR_INTS).ints;
    if (border.count != 4 || (size.count != 0 && size.count != 2)) {
        u->problem = "expected 4 numbers in 'border', and 2 in 'scale' if it is given";
        return;
    }
    int64_t starts[2], ends[2];
    for (int i = 0; i < 2; i++) {
        int64_t trimmed = border.items[3 - i];
        starts[i] = border.items[1 - i];
        ends[i] = trimmed > 0 ? -trimmed : INT64_MAX;
        if (size.count) ends[i] = ig_saturating_add(starts[i], size.items[i]);
    }
    ig_set_input(u->node, 1, ig_add_ints(u->g, starts, 2));
    ig_set_input(u->node, 2, ig_add_ints(u->g, ends, 2));
    ig_set_input(u->node, 3, ig_add_ints(u->g, (int64_t[]){2, 3}, 2));
}

static ig_value *take_ints(ig_upgrade *u, const char *name) {
    ig_ints ints = ig_take_attr(u, name, IG_ATTR_INTS).ints;
    return ig_add_ints(u->g, ints.items, (int)ints.count);
}

static void constant_fill(ig_upgrade *u) {
    ig_value *input = ig_input(u->node, 0);
    ig_value *shape = take_ints(u, "shape");
    bool input_is_shape = ig_take_int(u, "input_as_shape", 0);
    if (input) shape = input_is_shape ? ig_emit_int64(u, input) : ig_emit_shape(u, input);
    shape = ig_emit_op(u, "Concat", IG_VALUES(shape, take_ints(u, "extra_shape")));
    ig_set_input(u->node, 1, ig_with_int(shape, "axis", 0));
    ig_value *value = ig_add_scalar(u->g, IG_FLOAT32, ig_take_float(u, "value", 0));
    value = ig_emit_op(u, "Cast", IG_VALUES(value));
    ig_set_input(u->node, 0, ig_with_int(value, "to", ig_take_int(u, "dtype", IG_FLOAT32)));
}

const ig_upgrade_rule ig_retired_upgrades[] = {
    {"Affine", IG_EVERY_OPSET, affine, "Add"},
    {"ConstantFill", IG_EVERY_OPSET, constant_fill, "Expand"},
    {"Crop", IG_EVERY_OPSET, crop, "Slice"},
    {"DynamicSlice", IG_EVERY_OPSET, NULL, "Slice"},
    {"ImageScaler", IG_EVERY_OPSET, image_scaler, "Add"},
    {"ParametricSoftplus", IG_EVERY_OPSET, parametric_softplus, "Mul"},
    {"Scale", IG_EVERY_OPSET, scale, "Mul"},
    {"ScaledTanh", IG_EVERY_OPSET, scaled_tanh, "Mul"},
    {"Scatter", IG_EVERY_OPSET, NULL, "ScatterElements"},
    {"Upsample", IG_EVERY_OPSET, upsample, "Resize"},
    {0},
};
