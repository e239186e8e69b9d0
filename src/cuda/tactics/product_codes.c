/* What QMatMul and QConv add to the weights, source and launches of a product. */
#include <string.h>

#include "cuda/tactics/product.h"
#include "ops/fused/quantized.h"

_Static_assert((int)IG_PRODUCT_ROUNDINGS == (int)IG_MAX_INSTRUCTIONS, "any instruction may round");

enum { VECTOR_BYTES = 16, WARPS = IG_PREPARING_THREADS / 32, MOST_BLOCKS_ALONG_Y = 65535 };
enum { SCALES, SUMS, ZERO_POINTS, CHANNEL_ARRAYS };

/* A depthwise product's weights have no zero points left. */
static bool sums_patches(const ig_gpu_product *p, const ig_node *node) {
    return !p->is_depthwise && ig_get_layer_coding(node).w_zero_points;
}

/* ---- Weights ---- */

static int64_t channel_count(const ig_gpu_product *p) {
    return (int64_t)p->sizes.groups.value * p->sizes.columns;
}

/* Where one of the arrays that follow the weights starts. */
static size_t array_offset(const ig_gpu_product *p, int array) {
    int64_t channels = channel_count(p);
    int64_t each = p->is_depthwise ? p->kernel_taps * (int64_t)sizeof(int16_t)
                                   : ig_packed_weight_steps(p).column;
    return (size_t)(ig_round_up(channels * each, VECTOR_BYTES) +
                    array * ig_round_up(channels * (int64_t)sizeof(int32_t), VECTOR_BYTES));
}

size_t ig_coded_weight_bytes(const ig_gpu_product *p) {
    return array_offset(p, CHANNEL_ARRAYS);
}

static void sum_columns(const ig_gpu_product *p, const int8_t *weights, int32_t *sums) {
    int64_t length = ig_packed_weight_steps(p).column;
    for (int64_t c = 0; c < channel_count(p); c++)
        for (int64_t k = 0; k < length; k++) sums[c] += weights[c * length + k];
}

/* In place, and so from the end. */
static void center_filters(const ig_gpu_product *p, void *weights, const int32_t *zero_points,
                           int32_t *sums) {
    int64_t channels = channel_count(p);
    for (int64_t i = channels * p->kernel_taps - 1; i >= 0; i--) {
        int16_t centered = (int16_t)(((const int8_t *)weights)[i] - zero_points[i % channels]);
        memcpy((int16_t *)weights + i, &centered, sizeof centered);
        sums[i % channels] += centered;
    }
}

void ig_pack_codes(const ig_gpu_product *p, const ig_node *node, void *packed) {
    ig_layer_coding coding = ig_get_layer_coding(node);
    char *bytes = packed;
    int32_t *sums = (int32_t *)(bytes + array_offset(p, SUMS));
    int32_t *zero_points = (int32_t *)(bytes + array_offset(p, ZERO_POINTS));
    memcpy(bytes + array_offset(p, SCALES), coding.w_scales,
           (size_t)channel_count(p) * sizeof(float));
    for (int64_t c = 0; coding.w_zero_points && c < channel_count(p); c++)
        zero_points[c] = (int32_t)coding.w_zero_points[c];
    if (p->is_depthwise)
        center_filters(p, packed, zero_points, sums);
    else
        sum_columns(p, packed, sums);
}

/* ---- Source ---- */

void ig_emit_coded_arithmetic(ig_source *source, const ig_node *node) {
    ig_define(source, "DYNAMIC", ig_get_layer_coding(node).dynamic);
    ig_emit_text(source, ig_cuda_product_codes_cuh);
}

void ig_emit_coded_output(ig_source *source, const ig_node *node, const ig_gpu_product *p) {
    int coded_extras = 0;
    for (int i = IG_FIRST_EXTRA; i < node->in_count; i++)
        coded_extras |= (node->in[i]->fact.type.dtype == IG_UINT8) << (i - IG_FIRST_EXTRA);
    ig_define(source, "CODED_EXTRAS", coded_extras);
    ig_define(source, "SUMS_PATCHES", sums_patches(p, node));
    ig_emit(source, "typedef %s result;\n", ig_gives_codes(node) ? "uint8_t" : "float");
    ig_emit_rounding_program(source, "epilogue", node);
    ig_emit_text(source, ig_cuda_product_coded_output_cuh);
    ig_emit_text(source, ig_cuda_product_encode);
}

/* ---- Launches ---- */

