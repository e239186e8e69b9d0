/* Fused attention: on the float32 units for any head, and on the tensor cores for narrow floats. */
#include <math.h>

#include "backend/estimate.h"
#include "cuda/kernel.h"
#include "cuda/tactics/costs.h"
#include "ops/fused/attention.h"
#include "ops/fused/fused.h"

#include "cuda/kernels/attention.h"

enum { Q, K, V, MASK };
/* The first is the type that the tensor cores take, or 0. */
enum { TENSOR_VARIANT, QUERIES_VARIANT };
enum { DYNAMIC = -1, CHUNK_BYTES = 16, FIRST_WITH_ASYNC_COPIES = 80 };
/* A warp on the tensor cores keeps the sums of 16 queries' whole heads in its registers. */
enum { WARP_QUERIES = 16, MOST_TENSOR_HEAD = 160, MOST_LENGTH = 1 << 30 };

/* What a block holds at a time. */
typedef struct blocking {
    int queries, keys, slab_columns, value_columns;
    int staged_bytes; /* of an element in shared memory */
} blocking;

typedef struct attention {
    ig_attention_arguments arguments;
    int64_t first_column[MASK];
    int width; /* of a vector */
    bool too_long;
    ig_grid grid;
} attention;

static int64_t head_size(const ig_node *node, int input, int64_t width) {
    return ig_attention_columns(node, input, width).count / ig_attr_int(node, "heads");
}

static int64_t known_head_size(const ig_node *node, int input) {
    ig_dim width = node->in[input]->fact.type.dim[2];
    return ig_dim_is_const(width) ? head_size(node, input, width.value) : DYNAMIC;
}

/* Each fits the shared memory of the oldest card that it runs on. */
static blocking blocking_of(const ig_tactic *tactic, const ig_node *node) {
    int64_t size = known_head_size(node, Q), value_size = known_head_size(node, V);
    blocking b = {.queries = tactic->variant[QUERIES_VARIANT]};
    if (!tactic->variant[TENSOR_VARIANT]) {
        b.staged_bytes = sizeof(float);
        b.slab_columns = size != DYNAMIC && size <= 32 ? 32 : 64;
        b.value_columns = value_size > 64                             ? 128
                          : value_size != DYNAMIC && value_size <= 32 ? 32
                                                                      : 64;
        b.keys = b.value_columns > 64 ? 32 : 64;
        return b;
    }
    b.staged_bytes = sizeof(uint16_t);
    b.slab_columns = (int)ig_round_up(size, 16);
    b.value_columns = (int)ig_round_up(value_size, 16);
    int64_t widest = ig_max(size, value_size);
    if (b.queries == WARP_QUERIES)
        b.keys = widest <= 64 ? 128 : 64;
    else
        b.keys = widest <= 96 ? 64 : 32;
    return b;
}

/* As the kernels' head_tile lays it out. */
static int tile_bytes(const blocking *b, int rows, int columns) {
    int bytes = columns * b->staged_bytes;
    return rows * (bytes <= 64 ? 64 : (int)ig_round_up(bytes, 128));
}

static size_t shared_bytes(const ig_tactic *tactic, const blocking *b) {
    int operands = tile_bytes(b, b->queries + b->keys, b->slab_columns) +
                   tile_bytes(b, b->keys, b->value_columns);
    if (!tactic->variant[TENSOR_VARIANT])
        return (size_t)operands + (size_t)tile_bytes(b, b->queries, b->keys);
    int results = IG_ATTENTION_THREADS / 32 * WARP_QUERIES * (b->value_columns + IG_RESULT_PADDING);
    return (size_t)ig_max(operands, results * (int64_t)sizeof(float));
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        const ig_type *type = node->in[i] ? &node->in[i]->fact.type : NULL;
        if (type && (type->rank < 0 || !ig_dtype_in(type->dtype, IG_LAYER_TYPES))) return false;
        if (type && i <= V && type->rank != 3) return false;
    }
    if (ig_attr_int(node, "sequence_first")) return false;
    int64_t size = known_head_size(node, Q), value_size = known_head_size(node, V);
    if (!tactic->variant[TENSOR_VARIANT]) return ig_max(size, value_size) <= MOST_LENGTH;
    return (int)node->in[Q]->fact.type.dtype == tactic->variant[TENSOR_VARIANT] &&
           ig_min(size, value_size) > 0 && ig_max(size, value_size) <= MOST_TENSOR_HEAD;
}

