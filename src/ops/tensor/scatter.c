/* ScatterElements, ScatterND and TensorScatter. */
#include "ops/tensor/copy.h"
#include "ops/tensor/indices.h"
#include "ops/tensor/rules.h"

#include <math.h>
#include <string.h>

enum { DATA, INDICES, UPDATES };

enum { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN };
static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};

/* Wide enough to sum any number of 64-bit integers. */
__extension__ typedef __int128 wide_int;

static wide_int get_wide(const ig_tensor *t, int64_t index) {
    int64_t value = ig_get_int(t, index);
    return t->dtype == IG_UINT64 ? (wide_int)(uint64_t)value : value;
}

static int64_t combine_integers(int reduction, wide_int a, wide_int b) {
    switch (reduction) {
    case ADD: return (int64_t)(a + b);
    case MULTIPLY: return (int64_t)((uint64_t)a * (uint64_t)b);
    case MAXIMUM: return (int64_t)(a > b ? a : b);
    default: return (int64_t)(a < b ? a : b);
    }
}

static double combine_reals(int reduction, double a, double b) {
    switch (reduction) {
    case ADD: return a + b;
    case MULTIPLY: return a * b;
    case MAXIMUM: return a > b || isnan(a) ? a : b;
    default: return a < b || isnan(a) ? a : b;
    }
}

static void combine_complex(int reduction, ig_tensor *output, int64_t to, const ig_tensor *updates,
                            int64_t from) {
    ig_tensor target = ig_real_parts(output), source = ig_real_parts(updates);
    double a = ig_get(&target, 2 * to), b = ig_get(&target, 2 * to + 1);
    double x = ig_get(&source, 2 * from), y = ig_get(&source, 2 * from + 1);
    ig_put(&target, 2 * to, reduction == ADD ? a + x : a * x - b * y);
    ig_put(&target, 2 * to + 1, reduction == ADD ? b + y : a * y + b * x);
}

static void combine_run(int reduction, ig_tensor *output, int64_t to, const ig_tensor *updates,
                        int64_t from, int64_t count) {
    if (output->dtype == IG_FLOAT32) {
        float *target = (float *)output->data + to;
        const float *source = (const float *)updates->data + from;
        for (int64_t i = 0; i < count; i++)
            target[i] = (float)combine_reals(reduction, target[i], source[i]);
        return;
    }
    for (int64_t end = to + count; to < end; to++, from++) {
        if (ig_dtype_in(output->dtype, IG_COMPLEXES))
            combine_complex(reduction, output, to, updates, from);
        else if (ig_is_integer(output->dtype))
            ig_put_int(output, to,
                       combine_integers(reduction, get_wide(output, to), get_wide(updates, from)));
        else
            ig_put(output, to, combine_reals(reduction, ig_get(output, to), ig_get(updates, from)));
    }
}

/* The values that one element of the output is the mean of. */
typedef struct group {
    wide_int integer_sum;
    double real_mean;
    int64_t size;
} group;

/* Reals are divided before they are added, so that finite values have a finite mean. */
static void join_group(group *g, const ig_tensor *values, int64_t index) {
    if (ig_is_integer(values->dtype))
        g->integer_sum += get_wide(values, index);
    else
        g->real_mean += ig_get(values, index) / (double)(g->size + 1);
}

static void average(ig_tensor *output, const ig_tensor *updates, const ig_addresses *to,
                    ig_arena *scratch) {
    int64_t count = ig_count(output);
    group *groups = IG_NEW(scratch, group, count);
    for (int64_t i = 0; i < to->count; i++)
        for (int64_t j = 0; j < to->run; j++) groups[to->offsets[i] + j].size++;
    for (int64_t i = 0; i < to->count; i++)
        for (int64_t j = 0; j < to->run; j++)
            join_group(&groups[to->offsets[i] + j], updates, i * to->run + j);
    for (int64_t i = 0; i < count; i++) {
        group *g = &groups[i];
        if (!g->size) continue;
        join_group(g, output, i);
        wide_int sum = g->integer_sum, size = g->size + 1;
        if (ig_is_integer(output->dtype))
            ig_put_int(output, i, (int64_t)(sum / size - (sum % size < 0)));
        else
            ig_put(output, i, g->real_mean);
    }
}

