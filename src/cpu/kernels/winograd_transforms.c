/* Winograd's transforms of filters, inputs and outputs.
 *
 * F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3), F(3, 4) and F(2, 5) do at 0, A, -A, B, -B
 * and infinity: pairs of opposite points share their arithmetic, and with A B = 1 and both near 1
 * the error is several times smaller than at the usual 1 and 2.
 *
 * With a stride, F(2, 2) interpolates at 0, infinity and 1, and F(4, 2) at 0, 1, -1, infinity and
 * C. The lone tap of the odd inputs uses all of those but the last. */
#include "cpu/kernels/winograd.h"

#define A (2.0 / 3.0)
#define B (3.0 / 2.0)
#define C 0.5

enum { MOST_OUTPUTS = 4, MOST_TAPS = 5, MOST_POINTS = 6, MOST_INPUTS = 9 };
enum { FILTER_BAND = 8 }; /* channels whose filters are transposed together */

IG_INLINE ig_vec add_scaled(ig_vec sum, double factor, ig_vec v) {
    return ig_fma(ig_splat((float)factor), v, sum);
}

/* The filter at a point and its opposite, times `scale`. */
IG_INLINE void evaluate_pair(ig_vec *out, const ig_vec *g, const int taps, double point,
                             double scale) {
    ig_vec sums[2] = {0};
    IG_EACH (i, taps) {
        sums[i % 2] = add_scaled(sums[i % 2], scale, g[i]);
        scale *= point;
    }
    out[0] = sums[0] + sums[1];
    out[1] = sums[0] - sums[1];
}

IG_INLINE void evaluate_at_six_points(ig_vec *out, const ig_vec *g, const int taps) {
    out[0] = g[0];
    evaluate_pair(out + 1, g, taps, A, 1 / (2 * A * A * (A * A - B * B)));
    evaluate_pair(out + 3, g, taps, B, 1 / (2 * B * B * (B * B - A * A)));
    out[5] = g[taps - 1];
}

IG_INLINE void transform_filter(const ig_scheme scheme, ig_vec *out, const ig_vec *g) {
    switch (scheme) {
    case IG_F2:
        out[0] = g[0];
        evaluate_pair(out + 1, g, 3, 1, 0.5);
        out[3] = g[2];
        break;
    case IG_F4:
    case IG_F4_FLAT: evaluate_at_six_points(out, g, 3); break;
    case IG_F3_4X4: evaluate_at_six_points(out, g, 4); break;
    case IG_F2_5X5: evaluate_at_six_points(out, g, 5); break;
    case IG_F2_STRIDED:
        out[0] = g[0];
        out[1] = g[2];
        out[2] = g[0] + g[2];
        out[3] = out[4] = g[1];
        break;
    case IG_F4_STRIDED:
        out[0] = g[0] * (float)(1 / C);
        out[1] = (g[0] + g[2]) * (float)(1 / (2 * (1 - C)));
        out[2] = (g[2] - g[0]) * (float)(1 / (2 * (1 + C)));
        out[3] = g[2];
        out[4] = add_scaled(g[0], C, g[2]) * (float)(1 / (C * C * C - C));
        out[5] = out[8] = g[1];
        out[6] = out[7] = g[1] * 0.5F;
        break;
    }
}

IG_INLINE void transform_input_pair(ig_vec *out, const ig_vec *d, double point, double other) {
    ig_vec even = add_scaled(d[4], -other * other, d[2]);
    ig_vec odd = add_scaled(d[3], -other * other, d[1]);
    out[0] = add_scaled(even, point, odd);
    out[1] = add_scaled(even, -point, odd);
}

/* To the points 0, 1, -1 and infinity, from four inputs `step` apart. */
IG_INLINE void transform_four(ig_vec *out, const ig_vec *d, const int step) {
    out[0] = d[0] - d[2 * step];
    out[1] = d[2 * step] + d[step];
    out[2] = d[2 * step] - d[step];
    out[3] = d[3 * step] - d[step];
}

