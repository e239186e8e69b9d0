/* ScatterElements and ScatterND. Updates that share a slot take effect in their own order: the last
 * one claims it or, for a reduction, they are sorted by slot and one thread folds them. */

using arguments = ig_scatter_arguments;
using address = ranked<uint64_t>;

constexpr uint64_t NO_SLOT = ~uint64_t(0);

IG_INLINE uint64_t slot_of(const arguments &a, int64_t update) {
    const index_type *indices = static_cast<const index_type *>(a.indices);
    int rank = a.coordinates.rank;
    int64_t slot = offset_of(a.places, update);
#pragma unroll 1
    for (int i = 0; i < rank; i++) {
        int64_t index = indices[update * rank + i], size = a.coordinates.size[i];
        if (index < -size || index >= size) {
            report_fault(a.fault, IG_FAULT_INDEX, index);
            return NO_SLOT;
        }
        slot += (index < 0 ? index + size : index) * a.coordinates.stride[i];
    }
    return slot;
}

/* Returns false if the thread has no element of an update to apply. */
IG_INLINE bool find_own_element(const arguments &a, uint32_t &position, int64_t &within) {
    uint64_t item = global_thread(), update = item / a.run;
    position = update;
    within = item - update * a.run;
    return update < a.count && static_cast<const address *>(a.addresses)[update].key != NO_SLOT;
}

IG_KERNEL(0, IG_SCATTER_THREADS)(const arguments a) {
    if (global_thread() >= a.count) return;
    uint32_t update = global_thread();
    uint64_t slot = slot_of(a, update);
    static_cast<address *>(a.addresses)[update] = {slot, update};
    if (REPLACES && slot != NO_SLOT) a.owners[slot] = 0;
}

#if REPLACES

IG_KERNEL(1, IG_SCATTER_THREADS)(const arguments a) {
    if (global_thread() >= a.count) return;
    address own = static_cast<const address *>(a.addresses)[global_thread()];
    if (own.key != NO_SLOT) atomicMax(&a.owners[own.key], own.index);
}

IG_KERNEL(2, IG_SCATTER_THREADS)(const arguments a) {
    uint32_t update;
    int64_t within;
    if (!find_own_element(a, update, within)) return;
    uint64_t slot = static_cast<const address *>(a.addresses)[update].key;
    if (a.owners[slot] != update) return;
    static_cast<element *>(a.y)[slot * a.run + within] =
        static_cast<const element *>(a.updates)[global_thread()];
}

#else

/* A block has a tile's worth of comparisons. It takes all the steps that stay within its tile, or
 * else one step. */
IG_KERNEL(1, IG_SCATTER_THREADS)(const arguments a) {
    address *all = static_cast<address *>(a.addresses);
    uint32_t first = blockIdx.x * IG_SORT_TILE;
    if (a.distance >= IG_SORT_TILE) {
        for (uint32_t pair = threadIdx.x; pair < IG_SORT_TILE / 2; pair += blockDim.x)
            order_pair(all, a.count, a.sorted_run, a.distance, first / 2 + pair);
        return;
    }
    uint32_t count = min(a.count - first, uint32_t(IG_SORT_TILE));
    if (a.sorted_run) {
        finish_merge(all + first, count, a.sorted_run, a.distance);
    } else {
        block_sort(all + first, count);
    }
}

IG_INLINE element reduced(element old, element update) {
    if (REDUCTION == IG_SCATTER_ADD) return amount(old) + amount(update);
    if (REDUCTION == IG_SCATTER_MUL) return amount(old) * amount(update);
    if (REDUCTION == IG_SCATTER_MAX) return nan_max<number>(old, update);
    return nan_min<number>(old, update);
}

IG_KERNEL(2, IG_SCATTER_THREADS)(const arguments a) {
    const address *sorted = static_cast<const address *>(a.addresses);
    const element *updates = static_cast<const element *>(a.updates);
    uint32_t at;
    int64_t within;
    if (!find_own_element(a, at, within)) return;
    uint64_t slot = sorted[at].key;
    if (at > 0 && sorted[at - 1].key == slot) return;
    element *target = static_cast<element *>(a.y) + slot * a.run + within, value = *target;
    for (; at < a.count && sorted[at].key == slot; at++)
        value = reduced(value, updates[sorted[at].index * a.run + within]);
    *target = value;
}

#endif
