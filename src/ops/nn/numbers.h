/* Rows of tensor elements, widened so that one loop serves every element type. */
#ifndef IG_OPS_NN_NUMBERS_H
#define IG_OPS_NN_NUMBERS_H

#include "base/tensor.h"

/* `whole` for an element of an integer tensor, where sums and products wrap; else `real`. */
typedef union ig_number {
    double real;
    uint64_t whole;
} ig_number;

/* These read or write `count` elements, `stride` apart, from element `first` on. */
void ig_widen_numbers(const ig_tensor *t, int64_t first, int64_t stride, int64_t count,
                      ig_number *to);
void ig_widen_reals(const ig_tensor *t, int64_t first, int64_t stride, int64_t count, double *to);
/* An integer tensor gets the nearest value in its range. */
void ig_narrow_reals(ig_tensor *t, int64_t first, int64_t stride, int64_t count,
                     const double *from);

ig_number ig_get_number(const ig_tensor *t, int64_t index);
void ig_put_number(ig_tensor *t, int64_t index, ig_number value);
/* Rounds ties to even, and clamps, if `t` holds integers. */
void ig_put_nearest(ig_tensor *t, int64_t index, double value);

/* A zeroed tensor of the shape of `like`. */
ig_tensor *ig_tensor_like(ig_arena *arena, ig_dtype dtype, const ig_tensor *like);
/* A dense copy whose axis i is axis order[i] of `t`. */
ig_tensor *ig_permuted(ig_arena *arena, const ig_tensor *t, const int *order);

double ig_dot(const double *a, const double *b, int64_t count);

static inline ig_number ig_add_numbers(bool integer, ig_number a, ig_number b) {
    if (integer) return (ig_number){.whole = a.whole + b.whole};
    return (ig_number){.real = a.real + b.real};
}

#endif
