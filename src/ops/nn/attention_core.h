/* Scaled dot-product attention, under every operator that has it. They differ in where their heads
 * lie and in how a row of scores becomes weights. */
#ifndef IG_OPS_NN_ATTENTION_CORE_H
#define IG_OPS_NN_ATTENTION_CORE_H

#include "graph/op.h"

/* The axes of attention's operands, once their heads are apart. */
enum { IG_BATCH, IG_HEAD, IG_POSITION, IG_FEATURE };

/* Gives those four dimensions of an input of rank 4, or of rank 3 with as many heads as the
 * attribute `heads` says. */
ig_status ig_head_dims(const ig_node *node, const ig_fact *fact, const char *what,
                       const char *heads, ig_dim *dims);
/* Checks that queries, keys and values with such dimensions fit each other. */
ig_status ig_check_heads(const ig_dim *q, const ig_dim *k, const ig_dim *v);
/* Checks a pair of past keys and values, both of which may be NULL, and adds their length to that
 * in `k` and `v`. */
ig_status ig_add_past(const ig_fact *past_key, const ig_fact *past_value, ig_dim *k, ig_dim *v);
/* The "scale" attribute, unless it is 0 or absent; then 1 / sqrt(size). */
double ig_attention_scale(const ig_node *node, int64_t size);

/* Part of a tensor, seen as [batch, heads, length, size]. The steps are in elements. */
typedef struct ig_heads {
    ig_tensor tensor;
    int64_t batch, heads, length, size;
    int64_t first, batch_step, head_step, position_step;
} ig_heads;

/* Of [batch, heads, length, size], or of [batch, length, heads * size] with that many `heads`. */
ig_heads ig_heads_of(const ig_tensor *t, int64_t heads);
/* Of the columns of [batch, length, ...] from `first` on. */
ig_heads ig_heads_in_columns(const ig_tensor *t, int64_t first, int64_t heads, int64_t size);

static inline int64_t ig_head_offset(const ig_heads *h, int64_t batch, int64_t head,
                                     int64_t position) {
    return h->first + batch * h->batch_step + head * h->head_step + position * h->position_step;
}

/* Zeros, in a dense tensor of their own. */
ig_heads ig_heads_like(ig_arena *arena, const ig_heads *like);
/* Copies all positions of one batch item of `from` into those of `to` from `start` on. */
void ig_copy_heads(ig_heads *to, int64_t start, const ig_heads *from, int64_t batch);
/* `past`, which may be NULL, followed by `current`. They are joined in `present` if that is given,
 * else in scratch. Both tensors have rank 4. */
ig_heads ig_join_heads(const ig_tensor *past, const ig_heads *current, ig_tensor *present,
                       ig_arena *scratch);

/* One query's scaled products with the keys. */
typedef struct ig_scores {
    int64_t batch, head, query;
    int64_t first; /* where the row starts in a tensor of [batch, heads, queries, keys] */
    int64_t count;
    double *values;
} ig_scores;

typedef struct ig_attention {
    ig_heads q, k, v, y; /* consecutive heads of q may share one of k and v */
    double scale;
    /* Turns scores into weights, in place. It may lower their count, to leave later values out. */
    void (*weigh)(const void *self, ig_scores *scores);
    const void *self;
} ig_attention;

void ig_attend(const ig_attention *a, ig_arena *scratch);

/* Where the row starts in a tensor that broadcasts to [batch, heads, queries, ...]. */
int64_t ig_mask_row(const ig_tensor *mask, const ig_scores *scores);
/* Adds a mask that broadcasts to the scores; NULL adds nothing. */
void ig_add_to_scores(ig_scores *scores, const ig_tensor *mask);
/* cap * tanh(score / cap), unless `cap` is 0. */
void ig_cap_scores(ig_scores *scores, double cap);
/* Sets all but those of the keys in [first, end) to minus infinity. */
void ig_keep_scores(ig_scores *scores, int64_t first, int64_t end);
/* Writes the row to its place in `to`. */
void ig_record_scores(const ig_scores *scores, ig_tensor *to);
/* Softmax, with one more score whose weight is dropped; minus infinity is none. */
void ig_softmax_scores(ig_scores *scores, double sink);

#endif
