/* Moving an elementwise node ahead of a Reshape, so that it can join the layer before that. */
#include "passes/codes.h"
#include "passes/rules.h"

/* Floats, or the codes that a Quantize makes. */
static bool is_fusible(const ig_value *value) {
    return ig_is_float32(value) || ig_made_by(value, "ingot.Elementwise");
}

static bool can_take_epilogue(const ig_value *value) {
    const ig_node *source = value->producer;
    if (!is_fusible(value) || !ig_has_rank(value)) return false;
    if (ig_is_conversion(source, IG_P_DEQUANTIZE, NULL) && source->in[0]->use_count > 1)
        return false;
    return ig_made_by(value, "ingot.Conv ingot.ConvTranspose ingot.MatMul") ||
           ig_is_elementwise(source);
}

/* Whether the Reshape vanishes once its readers have followed it, and leaves one program. */
static bool is_only_in_the_way(const ig_node *reshape) {
    if (reshape->in[0]->use_count + reshape->out[0]->use_count > IG_MAX_INSTRUCTIONS) return false;
    for (const ig_use *use = reshape->in[0]->uses; use; use = use->next)
        if (use->node != reshape && !ig_is_elementwise(use->node)) return false;
    return ig_has_elementwise_readers(reshape->out[0]) && can_take_epilogue(reshape->in[0]);
}

/* The source of a reshaped operand that the node could be fused with, if nothing nearer can. */
static ig_value *find_reshaped_layer(const ig_node *node) {
    ig_value *source = NULL;
    for (int i = 0; i < node->in_count; i++) {
        ig_value *operand = node->in[i];
        if (!operand || ig_is_single(operand)) continue;
        if (!ig_same_shape(ig_type_at(operand), ig_type_at(node->out[0]))) continue;
        if (operand->use_count == 1 && can_take_epilogue(operand)) return NULL;
        const ig_node *reshape = ig_made_by(operand, IG_RESHAPES);
        if (!source && reshape && is_only_in_the_way(reshape)) source = reshape->in[0];
    }
    return source && ig_rank_of(source) > 0 ? source : NULL;
}

/* The shape that an operand needs ahead of the Reshape. */
static bool shape_ahead(const ig_value *operand, const ig_value *result, const ig_value *source,
                        ig_type *shape) {
    if (ig_is_single(operand)) {
        *shape = (ig_type){.rank = 0};
    } else if (ig_same_shape(ig_type_at(operand), ig_type_at(result))) {
        *shape = *ig_type_at(source);
    } else {
        if (!ig_is_row(operand) || !ig_has_rank(result)) return false;
        *shape = (ig_type){.rank = 1, .dim = {ig_dim_at(operand, -1)}};
        return ig_dim_same(ig_dim_at(result, -1), ig_dim_at(source, -1));
    }
    return true;
}

static void follow_reshape(ig_patch *p, ig_node *node) {
    if (!ig_is_elementwise(node) || !is_fusible(node->out[0])) return;
    ig_value *source = find_reshaped_layer(node), *result = node->out[0];
    if (!source) return;
    ig_value **operands = IG_NEW(p->graph->arena, ig_value *, node->in_count);
    for (int i = 0; i < node->in_count; i++) {
        ig_value *operand = node->in[i];
        ig_type shape;
        if (!operand) continue;
        if (!shape_ahead(operand, result, source, &shape)) return;
        const ig_node *reshape = ig_made_by(operand, IG_RESHAPES);
        operands[i] = ig_patch_reshape(p, reshape ? reshape->in[0] : operand, &shape);
    }
    ig_node *copy = ig_patch_copy(p, node);
    for (int i = 0; i < node->in_count; i++) ig_set_input(copy, i, operands[i]);
    ig_patch_replace(p, result, ig_patch_reshape(p, ig_patch_infer(p, copy), ig_type_at(result)));
}

const ig_rule ig_follow_reshape_rules[] = {
    {"follow-reshape", NULL, follow_reshape},
    {0},
};
