/* The kernels around a generated compute<Index, N>, which gives N elements of the output.
 *
 * Kernel 0 serves every shape and alignment. Kernel 1 has LANES lanes and 32-bit indices. */

template <typename Index, int N>
IG_INLINE void store(const arguments &args, Index flat, pack<Result, N> elements) {
    store_pack(address<Result>(args.port[0], flat, quotient<Index>(flat, COLUMNS)), elements);
}

#ifdef TILE_ROWS

/* The output is a stack of matrices, whose columns are contiguous in the input. Each block reads a
 * tile down its columns, and writes it along its rows. */
template <typename Index, int N> IG_INLINE void run(const arguments &args) {
    constexpr int SIDE = GENERATED_TILE, STEP = GENERATED_THREADS / SIDE;
    __shared__ Result tile[SIDE][SIDE + (sizeof(Result) < 4 ? 4 / sizeof(Result) : 1)];
    const int lane = threadIdx.x % SIDE, warp = threadIdx.x / SIDE;
    const Index rows = TILE_ROWS, columns = TILE_COLUMNS;
    for (Index t = blockIdx.x; t < WORK; t += gridDim.x) {
        Index band = quotient<Index>(t, TILES_ACROSS);
        Index top = modulo<Index>(band, TILES_DOWN) * SIDE;
        Index left = modulo<Index>(t, TILES_ACROSS) * SIDE;
        Index corner = (quotient<Index>(band, TILES_DOWN) * rows + top) * columns + left;
#pragma unroll
        for (int i = 0; i < SIDE; i += STEP)
            if (top + lane < rows && left + warp + i < columns)
                tile[lane][warp + i] =
                    compute<Index, 1>(args, corner + lane * columns + warp + i).at[0];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < SIDE; i += STEP)
            if (top + warp + i < rows && left + lane < columns)
                store<Index, 1>(args, corner + (warp + i) * columns + lane, {tile[warp + i][lane]});
        __syncthreads();
    }
}

#else

template <typename Index, int N> IG_INLINE void run(const arguments &args) {
    const Index step = Index(gridDim.x) * GENERATED_THREADS * N;
#pragma unroll 1
    for (Index flat = (Index(blockIdx.x) * GENERATED_THREADS + threadIdx.x) * N; flat < WORK;
         flat += step)
        store<Index, N>(args, flat, compute<Index, N>(args, flat));
}

#endif

IG_KERNEL(0, GENERATED_THREADS)(const arguments args) {
    run<GeneralIndex, 1>(args);
}

#if HAS_FAST_KERNEL
IG_KERNEL(1, GENERATED_THREADS)(const arguments args) {
    run<int32_t, LANES>(args);
}
#endif
