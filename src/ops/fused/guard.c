/* Guard: what a plan assumes of its inputs' shapes. */
#include "graph/dim_code.h"
#include "graph/op.h"

static ig_status guard_shape(const ig_shape_call *s) {
    ig_ints code = ig_attr_ints(s->node, "code");
    const ig_type **sources = IG_NEW(s->arena, const ig_type *, s->in_count);
    for (int i = 0; i < s->in_count; i++) sources[i] = s->in[i] ? &s->in[i]->type : NULL;
    ig_dim *sizes = IG_NEW(s->arena, ig_dim, code.count);
    size_t count;
    IG_TRY(ig_evaluate_dims(code, sources, s->in_count, sizes, code.count, &count));
    for (size_t i = 0; !s->symbols && i + 1 < count; i += 2)
        if (!ig_dim_at_least(ig_dim_sub(sizes[i], sizes[i + 1]), 0))
            return IG_INVALID("the inputs' shapes are not as the plan assumed");
    return IG_OK;
}

/* The rule, which runs before any kernel does, has done all the work. */
static ig_status guard_reference(const ig_call *c) {
    (void)c;
    return IG_OK;
}

const ig_op ig_guard_ops[] = {
    {.name = "Guard",
     .domain = IG_INGOT_DOMAIN,
     .inputs = "t*",
     .max_outputs = 1,
     .attrs = IG_ATTRS(IG_REQUIRED("code", IG_ATTR_INTS)),
     .flags = IG_OP_READS_SHAPES,
     .shape = guard_shape,
     .reference = guard_reference},
    {0},
};
