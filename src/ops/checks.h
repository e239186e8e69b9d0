/* Checks of inputs and attributes that the shape rules of all folders share. */
#ifndef IG_OPS_CHECKS_H
#define IG_OPS_CHECKS_H

#include "graph/op.h"

/* IG_DIMS(a, b) is the `rank, dims` pair of arguments. */
#define IG_DIMS(...)                                                                               \
    (int)(sizeof((ig_dim[]){__VA_ARGS__}) / sizeof(ig_dim)), (ig_dim[]) {                          \
        __VA_ARGS__                                                                                \
    }

/* Fails if the input provably has another shape. `fact` may be NULL, and a dimension unknown. */
ig_status ig_expect_shape(const ig_fact *fact, const char *what, int rank, const ig_dim *dims);
/* The same for its number of elements. */
ig_status ig_expect_count(const ig_fact *fact, const char *what, int64_t count);
/* The value of an integer or bool input with one element, which may be unknown. Fails if it is
 * provably below `least`. */
ig_status ig_read_single(const ig_fact *fact, const char *what, int64_t least, ig_dim *value);
/* Fails if `whole` is provably no multiple of `parts`, which is positive. */
ig_status ig_divide_evenly(ig_dim whole, int64_t parts, const char *what, ig_dim *part);

/* Reads an integer attribute, and refuses it outside [least, most]. */
ig_status ig_attr_between(const ig_node *node, const char *name, int64_t least, int64_t most,
                          int64_t *value);
/* The same for a count, from 1 up to a bound that keeps products of two in range. */
ig_status ig_attr_count(const ig_node *node, const char *name, int64_t *value);
/* Reads an attribute that names one of `allowed`. If it is absent or 0, gives `fallback`. */
ig_status ig_dtype_attribute(const ig_node *node, const char *name, ig_dtypes allowed,
                             ig_dtype fallback, ig_dtype *dtype);

#define IG_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Fails unless a string attribute is among `choices`, which ends with NULL. */
ig_status ig_check_choice(const ig_node *node, const char *name, const char *const *choices);
/* The position of a string attribute among `choices`, or -1. */
int ig_attr_choice(const ig_node *node, const char *name, const char *const *choices);

/* For options that ingot lacks: these fail if the attribute is not 0, or the input is there. */
ig_status ig_refuse_attr(const ig_node *node, const char *name);
ig_status ig_refuse_input(const ig_node *node, int index, const char *name);

#endif
