/* The layers of a SeparableConv ahead of its projection, which can make their result a strip at a
 * time. Each has a launch of its own, as if it were a layer of the graph. */
#ifndef IG_CPU_KERNELS_FRONT_H
#define IG_CPU_KERNELS_FRONT_H

#include "backend/backend.h"
#include "cpu/vec.h"

/* Pixels are counted through all the images. A band is the strips that one worker makes in a row,
 * without a gap. */
typedef struct ig_strip {
    int64_t first, end;
    int64_t band_first, band_end;
    float *data; /* where the first goes; the others follow at the output's row stride */
    int worker;
} ig_strip;

typedef struct ig_front {
    int64_t (*packed_floats)(const ig_tensor *const *in);
    void (*pack)(const ig_tensor *const *in, float *packed);
    /* For make_strip if `in_strips`, and else for run. Both give the same bits. */
    void (*prepare)(ig_launch *launch, ig_arena *arena, bool in_strips);
    ig_status (*run)(const ig_launch *launch);
    void (*make_strip)(const ig_launch *launch, const ig_strip *strip);
} ig_front;

/* A depthwise Conv, whose bias is not packed. */
#define ig_depthwise_front IG_ISA(ig_depthwise_front)
extern const ig_front ig_depthwise_front;
/* A ConvPair, whose strips are whole lines. */
#define ig_pair_front IG_ISA(ig_pair_front)
extern const ig_front ig_pair_front;

#endif
