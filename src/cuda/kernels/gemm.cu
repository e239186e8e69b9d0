/* A product in tiles. Each block sums one tile, from slabs of A and B that pass through a ring of
 * STAGES in shared memory. Its warps divide the tile's rows and columns, and then each slab's depth
 * into SLICES. With SPLIT, the blocks along y divide the depth too, and kernel 1 adds them up.
 *
 * Needs: staged, warp_sums, THREADS, TILE_ROWS, TILE_COLUMNS, WARP_ROWS, WARP_COLUMNS, LINE_BYTES,
 * WARP_CHUNKS, WHOLE_SLABS, SLICES, STAGES, COPIES_ASYNC, SPLIT, PASSES, RESIDENT_BLOCKS and
 * Y_VECTORS. */

constexpr int CHUNK = CHUNK_BYTES / sizeof(staged), LINE_CHUNKS = LINE_BYTES / CHUNK_BYTES;
constexpr int SLAB_DEPTH = LINE_CHUNKS * CHUNK;
constexpr int A_BYTES = TILE_ROWS * LINE_BYTES, STAGE_BYTES = A_BYTES + TILE_COLUMNS * LINE_BYTES;

/* One thread's part in copying slabs of an operand: the same chunk of several lines. */
template <class Operand, int LINES> struct slab_copier {
    static constexpr int STEP = THREADS / LINE_CHUNKS, COUNT = (LINES + STEP - 1) / STEP;
    const Operand operand;
    typename Operand::line lines[COUNT];
    static constexpr int CARRIED = CHUNK * sizeof(element) / sizeof(carried);
    pack<carried, CARRIED> fetched[COUNT];
    uint32_t offset, depth;
    bool idle;

    IG_INLINE slab_copier(const Operand &operand, int first_line) : operand(operand) {
        uint32_t line = Operand::LINES_ADJOIN ? threadIdx.x % STEP : threadIdx.x / LINE_CHUNKS;
        uint32_t chunk = Operand::LINES_ADJOIN ? threadIdx.x / STEP : threadIdx.x % LINE_CHUNKS;
        offset = held(chunk_offset<LINE_BYTES>(line, chunk));
        depth = held(chunk * CHUNK);
        idle = LINES < STEP && line >= LINES;
#pragma unroll
        for (int i = 0; i < COUNT; i++) lines[i] = operand.find_line(first_line + line + i * STEP);
    }

    IG_INLINE staged *target(char *tile, int i) const {
        return (staged *)(tile + offset + i * STEP * LINE_BYTES);
    }

    /* Where slabs divide the channels, the whole block is at one tap, which exists. */
    IG_INLINE depth_index locate(int k) const {
        if (!WHOLE_SLABS) return find_depth<Operand::BY_TAPS>(operand.p, k + depth);
        depth_index at = find_depth<Operand::BY_TAPS, false>(operand.p, k);
        at.channel += depth;
        return at;
    }

    IG_INLINE void fetch_vectors(char *tile, int k) {
        depth_index at = locate(k);
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            if (COPIES_ASYNC)
                operand.start_copy(target(tile, i), operand.address(lines[i], at),
                                   operand.has(lines[i], at));
            else
                fetched[i] = operand.template load<CARRIED>(
                    (const carried *)operand.address(lines[i], at), operand.has(lines[i], at));
        }
    }

    IG_INLINE void fetch_elements(int k) {
#pragma unroll
        for (int j = 0; j < CHUNK; j++) {
            depth_index at = locate(k + j);
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                fetched[i].at[j] = read_operand<1>(operand, lines[i], at).at[0];
        }
    }

    /* Slow and short, for an operand that is seldom unaligned, and for bytes, of which a chunk
     * would take too many registers. */
    static constexpr bool COPIES_ELEMENTS = CODED || Operand::VECTORS == IG_VECTORS_USUALLY;

    IG_INLINE void copy_elements(char *tile, int k) {
        constexpr int RUN = CODED && Operand::VECTORS == IG_VECTORS_NEVER ? 4 : 1;
#pragma unroll 1
        for (int first = 0; first < CHUNK; first += RUN) {
            depth_index at[RUN];
#pragma unroll
            for (int j = 0; j < RUN; j++) at[j] = locate(k + first + j);
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                pack<staged, RUN> run;
#pragma unroll
                for (int j = 0; j < RUN; j++)
                    run.at[j] = read_operand<1>(operand, lines[i], at[j]).at[0];
                store_pack(target(tile, i) + first, run);
            }
        }
    }

    /* Asks for the slab that starts at depth k. */
    IG_INLINE void fetch(char *tile, int k) {
        if (idle) return;
        if (operand.aligned)
            fetch_vectors(tile, k);
        else if constexpr (COPIES_ELEMENTS)
            copy_elements(tile, k);
        else
            fetch_elements(k);
    }

    /* Stores what `fetch` left in registers. */
    IG_INLINE void deliver(char *tile) const {
        if (idle || (operand.aligned ? COPIES_ASYNC : COPIES_ELEMENTS)) return;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            if constexpr (CODED)
                store_pack((carried *)target(tile, i), fetched[i]);
            else
                store_pack(target(tile, i), convert_pack<staged>(fetched[i]));
        }
    }
};

