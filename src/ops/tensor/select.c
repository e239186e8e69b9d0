/* Operators that keep a number of elements which depends on the data: Compress, NonZero, Unique. */
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COMPARABLE_TYPES (IG_NUMBERS | IG_COMPLEXES | IG_ONLY(IG_BOOL) | IG_ONLY(IG_STRING))

/* ---- Selecting along an axis, or from the flattened input if the node has none ---- */

static ig_status selection_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    int axis = 0;
    if (!ig_find_attr(s->node, "axis")) {
        output->rank = 1;
    } else if (s->in[0]->type.rank != IG_UNKNOWN_RANK) {
        *output = s->in[0]->type;
        IG_TRY(ig_read_axis_attr(s->node, output->rank, &axis));
    }
    output->dim[axis] = IG_DIM_UNKNOWN;
    return IG_OK;
}

static ig_status read_source(const ig_call *c, ig_tensor *source, int *axis) {
    *source = *c->in[0];
    if (ig_find_attr(c->node, "axis")) return ig_read_axis_attr(c->node, source->rank, axis);
    source->dim[0] = ig_count(source);
    source->rank = 1;
    *axis = 0;
    return IG_OK;
}

static ig_status emit_selection(const ig_call *c, const ig_tensor *source, int axis,
                                const int64_t *positions, int64_t count) {
    ig_tensor layout = *source;
    layout.dim[axis] = count;
    IG_TRY(ig_allocate(c, 0, &layout));
    ig_gather_positions(c->out[0], source, source->dim[axis], ig_count_from(source, axis + 1),
                        positions, count, c->scratch);
    return IG_OK;
}

static ig_status compress_reference(const ig_call *c) {
    const ig_tensor *condition = c->in[1];
    ig_tensor source;
    int axis;
    IG_TRY(read_source(c, &source, &axis));
    if (condition->rank != 1)
        return IG_INVALID("input condition has rank %d, expected 1", condition->rank);
    int64_t *positions = IG_NEW(c->scratch, int64_t, condition->dim[0]), count = 0;
    for (int64_t i = 0; i < condition->dim[0]; i++)
        if (((const uint8_t *)condition->data)[i]) positions[count++] = i;
    if (count && positions[count - 1] >= source.dim[axis])
        return IG_INVALID("the condition selects position %" PRId64 " of an axis of size %" PRId64,
                          positions[count - 1], source.dim[axis]);
    return emit_selection(c, &source, axis, positions, count);
}

/* ---- NonZero ---- */

static ig_status non_zero_shape(const ig_shape_call *s) {
    int rank = s->in[0]->type.rank;
    ig_dim dims[] = {rank == IG_UNKNOWN_RANK ? IG_DIM_UNKNOWN : ig_dim_of(rank), IG_DIM_UNKNOWN};
    s->out[0].type = ig_tensor_type(IG_INT64, 2, dims);
    return IG_OK;
}

static inline bool is_non_zero(const ig_tensor *t, int64_t i) {
    const float *floats = t->data;
    const double *doubles = t->data;
    switch (t->dtype) {
    case IG_BOOL: return ((const uint8_t *)t->data)[i];
    case IG_FLOAT32: return floats[i] != 0;
    case IG_COMPLEX64: return floats[2 * i] != 0 || floats[2 * i + 1] != 0;
    case IG_COMPLEX128: return doubles[2 * i] != 0 || doubles[2 * i + 1] != 0;
    case IG_STRING: return ((const ig_string *)t->data)[i].size;
    default: return ig_get(t, i) != 0;
    }
}

static ig_status non_zero_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0];
    int64_t count = ig_count(input), found = 0;
    for (int64_t i = 0; i < count; i++) found += is_non_zero(input, i);
    ig_tensor layout = {.dtype = IG_INT64, .rank = 2, .dim = {input->rank, found}};
    IG_TRY(ig_allocate(c, 0, &layout));
    if (!input->rank || !found) return IG_OK;
    int last = input->rank - 1;
    int64_t *column = c->out[0]->data, index[IG_MAX_RANK] = {0};
    for (int64_t row = 0; row < count; row += input->dim[last]) {
        for (int64_t i = 0; i < input->dim[last]; i++) {
            if (!is_non_zero(input, row + i)) continue;
            index[last] = i;
            for (int axis = 0; axis <= last; axis++) column[axis * found] = index[axis];
            column++;
        }
        ig_next_index(last, input->dim, index);
    }
    return IG_OK;
}

/* ---- Unique ---- */

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* NaNs equal each other, and come last. */
static int compare_reals(double a, double b) {
    return isnan(a) || isnan(b) ? ORDER(!!isnan(a), !!isnan(b)) : ORDER(a, b);
}

static int compare_strings(ig_string a, ig_string b) {
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : ORDER(a.size, b.size);
}

