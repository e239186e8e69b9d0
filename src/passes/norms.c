/* Recognising normalizations that exporters spell out. The scale and shift that follow are folded
 * in afterwards, as for any layer. */
#include "passes/rules.h"

/* Bounds the vectors that are made for a size that the model only declares. */
enum { MAX_CHANNELS = 1 << 20 };

static bool is_channel_count(ig_dim dim) {
    return ig_is_positive(dim) && dim.value <= MAX_CHANNELS;
}

/* If `value` is this reduction of some x along one axis, which it keeps, returns x. */
static ig_value *reduction_of(const ig_value *value, const char *name, int *axis) {
    const ig_node *node = ig_made_by(value, name);
    if (!node || !ig_attr_int(node, "keepdims") || !ig_has_rank(node->in[0])) return NULL;
    ig_axes axes;
    if (!ig_constant_axes(ig_input(node, 1), ig_rank_of(node->in[0]), 0, &axes)) return NULL;
    if (axes.count != 1) return NULL;
    *axis = axes.axis[0];
    return node->in[0];
}

/* If `value` is the mean of some x along its last axis, returns x. */
static ig_value *mean_of(const ig_value *value) {
    int axis;
    ig_value *x = reduction_of(value, "ReduceMean", &axis);
    return x && axis == ig_rank_of(x) - 1 ? x : NULL;
}

static ig_value *base_of_power(const ig_value *value, double exponent) {
    double found;
    ig_value *base = ig_scalar_operand(ig_made_by(value, "Pow"), &found);
    return base && found == exponent ? base : NULL;
}

static ig_value *square_of(const ig_value *value) {
    const ig_node *mul = ig_made_by(value, "Mul");
    return mul && mul->in[0] == mul->in[1] ? mul->in[0] : base_of_power(value, 2);
}

static ig_value *root_of(const ig_value *value) {
    const ig_node *root = ig_private_producer(value, "Sqrt");
    return root ? root->in[0] : base_of_power(value, 0.5);
}

static ig_value *inverse_root_of(const ig_value *value) {
    const ig_node *inverse = ig_private_producer(value, "Reciprocal Div");
    if (!inverse) return base_of_power(value, -0.5);
    if (ig_is_op(inverse, "Reciprocal")) return root_of(inverse->in[0]);
    double one;
    return ig_constant_scalar(inverse->in[0], &one) && one == 1 ? root_of(inverse->in[1]) : NULL;
}

/* If `sum` is mean(x^2) + epsilon, returns x. */
static ig_value *padded_square_of(const ig_value *sum, double *epsilon) {
    return square_of(mean_of(ig_scalar_operand(ig_made_by(sum, "Add"), epsilon)));
}

/* If `value` is x - mean(x), returns x. */
static ig_value *centred_from(const ig_value *value) {
    const ig_node *centring = ig_made_by(value, "Sub");
    return centring && mean_of(centring->in[1]) == centring->in[0] ? centring->in[0] : NULL;
}

/* With a scale of ones. */
static ig_value *normalize(ig_patch *p, const char *op, ig_value *x, double epsilon) {
    p->abandoned |= ig_rank_of(x) < 1 || !is_channel_count(ig_dim_at(x, -1));
    if (p->abandoned) return x;
    float *ones;
    ig_value *scale = ig_patch_vector(p, ig_dim_at(x, -1).value, &ones);
    for (int64_t i = 0; i < ig_dim_at(x, -1).value; i++) ones[i] = 1;
    ig_node *norm = ig_patch_node(p, op, IG_VALUES(x, scale));
    ig_set_float(norm, "epsilon", (float)epsilon);
    return ig_patch_infer(p, norm);
}

/* Whether the root is its operand `side` over sqrt(mean(operand^2) + epsilon). */
static bool divides_by_rms(const ig_node *root, int side, double *epsilon) {
    const ig_value *other = root->in[!side];
    const ig_value *sum = ig_is_op(root, "Div") ? root_of(other) : inverse_root_of(other);
    return padded_square_of(sum, epsilon) == root->in[side];
}

static void recognise_layer_norm(ig_patch *p, ig_node *root) {
    double epsilon;
    if (!ig_is_float32(root->out[0])) return;
    int side = ig_is_op(root, "Mul") && divides_by_rms(root, 1, &epsilon);
    if (!divides_by_rms(root, side, &epsilon)) return;
    ig_value *x = centred_from(root->in[side]);
    ig_value *y = x ? normalize(p, "LayerNormalization", x, epsilon)
                    : normalize(p, "RMSNormalization", root->in[side], epsilon);
    ig_patch_replace(p, root->out[0], y);
}

/* If `product` is `factor` times something, returns that. */
static ig_value *cofactor_of(const ig_value *product, const ig_value *factor) {
    const ig_node *mul = ig_made_by(product, "Mul");
    if (!mul || (mul->in[0] != factor && mul->in[1] != factor)) return NULL;
    return mul->in[mul->in[0] == factor];
}

