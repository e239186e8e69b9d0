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
    ig_patch_swap(p, conv, pool);
}

const ig_rule ig_downsampling_rules[] = {
    {"pool-first", "ingot.AveragePool", pool_first},
    {0},
};
