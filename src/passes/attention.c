/* Recognising attention. The fused operator is put between the Transposes and Reshapes that undo
 * the usual splitting into heads, and the movement rules cancel them. */
#include "passes/rules.h"

#include <float.h>
#include <math.h>

/* softmax(scale * q keys + mask) v, on [batch, heads, rows, columns] or [batch, rows, columns]. */
typedef struct attention {
    ig_value *q, *keys, *v, *mask;
    double scale;
    bool zero_nan_rows;
} attention;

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

/* Takes operands whose heads have been joined. */
static ig_value *attend(ig_patch *p, const attention *a, int64_t heads) {
    ig_node *fused = ig_patch_node(p, "ingot.Attention", IG_VALUES(a->q, a->keys, a->v));
    if (a->mask) ig_set_input(fused, 3, a->mask);
    ig_set_int(fused, "heads", heads);
    ig_set_float(fused, "scale", (float)a->scale);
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
    if (!is_usable_scale(a.scale) || !shapes_fit(p->graph->symbols, &a, rank)) return;
    int64_t heads = rank == 4 ? ig_dim_at(a.q, 1).value : 1;
    a.q = join_heads(p, a.q, -2);
    a.keys = join_heads(p, a.keys, -1);
    a.v = join_heads(p, a.v, -2);
    if (a.mask && rank == 3 && ig_rank_of(a.mask) == 3)
        a.mask = ig_patch_unsqueeze(p, a.mask, 1, 1);
    ig_patch_replace(p, result, split_heads(p, attend(p, &a, heads), result));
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

/* ---- ONNX's own operator ---- */

/* Whether it has nothing beyond a mask, causality and shared heads. */
static bool is_plain_attention(const ig_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *input = node->in[i];
        if (!input || (i == 3 && ig_type_at(input)->dtype == IG_BOOL)) continue;
        if (i > 3 || !ig_is_float32(input)) return false;
    }
    if (ig_attr_int(node, "left_window_size") >= 0 || ig_attr_int(node, "right_window_size") >= 0)
        return false;
    int64_t precision = ig_attr_int(node, "softmax_precision");
    return ig_has_one_result(node) && ig_attr_float(node, "softcap") == 0 &&
           (precision == IG_UNDEFINED || precision == IG_FLOAT32);
}

/* An input as [batch, length, heads, size]. */
static ig_value *heads_inside(ig_patch *p, const ig_node *node, int input) {
    ig_value *x = node->in[input];
    ig_axes swap = ig_moving_perm(4, 2, 1);
    if (ig_rank_of(x) == 4) return ig_patch_transpose(p, x, &swap);
    ig_dim heads = ig_dim_of(ig_attr_int(node, input == 0 ? "q_num_heads" : "kv_num_heads"));
    ig_dim size = ig_dim_div(ig_dim_at(x, 2), heads);
    return ig_patch_reshape(
        p, x, &(ig_type){.rank = 4, .dim = {ig_dim_at(x, 0), ig_dim_at(x, 1), heads, size}});
}

/* [batch, length, heads * size], in which each of x's heads is repeated as often as it takes. */
static ig_value *share_heads(ig_patch *p, ig_value *x, ig_dim heads) {
    ig_type joined = *ig_type_at(x);
    ig_dim repeats = ig_dim_div(heads, joined.dim[2]);
    p->abandoned |= !ig_is_positive(repeats);
    if (repeats.value > 1) {
        ig_value *shape = ig_add_ints(p->graph, (int64_t[]){repeats.value, 1}, 2);
        x = ig_patch_op(p, "Expand", IG_VALUES(ig_patch_unsqueeze(p, x, 3, 1), shape));
    }
    joined.rank = 3;
    joined.dim[2] = ig_dim_mul(heads, joined.dim[3]);
    return ig_patch_reshape(p, x, &joined);
}

static ig_value *hide_unless(ig_patch *p, ig_value *visible, ig_value *mask) {
    if (!mask) mask = ig_patch_float(p, 0);
    return ig_patch_op(p, "Where", IG_VALUES(visible, mask, ig_patch_float(p, -INFINITY)));
}