static double cost(const ig_tactic *tactic, const ig_node *node, int units) {
    const double resident_blocks = 3, cycles_per_score = 0.12;
    ig_tensor q = ig_estimated_shape(node->in[Q]), v = ig_estimated_shape(node->in[V]);
    blocking b = blocking_of(tactic, node);
    double features = (double)ig_round_up(head_size(node, Q, q.dim[2]), b.slab_columns);
    double tiles = (double)q.dim[0] * (double)ig_attr_int(node, "heads") *
                   (double)ig_ceil_div(q.dim[1], b.queries) *
                   (double)ig_ceil_div(head_size(node, V, v.dim[2]), b.value_columns);
    /* Reading shared memory holds both kinds below their peak, and a plain block with few queries
     * the most. */
    double products_per_cycle = tactic->variant[TENSOR_VARIANT] ? 512 : 32 + b.queries;
    double elements = b.keys * (features + b.value_columns);
    double computing = b.queries * (elements / products_per_cycle + b.keys * cycles_per_score);
    double loading = elements * ig_dtype_bits(q.dtype) / 8 / IG_CACHE_BYTES_PER_CYCLE;
    double blocks = ceil(tiles / units), steps = (double)ig_ceil_div(v.dim[1], b.keys);
    double waits = ceil(blocks / resident_blocks) * (1 + steps) * IG_MEMORY_LATENCY;
    return ig_layer_seconds(node, blocks * steps * hypot(computing, loading) + waits, units);
}

static void define_size(ig_source *s, const char *macro, int64_t size, const char *argument) {
    if (size == DYNAMIC)
        ig_emit(s, "#define %s a.%s\n", macro, argument);
    else
        ig_define(s, macro, size);
}

static const char *source(const ig_tactic *tactic, const ig_node *node, const ig_backend *backend,
                          ig_arena *arena) {
    blocking b = blocking_of(tactic, node);
    ig_dtype dtype = node->in[Q]->fact.type.dtype;
    const ig_type *mask = ig_input(node, MASK) ? &node->in[MASK]->fact.type : NULL;
    bool copied_as_is = ig_dtype_bits(dtype) == 8 * b.staged_bytes;
    ig_source s = {.arena = arena};
    ig_emit(&s, "typedef %s element;\n", ig_cuda_type(dtype));
    ig_emit(&s, "typedef %s mask_element;\n", ig_cuda_type(mask ? mask->dtype : IG_FLOAT32));
    ig_define(&s, "HAS_MASK", mask != NULL);
    ig_define(&s, "MASK_BY_QUERY",
              mask && mask->rank > 1 && !ig_dim_is(mask->dim[mask->rank - 2], 1));
    ig_define(&s, "ZERO_NAN_ROWS", ig_attr_int(node, "zero_nan_rows") != 0);
    ig_define(&s, "MASK_REPLACES", ig_attr_int(node, "mask_replaces") != 0);
    ig_emit(&s, "#define REPLACING_MASK %s\n", ig_cuda_float(arena, IG_REPLACING_MASK));
    ig_define(&s, "COPIES_ASYNC", backend->version >= FIRST_WITH_ASYNC_COPIES && copied_as_is);
    define_size(&s, "HEAD_SIZE", known_head_size(node, Q), "size");
    define_size(&s, "VALUE_SIZE", known_head_size(node, V), "value_size");
    ig_define(&s, "QUERIES", b.queries);
    ig_define(&s, "KEYS", b.keys);
    ig_define(&s, "SLAB_COLUMNS", b.slab_columns);
    ig_define(&s, "VALUE_COLUMNS", b.value_columns);
    ig_emit_text(&s, ig_cuda_attention_h);
    ig_emit_text(&s, ig_cuda_tiles_cuh);
    ig_emit_text(&s, ig_cuda_attention_parts_cuh);
    if (tactic->variant[TENSOR_VARIANT]) ig_emit_text(&s, ig_cuda_tensor_cores_cuh);
    ig_emit_text(&s,
                 tactic->variant[TENSOR_VARIANT] ? ig_cuda_attention_mma : ig_cuda_attention_fma);
    return ig_source_text(&s);
}

