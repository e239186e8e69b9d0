/* Spelling operators with the simpler ones that other rules and the fast kernels know. */
#include "passes/rules.h"

/* A vector of channels, shaped to broadcast along axis 1 of `x`. */
static ig_value *along_channels(ig_patch *p, ig_value *vector, const ig_value *x) {
    return ig_patch_unsqueeze(p, vector, 1, ig_rank_of(x) - 2);
}

/* With constant statistics, all but the last Mul and Add fold away. */
static void lower_batch_norm(ig_patch *p, ig_node *node) {
    if (ig_attr_int(node, "training_mode") || !ig_has_one_result(node)) return;
    for (int i = 0; i < node->in_count; i++)
        if (!ig_is_float32(node->in[i]) || (i > 0 && ig_rank_of(node->in[i]) != 1)) return;
    ig_value *x = node->in[0], *gamma = node->in[1], *beta = node->in[2], *mean = node->in[3];
    if (ig_rank_of(x) < 2) return;
    ig_value *epsilon = ig_patch_float(p, ig_attr_float(node, "epsilon"));
    ig_value *variance = ig_patch_op(p, "Add", IG_VALUES(node->in[4], epsilon));
    ig_value *deviation = ig_patch_op(p, "Sqrt", IG_VALUES(variance));
    ig_value *scale = ig_patch_op(p, "Div", IG_VALUES(gamma, deviation));
    ig_value *scaled_mean = ig_patch_op(p, "Mul", IG_VALUES(mean, scale));
    ig_value *shift = ig_patch_op(p, "Sub", IG_VALUES(beta, scaled_mean));
    ig_value *y = ig_patch_op(p, "Mul", IG_VALUES(x, along_channels(p, scale, x)));
    y = ig_patch_op(p, "Add", IG_VALUES(y, along_channels(p, shift, x)));
    ig_patch_replace(p, node->out[0], y);
}

static void lower_global_pool(ig_patch *p, ig_node *node) {
    ig_value *x = node->in[0];
    if (!ig_is_float32(x) || ig_rank_of(x) < 3) return;
    ig_axes spatial = {.count = ig_rank_of(x) - 2};
    for (int i = 0; i < spatial.count; i++) spatial.axis[i] = i + 2;
    const char *op = ig_is_op(node, "GlobalMaxPool") ? "ReduceMax" : "ReduceMean";
    ig_patch_replace(p, node->out[0], ig_patch_op(p, op, IG_VALUES(x, ig_patch_axes(p, &spatial))));
}

static void lower_sum(ig_patch *p, ig_node *node) {
    if (!ig_is_float32(node->out[0])) return;
    ig_value *total = node->in[0];
    const char *op = ig_is_any(node, "Sum Mean") ? "Add" : node->op->name;
    if (node->in_count == 2 && ig_is_any(node, "Max Min")) return;
    for (int i = 1; i < node->in_count; i++)
        total = ig_patch_op(p, op, IG_VALUES(total, node->in[i]));
    if (ig_is_op(node, "Mean"))
        total = ig_patch_op(p, "Div", IG_VALUES(total, ig_patch_float(p, node->in_count)));
    ig_patch_replace(p, node->out[0], total);
}

const ig_rule ig_lowering_rules[] = {
    {"batch-normalization", "BatchNormalization", lower_batch_norm},
    {"global-pool", "GlobalAveragePool GlobalMaxPool", lower_global_pool},
    {"pairwise", "Sum Mean Max Min", lower_sum},
    {0},
};
