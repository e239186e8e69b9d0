/* Recognising attention. The fused operator is put between the Transposes and Reshapes that undo
 * the usual splitting into heads, and the movement rules cancel them. */
#include "passes/codes.h"
#include "passes/group.h"
#include "passes/rules.h"

#include <float.h>
#include <math.h>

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

/* Adding this much to a score leaves nothing of it, just as Where's replacing it does. */
#define ABSORBING_PENALTY (-1e30)
/* A score that is replaced with this much gets no weight, unless its whole row is. */
#define HIDING_PENALTY (-1e4)

enum { MAX_MASKS = 3 };

/* The Adds and Wheres between the product and the Softmax, last first. */
typedef struct masks {
    int count;
    struct mask {
        const ig_node *node;
        int scores; /* which of its inputs they are */
        ig_value *operand;
        double fill;
    } items[MAX_MASKS];
} masks;

static bool match_mask(const ig_node *node, int side, struct mask *m) {
    if (ig_is_op(node, "Add")) {
        *m = (struct mask){node, side, node->in[!side], .fill = -INFINITY};
        return true;
    }
    *m = (struct mask){node, 1 + side, node->in[0], .fill = 0};
    const ig_value *fill = node->in[2 - side];
    return ig_constant_scalar(fill, &m->fill) && m->fill <= HIDING_PENALTY &&
           ig_rank_of(fill) <= ig_rank_of(node->in[m->scores]);
}

static bool match_scores(ig_value *scores, attention *a, masks *found) {
    const ig_node *node = ig_private_producer(scores, "Add Where");
    if (!node) return match_product(scores, a);
    if (found->count == MAX_MASKS) return false;
    struct mask *m = &found->items[found->count++];
    for (int side = 0; side < 2; side++)
        if (match_mask(node, side, m) && match_scores(node->in[m->scores], a, found)) return true;
    found->count--;
    return false;
}

/* One mask to add, or NULL. A fill that only hides is deepened, so that a row which is all hidden
 * still gets equal weights; beside another mask that would change which of the two wins. */
