/* TopK of float32 along the last axis. Whole vectors that cannot enter the heap are passed over. */
#include <math.h>

#include "cpu/kernels/blocks.h"
#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "ops/math/ranking.h"

typedef struct top_k {
    int64_t length, k;
    float sign; /* -1 if the smallest win */
    ig_workspace heaps;
} top_k;

static bool fits_top_k(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    int64_t axis = ig_attr_int(node, "axis");
    int rank = node->in[0]->fact.type.rank;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32)) &&
           (axis == -1 || (rank != IG_UNKNOWN_RANK && axis == rank - 1));
}

static void prepare_top_k(ig_launch *launch, ig_arena *arena) {
    top_k *t = launch->state = IG_NEW(arena, top_k, 1);
    t->length = ig_row_stride(launch->in[0]);
    t->k = ig_row_stride(launch->out[0]);
    t->sign = ig_attr_int(launch->node, "largest") ? 1 : -1;
    int64_t workers = ig_count(launch->in[0]) > t->length ? launch->threads : 1;
    t->heaps = ig_reserve_workspace(launch, (int)workers, t->k * (int64_t)sizeof(ig_candidate));
}

/* NaN counts as the largest value. */
IG_INLINE void offer(const top_k *t, ig_candidate *heap, const float *line, int64_t index) {
    uint64_t nan_key = t->sign > 0 ? UINT64_MAX : 0;
    uint64_t key = isnan(line[index]) ? nan_key : ig_real_key(line[index] * t->sign);
    ig_offer_candidate(heap, t->k, (ig_candidate){key, index});
}

static void find_best(const top_k *t, ig_candidate *heap, const float *line) {
    int64_t at = 0;
    for (; at < t->k; at++) offer(t, heap, line, at);
    for (; at + IG_LANES <= t->length; at += IG_LANES) {
        ig_ivec may_enter = ~(ig_load(line + at) * t->sign <= line[heap[0].index] * t->sign);
        if (!ig_any(may_enter)) continue;
        unsigned lanes = 0;
        IG_EACH (i, IG_LANES) lanes |= (unsigned)may_enter[i] & 1U << i;
        for (; lanes; lanes &= lanes - 1) offer(t, heap, line, at + __builtin_ctz(lanes));
    }
    for (; at < t->length; at++) offer(t, heap, line, at);
    ig_sort_candidates(heap, t->k);
}

static void rank_lines(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const top_k t = *(const top_k *)launch->state;
    ig_candidate *heap = ig_workspace_of(launch, t.heaps, worker);
    for (int64_t row = first; row < end; row++) {
        const float *line = (const float *)launch->in[0]->data + row * t.length;
        find_best(&t, heap, line);
        for (int64_t i = 0; i < t.k; i++) {
            ((float *)launch->out[0]->data)[row * t.k + i] = line[heap[i].index];
            ((int64_t *)launch->out[1]->data)[row * t.k + i] = heap[i].index;
        }
    }
}

static ig_status run_top_k(const ig_launch *launch) {
    const top_k *t = launch->state;
    ig_parallel_ranges(launch->threads, ig_count(launch->in[0]) / t->length, t->length + 200 * t->k,
                       rank_lines, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_top_k_tactics)[] = {
    {.name = "top_k", .op = "TopK", .fits = fits_top_k, .prepare = prepare_top_k, .run = run_top_k},
    {0},
};
