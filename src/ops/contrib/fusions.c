/* The fusions that ONNX Runtime's optimizer saves, taken apart again for ingot's own passes. */
#include "ops/contrib/expansion.h"
#include "ops/nn/conv.h"

#include <string.h>

enum { MOST_PARAMETERS = 2 };

typedef struct activation {
    const char *name;
    const char *parameters[MOST_PARAMETERS];
} activation;

static const activation activations[] = {
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish", {0}},
    {"LeakyRelu", {"alpha"}},
    {"Relu", {0}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid", {0}},
    {"Softplus", {0}},
    {"Softsign", {0}},
    {"Tanh", {0}},
    {"ThresholdedRelu", {"alpha"}},
};

/* A parameter is in an attribute of its own, or in its place in activation_params. */
static bool find_parameter(const ig_node *node, const char *name, size_t position, float *value) {
    const ig_attr *own = ig_find_attr(node, ig_format(node->graph->arena, "activation_%s", name));
    ig_floats list = ig_attr_floats(node, "activation_params");
    if (!own && position >= list.count) return false;
    *value = own ? own->f : list.items[position];
    return true;
}

static ig_status activate(ig_node *node, ig_value *x) {
    const char *name = ig_attr_string(node, "activation");
    if (!*name) return ig_finish_expansion(node, x);
    size_t at = 0;
    while (strcmp(name, activations[at].name) != 0)
        if (++at == IG_COUNT_OF(activations))
            return ig_fail(IG_UNSUPPORTED, "activation '%s' is not supported", name);
    const char *const *parameters = activations[at].parameters;
    ig_value *y = IG_INSERT(node, name, x);
    for (int i = 0; i < MOST_PARAMETERS && parameters[i]; i++) {
        float value;
        if (!find_parameter(node, parameters[i], (size_t)i, &value)) continue;
        if (ig_schema_attr(y->producer->op, parameters[i]))
            ig_set_float(y->producer, parameters[i], value);
        else /* Clip's bounds are inputs */
            ig_set_input(y->producer, 1 + i, ig_insert_scalar_like(node, value, x));
    }
    ig_move_node(y->producer, node);
    return ig_finish_expansion(node, y);
}

/* The standard operator on the node's first three inputs, with those attributes that it knows. */
static ig_value *insert_plain(ig_node *node, const char *name) {
    ig_value *y = IG_INSERT(node, name, node->in[0], node->in[1], ig_input(node, 2));
    for (size_t i = 0; i < node->attrs.count; i++)
        if (ig_schema_attr(y->producer->op, node->attrs.items[i].name))
            ig_set_attr(y->producer, node->attrs.items[i]);
    return y;
}

static ig_status expand_conv(ig_node *node) {
    ig_value *y = insert_plain(node, "Conv"), *residual = ig_input(node, 3);
    return activate(node, residual ? IG_INSERT(node, "Add", y, residual) : y);
}

static ig_status expand_gemm(ig_node *node) {
    return activate(node, insert_plain(node, "Gemm"));
}

/* Einsum can transpose an operand whose rank is not known yet. */
static ig_value *transposed(ig_node *node, ig_value *x, bool matrix, bool batch) {
    if (!matrix && !batch) return x;
    ig_value *y = IG_INSERT(node, "Einsum", x);
    ig_set_string(y->producer, "equation",
                  !batch   ? "...ij->...ji"
                  : matrix ? "i...j->...ji"
                           : "i...j->...ij");
    return y;
}

static ig_status expand_matmul(ig_node *node) {
    ig_value *a = transposed(node, node->in[0], ig_attr_int(node, "transA"),
                             ig_attr_int(node, "transBatchA"));
    ig_value *b = transposed(node, node->in[1], ig_attr_int(node, "transB"),
                             ig_attr_int(node, "transBatchB"));
    ig_value *y = IG_INSERT(node, "MatMul", a, b);
    float alpha = ig_attr_float(node, "alpha");
    if (alpha != 1) y = IG_INSERT(node, "Mul", y, ig_insert_scalar_like(node, alpha, y));
    return ig_finish_expansion(node, y);
}

#define PRODUCT_ATTRS IG_FLOAT("alpha", 1), IG_INT("transA", 0), IG_INT("transB", 0)

const ig_op ig_contrib_fusion_ops[] = {
    {.name = "FusedConv",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T T? T?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_CONV_ATTRS, IG_TEXT("activation", ""),
                       IG_OPTIONAL("activation_params", IG_ATTR_FLOATS)),
     .expand = expand_conv},
    {.name = "FusedGemm",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T T?",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(PRODUCT_ATTRS, IG_FLOAT("beta", 1), IG_TEXT("activation", ""),
                       IG_OPTIONAL("activation_alpha", IG_ATTR_FLOAT),
                       IG_OPTIONAL("activation_beta", IG_ATTR_FLOAT),
                       IG_OPTIONAL("activation_gamma", IG_ATTR_FLOAT)),
     .expand = expand_gemm},
    {.name = "FusedMatMul",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(PRODUCT_ATTRS, IG_INT("transBatchA", 0), IG_INT("transBatchB", 0)),
     .expand = expand_matmul},
    {0},
};
