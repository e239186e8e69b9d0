/* Recognising attention. The fused operator is put between the Transposes and Reshapes that undo
 * the usual splitting into heads, and the movement rules cancel them. */
#include "passes/rules.h"

#include <float.h>

/* While matching, the operands are [batch, heads, rows, columns] or [batch, rows, columns], and
 * the keys are transposed. */
typedef ig_attention_parts attention;

static bool is_usable_scale(double scale) {
    return scale >= FLT_MIN && scale <= FLT_MAX;
}

static ig_value *strip_scale(ig_value *value, double *scale) {
    for (;;) {
        const ig_node *node = ig_private_producer(value, "Mul Div");
        double scalar;
        ig_value *inner = ig_scalar_operand(node, &scalar);
        if (!inner) return value;
        *scale *= ig_is_op(node, "Mul") ? scalar : 1 / scalar;
        value = inner;
    }
}

static bool match_product(ig_value *scores, attention *a) {
    double scale = a->scale;
    const ig_node *product = ig_private_producer(strip_scale(scores, &scale), "MatMul");
    if (!product) return false;
    a->q = strip_scale(product->in[0], &scale);
    a->keys = strip_scale(product->in[1], &scale);
    a->scale = scale;
    return true;
}

static bool match_scores(ig_value *scores, attention *a) {
    const ig_node *add = ig_private_producer(scores, "Add");
    for (int side = 0; add && side < 2; side++) {
        a->mask = add->in[!side];
        if (match_product(add->in[side], a)) return true;
    }
    return !add && match_product(scores, a);
}

/* Sees through Where(IsNaN(weights), 0, weights). */
static const ig_node *find_softmax(const ig_value *weights, attention *a) {
    const ig_node *where = ig_private_producer(weights, "Where");
    if (!where) return ig_private_producer(weights, "Softmax");
    const ig_node *is_nan = ig_private_producer(where->in[0], "IsNaN");
    double fill;
    if (!is_nan || is_nan->in[0] != where->in[2] || where->in[2]->use_count != 2) return NULL;
    if (!ig_constant_scalar(where->in[1], &fill) || fill != 0) return NULL;
    a->zero_nan_rows = true;
    return ig_made_by(where->in[2], "Softmax");
}

/* The mask may be broadcast to the scores, but not the scores to the mask. */
static bool mask_fits(ig_symbols *symbols, const attention *a) {
    int rank = ig_rank_of(a->q);
    if (!ig_has_rank(a->mask) || ig_rank_of(a->mask) > rank) return false;
    for (int i = 1; i <= ig_rank_of(a->mask); i++) {
        ig_dim own = ig_dim_at(a->mask, -i), scores = ig_dim_at(i == 1 ? a->keys : a->q, -i);
        if (ig_dim_is(own, 1) || ig_dim_same(own, scores)) continue;
        if (!ig_assume_at_least(symbols, own, 1)) return false;
        if (!ig_assume_at_least(symbols, ig_dim_sub(scores, own), 0)) return false;
    }
    return true;
}

static bool shapes_fit(ig_symbols *symbols, const attention *a, int rank) {
    if (rank != 3 && rank != 4) return false;
    if (ig_rank_of(a->q) != rank || ig_rank_of(a->keys) != rank || ig_rank_of(a->v) != rank)
        return false;
    if (rank == 4 && !ig_is_positive(ig_dim_at(a->q, 1))) return false;
    for (int i = 0; i < rank - 2; i++) {
        ig_dim own = ig_dim_at(a->q, i);
        ig_dim others[] = {ig_dim_at(a->keys, i), ig_dim_at(a->v, i)};
        for (size_t k = 0; k < IG_COUNT_OF(others); k++) {
            if (ig_dim_is(own, 1) != ig_dim_is(others[k], 1)) return false;
            if (!ig_assume_equal(symbols, own, others[k])) return false;
        }
    }
    return !a->mask || mask_fits(symbols, a);
}

/* [batch, length, heads * size], from a tensor that has its length at `length_axis`. */
static ig_value *join_heads(ig_patch *p, ig_value *x, int length_axis) {
    int rank = ig_rank_of(x);
    ig_axes perm = ig_moving_perm(rank, ig_axis(length_axis, rank), 1);
    ig_type joined = ig_permuted_type(ig_type_at(x), &perm);
    joined.dim[2] = ig_dim_product(joined.dim + 2, rank - 2);
    joined.rank = 3;
    return ig_patch_reshape(p, ig_patch_transpose(p, x, &perm), &joined);
}

static ig_value *split_heads(ig_patch *p, ig_value *x, const ig_value *like) {
    if (ig_rank_of(like) == 3) return x;
    ig_axes swap = ig_moving_perm(4, 2, 1);
    ig_type split = ig_permuted_type(ig_type_at(like), &swap);
    return ig_patch_transpose(p, ig_patch_reshape(p, x, &split), &swap);
}

ig_value *ig_patch_attention(ig_patch *p, const ig_attention_parts *a, int64_t heads) {
    p->abandoned |= !is_usable_scale(a->scale);
    ig_node *fused = ig_patch_node(p, "ingot.Attention", IG_VALUES(a->q, a->keys, a->v));
    if (a->mask) ig_set_input(fused, 3, a->mask);
    ig_set_int(fused, "heads", heads);
    if (!p->abandoned) ig_set_float(fused, "scale", (float)a->scale);
    if (a->zero_nan_rows) ig_set_int(fused, "zero_nan_rows", 1);
    return ig_patch_infer(p, fused);
}

static void recognise_attention(ig_patch *p, ig_node *root) {
    attention a = {.v = root->in[1], .scale = 1};
    ig_value *result = root->out[0];
    int rank = ig_rank_of(result);
    const ig_node *softmax = find_softmax(root->in[0], &a);
    if (!softmax || !ig_is_float32(result) || !match_scores(softmax->in[0], &a)) return;
    if (ig_axis(ig_attr_int(softmax, "axis"), rank) != rank - 1) return;
    if (!shapes_fit(p->graph->symbols, &a, rank)) return;
    int64_t heads = rank == 4 ? ig_dim_at(a.q, 1).value : 1;
    a.q = join_heads(p, a.q, -2);
    a.keys = join_heads(p, a.keys, -1);
    a.v = join_heads(p, a.v, -2);
    if (a.mask && rank == 3 && ig_rank_of(a.mask) == 3)
        a.mask = ig_patch_unsqueeze(p, a.mask, 1, 1);
    ig_patch_replace(p, result, split_heads(p, ig_patch_attention(p, &a, heads), result));
}

/* A scale that came to light when the movement around it cancelled. */
static void absorb_scale(ig_patch *p, ig_node *node) {
    double scale = ig_attr_float(node, "scale");
    ig_value *q = strip_scale(node->in[0], &scale), *k = strip_scale(node->in[1], &scale);
    if ((q == node->in[0] && k == node->in[1]) || !is_usable_scale(scale)) return;
    ig_node *copy = ig_patch_copy(p, node);
    ig_set_input(copy, 0, q);
    ig_set_input(copy, 1, k);
    ig_set_float(copy, "scale", (float)scale);
    ig_patch_replace(p, node->out[0], ig_patch_infer(p, copy));
}

const ig_rule ig_attention_rules[] = {
    {"attention", "MatMul", recognise_attention},
    {"attention-scale", "ingot.Attention", absorb_scale},
    {0},
};
