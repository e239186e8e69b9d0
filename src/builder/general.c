/* What a general plan shares with the plan that it stands behind. */
#include <string.h>

#include "builder/builder.h"

void ig_keep_outputs(ig_arena *arena, const ig_graph *g, ig_build *build) {
    ig_precision *precision = &build->settings.precision;
    precision->marks_survivors = false;
    precision->marked = (ig_name_list){0};
    for (size_t i = 0; i < g->outputs.count; i++)
        IG_PUSH(arena, precision->marked, g->outputs.items[i].name);
}

void ig_generalize_build(ig_arena *arena, const ig_graph *g, ig_build *build) {
    build->may_assume = false;
    build->settings.level = 0;
    ig_keep_outputs(arena, g, build);
}

static ig_dtype result_type(const ig_node *node) {
    return node->out_count && node->out[0] ? node->out[0]->fact.type.dtype : IG_UNDEFINED;
}

void ig_repeat_tactics(const ig_backend *backend, ig_arena *scratch, const ig_nodes *earlier,
                       const ig_nodes *nodes) {
    ig_map by_name = {0};
    for (size_t i = 0; i < earlier->count; i++)
        if (earlier->items[i]->tactic)
            ig_map_set(scratch, &by_name, earlier->items[i]->name, earlier->items[i]);
    for (size_t i = 0; i < nodes->count; i++) {
        ig_node *node = nodes->items[i];
        if (node->tactic || !ig_suits_device(node)) continue;
        const ig_node *namesake = ig_map_find(&by_name, node->name);
        if (!namesake || result_type(namesake) != result_type(node)) continue;
        const ig_tactic *tactic = ig_find_tactic(backend, namesake->tactic);
        if (tactic && ig_tactic_fits(tactic, node)) node->tactic = tactic->name;
    }
}

static ig_bytes copy_of(ig_arena *arena, ig_bytes bytes) {
    return (ig_bytes){memcpy(ig_alloc_data(arena, bytes.size), bytes.data, bytes.size), bytes.size};
}

void ig_attach_general_plan(ig_arena *arena, ig_arena *scratch, const ig_plan_image *general,
                            ig_plan_image *plan) {
    ig_map by_contents = {0};
    for (size_t i = 0; i < plan->blobs.count; i++) {
        ig_bytes *blob = &plan->blobs.items[i];
        ig_map_put(scratch, &by_contents, blob->data, blob->size, blob);
    }
    ig_plan_image *kept = IG_NEW(arena, ig_plan_image, 1);
    kept->skeleton = copy_of(arena, general->skeleton);
    for (size_t i = 0; i < general->blobs.count; i++) {
        ig_bytes blob = general->blobs.items[i];
        const ig_bytes *equal = ig_map_get(&by_contents, blob.data, blob.size);
        blob = equal ? *equal : copy_of(arena, blob);
        IG_PUSH(arena, kept->blobs, blob);
    }
    plan->general = kept;
}
