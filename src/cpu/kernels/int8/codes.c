/* Adds codes, looks them up, and makes them from floats. */
#include "cpu/kernels/int8/codes.h"

IG_INLINE void add_vector(const ig_code_sum *s, float offset, const uint8_t *a, const uint8_t *b,
                          uint8_t *result, int64_t count) {
    ig_vec steps[IG_QUAD];
    IG_EACH (j, IG_QUAD) {
        steps[j] = ig_fma(ig_load_codes(a, j, count), ig_splat(s->factors[0]), ig_splat(offset));
        steps[j] = ig_fma(ig_load_codes(b, j, count), ig_splat(s->factors[1]), steps[j]);
    }
    ig_store_bytes_upto(result, ig_round_to_codes(steps, s->rounding), count);
}

void ig_add_codes(const ig_code_sum *sum, ig_code_block a, ig_code_block b, ig_code_block result,
                  int64_t rows, int64_t columns) {
    const ig_code_sum s = *sum;
    float offset =
        -((float)s.zero_points[0] * s.factors[0] + (float)s.zero_points[1] * s.factors[1]);
    if (a.stride == columns && b.stride == columns && result.stride == columns) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t r = 0; r < rows; r++) {
        const uint8_t *x = a.data + r * a.stride, *y = b.data + r * b.stride;
        uint8_t *to = result.data + r * result.stride;
        int64_t at = 0;
        for (; at + IG_BYTE_LANES <= columns; at += IG_BYTE_LANES)
            add_vector(&s, offset, x + at, y + at, to + at, IG_BYTE_LANES);
        if (at < columns) add_vector(&s, offset, x + at, y + at, to + at, columns - at);
    }
}

void ig_look_up_run(uint8_t *results, const uint8_t *codes, int64_t count, const uint8_t *table) {
    for (int64_t at = 0; at < count; at += IG_BYTE_LANES) {
        ig_bvec found = ig_look_up(ig_opaque(table), ig_load_bytes_upto(codes + at, count - at));
        ig_store_bytes_upto(results + at, found, count - at);
    }
}

IG_INLINE ig_bvec quantize_vector(const float *values, const int64_t count, ig_coding coding) {
    ig_vec steps[IG_QUAD];
    IG_EACH (j, IG_QUAD) {
        int64_t at = j * IG_LANES;
        ig_vec quotient =
            at < count ? ig_load_upto(values + at, count - at) / coding.scale : ig_zero();
        steps[j] = ig_vmin(ig_vmax(quotient, ig_splat(-IG_CODES)), ig_splat(IG_CODES));
    }
    return ig_round_to_codes(steps, (ig_rounding){coding.zero_point, 0, UINT8_MAX, NULL});
}

void ig_quantize_run(uint8_t *codes, const float *values, int64_t count, ig_coding coding) {
    int64_t at = 0;
    for (; at + IG_BYTE_LANES <= count; at += IG_BYTE_LANES)
        ig_store_bytes(codes + at, quantize_vector(values + at, IG_BYTE_LANES, coding));
    if (at == count) return;
    ig_store_bytes_upto(codes + at, quantize_vector(values + at, count - at, coding), count - at);
}
