/* What Winograd's tactics share: cutting a layer's images into tiles, and moving those between its
 * tensors and the planes. A dilated layer is several plain ones, interleaved. */
#ifndef IG_CPU_KERNELS_WINOGRAD_LAYER_H
#define IG_CPU_KERNELS_WINOGRAD_LAYER_H

#include "cpu/kernels/conv_pool.h"
#include "cpu/kernels/winograd.h"

typedef struct ig_winograd_layer {
    ig_geometry geometry;
    ig_scheme scheme;
    ig_tiling down, across;
    int64_t tiles_down, tiles_across;
    int64_t tiles; /* of all the images, and all the slices of a volume */
    ig_epilogue epilogue;
    const ig_conv_pool *pool;
} ig_winograd_layer;

/* Whether the node's strides and dilations allow tiles with this stride along an axis. */
#define ig_suits_tiles IG_ISA(ig_suits_tiles)
bool ig_suits_tiles(const ig_node *node, int axis, int stride);

/* Leaves the epilogue and the pool to the caller. */
#define ig_tile_layer IG_ISA(ig_tile_layer)
ig_winograd_layer ig_tile_layer(ig_geometry geometry, ig_scheme scheme);

/* The rows of a block are tiles. They get the inputs of the piece of the kernel that begins at
 * `first_tap`, which has a position for each axis. */
#define ig_find_tiles IG_ISA(ig_find_tiles)
void ig_find_tiles(const ig_winograd_layer *w, const ig_block *block, const int64_t *first_tap,
                   ig_winograd_tile *tiles);

/* Transforms the launch's input, from `channel` on. */
#define ig_read_tiles IG_ISA(ig_read_tiles)
void ig_read_tiles(const ig_launch *launch, const ig_winograd_layer *w,
                   const ig_winograd_planes *inputs, int64_t channel);

/* Transforms products into the launch's output, from `column` on, and runs the epilogue. */
#define ig_write_tiles IG_ISA(ig_write_tiles)
void ig_write_tiles(const ig_launch *launch, const ig_winograd_layer *w,
                    const ig_winograd_planes *products, int64_t column);

/* Plans to prefetch the outputs of a task's block, and the inputs of the next task's. */
#define ig_fetch_tiles IG_ISA(ig_fetch_tiles)
void ig_fetch_tiles(const ig_launch *launch, const ig_winograd_layer *w, const ig_blocks *blocks,
                    int64_t task, const ig_block *block, ig_fetch *fetch);

#endif
