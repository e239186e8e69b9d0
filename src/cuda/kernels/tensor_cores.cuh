/* The tensor cores' instructions, from sm_75. Each is run by a whole warp.
 *
 * A product takes 16 rows of A and 8 columns of B, both 32 bytes deep. Lane L holds the sums of
 * rows L / 4 and L / 4 + 8, each at columns L % 4 * 2 and the next. */

/* Loads four matrices of eight chunks. Lane 8 * m + i points at chunk i of matrix m. */
IG_INLINE void load_fragments(uint32_t (&to)[4], const void *chunk) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(chunk))
                 : "memory");
}

IG_INLINE void load_transposed_fragments(uint32_t (&to)[4], const void *chunk) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(chunk))
                 : "memory");
}

/* The chunk that this lane points at to load 16 rows of A, from an even chunk of a tile's row. */
template <int ROW_BYTES> IG_INLINE uint32_t a_fragment_offset(uint32_t row, uint32_t chunk) {
    uint32_t lane = threadIdx.x % WARP_SIZE;
    return chunk_offset<ROW_BYTES>(row + lane % 16, chunk + lane / 16);
}

/* The same for 16 columns of B, which gives the fragments of two products. */
template <int ROW_BYTES> IG_INLINE uint32_t b_fragment_offset(uint32_t row, uint32_t chunk) {
    uint32_t lane = threadIdx.x % WARP_SIZE;
    return chunk_offset<ROW_BYTES>(row + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
}

/* Adds a product of fragments of T. */
template <typename T, typename Sum>
IG_INLINE void multiply(Sum (&sums)[4], const uint32_t (&a)[4], const uint32_t *b);

template <>
IG_INLINE void multiply<half>(float (&sums)[4], const uint32_t (&a)[4], const uint32_t *b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
    for (int i = 0; i < 2; i++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
#endif
}

/* A's bytes are unsigned, and B's signed. The sums wrap around. */
template <>
IG_INLINE void multiply<uint8_t>(int32_t (&sums)[4], const uint32_t (&a)[4], const uint32_t *b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
    /* Each register of A is 8 rows by 16 bytes: the upper rows, the lower, and then both again. */
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
            : "r"(a[i]), "r"(b[i / 2]));
#endif
}

/* This and the next need sm_80. */
template <>
IG_INLINE void multiply<bfloat16>(float (&sums)[4], const uint32_t (&a)[4], const uint32_t *b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

template <>
IG_INLINE void multiply<float>(float (&sums)[4], const uint32_t (&a)[4], const uint32_t *b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/* Left alone, the product would truncate its operands, and so bias every sum. */
IG_INLINE void round_to_tf32(uint32_t (&fragments)[4]) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(fragments[i]) : "f"(__uint_as_float(fragments[i])));
}

/* Two adjoining elements of a fragment of T. */
template <typename T> IG_INLINE uint32_t pair_of(float low, float high);

template <> IG_INLINE uint32_t pair_of<bfloat16>(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

template <> IG_INLINE uint32_t pair_of<half>(float low, float high) {
#if __CUDA_ARCH__ >= 800
    uint32_t pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return half(low).bits | (uint32_t)half(high).bits << 16;
#endif
}
