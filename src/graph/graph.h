/* The graph: values, nodes, attributes and subgraphs, and the edits that keep them consistent.
 *
 * Everything lives in one arena and borrows its names. Nodes are kept in execution order.
 *
 * Subgraphs are closed. Each value that the bodies of a node read from outside is an extra input
 * at the end of the node's inputs, and at the end of every one of its bodies' inputs, in the same
 * order; node->captures counts them. So no code has to think about scopes. */
#ifndef IG_GRAPH_GRAPH_H
#define IG_GRAPH_GRAPH_H

#include "base/tensor.h"
#include "graph/dim.h"

typedef struct ig_graph ig_graph;
typedef struct ig_node ig_node;
typedef struct ig_op ig_op;

enum {
    IG_UNKNOWN_RANK = -1,
    IG_MAX_ORIGINS = 64, /* keeps merging a long chain of nodes linear */
    IG_MAX_TRACKED = 32  /* the most elements that a fact follows symbolically */
};

/* While building, the rank and dimensions of a sequence are not tracked (IG_UNKNOWN_RANK), and a
 * dtype of IG_UNDEFINED means that nothing is known, not even the kind. */
typedef struct ig_type {
    ig_kind kind;
    bool optional;
    ig_dtype dtype;
    int rank;
    ig_dim dim[IG_MAX_RANK];
} ig_type;

/* What is known of a value. */
typedef struct ig_fact {
    ig_type type;
    /* Its contents, or NULL. Those of 1 KiB or more may be unaligned, straight from the model's
     * file: read them with ig_get or memcpy, or through ig_aligned_tensor. Never write to them.
     * In a finished plan, data is NULL for a weight that its tactics hold packed. */
    const ig_tensor *constant;
    /* For a small int32, int64 or bool tensor of constant shape: an expression for each element,
     * of which some may be unknown. Else NULL. */
    const ig_dim *elements;
} ig_fact;

typedef enum ig_place { IG_HOST, IG_DEVICE } ig_place;

/* real = (stored - zero_point) * scale, along `axis` if the scale is a vector. */
typedef struct ig_quantization {
    const ig_tensor *scale, *zero_point;
    int axis;
} ig_quantization;

/* One reader of a value: input `index` of `node`, or the graph's output `index` if node is NULL. */
typedef struct ig_use {
    ig_graph *graph;
    ig_node *node;
    int index;
    struct ig_use *next, *previous;
} ig_use;

typedef struct ig_value {
    const char *name; /* for people; may be NULL, and need not be unique */
    ig_fact fact;
    ig_place place;
    const ig_quantization *quantization; /* NULL unless the elements stand for scaled reals */
    ig_node *producer;                   /* NULL for a graph input or a constant */
    int output_index;                    /* which of the producer's outputs */
    ig_use *uses;
    int use_count;
    int id; /* unique in its graph, and below graph->value_count */
} ig_value;

typedef enum ig_attr_kind {
    IG_ATTR_INT = 1,
    IG_ATTR_FLOAT,
    IG_ATTR_STRING,
    IG_ATTR_INTS,
    IG_ATTR_FLOATS,
    IG_ATTR_STRINGS,
    IG_ATTR_TENSOR,
    IG_ATTR_GRAPH,
    IG_ATTR_TYPE
} ig_attr_kind;

typedef struct ig_ints {
    const int64_t *items;
    size_t count;
} ig_ints;

typedef struct ig_floats {
    const float *items;
    size_t count;
} ig_floats;

typedef struct ig_strings {
    const ig_string *items; /* each is also terminated */
    size_t count;
} ig_strings;

typedef struct ig_attr {
    const char *name;
    ig_attr_kind kind;
    bool required; /* in a schema only */
    union {
        int64_t i;
        float f;
        const char *s;
        ig_ints ints;
        ig_floats floats;
        ig_strings strings;
        const ig_tensor *tensor;
        ig_graph *graph;
        const ig_type *type;
    };
} ig_attr;

struct ig_node {
    const ig_op *op;
    const char *name; /* never NULL */
    ig_graph *graph;  /* NULL once removed */
    ig_node *previous, *next;
    int64_t order; /* rises along the graph, so it says which of two nodes runs first */
    /* An input or output that was left out is NULL. Change them only through the edits below. */
    ig_value **in, **out;
    int in_count, out_count;
    int captures;
    IG_LIST(ig_attr) attrs;
    IG_LIST(const char *) origins; /* the names of the model's nodes that this one stands for */
    const char *tactic;            /* chosen by the builder; NULL is the reference kernel */
    int threads;                   /* the most that the tactic gains from; 0 is no limit */
    ig_bytes packed;               /* the tactic's weights */
    ig_bytes code;                 /* the compiled module that holds the tactic's kernels */
    int entry;                     /* which of that module's sources is the node's */
    ig_use **in_uses;
};

/* A graph's output keeps its name and declared type, whichever value comes to feed it. */
typedef struct ig_output {
    const char *name;
    ig_value *value;
    ig_type declared; /* as the file has it: describes, and is never trusted */
    ig_use *use;
} ig_output;

struct ig_graph {
    ig_arena *arena;
    ig_symbols *symbols; /* shared with its subgraphs */
    const char *name;
    ig_node *first, *last;
    IG_LIST(ig_value *) inputs;
    IG_LIST(ig_output) outputs;
    int value_count;
    size_t node_count;
};

