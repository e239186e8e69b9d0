/* TensorProto and the messages that hold one. */
#ifndef IG_ONNX_TENSORS_H
#define IG_ONNX_TENSORS_H

#include "onnx/onnx.h"
#include "onnx/schema.h"

/* The element type and dimensions, checked; `shape` gets no data. */
ig_status ig_read_tensor_shape(ig_bytes proto, ig_tensor *shape);
/* The elements that a TensorProto holds in itself, laid out as in memory, at any alignment.
 * Borrowed from the message where it has them in that form. */
ig_status ig_read_tensor_data(ig_arena *arena, ig_bytes proto, const ig_tensor *shape,
                              ig_bytes *data);
bool ig_is_external(ig_bytes proto);
/* The value under `key` in a tensor's external_data; data is NULL if there is none. */
ig_bytes ig_external_entry(ig_bytes proto, const char *key);

/* `blobs` is NULL outside a skeleton. An external tensor that names no blob has no data. */
ig_status ig_read_tensor(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs,
                         const ig_tensor **tensor);
ig_bytes ig_sparse_name(ig_bytes sparse_tensor);
/* The element type and dimensions of a SparseTensorProto, checked. */
ig_status ig_read_sparse_shape(ig_bytes proto, ig_tensor *shape);
/* Makes a SparseTensorProto dense. */
ig_status ig_read_sparse_tensor(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs,
                                const ig_tensor **tensor);
/* An empty sequence comes back with no element type. */
ig_status ig_read_optional(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs,
                           ig_tensor **value);

/* False unless the tensor is external, and names one of the blobs. */
bool ig_find_blob(ig_bytes proto, const ig_blobs *blobs, uint64_t *index);
/* Writes the fields that make a tensor's data the blob of that index. */
void ig_write_blob_reference(ig_writer *writer, size_t index);

/* Copies a TensorProto's other fields. */
void ig_write_tensor_without_data(ig_writer *writer, ig_bytes proto);

/* Writes the fields of the TensorProto that takes the place of `proto`. */
typedef ig_status (*ig_tensor_rewriter)(void *user, ig_bytes proto);

bool ig_may_hold_tensors(ig_message kind);
/* Copies a message's fields, leaving each TensorProto in it, at any depth, to `rewrite`. */
ig_status ig_rewrite_tensors(ig_writer *writer, ig_bytes message, ig_message kind,
                             ig_tensor_rewriter rewrite, void *user);

#endif
