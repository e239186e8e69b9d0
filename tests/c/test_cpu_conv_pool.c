/* The CPU's Conv tactics with a MaxPool as their second output. */
#include <math.h>

#include "ops/fused/conv_pool.h"
#include "support/tactics.h"

typedef struct window {
    int64_t kernel, stride, pad_begin, pad_end;
    bool rounds_up;
} window;

static const window halving = {2, 2, 0, 0, true}, stem = {3, 2, 1, 1, false};
static const window same = {3, 1, 1, 1, false}, pointwise = {1, 1, 0, 0, false};

static void set_window(ig_node *node, window down, window across) {
    ig_set_ints(node, "kernel_shape", (int64_t[]){down.kernel, across.kernel}, 2);
    ig_set_ints(node, "strides", (int64_t[]){down.stride, across.stride}, 2);
    ig_set_ints(node, "pads",
                (int64_t[]){down.pad_begin, across.pad_begin, down.pad_end, across.pad_end}, 4);
}

static void add_pool(test_layer *layer, window down, window across) {
    ig_node *pool =
        ig_add_node(ig_new_graph(&layer->arena, NULL), NULL, ig_fused_op("MaxPool"), NULL, 0, 1);
    set_window(pool, down, across);
    ig_set_int(pool, "ceil_mode", down.rounds_up && across.rounds_up);
    ig_set_pool(layer->node, pool);
    layer_set_outputs(layer, 2);
}

/* The epilogue is not monotonic, so it would show if the pool came first. */
static test_layer *new_conv(const int64_t *image, window w, int64_t filters, bool constant) {
    static const ig_program magnitude = {2, {{.op = IG_P_INPUT}, {.op = IG_P_ABS}}};
    test_layer *layer = new_layer(ig_fused_op("Conv"));
    layer_input(layer, IG_FLOAT32, 4, image);
    (constant ? layer_constant : layer_input)(layer, IG_FLOAT32,
                                              LAYER_DIMS(filters, image[3], w.kernel, w.kernel));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(filters));
    set_window(layer->node, w, w);
    if (random_between(0, 1)) ig_set_program(layer->node, &magnitude);
    return layer;
}

static void check_pooled(const int64_t *image, window w, int64_t filters, window pool) {
    test_layer *layer = new_conv(image, w, filters, true);
    add_pool(layer, pool, pool);
    check_tactics(layer);
}

static window random_pool(void) {
    window w = {.kernel = random_between(1, 3), .stride = random_between(1, 4)};
    w.pad_begin = random_between(0, w.kernel - 1);
    w.pad_end = random_between(0, w.kernel - 1 - w.pad_begin);
    w.rounds_up = w.pad_begin + w.pad_end + w.stride <= w.kernel;
    return w;
}

static void pools_every_window(void **state) {
    (void)state;
    for (int round = 0; round < 30; round++) {
        int64_t image[] = {random_between(1, 3), random_between(3, 22), random_between(3, 22),
                           round % 3 ? 8 : 3};
        test_layer *layer = new_conv(image, same, random_between(2, 20), round % 5);
        add_pool(layer, random_pool(), random_pool());
        check_tactics(layer);
    }
}

static void pools_after_every_kind_of_tile(void **state) {
    (void)state;
    check_pooled((int64_t[]){1, 29, 37, 16}, (window){3, 2, 1, 1, false}, 16, stem);
    check_pooled((int64_t[]){1, 20, 23, 16}, (window){4, 1, 1, 1, false}, 16, halving);
    check_pooled((int64_t[]){1, 14, 15, 16}, (window){5, 1, 2, 2, false}, 17, stem);
    check_pooled((int64_t[]){2, 45, 51, 3}, (window){7, 2, 3, 3, false}, 16, stem);
    check_pooled((int64_t[]){1, 45, 51, 3}, (window){6, 2, 2, 2, false}, 16, halving);
}

static void pools_blocks_of_filters(void **state) {
    (void)state;
    check_pooled((int64_t[]){1, 21, 26, 16}, same, 83, stem);
    check_pooled((int64_t[]){1, 19, 23, 8}, pointwise, 530, same);
    check_pooled((int64_t[]){1, 15, 15, 128}, pointwise, 130, stem);
}

static void pools_fewer_pixels_than_a_window(void **state) {
    (void)state;
    check_pooled((int64_t[]){2, 1, 1, 16}, same, 16, stem);
    check_pooled((int64_t[]){1, 5, 1, 16}, same, 16, (window){2, 2, 0, 0, false});
}

static void a_nan_comes_through(void **state) {
    (void)state;
    test_layer *layer = new_conv((int64_t[]){1, 6, 6, 2}, pointwise, 9, true);
    ig_put((ig_tensor *)layer->inputs[0], 30, NAN);
    add_pool(layer, stem, stem);
    check_tactics(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pools_every_window),
        cmocka_unit_test(pools_after_every_kind_of_tile),
        cmocka_unit_test(pools_blocks_of_filters),
        cmocka_unit_test(pools_fewer_pixels_than_a_window),
        cmocka_unit_test(a_nan_comes_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
