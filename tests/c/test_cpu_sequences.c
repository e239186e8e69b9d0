/* The tactics for attention and for recurrent layers. */
#include <math.h>

#include "ops/fused/quantized.h"
#include "support/tactics.h"

static test_layer *attention_layer(int64_t batch, int64_t heads, int64_t queries, int64_t keys) {
    test_layer *layer = new_layer(ig_fused_op("Attention"));
    int64_t size = random_between(1, 40), value_size = random_between(1, 70);
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, queries, heads * size));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, keys, heads * size));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, keys, heads * value_size));
    ig_set_int(layer->node, "heads", heads);
    ig_set_float(layer->node, "scale", random_between(0, 3) ? 0.7F : -0.7F);
    return layer;
}

static void attends_with_any_mask(void **state) {
    (void)state;
    for (int round = 0; round < 48; round++) {
        int64_t dims[] = {random_between(1, 2), random_between(1, 3),
                          random_between(1, round % 2 ? 5 : 110),
                          random_between(1, round % 4 ? 70 : 400)};
        test_layer *layer = attention_layer(dims[0], dims[1], dims[2], dims[3]);
        if (round % 3) {
            for (int i = 0; i < 4; i++)
                if (!random_between(0, 2)) dims[i] = 1;
            int dropped = (int)random_between(0, 2);
            fill_random(layer_input(layer, IG_FLOAT32, 4 - dropped, dims + dropped), -5, 5);
        }
        check_tactics(layer);
    }
}

/* The programs do not round, so that no result falls either way. */
static void attends_through_programs(void **state) {
    (void)state;
    static const ig_attention_programs programs = {
        {4, {{.op = IG_P_INPUT}, {IG_P_TANH, .a = 0}, {IG_P_INPUT, .a = 1}, {IG_P_ADD, 1, .b = 2}}},
        {2, {{.op = IG_P_INPUT}, {IG_P_SQRT, .a = 0}}}};
    for (int round = 0; round < 8; round++) {
        int64_t queries = random_between(1, round % 2 ? 3 : 70), keys = random_between(1, 300);
        test_layer *layer = attention_layer(2, 3, queries, keys);
        layer->node->op = ig_fused_op("RoundedAttention");
        ig_remove_attr(layer->node, "scale");
        if (round > 1) {
            layer_input(layer, round % 4 < 2 ? IG_BOOL : IG_FLOAT32,
                        LAYER_DIMS(2, 1, round % 3 ? queries : 1, keys));
            assert_true(ig_set_attention_programs(layer->node, &programs));
        }
        check_tactics(layer);
    }
}

static void attends_with_rows_that_are_not_finite(void **state) {
    (void)state;
    enum { KEYS = 13 };
    for (int round = 0; round < 4; round++) {
        int64_t queries = round % 2 ? 3 : 9;
        test_layer *layer = attention_layer(1, 2, queries, KEYS);
        ig_tensor *mask = layer_input(layer, IG_FLOAT32, LAYER_DIMS(queries, KEYS));
        for (int key = 0; key < KEYS + 4; key++) ig_put(mask, key, -INFINITY);
        ig_put(mask, 2 * KEYS + 1, round % 2 ? NAN : INFINITY);
        ig_set_int(layer->node, "zero_nan_rows", round / 2);
        check_tactics(layer);
    }
}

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
        cmocka_unit_test(attends_with_any_mask),
        cmocka_unit_test(attends_through_programs),
        cmocka_unit_test(attends_with_rows_that_are_not_finite),
        cmocka_unit_test(runs_recurrent_layers),
        cmocka_unit_test(a_length_beyond_the_input_is_refused),
        cmocka_unit_test(unusual_cells_are_left_to_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
