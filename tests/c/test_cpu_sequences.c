/* The tactics for recurrent layers. */
#include "support/tactics.h"

enum { RNN = 1, GRU = 3, LSTM = 4 }; /* their gates */

typedef struct recurrent_shape {
    int gates;
    bool batch_first;
    int64_t ways, steps, batch, hidden;
} recurrent_shape;

/* With X, W and R. */
static test_layer *recurrent_layer(recurrent_shape s) {
    test_layer *layer = new_layer(ig_onnx_op(s.gates == LSTM  ? "LSTM"
                                             : s.gates == GRU ? "GRU"
                                                              : "RNN"));
    int64_t features = random_between(1, 20), rows = s.hidden * s.gates;
    layer_input(
        layer, IG_FLOAT32,
        LAYER_DIMS(s.batch_first ? s.batch : s.steps, s.batch_first ? s.steps : s.batch, features));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(s.ways, rows, features));
    fill_random(layer_constant(layer, IG_FLOAT32, LAYER_DIMS(s.ways, rows, s.hidden)), -0.2, 0.2);
    const char *one_way = random_between(0, 1) ? "forward" : "reverse";
    ig_set_string(layer->node, "direction", s.ways == 2 ? "bidirectional" : one_way);
    ig_set_int(layer->node, "layout", s.batch_first);
    layer_set_outputs(layer, s.gates == LSTM ? 3 : 2);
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

static void set_activations(test_layer *layer, const ig_string *names, size_t count) {
    ig_set_attr(
        layer->node,
        (ig_attr){.name = "activations", .kind = IG_ATTR_STRINGS, .strings = {names, count}});
}

static void runs_recurrent_layers(void **state) {
    (void)state;
    static const int kinds[] = {LSTM, GRU, GRU, RNN};
    static const ig_string rectifiers[] = {{"Relu", 4}, {"Relu", 4}};
    for (int round = 0; round < 64; round++) {
        recurrent_shape s = {.gates = kinds[round % 4],
                             .batch_first = random_between(0, 1),
                             .ways = random_between(1, 2),
                             .steps = round % 17 ? random_between(1, 18) : 0,
                             .batch = random_between(1, round % 5 ? 9 : 60),
                             .hidden = random_between(1, round % 5 == 1 ? 90 : 35)};
        test_layer *layer = recurrent_layer(s);
        maybe_add(layer, layer_constant, LAYER_DIMS(s.ways, s.hidden * 2 * s.gates));
        if (random_between(0, 1)) {
            fill_random(layer_input(layer, IG_INT32, 1, &s.batch), 0, (double)s.steps);
        } else {
            layer_skip_input(layer);
        }
        int64_t dims[] = {s.batch_first ? s.batch : s.ways, s.batch_first ? s.ways : s.batch,
                          s.hidden};
        for (int i = 0; i < 1 + (s.gates == LSTM); i++) maybe_add(layer, layer_input, 3, dims);
        if (s.gates == GRU) ig_set_int(layer->node, "linear_before_reset", round % 4 == 1);
        if (s.gates == RNN && round % 8 == 7) set_activations(layer, rectifiers, (size_t)s.ways);
        check_tactics(layer);
    }
    assert_all_tactics_checked(ig_onnx_op("LSTM"));
    assert_all_tactics_checked(ig_onnx_op("GRU"));
    assert_all_tactics_checked(ig_onnx_op("RNN"));
}

static const recurrent_shape small_lstm = {
    .gates = LSTM, .ways = 1, .steps = 4, .batch = 2, .hidden = 5};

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
    set_activations(layer, names, 3);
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
