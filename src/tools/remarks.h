/* What the tools have to say of a model. */
#ifndef IG_TOOLS_REMARKS_H
#define IG_TOOLS_REMARKS_H

#include "tools/common.h"

typedef enum ig_remark_kind {
    IG_PROBLEM,   /* ingot cannot run the model */
    IG_DORMANT,   /* in a subgraph: it fails if that ever runs */
    IG_SLOW,      /* it runs on a reference kernel */
    IG_ON_HOST,   /* the GPU has no kernel for it */
    IG_REWRITTEN, /* an old TensorRT refuses it, and simplifying removes it */
    IG_REMAINS    /* the same, but it cannot be removed */
} ig_remark_kind;

static inline const char *ig_remark_kind_name(ig_remark_kind kind) {
    static const char *const names[] = {
        [IG_PROBLEM] = "problem", [IG_DORMANT] = "dormant",     [IG_SLOW] = "slow",
        [IG_ON_HOST] = "host",    [IG_REWRITTEN] = "rewritten", [IG_REMAINS] = "remains"};
    return names[kind];
}

typedef struct ig_remark {
    ig_remark_kind kind;
    const char *subject; /* the name of a node, weight or input; "" for the whole model */
    const char *text, *remedy;
} ig_remark;

typedef IG_LIST(ig_remark) ig_remarks;

static inline size_t ig_count_remarks(const ig_remarks *remarks, ig_remark_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < remarks->count; i++) count += remarks->items[i].kind == kind;
    return count;
}

#endif
