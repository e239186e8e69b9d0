/* Rewrites a node of an old opset to mean the same under its operator's newest version.
 *
 * No type is known yet, so what depends on a rank or an element type is computed by nodes, which
 * the passes fold away. */
#ifndef IG_ONNX_UPGRADE_H
#define IG_ONNX_UPGRADE_H

#include "graph/op.h"

/* The operator that stands for `name` today: itself, unless ONNX has retired it. */
const char *ig_upgraded_name(const char *name, int64_t opset);
/* `node` is the last of its graph, and has no readers yet. `results` holds its outputs, and
 * receives the values that stand for them: NULL for one that cannot be computed. */
ig_status ig_upgrade_node(ig_node *node, const char *name, int64_t opset, ig_value **results);

/* ---- For the rules ---- */

/* A rule is straight-line code: a step that fails records the problem, and returns something
 * harmless. */
typedef struct ig_upgrade {
    ig_graph *g;
    ig_node *node;
    int64_t opset;
    ig_value **results;
    bool after; /* whether new nodes follow the node, rather than precede it */
    const char *problem;
} ig_upgrade;

/* A row applies to operator `op` in the opsets below `until`. The list ends with {0}. */
typedef struct ig_upgrade_rule {
    const char *op;
    int64_t until;
    void (*rewrite)(ig_upgrade *u);
    const char *successor; /* for a retired operator */
} ig_upgrade_rule;

#define IG_EVERY_OPSET INT64_MAX

extern const ig_upgrade_rule ig_attribute_upgrades[];
extern const ig_upgrade_rule ig_meaning_upgrades[];
extern const ig_upgrade_rule ig_retired_upgrades[];
void ig_upgrade_batched_scan(ig_upgrade *u);

/* Removes an attribute and returns it. Its name is NULL and its value zero if there is none. */
ig_attr ig_take_attr(ig_upgrade *u, const char *name, ig_attr_kind kind);
int64_t ig_take_int(ig_upgrade *u, const char *name, int64_t fallback);
float ig_take_float(ig_upgrade *u, const char *name, float fallback);

/* Adds a node with one output, and returns that. */
ig_value *ig_emit_op(ig_upgrade *u, const char *op, ig_value *const *inputs, int count);
/* Sets an attribute of the node that gives `value`, and returns `value`. */
ig_value *ig_with_int(ig_value *value, const char *name, int64_t attribute);
ig_value *ig_emit_shape(ig_upgrade *u, ig_value *x);
/* The dimensions of `x` in [start, end). */
ig_value *ig_emit_dims(ig_upgrade *u, ig_value *x, int64_t start, int64_t end);
ig_value *ig_emit_reshape(ig_upgrade *u, ig_value *x, ig_value *shape);
ig_value *ig_emit_int64(ig_upgrade *u, ig_value *x);
/* A vector of int64 ones, as long as the int64 vector `like`. */
ig_value *ig_emit_ones(ig_upgrade *u, ig_value *like);
/* A scalar of the element type of `like`. */
ig_value *ig_emit_number(ig_upgrade *u, float number, ig_value *like);
/* Constant vectors. */
ig_value *ig_emit_index(ig_upgrade *u, int64_t index);
ig_value *ig_emit_floats(ig_upgrade *u, ig_floats floats);

#endif
