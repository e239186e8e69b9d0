/* NonMaxSuppression. Overlaps are float32, like the thresholds that they are compared with. */
#include "ops/nn/boxes.h"

#include "ops/checks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BOXES, SCORES, MOST_PER_CLASS, OVERLAP_THRESHOLD, SCORE_THRESHOLD };

ig_box ig_box_of(const float *coordinates, bool centered) {
    ig_box box;
    for (int i = 0; i < 2; i++) {
        float a = coordinates[i], b = coordinates[i + 2];
        box.low[i] = centered ? a - b / 2 : fminf(a, b);
        box.high[i] = centered ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static float area_of(const ig_box *box) {
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

float ig_box_overlap(const ig_box *a, const ig_box *b) {
    ig_box common;
    for (int i = 0; i < 2; i++) {
        common.low[i] = a->low[i] > b->low[i] ? a->low[i] : b->low[i];
        common.high[i] = a->high[i] < b->high[i] ? a->high[i] : b->high[i];
        if (common.high[i] <= common.low[i]) return 0;
    }
    return area_of(&common) / (area_of(a) + area_of(b) - area_of(&common));
}

static int compare_detections(const void *left, const void *right) {
    const ig_detection *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void ig_sort_detections(ig_detection *detections, size_t count) {
    if (count) qsort(detections, count, sizeof *detections, compare_detections);
}

static ig_status check_inputs(const ig_fact *const *in) {
    IG_TRY(ig_expect_shape(in[BOXES], "input boxes",
                           IG_DIMS(IG_DIM_UNKNOWN, IG_DIM_UNKNOWN, ig_dim_of(4))));
    const ig_dim *boxes = in[BOXES]->type.dim;
    return ig_expect_shape(in[SCORES], "input scores", IG_DIMS(boxes[0], IG_DIM_UNKNOWN, boxes[1]));
}

static ig_status suppression_shape(const ig_shape_call *s) {
    int64_t centered;
    s->out[0].type = ig_tensor_type(IG_INT64, IG_DIMS(IG_DIM_UNKNOWN, ig_dim_of(3)));
    IG_TRY(ig_attr_between(s->node, "center_point_box", 0, 1, &centered));
    return check_inputs(s->in);
}

ig_status ig_read_box_limits(const ig_tensor *const *in, ig_box_limits *to) {
    ig_fact boxes = {.type = ig_type_of(in[BOXES])}, scores = {.type = ig_type_of(in[SCORES])};
    IG_TRY(check_inputs((const ig_fact *[]){&boxes, &scores}));
    const ig_tensor *given[SCORE_THRESHOLD + 1] = {0};
    for (int i = MOST_PER_CLASS; i <= SCORE_THRESHOLD; i++) {
        if (in[i] && ig_count(in[i]) > 1)
            return IG_INVALID("input %d has shape %s, expected one element", i,
                              IG_SHAPE_TEXT(in[i]));
        if (in[i] && ig_count(in[i])) given[i] = in[i];
    }
    *to = (ig_box_limits){.has_score = given[SCORE_THRESHOLD]};
    if (given[MOST_PER_CLASS]) to->count = ig_get_int(given[MOST_PER_CLASS], 0);
    if (given[OVERLAP_THRESHOLD]) to->overlap = (float)ig_get(given[OVERLAP_THRESHOLD], 0);
    if (to->has_score) to->score = (float)ig_get(given[SCORE_THRESHOLD], 0);
    if (to->overlap >= 0 && to->overlap <= 1) return IG_OK;
    return IG_INVALID("iou_threshold is %g, expected 0 to 1", to->overlap);
}

/* Leaves one class's survivors at the start of `found`, and returns their number. */
static int64_t suppress(const float *boxes, const float *scores, int64_t count, bool centered,
                        const ig_box_limits *limit, ig_detection *found) {
    int64_t candidates = 0, kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (limit->has_score ? scores[i] > limit->score : !isnan(scores[i]))
            found[candidates++] = (ig_detection){ig_box_of(boxes + 4 * i, centered), scores[i], i};
    ig_sort_detections(found, (size_t)candidates);
    for (int64_t i = 0; i < candidates && kept < limit->count; i++) {
        int64_t rival = 0;
        while (rival < kept && !(ig_box_overlap(&found[rival].box, &found[i].box) > limit->overlap))
            rival++;
        if (rival == kept) found[kept++] = found[i];
    }
    return kept;
}

static ig_status suppression_reference(const ig_call *c) {
    ig_box_limits limit;
    IG_TRY(ig_read_box_limits(c->in, &limit));
    bool centered = ig_attr_int(c->node, "center_point_box");
    int64_t classes = c->in[SCORES]->dim[1], count = c->in[SCORES]->dim[2];
    int64_t lists = count ? c->in[SCORES]->dim[0] * classes : 0;
    ig_detection *found = IG_NEW(c->scratch, ig_detection, lists ? count : 0);
    IG_LIST(int64_t) selected = {0};
    for (int64_t list = 0; list < lists; list++) {
        int64_t image = list / classes;
        int64_t kept = suppress((const float *)c->in[BOXES]->data + image * count * 4,
                                (const float *)c->in[SCORES]->data + list * count, count, centered,
                                &limit, found);
        for (int64_t i = 0; i < kept; i++) {
            IG_PUSH(c->scratch, selected, image);
            IG_PUSH(c->scratch, selected, list % classes);
            IG_PUSH(c->scratch, selected, found[i].index);
        }
    }
    ig_tensor shape = ig_tensor_of(IG_INT64, 2, (int64_t[]){(int64_t)selected.count / 3, 3});
    IG_TRY(ig_allocate(c, 0, &shape));
    if (selected.count) memcpy(c->out[0]->data, selected.items, selected.count * sizeof(int64_t));
    return IG_OK;
}

const ig_op ig_box_ops[] = {
    {.name = "NonMaxSuppression",
     .since = 10,
     .inputs = "T T l? T? T?",
     .T = IG_ONLY(IG_FLOAT32),
     .attrs = IG_ATTRS(IG_INT("center_point_box", 0)),
     .flags = IG_OP_SIZES_ITSELF,
     .shape = suppression_shape,
     .reference = suppression_reference},
    {0},
};
