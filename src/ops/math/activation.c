/* Activations that take parameters, and their gated forms. */
#include "graph/functions.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"

typedef enum activation_kind {
    CELU,
    CLIP,
    ELU,
    GELU,
    GELU_TANH,
    HARD_SIGMOID,
    LEAKY_RELU,
    SELU,
    SHRINK,
    SWISH,
    THRESHOLDED_RELU
} activation_kind;

typedef struct activation {
    activation_kind kind;
    double alpha, beta;
} activation;

static activation activation_of(const ig_call *c) {
    const ig_node *node = c->node;
    activation_kind kind = (activation_kind)node->op->variant;
    switch (kind) {
    case CLIP:
        return (activation){kind, c->in[1] ? ig_get(c->in[1], 0) : -INFINITY,
                            c->in[2] ? ig_get(c->in[2], 0) : INFINITY};
    case GELU:
        return (activation){.kind = ig_attr_is(node, "approximate", "tanh") ? GELU_TANH : GELU};
    case SELU:
        return (activation){kind, ig_attr_float(node, "alpha"), ig_attr_float(node, "gamma")};
    case SHRINK:
        return (activation){kind, ig_attr_float(node, "lambd"), ig_attr_float(node, "bias")};
    default: return (activation){kind, ig_attr_float(node, "alpha"), ig_attr_float(node, "beta")};
    }
}

static double activate(activation f, double x) {
    switch (f.kind) {
    case CELU: return x < 0 ? f.alpha * expm1(x / f.alpha) : x;
    case CLIP: return ig_real_clip(x, f.alpha, f.beta);
    case ELU: return ig_real_elu(x, f.alpha);
    case GELU: return ig_real_gelu(x);
    case GELU_TANH: return ig_real_gelu_tanh(x);
    case HARD_SIGMOID: return ig_real_clip(f.alpha * x + f.beta, 0, 1);
    case LEAKY_RELU: return x < 0 ? f.alpha * x : x;
    case SELU: return f.beta * ig_real_elu(x, f.alpha);
    case SHRINK:
        if (x < -f.alpha) return x + f.beta;
        return x > f.alpha ? x - f.beta : 0;
    case SWISH: return x * ig_real_sigmoid(f.alpha * x);
    default: return x > f.alpha ? x : 0;
    }
}

/* `factor` may be NULL. */
static void activate_range(const ig_call *c, const ig_tensor *factor) {
    activation f = activation_of(c);
    ig_stream in = ig_broadcast_stream(c->in[0], c->out[0], c->first);
    ig_stream factors = factor ? ig_broadcast_stream(factor, c->out[0], c->first) : in;
    ig_stream out = ig_broadcast_stream(c->out[0], c->out[0], c->first);
    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        double run[IG_RUN], by[IG_RUN];
        ig_read_reals(&in, run, count);
        for (int i = 0; i < count; i++) run[i] = activate(f, run[i]);
        if (factor) {
            ig_read_reals(&factors, by, count);
            for (int i = 0; i < count; i++) run[i] *= by[i];
        }
        ig_write_reals(&out, run, count);
    }
}

static ig_status activation_reference(const ig_call *c) {
    activate_range(c, NULL);
    return IG_OK;
}

static ig_status gated_reference(const ig_call *c) {
    activate_range(c, c->in[1]);
    return IG_OK;
}

static ig_status gelu_shape(const ig_shape_call *s) {
    IG_TRY(ig_check_choice(s->node, "approximate", IG_CHOICES("none", "tanh")));
    return ig_shape_like_input(s);
}

static ig_status gated_shape(const ig_shape_call *s) {
    IG_TRY(s->node->op->variant == GELU ? gelu_shape(s) : ig_shape_like_input(s));
    ig_type *type = &s->out[0].type;
    IG_TRY(ig_expect_rank(s->in[1], "input B", type->rank, type->rank));
    for (int i = 0; i < type->rank; i++)
        IG_TRY(ig_expect_dim(&type->dim[i], s->in[1]->type.dim[i], "a dimension of input A"));
    return IG_OK;
}

static ig_status clip_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_single(s->in[1], "input min"));
    IG_TRY(ig_expect_single(s->in[2], "input max"));
    return ig_shape_like_input(s);
}

