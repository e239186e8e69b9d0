/* Gather, as copies of whole rows. */
#include <string.h>

#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "cpu/vec.h"
#include "ops/tensor/indices.h"

/* From [outer, size, row] to [outer, count, row]. The scratch holds the checked indices. */
typedef struct gather {
    int64_t outer, size, count, row_bytes;
} gather;

static void prepare_gather(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *data = launch->in[0];
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), data->rank);
    gather *g = launch->state = IG_NEW(arena, gather, 1);
    *g = (gather){ig_count_between(data, 0, axis), data->dim[axis], ig_count(launch->in[1]),
                  ig_count_from(data, axis + 1) * (ig_dtype_bits(data->dtype) / 8)};
    launch->scratch_bytes = (size_t)g->count * sizeof(int64_t);
}

IG_INLINE void copy_rows(const ig_launch *launch, int64_t first, int64_t end, const int64_t bytes) {
    const gather g = *(const gather *)launch->state;
    const int64_t *positions = launch->scratch;
    const char *from = (const char *)launch->in[0]->data + first / g.count * g.size * bytes;
    char *to = launch->out[0]->data;
    for (int64_t row = first, at = first % g.count; row < end; row++) {
        memcpy(to + row * bytes, from + positions[at] * bytes, (size_t)bytes);
        if (++at < g.count) continue;
        at = 0;
        from += g.size * bytes;
    }
}

static void gather_rows(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    int64_t bytes = ((const gather *)launch->state)->row_bytes;
    switch (bytes) {
    case 4: copy_rows(launch, first, end, 4); break;
    case 8: copy_rows(launch, first, end, 8); break;
    default: copy_rows(launch, first, end, bytes);
    }
}

static ig_status run_gather(const ig_launch *launch) {
    const gather *g = launch->state;
    IG_TRY(ig_resolve_indices(launch->in[1], g->size, launch->scratch));
    ig_parallel_ranges(launch->threads, g->outer * g->count,
                       g->row_bytes / (int64_t)sizeof(float) + IG_LANES, gather_rows, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_gather_tactics)[] = {
    {.name = "gather",
     .op = "Gather",
     .fits = ig_fits_bytes,
     .prepare = prepare_gather,
     .run = run_gather},
    {0},
};
