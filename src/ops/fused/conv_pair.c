/* The operator that is two convolutions in a row. */
#include "ops/fused/conv_pair.h"

#include "ops/arithmetic.h"
#include "ops/fused/fused.h"
#include "ops/fused/layers.h"
#include "ops/nn/conv.h"
#include "ops/registry.h"

enum {
    DEEPEST = 192,     /* of the first product; past it, the paired tactics gain as much */
    IMAGE_CHANNELS = 4 /* with more, a kernel of several taps is better left to Winograd */
};

#define STAGE_NAMES(prefix)                                                                        \
    {                                                                                              \
        prefix "auto_pad", prefix "dilations", prefix "group", prefix "pads", prefix "strides",    \
            prefix "program"                                                                       \
    }

static const char *const plain_names[IG_STAGE_ATTRS] = STAGE_NAMES("");
static const char *const stage_names[2][IG_STAGE_ATTRS] = {STAGE_NAMES("first_"),
                                                           STAGE_NAMES("second_")};

const ig_node *ig_stage_of(const ig_node *pair, int stage, ig_conv_stage *room) {
    room->node = (ig_node){.op = ig_fused_op("Conv"), .name = pair->name};
    room->node.attrs.items = room->attrs;
    room->node.attrs.count =
        ig_rename_attrs(pair, stage_names[stage], plain_names, IG_STAGE_ATTRS, room->attrs);
    return &room->node;
}

void ig_set_stage(ig_node *pair, int stage, const ig_node *conv) {
    ig_attr attrs[IG_STAGE_ATTRS];
    size_t count = ig_rename_attrs(conv, plain_names, stage_names[stage], IG_STAGE_ATTRS, attrs);
    for (size_t i = 0; i < count; i++) ig_set_attr(pair, attrs[i]);
}

ig_tensor ig_middle_shape(const ig_node *pair, const ig_tensor *x, const ig_tensor *first_weights) {
    ig_conv_stage room;
    ig_fact input = {.type = ig_type_of(x)}, w = {.type = ig_type_of(first_weights)};
    ig_type type = input.type;
    ig_tensor middle = {0};
    ig_status_free(ig_conv_shape(ig_stage_of(pair, 0, &room), &input, &w, NULL, &type));
    ig_type_is_static(&type, &middle);
    return middle;
}

static int64_t step_along(const ig_node *conv, const char *name, size_t axis) {
    ig_ints steps = ig_attr_ints(conv, name);
    return axis < steps.count ? steps.items[axis] : 1;
}

static bool is_image_weight(const ig_tensor *w) {
    return w && w->dtype == IG_FLOAT32 && w->rank == 4 && ig_count(w) > 0;
}

static bool has_common_window(const ig_node *conv, const ig_tensor *w) {
    for (size_t axis = 0; axis < 2; axis++) {
        int64_t kernel = w->dim[axis + 2], stride = step_along(conv, "strides", axis);
        if (step_along(conv, "dilations", axis) != 1 || stride > (kernel == 7 ? 1 : 2))
            return false;
        if (kernel != 3 && kernel != 5 && kernel != 7) return false;
    }
    return true;
}

bool ig_is_depthwise(const ig_node *conv, const ig_tensor *weights) {
    return weights && weights->rank > 2 && ig_count(weights) > 0 && weights->dim[1] == 1 &&
           weights->dim[0] == ig_attr_int(conv, "group");
}

bool ig_suits_conv_pair(const ig_node *first, const ig_tensor *first_weights, const ig_node *second,
                        const ig_tensor *second_weights) {
    if (!is_image_weight(first_weights) || !is_image_weight(second_weights)) return false;
    int64_t channels = first_weights->dim[0];
    if (ig_attr_int(first, "group") != 1 || ig_count_from(first_weights, 1) > DEEPEST) return false;
    if (ig_count_from(first_weights, 2) > 1 && first_weights->dim[1] > IMAGE_CHANNELS) return false;
    return ig_attr_int(second, "group") == channels && second_weights->dim[0] == channels &&
           has_common_window(second, second_weights);
}

