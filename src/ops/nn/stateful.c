/* The layers of decoders that carry a state of fixed size: LinearAttention and
 * CausalConvWithState. */
#include "ops/checks.h"
#include "ops/math/stream.h"
#include "ops/nn/attention_core.h"
#include "ops/nn/numbers.h"

#include <math.h>
#include <string.h>

/* ---- LinearAttention ---- */

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };
enum { OUTPUT, PRESENT_STATE, STATES };

/* A rule's position has a bit for each of its two parts. */
enum { GATED = 1, DELTA = 2 };
static const char *const rules[] = {"linear", "gated", "delta", "gated_delta", NULL};

static const char *state_heads_attribute(const ig_node *node) {
    return ig_attr_int(node, "v_num_heads") ? "v_num_heads" : "kv_num_heads";
}

/* An input that its rule alone takes, with one of two widths. */
static ig_status check_gate(const ig_shape_call *s, int input, const char *what, bool wanted,
                            ig_dim width, ig_dim other_width) {
    const ig_fact *gate = s->in[input];
    if (wanted != (gate != NULL))
        return IG_INVALID("update_rule '%s' %s %s", ig_attr_string(s->node, "update_rule"),
                          wanted ? "needs" : "does not take", what);
    if (!gate) return IG_OK;
    const ig_dim *q = s->in[QUERY]->type.dim;
    bool is_other = gate->type.rank == 3 && !ig_dim_differs(gate->type.dim[2], other_width);
    return ig_expect_shape(gate, what, IG_DIMS(q[0], q[1], is_other ? other_width : width));
}

static ig_status linear_shape(const ig_shape_call *s) {
    ig_dim q[4], k[4], v[4], share;
    for (int i = QUERY; i <= VALUE; i++)
        IG_TRY(ig_expect_rank(s->in[i], "a query, key or value", 3, 3));
    IG_TRY(ig_check_choice(s->node, "update_rule", rules));
    IG_TRY(ig_head_dims(s->node, s->in[QUERY], "input query", "q_num_heads", q));
    IG_TRY(ig_head_dims(s->node, s->in[KEY], "input key", "kv_num_heads", k));
    IG_TRY(ig_head_dims(s->node, s->in[VALUE], "input value", state_heads_attribute(s->node), v));
    IG_TRY(ig_check_heads(q, k, (ig_dim[]){v[IG_BATCH], k[IG_HEAD], v[IG_POSITION]}));
    IG_TRY(ig_expect_dim(&q[IG_POSITION], k[IG_POSITION], "the number of queries and of keys"));
    IG_TRY(ig_divide_evenly(v[IG_HEAD], k[IG_HEAD].value, "v_num_heads", &share));
    if (ig_attr_int(s->node, "v_num_heads"))
        IG_TRY(ig_expect_dim(&q[IG_HEAD], k[IG_HEAD],
                             "with v_num_heads, q_num_heads and kv_num_heads"));
    int rule = ig_attr_choice(s->node, "update_rule", rules);
    ig_dim batch = q[IG_BATCH], steps = q[IG_POSITION], heads = v[IG_HEAD];
    IG_TRY(
        check_gate(s, DECAY, "input decay", rule & GATED, heads, ig_dim_mul(heads, k[IG_FEATURE])));
    IG_TRY(check_gate(s, BETA, "input beta", rule & DELTA, heads, ig_dim_of(1)));
    ig_dtype dtype = s->in[s->in[PAST_STATE] ? PAST_STATE : QUERY]->type.dtype;
    ig_dim width = ig_dim_mul(ig_dim_max(q[IG_HEAD], heads), v[IG_FEATURE]);
    s->out[OUTPUT].type = ig_tensor_type(s->in[QUERY]->type.dtype, IG_DIMS(batch, steps, width));
    s->out[PRESENT_STATE].type =
        ig_tensor_type(dtype, IG_DIMS(batch, heads, k[IG_FEATURE], v[IG_FEATURE]));
    s->out[STATES].type =
        ig_tensor_type(dtype, IG_DIMS(batch, steps, heads, k[IG_FEATURE], v[IG_FEATURE]));
    return ig_expect_shape(s->in[PAST_STATE], "input past_state", 4,
                           s->out[PRESENT_STATE].type.dim);
}

