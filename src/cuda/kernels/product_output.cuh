/* Finishes a product's sums with the bias and the epilogue, and stores them.
 *
 * Needs: epilogue, HAS_BIAS and EXTRAS. */

/* WIDTH adjoining columns of COUNT rows, of which those that are -1 are left out. All loads come
 * ahead of all stores, so that they wait for memory together. */
template <int COUNT, int WIDTH>
IG_INLINE void finish(const ig_product_arguments &a, const int (&rows)[COUNT], int column,
                      const float (&sums)[COUNT][WIDTH]) {
    float bias[WIDTH];
    pack<element, WIDTH> extras[COUNT][EXTRAS + 1];
    if (HAS_BIAS) load_floats<WIDTH>(bias, (const element *)a.bias + column);
#pragma unroll
    for (int i = 0; i < COUNT; i++)
#pragma unroll
        for (int k = 0; k < EXTRAS; k++)
            extras[i][k] = load_pack<WIDTH>((const element *)a.extra[k].data + column +
                                            (int64_t)max(rows[i], 0) * a.extra[k].stride);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        float results[WIDTH];
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
            float in[EXTRAS + 1] = {HAS_BIAS ? sums[i][j] + bias[j] : sums[i][j]};
#pragma unroll
            for (int k = 0; k < EXTRAS; k++) in[k + 1] = extras[i][k].at[j];
            results[j] = epilogue(in);
        }
        if (rows[i] >= 0)
            store_floats<WIDTH>((element *)a.y.data + column + (int64_t)rows[i] * a.y.stride,
                                results);
    }
}