static ig_status clip_reference(const ig_call *c) {
    ig_dtype dtype = c->in[0]->dtype;
    if (ig_is_float(dtype)) return activation_reference(c);
    int64_t low = c->in[1] ? ig_get_int(c->in[1], 0) : ig_lowest_integer(dtype);
    int64_t high = c->in[2] ? ig_get_int(c->in[2], 0) : ig_highest_integer(dtype);
    ig_stream in = ig_broadcast_stream(c->in[0], c->out[0], c->first);
    ig_stream out = ig_broadcast_stream(c->out[0], c->out[0], c->first);
    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        int64_t run[IG_RUN];
        ig_read_integers(&in, run, count);
        for (int i = 0; i < count; i++) {
            if (ig_integer_less(dtype, run[i], low)) run[i] = low;
            if (ig_integer_less(dtype, high, run[i])) run[i] = high;
        }
        ig_write_integers(&out, run, count);
    }
    return IG_OK;
}

/* x + shift, truncated toward zero. `rough` is x as a double, which only decides the direction. */
static int64_t shift_integer(int64_t x, double rough, double shift) {
    double whole = rough + shift < 0 ? ceil(shift) : floor(shift);
    return ig_wrapping_add(x, fabs(whole) < 0x1p63 ? (int64_t)whole : 0);
}

static ig_status shrink_reference(const ig_call *c) {
    if (ig_is_float(c->in[0]->dtype)) return activation_reference(c);
    activation f = activation_of(c);
    for (int64_t i = c->first; i < c->end; i++) {
        int64_t x = ig_get_int(c->in[0], i), y = 0;
        double rough = ig_get(c->in[0], i);
        if (rough < -f.alpha)
            y = shift_integer(x, rough, f.beta);
        else if (rough > f.alpha)
            y = shift_integer(x, rough, -f.beta);
        ig_put_int(c->out[0], i, y);
    }
    return IG_OK;
}

#define ACTIVATION(name_, since_, kind, ...)                                                       \
    .name = (name_), .since = (since_), .inputs = "T", .T = IG_FLOATS, .variant = (kind),          \
    .attrs = IG_ATTRS(__VA_ARGS__), .flags = IG_POINTWISE, .reference = activation_reference,      \
    .shape = ig_shape_like_input

const ig_op ig_activation_ops[] = {
    {ACTIVATION("Celu", 12, CELU, IG_FLOAT("alpha", 1))},
    {ACTIVATION("Elu", 1, ELU, IG_FLOAT("alpha", 1))},
    {ACTIVATION("HardSigmoid", 1, HARD_SIGMOID, IG_FLOAT("alpha", 0.2f), IG_FLOAT("beta", 0.5f))},
    {ACTIVATION("LeakyRelu", 1, LEAKY_RELU, IG_FLOAT("alpha", 0.01f))},
    {ACTIVATION("Selu", 1, SELU, IG_FLOAT("alpha", 1.67326319f), IG_FLOAT("gamma", 1.05070102f))},
    {ACTIVATION("Swish", 24, SWISH, IG_FLOAT("alpha", 1))},
    {ACTIVATION("ThresholdedRelu", 10, THRESHOLDED_RELU, IG_FLOAT("alpha", 1))},
    {.name = "Gelu",
     .since = 20,
     .inputs = "T",
     .T = IG_FLOATS,
     .variant = GELU,
     .attrs = IG_ATTRS(IG_TEXT("approximate", "none")),
     .flags = IG_POINTWISE,
     .shape = gelu_shape,
     .reference = activation_reference},
    {.name = "Clip",
     .since = 1,
     .inputs = "T T? T?",
     .T = IG_NUMBERS,
     .variant = CLIP,
     .flags = IG_POINTWISE,
     .shape = clip_shape,
     .reference = clip_reference},
    {.name = "Shrink",
     .since = 9,
     .inputs = "T",
     .T = IG_NUMBERS,
     .variant = SHRINK,
     .attrs = IG_ATTRS(IG_FLOAT("bias", 0), IG_FLOAT("lambd", 0.5f)),
     .flags = IG_POINTWISE,
     .shape = ig_shape_like_input,
     .reference = shrink_reference},
    {.name = "GeGLU",
     .since = 29,
     .inputs = "T T",
     .T = IG_FLOATS,
     .variant = GELU,
     .attrs = IG_ATTRS(IG_TEXT("approximate", "none")),
     .flags = IG_OP_ELEMENTWISE | IG_OP_RANGED,
     .shape = gated_shape,
     .reference = gated_reference},
    {.name = "SwiGLU",
     .since = 28,
     .inputs = "T T",
     .T = IG_FLOATS,
     .variant = SWISH,
     .attrs = IG_ATTRS(IG_FLOAT("alpha", 1)),
     .flags = IG_OP_ELEMENTWISE | IG_OP_RANGED,
     .shape = gated_shape,
     .reference = gated_reference},
    {0},
};
