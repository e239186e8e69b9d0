/* The CPU's rewrites that join a MaxPool or a Resize with its neighbour. */
#include "graph/program.h"
#include "ops/fused/conv_pool.h"
#include "ops/fused/fused.h"
#include "passes/rules.h"

/* In floats. */
enum {
    SMALLEST_IMAGE = 1 << 16, /* a smaller one is still in the L2 cache when its pool runs */
    SMALLEST_OVERLAPPED = 1 << 20,
    SHORTEST_LINE = 256 /* a program starts anew for each line of a Resize */
};

/* ---- A MaxPool as a Conv's second output ---- */

static const ig_node *find_pool(const ig_value *image) {
    for (const ig_use *use = image->uses; use; use = use->next)
        if (ig_is_fused_op(use->node, "MaxPool") && use->node->out[0]->use_count) return use->node;
    return NULL;
}

static bool overlaps(const ig_node *pool) {
    ig_ints kernel = ig_attr_ints(pool, "kernel_shape"), strides = ig_attr_ints(pool, "strides");
    return kernel.items[0] > (strides.count ? strides.items[0] : 1);
}

/* Windows that overlap span tasks, which costs threads more than a cached image does. */
static bool is_worth_joining(const ig_value *image, const ig_node *pool) {
    if (!ig_is_float32(image) || !ig_has_rank(image) || !ig_has_rank(pool->out[0])) return false;
    ig_dim floats = ig_type_count(ig_type_at(image));
    if (ig_dim_is_const(floats) && overlaps(pool)) return floats.value >= SMALLEST_OVERLAPPED;
    return ig_dim_estimate(floats) >= SMALLEST_IMAGE;
}

/* The shape rule refuses the layers that do not suit. */
static void pool_output(ig_patch *p, ig_node *conv) {
    const ig_node *pool = find_pool(conv->out[0]);
    if (!pool || ig_has_pool(conv) || !is_worth_joining(conv->out[0], pool)) return;
    ig_node *pooling = ig_patch_copy(p, conv);
    ig_set_pool(pooling, pool);
    ig_set_output(pooling, 1, ig_new_value(p->graph, NULL));
    ig_merge_origins(pooling, pool);
    ig_patch_replace(p, conv->out[0], ig_patch_infer(p, pooling));
    ig_patch_replace(p, pool->out[0], pooling->out[1]);
}

/* ---- A program as a Resize's epilogue ---- */

static bool has_long_lines(const ig_node *resize) {
    const ig_value *x = resize->in[0], *y = resize->out[0];
    int64_t floats = ig_dim_estimate(ig_dim_at(y, -1));
    if (ig_rank_of(y) > 1 && ig_dim_same(ig_dim_at(x, -1), ig_dim_at(y, -1)))
        floats = ig_saturating_mul(floats, ig_dim_estimate(ig_dim_at(y, -2)));
    return floats >= SHORTEST_LINE;
}

static bool is_all_float32(const ig_node *chain) {
    for (int i = 0; i < chain->in_count; i++)
        if (!ig_is_float32(chain->in[i]) || !ig_has_rank(chain->in[i])) return false;
    return ig_is_float32(chain->out[0]);
}

/* Whether the chain's result can be taken to have the shape of this operand. */
static bool assume_whole(const ig_patch *p, const ig_node *chain, const ig_value *operand) {
    if (ig_rank_of(operand) != ig_rank_of(chain->out[0]) || ig_is_stretched(operand, chain->out[0]))
        return false;
    for (int i = 0; i < chain->in_count; i++) {
        for (int axis = -ig_rank_of(chain->in[i]); axis < 0; axis++) {
            ig_dim own = ig_dim_at(operand, axis), other = ig_dim_at(chain->in[i], axis);
            if (ig_dim_is_const(own) || ig_dim_is(other, 1)) continue;
            if (!ig_assume_equal(p->graph->symbols, own, other)) return false;
        }
    }
    return true;
}

static void append_chain(ig_patch *p, const ig_node *resize, const ig_node *chain, int resized) {
    ig_node *fused = ig_patch_like(p, resize, "ingot.Resize", resize->in, resize->in_count);
    /* The resized operand trades places with the first. */
    for (int k = 1; k < chain->in_count; k++)
        ig_set_input(fused, IG_FIRST_RESIZE_EXTRA + k - 1, chain->in[k == resized ? 0 : k]);
    ig_program program;
    ig_get_program(chain, &program);
    for (ig_instruction *step = program.code; step < program.code + program.count; step++)
        if (step->op == IG_P_INPUT && (step->a == 0 || step->a == resized))
            step->a = resized - step->a;
    ig_set_program(fused, &program);
    ig_patch_replace(p, chain->out[0], ig_patch_infer(p, fused));
}

static void fuse_resize_epilogue(ig_patch *p, ig_node *chain) {
    if (!is_all_float32(chain)) return;
    for (int i = 0; i < chain->in_count; i++) {
        const ig_node *resize = ig_private_producer(chain->in[i], "Resize");
        if (!resize || !ig_has_rank(resize->in[0]) || !has_long_lines(resize)) continue;
        /* That has no tactic, and would take the program along to the reference kernel. */
        if (ig_attr_is(resize, "coordinate_transformation_mode", "tf_crop_and_resize")) continue;
        if (!assume_whole(p, chain, chain->in[i])) continue;
        append_chain(p, resize, chain, i);
        return;
    }
}

const ig_rule ig_resampling_rules[] = {
    {"pooled-output", "ingot.Conv", pool_output},
    {"resize-epilogue", "ingot.Elementwise", fuse_resize_epilogue},
    {0},
};
