/* NonMaxSuppression and NonZero, which wait for the card to learn the size of their output. */
#include "cuda/tactics/teams.h"
#include "ops/nn/boxes.h"

#include "cuda/kernels/sorting.h"
#include "cuda/kernels/survivors.h"

enum { BOXES, SCORES };

/* A whole number of blocks' worth, which the kernel that writes relies on. */
enum { NON_ZERO_LIST_LENGTH = 4 * IG_MOST_TEAM_THREADS };

static bool fits_survivors(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_takes_tensor_of(node, IG_NUMBERS | IG_ONLY(IG_BOOL));
}

static const char *survivors_source(const ig_tactic *tactic, const ig_node *node,
                                    const ig_backend *backend, ig_arena *arena) {
    (void)tactic;
    (void)backend;
    ig_source source = ig_team_source(arena, ig_input_dtype(node, 0));
    ig_emit_text(&source, ig_cuda_survivors_h);
    ig_emit_text(&source, ig_cuda_survivors);
    if (ig_is_op(node, "NonZero")) {
        ig_emit_text(&source, ig_cuda_non_zero);
    } else {
        ig_emit_text(&source, ig_cuda_keys_cuh);
        ig_emit_sorting(&source);
        ig_emit_text(&source, ig_cuda_suppression);
    }
    return ig_source_text(&source);
}

static size_t offset_bytes(int64_t lists) {
    return (size_t)(lists + 1) * sizeof(int64_t);
}

/* The launches of either operator. */
typedef struct listing {
    ig_survivors *survivors; /* the head of the kernels' arguments, which have `size` bytes */
    size_t size;
    int64_t list_length;
    int64_t dims[2]; /* of the output, but for the one that counts the survivors */
    int counting_axis;
} listing;

static ig_status count_survivors(const ig_launch *launch, const listing *l, int64_t *total) {
    const ig_device_calls *calls = launch->backend->calls;
    const ig_survivors *s = l->survivors;
    IG_TRY(ig_cuda_launch(launch, IG_COUNT_SURVIVORS, ig_list_grid(s->lists, l->list_length), s,
                          l->size));
    IG_TRY(ig_cuda_launch(launch, IG_PLACE_SURVIVORS, ig_list_grid(1, s->lists), s, sizeof *s));
    IG_TRY(calls->copy(launch->stream, IG_TO_HOST, total, s->offsets + s->lists, sizeof *total));
    return ig_cuda_await(launch);
}

static ig_status list_survivors(const ig_launch *launch, const listing *l) {
    ig_survivors *s = l->survivors;
    ig_tensor shape = ig_tensor_of(IG_INT64, 2, l->dims);
    if (s->lists) IG_TRY(count_survivors(launch, l, &shape.dim[l->counting_axis]));
    IG_TRY(launch->allocate(launch, 0, &shape));
    if (!ig_count(&shape)) return IG_OK;
    s->y = launch->out[0]->data;
    return ig_cuda_launch(launch, IG_WRITE_SURVIVORS, ig_list_grid(s->lists, l->list_length), s,
                          l->size);
}

/* ---- NonMaxSuppression ---- */

/* The shapes are checked only as it runs. */
static int64_t count_classes(const ig_tensor *scores) {
    return ig_count(scores) ? ig_count_between(scores, 0, scores->rank - 1) : 0;
}

static void prepare_suppression(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *scores = launch->in[SCORES];
    bool *is_centered = launch->state = IG_NEW(arena, bool, 1);
    *is_centered = ig_attr_int(launch->node, "center_point_box");
    launch->scratch_bytes = offset_bytes(count_classes(scores)) +
                            (size_t)ig_count(scores) * IG_RANKED_WORDS * sizeof(uint32_t);
}

static ig_status run_suppression(const ig_launch *launch) {
    const ig_tensor *scores = launch->in[SCORES];
    ig_box_limits limits;
    IG_TRY(ig_read_box_limits(launch->in, &limits));
    int64_t lists = count_classes(scores), count = scores->dim[2];
    IG_TRY(ig_expect_narrow(count, "boxes"));
    ig_suppression_arguments a = {.survivors = {lists, launch->scratch, NULL},
                                  .boxes = launch->in[BOXES]->data,
                                  .scores = scores->data,
                                  .candidates = (char *)launch->scratch + offset_bytes(lists),
                                  .classes = scores->dim[1],
                                  .count = (uint32_t)count,
                                  .most_kept = (uint32_t)ig_min(ig_max(limits.count, 0), count),
                                  .most_overlap = limits.overlap,
                                  .least_score = limits.score,
                                  .has_least_score = limits.has_score,
                                  .is_centered = *(const bool *)launch->state};
    return list_survivors(launch, &(listing){&a.survivors, sizeof a, count, {0, 3}, 0});
}

/* ---- NonZero ---- */

static int64_t count_runs(const ig_tensor *x) {
    return ig_ceil_div(ig_count(x), NON_ZERO_LIST_LENGTH);
}

static void prepare_non_zero(ig_launch *launch, ig_arena *arena) {
    (void)arena;
    launch->scratch_bytes = offset_bytes(count_runs(launch->in[0]));
}

static ig_status run_non_zero(const ig_launch *launch) {
    const ig_tensor *x = launch->in[0];
    ig_non_zero_arguments a = {.survivors = {count_runs(x), launch->scratch, NULL},
                               .x = x->data,
                               .count = ig_count(x),
                               .list_length = NON_ZERO_LIST_LENGTH,
                               .rank = x->rank};
    for (int axis = 0; axis < x->rank; axis++) a.dims[axis] = x->dim[axis];
    return list_survivors(launch,
                          &(listing){&a.survivors, sizeof a, a.list_length, {x->rank, 0}, 1});
}

const ig_tactic ig_cuda_survivors_tactics[] = {
    {.name = "non_max_suppression",
     .op = "NonMaxSuppression",
     .host_inputs = IG_ALL_PORTS & ~(IG_INPUT(BOXES) | IG_INPUT(SCORES)),
     .fits = fits_survivors,
     .source = survivors_source,
     .prepare = prepare_suppression,
     .run = run_suppression},
    {.name = "non_zero",
     .op = "NonZero",
     .fits = fits_survivors,
     .source = survivors_source,
     .prepare = prepare_non_zero,
     .run = run_non_zero},
    {0},
};
