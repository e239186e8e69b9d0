/* One block turns the lists' counts of survivors into offsets. */

IG_KERNEL(1, IG_MOST_TEAM_THREADS)(const ig_survivors a) {
    int64_t earlier = 0;
    for (int64_t first = 0; first <= a.lists; first += blockDim.x) {
        int64_t list = first + threadIdx.x;
        scanned<int64_t> counts = block_count(list < a.lists ? a.offsets[list] : 0);
        if (list <= a.lists) a.offsets[list] = earlier + counts.before;
        earlier += counts.total;
    }
}
