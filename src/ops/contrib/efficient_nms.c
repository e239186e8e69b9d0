/* TensorRT's EfficientNMS_TRT plug-in: suppression over all classes, with outputs of fixed size. */
#include "ops/checks.h"
#include "ops/nn/boxes.h"

#include <math.h>

enum { BOXES, SCORES, ANCHORS };
enum { COUNTS, FOUND_BOXES, FOUND_SCORES, FOUND_CLASSES };
enum { MOST_CANDIDATES = 5000 }; /* the plug-in looks no further */

static ig_status check_boxes(const ig_shape_call *s) {
    const ig_dim *scores = s->in[SCORES]->type.dim;
    const ig_type *boxes = &s->in[BOXES]->type;
    ig_dim any = IG_DIM_UNKNOWN, four = ig_dim_of(4), one = ig_dim_of(1);
    IG_TRY(ig_expect_rank(s->in[SCORES], "input scores", 3, 4));
    if (s->in[SCORES]->type.rank == 4)
        IG_TRY(ig_expect_shape(s->in[SCORES], "input scores", IG_DIMS(any, any, any, one)));
    const ig_fact *anchors = s->in[ANCHORS];
    bool shared = anchors && anchors->type.rank > 0 && ig_dim_is(anchors->type.dim[0], 1);
    IG_TRY(ig_expect_shape(anchors, "input anchors",
                           IG_DIMS(shared ? one : scores[0], scores[1], four)));
    if (boxes->rank != 4)
        return ig_expect_shape(s->in[BOXES], "input boxes", IG_DIMS(scores[0], scores[1], four));
    ig_dim classes = ig_dim_is(boxes->dim[2], 1) ? one : scores[2];
    return ig_expect_shape(s->in[BOXES], "input boxes",
                           IG_DIMS(scores[0], scores[1], classes, four));
}

static ig_status efficient_shape(const ig_shape_call *s) {
    int64_t most, coding;
    IG_TRY(ig_attr_count(s->node, "max_output_boxes", &most));
    IG_TRY(ig_attr_between(s->node, "box_coding", 0, 1, &coding));
    IG_TRY(check_boxes(s));
    ig_dtype dtype = s->in[BOXES]->type.dtype;
    ig_dim batch = s->in[SCORES]->type.dim[0];
    s->out[COUNTS].type = ig_tensor_type(IG_INT32, IG_DIMS(batch, ig_dim_of(1)));
    s->out[FOUND_BOXES].type = ig_tensor_type(dtype, IG_DIMS(batch, ig_dim_of(most), ig_dim_of(4)));
    s->out[FOUND_SCORES].type = ig_tensor_type(dtype, IG_DIMS(batch, ig_dim_of(most)));
    s->out[FOUND_CLASSES].type = ig_tensor_type(IG_INT32, IG_DIMS(batch, ig_dim_of(most)));
    return IG_OK;
}

static void read_coordinates(const ig_tensor *t, int64_t box, float *to) {
    for (int i = 0; i < 4; i++) to[i] = (float)ig_get(t, box * 4 + i);
}

/* `index` counts the scores of one image. */
static ig_box decode_box(const ig_call *c, int64_t image, int64_t index, bool centered) {
    const ig_tensor *boxes = c->in[BOXES], *anchors = c->in[ANCHORS];
    int64_t count = c->in[SCORES]->dim[1], classes = c->in[SCORES]->dim[2], place = index / classes;
    bool per_class = boxes->rank == 4 && boxes->dim[2] > 1;
    float box[4], anchor[4];
    read_coordinates(boxes, per_class ? image * count * classes + index : image * count + place,
                     box);
    if (!anchors) return ig_box_of(box, centered);
    read_coordinates(anchors, (anchors->dim[0] > 1 ? image * count : 0) + place, anchor);
    for (int i = 0; i < 2; i++) {
        box[i] = anchor[i] + (centered ? box[i] * anchor[i + 2] : box[i]);
        box[i + 2] = centered ? anchor[i + 2] * expf(box[i + 2]) : anchor[i + 2] + box[i + 2];
    }
    return ig_box_of(box, centered);
}

