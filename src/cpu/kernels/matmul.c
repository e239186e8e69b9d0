/* Tactics for the fused MatMul. */
#include "base/threads.h"
#include "cpu/kernels/blocks.h"
#include "cpu/kernels/fits.h"

/* How B comes to be read. */
typedef enum b_form {
    PREPACKED,   /* a constant, packed by the builder */
    PACKED_LATE, /* each task packs its own columns */
    AS_ROWS      /* as it is, by ig_dots: it is transposed, or has one column */
} b_form;

enum { SPLIT_VARIANT, FORM_VARIANT };
/* A task that packs B itself goes through it in pieces that stay in L2. */
enum { LATE_PACK_FLOATS = 32768 };

typedef struct matmul {
    ig_blocks blocks;
    ig_epilogue epilogue;
    bool transposed;
    /* The output's batch axes, and the matrices of A and B that a step along each passes. */
    int batch_rank;
    int64_t batch_dim[IG_MAX_RANK], a_step[IG_MAX_RANK], b_step[IG_MAX_RANK];
    int64_t piece_panels;
    ig_workspace piece;
} matmul;

static int64_t matrix_count(const ig_tensor *t) {
    return ig_count_between(t, 0, t->rank - 2);
}

/* With only one B, all the rows of A make one product. */
static ig_extent extent_of(const ig_tensor *a, const ig_tensor *b, const ig_tensor *out) {
    ig_extent e = {matrix_count(out), out->dim[out->rank - 2], a->dim[a->rank - 1],
                   out->dim[out->rank - 1]};
    if (matrix_count(b) > 1) return e;
    return (ig_extent){1, e.batches * e.rows, e.depth, e.columns};
}

/* The depth and columns of one matrix of B, and how many there are. */
static ig_extent extent_of_b(const ig_tensor *b, bool transposed) {
    return (ig_extent){.batches = matrix_count(b),
                       .depth = b->dim[b->rank - 2 + transposed],
                       .columns = b->dim[b->rank - 1 - transposed]};
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_float32(tactic, node)) return false;
    const ig_fact *b = &node->in[1]->fact;
    if (node->in[0]->fact.type.rank < 2 || b->type.rank < 2) return false;
    switch (tactic->variant[FORM_VARIANT]) {
    case PREPACKED: return b->constant && ig_count(b->constant) > 0;
    case AS_ROWS: return ig_attr_int(node, "transB") || ig_dim_is(b->type.dim[b->type.rank - 1], 1);
    default: return true;
    }
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_tensor a = ig_estimated_shape(node->in[0]), b = ig_estimated_shape(node->in[1]);
    ig_tensor out = ig_estimated_shape(node->out[0]);
    ig_extent e = extent_of(&a, &b, &out);
    ig_blocks blocks = ig_plan_blocks(e, tactic->variant[SPLIT_VARIANT], threads);
    b_form form = tactic->variant[FORM_VARIANT];
    double cycles = form == AS_ROWS ? ig_dots_cycles(e) : ig_gemm_cycles(&blocks);
    if (form == PACKED_LATE) cycles += ig_pack_cycles(e) * (double)blocks.row_blocks;
    return ig_blocks_seconds(&blocks, cycles);
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    ig_extent e = extent_of_b(node->in[1]->fact.constant, ig_attr_int(node, "transB"));
    return (size_t)(e.batches * ig_packed_floats(e.depth, e.columns)) * sizeof(float);
}

/* Packs columns [first, end) of one matrix of B. */
static void pack_columns(float *packed, const ig_tensor *b, bool transposed, int64_t matrix,
                         int64_t first, int64_t end) {
    int64_t stride = ig_row_stride(b), depth = extent_of_b(b, transposed).depth;
    const float *data = (const float *)b->data + matrix * b->dim[b->rank - 2] * stride;
    if (transposed)
        ig_pack_transposed(packed, data + first * stride, stride, depth, end - first);
    else
        ig_pack(packed, data + first, stride, depth, end - first);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic;
    bool transposed = ig_attr_int(node, "transB");
    ig_extent e = extent_of_b(in[1], transposed);
    for (int64_t i = 0; i < e.batches; i++)
        pack_columns((float *)packed + i * ig_packed_floats(e.depth, e.columns), in[1], transposed,
                     i, 0, e.columns);
}

static void find_matrix_steps(const ig_tensor *t, int batch_rank, int64_t *steps) {
    ig_tensor matrices = ig_tensor_of(t->dtype, t->rank - 2, t->dim);
    ig_broadcast_strides(&matrices, batch_rank, steps);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *a = launch->in[0], *b = launch->in[1], *out = launch->out[0];
    const int *variant = launch->tactic->variant;
    matmul *m = launch->state = IG_NEW(arena, matmul, 1);
    ig_extent e = extent_of(a, b, out);
    m->blocks = ig_plan_blocks(e, variant[SPLIT_VARIANT], launch->threads);
    m->epilogue = ig_prepare_epilogue(launch, arena);
    m->transposed = ig_attr_int(launch->node, "transB");
    m->batch_rank = e.batches > 1 ? out->rank - 2 : 0;
    for (int i = 0; i < m->batch_rank; i++) m->batch_dim[i] = out->dim[i];
    find_matrix_steps(a, out->rank - 2, m->a_step);
    find_matrix_steps(b, out->rank - 2, m->b_step);
    if (variant[FORM_VARIANT] != PACKED_LATE) return;
    m->piece_panels = ig_max(1, LATE_PACK_FLOATS / (e.depth * IG_PANEL));
    int64_t columns = ig_min(e.columns, m->piece_panels * IG_PANEL + IG_LANES);
    m->piece = ig_reserve_workspace(launch, m->blocks.threads,
                                    ig_packed_floats(e.depth, columns) * (int64_t)sizeof(float));
}

