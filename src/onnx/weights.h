/* The named weights in a model's skeleton, and giving them other values. */
#ifndef IG_ONNX_WEIGHTS_H
#define IG_ONNX_WEIGHTS_H

#include "onnx/onnx.h"

typedef struct ig_weight {
    const char *name; /* unique in the list */
    ig_tensor tensor; /* unaligned; its data is NULL if it has been stripped */
    ig_bytes proto;   /* in the skeleton */
    int64_t blob;     /* -1 if the skeleton holds its data */
    bool is_nested;   /* in a subgraph or function, so that its name yields to the main graph's */
} ig_weight;

typedef IG_LIST(ig_weight) ig_weights;

/* The numeric initializers and Constant nodes of all graphs and functions, in the file's order. */
ig_status ig_list_weights(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs,
                          ig_weights *weights);
uint64_t ig_digest_weights(const ig_weights *weights);
/* Of what a refit cannot change: operators, attributes and sparse tensors. 0 if there are none. The
 * skeleton's weights have been listed, which checks it. */
uint64_t ig_digest_structure(ig_bytes skeleton, const ig_blobs *blobs);
/* Makes the skeleton and blobs that hold what the listed weights' `tensor`s now point at. */
void ig_replace_weights(ig_arena *arena, const ig_weights *weights, ig_bytes *skeleton,
                        ig_blobs *blobs);
/* A stripped weight's blob is empty, which no other is. */
bool ig_is_stripped(const ig_blobs *blobs);

#endif
