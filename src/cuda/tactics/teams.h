/* What the tactics that work along lines share: see cuda/kernels/teams.h. */
#ifndef IG_CUDA_TACTICS_TEAMS_H
#define IG_CUDA_TACTICS_TEAMS_H

#include "cuda/kernel.h"

#include "cuda/kernels/teams.h"

/* The types that kernels compute on in float32. */
#define IG_SINGLE_FLOATS (IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_FLOAT16) | IG_ONLY(IG_BFLOAT16))

static inline ig_dtype ig_input_dtype(const ig_node *node, int input) {
    return node->in[input]->fact.type.dtype;
}

/* Whether the first input is a tensor of known rank, and of one of these types. */
bool ig_takes_tensor_of(const ig_node *node, ig_dtypes dtypes);

/* A source that has teams.cuh and three types: `element` stores one of `dtype`, `number` compares
 * them, and `amount` adds and multiplies them, wrapping if they are integers. */
ig_source ig_team_source(ig_arena *arena, ig_dtype dtype);
void ig_emit_sorting(ig_source *source);

/* Fails unless kernels can number this many of `what` in 31 bits. */
ig_status ig_expect_narrow(int64_t count, const char *what);

/* ---- Walks ---- */

static inline ig_walk ig_empty_walk(void) {
    return (ig_walk){.count = 1};
}

/* Adds an axis outside those that the walk has. */
void ig_extend_walk(ig_walk *walk, int64_t size, int64_t stride);
/* Over a set of axes, a bit each, of a tensor that may have a row stride. */
ig_walk ig_walk_of(const ig_tensor *t, uint32_t axes);

/* ---- Launches ---- */

typedef struct ig_team_job {
    int64_t lines, length;
    bool is_contiguous; /* along a line, rather than from line to line */
    int share;          /* how much of a line a thread takes when the card has enough to do */
} ig_team_job;

ig_team ig_choose_team(const ig_launch *launch, ig_team_job job);
/* With a team for each line. */
ig_grid ig_team_grid(ig_team team, int64_t lines);
/* With a block for each list of `length` items. */
ig_grid ig_list_grid(int64_t lists, int64_t length);
/* With a thread for each item. */
ig_grid ig_item_grid(int64_t items);

/* Whether a tensor, which may be absent, starts on a vector of `width` elements. */
bool ig_starts_on_vector(const ig_tensor *t, int width);
/* Whether all its rows do, and hold whole vectors. */
bool ig_has_vector_rows(const ig_tensor *t, int width);

static inline void *ig_data_of(const ig_tensor *t) {
    return t ? t->data : NULL;
}

#endif
