/* Questions that many tactics ask of a node. */
#ifndef IG_CPU_KERNELS_FITS_H
#define IG_CPU_KERNELS_FITS_H

#include "backend/backend.h"

static inline bool ig_is_tensor_of(const ig_value *value, ig_dtypes dtypes) {
    const ig_type *type = &value->fact.type;
    return type->kind == IG_TENSOR && !type->optional && ig_dtype_in(type->dtype, dtypes);
}

/* Its first input has elements of whole bytes, which may be copied without being understood. */
static inline bool ig_fits_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[0], IG_ALL_TYPES & ~IG_ONLY(IG_STRING)) &&
           ig_dtype_bits(node->in[0]->fact.type.dtype) % 8 == 0;
}

static inline bool ig_has_float32_inputs(const ig_node *node) {
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !ig_is_tensor_of(node->in[i], IG_ONLY(IG_FLOAT32))) return false;
    return true;
}

/* Its inputs are all float32, and only its first output is wanted. */
static inline bool ig_fits_float32(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    for (int i = 1; i < node->out_count; i++)
        if (node->out[i]) return false;
    return ig_has_float32_inputs(node);
}

#endif
