/* The kernel generator. It writes the code for one element of a layer's output by mapping that
 * element's position back through each operator, until it reaches tensors in memory.
 *
 * The same walk is made twice: at build time it writes the source, and for each new shape it
 * writes nothing and collects the kernel's arguments. So a rule may branch on attributes, types
 * and fixed quantities, and on nothing else. */
#ifndef IG_CUDA_GENERATOR_GENERATOR_H
#define IG_CUDA_GENERATOR_GENERATOR_H

#include "cuda/kernel.h"

/* An integer that is either written into the source or passed as an argument. */
typedef struct ig_quantity {
    bool fixed;
    int64_t value;       /* 0 at build time, unless it is fixed */
    const char *text;    /* as an index */
    const char *wide;    /* with all 64 bits */
    const char *divisor; /* for quotient() and modulo() */
} ig_quantity;

/* A thread computes several neighbouring elements, its lanes. They run along an axis, whose size
 * and coordinate are then multiples of their number, or else: */
enum {
    IG_NO_LANES = -1,  /* all lanes want the same element */
    IG_FLAT_LANES = -2 /* they follow each other in row-major order, perhaps across rows */
};

/* Where the first lane's element is in a value, as expressions. It is always in range. */
typedef struct ig_position {
    int id;
    int lanes;
    const char *at[IG_MAX_RANK];
    const char *row, *flat;
} ig_position;

/* A tensor that the kernel reads, or (the first) writes. */
typedef struct ig_port {
    int input;
    bool by_lanes; /* so it must be aligned for the fast kernel */
} ig_port;

/* Tells quantities apart, so that each is passed once. */
typedef struct ig_quantity_key {
    const void *owner;
    int64_t which;
} ig_quantity_key;

typedef struct ig_argument {
    ig_quantity_key key;
    int64_t value;
} ig_argument;

typedef struct ig_known_term {
    const ig_value *value;
    int position;
    const char *term;
} ig_known_term;

typedef struct ig_generator {
    ig_arena *arena;
    const ig_node *layer;
    const ig_launch *launch;         /* NULL at build time */
    const ig_tensor *const *tensors; /* with a launch of a Chain: those of its body, by id */
    int lanes;

    ig_source functions, body;
    int depth, names;
    bool needs_arithmetic, needs_resize;
    IG_LIST(ig_known_term) known; /* those in scope */
    IG_LIST(ig_port) ports;
    IG_LIST(ig_argument) arguments;

    bool refused;      /* no kernel can be written for the layer */
    bool dynamic;      /* some value's size is not fixed */
    int64_t largest;   /* of the values' sizes */
    bool lanes_fit;    /* these shapes meet all that was assumed for the lanes' sake */
    bool lanes_hurt;   /* they would only multiply a large piece of code */
    const char *error; /* why these shapes cannot run */
} ig_generator;

/* A rule writes the code for an element of `value`, and returns its term: an expression of the
 * value's storage type, which may name the lane `l`. */
typedef const char *(*ig_term_rule)(ig_generator *g, const ig_value *value, const ig_position *p);

typedef struct ig_operator_rule {
    const char *op;
    ig_term_rule write;
    bool takes_flat_lanes; /* else it is given lanes along an axis, or none */
} ig_operator_rule;

/* Each is ended by {0}. */
extern const ig_operator_rule ig_conversion_terms[], ig_movement_terms[], ig_indexing_terms[],
    ig_resize_terms[];
/* The rule for an operator that is one formula; NULL for any other. */
const ig_operator_rule *ig_formula_rule(const ig_node *node);

static inline int ig_value_rank(const ig_value *value) {
    return value->fact.type.rank;
}

static inline ig_dtype ig_value_dtype(const ig_value *value) {
    return value->fact.type.dtype;
}

/* ---- text.c ---- */

/* Formats an expression. */
const char *ig_say(ig_generator *g, const char *format, ...) IG_PRINTF(2, 3);
void ig_line(ig_generator *g, const char *format, ...) IG_PRINTF(2, 3);
/* Starts a block after `head`; the terms written in it end with it. */
size_t ig_open_block(ig_generator *g, const char *head);
void ig_close_block(ig_generator *g, size_t block);
const char *ig_new_name(ig_generator *g, char letter);
/* Names the value of an expression. */
const char *ig_let(ig_generator *g, const char *type, const char *expression);
/* Declares a term, with an element for each lane if `p` has lanes. */
const char *ig_declare_term(ig_generator *g, const char *type, const ig_position *p);
void ig_assign_term(ig_generator *g, const ig_position *p, const char *term,
                    const char *expression);
/* What goes ahead of a statement that is run for each lane of `p`. */
const char *ig_each_lane(const ig_position *p);
/* The type that holds an element, and that which arithmetic on it is done in. */
const char *ig_storage_type(ig_generator *g, const ig_value *value);
const char *ig_working_type(ig_generator *g, ig_dtype dtype);
/* Gives up on the layer, and returns a term to go on with. */
const char *ig_refuse(ig_generator *g);

/* ---- quantities.c ---- */

ig_quantity ig_fixed(ig_generator *g, int64_t value);
/* `which` tells the quantities of one owner apart. */
ig_quantity ig_quantity_of(ig_generator *g, const void *owner, int64_t which, int64_t value,
                           bool fixed);
/* The same for a double, as an expression. */
const char *ig_real_quantity(ig_generator *g, const void *owner, int64_t which, double value,
                             bool fixed);
ig_quantity ig_axis_size(ig_generator *g, const ig_value *value, int axis);
/* The product of the sizes of the axes in [first, end). */
ig_quantity ig_size_between(ig_generator *g, const ig_value *value, int first, int end);
/* Whether the lanes can rely on a quantity being a multiple of their number, or on its value. For
 * one that is not fixed they can, since the fast kernel runs only when it is so. */
bool ig_lanes_divide(ig_generator *g, ig_quantity q);
bool ig_lanes_assume(ig_generator *g, ig_quantity q, int64_t expected);

/* At build time, an axis that is not fixed has size 1. */
const ig_tensor *ig_shape_for(ig_generator *g, const ig_value *value);
/* The node's inputs, padded, with data for those that it reads on the host: its settings. NULL at
 * build time, unless those are constants. */
const ig_tensor *const *ig_inputs_for(ig_generator *g, const ig_node *node);
bool ig_has_fixed_settings(const ig_node *node);

/* ---- terms.c ---- */

ig_position ig_position_at(ig_generator *g, const ig_value *value, const char *const *at,
                           int lanes);
ig_position ig_position_of_flat(ig_generator *g, const ig_value *value, const char *flat,
                                int lanes);
/* Whether the lanes at `p` follow each other in row-major order. */
bool ig_lanes_are_flat(const ig_value *value, const ig_position *p);

const char *ig_term(ig_generator *g, const ig_value *value, const ig_position *p);
const char *ig_term_at(ig_generator *g, const ig_value *value, const char *const *at, int lanes);
/* Element `index` of a value, for all lanes. */
const char *ig_element_term(ig_generator *g, const ig_value *value, const char *index);
/* The element of a vector that lies along `axis` of `p`, whose lanes are not flat. */
const char *ig_vector_term(ig_generator *g, const ig_value *vector, const ig_position *p, int axis);
/* The element of `operand` that is broadcast to position `p` of `value`. */
const char *ig_broadcast_term(ig_generator *g, const ig_value *operand, const ig_value *value,
                              const ig_position *p);
/* For a rule that would scatter the lanes: applies it again to each of them. */
const char *ig_term_by_lane(ig_generator *g, const ig_value *value, const ig_position *p);

#endif
