/* Where each output position of Resize falls in its input, and the weights of its neighbours. */
#include "ops/nn/checks.h"
#include "ops/nn/resize.h"
#include "ops/nn/stencil.h"

#include <math.h>

enum { NEAREST, LINEAR, CUBIC };
static const char *const modes[] = {"nearest", "linear", "cubic", NULL};

enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, CROP, HALF_PIXEL_FOR_NEAREST };
static const char *const transformations[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
    "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", NULL};

enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                        NULL};

static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};

ig_status ig_check_resize_modes(const ig_node *node) {
    IG_TRY(ig_check_choice(node, "mode", modes));
    IG_TRY(ig_check_choice(node, "coordinate_transformation_mode", transformations));
    IG_TRY(ig_check_choice(node, "nearest_mode", roundings));
    return ig_check_choice(node, "keep_aspect_ratio_policy", policies);
}

ig_status ig_resize_axes(const ig_node *node, int rank, int *axes, int *count) {
    ig_ints listed = ig_attr_ints(node, "axes");
    if (listed.count > (size_t)rank)
        return IG_INVALID("attribute 'axes' has %zu values, but X has rank %d", listed.count, rank);
    bool seen[IG_MAX_RANK] = {false};
    *count = listed.count ? (int)listed.count : rank;
    for (int i = 0; i < *count; i++) {
        IG_TRY(ig_resolve_axis(listed.count ? listed.items[i] : i, rank, &axes[i]));
        if (seen[axes[i]]) return IG_INVALID("attribute 'axes' names axis %d twice", axes[i]);
        seen[axes[i]] = true;
    }
    return IG_OK;
}

double ig_resize_common_scale(const ig_node *node, const int64_t *from, const int64_t *to,
                              int count) {
    bool smallest = ig_attr_is(node, "keep_aspect_ratio_policy", "not_larger");
    double scale = NAN;
    for (int i = 0; i < count; i++)
        if (from[i]) scale = (smallest ? fmin : fmax)(scale, (double)to[i] / (double)from[i]);
    return isnan(scale) ? 1 : scale;
}

/* One axis. Its scale is kept as a fraction, so that whole coordinates come out exactly. */
typedef struct mapping {
    int mode, transformation;
    double input, output;
    double numerator, denominator;
    double roi_start, roi_end;
    bool inexact; /* the scale is a float32 */
} mapping;

static bool is_given(const ig_tensor *t) {
    return t && ig_count(t) > 0;
}

static mapping mapping_of(const ig_node *node, const ig_tensor *const *in, const ig_tensor *out,
                          int axis) {
    mapping m = {.mode = ig_attr_choice(node, "mode", modes),
                 .transformation =
                     ig_attr_choice(node, "coordinate_transformation_mode", transformations),
                 .input = (double)in[0]->dim[axis],
                 .output = (double)out->dim[axis],
                 .numerator = 1,
                 .denominator = 1,
                 .roi_end = 1};
    int axes[IG_MAX_RANK], count = 0, at = 0;
    ig_status_free(ig_resize_axes(node, out->rank, axes, &count));
    while (at < count && axes[at] != axis) at++;
    if (at == count) return m;
    if (m.transformation == CROP && is_given(in[1])) {
        m.roi_start = ig_get(in[1], at);
        m.roi_end = ig_get(in[1], count + at);
    }
    if (is_given(in[2])) {
        m.numerator = ig_get(in[2], at);
        m.inexact = true;
    } else if (ig_attr_is(node, "keep_aspect_ratio_policy", "stretch")) {
        m.numerator = m.output;
        m.denominator = m.input;
    } else {
        int64_t from[IG_MAX_RANK], to[IG_MAX_RANK];
        for (int i = 0; i < count; i++) {
            from[i] = in[0]->dim[axes[i]];
            to[i] = ig_get_int(in[3], i);
        }
        m.numerator = ig_resize_common_scale(node, from, to, count);
        m.inexact = true;
    }
    return m;
}

static double unscale(const mapping *m, double position) {
    double source = position * m->denominator / m->numerator;
    /* 3 / 0.6f is just under 5, yet the frameworks that write such scales pick pixel 5. */
    return m->mode == NEAREST && m->inexact && source < 0x1p22 ? (float)source : source;
}

