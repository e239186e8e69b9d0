/* The CPU's last rewrites, which spare convolutions and their neighbours a trip through memory. */
#include "graph/program.h"
#include "ops/fused/conv_pair.h"
#include "ops/fused/fused.h"
#include "passes/exact.h"
#include "passes/rules.h"

enum { FEW_FILTERS = 8 }; /* fewer than this leave most of a vector empty */

static bool has_extras(const ig_node *conv) {
    return conv->in_count > IG_FIRST_EXTRA;
}

/* ---- A Conv and the depthwise one after it ---- */

static bool averages_pixels(const ig_node *node) {
    ig_axes axes;
    return ig_is_op(node, "ReduceMean") && ig_attr_int(node, "keepdims") &&
           ig_constant_axes(ig_input(node, 1), 4, 0, &axes) && axes.count == 2 &&
           ig_min(axes.axis[0], axes.axis[1]) == 1 && ig_max(axes.axis[0], axes.axis[1]) == 2;
}

/* Squeeze-and-excite begins with such a mean. */
static ig_value *find_mean(const ig_value *image) {
    for (const ig_use *use = image->uses; use; use = use->next)
        if (averages_pixels(use->node)) return use->node->out[0];
    return NULL;
}

static void pair_convolutions(ig_patch *p, ig_node *second) {
    const ig_node *first = ig_private_producer(second->in[0], "ingot.Conv");
    if (!first || !ig_is_plain_conv(first) || !ig_is_plain_conv(second) || has_extras(first) ||
        has_extras(second))
        return;
    if (!ig_suits_conv_pair(first, first->in[1]->fact.constant, second,
                            second->in[1]->fact.constant))
        return;
    ig_node *pair = ig_patch_node(p, "ingot.ConvPair",
                                  IG_VALUES(first->in[0], first->in[1], ig_input(first, 2),
                                            second->in[1], ig_input(second, 2)));
    ig_set_stage(pair, 0, first);
    ig_set_stage(pair, 1, second);
    ig_value *mean = find_mean(second->out[0]);
    if (mean) ig_set_output(pair, 1, ig_new_value(p->graph, NULL));
    ig_patch_replace(p, second->out[0], ig_patch_infer(p, pair));
    if (!mean) return;
    ig_merge_origins(pair, mean->producer);
    ig_patch_replace(p, mean, pair->out[1]);
}

/* ---- A depthwise Conv or a ConvPair, and the projection after it ---- */

/* With fewer, two threads would each read all the weights for too little. */
enum { FEWEST_JOINED_PIXELS = 192 };

static bool is_worth_joining(const ig_node *front) {
    const ig_value *wide = front->out[0];
    if (!ig_has_rank(wide) || ig_rank_of(wide) > 5 ||
        ig_estimate_pixels(wide) < FEWEST_JOINED_PIXELS)
        return false;
    if (ig_is_fused_op(front, "ConvPair")) return ig_has_one_result(front);
    return ig_is_plain_conv(front) && !has_extras(front) && ig_attr_int(front, "group") > 1 &&
           ig_is_depthwise(front, front->in[1]->fact.constant);
}

static void set_front(ig_node *separable, const ig_node *front) {
    bool is_pair = ig_is_fused_op(front, "ConvPair");
    for (int i = 1; i < front->in_count; i++)
        ig_set_input(separable, (is_pair ? IG_FIRST_STAGE : IG_SECOND_STAGE) + i - 1, front->in[i]);
    ig_conv_stage room;
    if (is_pair) ig_set_stage(separable, 0, ig_stage_of(front, 0, &room));
    ig_set_stage(separable, 1, is_pair ? ig_stage_of(front, 1, &room) : front);
}

static void join_projection(ig_patch *p, ig_node *conv) {
    const ig_node *front = ig_private_producer(conv->in[0], "ingot.ConvPair ingot.Conv");
    if (!front || !is_worth_joining(front)) return;
    if (!ig_is_plain_conv(conv) || !ig_is_pointwise_conv(conv) ||
        conv->in[1]->fact.constant->dim[0] < FEW_FILTERS)
        return;
    ig_node *separable = ig_patch_like(p, conv, "ingot.SeparableConv",
                                       IG_VALUES(front->in[0], conv->in[1], ig_input(conv, 2)));
    set_front(separable, front);
    for (int i = IG_FIRST_EXTRA; i < conv->in_count; i++)
        ig_set_input(separable, ig_first_extra(separable) + i - IG_FIRST_EXTRA, conv->in[i]);
    ig_patch_replace(p, conv->out[0], ig_patch_infer(p, separable));
}

