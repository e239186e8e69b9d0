/* Copies between two strided views of the same shape: what all data movement comes down to. */
#ifndef IG_CPU_KERNELS_COPY_H
#define IG_CPU_KERNELS_COPY_H

#include "cpu/loops.h"
#include "cpu/vec.h"

/* Offsets and strides count elements. The source's strides may be zero or negative. */
typedef struct ig_view {
    const ig_tensor *tensor; /* its data is read when the copy runs */
    int64_t offset;
    int64_t stride[IG_MAX_RANK];
} ig_view;

typedef struct ig_copy {
    const ig_tensor *to, *from;
    int64_t to_offset, from_offset; /* in bytes, like the strides of the loops */
    ig_loops loops;
    ig_block_fn move; /* NULL if there is nothing to copy */
    int64_t block_cost;
} ig_copy;

/* All of a tensor, broadcast to `rank` axes. */
static inline ig_view ig_view_of(const ig_tensor *tensor, int rank) {
    ig_view view = {.tensor = tensor};
    ig_view_strides(tensor, rank, view.stride);
    return view;
}

/* For elements of whole bytes. `copy` starts as {0}. */
#define ig_plan_copy IG_ISA(ig_plan_copy)
void ig_plan_copy(ig_copy *copy, const ig_view *to, const ig_view *from, int rank,
                  const int64_t *dims);
/* Does nothing if both views start at one address: the memory plan has made them the same. */
#define ig_run_copy IG_ISA(ig_run_copy)
void ig_run_copy(const ig_copy *copy, int threads);

#endif
