/* If. */
#include "ops/tensor/body.h"
#include "ops/tensor/rules.h"

static ig_status read_branch(const ig_node *node, bool taken, ig_graph **branch) {
    const char *name = taken ? "then_branch" : "else_branch";
    *branch = ig_attr_graph(node, name);
    if (node->in_count != 1 + node->captures)
        return IG_INVALID("the node has %d inputs, expected 1", node->in_count - node->captures);
    return ig_where(ig_check_body(node, *branch, 0, 0, node->out_count), "%s", name);
}

/* A branch whose type is unknown fails if it runs, so the other one gives the element type. */
static ig_status join_branches(ig_type *joined, ig_type other, int output) {
    if (!joined->dtype || !other.dtype) {
        if (!joined->dtype) *joined = other;
        joined->rank = IG_UNKNOWN_RANK;
        return IG_OK;
    }
    if (joined->dtype != other.dtype)
        return IG_INVALID("the branches give output %d the types %s and %s, expected one type",
                          output, ig_dtype_name(joined->dtype), ig_dtype_name(other.dtype));
    if (joined->kind != other.kind)
        return IG_INVALID("output %d is a sequence in only one of the branches", output);
    ig_widen_type(joined, &other);
    return IG_OK;
}

static ig_status if_shape(const ig_shape_call *s) {
    int64_t mark = s->symbols->next_id;
    ig_graph *branches[2];
    for (int taken = 0; taken < 2; taken++) {
        IG_TRY(read_branch(s->node, taken, &branches[taken]));
        IG_TRY(ig_infer_with_captures(s, branches[taken]));
    }
    ig_dim condition;
    IG_TRY(ig_read_single(s->in[0], "input cond", INT64_MIN, &condition));
    for (int i = 0; i < s->out_count; i++) {
        s->out[i].type = ig_stable_output(branches[!ig_dim_is(condition, 0)], i, mark);
        if (!ig_dim_is_const(condition))
            IG_TRY(join_branches(&s->out[i].type, ig_stable_output(branches[0], i, mark), i));
    }
    return IG_OK;
}

static ig_status if_reference(const ig_call *c) {
    int64_t condition;
    ig_graph *branch;
    IG_TRY(ig_scalar_value(c->in[0], "input cond", IG_ONLY(IG_BOOL), &condition));
    IG_TRY(read_branch(c->node, condition, &branch));
    const ig_tensor **results = IG_NEW(c->scratch, const ig_tensor *, branch->outputs.count);
    IG_TRY(c->host->run_graph(c, branch, c->in + 1, results));
    for (int i = 0; i < c->out_count; i++) {
        if (!c->out[i]) continue;
        IG_TRY(ig_expect_inferred(results[i], &c->node->out[i]->fact.type));
        IG_TRY(ig_emit_result(c, i, results[i]));
    }
    return IG_OK;
}

const ig_op ig_if_ops[] = {
    {.name = "If",
     .since = 1,
     .inputs = "b a*",
     .min_outputs = 1,
     .max_outputs = IG_VARIADIC,
     .attrs = IG_ATTRS(IG_REQUIRED("then_branch", IG_ATTR_GRAPH),
                       IG_REQUIRED("else_branch", IG_ATTR_GRAPH)),
     .flags = IG_OP_DYNAMIC,
     .shape = if_shape,
     .reference = if_reference},
    {0},
};
