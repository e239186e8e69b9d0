/* Copies several strided boxes of bytes in one launch. */

template <typename Unit> IG_INLINE void copy_part(const part_copy &part, int64_t blocks) {
    const Unit *from = static_cast<const Unit *>(part.from.data);
    Unit *to = static_cast<Unit *>(part.to.data);
    int64_t first = int64_t(blockIdx.x - part.first_block) * PARTS_THREADS + threadIdx.x;
#pragma unroll 1
    for (int64_t i = first; i < part.count; i += blocks * PARTS_THREADS) {
        bool narrow = i <= INT32_MAX;
        int64_t line = narrow ? divide(i, part.by_columns) : i / part.columns;
        int64_t slab = narrow ? divide(line, part.by_rows) : line / part.rows;
        int64_t row = line - slab * part.rows, column = i - line * part.columns;
        to[slab * part.to.slab_stride + row * part.to.row_stride + column] =
            from[slab * part.from.slab_stride + row * part.from.row_stride + column];
    }
}

IG_KERNEL(0, PARTS_THREADS)(const parts_arguments a) {
    /* Indexing the arguments by a variable would copy them all to local memory. */
    part_copy part = a.part[0];
    int64_t end = gridDim.x;
#pragma unroll
    for (int i = 1; i < PARTS_AT_ONCE; i++) {
        if (i == a.count) break;
        if (a.part[i].first_block > blockIdx.x) {
            end = a.part[i].first_block;
            break;
        }
        part = a.part[i];
    }
    int64_t blocks = end - part.first_block;
    switch (part.unit) {
    case 16: return copy_part<uint4>(part, blocks);
    case 8: return copy_part<uint64_t>(part, blocks);
    case 4: return copy_part<uint32_t>(part, blocks);
    case 2: return copy_part<uint16_t>(part, blocks);
    default: return copy_part<uint8_t>(part, blocks);
    }
}
