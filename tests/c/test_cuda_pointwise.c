/* The GPU's generated kernels for elementwise operators, against the reference kernels. */
#include <math.h>
#include <string.h>

#include "support/gpu.h"

enum { COUNT = 64 };

static const double edge_reals[] = {0,    -0.0, 1,   -1,       0.5,       2.5,
                                    -2.5, 30,   -30, INFINITY, -INFINITY, NAN};
static const int64_t edge_integers[] = {1,
                                        -2,
                                        3,
                                        7,
                                        8,
                                        31,
                                        32,
                                        64,
                                        INT8_MAX,
                                        INT8_MIN + 1,
                                        INT32_MAX,
                                        INT32_MIN + 1,
                                        INT64_MAX - 2,
                                        (1LL << 53) + 1};

/* Each operand has the awkward numbers of its type, in an order of its own. None is an integer 0.
 */
static ig_tensor *add_operand(test_layer *layer, ig_dtype dtype) {
    ig_tensor *x = layer_input(layer, dtype, LAYER_DIMS(COUNT));
    if (dtype == IG_BOOL) return x;
    int64_t turn = layer->node->in_count;
    if (ig_is_float(dtype)) fill_random(x, -3, 3);
    for (int64_t i = 0; i < COUNT; i++) {
        size_t pick = (size_t)(i + (turn - 1) * (i / 5));
        if (!ig_is_float(dtype))
            ig_put_int(x, i, edge_integers[pick % IG_COUNT_OF(edge_integers)]);
        else if (i < COUNT / 2)
            ig_put(x, i, edge_reals[pick % IG_COUNT_OF(edge_reals)]);
    }
    return x;
}

static test_layer *layer_of(const char *op, ig_dtype dtype, int operands) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    layer->per_element = true;
    for (int i = 0; i < operands; i++) add_operand(layer, dtype);
    return layer;
}

static void check_each(const char *names, ig_dtype dtype, int operands) {
    while (*names) {
        char op[32] = {0};
        size_t length = strcspn(names, " ");
        memcpy(op, names, length);
        check_gpu_tactics(layer_of(op, dtype, operands));
        names += length + (names[length] == ' ');
    }
}

static void real_functions(void **state) {
    (void)state;
    check_each("Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Log "
               "Log1p Neg Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh IsNaN",
               IG_FLOAT32, 1);
    test_layer *layer = layer_of("IsInf", IG_FLOAT16, 1);
    ig_set_int(layer->node, "detect_negative", 0);
    check_gpu_tactics(layer);
}

static void activations(void **state) {
    (void)state;
    check_each("Celu Elu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink Softplus Softsign Swish",
               IG_FLOAT32, 1);
    check_each("Relu ThresholdedRelu", IG_BFLOAT16, 1);
    check_each("Gelu Sigmoid", IG_FLOAT64, 1);
    check_each("PRelu", IG_FLOAT16, 2);
    for (int i = 0; i < 2; i++) {
        test_layer *gated = layer_of(i ? "GeGLU" : "SwiGLU", IG_FLOAT16, 1);
        layer_input(gated, IG_FLOAT16, LAYER_DIMS(COUNT));
        check_gpu_tactics(gated);
    }
    test_layer *layer = layer_of("Gelu", IG_FLOAT32, 1);
    ig_set_string(layer->node, "approximate", "tanh");
    check_gpu_tactics(layer);
}

static void real_arithmetic(void **state) {
    (void)state;
    check_each("Div Mod Pow LessOrEqual GreaterOrEqual", IG_FLOAT32, 2);
    check_each("Sum Mean Min", IG_FLOAT16, 3);
}

static void integers_wrap(void **state) {
    (void)state;
    check_each("Add Div Mod Pow Equal", IG_INT64, 2);
    check_each("Mul BitwiseAnd", IG_UINT16, 2);
    check_each("Sub Mod BitwiseOr", IG_INT8, 2);
    check_each("Less Max BitwiseXor", IG_UINT64, 2);
    check_each("Greater PRelu", IG_INT32, 2);
    check_each("Abs Neg Shrink BitwiseNot", IG_INT32, 1);
    check_each("And Or Xor", IG_BOOL, 2);
    check_each("Not", IG_BOOL, 1);
    for (int left = 0; left < 2; left++) {
        test_layer *layer = layer_of("BitShift", left ? IG_UINT8 : IG_INT32, 2);
        ig_set_string(layer->node, "direction", left ? "LEFT" : "RIGHT");
        check_gpu_tactics(layer);
    }
    test_layer *layer = layer_of("Pow", IG_INT32, 1);
    add_operand(layer, IG_FLOAT32);
    for (int i = 0; i < COUNT; i++) ig_put_int((ig_tensor *)layer->inputs[0], i, i % 5 + 1);
    check_gpu_tactics(layer);
}

static void bad_divisions_fail(void **state) {
    (void)state;
    for (int overflows = 0; overflows < 2; overflows++) {
        test_layer *layer = layer_of("Div", IG_INT64, 0);
        ig_put_int(add_operand(layer, IG_INT64), 9, INT64_MIN);
        ig_put_int(add_operand(layer, IG_INT64), 9, -overflows);
        check_gpu_tactics_fail(layer, overflows ? "-9223372036854775808" : "division by zero");
    }
}

