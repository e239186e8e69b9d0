/* The operators that draw random numbers. With a seed, every context draws the same series. */
#include "base/os.h"
#include "graph/functions.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

/* ---- The generator: MT19937, so that a seeded Dropout gives the mask of ONNX's reference ---- */

enum { STATE_WORDS = 624, TWIST_DISTANCE = 397 };

typedef struct generator {
    uint32_t state[STATE_WORDS];
    int next;
} generator;

static uint32_t seed_of(const ig_node *node) {
    const ig_attr *seed = ig_find_attr(node, "seed");
    if (seed && seed->kind == IG_ATTR_INT) return (uint32_t)seed->i;
    if (seed) {
        uint32_t bits;
        memcpy(&bits, &seed->f, sizeof bits);
        return bits;
    }
    /* The counter tells apart calls within one tick of the clock. */
    static atomic_uint calls;
    uint64_t nanoseconds = (uint64_t)(1e9 * ig_seconds());
    return (uint32_t)nanoseconds + (uint32_t)time(NULL) * 1000000007u +
           atomic_fetch_add(&calls, 1) * 2654435761u;
}

static void start(generator *g, const ig_call *c) {
    g->next = 0;
    g->state[0] = seed_of(c->node) + c->repeats * 2246822519u;
    for (uint32_t i = 1; i < STATE_WORDS; i++)
        g->state[i] = 1812433253u * (g->state[i - 1] ^ g->state[i - 1] >> 30) + i;
}

static uint32_t next_word(generator *g) {
    int at = g->next;
    g->next = (at + 1) % STATE_WORDS;
    uint32_t joined = (g->state[at] & 0x80000000u) | (g->state[g->next] & 0x7fffffffu);
    uint32_t word = g->state[(at + TWIST_DISTANCE) % STATE_WORDS] ^ joined >> 1;
    if (joined & 1) word ^= 0x9908b0dfu;
    g->state[at] = word;
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680u;
    word ^= word << 15 & 0xefc60000u;
    return word ^ word >> 18;
}

/* In [0, 1), with 53 random bits. */
static double uniform(generator *g) {
    double high = next_word(g) >> 5, low = next_word(g) >> 6;
    return (high * 0x1p26 + low) * 0x1p-53;
}

/* The Box-Muller transform. */
static double normal(generator *g) {
    double radius = sqrt(-2 * log(1 - uniform(g)));
    return radius * cos(2 * IG_PI * uniform(g));
}

/* ---- Fresh tensors ---- */

static ig_status fixed_shape(const ig_shape_call *s) {
    return ig_shape_from_attribute(s, "dtype");
}

static ig_status like_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_like_input(s));
    ig_dtype *dtype = &s->out[0].type.dtype;
    IG_TRY(ig_dtype_attribute(s->node, "dtype", IG_FLOATS, *dtype, dtype));
    if (*dtype != IG_UNDEFINED && !ig_dtype_in(*dtype, IG_FLOATS))
        return IG_INVALID("an input of %s needs the attribute 'dtype'", ig_dtype_name(*dtype));
    return IG_OK;
}

static ig_status normal_reference(const ig_call *c) {
    generator g;
    start(&g, c);
    double mean = ig_attr_float(c->node, "mean"), scale = ig_attr_float(c->node, "scale");
    for (int64_t i = 0, end = ig_count(c->out[0]); i < end; i++)
        ig_put(c->out[0], i, mean + scale * normal(&g));
    return IG_OK;
}

static ig_status uniform_reference(const ig_call *c) {
    generator g;
    start(&g, c);
    double low = ig_attr_float(c->node, "low"), high = ig_attr_float(c->node, "high");
    for (int64_t i = 0, end = ig_count(c->out[0]); i < end; i++) {
        double value = ig_round_to(c->out[0]->dtype, low + (high - low) * uniform(&g));
        /* Rounding must not reach `high`: exporters take floor(u + p) and log(1 - u). */
        ig_put(c->out[0], i, value == high ? low : value);
    }
    return IG_OK;
}

/* ---- Sampling ---- */

static ig_status bernoulli_shape(const ig_shape_call *s) {
    IG_TRY(ig_shape_like_input(s));
    ig_dtype *dtype = &s->out[0].type.dtype;
    return ig_dtype_attribute(s->node, "dtype", IG_NUMBERS | IG_ONLY(IG_BOOL), *dtype, dtype);
}

static ig_status bernoulli_reference(const ig_call *c) {
    generator g;
    start(&g, c);
    for (int64_t i = 0, end = ig_count(c->out[0]); i < end; i++)
        ig_put(c->out[0], i, uniform(&g) < ig_get(c->in[0], i));
    return IG_OK;
}

static ig_status multinomial_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(s->in[0], "the input", 2, 2));
    int64_t samples = ig_attr_int(s->node, "sample_size");
    if (samples < 0)
        return IG_INVALID("attribute 'sample_size' is %lld, expected 0 or more",
                          (long long)samples);
    IG_TRY(ig_shape_like_input(s));
    ig_type *type = &s->out[0].type;
    type->dim[1] = ig_dim_of(samples);
    return ig_dtype_attribute(s->node, "dtype", IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64), IG_INT32,
                              &type->dtype);
}

