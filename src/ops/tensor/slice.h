/* What a Slice or a Pad comes to on concrete inputs that have passed its shape rule. `in` is padded
 * as for a call, and the data of in[0] is not read. */
#ifndef IG_OPS_TENSOR_SLICE_H
#define IG_OPS_TENSOR_SLICE_H

#include "base/tensor.h"

/* For every axis. The counts are the output's dimensions; where one is under 2, the step is 1. */
typedef struct ig_slice_ranges {
    int64_t start[IG_MAX_RANK], step[IG_MAX_RANK];
} ig_slice_ranges;

ig_slice_ranges ig_slice_of(const ig_tensor *const *in);

/* For every axis. A negative amount crops, and does so before any padding. */
typedef struct ig_pad_amounts {
    int64_t before[IG_MAX_RANK], after[IG_MAX_RANK];
} ig_pad_amounts;

ig_pad_amounts ig_pad_of(const ig_tensor *const *in);

#endif
