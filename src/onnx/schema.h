/* ONNX's messages: the numbers of their fields, and a check of their structure.
 *
 * Fields from 100 up are ingot's own. They appear only in plans, and other readers skip them. */
#ifndef IG_ONNX_SCHEMA_H
#define IG_ONNX_SCHEMA_H

#include "onnx/wire.h"

enum {
    IG_MODEL_IR_VERSION = 1,
    IG_MODEL_PRODUCER = 2,
    IG_MODEL_DOMAIN = 4,
    IG_MODEL_VERSION = 5,
    IG_MODEL_DOC = 6,
    IG_MODEL_GRAPH = 7,
    IG_MODEL_OPSET = 8,
    IG_MODEL_METADATA = 14,
    IG_MODEL_TRAINING = 20,
    IG_MODEL_FUNCTION = 25
};

enum { IG_OPSET_DOMAIN = 1, IG_OPSET_VERSION = 2 };
enum { IG_ENTRY_KEY = 1, IG_ENTRY_VALUE = 2 };
enum { IG_TRAINING_INITIALIZATION = 1, IG_TRAINING_ALGORITHM = 2 };

enum {
    IG_FUNCTION_NAME = 1,
    IG_FUNCTION_INPUT = 4,
    IG_FUNCTION_OUTPUT = 5,
    IG_FUNCTION_NODE = 7,
    IG_FUNCTION_OPSET = 9,
    IG_FUNCTION_DOMAIN = 10,
    IG_FUNCTION_DEFAULT = 11,
    IG_FUNCTION_OVERLOAD = 13
};

enum {
    IG_GRAPH_NODE = 1,
    IG_GRAPH_NAME = 2,
    IG_GRAPH_INITIALIZER = 5,
    IG_GRAPH_DOC = 10,
    IG_GRAPH_INPUT = 11,
    IG_GRAPH_OUTPUT = 12,
    IG_GRAPH_VALUE_INFO = 13,
    IG_GRAPH_SPARSE_INITIALIZER = 15
};

enum {
    IG_NODE_INPUT = 1,
    IG_NODE_OUTPUT = 2,
    IG_NODE_NAME = 3,
    IG_NODE_OP = 4,
    IG_NODE_ATTRIBUTE = 5,
    IG_NODE_DOMAIN = 7,
    IG_NODE_OVERLOAD = 8,
    IG_NODE_TACTIC = 100,
    IG_NODE_PACKED = 101, /* the index of a blob */
    IG_NODE_ORIGIN = 102,
    IG_NODE_CAPTURES = 103,
    IG_NODE_CODE = 104, /* the index of a blob */
    IG_NODE_ENTRY = 105,
    IG_NODE_THREADS = 106
};

enum {
    IG_ATTRIBUTE_NAME = 1,
    IG_ATTRIBUTE_FLOAT = 2,
    IG_ATTRIBUTE_INT = 3,
    IG_ATTRIBUTE_STRING = 4,
    IG_ATTRIBUTE_TENSOR = 5,
    IG_ATTRIBUTE_GRAPH = 6,
    IG_ATTRIBUTE_FLOATS = 7,
    IG_ATTRIBUTE_INTS = 8,
    IG_ATTRIBUTE_STRINGS = 9,
    IG_ATTRIBUTE_TENSORS = 10,
    IG_ATTRIBUTE_GRAPHS = 11,
    IG_ATTRIBUTE_TYPE_PROTO = 14,
    IG_ATTRIBUTE_TYPE = 20,
    IG_ATTRIBUTE_REFERENCE = 21,
    IG_ATTRIBUTE_SPARSE = 22,
    IG_ATTRIBUTE_SPARSES = 23
};

enum {
    IG_TENSOR_DIMS = 1,
    IG_TENSOR_DTYPE = 2,
    IG_TENSOR_SEGMENT = 3,
    IG_TENSOR_FLOATS = 4,
    IG_TENSOR_INT32S = 5,
    IG_TENSOR_STRINGS = 6,
    IG_TENSOR_INT64S = 7,
    IG_TENSOR_NAME = 8,
    IG_TENSOR_RAW = 9,
    IG_TENSOR_DOUBLES = 10,
    IG_TENSOR_UINT64S = 11,
    IG_TENSOR_EXTERNAL = 13,
    IG_TENSOR_LOCATION = 14
};

enum { IG_LOCATION_EXTERNAL = 1 };
enum { IG_SPARSE_VALUES = 1, IG_SPARSE_INDICES = 2, IG_SPARSE_DIMS = 3 };

enum {
    IG_INFO_NAME = 1,
    IG_INFO_TYPE = 2,
    IG_INFO_DOC = 3,
    IG_INFO_PLACE = 100,
    IG_INFO_CONSTANT = 101, /* an OptionalProto, for a constant that is not a tensor */
    IG_INFO_SCALE = 102,
    IG_INFO_ZERO_POINT = 103,
    IG_INFO_AXIS = 104
};

enum { IG_TYPE_TENSOR = 1, IG_TYPE_SEQUENCE = 4, IG_TYPE_OPTIONAL = 9 };
/* The first is also the one field of a sequence type and of an optional type. */
enum { IG_TYPE_ELEMENT = 1, IG_TYPE_SHAPE = 2 };
enum { IG_SHAPE_DIM = 1 };
enum { IG_DIM_VALUE = 1, IG_DIM_PARAM = 2, IG_DIM_SYMBOL = 100 };

/* SequenceProto and OptionalProto number their fields alike. */
enum { IG_HOLDER_NAME = 1, IG_HOLDER_KIND = 2, IG_HOLDER_TENSOR = 3, IG_HOLDER_SEQUENCE = 5 };

typedef enum ig_message {
    IG_NO_MESSAGE,
    IG_MODEL_PROTO,
    IG_OPSET_PROTO,
    IG_ENTRY_PROTO,
    IG_TRAINING_PROTO,
    IG_FUNCTION_PROTO,
    IG_GRAPH_PROTO,
    IG_NODE_PROTO,
    IG_ATTRIBUTE_PROTO,
    IG_TENSOR_PROTO,
    IG_SPARSE_PROTO,
    IG_INFO_PROTO,
    IG_TYPE_PROTO,
    IG_TENSOR_TYPE_PROTO,
    IG_WRAPPER_TYPE_PROTO,
    IG_SHAPE_PROTO,
    IG_DIM_PROTO,
    IG_HOLDER_PROTO
} ig_message;

/* Checks that every field is whole, that those which ingot reads have the right wire type, and
 * that nesting is shallow enough to recurse over. */
ig_status ig_check_message(ig_bytes message, ig_message kind);
/* The kind of message that a field of `kind` holds, if any. */
ig_message ig_nested_message(ig_message kind, uint32_t number);

/* Checks the structure of a model file, and says what the file is if it is something else. */
ig_status ig_check_model_file(ig_bytes file);
/* What a file that is not empty seems to be, to follow "the file is"; NULL if there is no telling.
 */
const char *ig_identify_file(ig_bytes file);
/* The same, but never an ONNX model. */
const char *ig_identify_other_format(ig_bytes file);

#endif
