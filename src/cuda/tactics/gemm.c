/* Products and convolutions in tiles: on the plain units, and on the tensor cores. */
#include <math.h>

#include "cuda/tactics/product.h"

enum { MATH_VARIANT, TILE_VARIANT, SPLIT_VARIANT };

typedef enum math { FP32, TF32, FP16, BF16, DP4A, INT8 } math;

static const struct {
    ig_dtype staged; /* in shared memory */
    bool on_tensor_cores;
    double products_per_cycle;
} maths[] = {
    [FP32] = {IG_FLOAT32, false, 100}, [TF32] = {IG_FLOAT32, true, 450},
    [FP16] = {IG_FLOAT16, true, 1024}, [BF16] = {IG_BFLOAT16, true, 1024},
    [DP4A] = {IG_UINT8, false, 220},   [INT8] = {IG_UINT8, true, 2048},
};

typedef struct tile {
    int rows, columns;
    int line_bytes; /* the depth of a slab */
    int warp_rows, warp_columns;
    int slices;   /* warps that divide a slab's depth */
    int stages;   /* at most */
    int passes;   /* in which the sums leave through shared memory */
    int resident; /* blocks whose registers fit a multiprocessor */
} tile;

enum { T128X128, T128X64, T64X64, T64X32, T32X32, T128X16, TILE_COUNT };

/* Two stages of any of these, and one pass, fit the 48 KiB that every card has. */
static const tile tensor_tiles[TILE_COUNT] = {
    [T128X128] = {128, 128, 64, 64, 64, 1, 4, 2, 2}, [T128X64] = {128, 64, 128, 64, 32, 1, 3, 1, 2},
    [T64X64] = {64, 64, 128, 32, 32, 1, 4, 1, 3},    [T64X32] = {64, 32, 128, 32, 32, 2, 4, 1, 3},
    [T32X32] = {32, 32, 256, 32, 32, 4, 4, 1, 3},    [T128X16] = {128, 16, 64, 32, 16, 1, 4, 1, 4},
};
static const tile plain_tiles[TILE_COUNT] = {
    [T128X64] = {128, 64, 64, 32, 64, 1, 3, 1, 3},
    [T64X64] = {64, 64, 64, 32, 32, 1, 4, 1, 4},
    [T32X32] = {32, 32, 128, 32, 32, 4, 4, 1, 4},
    [T128X16] = {128, 16, 64, 32, 16, 1, 4, 1, 4},
};

enum { WARP = 32, CHUNK_BYTES = 16, FIRST_WITH_ASYNC_COPIES = 80 };
/* Split-K is for products with few tiles, and leaves each block several slabs. */
enum { MOST_SPLIT_TILES = 256, LEAST_SPLIT_SLABS = 4, MOST_SPLITS = 32 };

static math math_of(const ig_tactic *tactic) {
    return (math)tactic->variant[MATH_VARIANT];
}

static const tile *tile_of(const ig_tactic *tactic) {
    return &(maths[math_of(tactic)].on_tensor_cores ? tensor_tiles
                                                    : plain_tiles)[tactic->variant[TILE_VARIANT]];
}

/* Of an element in shared memory. */
static int staged_bytes(const ig_tactic *tactic) {
    return ig_dtype_bits(maths[math_of(tactic)].staged) / 8;
}

static int chunk_width(const ig_tactic *tactic) {
    return CHUNK_BYTES / staged_bytes(tactic);
}

static int slab_depth(const ig_tactic *tactic) {
    return tile_of(tactic)->line_bytes / staged_bytes(tactic);
}

static int thread_count(const tile *t) {
    return t->rows / t->warp_rows * (t->columns / t->warp_columns) * t->slices * WARP;
}

static int stage_bytes(const tile *t) {
    return (t->rows + t->columns) * t->line_bytes;
}

static int64_t slab_count(const ig_tactic *tactic, const ig_gpu_product *p) {
    return ig_ceil_div(p->sizes.depth, slab_depth(tactic));
}

static int64_t tile_count(const tile *t, const ig_gpu_product *p) {
    int64_t each = ig_ceil_div(p->sizes.rows, t->rows) * ig_ceil_div(p->sizes.columns, t->columns);
    return ig_saturating_mul(each, p->places);
}

static bool copies_async(const ig_tactic *tactic, const ig_gpu_product *p,
                         const ig_backend *backend) {
    return backend->version >= FIRST_WITH_ASYNC_COPIES && p->element_bytes == staged_bytes(tactic);
}

