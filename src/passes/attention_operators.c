/* Running the common uses of the attention operators on the fused one. */
#include "passes/rules.h"

#include <math.h>

enum { Q, K, V, MASK };

/* ---- ONNX's own operator ---- */

enum { PAST_KEY = MASK + 1, PAST_VALUE };
enum { PRESENT_KEY = 1, PRESENT_VALUE, SCORES };

static ig_value *read_output(const ig_node *node, int output) {
    ig_value *value = output < node->out_count ? node->out[output] : NULL;
    return value && value->use_count ? value : NULL;
}

/* Whether it has nothing beyond a mask, causality, shared heads and a cache. */
static bool is_plain_attention(const ig_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *input = node->in[i];
        if (!input || (i == MASK && ig_type_at(input)->dtype == IG_BOOL)) continue;
        if (i > PAST_VALUE || !ig_is_float32(input)) return false;
    }
    if (ig_attr_int(node, "left_window_size") >= 0 || ig_attr_int(node, "right_window_size") >= 0)
        return false;
    int64_t precision = ig_attr_int(node, "softmax_precision");
    return node->out[0] && !read_output(node, SCORES) && ig_attr_float(node, "softcap") == 0 &&
           (precision == IG_UNDEFINED || precision == IG_FLOAT32);
}

/* An operand of rank 4, or of rank 3 with that many heads, as [batch, length, heads, size]. */
static ig_value *heads_inside(ig_patch *p, ig_value *x, int64_t count) {
    ig_axes swap = ig_moving_perm(4, 2, 1);
    if (ig_rank_of(x) == 4) return ig_patch_transpose(p, x, &swap);
    ig_dim heads = ig_dim_of(count), size = ig_dim_div(ig_dim_at(x, 2), heads);
    return ig_patch_reshape(
        p, x, &(ig_type){.rank = 4, .dim = {ig_dim_at(x, 0), ig_dim_at(x, 1), heads, size}});
}

/* Keys or values with their heads inside, after those of `past`, which like `present` may be NULL
 * and has its heads outside. */
static ig_value *with_past(ig_patch *p, ig_value *x, ig_value *past, ig_value *present) {
    if (!past && !present) return x;
    ig_axes swap = ig_moving_perm(4, 2, 1);
    ig_value *cache = ig_patch_transpose(p, x, &swap);
    if (past) {
        ig_node *concat = ig_patch_node(p, "Concat", IG_VALUES(past, cache));
        ig_set_int(concat, "axis", 2);
        cache = ig_patch_infer(p, concat);
    }
    if (present) ig_patch_replace(p, present, cache);
    return past ? ig_patch_transpose(p, cache, &swap) : x;
}

