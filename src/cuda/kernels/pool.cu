/* Channels-last MaxPool and AveragePool. A thread makes a vector of channels of one pixel. */

constexpr int taps_along(int axis) {
    return axis == 0 ? TAPS_0 : axis == 1 ? TAPS_1 : TAPS_2;
}

/* Folds the window's part along AXIS and the axes inside it into `totals`. `outer` numbers the
 * input's position along the axes outside. */
template <int AXIS, int WIDTH>
IG_INLINE void fold_window(const ig_pool_arguments &a, const element *x, const int64_t *starts,
                           int64_t outer, float *totals) {
    if constexpr (AXIS < 0) {
        float values[WIDTH];
        load_floats<WIDTH>(values, x + outer * a.x_stride);
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            totals[i] = AVERAGES ? totals[i] + values[i] : nan_max(totals[i], values[i]);
    } else {
        constexpr int TAPS = taps_along(AXIS), UNROLLED = TAPS <= 3 ? TAPS : AXIS == 0 ? 4 : 1;
#pragma unroll UNROLLED
        for (int tap = 0; tap < TAPS; tap++) {
            int64_t at = starts[AXIS] + tap * a.axes[AXIS].dilation;
            if (uint64_t(at) < uint64_t(a.axes[AXIS].input))
                fold_window<AXIS - 1, WIDTH>(a, x, starts, outer * a.axes[AXIS].input + at, totals);
        }
    }
}

/* How many of the taps along an axis an average divides by. */
IG_INLINE int counted_taps(const ig_pool_axis &axis, int taps, int64_t start, bool counts_padding) {
    int64_t first = counts_padding ? start : 0;
    int64_t end = axis.input + (counts_padding ? axis.pad_end : 0);
    int count = 0;
    for (int tap = 0; tap < taps; tap++, start += axis.dilation)
        count += start >= first && start < end;
    return count;
}

template <int WIDTH> IG_INLINE void pool(const ig_pool_arguments &a) {
    uint64_t item = global_thread(), per_pixel = a.channels / WIDTH, pixel = item / per_pixel;
    if (pixel >= a.pixels) return;
    int64_t channel = (item - pixel * per_pixel) * WIDTH, starts[AXES];
    uint64_t image = pixel;
    int count = 1;
#pragma unroll
    for (int i = 0; i < AXES; i++) {
        const ig_pool_axis &axis = a.axes[i];
        uint64_t outer = image / axis.output;
        starts[i] = int64_t(image - outer * axis.output) * axis.stride - axis.pad_begin;
        image = outer;
        if (AVERAGES) count *= counted_taps(axis, taps_along(i), starts[i], a.counts_padding);
    }
    float totals[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) totals[i] = AVERAGES || sizeof(element) == 1 ? 0 : -INFINITY;
    fold_window<AXES - 1, WIDTH>(a, static_cast<const element *>(a.x) + channel, starts, image,
                                 totals);
#pragma unroll
    for (int i = 0; i < WIDTH; i++) totals[i] *= 1.0f / count;
    store_floats<WIDTH>(static_cast<element *>(a.y) + pixel * a.y_stride + channel, totals);
}

IG_KERNEL(0, 256)(const ig_pool_arguments a) {
    pool<IG_POOL_VECTOR_BYTES / sizeof(element)>(a);
}

IG_KERNEL(1, 256)(const ig_pool_arguments a) {
    pool<1>(a);
}
