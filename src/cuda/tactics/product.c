/* The source and arguments that all the kernels of products share. */
#include "cuda/tactics/product.h"

#include <inttypes.h>

#include "graph/program.h"
#include "ops/fused/fused.h"

_Static_assert(IG_PRODUCT_EXTRAS == IG_MAX_OPERANDS - 1, "a product has room for any epilogue");

/* ---- Source ---- */

static void emit_size(ig_source *source, const char *owner, const char *name, int32_t size) {
    if (size != IG_DYNAMIC_SIZE) ig_emit(source, "    %s.%s = %" PRId32 ";\n", owner, name, size);
}

static void emit_divisor(ig_source *source, const char *owner, const char *name, ig_divisor d) {
    if ((int32_t)d.value != IG_DYNAMIC_SIZE)
        ig_emit(source, "    %s.%s = {%" PRIu32 "u, %" PRIu32 "u, %" PRIu32 "u};\n", owner, name,
                d.value, d.multiplier, d.shift);
}

/* A function that overwrites the constant sizes, from where the compiler spreads them. */
static void emit_known_sizes(ig_source *source, const ig_gpu_product *p) {
    ig_emit(source, "IG_INLINE ig_product_sizes known_sizes(ig_product_sizes s) {\n");
    emit_size(source, "s", "rows", p->sizes.rows);
    emit_size(source, "s", "columns", p->sizes.columns);
    emit_size(source, "s", "depth", p->sizes.depth);
    emit_divisor(source, "s", "channels", p->sizes.channels);
    emit_divisor(source, "s", "groups", p->sizes.groups);
    for (int i = 0; i < p->axes; i++) {
        const ig_product_axis *axis = &p->sizes.axis[i];
        const char *owner = ig_format(source->arena, "s.axis[%d]", i);
        emit_size(source, owner, "input", axis->input);
        emit_size(source, owner, "output", axis->output);
        emit_size(source, owner, "kernel", axis->kernel);
        emit_size(source, owner, "stride", axis->stride);
        emit_size(source, owner, "dilation", axis->dilation);
        emit_size(source, owner, "pad", axis->pad);
        emit_size(source, owner, "common", axis->common);
        emit_divisor(source, owner, "positions", axis->positions);
        emit_divisor(source, owner, "taps", axis->taps);
    }
    ig_emit(source, "    return s;\n}\n");
}

int ig_when_vectors(int32_t length, int width) {
    if (length == IG_DYNAMIC_SIZE) return IG_VECTORS_MAYBE;
    return length % width ? IG_VECTORS_NEVER : IG_VECTORS_USUALLY;
}

int ig_when_b_vectors(const ig_tactic *tactic, const ig_gpu_product *p, int width) {
    int along_channels = ig_when_vectors((int32_t)p->sizes.channels.value, width);
    if (tactic->pack)
        return p->transposed && along_channels == IG_VECTORS_NEVER ? IG_VECTORS_NEVER
                                                                   : IG_VECTORS_ALWAYS;
    bool channels_adjoin = p->convolves ? !p->transposed && p->kernel_taps == 1 : p->swaps_b;
    return channels_adjoin ? along_channels : IG_VECTORS_NEVER;
}

void ig_emit_product(ig_source *source, const ig_tactic *tactic, const ig_node *node,
                     const ig_gpu_product *p, int width) {
    ig_define(source, "AXES", p->axes);
    ig_define(source, "BATCH_AXES", p->batch_axes);
    ig_define(source, "TRANSPOSED", p->transposed);
    ig_define(source, "PIXELS", p->pixels);
    ig_define(source, "A_VECTORS", ig_when_vectors((int32_t)p->sizes.channels.value, width));
    ig_define(source, "B_VECTORS", ig_when_b_vectors(tactic, p, width));
    ig_define(source, "Y_VECTORS", ig_when_vectors(p->sizes.columns, IG_OUTPUT_VECTOR));
    ig_define(source, "B_BY_TAPS", p->transposed || (p->axes && !tactic->pack));
    ig_define(source, "B_ROW_MAJOR", !p->convolves && !p->swaps_b && !tactic->pack);
    ig_define(source, "HAS_BIAS", ig_input(node, 2) != NULL);
    ig_define(source, "EXTRAS", ig_max(0, node->in_count - IG_FIRST_EXTRA));
    ig_emit_text(source, ig_cuda_product_h);
    emit_known_sizes(source, p);
    ig_emit_text(source, ig_cuda_tiles_cuh);
    if (p->coded) {
        ig_emit_coded_arithmetic(source, node);
        ig_emit_text(source, ig_cuda_product_operands_cuh);
        ig_emit_coded_output(source, node, p);
        return;
    }
    ig_emit(source, "typedef %s element;\n", ig_cuda_type(p->dtype));
    ig_emit_program(source, "epilogue", node);
    ig_emit_text(source, ig_cuda_product_floats_cuh);
    ig_emit_text(source, ig_cuda_product_operands_cuh);
    ig_emit_text(source, ig_cuda_product_output_cuh);
}

/* ---- Launches ---- */

static void find_batch_steps(const ig_launch *launch, int axes, ig_batch_axis *batch) {
    int64_t steps[2][IG_MAX_RANK];
    for (int i = 0; i < 2; i++) {
        const ig_tensor *t = launch->in[i];
        ig_tensor matrices = ig_tensor_of(t->dtype, t->rank - 2, t->dim);
        ig_broadcast_strides(&matrices, axes, steps[i]);
    }
    for (int i = 0; i < axes; i++)
        batch[i] = (ig_batch_axis){ig_cuda_divisor(launch->out[0]->dim[i]), (int32_t)steps[0][i],
                                   (int32_t)steps[1][i]};
}

