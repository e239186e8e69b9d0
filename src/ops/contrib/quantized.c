/* What ONNX Runtime's quantizer writes. Products stay in integers; every other operator becomes
 * its float form between DequantizeLinear and QuantizeLinear. */
#include "ops/contrib/expansion.h"

/* A quantized operand is three inputs in a row: the codes, their scale and their zero point. */
enum { OPERAND = 3 };

static ig_value *dequantized(ig_node *node, int first) {
    return IG_INSERT(node, "DequantizeLinear", node->in[first], node->in[first + 1],
                     ig_input(node, first + 2));
}

/* Quantizes the result with input `scale` and the next. With no zero point, it has the type of
 * input 0. */
static ig_status finish_quantized(ig_node *node, ig_value *real, int scale) {
    ig_value *zero_point = ig_input(node, scale + 1);
    if (!zero_point)
        zero_point =
            IG_INSERT(node, "CastLike", ig_add_scalar(node->graph, IG_UINT8, 0), node->in[0]);
    return ig_finish_expansion(
        node, IG_INSERT(node, "QuantizeLinear", real, node->in[scale], zero_point));
}

/* QLinearAdd gives Add, and so on. */
static const char *float_name(const ig_node *node) {
    return node->op->name + sizeof "QLinear" - 1;
}

static ig_status expand_renamed(ig_node *node) {
    ig_value *y = ig_insert_op(node, node->op->name, node->in, node->in_count);
    ig_copy_attrs(y->producer, node);
    return ig_finish_expansion(node, y);
}

static ig_status expand_unary(ig_node *node) {
    ig_value *y = IG_INSERT(node, float_name(node), dequantized(node, 0));
    ig_copy_attrs(y->producer, node);
    return finish_quantized(node, y, OPERAND);
}

static ig_status expand_binary(ig_node *node) {
    ig_value *a = dequantized(node, 0), *b = dequantized(node, OPERAND);
    return finish_quantized(node, IG_INSERT(node, float_name(node), a, b), 2 * OPERAND);
}

static ig_status expand_where(ig_node *node) {
    ig_value *x = dequantized(node, 1), *y = dequantized(node, 1 + OPERAND);
    return finish_quantized(node, IG_INSERT(node, "Where", node->in[0], x, y), 1 + 2 * OPERAND);
}

static ig_status expand_concat(ig_node *node) {
    int count = (node->in_count - 2) / OPERAND;
    if (node->in_count != 2 + count * OPERAND)
        return IG_INVALID("has %d inputs, expected 2 and then 3 for each tensor", node->in_count);
    ig_value **parts = IG_NEW(node->graph->arena, ig_value *, count);
    for (int i = 0; i < count; i++) parts[i] = dequantized(node, 2 + i * OPERAND);
    ig_value *y = ig_insert_op(node, "Concat", parts, count);
    ig_copy_attrs(y->producer, node);
    return finish_quantized(node, y, 0);
}

/* Before opset 13, Softmax worked on all the axes from `axis` on, as one. */
static ig_status expand_softmax(ig_node *node) {
    bool flattens = ig_attr_int(node, "opset") < 13;
    ig_value *y = IG_INSERT(node, flattens ? "Flatten" : "Softmax", dequantized(node, 0));
    ig_set_int(y->producer, "axis", ig_attr_int(node, "axis"));
    if (flattens) {
        ig_value *shape = IG_INSERT(node, "Shape", node->in[0]);
        y = IG_INSERT(node, "Reshape", IG_INSERT(node, "Softmax", y), shape);
        ig_set_int(y->producer, "allowzero", 1);
    }
    return finish_quantized(node, y, OPERAND);
}

/* ---- Pools ---- */

/* The other axes keep their order. */
static ig_value *move_axis(ig_node *node, ig_value *x, int rank, int from, int to) {
    int64_t perm[IG_MAX_RANK];
    for (int i = 0, next = 0; i < rank; i++) {
        if (next == from) next++;
        perm[i] = i == to ? from : next++;
    }
    return ig_insert_transpose(node, x, perm, rank);
}

static ig_status expand_average_pool(ig_node *node) {
    size_t spatial = ig_attr_ints(node, "kernel_shape").count;
    if (spatial > IG_MAX_RANK - 2)
        return IG_INVALID("attribute 'kernel_shape' has %zu axes, expected at most %d", spatial,
                          IG_MAX_RANK - 2);
    int rank = (int)spatial + 2;
    bool channels_last = ig_attr_int(node, "channels_last");
    ig_value *x = dequantized(node, 0);
    if (channels_last) x = move_axis(node, x, rank, rank - 1, 1);
    ig_value *y = IG_INSERT(node, "AveragePool", x);
    ig_copy_attrs(y->producer, node);
    ig_remove_attr(y->producer, "channels_last");
    if (channels_last) y = move_axis(node, y, rank, 1, rank - 1);
    return finish_quantized(node, y, OPERAND);
}

