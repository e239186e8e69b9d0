/* Symbolic dimensions: simplification never changes a value, and finds what the passes rely on. */
#include "graph/dim_code.h"
#include "support/tactics.h"

enum { SYMBOLS = 3 };

typedef struct world {
    ig_arena arena;
    ig_graph *graph;
    ig_dim symbol[SYMBOLS];
    int64_t value[SYMBOLS];
} world;

static void begin(world *w) {
    *w = (world){0};
    w->graph = ig_new_graph(&w->arena, NULL);
    for (int i = 0; i < SYMBOLS; i++) {
        w->symbol[i] = ig_dim_symbol(w->graph->symbols, NULL, true);
        w->value[i] = random_between(0, 40);
        ig_dim_set_estimate(w->symbol[i], w->value[i]);
    }
    ig_add_input(w->graph, "x", ig_tensor_type(IG_FLOAT32, SYMBOLS, w->symbol));
}

/* An expression, and what plain arithmetic makes of it. */
typedef struct sample {
    ig_dim dim;
    int64_t value;
} sample;

static int64_t floor_quotient(int64_t a, int64_t b) {
    int64_t quotient = a / b;
    return quotient * b != a && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}

static sample random_expression(const world *w, int depth) {
    if (!depth) {
        int64_t choice = random_between(0, SYMBOLS + 1), constant = random_between(-4, 12);
        return choice < SYMBOLS ? (sample){w->symbol[choice], w->value[choice]}
                                : (sample){ig_dim_of(constant), constant};
    }
    sample a = random_expression(w, depth - 1);
    sample b = random_expression(w, (int)random_between(0, depth - 1));
    switch (random_between(0, b.value ? 7 : 4)) {
    case 0: return (sample){ig_dim_add(a.dim, b.dim), a.value + b.value};
    case 1: return (sample){ig_dim_sub(a.dim, b.dim), a.value - b.value};
    case 2: return (sample){ig_dim_mul(a.dim, b.dim), a.value * b.value};
    case 3: return (sample){ig_dim_min(a.dim, b.dim), ig_min(a.value, b.value)};
    case 4: return (sample){ig_dim_max(a.dim, b.dim), ig_max(a.value, b.value)};
    case 5: return (sample){ig_dim_ceil_div(a.dim, b.dim), -floor_quotient(-a.value, b.value)};
    default: return (sample){ig_dim_div(a.dim, b.dim), floor_quotient(a.value, b.value)};
    }
}

static int64_t run_compiled(const world *w, ig_dim d) {
    ig_dim_code code = {0};
    assert_true(ig_compile_dim(&code, w->graph, d));
    ig_tensor input = ig_tensor_of(IG_FLOAT32, SYMBOLS, w->value);
    ig_type type = ig_type_of(&input);
    ig_dim result;
    size_t count;
    assert_ok(ig_evaluate_dims((ig_ints){code.words.items, code.words.count},
                               (const ig_type *[]){&type}, 1, &result, 1, &count));
    assert_true(count == 1 && ig_dim_is_const(result));
    return result.value;
}

static void random_expressions_keep_their_values(void **state) {
    (void)state;
    int known = 0, trials = 20000;
    for (int trial = 0; trial < trials; trial++) {
        world w;
        begin(&w);
        sample s = random_expression(&w, 4);
        if (!ig_dim_is_unknown(s.dim)) {
            known++;
            assert_int_equal(ig_dim_estimate(s.dim), s.value);
            assert_int_equal(run_compiled(&w, s.dim), s.value);
            assert_false(ig_dim_at_least(s.dim, s.value + 1) || ig_dim_at_most(s.dim, s.value - 1));
        }
        ig_arena_free(&w.arena);
    }
    assert_true(known > trials * 9 / 10);
}

static ig_dim halve(ig_dim size) {
    return ig_dim_add(ig_dim_div(ig_dim_sub(size, ig_dim_of(1)), ig_dim_of(2)), ig_dim_of(1));
}

static void equal_sizes_are_seen_to_be_equal(void **state) {
    (void)state;
    world w;
    begin(&w);
    ig_dim batch = w.symbol[0], length = w.symbol[1];
    ig_dim rows = ig_dim_mul(batch, ig_dim_add(length, w.symbol[2]));
    assert_true(ig_dim_is(ig_dim_div(ig_dim_mul(rows, ig_dim_of(384)), rows), 384));
    assert_true(ig_dim_same(halve(halve(length)), ig_dim_ceil_div(length, ig_dim_of(4))));
    assert_true(ig_dim_same(ig_dim_min(length, ig_dim_of(INT64_MAX)), length));
    assert_true(ig_dim_same(ig_dim_broadcast(ig_dim_min(length, ig_dim_of(512)), length), length));
    assert_false(ig_dim_same(ig_dim_broadcast(batch, length), batch));
    assert_false(ig_dim_same(ig_dim_mul(halve(length), ig_dim_of(2)), length));
    ig_arena_free(&w.arena);
}

static void only_input_sizes_are_assumed(void **state) {
    (void)state;
    world w;
    begin(&w);
    ig_symbols *symbols = w.graph->symbols;
    assert_true(ig_assume_at_least(symbols, w.symbol[0], 0));
    assert_int_equal(symbols->guards.count, 0);
    assert_false(ig_assume_at_least(symbols, ig_dim_symbol(symbols, NULL, false), 1));
    assert_false(ig_assume_equal(symbols, w.symbol[0], ig_dim_add(w.symbol[0], ig_dim_of(1))));
    assert_true(ig_assume_equal(symbols, w.symbol[0], w.symbol[1]));
    assert_int_equal(symbols->guards.count, 2);
    symbols->may_assume = false;
    assert_false(ig_assume_at_least(symbols, w.symbol[2], 1));
    ig_arena_free(&w.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_expressions_keep_their_values),
        cmocka_unit_test(equal_sizes_are_seen_to_be_equal),
        cmocka_unit_test(only_input_sizes_are_assumed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
