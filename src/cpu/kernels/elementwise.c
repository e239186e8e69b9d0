/* The tactic for fused elementwise programs: broadcasting, around the interpreter. */
#include "backend/backend.h"
#include "cpu/kernels/evaluate.h"
#include "cpu/kernels/int8/codes.h"
#include "cpu/loops.h"

enum { BLOCK = 4096, RESULT = IG_MAX_OPERANDS /* the result's stream */ };

typedef struct elementwise {
    ig_program program;
    ig_loops loops;
    int64_t block_cost;
    /* Two ways to codes that need no interpreter: from other codes, and by rounding alone. */
    const uint8_t *table;
    bool only_quantizes;
} elementwise;

static bool fits_elementwise(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    for (int i = 0; i < node->in_count; i++)
        if (ig_dtype_bits(node->in[i]->fact.type.dtype) == 16) return false;
    return node->in_count <= IG_MAX_OPERANDS &&
           ig_dtype_bits((ig_dtype)ig_attr_int(node, "to")) != 16;
}

/* In copied floats. */
static int64_t program_cost(const ig_program *program) {
    int64_t cost = 1;
    for (int i = 0; i < program->count; i++) {
        ig_opcode op = program->code[i].op;
        bool transcendental = (op >= IG_P_EXP && op <= IG_P_COS) ||
                              (op >= IG_P_SIGMOID && op <= IG_P_ELU) || op == IG_P_POW;
        cost += transcendental ? 6 : op > IG_P_CONST;
    }
    return cost;
}

static void find_shortcut(elementwise *e, const ig_launch *launch, ig_arena *arena) {
    const ig_loop *columns = ig_column_loop(&e->loops);
    if (launch->in_count != 1 || launch->out[0]->dtype != IG_UINT8 || columns->stride[0] != 1 ||
        columns->stride[RESULT] != 1)
        return;
    e->only_quantizes = launch->in[0]->dtype == IG_FLOAT32 && e->program.count == 2 &&
                        e->program.code[0].op == IG_P_INPUT;
    if (launch->in[0]->dtype != IG_UINT8 || ig_count(launch->out[0]) < BLOCK) return;
    float results[IG_CODES];
    uint8_t entries[IG_CODES];
    ig_tabulate_program(&e->program, results);
    for (int i = 0; i < IG_CODES; i++) entries[i] = (uint8_t)results[i];
    e->table = ig_new_table(arena, entries);
}

static void prepare_elementwise(ig_launch *launch, ig_arena *arena) {
    elementwise *e = launch->state = IG_NEW(arena, elementwise, 1);
    ig_get_program(launch->node, &e->program);
    ig_add_broadcast_loops(&e->loops, launch->in, launch->in_count, launch->out[0], RESULT);
    ig_block_loops(&e->loops, BLOCK, BLOCK);
    e->block_cost = e->loops.block_rows * e->loops.block_columns * program_cost(&e->program);
    find_shortcut(e, launch, arena);
}

static ig_operand block_of(const ig_tensor *tensor, const ig_loops *loops, int stream,
                           int64_t offset) {
    int64_t size = tensor->dtype == IG_FLOAT32 ? (int64_t)sizeof(float) : 1;
    return (ig_operand){(char *)tensor->data + offset * size, ig_row_loop(loops)->stride[stream],
                        ig_column_loop(loops)->stride[stream], tensor->dtype};
}

static void take_shortcut(const elementwise *e, ig_operand input, ig_operand result, int64_t rows,
                          int64_t columns) {
    const ig_instruction *rounding = &e->program.code[1];
    for (int64_t r = 0; r < rows; r++) {
        uint8_t *codes = (uint8_t *)result.data + r * result.row_stride;
        if (e->table)
            ig_look_up_run(codes, (const uint8_t *)input.data + r * input.row_stride, columns,
                           e->table);
        else
            ig_quantize_run(codes, (const float *)input.data + r * input.row_stride, columns,
                            (ig_coding){rounding->alpha, (int)rounding->beta});
    }
}

static void run_block(const void *job, const int64_t *offsets, int64_t rows, int64_t columns) {
    const ig_launch *launch = job;
    const elementwise *e = launch->state;
    ig_operand inputs[IG_MAX_OPERANDS] = {0};
    for (int i = 0; i < launch->in_count; i++)
        inputs[i] = block_of(launch->in[i], &e->loops, i, offsets[i]);
    ig_operand result = block_of(launch->out[0], &e->loops, RESULT, offsets[RESULT]);
    if (e->table || e->only_quantizes)
        take_shortcut(e, inputs[0], result, rows, columns);
    else
        ig_evaluate(&e->program, inputs, &result, rows, columns);
}

static ig_status run_elementwise(const ig_launch *launch) {
    const elementwise *e = launch->state;
    ig_parallel_blocks(launch->threads, &e->loops, e->block_cost, run_block, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_elementwise_tactics)[] = {
    {.name = "elementwise",
     .op = "Elementwise",
     .domain = IG_INGOT_DOMAIN,
     .strided_inputs = IG_ALL_PORTS,
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_elementwise,
     .prepare = prepare_elementwise,
     .run = run_elementwise},
    {0},
};