/* If `factor` is gamma / sqrt(variance(x) + epsilon), returns gamma. */
static ig_value *gain_of(const ig_value *factor, const ig_value *x, double *epsilon) {
    const ig_node *mul = ig_made_by(factor, "Mul");
    for (int side = 0; mul && side < 2; side++)
        if (centred_from(padded_square_of(inverse_root_of(mul->in[side]), epsilon)) == x)
            return mul->in[!side];
    return NULL;
}

/* TensorFlow writes x * factor + (beta - mean(x) * factor). */
static void recognise_distributed_norm(ig_patch *p, ig_node *root) {
    int side = ig_made_by(root->in[1], "Sub") != NULL;
    const ig_node *shift = ig_made_by(root->in[side], "Sub");
    const ig_node *scaled = ig_made_by(root->in[!side], "Mul");
    if (!shift || !scaled || !ig_is_float32(root->out[0])) return;
    for (int i = 0; i < 2; i++) {
        double epsilon;
        ig_value *x = scaled->in[i], *factor = scaled->in[!i];
        ig_value *gamma = gain_of(factor, x, &epsilon);
        if (!gamma || mean_of(cofactor_of(shift->in[1], factor)) != x) continue;
        ig_value *y = normalize(p, "LayerNormalization", x, epsilon);
        y = ig_patch_op(p, "Mul", IG_VALUES(y, gamma));
        ig_patch_replace(p, root->out[0], ig_patch_op(p, "Add", IG_VALUES(y, shift->in[0])));
        return;
    }
}

static ig_value *spread_over_channels(ig_patch *p, const ig_tensor *groups, int64_t channels) {
    float *elements;
    ig_value *vector = ig_patch_vector(p, channels, &elements);
    int64_t width = channels / ig_count(groups);
    for (int64_t c = 0; c < channels; c++) elements[c] = (float)ig_get(groups, c / width);
    return vector;
}

/* PyTorch writes it as an InstanceNormalization of [batch, groups, everything else]. */
static void recognise_group_norm(ig_patch *p, ig_node *outer) {
    const ig_node *instance = ig_private_producer(outer->in[0], "InstanceNormalization");
    const ig_node *inner = instance ? ig_made_by(instance->in[0], "Reshape") : NULL;
    if (!inner) return;
    ig_value *x = inner->in[0], *grouped = inner->out[0];
    const ig_tensor *scale = instance->in[1]->fact.constant, *bias = instance->in[2]->fact.constant;
    if (!scale || !bias || !ig_is_float32(x) || ig_rank_of(x) < 3 || ig_rank_of(grouped) < 3)
        return;
    if (!ig_same_shape(ig_type_at(x), ig_type_at(outer->out[0]))) return;
    if (!ig_dim_same(ig_dim_at(x, 0), ig_dim_at(grouped, 0))) return;
    ig_dim channels = ig_dim_at(x, 1), groups = ig_dim_at(grouped, 1);
    if (!is_channel_count(channels) || !is_channel_count(groups)) return;
    if (channels.value % groups.value != 0) return;
    ig_node *norm = ig_patch_like(p, instance, "GroupNormalization",
                                  IG_VALUES(x, spread_over_channels(p, scale, channels.value),
                                            spread_over_channels(p, bias, channels.value)));
    ig_set_int(norm, "num_groups", groups.value);
    ig_patch_replace(p, outer->out[0], ig_patch_infer(p, norm));
}

/* With s = x - max(x), Softmax is exp(s) / sum(exp(s)) and LogSoftmax is s - log(sum(exp(s))). */
static void recognise_softmax(ig_patch *p, ig_node *root) {
    const ig_node *logarithm = ig_private_producer(root->in[1], "Log");
    if (ig_is_op(root, "Sub") != (logarithm != NULL)) return;
    int sum_axis, max_axis;
    const ig_value *powers =
        reduction_of(logarithm ? logarithm->in[0] : root->in[1], "ReduceSum", &sum_axis);
    const ig_node *exponential = ig_made_by(powers, "Exp");
    const ig_node *shift = exponential ? ig_made_by(exponential->in[0], "Sub") : NULL;
    if (!shift || root->in[0] != (logarithm ? shift->out[0] : powers)) return;
    ig_value *x = reduction_of(shift->in[1], "ReduceMax", &max_axis);
    if (!x || x != shift->in[0] || max_axis != sum_axis) return;
    ig_node *softmax = ig_patch_node(p, logarithm ? "LogSoftmax" : "Softmax", IG_VALUES(x));
    ig_set_int(softmax, "axis", sum_axis);
    ig_patch_replace(p, root->out[0], ig_patch_infer(p, softmax));
}

const ig_rule ig_norm_rules[] = {
    {"softmax", "Div Sub", recognise_softmax},
    {"layer-normalization", "Div Mul", recognise_layer_norm},
    {"distributed-normalization", "Add", recognise_distributed_norm},
    {"group-normalization", "Reshape", recognise_group_norm},
    {0},
};