/* Returns its offset. */
static size_t take_scratch(ig_launch *launch, int64_t count, size_t size) {
    size_t offset = launch->scratch_bytes;
    launch->scratch_bytes += (size_t)ig_round_up(count * (int64_t)size, VECTOR_BYTES);
    return offset;
}

/* The codes come first in the scratch, in rows that start on a vector. */
static void prepare_encoding(ig_launch *launch, ig_dynamic dynamic) {
    ig_product_launch *state = launch->state;
    ig_product_arguments *a = &state->arguments;
    ig_product_codes *c = &a->codes;
    const ig_tensor *x = launch->in[0];
    c->float_rows = (int32_t)ig_count_between(x, 0, x->rank - 1);
    c->float_columns = (int32_t)x->dim[x->rank - 1];
    c->float_stride = a->a.stride;
    a->a.stride = (int32_t)ig_round_up(c->float_columns, VECTOR_BYTES);
    (void)take_scratch(launch, c->float_rows, (size_t)a->a.stride);
    bool by_rows = dynamic == IG_DYNAMIC_ROWS;
    if (!by_rows)
        c->range_count = (int32_t)ig_min(ig_ceil_div(c->float_rows + 1, WARPS), IG_MOST_RANGES);
    state->ranges_at = take_scratch(launch, c->range_count, 2 * sizeof(float));
    state->codings_at = take_scratch(launch, by_rows ? c->float_rows : 1, sizeof *c->codings);
}

void ig_prepare_codes(ig_launch *launch) {
    ig_product_launch *state = launch->state;
    const ig_gpu_product *p = &state->product;
    ig_layer_coding coding = ig_get_layer_coding(launch->node);
    state->arguments.codes.x = (ig_product_coding){coding.x.scale, coding.x.zero_point};
    ig_get_roundings(launch->node, state->arguments.codes.roundings);
    if (coding.dynamic) prepare_encoding(launch, coding.dynamic);
    state->sums_patches = sums_patches(p, launch->node);
    if (state->sums_patches)
        state->patch_sums_at =
            take_scratch(launch, (int64_t)p->places * p->sizes.rows, sizeof(int32_t));
}

void ig_bind_codes(const ig_launch *launch, ig_product_arguments *a) {
    const ig_product_launch *state = launch->state;
    const char *packed = launch->packed;
    char *scratch = launch->scratch;
    ig_product_codes *c = &a->codes;
    c->w_scales = (const float *)(packed + array_offset(&state->product, SCALES));
    c->w_sums = (const int32_t *)(packed + array_offset(&state->product, SUMS));
    c->w_zero_points = (const int32_t *)(packed + array_offset(&state->product, ZERO_POINTS));
    if (state->sums_patches) c->patch_sums = (int32_t *)(scratch + state->patch_sums_at);
    if (launch->in[0]->dtype == IG_UINT8) return;
    c->floats = a->a.data;
    a->a.data = scratch;
    c->ranges = (float *)(scratch + state->ranges_at);
    c->codings = (ig_product_coding *)(scratch + state->codings_at);
}

static ig_status launch_blocks(const ig_launch *launch, int kernel, int64_t across, int64_t down,
                               const ig_product_arguments *a) {
    ig_grid grid = {.blocks = {across, down}, .threads = IG_PREPARING_THREADS};
    return ig_cuda_launch(launch, kernel, grid, a, sizeof *a);
}

ig_status ig_launch_encoding(const ig_launch *launch, const ig_product_arguments *a) {
    enum { RESIDENT_BLOCKS = 8 };
    const ig_product_codes *c = &a->codes;
    int64_t blocks = ig_min(ig_ceil_div(c->float_rows, WARPS),
                            (int64_t)RESIDENT_BLOCKS * launch->backend->units);
    if (c->range_count) IG_TRY(launch_blocks(launch, IG_FIND_RANGES, c->range_count, 1, a));
    if (c->codings) IG_TRY(launch_blocks(launch, IG_ENCODE_ROWS, blocks, 1, a));
    if (!c->patch_sums) return IG_OK;
    return launch_blocks(launch, IG_SUM_PATCHES, ig_ceil_div(a->sizes.rows, WARPS),
                         ig_min(a->sizes.groups.value, MOST_BLOCKS_ALONG_Y), a);
}

double ig_encoding_cycles(const ig_gpu_product *p, const ig_node *node) {
    ig_dynamic dynamic = ig_get_layer_coding(node).dynamic;
    int launches = (dynamic == IG_DYNAMIC_TENSOR) + (dynamic != IG_STATIC) + sums_patches(p, node);
    return (double)launches * IG_LAUNCH_CYCLES;
}