static int32_t narrow_stride(ig_gpu_product *p, const ig_tensor *t) {
    p->too_large |= ig_row_stride(t) > INT32_MAX / p->element_bytes;
    return (int32_t)ig_min(ig_row_stride(t), INT32_MAX);
}

ig_product_launch *ig_prepare_product(ig_launch *launch, ig_arena *arena, const ig_gpu_product *p,
                                      int width, int tile_rows, int tile_columns) {
    ig_product_launch *state = launch->state = IG_NEW(arena, ig_product_launch, 1);
    ig_product_arguments *a = &state->arguments;
    state->product = *p;
    state->width = width;
    state->a_run = p->sizes.channels.value;
    state->y_run = p->sizes.columns;
    a->sizes = p->sizes;
    a->a.stride = narrow_stride(&state->product, launch->in[0]);
    a->y.stride = narrow_stride(&state->product, launch->out[0]);
    for (int i = IG_FIRST_EXTRA; i < launch->in_count; i++) {
        const ig_tensor *extra = launch->in[i];
        if (ig_count_between(extra, 0, extra->rank - 1) > 1)
            a->extra[i - IG_FIRST_EXTRA].stride = narrow_stride(&state->product, extra);
    }
    a->row_tiles = ig_cuda_divisor(ig_ceil_div(p->sizes.rows, tile_rows));
    a->column_tiles = ig_cuda_divisor(ig_ceil_div(p->sizes.columns, tile_columns));
    if (p->too_large) return state;
    if (p->coded) ig_prepare_codes(launch);
    if (p->batch_axes) find_batch_steps(launch, p->batch_axes, a->batch);
    a->b_steps =
        launch->tactic->pack ? ig_packed_weight_steps(p) : ig_given_weight_steps(p, launch->in[1]);
    state->grid.blocks[0] =
        ig_saturating_mul((int64_t)a->row_tiles.value * a->column_tiles.value, p->places);
    return state;
}

/* Whether rows that start at `data`, `stride` apart, all start on a vector. */
static bool rows_are_aligned(ig_dtype dtype, const void *data, int64_t stride, int width) {
    return (uintptr_t)data % (uintptr_t)(width * ig_dtype_bits(dtype) / 8) == 0 &&
           stride % width == 0;
}

static bool output_is_aligned(const ig_launch *launch, const ig_product_arguments *a) {
    const ig_product_launch *state = launch->state;
    const ig_tensor *bias = launch->in[2];
    bool aligned =
        state->y_run % IG_OUTPUT_VECTOR == 0 &&
        rows_are_aligned(launch->out[0]->dtype, a->y.data, a->y.stride, IG_OUTPUT_VECTOR) &&
        (!bias || rows_are_aligned(bias->dtype, bias->data, 0, IG_OUTPUT_VECTOR));
    for (int i = IG_FIRST_EXTRA; i < launch->in_count; i++) {
        const ig_product_rows *extra = &a->extra[i - IG_FIRST_EXTRA];
        aligned &=
            rows_are_aligned(launch->in[i]->dtype, extra->data, extra->stride, IG_OUTPUT_VECTOR);
    }
    return aligned;
}

ig_status ig_begin_product(const ig_launch *launch, ig_product_arguments *a) {
    const ig_product_launch *state = launch->state;
    const ig_gpu_product *p = &state->product;
    if (p->too_large)
        return ig_fail(IG_UNSUPPORTED,
                       "the shapes %s and %s are too large for the GPU's kernels, which count up "
                       "to %" PRId64 " rows, columns or positions",
                       IG_SHAPE_TEXT(launch->in[0]), IG_SHAPE_TEXT(launch->out[0]),
                       IG_MOST_PRODUCT_SIZE);
    *a = state->arguments;
    a->a.data = launch->in[0]->data;
    a->b = launch->tactic->pack ? launch->packed : launch->in[1]->data;
    a->bias = launch->in[2] ? launch->in[2]->data : NULL;
    a->y.data = launch->out[0]->data;
    for (int i = IG_FIRST_EXTRA; i < launch->in_count; i++)
        a->extra[i - IG_FIRST_EXTRA].data = launch->in[i]->data;
    if (a->splits > 1) a->partial_sums = (char *)launch->scratch + state->partial_sums_at;
    if (p->coded) ig_bind_codes(launch, a);
    int width = state->width;
    bool whole_vectors = state->a_run % width == 0 && ig_count(launch->in[0]) > 0;
    a->a_aligned = whole_vectors && rows_are_aligned(p->dtype, a->a.data, a->a.stride, width);
    a->b_aligned = whole_vectors && rows_are_aligned(p->dtype, a->b, a->b_steps.column, width);
    a->y_aligned = output_is_aligned(launch, a);
    return p->coded ? ig_launch_encoding(launch, a) : IG_OK;
}

ig_status ig_run_product(const ig_launch *launch) {
    const ig_product_launch *state = launch->state;
    ig_product_arguments arguments;
    IG_TRY(ig_begin_product(launch, &arguments));
    return ig_cuda_launch(launch, 0, state->grid, &arguments, sizeof arguments);
}

double ig_product_seconds(const ig_tactic *tactic, const ig_node *node, const ig_gpu_product *p,
                          double cycles, int units) {
    /* Settles a tie in favour of packed weights, which are sure to be aligned. */
    const double unpacked_penalty = 1.05;
    if (!tactic->pack) cycles *= unpacked_penalty;
    return ig_layer_seconds(node, p->coded ? cycles + ig_encoding_cycles(p, node) : cycles, units);
}
