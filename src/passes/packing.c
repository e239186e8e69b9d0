/* Taking Q, K and V out of one product as slices of its last axis, which are views. Exporters split
 * the heads off first, and select from the transposed whole. */
#include "passes/rules.h"

/* Transpose(Reshape(x)), where the Reshape cuts x's last axis into `parts` and further axes. */
typedef struct packing {
    ig_value *x, *reshaped;
    ig_axes perm;
    int parts_axis; /* in the reshaped tensor */
    int64_t parts, part_size;
} packing;

static bool match_packing(ig_value *value, int64_t axis, packing *m) {
    int rank = ig_rank_of(value);
    if (!ig_is_float32(value) || axis < -rank || axis >= rank) return false;
    const ig_node *transpose = ig_transposed_by(value, &m->perm);
    if (!transpose) m->perm = ig_identity_perm(rank);
    m->reshaped = transpose ? transpose->in[0] : value;
    m->parts_axis = m->perm.axis[ig_axis(axis, rank)];
    const ig_node *reshape = ig_made_by(m->reshaped, "Reshape");
    if (!reshape || ig_rank_of(reshape->in[0]) < 1 || m->parts_axis == rank - 1) return false;
    m->x = reshape->in[0];
    const ig_dim *dims = ig_type_at(m->reshaped)->dim + m->parts_axis;
    ig_dim part_size = ig_dim_product(dims + 1, rank - m->parts_axis - 1);
    m->parts = dims[0].value;
    m->part_size = part_size.value;
    return ig_is_positive(dims[0]) && ig_is_positive(part_size) &&
           ig_dim_same(ig_dim_mul(dims[0], part_size), ig_dim_at(m->x, -1));
}

/* Replaces `old`, which is one of the parts, with a slice of x's last axis. */
static void unpack(ig_patch *p, const packing *m, int64_t index, ig_value *old) {
    ig_value *start = ig_patch_int(p, index * m->part_size);
    ig_value *end = ig_patch_int(p, (index + 1) * m->part_size);
    ig_value *part = ig_patch_op(p, "Slice", IG_VALUES(m->x, start, end, ig_patch_int(p, -1)));
    ig_type shape = *ig_type_at(m->reshaped);
    shape.dim[m->parts_axis] = ig_dim_of(1);
    part = ig_patch_transpose(p, ig_patch_reshape(p, part, &shape), &m->perm);
    ig_patch_replace(p, old, ig_patch_reshape(p, part, ig_type_at(old)));
}

static void unpack_split(ig_patch *p, ig_node *split) {
    packing m;
    int64_t axis = ig_attr_int(split, "axis");
    if (!match_packing(split->in[0], axis, &m) || split->out_count != m.parts) return;
    for (int i = 0; i < split->out_count; i++) {
        const ig_value *part = split->out[i];
        if (!ig_has_rank(part) || !ig_dim_is(ig_dim_at(part, (int)axis), 1)) return;
    }
    for (int i = 0; i < split->out_count; i++) unpack(p, &m, i, split->out[i]);
}

static void unpack_gather(ig_patch *p, ig_node *gather) {
    packing m;
    int64_t index;
    if (!ig_constant_int(gather->in[1], &index)) return;
    if (!match_packing(gather->in[0], ig_attr_int(gather, "axis"), &m)) return;
    if (index < -m.parts || index >= m.parts) return;
    unpack(p, &m, index < 0 ? index + m.parts : index, gather->out[0]);
}

static void unpack_slice(ig_patch *p, ig_node *slice) {
    packing m;
    int64_t start, axis;
    if (!ig_constant_int(slice->in[1], &start) || !ig_constant_int(ig_input(slice, 3), &axis))
        return;
    if (!match_packing(slice->in[0], axis, &m) || start < 0 || start >= m.parts) return;
    if (ig_has_rank(slice->out[0]) && ig_dim_is(ig_dim_at(slice->out[0], (int)axis), 1))
        unpack(p, &m, start, slice->out[0]);
}

const ig_rule ig_packing_rules[] = {
    {"packed-split", "Split", unpack_split},
    {"packed-gather", "Gather", unpack_gather},
    {"packed-slice", "Slice", unpack_slice},
    {0},
};
