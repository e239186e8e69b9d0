/* The CPU's ConvPair and ScaledConv against the reference kernels. */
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
        cmocka_unit_test(scaled_conv),
        cmocka_unit_test(scaled_conv_lets_nan_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
