/* ONNX Runtime's GroupQueryAttention: a decoder's attention, over a cache in which each batch item
 * has its own length. */
#include "ops/contrib/group_query_attention.h"

#include "ops/checks.h"
#include "ops/nn/rotary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COS,
    SIN,
    POSITIONS,
    SCORE_BIAS,
    SINKS,
    FIRST_UNSUPPORTED
};
enum { Y, PRESENT_KEY, PRESENT_VALUE, SCORES };
/* The values of qk_output. */
enum { NO_SCORES, BEFORE_SOFTMAX, AFTER_SOFTMAX };

static ig_status check_options(const ig_node *node) {
    static const char *const inputs[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                         "query_seqlens"};
    static const char *const unquantized[] = {"NONE", NULL};
    int64_t value;
    for (size_t i = 0; i < IG_COUNT_OF(inputs); i++)
        IG_TRY(ig_refuse_input(node, FIRST_UNSUPPORTED + (int)i, inputs[i]));
    IG_TRY(ig_recode(ig_check_choice(node, "k_quant_type", unquantized), IG_BAD_MODEL,
                     IG_UNSUPPORTED));
    IG_TRY(ig_recode(ig_check_choice(node, "v_quant_type", unquantized), IG_BAD_MODEL,
                     IG_UNSUPPORTED));
    IG_TRY(ig_refuse_attr(node, "kv_cache_bit_width"));
    IG_TRY(ig_refuse_attr(node, "sliding_window_cache"));
    IG_TRY(ig_attr_count(node, "num_heads", &value));
    IG_TRY(ig_attr_count(node, "kv_num_heads", &value));
    IG_TRY(ig_attr_between(node, "local_window_size", -1,
                           ig_attr_int(node, "causal") ? INT64_MAX : -1, &value));
    bool has_scores = node->out_count > SCORES && node->out[SCORES];
    return ig_attr_between(node, "qk_output", has_scores ? BEFORE_SOFTMAX : NO_SCORES,
                           AFTER_SOFTMAX, &value);
}

/* Without key and value, each row of the query holds the heads of all three. */
static ig_status operand_dims(const ig_shape_call *s, ig_dim *q, ig_dim *k) {
    int64_t heads = ig_attr_int(s->node, "num_heads"),
            shared = ig_attr_int(s->node, "kv_num_heads");
    const ig_dim *x = s->in[QUERY]->type.dim;
    ig_dim size;
    IG_TRY(ig_expect_rank(s->in[QUERY], "input query", 3, 3));
    if (!s->in[KEY] != !s->in[VALUE]) return IG_INVALID("expected both key and value, or neither");
    IG_TRY(ig_divide_evenly(x[2], s->in[KEY] ? heads : heads + 2 * shared,
                            "the last dimension of query", &size));
    memcpy(q, (ig_dim[]){x[0], ig_dim_of(heads), x[1], size}, 4 * sizeof *q);
    memcpy(k, (ig_dim[]){x[0], ig_dim_of(shared), x[1], size}, 4 * sizeof *k);
    ig_dim width = ig_dim_mul(size, ig_dim_of(shared));
    IG_TRY(ig_expect_shape(s->in[KEY], "input key", IG_DIMS(x[0], x[1], width)));
    IG_TRY(ig_expect_shape(s->in[VALUE], "input value", IG_DIMS(x[0], x[1], width)));
    return ig_check_heads(q, k, k);
}

static ig_status check_rotation(const ig_shape_call *s, const ig_dim *q) {
    if (!ig_attr_int(s->node, "do_rotary")) return IG_OK;
    if (!s->in[COS] || !s->in[SIN]) return IG_INVALID("do_rotary needs cos_cache and sin_cache");
    IG_TRY(ig_expect_rank(s->in[COS], "input cos_cache", 2, 2));
    ig_dim pairs = s->in[COS]->type.dim[1];
    IG_TRY(ig_check_rotation(s->in[COS], s->in[SIN], 2, ig_dim_add(pairs, pairs), q[IG_FEATURE]));
    return ig_expect_shape(s->in[POSITIONS], "input position_ids",
                           IG_DIMS(q[IG_BATCH], q[IG_POSITION]));
}

/* Its rows may be longer than the keys are many. */
static ig_status check_score_bias(const ig_fact *bias, const ig_type *scores) {
    if (!bias) return IG_OK;
    IG_TRY(ig_expect_rank(bias, "input attention_bias", 4, 4));
    ig_type used = bias->type;
    used.dim[3] = ig_dim_min(used.dim[3], scores->dim[3]);
    return ig_expect_broadcasts_to(&used, scores, "input attention_bias");
}

