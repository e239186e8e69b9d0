/* RotaryEmbedding, as ONNX defines it. */
#include "ops/nn/rotary.h"

#include "ops/checks.h"
#include "ops/nn/numbers.h"

#include <inttypes.h>

ig_status ig_check_rotation(const ig_fact *cos, const ig_fact *sin, int rank, ig_dim rotated,
                            ig_dim size) {
    ig_dim pairs;
    IG_TRY(ig_expect_rank(cos, "input cos_cache", rank, rank));
    IG_TRY(ig_expect_shape(sin, "input sin_cache", rank, cos->type.dim));
    IG_TRY(ig_divide_evenly(rotated, 2, "the number of rotated features", &pairs));
    if (!ig_dim_is_const(rotated)) return IG_OK;
    ig_dim width = cos->type.dim[rank - 1];
    if (ig_dim_is_const(size) && rotated.value > size.value)
        return IG_INVALID("%" PRId64 " features are to be rotated, but a head has %" PRId64,
                          rotated.value, size.value);
    if (ig_dim_is_const(width) && width.value < pairs.value)
        return IG_INVALID("cos_cache has rows of %" PRId64 ", expected %" PRId64, width.value,
                          pairs.value);
    return IG_OK;
}

void ig_list_positions(int64_t *positions, const ig_tensor *ids, int64_t batch, int64_t length,
                       bool from_first) {
    for (int64_t token = 0; token < batch * length; token++)
        positions[token] = from_first ? ig_saturating_add(ig_get_int(ids, 0), token % length)
                                      : ig_get_int(ids, token % ig_count(ids));
}

const int64_t *ig_token_positions(ig_arena *arena, const ig_tensor *ids, const ig_heads *x,
                                  bool from_first) {
    int64_t *positions = IG_NEW(arena, int64_t, x->batch * x->length);
    ig_list_positions(positions, ids, x->batch, x->length, from_first);
    return positions;
}

ig_status ig_check_position(const ig_tensor *cos, int64_t position) {
    int64_t rows = ig_count_between(cos, 0, cos->rank - 1);
    if (position >= 0 && position < rows) return IG_OK;
    return IG_INVALID("position %" PRId64 " is outside cos_cache, which has %" PRId64 " rows",
                      position, rows);
}

static void rotate_pairs(const ig_rotation *r, const double *cos, const double *sin, double *x) {
    int64_t step = r->interleaved ? 2 : 1, apart = r->interleaved ? 1 : r->pairs;
    for (int64_t i = 0; i < r->pairs; i++) {
        double real = x[i * step], imaginary = x[i * step + apart];
        x[i * step] = real * cos[i] - imaginary * sin[i];
        x[i * step + apart] = real * sin[i] + imaginary * cos[i];
    }
}

ig_status ig_rotate(const ig_rotation *r, const ig_heads *from, ig_heads *to, ig_arena *scratch) {
    if (!ig_count(&to->tensor)) return IG_OK;
    int64_t rows = ig_count_between(r->cos, 0, r->cos->rank - 1), width = ig_row_stride(r->cos);
    double *cos = IG_NEW(scratch, double, r->pairs), *sin = IG_NEW(scratch, double, r->pairs);
    double *x = IG_NEW(scratch, double, from->size);
    for (int64_t token = 0; token < from->batch * from->length; token++) {
        int64_t batch = token / from->length, at = token % from->length;
        int64_t row = r->positions ? r->positions[token] : token % rows;
        IG_TRY(ig_check_position(r->cos, row));
        ig_widen_reals(r->cos, row * width, 1, r->pairs, cos);
        ig_widen_reals(r->sin, row * width, 1, r->pairs, sin);
        for (int64_t head = 0; head < from->heads; head++) {
            ig_widen_reals(&from->tensor, ig_head_offset(from, batch, head, at), 1, from->size, x);
            rotate_pairs(r, cos, sin, x);
            ig_narrow_reals(&to->tensor, ig_head_offset(to, batch, head, at), 1, from->size, x);
        }
    }
    return IG_OK;
}

enum { X, COS, SIN, POSITIONS };

static ig_status rotary_shape(const ig_shape_call *s) {
    ig_dim x[4];
    int64_t rotated;
    s->out[0].type = s->in[X]->type;
    IG_TRY(ig_head_dims(s->node, s->in[X], "input X", "num_heads", x));
    IG_TRY(ig_attr_between(s->node, "rotary_embedding_dim", 0, INT32_MAX, &rotated));
    const ig_fact *tokens = s->in[POSITIONS] ? s->in[POSITIONS] : s->in[COS];
    IG_TRY(ig_check_rotation(s->in[COS], s->in[SIN], s->in[POSITIONS] ? 2 : 3,
                             rotated ? ig_dim_of(rotated) : x[IG_FEATURE], x[IG_FEATURE]));
    /* One batch item's positions may serve all. */
    bool shared = tokens->type.rank > 0 && ig_dim_is(tokens->type.dim[0], 1);
    ig_dim dims[] = {shared ? ig_dim_of(1) : x[IG_BATCH], x[IG_POSITION], IG_DIM_UNKNOWN};
    return s->in[POSITIONS] ? ig_expect_shape(tokens, "input position_ids", 2, dims)
                            : ig_expect_shape(tokens, "input cos_cache", 3, dims);
}

static ig_status rotary_reference(const ig_call *c) {
    int64_t heads = ig_attr_int(c->node, "num_heads"),
            rotated = ig_attr_int(c->node, "rotary_embedding_dim");
    ig_heads x = ig_heads_of(c->in[X], heads), y = ig_heads_of(c->out[0], heads);
    ig_rotation r = {.cos = c->in[COS],
                     .sin = c->in[SIN],
                     .pairs = (rotated ? rotated : x.size) / 2,
                     .interleaved = ig_attr_int(c->node, "interleaved")};
    if (c->in[POSITIONS]) r.positions = ig_token_positions(c->scratch, c->in[POSITIONS], &x, false);
    return ig_rotate(&r, &x, &y, c->scratch);
}

const ig_op ig_rotary_ops[] = {
    {.name = "RotaryEmbedding",
     .since = 23,
     .inputs = "T T T l?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_INT("interleaved", 0), IG_OPTIONAL("num_heads", IG_ATTR_INT),
                       IG_INT("rotary_embedding_dim", 0)),
     .shape = rotary_shape,
     .reference = rotary_reference},
    {0},
};
