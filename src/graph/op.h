/* The operator interface: one row holds an operator's schema, shape rule and reference kernel.
 * A row has the meaning of the operator's newest version; import rewrites the older ones. */
#ifndef IG_GRAPH_OP_H
#define IG_GRAPH_OP_H

#include "graph/graph.h"

#define IG_ONNX_DOMAIN ""
#define IG_ML_DOMAIN "ai.onnx.ml"
#define IG_MICROSOFT_DOMAIN "com.microsoft"
#define IG_INGOT_DOMAIN "ingot"

/* A call of a shape rule.
 *
 * A rule runs at build time on symbolic dimensions, and again before the kernel for each new
 * shape, with constants. So at build time it refuses only what is provably wrong and writes
 * IG_DIM_UNKNOWN (or IG_UNKNOWN_RANK) for what it cannot tell; with constants it must refuse
 * everything that would make a kernel misbehave, and give constant dimensions.
 *
 * Beforehand the inputs have been checked against the schema, and each out[i] holds in[0]'s
 * element type and an unknown rank. Afterwards the outputs' sizes are checked. */
typedef struct ig_shape_call {
    const ig_node *node;
    /* NULL where left out. Entries up to the schema's last input exist, whatever in_count is. */
    const ig_fact *const *in;
    /* Entries up to the schema's last output exist, wanted or not. */
    ig_fact *out;
    int in_count, out_count;
    ig_symbols *symbols; /* for ig_assume_*; NULL outside a build */
    ig_arena *arena;
} ig_shape_call;

typedef struct ig_call ig_call;

/* What a kernel may ask of whoever runs it. */
typedef struct ig_host {
    /* Gives an output of an IG_OP_SIZES_ITSELF operator the kind, type and shape of `shape`, and
     * memory. Does nothing for an output that is not wanted. */
    ig_status (*allocate)(const ig_call *call, int output, const ig_tensor *shape);
    /* Runs one of the node's subgraphs. `outputs` receives pointers that hold until that
     * subgraph runs again, and may alias `inputs`: copy them before feeding them back. */
    ig_status (*run_graph)(const ig_call *call, const ig_graph *body,
                           const ig_tensor *const *inputs, const ig_tensor **outputs);
    /* For control flow, which cannot touch a value whose place is the device. The first copies it
     * into the numbered one of 2 * in_count buffers, and the second into an output. */
    ig_status (*hold_on_device)(const ig_call *call, int buffer, const ig_tensor *value,
                                ig_tensor *held);
    ig_status (*emit_on_device)(const ig_call *call, int output, const ig_tensor *value);
} ig_host;

/* A call of a reference kernel. Tensors are dense and aligned, have passed the shape rule, may
 * have no elements, and no output overlaps an input. Outputs are not zeroed. */
struct ig_call {
    const ig_node *node;
    /* NULL where left out or not wanted; padded like those of a shape call. out[0] is NULL only
     * if the schema makes it optional. */
    const ig_tensor *const *in;
    ig_tensor *const *out;
    int in_count, out_count;
    /* An IG_OP_RANGED kernel need only compute these elements of out[0]. */
    int64_t first, end;
    uint32_t repeats;  /* how often the node has run before, so that a seeded one draws afresh */
    ig_arena *scratch; /* ends with the call */
    ig_arena *lasting; /* for the text of strings and the items of sequences */
    const ig_host *host;
    void *host_data;
};

enum {
    /* The rule copes with inputs of unknown rank. Without this it is not called for them. */
    IG_OP_ANY_RANK = 1 << 0,
    /* Output sizes come from running it: the kernel calls ig_allocate for each output, and checks
     * its own inputs. The rule serves only the build. */
    IG_OP_SIZES_ITSELF = 1 << 1,
    /* out[0] is in[0]'s bytes under another shape. */
    IG_OP_VIEW = 1 << 2,
    /* Reads only its inputs' shapes: their data may be NULL. */
    IG_OP_READS_SHAPES = 1 << 3,
    /* May give another result each time, so it is never folded or merged. */
    IG_OP_RANDOM = 1 << 4,
    /* Honours `first` and `end`. Calls for disjoint ranges may run side by side. */
    IG_OP_RANGED = 1 << 5,
    /* Its operands broadcast, and each output element depends only on those at its position. */
    IG_OP_ELEMENTWISE = 1 << 6,
    /* Folding it would make weights larger, or lose a quantization boundary. */
    IG_OP_NEVER_FOLD = 1 << 7
};

#define IG_INPUT(index) ((uint32_t)1 << (index))

struct ig_op {
    const char *name;
    const char *domain; /* NULL is ONNX's own */
    int since;          /* the first opset that has it, for the documentation */
    /* A letter an input: T, U and V stand for one element type each, from the sets below;
     *   i int32 or int64, l int64, b bool, f any of IG_FLOATS, s string, t any tensor,
     *   q a sequence, a anything.
     * `?` after a letter makes it optional; `+` repeats it once or more; `*` repeats it any number
     * of times, and lets any be left out. Spaces are ignored. Conv's is "T T T?". */
    const char *inputs;
    ig_dtypes T, U, V;
    /* The fewest and most outputs; 0 for both means one. The first min_outputs are always there.
     * IG_VARIADIC for max_outputs allows any number, of which any may be left out. */
    int min_outputs, max_outputs;
    const ig_attr *attrs; /* names, kinds and defaults, from IG_ATTRS */
    unsigned flags;
    /* The inputs whose contents the shape rule reads. Outside a build it sees no others'. */
    uint32_t value_inputs;
    int variant; /* free for rows that share their functions */

