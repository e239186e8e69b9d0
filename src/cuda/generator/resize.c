/* Resize, with the reference kernel's source positions.
 *
 * Those are defined in float64, at which most GPUs are slow. So the kernel follows a line in fixed
 * point wherever that gives the same taps, which is checked here for every position. */
#include <math.h>

#include "cuda/generator/generator.h"
#include "ops/nn/resize.h"

enum { X, ROI, SCALES, SIZES };

/* As in resize.cuh. The longest axis keeps the line within 64 bits and its error under 2^-24. */
enum { FRACTION_BITS = 40, LONGEST_LINE = 1 << 16 };
/* Each axis has this many quantities at most. */
enum { QUANTITIES = 16 };
/* With more axes than this, unrolled taps would make a huge kernel. */
enum { UNROLLED_AXES = 2 };

typedef struct line {
    bool usable;
    int64_t start, step;
} line;

static bool crops(const ig_node *node) {
    return ig_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize");
}

/* For nearest, the line includes the rounding: its whole part is the position to read. */
static line line_through(const ig_node *node, const ig_resize_map *map, int64_t from, int64_t to) {
    static const double nudge = 0x1p-20;
    static const double rounding[] = {[IG_PREFER_FLOOR] = 0.5 - nudge,
                                      [IG_PREFER_CEIL] = 0.5 + nudge,
                                      [IG_ROUND_DOWN] = nudge,
                                      [IG_ROUND_UP] = 1 - nudge};
    double step = map->stretch * map->length / map->divisor;
    double start = map->before + map->shift * step + map->after;
    if (crops(node) || from > LONGEST_LINE || to > LONGEST_LINE || !(step <= LONGEST_LINE) ||
        !(fabs(start) + step * (double)to <= 4 * LONGEST_LINE))
        return (line){0};
    bool nearest = ig_attr_is(node, "mode", "nearest");
    if (nearest) start += rounding[map->rounding];
    line l = {true, (int64_t)ceil(ldexp(start, FRACTION_BITS)),
              (int64_t)ceil(ldexp(step, FRACTION_BITS))};
    for (int64_t o = 0; nearest && l.usable && o < to; o++)
        l.usable = floor(ldexp((double)(l.start + o * l.step), -FRACTION_BITS)) ==
                   ig_round_source(map->rounding, ig_resize_source(map, (double)o));
    return l;
}

static bool is_given(const ig_value *input) {
    ig_tensor shape;
    return input && !(ig_type_is_static(&input->fact.type, &shape) && !ig_count(&shape));
}

/* Whether the axis is copied as it is, whatever the shapes. */
static bool is_untouched(ig_generator *g, const ig_value *value, int axis) {
    const ig_node *node = value->producer;
    int axes[IG_MAX_RANK], count = 0, at = 0;
    ig_status_free(ig_resize_axes(node, ig_value_rank(value), axes, &count));
    while (at < count && axes[at] != axis) at++;
    if (at == count) return true;
    if (crops(node) || !ig_dim_same(node->in[X]->fact.type.dim[axis], value->fact.type.dim[axis]))
        return false;
    const ig_value *scales = ig_input(node, SCALES);
    if (!is_given(scales)) return ig_attr_is(node, "keep_aspect_ratio_policy", "stretch");
    return scales->fact.constant && ig_get(ig_shape_for(g, scales), at) == 1;
}

/* Declares the resize_source of the output's coordinate `at`, and sets the number of taps and
 * how far antialiasing narrows them. */
static const char *write_source(ig_generator *g, const ig_value *value, int axis, const char *at,
                                const char **taps, const char **narrowing) {
    const ig_node *node = value->producer;
    ig_quantity from = ig_axis_size(g, node->in[X], axis), to = ig_axis_size(g, value, axis);
    bool fixed = ig_has_fixed_settings(node) && from.fixed && to.fixed &&
                 ig_attr_is(node, "keep_aspect_ratio_policy", "stretch");
    ig_resize_map map = {0};
    line l = {0};
    if ((fixed || g->launch) && from.value && to.value) {
        map = ig_resize_map_of(node, ig_inputs_for(g, node), ig_shape_for(g, value), axis);
        l = line_through(node, &map, from.value, to.value);
    }
    const int64_t integers[] = {l.usable, l.start, l.step, map.snaps};
    const double reals[] = {map.shift, map.stretch, map.length, map.divisor, map.before, map.after};
    int which = axis * QUANTITIES;
    const char *fields = from.wide;
    for (size_t i = 0; i < IG_COUNT_OF(integers); i++)
        fields =
            ig_say(g, "%s, %s", fields, ig_quantity_of(g, node, which++, integers[i], fixed).wide);
    for (size_t i = 0; i < IG_COUNT_OF(reals); i++)
        fields = ig_say(g, "%s, %s", fields, ig_real_quantity(g, node, which++, reals[i], fixed));
    *taps = ig_attr_is(node, "mode", "cubic") ? "4" : "2";
    *narrowing = "1";
    if (ig_attr_int(node, "antialias")) {
        *taps = ig_quantity_of(g, node, which++, map.taps, fixed).text;
        *narrowing = ig_real_quantity(g, node, which, map.narrowing, fixed);
    }
    int rounding = ig_attr_is(node, "mode", "nearest") ? (int)ig_resize_rounding_of(node) : -1;
    return ig_let(g, "auto",
                  ig_say(g, "locate<%d, %d>({%s}, %s)", rounding, crops(node), fields, at));
}

