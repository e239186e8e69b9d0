/* The CPU's ConvPair, SeparableConv and ScaledConv against the reference kernels. */
#include <math.h>

#include "ops/fused/conv_pair.h"
#include "support/tactics.h"

static const ig_program activations[] = {
    {0},
    {2, {{.op = IG_P_INPUT}, {.op = IG_P_CLIP, .alpha = -0.5F, .beta = 6}}},
    /* These two are not 0 at 0, which would show if they reached the padding. */
    {2, {{.op = IG_P_INPUT}, {.op = IG_P_SIGMOID}}},
    {4,
     {{.op = IG_P_INPUT},
      {.op = IG_P_HARD_SWISH, .alpha = 0.2F, .beta = 0.5F},
      {.op = IG_P_CONST, .alpha = 0.25F},
      {.op = IG_P_ADD, .a = 1, .b = 2}}},
};

typedef struct stage {
    int64_t kernel, stride, most_pad;
} stage;

static void add_stage(test_layer *layer, int index, stage s, int64_t filters, int64_t channels) {
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(filters, channels, s.kernel, s.kernel));
    if (random_between(0, 2))
        layer_constant(layer, IG_FLOAT32, LAYER_DIMS(filters));
    else
        layer_skip_input(layer);
    ig_node *conv =
        ig_add_node(ig_new_graph(&layer->arena, NULL), NULL, ig_fused_op("Conv"), NULL, 0, 1);
    int64_t pads[4];
    for (int i = 0; i < 4; i++) pads[i] = random_between(s.kernel / 2, s.most_pad);
    ig_set_ints(conv, "pads", pads, 4);
    ig_set_ints(conv, "strides", (int64_t[]){random_between(1, s.stride), s.stride}, 2);
    ig_set_int(conv, "group", index ? filters : 1);
    const ig_program *program = &activations[random_between(0, IG_COUNT_OF(activations) - 1)];
    if (program->count) ig_set_program(conv, program);
    ig_set_stage(layer->node, index, conv);
}

static test_layer *new_pair(const int64_t *image, stage first, int64_t filters, stage second) {
    test_layer *layer = new_layer(ig_fused_op("ConvPair"));
    layer_input(layer, IG_FLOAT32, 4, image);
    add_stage(layer, 0, first, filters, image[3]);
    add_stage(layer, 1, second, filters, 1);
    layer_set_outputs(layer, (int)random_between(1, 2));
    return layer;
}

static const stage pointwise = {1, 1, 0}, usual = {3, 1, 1};

static void pair_every_window(void **state) {
    (void)state;
    static const stage windows[] = {{3, 1, 4}, {3, 2, 4}, {5, 1, 2}, {5, 2, 6}, {7, 1, 3}};
    for (int i = 0; i < 50; i++) {
        int64_t image[] = {random_between(1, 2), random_between(1, 12), random_between(1, 17),
                           random_between(1, 13)};
        check_tactics(new_pair(image, pointwise, random_between(1, 40), windows[i % 5]));
    }
}

static void pair_in_bands_through_a_ring(void **state) {
    (void)state;
    check_tactics(new_pair((int64_t[]){1, 101, 11, 3}, pointwise, 20, usual));
    check_tactics(new_pair((int64_t[]){1, 9, 120, 3}, pointwise, 9, usual));
    check_tactics(new_pair((int64_t[]){2, 55, 31, 2}, pointwise, 17, (stage){3, 2, 1}));
    check_tactics(new_pair((int64_t[]){1, 30, 45, 2}, pointwise, 8, (stage){5, 2, 2}));
    check_tactics(new_pair((int64_t[]){1, 7, 7, 192}, pointwise, 70, usual));
}

static void pair_from_a_first_layer(void **state) {
    (void)state;
    for (int i = 0; i < 12; i++) {
        int64_t image[] = {random_between(1, 2), random_between(1, 30), random_between(1, 30),
                           random_between(1, 4)};
        stage first = {1 + i % 3 * 2, 1 + i % 2, 3};
        check_tactics(new_pair(image, first, random_between(8, 36), usual));
    }
    assert_all_tactics_checked(ig_fused_op("ConvPair"));
}

