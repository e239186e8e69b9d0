/* The register tiles of a ConvPair's two stages, for one slice of the channels. */
#ifndef IG_CPU_KERNELS_PAIR_TILES_H
#define IG_CPU_KERNELS_PAIR_TILES_H

#include "cpu/kernels/slice_tile.h"
#include "cpu/kernels/sliding.h"

/* What follows a stage's sums. */
typedef struct ig_ending {
    const ig_vec *weights;  /* the bias, and then [depth][IG_SLICE_VECTORS] */
    bool has_low, has_high; /* a Relu needs half of a clamp, which tells after so few terms */
    float low, high;
} ig_ending;

/* Pixels for the first stage to make. */
typedef struct ig_expansion {
    ig_ending stage;
    const float *input;
    const float *const *table; /* in place of the input, as in ig_product */
    int64_t input_stride, pixels, segments, run;
    float *ring;
    const int64_t *places; /* of the pixels in the ring */
    ig_fetch *fetch;
} ig_expansion;

/* One line of the output. */
typedef struct ig_pair_line {
    ig_ending stage;
    const float *lines[IG_WIDEST_SLIDE]; /* those under the kernel's rows from `first_row` on */
    int64_t first_row, rows;
    float *out;
    int64_t out_stride, pixels, channels;
    bool prefetches;
} ig_pair_line;

typedef struct ig_line_slider {
    int kernel, stride, pixels;
    void (*run)(const ig_pair_line *w);
} ig_line_slider;

#define ig_expand_pixels IG_ISA(ig_expand_pixels)
void ig_expand_pixels(const ig_expansion *e);
/* For a window that IG_EACH_SLIDER lists, and a line of `width` pixels. */
#define ig_find_line_slider IG_ISA(ig_find_line_slider)
const ig_line_slider *ig_find_line_slider(int64_t kernel, int64_t stride, int64_t width);

#endif
