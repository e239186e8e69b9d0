/* Symbolic dimensions: 64-bit integer expressions over the sizes of a model's inputs.
 *
 * Expressions are kept in a canonical form and interned, so comparing two is comparing two words.
 * Arithmetic on constants allocates nothing, which lets one shape rule serve both a build and a
 * run. It saturates instead of overflowing. Any arithmetic on IG_DIM_UNKNOWN, and any that has
 * no answer or grows too large, gives IG_DIM_UNKNOWN. */
#ifndef IG_GRAPH_DIM_H
#define IG_GRAPH_DIM_H

#include "base/map.h"

typedef struct ig_dim {
    const struct ig_expr *expr; /* NULL for a constant */
    int64_t value;              /* the constant, or what is added to `expr` */
} ig_dim;

extern const struct ig_expr ig_unknown_expr;
#define IG_DIM_UNKNOWN ((ig_dim){&ig_unknown_expr, 0})

/* The symbols of one model, and what has been assumed of them. */
typedef struct ig_symbols {
    ig_arena *arena;
    bool may_assume;        /* false while making the conservative plan */
    IG_LIST(ig_dim) guards; /* each was assumed to be 0 or more */
    ig_map interned;
    int64_t next_id;
} ig_symbols;

static inline ig_dim ig_dim_of(int64_t value) {
    return (ig_dim){NULL, value};
}

static inline bool ig_dim_is_const(ig_dim d) {
    return !d.expr;
}

static inline bool ig_dim_is(ig_dim d, int64_t value) {
    return !d.expr && d.value == value;
}

static inline bool ig_dim_is_unknown(ig_dim d) {
    return d.expr == &ig_unknown_expr;
}

/* Equal for every input. */
static inline bool ig_dim_same(ig_dim a, ig_dim b) {
    return a.expr == b.expr && a.value == b.value && !ig_dim_is_unknown(a);
}

/* Unequal for every input. */
static inline bool ig_dim_differs(ig_dim a, ig_dim b) {
    return a.expr == b.expr && a.value != b.value && !ig_dim_is_unknown(a);
}

/* A new symbol for a size, so 0 or more. `name` may be NULL. An input symbol is a dimension of
 * one of the model's inputs; any other is known only while running. */
ig_dim ig_dim_symbol(ig_symbols *symbols, const char *name, bool is_input);
/* The name, if `d` is just a symbol that has one. */
const char *ig_dim_name(ig_dim d);
/* Gives a symbol the value that it is expected to have. */
void ig_dim_set_estimate(ig_dim symbol, int64_t value);
/* The value of `d` when each symbol is as expected: for tuning, never for correctness. */
int64_t ig_dim_estimate(ig_dim d);

ig_dim ig_dim_add(ig_dim a, ig_dim b);
ig_dim ig_dim_sub(ig_dim a, ig_dim b);
ig_dim ig_dim_mul(ig_dim a, ig_dim b);
/* Rounds toward minus infinity. Common factors cancel, so (B*S*384)/(B*S) is 384. */
ig_dim ig_dim_div(ig_dim a, ig_dim b);
ig_dim ig_dim_ceil_div(ig_dim a, ig_dim b);
ig_dim ig_dim_min(ig_dim a, ig_dim b);
ig_dim ig_dim_max(ig_dim a, ig_dim b);
/* The size of two broadcast dimensions; the caller refuses constants that do not fit. */
ig_dim ig_dim_broadcast(ig_dim a, ig_dim b);
/* The simpler of two dimensions that a valid input makes equal. */
ig_dim ig_dim_simpler(ig_dim a, ig_dim b);
ig_dim ig_dim_product(const ig_dim *dims, int count);

/* Provably so, for every input. */
bool ig_dim_at_least(ig_dim d, int64_t bound);
bool ig_dim_at_most(ig_dim d, int64_t bound);
/* Whether all the symbols of `d` existed when symbols->next_id was `mark`. */
bool ig_dim_predates(ig_dim d, int64_t mark);

/* True if the claim is provable, or has now been recorded as a guard, which is checked before
 * each new shape runs. False if it is provably wrong or cannot be guarded. `symbols` may be NULL.
 * A failed guard costs a second plan, so assume only what nearly all real inputs satisfy. */
bool ig_assume_at_least(ig_symbols *symbols, ig_dim d, int64_t bound);
bool ig_assume_equal(ig_symbols *symbols, ig_dim a, ig_dim b);

/* "2*batch+1", for messages. */
const char *ig_dim_text(ig_arena *arena, ig_dim d);

#endif