static ig_status group_query_shape(const ig_shape_call *s) {
    ig_dim q[4], cache[4], total;
    IG_TRY(check_options(s->node));
    IG_TRY(operand_dims(s, q, cache));
    IG_TRY(check_rotation(s, q));
    IG_TRY(ig_read_single(s->in[TOTAL_LENGTH], "input total_sequence_length", 0, &total));
    ig_dim lengths = ig_type_count(&s->in[LAST_POSITIONS]->type);
    IG_TRY(ig_expect_dim(&lengths, q[IG_BATCH], "the length of seqlens_k and the batch size"));
    IG_TRY(ig_expect_shape(s->in[SINKS], "input head_sink", IG_DIMS(q[IG_HEAD])));
    cache[IG_POSITION] = ig_dim_of(0);
    IG_TRY(ig_add_past(s->in[PAST_KEY], s->in[PAST_VALUE], cache, cache));
    cache[IG_POSITION] = ig_dim_max(cache[IG_POSITION], total);
    ig_dtype dtype = s->in[QUERY]->type.dtype;
    s->out[Y].type = ig_tensor_type(dtype, IG_DIMS(q[0], q[2], ig_dim_mul(q[1], q[3])));
    s->out[PRESENT_KEY].type = s->out[PRESENT_VALUE].type = ig_tensor_type(dtype, 4, cache);
    s->out[SCORES].type = ig_tensor_type(dtype, IG_DIMS(q[0], q[1], q[2], total));
    return check_score_bias(s->in[SCORE_BIAS], &s->out[SCORES].type);
}

/* How many tokens each batch item has before this step, and after it. */
typedef struct step {
    const ig_call *call;
    int64_t total;
    bool is_prompt; /* the first step, where shorter items are padded at their end */
    int64_t *before, *after;
    bool causal;
    int64_t window, recorded_stage;
    double cap, sink;
} step;

ig_status ig_count_cached_tokens(const ig_tensor *const *in, int64_t *before, int64_t *after) {
    int64_t cached = in[PAST_KEY] ? in[PAST_KEY]->dim[IG_POSITION] : 0;
    int64_t total = ig_get_int(in[TOTAL_LENGTH], 0), added = in[QUERY]->dim[1];
    bool is_prompt = total == added;
    int64_t least = is_prompt ? 0 : added, most = ig_min(total, cached + added);
    for (int64_t b = 0; b < in[QUERY]->dim[0]; b++) {
        int64_t last = ig_get_int(in[LAST_POSITIONS], b);
        if (last < least - 1 || last >= most)
            return IG_INVALID("seqlens_k holds %" PRId64 ", expected %" PRId64 " to %" PRId64, last,
                              least - 1, most - 1);
        after[b] = last + 1;
        before[b] = is_prompt ? 0 : after[b] - added;
    }
    return IG_OK;
}

static ig_status read_lengths(step *v, const ig_heads *q) {
    const ig_call *c = v->call;
    v->total = ig_get_int(c->in[TOTAL_LENGTH], 0);
    v->is_prompt = v->total == q->length;
    v->before = IG_NEW(c->scratch, int64_t, q->batch);
    v->after = IG_NEW(c->scratch, int64_t, q->batch);
    return ig_count_cached_tokens(c->in, v->before, v->after);
}

static ig_status rotate(const step *v, ig_heads *x) {
    const ig_call *c = v->call;
    ig_rotation r = {.cos = c->in[COS],
                     .sin = c->in[SIN],
                     .pairs = c->in[COS]->dim[1],
                     .interleaved = ig_attr_int(c->node, "rotary_interleaved")};
    if (c->in[POSITIONS]) {
        r.positions = ig_token_positions(c->scratch, c->in[POSITIONS], x, v->is_prompt);
    } else {
        int64_t *positions = IG_NEW(c->scratch, int64_t, x->batch * x->length);
        for (int64_t b = 0; b < x->batch; b++)
            for (int64_t i = 0; i < x->length; i++) positions[b * x->length + i] = v->before[b] + i;
        r.positions = positions;
    }
    ig_heads from = *x;
    *x = ig_heads_like(c->scratch, &from);
    return ig_rotate(&r, &from, x, c->scratch);
}

/* Returns the cache with the new tokens in it, up to the longest item. */
static ig_heads extend_cache(const step *v, const ig_tensor *past, const ig_heads *added,
                             ig_tensor *present) {
    ig_heads cache = *added, earlier = past ? ig_heads_of(past, 0) : (ig_heads){0};
    cache.length = v->total;
    cache = present ? ig_heads_of(present, 0) : ig_heads_like(v->call->scratch, &cache);
    ig_zero_tensor(&cache.tensor);
    for (int64_t b = 0; b < cache.batch; b++) {
        earlier.length = v->before[b];
        ig_copy_heads(&cache, 0, &earlier, b);
        ig_copy_heads(&cache, v->before[b], added, b);
    }
    cache.length = v->total;
    return cache;
}

