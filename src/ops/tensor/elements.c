/* Follows the symbolic elements of small tensors through the operators that move them, by running
 * the operator's own kernel on tensors of positions. */
#include "ops/tensor/rules.h"

typedef IG_LIST(ig_dim) dim_pool;

const ig_dim *ig_elements_of(ig_arena *arena, const ig_fact *fact) {
    if (fact->elements) return fact->elements;
    const ig_tensor *constant = fact->constant;
    if (!constant || constant->kind != IG_TENSOR || !constant->data ||
        ig_count(constant) > IG_MAX_TRACKED ||
        !ig_dtype_in(constant->dtype, IG_INDEX_TYPES | IG_ONLY(IG_BOOL)))
        return NULL;
    ig_dim *elements = IG_NEW(arena, ig_dim, ig_count(constant));
    for (int64_t i = 0; i < ig_count(constant); i++)
        elements[i] = ig_dim_of(ig_get_int(constant, i));
    return elements;
}

void ig_keep_elements(const ig_shape_call *s) {
    s->out[0].elements = ig_elements_of(s->arena, s->in[0]);
}

/* An int64 tensor of that shape, or NULL unless it is static and small. */
static ig_tensor *small_tensor(ig_arena *arena, const ig_type *type) {
    ig_tensor shape;
    if (!ig_type_is_static(type, &shape)) return NULL;
    if (!ig_dim_at_most(ig_type_count(type), IG_MAX_TRACKED)) return NULL;
    return ig_new_tensor(arena, IG_INT64, shape.rank, shape.dim);
}

/* Adds the input's elements to the pool, and returns their positions there. */
static const ig_tensor *positions_of(ig_arena *arena, const ig_fact *fact, dim_pool *pool) {
    ig_tensor *positions = small_tensor(arena, &fact->type);
    const ig_dim *elements = ig_elements_of(arena, fact);
    for (int64_t i = 0; positions && i < ig_count(positions); i++) {
        ig_put_int(positions, i, (int64_t)pool->count);
        IG_PUSH(arena, *pool, elements ? elements[i] : IG_DIM_UNKNOWN);
    }
    return positions;
}

/* NULL unless every element is a constant. */
static const ig_tensor *values_of(ig_arena *arena, const ig_fact *fact) {
    ig_tensor *values = small_tensor(arena, &fact->type);
    const ig_dim *elements = ig_elements_of(arena, fact);
    for (int64_t i = 0; values && i < ig_count(values); i++) {
        if (!elements || !ig_dim_is_const(elements[i])) return NULL;
        ig_put_int(values, i, elements[i].value);
    }
    return values;
}

static void move_elements(const ig_shape_call *s, int moved_inputs) {
    dim_pool pool = {0};
    const ig_tensor **in = IG_NEW(s->arena, const ig_tensor *, ig_padded_inputs(s->node));
    for (int i = 0; i < s->in_count; i++) {
        if (!s->in[i]) continue;
        in[i] = i < moved_inputs ? positions_of(s->arena, s->in[i], &pool)
                                 : values_of(s->arena, s->in[i]);
        if (!in[i]) return;
    }
    ig_tensor **out = IG_NEW(s->arena, ig_tensor *, s->out_count);
    for (int i = 0; i < s->out_count; i++) {
        out[i] = small_tensor(s->arena, &s->out[i].type);
        if (!out[i]) return;
    }
    ig_call call = {.node = s->node,
                    .in = in,
                    .out = out,
                    .in_count = s->in_count,
                    .out_count = s->out_count,
                    .end = ig_count(out[0]),
                    .scratch = s->arena};
    ig_status status = s->node->op->reference(&call);
    if (status) { /* The node reports it if it ever runs. */
        ig_status_free(status);
        return;
    }
    for (int i = 0; i < s->out_count && pool.count; i++) {
        ig_dim *elements = IG_NEW(s->arena, ig_dim, ig_count(out[i]));
        for (int64_t j = 0; j < ig_count(out[i]); j++)
            elements[j] = pool.items[ig_get_int(out[i], j)];
        s->out[i].elements = elements;
    }
}

void ig_move_elements(const ig_shape_call *s) {
    move_elements(s, 1);
}

void ig_move_all_elements(const ig_shape_call *s) {
    move_elements(s, s->in_count);
}
