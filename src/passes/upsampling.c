/* Moving a pointwise Conv ahead of the Resize that feeds it, where there are fewer pixels.
 *
 * One mixes channels and the other pixels, both linearly, so they commute. A Conv of a Concat is a
 * sum of Convs of its parts, so the upsampled parts of a decoder's Concat move too. */
#include "ops/fused/fused.h"
#include "ops/nn/resize.h"
#include "passes/exact.h"
#include "passes/rules.h"

enum { SCALES = 2, SIZES, MOST_PARTS = 16 };

/* Multiply-adds in the time that a float is written to memory and read again. */
#define TRIP_COST 16.0

/* What a Conv reads, side by side along the channels. */
typedef struct parts {
    int count;
    ig_value *value[MOST_PARTS];
    bool moves[MOST_PARTS];
} parts;

/* ---- Matching ---- */

static bool is_bare_pointwise(const ig_node *node) {
    if (!ig_is_fused_op(node, "Conv") || ig_find_attr(node, "program")) return false;
    return ig_is_float32(node->in[0]) && ig_has_rank(node->in[0]) && node->in[1]->fact.constant &&
           ig_is_pointwise_conv(node);
}

/* A depthwise layer may pair up with the Conv, which then never stores its result. */
static bool feeds_groups(const ig_node *node) {
    do node = node->out[0]->use_count == 1 ? node->out[0]->uses->node : NULL;
    while (ig_is_elementwise(node));
    return ig_is_fused_op(node, "Conv") && ig_attr_int(node, "group") > 1;
}

/* Of all its readers; 0 unless they can all move, so that the value vanishes. */
static int64_t count_filters(const ig_value *value) {
    int64_t filters = 0;
    if (value->use_count > MOST_PARTS) return 0;
    for (const ig_use *use = value->uses; use; use = use->next) {
        const ig_node *conv = use->node;
        if (!is_bare_pointwise(conv) || feeds_groups(conv) || ig_feeds_step_function(conv))
            return 0;
        filters += conv->in[1]->fact.constant->dim[0];
    }
    return filters;
}

static const ig_tensor *constant_scales(const ig_node *resize) {
    const ig_value *scales = ig_input(resize, SCALES);
    return scales && scales->fact.constant && ig_count(scales->fact.constant)
               ? scales->fact.constant
               : NULL;
}

static bool keeps_channels(const ig_node *resize) {
    const ig_value *x = resize->in[0], *sizes = ig_input(resize, SIZES);
    if (!ig_has_rank(x) || !ig_dim_same(ig_dim_at(x, -1), ig_dim_at(resize->out[0], -1)))
        return false;
    const ig_tensor *scales = constant_scales(resize);
    if (!scales)
        return sizes && ig_is_positive(ig_type_count(ig_type_at(sizes))) &&
               ig_attr_is(resize, "keep_aspect_ratio_policy", "stretch");
    int axes[IG_MAX_RANK], count = 0;
    ig_status_free(ig_resize_axes(resize, ig_rank_of(x), axes, &count));
    for (int i = 0; i < count; i++)
        if (axes[i] == ig_rank_of(x) - 1 && ig_get(scales, i) != 1) return false;
    return true;
}

/* The filters' results are then resized in place of the channels, and added. */
static bool is_worth_moving(const ig_node *resize, int64_t filters) {
    if (!resize || !keeps_channels(resize)) return false;
    /* Its extrapolated value is not a sum of pixels. */
    if (ig_attr_is(resize, "coordinate_transformation_mode", "tf_crop_and_resize")) return false;
    double left =
        (double)ig_estimate_pixels(resize->in[0]) / (double)ig_estimate_pixels(resize->out[0]);
    double channels = (double)ig_dim_at(resize->in[0], -1).value;
    double saved = channels * ((double)filters * (1 - left) + TRIP_COST);
    return left <= 0.5 && saved > 2 * TRIP_COST * (double)filters;
}

static bool find_parts(ig_value *x, parts *found) {
    const ig_node *concat = ig_made_by(x, "Concat");
    if (!concat && !ig_made_by(x, "Resize")) return false;
    if (concat && (concat->in_count > MOST_PARTS ||
                   ig_axis(ig_attr_int(concat, "axis"), ig_rank_of(x)) != ig_rank_of(x) - 1))
        return false;
    int64_t filters = count_filters(x);
    bool any_moves = false;
    found->count = concat ? concat->in_count : 1;
    for (int i = 0; filters && i < found->count; i++) {
        ig_value *part = found->value[i] = concat ? concat->in[i] : x;
        if (!ig_has_rank(part) || !ig_is_positive(ig_dim_at(part, -1))) return false;
        const ig_node *resize = concat ? ig_private_producer(part, "Resize") : x->producer;
        any_moves |= found->moves[i] = is_worth_moving(resize, filters);
    }
    return any_moves;
}

