/* Making the layers that have a channel axis channels-last, between two Transposes. The rules in
 * follow.c then carry the second Transpose forward until it cancels the next layer's first. */
#include "passes/rules.h"

/* TensorFlow's exporter writes the same Transpose ahead of each layer. With three axes it cannot
 * be told from any other swap. */
static bool puts_channels_first(const ig_value *transposed) {
    ig_axes perm;
    if (!ig_transposed_by(transposed, &perm) || perm.count < 4) return false;
    ig_axes channels_first = ig_moving_perm(perm.count, perm.count - 1, 1);
    return ig_same_axes(&perm, &channels_first);
}

bool ig_is_layout(const ig_patch *p, const ig_value *transposed) {
    return ig_is_marked(p, transposed) || puts_channels_first(transposed);
}

ig_value *ig_transpose_like(ig_patch *p, ig_value *x, const ig_axes *perm, const ig_value *like) {
    ig_value *result = ig_patch_transpose(p, x, perm);
    if (result == x) return x;
    result->producer->name = like->producer->name;
    result->producer->origins.count = 0;
    ig_merge_origins(result->producer, like->producer);
    if (ig_is_layout(p, like)) ig_mark(p, result);
    return result;
}

static ig_value *move_channels(ig_patch *p, ig_value *x, int rank, bool to_last) {
    ig_axes perm = ig_moving_perm(rank, to_last ? 1 : rank - 1, to_last ? rank - 1 : 1);
    ig_value *moved = ig_patch_transpose(p, x, &perm);
    moved->producer->name = ig_format(p->graph->arena, "%s (to channels %s)", p->anchor->name,
                                      to_last ? "last" : "first");
    return moved;
}

static void make_channels_last(ig_patch *p, ig_node *node) {
    int rank = ig_rank_of(node->in[0]);
    bool pools_codes = ig_is_op(node, "MaxPool") && ig_type_at(node->in[0])->dtype == IG_UINT8 &&
                       p->options->layer_cost;
    if (rank < 3 || !(ig_is_float32(node->in[0]) || pools_codes) || !ig_has_one_result(node))
        return;
    ig_value *x = move_channels(p, node->in[0], rank, true);
    const char *op = ig_format(p->graph->arena, IG_INGOT_DOMAIN ".%s", node->op->name);
    ig_node *layer = ig_patch_like(p, node, op, node->in, node->in_count);
    ig_set_input(layer, 0, x);
    ig_value *y = ig_patch_infer(p, layer);
    if (ig_has_rank(node->out[0])) { /* keeps the symbols that the readers know */
        ig_axes perm = ig_moving_perm(rank, 1, rank - 1);
        y->fact.type = ig_permuted_type(ig_type_at(node->out[0]), &perm);
    }
    y = move_channels(p, y, rank, false);
    ig_mark(p, y);
    ig_patch_replace(p, node->out[0], y);
}

const ig_rule ig_layout_rules[] = {
    {"channels-last",
     "Conv ConvTranspose MaxPool AveragePool InstanceNormalization GroupNormalization",
     make_channels_last},
    {0},
};
