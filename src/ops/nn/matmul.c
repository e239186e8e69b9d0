/* MatMul, Gemm and GroupedMatMul. */
#include "ops/nn/matmul.h"

#include "ops/arithmetic.h"
#include "ops/checks.h"
#include "ops/math/rules.h"

#include <inttypes.h>
#include <math.h>

#define PRODUCT_TYPES (IG_FLOATS | IG_WIDE_INTEGERS)

/* The dimension that is summed over; it is the last one if `depth_last`, else the one before. */
static ig_dim depth_of(const ig_type *t, bool depth_last) {
    return t->dim[t->rank == 1 || depth_last ? t->rank - 1 : t->rank - 2];
}

ig_status ig_matmul_shape(const ig_fact *a, const ig_fact *b, bool transpose_a, bool transpose_b,
                          ig_type *y) {
    IG_TRY(ig_expect_rank(a, "input A", 1, IG_MAX_RANK));
    IG_TRY(ig_expect_rank(b, "input B", 1, IG_MAX_RANK));
    ig_dim depth = depth_of(&a->type, !transpose_a);
    IG_TRY(
        ig_expect_dim(&depth, depth_of(&b->type, transpose_b), "the inner dimension of A and B"));
    ig_type result = ig_tensor_type(y->dtype, (int)ig_max(a->type.rank - 2, 0), a->type.dim);
    ig_type batch = ig_tensor_type(y->dtype, (int)ig_max(b->type.rank - 2, 0), b->type.dim);
    IG_TRY(ig_broadcast(&result, &batch));
    if (a->type.rank > 1) result.dim[result.rank++] = depth_of(&a->type, transpose_a);
    if (b->type.rank > 1) result.dim[result.rank++] = depth_of(&b->type, !transpose_b);
    *y = result;
    return IG_OK;
}

/* An operand as a stack of matrices, whose lines are the rows of A or the columns of B. */
typedef struct operand {
    const ig_tensor *tensor;
    int64_t lines, depth;
    int64_t line_step, depth_step;
    int64_t first; /* of the current matrix */
} operand;

static operand operand_of(const ig_tensor *t, bool depth_last) {
    int64_t last = t->dim[t->rank - 1], before = t->rank > 1 ? t->dim[t->rank - 2] : 1;
    if (depth_last || t->rank == 1) return (operand){t, before, last, last, 1, 0};
    return (operand){t, last, before, 1, last, 0};
}

/* Moves to the matrix that is broadcast to matrix number `matrix` of `y`. */
static void select_matrix(operand *o, const ig_tensor *y, int batch_rank, int64_t matrix) {
    int64_t pitch = o->lines * o->depth;
    o->first = 0;
    for (int axis = o->tensor->rank - 3, at = batch_rank - 1; axis >= 0; axis--, at--) {
        if (o->tensor->dim[axis] > 1) o->first += matrix % y->dim[at] * pitch;
        matrix /= y->dim[at];
        pitch *= o->tensor->dim[axis];
    }
}

typedef struct multiplication {
    const ig_matmul *m;
    operand a, b;
    bool integer;
    int64_t matrix;
} multiplication;

static void read_line(const operand *o, int64_t line, ig_number *to) {
    ig_widen_numbers(o->tensor, o->first + line * o->line_step, o->depth_step, o->depth, to);
}

static void read_row(void *self, int64_t row, ig_number *to, bool *absent) {
    read_line(&((const multiplication *)self)->a, row, to);
    *absent = false;
}

static void read_column(void *self, int64_t column, ig_number *to) {
    read_line(&((const multiplication *)self)->b, column, to);
}

static void write_output(void *self, int64_t row, int64_t column, ig_number sum) {
    const multiplication *v = self;
    if (v->m->bias) sum = ig_add_numbers(v->integer, sum, ig_get_number(v->m->bias, column));
    ig_put_number(v->m->y, (v->matrix * v->a.lines + row) * v->b.lines + column, sum);
}

void ig_multiply_range(const ig_matmul *m, ig_span range, ig_arena *scratch) {
    if (range.first >= range.end) return;
    multiplication v = {.m = m,
                        .a = operand_of(m->a, !m->transpose_a),
                        .b = operand_of(m->b, m->transpose_b),
                        .integer = ig_is_integer(m->y->dtype)};
    /* With a single B, the matrices of A are one tall matrix. */
    if (m->b->rank <= 2 && !m->transpose_a) v.a.lines = ig_count_between(m->a, 0, m->a->rank - 1);
    ig_contraction p = {.integer = v.integer,
                        .segments = 1,
                        .length = v.a.depth,
                        .self = &v,
                        .read_row = read_row,
                        .read_column = read_column,
                        .write = write_output};
    ig_reserve_contraction(&p, (range.end - range.first) / v.b.lines, scratch);
    int batch_rank = (int)ig_max(m->a->rank, m->b->rank) - 2;
    for (ig_rectangle b; ig_take_rectangle(&range, v.a.lines, v.b.lines, &b);) {
        v.matrix = b.matrix;
        select_matrix(&v.a, m->y, batch_rank, b.matrix);
        select_matrix(&v.b, m->y, batch_rank, b.matrix);
        ig_contract(&p, b.rows, b.columns);
    }
}

static ig_status matmul_shape(const ig_shape_call *s) {
    return ig_matmul_shape(s->in[0], s->in[1], false, false, &s->out[0].type);
}

static ig_status matmul_reference(const ig_call *c) {
    ig_matmul m = {.a = c->in[0], .b = c->in[1], .y = c->out[0]};
    ig_multiply_range(&m, (ig_span){c->first, c->end}, c->scratch);
    return IG_OK;
}

