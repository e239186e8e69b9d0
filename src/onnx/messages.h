/* The smaller messages that models and plans share: types, attributes and a model's properties. */
#ifndef IG_ONNX_MESSAGES_H
#define IG_ONNX_MESSAGES_H

#include "graph/op.h"
#include "onnx/tensors.h"

/* Gives the dimension for a Dimension message that holds no size. */
typedef struct ig_dim_reader {
    ig_dim (*read)(void *user, ig_bytes dimension);
    void *user;
} ig_dim_reader;

/* Reads a TypeProto; what it leaves unsaid is unknown. Without `dims`, so is every dimension that
 * is not a size. False, with an unknown type, for a type that ingot cannot represent. */
bool ig_read_type(ig_bytes proto, const ig_dim_reader *dims, ig_type *type);

/* Reads an AttributeProto. For a graph it sets only the name and kind. `op` supplies the kind of
 * an attribute that has neither a type nor a value, and may be NULL. */
ig_status ig_read_attribute(ig_arena *arena, ig_bytes proto, const ig_blobs *blobs, const ig_op *op,
                            ig_attr *attr);
/* ONNX's AttributeType for a kind. */
int ig_attribute_type(ig_attr_kind kind);

/* All of a ModelProto but its graph. */
ig_model *ig_read_model_properties(ig_arena *arena, ig_bytes proto);

/* These write plain ONNX, with a tensor's data in its message. The attribute is no graph. */
void ig_write_plain_type(ig_writer *out, uint32_t field, const ig_type *type);
void ig_write_whole_attribute(ig_writer *out, const ig_attr *attr);
void ig_write_whole_tensor(ig_writer *out, uint32_t field, const char *name,
                           const ig_tensor *tensor);
void ig_write_opset(ig_writer *out, const char *domain, int version);

#endif
