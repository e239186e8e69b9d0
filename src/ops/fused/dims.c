/* Dims: a small tensor of size expressions, which stands for a whole chain of shape operators. */
#include "graph/dim_code.h"
#include "ops/checks.h"

#include <inttypes.h>

static ig_status evaluate(const ig_node *node, const ig_type *const *sources, int source_count,
                          int64_t count, ig_arena *arena, ig_dim **results) {
    ig_ints code = ig_attr_ints(node, "code");
    size_t found;
    /* No expression is shorter than a word. */
    *results = IG_NEW(arena, ig_dim, code.count);
    IG_TRY(ig_evaluate_dims(code, sources, source_count, *results, code.count, &found));
    if (found == (size_t)count) return IG_OK;
    return IG_INVALID("attribute 'code' gives %zu values, expected %" PRId64, found, count);
}

static ig_status dims_shape(const ig_shape_call *s) {
    ig_ints shape = ig_attr_ints(s->node, "shape");
    int64_t to = ig_attr_int(s->node, "to");
    if (to != IG_INT64 && to != IG_INT32 && to != IG_BOOL)
        return IG_INVALID("attribute 'to' is %" PRId64 ", expected int64, int32 or bool", to);
    int rank = (int)ig_min((int64_t)shape.count, IG_MAX_RANK + 1);
    IG_TRY(ig_check_dims(rank, shape.items));
    for (int i = 0; i < s->in_count; i++)
        if (!s->in[i]) return IG_INVALID("input %d is left out", i);
    ig_tensor result = ig_tensor_of((ig_dtype)to, rank, shape.items);
    s->out[0].type = ig_type_of(&result);
    return IG_OK;
}

static void dims_elements(const ig_shape_call *s) {
    const ig_type **sources = IG_NEW(s->arena, const ig_type *, s->in_count);
    for (int i = 0; i < s->in_count; i++) sources[i] = &s->in[i]->type;
    ig_dim *results;
    int64_t count = ig_type_count(&s->out[0].type).value;
    /* Malformed code is reported when it runs. */
    ig_status status = evaluate(s->node, sources, s->in_count, count, s->arena, &results);
    if (!status) s->out[0].elements = results;
    ig_status_free(status);
}

static ig_status dims_reference(const ig_call *c) {
    ig_type *types = IG_NEW(c->scratch, ig_type, c->in_count);
    const ig_type **sources = IG_NEW(c->scratch, const ig_type *, c->in_count);
    for (int i = 0; i < c->in_count; i++) {
        types[i] = ig_type_of(c->in[i]);
        sources[i] = &types[i];
    }
    ig_dim *results;
    int64_t count = ig_count(c->out[0]);
    IG_TRY(evaluate(c->node, sources, c->in_count, count, c->scratch, &results));
    for (int64_t i = 0; i < count; i++) {
        if (!ig_dim_is_const(results[i])) return IG_INVALID("a size is divided by zero");
        ig_put_int(c->out[0], i, results[i].value);
    }
    return IG_OK;
}

const ig_op ig_dims_ops[] = {
    {.name = "Dims",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "a*",
     .attrs = IG_ATTRS(IG_INTS("code"), IG_INTS("shape"), IG_INT("to", IG_INT64)),
     .flags = IG_OP_READS_SHAPES | IG_OP_ANY_RANK,
     .shape = dims_shape,
     .reference = dims_reference,
     .elements = dims_elements},
    {0},
};
