/* Which of the narrower types a layer of a float32 model may work in. The user's settings and the
 * error budget's findings are both kept by the names of ONNX nodes, so they outlast a plan. */
#ifndef IG_PASSES_POLICY_H
#define IG_PASSES_POLICY_H

#include "base/map.h"
#include "graph/graph.h"

#define IG_HALF_TYPES (IG_ONLY(IG_FLOAT16) | IG_ONLY(IG_BFLOAT16))
#define IG_REDUCED_TYPES (IG_HALF_TYPES | IG_ONLY(IG_INT8))

/* A type that the user asks for. */
typedef struct ig_demand {
    const char *node; /* a name, or a pattern with one `*` */
    ig_dtype dtype;   /* float32, or one of IG_REDUCED_TYPES */
    bool of_output;   /* it is about what the node stores, and not what it computes in */
} ig_demand;

/* Types that cost too much accuracy in a node. */
typedef struct ig_ban {
    const char *node;
    ig_dtypes types;
} ig_ban;

/* {0} allows nothing but float32. */
typedef struct ig_policy {
    ig_dtypes allowed; /* of IG_REDUCED_TYPES */
    IG_LIST(ig_demand) demands;
    bool strict; /* a demand outranks a ban */
    IG_LIST(ig_ban *) bans;
    ig_map bans_by_node;
} ig_policy;

typedef struct ig_leeway {
    /* Of IG_REDUCED_TYPES. Float32 is always possible. The layer takes whichever is fastest, and
     * float16 rather than bfloat16 where both would do. */
    ig_dtypes types;
    /* The user asked for the one type in `types`: use it if at all possible, fast or not, and
     * whatever a heuristic says of its safety. */
    bool demanded;
} ig_leeway;

/* What a node may use, given all the ONNX nodes that it stands for. `policy` may be NULL. */
ig_leeway ig_leeway_of(const ig_policy *policy, const ig_node *node);

static inline bool ig_may_use(const ig_policy *policy, const ig_node *node, ig_dtype dtype) {
    return ig_dtype_in(dtype, ig_leeway_of(policy, node).types);
}

/* What any node at all may use, so that a pass can be skipped. `policy` may be NULL. */
ig_dtypes ig_types_in_play(const ig_policy *policy);

/* The type that the user asks of a node, or IG_UNDEFINED. Of several that are asked for
 * equally closely, it is the widest. */
ig_dtype ig_demanded_type(const ig_policy *policy, const ig_node *node);
/* Adds to the types that the ONNX node of this name, which is copied, may not use. */
void ig_add_ban(ig_arena *arena, ig_policy *policy, const char *node, ig_dtypes types);

#endif
