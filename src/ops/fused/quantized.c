/* The 8-bit convolution and matrix product. */
#include "ops/fused/quantized.h"

#include "ops/arithmetic.h"
#include "ops/fused/layers.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

#include <math.h>

bool ig_is_quantized_layer(const ig_node *node) {
    return ig_is_fused_op(node, "QConv") || ig_is_fused_op(node, "QMatMul");
}

ig_layer_coding ig_get_layer_coding(const ig_node *node) {
    ig_ints zero_points = ig_attr_ints(node, "w_zero_points");
    return (ig_layer_coding){
        .dynamic = (ig_dynamic)ig_attr_int(node, "dynamic"),
        .x = {ig_attr_float(node, "x_scale"), (int)ig_attr_int(node, "x_zero_point")},
        .w_scales = ig_attr_floats(node, "w_scales").items,
        .w_zero_points = zero_points.count ? zero_points.items : NULL};
}

ig_coding ig_coding_of_range(float low, float high) {
    low = fminf(low, 0);
    high = fmaxf(high, 0);
    float scale = high == low ? 1 : (high - low) / UINT8_MAX;
    return (ig_coding){scale, ig_quantize(-low, (ig_coding){scale, 0})};
}

/* ---- Shape rules ---- */

static ig_status check_input_coding(const ig_shape_call *s, ig_dynamic most_dynamic) {
    long long dynamic = ig_attr_int(s->node, "dynamic");
    long long zero_point = ig_attr_int(s->node, "x_zero_point");
    if (dynamic < IG_STATIC || dynamic > most_dynamic)
        return IG_INVALID("attribute 'dynamic' is %lld, expected 0 to %d", dynamic, most_dynamic);
    if (zero_point < 0 || zero_point > UINT8_MAX)
        return IG_INVALID("attribute 'x_zero_point' is %lld, expected 0 to 255", zero_point);
    ig_dtype found = s->in[0]->type.dtype, wanted = dynamic ? IG_FLOAT32 : IG_UINT8;
    if (found == wanted) return IG_OK;
    return IG_INVALID("input 0 is %s, expected %s", ig_dtype_name(found), ig_dtype_name(wanted));
}

static ig_status check_weight_coding(const ig_shape_call *s) {
    const ig_type *y = &s->out[0].type;
    size_t scales = ig_attr_floats(s->node, "w_scales").count;
    size_t zero_points = ig_attr_ints(s->node, "w_zero_points").count;
    if (zero_points && zero_points != scales)
        return IG_INVALID("has %zu zero points of weights, expected %zu", zero_points, scales);
    ig_dim count = ig_dim_of((int64_t)scales);
    return ig_expect_dim(&count, y->dim[y->rank - 1], "the number of scales and of channels");
}

static ig_status finish_shape(const ig_shape_call *s, ig_dynamic most_dynamic) {
    IG_TRY(check_input_coding(s, most_dynamic));
    IG_TRY(check_weight_coding(s));
    for (int i = IG_FIRST_EXTRA; i < s->in_count; i++) {
        ig_dtype dtype = s->in[i]->type.dtype;
        if (dtype != IG_FLOAT32 && dtype != IG_UINT8)
            return IG_INVALID("an input of the epilogue is %s, expected float32 or uint8",
                              ig_dtype_name(dtype));
    }
    s->out[0].type.dtype = ig_gives_codes(s->node) ? IG_UINT8 : IG_FLOAT32;
    return IG_OK;
}

static ig_status conv_shape(const ig_shape_call *s) {
    IG_TRY(ig_fused_conv_shape(s));
    return finish_shape(s, IG_DYNAMIC_TENSOR);
}

static ig_status matmul_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(s->in[1], "input B", 2, 2));
    IG_TRY(ig_fused_matmul_shape(s));
    return finish_shape(s, IG_DYNAMIC_ROWS);
}

/* ---- Reference kernels ---- */

/* The input less its zero point, in one or more equal parts that each have a scale. */
typedef struct centered_input {
    ig_tensor *values;
    int64_t parts;
    float *scales;
} centered_input;

static float center_floats(const float *x, int64_t count, int16_t *centered) {
    float low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    ig_coding coding = ig_coding_of_range(low, high);
    for (int64_t i = 0; i < count; i++)
        centered[i] = (int16_t)(ig_quantize(x[i], coding) - coding.zero_point);
    return coding.scale;
}

