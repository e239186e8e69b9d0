/* Turning MatMul and Gemm into the fused product. */
#include "passes/rules.h"

static ig_value *multiply(ig_patch *p, ig_value *a, ig_value *b, bool transposed) {
    ig_node *product = ig_patch_node(p, "ingot.MatMul", IG_VALUES(a, b));
    ig_set_int(product, "transB", transposed);
    return ig_patch_infer(p, product);
}

static ig_value *scale_by(ig_patch *p, ig_value *x, float factor) {
    return factor == 1 ? x : ig_patch_op(p, "Mul", IG_VALUES(x, ig_patch_float(p, factor)));
}

static void lower_gemm(ig_patch *p, ig_node *gemm) {
    ig_value *a = gemm->in[0], *c = ig_input(gemm, 2);
    if (!ig_is_float32(gemm->out[0]) || !ig_has_rank(a)) return;
    int rank = ig_rank_of(a);
    if (rank > 1 && ig_attr_int(gemm, "transA")) {
        ig_axes swap = ig_moving_perm(rank, rank - 1, rank - 2);
        a = ig_patch_transpose(p, a, &swap);
    }
    a = ig_patch_unsqueeze(p, a, 0, rank == 1);
    ig_value *y = multiply(p, a, gemm->in[1], ig_attr_int(gemm, "transB") != 0);
    if (rank == 1) y = ig_patch_op(p, "Squeeze", IG_VALUES(y, ig_patch_int(p, 0)));
    y = scale_by(p, y, ig_attr_float(gemm, "alpha"));
    float beta = ig_attr_float(gemm, "beta");
    if (c && beta != 0) y = ig_patch_op(p, "Add", IG_VALUES(y, scale_by(p, c, beta)));
    ig_patch_replace(p, gemm->out[0], y);
}

/* A vector is a matrix of one row, which the result then loses. */
static void lower_matmul(ig_patch *p, ig_node *matmul) {
    ig_value *a = matmul->in[0], *b = matmul->in[1];
    if (!ig_is_float32(matmul->out[0]) || !ig_has_rank(a) || !ig_has_rank(b)) return;
    bool a_is_vector = ig_rank_of(a) == 1, b_is_vector = ig_rank_of(b) == 1;
    a = ig_patch_unsqueeze(p, a, 0, a_is_vector);
    b = ig_patch_unsqueeze(p, b, 0, b_is_vector);
    ig_value *y = multiply(p, a, b, b_is_vector);
    ig_axes lost = {0};
    if (a_is_vector) lost.axis[lost.count++] = -2;
    if (b_is_vector) lost.axis[lost.count++] = -1;
    if (lost.count) y = ig_patch_op(p, "Squeeze", IG_VALUES(y, ig_patch_axes(p, &lost)));
    ig_patch_replace(p, matmul->out[0], y);
}

/* Undoes a Transpose of B that moves its last axis to the last but one. Whatever else it does keeps
 * rows whole, which is cheaper. */
static void absorb_transpose(ig_patch *p, ig_node *product) {
    ig_axes perm;
    ig_value *b = product->in[1];
    const ig_node *transpose = ig_transposed_by(b, &perm);
    if (!transpose || perm.axis[perm.count - 2] != perm.count - 1) return;
    ig_axes swap = ig_moving_perm(perm.count, perm.count - 1, perm.count - 2);
    ig_axes rest = ig_compose_perms(&perm, &swap);
    if (b->use_count > 1 && !ig_is_identity_perm(&rest)) return;
    b = ig_transpose_like(p, transpose->in[0], &rest, b);
    ig_node *copy = ig_patch_copy(p, product);
    ig_set_input(copy, 1, b);
    ig_set_int(copy, "transB", !ig_attr_int(product, "transB"));
    ig_patch_replace(p, product->out[0], ig_patch_infer(p, copy));
}

const ig_rule ig_product_rules[] = {
    {"gemm", "Gemm", lower_gemm},
    {"matmul", "MatMul", lower_matmul},
    {"transposed-operand", "ingot.MatMul", absorb_transpose},
    {0},
};
