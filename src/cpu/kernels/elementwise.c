/* The tactic for fused elementwise programs: broadcasting, around the interpreter. */
#include "backend/backend.h"
#include "cpu/kernels/evaluate.h"
#include "cpu/loops.h"

enum { BLOCK = 4096, RESULT = IG_MAX_OPERANDS /* the result's stream */ };

typedef struct elementwise {
    ig_program program;
    ig_loops loops;
    int64_t block_cost;
} elementwise;

static bool fits_elementwise(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i]->fact.type.dtype == IG_FLOAT16) return false;
    return node->in_count <= IG_MAX_OPERANDS && ig_attr_int(node, "to") != IG_FLOAT16;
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

static void prepare_elementwise(ig_launch *launch, ig_arena *arena) {
    elementwise *e = launch->state = IG_NEW(arena, elementwise, 1);
    ig_get_program(launch->node, &e->program);
    const ig_tensor *out = launch->out[0];
    int64_t strides[IG_MAX_STREAMS][IG_MAX_RANK] = {0};
    for (int i = 0; i < launch->in_count; i++)
        ig_view_strides(launch->in[i], out->rank, strides[i]);
    ig_view_strides(out, out->rank, strides[RESULT]);
    for (int axis = 0; axis < out->rank; axis++) {
        ig_loop loop = {.count = out->dim[axis]};
        for (int s = 0; s < IG_MAX_STREAMS; s++) loop.stride[s] = strides[s][axis];
        ig_add_loop(&e->loops, loop);
    }
    ig_lengthen_rows(&e->loops);
    ig_block_loops(&e->loops, BLOCK, BLOCK);
    e->block_cost = e->loops.block_rows * e->loops.block_columns * program_cost(&e->program);
}

static ig_operand block_of(const ig_tensor *tensor, const ig_loops *loops, int stream,
                           int64_t offset) {
    int64_t size = tensor->dtype == IG_FLOAT32 ? (int64_t)sizeof(float) : 1;
    return (ig_operand){(char *)tensor->data + offset * size, ig_row_loop(loops)->stride[stream],
                        ig_column_loop(loops)->stride[stream], tensor->dtype};
}

static void run_block(const void *job, const int64_t *offsets, int64_t rows, int64_t columns) {
    const ig_launch *launch = job;
    const elementwise *e = launch->state;
    ig_operand inputs[IG_MAX_OPERANDS];
    for (int i = 0; i < launch->in_count; i++)
        inputs[i] = block_of(launch->in[i], &e->loops, i, offsets[i]);
    ig_operand result = block_of(launch->out[0], &e->loops, RESULT, offsets[RESULT]);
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
