/* Recovering a rank that control flow has lost, from a layer that accepts only one. Without it,
 * nothing further on could be fused. */
#include "passes/rules.h"

static int required_rank(const ig_node *node) {
    if (ig_is_any(node, "Conv ConvTranspose")) return ig_rank_of(node->in[1]);
    if (ig_is_any(node, "LSTM GRU RNN")) return 3;
    size_t spatial = ig_attr_ints(node, "kernel_shape").count;
    return spatial <= IG_MAX_RANK - 2 ? (int)spatial + 2 : IG_UNKNOWN_RANK;
}

/* A Reshape that copies each dimension costs nothing, and has a known rank. */
static void state_rank(ig_patch *p, ig_node *node) {
    ig_value *x = node->in[0];
    int rank = required_rank(node);
    if (!ig_is_float32(x) || ig_has_rank(x) || rank < 2) return;
    ig_value *zeros = ig_add_ints(p->graph, (const int64_t[IG_MAX_RANK]){0}, rank);
    ig_value *ranked = ig_patch_op(p, "Reshape", IG_VALUES(x, zeros));
    ig_node *copy = ig_patch_copy(p, node);
    ig_set_input(copy, 0, ranked);
    ig_patch_infer(p, copy);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) ig_patch_replace(p, node->out[i], copy->out[i]);
}

const ig_rule ig_rank_rules[] = {
    {"required-rank", "Conv ConvTranspose MaxPool AveragePool LSTM GRU RNN", state_rank},
    {0},
};
