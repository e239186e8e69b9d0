/* ONNX's Attention, and FlexAttention, whose scores and weights pass through subgraphs. */
#include "graph/infer.h"
#include "ops/checks.h"
#include "ops/nn/attention_core.h"
#include "ops/nn/numbers.h"

#include <inttypes.h>
#include <math.h>

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { Y, PRESENT_KEY, PRESENT_VALUE, SCORES };
/* The values of qk_matmul_output_mode. */
enum { SCALED, CAPPED, MASKED, WEIGHTS };

static ig_status check_attributes(const ig_node *node) {
    int64_t value;
    ig_dtype precision;
    IG_TRY(ig_attr_between(node, "qk_matmul_output_mode", SCALED, WEIGHTS, &value));
    IG_TRY(ig_attr_between(node, "left_window_size", -1, INT64_MAX, &value));
    IG_TRY(ig_attr_between(node, "right_window_size", -1, INT64_MAX, &value));
    return ig_dtype_attribute(node, "softmax_precision", IG_FLOATS, IG_FLOAT64, &precision);
}

/* Its last axis may stop short of the keys. */
static ig_status check_mask(const ig_fact *mask, const ig_type *scores) {
    if (!mask) return IG_OK;
    ig_type padded = mask->type;
    if (padded.rank > 0) {
        ig_dim *last = &padded.dim[padded.rank - 1];
        if (!ig_dim_at_least(ig_dim_sub(*last, scores->dim[3]), 1)) *last = scores->dim[3];
    }
    return ig_expect_broadcasts_to(&padded, scores, "input attn_mask");
}

static ig_status attention_shape(const ig_shape_call *s) {
    ig_dim q[4], k[4], v[4];
    int rank = s->in[Q]->type.rank;
    IG_TRY(check_attributes(s->node));
    IG_TRY(ig_head_dims(s->node, s->in[Q], "input Q", "q_num_heads", q));
    IG_TRY(ig_head_dims(s->node, s->in[K], "input K", "kv_num_heads", k));
    IG_TRY(ig_head_dims(s->node, s->in[V], "input V", "kv_num_heads", v));
    IG_TRY(ig_check_heads(q, k, v));
    IG_TRY(ig_add_past(s->in[PAST_KEY], s->in[PAST_VALUE], k, v));
    if (s->in[PAST_KEY] && s->in[KEY_COUNTS])
        return IG_INVALID("nonpad_kv_seqlen cannot be combined with past_key");
    IG_TRY(ig_expect_shape(s->in[KEY_COUNTS], "input nonpad_kv_seqlen", IG_DIMS(q[IG_BATCH])));
    ig_dtype dtype = s->in[Q]->type.dtype;
    s->out[Y].type =
        rank == 4 ? ig_tensor_type(dtype, IG_DIMS(q[0], q[1], q[2], v[IG_FEATURE]))
                  : ig_tensor_type(dtype, IG_DIMS(q[0], q[2], ig_dim_mul(q[1], v[IG_FEATURE])));
    s->out[PRESENT_KEY].type = ig_tensor_type(dtype, 4, k);
    s->out[PRESENT_VALUE].type = ig_tensor_type(s->in[V]->type.dtype, 4, v);
    ig_type scores = ig_tensor_type(dtype, IG_DIMS(q[0], q[1], q[2], k[IG_POSITION]));
    s->out[SCORES].type = scores;
    return check_mask(s->in[MASK], &scores);
}

typedef struct masking {
    const ig_tensor *mask, *key_counts;
    ig_tensor *recorded;
    int64_t recorded_stage;
    int64_t past, queries;
    int64_t left, right; /* how far a query sees */
    double cap;
} masking;

static void record(const masking *m, int stage, const ig_scores *scores) {
    if (m->recorded && m->recorded_stage == stage) ig_record_scores(scores, m->recorded);
}

static void apply_mask(const ig_tensor *mask, ig_scores *scores) {
    int64_t row = ig_mask_row(mask, scores), length = ig_row_stride(mask);
    for (int64_t i = 0; i < scores->count; i++) {
        if (length != 1 && i >= length) {
            scores->values[i] = -INFINITY;
            continue;
        }
        double value = ig_get(mask, length == 1 ? row : row + i);
        if (mask->dtype != IG_BOOL)
            scores->values[i] += value;
        else if (value == 0)
            scores->values[i] = -INFINITY;
    }
}