static void pair_refuses_other_layers(void **state) {
    (void)state;
    check_no_tactic_fits(new_pair((int64_t[]){1, 9, 9, 4}, pointwise, 16, (stage){7, 2, 3}));
    check_no_tactic_fits(new_pair((int64_t[]){1, 9, 9, 4}, pointwise, 16, (stage){4, 1, 2}));
    check_no_tactic_fits(new_pair((int64_t[]){1, 9, 9, 8}, usual, 16, usual));
}

/* ---- SeparableConv ---- */

static test_layer *new_projection(int rank, const int64_t *image, int64_t channels,
                                  int64_t filters) {
    test_layer *layer = new_layer(ig_fused_op("SeparableConv"));
    layer_input(layer, IG_FLOAT32, rank, image);
    layer_constant(layer, IG_FLOAT32, rank, (int64_t[]){filters, channels, 1, 1, 1});
    if (random_between(0, 2))
        layer_constant(layer, IG_FLOAT32, LAYER_DIMS(filters));
    else
        layer_skip_input(layer);
    return layer;
}

static test_layer *new_block(const int64_t *image, stage first, int64_t channels, stage second,
                             int64_t filters) {
    test_layer *layer = new_projection(4, image, channels, filters);
    add_stage(layer, 0, first, channels, image[3]);
    add_stage(layer, 1, second, channels, 1);
    return layer;
}

/* Up to its depthwise weights, which are `kernel` long on each spatial axis. */
static test_layer *new_separable(int rank, const int64_t *image, int64_t kernel, int64_t filters) {
    int64_t channels = image[rank - 1];
    test_layer *layer = new_projection(rank, image, channels, filters);
    layer_skip_input(layer);
    layer_skip_input(layer);
    layer_constant(layer, IG_FLOAT32, rank, (int64_t[]){channels, 1, kernel, kernel, kernel});
    ig_set_int(layer->node, "second_group", channels);
    return layer;
}

/* Large enough for three threads to take bands of several strips, some across two images. */
static void block_in_strips(void **state) {
    (void)state;
    static const stage windows[] = {{3, 1, 4}, {3, 2, 4}, {5, 1, 2}, {5, 2, 6}, {7, 1, 3}};
    for (int i = 0; i < 10; i++) {
        int64_t image[] = {1 + i % 2, random_between(70, 110), random_between(20, 34), 2};
        check_tactics(new_block(image, pointwise, random_between(17, 40), windows[i % 5], 9));
    }
    check_tactics(new_block((int64_t[]){1, 24, 130, 2}, pointwise, 70, usual, 8));
    check_tactics(new_block((int64_t[]){29, 5, 6, 3}, pointwise, 50, usual, 24));
    check_tactics(new_block((int64_t[]){1, 99, 61, 3}, (stage){3, 2, 1}, 32, usual, 16));
    check_tactics(new_block((int64_t[]){1, 37, 14, 4}, pointwise, 68, usual, 70));
}

/* Three threads run these layer by layer, and one thread in strips. */
static void block_of_few_lines(void **state) {
    (void)state;
    for (int i = 0; i < 12; i++) {
        int64_t image[] = {random_between(1, 2), random_between(1, 4), random_between(1, 17),
                           random_between(1, 13)};
        check_tactics(new_block(image, pointwise, random_between(1, 90), usual, 40));
    }
    check_tactics(new_block((int64_t[]){1, 7, 7, 24}, pointwise, 340, usual, 80));
}

