/* DequantizePacked: the block formats of GGUF. Each decoder gives element `i` of one block. */
#include "ops/math/rules.h"
#include "ops/math/stream.h"

#include <math.h>
#include <string.h>

enum { LARGEST_BLOCK = 256 };

static float half(const uint8_t *bytes) {
    return (float)ig_decode_float(IG_FLOAT16, bytes[0] | (uint32_t)bytes[1] << 8);
}

/* Field `i` of `bits` bits, where each `span` bytes give their lowest fields, then their next. */
static int field(const uint8_t *bytes, int bits, int span, int i) {
    int per_byte = 8 / bits, layer = i / span;
    return bytes[layer / per_byte * span + i % span] >> layer % per_byte * bits & ((1 << bits) - 1);
}

static int signed_byte(uint8_t byte) {
    return byte < 128 ? byte : byte - 256;
}

static float times(float scale, int code) {
    return scale * (float)code;
}

/* ---- One scale a block ---- */

static float q1_0(const uint8_t *b, int i) {
    return field(b + 2, 1, 1, i) ? half(b) : -half(b);
}

static float q2_0(const uint8_t *b, int i) {
    return times(half(b), field(b + 2, 2, 1, i) - 1);
}

static float q4_0(const uint8_t *b, int i) {
    return times(half(b), field(b + 2, 4, 16, i) - 8);
}

static float q4_1(const uint8_t *b, int i) {
    return times(half(b), field(b + 4, 4, 16, i)) + half(b + 2);
}

static int five_bits(const uint8_t *bytes, int i) {
    return field(bytes, 1, 1, i) << 4 | field(bytes + 4, 4, 16, i);
}

static float q5_0(const uint8_t *b, int i) {
    return times(half(b), five_bits(b + 2, i) - 16);
}

static float q5_1(const uint8_t *b, int i) {
    return times(half(b), five_bits(b + 4, i)) + half(b + 2);
}

static float q8_0(const uint8_t *b, int i) {
    return times(half(b), signed_byte(b[2 + i]));
}

static float q8_1(const uint8_t *b, int i) {
    return times(half(b), signed_byte(b[4 + i]));
}

static float q8_k(const uint8_t *b, int i) {
    float scale;
    memcpy(&scale, b, sizeof scale);
    return times(scale, signed_byte(b[4 + i]));
}

/* A byte is a fraction in base 3, so multiplying by 3 brings its next digit to the top. */
static int ternary_digit(const uint8_t *bytes, int span, int i) {
    static const int powers[] = {1, 3, 9, 27, 81};
    return (uint8_t)(bytes[i % span] * powers[i / span]) * 3 >> 8;
}

static float tq1_0(const uint8_t *b, int i) {
    int digit;
    if (i < 160)
        digit = ternary_digit(b, 32, i);
    else if (i < 240)
        digit = ternary_digit(b + 32, 16, i - 160);
    else
        digit = ternary_digit(b + 48, 4, i - 240);
    return times(half(b + 52), digit - 1);
}

static float tq2_0(const uint8_t *b, int i) {
    return times(half(b + 64), field(b, 2, 32, i) - 1);
}

/* ---- A second, small scale for each 16 or 32 elements ---- */

static float q2_k(const uint8_t *b, int i) {
    int scale = b[i / 16] & 15, minimum = b[i / 16] >> 4;
    return times(times(half(b + 80), scale), field(b + 16, 2, 32, i)) -
           times(half(b + 82), minimum);
}

static float q3_k(const uint8_t *b, int i) {
    int scale = field(b + 104, 2, 4, i / 16) << 4 | field(b + 96, 4, 8, i / 16);
    int code = field(b, 1, 32, i) << 2 | field(b + 32, 2, 32, i);
    return times(times(half(b + 108), scale - 32), code - 4);
}

/* Twelve bytes hold eight scales (`which` 0) and eight minimums (1), of six bits each. */
static int six_bits(const uint8_t *bytes, int which, int group) {
    int own = bytes[4 * which + group % 4];
    return group < 4 ? own & 63 : (own >> 6) << 4 | (bytes[4 + group] >> 4 * which & 15);
}

static float scale_and_lower(const uint8_t *b, int i, int code) {
    return times(times(half(b), six_bits(b + 4, 0, i / 32)), code) -
           times(half(b + 2), six_bits(b + 4, 1, i / 32));
}

