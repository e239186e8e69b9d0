/* The transforms of Winograd's F(m x m, 3 x 3), for m of 2 and 4.
 *
 * A tile of m x m outputs comes from (m + 2) x (m + 2) inputs. Transformed, each of those
 * positions is a plane, in which the convolution is one matrix product over the channels. Vectors
 * run along the channels, of which there must be IG_LANES or more. */
#ifndef IG_CPU_KERNELS_WINOGRAD_H
#define IG_CPU_KERNELS_WINOGRAD_H

#include "cpu/kernels/gemm.h"

/* Where a tile lies. Pixels are numbered as the rows of their tensor. */
typedef struct ig_winograd_tile {
    int64_t input, output; /* the top left pixels; the input's may be in the padding */
    /* Bit i is set if row or column i of the inputs is inside the image. */
    unsigned rows_inside, columns_inside;
    int height, width; /* of the outputs that are inside theirs */
} ig_winograd_tile;

/* Some tiles, and their transforms: [plane][tile][channel]. */
typedef struct ig_winograd_planes {
    const ig_winograd_tile *tiles;
    int64_t tile_count, channels;
    float *data;
    int64_t plane_stride, tile_stride;
} ig_winograd_planes;

/* An image as tiles see it. All are counted in floats; the steps include any dilation. */
typedef struct ig_winograd_image {
    float *data;
    int64_t pixel_stride, step_down, step_across;
} ig_winograd_image;

/* output = clamp(result + bias + addend). The bias and the addend's data may be NULL. */
typedef struct ig_winograd_output {
    ig_winograd_image image, addend;
    const float *bias;
    bool clamp;
    float low, high;
} ig_winograd_output;

/* From [filters][channels][3][3] to a packed matrix of channels by filters for each plane. */
#define ig_winograd_filters IG_ISA(ig_winograd_filters)
void ig_winograd_filters(int m, float *packed, const float *w, int64_t channels, int64_t filters);

#define ig_winograd_inputs IG_ISA(ig_winograd_inputs)
void ig_winograd_inputs(int m, const ig_winograd_planes *to, const ig_winograd_image *from);

#define ig_winograd_outputs IG_ISA(ig_winograd_outputs)
void ig_winograd_outputs(int m, const ig_winograd_output *to, const ig_winograd_planes *from);

#endif