struct tile {
    int place, row, column;

    /* Neighbouring blocks share the larger operand, so that it comes from memory once. */
    IG_INLINE tile(const ig_product_arguments &a) : place(blockIdx.x) {
        ig_product_sizes s = known_sizes(a.sizes);
        if (s.rows < s.columns) {
            row = split_off(place, a.row_tiles) * TILE_ROWS;
            column = split_off(place, a.column_tiles) * TILE_COLUMNS;
        } else {
            column = split_off(place, a.column_tiles) * TILE_COLUMNS;
            row = split_off(place, a.row_tiles) * TILE_ROWS;
        }
    }
};

/* Adds the products over the depth from `first` to `end`. The first rounds only fill the ring. */
IG_INLINE void sum_slabs(const ig_product_arguments &a, const product &p, tile t, int first,
                         int end, warp_sums &sums) {
    slab_copier<a_operand, TILE_ROWS> a_copier(a_operand(a, p), t.row);
    slab_copier<b_operand, TILE_COLUMNS> b_copier(b_operand(a, p), t.column);
    uint32_t address = held(shared_address(dynamic_shared<char>()));
    int stage = 0;
#pragma unroll 1
    for (int k = first - (STAGES - 1) * SLAB_DEPTH; k < end; k += SLAB_DEPTH) {
        int ahead = k + (STAGES - 1) * SLAB_DEPTH;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
        char *filling = (char *)__cvta_shared_to_generic(address);
        address = held(address + (stage ? 1 : 1 - STAGES) * STAGE_BYTES);
        const char *ready = (const char *)__cvta_shared_to_generic(address);
        if (COPIES_ASYNC) await_copies<STAGES - 2>();
        __syncthreads();
        if (ahead < end) {
            a_copier.fetch(filling, ahead);
            b_copier.fetch(filling + A_BYTES, ahead);
        }
        if (COPIES_ASYNC) commit_copies();
        if (k >= first) sums.add_product(ready, ready + A_BYTES);
        if (ahead < end) {
            a_copier.deliver(filling);
            b_copier.deliver(filling + A_BYTES);
        }
    }
}

/* Rows of a tile's sums, each of which is still in several parts. */
struct partial_sums {
    const sum *data;
    int pitch, part_step, parts;

    template <int WIDTH> IG_INLINE void add_up(sum (&total)[WIDTH], int row, int column) const {
        const sum *from = data + row * pitch + column;
        memcpy(total, load_pack<WIDTH>(from).at, sizeof total);
#pragma unroll 4
        for (int part = 1; part < parts; part++) {
            pack<sum, WIDTH> more = load_pack<WIDTH>(from + part * part_step);
#pragma unroll
            for (int j = 0; j < WIDTH; j++) total[j] += more.at[j];
        }
    }
};

/* Finishes the first ROWS rows of `t`. A thread has up to MOST_AT_ONCE of them in flight. */
template <int ROWS, int WIDTH, int MOST_AT_ONCE>
IG_INLINE void finish_columns(const ig_product_arguments &a, const product &p, tile t,
                              partial_sums sums) {
    constexpr int ACROSS = TILE_COLUMNS / WIDTH, DOWN = THREADS / ACROSS;
    constexpr int COUNT = ROWS / DOWN < MOST_AT_ONCE ? ROWS / DOWN : MOST_AT_ONCE;
    int x = threadIdx.x % ACROSS * WIDTH;
    if (t.column + x >= p.s.columns) return;
#pragma unroll 1
    for (int y = threadIdx.x / ACROSS; y < min(ROWS, p.s.rows - t.row); y += COUNT * DOWN) {
        int rows[COUNT];
        sum totals[COUNT][WIDTH];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            rows[i] = p.output_row(t.row + y + i * DOWN);
            sums.add_up(totals[i], y + i * DOWN, x);
        }
        finish(a, rows, p.group * p.s.columns + t.column + x, totals);
    }
}

