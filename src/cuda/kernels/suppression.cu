/* NonMaxSuppression. A block sorts the boxes of one class that score enough, and goes through them
 * a box to a thread. Overlaps round as the reference's do, so no multiply is fused with an add. */

using arguments = ig_suppression_arguments;
using candidate = ranked<rank_key>;

struct box {
    float low[2], high[2];
};

IG_INLINE box box_at(const arguments &a, const float *boxes, uint32_t index) {
    box b;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        float p = boxes[4 * int64_t(index) + i], q = boxes[4 * int64_t(index) + i + 2];
        b.low[i] = a.is_centered ? __fsub_rn(p, __fmul_rn(q, 0.5f)) : fminf(p, q);
        b.high[i] = a.is_centered ? __fadd_rn(p, __fmul_rn(q, 0.5f)) : fmaxf(p, q);
    }
    return b;
}

IG_INLINE float area_of(const box &b) {
    return __fmul_rn(b.high[0] - b.low[0], b.high[1] - b.low[1]);
}

IG_INLINE bool suppresses(const arguments &a, const box &kept, const box &b) {
    box common;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        common.low[i] = kept.low[i] > b.low[i] ? kept.low[i] : b.low[i];
        common.high[i] = kept.high[i] < b.high[i] ? kept.high[i] : b.high[i];
        if (common.high[i] <= common.low[i]) return false;
    }
    return area_of(common) / (area_of(kept) + area_of(b) - area_of(common)) > a.most_overlap;
}

IG_INLINE candidate *own_list(const arguments &a) {
    return static_cast<candidate *>(a.candidates) + int64_t(blockIdx.x) * a.count;
}

/* Returns their number. Their order is left to chance, which the sort undoes. */
IG_INLINE uint32_t gather_candidates(const arguments &a, candidate *list) {
    __shared__ uint32_t count;
    const float *scores = a.scores + int64_t(blockIdx.x) * a.count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < a.count; i += blockDim.x) {
        float score = scores[i];
        if (a.has_least_score ? score > a.least_score : score == score)
            list[atomicAdd(&count, 1)] = {key_of(score, false, false), i};
    }
    __syncthreads();
    return count;
}

/* Decides on a block's worth of candidates from `first` on, and returns how many are now kept. */
IG_INLINE uint32_t decide(const arguments &a, const float *boxes, candidate *list, uint32_t first,
                          uint32_t count, uint32_t kept) {
    __shared__ box own_boxes[IG_MOST_TEAM_THREADS];
    bool is_alive = first + threadIdx.x < count;
    candidate own = is_alive ? list[first + threadIdx.x] : candidate{0, 0};
    box b = box_at(a, boxes, own.index);
    for (uint32_t rival = 0; rival < kept && is_alive; rival++)
        is_alive = !suppresses(a, box_at(a, boxes, list[rival].index), b);
    own_boxes[threadIdx.x] = b;
    for (; kept < a.most_kept; kept++) {
        uint32_t best = block_reduce(is_alive ? threadIdx.x : UINT32_MAX,
                                     [](uint32_t i, uint32_t j) { return min(i, j); });
        if (best == UINT32_MAX) break;
        if (best == threadIdx.x) list[kept] = own;
        is_alive = is_alive && best != threadIdx.x && !suppresses(a, own_boxes[best], b);
    }
    __syncthreads();
    return kept;
}

IG_KERNEL(0, IG_MOST_TEAM_THREADS)(const arguments a) {
    const float *boxes = a.boxes + blockIdx.x / a.classes * a.count * 4;
    candidate *list = own_list(a);
    uint32_t count = gather_candidates(a, list), kept = 0;
    block_sort(list, count);
    for (uint32_t first = 0; first < count && kept < a.most_kept; first += blockDim.x)
        kept = decide(a, boxes, list, first, count, kept);
    if (threadIdx.x == 0) a.survivors.offsets[blockIdx.x] = kept;
}

IG_KERNEL(2, IG_MOST_TEAM_THREADS)(const arguments a) {
    int64_t first = a.survivors.offsets[blockIdx.x], end = a.survivors.offsets[blockIdx.x + 1];
    for (int64_t at = first + threadIdx.x; at < end; at += blockDim.x) {
        int64_t *row = a.survivors.y + 3 * at;
        row[0] = blockIdx.x / a.classes;
        row[1] = blockIdx.x % a.classes;
        row[2] = own_list(a)[at - first].index;
    }
}
