/* Sequences that a loop only appends to. Each trip is handed just the last items, if any, so that
 * it costs the same however long the sequence has grown. */
#ifndef IG_OPS_TENSOR_APPENDING_H
#define IG_OPS_TENSOR_APPENDING_H

#include "ops/tensor/body.h"

typedef struct ig_appending {
    ig_holder whole;
    int64_t earliest; /* the lowest position that the body reads, from the end; 0 if none */
    ig_tensor tail;   /* what the body is handed */
} ig_appending;

/* NULL unless `initial` is a sequence, and the body's `input` only grows on its way to `output`. */
ig_appending *ig_start_appending(ig_arena *scratch, const ig_tensor *initial, const ig_value *input,
                                 int output);
/* `result` is what the body made of the tail. */
void ig_append_result(ig_arena *scratch, ig_appending *list, const ig_tensor *result);

#endif
