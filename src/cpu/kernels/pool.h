/* Pooling a part of a tensor at a time, for a layer that pools its own output. */
#ifndef IG_CPU_KERNELS_POOL_H
#define IG_CPU_KERNELS_POOL_H

#include "cpu/vec.h"
#include "ops/nn/window.h"

typedef struct ig_pool ig_pool;

/* Some pixels of one line of the output, and some of their channels. Lines are numbered through
 * all the images. */
typedef struct ig_pool_part {
    int64_t line, first, end, channel, channels;
} ig_pool_part;

#define ig_plan_pool IG_ISA(ig_plan_pool)
ig_pool *ig_plan_pool(ig_arena *arena, const ig_window *w, bool count_padding);

#define ig_max_pool_part IG_ISA(ig_max_pool_part)
void ig_max_pool_part(const ig_pool *p, const ig_tensor *x, const ig_tensor *y, ig_pool_part part);

#endif
