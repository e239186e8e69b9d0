/* The arguments of the kernels of ScatterElements and ScatterND. */
#ifndef IG_CUDA_KERNELS_SCATTER_H
#define IG_CUDA_KERNELS_SCATTER_H

enum { IG_ADDRESS_UPDATES, IG_ORDER_UPDATES, IG_APPLY_UPDATES };
enum { IG_SCATTER_NONE, IG_SCATTER_ADD, IG_SCATTER_MUL, IG_SCATTER_MAX, IG_SCATTER_MIN };
enum { IG_SCATTER_THREADS = 256 };

/* An update is `run` elements, for one slot of as many in the output. Its slot is where `places`
 * puts its number, plus each of its `coordinates.rank` indices times that axis's stride. */
typedef struct ig_scatter_arguments {
    const void *indices, *updates;
    void *y;
    void *addresses;  /* a slot and a number for each update */
    uint32_t *owners; /* without a reduction: the last update of each slot that has any */
    ig_walk places, coordinates;
    int64_t run;
    uint32_t count;
    uint32_t sorted_run, distance; /* the step that the sort has come to */
    ig_fault fault;
} ig_scatter_arguments;

#endif
