/* The MaxPool that is a Conv's second output. */
#include "ops/fused/conv_pool.h"

#include "ops/fused/layers.h"
#include "ops/registry.h"

enum { LARGEST_WINDOW = 3 }; /* beyond it, a pool is faster one axis at a time */

#define POOL_NAMES(prefix)                                                                         \
    {                                                                                              \
        prefix "auto_pad", prefix "ceil_mode", prefix "dilations", prefix "kernel_shape",          \
            prefix "pads", prefix "strides"                                                        \
    }

static const char *const plain_names[IG_POOL_ATTR_COUNT] = POOL_NAMES("");
static const char *const names[IG_POOL_ATTR_COUNT] = POOL_NAMES("pool_");

const ig_node *ig_pool_of(const ig_node *conv, ig_pool_room *room) {
    room->node = (ig_node){.op = ig_fused_op("MaxPool"), .name = conv->name};
    room->node.attrs.items = room->attrs;
    room->node.attrs.count =
        ig_rename_attrs(conv, names, plain_names, IG_POOL_ATTR_COUNT, room->attrs);
    return &room->node;
}

void ig_set_pool(ig_node *conv, const ig_node *pool) {
    ig_attr attrs[IG_POOL_ATTR_COUNT];
    size_t count = ig_rename_attrs(pool, plain_names, names, IG_POOL_ATTR_COUNT, attrs);
    for (size_t i = 0; i < count; i++) ig_set_attr(conv, attrs[i]);
}

static int64_t item_of(const ig_node *node, const char *name, size_t index, int64_t fallback) {
    ig_ints list = ig_attr_ints(node, name);
    return index < list.count ? list.items[index] : fallback;
}

/* With so little padding every window holds a pixel, and an empty image has no windows. */
static bool has_small_window(const ig_node *pool, size_t axis) {
    int64_t kernel = item_of(pool, "kernel_shape", axis, 1);
    int64_t padding = item_of(pool, "pads", axis, 0) + item_of(pool, "pads", axis + 2, 0);
    if (ig_attr_int(pool, "ceil_mode")) padding += item_of(pool, "strides", axis, 1) - 1;
    return kernel <= LARGEST_WINDOW && padding < kernel && item_of(pool, "dilations", axis, 1) == 1;
}

static ig_status check_layers(const ig_node *conv, const ig_node *pool) {
    for (size_t axis = 0; axis < 2; axis++) {
        if (ig_attr_int(conv, "group") != 1 || item_of(conv, "dilations", axis, 1) != 1)
            return IG_INVALID("has a pool, so expected one group and no dilation");
        if (!has_small_window(pool, axis))
            return IG_INVALID("expected a pool of at most %d taps a side, with less padding",
                              LARGEST_WINDOW);
    }
    return IG_OK;
}

ig_status ig_conv_pool_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(&s->out[0], "the pooled image", 4, 4));
    ig_pool_room room;
    ig_shape_call pool = *s;
    pool.node = ig_pool_of(s->node, &room);
    pool.in = (const ig_fact *[]){&s->out[0]};
    pool.out = &s->out[1];
    pool.in_count = pool.out_count = 1;
    IG_TRY(pool.node->op->shape(&pool));
    return check_layers(s->node, pool.node);
}

ig_status ig_conv_pool_reference(const ig_call *c) {
    ig_pool_room room;
    ig_call pool = *c;
    pool.node = ig_pool_of(c->node, &room);
    pool.in = (const ig_tensor *[]){c->out[0]};
    pool.out = &c->out[1];
    pool.in_count = pool.out_count = 1;
    return pool.node->op->reference(&pool);
}
