/* Loops that write codes: rounding floats, adding codes and looking them up. */
#ifndef IG_CPU_KERNELS_INT8_CODES_H
#define IG_CPU_KERNELS_INT8_CODES_H

#include "cpu/bytes.h"
#include "ops/fused/quantized.h"

/* How a number of steps from the zero point becomes a code. */
typedef struct ig_rounding {
    int zero_point, lowest, highest;
    const uint8_t *table; /* arranged, or NULL */
} ig_rounding;

/* A copy of a table, arranged for ig_look_up. */
static inline const uint8_t *ig_new_table(ig_arena *arena, const uint8_t *entries) {
    uint8_t *table = ig_duplicate(arena, entries, IG_CODES);
    ig_arrange_table(table);
    return table;
}

/* Of four vectors, all between -2^31 and 2^31. */
IG_INLINE ig_bvec ig_round_to_codes(const ig_vec *steps, const ig_rounding r) {
    ig_ivec words[IG_QUAD];
    IG_EACH (j, IG_QUAD) words[j] = ig_nearest_int(steps[j]);
    ig_bvec codes = ig_bmax(ig_narrow(words, r.zero_point), ig_splat_byte(r.lowest));
    codes = ig_bmin(codes, ig_splat_byte(r.highest));
    return r.table ? ig_look_up(ig_opaque(r.table), codes) : codes;
}

/* Rows of codes. */
typedef struct ig_code_block {
    uint8_t *data;
    int64_t stride;
} ig_code_block;

/* Rounds (a - zero point) * factor + (b - zero point) * factor. */
typedef struct ig_code_sum {
    float factors[2];
    int zero_points[2];
    ig_rounding rounding;
} ig_code_sum;

static inline ig_code_sum ig_plan_code_sum(ig_coding a, ig_coding b, float scale,
                                           ig_rounding rounding) {
    return (ig_code_sum){
        {a.scale / scale, b.scale / scale}, {a.zero_point, b.zero_point}, rounding};
}

/* The result may be one of the operands. */
#define ig_add_codes IG_ISA(ig_add_codes)
void ig_add_codes(const ig_code_sum *sum, ig_code_block a, ig_code_block b, ig_code_block result,
                  int64_t rows, int64_t columns);

#define ig_look_up_run IG_ISA(ig_look_up_run)
void ig_look_up_run(uint8_t *results, const uint8_t *codes, int64_t count, const uint8_t *table);

/* As ig_quantize does, to the bit. */
#define ig_quantize_run IG_ISA(ig_quantize_run)
void ig_quantize_run(uint8_t *codes, const float *values, int64_t count, ig_coding coding);

#endif
