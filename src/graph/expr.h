/* How symbolic dimensions are represented. For src/graph alone; others use dim.h.
 *
 * An expression is a sum of terms, and a term is a coefficient times a product of atoms. Both are
 * sorted and interned. The constant term is kept outside, in ig_dim.value. */
#ifndef IG_GRAPH_EXPR_H
#define IG_GRAPH_EXPR_H

#include "graph/dim.h"

enum { IG_MAX_FACTORS = 6, IG_MAX_TERMS = 8 };

/* The numbers of the operations are stored in plans. */
typedef enum ig_atom_kind {
    IG_ATOM_DIV,
    IG_ATOM_MIN,
    IG_ATOM_MAX,
    IG_ATOM_BROADCAST,
    IG_ATOM_SYMBOL
} ig_atom_kind;

/* INT64_MIN and INT64_MAX stand for no bound. */
typedef struct ig_range {
    int64_t least, most;
} ig_range;

/* What is known of an atom or a dimension, worked out from its parts. */
typedef struct ig_summary {
    ig_range range;
    int64_t size;     /* how many operations spell it out */
    bool from_inputs; /* all its symbols are input symbols */
} ig_summary;

typedef struct ig_atom {
    ig_atom_kind kind;
    ig_dim a, b;
    int64_t id; /* orders atoms */
    ig_summary summary;
    const char *name; /* a symbol's */
    int64_t estimate; /* a symbol's */
} ig_atom;

typedef struct ig_term {
    int64_t coefficient;
    ig_atom *factors[IG_MAX_FACTORS]; /* NULL past the last */
} ig_term;

typedef struct ig_expr {
    ig_symbols *symbols;
    ig_summary summary;
    int count;
    const ig_term *terms;
} ig_expr;

/* A dimension being worked on, with its constant as a term of no factors. */
typedef struct ig_sum {
    ig_symbols *symbols;
    bool failed; /* it overflowed or grew too large */
    int count;
    ig_term terms[IG_MAX_TERMS + 1];
} ig_sum;

static inline int ig_factor_count(const ig_term *term) {
    int count = 0;
    while (count < IG_MAX_FACTORS && term->factors[count]) count++;
    return count;
}

ig_sum ig_sum_of(ig_dim d);
void ig_sum_add(ig_sum *sum, const ig_term *term);
ig_dim ig_sum_finish(const ig_sum *sum);
ig_summary ig_dim_summary(ig_dim d);

/* The interned atom for an operation that does not simplify, as a dimension. */
ig_dim ig_make_atom(ig_atom_kind kind, ig_dim a, ig_dim b);
/* The atom, if `d` is one atom plus a constant. */
ig_atom *ig_lone_atom(ig_dim d);
/* Applies the operation of an atom that is no symbol. */
ig_dim ig_dim_apply(ig_atom_kind kind, ig_dim a, ig_dim b);

#endif
