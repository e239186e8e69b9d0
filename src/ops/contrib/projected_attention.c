/* ONNX Runtime's Attention and QAttention, as a projection and then MultiHeadAttention. */
#include "ops/checks.h"
#include "ops/contrib/expansion.h"

enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
enum { INPUT_SCALE = 3, WEIGHT_SCALE, QUANTIZED_MASK, INPUT_ZERO, WEIGHT_ZERO, QUANTIZED_PAST };
enum { PRESENT = 1 };

static ig_status split_projection(ig_node *node, ig_value *projected, ig_node **split) {
    ig_ints sizes = ig_attr_ints(node, "qkv_hidden_sizes");
    if (sizes.count && sizes.count != 3)
        return IG_INVALID("attribute 'qkv_hidden_sizes' has %zu values, expected 3", sizes.count);
    *split = ig_add_node(node->graph, node, ig_onnx_op("Split"), IG_VALUES(projected), 3);
    ig_set_int(*split, "axis", 2);
    if (sizes.count)
        ig_set_input(*split, 1, ig_add_ints(node->graph, sizes.items, 3));
    else
        ig_set_int(*split, "num_outputs", 3);
    return IG_OK;
}

/* The past and the present each hold keys and values, along their first axis. */
static ig_value *past_half(ig_node *node, ig_value *past, int half) {
    return past ? IG_INSERT(node, "Gather", past, ig_add_scalar(node->graph, IG_INT64, half))
                : NULL;
}

static ig_value *stacked(ig_node *node, ig_value *keys, ig_value *values) {
    ig_value *axes = ig_add_ints(node->graph, (int64_t[]){0}, 1);
    keys = IG_INSERT(node, "Unsqueeze", keys, axes);
    values = IG_INSERT(node, "Unsqueeze", values, axes);
    ig_value *both = IG_INSERT(node, "Concat", keys, values);
    ig_set_int(both->producer, "axis", 0);
    return both;
}

static ig_status attend(ig_node *node, ig_value *product, ig_value *mask, ig_value *score_bias,
                        ig_value *past) {
    IG_TRY(ig_refuse_attr(node, "do_rotary"));
    IG_TRY(ig_refuse_attr(node, "past_present_share_buffer"));
    ig_value *bias = ig_input(node, BIAS);
    ig_node *split;
    IG_TRY(split_projection(node, bias ? IG_INSERT(node, "Add", product, bias) : product, &split));
    ig_value *past_key = past_half(node, past, 0), *past_value = past_half(node, past, 1);
    bool has_present = ig_output_is_read(node, PRESENT);
    const ig_op *op = ig_find_op(IG_MICROSOFT_DOMAIN, "MultiHeadAttention");
    ig_node *heads = ig_add_node(node->graph, node, op,
                                 IG_VALUES(split->out[0], split->out[1], split->out[2], NULL, mask,
                                           score_bias, past_key, past_value),
                                 has_present ? 3 : 1);
    for (size_t i = 0; i < node->attrs.count; i++)
        if (ig_schema_attr(op, node->attrs.items[i].name)) ig_set_attr(heads, node->attrs.items[i]);
    if (has_present) ig_replace_output(node, PRESENT, stacked(node, heads->out[1], heads->out[2]));
    return ig_finish_expansion(node, heads->out[0]);
}

static ig_status expand_attention(ig_node *node) {
    IG_TRY(ig_refuse_input(node, PAST_LENGTH, "past_sequence_length"));
    return attend(node, IG_INSERT(node, "MatMul", node->in[INPUT], node->in[WEIGHTS]),
                  ig_input(node, MASK), ig_input(node, SCORE_BIAS), ig_input(node, PAST));
}

static ig_status expand_quantized(ig_node *node) {
    ig_value *sums = IG_INSERT(node, "MatMulInteger", node->in[INPUT], node->in[WEIGHTS],
                               ig_input(node, INPUT_ZERO), ig_input(node, WEIGHT_ZERO));
    /* The sums may be too large for float16, so they are scaled in float32. */
    ig_value *scale = ig_insert_cast(node, node->in[INPUT_SCALE], IG_FLOAT32);
    scale = IG_INSERT(node, "Mul", scale, ig_insert_cast(node, node->in[WEIGHT_SCALE], IG_FLOAT32));
    ig_value *product = IG_INSERT(node, "Mul", ig_insert_cast(node, sums, IG_FLOAT32), scale);
    return attend(node, IG_INSERT(node, "CastLike", product, node->in[BIAS]),
                  ig_input(node, QUANTIZED_MASK), NULL, ig_input(node, QUANTIZED_PAST));
}

#define ATTENTION_ATTRS                                                                            \
    IG_INT("do_rotary", 0), IG_FLOAT("mask_filter_value", -10000),                                 \
        IG_REQUIRED("num_heads", IG_ATTR_INT), IG_INT("past_present_share_buffer", 0),             \
        IG_FLOAT("scale", 0), IG_INT("unidirectional", 0)

const ig_op ig_contrib_projected_attention_ops[] = {
    {.name = "Attention",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T T? i? T? T? i?",
     .T = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 2,
     .attrs =
         IG_ATTRS(ATTENTION_ATTRS, IG_INTS("qkv_hidden_sizes"), IG_INT("rotary_embedding_dim", 0)),
     .expand = expand_attention},
    {.name = "QAttention",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "U V T T T i? U? V? T?",
     .T = IG_FLOATS,
     .U = IG_BYTE_INTEGERS,
     .V = IG_BYTE_INTEGERS,
     .min_outputs = 1,
     .max_outputs = 2,
     .attrs = IG_ATTRS(ATTENTION_ATTRS),
     .expand = expand_quantized},
    {0},
};