static ig_status expand_global_pool(ig_node *node) {
    ig_value *x = dequantized(node, 0);
    if (!ig_attr_int(node, "channels_last"))
        return finish_quantized(node, IG_INSERT(node, "GlobalAveragePool", x), OPERAND);
    /* The rank is not known yet, so the graph works the axes out, and folding does the rest. */
    ig_value *one = ig_add_scalar(node->graph, IG_INT64, 1);
    ig_value *rank = IG_INSERT(node, "Size", IG_INSERT(node, "Shape", x));
    ig_value *axes = IG_INSERT(node, "Range", one, IG_INSERT(node, "Sub", rank, one), one);
    return finish_quantized(node, IG_INSERT(node, "ReduceMean", x, axes), OPERAND);
}

/* ---- Products ---- */

typedef struct operand {
    ig_value *codes, *scale, *zero_point;
} operand;

static operand operand_at(const ig_node *node, int first) {
    return (operand){node->in[first], node->in[first + 1], ig_input(node, first + 2)};
}

/* The float32 product. `offset`, which may be NULL, is added to the integer sums. */
static ig_value *scaled_product(ig_node *node, operand a, operand b, ig_value *offset) {
    ig_value *sums = IG_INSERT(node, "MatMulInteger", a.codes, b.codes, a.zero_point, b.zero_point);
    if (offset) sums = IG_INSERT(node, "Add", sums, offset);
    ig_value *scale = IG_INSERT(node, "Mul", a.scale, b.scale);
    return IG_INSERT(node, "Mul", ig_insert_cast(node, sums, IG_FLOAT32), scale);
}

static ig_status expand_gemm(ig_node *node) {
    enum { OFFSET = 2 * OPERAND, Y_SCALE };
    static const int64_t swap[] = {1, 0};
    operand a = operand_at(node, 0), b = operand_at(node, OPERAND);
    if (ig_attr_int(node, "transA")) a.codes = ig_insert_transpose(node, a.codes, swap, 2);
    if (ig_attr_int(node, "transB")) b.codes = ig_insert_transpose(node, b.codes, swap, 2);
    ig_value *alpha = ig_add_scalar(node->graph, IG_FLOAT32, ig_attr_float(node, "alpha"));
    a.scale = IG_INSERT(node, "Mul", alpha, a.scale);
    ig_value *y = scaled_product(node, a, b, ig_input(node, OFFSET));
    return ig_input(node, Y_SCALE) ? finish_quantized(node, y, Y_SCALE)
                                   : ig_finish_expansion(node, y);
}

static ig_status expand_dynamic_matmul(ig_node *node) {
    ig_node *quantize =
        ig_add_node(node->graph, node, ig_onnx_op("DynamicQuantizeLinear"), node->in, 1, OPERAND);
    operand a = {quantize->out[0], quantize->out[1], quantize->out[2]};
    ig_value *y = scaled_product(node, a, operand_at(node, 1), NULL),
             *bias = ig_input(node, 1 + OPERAND);
    return ig_finish_expansion(node, bias ? IG_INSERT(node, "Add", y, bias) : y);
}

static ig_status expand_matmul_to_float(ig_node *node) {
    enum { A, B, A_SCALE, B_SCALE, A_ZERO_POINT, B_ZERO_POINT, BIAS };
    operand a = {node->in[A], ig_insert_cast(node, node->in[A_SCALE], IG_FLOAT32),
                 ig_input(node, A_ZERO_POINT)};
    operand b = {node->in[B], ig_insert_cast(node, node->in[B_SCALE], IG_FLOAT32),
                 ig_input(node, B_ZERO_POINT)};
    ig_value *y = IG_INSERT(node, "CastLike", scaled_product(node, a, b, NULL), node->in[A_SCALE]);
    return ig_finish_expansion(
        node, ig_input(node, BIAS) ? IG_INSERT(node, "Add", y, node->in[BIAS]) : y);
}

/* ---- DynamicQuantizeLSTM ---- */

enum {
    LSTM_W = 1,
    LSTM_R,
    LSTM_INPUTS = 8,
    LSTM_W_SCALE = LSTM_INPUTS,
    LSTM_R_SCALE = LSTM_W_SCALE + 2
};

