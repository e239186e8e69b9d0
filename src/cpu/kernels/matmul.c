/* Tactics for the fused MatMul. */
#include "cpu/kernels/fits.h"
#include "cpu/kernels/panels.h"
#include "passes/exact.h"

/* How B comes to be read. */
typedef enum b_form {
    PREPACKED,   /* a constant, packed by the builder */
    PAIRED,      /* the same, for ig_paired_gemm */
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
    ig_workspace space; /* for a piece of B, or for scaled rows of A */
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

/* Packed weights serve one row as fast as dot products do, and many rows much faster. So a plan
 * that is tuned for one token must not pick the latter. */
static bool may_meet_many_rows(const ig_node *node) {
    const ig_tensor *b = node->in[1]->fact.constant;
    return b && ig_count(b) > 0 && !ig_type_is_static(&node->in[0]->fact.type, NULL) &&
           extent_of_b(b, ig_attr_int(node, "transB")).columns >= IG_STREAMED_COLUMNS;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_float32(tactic, node)) return false;
    const ig_fact *b = &node->in[1]->fact;
    if (node->in[0]->fact.type.rank < 2 || b->type.rank < 2) return false;
    switch (tactic->variant[FORM_VARIANT]) {
    case PREPACKED: return b->constant && ig_count(b->constant) > 0;
    case PAIRED: {
        if (!b->constant) return false;
        ig_extent e = extent_of_b(b->constant, ig_attr_int(node, "transB"));
        return e.batches == 1 && ig_suits_pairing(e.depth, e.columns) && !ig_is_exact_product(node);
    }
    case AS_ROWS:
        if (may_meet_many_rows(node)) return false;
        return ig_attr_int(node, "transB") || ig_dim_is(b->type.dim[b->type.rank - 1], 1);
    default: return true;
    }
}

static ig_blocks plan_blocks(const ig_tactic *tactic, ig_extent e, int threads) {
    ig_split split = tactic->variant[SPLIT_VARIANT];
    return tactic->variant[FORM_VARIANT] == PAIRED ? ig_plan_paired_blocks(e, split, threads)
                                                   : ig_plan_blocks(e, split, threads);
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_tensor a = ig_estimated_shape(node->in[0]), b = ig_estimated_shape(node->in[1]);
    ig_tensor out = ig_estimated_shape(node->out[0]);
    ig_extent e = extent_of(&a, &b, &out);
    ig_blocks blocks = plan_blocks(tactic, e, threads);
    b_form form = tactic->variant[FORM_VARIANT];
    double cycles = form == AS_ROWS  ? ig_dots_cycles(e)
                    : form == PAIRED ? ig_paired_cycles(&blocks)
                                     : ig_gemm_cycles(&blocks);
    if (form == PACKED_LATE) cycles += ig_pack_cycles(e) * (double)blocks.row_blocks;
    return ig_blocks_seconds(&blocks, cycles);
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    ig_extent e = extent_of_b(node->in[1]->fact.constant, ig_attr_int(node, "transB"));
    if (tactic->variant[FORM_VARIANT] == PAIRED)
        return (size_t)ig_paired_floats(e.depth, e.columns) * sizeof(float);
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
    bool transposed = ig_attr_int(node, "transB");
    ig_extent e = extent_of_b(in[1], transposed);
    for (int64_t i = 0; i < e.batches; i++)
        pack_columns((float *)packed + i * ig_packed_floats(e.depth, e.columns), in[1], transposed,
                     i, 0, e.columns);
    if (tactic->variant[FORM_VARIANT] == PAIRED) ig_pair_weights(packed, e.depth, e.columns);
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
    m->blocks = plan_blocks(launch->tactic, e, launch->threads);
    m->epilogue = ig_prepare_epilogue(launch, arena);
    m->transposed = ig_attr_int(launch->node, "transB");
    m->batch_rank = e.batches > 1 ? out->rank - 2 : 0;
    for (int i = 0; i < m->batch_rank; i++) m->batch_dim[i] = out->dim[i];
    find_matrix_steps(a, out->rank - 2, m->a_step);
    find_matrix_steps(b, out->rank - 2, m->b_step);
    if (variant[FORM_VARIANT] == PAIRED) m->space = ig_reserve_scaled_rows(launch, &m->blocks);
    if (variant[FORM_VARIANT] != PACKED_LATE) return;
    m->piece_panels = ig_max(1, LATE_PACK_FLOATS / (e.depth * IG_PANEL));
    int64_t columns = ig_min(e.columns, m->piece_panels * IG_PANEL + IG_LANES);
    m->space = ig_reserve_workspace(launch, m->blocks.threads,
                                    ig_packed_floats(e.depth, columns) * (int64_t)sizeof(float));
}