static void casts(void **state) {
    (void)state;
    static const ig_dtype pairs[][2] = {{IG_FLOAT32, IG_INT8},   {IG_FLOAT64, IG_FLOAT16},
                                        {IG_FLOAT16, IG_BOOL},   {IG_INT64, IG_BFLOAT16},
                                        {IG_FLOAT64, IG_UINT64}, {IG_INT64, IG_INT16}};
    for (size_t i = 0; i < IG_COUNT_OF(pairs); i++) {
        test_layer *layer = layer_of("Cast", pairs[i][0], 1);
        ig_set_int(layer->node, "to", pairs[i][1]);
        check_gpu_tactics(layer);
    }
    test_layer *layer = layer_of("CastLike", IG_INT32, 1);
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(3));
    check_gpu_tactics(layer);
    layer = layer_of("BitCast", IG_FLOAT32, 1);
    ig_set_int(layer->node, "to", IG_INT32);
    check_gpu_tactics(layer);
    layer = layer_of("Cast", IG_FLOAT32, 1);
    ig_set_int(layer->node, "to", IG_STRING);
    check_no_gpu_tactic_fits(layer);
}

static void selections(void **state) {
    (void)state;
    test_layer *layer = layer_of("Where", IG_BOOL, 1);
    add_operand(layer, IG_INT64);
    layer_input(layer, IG_INT64, LAYER_DIMS(3, 1));
    check_gpu_tactics(layer);
    layer = layer_of("Clip", IG_FLOAT16, 1);
    ig_put(layer_input(layer, IG_FLOAT16, 0, NULL), 0, -1.5);
    ig_put(layer_input(layer, IG_FLOAT16, LAYER_DIMS(1)), 0, 2);
    check_gpu_tactics(layer);
}

/* x * y + z */
static test_layer *program_layer(ig_dtype to) {
    ig_program program = {5,
                          {{.op = IG_P_INPUT, .a = 0},
                           {.op = IG_P_INPUT, .a = 1},
                           {.op = IG_P_INPUT, .a = 2},
                           {.op = IG_P_MUL, .a = 0, .b = 1},
                           {.op = IG_P_ADD, .a = 3, .b = 2}}};
    test_layer *layer = new_layer(ig_fused_op("Elementwise"));
    ig_set_program(layer->node, &program);
    ig_set_int(layer->node, "to", to);
    return layer;
}

/* One source, in which a size that is not known to match may turn out to be 1. */
static void programs_broadcast_at_run_time(void **state) {
    (void)state;
    for (int turn = 0; turn < 12; turn++) {
        int64_t rows = random_between(2, 9), columns = random_between(1, 5) * (turn % 2 ? 8 : 3);
        test_layer *layer = program_layer(IG_FLOAT16);
        layer_input(layer, IG_FLOAT16, LAYER_DIMS(3, rows, columns));
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(turn % 3 ? columns : 1));
        layer_input(layer, IG_UINT8, LAYER_DIMS(rows, 1));
        layer_all_dynamic(layer, 0);
        layer_dynamic(layer, 1, 0, "other");
        layer_all_dynamic(layer, 2);
        check_gpu_tactics(layer);
    }
}

/* The lanes cross the rows, which the second operand follows. */
static void programs_with_ragged_rows(void **state) {
    (void)state;
    test_layer *layer = program_layer(IG_FLOAT32);
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(700, 3));
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(3));
    layer_input(layer, IG_BOOL, LAYER_DIMS(1, 1));
    check_gpu_tactics(layer);
}

static void batch_normalization(void **state) {
    (void)state;
    for (int training = 0; training < 2; training++) {
        test_layer *layer = new_layer(ig_onnx_op("BatchNormalization"));
        layer_input(layer, IG_FLOAT16, LAYER_DIMS(2, 3, 352));
        for (int i = 0; i < 4; i++)
            fill_random(layer_input(layer, IG_FLOAT32, LAYER_DIMS(3)), 0.5, 2);
        ig_set_int(layer->node, "training_mode", training);
        (training ? check_no_gpu_tactic_fits : check_gpu_tactics)(layer);
    }
}

static void quantization(void **state) {
    (void)state;
    test_layer *layer = layer_of("QuantizeLinear", IG_FLOAT32, 1);
    fill_random(layer_input(layer, IG_FLOAT32, LAYER_DIMS(COUNT)), 0.01, 0.1);
    layer_input(layer, IG_INT8, LAYER_DIMS(COUNT));
    ig_set_int(layer->node, "axis", 0);
    check_gpu_tactics(layer);
    for (int64_t block = 6; block <= 8; block += 2) {
        layer = new_layer(ig_onnx_op("DequantizeLinear"));
        layer_input(layer, IG_UINT8, LAYER_DIMS(96, 24));
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(96, 24 / block));
        layer_input(layer, IG_UINT8, LAYER_DIMS(96, 24 / block));
        ig_set_int(layer->node, "block_size", block);
        check_gpu_tactics(layer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_functions),
        cmocka_unit_test(activations),
        cmocka_unit_test(real_arithmetic),
        cmocka_unit_test(integers_wrap),
        cmocka_unit_test(bad_divisions_fail),
        cmocka_unit_test(casts),
        cmocka_unit_test(selections),
        cmocka_unit_test(programs_broadcast_at_run_time),
        cmocka_unit_test(programs_with_ragged_rows),
        cmocka_unit_test(batch_normalization),
        cmocka_unit_test(quantization),
    };
    return RUN_GPU_TESTS(tests, 0);
}