template <int ROWS, int MOST_AT_ONCE>
IG_INLINE void finish_rows(const ig_product_arguments &a, const product &p, tile t,
                           partial_sums sums) {
    if (uses_vectors(Y_VECTORS, a.y_aligned))
        finish_columns<ROWS, IG_OUTPUT_VECTOR, MOST_AT_ONCE>(a, p, t, sums);
    else
        finish_columns<ROWS, 1, Y_VECTORS == IG_VECTORS_USUALLY ? 1 : MOST_AT_ONCE>(a, p, t, sums);
}

constexpr int TILE_SUMS = TILE_ROWS * TILE_COLUMNS;
/* The rows that a block covers with one vector for each thread. */
constexpr int BAND_ROWS = THREADS * IG_OUTPUT_VECTOR / TILE_COLUMNS;

IG_INLINE sum *partial_tile(const ig_product_arguments &a, int split) {
    return (sum *)a.partial_sums + ((int64_t)blockIdx.x * a.splits + split) * TILE_SUMS;
}

IG_INLINE void save_rows(sum *to, int rows, partial_sums sums) {
#pragma unroll 2
    for (int i = threadIdx.x * IG_OUTPUT_VECTOR; i < rows * TILE_COLUMNS;
         i += THREADS * IG_OUTPUT_VECTOR) {
        pack<sum, IG_OUTPUT_VECTOR> total;
        sums.add_up(total.at, i / TILE_COLUMNS, i % TILE_COLUMNS);
        store_pack(to + i, total);
    }
}

IG_KERNEL(0, THREADS, RESIDENT_BLOCKS)(const ig_product_arguments a) {
    constexpr int ACROSS = TILE_COLUMNS / WARP_COLUMNS, DOWN = TILE_ROWS / WARP_ROWS;
    uint32_t warp = threadIdx.x / WARP_SIZE, slice = warp / (ACROSS * DOWN) % SLICES;
    uint32_t row = warp / ACROSS % DOWN * WARP_ROWS, column = warp % ACROSS * WARP_COLUMNS;
    tile t(a);
    const product p(a, t.place);
    warp_sums sums(row, column, slice * WARP_CHUNKS);
    int first = SPLIT ? blockIdx.y * a.split_depth : 0;
    sum_slabs(a, p, t, first, SPLIT ? min(first + a.split_depth, p.s.depth) : p.s.depth, sums);

    /* The sums go through the ring's memory, so that the threads can store whole rows. */
    constexpr int ROWS = TILE_ROWS / PASSES, PITCH = TILE_COLUMNS + IG_SUMS_PADDING;
    sum *staging = dynamic_shared<sum>();
    partial_sums slices = {staging, PITCH, ROWS * PITCH, SLICES};
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass++, t.row += ROWS) {
        __syncthreads();
        if (row / ROWS == pass)
            sums.store(staging + (slice * ROWS + row % ROWS) * PITCH + column, PITCH);
        __syncthreads();
        if (SPLIT && a.splits > 1)
            save_rows(partial_tile(a, blockIdx.y) + pass * ROWS * TILE_COLUMNS,
                      min(ROWS, p.s.rows - t.row), slices);
        else
            finish_rows<ROWS, EXTRAS <= 1 ? 4 : EXTRAS <= 3 ? 2 : 1>(a, p, t, slices);
    }
}

#if SPLIT
/* A block finishes one band of a tile. Without the last bound, ptxas may spill to fit more. */
IG_KERNEL(1, THREADS, 1)(const ig_product_arguments a) {
    tile t(a);
    t.row += blockIdx.y * BAND_ROWS;
    const sum *band = partial_tile(a, 0) + blockIdx.y * BAND_ROWS * TILE_COLUMNS;
    finish_rows<BAND_ROWS, 1>(a, product(a, t.place), t, {band, TILE_COLUMNS, TILE_SUMS, a.splits});
}
#endif