static ig_status read_reduction(const ig_node *node, ig_dtype dtype, int *reduction) {
    IG_TRY(ig_check_choice(node, "reduction", reductions));
    *reduction = ig_attr_choice(node, "reduction", reductions);
    ig_dtypes allowed = *reduction == REPLACE ? IG_ALL_TYPES : IG_NUMBERS;
    if (*reduction != MEAN) allowed |= IG_ONLY(IG_BOOL);
    if (*reduction == ADD || *reduction == MULTIPLY) allowed |= IG_COMPLEXES;
    if (ig_dtype_in(dtype, allowed)) return IG_OK;
    return IG_INVALID("reduction '%s' has no meaning for %s", reductions[*reduction],
                      ig_dtype_name(dtype));
}

/* The usual case, in which a call for each element would cost more than its copy. */
static void replace_words(uint32_t *output, const uint32_t *updates, const ig_addresses *to) {
    for (int64_t i = 0; i < to->count; i++)
        memcpy(output + to->offsets[i], updates + i, sizeof *output);
}

static ig_status scatter(const ig_call *c, const ig_addresses *to) {
    ig_tensor *output = c->out[0];
    const ig_tensor *updates = c->in[UPDATES];
    int reduction;
    IG_TRY(read_reduction(c->node, output->dtype, &reduction));
    ig_copy_tensor(output, c->in[DATA]);
    if (!ig_count(updates)) return IG_OK;
    if (reduction == MEAN) {
        average(output, updates, to, c->scratch);
        return IG_OK;
    }
    if (reduction == REPLACE && to->run == 1 && ig_element_bits(output) == 32) {
        replace_words(output->data, updates->data, to);
        return IG_OK;
    }
    for (int64_t i = 0; i < to->count; i++) {
        if (reduction == REPLACE)
            ig_copy_elements(output, to->offsets[i], updates, i * to->run, to->run);
        else
            combine_run(reduction, output, to->offsets[i], updates, i * to->run, to->run);
    }
    return IG_OK;
}

/* The rule of a scatter whose indices address this shape. */
static ig_status scatter_shape(const ig_shape_call *s, ig_type addressed) {
    int reduction;
    IG_TRY(read_reduction(s->node, s->in[DATA]->type.dtype, &reduction));
    if (addressed.rank != IG_UNKNOWN_RANK)
        IG_TRY(ig_expect_rank(s->in[UPDATES], "input updates", addressed.rank, addressed.rank));
    for (int i = 0; i < addressed.rank; i++)
        IG_TRY(ig_expect_dim(&addressed.dim[i], s->in[UPDATES]->type.dim[i],
                             "a dimension of updates"));
    return ig_shape_like_input(s);
}

static ig_status scatter_elements_shape(const ig_shape_call *s) {
    IG_TRY(ig_check_element_indices(s));
    return scatter_shape(s, s->in[INDICES]->type);
}

static ig_status scatter_elements_reference(const ig_call *c) {
    ig_addresses to;
    IG_TRY(ig_element_addresses(c, &to));
    return scatter(c, &to);
}

static ig_status scatter_nd_shape(const ig_shape_call *s) {
    ig_type addressed;
    IG_TRY(ig_check_tuple_indices(s, 0, &addressed));
    return scatter_shape(s, addressed);
}

static ig_status scatter_nd_reference(const ig_call *c) {
    ig_addresses to;
    IG_TRY(ig_tuple_addresses(c, 0, &to));
    return scatter(c, &to);
}

/* ---- TensorScatter ---- */

