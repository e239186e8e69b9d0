/* Finds the codes that each row of an 8-bit product multiplies: the patch under a convolution's
 * kernel, with the zero point for padding. A matrix is a convolution with one tap. */
#ifndef IG_CPU_KERNELS_INT8_GATHER_H
#define IG_CPU_KERNELS_INT8_GATHER_H

#include "cpu/kernels/int8/layer.h"
#include "cpu/kernels/int8/product.h"

typedef struct ig_gather {
    ig_geometry geometry;
    int64_t span; /* as in ig_qlayout */
    /* A patch that is wholly inside the input is this many equal runs, each at an offset. */
    int64_t runs, run_bytes;
    const int64_t *offsets;
    int64_t step; /* from one such patch to the next in its line */
    ig_workspace copies;
} ig_gather;

#define ig_prepare_gather IG_ISA(ig_prepare_gather)
ig_gather ig_prepare_gather(ig_launch *launch, ig_arena *arena, const ig_geometry *g,
                            const ig_qlayout *layout, int threads);

/* The next row to find. */
typedef struct ig_gather_cursor {
    int64_t group, row, image, position[IG_AXES];
} ig_gather_cursor;

#define ig_gather_from IG_ISA(ig_gather_from)
ig_gather_cursor ig_gather_from(const ig_gather *gather, int64_t group, int64_t row);

/* Fills in `rows->count` rows, which last until the worker's next call. */
#define ig_gather_rows IG_ISA(ig_gather_rows)
void ig_gather_rows(const ig_gather *gather, const ig_qrun *run, ig_gather_cursor *at,
                    ig_code_rows *rows, int worker);

#endif
