/* Lays out and grows the memory that tactics work in. */
#include "backend/scratch.h"

enum {
    LARGEST_WORKSPACE = 4 << 20, /* beyond this none stays in a core's cache, wherever it lies */
    WIDEST_GAP = 128 << 10
};

ig_workspace ig_reserve_workspace(ig_launch *launch, int workers, int64_t bytes) {
    bytes = ig_round_up(bytes, IG_ALIGNMENT);
    if (workers == 1 || bytes == 0 || bytes > LARGEST_WORKSPACE)
        return (ig_workspace){ig_reserve_scratch(launch, workers * bytes), (size_t)bytes, true};
    ig_workspace space = {launch->workspace_bytes, (size_t)bytes, false};
    launch->workspace_bytes += space.bytes;
    return space;
}

void ig_prepare_launch(ig_launch *launch, ig_arena *arena) {
    launch->scratch_bytes = launch->workspace_bytes = 0;
    if (launch->tactic->prepare) launch->tactic->prepare(launch, arena);
}

void ig_grow_scratch(ig_scratch *scratch, const ig_launch *launch, int workers, ig_budget *budget) {
    if (launch->scratch_bytes) ig_buffer_reserve(&scratch->common, launch->scratch_bytes, budget);
    if (!launch->workspace_bytes) return;
    int64_t bytes = (int64_t)launch->workspace_bytes;
    size_t pitch = (size_t)(bytes + ig_min(bytes, WIDEST_GAP));
    if (pitch < scratch->pitch) pitch = scratch->pitch;
    ig_buffer_reserve(&scratch->workspaces, (size_t)workers * pitch, budget);
    scratch->pitch = pitch;
}

void ig_free_scratch(ig_scratch *scratch, ig_budget *budget) {
    ig_buffer_free(&scratch->common, budget);
    ig_buffer_free(&scratch->workspaces, budget);
    scratch->pitch = 0;
}