static int64_t matrix_index(const matmul *m, const int64_t *steps, int64_t batch) {
    int64_t index = 0;
    for (int i = m->batch_rank - 1; i >= 0; batch /= m->batch_dim[i--])
        index += batch % m->batch_dim[i] * steps[i];
    return index;
}

static void multiply_block(const ig_launch *launch, void (*multiply)(const ig_product *),
                           ig_product p, const ig_block *block, int64_t column) {
    const matmul *m = launch->state;
    int64_t rows = m->blocks.extent.rows;
    p.a_stride = ig_row_stride(launch->in[0]);
    p.a = (const float *)launch->in[0]->data +
          (matrix_index(m, m->a_step, block->batch) * rows + block->row) * p.a_stride;
    ig_multiply_into_output(launch, &m->epilogue, multiply, &p, block->batch * rows + block->row,
                            column);
}

static void prepacked_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const ig_launch *launch = argument;
    const matmul *m = launch->state;
    ig_block block = ig_block_at(&m->blocks, task);
    int64_t floats = ig_packed_floats(m->blocks.extent.depth, m->blocks.extent.columns);
    const float *b =
        (const float *)launch->packed + matrix_index(m, m->b_step, block.batch) * floats;
    multiply_block(launch, ig_gemm, ig_block_product(&m->blocks, task, &block, b), &block,
                   block.column);
}

static void packed_late_task(void *argument, int64_t task, int worker) {
    const ig_launch *launch = argument;
    const matmul *m = launch->state;
    ig_block block = ig_block_at(&m->blocks, task);
    float *piece = ig_workspace_of(launch, m->piece, worker);
    ig_product p = {.rows = block.rows, .depth = m->blocks.extent.depth, .b = piece};
    for (int64_t panel = 0; panel < ig_panel_count(block.columns); panel += m->piece_panels) {
        int64_t first = block.column + panel * IG_PANEL;
        int64_t end = block.column + ig_panel_start(block.columns, panel + m->piece_panels);
        pack_columns(piece, launch->in[1], m->transposed, matrix_index(m, m->b_step, block.batch),
                     first, end);
        p.columns = end - first;
        multiply_block(launch, ig_gemm, p, &block, first);
    }
}

static void as_rows_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const ig_launch *launch = argument;
    const matmul *m = launch->state;
    const ig_extent *e = &m->blocks.extent;
    ig_block block = ig_block_at(&m->blocks, task);
    int64_t first = matrix_index(m, m->b_step, block.batch) * e->columns + block.column;
    ig_product p = {.rows = block.rows, .columns = block.columns, .depth = e->depth};
    p.b = (const float *)launch->in[1]->data + first * e->depth;
    multiply_block(launch, ig_dots, p, &block, block.column);
}

static ig_status run(const ig_launch *launch) {
    static const ig_task_fn tasks[] = {
        [PREPACKED] = prepacked_task, [PACKED_LATE] = packed_late_task, [AS_ROWS] = as_rows_task};
    const matmul *m = launch->state;
    ig_parallel(m->blocks.threads, ig_block_count(&m->blocks),
                tasks[launch->tactic->variant[FORM_VARIANT]], (void *)launch);
    return IG_OK;
}

#define MATMUL(name_, split, form)                                                                 \
    .name = (name_), .op = "MatMul", .domain = IG_INGOT_DOMAIN, .variant = {(split), (form)},      \
    .strided_outputs = IG_ALL_PORTS, .fits = fits, .cost = cost, .prepare = prepare, .run = run
#define PACKS_B                                                                                    \
    .strided_inputs = ~IG_INPUT(1), .packed_inputs = IG_INPUT(1), .packed_bytes = packed_bytes,    \
    .pack = pack

const ig_tactic IG_ISA(ig_matmul_tactics)[] = {
    {MATMUL("matmul_by_rows", IG_SPLIT_ROWS, PREPACKED), PACKS_B},
    {MATMUL("matmul_by_columns", IG_SPLIT_COLUMNS, PREPACKED), PACKS_B},
    {MATMUL("matmul_unpacked", IG_SPLIT_COLUMNS, PACKED_LATE), .strided_inputs = IG_ALL_PORTS},
    {MATMUL("matmul_dots", IG_SPLIT_ROWS, AS_ROWS), .strided_inputs = ~IG_INPUT(1)},
    {0},
};