/* The input that holds a stage's weights. Its bias is the next. */
static int stage_input(const ig_node *node, int stage) {
    return (ig_is_fused_op(node, "ConvPair") ? 1 : IG_FIRST_STAGE) + 2 * stage;
}

ig_status ig_stage_shape(const ig_shape_call *s, int stage, const ig_fact *x, ig_fact *y) {
    ig_conv_stage room;
    int weights = stage_input(s->node, stage);
    ig_shape_call conv = *s;
    conv.node = ig_stage_of(s->node, stage, &room);
    conv.in = (const ig_fact *[]){x, s->in[weights], s->in[weights + 1]};
    conv.in_count = 3;
    conv.out = y;
    IG_TRY(ig_fused_conv_shape(&conv));
    ig_tensor sizes;
    return ig_type_is_static(&y->type, &sizes) ? ig_check_dims(sizes.rank, sizes.dim) : IG_OK;
}

static ig_status pair_shape(const ig_shape_call *s) {
    ig_fact middle = s->out[0];
    IG_TRY(ig_stage_shape(s, 0, s->in[0], &middle));
    IG_TRY(ig_stage_shape(s, 1, &middle, &s->out[0]));
    ig_type *mean = &s->out[1].type;
    *mean = s->out[0].type;
    for (int axis = 1; axis < mean->rank - 1; axis++) mean->dim[axis] = ig_dim_of(1);
    return IG_OK;
}

ig_status ig_run_stage(const ig_call *c, int stage, const ig_tensor *x, ig_tensor *y,
                       ig_span pixels) {
    ig_conv_stage room;
    int weights = stage_input(c->node, stage);
    ig_call conv = *c;
    conv.node = ig_stage_of(c->node, stage, &room);
    conv.in = (const ig_tensor *[]){x, c->in[weights], c->in[weights + 1]};
    conv.in_count = 3;
    conv.out = &y;
    conv.first = pixels.first * y->dim[y->rank - 1];
    conv.end = pixels.end * y->dim[y->rank - 1];
    return conv.node->op->reference(&conv);
}

static ig_span all_pixels(const ig_tensor *image) {
    return (ig_span){0, ig_count_between(image, 0, image->rank - 1)};
}

static void average_pixels(ig_tensor *mean, const ig_tensor *y) {
    int64_t channels = y->dim[y->rank - 1], pixels = ig_count_between(y, 1, y->rank - 1);
    for (int64_t i = 0; i < ig_count(mean); i++) {
        double sum = 0;
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            sum += ig_get(y, (i / channels * pixels + pixel) * channels + i % channels);
        ig_put(mean, i, sum / (double)pixels);
    }
}

static ig_status pair_reference(const ig_call *c) {
    ig_tensor shape = ig_middle_shape(c->node, c->in[0], c->in[1]);
    ig_tensor *middle = ig_new_tensor(c->scratch, IG_FLOAT32, shape.rank, shape.dim);
    IG_TRY(ig_run_stage(c, 0, c->in[0], middle, all_pixels(middle)));
    IG_TRY(ig_run_stage(c, 1, middle, c->out[0], all_pixels(c->out[0])));
    if (c->out[1]) average_pixels(c->out[1], c->out[0]);
    return IG_OK;
}

static double pair_arithmetic(const ig_call *c) {
    ig_tensor middle = ig_middle_shape(c->node, c->in[0], c->in[1]);
    return ig_filter_operations(&middle, c->in[1]) + ig_filter_operations(c->out[0], c->in[3]);
}

const ig_op ig_conv_pair_ops[] = {
    {.name = "ConvPair",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T? T T?",
     .T = IG_ONLY(IG_FLOAT32),
     .min_outputs = 1,
     .max_outputs = 2,
     .attrs = IG_ATTRS(IG_ATTRS_OF_STAGE("first_"), IG_ATTRS_OF_STAGE("second_")),
     .shape = pair_shape,
     .reference = pair_reference,
     .arithmetic = pair_arithmetic},
    {0},
};
