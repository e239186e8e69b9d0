/* What the tools have to say of a model. */
#ifndef IG_TOOLS_REMARKS_H
#define IG_TOOLS_REMARKS_H

#include "tools/common.h"

typedef enum ig_remark_kind {
    IG_PROBLEM,   /* ingot cannot run the model */
    IG_SLOW,      /* it runs on a reference kernel */
    IG_ON_HOST,   /* the GPU has no kernel for it */
    IG_REWRITTEN, /* an old TensorRT refuses it, and simplifying removes it */
    IG_REMAINS    /* the same, but it cannot be removed */
} ig_remark_kind;

typedef struct ig_remark {
    ig_remark_kind kind;
    const char *subject; /* the name of a node, weight or input; "" for the whole model */
    const char *text, *remedy;
} ig_remark;

typedef IG_LIST(ig_remark) ig_remarks;

#endif
