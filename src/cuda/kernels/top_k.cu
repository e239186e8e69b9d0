/* TopK: a block finds the kth key a byte at a time, gathers the winners, and sorts only those. */

using candidate = ranked<rank_key>;

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

/* The winners are the keys that exceed `key` in the bits of `mask`, and the first `ties` of those
 * that match it there. */
struct threshold {
    rank_key key, mask;
    uint32_t ties;
};

/* Adds the next digit to a threshold. Returns true if it has no tie left to break. */
template <typename Read> IG_INLINE bool refine(threshold &t, int shift, uint32_t count, Read read) {
    __shared__ uint32_t tally[DIGITS], chosen[2];
    for (int digit = threadIdx.x; digit < DIGITS; digit += blockDim.x) tally[digit] = 0;
    __syncthreads();
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
        rank_key key = read(i).key;
        if ((key & t.mask) == t.key) atomicAdd(&tally[key >> shift & (DIGITS - 1)], 1);
    }
    __syncthreads();
    /* Threads take runs of digits, from the highest down. */
    int each = max(shift_down(DIGITS, blockDim.x), 1U), first = DIGITS - 1 - threadIdx.x * each;
    int end = max(first - each, -1);
    uint32_t own = 0;
    for (int digit = first; digit > end; digit--) own += tally[digit];
    uint32_t above = block_count(own).before;
    for (int digit = first; digit > end; above += tally[digit--]) {
        if (above >= t.ties || above + tally[digit] < t.ties) continue;
        chosen[0] = digit;
        chosen[1] = t.ties - above;
    }
    __syncthreads();
    t = {t.key | rank_key(chosen[0]) << shift, t.mask | rank_key(DIGITS - 1) << shift, chosen[1]};
    bool is_settled = tally[chosen[0]] == t.ties;
    __syncthreads();
    return is_settled;
}

/* Writes the best k of `count` candidates to `to`, in the order in which `read` gives them. */
template <typename Read>
IG_INLINE void select(candidate *to, uint32_t k, uint32_t count, Read read) {
    threshold t = {0, 0, k};
    bool is_settled = k == count;
#pragma unroll 1
    for (int shift = KEY_BITS - DIGIT_BITS; shift >= 0 && !is_settled; shift -= DIGIT_BITS)
        is_settled = refine(t, shift, count, read);
    uint32_t better = 0, tied = 0;
    for (uint32_t first = 0; first < count; first += blockDim.x) {
        bool exists = first + threadIdx.x < count;
        candidate c = read(min(first + threadIdx.x, count - 1));
        bool is_better = exists && (c.key & t.mask) > t.key;
        bool is_tied = exists && (c.key & t.mask) == t.key;
        if (!__syncthreads_or(is_better || (is_tied && tied < t.ties))) continue;
        /* Both counts travel in one word. */
        scanned<uint32_t> counts = block_count<uint32_t>(is_better | is_tied << 16);
        uint32_t earlier_ties = tied + (counts.before >> 16);
        if (is_better || (is_tied && earlier_ties < t.ties))
            to[better + (counts.before & 0xffff) + min(earlier_ties, t.ties)] = c;
        better += counts.total & 0xffff;
        tied += counts.total >> 16;
    }
}

/* NaN counts as the largest value. */
IG_INLINE candidate candidate_at(const ig_top_k_arguments &a, const element *line, uint32_t index) {
    return {key_of(line[index * a.x_step], !a.wants_largest, a.wants_largest), index};
}

IG_INLINE const element *own_line(const ig_top_k_arguments &a) {
    return static_cast<const element *>(a.x) + offset_of(a.x_lines, blockIdx.x);
}

IG_KERNEL(0, IG_MOST_TEAM_THREADS)(const ig_top_k_arguments a) {
    const element *line = own_line(a);
    uint32_t each = a.length / a.slices, first = blockIdx.y * each;
    int64_t slice = int64_t(blockIdx.x) * a.slices + blockIdx.y;
    select(static_cast<candidate *>(a.finalists) + slice * a.k, a.k,
           blockIdx.y == a.slices - 1 ? a.length - first : each,
           [&](uint32_t i) { return candidate_at(a, line, first + i); });
}

IG_KERNEL(1, IG_MOST_TEAM_THREADS)(const ig_top_k_arguments a) {
    const element *line = own_line(a);
    int64_t first = int64_t(blockIdx.x) * a.k, y = offset_of(a.y_lines, blockIdx.x);
    const candidate *finalists = static_cast<const candidate *>(a.finalists) + first * a.slices;
    candidate *winners = static_cast<candidate *>(a.winners) + first;
    select(winners, a.k, a.slices > 1 ? a.slices * a.k : a.length,
           [&](uint32_t i) { return a.slices > 1 ? finalists[i] : candidate_at(a, line, i); });
    block_sort(winners, a.k);
    for (uint32_t i = threadIdx.x; i < a.k; i += blockDim.x) {
        uint32_t index = winners[i].index;
        static_cast<element *>(a.values)[y + i * a.y_step] = line[index * a.x_step];
        a.indices[y + i * a.y_step] = index;
    }
}
