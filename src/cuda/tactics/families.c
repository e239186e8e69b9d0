/* The GPU's tactic families. */
#include "backend/backend.h"

/* One declaration and one entry for each family. */
extern const ig_tactic ig_cuda_generated_tactics[];
extern const ig_tactic ig_cuda_parts_tactics[];
extern const ig_tactic ig_cuda_depthwise_tactics[];
extern const ig_tactic ig_cuda_gemm_tactics[];
extern const ig_tactic ig_cuda_gemv_tactics[];
extern const ig_tactic ig_cuda_attention_tactics[];

/* clang-format off */
const ig_tactic *const ig_cuda_families[] = {
    ig_cuda_generated_tactics,
    ig_cuda_parts_tactics,
    ig_cuda_depthwise_tactics,
    ig_cuda_gemm_tactics,
    ig_cuda_gemv_tactics,
    ig_cuda_attention_tactics,
    NULL,
};
/* clang-format on */
