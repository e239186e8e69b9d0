/* Custom operators. A plugin is a shared library that defines ig_plugin_operator_at. It needs
 * nothing but this header, and does not link to libingot. docs/extending.md has an example. */
#ifndef INGOT_PLUGIN_H
#define INGOT_PLUGIN_H

#include <ingot/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A later version may change the structures below. An operator is still read, and called, with
 * those of the version that it states. */
enum { IG_PLUGIN_VERSION = 1, IG_PLUGIN_MAX_RANK = 12 };

/* Dense, row-major and aligned for its type. One that the node leaves out is IG_UNDEFINED. */
typedef struct ig_plugin_tensor {
    ig_dtype dtype;
    int rank;
    int64_t dims[IG_PLUGIN_MAX_RANK];
    void *data; /* NULL for the shape rule; an input's is never to be written */
} ig_plugin_tensor;

typedef enum ig_attribute_kind {
    IG_INT_ATTRIBUTE = 1,
    IG_FLOAT_ATTRIBUTE = 2,
    IG_STRING_ATTRIBUTE = 3,
    IG_INTS_ATTRIBUTE = 4,
    IG_FLOATS_ATTRIBUTE = 5
} ig_attribute_kind;

/* An operator declares the name and kind, and a call also has the value. */
typedef struct ig_plugin_attribute {
    const char *name;
    ig_attribute_kind kind;
    size_t count; /* 0 if the node lacks it */
    const int64_t *ints;
    const float *floats;
    const char *string;
} ig_plugin_attribute;

typedef struct ig_plugin_call {
    size_t input_count, output_count;
    const ig_plugin_tensor *inputs;
    ig_plugin_tensor *outputs;
    const ig_plugin_attribute *attributes; /* in the order in which they were declared */
    void *stream;                          /* a CUstream, for `launch` */
    void *user;
} ig_plugin_call;

/* Returns NULL, or a message that outlives the call. Several threads may call it at once. */
typedef const char *(*ig_plugin_fn)(const ig_plugin_call *call);

typedef struct ig_plugin_operator {
    int version; /* IG_PLUGIN_VERSION */
    const char *domain, *name;
    const ig_plugin_attribute *attributes; /* ended by one with no name; may be NULL */
    /* Checks the inputs, and sets each output's type, rank and dimensions. It runs for each new
     * shape, and also while building: there a dynamic dimension is -1, and so must be any that
     * depends on one. NULL makes every output like the first input. */
    ig_plugin_fn shape;
    /* Computes the outputs on the CPU. */
    ig_plugin_fn run;
    /* Optional: puts the same work on the stream, with all data in the GPU's memory and its primary
     * context current. The stream may be capturing a graph, so it must not wait or allocate. */
    ig_plugin_fn launch;
    void *user;
} ig_plugin_operator;

/* What a plugin defines: each of its operators in turn, and then NULL. */
IG_API const ig_plugin_operator *ig_plugin_operator_at(size_t index);

/* Makes an operator known to the whole process, until it ends; `op` must last as long. It cannot
 * replace another, but may be registered again. */
IG_API ig_status ig_register_operator(const ig_plugin_operator *op);
/* Registers all of a plugin's operators. A library that is no plugin is IG_UNSUPPORTED. */
IG_API ig_status ig_load_plugin(const char *path);

#ifdef __cplusplus
}
#endif

#endif
