/* The tactic families of one instruction set. */
#include "cpu/narrow.h"
#include "cpu/vec.h"

/* One declaration and one entry for each family. */
extern const ig_tactic IG_ISA(ig_attention_tactics)[];
extern const ig_tactic IG_ISA(ig_compact_winograd_tactics)[];
extern const ig_tactic IG_ISA(ig_conv_tactics)[];
extern const ig_tactic IG_ISA(ig_conv_pair_tactics)[];
extern const ig_tactic IG_ISA(ig_separable_conv_tactics)[];
extern const ig_tactic IG_ISA(ig_scaled_conv_tactics)[];
extern const ig_tactic IG_ISA(ig_conv_transpose_tactics)[];
extern const ig_tactic IG_ISA(ig_depthwise_tactics)[];
extern const ig_tactic IG_ISA(ig_convert_tactics)[];
extern const ig_tactic IG_ISA(ig_elementwise_tactics)[];
extern const ig_tactic IG_ISA(ig_fourier_tactics)[];
extern const ig_tactic IG_ISA(ig_gather_tactics)[];
extern const ig_tactic IG_ISA(ig_int8_depthwise_tactics)[];
extern const ig_tactic IG_ISA(ig_int8_direct_tactics)[];
extern const ig_tactic IG_ISA(ig_int8_picking_tactics)[];
extern const ig_tactic IG_ISA(ig_int8_winograd_tactics)[];
extern const ig_tactic IG_ISA(ig_matmul_tactics)[];
extern const ig_tactic IG_ISA(ig_grid_sample_tactics)[];
extern const ig_tactic IG_ISA(ig_half_product_tactics)[];
extern const ig_tactic IG_ISA(ig_nbits_tactics)[];
extern const ig_tactic IG_ISA(ig_movement_tactics)[];
extern const ig_tactic IG_ISA(ig_normalize_tactics)[];
extern const ig_tactic IG_ISA(ig_lrn_tactics)[];
extern const ig_tactic IG_ISA(ig_pad_tactics)[];
extern const ig_tactic IG_ISA(ig_pool_tactics)[];
extern const ig_tactic IG_ISA(ig_recurrent_tactics)[];
extern const ig_tactic IG_ISA(ig_reduce_tactics)[];
extern const ig_tactic IG_ISA(ig_resize_tactics)[];
extern const ig_tactic IG_ISA(ig_group_query_tactics)[];
extern const ig_tactic IG_ISA(ig_rotary_tactics)[];
extern const ig_tactic IG_ISA(ig_integer_tactics)[];
extern const ig_tactic IG_ISA(ig_cumulative_tactics)[];
extern const ig_tactic IG_ISA(ig_top_k_tactics)[];
extern const ig_tactic IG_ISA(ig_softmax_tactics)[];
extern const ig_tactic IG_ISA(ig_winograd_tactics)[];

const ig_tactic *const IG_ISA(ig_cpu_families)[] = {
    IG_ISA(ig_attention_tactics),
    IG_ISA(ig_compact_winograd_tactics),
    IG_ISA(ig_conv_tactics),
    IG_ISA(ig_conv_pair_tactics),
    IG_ISA(ig_separable_conv_tactics),
    IG_ISA(ig_scaled_conv_tactics),
    IG_ISA(ig_conv_transpose_tactics),
    IG_ISA(ig_depthwise_tactics),
    IG_ISA(ig_convert_tactics),
    IG_ISA(ig_elementwise_tactics),
    IG_ISA(ig_gather_tactics),
    IG_ISA(ig_int8_depthwise_tactics),
    IG_ISA(ig_int8_direct_tactics),
    IG_ISA(ig_int8_picking_tactics),
    IG_ISA(ig_int8_winograd_tactics),
    IG_ISA(ig_matmul_tactics),
    IG_ISA(ig_grid_sample_tactics),
    IG_ISA(ig_half_product_tactics),
    IG_ISA(ig_nbits_tactics),
    IG_ISA(ig_movement_tactics),
    IG_ISA(ig_normalize_tactics),
    IG_ISA(ig_lrn_tactics),
    IG_ISA(ig_pad_tactics),
    IG_ISA(ig_pool_tactics),
    IG_ISA(ig_recurrent_tactics),
    IG_ISA(ig_reduce_tactics),
    IG_ISA(ig_resize_tactics),
    IG_ISA(ig_integer_tactics),
    IG_ISA(ig_cumulative_tactics),
    IG_ISA(ig_top_k_tactics),
    IG_ISA(ig_softmax_tactics),
    IG_ISA(ig_winograd_tactics),
    IG_ISA(ig_fourier_tactics),
    IG_ISA(ig_group_query_tactics),
    IG_ISA(ig_rotary_tactics),
#ifdef IG_ISA_AVX512
    ig_narrow_tactics,
#endif
    NULL,
};
