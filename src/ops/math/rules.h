/* Checks and shape rules that the math operators share. */
#ifndef IG_OPS_MATH_RULES_H
#define IG_OPS_MATH_RULES_H

#include "ops/checks.h"

#define IG_WIDE_INTEGERS                                                                           \
    (IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64) | IG_ONLY(IG_UINT32) | IG_ONLY(IG_UINT64))

/* The flags of an elementwise operator whose kernel walks c->first to c->end. */
enum { IG_POINTWISE = IG_OP_ANY_RANK | IG_OP_ELEMENTWISE | IG_OP_RANGED };

/* Adds an axis to a set of them, a bit each. */
ig_status ig_add_axis(int64_t axis, int rank, uint32_t *axes);
/* The "axis" attribute of a node that has passed its rule. */
int ig_own_axis(const ig_call *c);

/* out[0] has in[0]'s element type, and the shape of all the inputs broadcast together. */
ig_status ig_shape_broadcast(const ig_shape_call *s);
/* out[0] is like in[0], which has the axis that the "axis" attribute names. */
ig_status ig_shape_along_axis(const ig_shape_call *s);
/* out[0] has the "shape" attribute's dimensions, and the float type that `dtype_name` names. */
ig_status ig_shape_from_attribute(const ig_shape_call *s, const char *dtype_name);

/* The nearest value of a float type. */
static inline double ig_round_to(ig_dtype dtype, double value) {
    if (dtype == IG_FLOAT32) return (float)value;
    if (dtype == IG_FLOAT64) return value;
    return ig_decode_float(dtype, ig_encode_float(dtype, value, false));
}

/* Orders two integers of a type, as ig_get_int gives them. */
static inline bool ig_integer_less(ig_dtype dtype, int64_t a, int64_t b) {
    return dtype == IG_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

static inline int64_t ig_wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t ig_wrapping_sub(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static inline int64_t ig_wrapping_mul(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static inline int64_t ig_wrapping_abs(ig_dtype dtype, int64_t a) {
    return ig_integer_less(dtype, a, 0) ? ig_wrapping_sub(0, a) : a;
}

/* The range of an integer type or of bool, as ig_get_int gives them. */
int64_t ig_lowest_integer(ig_dtype dtype);
int64_t ig_highest_integer(ig_dtype dtype);

#endif