/* One head of one batch item. The state has a row for each feature of the keys. */
typedef struct memory {
    const ig_call *call;
    ig_heads q, k, v, y;
    double scale;
    int64_t batch, head;
    double *state, *probe, *value, *recalled;
} memory;

/* Multiplies one head of the queries or keys with the state. */
static void recall(const memory *m, const ig_heads *from, int64_t head, int64_t step) {
    ig_widen_reals(&from->tensor, ig_head_offset(from, m->batch, head, step), 1, from->size,
                   m->probe);
    memset(m->recalled, 0, (size_t)m->v.size * sizeof(double));
    for (int64_t i = 0; i < from->size; i++)
        for (int64_t j = 0; j < m->v.size; j++)
            m->recalled[j] += m->probe[i] * m->state[i * m->v.size + j];
}

static void update(const memory *m, int64_t step) {
    const ig_tensor *decay = m->call->in[DECAY], *beta = m->call->in[BETA];
    int64_t rows = m->k.size, columns = m->v.size, token = m->batch * m->v.length + step;
    int64_t slot = token * m->v.heads + m->head;
    for (int64_t i = 0; decay && i < rows; i++) {
        double factor = exp(ig_get(decay, decay->dim[2] == m->v.heads ? slot : slot * rows + i));
        for (int64_t j = 0; j < columns; j++) m->state[i * columns + j] *= factor;
    }
    recall(m, &m->k, m->head / (m->v.heads / m->k.heads), step);
    ig_widen_reals(&m->v.tensor, slot * columns, 1, columns, m->value);
    if (beta) {
        double rate = ig_get(beta, beta->dim[2] == 1 ? token : slot);
        for (int64_t j = 0; j < columns; j++) m->value[j] = rate * (m->value[j] - m->recalled[j]);
    }
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            m->state[i * columns + j] += m->probe[i] * m->value[j];
    if (m->call->out[STATES])
        ig_narrow_reals(m->call->out[STATES], slot * rows * columns, 1, rows * columns, m->state);
}

static void run_head(memory *m) {
    const ig_call *c = m->call;
    int64_t size = m->k.size * m->v.size, first = (m->batch * m->v.heads + m->head) * size;
    int64_t readers = m->y.heads / m->v.heads;
    memset(m->state, 0, (size_t)size * sizeof(double));
    if (c->in[PAST_STATE]) ig_widen_reals(c->in[PAST_STATE], first, 1, size, m->state);
    for (int64_t step = 0; step < m->v.length; step++) {
        update(m, step);
        for (int64_t head = m->head * readers; head < (m->head + 1) * readers; head++) {
            recall(m, &m->q, head / (m->y.heads / m->q.heads), step);
            for (int64_t j = 0; j < m->v.size; j++) m->recalled[j] *= m->scale;
            ig_narrow_reals(&m->y.tensor, ig_head_offset(&m->y, m->batch, head, step), 1, m->v.size,
                            m->recalled);
        }
    }
    ig_narrow_reals(c->out[PRESENT_STATE], first, 1, size, m->state);
}

static ig_status linear_reference(const ig_call *c) {
    memory m = {
        .call = c,
        .q = ig_heads_of(c->in[QUERY], ig_attr_int(c->node, "q_num_heads")),
        .k = ig_heads_of(c->in[KEY], ig_attr_int(c->node, "kv_num_heads")),
        .v = ig_heads_of(c->in[VALUE], ig_attr_int(c->node, state_heads_attribute(c->node)))};
    if (!m.k.size || !m.v.size)
        return IG_INVALID("the heads of the keys or values have no features");
    m.y = ig_heads_of(c->out[OUTPUT], ig_max(m.q.heads, m.v.heads));
    m.scale = ig_attention_scale(c->node, m.k.size);
    m.state = IG_NEW(c->scratch, double, m.k.size *m.v.size);
    m.probe = IG_NEW(c->scratch, double, m.k.size);
    m.value = IG_NEW(c->scratch, double, m.v.size);
    m.recalled = IG_NEW(c->scratch, double, m.v.size);
    for (m.batch = 0; m.batch < m.v.batch; m.batch++)
        for (m.head = 0; m.head < m.v.heads; m.head++) run_head(&m);
    return IG_OK;
}

