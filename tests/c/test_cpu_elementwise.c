/* The elementwise tactic: every opcode on special values, its accuracy, and broadcasting. */
#include <float.h>
#include <math.h>

#include "support/tactics.h"

static const float specials[] = {
    0,      -0.0F, 1,      -1,      2,       3,        0.5F,     -0.5F,     1.5F, 2.5F,  -2.5F,
    5.6F,   -5.6F, 20,     -20,     88.6F,   -88.6F,   89,       -104,      9000, -1e6F, 1e-6F,
    1e-40F, 1e30F, -1e30F, FLT_MIN, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
enum { SPECIALS = IG_COUNT_OF(specials) };

/* A layer that applies one opcode to its inputs. */
static test_layer *opcode_layer(ig_opcode op) {
    test_layer *layer = new_layer(ig_fused_op("Elementwise"));
    ig_program program = {0};
    for (int i = 0; i < ig_opcode_arity(op); i++)
        program.code[program.count++] = (ig_instruction){.op = IG_P_INPUT, .a = i};
    ig_instruction *step = &program.code[program.count++];
    *step = (ig_instruction){.op = op, .alpha = 0.25F, .beta = 0.5F};
    if (ig_opcode_arity(op) > 1) step->b = 1;
    if (ig_opcode_arity(op) > 2) step->c = 2;
    ig_set_program(layer->node, &program);
    layer->per_element = true;
    return layer;
}

static void opcodes_handle_special_values(void **state) {
    (void)state;
    for (ig_opcode op = IG_P_NEG; op < IG_P_COUNT; op++) {
        test_layer *layer = opcode_layer(op);
        for (int input = 0; input < ig_opcode_arity(op); input++) {
            float *x = layer_input(layer, IG_FLOAT32, LAYER_DIMS(SPECIALS * SPECIALS))->data;
            for (int i = 0; i < SPECIALS * SPECIALS; i++)
                x[i] = specials[(input == 1 ? i / SPECIALS : i + input) % SPECIALS];
        }
        check_tactics(layer);
    }
}

static void functions_are_accurate(void **state) {
    (void)state;
    static const double ranges[] = {1, 10, 80, 8000};
    for (ig_opcode op = IG_P_NEG; op < IG_P_ADD; op++) {
        for (size_t i = 0; i < IG_COUNT_OF(ranges); i++) {
            test_layer *layer = opcode_layer(op);
            fill_random(layer_input(layer, IG_FLOAT32, LAYER_DIMS(3001)), -ranges[i], ranges[i]);
            layer->tolerance = op == IG_P_GELU ? 1e-6 : 5e-7;
            check_tactics(layer);
        }
    }
}

/* where(d, relu(a * b + 0.25), c) */
static const ig_program mixture = {9,
                                   {{.op = IG_P_INPUT, .a = 0},
                                    {.op = IG_P_INPUT, .a = 1},
                                    {.op = IG_P_INPUT, .a = 2},
                                    {.op = IG_P_INPUT, .a = 3},
                                    {.op = IG_P_CONST, .alpha = 0.25F},
                                    {.op = IG_P_MUL, .a = 0, .b = 1},
                                    {.op = IG_P_ADD, .a = 5, .b = 4},
                                    {.op = IG_P_RELU, .a = 6},
                                    {.op = IG_P_WHERE, .a = 3, .b = 7, .c = 2}}};

static void add_broadcast_input(test_layer *layer, ig_dtype dtype, int rank, const int64_t *dims) {
    int64_t own[IG_MAX_RANK];
    bool full = random_between(0, 1);
    for (int i = 0; i < rank; i++) own[i] = full || random_between(0, 1) ? dims[i] : 1;
    int dropped = full ? 0 : (int)random_between(0, rank);
    ig_tensor *x = layer_input(layer, dtype, rank - dropped, own + dropped);
    if (dtype == IG_INT8) fill_random(x, -128, 127);
    if (dtype == IG_UINT8) fill_random(x, 0, 255);
}

static void operands_broadcast(void **state) {
    (void)state;
    static const ig_dtype types[] = {IG_FLOAT32, IG_FLOAT32, IG_UINT8, IG_INT8};
    for (int round = 0; round < 200; round++) {
        int64_t dims[IG_MAX_RANK];
        int rank = (int)random_between(0, 5);
        random_dims(rank, dims, round % 8 ? 2000 : 30000);
        test_layer *layer = new_layer(ig_fused_op("Elementwise"));
        for (int i = 0; i < 3; i++)
            add_broadcast_input(layer, i ? types[random_between(0, 3)] : IG_FLOAT32, rank, dims);
        add_broadcast_input(layer, IG_BOOL, rank, dims);
        ig_set_program(layer->node, &mixture);
        if (round % 5 == 0) ig_set_int(layer->node, "to", IG_BOOL);
        check_tactics(layer);
    }
}

static void a_program_may_be_a_lone_input_or_constant(void **state) {
    (void)state;
    for (ig_opcode op = IG_P_INPUT; op <= IG_P_CONST; op++) {
        test_layer *layer = new_layer(ig_fused_op("Elementwise"));
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(3, 320));
        ig_set_program(layer->node, &(ig_program){1, {{.op = op, .alpha = 7}}});
        check_tactics(layer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opcodes_handle_special_values),
        cmocka_unit_test(functions_are_accurate),
        cmocka_unit_test(operands_broadcast),
        cmocka_unit_test(a_program_may_be_a_lone_input_or_constant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
