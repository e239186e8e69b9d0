/* Tiles in shared memory, and the copies that fill them.
 *
 * A tile's rows are made of 16-byte chunks, which are permuted in each row so that the same chunk
 * of eight consecutive rows lies in different banks. */

constexpr int CHUNK_BYTES = 16;

/* Hides where a value came from. The compiler would rather compute it again in every round of a
 * loop than spend a register on it. */
template <typename T> IG_INLINE T held(T value) {
    if constexpr (sizeof(T) == sizeof(uint64_t)) {
        asm volatile("" : "+l"(value));
    } else {
        asm volatile("" : "+r"(value));
    }
    return value;
}

/* Divides n, and returns the remainder. */
IG_INLINE int split_off(int &n, ig_divisor d) {
    int quotient = divide(n, d), remainder = n - quotient * d.value;
    n = quotient;
    return remainder;
}

/* In bytes. Rows are 64 bytes, or a multiple of 128. */
template <int ROW_BYTES> IG_INLINE uint32_t chunk_offset(uint32_t row, uint32_t chunk) {
    uint32_t twist = ROW_BYTES == 64 ? row / 2 % 4 : row % 8;
    return row * ROW_BYTES + (chunk ^ twist) * CHUNK_BYTES;
}

/* The chunk that lies so many rows and chunks past an offset, in one instruction at most.
 * Adding either, modulo 8, must carry no bit; and unless ROW_BYTES is a power of two, `rows` is a
 * multiple of 8. */
template <int ROW_BYTES>
IG_INLINE const char *further_chunk(const char *tile, uint32_t offset, uint32_t rows,
                                    uint32_t chunks) {
    const char *near = tile + (offset ^ chunk_offset<ROW_BYTES>(rows % 8, chunks % 8));
    return near + (rows / 8 * 8 * ROW_BYTES + chunks / 8 * 8 * CHUNK_BYTES);
}

template <int WIDTH, typename T> IG_INLINE pack<T, WIDTH> load_or_zeros(const T *from, bool load) {
    decltype(as_words<T, WIDTH>()) words = {};
    if (load) words = *reinterpret_cast<const decltype(words) *>(from);
    pack<T, WIDTH> elements;
    memcpy(&elements, &words, sizeof elements);
    return elements;
}

template <typename To, typename T, int N> IG_INLINE pack<To, N> convert_pack(pack<T, N> from) {
    pack<To, N> to;
#pragma unroll
    for (int i = 0; i < N; i++) to.at[i] = from.at[i];
    return to;
}

IG_INLINE uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* From sm_80: starts to copy a chunk, or to fill it with zeros and ignore `from`. */
IG_INLINE void start_chunk_copy(void *to, const void *from, bool copy) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(copy ? CHUNK_BYTES : 0)
                 : "memory");
#endif
}

/* Makes a group of the copies that this thread has started since the last one. */
IG_INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all but this thread's latest PENDING groups. */
template <int PENDING> IG_INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

/* Reads an operand whose missing elements are zeros. */
struct zero_padding {
    template <int WIDTH, typename T> IG_INLINE pack<T, WIDTH> load(const T *from, bool has) const {
        return load_or_zeros<WIDTH>(from, has);
    }

    IG_INLINE void start_copy(void *to, const void *from, bool has) const {
        start_chunk_copy(to, from, has);
    }
};
