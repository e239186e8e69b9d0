/* Widening and narrowing rows of tensor elements. */
#include "ops/nn/numbers.h"

#include "ops/tensor/copy.h"

#include <math.h>

void ig_widen_reals(const ig_tensor *t, int64_t first, int64_t stride, int64_t count, double *to) {
    if (t->dtype == IG_FLOAT32) {
        const float *from = t->data;
        for (int64_t i = 0; i < count; i++) to[i] = from[first + i * stride];
    } else if (t->dtype == IG_FLOAT64) {
        const double *from = t->data;
        for (int64_t i = 0; i < count; i++) to[i] = from[first + i * stride];
    } else {
        for (int64_t i = 0; i < count; i++) to[i] = ig_get(t, first + i * stride);
    }
}

void ig_widen_numbers(const ig_tensor *t, int64_t first, int64_t stride, int64_t count,
                      ig_number *to) {
    if (t->dtype == IG_FLOAT32) {
        const float *from = t->data;
        for (int64_t i = 0; i < count; i++) to[i].real = from[first + i * stride];
    } else if (t->dtype == IG_FLOAT64) {
        const double *from = t->data;
        for (int64_t i = 0; i < count; i++) to[i].real = from[first + i * stride];
    } else if (t->dtype == IG_INT8) {
        const int8_t *from = t->data;
        for (int64_t i = 0; i < count; i++)
            to[i].whole = (uint64_t)(int64_t)from[first + i * stride];
    } else if (t->dtype == IG_INT16) { /* what quantized operands become */
        const int16_t *from = t->data;
        for (int64_t i = 0; i < count; i++) to[i].whole = (uint64_t)from[first + i * stride];
    } else {
        for (int64_t i = 0; i < count; i++) to[i] = ig_get_number(t, first + i * stride);
    }
}

void ig_narrow_reals(ig_tensor *t, int64_t first, int64_t stride, int64_t count,
                     const double *from) {
    if (t->dtype == IG_FLOAT32) {
        float *to = t->data;
        for (int64_t i = 0; i < count; i++) to[first + i * stride] = (float)from[i];
    } else {
        for (int64_t i = 0; i < count; i++) ig_put_nearest(t, first + i * stride, from[i]);
    }
}

ig_number ig_get_number(const ig_tensor *t, int64_t index) {
    if (ig_is_integer(t->dtype)) return (ig_number){.whole = (uint64_t)ig_get_int(t, index)};
    return (ig_number){.real = ig_get(t, index)};
}

void ig_put_number(ig_tensor *t, int64_t index, ig_number value) {
    if (ig_is_integer(t->dtype))
        ig_put_int(t, index, (int64_t)value.whole);
    else
        ig_put(t, index, value.real);
}

/* The bits of the integer of this type that is nearest to `value`. NaN gives 0. */
static uint64_t nearest_integer(ig_dtype dtype, double value) {
    bool is_signed = ig_dtype_in(dtype, IG_SIGNED);
    uint64_t highest = UINT64_MAX >> (64 - ig_dtype_bits(dtype) + is_signed);
    value = nearbyint(value);
    if (value >= (double)highest) return highest;
    if (value > 0) return (uint64_t)value;
    if (!is_signed || isnan(value)) return 0;
    return value < -(double)highest ? ~highest : (uint64_t)(int64_t)value;
}

void ig_put_nearest(ig_tensor *t, int64_t index, double value) {
    if (ig_dtype_in(t->dtype, IG_INTEGERS))
        ig_put_int(t, index, (int64_t)nearest_integer(t->dtype, value));
    else
        ig_put(t, index, value);
}

ig_tensor *ig_tensor_like(ig_arena *arena, ig_dtype dtype, const ig_tensor *like) {
    return ig_new_tensor(arena, dtype, like->rank, like->dim);
}

ig_tensor *ig_permuted(ig_arena *arena, const ig_tensor *t, const int *order) {
    int64_t dims[IG_MAX_RANK];
    for (int i = 0; i < t->rank; i++) dims[i] = t->dim[order[i]];
    ig_tensor *to = ig_new_tensor(arena, t->dtype, t->rank, dims);
    ig_permute_into(to, t, order);
    return to;
}

double ig_dot(const double *a, const double *b, int64_t count) {
    /* Separate sums do not wait for each other, and may share a vector register. */
    double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        s0 += a[i] * b[i];
        s1 += a[i + 1] * b[i + 1];
        s2 += a[i + 2] * b[i + 2];
        s3 += a[i + 3] * b[i + 3];
    }
    for (; i < count; i++) s0 += a[i] * b[i];
    return (s0 + s2) + (s1 + s3);
}
