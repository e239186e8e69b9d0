/* The tactics whose kernels are generated. */
#include "cuda/generator/kernel.h"

#define GENERATED                                                                                  \
    .strided_inputs = IG_ALL_PORTS, .strided_outputs = IG_ALL_PORTS, .fits = ig_generated_fits,    \
    .cost = ig_generated_cost, .source = ig_generated_source, .prepare = ig_generated_prepare,     \
    .run = ig_generated_run
#define ONNX(op_)                                                                                  \
    { .name = "generated-" op_, .op = (op_), GENERATED }

/* clang-format off */
const ig_tactic ig_cuda_generated_tactics[] = {
    {.name = "generated-Elementwise", .op = "Elementwise", .domain = IG_INGOT_DOMAIN, GENERATED},
    {.name = "generated-Chain", .op = "Chain", .domain = IG_INGOT_DOMAIN, GENERATED},
    {.name = "tiled-Chain", .op = "Chain", .domain = IG_INGOT_DOMAIN, GENERATED,
     .variant = {IG_TILED_KERNEL}},
    {.name = "tiled-Transpose", .op = "Transpose", GENERATED, .variant = {IG_TILED_KERNEL}},
    ONNX("Resize"),
    ONNX("Abs"), ONNX("Acos"), ONNX("Acosh"), ONNX("Add"), ONNX("And"), ONNX("Asin"), ONNX("Asinh"),
    ONNX("Atan"), ONNX("Atanh"), ONNX("BatchNormalization"), ONNX("BitCast"), ONNX("BitShift"),
    ONNX("BitwiseAnd"), ONNX("BitwiseNot"), ONNX("BitwiseOr"), ONNX("BitwiseXor"), ONNX("Cast"),
    ONNX("CastLike"), ONNX("Ceil"), ONNX("Celu"), ONNX("CenterCropPad"), ONNX("Clip"),
    ONNX("ConstantOfShape"), ONNX("Cos"), ONNX("Cosh"), ONNX("DepthToSpace"),
    ONNX("DequantizeLinear"), ONNX("Div"), ONNX("Elu"), ONNX("Equal"), ONNX("Erf"), ONNX("Erfc"),
    ONNX("Exp"), ONNX("Expand"), ONNX("Expm1"), ONNX("EyeLike"), ONNX("Floor"), ONNX("Gather"),
    ONNX("GatherElements"), ONNX("GatherND"), ONNX("GeGLU"), ONNX("Gelu"), ONNX("Greater"),
    ONNX("GreaterOrEqual"), ONNX("HardSigmoid"), ONNX("HardSwish"), ONNX("IsInf"), ONNX("IsNaN"),
    ONNX("LeakyRelu"), ONNX("Less"), ONNX("LessOrEqual"), ONNX("Log"), ONNX("Log1p"), ONNX("Max"),
    ONNX("Mean"), ONNX("Min"), ONNX("Mish"), ONNX("Mod"), ONNX("Mul"), ONNX("Neg"), ONNX("Not"),
    ONNX("OneHot"), ONNX("Or"), ONNX("PRelu"), ONNX("Pad"), ONNX("Pow"), ONNX("QuantizeLinear"),
    ONNX("Range"), ONNX("Reciprocal"), ONNX("Relu"), ONNX("ReverseSequence"), ONNX("Round"),
    ONNX("Selu"), ONNX("Shrink"), ONNX("Sigmoid"), ONNX("Sign"), ONNX("Sin"), ONNX("Sinh"),
    ONNX("Slice"), ONNX("Softplus"), ONNX("Softsign"), ONNX("SpaceToDepth"), ONNX("Sqrt"),
    ONNX("Sub"), ONNX("Sum"), ONNX("SwiGLU"), ONNX("Swish"), ONNX("Tan"), ONNX("Tanh"),
    ONNX("ThresholdedRelu"), ONNX("Tile"), ONNX("Transpose"), ONNX("Trilu"), ONNX("Where"),
    ONNX("Xor"),
    {0},
};
/* clang-format on */
