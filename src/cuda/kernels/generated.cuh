/* What generated code finds its elements with. */
struct arguments {
    ig_fault fault;
    generated_port port[PORTS];
    generated_number number[NUMBERS];
};

#define EACH_LANE _Pragma("unroll") for (int l = 0; l < N; l++)

template <int64_t VALUE> struct fixed { static constexpr int64_t value = VALUE; };

/* These are for n >= 0. */
template <typename Index, int64_t D> IG_INLINE Index quotient(Index n, fixed<D>) {
    if constexpr (sizeof(Index) == 4 && D <= INT32_MAX) return uint32_t(n) / uint32_t(D);
    return uint64_t(n) / uint64_t(D);
}

template <typename Index> IG_INLINE Index quotient(Index n, generated_number d) {
    if (sizeof(Index) == 8 && n > INT32_MAX) return uint64_t(n) / uint64_t(d.value);
    return divide(n, {0, d.multiplier, d.shift});
}

template <typename Index, typename Divisor> IG_INLINE Index modulo(Index n, Divisor d) {
    return n - quotient<Index>(n, d) * Index(d.value);
}

template <typename T> IG_INLINE T *address(generated_port port, int64_t flat, int64_t row) {
    return static_cast<T *>(port.data) + (flat + row * port.gap);
}

/* From the low bytes. */
template <typename T, typename From> IG_INLINE T bit_cast(From bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

IG_INLINE int64_t checked_index(ig_fault fault, int64_t index, int64_t size) {
    if (index >= -size && index < size) return from_start(index, size);
    report_fault(fault, IG_FAULT_INDEX, index);
    return -1;
}

IG_INLINE int64_t reversed_step(ig_fault fault, int64_t step, int64_t length, int64_t steps) {
    if (length >= 0 && length <= steps) return step < length ? length - 1 - step : step;
    report_fault(fault, IG_FAULT_VALUE, length);
    return step;
}

/* Where Pad's modes read position i of an axis of this size, which i may be outside. */
template <typename Index> IG_INLINE Index pad_edge(Index i, Index size) {
    return i < 0 ? 0 : i < size ? i : size - 1;
}

template <typename Index> IG_INLINE Index pad_wrap(Index i, Index size) {
    if (i >= 0 && i < size) return i;
    return from_start(i % size, size);
}

template <typename Index> IG_INLINE Index pad_reflect(Index i, Index size) {
    if (size == 1) return 0;
    i = pad_wrap<Index>(i < 0 ? -i : i, 2 * size - 2);
    return i < size ? i : 2 * size - 2 - i;
}
