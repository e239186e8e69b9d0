/* Which nodes a device runs as one kernel, and that kernel against the nodes themselves. */
#include <string.h>

#include "graph/infer.h"
#include "graph/interpret.h"
#include "ops/fused/chain.h"
#include "passes/passes.h"
#include "support/gpu.h"
#include "support/sketch.h"

static ig_arena arena;

static int free_arena(void **state) {
    (void)state;
    ig_arena_free(&arena);
    return 0;
}

/* The operators in order, as in "Softmax [Slice Elementwise]", where brackets hold a Chain's. */
static const char *outline(const ig_graph *g) {
    const char *text = "";
    for (const ig_node *node = g->first; node; node = node->next) {
        const ig_graph *body = ig_chain_body(node);
        const char *name = body ? ig_format(&arena, "[%s]", outline(body)) : node->op->name;
        text = ig_format(&arena, "%s%s%s", text, *text ? " " : "", name);
    }
    return text;
}

static ig_graph *expect_outline(const char *sketch, const char *expected) {
    ig_graph *g = sketch_graph(&arena, NULL, sketch);
    assert_ok(ig_optimize(g, &(ig_pass_options){.for_device = true}, &(ig_logger){0}));
    assert_string_equal(outline(g), expected);
    return g;
}

/* The sketch becomes one Chain, which gives its answer on every tactic. */
static void check_chain(const char *sketch, const char *expected) {
    ig_graph *g = expect_outline(sketch, expected), *plain = sketch_graph(&arena, NULL, sketch);
    const ig_tensor **in = (const ig_tensor **)sketch_inputs(&arena, g), *got, *want;
    assert_ok(ig_infer_graph(plain));
    assert_ok(ig_interpret_graph(&arena, plain, in, &want));
    assert_ok(ig_interpret_graph(&arena, g, in, &got));
    assert_true(ig_same_layout(got, want));
    for (int64_t i = 0; i < ig_count(want); i++)
        assert_float_equal(ig_get(got, i), ig_get(want, i), 1e-5);

    test_layer *layer = new_layer(ig_fused_op("Chain"));
    ig_copy_attrs(layer->node, g->first);
    for (int i = 0; i < g->first->in_count; i++) {
        const ig_value *operand = g->first->in[i];
        const ig_tensor *data = operand ? operand->fact.constant : NULL;
        for (size_t k = 0; k < g->inputs.count; k++)
            if (g->inputs.items[k] == operand) data = in[k];
        if (data)
            ig_copy_tensor(layer_input(layer, data->dtype, data->rank, data->dim), data);
        else
            layer_skip_input(layer);
    }
    check_gpu_tactics(layer);
}

static void embeddings_are_summed_in_one_kernel(void **state) {
    (void)state;
    check_chain("i = long 2 20; k = long 1 20; w = const float 4 64; v = const float 4 64;"
                "a = Gather w i; b = Gather v k; y = Add a b; return y;",
                "[Gather Gather Elementwise]");
}

static void a_mask_is_made_in_one_kernel(void **state) {
    (void)state;
    check_chain("m = long 2 1 40; s = ints 2 40 40; a = Expand m s; b = Cast a to=9;"
                "z = const float 1 of 0; l = const float 1 of -100; y = Where b z l; return y;",
                "[Expand Cast Elementwise]");
}

static void boxes_are_decoded_in_one_kernel(void **state) {
    (void)state;
    check_chain("x = float 2 7 200; p = const float 2 200; s = ints 0; t = ints 2; u = ints 4;"
                "v = ints 7; k = ints 1; l = Slice x s t k; r = Slice x t u k; c = Slice x u v k;"
                "a = Sub p l; b = Add p r; m = Add a b; w = Sub b a; e = Sigmoid c;"
                "y = Concat m w e axis=1; return y;",
                "[Slice Slice Slice Elementwise Elementwise Elementwise Elementwise Elementwise "
                "Concat]");
}

static void lanes_pass_through_reshapes_and_borders(void **state) {
    (void)state;
    check_chain("x = float 6 8 32; z = float 6 8 16; c = Concat x z axis=2; s = ints 6 2 4 48;"
                "r = Reshape c s; t = Transpose r perm=0,2,1,3; p = ints 0 1 0 4 0 0 0 0;"
                "d = Pad t p; y = Tanh d; return y;",
                "[Concat Reshape Pad Elementwise Transpose]");
}

