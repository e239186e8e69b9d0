/* MatMulNBits: a product with weights of 2, 4 or 8 bits, each block of which has its own scale.
 * Columns are unpacked one at a time, so the weights never exist as floats. */
#include "ops/arithmetic.h"
#include "ops/checks.h"
#include "ops/nn/product.h"

#include <inttypes.h>

enum { A, B, SCALES, ZERO_POINTS, BLOCK_INDICES, BIAS };

typedef struct packing {
    int64_t depth, columns, bits, block_size;
    int64_t blocks, column_bytes, zero_point_bytes; /* of one column */
} packing;

static ig_status read_packing(const ig_node *node, packing *p) {
    IG_TRY(ig_refuse_attr(node, "weight_prepacked"));
    IG_TRY(ig_attr_between(node, "K", 0, INT32_MAX, &p->depth));
    IG_TRY(ig_attr_between(node, "N", 0, INT32_MAX, &p->columns));
    IG_TRY(ig_attr_between(node, "block_size", 16, INT32_MAX, &p->block_size));
    p->bits = ig_attr_int(node, "bits");
    if (p->bits != 2 && p->bits != 4 && p->bits != 8)
        return IG_INVALID("attribute 'bits' is %" PRId64 ", expected 2, 4 or 8", p->bits);
    if (p->block_size & (p->block_size - 1))
        return IG_INVALID("attribute 'block_size' is %" PRId64 ", expected a power of two",
                          p->block_size);
    p->blocks = ig_ceil_div(p->depth, p->block_size);
    p->column_bytes = p->blocks * p->block_size * p->bits / 8;
    p->zero_point_bytes = ig_ceil_div(p->blocks * p->bits, 8);
    return IG_OK;
}

static ig_status nbits_shape(const ig_shape_call *s) {
    packing p;
    ig_type *y = &s->out[0].type;
    IG_TRY(read_packing(s->node, &p));
    IG_TRY(ig_expect_rank(s->in[A], "input A", 1, IG_MAX_RANK));
    *y = s->in[A]->type;
    IG_TRY(
        ig_expect_dim(&y->dim[y->rank - 1], ig_dim_of(p.depth), "the last dimension of A and K"));
    y->dim[y->rank - 1] = ig_dim_of(p.columns);
    IG_TRY(ig_expect_count(s->in[BIAS], "input bias", p.columns));
    /* Empty weights stand for zeros. */
    ig_dim bytes = ig_type_count(&s->in[B]->type);
    if (!ig_dim_at_least(bytes, 1)) return IG_OK;
    /* Quantizers write these inputs both flat and with a row for each column. */
    const ig_fact *zeros = s->in[ZERO_POINTS];
    bool packed = zeros && zeros->type.dtype == IG_UINT8;
    IG_TRY(ig_expect_count(s->in[B], "input B", p.columns * p.column_bytes));
    IG_TRY(ig_expect_count(s->in[SCALES], "input scales", p.columns * p.blocks));
    IG_TRY(ig_expect_count(zeros, "input zero_points",
                           p.columns * (packed ? p.zero_point_bytes : p.blocks)));
    const ig_fact *indices = s->in[BLOCK_INDICES];
    if (indices && ig_dim_is(ig_type_count(&indices->type), p.blocks * p.block_size)) return IG_OK;
    return ig_expect_count(indices, "input g_idx", p.depth);
}

typedef struct product {
    const ig_call *call;
    packing packing;
    int64_t depth;
    const int64_t *block_of; /* for each row of the weights */
    double *scales, *zeros;  /* of the current column */
} product;

static int unpack(const uint8_t *bytes, int64_t index, int64_t bits) {
    uint64_t bit = (uint64_t)(index * bits);
    return bytes[bit / 8] >> (bit % 8) & ((1 << bits) - 1);
}

