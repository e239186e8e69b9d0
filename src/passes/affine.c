/* Folding a constant scale or shift of each channel into the layer before it. */
#include "passes/rules.h"

#include "passes/codes.h"
#include "passes/exact.h"

#include <float.h>
#include <math.h>

/* Each has its weights or scale as input 1 and its bias as input 2, and channels last. */
#define PRODUCTS "ingot.Conv ingot.ConvTranspose ingot.MatMul ingot.QConv ingot.QMatMul"
#define NORMS "LayerNormalization ingot.InstanceNormalization ingot.GroupNormalization"

/* More weights than this are not copied for the sake of one factor: an epilogue applies it. */
enum { MANY_WEIGHTS = 1 << 20 };

/* A larger one could make weights overflow, though the layer's scaled result does not. */
#define LARGEST_FACTOR 0x1p40F

typedef struct affine {
    const ig_node *layer;
    int64_t channels;
    const ig_tensor *operand; /* an element for each channel, or one for all */
    const ig_node *root;
} affine;

static float operand_at(const affine *a, int64_t channel) {
    float value = (float)ig_get(a->operand, ig_count(a->operand) == 1 ? 0 : channel);
    if (ig_is_op(a->root, "Div")) return 1 / value;
    return ig_is_op(a->root, "Sub") ? -value : value;
}

static bool is_channel_vector(const ig_value *value, int64_t channels) {
    return ig_is_float32(value) && value->fact.constant && ig_rank_of(value) == 1 &&
           value->fact.constant->dim[0] == channels;
}

static bool can_absorb(const ig_node *layer, int64_t channels) {
    const ig_value *bias = ig_input(layer, 2);
    if (!ig_has_one_result(layer) || (bias && !is_channel_vector(bias, channels))) return false;
    return ig_is_any(layer, PRODUCTS) || is_channel_vector(layer->in[1], channels);
}

static bool match_affine(const ig_node *root, int side, affine *a) {
    const ig_value *x = root->in[side], *operand = root->in[!side];
    const ig_node *layer = ig_private_producer(x, PRODUCTS " " NORMS " RMSNormalization");
    if (!layer || !ig_is_float32(x) || ig_rank_of(x) < 1 || !operand->fact.constant) return false;
    ig_dim channels = ig_dim_at(x, -1);
    if (!ig_dim_is_const(channels) || channels.value == 0) return false;
    if (ig_rank_of(operand) > ig_rank_of(x)) return false;
    bool per_channel = ig_is_row(operand) && ig_dim_same(ig_dim_at(operand, -1), channels);
    if (!per_channel && !ig_is_single(operand)) return false;
    *a = (affine){layer, channels.value, operand->fact.constant, root};
    float largest = ig_is_any(root, "Mul Div") ? LARGEST_FACTOR : FLT_MAX;
    for (int64_t c = 0; c < ig_count(a->operand); c++)
        if (!(fabsf(operand_at(a, c)) <= largest)) return false;
    return can_absorb(layer, a->channels) && !ig_feeds_step_function(root);
}

static bool match_either_side(const ig_node *root, affine *a) {
    return match_affine(root, 0, a) || (ig_is_any(root, "Add Mul") && match_affine(root, 1, a));
}

/* A copy of `tensor`, seen as [groups, rows, channels / groups, run], times each channel's factor.
 * `axis` is where the channels are. */
static ig_value *scale_channels(ig_patch *p, const affine *a, const ig_value *value, int axis,
                                int64_t groups) {
    ig_tensor *scaled = ig_clone_tensor(p->graph->arena, value->fact.constant);
    float *factors = IG_NEW(p->graph->arena, float, a->channels), *element = scaled->data;
    for (int64_t c = 0; c < a->channels; c++) factors[c] = operand_at(a, c);
    int64_t rows = ig_count_between(scaled, 0, axis), run = ig_count_from(scaled, axis + 1);
    int64_t width = scaled->dim[axis];
    for (int64_t row = 0; row < rows; row++) {
        const float *factor = factors + row / (rows / groups) * width;
        for (int64_t c = 0; c < width; c++)
            for (int64_t i = 0; i < run; i++) *element++ *= factor[c];
    }
    return ig_add_constant(p->graph, value->name, scaled);
}

static ig_value *scale_weights(ig_patch *p, const affine *a) {
    const ig_value *weights = a->layer->in[1];
    if (ig_is_fused_op(a->layer, "ConvTranspose"))
        return scale_channels(p, a, weights, 1, ig_attr_int(a->layer, "group"));
    int axis = 0;
    if (ig_is_fused_op(a->layer, "MatMul"))
        axis = ig_rank_of(weights) - (ig_attr_int(a->layer, "transB") ? 2 : 1);
    return scale_channels(p, a, weights, axis, 1);
}

/* An 8-bit layer keeps its codes. Its scales stay positive, or else the patch is abandoned. */
static void scale_coding(ig_patch *p, const affine *a, ig_node *layer) {
    const float *old = ig_get_layer_coding(layer).w_scales;
    float *scales = IG_NEW(p->graph->arena, float, a->channels);
    for (int64_t c = 0; c < a->channels; c++) {
        scales[c] = old[c] * operand_at(a, c);
        p->abandoned |= !ig_is_usable_scale(scales[c]);
    }
    ig_floats list = {scales, (size_t)a->channels};
    ig_set_attr(layer, (ig_attr){.name = "w_scales", .kind = IG_ATTR_FLOATS, .floats = list});
}

static void fold_scale(ig_patch *p, ig_node *root) {
    affine a;
    if (!match_either_side(root, &a)) return;
    const ig_tensor *weights = a.layer->in[1]->fact.constant;
    bool is_quantized = ig_is_quantized_layer(a.layer);
    if (!weights) return;
    if (!is_quantized && ig_count(a.operand) == 1 && ig_count(weights) > MANY_WEIGHTS) return;
    ig_node *layer = ig_patch_copy(p, a.layer);
    if (is_quantized)
        scale_coding(p, &a, layer);
    else
        ig_set_input(layer, 1, scale_weights(p, &a));
    if (ig_input(layer, 2)) ig_set_input(layer, 2, scale_channels(p, &a, layer->in[2], 0, 1));
    ig_patch_replace(p, root->out[0], ig_patch_infer(p, layer));
}

static void fold_shift(ig_patch *p, ig_node *root) {
    affine a;
    if (!match_either_side(root, &a) || ig_is_op(a.layer, "RMSNormalization")) return;
    const ig_value *old = ig_input(a.layer, 2);
    float *elements;
    ig_value *bias = ig_patch_vector(p, a.channels, &elements);
    for (int64_t c = 0; c < a.channels; c++)
        elements[c] = operand_at(&a, c) + (old ? (float)ig_get(old->fact.constant, c) : 0);
    ig_node *layer = ig_patch_copy(p, a.layer);
    ig_set_input(layer, 2, bias);
    ig_patch_replace(p, root->out[0], ig_patch_infer(p, layer));
}

const ig_rule ig_affine_rules[] = {
    {"channel-scale", "Mul Div", fold_scale},
    {"channel-shift", "Add Sub", fold_shift},
    {0},
};
