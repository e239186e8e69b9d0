/* Folds a convolution with a stride of 2 into one with none, for Winograd's transforms. */
#include <string.h>

#include "cpu/kernels/winograd.h"

enum { SIDE = 12 }; /* of a tile's inputs, before folding */

void ig_fold_filters(float *folded, const ig_tensor *w, int kernel) {
    const float *from = w->data;
    int64_t channels = w->dim[1];
    for (int64_t slice = 0; slice < w->dim[0] * channels; slice++) {
        for (int64_t y = 0; y < w->dim[2]; y++) {
            for (int64_t x = 0; x < w->dim[3]; x++) {
                int64_t corner = slice / channels * 4 + y % 2 * 2 + x % 2;
                int64_t channel = corner * channels + slice % channels;
                folded[(channel * kernel + y / 2) * kernel + x / 2] = *from++;
            }
        }
    }
}

/* Copies the square at `top` and `left` of an image, with zeros where it overhangs. */
static void copy_square(float *square, const ig_geometry *g, const float *image, int64_t top,
                        int64_t left) {
    int64_t height = g->axis[IG_HEIGHT_AXIS].input, width = g->axis[IG_WIDTH_AXIS].input;
    int64_t first = ig_max(left, 0), end = ig_min(left + SIDE, width);
    memset(square, 0, (size_t)(SIDE * SIDE * g->channels + IG_LANES) * sizeof(float));
    for (int64_t y = ig_max(top, 0); first < end && y < ig_min(top + SIDE, height); y++)
        memcpy(square + ((y - top) * SIDE + first - left) * g->channels,
               image + (y * width + first) * g->channels,
               (size_t)((end - first) * g->channels) * sizeof(float));
}

/* Two pixels side by side are contiguous, so each half of a folded pixel is read where it lies.
 * What the vectors take in beyond the upper half is overwritten by the lower. */
static void transform_square(ig_scheme scheme, ig_winograd_planes to, const float *square,
                             int64_t line_floats, int64_t channels) {
    const unsigned all = (1U << SIDE / 2) - 1;
    to.tiles = &(ig_winograd_tile){.rows_inside = all, .columns_inside = all};
    to.tile_count = 1;
    to.channels = ig_round_up(2 * channels, IG_LANES);
    for (int half = 0; half < 2; half++, to.data += 2 * channels) {
        ig_winograd_image image = {(float *)square + half * line_floats, 0, 2 * line_floats,
                                   2 * channels};
        ig_winograd_inputs(scheme, &to, &image);
    }
}

void ig_winograd_folded_inputs(ig_scheme scheme, const ig_winograd_planes *to, const ig_geometry *g,
                               const float *input) {
    const ig_slide *y = &g->axis[IG_HEIGHT_AXIS], *x = &g->axis[IG_WIDTH_AXIS];
    int64_t line_floats = x->input * g->channels;
    ig_winograd_planes one = *to;
    for (int64_t t = 0; t < to->tile_count; t++, one.data += to->tile_stride) {
        int64_t line = to->tiles[t].output / x->output;
        int64_t top = line % y->output * 2 - y->pad;
        int64_t left = to->tiles[t].output % x->output * 2 - x->pad;
        const float *image = input + line / y->output * y->input * line_floats;
        bool inside = top >= 0 && top + SIDE <= y->input && left >= 0 &&
                      left + SIDE + ig_ceil_div(IG_LANES, g->channels) <= x->input;
        if (inside) {
            transform_square(scheme, one, image + top * line_floats + left * g->channels,
                             line_floats, g->channels);
        } else {
            float square[SIDE * SIDE * IG_MOST_FOLDED_CHANNELS + IG_LANES];
            copy_square(square, g, image, top, left);
            transform_square(scheme, one, square, SIDE * g->channels, g->channels);
        }
    }
}
