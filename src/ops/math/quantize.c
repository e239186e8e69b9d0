/* Linear quantization: per tensor, per axis and in blocks. */
#include "ops/math/rules.h"
#include "ops/math/stream.h"

#include <math.h>

#define QUANTIZED                                                                                  \
    (IG_ONLY(IG_INT8) | IG_ONLY(IG_UINT8) | IG_ONLY(IG_INT16) | IG_ONLY(IG_UINT16) |               \
     IG_NARROW_INTEGERS | (IG_NARROW_FLOATS & ~IG_ONLY(IG_FLOAT8E8M0)))
#define REALS (IG_FLOATS & ~IG_ONLY(IG_FLOAT64))
#define SCALES (REALS | IG_ONLY(IG_FLOAT8E8M0))

enum { X, SCALE, ZERO_POINT };

/* ---- Shapes ---- */

static ig_status check_blocks(const ig_shape_call *s, int axis, int64_t block) {
    const ig_type *x = &s->in[X]->type;
    IG_TRY(ig_expect_rank(s->in[SCALE], "a scale for blocks", x->rank, x->rank));
    for (int i = 0; i < x->rank; i++) {
        ig_dim expected = i == axis ? ig_dim_ceil_div(x->dim[i], ig_dim_of(block)) : x->dim[i];
        IG_TRY(ig_expect_dim(&expected, s->in[SCALE]->type.dim[i], "the blocks and their scales"));
    }
    return IG_OK;
}

/* A scale with one element serves the whole tensor, whatever its rank: tools write [] and [1]. */
static ig_status check_parameters(const ig_shape_call *s) {
    const ig_type *x = &s->in[X]->type;
    ig_dim scales = ig_type_count(&s->in[SCALE]->type);
    if (s->in[ZERO_POINT])
        IG_TRY(ig_expect_dim(&scales, ig_type_count(&s->in[ZERO_POINT]->type),
                             "the scales and zero points"));
    int64_t block = ig_attr_int(s->node, "block_size");
    if (block < 0)
        return IG_INVALID("attribute 'block_size' is %lld, expected 0 or more", (long long)block);
    if (!ig_dim_differs(scales, ig_dim_of(1)) || x->rank == IG_UNKNOWN_RANK ||
        s->in[SCALE]->type.rank == IG_UNKNOWN_RANK)
        return IG_OK;
    int axis;
    IG_TRY(ig_resolve_axis(ig_attr_int(s->node, "axis"), x->rank, &axis));
    if (block) return check_blocks(s, axis, block);
    IG_TRY(ig_expect_rank(s->in[SCALE], "a scale for an axis", 1, 1));
    return ig_expect_dim(&scales, x->dim[axis], "the scales and their axis");
}

static ig_status quantize_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_like_input(s));
    ig_dtype implied = s->in[ZERO_POINT] ? s->in[ZERO_POINT]->type.dtype : IG_UINT8, precision;
    ig_dtype *dtype = &s->out[0].type.dtype;
    IG_TRY(ig_dtype_attribute(s->node, "precision", IG_FLOATS, IG_UNDEFINED, &precision));
    IG_TRY(ig_dtype_attribute(s->node, "output_dtype", QUANTIZED, implied, dtype));
    if (s->in[ZERO_POINT] && implied != IG_UNDEFINED && implied != *dtype)
        return IG_INVALID("attribute 'output_dtype' is %s, but the zero point is %s",
                          ig_dtype_name(*dtype), ig_dtype_name(implied));
    return check_parameters(s);
}

static ig_status dequantize_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_like_input(s));
    ig_dtype *dtype = &s->out[0].type.dtype;
    IG_TRY(ig_dtype_attribute(s->node, "output_dtype", REALS, s->in[SCALE]->type.dtype, dtype));
    if (*dtype == IG_FLOAT8E8M0) return IG_INVALID("a float8e8m0 scale needs 'output_dtype'");
    return check_parameters(s);
}

/* ---- Each element's scale and zero point ---- */

