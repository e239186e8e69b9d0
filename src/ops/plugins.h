/* The operators that plugins have registered. */
#ifndef IG_OPS_PLUGINS_H
#define IG_OPS_PLUGINS_H

#include <ingot/plugin.h>

#include "graph/op.h"

/* NULL if there is none. */
const ig_op *ig_find_plugin_op(const char *domain, const char *name);
/* NULL for one of ingot's own operators. */
const ig_plugin_operator *ig_plugin_of(const ig_op *op);

/* A call of the node's plugin, with its attributes, and its tensors yet to be bound. */
ig_plugin_call *ig_new_plugin_call(ig_arena *arena, const ig_node *node);
/* Binds the tensors, and calls `function`. */
ig_status ig_call_plugin(ig_plugin_fn function, const ig_plugin_call *call,
                         const ig_tensor *const *in, ig_tensor *const *out);

#endif