/* What is known of each axis that changes. */
typedef struct resized_axis {
    int axis;
    const char *source, *taps, *narrowing;
} resized_axis;

static const char *write_filter(ig_generator *g, const ig_node *node, const resized_axis *a) {
    const char *cubic_a = ig_cuda_float(g->arena, ig_attr_float(node, "cubic_coeff_a"));
    return ig_let(g, "auto",
                  ig_say(g, "resize_filter<%d, %d>(%s, %s, %s, %s)",
                         ig_attr_is(node, "mode", "cubic"),
                         ig_attr_int(node, "exclude_outside") != 0, a->source, a->taps,
                         a->narrowing, cubic_a));
}

static const char *interpolate(ig_generator *g, const ig_value *value, const ig_position *p,
                               const resized_axis *axes, int count) {
    const ig_node *node = value->producer;
    const char *filters[IG_MAX_RANK], *weight = "1";
    for (int i = 0; i < count; i++) filters[i] = write_filter(g, node, &axes[i]);
    const char *sum = ig_declare_term(g, "float", p);
    bool unrolls = count <= UNROLLED_AXES && !ig_attr_int(node, "antialias");
    ig_position source = *p;
    size_t blocks[IG_MAX_RANK];
    for (int i = 0; i < count; i++) {
        const char *tap = ig_new_name(g, 'k');
        ig_line(g, "#pragma unroll%s", unrolls ? "" : " 1");
        blocks[i] = ig_open_block(
            g, ig_say(g, "for (Index %s = 0; %s < %s; %s++)", tap, tap, axes[i].taps, tap));
        weight = ig_let(g, "float", ig_say(g, "%s * %s.weight(%s)", weight, filters[i], tap));
        source.at[axes[i].axis] = ig_let(g, "Index", ig_say(g, "%s.position(%s)", filters[i], tap));
        if (!unrolls) ig_line(g, "if (%s == 0) continue;", weight);
    }
    const char *x = ig_term_at(g, node->in[X], source.at, p->lanes);
    /* A neighbouring infinity must not leak in. */
    ig_line(g, "%s%s += %s == 0 ? 0 : %s * float(%s);", ig_each_lane(p), sum, weight, weight, x);
    for (int i = count - 1; i >= 0; i--) ig_close_block(g, blocks[i]);
    return sum;
}

static const char *pick_nearest(ig_generator *g, const ig_value *value, const ig_position *p,
                                const resized_axis *axes, int count) {
    ig_position source = *p;
    for (int i = 0; i < count; i++)
        source.at[axes[i].axis] = ig_let(g, "Index", ig_say(g, "%s.clamped(0)", axes[i].source));
    return ig_term_at(g, value->producer->in[X], source.at, p->lanes);
}

static const char *resize_term(ig_generator *g, const ig_value *value, const ig_position *p) {
    const ig_node *node = value->producer;
    bool nearest = ig_attr_is(node, "mode", "nearest");
    if ((!nearest || crops(node)) &&
        !ig_dtype_in(ig_value_dtype(value), IG_FLOATS & ~IG_ONLY(IG_FLOAT64)))
        return ig_refuse(g);
    if (p->lanes >= 0 && !is_untouched(g, value, p->lanes)) {
        g->lanes_hurt |= !nearest;
        return ig_term_by_lane(g, value, p);
    }
    g->needs_resize = true;
    resized_axis axes[IG_MAX_RANK];
    int count = 0;
    const char *outside = "false";
    for (int axis = 0; axis < ig_value_rank(value); axis++) {
        if (is_untouched(g, value, axis)) continue;
        resized_axis *a = &axes[count++];
        a->axis = axis;
        a->source = write_source(g, value, axis, p->at[axis], &a->taps, &a->narrowing);
        outside = ig_say(g, "%s || %s.outside", outside, a->source);
    }
    const char *result = (nearest ? pick_nearest : interpolate)(g, value, p, axes, count);
    if (crops(node))
        result =
            ig_say(g, "%s ? %s : float(%s)", outside,
                   ig_cuda_float(g->arena, ig_attr_float(node, "extrapolation_value")), result);
    const char *term = ig_declare_term(g, ig_storage_type(g, value), p);
    ig_assign_term(g, p, term, result);
    return term;
}

const ig_operator_rule ig_resize_terms[] = {
    {"Resize", resize_term, false},
    {0},
};
