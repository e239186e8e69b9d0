/* Checking that a plan's layers have the types that the user asked of them. */
#include <string.h>

#include "api/accuracy/study.h"
#include "ops/fused/chain.h"
#include "ops/fused/quantized.h"

typedef struct inspection {
    const ig_policy *policy;
    ig_arena *arena;
    ig_name_list unmet; /* the nodes that were asked for by name */
    size_t unmet_by_pattern;
} inspection;

static bool is_named(const ig_policy *policy, const char *node) {
    for (size_t i = 0; i < policy->demands.count; i++)
        if (!strcmp(policy->demands.items[i].node, node)) return true;
    return false;
}

static void inspect_layer(inspection *in, const ig_node *node, ig_dtype precision) {
    ig_dtype wanted = ig_demanded_type(in->policy, node);
    bool does_arithmetic =
        ig_is_quantized_layer(node) || (ig_is_float(precision) && !ig_is_clerical(node));
    if (wanted == IG_UNDEFINED || wanted == precision || !does_arithmetic) return;
    size_t before = in->unmet.count;
    for (size_t i = 0; i < node->origins.count; i++)
        if (is_named(in->policy, node->origins.items[i]))
            IG_PUSH(in->arena, in->unmet, node->origins.items[i]);
    in->unmet_by_pattern += in->unmet.count == before;
}

static void inspect(inspection *in, const ig_plan *plan) {
    for (const ig_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        for (int i = 0; i < step->body_count; i++) inspect(in, step->bodies[i]);
        /* Each link of a chain has a type of its own. */
        const ig_graph *chain = ig_chain_body(step->node);
        if (!chain) inspect_layer(in, step->node, ig_step_precision(step));
        for (const ig_node *link = chain ? chain->first : NULL; link; link = link->next)
            if (link->out[0]) inspect_layer(in, link, ig_type_at(link->out[0])->dtype);
    }
}

ig_status ig_check_demanded_names(ig_study *s) {
    const ig_policy *policy = &s->precision->policy;
    ig_name_list unknown = {0};
    for (size_t i = 0; i < policy->demands.count; i++) {
        const char *node = policy->demands.items[i].node;
        if (!strchr(node, '*') && !ig_map_find(&s->survey.nodes, node))
            IG_PUSH(&s->arena, unknown, node);
    }
    if (!unknown.count) return IG_OK;
    const char *names = ig_list_names(&s->arena, &unknown, IG_FEW_NAMES);
    if (policy->strict) return ig_fail(IG_BAD_ARGUMENT, "the model has no node %s", names);
    ig_log(&s->engine->log, IG_LOG_WARNING, "The model has no node %s to give a type to", names);
    return IG_OK;
}

ig_status ig_check_demands(ig_study *s) {
    inspection in = {&s->precision->policy, .arena = &s->arena};
    if (in.policy->demands.count) inspect(&in, s->engine->plan);
    const char *target = s->engine->backend->target;
    if (in.unmet_by_pattern)
        ig_log(&s->engine->log, IG_LOG_WARNING,
               "On %s, %zu layers that a pattern matches keep another type than it asks for",
               target, in.unmet_by_pattern);
    if (!in.unmet.count) return IG_OK;
    const char *names = ig_list_names(in.arena, &in.unmet, IG_FEW_NAMES);
    if (in.policy->strict)
        return ig_fail(IG_UNSUPPORTED, "%s has no kernel of the type that is demanded of %s",
                       target, names);
    ig_log(
        &s->engine->log, IG_LOG_WARNING,
        "The type that is asked of %s is not used: %s has no such kernel, or it breaks the budget",
        names, target);
    return IG_OK;
}