IG_INLINE void transform_input(const ig_scheme scheme, ig_vec *out, const ig_vec *d) {
    switch (scheme) {
    case IG_F2: transform_four(out, d, 1); break;
    case IG_F4:
    case IG_F4_FLAT:
    case IG_F3_4X4:
    case IG_F2_5X5:
        out[0] = add_scaled(d[0] + d[4], -(A * A + B * B), d[2]);
        transform_input_pair(out + 1, d, A, B);
        transform_input_pair(out + 3, d, B, A);
        out[5] = add_scaled(d[1] + d[5], -(A * A + B * B), d[3]);
        break;
    case IG_F2_STRIDED:
        out[0] = d[0] - d[2];
        out[1] = d[4] - d[2];
        out[2] = d[2];
        out[3] = d[1];
        out[4] = d[3];
        break;
    case IG_F4_STRIDED:
        out[4] = d[6] - d[2];
        out[0] = add_scaled(out[4], C, d[0] - d[4]);
        out[1] = add_scaled(d[6] + d[4], -C, d[4] + d[2]);
        out[2] = add_scaled(d[6] - d[4], -C, d[4] - d[2]);
        out[3] = add_scaled(d[8] - d[4], -C, out[4]);
        transform_four(out + 5, d + 1, 2);
        break;
    }
}

/* `at_infinity` counts only toward a tile's last output. */
IG_INLINE ig_vec weigh(double a, ig_vec at_a, double b, ig_vec at_b, const ig_vec *at_infinity) {
    return add_scaled(at_infinity ? add_scaled(*at_infinity, a, at_a) : at_a * (float)a, b, at_b);
}

IG_INLINE void transform_output(const ig_scheme scheme, ig_vec *out, const ig_vec *p) {
    ig_vec even = p[1] + p[2], odd = p[1] - p[2];
    switch (scheme) {
    case IG_F2:
        out[0] = p[0] + even;
        out[1] = p[3] + odd;
        break;
    case IG_F4:
    case IG_F4_FLAT:
    case IG_F3_4X4:
    case IG_F2_5X5: {
        const int last = ig_tiling_of(scheme).outputs - 1;
        ig_vec even_b = p[3] + p[4], odd_b = p[3] - p[4];
        out[0] = p[0] + even + even_b;
        out[1] = weigh(A, odd, B, odd_b, last == 1 ? &p[5] : NULL);
        out[2] = weigh(A * A, even, B * B, even_b, last == 2 ? &p[5] : NULL);
        out[3] = weigh(A * A * A, odd, B * B * B, odd_b, &p[5]);
        break;
    }
    case IG_F2_STRIDED:
        out[0] = p[0] + p[2];
        out[1] = even;
        break;
    case IG_F4_STRIDED:
        out[0] = p[0] + p[4] + even;
        out[1] = add_scaled(odd, C, p[4]);
        out[2] = add_scaled(even, C * C, p[4]);
        out[3] = add_scaled(odd + p[3], C * C * C, p[4]);
        break;
    }
}

/* `w` holds a vector for each tap. */
IG_INLINE void filter_vector(const ig_scheme scheme, float *to, int64_t plane_stride,
                             const ig_vec *w) {
    const int size = ig_tiling_of(scheme).inputs, kernel = ig_tiling_of(scheme).kernel;
    ig_vec rows[MOST_TAPS][MOST_INPUTS];
    for (int i = 0; i < kernel; i++) transform_filter(scheme, rows[i], w + kernel * i);
    for (int j = 0; j < size; j++) {
        ig_vec column[MOST_TAPS], out[MOST_INPUTS];
        IG_EACH (i, kernel) column[i] = rows[i][j];
        transform_filter(scheme, out, column);
        IG_EACH (i, size) ig_store(to + (i * size + j) * plane_stride, out[i]);
    }
}

/* Transforms `count` channels of a panel that is `width` wide, from [filter][channel][tap]. */
static void filter_band(ig_scheme scheme, float *to, int64_t plane_stride, const float *w,
                        int64_t filter_stride, int64_t count, int64_t width) {
    int taps = ig_tiling_of(scheme).kernel * ig_tiling_of(scheme).kernel;
    ig_vec band[IG_PANEL_VECTORS + 1][FILTER_BAND * MOST_TAPS * MOST_TAPS];
    int64_t vectors = ig_ceil_div(width, IG_LANES);
    for (int64_t j = 0; j < vectors; j++)
        ig_pack_transposed((float *)band[j], w + j * IG_LANES * filter_stride, filter_stride,
                           count * taps, ig_min(IG_LANES, width - j * IG_LANES));
    for (int64_t c = 0; c < count; c++) {
        for (int64_t j = 0; j < vectors; j++, to += IG_LANES) {
#define CASE(constant)                                                                             \
    case constant: filter_vector(constant, to, plane_stride, band[j] + c * taps); break;
            switch (scheme) { IG_SCHEMES(CASE) }
#undef CASE
        }
    }
}

