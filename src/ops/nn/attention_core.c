/* Attention, one query at a time. */
#include "ops/nn/attention_core.h"

#include "ops/checks.h"
#include "ops/nn/numbers.h"

#include <math.h>
#include <string.h>

ig_status ig_head_dims(const ig_node *node, const ig_fact *fact, const char *what,
                       const char *heads, ig_dim *dims) {
    IG_TRY(ig_expect_rank(fact, what, 3, 4));
    const ig_dim *found = fact->type.dim;
    if (fact->type.rank == 4) {
        memcpy(dims, found, 4 * sizeof *dims);
        return IG_OK;
    }
    int64_t count;
    IG_TRY(ig_attr_count(node, heads, &count));
    dims[IG_BATCH] = found[0];
    dims[IG_HEAD] = ig_dim_of(count);
    dims[IG_POSITION] = found[1];
    return ig_where(ig_divide_evenly(found[2], count, "the last dimension", &dims[IG_FEATURE]),
                    "%s", what);
}

ig_status ig_check_heads(const ig_dim *q, const ig_dim *k, const ig_dim *v) {
    ig_dim batch = q[IG_BATCH], size = q[IG_FEATURE], heads = k[IG_HEAD], keys = k[IG_POSITION];
    IG_TRY(ig_expect_dim(&batch, k[IG_BATCH], "the batch size of the queries and keys"));
    IG_TRY(ig_expect_dim(&batch, v[IG_BATCH], "the batch size of the queries and values"));
    IG_TRY(ig_expect_dim(&size, k[IG_FEATURE], "the head size of the queries and keys"));
    IG_TRY(ig_expect_dim(&heads, v[IG_HEAD], "the number of heads of the keys and values"));
    IG_TRY(ig_expect_dim(&keys, v[IG_POSITION], "the number of keys and of values"));
    if (!ig_dim_is_const(heads)) return IG_OK;
    if (!heads.value) return IG_INVALID("the keys have no heads");
    return ig_divide_evenly(q[IG_HEAD], heads.value, "the number of query heads", &heads);
}

ig_status ig_add_past(const ig_fact *past_key, const ig_fact *past_value, ig_dim *k, ig_dim *v) {
    if (!past_key != !past_value)
        return IG_INVALID("expected both past_key and past_value, or neither");
    if (!past_key) return IG_OK;
    IG_TRY(ig_expect_shape(past_key, "input past_key",
                           IG_DIMS(k[IG_BATCH], k[IG_HEAD], IG_DIM_UNKNOWN, k[IG_FEATURE])));
    ig_dim length = past_key->type.dim[IG_POSITION];
    IG_TRY(ig_expect_shape(past_value, "input past_value",
                           IG_DIMS(v[IG_BATCH], v[IG_HEAD], length, v[IG_FEATURE])));
    k[IG_POSITION] = v[IG_POSITION] = ig_dim_add(length, k[IG_POSITION]);
    return IG_OK;
}

double ig_attention_scale(const ig_node *node, int64_t size) {
    double scale = ig_attr_float(node, "scale");
    return scale != 0 ? scale : 1 / sqrt((double)ig_max(size, 1));
}

ig_heads ig_heads_in_columns(const ig_tensor *t, int64_t first, int64_t heads, int64_t size) {
    return (ig_heads){.tensor = *t,
                      .batch = t->dim[0],
                      .heads = heads,
                      .length = t->dim[1],
                      .size = size,
                      .first = first,
                      .batch_step = ig_count_from(t, 1),
                      .head_step = size,
                      .position_step = ig_count_from(t, 2)};
}

ig_heads ig_heads_of(const ig_tensor *t, int64_t heads) {
    if (t->rank == 3) return ig_heads_in_columns(t, 0, heads, t->dim[2] / heads);
    return (ig_heads){.tensor = *t,
                      .batch = t->dim[0],
                      .heads = t->dim[1],
                      .length = t->dim[2],
                      .size = t->dim[3],
                      .batch_step = ig_count_from(t, 1),
                      .head_step = ig_count_from(t, 2),
                      .position_step = t->dim[3]};
}

ig_heads ig_heads_like(ig_arena *arena, const ig_heads *like) {
    int64_t dims[] = {like->batch, like->heads, like->length, like->size};
    return ig_heads_of(ig_new_tensor(arena, like->tensor.dtype, 4, dims), like->heads);
}

void ig_copy_heads(ig_heads *to, int64_t start, const ig_heads *from, int64_t batch) {
    if (!from->size || !from->length) return;
    for (int64_t head = 0; head < from->heads; head++)
        for (int64_t at = 0; at < from->length; at++)
            ig_copy_elements(&to->tensor, ig_head_offset(to, batch, head, start + at),
                             &from->tensor, ig_head_offset(from, batch, head, at), from->size);
}

