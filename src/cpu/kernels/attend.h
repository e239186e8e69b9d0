/* Attention, under the tactics of every operator that has it. */
#ifndef IG_CPU_KERNELS_ATTEND_H
#define IG_CPU_KERNELS_ATTEND_H

#include "backend/scratch.h"
#include "cpu/vec.h"
#include "ops/fused/quantized.h"

/* A float32 tensor, seen as [batch, heads, length, size]. */
typedef struct ig_head_rows {
    float *data;
    int64_t batch_step, head_step, row_step;
} ig_head_rows;

/* Of [batch, heads, length, size], or of [batch, length, heads * size]. */
static inline ig_head_rows ig_head_rows_of(const ig_tensor *t, int64_t size) {
    int64_t stride = ig_row_stride(t), plane = t->dim[t->rank - 2] * stride;
    if (t->rank == 3) return (ig_head_rows){t->data, plane, size, stride};
    return (ig_head_rows){t->data, t->dim[1] * plane, plane, stride};
}

static inline float *ig_head_row(const ig_head_rows *h, int64_t batch, int64_t head, int64_t row) {
    return h->data + batch * h->batch_step + head * h->head_step + row * h->row_step;
}

typedef struct ig_attending {
    /* Set before planning. No size is 0, and `key_heads` divides `heads`. */
    int64_t batch, heads, key_heads, queries, keys, size, value_size;
    float scale;
    bool zero_nan_rows, mask_replaces;
    const ig_tensor *mask; /* may be NULL; float32, unless programs read it */
    int64_t mask_strides[4];
    const ig_attention_programs *programs; /* NULL but for a RoundedAttention, whose scale is 1 */
    int64_t window; /* with `earlier`: the most keys that a query sees; 0 is all */

    /* Set by planning. In floats: a row of scores, and the parts of a workspace. */
    int64_t block_rows, blocks;
    int64_t score_stride, key_floats, value_floats;
    ig_workspace space;

    /* Set for each run, in a copy. */
    ig_head_rows q, k, v, y;
    /* NULL, or both for each item of the batch: the keys that precede its first query's own, past
     * which a query sees none; and the values that are not padding, which counts as zeros. */
    const int64_t *earlier, *lengths;
    const ig_launch *launch;
} ig_attending;

#define ig_plan_attending IG_ISA(ig_plan_attending)
void ig_plan_attending(ig_attending *a, ig_launch *launch);

#define ig_attend_heads IG_ISA(ig_attend_heads)
void ig_attend_heads(const ig_attending *a);

#endif
