/* A product with weights of a few bits, which are unpacked in registers. A warp sums WARP_COLUMNS
 * columns for WARP_ROWS rows, and each lane takes a word of weights at a time.
 *
 * Needs: element, zero_point, ZERO_POINTS, HAS_BIAS, DEPTH, COLUMNS, BITS, BLOCK_SIZE, WARP_ROWS
 * and WARP_COLUMNS. */

constexpr int PER_WORD = 32 / BITS, MASK = (1 << BITS) - 1;
constexpr int BLOCKS = (DEPTH + BLOCK_SIZE - 1) / BLOCK_SIZE, BLOCK_WORDS = BLOCK_SIZE / PER_WORD;
constexpr int WORDS = (DEPTH + PER_WORD - 1) / PER_WORD;
constexpr int COLUMN_TILES = (COLUMNS + WARP_COLUMNS - 1) / WARP_COLUMNS;

IG_INLINE float zero_of(const ig_nbits_arguments &a, int64_t column, uint32_t block) {
    const zero_point *given = (const zero_point *)a.zero_points;
    if (ZERO_POINTS == IG_NO_ZERO_POINTS) return 1 << (BITS - 1);
    if (ZERO_POINTS == IG_REAL_ZERO_POINTS) return given[column * BLOCKS + block];
    const uint8_t *bytes = (const uint8_t *)given + column * ((BLOCKS * BITS + 7) / 8);
    return bytes[block * BITS / 8] >> block * BITS % 8 & MASK;
}

IG_INLINE void load_weights(float (&to)[PER_WORD], const ig_nbits_arguments &a, int64_t column,
                            uint32_t word) {
    uint32_t codes = a.b[column * (BLOCKS * BLOCK_WORDS) + word], block = word / BLOCK_WORDS;
    float scale = ((const element *)a.scales)[column * BLOCKS + block];
    float zero = zero_of(a, column, block);
    /* A code in the low bits of 2^23 adds itself to it, which is quicker than a conversion. */
#pragma unroll
    for (int i = 0; i < PER_WORD; i++)
        to[i] =
            (__uint_as_float(0x4b000000 | (codes >> i * BITS & MASK)) - 8388608.0f - zero) * scale;
}

template <bool ALIGNED>
IG_INLINE void load_inputs(float (&to)[PER_WORD], const element *row, uint32_t word) {
    if (ALIGNED) return load_floats<PER_WORD>(to, row + word * PER_WORD);
#pragma unroll
    for (int i = 0; i < PER_WORD; i++)
        to[i] = word * PER_WORD + i < DEPTH ? float(row[word * PER_WORD + i]) : 0.0f;
}

/* A row or column past the last repeats the last. */
template <bool ALIGNED>
IG_INLINE void add_products(const ig_nbits_arguments &a, int64_t row, int column,
                            float (&sums)[WARP_ROWS][WARP_COLUMNS]) {
    constexpr int UNROLL = ALIGNED && WARP_ROWS == 1 ? 4 : 1;
#pragma unroll UNROLL
    for (uint32_t word = threadIdx.x % WARP_SIZE; word < WORDS; word += WARP_SIZE) {
        float w[WARP_COLUMNS][PER_WORD], x[PER_WORD];
#pragma unroll
        for (int j = 0; j < WARP_COLUMNS; j++)
            load_weights(w[j], a, min(column + j, COLUMNS - 1), word);
#pragma unroll
        for (int i = 0; i < WARP_ROWS; i++) {
            load_inputs<ALIGNED>(x, (const element *)a.a + min(row + i, a.rows - 1) * a.a_stride,
                                 word);
#pragma unroll
            for (int j = 0; j < WARP_COLUMNS; j++)
#pragma unroll
                for (int k = 0; k < PER_WORD; k++) sums[i][j] += x[k] * w[j][k];
        }
    }
}

IG_KERNEL(0, IG_NBITS_THREADS)(const ig_nbits_arguments a) {
    uint64_t tile = global_thread() / WARP_SIZE;
    int64_t row = tile / COLUMN_TILES * WARP_ROWS;
    int column = tile % COLUMN_TILES * WARP_COLUMNS;
    if (row >= a.rows) return;
    float sums[WARP_ROWS][WARP_COLUMNS] = {};
    if (DEPTH % PER_WORD == 0 && a.a_aligned)
        add_products<true>(a, row, column, sums);
    else
        add_products<false>(a, row, column, sums);
    /* Each lane stores one of the sums. */
    int lane = threadIdx.x % WARP_SIZE;
    float mine = 0;
#pragma unroll
    for (int i = 0; i < WARP_ROWS * WARP_COLUMNS; i++) {
        float total = warp_sum(sums[i / WARP_COLUMNS][i % WARP_COLUMNS]);
        if (i == lane) mine = total;
    }
    row += lane / WARP_COLUMNS;
    column += lane % WARP_COLUMNS;
    if (lane >= WARP_ROWS * WARP_COLUMNS || row >= a.rows || column >= COLUMNS) return;
    if (HAS_BIAS) mine += ((const element *)a.bias)[column];
    ((element *)a.y)[row * a.y_stride + column] = mine;
}
