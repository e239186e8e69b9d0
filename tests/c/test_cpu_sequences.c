/* The tactics for recurrent layers. */
#include "support/tactics.h"

typedef struct recurrent_shape {
    bool lstm, batch_first;
    int64_t ways, steps, batch, hidden;
} recurrent_shape;

/* With X, W and R. */
static test_layer *recurrent_layer(recurrent_shape s) {
    test_layer *layer = new_layer(ig_onnx_op(s.lstm ? "LSTM" : "GRU"));
    int64_t features = random_between(1, 20), rows = s.hidden * (s.lstm ? 4 : 3);
    layer_input(
        layer, IG_FLOAT32,
        LAYER_DIMS(s.batch_first ? s.batch : s.steps, s.batch_first ? s.steps : s.batch, features));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(s.ways, rows, features));
    fill_random(layer_constant(layer, IG_FLOAT32, LAYER_DIMS(s.ways, rows, s.hidden)), -0.2, 0.2);
    const char *one_way = random_between(0, 1) ? "forward" : "reverse";
    ig_set_string(layer->node, "direction", s.ways == 2 ? "bidirectional" : one_way);
    ig_set_int(layer->node, "layout", s.batch_first);
    layer_set_outputs(layer, s.lstm ? 3 : 2);
    return layer;
}

/* Adds an input with random data, or leaves it out. */
static void maybe_add(test_layer *layer,
                      ig_tensor *(*add)(test_layer *, ig_dtype, int, const int64_t *), int rank,
                      const int64_t *dims) {
    if (random_between(0, 2)) {
        add(layer, IG_FLOAT32, rank, dims);
    } else {
        layer_skip_input(layer);
    }
}

static void runs_recurrent_layers(void **state) {
    (void)state;
    for (int round = 0; round < 48; round++) {
        recurrent_shape s = {round % 3 == 0,       random_between(0, 1),
                             random_between(1, 2), round % 16 ? random_between(1, 18) : 0,
                             random_between(1, 9), random_between(1, round % 4 ? 35 : 90)};
        test_layer *layer = recurrent_layer(s);
        maybe_add(layer, layer_constant, LAYER_DIMS(s.ways, s.hidden * (s.lstm ? 8 : 6)));
        if (random_between(0, 1)) {
            fill_random(layer_input(layer, IG_INT32, 1, &s.batch), 0, (double)s.steps);
        } else {
            layer_skip_input(layer);
        }
        int64_t dims[] = {s.batch_first ? s.batch : s.ways, s.batch_first ? s.ways : s.batch,
                          s.hidden};
        for (int i = 0; i < 1 + s.lstm; i++) maybe_add(layer, layer_input, 3, dims);
        if (!s.lstm) ig_set_int(layer->node, "linear_before_reset", round % 3 == 1);
        check_tactics(layer);
    }
    assert_all_tactics_checked(ig_onnx_op("LSTM"));
    assert_all_tactics_checked(ig_onnx_op("GRU"));
}

static const recurrent_shape small_lstm = {
    .lstm = true, .ways = 1, .steps = 4, .batch = 2, .hidden = 5};

static void a_length_beyond_the_input_is_refused(void **state) {
    (void)state;
    test_layer *layer = recurrent_layer(small_lstm);
    layer_skip_input(layer);
    fill_random(layer_input(layer, IG_INT32, 1, &small_lstm.batch), 5, 5);
    check_tactics_fail(layer, "sequence_lens holds 5, expected 0 to 4");
}

static void unusual_cells_are_left_to_the_reference(void **state) {
    (void)state;
    test_layer *layer = recurrent_layer(small_lstm);
    ig_set_float(layer->node, "clip", 1);
    check_no_tactic_fits(layer);

    static const ig_string names[] = {{"Sigmoid", 7}, {"Tanh", 4}, {"Relu", 4}};
    layer = recurrent_layer(small_lstm);
    ig_set_attr(layer->node,
                (ig_attr){.name = "activations", .kind = IG_ATTR_STRINGS, .strings = {names, 3}});
    check_no_tactic_fits(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_recurrent_layers),
        cmocka_unit_test(a_length_beyond_the_input_is_refused),
        cmocka_unit_test(unusual_cells_are_left_to_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