static ig_value *join_masks(ig_patch *p, const masks *all) {
    ig_value *sum = NULL;
    for (int i = all->count - 1; i >= 0; i--) {
        const struct mask *m = &all->items[i];
        p->abandoned |= all->count > 1 && m->fill > ABSORBING_PENALTY;
        if (ig_is_op(m->node, "Add")) {
            sum = sum ? ig_patch_op(p, "Add", IG_VALUES(sum, m->operand)) : m->operand;
            continue;
        }
        ig_value *inputs[3] = {m->operand};
        inputs[m->scores] = sum ? sum : ig_patch_float(p, 0);
        inputs[3 - m->scores] = ig_patch_float(p, fmin(m->fill, ABSORBING_PENALTY));
        sum = ig_patch_op(p, "Where", inputs, 3);
    }
    return sum;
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
static bool mask_fits(ig_symbols *symbols, const attention *a, const ig_value *mask) {
    int rank = ig_rank_of(a->q);
    if (!ig_has_rank(mask) || ig_rank_of(mask) > rank) return false;
    for (int i = 1; i <= ig_rank_of(mask); i++) {
        ig_dim own = ig_dim_at(mask, -i), scores = ig_dim_at(i == 1 ? a->keys : a->q, -i);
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
    return true;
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
    if (a->mask_replaces) ig_set_int(fused, "mask_replaces", 1);
    return ig_patch_infer(p, fused);
}

/* Gives the operands the shapes that the fused operators take, and returns the number of heads. */
static int64_t join_operands(ig_patch *p, attention *a) {
    int rank = ig_rank_of(a->q);
    int64_t heads = rank == 4 ? ig_dim_at(a->q, 1).value : 1;
    a->q = join_heads(p, a->q, -2);
    a->keys = join_heads(p, a->keys, -1);
    a->v = join_heads(p, a->v, -2);
    if (a->mask && rank == 3 && ig_rank_of(a->mask) == 3)
        a->mask = ig_patch_unsqueeze(p, a->mask, 1, 1);
    return heads;
}

static void recognise_attention(ig_patch *p, ig_node *root) {
    attention a = {.v = root->in[1], .scale = 1};
    ig_value *result = root->out[0];
    int rank = ig_rank_of(result);
    masks found = {0};
    const ig_node *softmax = find_softmax(root->in[0], &a);
    if (!softmax || !ig_is_float32(result) || !match_scores(softmax->in[0], &a, &found)) return;
    if (ig_axis(ig_attr_int(softmax, "axis"), rank) != rank - 1) return;
    if (!shapes_fit(p->graph->symbols, &a, rank)) return;
    for (int i = 0; i < found.count; i++) {
        if (!mask_fits(p->graph->symbols, &a, found.items[i].operand)) return;
        a.mask_replaces |= ig_is_op(found.items[i].node, "Where");
    }
    a.mask = join_masks(p, &found);
    int64_t heads = join_operands(p, &a);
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

/* Swin adds its mask to scores whose batch is split into images and windows. This merges the two in
 * the mask instead. */
static void unsplit_windows(ig_patch *p, ig_node *outer) {
    const ig_node *add = ig_private_producer(outer->in[0], "Add");
    ig_value *result = outer->out[0];
    if (!add || ig_rank_of(result) != 4 || ig_rank_of(add->out[0]) != 5) return;
    if (result->use_count != 1 || !ig_is_op(result->uses->node, "Softmax")) return;
    int side = !ig_private_producer(add->in[0], "Reshape");
    const ig_node *inner = ig_private_producer(add->in[side], "Reshape");
    const ig_type *split = ig_type_at(add->out[0]);
    if (!inner || !ig_same_shape(ig_type_at(inner->in[0]), ig_type_at(result)) ||
        !ig_same_shape(ig_type_at(inner->out[0]), split))
        return;
    for (int i = 1; i < 4; i++)
        if (!ig_dim_same(split->dim[i + 1], ig_dim_at(result, i))) return;
    ig_dim one = ig_dim_of(1), batch[] = {split->dim[0], split->dim[1], one, one, one};
    ig_value *shape = ig_patch_sizes(p, batch, 5);
    if (!shape) return;
    ig_value *mask = ig_patch_op(p, "Expand", IG_VALUES(add->in[!side], shape));
    if (p->abandoned) return;
    ig_type merged = *ig_type_at(result);
    for (int i = 1; i < 4; i++) merged.dim[i] = ig_dim_at(mask, i + 1);
    mask = ig_patch_reshape(p, mask, &merged);
    ig_patch_replace(p, result, ig_patch_op(p, "Add", IG_VALUES(inner->in[0], mask)));
}

/* ---- With roundings between the products ---- */

/* The elementwise nodes that lead from one node's result to a value. */
typedef struct stretch {
    const char *from; /* the operator that it starts at */
    ig_node *source;
    ig_group group;
    int steps_left;
} stretch;

/* Returns whether the value depends on the source, which is the first such node that it meets. */
static bool trace_stretch(stretch *s, const ig_value *value) {
    ig_node *node = value ? value->producer : NULL;
    if (!s->source) s->source = ig_made_by(value, s->from);
    if (node && (node == s->source || ig_group_has(&s->group, node))) return true;
    if (!ig_is_elementwise(node) || --s->steps_left < 0) return false;
    bool depends = false;
    for (int i = 0; i < node->in_count; i++) depends |= trace_stretch(s, node->in[i]);
    return depends && ig_group_add(&s->group, node);
}

/* Returns the source, or NULL. Its result is the program's input 0. */
static ig_node *compile_stretch(ig_value *end, const char *from, ig_compiled_group *compiled) {
    stretch s = {.from = from, .steps_left = IG_MAX_INSTRUCTIONS};
    if (end->use_count > 1 || !trace_stretch(&s, end) || s.steps_left < 0) return NULL;
    ig_value *start = s.source->out[0];
    if (!s.group.count) {
        *compiled = (ig_compiled_group){{1, {{.op = IG_P_INPUT}}}, 1, {start}};
        return s.source;
    }
    for (int i = 0; i + 1 < s.group.count; i++)
        if (!ig_group_keeps(&s.group, s.group.nodes[i]->out[0])) return NULL;
    return ig_group_keeps(&s.group, start) && ig_compile_group(&s.group, start, compiled) ? s.source
                                                                                          : NULL;
}

static void recognise_rounded_attention(ig_patch *p, ig_node *root) {
    ig_compiled_group scores, weights;
    ig_value *result = root->out[0];
    int rank = ig_rank_of(result);
    const ig_node *softmax = compile_stretch(root->in[0], "Softmax", &weights);
    const ig_node *product = softmax ? compile_stretch(softmax->in[0], "MatMul", &scores) : NULL;
    if (!product || !ig_is_float32(result) || !ig_is_float32(product->out[0])) return;
    if (!ig_count_roundings(&scores.program) && !ig_count_roundings(&weights.program)) return;
    if (weights.operand_count > 1 || scores.operand_count > 2) return;
    attention a = {.q = product->in[0], .keys = product->in[1], .v = root->in[1]};
    a.mask = scores.operand_count == 2 ? scores.operands[1] : NULL;
    if (ig_axis(ig_attr_int(softmax, "axis"), rank) != rank - 1) return;
    if (!shapes_fit(p->graph->symbols, &a, rank)) return;
    if (a.mask && !mask_fits(p->graph->symbols, &a, a.mask)) return;
    int64_t heads = join_operands(p, &a);
    ig_node *fused = ig_patch_node(p, "ingot.RoundedAttention", IG_VALUES(a.q, a.keys, a.v));
    if (a.mask) ig_set_input(fused, 3, a.mask);
    ig_set_int(fused, "heads", heads);
    if (!ig_set_attention_programs(fused,
                                   &(ig_attention_programs){scores.program, weights.program}))
        return;
    ig_value *joined = ig_patch_infer(p, fused);
    if (ig_has_tactic(p, fused)) ig_patch_replace(p, result, split_heads(p, joined, result));
}

const ig_rule ig_attention_rules[] = {
    {"window-mask", "Reshape", unsplit_windows},
    {"attention", "MatMul", recognise_attention},
    {"rounded-attention", "MatMul", recognise_rounded_attention},
    {"attention-scale", "ingot.Attention", absorb_scale},
    {0},
};