static double source_of(const mapping *m, double position) {
    double last = m->input - 1, length = m->roi_end - m->roi_start;
    switch (m->transformation) {
    case ASYMMETRIC: return unscale(m, position);
    case HALF_PIXEL_FOR_NEAREST: return unscale(m, position + 0.5);
    case ALIGN_CORNERS: return m->output > 1 ? position * last / (m->output - 1) : 0;
    case PYTORCH: return m->output > 1 ? unscale(m, position + 0.5) - 0.5 : 0;
    case SYMMETRIC:
        return (m->input - unscale(m, m->output)) / 2 + unscale(m, position + 0.5) - 0.5;
    case CROP:
        if (m->output == 1) return (m->roi_start + length / 2) * last;
        return m->roi_start * last + position * length * last / (m->output - 1);
    default: return unscale(m, position + 0.5) - 0.5;
    }
}

static double round_source(int rounding, double source) {
    switch (rounding) {
    case PREFER_FLOOR: return ceil(source - 0.5);
    case PREFER_CEIL: return floor(source + 0.5);
    case FLOOR: return floor(source);
    default: return ceil(source);
    }
}

typedef struct filter {
    int mode, rounding;
    int64_t taps;
    double narrowing; /* below 1 when antialiasing widens the filter */
    double cubic_a;
    bool exclude_outside;
} filter;

static filter filter_of(const ig_node *node, const mapping *m) {
    filter f = {.mode = m->mode,
                .rounding = ig_attr_choice(node, "nearest_mode", roundings),
                .narrowing =
                    ig_attr_int(node, "antialias") ? fmin(1, m->numerator / m->denominator) : 1,
                .cubic_a = ig_attr_float(node, "cubic_coeff_a"),
                .exclude_outside = ig_attr_int(node, "exclude_outside")};
    f.taps = f.mode == NEAREST ? 1 : 2 * (int64_t)ceil((f.mode == CUBIC ? 2 : 1) / f.narrowing);
    return f;
}

static double weight_at(const filter *f, double distance) {
    double x = fabs(distance) * f->narrowing;
    return f->mode == LINEAR ? fmax(0, 1 - x) : ig_cubic_weight(x, f->cubic_a);
}

static void fill_taps(const filter *f, double source, int64_t size, int64_t *index,
                      double *weight) {
    if (f->mode == NEAREST) {
        *index = ig_max(0, ig_min((int64_t)round_source(f->rounding, source), size - 1));
        *weight = 1;
        return;
    }
    int64_t first = (int64_t)floor(source) - f->taps / 2 + 1;
    double total = 0;
    for (int64_t t = 0; t < f->taps; t++) {
        index[t] = ig_max(0, ig_min(first + t, size - 1));
        bool dropped = f->exclude_outside && index[t] != first + t;
        weight[t] = dropped ? 0 : weight_at(f, (double)(first + t) - source);
        total += weight[t];
    }
    if (total == 0) return;
    for (int64_t t = 0; t < f->taps; t++) weight[t] /= total;
}

ig_resize_taps ig_resize_taps_of(ig_arena *arena, const ig_node *node, const ig_tensor *const *in,
                                 const ig_tensor *out, int axis) {
    mapping m = mapping_of(node, in, out, axis);
    filter f = filter_of(node, &m);
    bool identity =
        m.input == m.output && m.numerator == m.denominator && m.roi_start == 0 && m.roi_end == 1;
    if (identity) f = (filter){.mode = NEAREST, .taps = 1};
    int64_t size = out->dim[axis];
    int64_t *index = IG_NEW(arena, int64_t, ig_saturating_mul(size, f.taps));
    double *weight = IG_NEW(arena, double, size *f.taps);
    bool *outside = NULL;
    for (int64_t o = 0; o < size; o++) {
        double source = identity ? (double)o : source_of(&m, (double)o);
        if (m.transformation == CROP && !(source >= 0 && source <= m.input - 1)) {
            if (!outside) outside = IG_NEW(arena, bool, size);
            outside[o] = true;
            source = 0;
        }
        fill_taps(&f, source, in[0]->dim[axis], index + o * f.taps, weight + o * f.taps);
    }
    return (ig_resize_taps){identity, f.taps, index, weight, outside};
}