/* A shallow product gets no stages that it cannot fill, which leaves room for more blocks. */
static int stage_count(const ig_tactic *tactic, const ig_gpu_product *known,
                       const ig_backend *backend) {
    const tile *t = tile_of(tactic);
    if (!copies_async(tactic, known, backend)) return 2;
    int64_t stages = ig_min(t->stages, (int64_t)ig_cuda_shared_limit(backend) / stage_bytes(t));
    if (known->sizes.depth != IG_DYNAMIC_SIZE) stages = ig_min(stages, slab_count(tactic, known));
    return (int)ig_max(2, stages);
}

/* Operands that pass through registers need room there, or the sums would spill. */
static int resident_blocks(const ig_tactic *tactic, const ig_gpu_product *known,
                           const ig_backend *backend) {
    int width = chunk_width(tactic), resident = tile_of(tactic)->resident;
    bool direct =
        copies_async(tactic, known, backend) &&
        ig_when_vectors((int32_t)known->sizes.channels.value, width) == IG_VECTORS_USUALLY &&
        ig_when_b_vectors(tactic, known, width) == IG_VECTORS_ALWAYS;
    return direct ? resident : resident - 1;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_product(tactic, node)) return false;
    ig_gpu_product p = ig_known_product(node, 0);
    if (math_of(tactic) != FP32 && p.dtype != maths[math_of(tactic)].staged) return false;
    if (!tactic->variant[SPLIT_VARIANT]) return true;
    p = ig_estimated_product(node, 0);
    return slab_count(tactic, &p) >= 2 * LEAST_SPLIT_SLABS &&
           tile_count(tile_of(tactic), &p) <= MOST_SPLIT_TILES;
}

/* ---- The cost model ---- */

/* What one slab of one block takes of a multiprocessor. */
static double slab_cycles(const ig_tactic *tactic, const ig_gpu_product *p) {
    const double shared_bytes_per_cycle = 128, cycles_per_chunk = 0.08, cycles_per_element = 0.12;
    const tile *t = tile_of(tactic);
    int depth = slab_depth(tactic), width = chunk_width(tactic);
    double computing = t->rows * t->columns * depth / maths[math_of(tactic)].products_per_cycle;
    double lines_read = t->rows * t->columns * (1.0 / t->warp_rows + 1.0 / t->warp_columns);
    double sharing = (lines_read * t->line_bytes + stage_bytes(t)) / shared_bytes_per_cycle;
    double lines = (double)(ig_min(t->rows, p->sizes.rows) + ig_min(t->columns, p->sizes.columns));
    double loading = lines * depth * p->element_bytes / IG_CACHE_BYTES_PER_CYCLE;
    int gathered = (p->sizes.channels.value % (uint32_t)width ? t->rows : 0) +
                   (ig_when_b_vectors(tactic, p, width) == IG_VECTORS_NEVER ? t->columns : 0);
    double addressing = (double)stage_bytes(t) / CHUNK_BYTES * cycles_per_chunk +
                        gathered * depth * cycles_per_element;
    return hypot(hypot(computing, sharing), loading) + addressing;
}

/* A multiprocessor takes the sum of its blocks' work, and once for each wave of blocks the waits
 * that nothing hides: for the first slab, at each barrier, and for the epilogue's loads. */
static double product_cycles(const ig_tactic *tactic, const ig_gpu_product *p, int64_t splits,
                             int units) {
    const double barrier_cycles = 60, cycles_per_sum = 0.1;
    const tile *t = tile_of(tactic);
    double slabs = (double)ig_ceil_div(slab_count(tactic, p), splits);
    double blocks = ceil((double)tile_count(t, p) * (double)splits / units);
    double finishing = t->rows * t->columns * cycles_per_sum * (1 + t->slices) / 2;
    double work = blocks * (slabs * slab_cycles(tactic, p) + finishing);
    double waits = 2 * IG_MEMORY_LATENCY + slabs * barrier_cycles;
    double cycles = work + ceil(blocks / t->resident) * waits;
    if (splits == 1) return cycles;
    double partial_bytes = blocks * t->rows * t->columns * sizeof(float);
    return cycles + IG_LAUNCH_CYCLES + 2 * partial_bytes / IG_CACHE_BYTES_PER_CYCLE;
}

