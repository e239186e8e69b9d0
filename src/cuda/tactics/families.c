/* The GPU's tactic families. */
#include "backend/backend.h"

/* One declaration and one entry for each family. */
extern const ig_tactic ig_cuda_attention_tactics[];
extern const ig_tactic ig_cuda_cumulative_tactics[];
extern const ig_tactic ig_cuda_depthwise_tactics[];
extern const ig_tactic ig_cuda_gemm_tactics[];
extern const ig_tactic ig_cuda_gemv_tactics[];
extern const ig_tactic ig_cuda_generated_tactics[];
extern const ig_tactic ig_cuda_nbits_tactics[];
extern const ig_tactic ig_cuda_normalize_tactics[];
extern const ig_tactic ig_cuda_parts_tactics[];
extern const ig_tactic ig_cuda_plugin_tactics[];
extern const ig_tactic ig_cuda_pool_tactics[];
extern const ig_tactic ig_cuda_recurrent_tactics[];
extern const ig_tactic ig_cuda_reduce_tactics[];
extern const ig_tactic ig_cuda_scatter_tactics[];
extern const ig_tactic ig_cuda_survivors_tactics[];
extern const ig_tactic ig_cuda_top_k_tactics[];

/* clang-format off */
const ig_tactic *const ig_cuda_families[] = {
    ig_cuda_attention_tactics,
    ig_cuda_cumulative_tactics,
    ig_cuda_depthwise_tactics,
    ig_cuda_gemm_tactics,
    ig_cuda_gemv_tactics,
    ig_cuda_generated_tactics,
    ig_cuda_nbits_tactics,
    ig_cuda_normalize_tactics,
    ig_cuda_parts_tactics,
    ig_cuda_plugin_tactics,
    ig_cuda_pool_tactics,
    ig_cuda_recurrent_tactics,
    ig_cuda_reduce_tactics,
    ig_cuda_scatter_tactics,
    ig_cuda_survivors_tactics,
    ig_cuda_top_k_tactics,
    NULL,
};
/* clang-format on */