/* ---- Types ---- */

ig_type ig_unknown_type(void);
ig_type ig_tensor_type(ig_dtype dtype, int rank, const ig_dim *dims);
ig_type ig_type_of(const ig_tensor *tensor);
/* True if the rank and all dimensions are constants; then `shape`, if given, gets them. */
bool ig_type_is_static(const ig_type *type, ig_tensor *shape);
/* Provably the same rank and dimensions. */
bool ig_same_shape(const ig_type *a, const ig_type *b);
/* The number of elements; unknown if the rank is. */
ig_dim ig_type_count(const ig_type *type);
/* "float32[batch,3,8,8]", for messages. */
const char *ig_type_text(ig_arena *arena, const ig_type *type);

/* ---- Making graphs ---- */

/* A subgraph passes its parent's symbols; NULL makes new ones, which allow assumptions. */
ig_graph *ig_new_graph(ig_arena *arena, ig_symbols *symbols);
/* A value of unknown type that nothing produces yet. */
ig_value *ig_new_value(ig_graph *g, const char *name);
ig_value *ig_add_input(ig_graph *g, const char *name, ig_type type);
/* Borrows the tensor. */
ig_value *ig_add_constant(ig_graph *g, const char *name, const ig_tensor *tensor);
/* Constants made from copies: an int64 vector, and a scalar of any real type. */
ig_value *ig_add_ints(ig_graph *g, const int64_t *values, int count);
ig_value *ig_add_scalar(ig_graph *g, ig_dtype dtype, double value);
ig_output *ig_add_output(ig_graph *g, const char *name, ig_value *value);

/* Inserts a node ahead of `before`, with `out_count` new values of unknown type, and gives it the
 * name and origins of `before`. With NULL it goes at the end, named after its operator. */
ig_node *ig_add_node(ig_graph *g, ig_node *before, const ig_op *op, ig_value *const *inputs,
                     int in_count, int out_count);
/* IG_VALUES(a, b) is the `inputs, in_count` pair of arguments. */
#define IG_VALUES(...)                                                                             \
    (ig_value *[]){__VA_ARGS__}, (int)(sizeof((ig_value *[]){__VA_ARGS__}) / sizeof(ig_value *))

/* ---- Editing ---- */

/* Grows the inputs if `index` is past their end. `value` may be NULL. */
void ig_set_input(ig_node *node, int index, ig_value *value);
/* Later inputs move down. */
void ig_remove_input(ig_node *node, int index);
/* Makes `value`, which has no producer, an output; NULL leaves that output out. Grows likewise. */
void ig_set_output(ig_node *node, int index, ig_value *value);
void ig_set_graph_output(ig_graph *g, int index, ig_value *value);
/* Points every reader of `from`, graph outputs included, at `to`. */
void ig_replace_uses(ig_value *from, ig_value *to);
/* Unlinks a node whose outputs have no readers. Its `next` and `previous` stay as they were. */
void ig_remove_node(ig_node *node);
/* `before` may be NULL, for the end. The caller keeps producers ahead of their readers. */
void ig_move_node(ig_node *node, ig_node *before);
/* Adds the origins of `from` that `to` lacks. */
void ig_merge_origins(ig_node *to, const ig_node *from);

/* NULL if it was left out or is past the end. */
static inline ig_value *ig_input(const ig_node *node, int index) {
    return index < node->in_count ? node->in[index] : NULL;
}

bool ig_is_graph_output(const ig_value *value);

/* ---- Attributes ---- */

/* The node's own attribute, or NULL. */
const ig_attr *ig_find_attr(const ig_node *node, const char *name);
/* The node's attribute, else the default in its operator's schema, else zero or empty. */
int64_t ig_attr_int(const ig_node *node, const char *name);
float ig_attr_float(const ig_node *node, const char *name);
const char *ig_attr_string(const ig_node *node, const char *name);
ig_ints ig_attr_ints(const ig_node *node, const char *name);
ig_floats ig_attr_floats(const ig_node *node, const char *name);
ig_strings ig_attr_strings(const ig_node *node, const char *name);
const ig_tensor *ig_attr_tensor(const ig_node *node, const char *name);
ig_graph *ig_attr_graph(const ig_node *node, const char *name);
bool ig_attr_is(const ig_node *node, const char *name, const char *text);

/* Adds or replaces. ig_set_attr borrows what `attr` points at; ig_set_ints copies. */
void ig_set_attr(ig_node *node, ig_attr attr);
void ig_set_int(ig_node *node, const char *name, int64_t value);
void ig_set_float(ig_node *node, const char *name, float value);
void ig_set_string(ig_node *node, const char *name, const char *value);
void ig_set_ints(ig_node *node, const char *name, const int64_t *values, size_t count);
void ig_remove_attr(ig_node *node, const char *name);
void ig_copy_attrs(ig_node *to, const ig_node *from);

/* Adds "node 'name' (Operator)" to a failure. */
ig_status ig_at_node(ig_status status, const ig_node *node);

/* One line a node, subgraphs indented: for logs and tests. */
const char *ig_graph_text(ig_arena *arena, const ig_graph *g);

#endif