static centered_input center_input(const ig_call *c, const ig_layer_coding *coding) {
    const ig_tensor *x = c->in[0];
    int64_t parts = coding->dynamic == IG_DYNAMIC_ROWS ? ig_count_between(x, 0, x->rank - 1) : 1;
    int64_t length = ig_count(x) / parts;
    centered_input input = {ig_tensor_like(c->scratch, IG_INT16, x), parts,
                            IG_NEW(c->scratch, float, parts)};
    int16_t *centered = input.values->data;
    if (coding->dynamic == IG_STATIC) {
        const uint8_t *codes = x->data;
        for (int64_t i = 0; i < length; i++) centered[i] = codes[i] - coding->x.zero_point;
        input.scales[0] = coding->x.scale;
        return input;
    }
    int64_t outputs = ig_count(c->out[0]) / parts;
    for (int64_t part = c->first / outputs; part * outputs < c->end; part++) {
        const float *from = (const float *)x->data + part * length;
        input.scales[part] = center_floats(from, length, centered + part * length);
    }
    return input;
}

/* `axis` is that of the output channels. */
static const ig_tensor *center_weights(const ig_call *c, const ig_layer_coding *coding, int axis) {
    const ig_tensor *w = c->in[1];
    if (!coding->w_zero_points) return w;
    ig_tensor *result = ig_tensor_like(c->scratch, IG_INT16, w);
    const int8_t *from = w->data;
    int16_t *to = result->data;
    int64_t rows = ig_count_between(w, 0, axis), run = ig_count_from(w, axis + 1);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t channel = 0; channel < w->dim[axis]; channel++)
            for (int64_t i = 0; i < run; i++)
                *to++ = (int16_t)(*from++ - (int8_t)coding->w_zero_points[channel]);
    return result;
}

static void scale_sums(const ig_call *c, const ig_layer_coding *coding, const centered_input *x,
                       const ig_tensor *sums) {
    ig_tensor *result = ig_layer_result(c);
    int64_t channels = sums->dim[sums->rank - 1], outputs = ig_count(sums) / x->parts;
    for (int64_t i = c->first; i < c->end; i++) {
        float scale = x->scales[i / outputs] * coding->w_scales[i % channels];
        double bias = c->in[2] ? ig_get(c->in[2], i % channels) : 0;
        ig_put(result, i, ig_get(sums, i) * scale + bias);
    }
    ig_run_epilogue(c, result);
}

static ig_status layer_reference(const ig_call *c) {
    if (c->first >= c->end) return IG_OK;
    ig_layer_coding coding = ig_get_layer_coding(c->node);
    centered_input x = center_input(c, &coding);
    ig_tensor *sums = ig_tensor_like(c->scratch, IG_INT32, c->out[0]);
    ig_span range = {c->first, c->end};
    if (ig_is_fused_op(c->node, "QConv")) {
        ig_convolve(c->node, x.values, center_weights(c, &coding, 0), NULL, sums, range,
                    c->scratch);
    } else {
        bool transposed = ig_attr_int(c->node, "transB");
        ig_matmul m = {.a = x.values,
                       .b = center_weights(c, &coding, transposed ? 0 : 1),
                       .y = sums,
                       .transpose_b = transposed};
        ig_multiply_range(&m, range, c->scratch);
    }
    scale_sums(c, &coding, &x, sums);
    return IG_OK;
}

#define CODING_ATTRS                                                                               \
    IG_REQUIRED("w_scales", IG_ATTR_FLOATS), IG_INTS("w_zero_points"), IG_FLOAT("x_scale", 1),     \
        IG_INT("x_zero_point", 0), IG_INT("dynamic", IG_STATIC), IG_INTS("program")

#define QUANTIZED_LAYER                                                                            \
    .domain = IG_INGOT_DOMAIN, .since = 1, .inputs = "T U V? t*",                                  \
    .T = IG_ONLY(IG_UINT8) | IG_ONLY(IG_FLOAT32), .U = IG_ONLY(IG_INT8), .V = IG_ONLY(IG_FLOAT32), \
    .flags = IG_OP_RANGED, .reference = layer_reference

const ig_op ig_quantized_layer_ops[] = {
    {.name = "QConv",
     .attrs = IG_ATTRS(IG_CONV_ATTRS, CODING_ATTRS),
     .variant = IG_CONV_CHANNELS_LAST,
     .arithmetic = ig_conv_arithmetic,
     .shape = conv_shape,
     QUANTIZED_LAYER},
    {.name = "QMatMul",
     .attrs = IG_ATTRS(IG_INT("transB", 0), CODING_ATTRS),
     .arithmetic = ig_matmul_arithmetic,
     .shape = matmul_shape,
     QUANTIZED_LAYER},
    {0},
};
