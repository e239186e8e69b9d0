/* ONNX Runtime's spellings of GELU, as the standard operators that have fast kernels. */
#include "ops/contrib/expansion.h"

enum { EXACT, TANH };

static ig_status expand_gelu(ig_node *node) {
    ig_value *x = node->in[0], *bias = ig_input(node, 1);
    ig_value *y = IG_INSERT(node, "Gelu", bias ? IG_INSERT(node, "Add", x, bias) : x);
    if (node->op->variant == TANH) ig_set_string(y->producer, "approximate", "tanh");
    return ig_finish_expansion(node, y);
}

static ig_status expand_quick_gelu(ig_node *node) {
    ig_value *y = IG_INSERT(node, "Swish", node->in[0]);
    ig_set_float(y->producer, "alpha", ig_attr_float(node, "alpha"));
    return ig_finish_expansion(node, y);
}

#define ROW(name_, inputs_)                                                                        \
    .name = (name_), .domain = IG_MICROSOFT_DOMAIN, .since = 1, .inputs = (inputs_), .T = IG_FLOATS

const ig_op ig_contrib_gelu_ops[] = {
    {ROW("Gelu", "T"), .variant = EXACT, .expand = expand_gelu},
    {ROW("BiasGelu", "T T"), .variant = EXACT, .expand = expand_gelu},
    {ROW("FastGelu", "T T?"), .variant = TANH, .expand = expand_gelu},
    {ROW("QuickGelu", "T"), .attrs = IG_ATTRS(IG_FLOAT("alpha", 1.702f)),
     .expand = expand_quick_gelu},
    {0},
};