const ig_rule ig_projection_rules[] = {
    {"separable-conv", "ingot.Conv", join_projection},
    {0},
};

/* ---- Scaling a pointwise Conv's input ---- */

typedef struct scaling {
    ig_value *x, *scale, *shift;
    bool relu;
} scaling;

/* Whether it has a float for each channel of `x`, for all its images or for each. */
static bool is_per_channel(const ig_value *vector, const ig_value *x) {
    if (!ig_is_float32(vector) || !ig_has_rank(vector) || ig_rank_of(vector) < 1) return false;
    if (!ig_dim_same(ig_dim_at(vector, -1), ig_dim_at(x, -1))) return false;
    if (ig_rank_of(vector) != ig_rank_of(x)) return ig_is_row(vector);
    for (int axis = 1; axis < ig_rank_of(x) - 1; axis++)
        if (!ig_dim_is(ig_dim_at(vector, axis), 1)) return false;
    return ig_dim_is(ig_dim_at(vector, 0), 1) || ig_dim_same(ig_dim_at(vector, 0), ig_dim_at(x, 0));
}

/* If `*step` is `op` of something and such a vector, returns that and moves to the something. */
static ig_value *peel_vector(const ig_node *chain, const ig_program *program,
                             const ig_instruction **step, ig_opcode op) {
    if ((*step)->op != op) return NULL;
    const ig_instruction *operands[] = {&program->code[(*step)->a], &program->code[(*step)->b]};
    for (int side = 0; side < 2; side++) {
        const ig_instruction *vector = operands[!side];
        if (vector->op != IG_P_INPUT || !is_per_channel(chain->in[vector->a], chain->out[0]))
            continue;
        *step = operands[side];
        return chain->in[vector->a];
    }
    return NULL;
}

static bool match_scaling(const ig_node *chain, scaling *s) {
    ig_program program;
    ig_get_program(chain, &program);
    const ig_instruction *step = &program.code[program.count - 1];
    s->relu = step->op == IG_P_RELU;
    if (s->relu) step = &program.code[step->a];
    s->shift = peel_vector(chain, &program, &step, IG_P_ADD);
    s->scale = peel_vector(chain, &program, &step, IG_P_MUL);
    if (!s->scale || step->op != IG_P_INPUT) return false;
    s->x = chain->in[step->a];
    return ig_is_float32(s->x) && ig_same_shape(ig_type_at(s->x), ig_type_at(chain->out[0]));
}

static ig_value *with_rank(ig_patch *p, ig_value *vector, int rank) {
    return vector ? ig_patch_unsqueeze(p, vector, 0, rank - ig_rank_of(vector)) : NULL;
}

static void scale_input(ig_patch *p, ig_node *conv) {
    const ig_node *chain = ig_private_producer(conv->in[0], "ingot.Elementwise");
    if (!chain || !ig_has_rank(conv->in[0]) || !ig_is_plain_conv(conv) ||
        !ig_is_pointwise_conv(conv))
        return;
    const ig_tensor *w = conv->in[1]->fact.constant;
    scaling s;
    if (w->rank > 5 || w->dim[0] < FEW_FILTERS || !match_scaling(chain, &s)) return;
    ig_value *scale = with_rank(p, s.scale, w->rank), *shift = with_rank(p, s.shift, w->rank);
    ig_node *scaled = ig_patch_like(p, conv, "ingot.ScaledConv",
                                    IG_VALUES(s.x, conv->in[1], ig_input(conv, 2), scale, shift));
    for (int i = IG_FIRST_EXTRA; i < conv->in_count; i++)
        ig_set_input(scaled, scaled->in_count, conv->in[i]);
    ig_set_int(scaled, "relu", s.relu);
    ig_patch_replace(p, conv->out[0], ig_patch_infer(p, scaled));
}

/* ---- A ConvTranspose whose windows do not overlap ---- */

