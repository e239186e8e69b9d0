/* MatMulNBits, straight from its weights of 2, 4 or 8 bits. */
#include <string.h>

#include "backend/estimate.h"
#include "cuda/tactics/costs.h"
#include "cuda/tactics/teams.h"

#include "cuda/kernels/nbits.h"

enum { A, B, SCALES, ZERO_POINTS, BLOCK_INDICES, BIAS };
enum { ROWS_VARIANT, COLUMNS_VARIANT };
enum { WARP = 32, WORD_BITS = 32, MOST_SIZE = 1 << 28 };

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    const ig_tensor *b = node->in[B]->fact.constant;
    const ig_value *zeros = ig_input(node, ZERO_POINTS);
    if (zeros && !ig_dtype_in(zeros->fact.type.dtype, IG_SINGLE_FLOATS | IG_ONLY(IG_UINT8)))
        return false;
    int64_t largest = ig_max(ig_max(ig_attr_int(node, "K"), ig_attr_int(node, "N")),
                             ig_attr_int(node, "block_size"));
    return ig_takes_tensor_of(node, IG_SINGLE_FLOATS) && b && ig_count(b) &&
           !ig_input(node, BLOCK_INDICES) && largest <= MOST_SIZE;
}

static int64_t warp_count(const ig_tactic *tactic, const ig_tensor *y) {
    return ig_ceil_div(ig_count_between(y, 0, y->rank - 1), tactic->variant[ROWS_VARIANT]) *
           ig_ceil_div(y->dim[y->rank - 1], tactic->variant[COLUMNS_VARIANT]);
}

/* Four warps issue side by side. */
static double cost(const ig_tactic *tactic, const ig_node *node, int units) {
    const double to_unpack = 5, to_load = 1.5, to_reduce = 10;
    ig_tensor y = ig_estimated_shape(node->out[0]);
    double rows = tactic->variant[ROWS_VARIANT], columns = tactic->variant[COLUMNS_VARIANT];
    double steps = (double)ig_attr_int(node, "K") / WARP;
    double each =
        steps * (columns * to_unpack + rows * (to_load + columns)) + rows * columns * to_reduce;
    return ig_layer_seconds(node, (double)warp_count(tactic, &y) * each / 4 / units, units);
}

/* The weights stay as they are, and gain only their alignment. */
static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_tensor_bytes(node->in[B]->fact.constant);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    memcpy(packed, in[B]->data, packed_bytes(tactic, node));
}

static const char *source(const ig_tactic *tactic, const ig_node *node, const ig_backend *backend,
                          ig_arena *arena) {
    (void)backend;
    bool has_zeros = ig_input(node, ZERO_POINTS);
    ig_dtype zeros = has_zeros ? ig_input_dtype(node, ZERO_POINTS) : IG_UINT8;
    ig_source s = {.arena = arena};
    ig_emit(&s, "typedef %s element;\n", ig_cuda_type(ig_input_dtype(node, A)));
    ig_emit(&s, "typedef %s zero_point;\n", ig_cuda_type(zeros));
    ig_define(&s, "ZERO_POINTS",
              !has_zeros          ? IG_NO_ZERO_POINTS
              : zeros == IG_UINT8 ? IG_PACKED_ZERO_POINTS
                                  : IG_REAL_ZERO_POINTS);
    ig_define(&s, "HAS_BIAS", ig_input(node, BIAS) != NULL);
    ig_define(&s, "DEPTH", ig_attr_int(node, "K"));
    ig_define(&s, "COLUMNS", ig_attr_int(node, "N"));
    ig_define(&s, "BITS", ig_attr_int(node, "bits"));
    ig_define(&s, "BLOCK_SIZE", ig_attr_int(node, "block_size"));
    ig_define(&s, "WARP_ROWS", tactic->variant[ROWS_VARIANT]);
    ig_define(&s, "WARP_COLUMNS", tactic->variant[COLUMNS_VARIANT]);
    ig_emit_text(&s, ig_cuda_nbits_h);
    ig_emit_text(&s, ig_cuda_nbits);
    return ig_source_text(&s);
}

/* The state is the number of weights in a word. */
static void prepare(ig_launch *launch, ig_arena *arena) {
    int *per_word = launch->state = IG_NEW(arena, int, 1);
    *per_word = WORD_BITS / (int)ig_attr_int(launch->node, "bits");
}

static ig_status run(const ig_launch *launch) {
    const ig_tensor *x = launch->in[A], *y = launch->out[0];
    ig_nbits_arguments a = {.a = x->data,
                            .scales = launch->in[SCALES]->data,
                            .zero_points = ig_data_of(launch->in[ZERO_POINTS]),
                            .bias = ig_data_of(launch->in[BIAS]),
                            .b = launch->packed,
                            .y = y->data,
                            .rows = ig_count_between(y, 0, y->rank - 1),
                            .a_stride = ig_row_stride(x),
                            .y_stride = ig_row_stride(y),
                            .a_aligned = ig_has_vector_rows(x, *(const int *)launch->state)};
    ig_grid grid = {.blocks = {ig_ceil_div(warp_count(launch->tactic, y), IG_NBITS_THREADS / WARP)},
                    .threads = IG_NBITS_THREADS};
    return ig_cuda_launch(launch, 0, grid, &a, sizeof a);
}

#define NBITS(name_, rows, columns)                                                                \
    .name = (name_), .op = "MatMulNBits", .domain = IG_MICROSOFT_DOMAIN,                           \
    .variant = {(rows), (columns)}, .strided_inputs = IG_INPUT(A),                                 \
    .strided_outputs = IG_ALL_PORTS, .packed_inputs = IG_INPUT(B), .fits = fits, .cost = cost,     \
    .packed_bytes = packed_bytes, .pack = pack, .source = source, .prepare = prepare, .run = run

const ig_tactic ig_cuda_nbits_tactics[] = {
    {NBITS("nbits_1_row", 1, 1)},
    {NBITS("nbits_8_rows", 8, 4)},
    {0},
};
