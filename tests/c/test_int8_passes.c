/* Putting float32 layers in INT8, run on the reference kernels. */
#include <math.h>
#include <string.h>

#include "graph/infer.h"
#include "graph/interpret.h"
#include "ops/fused/quantized.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/sketch.h"

#define INT8_TOLERANCE 0.03
#define LAUNCH_SECONDS 0.1

static ig_arena arena;

static int free_arena(void **state) {
    (void)state;
    ig_arena_free(&arena);
    return 0;
}

/* `context` points at the seconds of an 8-bit layer. Any other takes one. */
static double layer_cost(const void *context, const ig_node *node) {
    return ig_is_quantized_layer(node) ? *(const double *)context : 1;
}

typedef struct trial {
    const char *text;
    ig_tensor **inputs;
    ig_int8_layers layers;
    double seconds;
} trial;

static const ig_tensor *run(ig_graph *g, const trial *t) {
    const ig_tensor *result;
    assert_ok(ig_infer_graph(g));
    assert_ok(ig_interpret_graph(&arena, g, (const ig_tensor **)t->inputs, &result));
    return result;
}

static const ig_tensor *tensor_named(const trial *t, const char *name) {
    return run(sketch_graph(&arena, NULL, ig_format(&arena, "%s return %s;", t->text, name)), t);
}

static void calibrate(trial *t) {
    for (size_t i = 0; i < t->layers.count; i++) {
        ig_int8_layer *layer = &t->layers.items[i];
        const ig_tensor *x = tensor_named(t, layer->input);
        layer->mode = IG_INT8_STATIC;
        for (int64_t k = 0; k < ig_count(x); k++) {
            layer->low = fminf(layer->low, (float)ig_get(x, k));
            layer->high = fmaxf(layer->high, (float)ig_get(x, k));
        }
    }
}

/* The text's result is y. */
static trial calibrated(const char *text) {
    ig_graph *g = sketch_graph(&arena, NULL, text);
    trial t = {.text = text, .inputs = sketch_inputs(&arena, g), .seconds = 0.5};
    assert_ok(ig_list_int8_layers(g, &arena, &t.layers));
    calibrate(&t);
    return t;
}

static ig_graph *optimized(const trial *t) {
    ig_graph *g = sketch_graph(&arena, NULL, ig_format(&arena, "%s return y;", t->text));
    ig_pass_options options = {.layer_cost = layer_cost,
                               .cost_context = &t->seconds,
                               .launch_seconds = LAUNCH_SECONDS,
                               .int8 = t->layers};
    assert_ok(ig_optimize(g, &options, &(ig_logger){0}));
    for (ig_node *node = g->first; node; node = node->next) assert_ok(ig_check_node(node));
    return g;
}

/* Relative L2, over the first `count` elements. */
static double error_within(ig_graph *g, const trial *t, int64_t count) {
    const ig_tensor *got = run(g, t), *want = tensor_named(t, "y");
    assert_true(ig_same_layout(got, want));
    double error = 0, size = 0;
    for (int64_t i = 0; i < ig_min(count, ig_count(want)); i++) {
        error += pow(ig_get(got, i) - ig_get(want, i), 2);
        size += pow(ig_get(want, i), 2);
    }
    return sqrt(error / size);
}

/* Checks the answer, and lists the layers, with an 8 after those that write codes. */
static const char *layers_of(const trial *t) {
    ig_graph *g = optimized(t);
    assert_true(error_within(g, t, INT64_MAX) < INT8_TOLERANCE);
    const char *text = "";
    for (const ig_node *node = g->first; node; node = node->next)
        if (!(node->op->flags & IG_OP_VIEW) && !ig_is_op(node, "Transpose"))
            text = ig_format(&arena, "%s%s%s%s", text, *text ? " " : "", node->op->name,
                             node->out[0]->fact.type.dtype == IG_UINT8 ? "8" : "");
    return text;
}

#define IMAGE "x = float 1 8 6 6; w = const float 8 8 1 1; v = const float 8 8 3 3;"
#define RESIDUAL                                                                                   \
    IMAGE "g = const float 8; s = const float 8 of 2;"                                             \
          "a = Conv x w; b = BatchNormalization a g g g s; c = Relu b;"                            \
          "p = MaxPool c kernel_shape=2,2; d = Conv p w; e = Relu d;"                              \
          "f = Conv e v pads=1,1,1,1; h = Add f e; i = Relu h; y = Conv i w;"

static void candidates_have_constant_weights(void **state) {
    (void)state;
    trial t = calibrated("x = float 4 4; w = const float 4 4; t = Transpose w; a = MatMul x t;"
                         "b = MatMul a x; c = MatMul w w; y = Gemm b c transA=1;");
    assert_int_equal(t.layers.count, 2);
    assert_string_equal(t.layers.items[0].output, "a");
    assert_int_equal(t.layers.items[0].channel_axis, -1);
    assert_string_equal(t.layers.items[1].input, "b");
    assert_int_equal(t.layers.items[1].channel_axis, -2);
    assert_string_equal(layers_of(&t), "Elementwise8 QMatMul MatMul Elementwise8 QMatMul");
}

