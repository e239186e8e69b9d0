/* Rotary position embedding, for the tactics that apply it. */
#ifndef IG_CPU_KERNELS_ROTARY_H
#define IG_CPU_KERNELS_ROTARY_H

#include "cpu/kernels/attend.h"

typedef struct ig_rotating {
    int64_t batch, heads, length, size;
    int64_t pairs;    /* how many are rotated in each head; the rest of it is copied */
    bool interleaved; /* a pair is two neighbours, not one from each half */
    const ig_tensor *cos, *sin;
    const int64_t *positions; /* for each token of each item, its row of those tables */
    ig_head_rows from, to;
} ig_rotating;

/* Refuses a position that the tables lack. */
#define ig_rotate_heads IG_ISA(ig_rotate_heads)
ig_status ig_rotate_heads(const ig_rotating *r, int threads);

#endif
