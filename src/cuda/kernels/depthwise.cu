/* A convolution, plain or transposed, whose filters read one channel each. A thread computes up to
 * VECTOR filters for one row, so a warp's accesses run along the channels.
 *
 * Needs: THREADS, VECTOR and TAPS_UNROLLED; with several PIXELS, the last axis's LAST_KERNEL,
 * LAST_STRIDE and LAST_DILATION. */

struct filter_reader {
    const ig_product_arguments &a;
    const product &p;
    position row;
    int filter;

    template <int WIDTH> IG_INLINE pack<element, WIDTH> input(const tap &t) const {
        int64_t pixel = (int)(row.pixel + t.offset.pixel);
        const element *from = (const element *)a.a.data + filter / p.s.columns + pixel * a.a.stride;
        return padding(a).load<WIDTH>(from, t.exists & p.is_inside(row, t.offset));
    }

    template <int WIDTH> IG_INLINE pack<filter_weight, WIDTH> weights(const tap &t) const {
        const filter_weight *from = (const filter_weight *)a.b + filter * a.b_steps.column;
        return load_or_zeros<WIDTH>(from + t.index * a.b_steps.tap, t.exists);
    }
};

template <int WIDTH>
IG_INLINE void add_products(sum (&sums)[WIDTH], pack<element, WIDTH> x,
                            pack<filter_weight, WIDTH> w) {
#pragma unroll
    for (int j = 0; j < WIDTH; j++) sums[j] += x.at[j] * w.at[j];
}

template <int WIDTH, int UNROLL> IG_INLINE void filter_pixel(filter_reader r, int row, int pixel) {
    int rows[1] = {r.p.output_row(row, pixel)};
    sum sums[1][WIDTH] = {};
    r.row.along[AXES - 1] += pixel * r.p.s.axis[AXES - 1].stride;
    r.row.pixel += pixel * r.p.s.axis[AXES - 1].stride;
#pragma unroll UNROLL
    for (int number = 0; number < r.p.s.depth; number++) {
        tap t = r.p.find_tap(number);
        add_products(sums[0], r.input<WIDTH>(t), r.weights<WIDTH>(t));
    }
    finish(r.a, rows, r.filter, sums);
}

#if PIXELS > 1
/* Reads each input once for all the pixels that it counts toward. */
IG_INLINE void filter_pixels(filter_reader r, int row) {
    constexpr int SPAN = (PIXELS - 1) * LAST_STRIDE + (LAST_KERNEL - 1) * LAST_DILATION + 1;
    constexpr int LINES_UNROLLED = LAST_KERNEL <= 3 ? 3 : 1;
    sum sums[PIXELS][VECTOR] = {};
#pragma unroll LINES_UNROLLED
    for (int number = 0; number < r.p.s.depth; number += LAST_KERNEL) {
        pack<element, VECTOR> x[SPAN];
        pack<filter_weight, VECTOR> w[LAST_KERNEL];
        tap t = r.p.find_tap(number);
#pragma unroll
        for (int k = 0; k < LAST_KERNEL; k++, t.index++) w[k] = r.weights<VECTOR>(t);
#pragma unroll
        for (int i = 0; i < SPAN; i++, t.offset.along[AXES - 1]++, t.offset.pixel++)
            x[i] = r.input<VECTOR>(t);
#pragma unroll
        for (int k = 0; k < LAST_KERNEL; k++)
#pragma unroll
            for (int i = 0; i < PIXELS; i++)
                add_products(sums[i], x[i * LAST_STRIDE + k * LAST_DILATION], w[k]);
    }
    int rows[PIXELS];
#pragma unroll
    for (int i = 0; i < PIXELS; i++) rows[i] = r.p.output_row(row, i);
    finish(r.a, rows, r.filter, sums);
}
#else
IG_INLINE void filter_pixels(filter_reader r, int row) {
    filter_pixel<VECTOR, TAPS_UNROLLED>(r, row, 0);
}
#endif

/* The blocks along y are the phases. */
IG_KERNEL(0, THREADS)(const ig_product_arguments a) {
    int row = blockIdx.x * THREADS + threadIdx.x;
    int filter = split_off(row, a.column_tiles) * VECTOR;
    const product p(a, blockIdx.y * a.sizes.groups.value);
    if (row >= p.s.rows) return;
    filter_reader reader = {a, p, p.row_position(row), filter};
    if (VECTOR == 1 || (a.a_aligned && a.y_aligned)) return filter_pixels(reader, row);
#pragma unroll 1
    for (int i = 0; i < PIXELS * VECTOR; i++) {
        reader.filter = filter + i % VECTOR;
        filter_pixel<1, 1>(reader, row, i / VECTOR);
    }
}
