/* ScaledConv. Each task scales its own block of pixels into cache, and multiplies that. */
#include "cpu/kernels/patches.h"
#include "ops/fused/fused.h"
#include "passes/exact.h"

enum { SPLIT_VARIANT, PAIRED_VARIANT };
enum { PIXELS_AHEAD = 4, LINE_FLOATS = IG_CACHE_LINE / sizeof(float) };

typedef struct scaled {
    ig_blocks blocks;
    ig_epilogue epilogue;
    int64_t image_pixels;
    float floor;
    int64_t stride; /* of the scaled pixels: an odd number of cache lines */
    ig_workspace pixels, scaled_rows;
} scaled;

static bool is_paired(const ig_tactic *tactic) {
    return tactic->variant[PAIRED_VARIANT];
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_fits_conv(tactic, node)) return false;
    const ig_tensor *w = node->in[1]->fact.constant;
    return !is_paired(tactic) ||
           (ig_suits_pairing(w->dim[1], w->dim[0]) && !ig_is_exact_product(node));
}

/* Tasks on the same pixels follow each other, so that a thread scales them once. */
static ig_blocks plan_blocks(const ig_tactic *tactic, const ig_tensor *x, const ig_tensor *w,
                             int threads) {
    ig_extent e = {1, ig_count_between(x, 0, x->rank - 1), w->dim[1], w->dim[0]};
    return ig_plan_paired_blocks(e, tactic->variant[SPLIT_VARIANT], threads);
}

static double cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    ig_tensor x = ig_estimated_shape(node->in[0]);
    ig_blocks b = plan_blocks(tactic, &x, node->in[1]->fact.constant, threads);
    double scaling = 2 * (double)ig_count(&x) / IG_LANES * ceil(b.threads / (double)b.row_blocks);
    return ig_blocks_seconds(&b,
                             scaling + (is_paired(tactic) ? ig_paired_cycles : ig_gemm_cycles)(&b));
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    const int64_t *dim = node->in[1]->fact.constant->dim;
    return (size_t)(is_paired(tactic) ? ig_paired_floats : ig_packed_floats)(dim[1], dim[0]) *
           sizeof(float);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)node;
    ig_pack_filters(packed, in[1]->data, in[1]->dim[1], 1, in[1]->dim[0]);
    if (is_paired(tactic)) ig_pair_weights(packed, in[1]->dim[1], in[1]->dim[0]);
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    scaled *s = launch->state = IG_NEW(arena, scaled, 1);
    s->blocks = plan_blocks(launch->tactic, x, launch->in[1], launch->threads);
    s->epilogue = ig_prepare_epilogue(launch, arena);
    s->image_pixels = ig_count_between(x, 1, x->rank - 1);
    s->floor = ig_attr_int(launch->node, "relu") ? 0 : -INFINITY;
    s->stride = ig_round_up(s->blocks.extent.depth, LINE_FLOATS) | LINE_FLOATS;
    s->pixels = ig_reserve_workspace(
        launch, s->blocks.threads, ig_block_rows(&s->blocks) * s->stride * (int64_t)sizeof(float));
    if (is_paired(launch->tactic)) s->scaled_rows = ig_reserve_scaled_rows(launch, &s->blocks);
}

/* The scale or shift of an image, or NULL. */
static const float *vector_of(const ig_tensor *t, int64_t image) {
    if (!t) return NULL;
    return (const float *)t->data + (t->dim[0] == 1 ? 0 : image * t->dim[t->rank - 1]);
}

IG_INLINE void scale_vector(float *to, const float *from, const float *scale, const float *shift,
                            ig_vec floor, int64_t c, int64_t lanes) {
    ig_vec v = ig_load_upto(from + c, lanes) * ig_load_upto(scale + c, lanes);
    if (shift) v += ig_load_upto(shift + c, lanes);
    ig_store(to + c, ig_vmax(floor, v));
}

static void scale_pixels(const ig_launch *launch, const ig_block *block, float *to) {
    const scaled *s = launch->state;
    int64_t channels = s->blocks.extent.depth, stride = ig_row_stride(launch->in[0]);
    ig_vec floor = ig_splat(s->floor);
    for (int64_t row = block->row; row < block->row + block->rows; row++, to += s->stride) {
        const float *from = (const float *)launch->in[0]->data + row * stride;
        const float *scale = vector_of(launch->in[IG_INPUT_SCALE], row / s->image_pixels);
        const float *shift = vector_of(launch->in[IG_INPUT_SHIFT], row / s->image_pixels);
        uintptr_t ahead = (uintptr_t)from + PIXELS_AHEAD * (uintptr_t)stride * sizeof(float);
        int64_t c = 0;
        for (; c + 2 * IG_LANES <= channels; c += 2 * IG_LANES) {
            __builtin_prefetch((const void *)(ahead + (uintptr_t)c * sizeof(float)), 0, 2);
            IG_EACH (j, 2) scale_vector(to, from, scale, shift, floor, c + j * IG_LANES, IG_LANES);
        }
        for (; c < channels; c += IG_LANES)
            scale_vector(to, from, scale, shift, floor, c, channels - c);
    }
}

static void run_task(void *argument, int64_t task, int worker) {
    ig_job *job = argument;
    const ig_launch *launch = job->launch;
    const scaled *s = launch->state;
    ig_block block = ig_block_at(&s->blocks, task);
    float *pixels = ig_workspace_of(launch, s->pixels, worker);
    bool held = ig_holds_rows(job, worker, &block);
    if (!held) scale_pixels(launch, &block, pixels);
    ig_product p = ig_block_product(&s->blocks, task, &block, launch->packed);
    p.a = pixels;
    p.a_stride = s->stride;
    ig_aim_at_output(&p, launch, &s->epilogue, block.row, block.column);
    if (is_paired(launch->tactic)) {
        ig_paired weights = ig_paired_at(launch->packed, p.depth, s->blocks.extent.columns);
        ig_paired_gemm(&p, &weights, ig_workspace_of(launch, s->scaled_rows, worker), held);
    } else {
        ig_gemm(&p);
    }
    ig_finish_output(launch, &s->epilogue, block.row, block.rows, block.column, block.columns);
}

static ig_status run(const ig_launch *launch) {
    const scaled *s = launch->state;
    ig_run_blocks(launch, &s->blocks, run_task);
    return IG_OK;
}

#define SCALED(name_, split, paired)                                                               \
    .name = (name_), .op = "ScaledConv", .domain = IG_INGOT_DOMAIN,                                \
    .variant = {(split), (paired)},                                                                \
    .strided_inputs = ~(IG_INPUT(1) | IG_INPUT(IG_INPUT_SCALE) | IG_INPUT(IG_INPUT_SHIFT)),        \
    .strided_outputs = IG_ALL_PORTS, IG_PACKS_WEIGHTS(packed_bytes, pack), .fits = fits,           \
    .cost = cost, .prepare = prepare, .run = run

const ig_tactic IG_ISA(ig_scaled_conv_tactics)[] = {
    {SCALED("scaled_conv_by_pixels", IG_SPLIT_ROWS, false)},
    {SCALED("scaled_conv_by_filters", IG_SPLIT_COLUMNS, false)},
    {SCALED("scaled_conv_paired_by_pixels", IG_SPLIT_ROWS, true)},
    {SCALED("scaled_conv_paired_by_filters", IG_SPLIT_COLUMNS, true)},
    {0},
};