static ig_value *positions(ig_patch *p, const ig_value *x) {
    ig_type scalar = ig_tensor_type(IG_INT64, 0, NULL);
    ig_value *length = ig_patch_dims(p, &scalar, &ig_type_at(x)->dim[1]);
    ig_value *zero = ig_add_scalar(p->graph, IG_INT64, 0);
    ig_value *one = ig_add_scalar(p->graph, IG_INT64, 1);
    p->abandoned |= !length;
    return ig_patch_op(p, "Range", IG_VALUES(zero, length, one));
}

/* The node's mask and causality as one additive mask of rank 4, or NULL. */
static ig_value *additive_mask(ig_patch *p, const ig_node *node, const ig_value *q,
                               const ig_value *k) {
    ig_value *mask = ig_input(node, 3);
    if (mask && ig_rank_of(mask) > 0 && !ig_dim_is(ig_dim_at(mask, -1), 1))
        p->abandoned |= !ig_assume_equal(p->graph->symbols, ig_dim_at(mask, -1), ig_dim_at(k, 1));
    if (mask && !ig_is_float32(mask)) mask = hide_unless(p, mask, NULL);
    if (ig_attr_int(node, "is_causal")) {
        ig_value *queries = ig_patch_unsqueeze(p, positions(p, q), 1, 1), *keys = positions(p, k);
        mask = hide_unless(p, ig_patch_op(p, "LessOrEqual", IG_VALUES(keys, queries)), mask);
    }
    return mask && !p->abandoned ? ig_patch_unsqueeze(p, mask, 0, 4 - ig_rank_of(mask)) : NULL;
}

/* A query that sees no key gets zeros. zero_nan_rows would also hide a NaN in the inputs. */
static ig_value *zero_blind_queries(ig_patch *p, ig_value *y, ig_value *mask) {
    ig_axes swap = ig_moving_perm(4, 2, 1);
    ig_value *best = ig_patch_op(p, "ReduceMax", IG_VALUES(mask, ig_patch_int(p, -1)));
    best = ig_patch_transpose(p, best, &swap);
    ig_value *blind = ig_patch_op(p, "Equal", IG_VALUES(best, ig_patch_float(p, -INFINITY)));
    return ig_patch_op(p, "Where", IG_VALUES(blind, ig_patch_float(p, 0), y));
}

static void lower_attention(ig_patch *p, ig_node *node) {
    if (!is_plain_attention(node)) return;
    ig_value *q = heads_inside(p, node, 0), *k = heads_inside(p, node, 1);
    ig_value *v = heads_inside(p, node, 2), *result = node->out[0];
    if (p->abandoned) return;
    ig_dim heads = ig_dim_at(q, 2), size = ig_dim_at(q, 3);
    if (!ig_is_positive(heads) || !ig_is_positive(size)) return;
    double scale =
        ig_find_attr(node, "scale") ? ig_attr_float(node, "scale") : 1 / sqrt((double)size.value);
    if (!is_usable_scale(scale)) return;
    ig_type split = *ig_type_at(q);
    split.dim[3] = ig_dim_at(v, 3);
    ig_value *mask = additive_mask(p, node, q, k);
    attention a = {.mask = mask, .scale = scale};
    a.q = share_heads(p, q, heads);
    a.keys = share_heads(p, k, heads);
    a.v = share_heads(p, v, heads);
    ig_value *y = ig_patch_reshape(p, attend(p, &a, heads.value), &split);
    if (mask && ig_input(node, 3)) y = zero_blind_queries(p, y, mask);
    ig_axes swap = ig_moving_perm(4, 2, 1);
    y = ig_rank_of(result) == 4 ? ig_patch_transpose(p, y, &swap)
                                : ig_patch_reshape(p, y, ig_type_at(result));
    ig_patch_replace(p, result, y);
}

const ig_rule ig_attention_rules[] = {
    {"attention", "MatMul", recognise_attention},
    {"attention-scale", "ingot.Attention", absorb_scale},
    {"attention-operator", "Attention", lower_attention},
    {0},
};
