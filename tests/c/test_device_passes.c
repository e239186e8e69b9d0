/* The rewrites for a device, run on the reference kernels: narrow floats, and merged products. */
#include <math.h>
#include <string.h>

#include "graph/infer.h"
#include "graph/interpret.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/sketch.h"

#define HALF_TOLERANCE 4e-3
#define BFLOAT_TOLERANCE 3e-2
#define FLOAT_TOLERANCE 1e-5

enum { AS_IS, FP16, MAX_OUTPUTS = 4 };

static ig_arena arena;

static int free_arena(void **state) {
    (void)state;
    ig_arena_free(&arena);
    return 0;
}

static ig_graph *optimized(ig_graph *g, bool fp16) {
    ig_policy policy = {.allowed = fp16 ? IG_ONLY(IG_FLOAT16) : 0};
    ig_pass_options options = {.for_device = true, .policy = &policy};
    assert_ok(ig_optimize(g, &options, &(ig_logger){0}));
    return g;
}

static void assert_close(const ig_tensor *got, const ig_tensor *want, double tolerance) {
    assert_true(ig_same_layout(got, want));
    double largest = 0;
    for (int64_t i = 0; i < ig_count(want); i++) largest = fmax(largest, fabs(ig_get(want, i)));
    assert_true(isfinite(largest));
    for (int64_t i = 0; i < ig_count(want); i++)
        if (!(fabs(ig_get(got, i) - ig_get(want, i)) <= tolerance * largest))
            fail_msg("element %d is %g, expected %g", (int)i, ig_get(got, i), ig_get(want, i));
}

static void assert_agree(ig_graph *rewritten, ig_graph *plain, ig_tensor **in, double tolerance) {
    const ig_tensor *got[MAX_OUTPUTS], *want[MAX_OUTPUTS];
    assert_ok(ig_infer_graph(plain));
    assert_ok(ig_interpret_graph(&arena, plain, (const ig_tensor **)in, want));
    assert_ok(ig_interpret_graph(&arena, rewritten, (const ig_tensor **)in, got));
    for (size_t i = 0; i < plain->outputs.count; i++) assert_close(got[i], want[i], tolerance);
    assert_ok(ig_infer_graph(rewritten));
    for (ig_node *node = rewritten->first; node; node = node->next) assert_ok(ig_check_node(node));
}

/* Returns the rewritten graph, once it has given the answers of the plain one. */
static ig_graph *check(const char *text, bool fp16, double tolerance) {
    ig_graph *g = optimized(sketch_graph(&arena, NULL, text), fp16);
    assert_agree(g, sketch_graph(&arena, NULL, text), sketch_inputs(&arena, g), tolerance);
    return g;
}

/* The width of each such layer's result in turn, as in "16 32". */
static const char *widths(const ig_graph *g, const char *op) {
    const char *text = "";
    for (const ig_node *node = g->first; node; node = node->next)
        if (!strcmp(node->op->name, op))
            text = ig_format(&arena, "%s%s%d", text, *text ? " " : "",
                             ig_dtype_bits(node->out[0]->fact.type.dtype));
    return text;
}

static const ig_node *first_fused(const ig_graph *g, const char *op) {
    const ig_node *node = g->first;
    while (node && !ig_is_fused_op(node, op)) node = node->next;
    assert_non_null(node);
    return node;
}

/* Replaces each word T with the name of a type. */
static const char *typed(const char *text, const char *type) {
    const char *at = strstr(text, " T ");
    if (!at) return text;
    return ig_format(&arena, "%.*s %s%s", (int)(at - text), text, type, typed(at + 2, type));
}

#define CONVOLUTIONS                                                                               \
    "x = T 1 4 6 6; w = const T 4 4 1 1; v = const T 4 4 3 3; g = const T 4; s = const T 4 of 2;"  \
    "a = Conv x w; b = BatchNormalization a g g g s; c = Relu b; d = Conv c v pads=1,1,1,1;"       \
    "e = Add d c; f = MaxPool e kernel_shape=2,2; h = GlobalAveragePool f; i = Flatten h;"         \
    "u = const T 4 3; y = Gemm i u; return y;"

#define PRODUCT "x = float 3 8; w = const float 8 8; p = MatMul x w;"

#define PROJECTIONS                                                                                \
    "x = T 2 3 4; a = const T 4 4; b = const T 4 4; c = const T 4 6; d = const T 4;"               \
    "e = MatMul x a; q = Add e d; k = MatMul x b; v = MatMul x c;"                                 \
    "t = Transpose k perm=0,2,1; p = MatMul q t;"

/* ---- A model's own float16 ---- */

