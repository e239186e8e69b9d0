/* Moving an AveragePool ahead of the pointwise Conv that feeds it, which then has fewer pixels. */
#include "ops/fused/fused.h"
#include "passes/exact.h"
#include "passes/rules.h"

/* Both are linear, and without padding the pool's weights add up to 1, so they keep the bias. */
static void pool_first(ig_patch *p, ig_node *pool) {
    const ig_node *conv = ig_private_producer(pool->in[0], "ingot.Conv");
    if (!conv || !ig_is_plain_conv(conv) || !ig_is_pointwise_conv(conv) ||
        ig_find_attr(conv, "program"))
        return;
    if (!ig_attr_is(pool, "auto_pad", "NOTSET") || !ig_attr_is_all(pool, "pads", 0)) return;
    if (ig_attr_int(pool, "ceil_mode") || ig_attr_is_all(pool, "strides", 1)) return;
    if (ig_feeds_step_function(pool)) return;
    ig_node *early = ig_patch_copy(p, pool);
    ig_set_input(early, 0, conv->in[0]);
    ig_value *pooled = ig_patch_infer(p, early);
    ig_node *late = ig_patch_copy(p, conv);
    ig_set_input(late, 0, pooled);
    ig_patch_replace(p, pool->out[0], ig_patch_infer(p, late));
}

const ig_rule ig_downsampling_rules[] = {
    {"pool-first", "ingot.AveragePool", pool_first},
    {0},
};
