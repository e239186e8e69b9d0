/* The shapes at which tactics estimate their costs. */
#include "backend/estimate.h"

ig_tensor ig_estimated_shape(const ig_value *value) {
    const ig_type *type = &value->fact.type;
    ig_tensor shape = {.dtype = type->dtype, .rank = type->rank};
    int64_t room = IG_MAX_ELEMENTS;
    for (int i = type->rank - 1; i >= 0; i--) {
        shape.dim[i] = ig_min(room, ig_max(1, ig_dim_estimate(type->dim[i])));
        room /= shape.dim[i];
    }
    return shape;
}
