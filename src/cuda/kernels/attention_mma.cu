/* Attention in two-byte floats on the tensor cores. Each warp has 16 queries. Where a block has
 * fewer queries than that makes, its warps divide the keys into SLICES, and merge at the end.
 *
 * Needs: SLAB_COLUMNS and VALUE_COLUMNS, the sizes of a head rounded up to 16. */

constexpr int QUERY_WARPS = QUERIES / 16, SLICES = THREADS / WARP_SIZE / QUERY_WARPS;
constexpr int WARP_KEYS = KEYS / SLICES;
constexpr int RESULT_PITCH = VALUE_COLUMNS + IG_RESULT_PADDING;

typedef head_tile<element, QUERIES, SLAB_COLUMNS / 8> query_tile;
typedef head_tile<element, KEYS, SLAB_COLUMNS / 8> key_tile;
typedef head_tile<element, KEYS, VALUE_COLUMNS / 8> value_tile;

/* A lane has two queries, 8 apart, and of every 8 keys or value columns, two that adjoin. */
struct warp_attention {
    uint32_t first_query = threadIdx.x / WARP_SIZE % QUERY_WARPS * 16;
    uint32_t slice = threadIdx.x / WARP_SIZE / QUERY_WARPS % SLICES;
    running_softmax softmax[2];
    float sums[VALUE_COLUMNS / 8][4] = {};

    IG_INLINE int my_query(int i) const {
        return first_query + threadIdx.x / 4 % 8 + 8 * i;
    }

    IG_INLINE int my_first_key() const {
        return slice * WARP_KEYS + threadIdx.x % 4 * 2;
    }

    IG_INLINE void find_products(query_tile q, key_tile k,
                                 float (&products)[WARP_KEYS / 8][4]) const {
        uint32_t q_offset = a_fragment_offset<query_tile::ROW_BYTES>(first_query, 0);
        uint32_t k_offset = b_fragment_offset<key_tile::ROW_BYTES>(slice * WARP_KEYS, 0);
#pragma unroll
        for (int chunk = 0; chunk < SLAB_COLUMNS / 8; chunk += 2) {
            uint32_t queries[4], keys[4];
            load_fragments(queries, q.further(q_offset, 0, chunk));
#pragma unroll
            for (int j = 0; j < WARP_KEYS / 8; j += 2) {
                load_fragments(keys, k.further(k_offset, 8 * j, chunk));
                multiply<element>(products[j], queries, keys);
                multiply<element>(products[j + 1], queries, keys + 2);
            }
        }
    }

    /* Leaves one query's weights where the next product expects its left operand. */
    IG_INLINE void weigh(int i, float (&scores)[WARP_KEYS / 4],
                         uint32_t (&weights)[WARP_KEYS / 16][4]) {
        float shrink = softmax[i].weigh<4>(scores);
#pragma unroll
        for (int j = 0; j < VALUE_COLUMNS / 4; j++) sums[j / 2][2 * i + j % 2] *= shrink;
#pragma unroll
        for (int j = 0; j < WARP_KEYS / 8; j++)
            weights[j / 2][j % 2 * 2 + i] = pair_of<element>(scores[2 * j], scores[2 * j + 1]);
    }

    IG_INLINE void add_values(const uint32_t (&weights)[WARP_KEYS / 16][4], value_tile v) {
        uint32_t offset = a_fragment_offset<value_tile::ROW_BYTES>(slice * WARP_KEYS, 0);
#pragma unroll
        for (int j = 0; j < WARP_KEYS / 16; j++)
#pragma unroll
            for (int chunk = 0; chunk < VALUE_COLUMNS / 8; chunk += 2) {
                uint32_t values[4];
                load_transposed_fragments(values, v.further(offset, 16 * j, chunk));
                multiply<element>(sums[chunk], weights[j], values);
                multiply<element>(sums[chunk + 1], weights[j], values + 2);
            }
    }

