/* Pack and Unpack: small codes to and from a stream of bits along an axis. */
#include "ops/math/rules.h"
#include "ops/math/stream.h"

#define WORD_TYPES (IG_ONLY(IG_UINT8) | IG_ONLY(IG_UINT32))

/* Each `group` codes are the digits of one number of `width` bits, which is below `limit`. */
typedef struct grouping {
    int64_t radix, group, limit;
    int width;
} grouping;

static ig_status read_grouping(const ig_node *node, grouping *g) {
    const ig_attr *bits = ig_find_attr(node, "bits"), *radix = ig_find_attr(node, "radix");
    const ig_attr *group = ig_find_attr(node, "group_size");
    *g = (grouping){.radix = 2, .group = 1, .limit = 1, .width = 1};
    if (bits && !radix && !group) {
        if (bits->i < 1 || bits->i > 8)
            return IG_INVALID("attribute 'bits' is %lld, expected 1 to 8", (long long)bits->i);
        g->radix = (int64_t)1 << bits->i;
    } else if (!bits && radix && group) {
        if (radix->i < 2 || radix->i > 256 || group->i < 1)
            return IG_INVALID(
                "'radix' is %lld and 'group_size' is %lld, expected 2 to 256 and 1 or more",
                (long long)radix->i, (long long)group->i);
        g->radix = radix->i;
        g->group = group->i;
    } else {
        return IG_INVALID("expected either 'bits', or both 'radix' and 'group_size'");
    }
    for (int64_t i = 0; i < g->group; i++)
        if (__builtin_mul_overflow(g->limit, g->radix, &g->limit))
            return IG_INVALID("%lld digits of radix %lld do not fit in int64", (long long)g->group,
                              (long long)g->radix);
    while ((g->limit - 1) >> g->width) g->width++;
    return IG_OK;
}

static ig_dim word_count(const grouping *g, ig_dim codes, ig_dtype word_type) {
    if (word_type == IG_UNDEFINED) return IG_DIM_UNKNOWN;
    ig_dim bits = ig_dim_mul(ig_dim_ceil_div(codes, ig_dim_of(g->group)), ig_dim_of(g->width));
    return ig_dim_ceil_div(bits, ig_dim_of(ig_dtype_bits(word_type)));
}

static ig_dim *packed_dim(const ig_shape_call *s) {
    ig_type *type = &s->out[0].type;
    return &type->dim[ig_axis(ig_attr_int(s->node, "axis"), type->rank)];
}

static ig_status pack_shape(const ig_shape_call *s) {
    grouping g;
    IG_TRY(read_grouping(s->node, &g));
    IG_TRY(ig_shape_along_axis(s));
    ig_dtype *dtype = &s->out[0].type.dtype;
    IG_TRY(ig_dtype_attribute(s->node, "output_type", WORD_TYPES, IG_UINT8, dtype));
    *packed_dim(s) = word_count(&g, *packed_dim(s), *dtype);
    return IG_OK;
}

static ig_status unpack_shape(const ig_shape_call *s) {
    grouping g;
    ig_dim count;
    IG_TRY(read_grouping(s->node, &g));
    IG_TRY(ig_read_single(s->in[1], "input count", 0, &count));
    IG_TRY(ig_shape_along_axis(s));
    IG_TRY(ig_expect_dim(packed_dim(s), word_count(&g, count, s->in[0]->type.dtype),
                         "the words given, and those that the count needs"));
    *packed_dim(s) = count;
    s->out[0].type.dtype = IG_UINT8;
    return IG_OK;
}

/* One row in both forms. The form being written starts as zeros. */
typedef struct row {
    grouping g;
    int64_t *codes, *words;
    int64_t code_count;
    int word_bits;
} row;

static ig_status pack_row(const row *r) {
    for (int64_t first = 0, bit = 0; first < r->code_count; first += r->g.group) {
        int64_t number = 0;
        for (int64_t i = ig_min(first + r->g.group, r->code_count) - 1; i >= first; i--) {
            if (r->codes[i] >= r->g.radix)
                return IG_INVALID("found the code %lld, expected one below %lld",
                                  (long long)r->codes[i], (long long)r->g.radix);
            number = number * r->g.radix + r->codes[i];
        }
        for (int k = 0; k < r->g.width; k++, bit++)
            r->words[bit / r->word_bits] |= (number >> k & 1) << bit % r->word_bits;
    }
    return IG_OK;
}

static ig_status unpack_row(const row *r) {
    for (int64_t first = 0, bit = 0; first < r->code_count; first += r->g.group) {
        int64_t number = 0;
        for (int k = 0; k < r->g.width; k++, bit++)
            number |= (r->words[bit / r->word_bits] >> bit % r->word_bits & 1) << k;
        if (number >= r->g.limit)
            return IG_INVALID("found the group %lld, expected one below %lld", (long long)number,
                              (long long)r->g.limit);
        for (int64_t i = first; i < ig_min(first + r->g.group, r->code_count); i++) {
            r->codes[i] = number % r->g.radix;
            number /= r->g.radix;
        }
    }
    return IG_OK;
}

enum { PACK, UNPACK };

static ig_status packing_reference(const ig_call *c) {
    if (ig_count(c->out[0]) == 0) return IG_OK;
    int axis = ig_own_axis(c);
    int64_t in_length = c->in[0]->dim[axis], out_length = c->out[0]->dim[axis];
    int64_t *from = IG_NEW(c->scratch, int64_t, in_length),
            *to = IG_NEW(c->scratch, int64_t, out_length);
    bool packs = c->node->op->variant == PACK;
    row r = {.codes = packs ? from : to,
             .words = packs ? to : from,
             .code_count = packs ? in_length : out_length,
             .word_bits = ig_dtype_bits(packs ? c->out[0]->dtype : c->in[0]->dtype)};
    IG_TRY(read_grouping(c->node, &r.g));
    ig_stream in = ig_line_stream(c->in[0], 1u << axis),
              out = ig_line_stream(c->out[0], 1u << axis);
    for (int64_t first = 0, end = ig_count(c->in[0]); first < end; first += in_length) {
        ig_read_integers(&in, from, in_length);
        for (int64_t i = 0; i < out_length; i++) to[i] = 0;
        IG_TRY(packs ? pack_row(&r) : unpack_row(&r));
        ig_write_integers(&out, to, out_length);
    }
    return IG_OK;
}

#define GROUPING_ATTRS                                                                             \
    IG_INT("axis", -1), IG_OPTIONAL("bits", IG_ATTR_INT), IG_OPTIONAL("radix", IG_ATTR_INT),       \
        IG_OPTIONAL("group_size", IG_ATTR_INT)

const ig_op ig_pack_ops[] = {
    {.name = "Pack",
     .since = 29,
     .inputs = "T",
     .T = IG_ONLY(IG_UINT8),
     .variant = PACK,
     .attrs = IG_ATTRS(GROUPING_ATTRS, IG_INT("output_type", IG_UINT8)),
     .shape = pack_shape,
     .reference = packing_reference},
    {.name = "Unpack",
     .since = 29,
     .inputs = "T l",
     .T = WORD_TYPES,
     .variant = UNPACK,
     .attrs = IG_ATTRS(GROUPING_ATTRS),
     .flags = IG_OP_NEVER_FOLD,
     .value_inputs = IG_INPUT(1),
     .shape = unpack_shape,
     .reference = packing_reference},
    {0},
};
