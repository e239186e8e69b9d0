/* A shallow product into a ring of lines, and the depthwise window that slides along them. */
#include "cpu/kernels/pair_tiles.h"

#include "cpu/kernels/tile.h"

enum { VECTORS = IG_SLICE_VECTORS };

IG_INLINE void clamp_sums(const ig_ending *e, ig_vec *sum, const int count) {
    if (e->has_low) {
        ig_vec low = ig_splat(e->low);
        IG_EACH (i, count) sum[i] = ig_vmax(low, sum[i]);
    }
    if (e->has_high) {
        ig_vec high = ig_splat(e->high);
        IG_EACH (i, count) sum[i] = ig_vmin(high, sum[i]);
    }
}

IG_INLINE void expand_tile(const ig_expansion *e, int64_t pixel, const int height) {
    if (e->fetch->quota) ig_fetch_some(e->fetch);
    ig_slice_sums sum;
    IG_EACH (i, height)
        IG_EACH (j, VECTORS) sum[i][j] = e->stage.weights[j];
    const ig_vec *b = e->stage.weights + VECTORS;
    if (e->table) {
        for (int64_t s = 0; s < e->segments; s++, b += e->run * VECTORS)
            ig_add_slice_product(sum, ig_opaque(e->table + s * e->pixels + pixel), b, e->run,
                                 height, VECTORS);
    } else {
        const float *a[IG_TILE_ROWS];
        IG_EACH (i, height)
            a[i] = i ? a[i - 1] + e->input_stride : e->input + pixel * e->input_stride;
        ig_add_slice_product(sum, a, b, e->run, height, VECTORS);
    }
    clamp_sums(&e->stage, (ig_vec *)sum, height * VECTORS);
    float *ring = e->ring;
    const int64_t *places = e->places + pixel;
    IG_EACH (i, height) {
        float *to = ring + places[i];
        IG_EACH (j, VECTORS) ig_store(to + j * IG_LANES, sum[i][j]);
    }
}

#define DEFINE_EXPANDER(height)                                                                    \
    static void expand_##height(const ig_expansion *e, int64_t first, int64_t end) {               \
        for (; first < end; first += (height)) expand_tile(ig_opaque(e), first, height);           \
    }
#define LIST_EXPANDER(height) [height] = expand_##height,

IG_EACH_TILE_HEIGHT(DEFINE_EXPANDER)
static void (*const expanders[IG_TILE_ROWS + 1])(const ig_expansion *, int64_t,
                                                 int64_t) = {IG_EACH_TILE_HEIGHT(LIST_EXPANDER)};

void ig_expand_pixels(const ig_expansion *e) {
    ig_row_split split = ig_split_rows(e->pixels, IG_TILE_ROWS);
    expanders[split.height](e, 0, split.tall_rows);
    if (split.tall_rows < e->pixels) expanders[split.height - 1](e, split.tall_rows, e->pixels);
}

IG_INLINE void slide_vector(const ig_pair_line *w, int64_t pixel, int vector, const int kernel,
                            const int stride, const int pixels) {
    ig_vec sum[IG_SLID_PIXELS];
    IG_EACH (i, pixels) sum[i] = w->stage.weights[vector];
    const ig_vec *taps = w->stage.weights + (1 + w->first_row * kernel) * VECTORS + vector;
    for (int64_t row = 0; row < w->rows; row++, taps += kernel * VECTORS) {
        const float *line =
            ig_opaque(w->lines[row] + pixel * stride * IG_SLICE + vector * IG_LANES);
        ig_vec weights[IG_WIDEST_SLIDE];
        IG_EACH (k, kernel) weights[k] = taps[k * VECTORS];
        IG_EACH (x, (pixels - 1) * stride + kernel)
            ig_spread_input(sum, ig_load(line + x * IG_SLICE), x, weights, kernel, stride, pixels);
    }
    clamp_sums(&w->stage, sum, pixels);
    int64_t count = w->pixels - pixel, lanes = w->channels - vector * IG_LANES;
    int64_t out_stride = w->out_stride;
    float *out = w->out + pixel * out_stride + vector * IG_LANES;
    if (count >= pixels && lanes >= IG_LANES) {
        IG_EACH (i, pixels) ig_store(out + i * out_stride, sum[i]);
        return;
    }
    IG_EACH (i, pixels)
        if (i < count) ig_store_upto(out + i * out_stride, sum[i], lanes);
}

/* The pieces of the output's next line lie too far apart for the hardware. */
IG_INLINE void prefetch_next_line(const ig_pair_line *w, int64_t pixel, const int pixels) {
    uintptr_t step = (uintptr_t)w->out_stride * sizeof(float);
    uintptr_t ahead = (uintptr_t)w->out + (uintptr_t)(w->pixels + pixel) * step;
    IG_EACH (i, pixels) __builtin_prefetch((const void *)(ahead + i * step), 0, 2);
}

IG_INLINE void slide(const ig_pair_line *w, const int kernel, const int stride, const int pixels) {
    for (int64_t pixel = 0; pixel < w->pixels; pixel += pixels) {
        if (w->prefetches) prefetch_next_line(w, pixel, pixels);
        for (int vector = 0; vector * IG_LANES < w->channels; vector++)
            slide_vector(w, pixel, vector, kernel, stride, pixels);
    }
}

#define DEFINE_SLIDER(kernel, stride, pixels)                                                      \
    static void slide_##kernel##_##stride##_##pixels(const ig_pair_line *w) {                      \
        slide(w, kernel, stride, pixels);                                                          \
    }
#define LIST_SLIDER(kernel, stride, pixels)                                                        \
    {kernel, stride, pixels, slide_##kernel##_##stride##_##pixels},

IG_EACH_SLIDER(DEFINE_SLIDER)
static const ig_line_slider sliders[] = {IG_EACH_SLIDER(LIST_SLIDER)};

const ig_line_slider *ig_find_line_slider(int64_t kernel, int64_t stride, int64_t width) {
    const ig_line_slider *s = sliders;
    while (s->kernel != kernel || s->stride != stride || s->pixels != ig_slid_pixels(width)) s++;
    return s;
}
