/* Letting operators follow their input's layout: op(Transpose(x)) becomes Transpose(op(x)). */
#include "passes/rules.h"

#define REDUCTIONS                                                                                 \
    "ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare "       \
    "ReduceLogSum ReduceLogSumExp"

/* The Transpose that a node moves ahead of. */
typedef struct leader {
    ig_value *transposed, *source;
    ig_axes perm;
} leader;

static bool read_leader(ig_value *value, leader *l) {
    const ig_node *transpose = ig_transposed_by(value, &l->perm);
    if (!transpose) return false;
    l->transposed = value;
    l->source = transpose->in[0];
    return true;
}

static bool read_layout(const ig_patch *p, ig_value *value, leader *l) {
    return read_leader(value, l) && ig_is_layout(p, value);
}

/* Whether following it adds no Transpose: it takes along all of the first `count` operands that
 * are not constant, and nothing else needs them. */
static bool is_free_to_follow(const ig_node *node, int count, const leader *l) {
    for (int i = 0; i < count; i++) {
        ig_value *operand = node->in[i];
        if (!operand || operand->fact.constant || ig_is_single(operand)) continue;
        leader other;
        if (operand->use_count > 1 || !read_leader(operand, &other)) return false;
        if (!ig_same_axes(&other.perm, &l->perm)) return false;
    }
    return true;
}

/* Picks among the first `count` operands, which must all have known ranks. */
static bool find_leader(const ig_patch *p, const ig_node *node, int count, leader *l) {
    ig_value *result = node->out[0];
    if (!ig_has_rank(result) || ig_is_marked(p, result)) return false;
    for (int i = 0; i < count; i++)
        if (node->in[i] && !ig_has_rank(node->in[i])) return false;
    bool tried = false;
    for (int i = 0; i < count; i++) {
        if (!read_leader(node->in[i], l) || l->perm.count != ig_rank_of(result)) continue;
        if (l->source->fact.constant) continue;
        if (ig_is_elementwise(node) && ig_is_stretched(node->in[i], result)) continue;
        if (ig_is_layout(p, node->in[i])) return true;
        if (!tried && is_free_to_follow(node, count, l)) return true;
        tried = true;
    }
    return false;
}

/* An operand in the order of the leader's source. */
static ig_value *align(ig_patch *p, ig_value *operand, const leader *l) {
    leader own;
    if (read_leader(operand, &own) && ig_same_axes(&own.perm, &l->perm)) return own.source;
    ig_axes inverse = ig_inverse_perm(&l->perm);
    operand = ig_patch_unsqueeze(p, operand, 0, l->perm.count - ig_rank_of(operand));
    return ig_patch_transpose(p, operand, &inverse);
}

/* A duplicate of the node, whose first `count` operands are aligned. */
static ig_node *copy_aligned(ig_patch *p, const ig_node *node, int count, const leader *l) {
    ig_value **aligned = IG_NEW(p->graph->arena, ig_value *, count);
    for (int i = 0; i < count; i++) {
        ig_value *operand = node->in[i];
        bool broadcasts_anyway =
            ig_is_elementwise(node) && ig_is_single(operand) && operand != l->transposed;
        aligned[i] = !operand || broadcasts_anyway ? operand : align(p, operand, l);
    }
    ig_node *copy = ig_patch_copy(p, node);
    for (int i = 0; i < count; i++) ig_set_input(copy, i, aligned[i]);
    /* Or it could follow the Transposes that aligned its operands, back to where it was. */
    if (count > 1) ig_mark(p, copy->out[0]);
    return copy;
}

/* Replaces the node's results with the copy's, transposed. Those keep the node's dimensions, whose
 * symbols its readers know. */
static void transpose_results(ig_patch *p, const ig_node *node, ig_node *copy, const leader *l) {
    ig_patch_infer(p, copy);
    ig_axes inverse = ig_inverse_perm(&l->perm);
    for (int i = 0; i < node->out_count; i++) {
        ig_value *old = node->out[i];
        if (!old) continue;
        if (ig_rank_of(old) == inverse.count)
            copy->out[i]->fact.type = ig_permuted_type(ig_type_at(old), &inverse);
        ig_patch_replace(p, old, ig_transpose_like(p, copy->out[i], &l->perm, l->transposed));
    }
}