    ig_status (*shape)(const ig_shape_call *s);
    ig_status (*reference)(const ig_call *c);
    /* Optional, for profiles: the operations in its products (ops/arithmetic.h). The call has only
     * its node and the shapes of its tensors. */
    double (*arithmetic)(const ig_call *c);
    /* Optional, at build time, after the rule, if out[0] is small enough to track: sets
     * out[i].elements. */
    void (*elements)(const ig_shape_call *s);
    /* In place of all three: on import, before any type is known, inserts the nodes that stand
     * for `node` ahead of it and moves the readers of its outputs to them. */
    ig_status (*expand)(ig_node *node);
};

enum { IG_VARIADIC = INT32_MAX };

/* .attrs = IG_ATTRS(IG_INT("axis", 1), IG_REQUIRED("to", IG_ATTR_INT), IG_INTS("pads")) */
#define IG_ATTRS(...) ((const ig_attr[]){__VA_ARGS__, {0}})
#define IG_INT(name_, fallback)                                                                    \
    { .name = (name_), .kind = IG_ATTR_INT, .i = (fallback) }
#define IG_FLOAT(name_, fallback)                                                                  \
    { .name = (name_), .kind = IG_ATTR_FLOAT, .f = (fallback) }
#define IG_TEXT(name_, fallback)                                                                   \
    { .name = (name_), .kind = IG_ATTR_STRING, .s = (fallback) }
#define IG_INTS(name_)                                                                             \
    { .name = (name_), .kind = IG_ATTR_INTS }
#define IG_OPTIONAL(name_, kind_)                                                                  \
    { .name = (name_), .kind = (kind_) }
#define IG_REQUIRED(name_, kind_)                                                                  \
    { .name = (name_), .kind = (kind_), .required = true }

/* A NULL domain is ONNX's own. */
bool ig_op_is(const ig_op *op, const char *domain, const char *name);
/* Whether the node is this operator of ONNX's own domain, or of ingot's. `node` may be NULL. */
bool ig_is_op(const ig_node *node, const char *name);
bool ig_is_fused_op(const ig_node *node, const char *name);

/* NULL if the schema has no such attribute. */
const ig_attr *ig_schema_attr(const ig_op *op, const char *name);
/* Checks the kinds and element types of a call's inputs against the schema. */
ig_status ig_check_input_types(const ig_shape_call *s);
/* Checks the numbers of inputs and outputs, and the attributes, against the schema. Required
 * outputs that the model left unnamed are given values. */
ig_status ig_check_node(ig_node *node);
/* How many entries the `in` and `out` arrays of this node's calls must have. */
int ig_padded_inputs(const ig_node *node);
int ig_padded_outputs(const ig_node *node);

/* Whether the shape rule reads the contents of this input. */
static inline bool ig_reads_value(const ig_op *op, int input) {
    return input < 32 && (op->value_inputs & IG_INPUT(input));
}

/* ---- For shape rules and kernels ---- */

#define IG_INVALID(...) ig_fail(IG_BAD_MODEL, __VA_ARGS__)

/* Turns an axis in [-rank, rank) into one in [0, rank). */
ig_status ig_resolve_axis(int64_t axis, int rank, int *resolved);
/* The same for an axis that a rule has already checked. */
static inline int ig_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}
/* `what` names the input, as in "input X". */
ig_status ig_expect_rank(const ig_fact *fact, const char *what, int least, int most);
/* Fails if the two provably differ. Else `*dim` becomes the simpler of them. */
ig_status ig_expect_dim(ig_dim *dim, ig_dim other, const char *what);
/* Fails if an input, which may have been left out, provably has other than one element. */
ig_status ig_expect_single(const ig_fact *fact, const char *what);
/* Broadcasts the shape of `into` with that of `other`, NumPy's way. Either rank may be unknown. */
ig_status ig_broadcast(ig_type *into, const ig_type *other);
/* Fails unless `from` can be broadcast to `to` without changing it. */
ig_status ig_expect_broadcasts_to(const ig_type *from, const ig_type *to, const char *what);
/* Reads a small integer or bool input into `elements`; what is not known is IG_DIM_UNKNOWN.
 * `*count` is -1 if even their number is not known. Fails if there are more than `capacity`. */
ig_status ig_read_elements(const ig_fact *fact, const char *what, ig_dim *elements, int capacity,
                           int *count);
/* The rule of an operator whose out[0] has in[0]'s type and shape. */
ig_status ig_shape_like_input(const ig_shape_call *s);

static inline ig_status ig_allocate(const ig_call *c, int output, const ig_tensor *shape) {
    return c->host->allocate(c, output, shape);
}

#endif
