/* Spelling the integer convolutions and products as float ones between DequantizeLinear and
 * QuantizeLinear, so that one set of rules finds the 8-bit layers of every kind of file. */
#include "passes/codes.h"
#include "passes/rules.h"

typedef struct operand {
    ig_value *codes, *scale, *zero_point; /* the last may be NULL */
} operand;

static bool is_convolution(const ig_node *node) {
    return ig_is_any(node, "QLinearConv ConvInteger");
}

static bool is_bytes(const ig_value *value) {
    return ig_has_dtype(value, IG_UINT8) || ig_has_dtype(value, IG_INT8);
}

static bool is_single_constant(const ig_value *value) {
    return !value || (value->fact.constant && ig_is_single(value));
}

static bool has_one_coding(operand x) {
    return is_bytes(x.codes) && ig_is_float32(x.scale) && is_single_constant(x.scale) &&
           is_single_constant(x.zero_point);
}

static bool is_channel_parameter(const ig_value *value) {
    return is_single_constant(value) || (value->fact.constant && ig_rank_of(value) == 1);
}

static bool are_weights(operand w) {
    return w.codes->fact.constant && is_bytes(w.codes) && ig_rank_of(w.codes) >= 2 &&
           ig_is_float32(w.scale) && is_channel_parameter(w.scale) &&
           is_channel_parameter(w.zero_point);
}

static ig_value *dequantize(ig_patch *p, operand x, int axis) {
    ig_node *node = ig_patch_node(p, "DequantizeLinear", IG_VALUES(x.codes, x.scale, x.zero_point));
    ig_set_int(node, "axis", axis);
    return ig_patch_infer(p, node);
}

/* DequantizeLinear wants as many scales as zero points. */
static ig_value *spread(ig_patch *p, ig_value *parameter, int64_t count) {
    if (!parameter || !ig_is_single(parameter)) return parameter;
    ig_tensor *vector = ig_new_tensor(p->graph->arena, ig_type_at(parameter)->dtype, 1, &count);
    for (int64_t i = 0; i < count; i++) ig_put(vector, i, ig_get(parameter->fact.constant, 0));
    return ig_add_constant(p->graph, NULL, vector);
}

/* `bias`, which may be NULL, is for a convolution. */
static ig_value *multiply(ig_patch *p, const ig_node *node, operand x, operand w, ig_value *bias) {
    int axis = is_convolution(node) ? 0 : ig_rank_of(w.codes) - 1;
    if (w.codes->fact.constant && are_weights(w)) {
        w.scale = spread(p, w.scale, w.codes->fact.constant->dim[axis]);
        w.zero_point = spread(p, w.zero_point, w.codes->fact.constant->dim[axis]);
    }
    ig_value *inputs[] = {dequantize(p, x, 0), dequantize(p, w, axis), bias};
    const char *op = is_convolution(node) ? "Conv" : "MatMul";
    return ig_patch_infer(p, ig_patch_like(p, node, op, inputs, bias ? 3 : 2));
}

static void lower_linear(ig_patch *p, ig_node *node) {
    enum { Y_SCALE = 6, Y_ZERO_POINT, BIAS };
    operand x = {node->in[0], node->in[1], node->in[2]},
            w = {node->in[3], node->in[4], node->in[5]};
    operand y = {node->out[0], node->in[Y_SCALE], node->in[Y_ZERO_POINT]};
    if (!has_one_coding(x) || !has_one_coding(y) || !(are_weights(w) || has_one_coding(w))) return;
    ig_value *bias = ig_input(node, BIAS);
    if (bias) {
        ig_value *scale = ig_patch_op(p, "Mul", IG_VALUES(x.scale, w.scale));
        bias = dequantize(p, (operand){.codes = bias, .scale = scale}, 0);
    }
    ig_value *result = multiply(p, node, x, w, bias);
    ig_patch_replace(p, y.codes,
                     ig_patch_op(p, "QuantizeLinear", IG_VALUES(result, y.scale, y.zero_point)));
}

/* If `factor` is a DynamicQuantizeLinear's scale times a constant, moves the first into `x` and
 * returns the second. */
static ig_value *take_dynamic_scale(ig_value *factor, operand *x) {
    const ig_node *source = ig_made_by(x->codes, "DynamicQuantizeLinear");
    const ig_node *product = ig_made_by(factor, "Mul");
    if (!source || !x->zero_point || x->zero_point != source->out[2]) return NULL;
    if (factor == source->out[1]) { /* the constant was 1 */
        ig_value *one = x->scale;
        x->scale = factor;
        return one;
    }
    for (int side = 0; product && side < 2; side++) {
        if (product->in[side] != source->out[1] || !product->in[!side]->fact.constant) continue;
        x->scale = source->out[1];
        return product->in[!side];
    }
    return NULL;
}

/* Cast(sums + offset) * factor. The factor stays a Mul, which later goes into the layer's scales.
 */
static void lower_scaled_sums(ig_patch *p, ig_node *mul, int side) {
    const ig_node *cast = ig_private_producer(mul->in[side], "Cast");
    if (!cast || !ig_is_float32(cast->out[0])) return;
    const ig_node *add = ig_private_producer(cast->in[0], "Add");
    const ig_node *node =
        ig_private_producer(add ? add->in[0] : cast->in[0], "ConvInteger MatMulInteger");
    if (!node || (add && !add->in[1]->fact.constant)) return;
    ig_value *one = ig_patch_float(p, 1), *factor = mul->in[!side];
    operand x = {node->in[0], one, ig_input(node, 2)}, w = {node->in[1], one, ig_input(node, 3)};
    if (!has_one_coding(x)) factor = add ? NULL : take_dynamic_scale(factor, &x);
    if (!factor || !is_bytes(x.codes) || !are_weights(w)) return;
    ig_value *result = multiply(p, node, x, w, NULL);
    if (add) {
        ig_value *offset = ig_patch_infer(p, ig_patch_like(p, cast, "Cast", &add->in[1], 1));
        result = ig_patch_op(p, "Add", IG_VALUES(result, offset));
    }
    ig_patch_replace(p, mul->out[0], ig_patch_op(p, "Mul", IG_VALUES(result, factor)));
}

static void lower_integer(ig_patch *p, ig_node *mul) {
    for (int side = 0; side < 2 && !p->replacements.count; side++) lower_scaled_sums(p, mul, side);
}

const ig_rule ig_integer_product_rules[] = {
    {"linear-product", "QLinearConv QLinearMatMul", lower_linear},
    {"integer-product", "Mul", lower_integer},
    {0},
};