static void depthwise_then_projection(void **state) {
    (void)state;
    static const stage windows[] = {{3, 1, 4}, {3, 2, 1}, {5, 1, 2}, {4, 3, 2}, {7, 2, 3}};
    for (int i = 0; i < 20; i++) {
        int64_t image[] = {random_between(1, 3), random_between(2, 40), random_between(2, 40),
                           random_between(1, 40)};
        test_layer *layer = new_projection(4, image, image[3], random_between(1, 40));
        layer_skip_input(layer);
        layer_skip_input(layer);
        add_stage(layer, 1, windows[i % 5], image[3], 1);
        check_tactics(layer);
    }
    check_tactics(new_separable(LAYER_DIMS(2, 7, 150, 68), 3, 64));
    check_tactics(new_separable(LAYER_DIMS(1, 6, 6, 340), 3, 270));
    check_tactics(new_separable(LAYER_DIMS(2, 9, 9, 9, 12), 3, 20));
    for (int64_t dilation = 1; dilation <= 4; dilation += 3) {
        test_layer *layer = new_separable(LAYER_DIMS(2, 1001, 44), 5, 17);
        ig_set_ints(layer->node, "second_dilations", &dilation, 1);
        check_tactics(layer);
    }
}

static void projection_has_an_epilogue(void **state) {
    (void)state;
    test_layer *layer = new_separable(LAYER_DIMS(2, 42, 22, 64), 3, 72);
    layer_skip_input(layer);
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(2, 40, 20, 72));
    ig_set_program(layer->node, &(ig_program){4,
                                              {{.op = IG_P_INPUT},
                                               {.op = IG_P_SIGMOID},
                                               {.op = IG_P_INPUT, .a = 1},
                                               {.op = IG_P_ADD, .a = 1, .b = 2}}});
    check_tactics(layer);
    assert_all_tactics_checked(ig_fused_op("SeparableConv"));
}

static void projection_refuses_other_layers(void **state) {
    (void)state;
    check_no_tactic_fits(new_block((int64_t[]){1, 9, 9, 8}, usual, 16, usual, 8));
    test_layer *layer = new_projection(LAYER_DIMS(1, 9, 9, 8), 16, 8);
    layer_skip_input(layer);
    layer_skip_input(layer);
    add_stage(layer, 1, usual, 16, 1);
    ig_set_int(layer->node, "second_group", 8);
    check_no_tactic_fits(layer);
}

/* ---- ScaledConv ---- */

static test_layer *new_scaled(int64_t images, int64_t side, int64_t channels, int64_t filters) {
    test_layer *layer = new_layer(ig_fused_op("ScaledConv"));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(images, side, side, channels));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(filters, channels, 1, 1));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(filters));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(random_between(0, 1) ? images : 1, 1, 1, channels));
    if (random_between(0, 1))
        layer_input(layer, IG_FLOAT32,
                    LAYER_DIMS(random_between(0, 1) ? images : 1, 1, 1, channels));
    else
        layer_skip_input(layer);
    ig_set_int(layer->node, "relu", random_between(0, 1));
    if (random_between(0, 1)) return layer;
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(images, side, side, filters));
    ig_set_program(
        layer->node,
        &(ig_program){3,
                      {{.op = IG_P_INPUT}, {.op = IG_P_INPUT, .a = 1}, {.op = IG_P_ADD, .b = 1}}});
    return layer;
}

static void scaled_conv(void **state) {
    (void)state;
    for (int i = 0; i < 24; i++)
        check_tactics(new_scaled(random_between(1, 3), random_between(1, 7), random_between(1, 50),
                                 random_between(1, 40)));
    check_tactics(new_scaled(3, 9, 68, 80));
    check_tactics(new_scaled(2, 4, 340, 270));
    assert_all_tactics_checked(ig_fused_op("ScaledConv"));
}

static void scaled_conv_lets_nan_through(void **state) {
    (void)state;
    test_layer *layer = new_scaled(1, 3, 20, 9);
    ((float *)layer->inputs[0]->data)[43] = NAN;
    ig_set_int(layer->node, "relu", 1);
    check_tactics(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pair_every_window),
        cmocka_unit_test(pair_in_bands_through_a_ring),
        cmocka_unit_test(pair_from_a_first_layer),
        cmocka_unit_test(pair_refuses_other_layers),
        cmocka_unit_test(block_in_strips),
        cmocka_unit_test(block_of_few_lines),
        cmocka_unit_test(depthwise_then_projection),
        cmocka_unit_test(projection_has_an_epilogue),
        cmocka_unit_test(projection_refuses_other_layers),
        cmocka_unit_test(scaled_conv),
        cmocka_unit_test(scaled_conv_lets_nan_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
