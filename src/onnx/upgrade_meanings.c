/* Old opsets: operators whose meaning changed, so that further nodes make up the difference. */
#include "onnx/upgrade.h"

#include <string.h>

/* Appends axes of size 1 to input 1, so that its first axis meets `axis` of input 0. */
static void align_operand(ig_upgrade *u, int64_t axis) {
    ig_value *operand = ig_input(u->node, 1);
    ig_value *shape = ig_emit_shape(u, operand);
    ig_value *rank = ig_emit_shape(u, shape);
    ig_value *from_axis = ig_emit_dims(u, ig_input(u->node, 0), axis, IG_MAX_RANK);
    ig_value *trailing =
        ig_emit_op(u, "Slice", IG_VALUES(from_axis, rank, ig_emit_index(u, IG_MAX_RANK)));
    ig_value *ones = ig_emit_ones(u, trailing);
    ig_value *aligned = ig_with_int(ig_emit_op(u, "Concat", IG_VALUES(shape, ones)), "axis", 0);
    ig_set_input(u->node, 1, ig_emit_reshape(u, operand, aligned));
}

/* Broadcasting was asked for with an attribute, and could begin at any axis. */
static void broadcast(ig_upgrade *u) {
    ig_attr axis = ig_take_attr(u, "axis", IG_ATTR_INT);
    if (ig_take_int(u, "broadcast", 0) && axis.name) align_operand(u, axis.i);
}

/* A vector of slopes ran along the channels. */
static void prelu(ig_upgrade *u) {
    const ig_value *slope = ig_input(u->node, 1);
    if (slope && slope->fact.type.rank <= 1) align_operand(u, 1);
}

/* Runs the node on input 0 flattened to a matrix at `axis`, and restores the shape. */
static void run_on_matrix(ig_upgrade *u, int64_t axis) {
    ig_value *x = ig_input(u->node, 0);
    ig_value *shape = ig_emit_shape(u, x);
    ig_set_input(u->node, 0, ig_with_int(ig_emit_op(u, "Flatten", IG_VALUES(x)), "axis", axis));
    u->after = true;
    if (u->results[0]) u->results[0] = ig_emit_reshape(u, u->results[0], shape);
}

/* It worked on all the axes from `axis` on, taken together. */
static void softmax(ig_upgrade *u) {
    int64_t axis = ig_take_int(u, "axis", 1);
    ig_set_int(u->node, "axis", -1);
    if (axis != -1) run_on_matrix(u, axis);
}

static ig_value *emit_vector(ig_upgrade *u, ig_value *x) {
    return ig_emit_op(u, "Reshape", IG_VALUES(x, ig_emit_index(u, -1)));
}

static void drop_outputs(ig_upgrade *u, int kept) {
    while (u->node->out_count > kept) {
        int last = u->node->out_count - 1;
        ig_set_output(u->node, last, NULL);
        u->results[last] = NULL;
        u->node->out_count = last;
    }
}

/* Further outputs meant training. Without `spatial`, each position had statistics of its own;
 * but MXNet wrote spatial=0 beside one statistic for each channel. */
static void batch_normalization(ig_upgrade *u) {
    bool training = !ig_take_int(u, "is_test", 0) && u->node->out_count > 1;
    const ig_value *scale = ig_input(u->node, 1);
    bool per_position = !ig_take_int(u, "spatial", 1) && scale && scale->fact.type.rank != 1;
    drop_outputs(u, !training || per_position ? 1 : 3);
    if (training) ig_set_int(u->node, "training_mode", 1);
    if (!per_position) return;
    for (int i = 1; i < u->node->in_count; i++)
        ig_set_input(u->node, i, emit_vector(u, u->node->in[i]));
    run_on_matrix(u, 1);
}

/* The scale and bias had one element for each group. */
static void group_normalization(ig_upgrade *u) {
    ig_value *channels = ig_emit_dims(u, ig_input(u->node, 0), 1, 2);
    for (int i = 1; i < u->node->in_count; i++) {
        ig_value *groups = ig_emit_shape(u, u->node->in[i]);
        ig_value *group_size = ig_emit_op(u, "Div", IG_VALUES(channels, groups));
        ig_value *column =
            ig_emit_op(u, "Unsqueeze", IG_VALUES(u->node->in[i], ig_emit_index(u, 1)));
        ig_value *repeated = ig_emit_op(u, "Expand", IG_VALUES(column, group_size));
        ig_set_input(u->node, i, emit_vector(u, repeated));
    }
}

