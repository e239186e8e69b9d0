/* The rules, a family to a file. */
#ifndef IG_PASSES_RULES_H
#define IG_PASSES_RULES_H

#include "passes/patch.h"

/* `propose` is offered each node that is among `roots` (NULL is any), and as a rule only if
 * inference has accepted it. The patch must replace every output of its anchor that is read. The
 * new nodes are offered to the rules in their turn, so each rule has to make progress. */
typedef struct ig_rule {
    const char *name;
    const char *roots;
    void (*propose)(ig_patch *p, ig_node *root);
} ig_rule;

/* Each is ended by {0}. */
extern const ig_rule ig_fold_rules[];
extern const ig_rule ig_branch_rules[];
extern const ig_rule ig_rank_rules[];
extern const ig_rule ig_sequence_rules[];
extern const ig_rule ig_no_op_rules[];
extern const ig_rule ig_movement_rules[];
extern const ig_rule ig_trivial_transpose_rules[];
extern const ig_rule ig_lowering_rules[];
extern const ig_rule ig_einsum_rules[];
extern const ig_rule ig_activation_rules[];
extern const ig_rule ig_norm_rules[];
extern const ig_rule ig_attention_rules[];
extern const ig_rule ig_attention_operator_rules[];
extern const ig_rule ig_rotary_rules[];
extern const ig_rule ig_head_rules[];
extern const ig_rule ig_packing_rules[];
extern const ig_rule ig_selection_rules[];
extern const ig_rule ig_product_rules[];
extern const ig_rule ig_padding_rules[];
extern const ig_rule ig_affine_rules[];
extern const ig_rule ig_layout_rules[];
extern const ig_rule ig_follow_rules[];
extern const ig_rule ig_follow_reshape_rules[];
extern const ig_rule ig_epilogue_rules[];
extern const ig_rule ig_program_rules[];
extern const ig_rule ig_kernel_rules[];
extern const ig_rule ig_conversion_rules[];
extern const ig_rule ig_statistics_cast_rules[];
extern const ig_rule ig_region_edge_rules[];
extern const ig_rule ig_widened_weight_rules[];
extern const ig_rule ig_half_weight_rules[];
extern const ig_rule ig_coded_weight_rules[];
extern const ig_rule ig_sibling_rules[];
extern const ig_rule ig_column_rules[];
extern const ig_rule ig_downsampling_rules[];
extern const ig_rule ig_neighbour_rules[];
extern const ig_rule ig_projection_rules[];
extern const ig_rule ig_upsampling_rules[];
extern const ig_rule ig_resampling_rules[];
extern const ig_rule ig_code_rules[];
extern const ig_rule ig_leftover_code_rules[];
extern const ig_rule ig_hoisting_rules[];
extern const ig_rule ig_integer_product_rules[];
extern const ig_rule ig_quantized_layer_rules[];

/* ---- fold.c ---- */

/* Replaces the results of a node whose inputs are all constants, whatever their size. */
void ig_patch_fold(ig_patch *p, ig_node *node);
/* For a patch's `folded`. It ends with the graph's own arena. */
ig_arena *ig_folding_arena(const ig_graph *g);

/* ---- repeats.c ---- */

/* Replaces the root with an earlier node that does the same, or else enters it in `seen`. */
void ig_propose_repeat(ig_patch *p, ig_node *root, ig_map *seen);

/* ---- subgraphs.c ---- */

/* Gives the node's bodies their own copies of the constants that they capture. */
void ig_push_constant_captures(ig_node *node);
void ig_drop_unused_captures(ig_node *node);

/* ---- attention.c ---- */

typedef struct ig_attention_parts {
    ig_value *q, *keys, *v;
    ig_value *mask; /* may be NULL */
    double scale;
    bool zero_nan_rows, mask_replaces;
} ig_attention_parts;

/* Adds the fused operator, whose operands have their heads side by side. */
ig_value *ig_patch_attention(ig_patch *p, const ig_attention_parts *a, int64_t heads);

/* ---- columns.c ---- */

/* The tensor whose columns from `*first` on are `part`: `part` itself, if it is cut from none. */
ig_value *ig_whole_of(ig_value *part, int64_t *first);

/* ---- layout.c ---- */

/* A layout Transpose turns a channels-last result back to the model's order. Its readers move
 * ahead of it even at a price, since it is likely to meet its inverse and vanish. Those that a
 * sweep makes are marked. */
bool ig_is_layout(const ig_patch *p, const ig_value *transposed);
/* Transposes `x` in the name of the Transpose that makes `like`, and passes on its mark. */
ig_value *ig_transpose_like(ig_patch *p, ig_value *x, const ig_axes *perm, const ig_value *like);

#endif
