/* Types of values, and their text. */
#include "graph/graph.h"

ig_type ig_unknown_type(void) {
    return (ig_type){.rank = IG_UNKNOWN_RANK};
}

ig_type ig_tensor_type(ig_dtype dtype, int rank, const ig_dim *dims) {
    ig_type type = {.dtype = dtype, .rank = rank};
    for (int i = 0; i < rank; i++) type.dim[i] = dims[i];
    return type;
}

ig_type ig_type_of(const ig_tensor *tensor) {
    ig_type type = {.kind = tensor->kind, .dtype = tensor->dtype, .rank = tensor->rank};
    for (int i = 0; i < tensor->rank; i++) type.dim[i] = ig_dim_of(tensor->dim[i]);
    return type;
}

bool ig_type_is_static(const ig_type *type, ig_tensor *shape) {
    if (type->rank == IG_UNKNOWN_RANK) return false;
    for (int i = 0; i < type->rank; i++)
        if (!ig_dim_is_const(type->dim[i])) return false;
    if (!shape) return true;
    *shape = (ig_tensor){.kind = type->kind, .dtype = type->dtype, .rank = type->rank};
    for (int i = 0; i < type->rank; i++) shape->dim[i] = type->dim[i].value;
    return true;
}

bool ig_same_shape(const ig_type *a, const ig_type *b) {
    if (a->rank != b->rank || a->rank == IG_UNKNOWN_RANK) return false;
    for (int i = 0; i < a->rank; i++)
        if (!ig_dim_same(a->dim[i], b->dim[i])) return false;
    return true;
}

ig_dim ig_type_count(const ig_type *type) {
    return type->rank == IG_UNKNOWN_RANK ? IG_DIM_UNKNOWN : ig_dim_product(type->dim, type->rank);
}

const char *ig_type_text(ig_arena *arena, const ig_type *type) {
    if (type->kind == IG_NONE) return "none";
    const char *text = ig_dtype_name(type->dtype);
    if (type->kind == IG_SEQUENCE) {
        text = ig_format(arena, "sequence of %s", text);
    } else if (type->rank != IG_UNKNOWN_RANK) {
        const char *dims = "";
        for (int i = 0; i < type->rank; i++)
            dims = ig_format(arena, "%s%s%s", dims, i ? "," : "", ig_dim_text(arena, type->dim[i]));
        text = ig_format(arena, "%s[%s]", text, dims);
    }
    return type->optional ? ig_format(arena, "optional %s", text) : text;
}