/* Nothing is dropped in inference. The mask once had the type of the data. */
static void dropout(ig_upgrade *u) {
    ig_remove_attr(u->node, "is_test");
    ig_remove_attr(u->node, "ratio");
    u->after = true;
    if (u->opset < 10 && u->node->out_count > 1)
        u->results[1] = ig_emit_op(u, "CastLike", IG_VALUES(u->results[1], ig_input(u->node, 0)));
}

/* It took a count and an axis, instead of a count for each axis. */
static void tile(ig_upgrade *u) {
    if (u->node->in_count != 3) return;
    ig_value *count = emit_vector(u, ig_emit_int64(u, u->node->in[1]));
    ig_value *axis = emit_vector(u, ig_emit_int64(u, u->node->in[2]));
    ig_value *ones = ig_emit_ones(u, ig_emit_shape(u, u->node->in[0]));
    ig_remove_input(u->node, 2);
    ig_set_input(u->node, 1, ig_emit_op(u, "ScatterElements", IG_VALUES(ones, axis, count)));
}

/* A negative index selected nothing, instead of counting from the end. */
static void one_hot(ig_upgrade *u) {
    ig_value *indices = ig_emit_int64(u, ig_input(u->node, 0));
    ig_value *negative =
        ig_emit_op(u, "Less", IG_VALUES(indices, ig_add_scalar(u->g, IG_INT64, 0)));
    ig_value *past_end = ig_add_scalar(u->g, IG_INT64, (double)IG_MAX_ELEMENTS);
    ig_set_input(u->node, 0, ig_emit_op(u, "Where", IG_VALUES(negative, past_end, indices)));
}

static void round_asymmetric(ig_node *resize, const char *rounding) {
    ig_set_string(resize, "coordinate_transformation_mode", "asymmetric");
    ig_set_string(resize, "nearest_mode", rounding);
}

static bool may_shrink(const ig_value *scales) {
    const ig_tensor *known = scales ? scales->fact.constant : NULL;
    if (!known || known->dtype != IG_FLOAT32) return true;
    for (int64_t i = 0; i < ig_count(known); i++)
        if (ig_get(known, i) < 1) return true;
    return false;
}

/* The first Resize rounded up along the axes that shrink, and down along those that grow. */
static void first_resize(ig_upgrade *u) {
    ig_value *scales = ig_input(u->node, 1);
    const ig_attr *mode = ig_find_attr(u->node, "mode");
    bool nearest = !mode || (mode->kind == IG_ATTR_STRING && !strcmp(mode->s, "nearest"));
    if (nearest && may_shrink(scales)) {
        ig_value *one = ig_add_scalar(u->g, IG_FLOAT32, 1);
        ig_value *down = ig_emit_op(u, "Min", IG_VALUES(scales, one));
        ig_value *shrunk = ig_emit_op(u, "Resize", IG_VALUES(ig_input(u->node, 0), NULL, down));
        round_asymmetric(shrunk->producer, "ceil");
        ig_set_input(u->node, 0, shrunk);
        scales = ig_emit_op(u, "Max", IG_VALUES(scales, one));
    }
    ig_set_input(u->node, 1, NULL);
    ig_set_input(u->node, 2, scales);
    round_asymmetric(u->node, "floor");
}

/* An input that was not wanted had to be an empty tensor. */
static void resize(ig_upgrade *u) {
    if (u->opset < 11) first_resize(u);
    for (int i = 1; i < u->node->in_count; i++) {
        const ig_value *input = u->node->in[i];
        if (input && input->fact.constant && !ig_count(input->fact.constant))
            ig_set_input(u->node, i, NULL);
    }
}

const ig_upgrade_rule ig_meaning_upgrades[] = {
    {"Add", 7, broadcast, NULL},
    {"And", 7, broadcast, NULL},
    {"BatchNormalization", 14, batch_normalization, NULL},
    {"Div", 7, broadcast, NULL},
    {"Dropout", 12, dropout, NULL},
    {"Equal", 7, broadcast, NULL},
    {"Greater", 7, broadcast, NULL},
    {"GroupNormalization", 21, group_normalization, NULL},
    {"Hardmax", 13, softmax, NULL},
    {"Less", 7, broadcast, NULL},
    {"LogSoftmax", 13, softmax, NULL},
    {"Mul", 7, broadcast, NULL},
    {"OneHot", 11, one_hot, NULL},
    {"Or", 7, broadcast, NULL},
    {"Pow", 7, broadcast, NULL},
    {"PRelu", 7, prelu, NULL},
    {"Resize", 13, resize, NULL},
    {"Scan", 9, ig_upgrade_batched_scan, NULL},
    {"Softmax", 13, softmax, NULL},
    {"Sub", 7, broadcast, NULL},
    {"Tile", 6, tile, NULL},
    {"Xor", 7, broadcast, NULL},
    {0},
};