static void both_kinds_of_float16_get_the_layers_of_float32(void **state) {
    (void)state;
    const ig_graph *single = check(typed(CONVOLUTIONS, "float"), AS_IS, FLOAT_TOLERANCE);
    const ig_graph *own = check(typed(CONVOLUTIONS, "half"), AS_IS, HALF_TOLERANCE);
    const ig_graph *both[] = {own, check(typed(CONVOLUTIONS, "float"), FP16, HALF_TOLERANCE)};
    assert_string_equal(widths(single, "Conv"), "32 32");
    assert_int_equal(own->node_count, single->node_count);
    for (size_t i = 0; i < IG_COUNT_OF(both); i++) {
        assert_string_equal(widths(both[i], "Conv"), "16 16");
        assert_non_null(ig_find_attr(first_fused(both[i], "Conv"), "program"));
        assert_int_equal(first_fused(both[i], "MaxPool")->out[0]->fact.type.dtype, IG_FLOAT16);
        assert_int_equal(first_fused(both[i], "MatMul")->out[0]->fact.type.dtype, IG_FLOAT16);
    }
}

static void large_float16_weights_stay_where_they_are(void **state) {
    (void)state;
    ig_graph *g = sketch_graph(&arena, NULL,
                               "x = half 1 300; w = const half 300 300; y = MatMul x w; return y;");
    const void *weights = g->first->in[1]->fact.constant->data;
    assert_int_equal(optimized(g, AS_IS)->node_count, 1);
    assert_ptr_equal(first_fused(g, "MatMul")->in[1]->fact.constant->data, weights);
}

static void a_models_casts_still_round(void **state) {
    (void)state;
    check("x = float 9; h = Cast x to=half; f = Cast h to=float; y = Sub x f; return y;", AS_IS, 0);
    check("x = float 9; h = Cast x to=half; n = Neg h; f = Cast n to=float; y = Add x f; return y;",
          AS_IS, 0);
}

static void float32_between_float16_regions_stays(void **state) {
    (void)state;
    const ig_graph *g = check("x = half 3 8; w = const half 8 8; v = const float 8 8;"
                              "a = MatMul x w; b = Cast a to=float; c = MatMul b v;"
                              "d = Cast c to=half; y = MatMul d w; return y;",
                              AS_IS, HALF_TOLERANCE);
    assert_string_equal(widths(g, "MatMul"), "16 32 16");
}

static void a_region_may_start_from_constants(void **state) {
    (void)state;
    const ig_graph *g = check("i = long 5; t = const half 4 8; w = const half 8 8;"
                              "e = Gather t i; y = MatMul e w; return y;",
                              AS_IS, HALF_TOLERANCE);
    assert_string_equal(widths(g, "MatMul"), "16");
}

static void a_softmax_in_float32_does_not_hide_attention(void **state) {
    (void)state;
    const char *text = PROJECTIONS "f = Cast p to=float; s = Softmax f; h = Cast s to=half;"
                                   "y = MatMul h v; return y;";
    assert_string_equal(widths(check(typed(text, "half"), AS_IS, HALF_TOLERANCE), "Attention"),
                        "16");
}

static void a_normalization_needs_no_casts_unless_its_weights_do(void **state) {
    (void)state;
    const char *text = "x = half 3 8; f = Cast x to=float; n = RMSNormalization f g;"
                       "y = Cast n to=half; return y;";
    const ig_graph *g = check(ig_format(&arena, "g = const float 8 of 3; %s", text), AS_IS, 0);
    assert_int_equal(g->node_count, 1);
    g = check(ig_format(&arena, "g = const float 8; %s", text), AS_IS, 0);
    assert_string_equal(widths(g, "RMSNormalization"), "32");
}

/* ---- Narrowing float32 ---- */

static void weights_are_rounded_to_even(void **state) {
    (void)state;
    enum { CODES = 0x7bff };
    ig_graph *g = sketch_graph(&arena, NULL,
                               "x = float 1 4; w = const float 4 31743; y = MatMul x w; return y;");
    ig_tensor *given = (ig_tensor *)g->first->in[1]->fact.constant;
    for (uint32_t code = 0; code < CODES; code++) {
        double low = ig_decode_float(IG_FLOAT16, code);
        float tie = (float)(low + ig_decode_float(IG_FLOAT16, code + 1)) / 2;
        float around[] = {(float)-low, nextafterf(tie, 0), tie, nextafterf(tie, INFINITY)};
        memcpy((float *)given->data + 4 * (size_t)code, around, sizeof around);
    }
    ig_put(given, 0, -INFINITY);
    ig_put(given, 1, NAN);
    const ig_tensor *narrowed = first_fused(optimized(g, FP16), "MatMul")->in[1]->fact.constant;
    for (int64_t i = 0; i < ig_count(given); i++)
        assert_int_equal(ig_get_bits(narrowed, i),
                         ig_encode_float(IG_FLOAT16, ig_get(given, i), false));
}