static ig_status tensor_scatter_shape(const ig_shape_call *s) {
    ig_type *cache = &s->out[0].type;
    const ig_type *update = &s->in[1]->type;
    *cache = s->in[0]->type;
    int axis;
    IG_TRY(ig_check_choice(s->node, "mode", IG_CHOICES("linear", "circular")));
    IG_TRY(ig_read_axis_attr(s->node, cache->rank, &axis));
    if (!axis) return IG_INVALID("axis is the batch axis, expected a later one");
    IG_TRY(ig_expect_rank(s->in[1], "input update", cache->rank, cache->rank));
    for (int i = 0; i < cache->rank; i++)
        if (i != axis)
            IG_TRY(ig_expect_dim(&cache->dim[i], update->dim[i], "a dimension of update"));
    if (ig_dim_at_least(ig_dim_sub(update->dim[axis], cache->dim[axis]), 1))
        return IG_INVALID("update %s is longer than the cache %s", ig_type_text(s->arena, update),
                          ig_type_text(s->arena, cache));
    if (!s->in[2]) return IG_OK;
    IG_TRY(ig_expect_rank(s->in[2], "input write_indices", 1, 1));
    return ig_expect_dim(&cache->dim[0], s->in[2]->type.dim[0], "the batch size");
}

/* Writes `count` positions of one sample's update, from `from` on, at `to` in the cache. */
static void write_positions(const ig_call *c, int axis, int64_t sample, int64_t to, int64_t from,
                            int64_t count) {
    ig_tensor *cache = c->out[0];
    const ig_tensor *update = c->in[1];
    int64_t inner = ig_count_from(cache, axis + 1);
    ig_block block = {.to_start = sample * ig_count_from(cache, 1) + to * inner,
                      .from_start = sample * ig_count_from(update, 1) + from * inner};
    ig_block_add(&block, ig_count_between(cache, 1, axis), ig_count_from(cache, axis),
                 ig_count_from(update, axis));
    ig_block_add(&block, count * inner, 1, 1);
    ig_copy_block(cache, update, &block);
}

static ig_status tensor_scatter_reference(const ig_call *c) {
    int axis = ig_axis(ig_attr_int(c->node, "axis"), c->in[0]->rank);
    int64_t capacity = c->in[0]->dim[axis], length = c->in[1]->dim[axis];
    bool circular = ig_attr_is(c->node, "mode", "circular");
    ig_copy_tensor(c->out[0], c->in[0]);
    if (!ig_count(c->in[1])) return IG_OK;
    for (int64_t sample = 0; sample < c->in[0]->dim[0]; sample++) {
        int64_t start = c->in[2] ? ig_get_int(c->in[2], sample) : 0;
        if (circular)
            start = (start % capacity + capacity) % capacity;
        else if (start < 0 || start > capacity - length)
            return IG_INVALID("write index %" PRId64 " is out of range, expected 0 to %" PRId64,
                              start, capacity - length);
        int64_t before_wrap = ig_min(length, capacity - start);
        write_positions(c, axis, sample, start, 0, before_wrap);
        write_positions(c, axis, sample, 0, before_wrap, length - before_wrap);
    }
    return IG_OK;
}

const ig_op ig_scatter_ops[] = {
    {.name = "ScatterElements",
     .since = 11,
     .inputs = "T i T",
     .T = IG_ALL_TYPES,
     .attrs = IG_ATTRS(IG_INT("axis", 0), IG_TEXT("reduction", "none")),
     .shape = scatter_elements_shape,
     .reference = scatter_elements_reference},
    {.name = "ScatterND",
     .since = 11,
     .inputs = "T i T",
     .T = IG_ALL_TYPES,
     .attrs = IG_ATTRS(IG_TEXT("reduction", "none")),
     .shape = scatter_nd_shape,
     .reference = scatter_nd_reference},
    {.name = "TensorScatter",
     .since = 24,
     .inputs = "T T l?",
     .T = IG_ALL_TYPES,
     .attrs = IG_ATTRS(IG_INT("axis", -2), IG_TEXT("mode", "linear")),
     .shape = tensor_scatter_shape,
     .reference = tensor_scatter_reference},
    {0},
};
