/* Where Resize reads along one axis, and with what weights. */
struct resize_axis {
    int64_t size;
    int64_t has_line, start, step; /* in fixed point */
    int64_t snaps;                 /* from here on, an ig_resize_map */
    double shift, stretch, length, divisor, before, after;
};

struct resize_source {
    int64_t size, whole;
    float fraction;
    bool outside;

    IG_INLINE int64_t clamped(int64_t offset) const {
        return pad_edge<int64_t>(whole + offset, size);
    }
};

/* ROUNDING is an ig_resize_rounding, or -1 to interpolate. No operation may be fused with the
 * next, which would round otherwise than the host. */
template <int ROUNDING, bool CROPS> IG_INLINE resize_source locate(resize_axis a, int64_t at) {
    constexpr int FRACTION_BITS = 40;
    if (a.has_line) {
        int64_t x = a.start + at * a.step;
        float fraction = (uint32_t(x >> (FRACTION_BITS - 24)) & 0xffffff) * 0x1p-24f;
        return {a.size, x >> FRACTION_BITS, fraction, false};
    }
    double x = __dmul_rn(__dmul_rn(at + a.shift, a.stretch), a.length) / a.divisor;
    if (a.snaps && x < 0x1p22) x = float(x);
    x = a.before + x + a.after;
    if (CROPS && !(x >= 0 && x <= a.size - 1)) return {a.size, 0, 0, true};
    double whole = ROUNDING == 0   ? ceil(x - 0.5)
                   : ROUNDING == 1 ? floor(x + 0.5)
                   : ROUNDING == 3 ? ceil(x)
                                   : floor(x);
    return {a.size, int64_t(whole), float(x - whole), false};
}

template <bool CUBIC, bool EXCLUDES_OUTSIDE> struct resize_filter {
    resize_source source;
    int64_t first; /* the first tap, from source.whole */
    float narrowing, cubic_a, scale = 1;

    IG_INLINE resize_filter(resize_source source, int64_t taps, float narrowing, float cubic_a)
        : source(source), first(1 - taps / 2), narrowing(narrowing), cubic_a(cubic_a) {
        /* Else the weights already sum to 1. */
        if (!EXCLUDES_OUTSIDE && narrowing == 1) return;
        float total = 0;
        for (int64_t tap = 0; tap < taps; tap++) total += weight(tap);
        if (total != 0) scale = 1 / total;
    }

    IG_INLINE int64_t position(int64_t tap) const {
        return source.clamped(first + tap);
    }

    IG_INLINE float weight(int64_t tap) const {
        if (EXCLUDES_OUTSIDE && position(tap) != source.whole + first + tap) return 0;
        float x = fabsf(float(first + tap) - source.fraction) * narrowing;
        if (!CUBIC) return fmaxf(0, 1 - x) * scale;
        if (x < 1) return (((cubic_a + 2) * x - (cubic_a + 3)) * x * x + 1) * scale;
        return x < 2 ? cubic_a * (x - 1) * (x - 2) * (x - 2) * scale : 0;
    }
};
