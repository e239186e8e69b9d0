/* Gather, as copies of whole rows, and GatherElements. */
#include <stdatomic.h>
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

/* ---- GatherElements ---- */

typedef struct picking {
    const ig_launch *launch;
    int64_t size, axis_stride;    /* of the axis that the indices choose along */
    int64_t strides[IG_MAX_RANK]; /* of the data, with 0 for that axis */
    atomic_bool *strays;          /* set by a run that meets an index out of range */
} picking;

static bool fits_elements(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_bytes(tactic, node) && ig_is_tensor_of(node->in[1], IG_ONLY(IG_INT64));
}

static void prepare_elements(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *data = launch->in[0];
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), data->rank);
    picking *p = launch->state = IG_NEW(arena, picking, 1);
    ig_strides(data, p->strides);
    p->size = data->dim[axis];
    p->axis_stride = p->strides[axis];
    p->strides[axis] = 0;
}

IG_INLINE void pick_rows_of(const picking *p, int64_t first, int64_t end, const int64_t bytes) {
    const ig_tensor *indices = p->launch->in[1];
    int last = indices->rank - 1;
    int64_t length = indices->dim[last], step = p->strides[last], row[IG_MAX_RANK];
    int64_t size = p->size, axis_stride = p->axis_stride;
    for (int64_t axis = last - 1, rest = first; axis >= 0; rest /= indices->dim[axis--])
        row[axis] = rest % indices->dim[axis];
    for (int64_t r = first; r < end; r++, ig_next_index(last, indices->dim, row)) {
        const char *from =
            (char *)p->launch->in[0]->data + ig_offset(last, row, p->strides) * bytes;
        const int64_t *chosen = (const int64_t *)indices->data + r * length;
        char *to = (char *)p->launch->out[0]->data + r * length * bytes;
        for (int64_t i = 0; i < length; i++) {
            int64_t at = chosen[i] < 0 ? chosen[i] + size : chosen[i];
            if ((uint64_t)at >= (uint64_t)size) {
                atomic_store(p->strays, true);
                return;
            }
            memcpy(to + i * bytes, from + (i * step + at * axis_stride) * bytes, (size_t)bytes);
        }
    }
}

static void pick_rows(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const picking *p = job;
    int64_t bytes = ig_dtype_bits(p->launch->in[0]->dtype) / 8;
    switch (bytes) {
    case 4: pick_rows_of(p, first, end, 4); break;
    case 8: pick_rows_of(p, first, end, 8); break;
    default: pick_rows_of(p, first, end, bytes);
    }
}

static ig_status run_elements(const ig_launch *launch) {
    const ig_tensor *indices = launch->in[1];
    atomic_bool strays = false;
    picking p = *(const picking *)launch->state;
    p.launch = launch;
    p.strays = &strays;
    int64_t length = indices->dim[indices->rank - 1];
    ig_parallel_ranges(launch->threads, ig_count(indices) / length, 4 * length, pick_rows, &p);
    return strays ? ig_check_indices(indices, p.size) : IG_OK;
}

const ig_tactic IG_ISA(ig_gather_tactics)[] = {
    {.name = "gather",
     .op = "Gather",
     .fits = ig_fits_bytes,
     .prepare = prepare_gather,
     .run = run_gather},
    {.name = "gather_elements",
     .op = "GatherElements",
     .fits = fits_elements,
     .prepare = prepare_elements,
     .run = run_elements},
    {0},
};
