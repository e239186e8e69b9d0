/* Operators that make a tensor from a description: ConstantOfShape, Range, EyeLike and OneHot. */
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

#include <math.h>

/* ---- ConstantOfShape ---- */

static ig_status constant_of_shape_shape(const ig_shape_call *s) {
    const ig_tensor *value = ig_attr_tensor(s->node, "value");
    if (value && ig_count(value) != 1)
        return IG_INVALID("value has shape %s, expected one element", IG_SHAPE_TEXT(value));
    ig_type *output = &s->out[0].type;
    output->dtype = value ? value->dtype : IG_FLOAT32;
    ig_dim_list sizes;
    IG_TRY(ig_read_dim_list(s->in[0], "the input", &sizes));
    if (sizes.count < 0) return IG_OK;
    for (int i = 0; i < sizes.count; i++)
        IG_TRY(ig_expect_size(sizes.items[i], "an entry of the shape"));
    *output = ig_tensor_type(output->dtype, sizes.count, sizes.items);
    return IG_OK;
}

/* Tracks out[0] as first, first + step, ... */
static void set_progression(const ig_shape_call *s, ig_dim first, ig_dim step) {
    int64_t count = ig_type_count(&s->out[0].type).value;
    ig_dim *elements = IG_NEW(s->arena, ig_dim, count);
    for (int64_t i = 0; i < count; i++) elements[i] = i ? ig_dim_add(elements[i - 1], step) : first;
    s->out[0].elements = elements;
}

static void constant_of_shape_elements(const ig_shape_call *s) {
    set_progression(s, ig_dim_of(ig_get_int(ig_attr_tensor(s->node, "value"), 0)), ig_dim_of(0));
}

static ig_status constant_of_shape_reference(const ig_call *c) {
    const ig_tensor *value = ig_attr_tensor(c->node, "value");
    if (value)
        ig_fill(c->out[0], value, 0);
    else
        ig_zero_tensor(c->out[0]);
    return IG_OK;
}

/* ---- Range ---- */

enum { START, LIMIT, DELTA };
static const char *const range_inputs[] = {"input start", "input limit", "input delta"};

/* Exact over the whole of int64, where the difference of the ends would saturate. */
static int64_t constant_range_count(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    uint64_t span =
        delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    uint64_t step = delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta;
    uint64_t steps = (span - 1) / step;
    return steps < INT64_MAX ? (int64_t)steps + 1 : INT64_MAX;
}

static ig_status integer_range_count(const ig_shape_call *s, ig_dim *count) {
    ig_dim value[3];
    for (int i = 0; i < 3; i++)
        IG_TRY(ig_read_single(s->in[i], range_inputs[i], INT64_MIN, &value[i]));
    if (!ig_dim_is_const(value[DELTA])) return IG_OK;
    int64_t delta = value[DELTA].value;
    if (!delta) return IG_INVALID("input delta is 0");
    if (ig_dim_is_const(value[START]) && ig_dim_is_const(value[LIMIT])) {
        *count = ig_dim_of(constant_range_count(value[START].value, value[LIMIT].value, delta));
        return IG_OK;
    }
    ig_dim sign = ig_dim_of(delta > 0 ? 1 : -1);
    ig_dim span = ig_dim_mul(ig_dim_sub(value[LIMIT], value[START]), sign);
    *count = ig_dim_ceil_div(ig_likely_size(s->symbols, span), ig_dim_mul(value[DELTA], sign));
    return IG_OK;
}

static ig_status float_range_count(const ig_shape_call *s, ig_dim *count) {
    double value[3];
    for (int i = 0; i < 3; i++) {
        IG_TRY(ig_expect_count(s->in[i], range_inputs[i], 1));
        if (!s->in[i]->constant) return IG_OK;
        value[i] = ig_get(s->in[i]->constant, 0);
    }
    if (value[DELTA] == 0) return IG_INVALID("input delta is 0");
    double span = value[LIMIT] - value[START];
    if (s->in[START]->type.dtype != IG_FLOAT64) span = (float)span;
    double steps = ceil(span / value[DELTA]);
    if (!(steps <= (double)IG_MAX_ELEMENTS))
        return IG_INVALID("the range from %g to %g by %g has too many elements", value[START],
                          value[LIMIT], value[DELTA]);
    *count = ig_dim_of(steps > 0 ? (int64_t)steps : 0);
    return IG_OK;
}

static ig_status range_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    ig_set_unknown_dims(output, 1);
    if (ig_is_float(output->dtype)) return float_range_count(s, &output->dim[0]);
    return ig_is_integer(output->dtype) ? integer_range_count(s, &output->dim[0]) : IG_OK;
}

static void range_elements(const ig_shape_call *s) {
    const ig_dim *start = ig_elements_of(s->arena, s->in[START]);
    const ig_dim *delta = ig_elements_of(s->arena, s->in[DELTA]);
    if (start && delta) set_progression(s, *start, *delta);
}

/* Each element is computed from the start, so no stash_type could make it more precise. */
static ig_status range_reference(const ig_call *c) {
    ig_tensor *output = c->out[0];
    if (ig_is_float(output->dtype)) {
        double start = ig_get(c->in[START], 0), delta = ig_get(c->in[DELTA], 0);
        for (int64_t i = 0; i < output->dim[0]; i++) ig_put(output, i, start + (double)i * delta);
        return IG_OK;
    }
    uint64_t next = (uint64_t)ig_get_int(c->in[START], 0);
    uint64_t delta = (uint64_t)ig_get_int(c->in[DELTA], 0);
    for (int64_t i = 0; i < output->dim[0]; i++, next += delta)
        ig_put_int(output, i, (int64_t)next);
    return IG_OK;
}

