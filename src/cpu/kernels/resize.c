/* Resize in any layout, a line of pixels at a time: the input lines that the outer axes select are
 * blended into one, which is then sampled along its length. An epilogue follows each piece.
 *
 * A pixel is a row of the last axis if that axis keeps its size, else a single element. */
#include "ops/nn/resize.h"

#include <string.h>

#include "backend/scratch.h"
#include "cpu/kernels/evaluate.h"
#include "cpu/kernels/fits.h"
#include "cpu/kernels/gemm.h"
#include "cpu/loops.h"
#include "ops/fused/fused.h"

enum {
    LINE_FLOATS = IG_ALIGNMENT / sizeof(float),
    /* An output this large will have left the caches before it is read. Writing past them saves
     * fetching each line only to overwrite it. */
    UNCACHED_FLOATS = 4 << 20,
    LONGEST_BAND = 8192, /* in the input; a longer one would not fit in the L2 cache */
    PIECE_FLOATS = 4096  /* stay in the L1 cache until the epilogue */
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

/* Operand 0 is the output. */
typedef struct epilogue {
    ig_program program;
    int count;
    const ig_tensor *operands[IG_MAX_OPERANDS];
    int64_t strides[IG_MAX_OPERANDS][IG_MAX_RANK];
    bool flat; /* in every operand, the channels of each pixel run on into the next one's */
} epilogue;

typedef struct resize {
    int along; /* the axis that lines run along */
    axis_taps axis[IG_MAX_RANK];
    int64_t in_strides[IG_MAX_RANK], out_strides[IG_MAX_RANK];
    int64_t channels;
    int64_t sources; /* input lines for each output line */
    int64_t piece;   /* the pixels of a line that are sampled at once */
    int64_t line_floats;
    ig_workspace lines;
    bool uncached, in_bands;
    const epilogue *epilogue; /* or NULL */
} resize;

static bool fits_resize(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32)) &&
           !ig_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize");
}

/* A weight of zero would let a neighbouring infinity spoil the sum, so such a tap takes a share
 * of the heaviest one instead. */
static void avoid_zero_weights(tap *taps, int64_t count) {
    tap *heaviest = taps;
    int64_t shares = 1;
    for (int64_t t = 0; t < count; t++) {
        if (taps[t].weight > heaviest->weight) heaviest = &taps[t];
        shares += taps[t].weight == 0;
    }
    if (shares == 1) return;
    /* Dividing by a power of two rounds nothing. */
    tap share = {heaviest->index, ldexpf(heaviest->weight, -1 - ilogbf((float)(shares - 1)))};
    heaviest->weight -= share.weight * (float)(shares - 1);
    for (int64_t t = 0; t < count; t++)
        if (taps[t].weight == 0) taps[t] = share;
}

static axis_taps convert_taps(ig_arena *arena, const ig_resize_taps *from, int64_t size) {
    tap *taps = IG_NEW(arena, tap, size * from->count);
    for (int64_t i = 0; i < size * from->count; i++)
        taps[i] = (tap){from->index[i], (float)from->weight[i]};
    for (int64_t o = 0; o < size; o++) avoid_zero_weights(taps + o * from->count, from->count);
    return (axis_taps){from->count, taps};
}

static const epilogue *prepare_epilogue(const ig_launch *launch, const resize *r, ig_arena *arena) {
    if (!ig_find_attr(launch->node, "program")) return NULL;
    epilogue *e = IG_NEW(arena, epilogue, 1);
    ig_get_program(launch->node, &e->program);
    e->operands[e->count++] = launch->out[0];
    for (int i = IG_FIRST_RESIZE_EXTRA; i < launch->in_count; i++)
        e->operands[e->count++] = launch->in[i];
    int rank = launch->out[0]->rank;
    e->flat = true;
    for (int k = 0; k < e->count; k++) {
        int64_t *strides = e->strides[k];
        ig_view_strides(e->operands[k], rank, strides);
        e->flat &= r->channels == 1 || strides[r->along] == strides[rank - 1] * r->channels;
    }
    return e->program.count ? e : NULL;
}

