/* What the attention kernels share. A block takes some queries of one head through all the keys,
 * and rescales their sums whenever it meets a larger score, so that no scores go to memory.
 *
 * Needs: element, mask_element, HAS_MASK, MASK_BY_QUERY, MASK_REPLACES, REPLACING_MASK,
 * ZERO_NAN_ROWS, COPIES_ASYNC, HEAD_SIZE and VALUE_SIZE (constants, or the arguments), and the
 * block's QUERIES, KEYS and VALUE_COLUMNS. */

constexpr int THREADS = IG_ATTENTION_THREADS;

IG_INLINE float infinity() {
    return __int_as_float(0x7f800000);
}

/* Part of one head of a tensor. */
struct head_view {
    element *data;
    int64_t stride;
    int rows, columns;
    bool aligned;

    IG_INLINE head_view from(int row, int column) const {
        return {data + row * stride + column, stride, rows - row, columns - column, aligned};
    }
};

struct block_work {
    head_view q, k, v, y;
    const mask_element *mask;

    IG_INLINE block_work(const ig_attention_arguments &a) {
        int batch = blockIdx.x;
        int column = split_off(batch, a.value_tiles) * VALUE_COLUMNS;
        int query = split_off(batch, a.query_tiles) * QUERIES, head = split_off(batch, a.heads);
        q = view(a.q, batch, a.queries, head, HEAD_SIZE).from(query, 0);
        k = view(a.k, batch, a.keys, head, HEAD_SIZE);
        v = view(a.v, batch, a.keys, head, VALUE_SIZE).from(0, column);
        y = view(a.y, batch, a.queries, head, VALUE_SIZE).from(query, column);
        mask = (const mask_element *)a.mask + batch * a.mask_batch_step + head * a.mask_head_step +
               query * a.mask_query_step;
    }

    static IG_INLINE head_view view(ig_head_rows t, int64_t batch, int rows, int head, int size) {
        element *data = (element *)t.data + batch * rows * t.stride + head * size;
        return {data, t.stride, rows, size, t.aligned != 0};
    }

    /* One query's mask at the keys key + distance(j), of which none is past the step's `end`. Keys
     * that do not exist are hidden. */
    template <int COUNT, class Distance>
    IG_INLINE void read_mask(const ig_attention_arguments &a, int query, int key, int end,
                             Distance distance, mask_element (&to)[COUNT]) const {
        const mask_element *row = mask, zero = 0.0f, hidden = -infinity();
        if (MASK_BY_QUERY) row += min(query, q.rows - 1) * a.mask_query_step;
        if (end <= a.keys && (!HAS_MASK || a.mask_key_step)) {
#pragma unroll
            for (int j = 0; j < COUNT; j++) to[j] = HAS_MASK ? (row + key)[distance(j)] : zero;
            return;
        }
#pragma unroll
        for (int j = 0; j < COUNT; j++) {
            int at = key + distance(j);
            to[j] = at >= a.keys ? hidden : HAS_MASK ? row[at * a.mask_key_step] : zero;
        }
    }
};

/* The first CHUNKS chunks of ROWS rows in shared memory. */
template <typename Staged, int ROWS, int CHUNKS> struct head_tile {
    static constexpr int WIDTH = CHUNK_BYTES / sizeof(Staged);
    static constexpr int ROW_BYTES = CHUNKS <= 4 ? 64 : (CHUNKS + 7) / 8 * 128;
    static constexpr int BYTES = ROWS * ROW_BYTES;
    char *data;

    IG_INLINE Staged *chunk(uint32_t row, uint32_t index) const {
        return (Staged *)(data + chunk_offset<ROW_BYTES>(row, index));
    }

    IG_INLINE const Staged *further(uint32_t offset, uint32_t rows, uint32_t chunks) const {
        return (const Staged *)further_chunk<ROW_BYTES>(data, offset, rows, chunks);
    }

    IG_INLINE void fill_by_vectors(head_view from) const {
        constexpr int COUNT = (ROWS * CHUNKS + THREADS - 1) / THREADS;
        pack<element, WIDTH> fetched[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            uint32_t at = threadIdx.x % THREADS + i * THREADS;
            int row = at / CHUNKS, index = at % CHUNKS;
            bool has = row < min(ROWS, from.rows) && index * WIDTH < from.columns;
            const element *source = from.data + row * from.stride + index * WIDTH;
            if (!COPIES_ASYNC)
                fetched[i] = load_or_zeros<WIDTH>(source, has);
            else if (row < ROWS)
                start_chunk_copy(chunk(row, index), source, has);
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            uint32_t at = threadIdx.x % THREADS + i * THREADS;
            if (!COPIES_ASYNC && at < ROWS * CHUNKS)
                store_pack(chunk(at / CHUNKS, at % CHUNKS), convert_pack<Staged>(fetched[i]));
        }
    }

    IG_INLINE void fill_by_elements(head_view from) const {
#pragma unroll 2
        for (uint32_t at = threadIdx.x; at < ROWS * CHUNKS * WIDTH; at += THREADS) {
            int row = at / (CHUNKS * WIDTH), column = at % (CHUNKS * WIDTH);
            bool has = row < from.rows && column < from.columns;
            chunk(row, column / WIDTH)[column % WIDTH] =
                load_or_zeros<1>(from.data + row * from.stride + column, has).at[0];
        }
    }

    /* With zeros past the view's edges. It is complete after await_copies and a barrier. */
    IG_INLINE void fill(head_view from) const {
        if (from.rows > 0 && from.aligned) fill_by_vectors(from);
        if (from.rows > 0 && !from.aligned) fill_by_elements(from);
        commit_copies();
    }
};

IG_INLINE float score_of(float product, float scale, float mask) {
    return MASK_REPLACES && mask <= REPLACING_MASK ? mask : product * scale + mask;
}

/* exp(score - largest). The difference comes first, since a mask may hold the lowest float. */
IG_INLINE float weight_of(float score, float largest) {
    float weight, exponent = (score - (largest == -infinity() ? 0 : largest)) * 1.44269504f;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(exponent));
    return weight;
}

/* The softmax of one query so far. */
struct running_softmax {
    float largest = -infinity();
    float total = 0; /* of this lane's weights; NaN marks a row that has no softmax */

    /* Turns scores into weights, with LANES lanes sharing the row. Returns the factor by which
     * earlier sums shrink. */
    template <int LANES, int COUNT> IG_INLINE float weigh(float (&scores)[COUNT]) {
        float earlier = largest;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            if (ZERO_NAN_ROWS && !(scores[i] < infinity())) {
                total = infinity() - infinity();
                scores[i] = -infinity();
            }
            largest = fmaxf(largest, scores[i]);
        }
        largest = warp_reduce<LANES>(largest, [](float a, float b) { return fmaxf(a, b); });
        float shrink = weight_of(earlier, largest);
        total *= shrink;
#pragma unroll
        for (int i = 0; i < COUNT; i++) total += scores[i] = weight_of(scores[i], largest);
        return shrink;
    }
};

/* What a row's sums are multiplied by at the end. */
IG_INLINE float normalizer(const ig_attention_arguments &a, float total) {
    return (ZERO_NAN_ROWS ? total > 0 : a.keys > 0) ? 1 / total : 0;
}

template <int WIDTH>
IG_INLINE void store_results(head_view y, int row, int column, const float (&results)[WIDTH]) {
    if (row >= y.rows || column >= y.columns) return;
    element *to = y.data + row * y.stride + column;
    if (y.aligned) return store_floats<WIDTH>(to, results);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        if (column + i < y.columns) to[i] = results[i];
}