static void programs_at_the_edges_convert(void **state) {
    (void)state;
    const ig_graph *g = check("x = float 3 8; w = const float 8 8; n = const float 8; a = Tanh x;"
                              "p = MatMul a w; l = LayerNormalization p n; y = Sin l; return y;",
                              FP16, HALF_TOLERANCE);
    assert_int_equal(g->node_count, 4);
    assert_string_equal(widths(g, "LayerNormalization"), "16");
}

static void a_graph_without_products_is_left_exact(void **state) {
    (void)state;
    check("x = float 3 8; t = Transpose x; s = Softmax t; y = Exp s; return y;", FP16,
          FLOAT_TOLERANCE);
}

static void unsafe_products_stay_float32(void **state) {
    (void)state;
    static const char *const texts[] = {
        "x = float 3 8; w = const float 8 8 of 1e6; y = MatMul x w; return y;",
        "x = float 3 8; w = const float 8 8 of 1e-7; y = MatMul x w; return y;",
        PRODUCT "c = const float 3 8 of -1e9; y = Add p c; return y;",
        PRODUCT "c = const float of 1e9; y = Max p c; return y;",
        PRODUCT "y = Exp p; return y;",
        PRODUCT "y = Floor p; return y;",
        PRODUCT "t = Transpose p; y = ArgMax t; return y;",
        PRODUCT "y = Cast p to=long; return y;",
        ("i = long 3 8; c = const long of 4099; j = Add i c; x = Cast j to=float;"
         "w = const float 8 8; y = MatMul x w; return y;"),
    };
    for (size_t i = 0; i < IG_COUNT_OF(texts); i++)
        assert_string_equal(widths(check(texts[i], FP16, FLOAT_TOLERANCE), "MatMul"), "32");
}

static void sums_and_squares_may_pass_the_range_of_float16(void **state) {
    (void)state;
    static const char *const endings[] = {
        "y = ReduceSum p; return y;",
        "a = const long of 1; y = CumSum p a; return y;",
        "t = Mul p p; y = ReduceMean t; return y;",
    };
    for (size_t i = 0; i < IG_COUNT_OF(endings); i++) {
        const char *start = "x = float 3 8; w = const float 8 8; b = const float 8 of 30000;"
                            "m = MatMul x w; p = Add m b; return p;";
        const ig_graph *g =
            check(ig_format(&arena, "%s%s", start, endings[i]), FP16, HALF_TOLERANCE);
        assert_string_equal(widths(g, "MatMul"), "16");
    }
}

static void scales_are_not_narrowed(void **state) {
    (void)state;
    check("x = float 1 1 1 1; w = const float 1 1 1 1; c = Conv x w; s = const float 1 of 2049;"
          "o = const float 3 of 1; k = Concat o s axis=0; y = Resize c _ k; return y;",
          FP16, HALF_TOLERANCE);
}

/* Input 1 is a mask, of which the first row hides everything. */
static ig_graph *check_masked(const char *text) {
    text = typed(text, "float");
    ig_graph *g = optimized(sketch_graph(&arena, NULL, text), FP16);
    ig_tensor **in = sketch_inputs(&arena, g);
    for (int64_t i = 0; i < ig_count(in[1]); i++) ig_put(in[1], i, i < 4 ? -3e38 : 0);
    assert_agree(g, sketch_graph(&arena, NULL, text), in, HALF_TOLERANCE);
    return g;
}

static void a_row_that_is_all_masked_keeps_its_meaning(void **state) {
    (void)state;
    static const char *const masks[] = {
        "m = float 2 3 3; s = Add p m;",
        "m = bool 2 3 3; f = const float of -1e9; s = Where m f p;",
        "m = bool 2 3 3; f = const float of -3e38; g = Cast m to=float; h = Mul g f; s = Add p h;",
    };
    for (size_t i = 0; i < IG_COUNT_OF(masks); i++) {
        const char *text = ig_format(&arena, "%s%s w = Softmax s; y = MatMul w v; return y;",
                                     PROJECTIONS, masks[i]);
        assert_string_equal(widths(check_masked(text), "Attention"), "16");
        const ig_graph *unfused = check_masked(ig_format(&arena, "%s return w;", text));
        assert_string_equal(widths(unfused, "Softmax"), "32");
    }
}

/* ---- Bfloat16, and choices by layer ---- */

