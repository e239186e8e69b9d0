/* Writing a model node by node, for callers that have no ONNX file.
 *
 * Operators, attributes and their meanings are ONNX's, and values are known by their names. Nodes
 * may come in any order, and are checked when an engine is built. Everything that is passed in is
 * copied. A call that fails leaves the network as it was. One thread uses a network at a time. */
#ifndef INGOT_NETWORK_H
#define INGOT_NETWORK_H

#include <ingot/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ig_network ig_network;

/* `opset` is the version of ONNX's operators that the nodes follow. */
IG_API ig_status ig_network_create(int opset, ig_network **network);
IG_API void ig_network_free(ig_network *network);

/* A dimension of -1 is dynamic, and a rank of -1 is any. With that rank, a body's input may be
 * IG_UNDEFINED, and is then whatever its node passes. `dim_names` may be NULL, and so may any of
 * its entries. */
IG_API ig_status ig_network_add_input(ig_network *network, const char *name, ig_dtype dtype,
                                      int rank, const int64_t *dims, const char *const *dim_names);
IG_API ig_status ig_network_add_weight(ig_network *network, const char *name, ig_dtype dtype,
                                       int rank, const int64_t *dims, const void *data);
IG_API ig_status ig_network_add_output(ig_network *network, const char *name);

/* `op` is "Conv" or, outside ONNX's own domain, "com.microsoft.Gelu". `name` may be NULL. Inputs
 * and outputs are lists that end with NULL, in which "" leaves one out. */
IG_API ig_status ig_network_add_node(ig_network *network, const char *op, const char *name,
                                     const char *const *inputs, const char *const *outputs);

/* Each gives an attribute to the node that was added last. */
IG_API ig_status ig_network_set_int(ig_network *network, const char *name, int64_t value);
IG_API ig_status ig_network_set_float(ig_network *network, const char *name, float value);
IG_API ig_status ig_network_set_string(ig_network *network, const char *name, const char *value);
IG_API ig_status ig_network_set_ints(ig_network *network, const char *name, size_t count,
                                     const int64_t *values);
IG_API ig_status ig_network_set_floats(ig_network *network, const char *name, size_t count,
                                       const float *values);
IG_API ig_status ig_network_set_strings(ig_network *network, const char *name, size_t count,
                                        const ig_string *values);
IG_API ig_status ig_network_set_tensor(ig_network *network, const char *name, ig_dtype dtype,
                                       int rank, const int64_t *dims, const void *data);
/* The body of an If, Loop or Scan. It may read the values of the network around it, and
 * follows that network's opset, whatever its own. */
IG_API ig_status ig_network_set_graph(ig_network *network, const char *name,
                                      const ig_network *body);

/* The network as an ONNX model, for ig_engine_build_memory. It lasts until the next such call. */
IG_API ig_status ig_network_model(ig_network *network, const void **onnx, size_t *size);

#ifdef __cplusplus
}
#endif

#endif
