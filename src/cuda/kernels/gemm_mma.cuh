/* One warp's share of a tile, on the tensor cores: in the elements' own type, or in TF32 for
 * float32.
 *
 * Needs: B_IS_ROUNDED. */

struct warp_sums {
    static constexpr int DOWN = WARP_ROWS / 16, ACROSS = WARP_COLUMNS / 8;
    static constexpr bool TF32 = sizeof(staged) == sizeof(float);
    sum sums[DOWN][ACROSS][4] = {};
    uint32_t a_offsets[WARP_CHUNKS / 2], b_offsets[WARP_CHUNKS / 2];

    IG_INLINE warp_sums(uint32_t row, uint32_t column, uint32_t chunk) {
#pragma unroll
        for (int step = 0; step < WARP_CHUNKS / 2; step++) {
            a_offsets[step] = held(a_fragment_offset<LINE_BYTES>(row, chunk + 2 * step));
            b_offsets[step] = held(b_fragment_offset<LINE_BYTES>(column, chunk + 2 * step));
        }
    }

    IG_INLINE void add_product(const char *a_tile, const char *b_tile) {
#pragma unroll
        for (int step = 0; step < WARP_CHUNKS / 2; step++) {
            uint32_t a[DOWN][4], b[ACROSS / 2][4];
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                load_fragments(a[i], a_tile + a_offsets[step] + 16 * i * LINE_BYTES);
                if (TF32) round_to_tf32(a[i]);
            }
#pragma unroll
            for (int j = 0; j < ACROSS / 2; j++) {
                load_fragments(b[j], b_tile + b_offsets[step] + 16 * j * LINE_BYTES);
                if (TF32 && !B_IS_ROUNDED) round_to_tf32(b[j]);
            }
#pragma unroll
            for (int i = 0; i < DOWN; i++)
#pragma unroll
                for (int j = 0; j < ACROSS; j++)
                    multiply<staged>(sums[i][j], a[i], &b[j / 2][j % 2 * 2]);
        }
    }

    IG_INLINE void store(sum *to, int pitch) const {
        to += threadIdx.x / 4 % 8 * pitch + threadIdx.x % 4 * 2;
#pragma unroll
        for (int i = 0; i < 2 * DOWN; i++)
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                store_pack<2, sum>(to + 8 * i * pitch + 8 * j,
                                   {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]});
    }
};