static ig_status gemm_shape(const ig_shape_call *s) {
    ig_type *y = &s->out[0].type;
    IG_TRY(ig_expect_rank(s->in[1], "input B", 2, 2));
    IG_TRY(ig_matmul_shape(s->in[0], s->in[1], ig_attr_int(s->node, "transA"),
                           ig_attr_int(s->node, "transB"), y));
    return s->in[2] ? ig_expect_broadcasts_to(&s->in[2]->type, y, "input C") : IG_OK;
}

static bool is_whole(double value) {
    return value == trunc(value) && fabs(value) < 0x1p63;
}

/* y = alpha * product + beta * addend, where `addend` may be NULL. */
static void scale_and_add(ig_tensor *y, double alpha, const ig_tensor *product, double beta,
                          const ig_tensor *addend) {
    bool exact = ig_is_integer(y->dtype) && is_whole(alpha) && (!addend || is_whole(beta));
    int64_t strides[IG_MAX_RANK] = {0}, index[IG_MAX_RANK] = {0};
    if (addend) ig_broadcast_strides(addend, y->rank, strides);
    for (int64_t i = 0, count = ig_count(y); i < count; i++) {
        int64_t at = ig_offset(y->rank, index, strides);
        if (exact) {
            uint64_t sum = (uint64_t)(int64_t)alpha * ig_get_number(product, i).whole;
            if (addend) sum += (uint64_t)(int64_t)beta * ig_get_number(addend, at).whole;
            ig_put_int(y, i, (int64_t)sum);
        } else {
            ig_put(y, i, alpha * ig_get(product, i) + (addend ? beta * ig_get(addend, at) : 0));
        }
        ig_next_index(y->rank, y->dim, index);
    }
}

static ig_status gemm_reference(const ig_call *c) {
    ig_tensor *y = c->out[0];
    ig_matmul m = {.a = c->in[0],
                   .b = c->in[1],
                   .y = ig_is_integer(y->dtype) ? y : ig_tensor_like(c->scratch, IG_FLOAT64, y),
                   .transpose_a = ig_attr_int(c->node, "transA"),
                   .transpose_b = ig_attr_int(c->node, "transB")};
    ig_multiply(&m, c->scratch);
    double beta = ig_attr_float(c->node, "beta");
    scale_and_add(y, ig_attr_float(c->node, "alpha"), m.y, beta, beta == 0 ? NULL : c->in[2]);
    return IG_OK;
}

enum { TOKENS, WEIGHTS, GROUPS, GROUP_BIAS };

static ig_status grouped_shape(const ig_shape_call *s) {
    const ig_type *x = &s->in[TOKENS]->type, *w = &s->in[WEIGHTS]->type;
    bool transposed = ig_attr_int(s->node, "transB");
    IG_TRY(ig_expect_rank(s->in[WEIGHTS], "input weights", 3, 3));
    ig_dim columns = depth_of(w, !transposed);
    IG_TRY(ig_expect_shape(s->in[TOKENS], "the input",
                           IG_DIMS(IG_DIM_UNKNOWN, depth_of(w, transposed))));
    IG_TRY(
        ig_expect_shape(s->in[GROUPS], "input group_indices", IG_DIMS(x->dim[0], IG_DIM_UNKNOWN)));
    s->out[0].type =
        ig_tensor_type(x->dtype, IG_DIMS(x->dim[0], s->in[GROUPS]->type.dim[1], columns));
    return ig_expect_shape(s->in[GROUP_BIAS], "input bias", IG_DIMS(w->dim[0], columns));
}

static ig_status grouped_reference(const ig_call *c) {
    const ig_tensor *groups = c->in[GROUPS], *bias = c->in[GROUP_BIAS];
    operand tokens = operand_of(c->in[TOKENS], true);
    operand weights = operand_of(c->in[WEIGHTS], ig_attr_int(c->node, "transB"));
    ig_number *row = IG_NEW(c->scratch, ig_number, tokens.depth);
    ig_number *column = IG_NEW(c->scratch, ig_number, tokens.depth);
    for (int64_t choice = 0; choice < ig_count(groups); choice++) {
        int64_t group = ig_get_int(groups, choice), count = c->in[WEIGHTS]->dim[0];
        if (group < 0 || group >= count)
            return IG_INVALID("group_indices holds %" PRId64 ", but there are %" PRId64 " groups",
                              group, count);
        weights.first = group * weights.lines * weights.depth;
        read_line(&tokens, choice / groups->dim[1], row);
        for (int64_t j = 0; j < weights.lines; j++) {
            read_line(&weights, j, column);
            double sum = ig_dot(&row->real, &column->real, tokens.depth);
            if (bias) sum += ig_get(bias, group * weights.lines + j);
            ig_put(c->out[0], choice * weights.lines + j, sum);
        }
    }
    return IG_OK;
}

const ig_op ig_matmul_ops[] = {
    {.name = "MatMul",
     .since = 1,
     .inputs = "T T",
     .T = PRODUCT_TYPES,
     .flags = IG_OP_RANGED,
     .arithmetic = ig_matmul_arithmetic,
     .shape = matmul_shape,
     .reference = matmul_reference},
    {.name = "Gemm",
     .since = 1,
     .inputs = "T T T?",
     .T = PRODUCT_TYPES,
     .attrs = IG_ATTRS(IG_FLOAT("alpha", 1), IG_FLOAT("beta", 1), IG_INT("transA", 0),
                       IG_INT("transB", 0)),
     .arithmetic = ig_gemm_arithmetic,
     .shape = gemm_shape,
     .reference = gemm_reference},
    {.name = "GroupedMatMul",
     .since = 29,
     .inputs = "T T i T?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("transB", 0)),
     .shape = grouped_shape,
     .reference = grouped_reference},
    {0},
};