static void lanes_are_split_where_they_scatter(void **state) {
    (void)state;
    check_chain("x = float 90 7; z = float 90 5; c = Concat x z axis=1; s = ints 3 2;"
                "t = Tile c s; y = Tanh t; return y;",
                "[Concat Tile Elementwise]");
}

static void a_tiled_transpose_takes_only_elementwise_work(void **state) {
    (void)state;
    check_chain("x = long 130 140; c = Cast x to=1; y = Transpose c; return y;",
                "[Cast Transpose]");
    assert_all_gpu_tactics_checked(ig_fused_op("Chain"));
    expect_outline("x = float 200 300; z = float 300 200; t = Transpose x; y = Add t z; return y;",
                   "Transpose Elementwise");
    expect_outline("x = float 200 300; s = ints 2 1; t = Tile x s; y = Transpose t; return y;",
                   "Tile Transpose");
    expect_outline("x = float 200 3 300; z = float 3 200 300; t = Transpose x perm=1,0,2;"
                   "y = Add t z; return y;",
                   "[Transpose Elementwise]");
}

static void expensive_work_is_not_repeated(void **state) {
    (void)state;
    expect_outline("x = float 300 1; z = float 300 300; e = Erf x; y = Mul e z; return y;",
                   "Elementwise Elementwise");
    expect_outline("x = float 300 1; z = float 300 300; e = Neg x; y = Mul e z; return y;",
                   "[Elementwise Elementwise]");
    expect_outline("x = float 30 1; z = float 30 30; e = Erf x; y = Mul e z; return y;",
                   "[Elementwise Elementwise]");
}

static void shared_values_are_stored(void **state) {
    (void)state;
    expect_outline("x = float 9 9; s = ints 2 1; t = Tile x s; a = Tanh t; b = Softmax t;"
                   "y = Add a b; return y;",
                   "Tile Softmax Elementwise");
}

static void views_stay_free(void **state) {
    (void)state;
    expect_outline("x = float 9 64; a = Softmax x; s = ints 8; e = ints 24; k = ints 1;"
                   "c = Slice a s e k; y = Tanh c; return y;",
                   "Softmax Slice Elementwise");
    expect_outline("x = float 1000 400; z = float 1000 8; a = Softmax x; b = Tanh z; c = Erf z;"
                   "y = Concat a b c axis=1; return y;",
                   "Softmax Elementwise Elementwise Concat");
    expect_outline("x = float 10 400; z = float 10 8; a = Softmax x; b = Tanh z; c = Erf z;"
                   "y = Concat a b c axis=1; return y;",
                   "Softmax [Elementwise Elementwise Concat]");
}

/* The pass links any of these, so the generator must know them all. */
static void every_elementwise_operator_has_a_tactic(void **state) {
    (void)state;
    for (size_t i = 0; ig_op_at(i); i++) {
        const ig_op *op = ig_op_at(i);
        if (!(op->flags & IG_OP_ELEMENTWISE) || op->T == IG_ONLY(IG_STRING)) continue;
        const char *name = ig_format(&arena, "generated-%s", op->name);
        if (!ig_find_tactic(gpu_backend(), name)) fail_msg("there is no tactic %s", name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(embeddings_are_summed_in_one_kernel, free_arena),
        cmocka_unit_test_teardown(a_mask_is_made_in_one_kernel, free_arena),
        cmocka_unit_test_teardown(boxes_are_decoded_in_one_kernel, free_arena),
        cmocka_unit_test_teardown(lanes_pass_through_reshapes_and_borders, free_arena),
        cmocka_unit_test_teardown(lanes_are_split_where_they_scatter, free_arena),
        cmocka_unit_test_teardown(a_tiled_transpose_takes_only_elementwise_work, free_arena),
        cmocka_unit_test_teardown(expensive_work_is_not_repeated, free_arena),
        cmocka_unit_test_teardown(shared_values_are_stored, free_arena),
        cmocka_unit_test_teardown(views_stay_free, free_arena),
        cmocka_unit_test_teardown(every_elementwise_operator_has_a_tactic, free_arena),
    };
    return RUN_GPU_TESTS(tests, 0);
}