#define TWO_PRODUCTS                                                                               \
    "x = float 3 8; w = const float 8 8; v = const float 8 8 %s; p = MatMul x w; t = Softmax p;"   \
    "y = MatMul t v; return y;"

static const char *product_types(const ig_graph *g) {
    const char *text = "";
    for (const ig_node *node = g->first; node; node = node->next)
        if (ig_is_fused_op(node, "MatMul"))
            text = ig_format(&arena, "%s%s%s", text, *text ? " " : "",
                             ig_dtype_name(node->out[0]->fact.type.dtype));
    return text;
}

/* The products are named "first" and "last". */
static const char *types_under(const char *text, const ig_policy *policy, ig_dtypes slow_types) {
    ig_graph *g = sketch_graph(&arena, NULL, text);
    g->first->origins.count = g->last->origins.count = 0;
    IG_PUSH(&arena, g->first->origins, "first");
    IG_PUSH(&arena, g->last->origins, "last");
    ig_pass_options options = {.for_device = true, .slow_types = slow_types, .policy = policy};
    assert_ok(ig_optimize(g, &options, &(ig_logger){0}));
    assert_agree(g, sketch_graph(&arena, NULL, text), sketch_inputs(&arena, g), BFLOAT_TOLERANCE);
    return product_types(g);
}

static void bfloat16_takes_what_float16_cannot_hold(void **state) {
    (void)state;
    const ig_dtypes bf16 = IG_ONLY(IG_BFLOAT16);
    const struct {
        const char *weights;
        ig_dtypes allowed, slow;
        const char *types;
    } cases[] = {
        {"", bf16, 0, "bfloat16 bfloat16"},
        {"", bf16, bf16, "float32 float32"},
        {"", IG_HALF_TYPES, 0, "float16 float16"},
        {"of 1e6", IG_HALF_TYPES, 0, "float16 bfloat16"},
        {"of 1e-7", IG_HALF_TYPES, 0, "float16 bfloat16"},
        {"of 3.4e38", bf16, 0, "bfloat16 float32"},
    };
    for (size_t i = 0; i < IG_COUNT_OF(cases); i++) {
        const char *text = ig_format(&arena, TWO_PRODUCTS, cases[i].weights);
        ig_policy policy = {.allowed = cases[i].allowed};
        assert_string_equal(types_under(text, &policy, cases[i].slow), cases[i].types);
    }
}

static void bans_and_demands_are_obeyed(void **state) {
    (void)state;
    const char *text = ig_format(&arena, TWO_PRODUCTS, "");
    ig_policy policy = {.allowed = IG_HALF_TYPES};
    ig_add_ban(&arena, &policy, "first", IG_ONLY(IG_FLOAT16));
    assert_string_equal(types_under(text, &policy, 0), "bfloat16 float16");
    ig_add_ban(&arena, &policy, "last", IG_HALF_TYPES);
    assert_string_equal(types_under(text, &policy, 0), "bfloat16 float32");

    policy = (ig_policy){0};
    IG_PUSH(&arena, policy.demands, ((ig_demand){.node = "last", .dtype = IG_BFLOAT16}));
    assert_string_equal(types_under(text, &policy, IG_HALF_TYPES), "float32 bfloat16");
    policy.demands.items[0].dtype = IG_FLOAT16;
    assert_string_equal(types_under(PRODUCT "y = Exp p; return y;", &policy, 0), "float16");
    policy.demands.items[0].dtype = IG_FLOAT32;
    text = "x = half 3 8; w = const half 8 8; p = MatMul x w; y = MatMul p w; return y;";
    assert_string_equal(types_under(text, &policy, 0), "float16 float32");
}

static void a_bfloat16_model_gets_the_layers_of_float32(void **state) {
    (void)state;
    const ig_graph *single = check(typed(CONVOLUTIONS, "float"), AS_IS, FLOAT_TOLERANCE);
    const ig_graph *own = check(typed(CONVOLUTIONS, "bfloat"), FP16, BFLOAT_TOLERANCE);
    assert_int_equal(own->node_count, single->node_count);
    assert_string_equal(product_types(own), "bfloat16");
    const ig_graph *mixed = check("x = half 3 8; w = const half 8 8; v = const bfloat 8 8;"
                                  "a = MatMul x w; b = Cast a to=bfloat; y = MatMul b v; return y;",
                                  AS_IS, BFLOAT_TOLERANCE);
    assert_string_equal(product_types(mixed), "float16 bfloat16");
}

