/* The common casts, and 8-bit quantization with one scale for the whole tensor. */
#include <string.h>

#include "base/truncate.h"
#include "cpu/kernels/fits.h"
#include "cpu/kernels/storage.h"
#include "cpu/loops.h"

enum { X, SCALE, ZERO_POINT };

enum { RUN = 64 }; /* a fixed length of loop, which compilers turn into vector conversions */

typedef union any_run {
    int64_t longs[RUN];
    int32_t ints[RUN];
    uint16_t halves[RUN];
    float floats[RUN];
} any_run;

typedef struct coding {
    float scale, zero_point;
    int sign; /* 128 if the codes are signed, else 0 */
} coding;

/* Converts RUN elements. */
typedef void (*convert_fn)(void *restrict to, const void *restrict from, coding c);

/* ---- Casts ---- */

IG_INLINE void recode(void *to, ig_storage target, const void *from, ig_storage source) {
    for (int i = 0; i < RUN / IG_LANES; i++)
        ig_store_stored(to, i, ig_load_stored(from, i, source), target);
}

static void half_to_float(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    recode(to, IG_AS_FLOAT32, from, IG_AS_FLOAT16);
}

static void float_to_half(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    recode(to, IG_AS_FLOAT16, from, IG_AS_FLOAT32);
}

static void bfloat_to_float(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    recode(to, IG_AS_FLOAT32, from, IG_AS_BFLOAT16);
}

static void float_to_bfloat(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    recode(to, IG_AS_BFLOAT16, from, IG_AS_FLOAT32);
}

static void int32_to_float(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    for (int i = 0; i < RUN; i++) ((float *)to)[i] = (float)((const int32_t *)from)[i];
}

static void int64_to_float(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    for (int i = 0; i < RUN; i++) ((float *)to)[i] = (float)((const int64_t *)from)[i];
}

static void float_to_int64(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    for (int i = 0; i < RUN; i++)
        ((int64_t *)to)[i] = ig_real_to_integer(((const float *)from)[i], IG_INT64);
}

/* The low byte of ig_real_to_integer. Past 2^31 it is zero, until the integer saturates. */
static void float_to_byte(void *restrict to, const void *restrict from, coding c) {
    (void)c;
    int32_t words[RUN];
    for (int i = 0; i < RUN; i += IG_LANES) {
        ig_vec v = ig_load((const float *)from + i);
        ig_ivec whole = ig_to_int(ig_select(ig_vabs(v) < 0x1p31F, v, ig_zero())) | (v >= 0x1p63F);
        memcpy(words + i, &whole, sizeof whole);
    }
    for (int i = 0; i < RUN; i++) ((uint8_t *)to)[i] = (uint8_t)words[i];
}

static convert_fn find_cast(const ig_node *node) {
    static const struct {
        ig_dtype from, to;
        convert_fn convert;
    } casts[] = {
        {IG_FLOAT16, IG_FLOAT32, half_to_float},    {IG_FLOAT32, IG_FLOAT16, float_to_half},
        {IG_BFLOAT16, IG_FLOAT32, bfloat_to_float}, {IG_FLOAT32, IG_BFLOAT16, float_to_bfloat},
        {IG_INT32, IG_FLOAT32, int32_to_float},     {IG_INT64, IG_FLOAT32, int64_to_float},
        {IG_FLOAT32, IG_INT64, float_to_int64},     {IG_FLOAT32, IG_UINT8, float_to_byte}};
    for (size_t i = 0; i < IG_COUNT_OF(casts); i++) {
        if (ig_is_tensor_of(node->in[X], IG_ONLY(casts[i].from)) &&
            ig_attr_int(node, "to") == casts[i].to)
            return casts[i].convert;
    }
    return NULL;
}

static bool fits_cast(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return find_cast(node);
}

/* ---- Quantization ---- */

