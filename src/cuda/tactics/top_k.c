/* TopK, for any K and along any axis. */
#include <math.h>

#include "cuda/tactics/teams.h"

#include "cuda/kernels/sorting.h"
#include "cuda/kernels/top_k.h"

enum { SHORTEST_SLICE = 4096, BLOCKS_PER_UNIT = 2 };

typedef struct selection {
    ig_top_k_arguments arguments;
    int64_t length;
    size_t winner_bytes;
} selection;

static bool fits_top_k(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_takes_tensor_of(node, IG_NUMBERS);
}

static const char *top_k_source(const ig_tactic *tactic, const ig_node *node,
                                const ig_backend *backend, ig_arena *arena) {
    (void)tactic;
    (void)backend;
    ig_source source = ig_team_source(arena, ig_input_dtype(node, 0));
    ig_emit_text(&source, ig_cuda_keys_cuh);
    ig_emit_sorting(&source);
    ig_emit_text(&source, ig_cuda_top_k_h);
    ig_emit_text(&source, ig_cuda_top_k);
    return ig_source_text(&source);
}

/* At the square root, a slice is as long as the list of finalists. */
static int64_t count_slices(const ig_launch *launch, int64_t lines, int64_t length, int64_t k) {
    int64_t to_fill_card = (int64_t)launch->backend->units * BLOCKS_PER_UNIT / lines;
    int64_t balanced = (int64_t)sqrt((double)length / (double)k);
    return ig_max(ig_min(ig_min(to_fill_card, balanced), length / SHORTEST_SLICE), 1);
}

static void prepare_top_k(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0], *y = launch->out[0];
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), x->rank);
    uint32_t axes = 1U << axis;
    int64_t length = x->dim[axis], k = y->dim[axis], lines = ig_count(y) / k;
    int64_t slices = count_slices(launch, lines, length, k);
    selection *s = launch->state = IG_NEW(arena, selection, 1);
    s->length = length;
    s->arguments = (ig_top_k_arguments){.x_lines = ig_walk_of(x, ~axes),
                                        .y_lines = ig_walk_of(y, ~axes),
                                        .x_step = ig_walk_of(x, axes).stride[0],
                                        .y_step = ig_walk_of(y, axes).stride[0],
                                        .length = (uint32_t)length,
                                        .k = (uint32_t)k,
                                        .slices = (uint32_t)slices,
                                        .wants_largest = ig_attr_int(launch->node, "largest") != 0};
    int64_t key_bytes = ig_max(ig_dtype_bits(x->dtype) / 8, sizeof(uint32_t));
    s->winner_bytes = (size_t)(lines * k * key_bytes * IG_RANKED_WORDS);
    launch->scratch_bytes = s->winner_bytes * (size_t)(slices > 1 ? 1 + slices : 1);
}

static ig_status run_top_k(const ig_launch *launch) {
    const selection *s = launch->state;
    IG_TRY(ig_expect_narrow(s->length, "elements along its axis"));
    ig_top_k_arguments a = s->arguments;
    a.x = launch->in[0]->data;
    a.values = launch->out[0]->data;
    a.indices = launch->out[1]->data;
    a.winners = launch->scratch;
    a.finalists = (char *)launch->scratch + s->winner_bytes;
    ig_grid grid = ig_list_grid(a.x_lines.count, a.length);
    if (a.slices > 1) {
        ig_grid sliced = grid;
        sliced.blocks[1] = a.slices;
        IG_TRY(ig_cuda_launch(launch, IG_SELECT_IN_SLICES, sliced, &a, sizeof a));
    }
    return ig_cuda_launch(launch, IG_SELECT_AND_SORT, grid, &a, sizeof a);
}

const ig_tactic ig_cuda_top_k_tactics[] = {
    {.name = "top_k",
     .op = "TopK",
     .strided_inputs = IG_INPUT(0),
     .fits = fits_top_k,
     .source = top_k_source,
     .prepare = prepare_top_k,
     .run = run_top_k},
    {0},
};
