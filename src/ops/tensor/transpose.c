/* The axes of a Transpose. */
#include "ops/tensor/transpose.h"

int ig_transposed_axis(const ig_node *transpose, int axis) {
    ig_ints perm = ig_attr_ints(transpose, "perm");
    int rank = transpose->out[0]->fact.type.rank;
    return perm.count ? ig_axis(perm.items[axis], rank) : rank - 1 - axis;
}

bool ig_find_transposed_matrices(const ig_node *transpose, ig_transposed_matrices *m) {
    const ig_type *type = &transpose->out[0]->fact.type;
    int last = type->rank - 1, axis = 0;
    while (axis < last && ig_transposed_axis(transpose, axis) != last) axis++;
    if (axis >= last) return false;
    *m = (ig_transposed_matrices){axis, axis + 1, 1, 1};
    while (m->first > 0 &&
           ig_transposed_axis(transpose, m->first - 1) == last - (m->end - m->first))
        m->first--;
    for (axis = m->first; axis <= last; axis++) {
        int64_t *size = axis < m->end ? &m->rows : &m->columns;
        *size = ig_saturating_mul(*size, ig_dim_estimate(type->dim[axis]));
    }
    return true;
}
