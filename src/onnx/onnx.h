/* Reading and writing ONNX.
 *
 * A model is handled as a skeleton and its blobs. The skeleton is a ModelProto in which each
 * tensor of IG_BLOB_BYTES or more is external data that names a blob by its index. So weights are
 * borrowed from wherever they lie, and no message comes near protobuf's limit of 2 GB. */
#ifndef IG_ONNX_ONNX_H
#define IG_ONNX_ONNX_H

#include "graph/graph.h"

enum { IG_BLOB_BYTES = 1024 };

/* How an engine file begins; import knows it so as to name the mistake. */
#define IG_ENGINE_MAGIC "\x89INGOT\r\n"

typedef IG_LIST(ig_bytes) ig_blobs;

typedef struct ig_property {
    const char *key, *value;
} ig_property;

typedef struct ig_model {
    ig_graph *graph;
    /* Never NULL after reading. */
    const char *producer_name, *domain, *description, *graph_description;
    int64_t version;
    IG_LIST(ig_property) metadata;
} ig_model;

/* Splits a model file, keeping all that it says. Blobs are appended; they point into `file`, into
 * external files that `arena` then maps, or into `arena`. External data is looked for beside
 * `path`, which is the model's, or a folder's with a separator at its end; NULL allows none. */
ig_status ig_onnx_split(ig_arena *arena, ig_bytes file, const char *path, ig_bytes *skeleton,
                        ig_blobs *blobs);

/* Reads a user's model into a graph that borrows the blobs. Nodes are sorted, named and checked;
 * functions are inlined, old opsets upgraded, Constant nodes turned into constants and subgraphs
 * closed. Only inputs have types, so infer the rest. Every dynamic dimension of the main graph's
 * inputs is an input symbol. With `may_assume`, dimensions of one name share a symbol, and the
 * graph's symbols allow guards. All unsupported operators are reported at once. */
ig_status ig_onnx_import(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs, bool may_assume,
                         ig_model **model);

typedef struct ig_import_problem {
    const char *node, *message; /* which names the node too */
    ig_code code;
} ig_import_problem;

typedef IG_LIST(ig_import_problem) ig_import_problems;

/* Like ig_onnx_split, but external data that cannot be had becomes an empty blob, and each file at
 * fault is listed once. */
ig_status ig_onnx_split_leniently(ig_arena *arena, ig_bytes file, const char *path,
                                  ig_import_problems *problems, ig_bytes *skeleton,
                                  ig_blobs *blobs);

/* Like ig_onnx_import, but each node that is refused is listed and left out, and its outputs are
 * unknown. A weight whose blob is empty has only its type. */
ig_status ig_onnx_import_leniently(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs,
                                   ig_import_problems *problems, ig_model **model);

/* Writes an optimised graph as it stands, and reads it back the same: `ingot` operators, closed
 * subgraphs, tactics, packed weights, kernels, origins, the names, types and places of all values,
 * declared outputs and constants without data. A symbolic dimension comes back as a symbol that has
 * its name, if it had one. Writing appends blobs that borrow from the graph; a tensor that several
 * values share is one blob. Packed weights and kernels are blobs whatever their size. */
void ig_onnx_write_plan(ig_arena *arena, const ig_model *model, ig_bytes *skeleton,
                        ig_blobs *blobs);
ig_status ig_onnx_read_plan(ig_arena *arena, ig_bytes skeleton, const ig_blobs *blobs,
                            ig_model **model);

/* Reads a file of ONNX's test data: a TensorProto, or as `kind` and `optional` say, a
 * SequenceProto or an OptionalProto. The result is aligned. `*name` is "" if it has none. */
ig_status ig_onnx_read_value(ig_arena *arena, ig_bytes file, ig_kind kind, bool optional,
                             const char **name, const ig_tensor **value);

#endif
