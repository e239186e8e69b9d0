/* What comes ahead of every source. All of it works from sm_50 on. */

#define IG_INLINE __device__ __forceinline__
#define IG_PASTE(entry, kernel) ig_##entry##_##kernel
#define IG_KERNEL_NAME(entry, kernel) IG_PASTE(entry, kernel)
/* The kernel's number, the most threads in a block and, optionally, the fewest blocks that should
 * fit a multiprocessor. */
#define IG_KERNEL(kernel, ...)                                                                     \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__) IG_KERNEL_NAME(IG_ENTRY, kernel)

/* ---- Two-byte floats: for storage, with arithmetic done in float ---- */

struct half {
    uint16_t bits;

    half() = default;
    IG_INLINE half(float value) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
    IG_INLINE operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

/* cvt knows this type only from sm_80. */
struct bfloat16 {
    uint16_t bits;

    bfloat16() = default;
    IG_INLINE bfloat16(float value) {
        uint32_t wide = __float_as_uint(value);
        uint32_t to_nearest_even = 0x7fff + (wide >> 16 & 1);
        bits = value != value ? 0x7fff : (wide + to_nearest_even) >> 16;
    }
    IG_INLINE operator float() const {
        return __uint_as_float((uint32_t)bits << 16);
    }
};

/* ---- Faults and indices ---- */

/* Keeps the first report. */
IG_INLINE void report_fault(ig_fault fault, int kind, int64_t value) {
    if (atomicCAS(&fault.record->kind, 0, kind) != 0) return;
    fault.record->value = value;
    fault.record->node = fault.node;
}

/* n / d, for 0 <= n < 2^31. */
IG_INLINE int32_t divide(uint32_t n, ig_divisor d) {
    return (__umulhi(n, d.multiplier) + n) >> d.shift;
}

/* Adds `size` to an index that is negative. Written as a choice, NVRTC 12 can compile that to a
 * bit-field extraction that loses the sign, for a constant size such as 3. */
IG_INLINE int64_t from_start(int64_t index, int64_t size) {
    return min(uint64_t(index), uint64_t(index) + size);
}

/* In a grid of one axis. */
IG_INLINE int64_t global_thread() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

IG_INLINE int64_t global_threads() {
    return (int64_t)gridDim.x * blockDim.x;
}

/* ---- Memory ---- */

/* The launch's shared_bytes. An `extern __shared__` array in a kernel has C linkage, and so would
 * clash with another source's. */
template <typename T> IG_INLINE T *dynamic_shared() {
    extern __shared__ uint4 ig_shared_memory[];
    return reinterpret_cast<T *>(ig_shared_memory);
}

IG_INLINE bool is_aligned(const void *address, int bytes) {
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

/* N elements that move in accesses of up to 16 bytes, and so need the alignment of one. */
template <typename T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) pack {
    T at[N];
};

/* The same bytes as words, without which narrow elements may be moved in several accesses. */
template <typename T, int N> IG_INLINE auto as_words() {
    if constexpr (sizeof(T) * N >= 4) {
        return pack<uint32_t, sizeof(T) * N / 4>();
    } else {
        return pack<T, N>();
    }
}

template <int N, typename T> IG_INLINE pack<T, N> load_pack(const T *from) {
    auto words = *reinterpret_cast<const decltype(as_words<T, N>()) *>(from);
    pack<T, N> elements;
    memcpy(&elements, &words, sizeof elements);
    return elements;
}

template <int N, typename T> IG_INLINE void store_pack(T *to, pack<T, N> elements) {
    decltype(as_words<T, N>()) words;
    memcpy(&words, &elements, sizeof words);
    *reinterpret_cast<decltype(words) *>(to) = words;
}

template <int N, typename T> IG_INLINE void load_floats(float *to, const T *from) {
    pack<T, N> elements = load_pack<N>(from);
#pragma unroll
    for (int i = 0; i < N; i++) to[i] = elements.at[i];
}

template <int N, typename T> IG_INLINE void store_floats(T *to, const float *from) {
    pack<T, N> elements;
#pragma unroll
    for (int i = 0; i < N; i++) elements.at[i] = from[i];
    store_pack(to, elements);
}

/* ---- Arithmetic: unlike fminf and fmaxf, these pass NaN on ---- */

template <typename T> IG_INLINE T nan_min(T a, T b) {
    return b < a || b != b ? b : a;
}

template <typename T> IG_INLINE T nan_max(T a, T b) {
    return b > a || b != b ? b : a;
}

/* `high` wins if the bounds cross. */
IG_INLINE float clip(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

IG_INLINE float sigmoid(float x) {
    return __fdividef(1, 1 + expf(-x));
}

IG_INLINE float softplus(float x) {
    return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
}

IG_INLINE float gelu(float x) {
    return 0.5f * x * (1 + erff(x * 0.70710678f));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 * u). */
IG_INLINE float gelu_tanh(float x) {
    return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x));
}

/* ---- Reductions: every thread of the warp or block takes part, and gets the result ---- */

enum { WARP_SIZE = 32 };

/* Over each aligned group of LANES lanes, a power of two. */
template <int LANES = WARP_SIZE, typename T, typename Combine>
IG_INLINE T warp_reduce(T value, Combine combine) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
    return value;
}

/* For a block of one axis and whole warps. It may be called again at once. */
template <typename T, typename Combine> IG_INLINE T block_reduce(T value, Combine combine) {
    __shared__ T of_warp[WARP_SIZE];
    value = warp_reduce(value, combine);
    if (threadIdx.x % WARP_SIZE == 0) of_warp[threadIdx.x / WARP_SIZE] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < blockDim.x / WARP_SIZE; warp++) value = combine(value, of_warp[warp]);
    __syncthreads();
    return value;
}

template <int LANES = WARP_SIZE, typename T> IG_INLINE T warp_sum(T value) {
    return warp_reduce<LANES>(value, [](T a, T b) { return a + b; });
}

template <int LANES = WARP_SIZE, typename T> IG_INLINE T warp_max(T value) {
    return warp_reduce<LANES>(value, [](T a, T b) { return nan_max(a, b); });
}

template <typename T> IG_INLINE T block_sum(T value) {
    return block_reduce(value, [](T a, T b) { return a + b; });
}

template <typename T> IG_INLINE T block_max(T value) {
    return block_reduce(value, [](T a, T b) { return nan_max(a, b); });
}
