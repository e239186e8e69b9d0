/* Rotary position embedding, for the operators that apply it. */
#ifndef IG_OPS_NN_ROTARY_H
#define IG_OPS_NN_ROTARY_H

#include "ops/nn/attention_core.h"

typedef struct ig_rotation {
    const ig_tensor *cos, *sin; /* a row for each position */
    int64_t pairs;              /* how many are rotated in each head; no more than a row has */
    bool interleaved;           /* a pair is two neighbours, not one from each half */
    /* For each token of each batch item, its row; NULL takes the rows in order. */
    const int64_t *positions;
} ig_rotation;

/* Checks that caches of `rank` axes can rotate `rotated` features of heads of `size`. */
ig_status ig_check_rotation(const ig_fact *cos, const ig_fact *sin, int rank, ig_dim rotated,
                            ig_dim size);
/* The positions of all tokens of `x`. `ids` lists them for every batch item or for one, or, with
 * `from_first`, its first element is where each item starts. */
const int64_t *ig_token_positions(ig_arena *arena, const ig_tensor *ids, const ig_heads *x,
                                  bool from_first);
/* The same, into the caller's memory. */
void ig_list_positions(int64_t *positions, const ig_tensor *ids, int64_t batch, int64_t length,
                       bool from_first);
/* These two refuse a position that the caches lack. */
ig_status ig_check_position(const ig_tensor *cos, int64_t position);
ig_status ig_rotate(const ig_rotation *r, const ig_heads *from, ig_heads *to, ig_arena *scratch);

#endif
