/* The arguments of the operators whose output lists what survives a test. A block counts the
 * survivors of each list, the counts become offsets, and once the host has made room for their
 * total, a block writes each list's. */
#ifndef IG_CUDA_KERNELS_SURVIVORS_H
#define IG_CUDA_KERNELS_SURVIVORS_H

enum { IG_COUNT_SURVIVORS, IG_PLACE_SURVIVORS, IG_WRITE_SURVIVORS };

typedef struct ig_survivors {
    int64_t lists;
    int64_t *offsets; /* one more than there are lists: the last is the total */
    int64_t *y;
} ig_survivors;

/* A list is a class of an image. */
typedef struct ig_suppression_arguments {
    ig_survivors survivors;
    const float *boxes, *scores;
    void *candidates; /* [list][box]; a list's survivors end up at its start */
    int64_t classes;
    uint32_t count, most_kept;
    float most_overlap, least_score;
    int32_t has_least_score, is_centered;
} ig_suppression_arguments;

/* A list is a run of the elements. */
typedef struct ig_non_zero_arguments {
    ig_survivors survivors;
    const void *x;
    int64_t count, list_length, dims[IG_WALK_AXES];
    int32_t rank;
} ig_non_zero_arguments;

#endif
