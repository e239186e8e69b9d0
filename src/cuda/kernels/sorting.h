/* What the host knows of the lists that kernels sort. */
#ifndef IG_CUDA_KERNELS_SORTING_H
#define IG_CUDA_KERNELS_SORTING_H

enum {
    IG_SORT_TILE = 2048, /* the most items that a block sorts in shared memory */
    IG_RANKED_WORDS = 2  /* the size of an item, over that of its key */
};

#endif