/* ---- EyeLike ---- */

#define EYE_TYPES (IG_NUMBERS | IG_ONLY(IG_BOOL))

static ig_status eye_like_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    *output = s->in[0]->type;
    if (output->rank == IG_UNKNOWN_RANK) ig_set_unknown_dims(output, 2);
    if (output->rank != 2) return ig_expect_rank(s->in[0], "the input", 2, 2);
    if (!ig_find_attr(s->node, "dtype")) return IG_OK;
    int64_t dtype = ig_attr_int(s->node, "dtype");
    if (dtype < 0 || dtype >= IG_DTYPE_COUNT || !ig_dtype_in((ig_dtype)dtype, EYE_TYPES))
        return IG_INVALID("dtype is %" PRId64 ", expected a numeric or bool type", dtype);
    output->dtype = (ig_dtype)dtype;
    return IG_OK;
}

static ig_status eye_like_reference(const ig_call *c) {
    ig_tensor *output = c->out[0];
    int64_t rows = output->dim[0], columns = output->dim[1];
    int64_t k = ig_min(ig_max(ig_attr_int(c->node, "k"), -rows), columns);
    ig_zero_tensor(output);
    for (int64_t row = ig_max(-k, 0); row < rows && row + k < columns; row++)
        ig_put(output, row * columns + row + k, 1);
    return IG_OK;
}

/* ---- OneHot ---- */

/* A number of any type as an index. What lies beyond every tensor's size, or is NaN, is INT64_MAX.
 */
static int64_t index_at(const ig_tensor *t, int64_t position) {
    double value = ig_get(t, position);
    return fabs(value) <= (double)IG_MAX_ELEMENTS ? (int64_t)value : INT64_MAX;
}

static ig_status one_hot_shape(const ig_shape_call *s) {
    const ig_fact *depth_input = s->in[1];
    IG_TRY(ig_expect_count(depth_input, "input depth", 1));
    IG_TRY(ig_expect_count(s->in[2], "input values", 2));
    ig_dim depth = depth_input->elements ? depth_input->elements[0] : IG_DIM_UNKNOWN;
    if (depth_input->constant) depth = ig_dim_of(index_at(depth_input->constant, 0));
    IG_TRY(ig_expect_size(depth, "input depth"));
    ig_type *output = &s->out[0].type;
    *output = s->in[0]->type;
    output->dtype = s->in[2]->type.dtype;
    if (output->rank == IG_UNKNOWN_RANK) return IG_OK;
    int axis;
    IG_TRY(ig_read_axis_attr(s->node, output->rank + 1, &axis));
    return ig_insert_dim(output, axis, depth);
}

static ig_status one_hot_reference(const ig_call *c) {
    ig_tensor *output = c->out[0];
    int axis = ig_axis(ig_attr_int(c->node, "axis"), output->rank);
    int64_t depth = output->dim[axis], inner = ig_count_from(output, axis + 1);
    ig_fill(output, c->in[2], 0);
    for (int64_t first = 0, count = ig_count(c->in[0]); first < count; first += inner) {
        for (int64_t i = 0; i < inner; i++) {
            int64_t index = index_at(c->in[0], first + i);
            if (index < 0) index += depth;
            if (index >= 0 && index < depth)
                ig_copy_elements(output, first * depth + index * inner + i, c->in[2], 1, 1);
        }
    }
    return IG_OK;
}

const ig_op ig_generate_ops[] = {
    {.name = "ConstantOfShape",
     .since = 9,
     .inputs = "l",
     .attrs = IG_ATTRS(IG_OPTIONAL("value", IG_ATTR_TENSOR)),
     .flags = IG_OP_ANY_RANK,
     .value_inputs = IG_INPUT(0),
     .shape = constant_of_shape_shape,
     .reference = constant_of_shape_reference,
     .elements = constant_of_shape_elements},
    {.name = "Range",
     .since = 11,
     .inputs = "T T T",
     .T = IG_FLOATS | IG_INDEX_TYPES | IG_ONLY(IG_INT16),
     .attrs = IG_ATTRS(IG_INT("stash_type", IG_FLOAT32)),
     .flags = IG_OP_ANY_RANK,
     .value_inputs = IG_INPUT(START) | IG_INPUT(LIMIT) | IG_INPUT(DELTA),
     .shape = range_shape,
     .reference = range_reference,
     .elements = range_elements},
    {.name = "EyeLike",
     .since = 9,
     .inputs = "T",
     .T = EYE_TYPES,
     .attrs = IG_ATTRS(IG_OPTIONAL("dtype", IG_ATTR_INT), IG_INT("k", 0)),
     .flags = IG_OP_READS_SHAPES | IG_OP_ANY_RANK,
     .shape = eye_like_shape,
     .reference = eye_like_reference},
    {.name = "OneHot",
     .since = 9,
     .inputs = "T U t",
     .T = IG_NUMBERS,
     .U = IG_NUMBERS,
     .attrs = IG_ATTRS(IG_INT("axis", -1)),
     .flags = IG_OP_ANY_RANK,
     .value_inputs = IG_INPUT(1),
     .shape = one_hot_shape,
     .reference = one_hot_reference},
    {0},
};
