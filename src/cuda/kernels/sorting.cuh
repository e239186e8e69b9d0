/* A bitonic sort of fewer than 2^31 items: the largest key first, and the lower index of a tie.
 *
 * Each merge starts by mirroring its run, so all comparisons go the same way, and a list of any
 * length sorts as if it were padded with losers. */

template <typename Key> struct alignas(IG_RANKED_WORDS * sizeof(Key)) ranked {
    Key key;
    uint32_t index;
};

/* One comparison in the merge of sorted runs of `run` items. Returns false past the last. */
template <typename Item>
IG_INLINE bool order_pair(Item *items, uint32_t count, uint32_t run, uint32_t distance,
                          uint32_t pair) {
    uint32_t low = 2 * pair - (pair & (distance - 1));
    uint32_t high = distance == run ? low ^ (2 * run - 1) : low + distance;
    if (high >= count) return low < count;
    Item a = items[low], b = items[high];
    if (b.key > a.key || (b.key == a.key && b.index < a.index)) {
        items[low] = b;
        items[high] = a;
    }
    return true;
}

/* A block takes a merge's steps from `distance` down. */
template <typename Item>
IG_INLINE void finish_merge(Item *items, uint32_t count, uint32_t run, uint32_t distance) {
    for (; distance > 0; distance /= 2) {
        uint32_t pair = threadIdx.x;
        while (order_pair(items, count, run, distance, pair)) pair += blockDim.x;
        __syncthreads();
    }
}

/* Sorts a list in global memory that the block has written. It has barriers at both ends. */
template <typename Item> IG_INLINE void block_sort(Item *list, uint32_t count) {
    __shared__ Item tile[IG_SORT_TILE];
    uint32_t staged = count <= IG_SORT_TILE ? count : 0;
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < staged; i += blockDim.x) tile[i] = list[i];
    __syncthreads();
    for (uint32_t run = 1; run < count; run *= 2)
        finish_merge(staged ? tile : list, count, run, run);
    for (uint32_t i = threadIdx.x; i < staged; i += blockDim.x) list[i] = tile[i];
    __syncthreads();
}
