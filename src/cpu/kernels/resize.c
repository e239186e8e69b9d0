/* Resize in any layout, a line of pixels at a time: the input lines that the outer axes select are
 * blended into one, which is then sampled along its length.
 *
 * A pixel is a row of the last axis if that axis keeps its size, else a single element. */
#include "ops/nn/resize.h"

#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "cpu/vec.h"

enum {
    LINE_FLOATS = IG_ALIGNMENT / sizeof(float),
    /* An output this large will have left the caches before it is read. Writing past them saves
     * fetching each line only to overwrite it. */
    UNCACHED_FLOATS = 4 << 20
};

typedef struct tap {
    int64_t index;
    float weight;
} tap;

/* Each output position has `count` taps. */
typedef struct axis_taps {
    int64_t count;
    const tap *taps;
} axis_taps;

typedef struct resize {
    int along; /* the axis that lines run along */
    axis_taps axis[IG_MAX_RANK];
    int64_t in_strides[IG_MAX_RANK], out_strides[IG_MAX_RANK];
    int64_t channels;
    int64_t sources;     /* input lines for each output line */
    int64_t line_floats; /* of each worker's scratch */
    bool uncached;
} resize;

static bool fits_resize(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    /* Antialiasing widens the filters, whose products over the outer axes would be too many. */
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32)) && !ig_attr_int(node, "antialias") &&
           !ig_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize");
}

/* A weight of zero would let a neighbouring infinity spoil the sum, so such a tap takes over half
 * of the heaviest one instead. */
static void avoid_zero_weights(tap *taps, int64_t count) {
    tap *heaviest = taps;
    for (int64_t t = 1; t < count; t++)
        if (taps[t].weight > heaviest->weight) heaviest = &taps[t];
    for (int64_t t = 0; t < count; t++) {
        if (taps[t].weight != 0) continue;
        heaviest->weight /= 2;
        taps[t] = *heaviest;
    }
}

static axis_taps convert_taps(ig_arena *arena, const ig_resize_taps *from, int64_t size) {
    tap *taps = IG_NEW(arena, tap, size * from->count);
    for (int64_t i = 0; i < size * from->count; i++)
        taps[i] = (tap){from->index[i], (float)from->weight[i]};
    for (int64_t o = 0; o < size; o++) avoid_zero_weights(taps + o * from->count, from->count);
    return (axis_taps){from->count, taps};
}

static void prepare_resize(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    const ig_tensor *y = launch->out[0];
    resize *r = launch->state = IG_NEW(arena, resize, 1);
    int last = x->rank - 1;
    r->along = last;
    for (int axis = last; axis >= 0; axis--) {
        ig_resize_taps taps = ig_resize_taps_of(arena, launch->node, launch->in, y, axis);
        if (axis == last && axis > 0 && taps.identity) r->along--;
        if (axis <= r->along) r->axis[axis] = convert_taps(arena, &taps, y->dim[axis]);
    }
    ig_view_strides(x, x->rank, r->in_strides);
    ig_view_strides(y, y->rank, r->out_strides);
    r->channels = ig_count_from(x, r->along + 1);
    r->uncached = ig_count(y) >= UNCACHED_FLOATS && r->channels % LINE_FLOATS == 0 &&
                  ig_row_stride(y) % LINE_FLOATS == 0;
    r->sources = 1;
    for (int axis = 0; axis < r->along; axis++) r->sources *= r->axis[axis].count;
    if (r->sources == 1) return;
    r->line_floats = ig_round_up(x->dim[r->along] * r->channels, LINE_FLOATS);
    launch->scratch_bytes = (size_t)(r->line_floats * launch->threads) * sizeof(float);
}

/* The offset and weight of one of the input lines for the output line at `position`. */
static tap source_line(const resize *r, const int64_t *position, int64_t source) {
    tap line = {0, 1};
    for (int axis = r->along - 1; axis >= 0; axis--) {
        int64_t count = r->axis[axis].count;
        tap t = r->axis[axis].taps[position[axis] * count + source % count];
        line = (tap){line.index + t.index * r->in_strides[axis], line.weight * t.weight};
        source /= count;
    }
    return line;
}

/* out = a * a_weight + b * b_weight, added to what is there if `adding`. */
IG_INLINE void blend(float *out, bool adding, const float *a, float a_weight, const float *b,
                     float b_weight, int64_t count) {
    for (int64_t i = 0; i < count; i += IG_LANES) {
        int64_t rest = count - i;
        ig_vec sum = ig_load_upto(a + i, rest) * a_weight;
        sum = ig_fma(ig_load_upto(b + i, rest), ig_splat(b_weight), sum);
        ig_store_upto(out + i, adding ? sum + ig_load_upto(out + i, rest) : sum, rest);
    }
}

/* Filters have one tap or an even number, so sources come in pairs. */
static void blend_lines(const resize *r, const ig_tensor *x, const int64_t *position, float *line) {
    int64_t stride = r->in_strides[r->along];
    int64_t pixels = stride == r->channels ? 1 : x->dim[r->along];
    int64_t length = x->dim[r->along] * r->channels / pixels;
    for (int64_t source = 0; source < r->sources; source += 2) {
        tap a = source_line(r, position, source);
        tap b = source_line(r, position, source + 1);
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            const float *in = (const float *)x->data + pixel * stride;
            blend(line + pixel * length, source > 0, in + a.index, a.weight, in + b.index, b.weight,
                  length);
        }
    }
}

