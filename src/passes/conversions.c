/* Folding Casts between half-size floats and float32 into their neighbours. No result changes. */
#include "passes/precision.h"
#include "passes/rules.h"

static bool is_narrow(const ig_value *value) {
    return ig_is_half(ig_type_at(value)->dtype);
}

/* If `value` is a half-size tensor cast to float32, returns that tensor. */
static ig_value *widened_from(const ig_value *value) {
    const ig_node *cast = ig_is_float32(value) ? ig_made_by(value, "Cast") : NULL;
    return cast && is_narrow(cast->in[0]) ? cast->in[0] : NULL;
}

static void read_unwidened(ig_patch *p, ig_node *node) {
    ig_node *copy = NULL;
    for (int i = 0; i < node->in_count; i++) {
        ig_value *narrow = widened_from(node->in[i]);
        if (!narrow || !(ig_is_free_input(node, i) || ig_is_op(node, "Cast"))) continue;
        if (!copy) copy = ig_patch_copy(p, node);
        ig_set_input(copy, i, narrow);
    }
    if (copy) ig_patch_replace(p, node->out[0], ig_patch_infer(p, copy));
}

static void store_narrowed(ig_patch *p, ig_node *cast) {
    const ig_node *program = ig_private_producer(cast->in[0], "ingot.Elementwise");
    if (!program || !ig_is_float32(cast->in[0]) || !is_narrow(cast->out[0])) return;
    ig_node *copy = ig_patch_copy(p, program);
    ig_set_int(copy, "to", ig_type_at(cast->out[0])->dtype);
    ig_patch_replace(p, cast->out[0], ig_patch_infer(p, copy));
}

static bool is_exact_in(ig_dtype dtype, const ig_value *value) {
    const ig_tensor *tensor = value->fact.constant;
    for (int64_t i = 0; tensor && i < ig_count(tensor); i++) {
        double x = ig_get(tensor, i);
        if (ig_decode_float(dtype, ig_encode_float(dtype, x, false)) != x) return false;
    }
    return tensor;
}

/* Half-size models ask for the float32 in which these layers compute anyway. Around a Softmax, that
 * hides their attention. */
static void narrow_statistics(ig_patch *p, ig_node *cast) {
    const ig_node *layer =
        ig_private_producer(cast->in[0], "Softmax LayerNormalization RMSNormalization");
    ig_value *inputs[3] = {layer ? widened_from(layer->in[0]) : NULL};
    ig_dtype dtype = ig_type_at(cast->out[0])->dtype;
    if (!inputs[0] || ig_type_at(inputs[0])->dtype != dtype || !ig_has_one_result(layer)) return;
    for (int i = 1; i < layer->in_count; i++) {
        if (!layer->in[i]) continue;
        p->abandoned |= !is_exact_in(dtype, layer->in[i]);
        inputs[i] = ig_patch_infer(p, ig_patch_like(p, cast, "Cast", IG_VALUES(layer->in[i])));
    }
    ig_node *direct = ig_patch_like(p, layer, layer->op->name, inputs, layer->in_count);
    ig_patch_replace(p, cast->out[0], ig_patch_infer(p, direct));
}

const ig_rule ig_conversion_rules[] = {
    {"widened-operand", "Cast Shape Size ingot.Dims ingot.Elementwise ingot.Attention",
     read_unwidened},
    {"narrowed-result", "Cast", store_narrowed},
    {0},
};

const ig_rule ig_statistics_cast_rules[] = {
    {"widened-statistics", "Cast", narrow_statistics},
    {0},
};
