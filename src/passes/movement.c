/* Merging and cancelling Reshapes and Transposes. */
#include "passes/rules.h"

static void merge_reshapes(ig_patch *p, ig_node *outer) {
    const ig_node *inner = ig_made_by(outer->in[0], IG_RESHAPES);
    if (!inner || !ig_has_rank(outer->out[0])) return;
    ig_patch_replace(p, outer->out[0],
                     ig_patch_reshape(p, inner->in[0], ig_type_at(outer->out[0])));
}

/* Whether `second` reorders only the axes that `first` brings forward: the channels' parts. */
static bool shuffles_channels(const ig_axes *first, const ig_axes *second) {
    for (int i = 0; i < second->count; i++)
        if (second->axis[i] != i && first->axis[i] <= i) return false;
    return true;
}

/* A marked Transpose is still on its way forward, and does not merge backward. */
static void merge_transposes(ig_patch *p, ig_node *outer) {
    ig_axes first, second;
    ig_value *middle = outer->in[0], *result = outer->out[0];
    if (!ig_transposed_by(result, &second) || ig_is_marked(p, result)) return;
    const ig_node *inner = ig_transposed_by(middle, &first);
    if (!inner) {
        if (ig_is_identity_perm(&second)) ig_patch_replace(p, result, middle);
        return;
    }
    ig_axes both = ig_compose_perms(&first, &second);
    if (!ig_is_marked(p, middle) || !shuffles_channels(&first, &second)) {
        ig_patch_replace(p, result, ig_patch_transpose(p, inner->in[0], &both));
        return;
    }
    ig_axes back = ig_inverse_perm(&first), shuffle = ig_compose_perms(&both, &back);
    ig_value *shuffled = ig_patch_transpose(p, inner->in[0], &shuffle);
    ig_patch_replace(p, result, ig_transpose_like(p, shuffled, &first, middle));
}

/* Opsets before 13 flatten the axes that these operators work on, which is often just one. */
static void unflatten_softmax(ig_patch *p, ig_node *outer) {
    const ig_node *softmax = ig_private_producer(outer->in[0], "Softmax LogSoftmax Hardmax");
    const ig_node *inner = softmax ? ig_made_by(softmax->in[0], IG_RESHAPES) : NULL;
    if (!inner || !ig_has_rank(inner->in[0]) || !ig_has_rank(inner->out[0])) return;
    ig_value *x = inner->in[0], *flat = inner->out[0];
    if (ig_rank_of(x) == 0 || !ig_same_shape(ig_type_at(x), ig_type_at(outer->out[0]))) return;
    if (ig_axis(ig_attr_int(softmax, "axis"), ig_rank_of(flat)) != ig_rank_of(flat) - 1) return;
    if (!ig_dim_same(ig_dim_at(x, -1), ig_dim_at(flat, -1))) return;
    ig_node *direct = ig_patch_like(p, softmax, softmax->op->name, IG_VALUES(x));
    ig_set_int(direct, "axis", -1);
    ig_patch_replace(p, outer->out[0], ig_patch_infer(p, direct));
}

/* ---- A Reshape after a Transpose ---- */

/* The finer shape that a Reshape's input and output both come from, by merging neighbours. Axes of
 * size 1 have no piece. */
typedef struct pieces {
    int count;
    ig_dim size[IG_MAX_RANK];
    int from[IG_MAX_RANK], to[IG_MAX_RANK]; /* the input and output axis of each */
} pieces;

/* Walks the axes of a shape, cutting pieces off them. */
typedef struct cutter {
    const ig_type *type;
    int axis;
    ig_dim left;
} cutter;

static bool has_more(cutter *c) {
    while (ig_dim_is(c->left, 1) && c->axis + 1 < c->type->rank) c->left = c->type->dim[++c->axis];
    return !ig_dim_is(c->left, 1);
}

/* Cuts all that is left of `part`'s axis off `whole`'s, if it provably divides it. */
static bool cut(cutter *whole, cutter *part) {
    ig_dim rest = ig_dim_of(1);
    /* Trying the following axes first finds quotients that dividing polynomials would not. */
    for (int i = part->axis + 1; !ig_dim_same(ig_dim_mul(part->left, rest), whole->left); i++) {
        if (i > part->type->rank) return false;
        rest = i < part->type->rank ? ig_dim_mul(rest, part->type->dim[i])
                                    : ig_dim_div(whole->left, part->left);
    }
    whole->left = rest;
    part->left = ig_dim_of(1);
    return true;
}

static bool find_pieces(const ig_type *in, const ig_type *out, pieces *found) {
    if (ig_dim_is(ig_type_count(in), 0)) return false;
    cutter from = {in, -1, ig_dim_of(1)}, to = {out, -1, ig_dim_of(1)};
    for (found->count = 0; has_more(&from); found->count++) {
        if (!has_more(&to) || found->count == IG_MAX_RANK) return false;
        ig_dim size = from.left;
        if (!cut(&to, &from)) {
            size = to.left;
            if (!cut(&from, &to)) return false;
        }
        found->size[found->count] = size;
        found->from[found->count] = from.axis;
        found->to[found->count] = to.axis;
    }
    return !has_more(&to);
}

/* The indices that put `keys` in rising order; equal keys keep theirs. */
static ig_axes sorting_perm(const int *keys, int count) {
    ig_axes order = {.count = count};
    for (int i = 0; i < count; i++) {
        int place = 0;
        for (int j = 0; j < count; j++) place += keys[j] < keys[i] || (keys[j] == keys[i] && j < i);
        order.axis[place] = i;
    }
    return order;
}

