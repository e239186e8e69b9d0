/* Fused attention over heads that lie side by side in each row. */
#include "ops/nn/attention_core.h"
#include "ops/nn/checks.h"

#include <math.h>

enum { Q, K, V, MASK };

static ig_status attention_shape(const ig_shape_call *s) {
    int64_t heads;
    ig_dim size;
    IG_TRY(ig_attr_count(s->node, "heads", &heads));
    IG_TRY(ig_expect_rank(s->in[Q], "input Q", 3, 3));
    const ig_dim *q = s->in[Q]->type.dim, *k = s->in[K]->type.dim, *v = s->in[V]->type.dim;
    IG_TRY(ig_expect_shape(s->in[K], "input K", IG_DIMS(q[0], IG_DIM_UNKNOWN, q[2])));
    IG_TRY(ig_expect_shape(s->in[V], "input V", IG_DIMS(q[0], k[1], IG_DIM_UNKNOWN)));
    IG_TRY(ig_divide_evenly(q[2], heads, "the last dimension of Q", &size));
    IG_TRY(ig_divide_evenly(v[2], heads, "the last dimension of V", &size));
    s->out[0].type = ig_tensor_type(IG_FLOAT32, IG_DIMS(q[0], q[1], v[2]));
    ig_type scores = ig_tensor_type(IG_FLOAT32, IG_DIMS(q[0], ig_dim_of(heads), q[1], k[1]));
    return s->in[MASK] ? ig_expect_broadcasts_to(&s->in[MASK]->type, &scores, "the mask") : IG_OK;
}

static void weigh(const void *mask, ig_scores *scores) {
    ig_add_to_scores(scores, mask);
    ig_softmax_scores(scores, -INFINITY);
}

static void weigh_without_nan(const void *mask, ig_scores *scores) {
    weigh(mask, scores);
    for (int64_t i = 0; i < scores->count; i++)
        if (isnan(scores->values[i])) scores->values[i] = 0;
}

static ig_status attention_reference(const ig_call *c) {
    int64_t heads = ig_attr_int(c->node, "heads");
    ig_attention a = {.q = ig_heads_of(c->in[Q], heads),
                      .k = ig_heads_of(c->in[K], heads),
                      .v = ig_heads_of(c->in[V], heads),
                      .y = ig_heads_of(c->out[0], heads),
                      .scale = ig_attr_float(c->node, "scale"),
                      .weigh = ig_attr_int(c->node, "zero_nan_rows") ? weigh_without_nan : weigh,
                      .self = c->in[MASK]};
    ig_attend(&a, c->scratch);
    return IG_OK;
}

const ig_op ig_fused_attention_ops[] = {
    {.name = "Attention",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T T?",
     .T = IG_ONLY(IG_FLOAT32),
     .attrs = IG_ATTRS(IG_REQUIRED("heads", IG_ATTR_INT), IG_FLOAT("scale", 1),
                       IG_INT("zero_nan_rows", 0)),
     .shape = attention_shape,
     .reference = attention_reference},
    {0},
};
