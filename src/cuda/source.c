/* Writing CUDA C. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cuda/kernel.h"
#include "graph/program.h"

/* Makes room for `size` more characters and a terminator, and returns where they go. */
static char *extend(ig_source *source, size_t size) {
    size_t start = source->text.count;
    if (start + size >= source->text.capacity) {
        source->text.capacity = 2 * (start + size) + 1;
        char *moved = IG_NEW(source->arena, char, source->text.capacity);
        if (start) memcpy(moved, source->text.items, start);
        source->text.items = moved;
    }
    source->text.count += size;
    return source->text.items + start;
}

void ig_emit(ig_source *source, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = extend(source, size);
    va_start(arguments, format);
    vsnprintf(end, size + 1, format, arguments);
    va_end(arguments);
}

void ig_emit_text(ig_source *source, const char *text) {
    size_t size = strlen(text);
    memcpy(extend(source, size), text, size + 1);
}

void ig_define(ig_source *source, const char *macro, int64_t value) {
    if (value == INT64_MIN) {
        ig_emit(source, "#define %s INT64_MIN\n", macro);
    } else {
        ig_emit(source, value < 0 ? "#define %s (%lld)\n" : "#define %s %lld\n", macro,
                (long long)value);
    }
}

const char *ig_source_text(ig_source *source) {
    return source->text.items ? source->text.items : "";
}

const char *ig_cuda_type(ig_dtype dtype) {
    switch (dtype) {
    case IG_FLOAT16: return "half";
    case IG_BFLOAT16: return "bfloat16";
    case IG_FLOAT32: return "float";
    case IG_FLOAT64: return "double";
    case IG_INT8: return "int8_t";
    case IG_INT16: return "int16_t";
    case IG_INT32: return "int32_t";
    case IG_INT64: return "int64_t";
    case IG_BOOL:
    case IG_UINT8: return "uint8_t";
    case IG_UINT16: return "uint16_t";
    case IG_UINT32: return "uint32_t";
    case IG_UINT64: return "uint64_t";
    default: return NULL;
    }
}

/* By its bits, since printf's decimal point depends on the locale. */
const char *ig_cuda_float(ig_arena *arena, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ig_format(arena, "__uint_as_float(0x%08xU)", (unsigned)bits);
}

/* ---- Programs ---- */

/* $a, $b and $c are the operands, and $A and $B alpha and beta. The _rn forms are never contracted
 * into a fused multiply-add, which would skip an instruction's rounding. */
static const char *const formulas[IG_P_COUNT] = {
    [IG_P_CONST] = "$A",
    [IG_P_NEG] = "-$a",
    [IG_P_ABS] = "fabsf($a)",
    [IG_P_SQRT] = "sqrtf($a)",
    [IG_P_RECIPROCAL] = "1 / $a",
    [IG_P_EXP] = "expf($a)",
    [IG_P_LOG] = "logf($a)",
    [IG_P_ERF] = "erff($a)",
    [IG_P_TANH] = "tanhf($a)",
    [IG_P_SIN] = "sinf($a)",
    [IG_P_COS] = "cosf($a)",
    [IG_P_FLOOR] = "floorf($a)",
    [IG_P_CEIL] = "ceilf($a)",
    [IG_P_ROUND] = "rintf($a)",
    [IG_P_NOT] = "$a == 0",
    [IG_P_RELU] = "$a < 0 ? 0 : $a",
    [IG_P_LEAKY_RELU] = "$a < 0 ? $A * $a : $a",
    [IG_P_CLIP] = "::clip($a, $A, $B)",
    [IG_P_SIGMOID] = "::sigmoid($a)",
    [IG_P_HARD_SIGMOID] = "::clip(fmaf($A, $a, $B), 0, 1)",
    [IG_P_HARD_SWISH] = "$a * ::clip(fmaf($A, $a, $B), 0, 1)",
    [IG_P_SWISH] = "$a * ::sigmoid($A * $a)",
    [IG_P_GELU] = "::gelu($a)",
    [IG_P_GELU_TANH] = "::gelu_tanh($a)",
    [IG_P_SOFTPLUS] = "::softplus($a)",
    [IG_P_ELU] = "$a < 0 ? $A * expm1f($a) : $a",
    [IG_P_QUANTIZE] = "fminf(fmaxf(rintf($a / $A) + $B, 0), 255)",
    [IG_P_DEQUANTIZE] = "__fmul_rn($a - $B, $A)",
    [IG_P_ADD] = "__fadd_rn($a, $b)",
    [IG_P_SUB] = "__fsub_rn($a, $b)",
    [IG_P_MUL] = "__fmul_rn($a, $b)",
    [IG_P_DIV] = "$a / $b",
    [IG_P_POW] = "powf($a, $b)",
    [IG_P_MIN] = "::nan_min($a, $b)",
    [IG_P_MAX] = "::nan_max($a, $b)",
    [IG_P_PRELU] = "$a < 0 ? $a * $b : $a",
    [IG_P_EQUAL] = "$a == $b",
    [IG_P_LESS] = "$a < $b",
    [IG_P_LESS_EQUAL] = "$a <= $b",
    [IG_P_AND] = "$a != 0 && $b != 0",
    [IG_P_OR] = "$a != 0 || $b != 0",
    [IG_P_WHERE] = "$a != 0 ? $b : $c",
};

