/* Reading ONNX Runtime's graphs, nodes and tensors. Results last as long as the job. */
#ifndef IG_ORT_READING_H
#define IG_ORT_READING_H

#include "job.h"

typedef struct ig_ort_nodes {
    const OrtNode **items;
    size_t count;
} ig_ort_nodes;

/* An optional value that a node leaves out is NULL. */
typedef struct ig_ort_values {
    const OrtValueInfo **items;
    size_t count;
} ig_ort_values;

typedef struct ig_ort_attributes {
    const OrtOpAttr **items;
    size_t count;
} ig_ort_attributes;

/* ---- Graphs ---- */

/* Each comes after those that it reads from. */
ig_ort_nodes ig_ort_graph_nodes(ig_ort_job *job, const OrtGraph *graph);
ig_ort_values ig_ort_graph_inputs(ig_ort_job *job, const OrtGraph *graph);
ig_ort_values ig_ort_graph_outputs(ig_ort_job *job, const OrtGraph *graph);
ig_ort_values ig_ort_graph_weights(ig_ort_job *job, const OrtGraph *graph);
/* The node that it is a body of, or NULL. */
const OrtNode *ig_ort_graph_parent(ig_ort_job *job, const OrtGraph *graph);
int ig_ort_graph_opset(ig_ort_job *job, const OrtGraph *graph);

/* ---- Nodes ---- */

const char *ig_ort_node_name(ig_ort_job *job, const OrtNode *node);
/* "Conv" or "com.microsoft.Gelu". */
const char *ig_ort_node_op(ig_ort_job *job, const OrtNode *node);
ig_ort_values ig_ort_node_inputs(ig_ort_job *job, const OrtNode *node);
ig_ort_values ig_ort_node_outputs(ig_ort_job *job, const OrtNode *node);
/* Its inputs and what its bodies read from outside; none is NULL. */
ig_ort_values ig_ort_node_reads(ig_ort_job *job, const OrtNode *node);
ig_ort_attributes ig_ort_node_attributes(ig_ort_job *job, const OrtNode *node);
/* The bytes of an attribute that is no tensor or graph. A zero follows them. */
ig_string ig_ort_attribute_bytes(ig_ort_job *job, const OrtOpAttr *attribute, ig_ort_enum type);

/* ---- Values ---- */

/* "" for NULL. */
const char *ig_ort_value_name(ig_ort_job *job, const OrtValueInfo *value);
/* A list that ends with NULL. */
const char **ig_ort_value_names(ig_ort_job *job, ig_ort_values values);

typedef struct ig_ort_type {
    ig_dtype dtype; /* IG_UNDEFINED unless it is known to be a tensor, of a type that ingot has */
    int rank;       /* -1 if it is not known */
    int64_t *dims;
    const char **dim_names;
} ig_ort_type;

ig_ort_type ig_ort_value_type(ig_ort_job *job, const OrtValueInfo *value);

typedef struct ig_ort_tensor {
    ig_dtype dtype;
    int rank;
    const int64_t *dims;
    const void *data;
} ig_ort_tensor;

/* Borrows the elements, unless they are strings. */
ig_ort_tensor ig_ort_read_tensor(ig_ort_job *job, const OrtValue *value);

/* ---- Finding values by name ---- */

#define IG_ORT_ABSENT SIZE_MAX

typedef struct ig_ort_entry {
    const char *name;
    const OrtValueInfo *value;
    size_t position;
} ig_ort_entry;

/* Sorted by name. */
typedef struct ig_ort_index {
    ig_ort_entry *items;
    size_t count;
} ig_ort_index;

/* Positions are those in `values`. */
ig_ort_index ig_ort_index_values(ig_ort_job *job, ig_ort_values values);
/* Of all the values that `list` gives for each node. Positions are those in `nodes`. */
ig_ort_index ig_ort_index_nodes(ig_ort_job *job, ig_ort_nodes nodes,
                                ig_ort_values (*list)(ig_ort_job *, const OrtNode *));
/* A position, or IG_ORT_ABSENT. */
size_t ig_ort_find(ig_ort_index index, const char *name);

#endif
