/* Attention on the float32 units, for heads of any size: queries and keys pass in slabs of
 * SLAB_COLUMNS features, and values that are wider than VALUE_COLUMNS go to several blocks.
 * Sixteen lanes share each query, and split first its keys and then its value columns. */

constexpr int LANES = 16, TEAMS = THREADS / LANES;
constexpr int MY_QUERIES = QUERIES / TEAMS, MY_KEYS = KEYS / LANES;
/* A lane has MY_RUNS runs of adjoining value columns. */
constexpr int RUN = VALUE_COLUMNS < 4 * LANES ? 2 : 4, MY_RUNS = VALUE_COLUMNS / (RUN * LANES);

typedef head_tile<float, QUERIES, SLAB_COLUMNS / 4> query_tile;
typedef head_tile<float, KEYS, SLAB_COLUMNS / 4> key_tile;
typedef head_tile<float, KEYS, VALUE_COLUMNS / 4> value_tile;
typedef head_tile<float, QUERIES, KEYS / 4> weight_tile;

IG_INLINE int my_query(int i) {
    return threadIdx.x / LANES + i * TEAMS;
}

IG_INLINE int my_key(int j) {
    return threadIdx.x % LANES + j * LANES;
}

IG_INLINE int my_column(int run) {
    return (threadIdx.x % LANES + run * LANES) * RUN;
}

IG_INLINE void add_scores(query_tile q, key_tile k, float (&scores)[MY_QUERIES][MY_KEYS]) {
    uint32_t q_offset = chunk_offset<query_tile::ROW_BYTES>(my_query(0), 0);
    uint32_t k_offset = chunk_offset<key_tile::ROW_BYTES>(my_key(0), 0);
#pragma unroll 2
    for (int chunk = 0; chunk < SLAB_COLUMNS / 4; chunk++) {
        float keys[MY_KEYS][4];
#pragma unroll
        for (int j = 0; j < MY_KEYS; j++)
            load_floats<4>(keys[j], k.further(k_offset, j * LANES, chunk));
#pragma unroll
        for (int i = 0; i < MY_QUERIES; i++) {
            float query[4];
            load_floats<4>(query, q.further(q_offset, i * TEAMS, chunk));
#pragma unroll
            for (int f = 0; f < 4; f++)
#pragma unroll
                for (int j = 0; j < MY_KEYS; j++) scores[i][j] += query[f] * keys[j][f];
        }
    }
}

IG_INLINE void add_values(weight_tile w, value_tile v, float (&sums)[MY_QUERIES][MY_RUNS][RUN]) {
#pragma unroll 2
    for (int chunk = 0; chunk < KEYS / 4; chunk++) {
        float weights[MY_QUERIES][4];
#pragma unroll
        for (int i = 0; i < MY_QUERIES; i++)
            load_floats<4>(weights[i], w.chunk(my_query(i), chunk));
#pragma unroll
        for (int j = 0; j < 4; j++)
#pragma unroll
            for (int run = 0; run < MY_RUNS; run++) {
                float values[RUN];
                int column = my_column(run);
                load_floats<RUN>(values, v.chunk(4 * chunk + j, column / 4) + column % 4);
#pragma unroll
                for (int i = 0; i < MY_QUERIES; i++)
#pragma unroll
                    for (int c = 0; c < RUN; c++) sums[i][run][c] += weights[i][j] * values[c];
            }
    }
}

IG_INLINE void scale_sums(float (&sums)[MY_RUNS][RUN], float factor) {
#pragma unroll
    for (int i = 0; i < MY_RUNS * RUN; i++) sums[i / RUN][i % RUN] *= factor;
}

IG_KERNEL(0, THREADS, 2)(const ig_attention_arguments a) {
    const block_work work(a);
    query_tile q = {dynamic_shared<char>()};
    key_tile k = {q.data + q.BYTES};
    value_tile v = {k.data + k.BYTES};
    weight_tile w = {v.data + v.BYTES};
    running_softmax softmax[MY_QUERIES];
    float sums[MY_QUERIES][MY_RUNS][RUN] = {};
#pragma unroll 1
    for (int key = 0; key < a.keys; key += KEYS) {
        float scores[MY_QUERIES][MY_KEYS] = {};
        mask_element mask[MY_QUERIES][MY_KEYS];
#pragma unroll
        for (int i = 0; i < MY_QUERIES; i++)
            work.read_mask(
                a, my_query(i), key + my_key(0), key + KEYS, [](int j) { return j * LANES; },
                mask[i]);
#pragma unroll 1
        for (int feature = 0; feature < max(HEAD_SIZE, 1); feature += SLAB_COLUMNS) {
            __syncthreads();
            if (key == 0 || HEAD_SIZE > SLAB_COLUMNS) q.fill(work.q.from(0, feature));
            k.fill(work.k.from(key, feature));
            if (feature == 0) v.fill(work.v.from(key, 0));
            await_copies<0>();
            __syncthreads();
            add_scores(q, k, scores);
        }
#pragma unroll
        for (int i = 0; i < MY_QUERIES; i++) {
#pragma unroll
            for (int j = 0; j < MY_KEYS; j++)
                scores[i][j] = score_of(scores[i][j], a.scale, mask[i][j]);
            scale_sums(sums[i], softmax[i].weigh<LANES>(scores[i]));
#pragma unroll
            for (int j = 0; j < MY_KEYS; j++)
                w.chunk(my_query(i), my_key(j) / 4)[my_key(j) % 4] = scores[i][j];
        }
        __syncwarp();
        add_values(w, v, sums);
    }
#pragma unroll
    for (int i = 0; i < MY_QUERIES; i++) {
        scale_sums(sums[i], normalizer(a, warp_sum<LANES>(softmax[i].total)));
#pragma unroll
        for (int run = 0; run < MY_RUNS; run++)
            store_results(work.y, my_query(i), my_column(run), sums[i][run]);
    }
}
