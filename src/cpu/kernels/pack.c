/* Lays matrices out in the panels that ig_gemm reads. */
#include "cpu/kernels/gemm.h"

/* Source rows taken at a time, so that each page of the source is visited once. */
enum { BAND_ROWS = 16 };

void ig_pack(float *packed, const float *b, int64_t stride, int64_t depth, int64_t columns) {
    for (int64_t band = 0; band < depth; band += BAND_ROWS) {
        int64_t end = ig_min(depth, band + BAND_ROWS);
        for (int64_t column = 0; column < columns; column += IG_LANES) {
            ig_packed_column to = ig_find_column(depth, columns, column);
            int64_t lanes = columns - column;
            if (lanes >= IG_LANES && end - band == BAND_ROWS) {
                IG_EACH (k, BAND_ROWS)
                    ig_store(packed + to.offset + (band + k) * to.stride,
                             ig_load(b + (band + k) * stride + column));
                continue;
            }
            for (int64_t k = band; k < end; k++)
                ig_store(packed + to.offset + k * to.stride,
                         ig_load_upto(b + k * stride + column, lanes));
        }
    }
}

/* Transposes a square of a matrix that has `rows` by `length` floats left; zeros fill the rest. */
IG_INLINE void load_square(ig_vec *square, const float *from, int64_t stride, int64_t rows,
                           int64_t length) {
    if (rows >= IG_LANES && length >= IG_LANES) {
        IG_EACH (i, IG_LANES) square[i] = ig_load(from + i * stride);
    } else {
        IG_EACH (i, IG_LANES)
            square[i] = i < rows ? ig_load_upto(from + i * stride, length) : ig_zero();
    }
    ig_transpose(square);
}

static void pack_rows_as_columns(float *packed, const float *b, int64_t stride, int64_t channels,
                                 int64_t taps, int64_t columns) {
    int64_t depth = channels * taps;
    for (int64_t column = 0; column < columns; column += IG_LANES) {
        ig_packed_column to = ig_find_column(depth, columns, column);
        int64_t channel = 0, tap = 0;
        for (int64_t k = 0; k < depth; k += IG_LANES) {
            ig_vec square[IG_LANES];
            load_square(square, b + column * stride + k, stride, columns - column, depth - k);
            if (taps == 1 && depth - k >= IG_LANES) {
                IG_EACH (i, IG_LANES) ig_store(packed + to.offset + (k + i) * to.stride, square[i]);
                channel += IG_LANES;
                continue;
            }
            IG_EACH (i, IG_LANES) {
                if (i >= depth - k) break;
                ig_store(packed + to.offset + (tap * channels + channel) * to.stride, square[i]);
                if (++tap < taps) continue;
                tap = 0;
                channel++;
            }
        }
    }
}

void ig_pack_transposed(float *packed, const float *b, int64_t stride, int64_t depth,
                        int64_t columns) {
    pack_rows_as_columns(packed, b, stride, depth, 1, columns);
}

void ig_pack_filters(float *packed, const float *filters, int64_t channels, int64_t taps,
                     int64_t columns) {
    pack_rows_as_columns(packed, filters, channels * taps, channels, taps, columns);
}
