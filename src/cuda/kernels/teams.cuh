/* Walks, and what the threads of a team work out together. */

IG_INLINE int64_t offset_of(const ig_walk &walk, uint64_t position) {
    int64_t offset = 0;
    int axis = 0;
#pragma unroll 1
    for (; axis < walk.rank - 1; axis++) {
        uint64_t outer = position / walk.size[axis];
        offset += (position - outer * walk.size[axis]) * walk.stride[axis];
        position = outer;
    }
    return offset + position * walk.stride[axis];
}

IG_INLINE uint32_t shift_down(uint32_t n, int power_of_two) {
    return n >> (31 - __clz(power_of_two));
}

IG_INLINE int member_of(ig_team team) {
    return shift_down(threadIdx.x, team.spacing) & (team.size - 1);
}

/* The team's number in the grid's first axis. */
IG_INLINE int64_t line_of(ig_team team) {
    int in_block =
        team.spacing == 1 ? shift_down(threadIdx.x, team.size) : threadIdx.x & (team.spacing - 1);
    return (int64_t)blockIdx.x * shift_down(blockDim.x, team.size) + in_block;
}

IG_INLINE ig_team whole_block() {
    return {(int32_t)blockDim.x, 1};
}

/* Another lane's value, of any type that is made of whole words. */
template <typename T> IG_INLINE T from_lane(T value, int lane) {
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (int i = 0; i < sizeof(T) / 4; i++) words[i] = __shfl_sync(0xffffffff, words[i], lane);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Every thread of the block calls the functions below, whether or not its team has a line. */

/* Visits, in order, the value that each of the team's warps holds, and says whether that warp comes
 * before the caller's. */
template <typename T, typename Visit> IG_INLINE void each_warp(ig_team team, T value, Visit visit) {
    __shared__ T of_thread[IG_MOST_TEAM_THREADS];
    int span = team.spacing * team.size, step = max(team.spacing, WARP_SIZE);
    int first = threadIdx.x & ~(span - step);
    of_thread[threadIdx.x] = value;
    __syncthreads();
#pragma unroll 1
    for (int at = first; at < first + span; at += step) visit(of_thread[at], at < threadIdx.x);
    __syncthreads();
}

IG_INLINE bool spans_warps(ig_team team) {
    return team.size > 1 && team.spacing * team.size > WARP_SIZE;
}

template <typename T, typename Combine>
IG_INLINE T team_reduce(ig_team team, T value, T identity, Combine combine) {
    int lane = threadIdx.x % WARP_SIZE, span = min(team.spacing * team.size, WARP_SIZE);
#pragma unroll 1
    for (int distance = team.spacing; distance < span; distance *= 2)
        value = combine(value, from_lane(value, lane ^ distance));
    if (!spans_warps(team)) return value;
    T total = identity;
    each_warp(team, value, [&](T of_warp, bool) { total = combine(total, of_warp); });
    return total;
}

template <typename T> IG_INLINE T team_sum(ig_team team, T value) {
    return team_reduce(team, value, T(0), [](T a, T b) { return a + b; });
}

template <typename T> struct scanned {
    T before, total; /* over the earlier members, and over all */
};

template <typename T, typename Combine>
IG_INLINE scanned<T> team_scan(ig_team team, T value, T identity, Combine combine) {
    int lane = threadIdx.x % WARP_SIZE;
    int member_bits = (team.size - 1) * team.spacing % WARP_SIZE, place = lane & member_bits;
#pragma unroll 1
    for (int distance = team.spacing; distance <= member_bits; distance *= 2) {
        T earlier = from_lane(value, place >= distance ? lane - distance : lane);
        if (place >= distance) value = combine(earlier, value);
    }
    T previous = from_lane(value, place ? lane - team.spacing : lane);
    scanned<T> in_warp = {place ? previous : identity, from_lane(value, lane | member_bits)};
    if (!spans_warps(team)) return in_warp;
    scanned<T> warps = {identity, identity};
    each_warp(team, in_warp.total, [&](T of_warp, bool is_earlier) {
        warps.total = combine(warps.total, of_warp);
        if (is_earlier) warps.before = warps.total;
    });
    return {combine(warps.before, in_warp.before), warps.total};
}

/* For a block whose size is a power of two. */
template <typename T> IG_INLINE scanned<T> block_count(T value) {
    return team_scan(whole_block(), value, T(0), [](T a, T b) { return a + b; });
}