/* The tensor is seen as [outer, length, inner], with the quantization axis in the middle. */
typedef struct parameters {
    const double *scales, *zero_points;
    int64_t length, inner;
    int64_t block; /* 0 unless there are blocks */
} parameters;

typedef struct run {
    int count;
    double value[IG_RUN], scale[IG_RUN], zero_point[IG_RUN];
} run;

static parameters parameters_of(const ig_call *c) {
    const ig_tensor *x = c->in[X], *zero_point = c->in[ZERO_POINT];
    int64_t count = ig_count(c->in[SCALE]);
    parameters p = {ig_all_reals(c->scratch, c->in[SCALE]),
                    zero_point ? ig_all_reals(c->scratch, zero_point)
                               : IG_NEW(c->scratch, double, count),
                    .length = 1, .inner = ig_count(x)};
    if (count == 1) return p;
    int axis = ig_own_axis(c);
    p.length = x->dim[axis];
    p.inner = ig_count_from(x, axis + 1);
    p.block = ig_attr_int(c->node, "block_size");
    return p;
}

/* The parameters of as many elements from `position` on as one span can describe. */
static ig_strided_span span_at(const parameters *p, int64_t position) {
    int64_t row = position / p->inner, column = position % p->inner, along = row % p->length;
    if (!p->block && p->inner == 1) return (ig_strided_span){along, 1, p->length - along};
    if (!p->block) return (ig_strided_span){along, 0, p->inner - column};
    int64_t block = row / p->length * ig_ceil_div(p->length, p->block) + along / p->block;
    if (p->inner > 1) return (ig_strided_span){block * p->inner + column, 1, p->inner - column};
    return (ig_strided_span){block, 0, ig_min(p->block - along % p->block, p->length - along)};
}

static void read_run(const parameters *p, ig_stream *in, int64_t first, run *r) {
    r->count = ig_run_length(first, ig_count(&in->tensor));
    ig_read_reals(in, r->value, r->count);
    for (int done = 0; done < r->count;) {
        ig_strided_span span = span_at(p, first + done);
        int end = (int)ig_min(r->count, done + span.count);
        for (int64_t at = span.first; done < end; done++, at += span.step) {
            r->scale[done] = p->scales[at];
            r->zero_point[done] = p->zero_points[at];
        }
    }
}

/* ---- Kernels ---- */

/* Rounds to even and saturates. NaN gives `low`. */
static int64_t nearest_code(double scaled, double zero_point, double low, double high) {
    double code = rint(scaled) + zero_point;
    code = code > low ? code : low;
    return (int64_t)(code < high ? code : high);
}

static ig_dtype division_type(const ig_call *c) {
    ig_dtype dtype = (ig_dtype)ig_attr_int(c->node, "precision");
    if (dtype == IG_UNDEFINED) dtype = c->in[SCALE]->dtype;
    if (dtype == IG_FLOAT8E8M0) return IG_FLOAT32;
    return dtype == IG_INT32 ? IG_FLOAT64 : dtype;
}

static void write_integer_codes(ig_stream *out, const run *r) {
    double low = (double)ig_lowest_integer(out->tensor.dtype);
    double high = (double)ig_highest_integer(out->tensor.dtype);
    int64_t codes[IG_RUN];
    for (int i = 0; i < r->count; i++)
        codes[i] = nearest_code(r->value[i], r->zero_point[i], low, high);
    ig_write_integers(out, codes, r->count);
}

static void write_float_codes(const ig_call *c, int64_t first, const run *r, bool saturate) {
    for (int i = 0; i < r->count; i++) {
        double code = c->in[ZERO_POINT] ? r->value[i] + r->zero_point[i] : r->value[i];
        ig_put_bits(c->out[0], first + i, ig_encode_float(c->out[0]->dtype, code, saturate));
    }
}