static int source_axis(const ig_node *node, const leader *l) {
    return l->perm.axis[ig_axis(ig_attr_int(node, "axis"), l->perm.count)];
}

static void follow_elementwise(ig_patch *p, ig_node *node) {
    leader l;
    if (ig_is_elementwise(node) && find_leader(p, node, node->in_count, &l))
        transpose_results(p, node, copy_aligned(p, node, node->in_count, &l), &l);
}

/* With one scale for the tensor, the axis plays no part. The boundary stays where it is. */
static void follow_quantization(ig_patch *p, ig_node *node) {
    leader l;
    if (!ig_is_single(node->in[1]) || ig_attr_int(node, "block_size")) return;
    if (read_layout(p, node->in[0], &l))
        transpose_results(p, node, copy_aligned(p, node, 1, &l), &l);
}

static void follow_concat(ig_patch *p, ig_node *node) {
    leader l;
    if (!find_leader(p, node, node->in_count, &l)) return;
    ig_node *copy = copy_aligned(p, node, node->in_count, &l);
    ig_set_int(copy, "axis", source_axis(node, &l));
    transpose_results(p, node, copy, &l);
}

static void follow_axis(ig_patch *p, ig_node *node) {
    leader l;
    if (!read_layout(p, node->in[0], &l)) return;
    if (ig_is_op(node, "Gather") && ig_rank_of(node->in[1]) != 1) return;
    int64_t axis = ig_attr_int(node, "axis");
    if (axis < -l.perm.count || axis >= l.perm.count) return;
    /* These are fastest along the last axis, so they do not leave it. */
    if (!ig_is_any(node, "Split Gather") && ig_axis(axis, l.perm.count) == l.perm.count - 1) return;
    ig_node *copy = copy_aligned(p, node, 1, &l);
    ig_set_int(copy, "axis", source_axis(node, &l));
    transpose_results(p, node, copy, &l);
}

/* Slice and Pad list their axes in input 3, so their other inputs need not be constant. */
static void follow_axes_input(ig_patch *p, ig_node *node) {
    leader l;
    if (!find_leader(p, node, 1, &l)) return;
    int listed = l.perm.count;
    if (ig_is_op(node, "Slice")) {
        if (ig_rank_of(node->in[1]) != 1 || !ig_dim_is_const(ig_dim_at(node->in[1], 0))) return;
        listed = (int)ig_min(ig_dim_at(node->in[1], 0).value, IG_MAX_RANK + 1);
    }
    ig_axes axes;
    if (!ig_constant_axes(ig_input(node, 3), l.perm.count, listed, &axes)) return;
    ig_dtype index_type = ig_type_at(node->in[1])->dtype;
    ig_tensor *moved = ig_new_tensor(p->graph->arena, index_type, 1, &(int64_t){axes.count});
    for (int i = 0; i < axes.count; i++) ig_put_int(moved, i, l.perm.axis[axes.axis[i]]);
    ig_node *copy = copy_aligned(p, node, 1, &l);
    ig_set_input(copy, 3, ig_add_constant(p->graph, NULL, moved));
    transpose_results(p, node, copy, &l);
}

static void follow_resize(ig_patch *p, ig_node *node) {
    leader l;
    if (!find_leader(p, node, 1, &l)) return;
    ig_ints given = ig_attr_ints(node, "axes");
    size_t count = given.count ? given.count : (size_t)l.perm.count;
    int64_t axes[IG_MAX_RANK];
    for (size_t i = 0; i < count; i++)
        axes[i] = l.perm.axis[given.count ? ig_axis(given.items[i], l.perm.count) : (int)i];
    ig_node *copy = copy_aligned(p, node, 1, &l);
    ig_set_ints(copy, "axes", axes, count);
    transpose_results(p, node, copy, &l);
}

/* The permutation of the axes that are left once those in `removed`, of the source, are gone. */
static ig_axes without_axes(const ig_axes *perm, const ig_axes *removed) {
    bool gone[IG_MAX_RANK] = {0};
    for (int i = 0; i < removed->count; i++) gone[removed->axis[i]] = true;
    ig_axes rest = {0};
    for (int i = 0; i < perm->count; i++) {
        if (gone[perm->axis[i]]) continue;
        for (int below = 0; below < perm->axis[i]; below++) rest.axis[rest.count] += !gone[below];
        rest.count++;
    }
    return rest;
}