    /* Each row holds its sums, and then its largest score and its total. */
    IG_INLINE void stage(float *results) const {
#pragma unroll
        for (int i = 0; i < 2; i++) {
            float *row = results + (slice * QUERIES + my_query(i)) * RESULT_PITCH;
#pragma unroll
            for (int j = 0; j < VALUE_COLUMNS / 8; j++)
                store_floats<2>(row + 8 * j + threadIdx.x % 4 * 2, &sums[j][2 * i]);
            float state[2] = {softmax[i].largest, warp_sum<4>(softmax[i].total)};
            if (threadIdx.x % 4 == 0) store_floats<2>(row + VALUE_COLUMNS, state);
        }
    }
};

IG_INLINE void merge_slices(const ig_attention_arguments &a, const float *results, head_view y) {
    constexpr int WIDTH = value_tile::WIDTH, ACROSS = VALUE_COLUMNS / WIDTH;
    constexpr int SLICE_STEP = QUERIES * RESULT_PITCH;
#pragma unroll 1
    for (uint32_t at = threadIdx.x; at < QUERIES * ACROSS; at += THREADS) {
        int query = at / ACROSS, column = at % ACROSS * WIDTH;
        const float *row = results + query * RESULT_PITCH;
        float largest = -infinity(), total = 0, merged[WIDTH] = {};
#pragma unroll
        for (int i = 0; i < SLICES; i++)
            largest = fmaxf(largest, row[i * SLICE_STEP + VALUE_COLUMNS]);
#pragma unroll
        for (int i = 0; i < SLICES; i++, row += SLICE_STEP) {
            float share = SLICES > 1 ? weight_of(row[VALUE_COLUMNS], largest) : 1, sums[WIDTH];
            load_floats<WIDTH>(sums, row + column);
            total += share * row[VALUE_COLUMNS + 1];
#pragma unroll
            for (int j = 0; j < WIDTH; j++) merged[j] += share * sums[j];
        }
        float factor = normalizer(a, total);
#pragma unroll
        for (int j = 0; j < WIDTH; j++) merged[j] *= factor;
        store_results(y, query, column, merged);
    }
}

/* The next keys arrive while the values are in use, and the next values while the keys are. */
IG_KERNEL(0, THREADS, VALUE_COLUMNS <= 64 ? 3 : 2)(const ig_attention_arguments a) {
    const block_work work(a);
    query_tile q = {dynamic_shared<char>()};
    key_tile k = {q.data + q.BYTES};
    value_tile v = {k.data + k.BYTES};
    warp_attention warp;
    q.fill(work.q);
    k.fill(work.k);
#pragma unroll 1
    for (int key = 0; key < a.keys; key += KEYS) {
        mask_element mask[2][WARP_KEYS / 4];
#pragma unroll
        for (int i = 0; i < 2; i++)
            work.read_mask(
                a, warp.my_query(i), key + warp.my_first_key(), key + KEYS,
                [](int j) { return j / 2 * 8 + j % 2; }, mask[i]);
        if (key > 0) __syncthreads();
        v.fill(work.v.from(key, 0));
        await_copies<1>();
        __syncthreads();
        float products[WARP_KEYS / 8][4] = {};
        warp.find_products(q, k, products);
        await_copies<0>();
        __syncthreads();
        k.fill(work.k.from(key + KEYS, 0));
        uint32_t weights[WARP_KEYS / 16][4];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            float scores[WARP_KEYS / 4];
#pragma unroll
            for (int j = 0; j < WARP_KEYS / 4; j++)
                scores[j] = score_of(products[j / 2][2 * i + j % 2], a.scale, mask[i][j]);
            warp.weigh(i, scores, weights);
        }
        warp.add_values(weights, v);
    }
    await_copies<0>();
    __syncthreads();
    warp.stage(dynamic_shared<float>());
    __syncthreads();
    merge_slices(a, dynamic_shared<float>(), work.y);
}