static void read_zero_points(const product *v, int64_t column) {
    const ig_tensor *given = v->call->in[ZERO_POINTS];
    const packing *p = &v->packing;
    if (given && given->dtype != IG_UINT8) {
        ig_widen_reals(given, column * p->blocks, 1, p->blocks, v->zeros);
        return;
    }
    const uint8_t *bytes =
        given ? (const uint8_t *)given->data + column * p->zero_point_bytes : NULL;
    for (int64_t block = 0; block < p->blocks; block++)
        v->zeros[block] = bytes ? unpack(bytes, block, p->bits) : 1 << (p->bits - 1);
}

static void read_column(void *self, int64_t column, ig_number *to) {
    const product *v = self;
    const packing *p = &v->packing;
    if (!v->depth) return;
    ig_widen_reals(v->call->in[SCALES], column * p->blocks, 1, p->blocks, v->scales);
    read_zero_points(v, column);
    const uint8_t *bytes = (const uint8_t *)v->call->in[B]->data + column * p->column_bytes;
    for (int64_t k = 0; k < v->depth; k++)
        to[k].real =
            (unpack(bytes, k, p->bits) - v->zeros[v->block_of[k]]) * v->scales[v->block_of[k]];
}

static void read_row(void *self, int64_t row, ig_number *to, bool *absent) {
    const product *v = self;
    ig_widen_numbers(v->call->in[A], row * v->depth, 1, v->depth, to);
    *absent = false;
}

static void write_output(void *self, int64_t row, int64_t column, ig_number sum) {
    const product *v = self;
    const ig_tensor *bias = v->call->in[BIAS];
    ig_put(v->call->out[0], row * v->packing.columns + column,
           sum.real + (bias ? ig_get(bias, column) : 0));
}

static ig_status assign_blocks(product *v) {
    const ig_tensor *given = v->call->in[BLOCK_INDICES];
    int64_t *block_of = IG_NEW(v->call->scratch, int64_t, v->depth);
    for (int64_t k = 0; k < v->depth; k++) {
        block_of[k] = given ? ig_get_int(given, k) : k / v->packing.block_size;
        if (block_of[k] < 0 || block_of[k] >= v->packing.blocks)
            return IG_INVALID("g_idx holds %" PRId64 ", but there are %" PRId64 " blocks",
                              block_of[k], v->packing.blocks);
    }
    v->block_of = block_of;
    return IG_OK;
}

static ig_status nbits_reference(const ig_call *c) {
    if (c->first >= c->end) return IG_OK;
    product v = {.call = c};
    IG_TRY(read_packing(c->node, &v.packing));
    v.depth = ig_count(c->in[B]) ? v.packing.depth : 0;
    v.scales = IG_NEW(c->scratch, double, v.packing.blocks);
    v.zeros = IG_NEW(c->scratch, double, v.packing.blocks);
    IG_TRY(assign_blocks(&v));
    ig_contraction p = {.segments = 1,
                        .length = v.depth,
                        .self = &v,
                        .read_row = read_row,
                        .read_column = read_column,
                        .write = write_output};
    int64_t columns = v.packing.columns, rows = ig_count(c->out[0]) / columns;
    ig_reserve_contraction(&p, (c->end - c->first) / columns, c->scratch);
    ig_span range = {c->first, c->end};
    for (ig_rectangle r; ig_take_rectangle(&range, rows, columns, &r);)
        ig_contract(&p, r.rows, r.columns);
    return IG_OK;
}

const ig_op ig_contrib_nbits_ops[] = {
    {.name = "MatMulNBits",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T U T V? i? T?",
     .T = IG_FLOATS,
     .U = IG_ONLY(IG_UINT8),
     .V = IG_FLOATS | IG_ONLY(IG_UINT8),
     .attrs = IG_ATTRS(IG_REQUIRED("K", IG_ATTR_INT), IG_REQUIRED("N", IG_ATTR_INT),
                       IG_INT("accuracy_level", 0), IG_INT("bits", 4),
                       IG_REQUIRED("block_size", IG_ATTR_INT), IG_INT("weight_prepacked", 0)),
     .flags = IG_OP_RANGED,
     .arithmetic = ig_matmul_arithmetic,
     .shape = nbits_shape,
     .reference = nbits_reference},
    {0},
};