/* Lists one image's best candidates in order, without their boxes. */
static int64_t find_candidates(const ig_call *c, int64_t image, ig_detection *found) {
    const ig_tensor *scores = c->in[SCORES];
    int64_t size = ig_count_from(scores, 1), classes = scores->dim[2], count = 0;
    int64_t background = ig_attr_int(c->node, "background_class");
    bool sigmoid = ig_attr_int(c->node, "score_activation");
    float threshold = ig_attr_float(c->node, "score_threshold");
    for (int64_t i = 0; i < size; i++) {
        double raw = ig_get(scores, image * size + i);
        float score = (float)(sigmoid ? 1 / (1 + exp(-raw)) : raw);
        if (score >= threshold && i % classes != background)
            found[count++] = (ig_detection){.score = score, .index = i};
    }
    ig_sort_detections(found, (size_t)count);
    return ig_min(count, MOST_CANDIDATES);
}

static void put_detection(const ig_call *c, int64_t slot, const ig_detection *d) {
    for (int i = 0; i < 2; i++) {
        ig_put(c->out[FOUND_BOXES], slot * 4 + i, d->box.low[i]);
        ig_put(c->out[FOUND_BOXES], slot * 4 + 2 + i, d->box.high[i]);
    }
    ig_put(c->out[FOUND_SCORES], slot, d->score);
    ig_put_int(c->out[FOUND_CLASSES], slot, d->index % c->in[SCORES]->dim[2]);
}

static void detect(const ig_call *c, int64_t image, ig_detection *found) {
    int64_t count = find_candidates(c, image, found), kept = 0, most = c->out[FOUND_SCORES]->dim[1];
    /* Ignoring classes is the same as having one. */
    int64_t classes = ig_attr_int(c->node, "class_agnostic") ? 1 : c->in[SCORES]->dim[2];
    bool centered = ig_attr_int(c->node, "box_coding");
    float threshold = ig_attr_float(c->node, "iou_threshold");
    for (int64_t i = 0; i < count && kept < most; i++) {
        ig_detection next = found[i];
        next.box = decode_box(c, image, next.index, centered);
        bool suppressed = false;
        for (int64_t j = 0; j < kept && !suppressed; j++)
            suppressed = (found[j].index - next.index) % classes == 0 &&
                         ig_box_overlap(&found[j].box, &next.box) >= threshold;
        if (suppressed) continue;
        put_detection(c, image * most + kept, &next);
        found[kept++] = next;
    }
    ig_put_int(c->out[COUNTS], image, kept);
}

static ig_status efficient_reference(const ig_call *c) {
    if (!c->in[SCORES]->dim[0]) return IG_OK;
    for (int i = FOUND_BOXES; i <= FOUND_CLASSES; i++) ig_zero_tensor(c->out[i]);
    ig_detection *found = IG_NEW(c->scratch, ig_detection, ig_count_from(c->in[SCORES], 1));
    for (int64_t image = 0; image < c->in[SCORES]->dim[0]; image++) detect(c, image, found);
    return IG_OK;
}

static const ig_attr attributes[] = {
    IG_REQUIRED("background_class", IG_ATTR_INT),
    IG_REQUIRED("box_coding", IG_ATTR_INT),
    IG_INT("class_agnostic", 0),
    IG_REQUIRED("iou_threshold", IG_ATTR_FLOAT),
    IG_REQUIRED("max_output_boxes", IG_ATTR_INT),
    IG_TEXT("plugin_namespace", ""),
    IG_TEXT("plugin_version", "1"),
    IG_REQUIRED("score_activation", IG_ATTR_INT),
    IG_REQUIRED("score_threshold", IG_ATTR_FLOAT),
    {0},
};

#define EFFICIENT_NMS                                                                              \
    .name = "EfficientNMS_TRT", .since = 1, .inputs = "T T T?", .T = IG_FLOATS, .min_outputs = 4,  \
    .max_outputs = 4, .attrs = attributes, .shape = efficient_shape,                               \
    .reference = efficient_reference

const ig_op ig_contrib_efficient_nms_ops[] = {
    {EFFICIENT_NMS, .domain = "TRT"},
    {EFFICIENT_NMS, .domain = IG_ONNX_DOMAIN},
    {0},
};