static int compare_elements(const ig_tensor *t, int64_t i, int64_t j) {
    if (t->dtype == IG_STRING)
        return compare_strings(((const ig_string *)t->data)[i], ((const ig_string *)t->data)[j]);
    if (ig_is_float(t->dtype)) return compare_reals(ig_get(t, i), ig_get(t, j));
    int64_t a = ig_get_int(t, i), b = ig_get_int(t, j);
    return t->dtype == IG_UINT64 ? ORDER((uint64_t)a, (uint64_t)b) : ORDER(a, b);
}

/* A tensor seen as [outer, size, inner], whose middle axis counts the slices to compare. */
typedef struct slices {
    ig_tensor tensor;
    int64_t count, size, inner;
} slices;

typedef struct slice {
    const slices *of;
    int64_t position;
} slice;

static int compare_contents(const slice *a, const slice *b) {
    const slices *of = a->of;
    for (int64_t start = 0; start < of->count; start += of->size * of->inner) {
        for (int64_t i = start; i < start + of->inner; i++) {
            int order = compare_elements(&of->tensor, i + a->position * of->inner,
                                         i + b->position * of->inner);
            if (order) return order;
        }
    }
    return 0;
}

static int compare_slices(const void *left, const void *right) {
    const slice *a = left, *b = right;
    int order = compare_contents(a, b);
    return order ? order : ORDER(a->position, b->position);
}

/* Sorts the slices, and writes for each position the first one that has the same contents. */
static const slice *find_firsts(const ig_tensor *source, int axis, int64_t *first_of,
                                ig_arena *scratch) {
    int parts = ig_dtype_in(source->dtype, IG_COMPLEXES) ? 2 : 1;
    slices *all = IG_NEW(scratch, slices, 1);
    *all = (slices){ig_real_parts(source), ig_count(source) * parts, source->dim[axis],
                    ig_count_from(source, axis + 1) * parts};
    slice *sorted = IG_NEW(scratch, slice, all->size);
    for (int64_t i = 0; i < all->size; i++) sorted[i] = (slice){all, i};
    qsort(sorted, (size_t)all->size, sizeof *sorted, compare_slices);
    for (int64_t i = 0, first = 0; i < all->size; i++) {
        if (!i || compare_contents(&sorted[i - 1], &sorted[i])) first = sorted[i].position;
        first_of[sorted[i].position] = first;
    }
    return sorted;
}

static ig_status unique_shape(const ig_shape_call *s) {
    ig_dim unknown = IG_DIM_UNKNOWN;
    for (int i = 1; i < s->out_count; i++) s->out[i].type = ig_tensor_type(IG_INT64, 1, &unknown);
    return selection_shape(s);
}

static ig_status emit_vector(const ig_call *c, int output, int64_t *values, int64_t count) {
    ig_tensor vector = {.dtype = IG_INT64, .rank = 1, .dim = {count}, .data = values};
    return c->out[output] ? ig_emit_copy(c, output, &vector) : IG_OK;
}

static ig_status unique_reference(const ig_call *c) {
    ig_tensor source;
    int axis;
    IG_TRY(read_source(c, &source, &axis));
    int64_t size = source.dim[axis], found = 0;
    int64_t *first_of = IG_NEW(c->scratch, int64_t, size);
    int64_t *firsts = IG_NEW(c->scratch, int64_t, size);
    int64_t *inverse = IG_NEW(c->scratch, int64_t, size);
    int64_t *counts = IG_NEW(c->scratch, int64_t, size);
    const slice *sorted = find_firsts(&source, axis, first_of, c->scratch);
    bool in_order = ig_attr_int(c->node, "sorted");
    /* In either order, the first of equal slices is met before the others. */
    for (int64_t i = 0; i < size; i++) {
        int64_t position = in_order ? sorted[i].position : i, first = first_of[position];
        if (position == first) firsts[found++] = first;
        inverse[position] = position == first ? found - 1 : inverse[first];
        counts[inverse[position]]++;
    }
    IG_TRY(emit_vector(c, 1, firsts, found));
    IG_TRY(emit_vector(c, 2, inverse, size));
    IG_TRY(emit_vector(c, 3, counts, found));
    return emit_selection(c, &source, axis, firsts, found);
}

const ig_op ig_select_ops[] = {
    {.name = "Compress",
     .since = 9,
     .inputs = "t b",
     .attrs = IG_ATTRS(IG_OPTIONAL("axis", IG_ATTR_INT)),
     .flags = IG_OP_DYNAMIC,
     .shape = selection_shape,
     .reference = compress_reference},
    {.name = "NonZero",
     .since = 9,
     .inputs = "T",
     .T = COMPARABLE_TYPES,
     .flags = IG_OP_DYNAMIC,
     .shape = non_zero_shape,
     .reference = non_zero_reference},
    {.name = "Unique",
     .since = 11,
     .inputs = "T",
     .T = COMPARABLE_TYPES,
     .min_outputs = 1,
     .max_outputs = 4,
     .attrs = IG_ATTRS(IG_OPTIONAL("axis", IG_ATTR_INT), IG_INT("sorted", 1)),
     .flags = IG_OP_DYNAMIC,
     .shape = unique_shape,
     .reference = unique_reference},
    {0},
};