/* ---- CausalConvWithState ---- */

enum { SIGNAL, WEIGHT, BIAS, HISTORY };

static const char *const activations[] = {"none", "silu", "swish", NULL};

static ig_status causal_shape(const ig_shape_call *s) {
    const ig_type *x = &s->in[SIGNAL]->type;
    int64_t dilation;
    IG_TRY(ig_check_choice(s->node, "activation", activations));
    IG_TRY(ig_attr_between(s->node, "dilation", 1, INT64_MAX, &dilation));
    IG_TRY(ig_expect_rank(s->in[SIGNAL], "the input", 3, 3));
    IG_TRY(ig_expect_shape(s->in[WEIGHT], "input weight",
                           IG_DIMS(x->dim[1], ig_dim_of(1), IG_DIM_UNKNOWN)));
    IG_TRY(ig_expect_shape(s->in[BIAS], "input bias", IG_DIMS(x->dim[1])));
    ig_dim taps = s->in[WEIGHT]->type.dim[2];
    if (ig_dim_is(taps, 0)) return IG_INVALID("the kernel is empty");
    s->out[OUTPUT].type = s->out[PRESENT_STATE].type = *x;
    s->out[PRESENT_STATE].type.dim[2] =
        ig_dim_mul(ig_dim_sub(taps, ig_dim_of(1)), ig_dim_of(dilation));
    return ig_expect_shape(s->in[HISTORY], "input past_state", 3, s->out[PRESENT_STATE].type.dim);
}

static ig_status causal_reference(const ig_call *c) {
    const ig_tensor *x = c->in[SIGNAL];
    int64_t channels = x->dim[1], length = x->dim[2], history = c->out[PRESENT_STATE]->dim[2];
    int64_t taps = c->in[WEIGHT]->dim[2], dilation = ig_attr_int(c->node, "dilation");
    if (!ig_count(x) && !ig_count(c->out[PRESENT_STATE])) return IG_OK;
    bool silu = !ig_attr_is(c->node, "activation", "none");
    const double *weights = ig_all_reals(c->scratch, c->in[WEIGHT]);
    double *line = IG_NEW(c->scratch, double, history + length);
    for (int64_t row = 0; row < x->dim[0] * channels; row++) {
        const double *kernel = weights + row % channels * taps;
        double bias = c->in[BIAS] ? ig_get(c->in[BIAS], row % channels) : 0;
        if (c->in[HISTORY]) ig_widen_reals(c->in[HISTORY], row * history, 1, history, line);
        ig_widen_reals(x, row * length, 1, length, line + history);
        for (int64_t t = 0; t < length; t++) {
            double sum = bias;
            for (int64_t k = 0; k < taps; k++) sum += kernel[k] * line[t + k * dilation];
            ig_put(c->out[OUTPUT], row * length + t, silu ? sum / (1 + exp(-sum)) : sum);
        }
        ig_narrow_reals(c->out[PRESENT_STATE], row * history, 1, history, line + length);
    }
    return IG_OK;
}

const ig_op ig_stateful_ops[] = {
    {.name = "LinearAttention",
     .since = 27,
     .inputs = "T T T U? T? T?",
     .T = IG_FLOATS,
     .U = IG_FLOATS,
     .min_outputs = 2,
     .max_outputs = 3,
     .attrs = IG_ATTRS(IG_INT("chunk_size", 64), IG_REQUIRED("kv_num_heads", IG_ATTR_INT),
                       IG_REQUIRED("q_num_heads", IG_ATTR_INT), IG_FLOAT("scale", 0),
                       IG_TEXT("update_rule", "gated_delta"), IG_INT("v_num_heads", 0)),
     .shape = linear_shape,
     .reference = linear_reference},
    {.name = "CausalConvWithState",
     .since = 27,
     .inputs = "T T T? T?",
     .T = IG_FLOATS,
     .min_outputs = 2,
     .max_outputs = 2,
     .attrs = IG_ATTRS(IG_TEXT("activation", "none"), IG_INT("dilation", 1)),
     .shape = causal_shape,
     .reference = causal_reference},
    {0},
};
