/* The host memory that tactics work in, which all the layers of a context share.
 *
 * A worker's workspaces lie at one address in every layer, well apart from the next worker's. Cache
 * lines that passed from core to core, by reuse or by a prefetcher's overrun, would cost a third of
 * a layer's time where the cores share no cache. */
#ifndef IG_BACKEND_SCRATCH_H
#define IG_BACKEND_SCRATCH_H

#include "backend/backend.h"
#include "base/sizes.h"

/* ---- For tactics ---- */

/* Reserves part of the launch's scratch, and returns its offset in bytes. */
static inline size_t ig_reserve_scratch(ig_launch *launch, int64_t bytes) {
    size_t offset = launch->scratch_bytes;
    launch->scratch_bytes += (size_t)ig_round_up(bytes, IG_ALIGNMENT);
    return offset;
}

/* Memory of `bytes` for each worker. */
typedef struct ig_workspace {
    size_t offset, bytes;
    bool in_scratch;
} ig_workspace;

ig_workspace ig_reserve_workspace(ig_launch *launch, int workers, int64_t bytes);

static inline void *ig_workspace_of(const ig_launch *launch, ig_workspace space, int worker) {
    if (space.in_scratch) return (char *)launch->scratch + space.offset + worker * space.bytes;
    return (char *)launch->workspaces + space.offset + worker * launch->workspace_pitch;
}

/* ---- For those who run them ---- */

typedef struct ig_scratch {
    ig_buffer common, workspaces;
    size_t pitch;
} ig_scratch;

/* Calls the tactic's `prepare`, if it has one. */
void ig_prepare_launch(ig_launch *launch, ig_arena *arena);

/* Makes room for a prepared launch, on any of `workers`. May unwind. */
void ig_grow_scratch(ig_scratch *scratch, const ig_launch *launch, int workers, ig_budget *budget);

static inline void ig_lend_scratch(const ig_scratch *scratch, ig_launch *launch) {
    launch->scratch = scratch->common.data;
    launch->workspaces = scratch->workspaces.data;
    launch->workspace_pitch = scratch->pitch;
}

void ig_free_scratch(ig_scratch *scratch, ig_budget *budget);

#endif
