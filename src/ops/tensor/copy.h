/* Moving elements between dense tensors of one type, packed and string types included. Positions
 * and strides count elements. Source and target may be one tensor, but never the same elements. */
#ifndef IG_OPS_TENSOR_COPY_H
#define IG_OPS_TENSOR_COPY_H

#include "base/tensor.h"

typedef struct ig_block_axis {
    int64_t count;
    int64_t to, from; /* strides, of either sign; a source stride of 0 repeats */
} ig_block_axis;

/* A box of elements and where it lies in both tensors. With no axes it is one element. */
typedef struct ig_block {
    int64_t to_start, from_start;
    int rank;
    ig_block_axis axes[2 * IG_MAX_RANK];
} ig_block;

/* Adds an innermost axis, joining it to the one before where the strides allow. */
void ig_block_add(ig_block *block, int64_t count, int64_t to_stride, int64_t from_stride);
void ig_copy_block(ig_tensor *to, const ig_tensor *from, const ig_block *block);
/* Fills all of `to`, in order, from a strided view of `from` that has these dimensions. */
void ig_copy_view(ig_tensor *to, const ig_tensor *from, int64_t start, int rank,
                  const int64_t *dims, const int64_t *strides);

/* Fills all of `to`, in order, with `from` transposed so that its axis order[i] is axis i. */
void ig_permute_into(ig_tensor *to, const ig_tensor *from, const int *order);

/* `part` is a range of `whole` along `axis`, from `start` on. One of length 1 may lack the axis. */
void ig_take_part(ig_tensor *part, const ig_tensor *whole, int axis, int64_t start);
void ig_put_part(ig_tensor *whole, int axis, int64_t start, const ig_tensor *part);

/* Writes `count` runs of `run` elements, end to end, that begin at from_start + offsets[i]. */
void ig_gather_runs(ig_tensor *to, int64_t to_start, const ig_tensor *from, int64_t from_start,
                    const int64_t *offsets, int64_t count, int64_t run);
/* Fills `to` with the listed positions of the middle axis of `from`, seen as [outer,size,inner]. */
void ig_gather_positions(ig_tensor *to, const ig_tensor *from, int64_t size, int64_t inner,
                         const int64_t *positions, int64_t count, ig_arena *scratch);

/* Sets every element of `to` to element `index` of `from`. */
void ig_fill(ig_tensor *to, const ig_tensor *from, int64_t index);

#endif
