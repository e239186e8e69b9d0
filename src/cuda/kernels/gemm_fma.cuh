/* One warp's share of a tile, without the tensor cores. Its lanes stand in 4 rows of 8, and repeat
 * that pattern over the share, so that each read of shared memory is one broadcast. */

struct warp_sums {
    static constexpr int DOWN = WARP_ROWS / 4, ACROSS = WARP_COLUMNS / 8;
    sum sums[DOWN][ACROSS] = {};
    uint32_t a_offset, b_offset;

    static IG_INLINE uint32_t lane_row() {
        return threadIdx.x / 8 % 4;
    }
    static IG_INLINE uint32_t lane_column() {
        return threadIdx.x % 8;
    }

    IG_INLINE warp_sums(uint32_t row, uint32_t column, uint32_t chunk)
        : a_offset(held(chunk_offset<LINE_BYTES>(row + lane_row(), chunk))),
          b_offset(held(chunk_offset<LINE_BYTES>(column + lane_column(), chunk))) {
    }

    static IG_INLINE pack<word, 4> read(const char *tile, uint32_t offset, int rows, int chunks) {
        return *(const pack<word, 4> *)further_chunk<LINE_BYTES>(tile, offset, rows, chunks);
    }

    IG_INLINE void add_product(const char *a_tile, const char *b_tile) {
#pragma unroll 2
        for (int chunk = 0; chunk < WARP_CHUNKS; chunk++) {
            pack<word, 4> b[ACROSS];
#pragma unroll
            for (int j = 0; j < ACROSS; j++) b[j] = read(b_tile, b_offset, 8 * j, chunk);
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                pack<word, 4> a = read(a_tile, a_offset, 4 * i, chunk);
#pragma unroll
                for (int k = 0; k < 4; k++)
#pragma unroll
                    for (int j = 0; j < ACROSS; j++)
                        add_dot_product(sums[i][j], a.at[k], b[j].at[k]);
            }
        }
    }

    IG_INLINE void store(sum *to, int pitch) const {
        to += lane_row() * pitch + lane_column();
#pragma unroll
        for (int i = 0; i < DOWN; i++)
#pragma unroll
            for (int j = 0; j < ACROSS; j++) to[4 * i * pitch + 8 * j] = sums[i][j];
    }
};
