/* An ONNX model that can be edited and written back. An imported graph cannot be: it has been moved
 * to the newest opset, and its functions inlined. So that serves only to learn what values hold. */
#ifndef IG_TOOLS_SIMPLIFY_DOCUMENT_H
#define IG_TOOLS_SIMPLIFY_DOCUMENT_H

#include "onnx/import.h"
#include "tools/simplify/simplify.h"

typedef struct ig_doc_graph ig_doc_graph;
typedef struct ig_doc_node ig_doc_node;

typedef struct ig_doc_value {
    const char *name; /* unique in the document */
    size_t id;
    const ig_tensor *constant; /* if set, it is written as an initializer */
    struct ig_doc_value *replacement;
    ig_doc_node *producer;
    bool is_output; /* of some graph, so that it must keep its name and a node */
    /* Set by ig_analyse and ig_tidy: */
    const ig_value *known; /* its counterpart in the imported graph, or NULL */
    size_t readers;
} ig_doc_value;

typedef IG_LIST(ig_doc_value *) ig_doc_values;

typedef struct ig_doc_attribute {
    const char *name;
    ig_bytes proto;      /* the whole AttributeProto, unless it is */
    ig_doc_graph *graph; /* a subgraph */
} ig_doc_attribute;

struct ig_doc_node {
    const char *name, *op, *domain, *overload;
    ig_doc_values in, out; /* NULL where left out */
    IG_LIST(ig_doc_attribute) attributes;
    bool is_refused; /* by its shape rule, in a subgraph. Set by ig_analyse */
};

typedef struct ig_doc_port {
    ig_doc_value *value;
    ig_bytes type;    /* a TypeProto; may be empty */
    ig_type new_type; /* written in its place, unless the element type is IG_UNDEFINED */
} ig_doc_port;

typedef IG_LIST(ig_doc_port) ig_doc_ports;
typedef IG_LIST(ig_doc_node *) ig_doc_nodes;

struct ig_doc_graph {
    const char *name;
    ig_doc_ports inputs, outputs;
    ig_doc_nodes nodes;
};

typedef struct ig_document {
    ig_arena *arena;
    ig_bytes skeleton; /* as it was read */
    ig_blobs blobs;
    int64_t opset;
    ig_doc_graph *graph;
    ig_doc_values values; /* by id */
    ig_map names;
    size_t nodes_read;
    ig_arena *analysis;      /* holds the imported graph */
    ig_doc_nodes *rewritten; /* during a sweep: the graph's nodes so far */
    bool changed;
    int tensorrt;
    ig_remarks *remarks;
} ig_document;

/* ---- read.c, write.c and save.c ---- */

ig_status ig_read_document(ig_arena *arena, const char *path, ig_document *d);
/* Appends to `blobs`, which start as a copy of the document's. With `by_id`, each value is named
 * IG_ID_MARK and its id. */
ig_bytes ig_write_document(ig_arena *arena, const ig_document *d, bool by_id, ig_blobs *blobs);
#define IG_ID_MARK "\x01"
/* As one message that holds its weights, whatever their size. */
ig_status ig_join_document(ig_arena *arena, const ig_document *d, ig_bytes *model);

/* ---- analyse.c ---- */

/* Sets each value's `known`, with constants propagated. */
ig_status ig_analyse(ig_document *d);
/* How often an imported Loop runs, if constants alone decide that; else -1. */
int64_t ig_count_trips(const ig_node *loop);

/* ---- edit.c ---- */

/* Returns whether the node stays. New nodes go ahead of it. */
typedef bool (*ig_doc_rule)(ig_document *d, ig_doc_node *node);

/* Offers the rule every node that is not refused, subgraphs first, and then tidies. */
void ig_sweep(ig_document *d, ig_doc_rule rule);
/* Follows replacements, drops the nodes that nothing reads, and counts readers. Returns the number
 * of nodes. */
size_t ig_tidy(ig_document *d);

ig_doc_value *ig_doc_new_value(ig_document *d, const char *name);
/* These two are named after `like`. */
ig_doc_value *ig_doc_constant(ig_document *d, const ig_doc_value *like, const ig_tensor *tensor);
ig_doc_value *ig_doc_ints(ig_document *d, const ig_doc_value *like, ig_dtype dtype,
                          const int64_t *values, int64_t count);
/* Adds a node with one output, and returns that. NULL inputs are skipped. */
ig_doc_value *ig_doc_emit(ig_document *d, const char *op, ig_doc_value *a, ig_doc_value *b);
ig_doc_value *ig_doc_cast(ig_document *d, ig_doc_value *value, ig_dtype dtype);
void ig_doc_set_input(ig_document *d, ig_doc_node *node, size_t index, ig_doc_value *value);
void ig_doc_set_attribute(ig_document *d, ig_doc_node *node, ig_attr attr);
/* Makes a node another operator of these inputs, with no attributes. */
void ig_doc_become(ig_doc_node *node, const char *op, ig_doc_values inputs);
void ig_doc_report(ig_document *d, ig_remark_kind kind, const char *subject, const char *text,
                   const char *remedy);

/* Of ONNX's own domain. `node` may be NULL. */
bool ig_doc_is(const ig_doc_node *node, const char *op);
/* NULL if it was left out. */
ig_doc_value *ig_doc_input(const ig_doc_node *node, size_t index);
const ig_tensor *ig_doc_constant_input(const ig_doc_node *node, size_t index);
/* Its name is NULL if the node has none of that name and kind. */
ig_attr ig_doc_attribute_of(const ig_document *d, const ig_doc_node *node, const char *name,
                            ig_attr_kind kind);
const char *ig_doc_text(const ig_document *d, const ig_doc_node *node, const char *attribute,
                        const char *fallback);
/* Unknown where nothing has been learnt. */
ig_type ig_doc_type(const ig_doc_value *value);
/* Whether its shape rule has accepted its inputs. A subgraph may hold nodes that it refuses. */
bool ig_doc_is_sound(const ig_doc_node *node);
/* Its name, or else its first output's. */
const char *ig_doc_label(const ig_doc_node *node);

/* ---- The rules: fold.c, and the other files for an old TensorRT ---- */

/* Until nothing changes. The document is left analysed. */
ig_status ig_fold_document(ig_document *d);
bool ig_rewrite_pad(ig_document *d, ig_doc_node *node);
bool ig_absorb_pad(ig_document *d, ig_doc_node *node);
bool ig_rewrite_resize(ig_document *d, ig_doc_node *node);
/* For one that stretches all of its input to its sizes. False, with nothing changed, unless it is
 * nearest or plainly linear. */
bool ig_spell_out_resize(ig_document *d, ig_doc_node *node);
bool ig_fits_int32(const ig_tensor *t);
void ig_narrow_float64(ig_document *d);
void ig_narrow_weights(ig_document *d);
/* Folds the document too. */
ig_status ig_serve_tensorrt(ig_document *d);

#endif