static float q4_k(const uint8_t *b, int i) {
    return scale_and_lower(b, i, field(b + 16, 4, 32, i));
}

static float q5_k(const uint8_t *b, int i) {
    return scale_and_lower(b, i, field(b + 16, 1, 32, i) << 4 | field(b + 48, 4, 32, i));
}

static float q6_k(const uint8_t *b, int i) {
    int code = field(b + 128, 2, 32, i) << 4 | field(b, 4, 64, i);
    return times(times(half(b + 208), signed_byte(b[192 + i / 16])), code - 32);
}

/* ---- Sixteen unevenly spaced levels ---- */

static const int iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};

static float iq4_nl(const uint8_t *b, int i) {
    return times(half(b), iq4_levels[field(b + 2, 4, 16, i)]);
}

static float iq4_xs(const uint8_t *b, int i) {
    int scale = field(b + 2, 2, 1, i / 32) << 4 | field(b + 4, 4, 1, i / 32);
    return times(times(half(b), scale - 32), iq4_levels[field(b + 8, 4, 16, i)]);
}

/* These formats have no negative zero. */
static double float4(int code) {
    return code == 8 ? 0 : ig_decode_float(IG_FLOAT4E2M1, (uint32_t)code);
}

static float mxfp4(const uint8_t *b, int i) {
    return (float)ldexp(float4(field(b + 1, 4, 16, i)), b[0] - 127);
}

/* The scale is a float8e4m3 with no sign and no NaN: code 127 is zero, and code 255 a number. */
static float nvfp4(const uint8_t *b, int i) {
    uint32_t code = b[i / 16];
    double scale = code == 255 ? 480 : ig_decode_float(IG_FLOAT8E4M3FN, code % 128 % 127);
    return (float)(scale * float4(field(b + 4, 4, 8, i)));
}

/* ---- The operator ---- */

typedef struct block_format {
    const char *name;
    int elements, bytes;
    float (*decode)(const uint8_t *block, int i);
} block_format;

static const block_format formats[] = {
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
};

static const block_format *format_of(const ig_node *node) {
    for (size_t i = 0; i < IG_COUNT_OF(formats); i++)
        if (ig_attr_is(node, "format", formats[i].name)) return &formats[i];
    return NULL;
}

static ig_status dequantize_packed_shape(const ig_shape_call *s) {
    const block_format *format = format_of(s->node);
    if (!format)
        return ig_fail(IG_UNSUPPORTED,
                       "format '%s' is not supported; GGUF's formats are, except iq1, iq2 and iq3",
                       ig_attr_string(s->node, "format"));
    IG_TRY(ig_shape_from_attribute(s, "output_dtype"));
    const ig_type *type = &s->out[0].type;
    if (type->rank == 0 || type->dim[type->rank - 1].value % format->elements)
        return IG_INVALID("the output is %s, expected its last dimension to be a multiple of %d",
                          ig_type_text(s->arena, type), format->elements);
    IG_TRY(ig_expect_rank(s->in[0], "input x", 1, 1));
    ig_dim bytes = ig_dim_of(ig_type_count(type).value / format->elements * format->bytes);
    return ig_expect_dim(&bytes, s->in[0]->type.dim[0], "the bytes needed, and those given");
}

static ig_status dequantize_packed_reference(const ig_call *c) {
    const block_format *format = format_of(c->node);
    const uint8_t *bytes = c->in[0]->data;
    ig_stream out = ig_flat_stream(c->out[0]);
    for (int64_t at = 0; at < c->in[0]->dim[0]; at += format->bytes) {
        double values[LARGEST_BLOCK];
        for (int i = 0; i < format->elements; i++) values[i] = format->decode(bytes + at, i);
        ig_write_reals(&out, values, format->elements);
    }
    return IG_OK;
}

const ig_op ig_gguf_ops[] = {
    {.name = "DequantizePacked",
     .since = 29,
     .inputs = "T",
     .T = IG_ONLY(IG_UINT8),
     .attrs = IG_ATTRS(IG_REQUIRED("format", IG_ATTR_STRING), IG_REQUIRED("shape", IG_ATTR_INTS),
                       IG_INT("output_dtype", IG_FLOAT32)),
     .flags = IG_OP_NEVER_FOLD,
     .shape = dequantize_packed_shape,
     .reference = dequantize_packed_reference},
    {0},
};