static ig_graph *branches(const char *type) {
    const char *body = typed("x = T 3 8; w = const T 8 8; y = MatMul x w; return y;", type);
    ig_graph *g =
        sketch_graph(&arena, NULL, typed("c = bool; x = T 3 8; y = If c x; return y;", type));
    static const char *const names[] = {"then_branch", "else_branch"};
    for (size_t i = 0; i < IG_COUNT_OF(names); i++)
        ig_set_attr(g->first,
                    (ig_attr){names[i], IG_ATTR_GRAPH, .graph = sketch_graph(&arena, g, body)});
    g->first->captures = 1;
    return g;
}

static void subgraphs_are_narrowed_inside(void **state) {
    (void)state;
    for (int fp16 = AS_IS; fp16 <= FP16; fp16++) {
        const char *type = fp16 ? "float" : "half";
        ig_graph *g = optimized(branches(type), fp16);
        assert_agree(g, branches(type), sketch_inputs(&arena, g), HALF_TOLERANCE);
        const ig_node *product = first_fused(ig_attr_graph(g->first, "else_branch"), "MatMul");
        assert_int_equal(product->out[0]->fact.type.dtype, IG_FLOAT16);
    }
}

/* ---- Siblings ---- */

static void attention_reads_one_merged_product(void **state) {
    (void)state;
    const char *text = PROJECTIONS "s = Softmax p; y = MatMul s v; return y;";
    assert_int_equal(check(typed(text, "float"), AS_IS, FLOAT_TOLERANCE)->node_count, 2);
    assert_int_equal(check(typed(text, "half"), AS_IS, HALF_TOLERANCE)->node_count, 2);
}

static void attention_reads_slices_in_place(void **state) {
    (void)state;
    for (int step = 1; step <= 2; step++) {
        const char *text = ig_format(
            &arena,
            "x = float 2 3 9; a = ints 1; b = ints %d; c = ints -1; d = ints %d;"
            "q = float 2 3 4; k = Slice x a b c d; t = Transpose k perm=0,2,1; p = MatMul q t;"
            "s = Softmax p; y = MatMul s x; return y;",
            1 + 4 * step, step);
        assert_int_equal(check(text, AS_IS, FLOAT_TOLERANCE)->node_count, step);
    }
}

static void only_plain_products_of_their_own_weights_merge(void **state) {
    (void)state;
    static const struct {
        const char *text, *products;
    } cases[] = {
        {"a = Gemm x u transB=1; b = Gemm x v c transB=1;", "32"},
        {"a = MatMul x u; b = Gemm x v transB=1;", "32 32"},
        {"a = MatMul x u; p = MatMul x v; b = Relu p;", "32 32"},
        {"z = float 4 4; a = MatMul x u; b = MatMul x z;", "32 32"},
        {"a = MatMul x u; p = MatMul x v; b = MatMul p u;", "32 32 32"},
    };
    for (size_t i = 0; i < IG_COUNT_OF(cases); i++) {
        const char *text = ig_format(&arena,
                                     "x = float 3 4; u = const float 4 4; v = const float 4 4;"
                                     "c = const float 4; %s return a; return b;",
                                     cases[i].text);
        assert_string_equal(widths(check(text, AS_IS, FLOAT_TOLERANCE), "MatMul"),
                            cases[i].products);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_kinds_of_float16_get_the_layers_of_float32),
        cmocka_unit_test(large_float16_weights_stay_where_they_are),
        cmocka_unit_test(a_models_casts_still_round),
        cmocka_unit_test(float32_between_float16_regions_stays),
        cmocka_unit_test(a_region_may_start_from_constants),
        cmocka_unit_test(a_softmax_in_float32_does_not_hide_attention),
        cmocka_unit_test(a_normalization_needs_no_casts_unless_its_weights_do),
        cmocka_unit_test(weights_are_rounded_to_even),
        cmocka_unit_test(programs_at_the_edges_convert),
        cmocka_unit_test(a_graph_without_products_is_left_exact),
        cmocka_unit_test(unsafe_products_stay_float32),
        cmocka_unit_test(sums_and_squares_may_pass_the_range_of_float16),
        cmocka_unit_test(scales_are_not_narrowed),
        cmocka_unit_test(a_row_that_is_all_masked_keeps_its_meaning),
        cmocka_unit_test(bfloat16_takes_what_float16_cannot_hold),
        cmocka_unit_test(bans_and_demands_are_obeyed),
        cmocka_unit_test(a_bfloat16_model_gets_the_layers_of_float32),
        cmocka_unit_test(subgraphs_are_narrowed_inside),
        cmocka_unit_test(attention_reads_one_merged_product),
        cmocka_unit_test(attention_reads_slices_in_place),
        cmocka_unit_test(only_plain_products_of_their_own_weights_merge),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
