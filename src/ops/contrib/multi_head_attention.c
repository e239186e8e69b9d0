/* ONNX Runtime's MultiHeadAttention. */
#include "ops/checks.h"
#include "ops/nn/attention_core.h"
#include "ops/nn/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
enum { Y, PRESENT_KEY, PRESENT_VALUE, SCORES };

/* An operand that is left out is packed into the last one that is given, which then has the shape
 * [batch, length, heads, operands, size]. */
static int holder_of(int operand, bool has_key, bool has_value) {
    return (int)ig_min(operand, !has_key ? QUERY : !has_value ? KEY : VALUE);
}

static ig_status operand_dims(const ig_shape_call *s, int operand, ig_dim *dims) {
    static const char *const names[] = {"input query", "input key", "input value"};
    int holder = holder_of(operand, s->in[KEY], s->in[VALUE]);
    const ig_fact *fact = s->in[holder];
    if (holder != holder_of(VALUE, s->in[KEY], s->in[VALUE]) || holder == VALUE)
        return ig_head_dims(s->node, fact, names[holder], "num_heads", dims);
    ig_dim heads = ig_dim_of(ig_attr_int(s->node, "num_heads")), any = IG_DIM_UNKNOWN;
    IG_TRY(
        ig_expect_shape(fact, names[holder], IG_DIMS(any, any, heads, ig_dim_of(3 - holder), any)));
    memcpy(dims, (ig_dim[]){fact->type.dim[0], heads, fact->type.dim[1], fact->type.dim[4]},
           4 * sizeof *dims);
    return IG_OK;
}

static ig_status check_mask(const ig_fact *mask, ig_dim batch, ig_dim queries, ig_dim keys) {
    const char *what = "the padding mask";
    if (!mask) return IG_OK;
    IG_TRY(ig_expect_rank(mask, what, 1, 3));
    if (mask->type.rank == 3) return ig_expect_shape(mask, what, IG_DIMS(batch, queries, keys));
    if (mask->type.rank == 2) {
        ig_type rows = ig_tensor_type(mask->type.dtype, IG_DIMS(batch, keys));
        return ig_expect_broadcasts_to(&mask->type, &rows, what);
    }
    ig_dim length = mask->type.dim[0];
    if (!ig_dim_is_const(batch) || !ig_dim_is_const(length) || length.value == batch.value ||
        length.value == 2 * batch.value || length.value == 3 * batch.value + 2)
        return IG_OK;
    return IG_INVALID("%s has %" PRId64 " elements, expected batch, 2 * batch or 3 * batch + 2",
                      what, length.value);
}

static ig_status multi_head_shape(const ig_shape_call *s) {
    ig_dim q[4], k[4], v[4];
    int64_t heads;
    IG_TRY(ig_refuse_input(s->node, PAST_LENGTH, "past_sequence_length"));
    IG_TRY(ig_refuse_input(s->node, BEAMS, "cache_indirection"));
    IG_TRY(ig_attr_count(s->node, "num_heads", &heads));
    if (s->in[VALUE] && !s->in[KEY]) return IG_INVALID("input value is given without key");
    IG_TRY(operand_dims(s, QUERY, q));
    IG_TRY(operand_dims(s, KEY, k));
    IG_TRY(operand_dims(s, VALUE, v));
    IG_TRY(ig_expect_dim(&q[IG_HEAD], ig_dim_of(heads), "the heads of query and num_heads"));
    IG_TRY(ig_expect_dim(&k[IG_HEAD], ig_dim_of(heads), "the heads of key and num_heads"));
    IG_TRY(ig_check_heads(q, k, v));
    IG_TRY(ig_add_past(s->in[PAST_KEY], s->in[PAST_VALUE], k, v));
    ig_dim features = ig_dim_add(ig_dim_add(q[IG_FEATURE], k[IG_FEATURE]), v[IG_FEATURE]);
    IG_TRY(ig_expect_shape(s->in[BIAS], "input bias", IG_DIMS(ig_dim_mul(features, q[IG_HEAD]))));
    IG_TRY(check_mask(s->in[MASK], q[IG_BATCH], q[IG_POSITION], k[IG_POSITION]));
    ig_dtype dtype = s->in[QUERY]->type.dtype;
    s->out[Y].type = ig_tensor_type(dtype, IG_DIMS(q[0], q[2], ig_dim_mul(q[1], v[IG_FEATURE])));
    s->out[PRESENT_KEY].type = ig_tensor_type(dtype, 4, k);
    s->out[PRESENT_VALUE].type = ig_tensor_type(dtype, 4, v);
    s->out[SCORES].type = ig_tensor_type(dtype, IG_DIMS(q[0], q[1], q[2], k[IG_POSITION]));
    if (!s->in[SCORE_BIAS]) return IG_OK;
    return ig_expect_broadcasts_to(&s->in[SCORE_BIAS]->type, &s->out[SCORES].type,
                                   "input attention_bias");
}

