/* Turns an 8-bit product's sums into values, finishes them with the bias and the epilogue, and
 * stores them.
 *
 * Needs: epilogue, result, HAS_BIAS, EXTRAS, CODED_EXTRAS (a bit for each) and SUMS_PATCHES. */

template <typename T, int WIDTH>
IG_INLINE void load_row(float (&to)[WIDTH], ig_product_rows rows, int row, int column) {
    load_floats<WIDTH>(to, (const T *)rows.data + column + (int64_t)row * rows.stride);
}

/* What one row's sums need, besides their columns' own. */
template <int WIDTH> struct row_operands {
    ig_product_coding x;
    uint32_t patch_sum;
    float extras[EXTRAS + 1][WIDTH];

    IG_INLINE void load(const ig_product_arguments &a, int row, int column) {
        x = coding_of_row(a.codes, row);
        int64_t group = SUMS_PATCHES ? column / a.sizes.columns : 0;
        patch_sum = SUMS_PATCHES ? a.codes.patch_sums[group * a.sizes.rows + row] : 0;
#pragma unroll
        for (int k = 0; k < EXTRAS; k++) {
            if (CODED_EXTRAS >> k & 1)
                load_row<uint8_t>(extras[k], a.extra[k], row, column);
            else
                load_row<float>(extras[k], a.extra[k], row, column);
        }
    }
};

/* As in product_output.cuh. The terms of a sum may wrap around, since the whole fits. */
template <int COUNT, int WIDTH>
IG_INLINE void finish(const ig_product_arguments &a, const int (&rows)[COUNT], int column,
                      const sum (&sums)[COUNT][WIDTH]) {
    const ig_product_codes &c = a.codes;
    auto scales = load_pack<WIDTH>(c.w_scales + column);
    auto bias = load_or_zeros<WIDTH>((const float *)a.bias + column, HAS_BIAS);
    auto w_sums = load_pack<WIDTH>((const uint32_t *)c.w_sums + column);
    auto w_zeros = load_or_zeros<WIDTH>((const uint32_t *)c.w_zero_points + column, SUMS_PATCHES);
    row_operands<WIDTH> operands[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) operands[i].load(a, max(rows[i], 0), column);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const row_operands<WIDTH> &r = operands[i];
        float results[WIDTH];
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
            int32_t exact =
                sums[i][j] - r.x.zero_point * w_sums.at[j] - r.patch_sum * w_zeros.at[j];
            float in[EXTRAS + 1] = {fmaf(exact, r.x.scale * scales.at[j], bias.at[j])};
#pragma unroll
            for (int k = 0; k < EXTRAS; k++) in[k + 1] = r.extras[k][j];
            results[j] = epilogue(in, c.roundings);
        }
        if (rows[i] >= 0)
            store_floats<WIDTH>((result *)a.y.data + column + (int64_t)rows[i] * a.y.stride,
                                results);
    }
}