/* Transposing the input pays if most of it is read, and most lanes are filled. */
static bool suits_bands(const resize *r, const ig_tensor *x, const ig_tensor *y) {
    int64_t length = x->dim[r->along], width = y->dim[r->along];
    return r->channels == 1 && length <= LONGEST_BAND && width >= IG_LANES &&
           width * r->axis[r->along].count >= length &&
           ig_count_between(y, 0, r->along) >= IG_LANES;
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
    r->epilogue = prepare_epilogue(launch, r, arena);
    r->uncached = !r->epilogue && ig_count(y) >= UNCACHED_FLOATS &&
                  r->channels % LINE_FLOATS == 0 && ig_row_stride(y) % LINE_FLOATS == 0;
    r->sources = 1;
    for (int axis = 0; axis < r->along; axis++) r->sources *= r->axis[axis].count;
    r->piece = r->epilogue ? ig_round_up(ig_ceil_div(PIECE_FLOATS, r->channels), IG_LANES)
                           : y->dim[r->along];
    r->in_bands = suits_bands(r, x, y);
    if (r->sources == 1 && !r->in_bands) return;
    r->line_floats = ig_round_up(x->dim[r->along] * r->channels, LINE_FLOATS);
    int64_t floats = r->line_floats * (r->in_bands ? 2 * IG_LANES : 1);
    r->lines = ig_reserve_workspace(launch, launch->threads, floats * (int64_t)sizeof(float));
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

/* The weighted sum of some channels, of which `rest` remain. */
IG_INLINE ig_vec weigh_taps(line in, const tap *taps, const int64_t count, int64_t rest) {
    ig_vec sum = ig_load_upto(in.data + taps[0].index * in.stride, rest);
    if (count > 1) sum *= taps[0].weight;
    for (int64_t t = 1; t < count; t++)
        sum = ig_fma(ig_load_upto(in.data + taps[t].index * in.stride, rest),
                     ig_splat(taps[t].weight), sum);
    return sum;
}

IG_INLINE void sample_pixels(line out, line in, const tap *taps, const int64_t count, int64_t width,
                             int64_t channels) {
    for (int64_t o = 0; o < width; o++, taps += count) {
        float *pixel = out.data + o * out.stride;
        int64_t c = 0;
        for (; c + IG_LANES <= channels; c += IG_LANES)
            ig_store(pixel + c, weigh_taps((line){in.data + c, in.stride}, taps, count, IG_LANES));
        if (c == channels) continue;
        ig_vec last = weigh_taps((line){in.data + c, in.stride}, taps, count, channels - c);
        ig_store_first(pixel + c, last, (int)(channels - c));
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

IG_INLINE void sample_with(const resize *r, line out, line in, const int64_t count, int64_t first,
                           int64_t width) {
    const tap *taps = r->axis[r->along].taps + first * count;
    out.data += first * out.stride;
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

/* Gives `width` pixels of the output line, from `first` on. */
static void sample_line(const resize *r, line out, line in, int64_t first, int64_t width) {
    int64_t count = r->axis[r->along].count;
    switch (count) {
    case 1: sample_with(r, out, in, 1, first, width); break;
    case 2: sample_with(r, out, in, 2, first, width); break;
    case 4: sample_with(r, out, in, 4, first, width); break;
    default: sample_with(r, out, in, count, first, width);
    }
}

static void run_epilogue(const resize *r, const int64_t *position, int64_t first, int64_t width) {
    const epilogue *e = r->epilogue;
    int inner = r->along + (r->channels > 1);
    ig_operand operands[IG_MAX_OPERANDS];
    for (int k = 0; k < e->count; k++) {
        const int64_t *strides = e->strides[k];
        float *data = (float *)e->operands[k]->data + ig_offset(r->along, position, strides);
        operands[k] = (ig_operand){data + first * strides[r->along], strides[r->along],
                                   strides[inner], IG_FLOAT32};
    }
    ig_evaluate(&e->program, operands, &operands[0], e->flat ? 1 : width,
                e->flat ? width * r->channels : r->channels);
}

/* ---- Lines ---- */

static void find_position(const resize *r, const ig_tensor *y, int64_t number, int64_t *position) {
    for (int axis = r->along - 1; axis >= 0; axis--) {
        position[axis] = number % y->dim[axis];
        number /= y->dim[axis];
    }
}

/* It lies in `room` if it has to be blended. */
static line input_line(const resize *r, const ig_tensor *x, const int64_t *position, float *room) {
    if (r->sources == 1)
        return (line){(float *)x->data + source_line(r, position, 0).index,
                      r->in_strides[r->along]};
    blend_lines(r, x, position, room);
    return (line){room, r->channels};
}

static line output_line(const resize *r, const ig_tensor *y, const int64_t *position) {
    return (line){(float *)y->data + ig_offset(r->along, position, r->out_strides),
                  r->out_strides[r->along]};
}

static float *scratch_of(const ig_launch *launch, int worker) {
    const resize *r = launch->state;
    return r->line_floats ? ig_workspace_of(launch, r->lines, worker) : NULL;
}

static void resize_lines(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const resize *r = launch->state;
    const ig_tensor *y = launch->out[0];
    int64_t position[IG_MAX_RANK] = {0}, width = y->dim[r->along];
    find_position(r, y, first, position);
    for (int64_t i = first; i < end; i++) {
        line in = input_line(r, launch->in[0], position, scratch_of(launch, worker));
        line out = output_line(r, y, position);
        for (int64_t done = 0; done < width; done += r->piece) {
            sample_line(r, out, in, done, ig_min(r->piece, width - done));
            if (r->epilogue) run_epilogue(r, position, done, ig_min(r->piece, width - done));
        }
        ig_next_index(r->along, y->dim, position);
    }
    if (r->uncached) ig_finish_uncached();
}

/* ---- Bands: lines of single elements, each in a lane of its own ---- */

static void copy_elements(float *to, line from, int64_t count) {
    if (from.stride == 1)
        memcpy(to, from.data, (size_t)count * sizeof(float));
    else
        for (int64_t i = 0; i < count; i++) to[i] = from.data[i * from.stride];
}

IG_INLINE void store_square(const line *out, int64_t lines, int64_t first, ig_vec *square,
                            int64_t count) {
    if (out->stride != 1) {
        for (int64_t i = 0; i < lines; i++)
            for (int64_t o = 0; o < count; o++)
                out[i].data[(first + o) * out->stride] = square[o][i];
        return;
    }
    ig_transpose(square);
    IG_EACH (i, IG_LANES)
        if (i < lines) ig_store_upto(out[i].data + first, square[i], count);
}

IG_INLINE void sample_band_with(const line *out, int64_t lines, line in, const tap *taps,
                                const int64_t count, int64_t width) {
    for (int64_t first = 0; first < width; first += IG_LANES) {
        ig_vec square[IG_LANES];
        IG_EACH (o, IG_LANES)
            square[o] =
                weigh_taps(in, taps + ig_min(first + o, width - 1) * count, count, IG_LANES);
        store_square(out, lines, first, square, ig_min(IG_LANES, width - first));
    }
}

static void sample_band(const resize *r, const line *out, int64_t lines, line in, int64_t width) {
    const axis_taps *axis = &r->axis[r->along];
    switch (axis->count) {
    case 1: sample_band_with(out, lines, in, axis->taps, 1, width); break;
    case 2: sample_band_with(out, lines, in, axis->taps, 2, width); break;
    default: sample_band_with(out, lines, in, axis->taps, axis->count, width);
    }
}

static void resize_band(const ig_launch *launch, int64_t first, int64_t lines, float *rows) {
    const resize *r = launch->state;
    const ig_tensor *x = launch->in[0], *y = launch->out[0];
    int64_t position[IG_MAX_RANK] = {0}, length = x->dim[r->along];
    line out[IG_LANES] = {0};
    find_position(r, y, first, position);
    for (int64_t i = 0; i < lines; i++, ig_next_index(r->along, y->dim, position)) {
        float *row = rows + i * r->line_floats;
        line in = input_line(r, x, position, row);
        if (in.data != row) copy_elements(row, in, length);
        out[i] = output_line(r, y, position);
    }
    float *columns = rows + IG_LANES * r->line_floats;
    ig_pack_transposed(columns, rows, r->line_floats, length, lines);
    sample_band(r, out, lines, (line){columns, IG_LANES}, y->dim[r->along]);
    if (!r->epilogue) return;
    find_position(r, y, first, position);
    for (int64_t i = 0; i < lines; i++, ig_next_index(r->along, y->dim, position))
        run_epilogue(r, position, 0, y->dim[r->along]);
}

static void resize_bands(const void *launch, int64_t first, int64_t end, int worker) {
    for (int64_t i = first; i < end; i += IG_LANES)
        resize_band(launch, i, ig_min(IG_LANES, end - i), scratch_of(launch, worker));
}

static ig_status run_resize(const ig_launch *launch) {
    const resize *r = launch->state;
    const ig_tensor *y = launch->out[0];
    int64_t cost = y->dim[r->along] * (r->in_bands ? 1 : ig_max(r->channels, IG_LANES)) *
                   r->axis[r->along].count;
    cost += ig_saturating_mul(r->line_floats, r->sources) / 2;
    if (r->epilogue) cost += y->dim[r->along] * r->channels * r->epilogue->program.count;
    ig_parallel_ranges(launch->threads, ig_count_between(y, 0, r->along), cost,
                       r->in_bands ? resize_bands : resize_lines, launch);
    return IG_OK;
}

#define RESIZE                                                                                     \
    .op = "Resize", .strided_inputs = ~IG_RESIZE_SETTINGS, .strided_outputs = IG_ALL_PORTS,        \
    .fits = fits_resize, .prepare = prepare_resize, .run = run_resize

const ig_tactic IG_ISA(ig_resize_tactics)[] = {
    {.name = "resize", RESIZE},
    {.name = "resize_then_elementwise", .domain = IG_INGOT_DOMAIN, RESIZE},
    {0},
};