static void weigh(const void *self, ig_scores *scores) {
    const masking *m = self;
    int64_t keys = m->key_counts ? ig_get_int(m->key_counts, scores->batch) : scores->count;
    int64_t position = scores->query + (m->key_counts ? keys - m->queries : m->past);
    record(m, SCALED, scores);
    ig_cap_scores(scores, m->cap);
    record(m, CAPPED, scores);
    if (m->mask) apply_mask(m->mask, scores);
    ig_keep_scores(scores, position - m->left, ig_min(keys, position + m->right + 1));
    record(m, MASKED, scores);
    int64_t hidden = 0;
    while (hidden < scores->count && scores->values[hidden] == -INFINITY) hidden++;
    /* A query that sees no key gives all its weight to a sink, and so gets zeros. */
    ig_softmax_scores(scores, hidden == scores->count ? 0 : -INFINITY);
    record(m, WEIGHTS, scores);
    scores->count = keys;
}

static int64_t reach(const ig_node *node, const char *name) {
    int64_t size = ig_attr_int(node, name);
    return size < 0 ? 2 * IG_MAX_ELEMENTS : ig_min(size, 2 * IG_MAX_ELEMENTS);
}

static double scale_of(const ig_node *node, int64_t size) {
    return ig_find_attr(node, "scale") ? ig_attr_float(node, "scale")
                                       : ig_attention_scale(node, size);
}

static ig_status attention_reference(const ig_call *c) {
    int64_t heads = ig_attr_int(c->node, "q_num_heads"),
            shared = ig_attr_int(c->node, "kv_num_heads");
    ig_heads k = ig_heads_of(c->in[K], shared), v = ig_heads_of(c->in[V], shared);
    ig_attention a = {.q = ig_heads_of(c->in[Q], heads),
                      .k = ig_join_heads(c->in[PAST_KEY], &k, c->out[PRESENT_KEY], c->scratch),
                      .v = ig_join_heads(c->in[PAST_VALUE], &v, c->out[PRESENT_VALUE], c->scratch),
                      .y = ig_heads_of(c->out[Y], heads),
                      .scale = scale_of(c->node, k.size),
                      .weigh = weigh};
    for (int64_t b = 0; c->in[KEY_COUNTS] && b < k.batch; b++) {
        int64_t count = ig_get_int(c->in[KEY_COUNTS], b);
        if (count < 0 || count > k.length)
            return IG_INVALID("nonpad_kv_seqlen holds %" PRId64 ", expected 0 to %" PRId64, count,
                              k.length);
    }
    masking m = {.mask = c->in[MASK],
                 .key_counts = c->in[KEY_COUNTS],
                 .recorded = c->out[SCORES],
                 .recorded_stage = ig_attr_int(c->node, "qk_matmul_output_mode"),
                 .past = a.k.length - k.length,
                 .queries = a.q.length,
                 .left = reach(c->node, "left_window_size"),
                 .right =
                     ig_attr_int(c->node, "is_causal") ? 0 : reach(c->node, "right_window_size"),
                 .cap = fmax(ig_attr_float(c->node, "softcap"), 0)};
    a.self = &m;
    ig_attend(&a, c->scratch);
    return IG_OK;
}

/* ---- FlexAttention ---- */

enum { FIRST_CAPTURE = 3 };

static ig_status flex_precision(const ig_node *node, ig_dtype input, ig_dtype *precision) {
    return ig_dtype_attribute(node, "softmax_precision", IG_FLOATS,
                              input == IG_FLOAT64 ? IG_FLOAT64 : IG_FLOAT32, precision);
}

static ig_status infer_modifier(const ig_shape_call *s, const char *name, const ig_type *scores) {
    ig_graph *body = ig_attr_graph(s->node, name);
    if (!body) return IG_OK;
    if (body->inputs.count != 1 + (size_t)s->node->captures || body->outputs.count != 1)
        return IG_INVALID("attribute '%s' is not a graph with one input and one output", name);
    body->inputs.items[0]->fact = (ig_fact){.type = *scores};
    for (int i = 0; i < s->node->captures; i++)
        body->inputs.items[1 + i]->fact = *s->in[FIRST_CAPTURE + i];
    return ig_infer_body(body);
}

static ig_status flex_dims(const ig_fact *const *in, ig_type *y, ig_type *scores) {
    IG_TRY(ig_expect_rank(in[Q], "input Q", 4, 4));
    IG_TRY(ig_expect_rank(in[K], "input K", 4, 4));
    IG_TRY(ig_expect_rank(in[V], "input V", 4, 4));
    IG_TRY(ig_check_heads(in[Q]->type.dim, in[K]->type.dim, in[V]->type.dim));
    *y = *scores = in[Q]->type;
    y->dim[3] = in[V]->type.dim[IG_FEATURE];
    scores->dim[3] = in[K]->type.dim[IG_POSITION];
    return IG_OK;
}

static ig_status flex_shape(const ig_shape_call *s) {
    ig_type scores;
    IG_TRY(flex_dims(s->in, &s->out[Y].type, &scores));
    IG_TRY(flex_precision(s->node, scores.dtype, &scores.dtype));
    IG_TRY(ig_where(ig_check_type_size(&scores), "the scores"));
    IG_TRY(infer_modifier(s, "score_mod", &scores));
    return infer_modifier(s, "prob_mod", &scores);
}

