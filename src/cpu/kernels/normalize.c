/* Layer, RMS, instance and group normalization. Variances are taken about the mean, in a second
 * pass over data that is still in cache, so a large mean costs no accuracy. */
#include "cpu/kernels/fits.h"
#include "cpu/kernels/folds.h"
#include "cpu/loops.h"

enum { X, SCALE, BIAS };
enum { ELEMENT_COST = 3 };

static const float *floats_of(const ig_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

static float inverse_deviation(double squares, int64_t count, float epsilon) {
    return (float)(1 / sqrt(squares / (double)count + epsilon));
}

/* ---- Statistics over contiguous rows ---- */

enum { LAYER, RMS, GROUP }; /* variant[0] */

typedef struct row_norm {
    int64_t rows, length;
    float epsilon;
    int64_t channels, plane; /* of a channels-first tensor */
} row_norm;

/* It holds one element for each position in a row. */
static bool spans_row(const ig_value *weights, const ig_type *x, int axis) {
    const ig_type *type = &weights->fact.type;
    if (type->rank < x->rank - axis) return false;
    for (int i = 0; i < type->rank; i++) {
        int along = x->rank - type->rank + i;
        if (!ig_dim_same(type->dim[i], along < axis ? ig_dim_of(1) : x->dim[along])) return false;
    }
    return true;
}

static bool fits_layer_norm(const ig_tactic *tactic, const ig_node *node) {
    const ig_type *x = &node->in[X]->fact.type;
    int64_t axis = ig_attr_int(node, "axis");
    if (!ig_fits_float32(tactic, node) || axis < -x->rank || axis >= x->rank) return false;
    for (int i = SCALE; i < node->in_count; i++)
        if (node->in[i] && !spans_row(node->in[i], x, ig_axis(axis, x->rank))) return false;
    return true;
}

static int64_t group_count(const ig_node *node, int64_t channels) {
    return ig_find_attr(node, "num_groups") ? ig_attr_int(node, "num_groups") : channels;
}

static void prepare_row_norm(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[X];
    row_norm *n = launch->state = IG_NEW(arena, row_norm, 1);
    n->epsilon = ig_attr_float(launch->node, "epsilon");
    if (launch->tactic->variant[0] == GROUP) {
        n->channels = x->dim[1];
        n->plane = ig_count_from(x, 2);
        n->rows = x->dim[0] * group_count(launch->node, n->channels);
    } else {
        n->rows = ig_count_between(x, 0, ig_axis(ig_attr_int(launch->node, "axis"), x->rank));
    }
    n->length = ig_count(x) / n->rows;
}

IG_INLINE void weigh_row(float *out, const float *in, const float *scale, const float *bias,
                         int64_t length, float mean, float factor) {
    for (int64_t i = 0; i < length; i += IG_LANES) {
        int64_t rest = length - i;
        ig_vec standard = (ig_load_upto(in + i, rest) - mean) * factor;
        ig_vec shift = bias ? ig_load_upto(bias + i, rest) : ig_zero();
        ig_store_upto(out + i, ig_fma(standard, ig_load_upto(scale + i, rest), shift), rest);
    }
}

static void normalize_rows(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const row_norm n = *(const row_norm *)launch->state;
    int kind = launch->tactic->variant[0];
    const float *scale = floats_of(launch->in[SCALE]);
    const float *bias = kind == RMS ? NULL : floats_of(launch->in[BIAS]);
    for (int64_t row = first; row < end; row++) {
        const float *in = floats_of(launch->in[X]) + row * n.length;
        float *out = (float *)launch->out[0]->data + row * n.length;
        double sum = kind == RMS ? 0 : ig_long_sum(IG_FOLD_SUM, in, n.length, 0);
        float mean = (float)(sum / (double)n.length);
        double squares = ig_long_sum(IG_FOLD_SQUARES, in, n.length, mean);
        float factor = inverse_deviation(squares, n.length, n.epsilon);
        if (kind != GROUP) {
            weigh_row(out, in, scale, bias, n.length, mean, factor);
            continue;
        }
        int64_t channel = row * (n.length / n.plane) % n.channels;
        for (int64_t at = 0; at < n.length; at += n.plane, channel++)
            ig_rescale(out + at, in + at, n.plane, mean, factor * scale[channel], bias[channel]);
    }
}

static ig_status run_row_norm(const ig_launch *launch) {
    const row_norm *n = launch->state;
    ig_parallel_ranges(launch->threads, n->rows, n->length * ELEMENT_COST, normalize_rows, launch);
    return IG_OK;
}

/* ---- Channels last ---- */

/* Each image is cut into slabs of pixels, whose statistics are taken apart and then combined. The
 * scratch holds two vectors of channels for each slab, then two for each image. */
typedef struct pixel_norm {
    int64_t images, pixels, channels, groups;
    int64_t slab, slabs;
    float epsilon;
} pixel_norm;

static void prepare_pixel_norm(ig_launch *launch, ig_arena *arena) {
    enum { SLAB_FLOATS = 8192, LEAST_SLAB = 32, MOST_SLAB = 512 };
    const ig_tensor *x = launch->in[X];
    pixel_norm *n = launch->state = IG_NEW(arena, pixel_norm, 1);
    n->images = x->dim[0];
    n->pixels = ig_count_between(x, 1, x->rank - 1);
    n->channels = x->dim[x->rank - 1];
    n->groups = group_count(launch->node, n->channels);
    n->slab = ig_max(LEAST_SLAB, ig_min(SLAB_FLOATS / n->channels, MOST_SLAB));
    n->slabs = ig_ceil_div(n->pixels, n->slab);
    n->epsilon = ig_attr_float(launch->node, "epsilon");
    launch->scratch_bytes = (size_t)(n->images * (n->slabs + 1) * 2 * n->channels) * sizeof(float);
}

/* Slabs are numbered through all images. Means, then sums of squared distances from them. */
static float *slab_statistics(const ig_launch *launch, int64_t slab) {
    const pixel_norm *n = launch->state;
    return (float *)launch->scratch + slab * 2 * n->channels;
}

/* Means, then factors. */
static float *image_statistics(const ig_launch *launch, int64_t image) {
    const pixel_norm *n = launch->state;
    return slab_statistics(launch, n->images * n->slabs + image);
}

static int64_t slab_pixels(const pixel_norm *n, int64_t slab) {
    return ig_min(n->slab, n->pixels - slab % n->slabs * n->slab);
}

static float *slab_start(const pixel_norm *n, const ig_tensor *tensor, int64_t slab) {
    int64_t pixel = slab / n->slabs * n->pixels + slab % n->slabs * n->slab;
    return (float *)tensor->data + pixel * ig_row_stride(tensor);
}

static void measure_slabs(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const pixel_norm *n = launch->state;
    for (int64_t slab = first; slab < end; slab++) {
        float *means = slab_statistics(launch, slab);
        ig_runs runs = {.first = slab_start(n, launch->in[X], slab),
                        .outer = 1,
                        .inner = slab_pixels(n, slab),
                        .inner_stride = ig_row_stride(launch->in[X]),
                        .centres = means};
        ig_fold_across(IG_FOLD_SUM, means, runs, n->channels, (float)runs.inner);
        ig_fold_across(IG_FOLD_SQUARES, means + n->channels, runs, n->channels, 1);
    }
}

static void combine_group(const ig_launch *launch, int64_t image, int64_t first, int64_t end) {
    const pixel_norm *n = launch->state;
    /* Distances from any one of the means are small enough to be squared in a single pass. */
    double origin = slab_statistics(launch, image * n->slabs)[first];
    double sum = 0, squares = 0;
    for (int64_t slab = 0; slab < n->slabs; slab++) {
        const float *means = slab_statistics(launch, image * n->slabs + slab);
        double pixels = (double)ig_min(n->slab, n->pixels - slab * n->slab);
        for (int64_t c = first; c < end; c++) {
            double distance = means[c] - origin;
            sum += pixels * distance;
            squares += means[n->channels + c] + pixels * distance * distance;
        }
    }
    int64_t count = n->pixels * (end - first);
    double offset = sum / (double)count;
    float factor = inverse_deviation(squares - sum * offset, count, n->epsilon);
    float *result = image_statistics(launch, image);
    for (int64_t c = first; c < end; c++) {
        result[c] = (float)(origin + offset);
        result[n->channels + c] = factor * floats_of(launch->in[SCALE])[c];
    }
}

static void combine_groups(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const pixel_norm *n = launch->state;
    int64_t size = n->channels / n->groups;
    for (int64_t item = first; item < end; item++) {
        int64_t channel = item % n->groups * size;
        combine_group(launch, item / n->groups, channel, channel + size);
    }
}

static void normalize_slabs(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const pixel_norm *n = launch->state;
    int64_t channels = n->channels;
    const float *bias = floats_of(launch->in[BIAS]);
    for (int64_t slab = first; slab < end; slab++) {
        const float *means = image_statistics(launch, slab / n->slabs);
        const float *in_slab = slab_start(n, launch->in[X], slab);
        float *out_slab = slab_start(n, launch->out[0], slab);
        for (int64_t pixel = 0, count = slab_pixels(n, slab); pixel < count; pixel++) {
            const float *in = in_slab + pixel * ig_row_stride(launch->in[X]);
            float *out = out_slab + pixel * ig_row_stride(launch->out[0]);
            for (int64_t c = 0; c < channels; c += IG_LANES) {
                int64_t rest = channels - c;
                ig_vec centred = ig_load_upto(in + c, rest) - ig_load_upto(means + c, rest);
                ig_vec factor = ig_load_upto(means + channels + c, rest);
                ig_store_upto(out + c, ig_fma(centred, factor, ig_load_upto(bias + c, rest)), rest);
            }
        }
    }
}

static ig_status run_pixel_norm(const ig_launch *launch) {
    const pixel_norm *n = launch->state;
    int64_t slabs = n->images * n->slabs;
    int64_t slab_cost = ig_min(n->slab, n->pixels) * n->channels * 2;
    int64_t group_cost = n->slabs * (n->channels / n->groups) * IG_LANES;
    ig_parallel_ranges(launch->threads, slabs, slab_cost, measure_slabs, launch);
    ig_parallel_ranges(launch->threads, n->images * n->groups, group_cost, combine_groups, launch);
    ig_parallel_ranges(launch->threads, slabs, slab_cost, normalize_slabs, launch);
    return IG_OK;
}

#define ROW_NORM(name_, op_, kind, fits_)                                                          \
    {                                                                                              \
        .name = (name_), .op = (op_), .variant = {kind}, .fits = (fits_),                          \
        .prepare = prepare_row_norm, .run = run_row_norm                                           \
    }
#define PIXEL_NORM(name_, op_)                                                                     \
    {                                                                                              \
        .name = (name_), .op = (op_), .domain = IG_INGOT_DOMAIN, .strided_inputs = IG_INPUT(X),    \
        .strided_outputs = IG_ALL_PORTS, .fits = ig_fits_float32, .prepare = prepare_pixel_norm,   \
        .run = run_pixel_norm                                                                      \
    }

const ig_tactic IG_ISA(ig_normalize_tactics)[] = {
    ROW_NORM("layer_norm", "LayerNormalization", LAYER, fits_layer_norm),
    ROW_NORM("rms_norm", "RMSNormalization", RMS, fits_layer_norm),
    ROW_NORM("instance_norm_planes", "InstanceNormalization", GROUP, ig_fits_float32),
    ROW_NORM("group_norm_planes", "GroupNormalization", GROUP, ig_fits_float32),
    PIXEL_NORM("instance_norm", "InstanceNormalization"),
    PIXEL_NORM("group_norm", "GroupNormalization"),
    {0},
};
