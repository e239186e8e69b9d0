/* The kernels that come ahead of an 8-bit product: those that quantize a dynamic input into the
 * memory of A, and the one that sums A for weights that have zero points. A warp takes a row.
 *
 * Needs: DYNAMIC and SUMS_PATCHES. */

#if DYNAMIC
/* It always holds 0, and leaves out NaN. */
struct range {
    float low = 0, high = 0;

    IG_INLINE void include(float x) {
        low = fminf(low, x);
        high = fmaxf(high, x);
    }

    /* Each lane of the warp gets the range of all. */
    IG_INLINE void include_all(const float *x, int count) {
#pragma unroll 4
        for (int i = threadIdx.x % WARP_SIZE; i < count; i += WARP_SIZE) include(x[i]);
        low = -warp_max(-low);
        high = warp_max(high);
    }
};

IG_INLINE int encode(float x, ig_product_coding coding) {
    return fminf(fmaxf(rintf(x / coding.scale) + coding.zero_point, 0), 255);
}

/* As ig_coding_of_range. */
IG_INLINE ig_product_coding coding_of(range r) {
    float scale = r.high == r.low ? 1 : (r.high - r.low) / 255;
    return {scale, encode(-r.low, {scale, 0})};
}

#if DYNAMIC == 1
IG_KERNEL(2, IG_PREPARING_THREADS)(const ig_product_arguments a) {
    const ig_product_codes &c = a.codes;
    range found;
    for (int64_t row = global_thread() / WARP_SIZE; row < c.float_rows;
         row += global_threads() / WARP_SIZE)
        found.include_all(c.floats + row * c.float_stride, c.float_columns);
    float ends[2] = {-block_max(-found.low), block_max(found.high)};
    if (threadIdx.x == 0) store_floats<2>(c.ranges + 2 * blockIdx.x, ends);
}
#endif

IG_KERNEL(3, IG_PREPARING_THREADS)(const ig_product_arguments a) {
    const ig_product_codes &c = a.codes;
    range whole;
    if (DYNAMIC == ONE_CODING) whole.include_all(c.ranges, 2 * c.range_count);
    if (DYNAMIC == ONE_CODING && global_thread() == 0) c.codings[0] = coding_of(whole);
    for (int64_t row = global_thread() / WARP_SIZE; row < c.float_rows;
         row += global_threads() / WARP_SIZE) {
        const float *from = c.floats + row * c.float_stride;
        range own = whole;
        if (DYNAMIC == ROW_CODINGS) own.include_all(from, c.float_columns);
        ig_product_coding coding = coding_of(own);
        if (DYNAMIC == ROW_CODINGS && threadIdx.x % WARP_SIZE == 0) c.codings[row] = coding;
        element *to = (element *)a.a.data + row * a.a.stride;
#pragma unroll 2
        for (int i = threadIdx.x % WARP_SIZE; i < c.float_columns; i += WARP_SIZE)
            to[i] = encode(from[i], coding);
    }
}
#endif

#if SUMS_PATCHES
/* The blocks along y share out the groups. */
IG_KERNEL(4, IG_PREPARING_THREADS)(const ig_product_arguments a) {
    int row = global_thread() / WARP_SIZE;
    if (row >= a.sizes.rows) return;
    int zero_point = coding_of_row(a.codes, row).zero_point;
    for (int group = blockIdx.y; group < a.sizes.groups.value; group += gridDim.y) {
        const product p(a, group);
        const a_operand x(a, p);
        a_operand::line line = x.find_line(row);
        int total = 0;
        for (int k = threadIdx.x % WARP_SIZE; k < p.s.depth; k += WARP_SIZE)
            total +=
                read_operand<1>(x, line, find_depth<a_operand::BY_TAPS>(p, k)).at[0] - zero_point;
        total = warp_sum(total);
        if (threadIdx.x % WARP_SIZE == 0)
            a.codes.patch_sums[(int64_t)group * p.s.rows + row] = total;
    }
}
#endif