static ig_status quantize_reference(const ig_call *c) {
    parameters p = parameters_of(c);
    ig_dtype precision = division_type(c);
    bool saturate = ig_attr_int(c->node, "saturate");
    ig_stream in = ig_flat_stream(c->in[X]), out = ig_flat_stream(c->out[0]);
    for (int64_t first = 0, end = ig_count(c->in[X]); first < end; first += IG_RUN) {
        run r;
        read_run(&p, &in, first, &r);
        for (int i = 0; i < r.count; i++) {
            double x = ig_round_to(precision, r.value[i]);
            r.value[i] = ig_round_to(precision, x / ig_round_to(precision, r.scale[i]));
        }
        if (ig_is_float(c->out[0]->dtype))
            write_float_codes(c, first, &r, saturate);
        else
            write_integer_codes(&out, &r);
    }
    return IG_OK;
}

static ig_status dequantize_reference(const ig_call *c) {
    parameters p = parameters_of(c);
    ig_stream in = ig_flat_stream(c->in[X]), out = ig_flat_stream(c->out[0]);
    for (int64_t first = 0, end = ig_count(c->in[X]); first < end; first += IG_RUN) {
        run r;
        read_run(&p, &in, first, &r);
        for (int i = 0; i < r.count; i++)
            r.value[i] = (float)(r.value[i] - r.zero_point[i]) * r.scale[i];
        ig_write_reals(&out, r.value, r.count);
    }
    return IG_OK;
}

static ig_status dynamic_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_like_input(s));
    s->out[0].type.dtype = IG_UINT8;
    s->out[SCALE].type = ig_tensor_type(IG_FLOAT32, 0, NULL);
    s->out[ZERO_POINT].type = ig_tensor_type(IG_UINT8, 0, NULL);
    return IG_OK;
}

/* All in float32, because a wider quotient rounds some ties the other way. */
static ig_status dynamic_reference(const ig_call *c) {
    const float *x = c->in[X]->data;
    int64_t count = ig_count(c->in[X]);
    float least = 0, most = 0;
    for (int64_t i = 0; i < count; i++) {
        least = x[i] < least ? x[i] : least;
        most = x[i] > most ? x[i] : most;
    }
    float scale = most == least ? 1 : (most - least) / UINT8_MAX;
    double zero_point = (double)nearest_code(-least / scale, 0, 0, UINT8_MAX);
    uint8_t *codes = c->out[0]->data;
    for (int64_t i = 0; i < count; i++)
        codes[i] = (uint8_t)nearest_code(x[i] / scale, zero_point, 0, UINT8_MAX);
    ig_put(c->out[SCALE], 0, scale);
    ig_put(c->out[ZERO_POINT], 0, zero_point);
    return IG_OK;
}

#define LAYOUT_ATTRS IG_INT("axis", 1), IG_INT("block_size", 0), IG_INT("output_dtype", 0)

const ig_op ig_quantize_ops[] = {
    {.name = "QuantizeLinear",
     .since = 10,
     .inputs = "T U V?",
     .T = REALS | IG_ONLY(IG_INT32),
     .U = SCALES | IG_ONLY(IG_INT32),
     .V = QUANTIZED,
     .attrs = IG_ATTRS(LAYOUT_ATTRS, IG_INT("precision", 0), IG_INT("saturate", 1)),
     .flags = IG_OP_ANY_RANK,
     .shape = quantize_shape,
     .reference = quantize_reference},
    {.name = "DequantizeLinear",
     .since = 10,
     .inputs = "T U T?",
     .T = QUANTIZED | IG_ONLY(IG_INT32),
     .U = SCALES,
     .attrs = IG_ATTRS(LAYOUT_ATTRS),
     .flags = IG_OP_ANY_RANK | IG_OP_NEVER_FOLD,
     .shape = dequantize_shape,
     .reference = dequantize_reference},
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .inputs = "T",
     .T = IG_ONLY(IG_FLOAT32),
     .min_outputs = 3,
     .max_outputs = 3,
     .flags = IG_OP_ANY_RANK,
     .shape = dynamic_shape,
     .reference = dynamic_reference},
    {0},
};
