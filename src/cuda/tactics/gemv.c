/* Products with few rows or few columns, where tiles would be mostly empty. */
#include <math.h>

#include "cuda/tactics/product.h"

enum { ROWS_VARIANT };
enum { THREADS = 128, WARP = 32, VECTOR_BYTES = 16 };
/* Tiles do better once both the rows and the columns are more than this. */
enum { MOST_SHORT_SIDE = 16 };
/* With fewer sums than this, a warp for each would leave most of a card idle. */
enum { FEW_SUMS = 1024 };

static int vector_width(const ig_gpu_product *p) {
    return VECTOR_BYTES / p->element_bytes;
}

/* The threads that share a sum. This goes into the source, so it follows the constant sizes. */
static int team_size(const ig_gpu_product *known) {
    if (known->sizes.depth == IG_DYNAMIC_SIZE) return WARP;
    int64_t vectors = ig_ceil_div(known->sizes.depth, vector_width(known));
    bool few = known->sizes.columns != IG_DYNAMIC_SIZE && known->sizes.columns < FEW_SUMS &&
               known->sizes.rows <= MOST_SHORT_SIDE;
    if (few && vectors >= 2 * THREADS) return THREADS;
    int team = 1;
    while (team < WARP && 2 * team < vectors) team *= 2;
    return team;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_product(tactic, node)) return false;
    ig_gpu_product p = ig_estimated_product(node, 0);
    bool reads_along_b = tactic->pack || p.swaps_b || p.sizes.columns == 1;
    return reads_along_b && ig_min(p.sizes.rows, p.sizes.columns) <= MOST_SHORT_SIDE;
}

static double cost(const ig_tactic *tactic, const ig_node *node, int units) {
    const double resident_blocks = 8, loads_in_flight = 4, cycles_per_sum = 16;
    ig_gpu_product p = ig_estimated_product(node, 0), known = ig_known_product(node, 0);
    int rows = tactic->variant[ROWS_VARIANT], team = team_size(&known), width = vector_width(&p);
    if (p.sizes.channels.value % (uint32_t)width ||
        ig_when_b_vectors(tactic, &p, width) == IG_VECTORS_NEVER)
        width = 1;
    double tiles = (double)ig_ceil_div(p.sizes.rows, rows) *
                   (double)ig_ceil_div(p.sizes.columns, THREADS / team) * p.places;
    double blocks = ceil(tiles / units), steps = (double)ig_ceil_div(p.sizes.depth, team * width);
    double per_product = p.coded ? (width > 1 ? 0.5 : 1) : p.dtype == IG_FLOAT32 ? 1 : 3;
    /* For each step of a block, whose four warps issue side by side. */
    double issuing = (rows + 1) * (6 + 4 * p.axes) + rows * width * per_product;
    double loading = (double)(THREADS * width * p.element_bytes) / IG_CACHE_BYTES_PER_CYCLE;
    double work = blocks * (steps * hypot(issuing, loading) + rows * cycles_per_sum);
    double waits = (1 + ceil(steps / loads_in_flight)) * IG_MEMORY_LATENCY;
    double cycles = work + ceil(blocks / resident_blocks) * waits;
    return ig_product_seconds(tactic, node, &p, cycles, units);
}

static const char *source(const ig_tactic *tactic, const ig_node *node, const ig_backend *backend,
                          ig_arena *arena) {
    (void)backend;
    ig_gpu_product p = ig_known_product(node, 0);
    ig_source s = {.arena = arena};
    ig_emit_product(&s, tactic, node, &p, vector_width(&p));
    ig_define(&s, "THREADS", THREADS);
    ig_define(&s, "TEAM", team_size(&p));
    ig_define(&s, "TEAM_ROWS", tactic->variant[ROWS_VARIANT]);
    ig_define(&s, "VECTOR", vector_width(&p));
    ig_emit_text(&s, ig_cuda_gemv);
    return ig_source_text(&s);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    ig_gpu_product p = ig_launched_product(launch, 0), known = ig_known_product(launch->node, 0);
    ig_product_launch *state =
        ig_prepare_product(launch, arena, &p, vector_width(&p),
                           launch->tactic->variant[ROWS_VARIANT], THREADS / team_size(&known));
    state->grid.threads = THREADS;
}

#define GEMV(name, op, rows)                                                                       \
    IG_PRODUCT_TACTIC(name, op), .variant = {(rows)}, .fits = fits, .cost = cost,                  \
                                 .source = source, .prepare = prepare, .run = ig_run_product

const ig_tactic ig_cuda_gemv_tactics[] = {
    {GEMV("matmul_1_row", "MatMul", 1), IG_PACKS_B},
    {GEMV("matmul_4_rows", "MatMul", 4), IG_PACKS_B},
    {GEMV("matmul_1_row_unpacked", "MatMul", 1), IG_READS_B},
    {GEMV("conv_1_pixel", "Conv", 1), IG_PACKS_B},
    {GEMV("matmul_1_row_int8", "QMatMul", 1), IG_PACKS_B},
    {GEMV("matmul_4_rows_int8", "QMatMul", 4), IG_PACKS_B},
    {GEMV("conv_1_pixel_int8", "QConv", 1), IG_PACKS_B},
    {0},
};
