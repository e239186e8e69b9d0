/* For the host: attention reads its heads where they lie, as in a key/value cache, in place of the
 * Transposes and Expands that would lay them side by side. */
#include "passes/rules.h"

enum { Q, K, V };

static bool is_transposed(const ig_value *value, int rank, int axis) {
    ig_axes perm, swap = ig_moving_perm(rank, axis + 1, axis);
    return ig_transposed_by(value, &perm) && ig_same_axes(&perm, &swap);
}

/* The [batch, heads, length, size] whose heads are side by side in `x`, or else `x`. */
static ig_value *heads_outside(ig_value *x, int64_t heads) {
    const ig_node *reshape = ig_made_by(x, IG_RESHAPES);
    if (!reshape || ig_rank_of(x) != 3 || !is_transposed(reshape->in[0], 4, 1)) return x;
    ig_value *apart = reshape->in[0]->producer->in[0];
    bool matches = ig_dim_same(ig_dim_at(apart, 0), ig_dim_at(x, 0)) &&
                   ig_dim_is(ig_dim_at(apart, 1), heads) &&
                   ig_dim_same(ig_dim_at(apart, 2), ig_dim_at(x, 1));
    return matches ? apart : x;
}

static void read_heads_outside(ig_patch *p, ig_node *node) {
    if (ig_attr_int(node, "sequence_first")) return;
    ig_node *copy = NULL;
    for (int i = Q; i <= V; i++) {
        ig_value *apart = heads_outside(node->in[i], ig_attr_int(node, "heads"));
        if (apart == node->in[i]) continue;
        if (!copy) copy = ig_patch_copy(p, node);
        ig_set_input(copy, i, apart);
    }
    if (copy) ig_patch_replace(p, node->out[0], ig_patch_infer(p, copy));
}

/* ---- Shared heads ---- */

/* A tensor of rank 5 whose heads are each repeated along the next axis. */
typedef struct repeated {
    ig_value *once; /* with a 1 for that axis */
    bool heads_inside;
    ig_dim batch, heads, length, size;
} repeated;

/* `x` is an operand of attention: its heads are inside if its rank is 3. */
static bool match_repeated(const ig_value *x, int64_t heads, repeated *r) {
    const ig_node *reshape = ig_made_by(x, IG_RESHAPES);
    const ig_node *expand = reshape ? ig_made_by(reshape->in[0], "Expand") : NULL;
    if (!expand || ig_rank_of(expand->in[0]) != 5 || ig_rank_of(expand->out[0]) != 5) return false;
    const ig_dim *once = ig_type_at(expand->in[0])->dim, *all = ig_type_at(expand->out[0])->dim;
    bool inside = ig_rank_of(x) == 3;
    int axis = inside ? 3 : 2;
    for (int i = 0; i < 5; i++)
        if (!ig_dim_same(once[i], i == axis ? ig_dim_of(1) : all[i])) return false;
    *r = (repeated){expand->in[0], inside, once[0], once[axis - 1], once[inside ? 1 : 3], once[4]};
    return ig_dim_same(r->batch, ig_dim_at(x, 0)) && ig_dim_same(r->length, ig_dim_at(x, -2)) &&
           ig_is_positive(r->heads) && ig_dim_is(ig_dim_mul(r->heads, all[axis]), heads);
}

static ig_value *unrepeated(ig_patch *p, const repeated *r) {
    ig_type shape = {.rank = 4, .dim = {r->batch, r->heads, r->length, r->size}};
    if (!r->heads_inside) return ig_patch_reshape(p, r->once, &shape);
    ig_axes swap = ig_moving_perm(4, 2, 1);
    shape = ig_permuted_type(&shape, &swap);
    return ig_patch_transpose(p, ig_patch_reshape(p, r->once, &shape), &swap);
}

static void share_heads(ig_patch *p, ig_node *node) {
    repeated k, v;
    int64_t heads = ig_attr_int(node, "heads");
    if (ig_attr_int(node, "sequence_first") || !match_repeated(node->in[K], heads, &k) ||
        !match_repeated(node->in[V], heads, &v) || !ig_dim_same(k.heads, v.heads))
        return;
    ig_value *keys = unrepeated(p, &k), *values = unrepeated(p, &v);
    ig_node *copy = ig_patch_copy(p, node);
    ig_set_input(copy, K, keys);
    ig_set_input(copy, V, values);
    ig_patch_replace(p, node->out[0], ig_patch_infer(p, copy));
}

/* ---- PyTorch's MultiheadAttention, which has the sequence ahead of the batch ---- */

static void read_sequence_first(ig_patch *p, ig_node *node) {
    if (ig_attr_int(node, "sequence_first")) return;
    for (int i = Q; i <= V; i++)
        if (!is_transposed(node->in[i], 3, 0)) return;
    ig_node *copy = ig_patch_copy(p, node);
    for (int i = Q; i <= V; i++) ig_set_input(copy, i, node->in[i]->producer->in[0]);
    ig_set_int(copy, "sequence_first", 1);
    ig_axes swap = ig_moving_perm(3, 1, 0);
    ig_patch_replace(p, node->out[0], ig_patch_transpose(p, ig_patch_infer(p, copy), &swap));
}

const ig_rule ig_head_rules[] = {
    {"heads-outside", "ingot.Attention", read_heads_outside},
    {"shared-heads", "ingot.Attention", share_heads},
    {"sequence-first", "ingot.Attention", read_sequence_first},
    {0},
};
