/* What a back end gives the builder and the runtime: memory, streams and tactics. */
#ifndef IG_BACKEND_BACKEND_H
#define IG_BACKEND_BACKEND_H

#include "graph/op.h"

typedef struct ig_backend ig_backend;
typedef struct ig_tactic ig_tactic;

/* One layer at one set of shapes. The shapes have passed the operator's rule. */
typedef struct ig_launch {
    const ig_node *node;
    const ig_tactic *tactic;
    /* Padded as for a reference kernel. Data is aligned only for its element type, and nothing
     * past a tensor's last element, or between its rows, may be read or written. No output
     * overlaps an input. */
    const ig_tensor *const *in;
    ig_tensor *const *out;
    int in_count, out_count;
    const void *packed; /* aligned to IG_ALIGNMENT */
    int threads;
    /* On a device, the data of all tensors and of `packed` and `scratch` are its addresses, except
     * for the operator's value_inputs and the tactic's host_inputs. */
    const ig_backend *backend;
    void *stream;
    const void *code; /* the tactic's source, as the device has loaded it */
    /* For the tactic of an IG_OP_SIZES_ITSELF operator, whose outputs have no shape until `run`
     * calls this for each. May unwind. */
    ig_status (*allocate)(const struct ig_launch *launch, int output, const ig_tensor *shape);
    void *owner; /* for `allocate` */
    /* Set by `prepare`: */
    void *state;
    size_t scratch_bytes, workspace_bytes; /* the second is for each worker: backend/scratch.h */
    /* For `run`: aligned to IG_ALIGNMENT, holding garbage, and shared with other layers. */
    void *scratch, *workspaces;
    size_t workspace_pitch;
} ig_launch;

/* One way to run an operator. Its results must not depend on the number of threads.
 *
 * It never runs when all outputs are empty; and if it packs nothing, the reference kernel stands
 * in for it when any input but value_inputs and empty_inputs is empty. On a device nothing can
 * stand in, so there it copes with empty inputs itself. */
struct ig_tactic {
    const char *name;   /* unique in its back end, and stored in plans */
    const char *op;     /* the operator that it runs; NULL is any plugin's */
    const char *domain; /* NULL is ONNX's own */
    int variant[4];     /* free for rows that share their functions */
    /* Inputs, by IG_INPUT, and outputs that may have a row stride. Bit 31 covers all later ones. */
    uint32_t strided_inputs, strided_outputs;
    /* The inputs that `pack` replaces: `prepare` and `run` see their shapes but no data. */
    uint32_t packed_inputs;
    /* Small inputs that it reads on the host, besides the operator's value_inputs. */
    uint32_t host_inputs;
    uint32_t empty_inputs; /* those that it copes with, when they have no elements */
    int least_version;     /* of the back end */
    bool uses_tf32;        /* rounds float32 operands to 10 bits, which the user may forbid */
    /* If set, it packs its input `rounded_input` as this type, which the builder has to allow. */
    ig_dtype weight_type;
    int rounded_input;
    /* The largest error that it may show against the reference, over the largest output; 0 means
     * IG_DEFAULT_TOLERANCE. */
    float tolerance;

    /* Whether it can run the node at every shape that the types of its values allow. A rank may be
     * IG_UNKNOWN_RANK, and the shape rule may then not have seen the node's attributes. */
    bool (*fits)(const ig_tactic *tactic, const ig_node *node);
    /* Estimated seconds at the shapes that ig_dim_estimate gives. Level 0 picks by this alone, and
     * the other levels time only the cheaper tactics. NULL suits one that has no rival. */
    double (*cost)(const ig_tactic *tactic, const ig_node *node, int threads);
    /* Optional, as a pair. `in` holds the node's constant inputs, aligned, and NULL for the
     * others. `packed` is zeroed, and depends on nothing but these inputs and the attributes,
     * the epilogue aside. Calls for different nodes may run side by side. */
    size_t (*packed_bytes)(const ig_tactic *tactic, const ig_node *node);
    void (*pack)(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed);
    /* For a device that compiles: the layer's kernels. Constant dimensions may be written into
     * them, but dynamic ones and row strides are arguments. Equal texts are compiled once. */
    const char *(*source)(const ig_tactic *tactic, const ig_node *node, const ig_backend *backend,
                          ig_arena *arena);
    /* Once for each new shape, so it must be quick: reads attributes, and works out blocking. Row
     * strides are final, but only constants and the operator's value_inputs have data yet, and the
     * others' may move between runs. It never reads `packed`. State lives in `arena`. Optional. */
    void (*prepare)(ig_launch *launch, ig_arena *arena);
    /* Allocates nothing and looks up no attribute. Fails only for bad data, such as an index. */
    ig_status (*run)(const ig_launch *launch);
};

#define IG_DEFAULT_TOLERANCE 2e-5F
/* Part of a tactic's row. Its tolerance is two of the type's last places. */
#define IG_ROUNDS_WEIGHTS(input, type)                                                             \
    .weight_type = (type), .rounded_input = (input),                                               \
    .tolerance = (type) == IG_FLOAT16 ? 0x1p-9F : 0x1p-6F
#define IG_ALL_PORTS UINT32_MAX

static inline bool ig_has_port(uint32_t ports, int index) {
    return ports >> (index < 31 ? index : 31) & 1;
}

/* Measures the float32 operations and the bytes from memory that `threads` manage in a second. */
typedef ig_status ig_peaks_fn(int threads, double *operations, double *bytes);

struct ig_backend {
    const char *device; /* "cpu" */
    const char *target; /* "cpu-avx2": a plan runs only on the target that it was made for */
    ig_place place;     /* where its tactics' tensors live */
    /* Families of tactics, each ended by {0}; the list is ended by NULL. */
    const ig_tactic *const *families;

    /* Drops memory from the caches, so that a tactic can be timed on cold weights. Optional. */
    void (*evict)(const void *memory, size_t size);
    ig_peaks_fn *measure_peaks; /* optional */

    /* The rest is for a back end whose place is IG_DEVICE. */
    const struct ig_device_calls *calls; /* backend/device.h */
    int version;                         /* of the instruction set: 90 for sm_90 */
    ig_dtypes slow_types;                /* narrow ones that are no faster than float32 */
    int units;                           /* multiprocessors: what `cost` gets as its threads */
};

bool ig_tactic_is_for(const ig_tactic *tactic, const ig_op *op);
/* Whether the tactic is for the node's operator, and fits it. */
bool ig_tactic_fits(const ig_tactic *tactic, const ig_node *node);
/* NULL if the back end has no such tactic. */
const ig_tactic *ig_find_tactic(const ig_backend *backend, const char *name);

#endif
