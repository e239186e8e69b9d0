/* The ranged reference kernels compute the elements that they are asked for, and no others. */
#include "graph/interpret.h"
#include "support/tactics.h"

enum { TRIALS = 200 };

static void check_ranges(test_layer *layer) {
    const ig_node *node = layer->node;
    const ig_tensor *whole;
    assert_ok(ig_interpret_node(&layer->arena, node, layer->inputs, &whole));
    ig_tensor *part = ig_new_tensor(&layer->arena, whole->dtype, whole->rank, whole->dim);
    int64_t count = ig_count(whole);
    for (int trial = 0; trial < TRIALS; trial++) {
        ig_call call = {.node = node,
                        .in = layer->inputs,
                        .out = &part,
                        .in_count = node->in_count,
                        .out_count = 1,
                        .first = random_between(0, count),
                        .scratch = &layer->arena};
        call.end = ig_min(count, call.first + random_between(0, trial % 2 ? 8 : count));
        ig_zero_tensor(part);
        assert_ok(node->op->reference(&call));
        for (int64_t i = 0; i < count; i++) {
            bool asked = i >= call.first && i < call.end;
            assert_int_equal(ig_get_bits(part, i), asked ? ig_get_bits(whole, i) : 0);
        }
    }
    free_layer(layer);
}

/* Multiplies the result by an extra vector of `length` elements. */
static void add_epilogue(test_layer *layer, int64_t length) {
    ig_program program = {
        3, {{.op = IG_P_INPUT}, {.op = IG_P_INPUT, .a = 1}, {.op = IG_P_MUL, .b = 1}}};
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(length));
    ig_set_program(layer->node, &program);
}

/* Four channels in and out, in two groups, so that one set of shapes serves every form. */
static test_layer *convolution(const ig_op *op) {
    test_layer *layer = new_layer(op);
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(2, 4, 5, 4));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(4, 2, 2, 3));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(4));
    ig_set_int(layer->node, "group", 2);
    ig_set_ints(layer->node, "strides", (int64_t[]){2, 1}, 2);
    ig_set_ints(layer->node, "pads", (int64_t[]){1, 0, 0, 1}, 4);
    return layer;
}

static void convolutions(void **state) {
    (void)state;
    const char *const names[] = {"Conv", "ConvTranspose"};
    for (size_t i = 0; i < IG_COUNT_OF(names); i++) {
        check_ranges(convolution(ig_onnx_op(names[i])));
        test_layer *fused = convolution(ig_fused_op(names[i]));
        add_epilogue(fused, 4);
        check_ranges(fused);
    }
}

static void products(void **state) {
    (void)state;
    test_layer *layer = new_layer(ig_onnx_op("MatMul"));
    layer_input(layer, IG_INT32, LAYER_DIMS(2, 1, 3, 4));
    layer_input(layer, IG_INT32, LAYER_DIMS(3, 4, 5));
    check_ranges(layer);

    layer = new_layer(ig_fused_op("MatMul"));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(2, 40, 4));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(5, 4));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(5));
    ig_set_int(layer->node, "transB", 1);
    add_epilogue(layer, 5);
    check_ranges(layer);

    layer = new_layer(ig_find_op(IG_MICROSOFT_DOMAIN, "MatMulNBits"));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(2, 3, 32));
    layer_constant(layer, IG_UINT8, LAYER_DIMS(5, 2, 8));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(5, 2));
    ig_set_int(layer->node, "K", 32);
    ig_set_int(layer->node, "N", 5);
    ig_set_int(layer->node, "block_size", 16);
    check_ranges(layer);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(convolutions), cmocka_unit_test(products)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