/* The codes are [directions, inputs, gates], with parameters for each direction or each gate. */
static ig_value *lstm_weights(ig_node *node, int codes, int scale) {
    ig_value *by_gate = ig_add_ints(node->graph, (int64_t[]){0, 1, -1}, 3);
    ig_value *scales = IG_INSERT(node, "Reshape", node->in[scale], by_gate);
    ig_value *zeros =
        IG_INSERT(node, "Reshape", ig_insert_cast(node, node->in[scale + 1], IG_FLOAT32), by_gate);
    ig_value *centered =
        IG_INSERT(node, "Sub", ig_insert_cast(node, node->in[codes], IG_FLOAT32), zeros);
    return ig_insert_transpose(node, IG_INSERT(node, "Mul", centered, scales), (int64_t[]){0, 2, 1},
                               3);
}

/* The input and the state stay in float32, where ONNX Runtime rounds them to 8 bits each step. */
static ig_status expand_lstm(ig_node *node) {
    ig_value *w = lstm_weights(node, LSTM_W, LSTM_W_SCALE),
             *r = lstm_weights(node, LSTM_R, LSTM_R_SCALE);
    ig_node *lstm =
        ig_add_node(node->graph, node, ig_onnx_op("LSTM"), node->in, LSTM_INPUTS, node->out_count);
    ig_set_input(lstm, LSTM_W, w);
    ig_set_input(lstm, LSTM_R, r);
    ig_copy_attrs(lstm, node);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i]) ig_replace_uses(node->out[i], lstm->out[i]);
    return IG_OK;
}

#define ROW(name_, inputs_, expand_)                                                               \
    .name = (name_), .domain = IG_MICROSOFT_DOMAIN, .since = 1, .inputs = (inputs_),               \
    .T = IG_BYTE_INTEGERS, .U = IG_BYTE_INTEGERS, .V = IG_BYTE_INTEGERS, .expand = (expand_)

const ig_op ig_contrib_quantized_ops[] = {
    {ROW("QuantizeLinear", "f f t?", expand_renamed), .attrs = IG_ATTRS(IG_INT("axis", 1))},
    {ROW("DequantizeLinear", "t f t?", expand_renamed), .attrs = IG_ATTRS(IG_INT("axis", 1))},
    {ROW("QLinearAdd", "TfT? TfT? fT?", expand_binary)},
    {ROW("QLinearMul", "TfT? TfT? fT?", expand_binary)},
    {ROW("QLinearSigmoid", "TfT? fT?", expand_unary)},
    {ROW("QLinearLeakyRelu", "TfT? fT?", expand_unary),
     .attrs = IG_ATTRS(IG_FLOAT("alpha", 0.01f))},
    {ROW("QLinearSoftmax", "TfT? fT?", expand_softmax),
     .attrs = IG_ATTRS(IG_INT("axis", -1), IG_REQUIRED("opset", IG_ATTR_INT))},
    {ROW("QLinearWhere", "b TfT TfT fT", expand_where)},
    {ROW("QLinearConcat", "fT t+", expand_concat),
     .attrs = IG_ATTRS(IG_REQUIRED("axis", IG_ATTR_INT))},
    {ROW("QLinearAveragePool", "TfT? fT?", expand_average_pool),
     .attrs = IG_ATTRS(IG_REQUIRED("kernel_shape", IG_ATTR_INTS), IG_INTS("pads"),
                       IG_INTS("strides"), IG_TEXT("auto_pad", "NOTSET"), IG_INT("ceil_mode", 0),
                       IG_INT("count_include_pad", 0), IG_INT("channels_last", 0))},
    {ROW("QLinearGlobalAveragePool", "TfT fT", expand_global_pool),
     .attrs = IG_ATTRS(IG_INT("channels_last", 0))},
    {ROW("QGemm", "TfT UfU? i? f?V?", expand_gemm),
     .attrs = IG_ATTRS(IG_FLOAT("alpha", 1), IG_INT("transA", 0), IG_INT("transB", 0))},
    {ROW("DynamicQuantizeMatMul", "f TfT? f?", expand_dynamic_matmul)},
    {ROW("MatMulIntegerToFloat", "T U f f T? U? f?", expand_matmul_to_float)},
    {ROW("DynamicQuantizeLSTM", "f T T f? i? f? f? f? fT fT", expand_lstm), .max_outputs = 3,
     .attrs = IG_ATTRS(IG_OPTIONAL("hidden_size", IG_ATTR_INT), IG_TEXT("direction", "forward"),
                       IG_OPTIONAL("activations", IG_ATTR_STRINGS),
                       IG_OPTIONAL("activation_alpha", IG_ATTR_FLOATS),
                       IG_OPTIONAL("activation_beta", IG_ATTR_FLOATS),
                       IG_OPTIONAL("clip", IG_ATTR_FLOAT), IG_INT("input_forget", 0))},
    {0},
};
