/* Convolutions and products of 8-bit operands: zero points off, the plain kernel, then scales. */
#include "ops/arithmetic.h"
#include "ops/checks.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

#include <math.h>

/* The inputs of the QLinear operators, and of the Integer ones. */
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };
enum { INTEGER_A, INTEGER_B, INTEGER_A_ZERO, INTEGER_B_ZERO };

/* A scale or zero point is a single value, a vector along one axis of its operand, or a tensor
 * that broadcasts to it. `from_end` counts that axis from the last, which is 1. */
static ig_tensor broadcastable(const ig_tensor *parameter, int from_end) {
    ig_tensor result = *parameter;
    if (ig_count(parameter) == 1)
        result.rank = 0;
    else if (parameter->rank == 1)
        while (result.rank < from_end) result.dim[result.rank++] = 1;
    return result;
}

/* Reads a parameter along the rows of a tensor that it broadcasts to. */
typedef struct row_reader {
    ig_tensor parameter;
    int64_t strides[IG_MAX_RANK];
    ig_number *row;
    int64_t loaded; /* where `row` came from */
} row_reader;

static row_reader reader_of(ig_arena *arena, const ig_tensor *parameter, int from_end,
                            const ig_tensor *like) {
    row_reader r = {.parameter = broadcastable(parameter, from_end),
                    .row = IG_NEW(arena, ig_number, ig_row_stride(like)),
                    .loaded = -1};
    ig_broadcast_strides(&r.parameter, like->rank, r.strides);
    return r;
}

static const ig_number *read_row(row_reader *r, const ig_tensor *like, const int64_t *index) {
    int last = like->rank - 1;
    int64_t first = ig_offset(last, index, r->strides);
    if (first != r->loaded)
        ig_widen_numbers(&r->parameter, first, r->strides[last], like->dim[last], r->row);
    r->loaded = first;
    return r->row;
}

/* values - zero_point, as int16 or float64. `zero_point` may be NULL. */
static ig_tensor *centered(ig_arena *arena, const ig_tensor *values, const ig_tensor *zero_point,
                           int from_end, bool integer) {
    ig_tensor *result = ig_tensor_like(arena, integer ? IG_INT16 : IG_FLOAT64, values);
    int64_t count = ig_count(values), length = ig_row_stride(values), index[IG_MAX_RANK] = {0};
    if (!count) return result;
    if (!zero_point) zero_point = ig_new_tensor(arena, values->dtype, 0, values->dim);
    row_reader zeros = reader_of(arena, zero_point, from_end, values);
    ig_number *row = IG_NEW(arena, ig_number, length);
    bool wholes = ig_is_integer(values->dtype);
    for (int64_t at = 0; at < count; at += length) {
        const ig_number *zero = read_row(&zeros, values, index);
        ig_widen_numbers(values, at, 1, length, row);
        for (int64_t i = 0; i < length; i++) {
            if (integer)
                ((int16_t *)result->data)[at + i] = (int16_t)(row[i].whole - zero[i].whole);
            else
                ((double *)result->data)[at + i] =
                    wholes ? (double)(int64_t)(row[i].whole - zero[i].whole)
                           : row[i].real - zero[i].real;
        }
        ig_next_index(values->rank - 1, values->dim, index);
    }
    return result;
}

/* Scales the sums into the output. The multiplier is a float32, as in the tools that chose it. */
static void requantize(const ig_call *c, const ig_tensor *sums, int b_from_end) {
    ig_tensor *y = c->out[0];
    row_reader a_scales = reader_of(c->scratch, c->in[A_SCALE], 2, sums);
    row_reader b_scales = reader_of(c->scratch, c->in[B_SCALE], b_from_end, sums);
    float y_scale = (float)ig_get(c->in[Y_SCALE], 0);
    double zero = ig_get(c->in[Y_ZERO], 0);
    int64_t count = ig_count(sums), length = ig_row_stride(sums), index[IG_MAX_RANK] = {0};
    for (int64_t at = 0; at < count; at += length) {
        const ig_number *a = read_row(&a_scales, sums, index),
                        *b = read_row(&b_scales, sums, index);
        for (int64_t i = 0; i < length; i++) {
            float value = (float)ig_get(sums, at + i) * ((float)(a[i].real * b[i].real) / y_scale);
            if (ig_is_integer(y->dtype))
                ig_put_nearest(y, at + i, nearbyintf(value) + zero);
            else
                ig_put_bits(y, at + i, ig_encode_float(y->dtype, value + zero, true));
        }
        ig_next_index(sums->rank - 1, sums->dim, index);
    }
}

