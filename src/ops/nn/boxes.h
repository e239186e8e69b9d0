/* Scored boxes, for the operators that suppress overlapping ones. */
#ifndef IG_OPS_NN_BOXES_H
#define IG_OPS_NN_BOXES_H

#include "base/tensor.h"

typedef struct ig_box {
    float low[2], high[2];
} ig_box;

typedef struct ig_detection {
    ig_box box;
    float score;
    int64_t index; /* the earlier of two with the same score wins */
} ig_detection;

/* From two opposite corners, or from a centre and a size. */
ig_box ig_box_of(const float *coordinates, bool centered);
/* Intersection over union; 0 if either has no area. */
float ig_box_overlap(const ig_box *a, const ig_box *b);
/* Best first. No score is NaN. */
void ig_sort_detections(ig_detection *detections, size_t count);

/* What NonMaxSuppression keeps of each class. */
typedef struct ig_box_limits {
    int64_t count;
    float overlap, score;
    bool has_score;
} ig_box_limits;

/* Checks all that operator's inputs, and reads the data of those after the scores. */
ig_status ig_read_box_limits(const ig_tensor *const *in, ig_box_limits *to);

#endif
