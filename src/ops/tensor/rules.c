/* Reading axes and sizes, for the rules and kernels of this folder. */
#include "ops/tensor/rules.h"

ig_status ig_read_dim_list(const ig_fact *fact, const char *what, ig_dim_list *list) {
    return ig_read_elements(fact, what, list->items, IG_MAX_RANK, &list->count);
}

ig_status ig_expect_size(ig_dim size, const char *what) {
    if (!ig_dim_is_const(size) || size.value >= 0) return IG_OK;
    return IG_INVALID("%s is %" PRId64 ", expected 0 or more", what, size.value);
}

ig_status ig_expect_output_rank(int rank) {
    if (rank <= IG_MAX_RANK) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "the output has rank %d, expected at most %d", rank,
                   IG_MAX_RANK);
}

ig_status ig_resolve_axis_list(ig_ints axes, int rank, ig_axis_list *list) {
    *list = (ig_axis_list){0};
    for (size_t i = 0; i < axes.count; i++) {
        int axis;
        IG_TRY(ig_resolve_axis(axes.items[i], rank, &axis));
        if (list->has[axis]) return IG_INVALID("axis %d is listed twice", axis);
        list->has[axis] = true;
        list->items[list->count++] = axis;
    }
    return IG_OK;
}

ig_status ig_read_axis_list(const ig_fact *fact, int rank, ig_axis_list *list) {
    ig_dim_list read;
    int64_t axes[IG_MAX_RANK];
    *list = (ig_axis_list){.count = -1};
    IG_TRY(ig_read_dim_list(fact, "input axes", &read));
    if (read.count < 0) return IG_OK;
    for (int i = 0; i < read.count; i++) {
        if (!ig_dim_is_const(read.items[i])) return IG_OK;
        axes[i] = read.items[i].value;
    }
    return ig_resolve_axis_list((ig_ints){axes, (size_t)read.count}, rank, list);
}

ig_axis_list ig_leading_axes(int count) {
    ig_axis_list list = {.count = count};
    for (int i = 0; i < count; i++) {
        list.items[i] = i;
        list.has[i] = true;
    }
    return list;
}

ig_status ig_read_axis_attr(const ig_node *node, int rank, int *axis) {
    return ig_resolve_axis(ig_attr_int(node, "axis"), rank, axis);
}

void ig_set_unknown_dims(ig_type *type, int rank) {
    type->rank = rank;
    for (int i = 0; i < rank; i++) type->dim[i] = IG_DIM_UNKNOWN;
}

ig_status ig_insert_dim(ig_type *type, int axis, ig_dim size) {
    IG_TRY(ig_expect_output_rank(type->rank + 1));
    for (int i = type->rank++; i > axis; i--) type->dim[i] = type->dim[i - 1];
    type->dim[axis] = size;
    return IG_OK;
}

void ig_remove_dim(ig_type *type, int axis) {
    type->rank--;
    for (int i = axis; i < type->rank; i++) type->dim[i] = type->dim[i + 1];
}

ig_status ig_append_shape(ig_type *whole, const ig_type *part, int axis) {
    if (part->rank != whole->rank)
        return IG_INVALID("the tensors have ranks %d and %d, expected one rank", whole->rank,
                          part->rank);
    for (int i = 0; i < whole->rank; i++) {
        if (i == axis)
            whole->dim[i] = ig_dim_add(whole->dim[i], part->dim[i]);
        else
            IG_TRY(ig_expect_dim(&whole->dim[i], part->dim[i], "a dimension off the axis"));
    }
    return IG_OK;
}

ig_dim ig_likely_size(ig_symbols *symbols, ig_dim d) {
    return ig_assume_at_least(symbols, d, 0) ? d : ig_dim_max(d, ig_dim_of(0));
}

ig_status ig_expect_value(const ig_tensor *value, const char *what, ig_kind kind,
                          ig_dtypes dtypes) {
    static const char *const kinds[] = {
        [IG_TENSOR] = "a tensor", [IG_SEQUENCE] = "a sequence", [IG_NONE] = "an empty optional"};
    if (value->kind != kind)
        return IG_INVALID("%s is %s, expected %s", what, kinds[value->kind], kinds[kind]);
    if (ig_dtype_in(value->dtype, dtypes)) return IG_OK;
    /* The last of the set is the one to suggest: int64 rather than int32. */
    int expected = IG_DTYPE_COUNT - 1;
    while (expected && !ig_dtype_in((ig_dtype)expected, dtypes)) expected--;
    return IG_INVALID("%s has type %s, expected %s", what, ig_dtype_name(value->dtype),
                      ig_dtype_name((ig_dtype)expected));
}

ig_status ig_scalar_value(const ig_tensor *value, const char *what, ig_dtypes dtypes,
                          int64_t *scalar) {
    IG_TRY(ig_expect_value(value, what, IG_TENSOR, dtypes));
    if (ig_count(value) != 1)
        return IG_INVALID("%s has shape %s, expected one element", what, IG_SHAPE_TEXT(value));
    *scalar = ig_get_int(value, 0);
    return IG_OK;
}

ig_status ig_emit_copy(const ig_call *c, int output, const ig_tensor *value) {
    IG_TRY(ig_allocate(c, output, value));
    if (c->out[output]) ig_copy_tensor(c->out[output], value);
    return IG_OK;
}

ig_status ig_allocate_sequence(const ig_call *c, int output, ig_dtype dtype, int64_t length) {
    ig_tensor layout = {.kind = IG_SEQUENCE, .dtype = dtype, .rank = 1, .dim = {length}};
    return ig_allocate(c, output, &layout);
}

ig_tensor ig_real_parts(const ig_tensor *t) {
    if (!ig_dtype_in(t->dtype, IG_COMPLEXES)) return *t;
    ig_dtype dtype = t->dtype == IG_COMPLEX64 ? IG_FLOAT32 : IG_FLOAT64;
    return (ig_tensor){.dtype = dtype, .rank = 1, .dim = {2 * ig_count(t)}, .data = t->data};
}