static void follow_reduction(ig_patch *p, ig_node *node) {
    leader l;
    ig_axes axes;
    if (!read_layout(p, node->in[0], &l)) return;
    if (!ig_constant_axes(ig_input(node, 1), l.perm.count, 0, &axes)) return;
    if (axes.count == 0 && !ig_attr_int(node, "noop_with_empty_axes"))
        axes = ig_identity_perm(l.perm.count);
    axes = ig_compose_perms(&l.perm, &axes);
    ig_node *copy = copy_aligned(p, node, 1, &l);
    ig_set_input(copy, 1, ig_patch_axes(p, &axes));
    if (!ig_attr_int(node, "keepdims")) l.perm = without_axes(&l.perm, &axes);
    transpose_results(p, node, copy, &l);
}

static void follow_arg_reduction(ig_patch *p, ig_node *node) {
    leader l;
    if (!read_layout(p, node->in[0], &l)) return;
    ig_axes axes = {1, {source_axis(node, &l)}};
    ig_node *copy = copy_aligned(p, node, 1, &l);
    ig_set_int(copy, "axis", axes.axis[0]);
    if (!ig_attr_int(node, "keepdims")) l.perm = without_axes(&l.perm, &axes);
    transpose_results(p, node, copy, &l);
}

/* Both are a Transpose of six axes, which can as well start and end channels-last. */
static void follow_blocks(ig_patch *p, ig_node *node) {
    leader l;
    ig_axes channels_first = ig_moving_perm(4, 3, 1), channels_last = ig_moving_perm(4, 1, 3);
    if (!read_layout(p, node->in[0], &l) || !ig_same_axes(&l.perm, &channels_first)) return;
    bool spreads = ig_is_op(node, "DepthToSpace"), channel_major = ig_attr_is(node, "mode", "CRD");
    ig_type result = ig_permuted_type(ig_type_at(node->out[0]), &channels_last);
    const ig_dim *coarse = spreads ? ig_type_at(l.source)->dim : result.dim;
    ig_dim channels = spreads ? result.dim[3] : ig_dim_at(l.source, 3);
    ig_dim block = ig_dim_of(ig_attr_int(node, "blocksize"));
    ig_type space = {.rank = 6, .dim = {coarse[0], coarse[1], block, coarse[2], block, channels}};
    ig_axes to_depth =
        channel_major ? (ig_axes){6, {0, 1, 3, 5, 2, 4}} : (ig_axes){6, {0, 1, 3, 2, 4, 5}};
    ig_axes to_space = ig_inverse_perm(&to_depth);
    ig_type depth = ig_permuted_type(&space, &to_depth);
    ig_value *x = ig_patch_reshape(p, l.source, spreads ? &depth : &space);
    x = ig_patch_reshape(p, ig_patch_transpose(p, x, spreads ? &to_space : &to_depth), &result);
    ig_patch_replace(p, node->out[0], ig_transpose_like(p, x, &l.perm, l.transposed));
}

/* A Shape that depends on data must not keep a Transpose alive. */
static void follow_shape(ig_patch *p, ig_node *node) {
    leader l;
    if (!read_leader(node->in[0], &l)) return;
    if (ig_attr_int(node, "start") != 0 || ig_find_attr(node, "end")) return;
    ig_value *shape = ig_patch_op(p, "Shape", IG_VALUES(l.source));
    ig_value *order = ig_patch_axes(p, &l.perm);
    ig_patch_replace(p, node->out[0], ig_patch_op(p, "Gather", IG_VALUES(shape, order)));
}

const ig_rule ig_follow_rules[] = {
    {"follow-elementwise", NULL, follow_elementwise},
    {"follow-quantization", "QuantizeLinear DequantizeLinear", follow_quantization},
    {"follow-concat", "Concat", follow_concat},
    {"follow-axis", "Split Gather Softmax LogSoftmax Hardmax LpNormalization", follow_axis},
    {"follow-axes", "Slice Pad", follow_axes_input},
    {"follow-resize", "Resize", follow_resize},
    {"follow-reduction", REDUCTIONS, follow_reduction},
    {"follow-arg-reduction", "ArgMax ArgMin", follow_arg_reduction},
    {"follow-blocks", "DepthToSpace SpaceToDepth", follow_blocks},
    {"follow-shape", "Shape", follow_shape},
    {0},
};
