/* Winograd's transforms of filters, inputs and outputs.
 *
 * F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3) does at 0, A, -A, B, -B and infinity:
 * pairs of opposite points share their arithmetic, and with A B = 1 and both near 1 the error is
 * several times smaller than at the usual 1 and 2. */
#include "cpu/kernels/winograd.h"

#define A (2.0 / 3.0)
#define B (3.0 / 2.0)

enum { MOST_OUTPUTS = 4, MOST_INPUTS = MOST_OUTPUTS + 2 };

IG_INLINE ig_vec add_scaled(ig_vec sum, double factor, ig_vec v) {
    return ig_fma(ig_splat((float)factor), v, sum);
}

/* The filter at a point and its opposite, times `scale`. */
IG_INLINE void evaluate_pair(ig_vec *out, const ig_vec *g, double point, double scale) {
    ig_vec even = add_scaled(g[0] * (float)scale, point * point * scale, g[2]);
    out[0] = add_scaled(even, point * scale, g[1]);
    out[1] = add_scaled(even, -point * scale, g[1]);
}

IG_INLINE void transform_filter(const int m, ig_vec *out, const ig_vec *g) {
    out[0] = g[0];
    out[m + 1] = g[2];
    if (m == 2) {
        evaluate_pair(out + 1, g, 1, 0.5);
        return;
    }
    evaluate_pair(out + 1, g, A, 1 / (2 * A * A * (A * A - B * B)));
    evaluate_pair(out + 3, g, B, 1 / (2 * B * B * (B * B - A * A)));
}

IG_INLINE void transform_input_pair(ig_vec *out, const ig_vec *d, double point, double other) {
    ig_vec even = add_scaled(d[4], -other * other, d[2]);
    ig_vec odd = add_scaled(d[3], -other * other, d[1]);
    out[0] = add_scaled(even, point, odd);
    out[1] = add_scaled(even, -point, odd);
}

