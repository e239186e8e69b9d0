/* Turning QuantizeLinear and DequantizeLinear into conversions to and from uint8 codes. */
#include "passes/codes.h"

#include "passes/rules.h"

#include <float.h>

bool ig_is_usable_scale(double scale) {
    return scale >= FLT_MIN && scale <= FLT_MAX / IG_CODES;
}

bool ig_has_tactic(const ig_patch *p, const ig_node *node) {
    return !p->abandoned && p->options->layer_cost(p->options->cost_context, node) <= DBL_MAX;
}

bool ig_is_conversion(const ig_node *node, ig_opcode op, ig_coding *coding) {
    if (!ig_is_fused_op(node, "Elementwise")) return false;
    ig_program program;
    ig_get_program(node, &program);
    const ig_instruction *step = &program.code[1];
    if (program.count != 2 || step->op != op || node->in_count != 1) return false;
    if (!ig_is_usable_scale(step->alpha)) return false;
    if (coding) *coding = (ig_coding){step->alpha, (int)step->beta};
    return true;
}

ig_value *ig_patch_conversion(ig_patch *p, ig_opcode op, ig_value *x, ig_coding coding) {
    ig_program program = {
        2,
        {{.op = IG_P_INPUT}, {.op = op, .alpha = coding.scale, .beta = (float)coding.zero_point}}};
    ig_node *node = ig_patch_node(p, "ingot.Elementwise", IG_VALUES(x));
    ig_set_program(node, &program);
    ig_set_int(node, "to", op == IG_P_QUANTIZE ? IG_UINT8 : IG_FLOAT32);
    return ig_patch_infer(p, node);
}

int ig_count_roundings(const ig_program *program) {
    int count = 0;
    for (int i = 0; i < program->count; i++) count += program->code[i].op == IG_P_QUANTIZE;
    return count;
}

bool ig_is_quantized_graph(const ig_graph *g) {
    for (const ig_node *node = g->first; node; node = node->next) {
        if (ig_is_any(node, "QuantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul "
                            "ConvInteger MatMulInteger") &&
            !node->in[0]->fact.constant)
            return true;
        for (size_t i = 0; i < node->attrs.count; i++) {
            const ig_attr *attr = &node->attrs.items[i];
            if (attr->kind == IG_ATTR_GRAPH && ig_is_quantized_graph(attr->graph)) return true;
        }
    }
    return false;
}

/* ---- Activations ---- */

/* The one constant coding of a QuantizeLinear or DequantizeLinear, as that of uint8 codes. */
static bool read_coding(const ig_node *node, ig_coding *coding) {
    bool quantizes = ig_is_op(node, "QuantizeLinear");
    const ig_value *codes = quantizes ? node->out[0] : node->in[0];
    bool is_signed = ig_has_dtype(codes, IG_INT8);
    if (!is_signed && !ig_has_dtype(codes, IG_UINT8)) return false;
    if (!ig_is_float32(quantizes ? node->in[0] : node->out[0])) return false;
    if (ig_attr_int(node, "precision") || !ig_is_float32(node->in[1])) return false;
    double scale, zero_point = 0;
    if (!ig_constant_scalar(node->in[1], &scale)) return false;
    if (ig_input(node, 2) && !ig_constant_scalar(node->in[2], &zero_point)) return false;
    *coding = (ig_coding){(float)scale, (int)zero_point + (is_signed ? IG_SIGN_OFFSET : 0)};
    return true;
}

static void lower_quantize(ig_patch *p, ig_node *node) {
    ig_coding coding;
    if (ig_has_dtype(node->out[0], IG_UINT8) && read_coding(node, &coding))
        ig_patch_replace(p, node->out[0],
                         ig_patch_conversion(p, IG_P_QUANTIZE, node->in[0], coding));
}

/* Signed codes first get a Quantize that adds the offset, which is hoisted to where they are made.
 */
static void lower_dequantize(ig_patch *p, ig_node *node) {
    ig_value *codes = node->in[0];
    ig_coding coding;
    if (codes->fact.constant || !read_coding(node, &coding)) return;
    if (ig_has_dtype(codes, IG_INT8))
        codes = ig_patch_conversion(p, IG_P_QUANTIZE, codes, (ig_coding){1, IG_SIGN_OFFSET});
    ig_patch_replace(p, node->out[0], ig_patch_conversion(p, IG_P_DEQUANTIZE, codes, coding));
}

static void make_unsigned_at_source(ig_patch *p, ig_node *node) {
    if (!ig_is_conversion(node, IG_P_QUANTIZE, NULL) || !ig_has_dtype(node->in[0], IG_INT8)) return;
    const ig_node *source = ig_made_by(node->in[0], "QuantizeLinear");
    ig_coding coding;
    if (source && read_coding(source, &coding))
        ig_patch_replace(p, node->out[0],
                         ig_patch_conversion(p, IG_P_QUANTIZE, source->in[0], coding));
}

/* PyTorch's attention has Where(IsNaN(weights), 0, weights), and no code stands for NaN. */
static void drop_nan_guard(ig_patch *p, ig_node *where) {
    const ig_node *is_nan = ig_made_by(where->in[0], "IsNaN");
    ig_value *x = where->in[2];
    if (is_nan && is_nan->in[0] == x && ig_is_conversion(x->producer, IG_P_DEQUANTIZE, NULL) &&
        ig_same_shape(ig_type_at(x), ig_type_at(where->out[0])))
        ig_patch_replace(p, where->out[0], x);
}

/* ---- Constants ---- */

/* A table stays in 8 bits, and only the rows that are looked up are dequantized. */
static void gather_codes(ig_patch *p, ig_node *gather) {
    const ig_node *table = ig_made_by(gather->in[0], "DequantizeLinear");
    ig_coding coding;
    if (!table || !table->in[0]->fact.constant || !read_coding(table, &coding)) return;
    ig_patch_swap(p, table, gather);
}

/* Narrower codes and blocks are left for the tactics that read them as they are. */
static void dequantize_constant(ig_patch *p, ig_node *node) {
    if (ig_dtype_bits(ig_type_at(node->in[0])->dtype) < 8 || ig_attr_int(node, "block_size"))
        return;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !node->in[i]->fact.constant) return;
    ig_patch_fold(p, node);
}

static void dequantize_operand(ig_patch *p, ig_node *node) {
    for (const ig_use *use = node->out[0]->uses; use; use = use->next) {
        if (use->index == 0 && ig_is_any(use->node, "Gather Transpose")) return;
        if (use->index == 1 && ig_is_any(use->node, "Conv Gemm MatMul")) return;
    }
    dequantize_constant(p, node);
}

const ig_rule ig_code_rules[] = {
    {"quantize", "QuantizeLinear", lower_quantize},
    {"dequantize", "DequantizeLinear", lower_dequantize},
    {"unsigned-codes", "ingot.Elementwise", make_unsigned_at_source},
    {"needless-nan-guard", "Where", drop_nan_guard},
    {"gathered-codes", "Gather", gather_codes},
    {"dequantized-operand", "DequantizeLinear", dequantize_operand},
    {0},
};

const ig_rule ig_leftover_code_rules[] = {
    {"dequantized-weights", "DequantizeLinear", dequantize_constant},
    {0},
};
