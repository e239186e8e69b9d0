/* Checks and shape rules that the math operators share. */
#include "ops/math/rules.h"

ig_status ig_add_axis(int64_t axis, int rank, uint32_t *axes) {
    int resolved;
    IG_TRY(ig_resolve_axis(axis, rank, &resolved));
    *axes |= 1u << resolved;
    return IG_OK;
}

int ig_own_axis(const ig_call *c) {
    return ig_axis(ig_attr_int(c->node, "axis"), c->in[0]->rank);
}

ig_status ig_shape_broadcast(const ig_shape_call *s) {
    ig_type *type = &s->out[0].type;
    *type = ig_tensor_type(IG_UNDEFINED, 0, NULL);
    for (int i = 0; i < s->in_count; i++) IG_TRY(ig_broadcast(type, &s->in[i]->type));
    type->dtype = s->in[0]->type.dtype;
    return IG_OK;
}

ig_status ig_shape_along_axis(const ig_shape_call *s) {
    int axis;
    IG_TRY(ig_resolve_axis(ig_attr_int(s->node, "axis"), s->in[0]->type.rank, &axis));
    return ig_shape_like_input(s);
}

ig_status ig_shape_from_attribute(const ig_shape_call *s, const char *dtype_name) {
    ig_ints dims = ig_attr_ints(s->node, "shape");
    ig_dtype dtype;
    IG_TRY(ig_dtype_attribute(s->node, dtype_name, IG_FLOATS, IG_FLOAT32, &dtype));
    int rank = (int)ig_min((int64_t)dims.count, INT32_MAX);
    IG_TRY(ig_where(ig_check_dims(rank, dims.items), "attribute 'shape'"));
    ig_tensor shape = ig_tensor_of(dtype, rank, dims.items);
    s->out[0].type = ig_type_of(&shape);
    return IG_OK;
}

static bool is_signed(ig_dtype dtype) {
    return ig_dtype_in(dtype, IG_SIGNED | IG_ONLY(IG_INT4) | IG_ONLY(IG_INT2));
}

int64_t ig_highest_integer(ig_dtype dtype) {
    if (dtype == IG_BOOL) return 1;
    return (int64_t)(UINT64_MAX >> (64 - ig_dtype_bits(dtype) + is_signed(dtype)));
}

int64_t ig_lowest_integer(ig_dtype dtype) {
    return is_signed(dtype) ? -ig_highest_integer(dtype) - 1 : 0;
}
