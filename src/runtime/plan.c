/* Turning a fused graph into a plan. */
#include "runtime/plan.h"

#include <string.h>

#include "ops/fused/chain.h"
#include "ops/fused/quantized.h"
#include "passes/policy.h"

ig_dtype ig_step_precision(const ig_step *step) {
    const ig_node *node = step->node;
    if (ig_is_quantized_layer(node)) return IG_INT8;
    if (step->tactic && step->tactic->weight_type != IG_UNDEFINED) return step->tactic->weight_type;
    /* A chain may end by converting its half-size work back. */
    const ig_graph *chain = ig_chain_body(node);
    for (const ig_node *link = chain ? chain->first : NULL; link; link = link->next) {
        ig_dtype dtype = link->out[0] ? link->out[0]->fact.type.dtype : IG_UNDEFINED;
        if (ig_dtype_in(dtype, IG_HALF_TYPES) && !ig_is_op(link, "Cast")) return dtype;
    }
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) return node->out[i]->fact.type.dtype;
    return IG_UNDEFINED;
}

ig_graph *ig_planned_body(const ig_node *node, size_t index) {
    const ig_attr *attr = &node->attrs.items[index];
    return attr->kind == IG_ATTR_GRAPH && !ig_chain_body(node) ? attr->graph : NULL;
}

static bool works_out_sizes(const ig_node *node) {
    return node->tactic && !strcmp(node->tactic, IG_SHAPE_TACTIC);
}

const char *ig_clerical_work(const ig_node *node, const ig_backend *backend) {
    if (node->op->flags & IG_OP_VIEW) return "view";
    if ((node->op->flags & IG_OP_READS_SHAPES) || works_out_sizes(node)) return IG_SHAPE_TACTIC;
    if (ig_is_fused_op(node, "Copy")) return "copy";
    /* FlexAttention has bodies too, but does its own arithmetic. */
    if (backend->place != IG_DEVICE || !strcmp(node->op->name, "FlexAttention")) return NULL;
    for (size_t i = 0; i < node->attrs.count; i++)
        if (ig_planned_body(node, i)) return "control";
    return NULL;
}

/* Only a tactic that holds a weight packed can do without its data. */
static ig_status check_weights(const ig_step *step) {
    for (int i = 0; i < step->node->in_count; i++) {
        const ig_tensor *weight = step->node->in[i] ? step->node->in[i]->fact.constant : NULL;
        if (!weight || weight->data || !ig_tensor_bytes(weight)) continue;
        bool is_uploaded = step->node->in[i]->place == IG_DEVICE;
        if (is_uploaded || !step->tactic || !ig_has_port(step->tactic->packed_inputs, i))
            return ig_fail(IG_BAD_ENGINE, "input %d has no data", i);
    }
    return IG_OK;
}

/* The planner itself looks at both ends of these. */
static ig_status check_ends(const ig_node *node) {
    if (!(node->op->flags & IG_OP_VIEW) && !ig_is_fused_op(node, "Copy")) return IG_OK;
    if (ig_input(node, 0) && node->out_count && node->out[0]) return IG_OK;
    return ig_fail(IG_BAD_ENGINE, "it lacks its input or its output");
}

static ig_status find_tactic(const ig_backend *backend, ig_step *step) {
    const ig_node *node = step->node;
    if (!node->tactic || works_out_sizes(node)) return IG_OK;
    step->tactic = ig_find_tactic(backend, node->tactic);
    if (step->tactic && ig_tactic_is_for(step->tactic, node->op)) return IG_OK;
    return ig_fail(IG_BAD_ENGINE, "%s has no tactic '%s' for it", backend->target, node->tactic);
}

static ig_step_kind kind_of(const ig_backend *backend, const ig_step *step) {
    const ig_node *node = step->node;
    if (backend->place == IG_HOST) return IG_HOST_STEP;
    if (ig_is_fused_op(node, "Copy"))
        return node->out[0]->place == IG_DEVICE ? IG_UPLOAD_STEP : IG_DOWNLOAD_STEP;
    bool device_view = (node->op->flags & IG_OP_VIEW) && node->in[0]->place == IG_DEVICE;
    return step->tactic || device_view ? IG_DEVICE_STEP : IG_HOST_STEP;
}

static ig_status make_step(ig_arena *arena, const ig_backend *backend, ig_step *step) {
    const ig_node *node = step->node;
    IG_TRY(check_ends(node));
    IG_TRY(find_tactic(backend, step));
    IG_TRY(check_weights(step));
    step->kind = kind_of(backend, step);
    step->packed = (void *)node->packed.data;
    for (size_t i = 0; i < node->attrs.count; i++) {
        const ig_graph *body = ig_planned_body(node, i);
        if (!body) continue;
        if (!step->bodies) step->bodies = IG_NEW(arena, ig_plan *, node->attrs.count);
        IG_TRY(ig_make_plan(arena, body, backend, &step->bodies[step->body_count++]));
    }
    return IG_OK;
}

static void find_last_uses(ig_plan *plan) {
    for (int s = 0; s < plan->step_count; s++) {
        const ig_node *node = plan->steps[s].node;
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i]) plan->last_use[node->in[i]->id] = s;
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i]) plan->last_use[node->out[i]->id] = s;
    }
    for (size_t i = 0; i < plan->graph->outputs.count; i++)
        plan->last_use[plan->graph->outputs.items[i].value->id] = plan->step_count;
}

ig_status ig_make_plan(ig_arena *arena, const ig_graph *graph, const ig_backend *backend,
                       ig_plan **plan) {
    ig_plan *p = *plan = IG_NEW(arena, ig_plan, 1);
    p->graph = graph;
    p->backend = backend;
    p->steps = IG_NEW(arena, ig_step, graph->node_count);
    p->last_use = IG_NEW(arena, int, graph->value_count);
    for (const ig_node *node = graph->first; node; node = node->next) {
        if (ig_is_fused_op(node, "Guard")) {
            p->guard = node;
            continue;
        }
        ig_step *step = &p->steps[p->step_count++];
        step->node = node;
        IG_TRY(ig_at_node(make_step(arena, backend, step), node));
    }
    find_last_uses(p);
    return IG_OK;
}

static const ig_tactic *plain_tactic(const ig_backend *host, const ig_node *node) {
    for (const ig_tactic *const *family = host->families; *family; family++)
        for (const ig_tactic *t = *family; t->name; t++)
            if (!t->pack && !t->cost && ig_tactic_fits(t, node)) return t;
    return NULL;
}

void ig_lend_host_tactics(ig_plan *plan, const ig_backend *host) {
    for (ig_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        for (int i = 0; i < step->body_count; i++) ig_lend_host_tactics(step->bodies[i], host);
        if (step->kind == IG_HOST_STEP && !ig_clerical_work(step->node, plan->backend))
            step->tactic = plain_tactic(host, step->node);
    }
}