static void weigh(const void *self, ig_scores *scores) {
    const step *v = self;
    const ig_call *c = v->call;
    int64_t end =
        v->causal ? v->before[scores->batch] + scores->query + 1 : v->after[scores->batch];
    ig_cap_scores(scores, v->cap);
    ig_add_to_scores(scores, c->in[SCORE_BIAS]);
    int64_t first = v->window < 0 ? 0 : end - v->window;
    /* Hidden keys are recorded as 0. */
    for (int64_t i = 0; v->recorded_stage == BEFORE_SOFTMAX && i < scores->count; i++)
        ig_put(c->out[SCORES], scores->first + i, i >= first && i < end ? scores->values[i] : 0);
    ig_keep_scores(scores, first, end);
    ig_softmax_scores(scores, c->in[SINKS] ? ig_get(c->in[SINKS], scores->head) : v->sink);
    if (v->recorded_stage == AFTER_SOFTMAX) ig_record_scores(scores, c->out[SCORES]);
    scores->count = v->after[scores->batch];
}

static ig_status group_query_reference(const ig_call *c) {
    int64_t heads = ig_attr_int(c->node, "num_heads"),
            shared = ig_attr_int(c->node, "kv_num_heads");
    const ig_tensor *packed = c->in[QUERY];
    int64_t size = c->out[Y]->dim[2] / heads;
    ig_heads q = ig_heads_in_columns(packed, 0, heads, size);
    ig_heads k = c->in[KEY] ? ig_heads_of(c->in[KEY], shared)
                            : ig_heads_in_columns(packed, heads * size, shared, size);
    ig_heads v = c->in[VALUE] ? ig_heads_of(c->in[VALUE], shared)
                              : ig_heads_in_columns(packed, (heads + shared) * size, shared, size);
    step s = {.call = c,
              .causal = ig_attr_int(c->node, "causal"),
              .window = ig_attr_int(c->node, "local_window_size"),
              .recorded_stage = c->out[SCORES] ? ig_attr_int(c->node, "qk_output") : NO_SCORES,
              .cap = fmax(ig_attr_float(c->node, "softcap"), 0),
              .sink = ig_attr_int(c->node, "smooth_softmax") == 1 ? 0 : -INFINITY};
    IG_TRY(read_lengths(&s, &q));
    if (ig_attr_int(c->node, "do_rotary")) {
        IG_TRY(rotate(&s, &q));
        IG_TRY(rotate(&s, &k));
    }
    ig_attention a = {.q = q,
                      .k = extend_cache(&s, c->in[PAST_KEY], &k, c->out[PRESENT_KEY]),
                      .v = extend_cache(&s, c->in[PAST_VALUE], &v, c->out[PRESENT_VALUE]),
                      .y = ig_heads_of(c->out[Y], heads),
                      .scale = ig_attention_scale(c->node, size),
                      .weigh = weigh,
                      .self = &s};
    ig_attend(&a, c->scratch);
    return IG_OK;
}

const ig_op ig_contrib_group_query_ops[] = {
    {.name = "GroupQueryAttention",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T? T? T? T? i i T? T? l? T? T? f? f? T? T? i?",
     .T = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 4,
     .attrs = IG_ATTRS(
         IG_INT("causal", 1), IG_INT("do_rotary", 0), IG_OPTIONAL("k_norm_epsilon", IG_ATTR_FLOAT),
         IG_TEXT("k_quant_type", "NONE"), IG_INT("kv_cache_bit_width", 0),
         IG_REQUIRED("kv_num_heads", IG_ATTR_INT), IG_INT("local_window_size", -1),
         IG_REQUIRED("num_heads", IG_ATTR_INT), IG_OPTIONAL("q_norm_epsilon", IG_ATTR_FLOAT),
         IG_FLOAT("qk_norm_epsilon", 1e-6F), IG_INT("qk_output", 0),
         IG_INT("rotary_interleaved", 0), IG_FLOAT("scale", 0), IG_INT("sliding_window_cache", 0),
         IG_INT("smooth_softmax", -1), IG_FLOAT("softcap", 0), IG_TEXT("v_quant_type", "NONE")),
     .value_inputs = IG_INPUT(TOTAL_LENGTH),
     .shape = group_query_shape,
     .reference = group_query_reference},
    {0},
};