/* A split tactic splits wherever it can, so that timing it against the others tells something. */
static int64_t split_count(const ig_tactic *tactic, const ig_gpu_product *p, int units) {
    int64_t slabs = slab_count(tactic, p), most = ig_min(MOST_SPLITS, slabs / LEAST_SPLIT_SLABS);
    if (!tactic->variant[SPLIT_VARIANT] || most < 2 ||
        tile_count(tile_of(tactic), p) > MOST_SPLIT_TILES)
        return 1;
    int64_t best = 2;
    for (int64_t splits = 3; splits <= most; splits++)
        if (product_cycles(tactic, p, splits, units) < product_cycles(tactic, p, best, units))
            best = splits;
    return ig_ceil_div(slabs, ig_ceil_div(slabs, best));
}

static double cost(const ig_tactic *tactic, const ig_node *node, int units) {
    ig_gpu_product p = ig_estimated_product(node, 0);
    double cycles = product_cycles(tactic, &p, split_count(tactic, &p, units), units);
    return ig_product_seconds(tactic, node, &p, cycles, units);
}

/* ---- Source and launches ---- */

static const char *source(const ig_tactic *tactic, const ig_node *node, const ig_backend *backend,
                          ig_arena *arena) {
    const tile *t = tile_of(tactic);
    ig_gpu_product p = ig_known_product(node, 0);
    ig_source s = {.arena = arena};
    ig_emit_product(&s, tactic, node, &p, chunk_width(tactic));
    ig_define(&s, "THREADS", thread_count(t));
    ig_define(&s, "TILE_ROWS", t->rows);
    ig_define(&s, "TILE_COLUMNS", t->columns);
    ig_define(&s, "WARP_ROWS", t->warp_rows);
    ig_define(&s, "WARP_COLUMNS", t->warp_columns);
    ig_define(&s, "LINE_BYTES", t->line_bytes);
    ig_define(&s, "WARP_CHUNKS", t->line_bytes / CHUNK_BYTES / t->slices);
    ig_define(&s, "WHOLE_SLABS", (int32_t)p.sizes.channels.value % slab_depth(tactic) == 0);
    ig_define(&s, "SLICES", t->slices);
    ig_define(&s, "STAGES", stage_count(tactic, &p, backend));
    ig_define(&s, "COPIES_ASYNC", copies_async(tactic, &p, backend));
    ig_define(&s, "SPLIT", tactic->variant[SPLIT_VARIANT]);
    ig_define(&s, "PASSES", t->passes);
    ig_define(&s, "RESIDENT_BLOCKS", resident_blocks(tactic, &p, backend));
    ig_emit(&s, "typedef %s staged;\n", ig_cuda_type(maths[math_of(tactic)].staged));
    if (!maths[math_of(tactic)].on_tensor_cores) {
        ig_emit_text(&s, ig_cuda_gemm_fma_cuh);
    } else {
        ig_define(&s, "B_IS_ROUNDED", tactic->pack != NULL);
        ig_emit_text(&s, ig_cuda_tensor_cores_cuh);
        ig_emit_text(&s, ig_cuda_gemm_mma_cuh);
    }
    ig_emit_text(&s, ig_cuda_gemm);
    return ig_source_text(&s);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_tactic *tactic = launch->tactic;
    const tile *t = tile_of(tactic);
    ig_gpu_product p = ig_launched_product(launch, 0), known = ig_known_product(launch->node, 0);
    ig_product_launch *state =
        ig_prepare_product(launch, arena, &p, chunk_width(tactic), t->rows, t->columns);
    int64_t splits = split_count(tactic, &p, launch->backend->units);
    state->arguments.splits = (int32_t)splits;
    state->arguments.split_depth =
        (int32_t)(ig_ceil_div(slab_count(tactic, &p), splits) * slab_depth(tactic));
    state->partial_sums_at = launch->scratch_bytes;
    if (splits > 1)
        launch->scratch_bytes +=
            (size_t)(tile_count(t, &p) * splits * t->rows * t->columns) * sizeof(float);
    int ring = stage_count(tactic, &known, launch->backend) * stage_bytes(t);
    int sums = t->slices * (t->rows / t->passes) * (t->columns + IG_SUMS_PADDING);
    state->grid.blocks[1] = splits;
    state->grid.threads = thread_count(t);
    state->grid.shared_bytes = (size_t)ig_max(ring, sums * (int64_t)sizeof(float));
}