/* Reshape(Transpose(source)), in pieces. */
typedef struct transposed_reshape {
    ig_value *source;
    pieces pieces;
    ig_axes position; /* where each piece lies in the source */
} transposed_reshape;

static bool match_transposed_reshape(const ig_node *reshape, transposed_reshape *m) {
    ig_axes perm;
    const ig_node *transpose = reshape ? ig_transposed_by(reshape->in[0], &perm) : NULL;
    if (!transpose || !ig_has_rank(reshape->out[0])) return false;
    if (!find_pieces(ig_type_at(reshape->in[0]), ig_type_at(reshape->out[0]), &m->pieces))
        return false;
    int source_axis[IG_MAX_RANK];
    for (int i = 0; i < m->pieces.count; i++) source_axis[i] = perm.axis[m->pieces.from[i]];
    ig_axes order = sorting_perm(source_axis, m->pieces.count);
    m->source = transpose->in[0];
    m->position = ig_inverse_perm(&order);
    return true;
}

/* Gives each output axis its place in the source, unless it merges pieces that lie apart there.
 * An axis of size 1 stays behind the one before it, but never behind the source's last, so that
 * channels stay last. */
static bool place_axes(const transposed_reshape *m, int rank, int *place) {
    const int *position = m->position.axis;
    int piece = 0, previous = -1;
    for (int axis = 0; axis < rank; axis++) {
        place[axis] = previous;
        int first = piece;
        for (; piece < m->pieces.count && m->pieces.to[piece] == axis; piece++)
            if (position[piece] != position[first] + piece - first) return false;
        if (piece == first) continue;
        place[axis] = position[first];
        if (position[piece - 1] != m->pieces.count - 1) previous = place[axis];
    }
    return true;
}

/* Reshape(Transpose(x)) becomes Transpose(Reshape(x)), which may then meet another Transpose. */
static void reshape_first(ig_patch *p, ig_node *reshape) {
    transposed_reshape m;
    if (!match_transposed_reshape(reshape, &m)) return;
    ig_value *transposed = reshape->in[0], *result = reshape->out[0];
    if (ig_is_identity_perm(&m.position) && !ig_is_layout(p, transposed)) {
        ig_patch_replace(p, result, ig_patch_reshape(p, m.source, ig_type_at(result)));
        return;
    }
    int place[IG_MAX_RANK];
    if (transposed->use_count > 1 && !ig_is_layout(p, transposed)) return;
    if (!place_axes(&m, ig_rank_of(result), place)) return;
    ig_axes order = sorting_perm(place, ig_rank_of(result));
    ig_axes perm = ig_inverse_perm(&order);
    ig_type shape = ig_permuted_type(ig_type_at(result), &order);
    ig_value *reshaped = ig_patch_reshape(p, m.source, &shape);
    ig_patch_replace(p, result, ig_transpose_like(p, reshaped, &perm, transposed));
}

/* Transpose(Reshape(Transpose(x))) becomes one Transpose of the pieces. */
static void merge_across_reshape(ig_patch *p, ig_node *outer) {
    ig_axes second;
    transposed_reshape m;
    if (!ig_transposed_by(outer->out[0], &second) || ig_is_marked(p, outer->out[0])) return;
    if (!match_transposed_reshape(ig_made_by(outer->in[0], IG_RESHAPES), &m)) return;
    ig_axes moved_to = ig_inverse_perm(&second);
    ig_type shape = {.rank = m.pieces.count};
    int result_axis[IG_MAX_RANK];
    for (int i = 0; i < m.pieces.count; i++) {
        shape.dim[m.position.axis[i]] = m.pieces.size[i];
        result_axis[i] = moved_to.axis[m.pieces.to[i]];
    }
    ig_axes order = sorting_perm(result_axis, m.pieces.count);
    ig_axes perm = ig_compose_perms(&m.position, &order);
    ig_value *x = m.source;
    if (!ig_is_identity_perm(&perm))
        x = ig_patch_transpose(p, ig_patch_reshape(p, x, &shape), &perm);
    ig_patch_replace(p, outer->out[0], ig_patch_reshape(p, x, ig_type_at(outer->out[0])));
}

static void transpose_by_reshaping(ig_patch *p, ig_node *transpose) {
    ig_axes perm;
    ig_value *x = transpose->in[0], *result = transpose->out[0];
    if (!ig_transposed_by(result, &perm)) return;
    for (int i = 0, previous = -1; i < perm.count; i++) {
        if (ig_dim_is(ig_dim_at(x, perm.axis[i]), 1)) continue;
        if (perm.axis[i] < previous) return;
        previous = perm.axis[i];
    }
    ig_patch_replace(p, result, ig_patch_reshape(p, x, ig_type_at(result)));
}

const ig_rule ig_movement_rules[] = {
    {"reshape-chain", IG_RESHAPES, merge_reshapes},
    {"flattened-softmax", "Reshape", unflatten_softmax},
    {"reshape-first", IG_RESHAPES, reshape_first},
    {"transpose-chain", "Transpose", merge_transposes},
    {"transpose-reshape-transpose", "Transpose", merge_across_reshape},
    {0},
};

/* These wait until the layout is settled, which follows Transposes. */
const ig_rule ig_trivial_transpose_rules[] = {
    {"trivial-transpose", "Transpose", transpose_by_reshaping},
    {0},
};
