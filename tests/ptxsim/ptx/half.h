// float16 conversions without branches, so that loops over lanes vectorise.
#ifndef SIM_HALF_H
#define SIM_HALF_H

#include <stdint.h>

typedef union {
    uint32_t bits;
    float value;
} sim_single;

static inline float sim_single_from_bits(uint32_t bits) {
    return (sim_single){.bits = bits}.value;
}

static inline uint32_t sim_bits_of_single(float value) {
    return (sim_single){.value = value}.bits;
}

// Reads the low 16 bits.
static inline float sim_widen_half(uint32_t half) {
    uint32_t magnitude = half & 0x7fff;
    uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
    uint32_t subnormal = sim_bits_of_single((float)(int32_t)magnitude * 0x1p-24f);
    return sim_single_from_bits((magnitude < 0x400 ? subnormal : normal) | (half & 0x8000) << 16);
}

// Rounds to nearest, ties to even.
static inline uint32_t sim_narrow_to_half(uint32_t single) {
    uint32_t magnitude = single & 0x7fffffff;
    uint32_t normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // The last digit of 0.5 is worth the smallest subnormal, so the sum rounds as wanted.
    uint32_t subnormal = sim_bits_of_single(sim_single_from_bits(magnitude) + 0.5f) & 0x7ff;
    uint32_t half = magnitude < 113u << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return magnitude > 0x7f800000 ? 0x7fff : half | (single >> 16 & 0x8000);
}

#endif
