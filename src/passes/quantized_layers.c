/* Making 8-bit layers of the convolutions and products whose operands a file has quantized. */
#include "passes/codes.h"
#include "passes/rules.h"

/* The most products of two centered codes whose sum surely fits in an int32. */
enum { MAX_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

bool ig_read_weight_layout(const ig_node *layer, const ig_tensor *weights,
                           ig_weight_layout *layout) {
    bool is_product = ig_is_fused_op(layer, "MatMul");
    const ig_value *bias = ig_input(layer, 2);
    if ((is_product && weights->rank != 2) || (bias && !bias->fact.constant)) return false;
    int axis = is_product && !ig_attr_int(layer, "transB");
    *layout = (ig_weight_layout){axis, ig_count_between(weights, 0, axis), weights->dim[axis],
                                 ig_count_from(weights, axis + 1)};
    return ig_count(weights) > 0 && layout->outer * layout->inner <= MAX_DEPTH;
}

ig_node *ig_patch_quantized_layer(ig_patch *p, const ig_node *layer, ig_value *x,
                                  ig_dynamic dynamic, ig_coding coding, const ig_weight_codes *w) {
    if (!dynamic) x = ig_patch_conversion(p, IG_P_QUANTIZE, x, coding);
    const char *op = ig_is_fused_op(layer, "Conv") ? "ingot.QConv" : "ingot.QMatMul";
    ig_node *node = ig_patch_like(p, layer, op, layer->in, layer->in_count);
    ig_set_input(node, 0, x);
    ig_set_input(node, 1, ig_add_constant(p->graph, layer->in[1]->name, w->codes));
    ig_set_attr(node, (ig_attr){.name = "w_scales", .kind = IG_ATTR_FLOATS, .floats = w->scales});
    if (w->zero_points) ig_set_ints(node, "w_zero_points", w->zero_points, w->scales.count);
    if (dynamic) {
        ig_set_int(node, "dynamic", dynamic);
    } else {
        ig_set_float(node, "x_scale", coding.scale);
        ig_set_int(node, "x_zero_point", coding.zero_point);
    }
    return node;
}

/* ---- Weights ---- */

static double parameter_at(const ig_value *parameter, int64_t channel) {
    if (!parameter) return 0;
    return ig_get(parameter->fact.constant, ig_is_single(parameter) ? 0 : channel);
}

static bool is_coded_by_channel(const ig_node *dequantize, int axis) {
    const ig_value *codes = dequantize->in[0], *scale = dequantize->in[1];
    const ig_value *zero_point = ig_input(dequantize, 2);
    if (!ig_has_dtype(codes, IG_INT8) && !ig_has_dtype(codes, IG_UINT8)) return false;
    if (!ig_is_float32(scale) || !scale->fact.constant) return false;
    if (zero_point && !zero_point->fact.constant) return false;
    return ig_is_single(scale) ||
           (!ig_attr_int(dequantize, "block_size") &&
            ig_axis(ig_attr_int(dequantize, "axis"), ig_rank_of(codes)) == axis);
}

/* The codes less an offset for each channel, as int8; NULL if one does not fit. */
static ig_tensor *shift_codes(ig_arena *arena, const ig_tensor *codes, const ig_weight_layout *l,
                              const int64_t *offsets) {
    ig_tensor *shifted = ig_new_tensor(arena, IG_INT8, codes->rank, codes->dim);
    const uint8_t *from = codes->data;
    int8_t *to = shifted->data;
    int sign = codes->dtype == IG_INT8 ? IG_SIGN_OFFSET : 0;
    for (int64_t row = 0; row < l->outer; row++) {
        for (int64_t c = 0; c < l->channels; c++) {
            for (int64_t i = 0; i < l->inner; i++) {
                int64_t code = (*from++ ^ sign) - sign - offsets[c];
                if (code < INT8_MIN || code > INT8_MAX) return NULL;
                *to++ = (int8_t)code;
            }
        }
    }
    return shifted;
}

/* Makes the codes int8, and their zero points 0 where that is possible. */
static void center_codes(ig_arena *arena, const ig_weight_layout *l, ig_weight_codes *w) {
    const ig_tensor *centered = shift_codes(arena, w->codes, l, w->zero_points);
    if (centered) {
        *w = (ig_weight_codes){.codes = centered, .scales = w->scales};
    } else if (w->codes->dtype == IG_UINT8) {
        int64_t *offsets = IG_NEW(arena, int64_t, l->channels);
        for (int64_t c = 0; c < l->channels; c++) {
            offsets[c] = IG_SIGN_OFFSET;
            w->zero_points[c] -= IG_SIGN_OFFSET;
        }
        w->codes = shift_codes(arena, w->codes, l, offsets);
    }
}

static bool read_weights(ig_arena *arena, const ig_node *layer, ig_weight_codes *w) {
    const ig_node *dequantize = ig_made_by(layer->in[1], "DequantizeLinear");
    const ig_tensor *codes = dequantize ? dequantize->in[0]->fact.constant : NULL;
    ig_weight_layout l;
    if (!codes || !ig_read_weight_layout(layer, codes, &l)) return false;
    if (!is_coded_by_channel(dequantize, l.axis)) return false;
    float *scales = IG_NEW(arena, float, l.channels);
    *w = (ig_weight_codes){codes, {scales, (size_t)l.channels}, IG_NEW(arena, int64_t, l.channels)};
    bool is_centered = codes->dtype == IG_INT8;
    for (int64_t c = 0; c < l.channels; c++) {
        scales[c] = (float)parameter_at(dequantize->in[1], c);
        if (!ig_is_usable_scale(scales[c])) return false;
        w->zero_points[c] = (int64_t)parameter_at(ig_input(dequantize, 2), c);
        is_centered &= w->zero_points[c] == 0;
    }
    if (is_centered)
        w->zero_points = NULL;
    else
        center_codes(arena, &l, w);
    return true;
}

/* ---- Inputs ---- */

/* If `x` has been through DynamicQuantizeLinear and back, returns it as it was before. */
static ig_value *before_dynamic_rounding(ig_patch *p, ig_value *x) {
    ig_axes perm;
    const ig_node *transpose = ig_transposed_by(x, &perm);
    const ig_node *back = ig_made_by(transpose ? transpose->in[0] : x, "DequantizeLinear");
    const ig_node *source = back ? ig_made_by(back->in[0], "DynamicQuantizeLinear") : NULL;
    if (!source || back->in_count != source->out_count) return NULL;
    if (back->in_count != 3 || back->in[1] != source->out[1]) return NULL;
    if (!back->in[2] || back->in[2] != source->out[2]) return NULL;
    return transpose ? ig_transpose_like(p, source->in[0], &perm, x) : source->in[0];
}

static void make_quantized_layer(ig_patch *p, ig_node *layer) {
    ig_coding coding = {0};
    ig_weight_codes w;
    ig_dynamic dynamic = ig_is_coded(layer->in[0], &coding) ? IG_STATIC : IG_DYNAMIC_TENSOR;
    ig_value *x = dynamic ? before_dynamic_rounding(p, layer->in[0]) : layer->in[0];
    if (!x || !read_weights(p->graph->arena, layer, &w)) return;
    ig_node *node = ig_patch_quantized_layer(p, layer, x, dynamic, coding, &w);
    ig_value *result = ig_patch_infer(p, node);
    if (ig_has_tactic(p, node)) ig_patch_replace(p, layer->out[0], result);
}

const ig_rule ig_quantized_layer_rules[] = {
    {"quantized-layer", "ingot.Conv ingot.MatMul", make_quantized_layer},
    {0},
};