static void find_mask_steps(const ig_tensor *mask, ig_attention_arguments *a) {
    if (!mask || !mask->rank) return;
    int64_t steps[3];
    ig_tensor rows = ig_tensor_of(mask->dtype, mask->rank - 1, mask->dim);
    ig_broadcast_strides(&rows, 3, steps);
    a->mask_batch_step = steps[0] * ig_row_stride(mask);
    a->mask_head_step = steps[1] * ig_row_stride(mask);
    a->mask_query_step = steps[2] * ig_row_stride(mask);
    a->mask_key_step = mask->dim[mask->rank - 1] > 1;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_node *node = launch->node;
    const ig_tensor *q = launch->in[Q], *v = launch->in[V];
    attention *state = launch->state = IG_NEW(arena, attention, 1);
    blocking b = blocking_of(launch->tactic, node);
    int64_t heads = ig_attr_int(node, "heads");
    int64_t size = head_size(node, Q, q->dim[2]), value_size = head_size(node, V, v->dim[2]);
    state->too_long =
        ig_max(ig_max(q->dim[1], v->dim[1]), heads * ig_max(size, value_size)) > MOST_LENGTH;
    if (state->too_long) return;
    int64_t query_tiles = ig_ceil_div(q->dim[1], b.queries);
    int64_t value_tiles = ig_ceil_div(value_size, b.value_columns);
    state->arguments = (ig_attention_arguments){.queries = (int32_t)q->dim[1],
                                                .keys = (int32_t)v->dim[1],
                                                .size = (int32_t)size,
                                                .value_size = (int32_t)value_size,
                                                .heads = ig_cuda_divisor(heads),
                                                .query_tiles = ig_cuda_divisor(query_tiles),
                                                .value_tiles = ig_cuda_divisor(value_tiles),
                                                .scale = ig_attr_float(node, "scale")};
    find_mask_steps(launch->in[MASK], &state->arguments);
    for (int i = Q; i <= V; i++)
        state->first_column[i] = ig_attention_columns(node, i, launch->in[i]->dim[2]).first;
    state->width = CHUNK_BYTES / b.staged_bytes;
    state->grid = (ig_grid){.blocks = {q->dim[0] * heads * query_tiles * value_tiles},
                            .threads = IG_ATTENTION_THREADS,
                            .shared_bytes = shared_bytes(launch->tactic, &b)};
}

static ig_head_rows head_rows(const ig_tensor *t, int64_t first_column, int size, int width) {
    if (!ig_count(t)) return (ig_head_rows){0};
    int64_t bytes = ig_dtype_bits(t->dtype) / 8, stride = ig_row_stride(t);
    char *data = (char *)t->data + first_column * bytes;
    bool aligned = (uintptr_t)data % (uintptr_t)(width * bytes) == 0 && stride % width == 0;
    return (ig_head_rows){data, stride, aligned && size % width == 0};
}

static ig_status run(const ig_launch *launch) {
    const attention *state = launch->state;
    if (state->too_long)
        return ig_fail(IG_UNSUPPORTED,
                       "queries of %s and values of %s are too large for the GPU's kernels, which "
                       "take dimensions up to %d",
                       IG_SHAPE_TEXT(launch->in[Q]), IG_SHAPE_TEXT(launch->in[V]), MOST_LENGTH);
    ig_attention_arguments a = state->arguments;
    a.q = head_rows(launch->in[Q], state->first_column[Q], a.size, state->width);
    a.k = head_rows(launch->in[K], state->first_column[K], a.size, state->width);
    a.v = head_rows(launch->in[V], state->first_column[V], a.value_size, state->width);
    a.y = head_rows(launch->out[0], 0, a.value_size, state->width);
    a.mask = launch->in[MASK] ? launch->in[MASK]->data : NULL;
    return ig_cuda_launch(launch, 0, state->grid, &a, sizeof a);
}

#define ATTENTION(name_, tensor, queries)                                                          \
    .name = (name_), .op = "Attention", .domain = IG_INGOT_DOMAIN,                                 \
    .variant = {(tensor), (queries)}, .strided_inputs = IG_ALL_PORTS,                              \
    .strided_outputs = IG_ALL_PORTS, .fits = fits, .cost = cost, .source = source,                 \
    .prepare = prepare, .run = run
/* The weights are rounded on their way into the second product. */
#define IN_FLOAT16 .least_version = 75, .uses_tf32 = true, .tolerance = 5e-4F
#define IN_BFLOAT16 .least_version = 80, .uses_tf32 = true, .tolerance = 4e-3F

const ig_tactic ig_cuda_attention_tactics[] = {
    {ATTENTION("attention_fp32_32", 0, 32)},
    {ATTENTION("attention_fp32_16", 0, 16)},
    {ATTENTION("attention_fp16_64", IG_FLOAT16, 64), IN_FLOAT16},
    {ATTENTION("attention_fp16_16", IG_FLOAT16, 16), IN_FLOAT16},
    {ATTENTION("attention_bf16_64", IG_BFLOAT16, 64), IN_BFLOAT16},
    {ATTENTION("attention_bf16_16", IG_BFLOAT16, 16), IN_BFLOAT16},
    {0},
};
