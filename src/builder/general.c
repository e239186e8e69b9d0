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

void ig_attach_general_plan(ig_arena *arena, ig_arena *scratch, const ig_plan_image *general,
                            ig_plan_image *plan) {
    ig_map by_contents = {0};
    for (size_t i = 0; i < plan->blobs.count; i++) {
        ig_bytes *blob = &plan->blobs.items[i];
        ig_map_put(scratch, &by_contents, blob->data, blob->size, blob);
    }
    ig_plan_image *kept = IG_NEW(arena, ig_plan_image, 1);
    kept->skeleton = ig_own_bytes(arena, general->skeleton);
    for (size_t i = 0; i < general->blobs.count; i++) {
        ig_bytes blob = general->blobs.items[i];
        const ig_bytes *equal = ig_map_get(&by_contents, blob.data, blob.size);
        blob = equal ? *equal : ig_own_bytes(arena, blob);
        IG_PUSH(arena, kept->blobs, blob);
    }
    plan->general = kept;
}