/* NaN gives the lowest code. */
static void quantize(void *restrict to, const void *restrict from, coding c) {
    ig_vec low = ig_splat((float)-c.sign), high = ig_splat((float)(UINT8_MAX - c.sign));
    int32_t codes[RUN];
    for (int i = 0; i < RUN; i += IG_LANES) {
        ig_vec code = ig_vround(ig_load((const float *)from + i) / c.scale) + c.zero_point;
        ig_ivec whole = ig_to_int(ig_vmin(ig_vmax(code, low), high));
        memcpy(codes + i, &whole, sizeof whole);
    }
    for (int i = 0; i < RUN; i++) ((uint8_t *)to)[i] = (uint8_t)codes[i];
}

static void dequantize(void *restrict to, const void *restrict from, coding c) {
    float offset = (float)c.sign + c.zero_point;
    for (int i = 0; i < RUN; i++)
        ((float *)to)[i] = ((float)(((const uint8_t *)from)[i] ^ c.sign) - offset) * c.scale;
}

static bool fits_quantization(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    bool encodes = ig_is_op(node, "QuantizeLinear");
    const ig_value *reals = encodes ? node->in[X] : node->out[0];
    const ig_value *codes = encodes ? node->out[0] : node->in[X];
    return ig_is_tensor_of(reals, IG_ONLY(IG_FLOAT32)) &&
           ig_is_tensor_of(codes, IG_ONLY(IG_UINT8) | IG_ONLY(IG_INT8)) &&
           ig_is_tensor_of(node->in[SCALE], IG_ONLY(IG_FLOAT32)) &&
           ig_dim_is(ig_type_count(&node->in[SCALE]->fact.type), 1) &&
           !ig_attr_int(node, "precision");
}

/* ---- Running ---- */

typedef struct conversion {
    convert_fn convert;
    int64_t count, from_size, to_size;
    bool has_scale;
    /* Set for each run: */
    coding coding;
    const char *from;
    char *to;
} conversion;

static void prepare_conversion(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[X], *y = launch->out[0];
    conversion *c = launch->state = IG_NEW(arena, conversion, 1);
    c->has_scale = !ig_is_op(launch->node, "Cast");
    c->convert = x->dtype == IG_FLOAT32 ? quantize : dequantize;
    if (!c->has_scale) c->convert = find_cast(launch->node);
    c->count = ig_count(x);
    c->from_size = ig_dtype_bits(x->dtype) / 8;
    c->to_size = ig_dtype_bits(y->dtype) / 8;
    c->coding.sign = x->dtype == IG_INT8 || y->dtype == IG_INT8 ? 128 : 0;
}

static void convert_runs(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const conversion c = *(const conversion *)job;
    int64_t at = first * RUN;
    for (; at + RUN <= ig_min(end * RUN, c.count); at += RUN)
        c.convert(c.to + at * c.to_size, c.from + at * c.from_size, c.coding);
    if (at == end * RUN) return;
    any_run from = {0}, to;
    memcpy(&from, c.from + at * c.from_size, (size_t)((c.count - at) * c.from_size));
    c.convert(&to, &from, c.coding);
    memcpy(c.to + at * c.to_size, &to, (size_t)((c.count - at) * c.to_size));
}

static ig_status run_conversion(const ig_launch *launch) {
    conversion c = *(const conversion *)launch->state;
    c.from = launch->in[X]->data;
    c.to = launch->out[0]->data;
    if (c.has_scale) {
        c.coding.scale = (float)ig_get(launch->in[SCALE], 0);
        if (launch->in[ZERO_POINT]) c.coding.zero_point = (float)ig_get(launch->in[ZERO_POINT], 0);
    }
    ig_parallel_ranges(launch->threads, ig_ceil_div(c.count, RUN), 2 * RUN, convert_runs, &c);
    return IG_OK;
}

#define CONVERSION(name_, op_, fits_)                                                              \
    {                                                                                              \
        .name = (name_), .op = (op_), .fits = (fits_), .prepare = prepare_conversion,              \
        .run = run_conversion                                                                      \
    }

const ig_tactic IG_ISA(ig_convert_tactics)[] = {
    CONVERSION("cast", "Cast", fits_cast),
    CONVERSION("quantize", "QuantizeLinear", fits_quantization),
    CONVERSION("dequantize", "DequantizeLinear", fits_quantization),
    {0},
};
