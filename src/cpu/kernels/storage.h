/* The forms in which packed weights are stored. */
#ifndef IG_CPU_KERNELS_STORAGE_H
#define IG_CPU_KERNELS_STORAGE_H

#include "base/dtype.h"
#include "cpu/kernels/vec_halves.h"

typedef enum ig_storage {
    IG_AS_FLOAT32,
    IG_AS_FLOAT16,
    IG_AS_BFLOAT16,
    IG_AS_NIBBLES, /* weight = (code - zero point) * scale */
    IG_AS_BYTES,
    IG_STORAGES
} ig_storage;

/* For a tactic's weight_type. */
IG_INLINE ig_storage ig_storage_of(ig_dtype type) {
    if (type == IG_FLOAT16) return IG_AS_FLOAT16;
    return type == IG_BFLOAT16 ? IG_AS_BFLOAT16 : IG_AS_FLOAT32;
}

IG_INLINE int ig_storage_bits(ig_storage storage) {
    if (storage == IG_AS_FLOAT32) return 32;
    return storage == IG_AS_NIBBLES ? 4 : storage == IG_AS_BYTES ? 8 : 16;
}

IG_INLINE bool ig_holds_codes(ig_storage storage) {
    return storage >= IG_AS_NIBBLES;
}

/* These two move vector number `index` of a run of floats of any size. */
IG_INLINE ig_vec ig_load_stored(const void *run, int64_t index, const ig_storage storage) {
    if (storage == IG_AS_FLOAT32) return ig_load((const float *)run + index * IG_LANES);
    ig_halves halves = ig_load_halves((const uint16_t *)run + index * IG_LANES);
    return storage == IG_AS_FLOAT16 ? ig_from_float16(halves) : ig_from_bfloat16(halves);
}

IG_INLINE void ig_store_stored(void *run, int64_t index, ig_vec v, const ig_storage storage) {
    if (storage == IG_AS_FLOAT32)
        ig_store((float *)run + index * IG_LANES, v);
    else
        ig_store_halves((uint16_t *)run + index * IG_LANES,
                        storage == IG_AS_FLOAT16 ? ig_to_float16(v) : ig_to_bfloat16(v));
}

#endif