/* The sum would broadcast sizes that the Concat refuses. */
static bool assume_same_pixels(const ig_patch *p, const parts *all) {
    for (int i = 1; i < all->count; i++)
        for (int axis = 0; axis < ig_rank_of(all->value[0]) - 1; axis++)
            if (!ig_assume_equal(p->graph->symbols, ig_dim_at(all->value[0], axis),
                                 ig_dim_at(all->value[i], axis)))
                return false;
    return true;
}

/* ---- Rewriting ---- */

/* The Conv, with only its weights for the `chosen` parts, of which `x` has the channels. */
static ig_value *convolve_parts(ig_patch *p, const ig_node *conv, const parts *all,
                                const bool *chosen, ig_value *x, bool with_bias) {
    const ig_tensor *w = conv->in[1]->fact.constant;
    ig_tensor shape = *w;
    shape.dim[1] = ig_dim_at(x, -1).value;
    ig_tensor *weights = ig_new_tensor(p->graph->arena, IG_FLOAT32, shape.rank, shape.dim);
    for (int64_t filter = 0, from = 0, to = 0; filter < w->dim[0]; filter++) {
        for (int i = 0; i < all->count; i++) {
            int64_t channels = ig_dim_at(all->value[i], -1).value;
            if (chosen[i]) ig_copy_elements(weights, to, w, from, channels);
            to += chosen[i] ? channels : 0;
            from += channels;
        }
    }
    ig_value *constant = ig_add_constant(p->graph, conv->in[1]->name, weights);
    ig_value *bias = with_bias ? ig_input(conv, 2) : NULL;
    return ig_patch_infer(p, ig_patch_like(p, conv, "ingot.Conv", IG_VALUES(x, constant, bias)));
}

/* Does to `x` what the Resize does to its own input, which has other channels. */
static ig_value *resize_like(ig_patch *p, const ig_node *resize, ig_value *x) {
    ig_value *sizes = NULL;
    if (!constant_scales(resize) && !p->abandoned) {
        ig_type shape = *ig_type_at(resize->out[0]);
        shape.dim[shape.rank - 1] = ig_dim_at(x, -1);
        sizes = ig_patch_sizes(p, shape.dim, shape.rank);
        p->abandoned |= !sizes;
    }
    ig_node *copy = ig_patch_copy(p, resize);
    ig_set_input(copy, 0, x);
    if (sizes) {
        ig_set_input(copy, SIZES, sizes);
        ig_remove_attr(copy, "axes");
    }
    return ig_patch_infer(p, copy);
}

static ig_value *add_term(ig_patch *p, ig_value *sum, ig_value *term) {
    return sum ? ig_patch_op(p, "Add", IG_VALUES(term, sum)) : term;
}

/* The Conv of the parts that stay, or NULL if there are none. */
static ig_value *convolve_rest(ig_patch *p, const ig_node *conv, const parts *all) {
    ig_value *rest[MOST_PARTS];
    bool stays[MOST_PARTS];
    int count = 0;
    for (int i = 0; i < all->count; i++) {
        stays[i] = !all->moves[i];
        if (stays[i]) rest[count++] = all->value[i];
    }
    if (!count) return NULL;
    ig_value *x = rest[0];
    if (count > 1)
        x = ig_patch_infer(p, ig_patch_like(p, conv->in[0]->producer, "Concat", rest, count));
    return p->abandoned ? NULL : convolve_parts(p, conv, all, stays, x, false);
}

/* The weights of a Resize add up to 1, so the bias may go ahead of it too. */
static void convolve_first(ig_patch *p, ig_node *conv) {
    parts all;
    if (p->options->for_device || !is_bare_pointwise(conv) || !find_parts(conv->in[0], &all) ||
        !assume_same_pixels(p, &all))
        return;
    ig_value *sum = NULL;
    for (int i = 0; i < all.count; i++) {
        if (!all.moves[i]) continue;
        const ig_node *resize = all.value[i]->producer;
        bool only[MOST_PARTS] = {false};
        only[i] = true;
        ig_value *small = convolve_parts(p, conv, &all, only, resize->in[0], !sum);
        sum = add_term(p, sum, resize_like(p, resize, small));
    }
    ig_value *rest = convolve_rest(p, conv, &all);
    ig_patch_replace(p, conv->out[0], rest ? add_term(p, sum, rest) : sum);
}

const ig_rule ig_upsampling_rules[] = {
    {"upsample-last", "ingot.Conv", convolve_first},
    {0},
};
