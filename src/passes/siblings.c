/* One product in place of those that share their input. */
#include "ops/fused/fused.h"
#include "passes/rules.h"

enum { A, B, BIAS };

typedef IG_LIST(ig_node *) products;

/* The CPU saves only a meeting of its threads, which a larger product does not notice, and joining
 * weights takes time and memory at each build. */
enum { MOST_HOST_WEIGHTS = 1 << 20 };

/* On the CPU, the parts are views only for readers that accept a row stride. */
static bool pays_on_host(const ig_node *product) {
    const char *readers = "ingot.Attention RotaryEmbedding com.microsoft.RotaryEmbedding "
                          "com.microsoft.GroupQueryAttention";
    for (const ig_use *use = product->out[0]->uses; use; use = use->next)
        if (!ig_is_any(use->node, readers)) return false;
    return ig_count(product->in[B]->fact.constant) <= MOST_HOST_WEIGHTS;
}

/* Weights that other layers share would be copied for each. */
static bool can_merge(const ig_patch *p, const ig_node *node) {
    if (!ig_is_fused_op(node, "MatMul") || ig_find_attr(node, "program")) return false;
    const ig_value *b = node->in[B], *bias = ig_input(node, BIAS);
    if (!b->fact.constant || b->use_count > 1 || ig_rank_of(b) != 2) return false;
    if (bias && (!bias->fact.constant || ig_rank_of(bias) != 1)) return false;
    if (!node->out[0]->use_count || !ig_has_rank(node->out[0])) return false;
    return ig_count(b->fact.constant) && (p->options->for_device || pays_on_host(node));
}

static int column_axis(const ig_node *product) {
    return ig_attr_int(product, "transB") ? 0 : 1;
}

static bool share_a_precision(const ig_patch *p, const ig_node *a, const ig_node *b) {
    ig_leeway of_a = ig_leeway_of(p->options->policy, a),
              of_b = ig_leeway_of(p->options->policy, b);
    return a->in[B]->fact.type.dtype == b->in[B]->fact.type.dtype && of_a.types == of_b.types &&
           of_a.demanded == of_b.demanded;
}

static bool is_sibling(const ig_patch *p, const ig_node *node, const ig_node *first) {
    if (!node || node->order <= first->order || !can_merge(p, node)) return false;
    int axis = column_axis(first);
    return column_axis(node) == axis && share_a_precision(p, node, first) &&
           ig_dim_same(ig_dim_at(node->in[B], !axis), ig_dim_at(first->in[B], !axis));
}

static int64_t width_of(const ig_node *product) {
    return ig_dim_at(product->in[B], column_axis(product)).value;
}

/* One input of each product, side by side along `axis`; zeros for one that lacks it. */
static ig_value *join(ig_patch *p, const products *all, int input, ig_tensor shape, int axis) {
    shape.dim[axis] = 0;
    for (size_t i = 0; i < all->count; i++) shape.dim[axis] += width_of(all->items[i]);
    ig_tensor *joined = ig_new_tensor(p->graph->arena, shape.dtype, shape.rank, shape.dim);
    int64_t rows = ig_count_between(joined, 0, axis), stride = ig_count_from(joined, axis), at = 0;
    for (size_t i = 0; i < all->count; i++) {
        const ig_value *part = ig_input(all->items[i], input);
        int64_t run = width_of(all->items[i]) * ig_count_from(joined, axis + 1);
        for (int64_t row = 0; part && row < rows; row++)
            ig_copy_elements(joined, row * stride + at, part->fact.constant, row * run, run);
        at += run;
    }
    return ig_add_constant(p->graph, NULL, joined);
}

static ig_value *multiply_once(ig_patch *p, const products *all) {
    const ig_node *first = all->items[0];
    const ig_tensor *weights = first->in[B]->fact.constant;
    ig_node *merged = ig_patch_copy(p, first);
    ig_set_input(merged, B, join(p, all, B, *weights, column_axis(first)));
    ig_tensor vector = {.rank = 1};
    for (size_t i = 0; i < all->count; i++) {
        ig_merge_origins(merged, all->items[i]);
        const ig_value *bias = ig_input(all->items[i], BIAS);
        if (bias) vector.dtype = bias->fact.type.dtype;
    }
    if (vector.dtype) ig_set_input(merged, BIAS, join(p, all, BIAS, vector, 0));
    return ig_patch_infer(p, merged);
}

static void merge_products(ig_patch *p, ig_node *first) {
    if (!can_merge(p, first)) return;
    ig_arena *arena = p->graph->arena;
    products all = {0};
    IG_PUSH(arena, all, first);
    for (const ig_use *use = first->in[A]->uses; use; use = use->next)
        if (use->index == A && is_sibling(p, use->node, first)) IG_PUSH(arena, all, use->node);
    if (all.count == 1) return;
    int64_t *widths = IG_NEW(arena, int64_t, all.count);
    for (size_t i = 0; i < all.count; i++) widths[i] = width_of(all.items[i]);
    const ig_node *split = ig_patch_split(p, multiply_once(p, &all), -1, widths, (int)all.count);
    for (size_t i = 0; i < all.count; i++) ig_patch_replace(p, all.items[i]->out[0], split->out[i]);
}

const ig_rule ig_sibling_rules[] = {
    {"sibling-products", "ingot.MatMul", merge_products},
    {0},
};
