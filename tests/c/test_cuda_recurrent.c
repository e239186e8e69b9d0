/* The GPU's RNN, GRU and LSTM, against the reference. */
#include <string.h>

#include "support/gpu.h"

typedef struct network {
    const char *op, *direction;
    ig_dtype dtype;
    int64_t steps, batch, features, hidden;
    bool batch_first;
    bool is_bare;           /* it has no optional input, and one output */
    const int32_t *lengths; /* or NULL */
} network;

static test_layer *network_layer(network n) {
    bool is_lstm = !strcmp(n.op, "LSTM");
    int64_t ways = strcmp(n.direction, "bidirectional") ? 1 : 2;
    int64_t rows = n.hidden * (is_lstm ? 4 : strcmp(n.op, "GRU") ? 1 : 3);
    int64_t x[] = {n.batch_first ? n.batch : n.steps, n.batch_first ? n.steps : n.batch,
                   n.features};
    int64_t h[] = {n.batch_first ? n.batch : ways, n.batch_first ? ways : n.batch, n.hidden};
    test_layer *layer = new_layer(ig_onnx_op(n.op));
    ig_set_string(layer->node, "direction", n.direction);
    ig_set_int(layer->node, "layout", n.batch_first);
    layer_input(layer, n.dtype, 3, x);
    fill_random(layer_constant(layer, n.dtype, LAYER_DIMS(ways, rows, n.features)), -0.3, 0.3);
    fill_random(layer_constant(layer, n.dtype, LAYER_DIMS(ways, rows, n.hidden)), -0.3, 0.3);
    if (n.is_bare) return layer;
    layer_constant(layer, n.dtype, LAYER_DIMS(ways, 2 * rows));
    if (n.lengths) {
        ig_tensor *lengths = layer_input(layer, IG_INT32, LAYER_DIMS(n.batch));
        memcpy(lengths->data, n.lengths, (size_t)n.batch * sizeof *n.lengths);
    } else {
        layer_skip_input(layer);
    }
    layer_input(layer, n.dtype, 3, h);
    if (is_lstm) layer_input(layer, n.dtype, 3, h);
    layer_set_outputs(layer, is_lstm ? 3 : 2);
    return layer;
}

static const int32_t ragged[] = {4, 0, 1, 3, 4, 2, 5, 5, 1};

static void check_forms(const char *op, ig_dtype dtype, const char *flag) {
    const network forms[] = {
        {op, "forward", dtype, 3, 2, 37, 5, .is_bare = true},
        {op, "reverse", dtype, 4, 6, 3, 12, .lengths = ragged},
        {op, "bidirectional", dtype, 5, 9, 4, 7, .batch_first = true, .lengths = ragged},
        {op, "bidirectional", dtype, 2, 2, 0, 36, .batch_first = false},
        {op, "forward", dtype, 0, 2, 3, 4, .batch_first = false},
    };
    for (size_t i = 0; i < IG_COUNT_OF(forms); i++) {
        test_layer *layer = network_layer(forms[i]);
        if (flag) ig_set_int(layer->node, flag, 1);
        check_gpu_tactics(layer);
    }
    assert_all_gpu_tactics_checked(ig_onnx_op(op));
}

static void each_cell_takes_directions_layouts_and_lengths(void **state) {
    (void)state;
    check_forms("LSTM", IG_FLOAT32, NULL);
    check_forms("GRU", IG_FLOAT32, NULL);
    check_forms("GRU", IG_FLOAT16, "linear_before_reset");
    check_forms("RNN", IG_FLOAT32, NULL);
}

static void one_sequence_may_have_more_units_than_a_block(void **state) {
    (void)state;
    check_gpu_tactics(
        network_layer((network){"LSTM", "forward", IG_FLOAT16, 2, 1, 8, 132, .is_bare = false}));
}

static void an_lstm_takes_peepholes_a_clip_and_coupled_gates(void **state) {
    (void)state;
    for (int coupled = 0; coupled < 2; coupled++) {
        test_layer *layer = network_layer(
            (network){"LSTM", "bidirectional", IG_FLOAT32, 3, 2, 4, 6, .is_bare = false});
        layer_constant(layer, IG_FLOAT32, LAYER_DIMS(2, 18));
        ig_set_float(layer->node, "clip", 0.7F);
        ig_set_int(layer->node, "input_forget", coupled);
        ig_set_output(layer->node, 0, NULL);
        check_gpu_tactics(layer);
    }
}

static void a_length_past_the_last_step_is_reported(void **state) {
    (void)state;
    network n = {"LSTM", "forward", IG_FLOAT32, 3, 2, 4, 6, .lengths = ragged};
    check_gpu_tactics_fail(network_layer(n), "value 4 is out of range");
}

static void other_activations_stay_on_the_host(void **state) {
    (void)state;
    static const ig_string relu = {.data = "Relu", .size = 4};
    test_layer *layer =
        network_layer((network){"RNN", "forward", IG_FLOAT32, 3, 2, 4, 6, .is_bare = true});
    ig_set_attr(layer->node,
                (ig_attr){.name = "activations", .kind = IG_ATTR_STRINGS, .strings = {&relu, 1}});
    check_no_gpu_tactic_fits(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cell_takes_directions_layouts_and_lengths),
        cmocka_unit_test(one_sequence_may_have_more_units_than_a_block),
        cmocka_unit_test(an_lstm_takes_peepholes_a_clip_and_coupled_gates),
        cmocka_unit_test(a_length_past_the_last_step_is_reported),
        cmocka_unit_test(other_activations_stay_on_the_host),
    };
    return RUN_GPU_TESTS(tests, 0);
}