/* A line of pixels, `stride` floats apart. */
typedef struct line {
    float *data;
    int64_t stride;
} line;

IG_INLINE void sample_elements(line out, line in, const tap *taps, const int64_t count,
                               int64_t width) {
    for (int64_t o = 0; o < width; o++, taps += count) {
        float sum = in.data[taps[0].index * in.stride] * taps[0].weight;
        for (int64_t t = 1; t < count; t++)
            sum += in.data[taps[t].index * in.stride] * taps[t].weight;
        out.data[o * out.stride] = sum;
    }
}

IG_INLINE void sample_pixels(line out, line in, const tap *taps, const int64_t count, int64_t width,
                             int64_t channels) {
    for (int64_t o = 0; o < width; o++, taps += count) {
        float *pixel = out.data + o * out.stride;
        if (count == 1) {
            const float *nearest = in.data + taps->index * in.stride;
            for (int64_t c = 0; c < channels; c += IG_LANES)
                ig_store_upto(pixel + c, ig_load_upto(nearest + c, channels - c), channels - c);
        }
        for (int64_t t = 0; t + 1 < count; t += 2) {
            blend(pixel, t > 0, in.data + taps[t].index * in.stride, taps[t].weight,
                  in.data + taps[t + 1].index * in.stride, taps[t + 1].weight, channels);
        }
    }
}

/* Nearest or linear, for pixels of whole vectors. */
IG_INLINE void sample_vectors(line out, line in, const tap *taps, const int64_t count,
                              int64_t width, int64_t channels, const bool uncached) {
    for (int64_t o = 0; o < width; o++, taps += count) {
        float *pixel = out.data + o * out.stride;
        const float *a = in.data + taps[0].index * in.stride;
        const float *b = in.data + taps[count - 1].index * in.stride;
        ig_vec a_weight = ig_splat(taps[0].weight), b_weight = ig_splat(taps[count - 1].weight);
        for (int64_t c = 0; c < channels; c += IG_LANES) {
            ig_vec v = ig_load(a + c);
            if (count == 2) v = ig_fma(ig_load(b + c), b_weight, v * a_weight);
            if (uncached) {
                ig_store_uncached(pixel + c, v);
            } else {
                ig_store(pixel + c, v);
            }
        }
    }
}

IG_INLINE void sample_with(const resize *r, line out, line in, const int64_t count, int64_t width) {
    const tap *taps = r->axis[r->along].taps;
    if (r->channels == 1) {
        sample_elements(out, in, taps, count, width);
    } else if (count > 2 || r->channels % IG_LANES) {
        sample_pixels(out, in, taps, count, width, r->channels);
    } else if (r->uncached && (uintptr_t)out.data % IG_ALIGNMENT == 0) {
        sample_vectors(out, in, taps, count, width, r->channels, true);
    } else {
        sample_vectors(out, in, taps, count, width, r->channels, false);
    }
}

static void sample_line(const resize *r, line out, line in, int64_t width) {
    int64_t count = r->axis[r->along].count;
    switch (count) {
    case 1: sample_with(r, out, in, 1, width); break;
    case 2: sample_with(r, out, in, 2, width); break;
    default: sample_with(r, out, in, count, width);
    }
}

static void resize_lines(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const resize *r = launch->state;
    const ig_tensor *y = launch->out[0];
    int64_t position[IG_MAX_RANK] = {0};
    for (int64_t axis = r->along - 1, rest = first; rest; axis--) {
        position[axis] = rest % y->dim[axis];
        rest /= y->dim[axis];
    }
    for (int64_t i = first; i < end; i++) {
        line in = {launch->in[0]->data, r->in_strides[r->along]};
        if (r->sources == 1) {
            in.data += source_line(r, position, 0).index;
        } else {
            in = (line){(float *)launch->scratch + worker * r->line_floats, r->channels};
            blend_lines(r, launch->in[0], position, in.data);
        }
        float *out = (float *)y->data + ig_offset(r->along, position, r->out_strides);
        sample_line(r, (line){out, r->out_strides[r->along]}, in, y->dim[r->along]);
        ig_next_index(r->along, y->dim, position);
    }
    if (r->uncached) ig_finish_uncached();
}

static ig_status run_resize(const ig_launch *launch) {
    const resize *r = launch->state;
    const ig_tensor *y = launch->out[0];
    int64_t cost = y->dim[r->along] * ig_max(r->channels, IG_LANES) * r->axis[r->along].count;
    ig_parallel_ranges(launch->threads, ig_count_between(y, 0, r->along), cost + r->line_floats,
                       resize_lines, launch);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_resize_tactics)[] = {
    {.name = "resize",
     .op = "Resize",
     .strided_inputs = IG_INPUT(0),
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_resize,
     .prepare = prepare_resize,
     .run = run_resize},
    {0},
};
