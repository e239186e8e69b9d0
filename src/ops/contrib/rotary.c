/* ONNX Runtime's RotaryEmbedding, which can tell the size of a head from its caches. */
#include "ops/nn/rotary.h"

#include "ops/checks.h"

enum { X, POSITIONS, COS, SIN };

static ig_status head_size(const ig_shape_call *s, ig_dim *size) {
    const ig_type *x = &s->in[X]->type;
    int64_t heads;
    IG_TRY(ig_attr_between(s->node, "num_heads", 0, INT32_MAX, &heads));
    *size = x->dim[x->rank - 1];
    if (x->rank == 4) return IG_OK;
    if (heads) return ig_divide_evenly(x->dim[2], heads, "the last dimension of the input", size);
    if (ig_attr_int(s->node, "rotary_embedding_dim"))
        return IG_INVALID("rotary_embedding_dim needs num_heads");
    ig_dim count;
    *size = ig_dim_mul(s->in[COS]->type.dim[1], ig_dim_of(2));
    if (!ig_dim_is_const(*size)) return IG_OK;
    if (!size->value) return IG_INVALID("the rows of cos_cache are empty");
    return ig_divide_evenly(x->dim[2], size->value, "the last dimension of the input", &count);
}

static ig_status rotary_shape(const ig_shape_call *s) {
    const ig_type *x = &s->in[X]->type;
    int64_t rotated;
    ig_dim size;
    s->out[0].type = *x;
    IG_TRY(ig_refuse_attr(s->node, "is_packed_batching"));
    if (ig_attr_float(s->node, "scale") != 1)
        return ig_fail(IG_UNSUPPORTED, "attribute 'scale' is %g, but only 1 is supported",
                       ig_attr_float(s->node, "scale"));
    IG_TRY(ig_attr_between(s->node, "rotary_embedding_dim", 0, INT32_MAX, &rotated));
    IG_TRY(ig_expect_rank(s->in[X], "the input", 3, 4));
    IG_TRY(ig_expect_rank(s->in[COS], "input cos_cache", 2, 2));
    IG_TRY(head_size(s, &size));
    IG_TRY(ig_check_rotation(s->in[COS], s->in[SIN], 2, rotated ? ig_dim_of(rotated) : size, size));
    if (s->in[POSITIONS]->type.rank < 2)
        return ig_expect_single(s->in[POSITIONS], "input position_ids");
    return ig_expect_shape(s->in[POSITIONS], "input position_ids",
                           IG_DIMS(x->dim[0], x->dim[x->rank - 2]));
}

static ig_status rotary_reference(const ig_call *c) {
    if (!ig_count(c->out[0])) return IG_OK;
    int64_t heads = ig_attr_int(c->node, "num_heads"),
            rotated = ig_attr_int(c->node, "rotary_embedding_dim");
    if (!heads && c->in[X]->rank == 3) heads = c->in[X]->dim[2] / (2 * c->in[COS]->dim[1]);
    ig_heads x = ig_heads_of(c->in[X], heads), y = ig_heads_of(c->out[0], heads);
    ig_rotation r = {.cos = c->in[COS],
                     .sin = c->in[SIN],
                     .pairs = (rotated ? rotated : x.size) / 2,
                     .interleaved = ig_attr_int(c->node, "interleaved"),
                     .positions = ig_token_positions(c->scratch, c->in[POSITIONS], &x,
                                                     c->in[POSITIONS]->rank < 2)};
    return ig_rotate(&r, &x, &y, c->scratch);
}

const ig_op ig_contrib_rotary_ops[] = {
    {.name = "RotaryEmbedding",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T l T T",
     .T = IG_FLOATS,
     .attrs =
         IG_ATTRS(IG_INT("interleaved", 0), IG_INT("is_packed_batching", 0), IG_INT("num_heads", 0),
                  IG_INT("rotary_embedding_dim", 0), IG_FLOAT("scale", 1)),
     .shape = rotary_shape,
     .reference = rotary_reference},
    {0},
};