static ig_status run(const ig_launch *launch) {
    const ig_product_launch *state = launch->state;
    ig_product_arguments arguments;
    IG_TRY(ig_begin_product(launch, &arguments));
    IG_TRY(ig_cuda_launch(launch, 0, state->grid, &arguments, sizeof arguments));
    if (arguments.splits == 1) return IG_OK;
    const tile *t = tile_of(launch->tactic);
    int band_rows = state->grid.threads * IG_OUTPUT_VECTOR / t->columns;
    int64_t bands = ig_ceil_div(ig_min(t->rows, arguments.sizes.rows), band_rows);
    ig_grid grid = {.blocks = {state->grid.blocks[0], bands}, .threads = state->grid.threads};
    return ig_cuda_launch(launch, 1, grid, &arguments, sizeof arguments);
}

#define LEAST_VERSION(math)                                                                        \
    ((math) == TF32 || (math) == BF16 ? 80 : (math) == FP16 || (math) == INT8 ? 75 : 0)
#define TILED(name, op, math, tile, split)                                                         \
    IG_PRODUCT_TACTIC(name, op),                                                                   \
        .variant = {(math), (tile), (split)}, .least_version = LEAST_VERSION(math),                \
        .uses_tf32 = (math) == TF32, .tolerance = (math) == TF32 ? 2e-3F : 0, .fits = fits,        \
        .cost = cost, .source = source, .prepare = prepare, .run = run

/* clang-format off */
#define COMMON_TILES(name, op, math)                                                               \
    {TILED(name "_128x64", op, math, T128X64, false), IG_PACKS_B},                                 \
    {TILED(name "_64x64", op, math, T64X64, false), IG_PACKS_B},                                   \
    {TILED(name "_32x32", op, math, T32X32, false), IG_PACKS_B},                                   \
    {TILED(name "_128x16", op, math, T128X16, false), IG_PACKS_B},                                 \
    {TILED(name "_64x64_split", op, math, T64X64, true), IG_PACKS_B}
#define TENSOR_TILES(name, op, math)                                                               \
    COMMON_TILES(name, op, math),                                                                  \
    {TILED(name "_128x128", op, math, T128X128, false), IG_PACKS_B},                               \
    {TILED(name "_64x32", op, math, T64X32, false), IG_PACKS_B},                                   \
    {TILED(name "_32x32_split", op, math, T32X32, true), IG_PACKS_B}
#define TRANSPOSED_TILES(name, math)                                                               \
    {TILED(name "_64x64", "ConvTranspose", math, T64X64, false), IG_PACKS_B},                      \
    {TILED(name "_128x16", "ConvTranspose", math, T128X16, false), IG_PACKS_B}
#define UNPACKED_TILES(name, math)                                                                 \
    {TILED(name "_64x64_unpacked", "MatMul", math, T64X64, false), IG_READS_B},                    \
    {TILED(name "_32x32_unpacked", "MatMul", math, T32X32, false), IG_READS_B}

const ig_tactic ig_cuda_gemm_tactics[] = {
    COMMON_TILES("matmul_fp32", "MatMul", FP32),
    TENSOR_TILES("matmul_tf32", "MatMul", TF32),
    TENSOR_TILES("matmul_fp16", "MatMul", FP16),
    TENSOR_TILES("matmul_bf16", "MatMul", BF16),
    UNPACKED_TILES("matmul_fp32", FP32),
    UNPACKED_TILES("matmul_tf32", TF32),
    UNPACKED_TILES("matmul_fp16", FP16),
    UNPACKED_TILES("matmul_bf16", BF16),

    COMMON_TILES("conv_fp32", "Conv", FP32),
    TENSOR_TILES("conv_tf32", "Conv", TF32),
    TENSOR_TILES("conv_fp16", "Conv", FP16),
    TENSOR_TILES("conv_bf16", "Conv", BF16),
    {TILED("conv_fp32_64x64_unpacked", "Conv", FP32, T64X64, false), IG_READS_FILTERS},
    {TILED("conv_fp16_64x64_unpacked", "Conv", FP16, T64X64, false), IG_READS_FILTERS},

    TRANSPOSED_TILES("conv_transpose_fp32", FP32),
    TRANSPOSED_TILES("conv_transpose_tf32", TF32),
    TRANSPOSED_TILES("conv_transpose_fp16", FP16),
    TRANSPOSED_TILES("conv_transpose_bf16", BF16),
    {TILED("conv_transpose_fp32_64x64_unpacked", "ConvTranspose", FP32, T64X64, false),
     IG_READS_FILTERS},

    COMMON_TILES("matmul_dp4a", "QMatMul", DP4A),
    TENSOR_TILES("matmul_int8", "QMatMul", INT8),
    COMMON_TILES("conv_dp4a", "QConv", DP4A),
    TENSOR_TILES("conv_int8", "QConv", INT8),
    {0},
};
/* clang-format on */
