/* Values with concrete shapes: constants, and whatever flows through a run. A tensor never owns
 * its data. */
#ifndef IG_BASE_TENSOR_H
#define IG_BASE_TENSOR_H

#include "base/arena.h"
#include "base/dtype.h"
#include "base/sizes.h"

enum { IG_MAX_RANK = 12 };
/* No tensor has more elements, so that byte counts and sums of them cannot overflow. */
#define IG_MAX_ELEMENTS ((int64_t)1 << 48)

/* Every kind of value is plain bytes that may be copied. A string element points at its text. A
 * sequence has rank 1, the dtype of its tensors, and `const ig_tensor *` elements. What they
 * point at is immutable, and lives until the run ends. An optional is the value itself, or
 * IG_NONE, which has rank 0 and no bytes. */
struct ig_tensor {
    ig_kind kind;
    ig_dtype dtype;
    int rank;
    int64_t dim[IG_MAX_RANK];
    /* Elements from one row of the last axis to the next, or 0 if rows are dense. Only tactics
     * that ask for it ever see another value than 0. */
    int64_t row_stride;
    void *data;
};

/* Room for "[2,3,4]" at any rank; ig_shape_text(t).text lasts for the enclosing expression. */
typedef struct ig_shape_text {
    char text[IG_MAX_RANK * 21 + 3];
} ig_shape_text;

ig_shape_text ig_dims_text(int rank, const int64_t *dims);
#define IG_SHAPE_TEXT(tensor) (ig_dims_text((tensor)->rank, (tensor)->dim).text)

/* Refuses a rank over IG_MAX_RANK, a negative dimension, or more than IG_MAX_ELEMENTS. */
ig_status ig_check_dims(int rank, const int64_t *dims);

/* A tensor with no data yet. The dimensions have passed ig_check_dims. */
ig_tensor ig_tensor_of(ig_dtype dtype, int rank, const int64_t *dims);
/* The same in an arena, with zeroed data. */
ig_tensor *ig_new_tensor(ig_arena *arena, ig_dtype dtype, int rank, const int64_t *dims);
/* A dense, aligned copy, with its own strings and sequence items. */
ig_tensor *ig_clone_tensor(ig_arena *arena, const ig_tensor *tensor);
/* A complex tensor as its real and imaginary parts in turn; any other tensor as it is. */
ig_tensor ig_real_view(const ig_tensor *tensor);
/* `tensor` itself if its data is aligned for its type, else a copy. */
const ig_tensor *ig_aligned_tensor(ig_arena *arena, const ig_tensor *tensor);

/* The product of the dimensions in [first, end). */
static inline int64_t ig_count_between(const ig_tensor *t, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++) count *= t->dim[i];
    return count;
}

static inline int64_t ig_count_from(const ig_tensor *t, int first) {
    return ig_count_between(t, first, t->rank);
}

static inline int64_t ig_count(const ig_tensor *t) {
    return ig_count_between(t, 0, t->rank);
}

/* Elements from one row of the last axis to the next. */
static inline int64_t ig_row_stride(const ig_tensor *t) {
    if (t->row_stride) return t->row_stride;
    return t->rank ? t->dim[t->rank - 1] : 1;
}

/* The width of one element as it is stored: for a sequence, that of a pointer. */
int ig_element_bits(const ig_tensor *t);
/* What the address of an element of this type is a multiple of. */
size_t ig_dtype_alignment(ig_dtype dtype);

/* Same kind, element type and dimensions. */
bool ig_same_layout(const ig_tensor *a, const ig_tensor *b);
/* Row-major strides, in elements. */
void ig_strides(const ig_tensor *t, int64_t *strides);
/* Strides that read `t` as if it were broadcast to `rank` axes: 0 along those of size 1. */
void ig_broadcast_strides(const ig_tensor *t, int rank, int64_t *strides);
/* Steps a row-major index; false when it wraps back to all zeros. */
bool ig_next_index(int rank, const int64_t *dims, int64_t *index);
/* The dot product of an index and strides. */
int64_t ig_offset(int rank, const int64_t *index, const int64_t *strides);

/* Elements of a dense tensor of any real or bool type, at any alignment. Integers go through
 * the _int pair, which never rounds: uint64 travels as its bit pattern, and a store wraps.
 * Storing a double into an integer truncates, and into a bool tests for non-zero. */
double ig_get(const ig_tensor *t, int64_t index);
void ig_put(ig_tensor *t, int64_t index, double value);
int64_t ig_get_int(const ig_tensor *t, int64_t index);
void ig_put_int(ig_tensor *t, int64_t index, int64_t value);
/* The raw bits of an element of 64 bits or fewer. */
uint64_t ig_get_bits(const ig_tensor *t, int64_t index);
void ig_put_bits(ig_tensor *t, int64_t index, uint64_t bits);

/* Copies elements between dense tensors of one type, packed and string types included. */
void ig_copy_elements(ig_tensor *to, int64_t to_index, const ig_tensor *from, int64_t from_index,
                      int64_t count);
/* Copies all of `from` to `to`, which has as many elements. Either may have a row stride, if both
 * have the same last dimension. */
void ig_copy_tensor(ig_tensor *to, const ig_tensor *from);
/* Zeros, false or empty strings. */
void ig_zero_tensor(ig_tensor *t);

static inline const ig_tensor **ig_items(const ig_tensor *sequence) {
    return (const ig_tensor **)sequence->data;
}

#endif
