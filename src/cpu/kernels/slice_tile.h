/* The register tile of kernels that take a narrow slice of the filters through several steps while
 * it is in the L1 cache. Their products are so shallow that ig_gemm's set-up would show. */
#ifndef IG_CPU_KERNELS_SLICE_TILE_H
#define IG_CPU_KERNELS_SLICE_TILE_H

#include "cpu/kernels/gemm.h"

enum {
    IG_SLICE_VECTORS = IG_LANES > 8 ? 2 : IG_PANEL_VECTORS,
    IG_SLICE = IG_SLICE_VECTORS * IG_LANES /* filters */
};

typedef ig_vec ig_slice_sums[IG_TILE_ROWS][IG_SLICE_VECTORS];

#define IG_EACH_TILE_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)

/* Adds the product of `height` rows of A, and B, which is [depth][vectors]. */
IG_INLINE void ig_add_slice_product(ig_slice_sums sum, const float *const *a, const ig_vec *b,
                                    int64_t depth, const int height, const int vectors) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; k++, b += vectors) {
        ig_vec weights[IG_SLICE_VECTORS];
        IG_EACH (j, vectors) weights[j] = b[j];
        IG_EACH (i, height) {
            ig_vec factor = ig_splat(a[i][k]);
            IG_EACH (j, vectors) sum[i][j] = ig_accumulate(sum[i][j], factor, weights[j]);
        }
    }
}

#endif
