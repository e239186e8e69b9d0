/* The pieces that shape rules are made of. */
#include "graph/op.h"

#include <inttypes.h>
#include <stdio.h>

ig_status ig_resolve_axis(int64_t axis, int rank, int *resolved) {
    if (axis < -rank || axis >= rank)
        return IG_INVALID("axis %" PRId64 " is out of range for rank %d", axis, rank);
    *resolved = ig_axis(axis, rank);
    return IG_OK;
}

ig_status ig_expect_rank(const ig_fact *fact, const char *what, int least, int most) {
    int rank = fact->type.rank;
    if (rank == IG_UNKNOWN_RANK || (rank >= least && rank <= most)) return IG_OK;
    if (least == most) return IG_INVALID("%s has rank %d, expected %d", what, rank, least);
    if (most >= IG_MAX_RANK)
        return IG_INVALID("%s has rank %d, expected %d or more", what, rank, least);
    return IG_INVALID("%s has rank %d, expected %d to %d", what, rank, least, most);
}

ig_status ig_expect_dim(ig_dim *dim, ig_dim other, const char *what) {
    if (!ig_dim_differs(*dim, other)) {
        *dim = ig_dim_simpler(*dim, other);
        return IG_OK;
    }
    if (!ig_dim_is_const(other)) return IG_INVALID("%s: the sizes can never agree", what);
    return IG_INVALID("%s: sizes %" PRId64 " and %" PRId64 " do not agree", what, dim->value,
                      other.value);
}

ig_status ig_expect_single(const ig_fact *fact, const char *what) {
    ig_dim count = fact ? ig_type_count(&fact->type) : ig_dim_of(1);
    if (!ig_dim_differs(count, ig_dim_of(1))) return IG_OK;
    return IG_INVALID("%s has %" PRId64 " elements, expected 1", what, count.value);
}

/* Like ig_dims_text, with "?" for a dimension that is not a constant. */
static ig_shape_text shape_text(const ig_type *type) {
    ig_shape_text shape = {"["};
    size_t length = 1;
    for (int i = 0; i < type->rank; i++) {
        char *at = shape.text + length;
        size_t room = sizeof shape.text - length;
        const char *comma = i ? "," : "";
        length += (size_t)(ig_dim_is_const(type->dim[i])
                               ? snprintf(at, room, "%s%" PRId64, comma, type->dim[i].value)
                               : snprintf(at, room, "%s?", comma));
    }
    shape.text[length] = ']';
    return shape;
}

/* The dimension that is `back` axes from the last; 1 before the first. */
static ig_dim from_end(const ig_type *type, int back) {
    return back < type->rank ? type->dim[type->rank - 1 - back] : ig_dim_of(1);
}

static bool cannot_stretch(ig_dim from, ig_dim to) {
    return ig_dim_is_const(from) && ig_dim_differs(from, to) && from.value != 1;
}

ig_status ig_broadcast(ig_type *into, const ig_type *other) {
    if (into->rank == IG_UNKNOWN_RANK || other->rank == IG_UNKNOWN_RANK) {
        into->rank = IG_UNKNOWN_RANK;
        return IG_OK;
    }
    ig_type result = *into;
    result.rank = (int)ig_max(into->rank, other->rank);
    for (int back = 0; back < result.rank; back++) {
        ig_dim a = from_end(into, back), b = from_end(other, back);
        if (cannot_stretch(a, b) && cannot_stretch(b, a))
            return IG_INVALID("shapes %s and %s do not broadcast", shape_text(into).text,
                              shape_text(other).text);
        result.dim[result.rank - 1 - back] = ig_dim_broadcast(a, b);
    }
    *into = result;
    return IG_OK;
}

ig_status ig_expect_broadcasts_to(const ig_type *from, const ig_type *to, const char *what) {
    if (from->rank == IG_UNKNOWN_RANK || to->rank == IG_UNKNOWN_RANK) return IG_OK;
    bool fits = from->rank <= to->rank;
    for (int back = 0; back < from->rank; back++)
        fits &= !cannot_stretch(from_end(from, back), from_end(to, back));
    if (fits) return IG_OK;
    return IG_INVALID("%s has shape %s, which does not broadcast to %s", what,
                      shape_text(from).text, shape_text(to).text);
}

ig_status ig_read_elements(const ig_fact *fact, const char *what, ig_dim *elements, int capacity,
                           int *count) {
    ig_dim total = ig_type_count(&fact->type);
    *count = -1;
    if (!ig_dim_is_const(total)) return IG_OK;
    if (total.value > capacity)
        return IG_INVALID("%s has %" PRId64 " elements, expected at most %d", what, total.value,
                          capacity);
    *count = (int)total.value;
    for (int i = 0; i < *count; i++) {
        if (fact->constant)
            elements[i] = ig_dim_of(ig_get_int(fact->constant, i));
        else
            elements[i] = fact->elements ? fact->elements[i] : IG_DIM_UNKNOWN;
    }
    return IG_OK;
}

ig_status ig_shape_like_input(const ig_shape_call *s) {
    s->out[0].type = s->in[0]->type;
    return IG_OK;
}