static void emit_formula(ig_source *source, const ig_instruction *step) {
    const int operands[] = {step->a, step->b, step->c};
    for (const char *at = formulas[step->op]; *at; at++) {
        if (*at != '$') {
            ig_emit(source, "%c", *at);
        } else if (*++at >= 'a') {
            ig_emit(source, "v%d", operands[*at - 'a']);
        } else {
            ig_emit_text(source,
                         ig_cuda_float(source->arena, *at == 'A' ? step->alpha : step->beta));
        }
    }
}

static void emit_rounding(ig_source *source, const ig_instruction *step, int i) {
    if (step->op == IG_P_QUANTIZE)
        ig_emit(source, "fminf(fmaxf(rintf(v%d * roundings[%d][0]) + roundings[%d][1], 0), 255)",
                step->a, i, i);
    else
        ig_emit(source, "__fmul_rn(v%d - roundings[%d][1], roundings[%d][0])", step->a, i, i);
}

static bool is_rounding(const ig_instruction *step) {
    return step->op == IG_P_QUANTIZE || step->op == IG_P_DEQUANTIZE;
}

static void emit_program(ig_source *source, const char *name, const ig_node *node,
                         bool takes_roundings) {
    ig_program program;
    ig_get_program(node, &program);
    if (!program.count) program = (ig_program){1, {{.op = IG_P_INPUT}}};
    ig_emit(source, "__device__ __forceinline__ float %s(const float *in%s) {\n", name,
            takes_roundings ? ", const float (*roundings)[2]" : "");
    for (int i = 0; i < program.count; i++) {
        const ig_instruction *step = &program.code[i];
        ig_emit(source, "    const float v%d = ", i);
        if (step->op == IG_P_INPUT) {
            ig_emit(source, "in[%d]", step->a);
        } else if (takes_roundings && is_rounding(step)) {
            emit_rounding(source, step, i);
        } else {
            emit_formula(source, step);
        }
        ig_emit_text(source, ";\n");
    }
    ig_emit(source, "    return v%d;\n}\n", program.count - 1);
}

void ig_emit_program(ig_source *source, const char *name, const ig_node *node) {
    emit_program(source, name, node, false);
}

void ig_emit_rounding_program(ig_source *source, const char *name, const ig_node *node) {
    emit_program(source, name, node, true);
}

void ig_get_roundings(const ig_node *node, float (*roundings)[2]) {
    ig_program program;
    ig_get_program(node, &program);
    for (int i = 0; i < program.count; i++) {
        const ig_instruction *step = &program.code[i];
        if (!is_rounding(step)) continue;
        roundings[i][0] = step->op == IG_P_QUANTIZE ? 1 / step->alpha : step->alpha;
        roundings[i][1] = step->beta;
    }
}