static void a_residual_is_written_once(void **state) {
    (void)state;
    trial t = calibrated(RESIDUAL);
    assert_string_equal(layers_of(&t), "Elementwise8 QConv8 MaxPool8 QConv8 QConv8 QConv");
    for (size_t i = 0; i < t.layers.count; i++) assert_true(t.layers.items[i].taken);
}

static void a_wide_layer_reads_floats_that_were_never_rounded(void **state) {
    (void)state;
    trial t = calibrated(RESIDUAL);
    t.layers.items[2].mode = IG_INT8_OFF;
    assert_string_equal(layers_of(&t),
                        "Elementwise8 QConv8 MaxPool8 QConv Conv Elementwise8 QConv");
    assert_false(t.layers.items[2].taken);
}

static void codes_pass_through_pools_that_are_joined(void **state) {
    (void)state;
    trial t = calibrated(IMAGE "u = const float 8 24 1 1; a = Conv x w; s = Sigmoid a; b = Mul a s;"
                               "c = MaxPool b kernel_shape=3,3 pads=1,1,1,1;"
                               "d = MaxPool c kernel_shape=3,3 pads=1,1,1,1;"
                               "e = Concat b c d axis=1; y = Conv e u;");
    assert_string_equal(layers_of(&t), "Elementwise8 QConv8 MaxPool8 MaxPool8 Concat8 QConv");
}

static void a_layer_stays_wide_unless_it_gains(void **state) {
    (void)state;
    /* The last would gain less than its conversion costs. */
    static const double seconds[] = {INFINITY, 2, 1 - LAUNCH_SECONDS / 2};
    for (size_t i = 0; i < IG_COUNT_OF(seconds); i++) {
        trial t = calibrated(IMAGE "y = Conv x w;");
        t.seconds = seconds[i];
        assert_string_equal(layers_of(&t), "Conv");
        assert_false(t.layers.items[0].taken);
    }
}

static void small_gains_together_pay_for_a_conversion(void **state) {
    (void)state;
    trial t = calibrated(IMAGE "a = Conv x w; b = Conv a w; y = Conv b w;");
    t.seconds = 1 - LAUNCH_SECONDS / 2;
    assert_string_equal(layers_of(&t), "Elementwise8 QConv8 QConv8 QConv");
}

static void a_range_that_is_not_finite_leaves_a_layer_wide(void **state) {
    (void)state;
    static const float bounds[] = {INFINITY, NAN};
    for (size_t i = 0; i < IG_COUNT_OF(bounds); i++) {
        trial t = calibrated(IMAGE "y = Conv x w;");
        t.layers.items[0].high = bounds[i];
        assert_string_equal(layers_of(&t), "Conv");
    }
}

static void rows_keep_their_precision_beside_an_outlier(void **state) {
    (void)state;
    enum { COLUMNS = 16 };
    trial t = calibrated("x = float 4 32; w = const float 32 16; y = MatMul x w;");
    ig_put(t.inputs[0], ig_count(t.inputs[0]) - 1, 500);
    calibrate(&t);
    assert_true(error_within(optimized(&t), &t, COLUMNS) > 10 * INT8_TOLERANCE);
    t.layers.items[0].mode = IG_INT8_DYNAMIC;
    assert_string_equal(layers_of(&t), "QMatMul");
    assert_true(error_within(optimized(&t), &t, COLUMNS) < INT8_TOLERANCE);
}

/* An input that equals its means, and lies on the codes, leaves no error but the weights'. */
static void the_bias_makes_up_for_rounded_weights(void **state) {
    (void)state;
    static const char *const texts[] = {
        "x = float 1 4 3 3; w = const float 6 2 3 3; y = Conv x w group=2;",
        "x = float 1 4; w = const float 4 6; b = const float 6; y = Gemm x w b;",
        "x = float 1 4; w = const float 6 4; y = Gemm x w transB=1;"};
    static const float means[] = {255, 17, 0, 140};
    for (size_t i = 0; i < IG_COUNT_OF(texts); i++) {
        trial t = calibrated(texts[i]);
        int64_t count = ig_count(t.inputs[0]);
        for (int64_t k = 0; k < count; k++) ig_put(t.inputs[0], k, means[k * 4 / count]);
        t.layers.items[0].low = 0;
        t.layers.items[0].high = UINT8_MAX;
        assert_true(error_within(optimized(&t), &t, INT64_MAX) > 1e-4);
        t.layers.items[0].input_means = (ig_floats){means, IG_COUNT_OF(means)};
        assert_true(error_within(optimized(&t), &t, INT64_MAX) < 1e-6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(candidates_have_constant_weights),
        cmocka_unit_test(a_residual_is_written_once),
        cmocka_unit_test(a_wide_layer_reads_floats_that_were_never_rounded),
        cmocka_unit_test(codes_pass_through_pools_that_are_joined),
        cmocka_unit_test(a_layer_stays_wide_unless_it_gains),
        cmocka_unit_test(small_gains_together_pay_for_a_conversion),
        cmocka_unit_test(a_range_that_is_not_finite_leaves_a_layer_wide),
        cmocka_unit_test(rows_keep_their_precision_beside_an_outlier),
        cmocka_unit_test(the_bias_makes_up_for_rounded_weights),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