static ig_heads with_bias(const ig_heads *x, const ig_tensor *bias, int64_t first,
                          ig_arena *scratch) {
    ig_heads y = ig_heads_like(scratch, x);
    int64_t at = 0, count = ig_count(&y.tensor);
    for (int64_t batch = 0; at < count; batch++) {
        for (int64_t head = 0; head < x->heads; head++) {
            for (int64_t position = 0; position < x->length; position++) {
                int64_t from = ig_head_offset(x, batch, head, position);
                for (int64_t i = 0; i < x->size; i++)
                    ig_put(&y.tensor, at++,
                           ig_get(&x->tensor, from + i) + ig_get(bias, first + head * x->size + i));
            }
        }
    }
    return y;
}

/* `query_size` places the operand's part of the bias. */
static ig_heads operand_of(const ig_call *c, int operand, int64_t query_size) {
    int holder = holder_of(operand, c->in[KEY], c->in[VALUE]);
    const ig_tensor *t = c->in[holder];
    int64_t heads = ig_attr_int(c->node, "num_heads");
    ig_heads x = t->rank == 5
                     ? ig_heads_in_columns(t, (operand - holder) * t->dim[4], heads, t->dim[4])
                     : ig_heads_of(t, heads);
    if (t->rank == 5) x.head_step = ig_count_from(t, 3);
    /* Keys and values of rank 4 come from a cache, and have their bias already. */
    if (!c->in[BIAS] || t->rank == 4) return x;
    return with_bias(&x, c->in[BIAS], operand * heads * query_size, c->scratch);
}

typedef struct masking {
    const ig_tensor *mask, *bias;
    ig_tensor *recorded;
    int64_t batch, past;
    bool causal;
    double penalty;
} masking;

/* A vector gives where each item's keys end, and if it is twice as long, where they start. */
static void penalize_padding(const masking *m, ig_scores *scores) {
    const ig_tensor *mask = m->mask;
    if (mask->rank == 1) {
        int64_t end = ig_get_int(mask, scores->batch);
        int64_t first =
            mask->dim[0] == 2 * m->batch ? ig_get_int(mask, m->batch + scores->batch) : 0;
        for (int64_t i = 0; i < scores->count; i++)
            if (i < first || i >= end) scores->values[i] += m->penalty;
        return;
    }
    int64_t length = ig_row_stride(mask), row = mask->dim[0] > 1 ? scores->batch : 0;
    if (mask->rank == 3) row = row * mask->dim[1] + scores->query;
    for (int64_t i = 0; i < scores->count; i++)
        if (ig_get_int(mask, row * length + (length > 1 ? i : 0)) <= 0)
            scores->values[i] += m->penalty;
}

static void weigh(const void *self, ig_scores *scores) {
    const masking *m = self;
    if (m->mask) penalize_padding(m, scores);
    ig_add_to_scores(scores, m->bias);
    if (m->causal) ig_keep_scores(scores, 0, m->past + scores->query + 1);
    if (m->recorded) ig_record_scores(scores, m->recorded);
    ig_softmax_scores(scores, -INFINITY);
}

static ig_status multi_head_reference(const ig_call *c) {
    ig_heads q = operand_of(c, QUERY, 0);
    ig_heads k = operand_of(c, KEY, q.size), v = operand_of(c, VALUE, q.size);
    masking m = {.mask = c->in[MASK],
                 .bias = c->in[SCORE_BIAS],
                 .recorded = c->out[SCORES],
                 .batch = q.batch,
                 .past = c->in[PAST_KEY] ? c->in[PAST_KEY]->dim[IG_POSITION] : 0,
                 .causal = ig_attr_int(c->node, "unidirectional") && q.length > 1,
                 .penalty = ig_attr_float(c->node, "mask_filter_value")};
    ig_attention a = {.q = q,
                      .k = ig_join_heads(c->in[PAST_KEY], &k, c->out[PRESENT_KEY], c->scratch),
                      .v = ig_join_heads(c->in[PAST_VALUE], &v, c->out[PRESENT_VALUE], c->scratch),
                      .y = ig_heads_of(c->out[Y], q.heads),
                      .scale = ig_attention_scale(c->node, q.size),
                      .weigh = weigh,
                      .self = &m};
    ig_attend(&a, c->scratch);
    return IG_OK;
}

const ig_op ig_contrib_multi_head_ops[] = {
    {.name = "MultiHeadAttention",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T? T? T? i? T? T? T? i? i?",
     .T = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 4,
     .attrs = IG_ATTRS(IG_FLOAT("mask_filter_value", -10000), IG_REQUIRED("num_heads", IG_ATTR_INT),
                       IG_FLOAT("scale", 0), IG_INT("unidirectional", 0)),
     .shape = multi_head_shape,
     .reference = multi_head_reference},
    {0},
};
