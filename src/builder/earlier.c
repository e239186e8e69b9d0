/* Repeating an earlier plan's choices, for a refit or a general plan. */
#include "base/names.h"
#include "builder/weights.h"
#include "onnx/schema.h"

typedef struct recall {
    ig_arena *arena;
    ig_map nodes; /* by key: the earlier NodeProto */
    ig_map repeats;
} recall;

/* The nodes that one of the model's became share its name, so their order tells them apart. */
static const char *key_of(recall *r, const char *op, const char *name) {
    return ig_unique_name(r->arena, &r->repeats, ig_format(r->arena, "%s %s", op, name));
}

static void read_nodes(recall *r, ig_bytes graph) {
    for (ig_field node = ig_fields(graph, IG_GRAPH_NODE); ig_next_field(&node);) {
        const char *key = key_of(r, ig_text_field(r->arena, node.bytes, IG_NODE_OP),
                                 ig_text_field(r->arena, node.bytes, IG_NODE_NAME));
        ig_map_set(r->arena, &r->nodes, key,
                   ig_duplicate(r->arena, &node.bytes, sizeof node.bytes));
        for (ig_field attr = ig_fields(node.bytes, IG_NODE_ATTRIBUTE); ig_next_field(&attr);)
            read_nodes(r, ig_bytes_field(attr.bytes, IG_ATTRIBUTE_GRAPH));
    }
}

ig_status ig_repeat_choices(const ig_build *build, ig_arena *scratch, const ig_nodes *nodes) {
    IG_TRY(ig_check_message(build->earlier_plan, IG_MODEL_PROTO));
    recall r = {.arena = scratch};
    read_nodes(&r, ig_bytes_field(build->earlier_plan, IG_MODEL_GRAPH));
    r.repeats = (ig_map){0};
    for (size_t i = 0; i < nodes->count; i++) {
        ig_node *node = nodes->items[i];
        const ig_bytes *earlier = ig_map_find(&r.nodes, key_of(&r, node->op->name, node->name));
        if (!earlier || node->tactic) continue;
        if (build->backend->place == IG_DEVICE && !ig_suits_device(node)) continue;
        const ig_tactic *tactic =
            ig_find_tactic(build->backend, ig_text_field(scratch, *earlier, IG_NODE_TACTIC));
        if (!tactic || !ig_tactic_fits(tactic, node)) continue;
        /* New weights may not suit a type that the old ones did. */
        if (!ig_may_store_weights(&build->settings.precision.policy, tactic, node)) continue;
        node->tactic = tactic->name;
        node->threads = (int)ig_max(0, ig_min(ig_int_field(*earlier, IG_NODE_THREADS), INT16_MAX));
    }
    return IG_OK;
}