void ig_winograd_filters(ig_scheme scheme, float *packed, const float *w, int64_t channels,
                         int64_t filters) {
    int64_t taps = ig_tiling_of(scheme).kernel * ig_tiling_of(scheme).kernel;
    for (int64_t panel = 0; panel < ig_panel_count(filters); panel++) {
        int64_t first = panel * IG_PANEL, width = ig_panel_start(filters, panel + 1) - first;
        for (int64_t c = 0; c < channels; c += FILTER_BAND)
            filter_band(scheme, packed + first * channels + ig_packed_floats(c, width),
                        ig_winograd_plane_floats(channels, filters),
                        w + (first * channels + c) * taps, channels * taps,
                        ig_min(FILTER_BAND, channels - c), width);
    }
}

/* Each tap of a transformed impulse rides in a lane of its own. */
void ig_winograd_mixes(ig_winograd_mix mixes[6]) {
    ig_vec impulses[MOST_TAPS] = {{1}, {0, 1}, {0, 0, 1}}, rows[MOST_INPUTS];
    transform_filter(IG_F4, rows, impulses);
    for (int i = 0; i < MOST_POINTS; i++)
        mixes[i] = (ig_winograd_mix){{rows[i][0], rows[i][1], rows[i][2]}};
}

IG_INLINE void filter_row(const ig_scheme scheme, const ig_winograd_mix mix, ig_vec *planes,
                          const ig_vec *g, int64_t vectors) {
    const int size = ig_tiling_of(scheme).inputs, height = ig_tiling_down(scheme).kernel;
    for (int64_t v = 0; v < vectors; v++, g += 3 * height) {
        ig_vec row[MOST_TAPS], out[MOST_INPUTS];
        IG_EACH (j, 3) {
            row[j] = height == 1 ? g[j] : g[j] * mix.of_row[0];
            IG_EACH (i, height - 1)
                row[j] = ig_fma(ig_splat(mix.of_row[i + 1]), g[3 * (i + 1) + j], row[j]);
        }
        transform_filter(scheme, out, row);
        IG_EACH (j, size) planes[j * vectors + v] = out[j];
    }
}

void ig_winograd_filter_row(ig_scheme scheme, const ig_winograd_mix *mix, ig_vec *planes,
                            const ig_vec *filters, int64_t vectors) {
    if (scheme == IG_F4_FLAT)
        filter_row(IG_F4_FLAT, *mix, planes, filters, vectors);
    else
        filter_row(IG_F4, *mix, planes, filters, vectors);
}

/* One vector of channels of one tile. `corner` is an offset from the image's data. */
IG_INLINE void input_vector(const ig_scheme scheme, float *to, int64_t plane_stride,
                            const ig_winograd_image *image, int64_t corner,
                            const ig_winograd_tile *tile) {
    const int size = ig_tiling_of(scheme).inputs, height = ig_tiling_down(scheme).inputs;
    ig_vec half[MOST_INPUTS][MOST_INPUTS];
    for (int j = 0; j < size; j++, corner += image->step_across) {
        ig_vec column[MOST_INPUTS];
        unsigned inside = tile->columns_inside >> j & 1 ? tile->rows_inside : 0;
        if (inside == (1U << height) - 1) {
            IG_EACH (i, height) column[i] = ig_load(image->data + corner + i * image->step_down);
        } else {
            IG_EACH (i, height)
                column[i] = inside >> i & 1 ? ig_load(image->data + (corner + i * image->step_down))
                                            : ig_zero();
        }
        if (height == 1)
            half[j][0] = column[0];
        else
            transform_input(scheme, half[j], column);
    }
    for (int i = 0; i < height; i++, to += size * plane_stride) {
        ig_vec row[MOST_INPUTS], out[MOST_INPUTS];
        IG_EACH (j, size) row[j] = half[j][i];
        transform_input(scheme, out, row);
        IG_EACH (j, size) ig_store(to + j * plane_stride, out[j]);
    }
}

