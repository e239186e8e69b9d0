/* Prints docs/operators.md from the operator table. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/registry.h"

static const char introduction[] =
    "# Operators\n\n"
    "`make operators` generates this page from the operator table.\n\n"
    "Each operator has a reference kernel for all the types below, and runs in every version from\n"
    "the one given: [import](models.md) rewrites older versions into the newest, and also takes\n"
    "`Constant` and the retired `Upsample` and `Scatter`. One that is *expanded* becomes other\n"
    "operators on import. [The CPU back end](cpu.md) lists the fast kernels.\n\n"
    "Inputs are in order. `T`, `U` and `V` each stand for one element type of their set; `?` "
    "marks\n"
    "an optional input, and `...` one that repeats. *Floats* are float16, bfloat16, float32 and\n"
    "float64; *integers* are signed and unsigned, of 8 to 64 bits; *narrow floats* are the "
    "float8,\n"
    "float6 and float4 types, and *narrow integers* have 4 or 2 bits.\n\n"
    "The last column says whether an operator runs on a [GPU](gpu-runtime.md#what-runs-where), or\n"
    "only on the *host*. It speaks of float32 and float16 tensors of known rank. Integers and "
    "bool\n"
    "also stay on the GPU in elementwise work, data movement, reductions, selections and "
    "scatters.\n"
    "The integer products and `DynamicQuantizeLinear` leave the host where they are part of an\n"
    "[8-bit layer](gpu-kernels.md#8-bit-layers).\n"
    "A build names each layer that it leaves on the host.\n";

/* tests/python/test_gpu_operators.py holds the builder to these two lists, and any operator that
 * is in neither to the GPU. */
static const char host_only[] =
    " AffineGrid ArrayFeatureExtractor Bernoulli Binarizer BlackmanWindow CausalConvWithState"
    " Col2Im Compress ConcatFromSequence ConvInteger DFT DeformConv DequantizePacked Det"
    " DynamicQuantizeLinear EfficientNMS_TRT FlexAttention GlobalLpPool GridSample GroupedMatMul"
    " HammingWindow HannWindow Hardmax ImageDecoder LRN LabelEncoder LinearAttention LogCumSumExp"
    " LpNormalization LpPool MatMulInteger MaxRoiPool MaxUnpool MeanVarianceNormalization"
    " MelWeightMatrix Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement Pack"
    " RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    " RegexFullMatch RoiAlign RotaryEmbedding STFT SequenceAt SequenceConstruct SequenceEmpty"
    " SequenceErase SequenceInsert SequenceLength SequenceMap SoftmaxCrossEntropyLoss"
    " SplitToSequence StringConcat StringNormalizer StringSplit TensorScatter TfIdfVectorizer"
    " TreeEnsemble Unique Unpack"
    " GroupQueryAttention MatMulIntegerToFloat QAttention QGemm ";

static const struct {
    const char *domain, *name, *exception;
} partly_on_gpu[] = {
    {IG_ONNX_DOMAIN, "Attention", "with key counts, a window, softcap or the scores"},
    {IG_ONNX_DOMAIN, "BatchNormalization", "in training"},
    {IG_ONNX_DOMAIN, "Dropout", "in training or with the mask"},
    {IG_ONNX_DOMAIN, "Einsum", "beyond a product of two operands"},
    {IG_ONNX_DOMAIN, "GRU", "with unusual activations"},
    {IG_ONNX_DOMAIN, "LSTM", "with unusual activations"},
    {IG_ONNX_DOMAIN, "MaxPool", "of int8 or with the indices"},
    {IG_ONNX_DOMAIN, "QLinearConv", "with weights or scales that come at run time"},
    {IG_ONNX_DOMAIN, "QLinearMatMul", "with weights or scales that come at run time"},
    {IG_ONNX_DOMAIN, "RNN", "with unusual activations"},
    {IG_ONNX_DOMAIN, "ScatterElements", "with `mean`"},
    {IG_ONNX_DOMAIN, "ScatterND", "with `mean`"},
    {IG_MICROSOFT_DOMAIN, "DynamicQuantizeMatMul", "with weights that come at run time"},
    {IG_MICROSOFT_DOMAIN, "MatMulNBits", "with `g_idx`, or weights that come at run time"},
    {IG_MICROSOFT_DOMAIN, "MultiHeadAttention", "with packed inputs or the scores"},
};

