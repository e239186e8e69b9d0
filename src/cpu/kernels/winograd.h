/* The transforms of Winograd's minimal filtering, for 3x3 kernels with a stride of 1 or 2, and for
 * 4x4 and 5x5 ones with a stride of 1.
 *
 * A tile of outputs comes from a square of inputs. Transformed, each position of that square is a
 * plane, in which the convolution is one matrix product over the channels. Vectors run along the
 * channels, of which there must be IG_LANES or more.
 *
 * With a stride of 2, the even inputs meet two taps and the odd inputs one. Both are transformed to
 * the same points, so their products add up in one plane: along an axis, transformed input i
 * belongs to point i % points. */
#ifndef IG_CPU_KERNELS_WINOGRAD_H
#define IG_CPU_KERNELS_WINOGRAD_H

#include "cpu/kernels/patches.h"

/* Named for the outputs along a side of a tile. */
typedef enum ig_scheme {
    IG_F2,
    IG_F4,
    IG_F2_STRIDED,
    IG_F4_STRIDED,
    IG_F3_4X4,
    IG_F2_5X5,
    IG_F4_FLAT /* a tile is one row, and only that is transformed */
} ig_scheme;

#define IG_SCHEMES(X)                                                                              \
    X(IG_F2) X(IG_F4) X(IG_F2_STRIDED) X(IG_F4_STRIDED) X(IG_F3_4X4) X(IG_F2_5X5) X(IG_F4_FLAT)

/* A tile's sizes along one axis. */
typedef struct ig_tiling {
    int outputs, kernel, stride, inputs, points;
    bool flat;
} ig_tiling;

IG_INLINE ig_tiling ig_tiling_of(ig_scheme scheme) {
    switch (scheme) {
    case IG_F2: return (ig_tiling){2, 3, 1, 4, 4, false};
    case IG_F4: return (ig_tiling){4, 3, 1, 6, 6, false};
    case IG_F2_STRIDED: return (ig_tiling){2, 3, 2, 5, 3, false};
    case IG_F4_STRIDED: return (ig_tiling){4, 3, 2, 9, 5, false};
    case IG_F3_4X4: return (ig_tiling){3, 4, 1, 6, 6, false};
    case IG_F2_5X5: return (ig_tiling){2, 5, 1, 6, 6, false};
    default: return (ig_tiling){4, 3, 1, 6, 6, true};
    }
}

IG_INLINE ig_tiling ig_tiling_down(ig_scheme scheme) {
    return ig_tiling_of(scheme).flat ? (ig_tiling){1, 1, 1, 1, 1, true} : ig_tiling_of(scheme);
}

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

/* Planes lie an odd number of cache lines apart, so that they fall into different sets. */
static inline int64_t ig_winograd_stride(int64_t floats) {
    const int64_t line = IG_CACHE_LINE / sizeof(float);
    return (ig_ceil_div(floats, line) | 1) * line;
}

static inline int64_t ig_winograd_plane_floats(int64_t channels, int64_t filters) {
    return ig_winograd_stride(ig_packed_floats(channels, filters));
}

/* From [filters][channels][taps] to a packed matrix of channels by filters for each input plane. */
#define ig_winograd_filters IG_ISA(ig_winograd_filters)
void ig_winograd_filters(ig_scheme scheme, float *packed, const float *w, int64_t channels,
                         int64_t filters);

/* For IG_F4: how much each row of a filter adds to one row of its planes. */
typedef struct ig_winograd_mix {
    float of_row[3];
} ig_winograd_mix;

#define ig_winograd_mixes IG_ISA(ig_winograd_mixes)
void ig_winograd_mixes(ig_winograd_mix mixes[6]);

/* One row of the planes of IG_F4 or IG_F4_FLAT, from [vectors][taps] to [plane][vectors]. */
#define ig_winograd_filter_row IG_ISA(ig_winograd_filter_row)
void ig_winograd_filter_row(ig_scheme scheme, const ig_winograd_mix *mix, ig_vec *planes,
                            const ig_vec *filters, int64_t vectors);

#define ig_winograd_inputs IG_ISA(ig_winograd_inputs)
void ig_winograd_inputs(ig_scheme scheme, const ig_winograd_planes *to,
                        const ig_winograd_image *from);

#define ig_winograd_outputs IG_ISA(ig_winograd_outputs)
void ig_winograd_outputs(ig_scheme scheme, const ig_winograd_output *to,
                         const ig_winograd_planes *from);

/* ---- Folding ----
 *
 * A network's first layer often has a stride of 2, a large kernel, and too few channels for a
 * vector. Taking each 2x2 square of its pixels as one, with four times the channels, makes it a
 * layer with no stride and a kernel of half the size. */

enum { IG_MOST_FOLDED_CHANNELS = 8 };

/* From [filters][channels][height][width] to [filters][2][2][channels][kernel][kernel], zeroed. */
#define ig_fold_filters IG_ISA(ig_fold_filters)
void ig_fold_filters(float *folded, const ig_tensor *w, int kernel);

/* ig_winograd_inputs, from a dense image that has not been folded. It writes up to a vector past
 * each tile's channels. */
#define ig_winograd_folded_inputs IG_ISA(ig_winograd_folded_inputs)
void ig_winograd_folded_inputs(ig_scheme scheme, const ig_winograd_planes *to, const ig_geometry *g,
                               const float *input);

#endif
