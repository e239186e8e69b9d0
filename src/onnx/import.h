/* What the parts of import share.
 *
 * Names and graphs nest separately. A scope holds the names of one graph or one function call;
 * a frame is the graph that nodes go into. An inlined function has its own scope in its caller's
 * frame, and a graph passed to a function keeps the scope that it was written in. */
#ifndef IG_ONNX_IMPORT_H
#define IG_ONNX_IMPORT_H

#include "onnx/messages.h"

enum {
    IG_MAX_IMPORT_DEPTH = 64,      /* of subgraphs and function calls together */
    IG_MAX_INLINED_NODES = 500000, /* a few nested calls can stand for billions */
    IG_MAX_INLINED_MIB = 256,      /* of those nodes, with their names and attributes */
    IG_MAX_DENSE_GIB = 4           /* of all sparse tensors together */
};

typedef IG_LIST(ig_value *) ig_values;
typedef IG_LIST(ig_bytes) ig_protos;

typedef struct ig_unsupported {
    const char *op, *first_node;
    size_t count;
} ig_unsupported;

typedef struct ig_importer {
    ig_arena *arena;
    const ig_blobs *blobs;
    ig_symbols *symbols;
    ig_map input_dims;   /* name -> ig_dim */
    ig_map functions;    /* domain, name and overload -> ig_function */
    int64_t opset;       /* of ONNX's own domain; 0 if the model imports none */
    int depth, inlining; /* the levels of nesting, and how many of them are calls */
    size_t node_count, inlined_count;
    size_t inlined_bytes, dense_bytes;
    IG_LIST(ig_unsupported *) unsupported;
    ig_map unsupported_by_op;
    ig_import_problems *problems; /* NULL stops at the first */
    ig_map absent;                /* the names of the weights that have only their type */
} ig_importer;

/* What the bodies of one node read from the node's graph. */
typedef struct ig_captures {
    ig_values values;
    ig_map seen;
} ig_captures;

typedef struct ig_frame {
    ig_graph *graph;
    ig_node *checked; /* the last node that has been checked against its schema */
    /* These four are for a subgraph. */
    bool is_loop_body;
    struct ig_frame *parent;
    ig_captures *captures;
    ig_map stand_ins; /* a value of the parent -> this graph's value for it */
} ig_frame;

typedef struct ig_scope {
    ig_importer *importer;
    ig_frame *frame;
    const struct ig_scope *parent;       /* NULL for the main graph and for a function */
    const struct ig_function_call *call; /* the call whose function this text is part of */
    int64_t opset;
    ig_map names; /* name -> its binding */
} ig_scope;

/* ---- scopes.c ---- */

/* `value` is NULL for a function's input that its caller left out. An empty name binds nothing. */
void ig_bind(ig_scope *scope, ig_bytes name, ig_value *value);
/* Binds the name of an output that ingot does not compute, so that only reading it fails. */
void ig_bind_missing(ig_scope *scope, ig_bytes name);
bool ig_is_bound(const ig_scope *scope, ig_bytes name);
/* The value of a name in the scope's own graph, captured if need be; NULL if it is left out. */
ig_status ig_resolve(const ig_scope *scope, ig_bytes name, ig_value **value);
/* Appends the captures to a body's inputs, once all the bodies of its node have been read. */
void ig_close_frame(ig_frame *frame);

/* ---- sort.c ---- */

/* The NodeProtos in field `number` of a graph or function, producers first. Nodes that are in
 * order stay so. */
ig_status ig_sort_nodes(ig_arena *arena, ig_bytes owner, uint32_t number, ig_protos *sorted);

/* ---- import.c ---- */

/* Fills the frame's graph from a GraphProto whose outer names are those of `outer`. */
ig_status ig_import_subgraph(const ig_scope *outer, ig_frame *frame, ig_bytes proto);
/* In a lenient import, binds a TensorProto whose blob is empty as a value of its type. */
bool ig_bind_if_absent(ig_scope *scope, ig_bytes name, ig_bytes tensor);
/* Counts one more level of nesting; the caller takes it off again. */
ig_status ig_descend(ig_importer *importer);
/* Counts a SparseTensorProto against the limit, before it is made dense. */
ig_status ig_admit_sparse(ig_importer *importer, ig_bytes proto);
/* "ai.onnx" is another spelling of "". */
const char *ig_read_domain(ig_arena *arena, ig_bytes proto, uint32_t number);
/* The version of ONNX's own domain among the opsets in field `number`, else `fallback`. */
int64_t ig_read_opset(ig_arena *arena, ig_bytes proto, uint32_t number, int64_t fallback);

/* ---- import_node.c ---- */

/* A NodeProto, with its names read and its inputs resolved. */
typedef struct ig_source_node {
    ig_bytes proto;
    const char *name, *op, *domain, *overload;
    ig_values inputs;
    ig_protos outputs;
} ig_source_node;

ig_status ig_import_nodes(ig_scope *scope, const ig_protos *nodes);

/* ---- functions.c ---- */

typedef struct ig_function ig_function;

/* An AttributeProto, and the scope that a graph in it was written in. */
typedef struct ig_argument {
    ig_bytes proto;
    const ig_scope *scope;
} ig_argument;

typedef struct ig_function_call {
    const char *name; /* of the calling node */
    ig_map arguments; /* attribute name -> ig_argument */
} ig_function_call;

void ig_index_functions(ig_importer *importer, ig_bytes model);
/* NULL if the model defines no such function. */
ig_function *ig_find_function(ig_importer *importer, const ig_source_node *node);
/* Follows an attribute's ref_attr_name, if it has one. False if that names no argument. */
bool ig_resolve_argument(const ig_scope *scope, ig_bytes attribute, ig_argument *argument);
/* Imports the function's nodes in place of the call, and binds the call's outputs. */
ig_status ig_inline_call(ig_scope *caller, ig_function *function, const ig_source_node *node);

#endif