/* Here and below, a ragged last vector moves back to overlap the one before. */
IG_INLINE void inputs(const ig_scheme scheme, const ig_winograd_planes planes,
                      const ig_winograd_image image) {
    for (int64_t t = 0; t < planes.tile_count; t++) {
        const ig_winograd_tile tile = planes.tiles[t];
        for (int64_t next = 0; next < planes.channels; next += IG_LANES) {
            int64_t c = ig_min(next, planes.channels - IG_LANES);
            input_vector(scheme, planes.data + t * planes.tile_stride + c, planes.plane_stride,
                         &image, tile.input * image.pixel_stride + c, &tile);
        }
    }
}

void ig_winograd_inputs(ig_scheme scheme, const ig_winograd_planes *to,
                        const ig_winograd_image *from) {
#define CASE(constant)                                                                             \
    case constant: inputs(constant, *to, *from); break;
    switch (scheme) { IG_SCHEMES(CASE) }
#undef CASE
}

IG_INLINE float *pixel_of(const ig_winograd_image *image, const ig_winograd_tile *tile, int i) {
    return image->data + tile->output * image->pixel_stride + i * image->step_down;
}

IG_INLINE void finish_row(const int m, const ig_winograd_output *o, ig_vec *row,
                          const ig_winograd_tile *tile, int i, int64_t channel, int width) {
    if (o->addend.data) {
        const float *addend = pixel_of(&o->addend, tile, i) + channel;
        IG_EACH (j, m)
            if (j < width) row[j] += ig_load(addend + j * o->addend.step_across);
    }
    if (o->clamp) {
        IG_EACH (j, m) row[j] = ig_clamp(row[j], ig_splat(o->low), ig_splat(o->high));
    }
    float *to = pixel_of(&o->image, tile, i) + channel;
    IG_EACH (j, m)
        if (j < width) ig_store(to + j * o->image.step_across, row[j]);
}

IG_INLINE void output_vector(const ig_scheme scheme, const ig_winograd_output *o, const float *from,
                             int64_t plane_stride, const ig_winograd_tile *tile, int64_t channel) {
    const int points = ig_tiling_of(scheme).points, size = ig_tiling_of(scheme).outputs;
    const int height = ig_tiling_down(scheme).points;
    ig_vec half[MOST_POINTS][MOST_OUTPUTS];
    for (int j = 0; j < points; j++, from += plane_stride) {
        ig_vec column[MOST_POINTS];
        IG_EACH (i, height) column[i] = ig_load(from + i * points * plane_stride);
        if (height == 1)
            half[j][0] = column[0];
        else
            transform_output(scheme, half[j], column);
    }
    ig_vec bias = o->bias ? ig_load(o->bias + channel) : ig_zero();
    for (int i = 0; i < tile->height; i++) {
        ig_vec row[MOST_POINTS], out[MOST_OUTPUTS];
        IG_EACH (j, points) row[j] = half[j][i];
        transform_output(scheme, out, row);
        IG_EACH (j, size) out[j] += bias;
        if (tile->width == size)
            finish_row(size, o, out, tile, i, channel, size);
        else
            finish_row(size, o, out, tile, i, channel, tile->width);
    }
}

IG_INLINE void outputs(const ig_scheme scheme, const ig_winograd_output o,
                       const ig_winograd_planes planes) {
    for (int64_t t = 0; t < planes.tile_count; t++) {
        const ig_winograd_tile tile = planes.tiles[t];
        for (int64_t next = 0; next < planes.channels; next += IG_LANES) {
            int64_t c = ig_min(next, planes.channels - IG_LANES);
            output_vector(scheme, &o, planes.data + t * planes.tile_stride + c, planes.plane_stride,
                          &tile, c);
        }
    }
}

void ig_winograd_outputs(ig_scheme scheme, const ig_winograd_output *to,
                         const ig_winograd_planes *from) {
#define CASE(constant)                                                                             \
    case constant: outputs(constant, *to, *from); break;
    switch (scheme) { IG_SCHEMES(CASE) }
#undef CASE
}