ig_heads ig_join_heads(const ig_tensor *past, const ig_heads *current, ig_tensor *present,
                       ig_arena *scratch) {
    if (!past && !present) return *current;
    int64_t start = past ? past->dim[2] : 0;
    int64_t dims[] = {current->batch, current->heads, start + current->length, current->size};
    if (!present) present = ig_new_tensor(scratch, current->tensor.dtype, 4, dims);
    ig_heads joined = ig_heads_of(present, 0),
             earlier = past ? ig_heads_of(past, 0) : (ig_heads){0};
    if (!ig_count(present)) return joined;
    for (int64_t batch = 0; batch < joined.batch; batch++) {
        ig_copy_heads(&joined, 0, &earlier, batch);
        ig_copy_heads(&joined, start, current, batch);
    }
    return joined;
}

/* One head's keys and values, and one query's vectors, as doubles. */
typedef struct workspace {
    double *keys, *values, *query, *scores, *result;
} workspace;

static void load_head(const ig_heads *h, int64_t batch, int64_t head, double *to) {
    for (int64_t at = 0; at < h->length; at++)
        ig_widen_reals(&h->tensor, ig_head_offset(h, batch, head, at), 1, h->size,
                       to + at * h->size);
}

static void attend_query(const ig_attention *a, const workspace *w, int64_t batch, int64_t head,
                         int64_t query) {
    int64_t size = a->q.size, value_size = a->v.size, keys = a->k.length;
    ig_widen_reals(&a->q.tensor, ig_head_offset(&a->q, batch, head, query), 1, size, w->query);
    for (int64_t key = 0; key < keys; key++)
        w->scores[key] = a->scale * ig_dot(w->query, w->keys + key * size, size);
    int64_t row = (batch * a->q.heads + head) * a->q.length + query;
    ig_scores scores = {batch, head, query, row * keys, keys, w->scores};
    a->weigh(a->self, &scores);
    memset(w->result, 0, (size_t)value_size * sizeof(double));
    for (int64_t key = 0; key < scores.count; key++) {
        const double *value = w->values + key * value_size, weight = w->scores[key];
        for (int64_t i = 0; i < value_size; i++) w->result[i] += weight * value[i];
    }
    ig_tensor y = a->y.tensor;
    ig_narrow_reals(&y, ig_head_offset(&a->y, batch, head, query), 1, value_size, w->result);
}

void ig_attend(const ig_attention *a, ig_arena *scratch) {
    if (!a->q.batch || !a->q.heads || !a->q.length) return;
    workspace w = {.keys = IG_NEW(scratch, double, a->k.length * a->k.size),
                   .values = IG_NEW(scratch, double, a->v.length * a->v.size),
                   .query = IG_NEW(scratch, double, a->q.size),
                   .scores = IG_NEW(scratch, double, a->k.length),
                   .result = IG_NEW(scratch, double, a->v.size)};
    int64_t sharing = a->q.heads / a->k.heads;
    for (int64_t batch = 0; batch < a->q.batch; batch++) {
        for (int64_t head = 0; head < a->q.heads; head++) {
            if (head % sharing == 0) {
                load_head(&a->k, batch, head / sharing, w.keys);
                load_head(&a->v, batch, head / sharing, w.values);
            }
            for (int64_t query = 0; query < a->q.length; query++)
                attend_query(a, &w, batch, head, query);
        }
    }
}

int64_t ig_mask_row(const ig_tensor *mask, const ig_scores *scores) {
    int64_t strides[4];
    ig_broadcast_strides(mask, 4, strides);
    return scores->batch * strides[0] + scores->head * strides[1] + scores->query * strides[2];
}

void ig_add_to_scores(ig_scores *scores, const ig_tensor *mask) {
    if (!mask) return;
    int64_t row = ig_mask_row(mask, scores), step = ig_row_stride(mask) > 1;
    for (int64_t i = 0; i < scores->count; i++) scores->values[i] += ig_get(mask, row + i * step);
}

void ig_cap_scores(ig_scores *scores, double cap) {
    if (cap == 0) return;
    for (int64_t i = 0; i < scores->count; i++)
        scores->values[i] = cap * tanh(scores->values[i] / cap);
}

void ig_keep_scores(ig_scores *scores, int64_t first, int64_t end) {
    for (int64_t i = 0; i < scores->count; i++)
        if (i < first || i >= end) scores->values[i] = -INFINITY;
}

void ig_record_scores(const ig_scores *scores, ig_tensor *to) {
    ig_narrow_reals(to, scores->first, 1, scores->count, scores->values);
}

void ig_softmax_scores(ig_scores *scores, double sink) {
    double *x = scores->values, largest = sink;
    for (int64_t i = 0; i < scores->count; i++)
        if (x[i] > largest) largest = x[i];
    double total = exp(sink - largest);
    for (int64_t i = 0; i < scores->count; i++) {
        x[i] = exp(x[i] - largest);
        total += x[i];
    }
    for (int64_t i = 0; i < scores->count; i++) x[i] /= total;
}
