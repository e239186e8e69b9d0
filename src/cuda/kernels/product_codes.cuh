/* The arithmetic of an 8-bit product. A holds unsigned codes and B signed ones, and their sums are
 * exact. Zero points are made up for afterwards, so the padding holds A's.
 *
 * Needs: AXES and DYNAMIC, an ig_dynamic. */

constexpr bool CODED = true;
typedef uint8_t element;
typedef int32_t sum;
typedef int16_t filter_weight; /* less its zero point */

enum { STATIC_CODING, ONE_CODING, ROW_CODINGS };

IG_INLINE ig_product_coding coding_of_row(const ig_product_codes &c, int row) {
    return DYNAMIC == STATIC_CODING ? c.x : c.codings[DYNAMIC == ROW_CODINGS ? row : 0];
}

/* A plain matrix has none but past its depth, where the weights are zeros. */
struct padding {
    uint32_t blank;

    IG_INLINE padding(const ig_product_arguments &a)
        : blank(AXES ? coding_of_row(a.codes, 0).zero_point * 0x01010101U : 0) {
    }

    /* T is a byte or a word. */
    template <int WIDTH, typename T> IG_INLINE pack<T, WIDTH> load(const T *from, bool has) const {
        decltype(as_words<T, WIDTH>()) words;
#pragma unroll
        for (auto &part : words.at) part = blank;
        if (has) words = *reinterpret_cast<const decltype(words) *>(from);
        pack<T, WIDTH> elements;
        memcpy(&elements, &words, sizeof elements);
        return elements;
    }

    IG_INLINE void start_copy(void *to, const element *from, bool has) const {
        if (has || !AXES)
            start_chunk_copy(to, from, has);
        else
            *(uint4 *)to = {blank, blank, blank, blank};
    }
};

typedef uint32_t word;
/* What waits in a register on its way to shared memory. Bytes would each take one. */
typedef word carried;

IG_INLINE void add_dot_product(sum &total, word x, word w) {
#if __CUDA_ARCH__ >= 610
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(x), "r"(w));
#else
#pragma unroll
    for (int shift = 0; shift < 32; shift += 8) total += uint8_t(x >> shift) * int8_t(w >> shift);
#endif
}

template <int WIDTH>
IG_INLINE void add_dot_product(sum &total, pack<element, WIDTH> x, pack<element, WIDTH> w) {
    if constexpr (WIDTH == 1) {
        total += x.at[0] * int8_t(w.at[0]);
    } else {
        word words[2][WIDTH / sizeof(word)];
        memcpy(words[0], &x, WIDTH);
        memcpy(words[1], &w, WIDTH);
#pragma unroll
        for (int j = 0; j < WIDTH / sizeof(word); j++)
            add_dot_product(total, words[0][j], words[1][j]);
    }
}