/* Turns logarithms of weights into running totals, and returns the last. */
static double accumulate_weights(double *values, int64_t count) {
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++) largest = ig_real_max(largest, values[i]);
    for (int64_t i = 0; i < count; i++) values[i] = total += exp(values[i] - largest);
    return total;
}

static int64_t first_above(const double *totals, int64_t count, double point) {
    int64_t low = 0, high = count - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (totals[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static ig_status multinomial_reference(const ig_call *c) {
    generator g;
    start(&g, c);
    int64_t classes = c->in[0]->dim[1], samples = c->out[0]->dim[1];
    double *row = ig_all_reals(c->scratch, c->in[0]);
    for (int64_t first = 0; first < ig_count(c->out[0]); first += samples, row += classes) {
        double total = accumulate_weights(row, classes);
        if (!(total > 0))
            return IG_INVALID("row %lld is not a distribution: its largest value must be finite",
                              (long long)(first / samples));
        for (int64_t i = 0; i < samples; i++)
            ig_put_int(c->out[0], first + i, first_above(row, classes, uniform(&g) * total));
    }
    return IG_OK;
}

/* ---- Dropout ---- */

static ig_status dropout_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_single(s->in[1], "input ratio"));
    IG_TRY(ig_expect_single(s->in[2], "input training_mode"));
    s->out[0].type = s->out[1].type = s->in[0]->type;
    s->out[1].type.dtype = IG_BOOL;
    return IG_OK;
}

static ig_status dropout_reference(const ig_call *c) {
    int64_t count = ig_count(c->in[0]);
    uint8_t *mask = c->out[1] ? c->out[1]->data : NULL;
    if (!c->in[2] || !ig_get_int(c->in[2], 0)) {
        ig_copy_tensor(c->out[0], c->in[0]);
        if (mask) memset(mask, 1, (size_t)count);
        return IG_OK;
    }
    double ratio = c->in[1] ? ig_get(c->in[1], 0) : 0.5;
    if (!(ratio >= 0 && ratio < 1))
        return IG_INVALID("input ratio is %g, expected 0 or more, and below 1", ratio);
    generator g;
    start(&g, c);
    for (int64_t i = 0; i < count; i++) {
        bool kept = uniform(&g) >= ratio;
        ig_put(c->out[0], i, ig_get(c->in[0], i) * kept / (1 - ratio));
        if (mask) mask[i] = kept;
    }
    return IG_OK;
}

#define COMMON_ATTRS IG_OPTIONAL("seed", IG_ATTR_FLOAT), IG_OPTIONAL("dtype", IG_ATTR_INT)
#define NORMAL_ATTRS COMMON_ATTRS, IG_FLOAT("mean", 0), IG_FLOAT("scale", 1)
#define UNIFORM_ATTRS COMMON_ATTRS, IG_FLOAT("low", 0), IG_FLOAT("high", 1)

const ig_op ig_random_ops[] = {
    {.name = "RandomNormal",
     .since = 1,
     .inputs = "",
     .attrs = IG_ATTRS(NORMAL_ATTRS, IG_REQUIRED("shape", IG_ATTR_INTS)),
     .flags = IG_OP_RANDOM,
     .shape = fixed_shape,
     .reference = normal_reference},
    {.name = "RandomUniform",
     .since = 1,
     .inputs = "",
     .attrs = IG_ATTRS(UNIFORM_ATTRS, IG_REQUIRED("shape", IG_ATTR_INTS)),
     .flags = IG_OP_RANDOM,
     .shape = fixed_shape,
     .reference = uniform_reference},
    {.name = "RandomNormalLike",
     .since = 1,
     .inputs = "t",
     .attrs = IG_ATTRS(NORMAL_ATTRS),
     .flags = IG_OP_RANDOM | IG_OP_ANY_RANK,
     .shape = like_shape,
     .reference = normal_reference},
    {.name = "RandomUniformLike",
     .since = 1,
     .inputs = "t",
     .attrs = IG_ATTRS(UNIFORM_ATTRS),
     .flags = IG_OP_RANDOM | IG_OP_ANY_RANK,
     .shape = like_shape,
     .reference = uniform_reference},
    {.name = "Bernoulli",
     .since = 15,
     .inputs = "f",
     .attrs = IG_ATTRS(COMMON_ATTRS),
     .flags = IG_OP_RANDOM | IG_OP_ANY_RANK,
     .shape = bernoulli_shape,
     .reference = bernoulli_reference},
    {.name = "Multinomial",
     .since = 7,
     .inputs = "f",
     .attrs = IG_ATTRS(COMMON_ATTRS, IG_INT("sample_size", 1)),
     .flags = IG_OP_RANDOM,
     .shape = multinomial_shape,
     .reference = multinomial_reference},
    {.name = "Dropout",
     .since = 1,
     .inputs = "T U? b?",
     .T = IG_FLOATS | IG_FLOAT8S,
     .U = IG_FLOATS | IG_FLOAT8S,
     .min_outputs = 1,
     .max_outputs = 2,
     .attrs = IG_ATTRS(IG_OPTIONAL("seed", IG_ATTR_INT)),
     .flags = IG_OP_RANDOM | IG_OP_ANY_RANK,
     .shape = dropout_shape,
     .reference = dropout_reference},
    {0},
};