static bool may_be_single(const ig_fact *parameter) {
    ig_dim count = parameter ? ig_type_count(&parameter->type) : ig_dim_of(1);
    return !ig_dim_differs(count, ig_dim_of(1));
}

static ig_status check_output_parameters(const ig_shape_call *s) {
    s->out[0].type.dtype = s->in[Y_ZERO]->type.dtype;
    IG_TRY(ig_expect_single(s->in[Y_SCALE], "input y_scale"));
    return ig_expect_single(s->in[Y_ZERO], "input y_zero_point");
}

/* ---- Convolutions ---- */

static ig_status check_per_filter(const ig_fact *parameter, const char *what, const ig_fact *w) {
    return may_be_single(parameter) ? IG_OK : ig_expect_shape(parameter, what, 1, w->type.dim);
}

static ig_status conv_integer_shape(const ig_shape_call *s) {
    s->out[0].type.dtype = IG_INT32;
    IG_TRY(ig_conv_shape(s->node, s->in[INTEGER_A], s->in[INTEGER_B], NULL, &s->out[0].type));
    IG_TRY(ig_expect_single(s->in[INTEGER_A_ZERO], "input x_zero_point"));
    return check_per_filter(s->in[INTEGER_B_ZERO], "input w_zero_point", s->in[INTEGER_B]);
}

static ig_status conv_integer_reference(const ig_call *c) {
    const ig_tensor *w = c->in[INTEGER_B];
    ig_convolve(c->node, centered(c->scratch, c->in[INTEGER_A], c->in[INTEGER_A_ZERO], 1, true),
                centered(c->scratch, w, c->in[INTEGER_B_ZERO], w->rank, true), NULL, c->out[0],
                (ig_span){0, ig_count(c->out[0])}, c->scratch);
    return IG_OK;
}

static ig_status linear_conv_shape(const ig_shape_call *s) {
    if (s->in[BIAS] && s->in[BIAS]->type.dtype != IG_INT32)
        return IG_INVALID("input B is %s, expected int32", ig_dtype_name(s->in[BIAS]->type.dtype));
    IG_TRY(ig_conv_shape(s->node, s->in[A], s->in[B], s->in[BIAS], &s->out[0].type));
    IG_TRY(ig_expect_single(s->in[A_SCALE], "input x_scale"));
    IG_TRY(ig_expect_single(s->in[A_ZERO], "input x_zero_point"));
    IG_TRY(check_per_filter(s->in[B_SCALE], "input w_scale", s->in[B]));
    IG_TRY(check_per_filter(s->in[B_ZERO], "input w_zero_point", s->in[B]));
    return check_output_parameters(s);
}

static ig_status linear_conv_reference(const ig_call *c) {
    ig_tensor *sums = ig_tensor_like(c->scratch, IG_INT32, c->out[0]);
    ig_convolve(c->node, centered(c->scratch, c->in[A], c->in[A_ZERO], 1, true),
                centered(c->scratch, c->in[B], c->in[B_ZERO], sums->rank, true), c->in[BIAS], sums,
                (ig_span){0, ig_count(sums)}, c->scratch);
    requantize(c, sums, sums->rank - 1);
    return IG_OK;
}

/* ---- Matrix products ---- */

/* `from_end` is 2 for the rows of A, and 1 for the columns of B. */
static ig_status check_per_line(const ig_fact *parameter, const char *what, const ig_fact *operand,
                                int from_end) {
    if (may_be_single(parameter)) return IG_OK;
    ig_type lines = operand->type;
    if (lines.rank == 1) return ig_expect_single(parameter, what);
    if (parameter->type.rank == 1)
        return ig_expect_shape(parameter, what, IG_DIMS(lines.dim[lines.rank - from_end]));
    lines.dim[lines.rank - (3 - from_end)] = ig_dim_of(1);
    return ig_expect_broadcasts_to(&parameter->type, &lines, what);
}

