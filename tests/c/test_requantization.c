/* The steps that ig_get_requantization reads from an epilogue give what the program does. */
#include "ops/fused/quantized.h"
#include "ops/registry.h"
#include "support/check.h"

static ig_arena arena;

static int free_arena(void **state) {
    (void)state;
    ig_arena_free(&arena);
    return 0;
}

#define RESULT                                                                                     \
    { .op = IG_P_INPUT }
#define EXTRA                                                                                      \
    { .op = IG_P_INPUT, .a = 1 }
#define TO_CODES(of, scale, zero)                                                                  \
    { IG_P_QUANTIZE, .a = (of), .alpha = (scale), .beta = (zero) }
#define TO_VALUE(of, scale, zero)                                                                  \
    { IG_P_DEQUANTIZE, .a = (of), .alpha = (scale), .beta = (zero) }

/* A product of two rows, whose extra has `extra_rows`. */
static const ig_node *layer_with(const ig_program *program, ig_dtype extra_type, int extra_rows) {
    ig_graph *g = ig_new_graph(&arena, NULL);
    ig_type extra = ig_tensor_type(extra_type, 2, (ig_dim[]){ig_dim_of(extra_rows), ig_dim_of(4)});
    ig_node *node = ig_add_node(g, NULL, ig_fused_op("QMatMul"), NULL, 0, 1);
    ig_set_input(node, IG_FIRST_EXTRA, ig_add_input(g, "extra", extra));
    node->out[0]->fact.type = ig_tensor_type(IG_UINT8, 2, (ig_dim[]){ig_dim_of(2), ig_dim_of(4)});
    ig_set_program(node, program);
    return node;
}

static float value_of(int code, ig_coding coding) {
    return (float)(code - coding.zero_point) * coding.scale;
}

static int clamp(int code, int lowest, int highest) {
    return (int)ig_min(ig_max(code, lowest), highest);
}

static int follow_steps(const ig_requantization *s, float v, int extra) {
    if (s->addend.input) v += value_of(extra, s->addend.coding);
    int code = clamp(ig_quantize(v, s->first), s->lowest, s->highest);
    if (s->has_table) code = s->table[code];
    if (!s->late_addend.input) return code;
    v = value_of(code, s->middle) + value_of(extra, s->late_addend.coding);
    code = clamp(ig_quantize(v, s->last), s->last_lowest, s->last_highest);
    return s->has_last_table ? s->last_table[code] : code;
}

static const ig_program early_addend = {6,
                                        {RESULT,
                                         EXTRA,
                                         TO_VALUE(1, 0.02F, 90),
                                         {IG_P_ADD, 2, .b = 0},
                                         {IG_P_RELU, .a = 3},
                                         TO_CODES(4, 0.03F, 10)}};

static void the_usual_epilogues_come_apart(void **state) {
    (void)state;
    const ig_program programs[] = {
        {2, {RESULT, TO_CODES(0, 0.03F, 120)}},
        {3, {RESULT, {IG_P_CLIP, .alpha = -1, .beta = 2}, TO_CODES(1, 0.03F, 120)}},
        {3, {RESULT, {IG_P_CLIP, .alpha = 2, .beta = 1}, TO_CODES(1, 0.03F, 120)}},
        early_addend,
        /* A SiLU, a residual and a Concat's scale. */
        {15,
         {RESULT,
          TO_CODES(0, 0.03F, 120),
          TO_VALUE(1, 0.03F, 120),
          {IG_P_SIGMOID, .a = 2},
          {IG_P_MUL, 2, .b = 3},
          TO_CODES(4, 0.015F, 20),
          TO_VALUE(5, 0.015F, 20),
          EXTRA,
          TO_VALUE(7, 0.02F, 90),
          {IG_P_ADD, 6, .b = 8},
          {IG_P_RELU, .a = 9},
          TO_CODES(10, 0.025F, 30),
          TO_VALUE(11, 0.025F, 30),
          {IG_P_NEG, .a = 12},
          TO_CODES(13, 0.04F, 200)}}};
    for (size_t i = 0; i < IG_COUNT_OF(programs); i++) {
        ig_requantization steps;
        assert_true(ig_get_requantization(layer_with(&programs[i], IG_UINT8, 2), &steps));
        for (int k = 0; k < 2000; k++) {
            float inputs[] = {(float)k / 200 - 5, (float)(k * 37 % IG_CODES)};
            assert_int_equal(follow_steps(&steps, inputs[0], (int)inputs[1]),
                             (int)ig_run_program(&programs[i], inputs));
        }
    }
}

static void others_are_left_to_the_interpreter(void **state) {
    (void)state;
    const ig_program programs[] = {{0},
                                   {3, {RESULT, TO_CODES(0, 0.03F, 120), TO_VALUE(1, 0.03F, 120)}},
                                   {3, {RESULT, {IG_P_SIGMOID, .a = 0}, TO_CODES(1, 0.03F, 120)}},
                                   {5,
                                    {RESULT,
                                     TO_CODES(0, 0.03F, 120),
                                     TO_VALUE(1, 0.03F, 120),
                                     {IG_P_ADD, 2, .b = 0},
                                     TO_CODES(3, 0.03F, 120)}}};
    ig_requantization steps;
    for (size_t i = 0; i < IG_COUNT_OF(programs); i++)
        assert_false(ig_get_requantization(layer_with(&programs[i], IG_UINT8, 2), &steps));
    assert_false(ig_get_requantization(layer_with(&early_addend, IG_FLOAT32, 2), &steps));
    assert_false(ig_get_requantization(layer_with(&early_addend, IG_UINT8, 1), &steps));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_usual_epilogues_come_apart),
        cmocka_unit_test(others_are_left_to_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