IG_INLINE void transform_input(const int m, ig_vec *out, const ig_vec *d) {
    if (m == 2) {
        out[0] = d[0] - d[2];
        out[1] = d[2] + d[1];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    out[0] = add_scaled(d[0] + d[4], -(A * A + B * B), d[2]);
    transform_input_pair(out + 1, d, A, B);
    transform_input_pair(out + 3, d, B, A);
    out[5] = add_scaled(d[1] + d[5], -(A * A + B * B), d[3]);
}

IG_INLINE void transform_output(const int m, ig_vec *out, const ig_vec *p) {
    ig_vec even_a = p[1] + p[2], odd_a = p[1] - p[2];
    if (m == 2) {
        out[0] = p[0] + even_a;
        out[1] = p[3] + odd_a;
        return;
    }
    ig_vec even_b = p[3] + p[4], odd_b = p[3] - p[4];
    out[0] = p[0] + even_a + even_b;
    out[1] = add_scaled(odd_a * (float)A, B, odd_b);
    out[2] = add_scaled(even_a * (float)(A * A), B * B, even_b);
    out[3] = add_scaled(add_scaled(p[5], A * A * A, odd_a), B * B * B, odd_b);
}

/* `w` holds 3 x 3 vectors. */
IG_INLINE void transform_filters(const int m, float *to, int64_t plane_stride, const ig_vec *w) {
    ig_vec rows[3][MOST_INPUTS];
    IG_EACH (i, 3) transform_filter(m, rows[i], w + 3 * i);
    IG_EACH (j, m + 2) {
        ig_vec column[MOST_INPUTS];
        transform_filter(m, column, (ig_vec[]){rows[0][j], rows[1][j], rows[2][j]});
        IG_EACH (i, m + 2) ig_store(to + (i * (m + 2) + j) * plane_stride, column[i]);
    }
}

void ig_winograd_filters(int m, float *packed, const float *w, int64_t channels, int64_t filters) {
    int64_t plane_stride = ig_packed_floats(channels, filters);
    for (int64_t filter = 0; filter < filters; filter += IG_LANES) {
        ig_packed_column column = ig_find_column(channels, filters, filter);
        ig_vec taps[9] = {0};
        for (int64_t c = 0; c < channels; c++) {
            for (int64_t lane = 0; lane < ig_min(IG_LANES, filters - filter); lane++)
                IG_EACH (t, 9) taps[t][lane] = w[((filter + lane) * channels + c) * 9 + t];
            float *to = packed + column.offset + c * column.stride;
            if (m == 2)
                transform_filters(2, to, plane_stride, taps);
            else
                transform_filters(4, to, plane_stride, taps);
        }
    }
}

/* One vector of channels of one tile. `corner` is an offset from the image's data. */
IG_INLINE void input_vector(const int m, const bool whole, float *to, int64_t plane_stride,
                            const ig_winograd_image *image, int64_t corner,
                            const ig_winograd_tile *tile) {
    ig_vec half[MOST_INPUTS][MOST_INPUTS];
    IG_EACH (i, m + 2) {
        ig_vec row[MOST_INPUTS];
        unsigned inside = tile->rows_inside >> i & 1 ? tile->columns_inside : 0;
        int64_t at = corner + i * image->step_down;
        IG_EACH (j, m + 2)
            row[j] = whole || inside >> j & 1 ? ig_load(image->data + (at + j * image->step_across))
                                              : ig_zero();
        transform_input(m, half[i], row);
    }
    IG_EACH (j, m + 2) {
        ig_vec column[MOST_INPUTS], out[MOST_INPUTS];
        IG_EACH (i, m + 2) column[i] = half[i][j];
        transform_input(m, out, column);
        IG_EACH (i, m + 2) ig_store(to + (i * (m + 2) + j) * plane_stride, out[i]);
    }
}

/* Here and below, a ragged last vector moves back to overlap the one before. */
IG_INLINE void inputs(const int m, const ig_winograd_planes planes, const ig_winograd_image image) {
    const unsigned all = (1U << (m + 2)) - 1;
    for (int64_t t = 0; t < planes.tile_count; t++) {
        const ig_winograd_tile tile = planes.tiles[t];
        for (int64_t next = 0; next < planes.channels; next += IG_LANES) {
            int64_t c = ig_min(next, planes.channels - IG_LANES);
            float *to = planes.data + t * planes.tile_stride + c;
            int64_t corner = tile.input * image.pixel_stride + c;
            if ((tile.rows_inside & tile.columns_inside) == all)
                input_vector(m, true, to, planes.plane_stride, &image, corner, &tile);
            else
                input_vector(m, false, to, planes.plane_stride, &image, corner, &tile);
        }
    }
}

void ig_winograd_inputs(int m, const ig_winograd_planes *to, const ig_winograd_image *from) {
    if (m == 2)
        inputs(2, *to, *from);
    else
        inputs(4, *to, *from);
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

IG_INLINE void output_vector(const int m, const ig_winograd_output *o, const float *from,
                             int64_t plane_stride, const ig_winograd_tile *tile, int64_t channel) {
    ig_vec half[MOST_INPUTS][MOST_OUTPUTS];
    IG_EACH (j, m + 2) {
        ig_vec column[MOST_INPUTS];
        IG_EACH (i, m + 2) column[i] = ig_load(from + (i * (m + 2) + j) * plane_stride);
        transform_output(m, half[j], column);
    }
    ig_vec bias = o->bias ? ig_load(o->bias + channel) : ig_zero();
    IG_EACH (i, m) {
        if (i >= tile->height) break;
        ig_vec row[MOST_INPUTS], out[MOST_OUTPUTS];
        IG_EACH (j, m + 2) row[j] = half[j][i];
        transform_output(m, out, row);
        IG_EACH (j, m) out[j] += bias;
        finish_row(m, o, out, tile, i, channel, tile->width);
    }
}

IG_INLINE void outputs(const int m, const ig_winograd_output o, const ig_winograd_planes planes) {
    for (int64_t t = 0; t < planes.tile_count; t++) {
        const ig_winograd_tile tile = planes.tiles[t];
        for (int64_t next = 0; next < planes.channels; next += IG_LANES) {
            int64_t c = ig_min(next, planes.channels - IG_LANES);
            output_vector(m, &o, planes.data + t * planes.tile_stride + c, planes.plane_stride,
                          &tile, c);
        }
    }
}

void ig_winograd_outputs(int m, const ig_winograd_output *to, const ig_winograd_planes *from) {
    if (m == 2)
        outputs(2, *to, *from);
    else
        outputs(4, *to, *from);
}
