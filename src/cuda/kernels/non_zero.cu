/* NonZero, with a block for each run of the elements. */

IG_INLINE bool is_non_zero(const ig_non_zero_arguments &a, int64_t at) {
    return at < a.count && number(static_cast<const element *>(a.x)[at]) != 0;
}

IG_KERNEL(0, IG_MOST_TEAM_THREADS)(const ig_non_zero_arguments a) {
    int64_t found = 0;
    for (int64_t i = threadIdx.x; i < a.list_length; i += blockDim.x)
        found += is_non_zero(a, blockIdx.x * a.list_length + i);
    found = team_sum(whole_block(), found);
    if (threadIdx.x == 0) a.survivors.offsets[blockIdx.x] = found;
}

IG_KERNEL(2, IG_MOST_TEAM_THREADS)(const ig_non_zero_arguments a) {
    const int64_t *offsets = a.survivors.offsets;
    int64_t column = offsets[blockIdx.x], end = offsets[blockIdx.x + 1];
    int64_t columns = offsets[a.survivors.lists];
    for (int64_t at = blockIdx.x * a.list_length + threadIdx.x; column < end; at += blockDim.x) {
        bool survives = is_non_zero(a, at);
        scanned<int> counts = block_count<int>(survives);
        uint64_t position = at;
#pragma unroll 1
        for (int axis = a.rank - 1; survives && axis >= 0; axis--) {
            a.survivors.y[axis * columns + column + counts.before] = position % a.dims[axis];
            position /= a.dims[axis];
        }
        column += counts.total;
    }
}
