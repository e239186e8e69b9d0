/* Convolutions, plain and transposed, with one input channel in each group. */
#include <math.h>

#include "cuda/tactics/product.h"

enum { PIXELS_VARIANT };
enum { THREADS = 128, MOST_PHASES = 65535, MOST_UNROLLED_TAPS = 9 };
/* The inputs and weights of one line of the kernel have to fit in registers. */
enum { MOST_LINE_VECTORS = 20 };

static int pixels_of(const ig_tactic *tactic) {
    return tactic->variant[PIXELS_VARIANT];
}

static int64_t filter_count(const ig_gpu_product *p) {
    return (int64_t)p->sizes.groups.value * p->sizes.columns;
}

static int64_t phase_count(const ig_gpu_product *p) {
    return p->places / p->sizes.groups.value;
}

/* The filters of one thread. */
static int vector_width(const ig_tactic *tactic, const ig_gpu_product *p) {
    bool whole = p->sizes.columns == 1 && filter_count(p) % IG_OUTPUT_VECTOR == 0;
    return tactic->pack && whole ? IG_OUTPUT_VECTOR : 1;
}

/* The inputs that a thread reads along the last axis. */
static int64_t line_span(const ig_gpu_product *p) {
    const ig_product_axis *last = &p->sizes.axis[p->axes - 1];
    return (int64_t)(p->pixels - 1) * last->stride + (int64_t)(last->kernel - 1) * last->dilation +
           1;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_product(tactic, node)) return false;
    ig_gpu_product p = ig_known_product(node, pixels_of(tactic));
    if (p.too_large || p.sizes.channels.value != 1 || phase_count(&p) > MOST_PHASES) return false;
    if (p.sizes.rows * filter_count(&p) > IG_MOST_PRODUCT_SIZE) return false;
    return p.pixels == 1 || line_span(&p) + p.sizes.axis[p.axes - 1].kernel <= MOST_LINE_VECTORS;
}

static double cost(const ig_tactic *tactic, const ig_node *node, int units) {
    const double resident_blocks = 8, cycles_per_load = 10, loads_in_flight = 18;
    ig_gpu_product p = ig_estimated_product(node, pixels_of(tactic));
    int width = vector_width(tactic, &p);
    double threads = (double)p.sizes.rows * (double)filter_count(&p) / width;
    double blocks = ceil(ceil(threads / THREADS) * (double)phase_count(&p) / units);
    double taps = p.sizes.depth, line_taps = p.sizes.axis[p.axes - 1].kernel;
    double loads = taps + (p.pixels == 1 ? taps : taps / line_taps * (double)line_span(&p));
    double work = blocks * (loads * cycles_per_load + (taps + 8) * p.pixels * width);
    double waits = (1 + loads / loads_in_flight) * IG_MEMORY_LATENCY;
    double cycles = work + ceil(blocks / resident_blocks) * waits;
    return ig_product_seconds(tactic, node, &p, cycles, units);
}

/* For each tap, all the filters. */
static ig_weight_steps packed_steps(const ig_gpu_product *p) {
    return (ig_weight_steps){.matrix = p->sizes.columns, .column = 1, .tap = filter_count(p)};
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    ig_gpu_product p = ig_known_product(node, pixels_of(tactic));
    return p.coded ? ig_coded_weight_bytes(&p) : ig_tensor_bytes(node->in[1]->fact.constant);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    ig_gpu_product p = ig_known_product(node, pixels_of(tactic));
    ig_lay_out_weights(&p, in[1], packed_steps(&p), packed);
    if (p.coded) ig_pack_codes(&p, node, packed);
}

static const char *source(const ig_tactic *tactic, const ig_node *node, const ig_backend *backend,
                          ig_arena *arena) {
    (void)backend;
    ig_gpu_product p = ig_known_product(node, pixels_of(tactic));
    const ig_product_axis *last = &p.sizes.axis[p.axes - 1];
    ig_source s = {.arena = arena};
    ig_emit_product(&s, tactic, node, &p, vector_width(tactic, &p));
    ig_define(&s, "THREADS", THREADS);
    ig_define(&s, "VECTOR", vector_width(tactic, &p));
    ig_define(&s, "TAPS_UNROLLED", ig_max(1, ig_min(p.sizes.depth, MOST_UNROLLED_TAPS)));
    ig_define(&s, "LAST_KERNEL", last->kernel);
    ig_define(&s, "LAST_STRIDE", last->stride);
    ig_define(&s, "LAST_DILATION", last->dilation);
    ig_emit_text(&s, ig_cuda_depthwise);
    return ig_source_text(&s);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    ig_gpu_product p = ig_launched_product(launch, pixels_of(launch->tactic));
    int width = vector_width(launch->tactic, &p);
    int64_t vectors = filter_count(&p) / width, threads = ig_saturating_mul(vectors, p.sizes.rows);
    p.too_large |= threads > IG_MOST_PRODUCT_SIZE;
    ig_product_launch *state = ig_prepare_product(launch, arena, &p, width, 1, 1);
    if (p.too_large) return;
    state->a_run = state->y_run = filter_count(&p);
    state->arguments.column_tiles = ig_cuda_divisor(vectors);
    if (launch->tactic->pack) state->arguments.b_steps = packed_steps(&p);
    state->grid =
        (ig_grid){.blocks = {ig_ceil_div(threads, THREADS), phase_count(&p)}, .threads = THREADS};
}

#define DEPTHWISE(name, op, pixels)                                                                \
    IG_PRODUCT_TACTIC(name, op), .variant = {(pixels)}, .fits = fits, .cost = cost,                \
                                 .source = source, .prepare = prepare, .run = ig_run_product
#define PACKS IG_PACKS_WITH(packed_bytes, pack)

const ig_tactic ig_cuda_depthwise_tactics[] = {
    {DEPTHWISE("depthwise", "Conv", 1), PACKS},
    {DEPTHWISE("depthwise_4_pixels", "Conv", 4), PACKS},
    {DEPTHWISE("depthwise_unpacked", "Conv", 1), IG_READS_FILTERS},
    {DEPTHWISE("depthwise_transpose", "ConvTranspose", 1), PACKS},
    {DEPTHWISE("depthwise_int8", "QConv", 1), PACKS},
    {DEPTHWISE("depthwise_int8_4_pixels", "QConv", 4), PACKS},
    {0},
};