static ig_status matmul_integer_shape(const ig_shape_call *s) {
    const ig_fact *a = s->in[INTEGER_A], *b = s->in[INTEGER_B];
    s->out[0].type.dtype = IG_INT32;
    IG_TRY(ig_matmul_shape(a, b, false, false, &s->out[0].type));
    IG_TRY(check_per_line(s->in[INTEGER_A_ZERO], "input a_zero_point", a, 2));
    return check_per_line(s->in[INTEGER_B_ZERO], "input b_zero_point", b, 1);
}

static ig_status matmul_integer_reference(const ig_call *c) {
    ig_matmul m = {.a = centered(c->scratch, c->in[INTEGER_A], c->in[INTEGER_A_ZERO], 2, true),
                   .b = centered(c->scratch, c->in[INTEGER_B], c->in[INTEGER_B_ZERO], 1, true),
                   .y = c->out[0]};
    ig_multiply(&m, c->scratch);
    return IG_OK;
}

static ig_status linear_matmul_shape(const ig_shape_call *s) {
    IG_TRY(ig_matmul_shape(s->in[A], s->in[B], false, false, &s->out[0].type));
    IG_TRY(check_per_line(s->in[A_SCALE], "input a_scale", s->in[A], 2));
    IG_TRY(check_per_line(s->in[A_ZERO], "input a_zero_point", s->in[A], 2));
    IG_TRY(check_per_line(s->in[B_SCALE], "input b_scale", s->in[B], 1));
    IG_TRY(check_per_line(s->in[B_ZERO], "input b_zero_point", s->in[B], 1));
    return check_output_parameters(s);
}

static ig_status linear_matmul_reference(const ig_call *c) {
    const ig_tensor *a = c->in[A], *b = c->in[B];
    bool integer = ig_is_integer(a->dtype) && ig_is_integer(b->dtype);
    /* The sums keep the axes that a vector operand drops, so that the scales line up. */
    ig_tensor shape = *c->out[0];
    shape.rank = (int)ig_max(2, ig_max(a->rank, b->rank));
    shape.dim[shape.rank - 2] = a->rank > 1 ? a->dim[a->rank - 2] : 1;
    shape.dim[shape.rank - 1] = b->rank > 1 ? b->dim[b->rank - 1] : 1;
    ig_matmul m = {.a = centered(c->scratch, a, c->in[A_ZERO], 2, integer),
                   .b = centered(c->scratch, b, c->in[B_ZERO], 1, integer),
                   .y = ig_tensor_like(c->scratch, integer ? IG_INT32 : IG_FLOAT64, &shape)};
    ig_multiply(&m, c->scratch);
    requantize(c, m.y, 1);
    return IG_OK;
}

static double linear_conv_arithmetic(const ig_call *c) {
    return ig_filter_operations(c->out[0], c->in[3]);
}

const ig_op ig_quantized_product_ops[] = {
    {.name = "ConvInteger",
     .since = 10,
     .inputs = "T U T? U?",
     .T = IG_BYTE_INTEGERS,
     .U = IG_BYTE_INTEGERS,
     .attrs = IG_ATTRS(IG_CONV_ATTRS),
     .arithmetic = ig_conv_arithmetic,
     .shape = conv_integer_shape,
     .reference = conv_integer_reference},
    {.name = "QLinearConv",
     .since = 10,
     .inputs = "T f T U f U f V i?",
     .T = IG_BYTE_INTEGERS,
     .U = IG_BYTE_INTEGERS,
     .V = IG_BYTE_INTEGERS,
     .attrs = IG_ATTRS(IG_CONV_ATTRS),
     .arithmetic = linear_conv_arithmetic,
     .shape = linear_conv_shape,
     .reference = linear_conv_reference},
    {.name = "MatMulInteger",
     .since = 10,
     .inputs = "T U T? U?",
     .T = IG_BYTE_INTEGERS,
     .U = IG_BYTE_INTEGERS,
     .arithmetic = ig_matmul_arithmetic,
     .shape = matmul_integer_shape,
     .reference = matmul_integer_reference},
    {.name = "QLinearMatMul",
     .since = 10,
     .inputs = "T f T U f U f V",
     .T = IG_BYTE_INTEGERS | IG_FLOAT8S,
     .U = IG_BYTE_INTEGERS | IG_FLOAT8S,
     .V = IG_BYTE_INTEGERS | IG_FLOAT8S,
     .arithmetic = ig_matmul_arithmetic,
     .shape = linear_matmul_shape,
     .reference = linear_matmul_reference},
    {0},
};
