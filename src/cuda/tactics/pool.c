/* Channels-last MaxPool and AveragePool, over one to three axes. */
#include "cuda/tactics/teams.h"
#include "ops/nn/window.h"

#include "cuda/kernels/pool.h"

enum { MAXIMUM, AVERAGE };

/* One thread visits all of a window, padding included. */
enum { MOST_TAPS = 1 << 16 };

static bool fits_pool(const ig_tactic *tactic, const ig_node *node) {
    ig_dtypes dtypes = IG_SINGLE_FLOATS | (tactic->variant[0] == MAXIMUM ? IG_ONLY(IG_UINT8) : 0);
    ig_ints kernel = ig_attr_ints(node, "kernel_shape");
    int64_t taps = 1;
    for (size_t i = 0; i < kernel.count; i++) taps = ig_saturating_mul(taps, kernel.items[i]);
    return ig_takes_tensor_of(node, dtypes) && kernel.count <= IG_POOL_AXES && taps <= MOST_TAPS;
}

static const char *pool_source(const ig_tactic *tactic, const ig_node *node,
                               const ig_backend *backend, ig_arena *arena) {
    (void)backend;
    ig_ints kernel = ig_attr_ints(node, "kernel_shape");
    ig_source source = {.arena = arena};
    ig_emit(&source, "using element = %s;\n", ig_cuda_type(ig_input_dtype(node, 0)));
    ig_define(&source, "AVERAGES", tactic->variant[0] == AVERAGE);
    ig_define(&source, "AXES", (int64_t)kernel.count);
    for (size_t i = 0; i < IG_POOL_AXES; i++)
        ig_define(&source, ig_format(arena, "TAPS_%zu", i),
                  i < kernel.count ? kernel.items[kernel.count - 1 - i] : 1);
    ig_emit_text(&source, ig_cuda_pool_h);
    ig_emit_text(&source, ig_cuda_pool);
    return ig_source_text(&source);
}

static void prepare_pool(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0], *y = launch->out[0];
    ig_window w = ig_window_of(launch->node, x->rank - 2, x->dim + 1, y->dim + 1, NULL);
    ig_pool_arguments *a = launch->state = IG_NEW(arena, ig_pool_arguments, 1);
    a->pixels = ig_count_between(y, 0, y->rank - 1);
    a->channels = y->dim[y->rank - 1];
    a->x_stride = ig_row_stride(x);
    a->y_stride = ig_row_stride(y);
    a->counts_padding = ig_attr_int(launch->node, "count_include_pad") != 0;
    for (int i = 0; i < w.rank; i++)
        a->axes[w.rank - 1 - i] = (ig_pool_axis){w.input[i],    w.output[i],    w.stride[i],
                                                 w.dilation[i], w.pad_begin[i], w.pad_end[i]};
}

static ig_status run_pool(const ig_launch *launch) {
    const ig_tensor *x = launch->in[0], *y = launch->out[0];
    ig_pool_arguments a = *(const ig_pool_arguments *)launch->state;
    a.x = x->data;
    a.y = y->data;
    int width = IG_POOL_VECTOR_BYTES * 8 / ig_dtype_bits(x->dtype);
    bool vectors = ig_has_vector_rows(x, width) && ig_has_vector_rows(y, width);
    return ig_cuda_launch(launch, vectors ? IG_POOL_VECTORS : IG_POOL_ELEMENTS,
                          ig_item_grid(ig_count(y) / (vectors ? width : 1)), &a, sizeof a);
}

#define POOL(name_, op_, kind)                                                                     \
    .name = (name_), .op = (op_), .domain = IG_INGOT_DOMAIN, .variant = {kind},                    \
    .strided_inputs = IG_ALL_PORTS, .strided_outputs = IG_ALL_PORTS, .fits = fits_pool,            \
    .source = pool_source, .prepare = prepare_pool, .run = run_pool

const ig_tactic ig_cuda_pool_tactics[] = {
    {POOL("max_pool", "MaxPool", MAXIMUM)},
    {POOL("average_pool", "AveragePool", AVERAGE)},
    {0},
};