static ig_status modify(const ig_call *c, const char *name, ig_tensor **scores) {
    const ig_graph *body = ig_attr_graph(c->node, name);
    if (!body) return IG_OK;
    const ig_tensor **inputs = IG_NEW(c->scratch, const ig_tensor *, 1 + c->node->captures),
                    *result;
    inputs[0] = *scores;
    for (int i = 0; i < c->node->captures; i++) inputs[1 + i] = c->in[FIRST_CAPTURE + i];
    IG_TRY(c->host->run_graph(c, body, inputs, &result));
    if (!ig_same_layout(result, *scores))
        return IG_INVALID("%s gave %s%s, expected %s%s", name, ig_dtype_name(result->dtype),
                          IG_SHAPE_TEXT(result), ig_dtype_name((*scores)->dtype),
                          IG_SHAPE_TEXT(*scores));
    *scores = ig_clone_tensor(c->scratch, result);
    return IG_OK;
}

static void store_scores(const void *self, ig_scores *scores) {
    ig_record_scores(scores, *(ig_tensor *const *)self);
    scores->count = 0;
}

static void load_weights(const void *self, ig_scores *scores) {
    ig_widen_reals(*(ig_tensor *const *)self, scores->first, 1, scores->count, scores->values);
}

static void softmax_rows(ig_tensor *t, ig_arena *scratch) {
    ig_scores row = {.count = t->dim[3], .values = IG_NEW(scratch, double, t->dim[3])};
    for (; row.first < ig_count(t); row.first += row.count) {
        load_weights(&t, &row);
        ig_softmax_scores(&row, -INFINITY);
        ig_record_scores(&row, t);
    }
}

static ig_status flex_reference(const ig_call *c) {
    ig_fact q = {.type = ig_type_of(c->in[Q])}, k = {.type = ig_type_of(c->in[K])},
            v = {.type = ig_type_of(c->in[V])};
    ig_type y_type, scores_type;
    ig_tensor y, shape;
    IG_TRY(flex_dims((const ig_fact *[]){&q, &k, &v}, &y_type, &scores_type));
    IG_TRY(flex_precision(c->node, y_type.dtype, &scores_type.dtype));
    ig_type_is_static(&y_type, &y);
    ig_type_is_static(&scores_type, &shape);
    IG_TRY(ig_check_dims(4, shape.dim));
    IG_TRY(ig_allocate(c, Y, &y));
    ig_tensor *scores = ig_tensor_like(c->scratch, shape.dtype, &shape);
    ig_attention a = {.q = ig_heads_of(c->in[Q], 0),
                      .k = ig_heads_of(c->in[K], 0),
                      .v = ig_heads_of(c->in[V], 0),
                      .y = ig_heads_of(c->out[Y], 0),
                      .scale = scale_of(c->node, c->in[Q]->dim[3]),
                      .weigh = store_scores,
                      .self = &scores};
    ig_attend(&a, c->scratch);
    IG_TRY(modify(c, "score_mod", &scores));
    softmax_rows(scores, c->scratch);
    IG_TRY(modify(c, "prob_mod", &scores));
    a.weigh = load_weights;
    ig_attend(&a, c->scratch);
    return IG_OK;
}

const ig_op ig_attention_ops[] = {
    {.name = "Attention",
     .since = 23,
     .inputs = "T T U V? T? U? l?",
     .T = IG_FLOATS,
     .U = IG_FLOATS,
     .V = IG_NUMBERS | IG_ONLY(IG_BOOL),
     .min_outputs = 1,
     .max_outputs = 4,
     .attrs = IG_ATTRS(IG_INT("is_causal", 0), IG_OPTIONAL("kv_num_heads", IG_ATTR_INT),
                       IG_INT("left_window_size", -1), IG_OPTIONAL("q_num_heads", IG_ATTR_INT),
                       IG_INT("qk_matmul_output_mode", 0), IG_INT("right_window_size", -1),
                       IG_OPTIONAL("scale", IG_ATTR_FLOAT), IG_FLOAT("softcap", 0),
                       IG_OPTIONAL("softmax_precision", IG_ATTR_INT)),
     .shape = attention_shape,
     .reference = attention_reference},
    {.name = "FlexAttention",
     .domain = "ai.onnx.preview",
     .since = 1,
     .inputs = "T T T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_OPTIONAL("prob_mod", IG_ATTR_GRAPH), IG_OPTIONAL("scale", IG_ATTR_FLOAT),
                       IG_OPTIONAL("score_mod", IG_ATTR_GRAPH),
                       IG_OPTIONAL("softmax_precision", IG_ATTR_INT)),
     .flags = IG_OP_SIZES_ITSELF,
     .shape = flex_shape,
     .reference = flex_reference},
    {0},
};
