/* Finding the largest or smallest elements along an axis: ArgMax, ArgMin and TopK. */
#include "ops/math/ranking.h"

#include "ops/math/rules.h"
#include "ops/math/stream.h"

#include <math.h>

/* Elements of every type are ranked through unsigned keys, of which the largest wins. */
typedef struct ranking {
    ig_stream in;
    bool smallest_wins;
    bool nan_wins;
} ranking;

static void read_keys(ranking *r, uint64_t *keys, int count) {
    ig_dtype dtype = r->in.tensor.dtype;
    uint64_t flip = r->smallest_wins ? UINT64_MAX : 0;
    if (ig_is_float(dtype)) {
        uint64_t nan_key = r->nan_wins ? UINT64_MAX : 0;
        double run[IG_RUN];
        ig_read_reals(&r->in, run, count);
        for (int i = 0; i < count; i++)
            keys[i] = isnan(run[i]) ? nan_key : ig_real_key(run[i]) ^ flip;
    } else {
        if (dtype != IG_UINT64) flip ^= IG_KEY_SIGN;
        ig_read_integers(&r->in, (int64_t *)keys, count);
        for (int i = 0; i < count; i++) keys[i] ^= flip;
    }
}

/* ---- ArgMax and ArgMin ---- */

enum { ARG_MAX, ARG_MIN };

static ig_status arg_shape(const ig_shape_call *s) {
    const ig_type *data = &s->in[0]->type;
    int axis;
    IG_TRY(ig_resolve_axis(ig_attr_int(s->node, "axis"), data->rank, &axis));
    ig_type *type = &s->out[0].type;
    *type = ig_tensor_type(IG_INT64, 0, NULL);
    for (int i = 0; i < data->rank; i++) {
        if (i != axis)
            type->dim[type->rank++] = data->dim[i];
        else if (ig_attr_int(s->node, "keepdims"))
            type->dim[type->rank++] = ig_dim_of(1);
    }
    if (ig_dim_is(data->dim[axis], 0) && ig_dim_at_least(ig_type_count(type), 1))
        return IG_INVALID("axis %d has no elements to choose from", axis);
    return IG_OK;
}

static int64_t find_winner(ranking *r, int64_t length, bool last_wins) {
    uint64_t best = 0, keys[IG_RUN];
    int64_t winner = 0;
    for (int64_t first = 0; first < length; first += IG_RUN) {
        int count = ig_run_length(first, length);
        read_keys(r, keys, count);
        for (int i = 0; i < count; i++) {
            if (keys[i] < best || (keys[i] == best && !last_wins)) continue;
            best = keys[i];
            winner = first + i;
        }
    }
    return winner;
}

static ig_status arg_reference(const ig_call *c) {
    int axis = ig_own_axis(c);
    int64_t length = c->in[0]->dim[axis], *out = c->out[0]->data;
    bool last_wins = ig_attr_int(c->node, "select_last_index");
    ranking r = {ig_line_stream(c->in[0], 1u << axis),
                 .smallest_wins = c->node->op->variant == ARG_MIN, .nan_wins = true};
    ig_seek_stream(&r.in, c->first * length);
    for (int64_t i = c->first; i < c->end; i++) out[i] = find_winner(&r, length, last_wins);
    return IG_OK;
}

/* ---- TopK ---- */

/* Leaves the best k of the next line in `best`, the winner first. */
static void find_best(ranking *r, int64_t length, ig_candidate *best, int64_t k) {
    for (int64_t first = 0; first < length; first += IG_RUN) {
        int count = ig_run_length(first, length);
        uint64_t keys[IG_RUN];
        read_keys(r, keys, count);
        for (int i = 0; i < count; i++)
            ig_offer_candidate(best, k, (ig_candidate){keys[i], first + i});
    }
    ig_sort_candidates(best, k);
}

static ig_status top_k_shape(const ig_shape_call *s) {
    ig_type type = s->in[0]->type;
    int axis;
    ig_dim k;
    IG_TRY(ig_resolve_axis(ig_attr_int(s->node, "axis"), type.rank, &axis));
    IG_TRY(ig_read_single(s->in[1], "input K", 0, &k));
    if (ig_dim_is_const(k) && ig_dim_is_const(type.dim[axis]) && k.value > type.dim[axis].value)
        return IG_INVALID("input K is %lld, expected at most the %lld elements of axis %d",
                          (long long)k.value, (long long)type.dim[axis].value, axis);
    type.dim[axis] = k;
    s->out[0].type = s->out[1].type = type;
    s->out[1].type.dtype = IG_INT64;
    return IG_OK;
}

static ig_status top_k_reference(const ig_call *c) {
    const ig_tensor *x = c->in[0];
    if (ig_count(c->out[0]) == 0) return IG_OK;
    int axis = ig_own_axis(c);
    int64_t length = x->dim[axis], k = c->out[0]->dim[axis];
    int64_t outer = ig_count_between(x, 0, axis), inner = ig_count_from(x, axis + 1);
    /* NaN counts as the largest value. */
    bool largest = ig_attr_int(c->node, "largest");
    ranking r = {ig_line_stream(x, 1u << axis), .smallest_wins = !largest, .nan_wins = largest};
    ig_candidate *best = IG_NEW(c->scratch, ig_candidate, k);
    int64_t *indices = c->out[1]->data;
    for (int64_t o = 0; o < outer; o++) {
        for (int64_t i = 0; i < inner; i++) {
            find_best(&r, length, best, k);
            for (int64_t j = 0; j < k; j++) {
                int64_t to = (o * k + j) * inner + i;
                indices[to] = best[j].index;
                ig_put_bits(c->out[0], to,
                            ig_get_bits(x, (o * length + best[j].index) * inner + i));
            }
        }
    }
    return IG_OK;
}

#define ARG(name_, which)                                                                          \
    .name = (name_), .since = 1, .inputs = "T", .T = IG_NUMBERS, .variant = (which),               \
    .attrs = IG_ATTRS(IG_INT("axis", 0), IG_INT("keepdims", 1), IG_INT("select_last_index", 0)),   \
    .flags = IG_OP_RANGED, .shape = arg_shape, .reference = arg_reference

const ig_op ig_ranking_ops[] = {
    {ARG("ArgMax", ARG_MAX)},
    {ARG("ArgMin", ARG_MIN)},
    {.name = "TopK",
     .since = 1,
     .inputs = "T l",
     .T = IG_NUMBERS,
     .min_outputs = 2,
     .max_outputs = 2,
     .attrs = IG_ATTRS(IG_INT("axis", -1), IG_INT("largest", 1), IG_INT("sorted", 1)),
     .value_inputs = IG_INPUT(1),
     .shape = top_k_shape,
     .reference = top_k_reference},
    {0},
};
