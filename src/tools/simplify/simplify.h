/* A folded, cleaned model in standard ONNX, at the opset that it came in. */
#ifndef IG_TOOLS_SIMPLIFY_SIMPLIFY_H
#define IG_TOOLS_SIMPLIFY_SIMPLIFY_H

#include "tools/remarks.h"
#include "tools/values.h"

typedef struct ig_fixed_shape {
    const char *input; /* a name, or a pattern with one `*` */
    ig_shape shape;
} ig_fixed_shape;

typedef struct ig_simplification {
    /* What is asked for: */
    const char *path;
    IG_LIST(ig_fixed_shape) shapes;
    const char *runtime; /* "tensorrt-7" or "tensorrt-8" rewrites what that refuses; or NULL */
    /* What comes of it: */
    size_t nodes_before, nodes_after; /* with those of subgraphs */
    ig_remarks remarks;               /* IG_REWRITTEN and IG_REMAINS */
    struct ig_document *document;
} ig_simplification;

ig_status ig_simplify(ig_arena *arena, ig_simplification *job);
/* Runs both models on made-up inputs, and fails if they differ. If that cannot be done, `*excuse`
 * says why; else it is NULL. */
ig_status ig_verify_simplified(ig_arena *arena, const ig_simplification *job, const char **excuse);
/* Weights go to PATH.data if the model would pass protobuf's limit of 2 GB. No file of the
 * original's is ever replaced. */
ig_status ig_save_simplified(ig_arena *arena, const ig_simplification *job, const char *path);

#endif
