/* Working out a fused node's leeway from the demands and bans on its ONNX nodes. */
#include "passes/policy.h"

#include <string.h>

#include "base/pattern.h"

typedef enum closeness { NO_MATCH, BY_DEFAULT, BY_PATTERN, BY_NAME } closeness;

static closeness match(const char *pattern, const char *name) {
    if (!strcmp(pattern, name)) return BY_NAME;
    if (!strcmp(pattern, "*")) return BY_DEFAULT;
    return ig_name_matches(pattern, name) ? BY_PATTERN : NO_MATCH;
}

typedef struct claim {
    closeness closeness;
    ig_dtype dtype;
} claim;

/* The closest match wins, and of equally close ones the later. */
static claim demand_on(const ig_policy *policy, const char *name, bool of_output) {
    claim best = {NO_MATCH, IG_UNDEFINED};
    for (size_t i = 0; i < policy->demands.count; i++) {
        const ig_demand *demand = &policy->demands.items[i];
        closeness found = demand->of_output == of_output ? match(demand->node, name) : NO_MATCH;
        if (found != NO_MATCH && found >= best.closeness) best = (claim){found, demand->dtype};
    }
    return best;
}

/* The closer, or else the wider. Neither half type holds the other, so together they make float32.
 */
static claim reconcile(claim a, claim b) {
    if (a.closeness != b.closeness) return a.closeness > b.closeness ? a : b;
    int more_bits = ig_dtype_bits(a.dtype) - ig_dtype_bits(b.dtype);
    if (more_bits) return more_bits > 0 ? a : b;
    return a.dtype == b.dtype ? a : (claim){a.closeness, IG_FLOAT32};
}

ig_dtype ig_demanded_type(const ig_policy *policy, const ig_node *node) {
    claim all = {NO_MATCH, IG_UNDEFINED};
    for (size_t i = 0; i < node->origins.count; i++) {
        all = reconcile(all, demand_on(policy, node->origins.items[i], false));
        all = reconcile(all, demand_on(policy, node->origins.items[i], true));
    }
    return all.dtype;
}

static ig_dtypes banned_types(const ig_policy *policy, const ig_node *node) {
    ig_dtypes types = 0;
    for (size_t i = 0; i < node->origins.count; i++) {
        const ig_ban *ban = ig_map_find(&policy->bans_by_node, node->origins.items[i]);
        if (ban) types |= ban->types;
    }
    return types;
}

ig_leeway ig_leeway_of(const ig_policy *policy, const ig_node *node) {
    if (!policy) return (ig_leeway){0};
    ig_dtype demanded = ig_demanded_type(policy, node);
    if (demanded == IG_FLOAT32) return (ig_leeway){0};
    ig_dtypes banned = banned_types(policy, node);
    if (demanded != IG_UNDEFINED && (policy->strict || !ig_dtype_in(demanded, banned)))
        return (ig_leeway){IG_ONLY(demanded), .demanded = true};
    return (ig_leeway){.types = policy->allowed & ~banned};
}

ig_dtypes ig_types_in_play(const ig_policy *policy) {
    if (!policy) return 0;
    ig_dtypes types = policy->allowed;
    for (size_t i = 0; i < policy->demands.count; i++)
        types |= IG_ONLY(policy->demands.items[i].dtype);
    return types & IG_REDUCED_TYPES;
}

void ig_add_ban(ig_arena *arena, ig_policy *policy, const char *node, ig_dtypes types) {
    ig_ban *ban = ig_map_find(&policy->bans_by_node, node);
    if (!ban) {
        ban = IG_NEW(arena, ig_ban, 1);
        ban->node = ig_text(arena, node, strlen(node));
        IG_PUSH(arena, policy->bans, ban);
        ig_map_set(arena, &policy->bans_by_node, ban->node, ban);
    }
    ban->types |= types;
}