static bool tiles_its_output(const ig_node *conv, const ig_tensor *w) {
    ig_ints strides = ig_attr_ints(conv, "strides");
    return w->rank == 4 && strides.count == 2 && strides.items[0] == w->dim[2] &&
           strides.items[1] == w->dim[3] && ig_attr_int(conv, "group") == 1 &&
           ig_attr_is_all(conv, "dilations", 1) && ig_attr_is_all(conv, "pads", 0) &&
           ig_attr_is_all(conv, "output_padding", 0) && !ig_find_attr(conv, "output_shape");
}

/* A pointwise Conv with a filter for each tap of each of `conv`'s. */
static ig_value *convolve_taps(ig_patch *p, const ig_node *conv, const ig_tensor *w) {
    int64_t channels = w->dim[0], filters = w->dim[1], taps = ig_count_from(w, 2);
    ig_tensor *weights =
        ig_new_tensor(p->graph->arena, IG_FLOAT32, 4, (int64_t[]){taps * filters, channels, 1, 1});
    const ig_value *old_bias = ig_input(conv, 2);
    float *to = weights->data, *biases;
    ig_value *bias = ig_patch_vector(p, taps * filters, &biases);
    for (int64_t i = 0; i < taps * filters; i++) {
        biases[i] = old_bias ? (float)ig_get(old_bias->fact.constant, i % filters) : 0;
        for (int64_t c = 0; c < channels; c++)
            *to++ = (float)ig_get(w, (c * filters + i % filters) * taps + i / filters);
    }
    ig_value *constant = ig_add_constant(p->graph, conv->in[1]->name, weights);
    ig_node *pointwise = ig_patch_node(p, "ingot.Conv", IG_VALUES(conv->in[0], constant, bias));
    if (ig_find_attr(conv, "program")) ig_set_attr(pointwise, *ig_find_attr(conv, "program"));
    return ig_patch_infer(p, pointwise);
}

static void widen_transposed(ig_patch *p, ig_node *conv) {
    if (!ig_is_plain_conv(conv) || has_extras(conv) || !ig_has_rank(conv->in[0])) return;
    const ig_tensor *w = conv->in[1]->fact.constant;
    if (w->dim[1] >= FEW_FILTERS || !tiles_its_output(conv, w)) return;
    const ig_dim *x = ig_type_at(conv->in[0])->dim;
    ig_type squares = {
        .rank = 5,
        .dim = {x[0], x[1], x[2], ig_dim_of(w->dim[2]), ig_dim_of(w->dim[3] * w->dim[1])}};
    ig_value *y = ig_patch_reshape(p, convolve_taps(p, conv, w), &squares);
    y = ig_patch_transpose(p, y, &(ig_axes){5, {0, 1, 3, 2, 4}});
    ig_patch_replace(p, conv->out[0], ig_patch_reshape(p, y, ig_type_at(conv->out[0])));
}

/* ---- Concats that grow, as in DenseNet ---- */

static bool joins_all_but_last(const ig_node *shorter, const ig_node *concat) {
    if (!ig_is_op(shorter, "Concat") || shorter->in_count != concat->in_count - 1) return false;
    if (shorter->order > concat->order ||
        ig_attr_int(shorter, "axis") != ig_attr_int(concat, "axis"))
        return false;
    for (int i = 0; i < shorter->in_count; i++)
        if (shorter->in[i] != concat->in[i]) return false;
    return true;
}

/* A tensor can be computed in its place in only one Concat, but that can lie within another. */
static void nest_concat(ig_patch *p, ig_node *concat) {
    int last = concat->in_count - 1;
    if (last < 2) return;
    for (const ig_use *use = concat->in [last - 1]->uses; use; use = use->next) {
        if (use->index != last - 1 || !joins_all_but_last(use->node, concat)) continue;
        ig_node *nested =
            ig_patch_like(p, concat, "Concat", IG_VALUES(use->node->out[0], concat->in[last]));
        ig_patch_replace(p, concat->out[0], ig_patch_infer(p, nested));
        return;
    }
}

/* Sweeping backward meets the longest Concat first, and a pair's second layer before its first. */
const ig_rule ig_neighbour_rules[] = {
    {"conv-pair", "ingot.Conv", pair_convolutions},
    {"scaled-input", "ingot.Conv", scale_input},
    {"pointwise-transpose", "ingot.ConvTranspose", widen_transposed},
    {"nested-concat", "Concat", nest_concat},
    {0},
};