static int64_t matrix_index(const matmul *m, const int64_t *steps, int64_t batch) {
    int64_t index = 0;
    for (int i = m->batch_rank - 1; i >= 0; batch /= m->batch_dim[i--])
        index += batch % m->batch_dim[i] * steps[i];
    return index;
}

/* Completes a product, which has its B, for the block's rows and columns, and runs it. */
static void multiply(ig_job *job, ig_product p, const ig_block *block, int worker) {
    const ig_launch *launch = job->launch;
    const matmul *m = launch->state;
    int64_t rows = m->blocks.extent.rows, row = block->batch * rows + block->row;
    p.a_stride = ig_row_stride(launch->in[0]);
    p.a = (const float *)launch->in[0]->data +
          (matrix_index(m, m->a_step, block->batch) * rows + block->row) * p.a_stride;
    ig_aim_at_output(&p, launch, &m->epilogue, row, block->column);
    switch (launch->tactic->variant[FORM_VARIANT]) {
    case PAIRED: ig_multiply_paired(job, &m->blocks, m->space, &p, block, worker); break;
    case AS_ROWS: ig_dots(&p); break;
    default: ig_gemm(&p);
    }
    ig_finish_output(launch, &m->epilogue, row, block->rows, block->column, block->columns);
}

static void pack_and_multiply(ig_job *job, const ig_block *block, int64_t matrix, int worker) {
    const matmul *m = job->launch->state;
    float *packed = ig_workspace_of(job->launch, m->space, worker);
    ig_product p = {.rows = block->rows, .depth = m->blocks.extent.depth, .b = packed};
    ig_block piece = *block;
    for (int64_t panel = 0; panel < ig_panel_count(block->columns); panel += m->piece_panels) {
        int64_t end = block->column + ig_panel_start(block->columns, panel + m->piece_panels);
        piece.column = block->column + panel * IG_PANEL;
        piece.columns = p.columns = end - piece.column;
        pack_columns(packed, job->launch->in[1], m->transposed, matrix, piece.column, end);
        multiply(job, p, &piece, worker);
    }
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_job *job = argument;
    const ig_launch *launch = job->launch;
    const matmul *m = launch->state;
    const ig_extent *e = &m->blocks.extent;
    ig_block block = ig_block_at(&m->blocks, task);
    int64_t matrix = matrix_index(m, m->b_step, block.batch);
    b_form form = launch->tactic->variant[FORM_VARIANT];
    if (form == PACKED_LATE) {
        pack_and_multiply(job, &block, matrix, worker);
        return;
    }
    const float *b = form == AS_ROWS ? launch->in[1]->data : launch->packed;
    b +=
        matrix * (form == AS_ROWS ? e->depth * e->columns : ig_packed_floats(e->depth, e->columns));
    multiply(job, ig_block_product(&m->blocks, task, &block, b), &block, worker);
}

static ig_status run(const ig_launch *launch) {
    const matmul *m = launch->state;
    ig_extent e = m->blocks.extent;
    if (launch->tactic->pack && e.batches == 1 && e.rows <= IG_FEW_ROWS) {
        ig_multiply_few_rows(&(ig_few_rows){launch, &m->epilogue, e,
                                            ig_float_panels(IG_AS_FLOAT32, launch->packed, e.depth),
                                            launch->tactic->variant[FORM_VARIANT] == PAIRED});
        return IG_OK;
    }
    ig_run_blocks(launch, &m->blocks, run_task);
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
    {MATMUL("matmul_paired_by_rows", IG_SPLIT_ROWS, PAIRED), PACKS_B},
    {MATMUL("matmul_paired_by_columns", IG_SPLIT_COLUMNS, PAIRED), PACKS_B},
    {MATMUL("matmul_unpacked", IG_SPLIT_COLUMNS, PACKED_LATE), .strided_inputs = IG_ALL_PORTS},
    {MATMUL("matmul_dots", IG_SPLIT_ROWS, AS_ROWS), .strided_inputs = ~IG_INPUT(1)},
    {0},
};
