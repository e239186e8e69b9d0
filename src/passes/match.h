/* The questions that rules ask of a graph. Any value or node passed in may be NULL, unless it is
 * dereferenced by nature (a node whose attributes are read).
 *
 * `names` lists operators, as in "Add Sub ingot.Conv". */
#ifndef IG_PASSES_MATCH_H
#define IG_PASSES_MATCH_H

#include "graph/op.h"

#define IG_RESHAPES "Reshape Flatten Squeeze Unsqueeze"

/* A list of axes. As a permutation, it says which input axis each output axis is. */
typedef struct ig_axes {
    int count;
    int axis[IG_MAX_RANK];
} ig_axes;

bool ig_is_any(const ig_node *node, const char *names);
/* The node that makes `value` as its first output, if it is one of `names` and its shape rule has
 * accepted it. */
ig_node *ig_made_by(const ig_value *value, const char *names);
/* The same, if nothing else reads the value. */
ig_node *ig_private_producer(const ig_value *value, const char *names);
/* Whether only the first output is read. */
bool ig_has_one_result(const ig_node *node);
bool ig_has_bodies(const ig_node *node);
/* Whether its one result is a function of the broadcast operands, position by position. */
bool ig_is_elementwise(const ig_node *node);
/* Whether only such nodes read it. */
bool ig_has_elementwise_readers(const ig_value *value);
/* Whether a convolution is float32, and its weights and bias are constant. */
bool ig_is_plain_conv(const ig_node *conv);
/* Whether a list of integers, which may be absent, holds nothing but `value`. */
bool ig_attr_is_all(const ig_node *node, const char *name, int64_t value);

/* These three are true only of tensors, and the last only of those whose rank is known. */
bool ig_has_rank(const ig_value *value);
bool ig_is_float32(const ig_value *value);
bool ig_has_dtype(const ig_value *value, ig_dtype dtype);

static inline const ig_type *ig_type_at(const ig_value *value) {
    return &value->fact.type;
}

static inline int ig_rank_of(const ig_value *value) {
    return value->fact.type.rank;
}

static inline ig_dim ig_dim_at(const ig_value *value, int axis) {
    return value->fact.type.dim[ig_axis(axis, ig_rank_of(value))];
}

static inline bool ig_is_positive(ig_dim dim) {
    return ig_dim_is_const(dim) && dim.value > 0;
}

/* Whether it provably has one element. */
bool ig_is_single(const ig_value *value);
/* Whether every dimension but the last is 1. A scalar is not one. */
bool ig_is_row(const ig_value *value);
/* Whether broadcasting `from` to `to` is expected to repeat its elements: for judging cost. */
bool ig_is_stretched(const ig_value *from, const ig_value *to);
/* The expected product of the dimensions from `first` up to `end`, likewise. */
int64_t ig_estimate_between(const ig_value *value, int first, int end);
/* That of all but the last, for an image whose channels are last. */
int64_t ig_estimate_pixels(const ig_value *image);

/* Reads a real or bool constant of one element. */
bool ig_constant_scalar(const ig_value *value, double *scalar);
/* If an operand of a binary node is such a constant, of a rank that does not show in the result,
 * returns the other. Only Add and Mul may have the constant first. */
ig_value *ig_scalar_operand(const ig_node *node, double *scalar);
/* Reads an integer constant of at most `capacity` elements. */
bool ig_constant_ints(const ig_value *value, int64_t *items, int capacity, int *count);
bool ig_constant_int(const ig_value *value, int64_t *item);
/* Reads constant axes of a tensor of rank `rank`. An input that was left out gives the first
 * `fallback` axes. */
bool ig_constant_axes(const ig_value *value, int rank, int fallback, ig_axes *axes);

ig_axes ig_identity_perm(int rank);
bool ig_same_axes(const ig_axes *a, const ig_axes *b);
bool ig_is_identity_perm(const ig_axes *perm);
ig_axes ig_inverse_perm(const ig_axes *perm);
/* The permutation that does `first` and then `second`. */
ig_axes ig_compose_perms(const ig_axes *first, const ig_axes *second);
/* The permutation that moves one axis, and keeps the others in order. */
ig_axes ig_moving_perm(int rank, int from, int to);
ig_type ig_permuted_type(const ig_type *type, const ig_axes *perm);
/* The Transpose that makes `value` from a tensor of known rank, and its permutation. */
ig_node *ig_transposed_by(const ig_value *value, ig_axes *perm);

#endif
