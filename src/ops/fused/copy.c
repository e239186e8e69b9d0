/* Copy, which takes a tensor from the host to the device or back. */
#include "graph/op.h"

static ig_status copy_reference(const ig_call *c) {
    ig_copy_tensor(c->out[0], c->in[0]);
    return IG_OK;
}

const ig_op ig_copy_ops[] = {
    {.name = "Copy",
     .domain = IG_INGOT_DOMAIN,
     .inputs = "t",
     .flags = IG_OP_ANY_RANK,
     .shape = ig_shape_like_input,
     .reference = copy_reference},
    {0},
};
