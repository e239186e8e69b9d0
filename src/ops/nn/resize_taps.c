/* Where each output position of Resize falls in its input, and the weights of its neighbours. */
#include "ops/checks.h"
#include "ops/nn/resize.h"
#include "ops/nn/stencil.h"

#include <math.h>

enum { NEAREST, LINEAR, CUBIC };
static const char *const modes[] = {"nearest", "linear", "cubic", NULL};

enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, CROP, HALF_PIXEL_FOR_NEAREST };
static const char *const transformations[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
    "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", NULL};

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

double ig_resize_source(const ig_resize_map *map, double position) {
    double source = (position + map->shift) * map->stretch * map->length / map->divisor;
    /* 3 / 0.6f is just under 5, yet the frameworks that write such scales pick pixel 5. */
    if (map->snaps && source < 0x1p22) source = (float)source;
    return map->before + source + map->after;
}

/* Spreads the output evenly from `start` over `length`, which are fractions of the input. */
static ig_resize_map spanning(const mapping *m, double start, double length) {
    double last = m->input - 1;
    return (ig_resize_map){
        .stretch = length, .length = last, .divisor = m->output - 1, .before = start * last};
}

static ig_resize_map standing_at(double source) {
    return (ig_resize_map){.divisor = 1, .before = source};
}

static ig_resize_map transform(const mapping *m) {
    ig_resize_map map = {.stretch = m->denominator,
                         .length = 1,
                         .divisor = m->numerator,
                         .snaps = m->mode == NEAREST && m->inexact};
    double length = m->roi_end - m->roi_start;
    switch (m->transformation) {
    case ASYMMETRIC: return map;
    case ALIGN_CORNERS: return m->output > 1 ? spanning(m, 0, 1) : standing_at(0);
    case CROP:
        if (m->output > 1) return spanning(m, m->roi_start, length);
        return standing_at((m->roi_start + length / 2) * (m->input - 1));
    case PYTORCH:
        if (m->output <= 1) return standing_at(0);
        break;
    case SYMMETRIC: map.before = (m->input - ig_resize_source(&map, m->output)) / 2; break;
    default: break;
    }
    map.shift = 0.5;
    map.after = m->transformation == HALF_PIXEL_FOR_NEAREST ? 0 : -0.5;
    return map;
}

ig_resize_rounding ig_resize_rounding_of(const ig_node *node) {
    return (ig_resize_rounding)ig_attr_choice(node, "nearest_mode", roundings);
}

ig_resize_map ig_resize_map_of(const ig_node *node, const ig_tensor *const *in,
                               const ig_tensor *out, int axis) {
    mapping m = mapping_of(node, in, out, axis);
    ig_resize_map map = transform(&m);
    if (m.input == m.output && m.numerator == m.denominator && m.roi_start == 0 && m.roi_end == 1)
        map = (ig_resize_map){.identity = true, .stretch = 1, .length = 1, .divisor = 1};
    map.rounding = ig_resize_rounding_of(node);
    map.narrowing = ig_attr_int(node, "antialias") ? fmin(1, m.numerator / m.denominator) : 1;
    map.taps = m.mode == NEAREST ? 1 : 2 * (int64_t)ceil((m.mode == CUBIC ? 2 : 1) / map.narrowing);
    return map;
}

double ig_round_source(ig_resize_rounding rounding, double source) {
    switch (rounding) {
    case IG_PREFER_FLOOR: return ceil(source - 0.5);
    case IG_PREFER_CEIL: return floor(source + 0.5);
    case IG_ROUND_DOWN: return floor(source);
    default: return ceil(source);
    }
}

typedef struct filter {
    int mode;
    ig_resize_rounding rounding;
    int64_t taps;
    double narrowing;
    double cubic_a;
    bool exclude_outside;
} filter;

static filter filter_of(const ig_node *node, const ig_resize_map *map) {
    if (map->identity) return (filter){.mode = NEAREST, .taps = 1};
    return (filter){.mode = ig_attr_choice(node, "mode", modes),
                    .rounding = map->rounding,
                    .taps = map->taps,
                    .narrowing = map->narrowing,
                    .cubic_a = ig_attr_float(node, "cubic_coeff_a"),
                    .exclude_outside = ig_attr_int(node, "exclude_outside")};
}

static double weight_at(const filter *f, double distance) {
    double x = fabs(distance) * f->narrowing;
    return f->mode == LINEAR ? fmax(0, 1 - x) : ig_cubic_weight(x, f->cubic_a);
}

static void fill_taps(const filter *f, double source, int64_t size, int64_t *index,
                      double *weight) {
    if (f->mode == NEAREST) {
        *index = ig_max(0, ig_min((int64_t)ig_round_source(f->rounding, source), size - 1));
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
    ig_resize_map map = ig_resize_map_of(node, in, out, axis);
    filter f = filter_of(node, &map);
    bool crops = ig_attr_is(node, "coordinate_transformation_mode", transformations[CROP]);
    double last = (double)in[0]->dim[axis] - 1;
    int64_t size = out->dim[axis];
    int64_t *index = IG_NEW(arena, int64_t, ig_saturating_mul(size, f.taps));
    double *weight = IG_NEW(arena, double, size *f.taps);
    bool *outside = NULL;
    for (int64_t o = 0; o < size; o++) {
        double source = ig_resize_source(&map, (double)o);
        if (crops && !(source >= 0 && source <= last)) {
            if (!outside) outside = IG_NEW(arena, bool, size);
            outside[o] = true;
            source = 0;
        }
        fill_taps(&f, source, in[0]->dim[axis], index + o * f.taps, weight + o * f.taps);
    }
    return (ig_resize_taps){map.identity, f.taps, index, weight, outside};
}