static ig_value *cached_operand(ig_patch *p, const ig_node *node, int input) {
    ig_value *x = heads_inside(p, node->in[input], ig_attr_int(node, "kv_num_heads"));
    return with_past(p, x, ig_input(node, PAST_KEY + input - K),
                     read_output(node, PRESENT_KEY + input - K));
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

static ig_value *size_along(ig_patch *p, const ig_value *x, int axis) {
    ig_type scalar = ig_tensor_type(IG_INT64, 0, NULL);
    ig_value *size = ig_patch_dims(p, &scalar, &ig_type_at(x)->dim[axis]);
    p->abandoned |= !size;
    return size;
}

static ig_value *positions(ig_patch *p, const ig_value *x) {
    ig_value *length = size_along(p, x, 1);
    ig_value *zero = ig_add_scalar(p->graph, IG_INT64, 0);
    ig_value *one = ig_add_scalar(p->graph, IG_INT64, 1);
    return ig_patch_op(p, "Range", IG_VALUES(zero, length, one));
}

/* Hides from each query the keys after its own, which follows those of `past`, if there is one. */
static ig_value *hide_later(ig_patch *p, ig_value *mask, const ig_value *q, const ig_value *k,
                            const ig_value *past) {
    ig_value *queries = ig_patch_unsqueeze(p, positions(p, q), 1, 1), *keys = positions(p, k);
    if (past) queries = ig_patch_op(p, "Add", IG_VALUES(queries, size_along(p, past, 2)));
    return hide_unless(p, ig_patch_op(p, "LessOrEqual", IG_VALUES(keys, queries)), mask);
}

/* The node's mask and causality as one additive mask of rank 4, or NULL. */
static ig_value *additive_mask(ig_patch *p, const ig_node *node, const ig_value *q,
                               const ig_value *k) {
    ig_value *mask = ig_input(node, MASK);
    if (mask && ig_rank_of(mask) > 0 && !ig_dim_is(ig_dim_at(mask, -1), 1))
        p->abandoned |= !ig_assume_equal(p->graph->symbols, ig_dim_at(mask, -1), ig_dim_at(k, 1));
    if (mask && !ig_is_float32(mask)) mask = hide_unless(p, mask, NULL);
    if (ig_attr_int(node, "is_causal")) mask = hide_later(p, mask, q, k, ig_input(node, PAST_KEY));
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
    ig_value *q = heads_inside(p, node->in[Q], ig_attr_int(node, "q_num_heads"));
    ig_value *k = cached_operand(p, node, K), *v = cached_operand(p, node, V);
    ig_value *result = node->out[0];
    if (p->abandoned) return;
    ig_dim heads = ig_dim_at(q, 2), size = ig_dim_at(q, 3);
    p->abandoned = !ig_is_positive(heads) || !ig_is_positive(size);
    if (p->abandoned) return;
    double scale =
        ig_find_attr(node, "scale") ? ig_attr_float(node, "scale") : 1 / sqrt((double)size.value);
    ig_type split = *ig_type_at(q);
    split.dim[3] = ig_dim_at(v, 3);
    ig_value *mask = additive_mask(p, node, q, k);
    ig_attention_parts a = {.mask = mask, .scale = scale};
    a.q = share_heads(p, q, heads);
    a.keys = share_heads(p, k, heads);
    a.v = share_heads(p, v, heads);
    ig_value *y = ig_patch_reshape(p, ig_patch_attention(p, &a, heads.value), &split);
    if (mask && ig_input(node, MASK)) y = zero_blind_queries(p, y, mask);
    ig_axes swap = ig_moving_perm(4, 2, 1);
    y = ig_rank_of(result) == 4 ? ig_patch_transpose(p, y, &swap)
                                : ig_patch_reshape(p, y, ig_type_at(result));
    ig_patch_replace(p, result, y);
}

/* ---- ONNX Runtime's MultiHeadAttention ---- */

enum { BIAS = 3, PADDING, SCORE_BIAS, HEADS_PAST_KEY };

static bool is_plain_multi_head(const ig_node *node) {
    for (int i = Q; i <= V; i++) {
        const ig_value *x = ig_input(node, i);
        if (!ig_is_float32(x)) return false;
        bool is_cache = ig_rank_of(x) == 4 && i != Q && !ig_input(node, BIAS);
        if ((ig_rank_of(x) != 3 && !is_cache) || !ig_is_positive(ig_dim_at(x, -1))) return false;
    }
    return !read_output(node, SCORES);
}

/* The bias holds those of Q, K and V, one after another. */
static ig_value *with_bias(ig_patch *p, const ig_node *node, int input) {
    if (!ig_input(node, BIAS)) return node->in[input];
    int64_t first = 0;
    for (int i = Q; i < input; i++) first += ig_dim_at(node->in[i], 2).value;
    ig_value *start = ig_patch_int(p, first);
    ig_value *end = ig_patch_int(p, first + ig_dim_at(node->in[input], 2).value);
    ig_value *bias = ig_patch_op(p, "Slice", IG_VALUES(node->in[BIAS], start, end));
    return ig_patch_op(p, "Add", IG_VALUES(node->in[input], bias));
}

/* The padding is a length for each item, or a flag for each key or each pair. */
static ig_value *padding_penalty(ig_patch *p, const ig_node *node, const ig_value *k) {
    ig_value *padding = node->in[PADDING];
    int rank = ig_rank_of(padding);
    ig_value *given = ig_patch_unsqueeze(p, ig_patch_cast(p, padding, IG_FLOAT32), 1, 4 - rank);
    ig_value *zero = ig_patch_float(p, 0), *below = zero;
    if (rank == 1) {
        ig_dim batch = ig_dim_at(node->in[Q], 0);
        p->abandoned |= !ig_assume_equal(p->graph->symbols, ig_dim_at(padding, 0), batch);
        below = ig_patch_cast(p, positions(p, k), IG_FLOAT32);
    }
    ig_value *visible = ig_patch_op(p, "Less", IG_VALUES(below, given));
    ig_value *penalty = ig_patch_float(p, ig_attr_float(node, "mask_filter_value"));
    return ig_patch_op(p, "Where", IG_VALUES(visible, zero, penalty));
}

/* All the keys or values, as [batch, length, heads * size]. */
static ig_value *multi_head_operand(ig_patch *p, const ig_node *node, int input) {
    ig_value *x = with_bias(p, node, input), *past = ig_input(node, HEADS_PAST_KEY + input - K);
    ig_value *present = read_output(node, PRESENT_KEY + input - K);
    if (p->abandoned || (!past && !present && ig_rank_of(x) == 3)) return x;
    int64_t heads = ig_attr_int(node, "num_heads");
    x = with_past(p, heads_inside(p, x, heads), past, present);
    return p->abandoned ? x : share_heads(p, x, ig_dim_of(heads));
}

static void lower_multi_head(ig_patch *p, ig_node *node) {
    if (!is_plain_multi_head(node)) return;
    int64_t heads = ig_attr_int(node, "num_heads"), size = ig_dim_at(node->in[Q], 2).value / heads;
    ig_attention_parts a = {.mask = ig_input(node, SCORE_BIAS),
                            .scale = ig_attr_float(node, "scale")};
    if (a.scale == 0) a.scale = 1 / sqrt((double)size);
    a.q = with_bias(p, node, Q);
    a.keys = multi_head_operand(p, node, K);
    a.v = multi_head_operand(p, node, V);
    if (p->abandoned) return;
    if (ig_input(node, PADDING)) {
        ig_value *penalty = padding_penalty(p, node, a.keys);
        a.mask = a.mask ? ig_patch_op(p, "Add", IG_VALUES(penalty, a.mask)) : penalty;
    }
    if (ig_attr_int(node, "unidirectional")) {
        /* A lone query sees every key. That is the same only if it has brought just its own. */
        ig_dim added = ig_dim_at(node->in[K], -2);
        p->abandoned |= !ig_assume_equal(p->graph->symbols, ig_dim_at(node->in[Q], 1), added);
        a.mask = hide_later(p, a.mask, a.q, a.keys, ig_input(node, HEADS_PAST_KEY));
    }
    ig_patch_replace(p, node->out[0], ig_patch_attention(p, &a, heads));
}

const ig_rule ig_attention_operator_rules[] = {
    {"attention-operator", "Attention", lower_attention},
    {"multi-head-attention", IG_MICROSOFT_DOMAIN ".MultiHeadAttention", lower_multi_head},
    {0},
};