static const struct {
    ig_dtypes set;
    const char *name;
} groups[] = {
    {IG_ALL_TYPES, "any"},
    {IG_FLOATS, "floats"},
    {IG_INTEGERS, "integers"},
    {IG_SIGNED, "signed integers"},
    {IG_UNSIGNED, "unsigned integers"},
    {IG_NARROW_FLOATS, "narrow floats"},
    {IG_FLOAT8S, "float8"},
    {IG_NARROW_INTEGERS, "narrow integers"},
};

static void print_types(char variable, ig_dtypes set) {
    if (!set) return;
    printf("%s%c:", variable == 'T' ? "" : "; ", variable);
    const char *separator = " ";
    for (size_t i = 0; i < IG_COUNT_OF(groups); i++) {
        if ((set & groups[i].set) != groups[i].set) continue;
        printf("%s%s", separator, groups[i].name);
        set &= ~groups[i].set;
        separator = ", ";
    }
    for (int dtype = 1; dtype < IG_DTYPE_COUNT; dtype++) {
        if (!ig_dtype_in((ig_dtype)dtype, set)) continue;
        printf("%s%s", separator, ig_dtype_name((ig_dtype)dtype));
        separator = ", ";
    }
}

static void print_inputs(const char *signature) {
    static const char *const words[128] = {
        ['T'] = "T",      ['U'] = "U",        ['V'] = "V",     ['i'] = "index",
        ['l'] = "int64",  ['b'] = "bool",     ['f'] = "float", ['s'] = "string",
        ['t'] = "tensor", ['q'] = "sequence", ['a'] = "any",
    };
    for (const char *at = signature; at && *at; at++) {
        if (words[(int)*at]) printf("%s%s", at == signature ? "" : ", ", words[(int)*at]);
        if (*at == '?') printf("?");
        if (*at == '+' || *at == '*') printf("...");
    }
}

static const char *domain_of(const ig_op *op) {
    return op->domain ? op->domain : IG_ONNX_DOMAIN;
}

static int compare(const void *left, const void *right) {
    const ig_op *a = *(const ig_op *const *)left, *b = *(const ig_op *const *)right;
    int order = strcmp(domain_of(a), domain_of(b));
    return order ? order : strcmp(a->name, b->name);
}

static void print_place(const ig_op *op) {
    char word[64];
    snprintf(word, sizeof word, " %s ", op->name);
    printf("%s", strstr(host_only, word) ? "host" : "yes");
    for (size_t i = 0; i < IG_COUNT_OF(partly_on_gpu); i++)
        if (op == ig_find_op(partly_on_gpu[i].domain, partly_on_gpu[i].name))
            printf(", but not %s", partly_on_gpu[i].exception);
}

static void print_row(const ig_op *op) {
    printf("| %s%s | ", op->name, op->expand ? " (expanded)" : "");
    if (op->since) printf("%d", op->since);
    printf(" | ");
    print_inputs(op->inputs);
    printf(" | ");
    print_types('T', op->T);
    print_types('U', op->U);
    print_types('V', op->V);
    printf(" | ");
    print_place(op);
    printf(" |\n");
}

int main(void) {
    size_t count = 0;
    while (ig_op_at(count)) count++;
    const ig_op **ops = calloc(count + 1, sizeof *ops);
    if (!ops) return EXIT_FAILURE;
    for (size_t i = 0; i < count; i++) ops[i] = ig_op_at(i);
    qsort(ops, count, sizeof *ops, compare);
    fputs(introduction, stdout);
    for (size_t i = 0; i < count; i++) {
        const char *domain = domain_of(ops[i]);
        if (!strcmp(domain, IG_INGOT_DOMAIN)) continue;
        if (!i || strcmp(domain, domain_of(ops[i - 1])) != 0)
            printf(
                "\n## %s\n\n| Operator | Since | Inputs | Types | GPU |\n|---|---|---|---|---|\n",
                *domain ? domain : "ai.onnx");
        print_row(ops[i]);
    }
    free(ops);
    return EXIT_SUCCESS;
}
