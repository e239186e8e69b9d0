/* What the shape rules of this folder share. */
#ifndef IG_OPS_TENSOR_RULES_H
#define IG_OPS_TENSOR_RULES_H

#include "ops/checks.h"

#include <inttypes.h>

#define IG_INDEX_TYPES (IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64))
/* The flags of an operator that sizes its outputs, and whose rule makes do with whatever it knows.
 */
#define IG_OP_DYNAMIC (IG_OP_SIZES_ITSELF | IG_OP_ANY_RANK)

/* An integer input with an entry or two for each axis. */
typedef struct ig_dim_list {
    int count; /* -1 if not known */
    ig_dim items[2 * IG_MAX_RANK];
} ig_dim_list;

/* Distinct axes, each in [0, rank). */
typedef struct ig_axis_list {
    int count; /* -1 if they are not all known */
    int items[IG_MAX_RANK];
    bool has[IG_MAX_RANK];
} ig_axis_list;

/* Reads at most IG_MAX_RANK entries. */
ig_status ig_read_dim_list(const ig_fact *fact, const char *what, ig_dim_list *list);
/* Fails if `size` is a negative constant. */
ig_status ig_expect_size(ig_dim size, const char *what);
/* Fails if an operator would give a tensor more than IG_MAX_RANK axes. */
ig_status ig_expect_output_rank(int rank);

/* These two refuse an axis that is out of range or repeated. */
ig_status ig_resolve_axis_list(ig_ints axes, int rank, ig_axis_list *list);
ig_status ig_read_axis_list(const ig_fact *fact, int rank, ig_axis_list *list);
/* The axes 0 to count-1. */
ig_axis_list ig_leading_axes(int count);
/* The node's `axis` attribute. */
ig_status ig_read_axis_attr(const ig_node *node, int rank, int *axis);

/* Gives the type a rank, and forgets its dimensions. */
void ig_set_unknown_dims(ig_type *type, int rank);
/* Inserts a dimension ahead of `axis`. */
ig_status ig_insert_dim(ig_type *type, int axis, ig_dim size);
void ig_remove_dim(ig_type *type, int axis);
/* Concatenates two shapes of known rank; fails if they provably do not fit. */
ig_status ig_append_shape(ig_type *whole, const ig_type *part, int axis);
/* max(d, 0), which is just `d` if that can be assumed. */
ig_dim ig_likely_size(ig_symbols *symbols, ig_dim d);

/* The expressions of a small integer or bool tensor, constant or not; NULL for any other. */
const ig_dim *ig_elements_of(ig_arena *arena, const ig_fact *fact);

/* `elements` hooks: for a view, for an operator that rearranges in[0] as its other inputs say, and
 * for one that rearranges all its inputs. */
void ig_keep_elements(const ig_shape_call *s);
void ig_move_elements(const ig_shape_call *s);
void ig_move_all_elements(const ig_shape_call *s);

/* For the kernels that check their own inputs. IG_ALL_TYPES accepts any element type. */
ig_status ig_expect_value(const ig_tensor *value, const char *what, ig_kind kind, ig_dtypes dtypes);
/* The same for an integer or bool tensor of one element, which it reads. */
ig_status ig_scalar_value(const ig_tensor *value, const char *what, ig_dtypes dtypes,
                          int64_t *scalar);
/* Allocates an output, if it is wanted, and copies a value of any kind to it. */
ig_status ig_emit_copy(const ig_call *c, int output, const ig_tensor *value);
ig_status ig_allocate_sequence(const ig_call *c, int output, ig_dtype dtype, int64_t length);

/* A complex tensor as a vector of its real and imaginary parts in turn; any other as it is. */
ig_tensor ig_real_parts(const ig_tensor *t);

#endif
