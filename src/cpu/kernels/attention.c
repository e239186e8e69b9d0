/* Fused attention. Scores exist only for one block of queries of one head at a time. */
#include <string.h>

#include "cpu/kernels/evaluate.h"
#include "cpu/kernels/fits.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/softmax.h"
#include "cpu/loops.h"
#include "ops/fused/quantized.h"

enum { Q, K, V, MASK };

enum {
    FEW_QUERIES = 3, /* up to this many do not repay packing the keys and values */
    MOST_ROWS = 8 * IG_TILE_ROWS,
    LINE_FLOATS = IG_ALIGNMENT / sizeof(float)
};

typedef struct attention {
    int64_t heads, queries, keys, size, value_size;
    float scale;
    bool zero_nan_rows;
    ig_attention_programs *programs; /* NULL unless it is a RoundedAttention */
    int64_t mask_strides[4];
    int64_t block_rows, blocks;
    /* In floats: a row of scores, and the parts of a worker's scratch. */
    int64_t score_stride, key_floats, value_floats, worker_floats;
} attention;

/* The start of each worker's scratch; its packed keys, packed values and scores follow. */
typedef struct workspace {
    int64_t packed_head; /* numbered through the batch; -1 for none */
    _Alignas(IG_ALIGNMENT) float floats[];
} workspace;

static void prepare_attention(ig_launch *launch, ig_arena *arena) {
    attention *a = launch->state = IG_NEW(arena, attention, 1);
    a->heads = ig_attr_int(launch->node, "heads");
    a->scale = ig_attr_float(launch->node, "scale");
    a->zero_nan_rows = ig_attr_int(launch->node, "zero_nan_rows");
    a->queries = launch->in[Q]->dim[1];
    a->keys = launch->in[K]->dim[1];
    a->size = launch->in[Q]->dim[2] / a->heads;
    a->value_size = launch->in[V]->dim[2] / a->heads;
    if (launch->in[MASK]) ig_view_strides(launch->in[MASK], 4, a->mask_strides);
    a->block_rows =
        ig_round_up(ig_ceil_div(a->queries, ig_ceil_div(a->queries, MOST_ROWS)), IG_TILE_ROWS);
    a->blocks = ig_ceil_div(a->queries, a->block_rows);
    /* An odd number of cache lines keeps the rows out of each other's cache sets. */
    a->score_stride = (ig_ceil_div(a->keys, LINE_FLOATS) | 1) * LINE_FLOATS;
    if (a->queries > FEW_QUERIES) {
        a->key_floats = ig_round_up(ig_packed_floats(a->size, a->keys), LINE_FLOATS);
        a->value_floats = ig_round_up(ig_packed_floats(a->keys, a->value_size), LINE_FLOATS);
    }
    a->worker_floats =
        LINE_FLOATS + a->key_floats + a->value_floats + a->block_rows * a->score_stride;
    launch->scratch_bytes = (size_t)(a->worker_floats * launch->threads) * sizeof(float);
}

static void prepare_rounded(ig_launch *launch, ig_arena *arena) {
    prepare_attention(launch, arena);
    attention *a = launch->state;
    a->scale = 1;
    a->programs = IG_NEW(arena, ig_attention_programs, 1);
    ig_get_attention_programs(launch->node, a->programs);
}

static workspace *workspace_of(const ig_launch *launch, int worker) {
    const attention *a = launch->state;
    return (workspace *)((float *)launch->scratch + worker * a->worker_floats);
}

typedef struct matrix {
    float *data;
    int64_t stride;
} matrix;

/* One head's columns of Q, K, V or the output, from `row` on. */
static matrix head_of(const attention *a, const ig_tensor *tensor, int64_t head, int64_t row) {
    int64_t stride = ig_row_stride(tensor);
    int64_t column = head % a->heads * (tensor->dim[2] / a->heads);
    return (matrix){
        (float *)tensor->data + (head / a->heads * tensor->dim[1] + row) * stride + column, stride};
}

/* ---- Softmax ---- */

IG_INLINE ig_vec masked_scores(const attention *a, const float *scores, const float *mask,
                               int64_t key, int64_t remaining) {
    ig_vec addend = ig_zero();
    if (mask) addend = a->mask_strides[3] ? ig_load_upto(mask + key, remaining) : ig_splat(*mask);
    return ig_fma(ig_load_upto(scores + key, remaining), ig_splat(a->scale), addend);
}

/* Scales and masks a row, pads it to whole vectors, and returns its largest score. */
IG_INLINE float mask_row(const attention *a, float *scores, const float *mask) {
    ig_vec largest = ig_splat(-INFINITY);
    int64_t key = 0;
    for (; key + IG_LANES <= a->keys; key += IG_LANES) {
        ig_vec v = masked_scores(a, scores, mask, key, IG_LANES);
        ig_store(scores + key, v);
        largest = ig_vmax(v, largest);
    }
    int rest = (int)(a->keys - key);
    if (rest) {
        ig_vec v = masked_scores(a, scores, mask, key, rest);
        v = ig_select(ig_lane_numbers() < rest, v, ig_splat(-INFINITY));
        ig_store(scores + key, v);
        largest = ig_vmax(v, largest);
    }
    return ig_max_lanes(largest);
}

static void weigh_by_programs(const ig_launch *launch, int64_t head, int64_t first, int64_t rows,
                              float *scores, float *factors) {
    const attention *a = launch->state;
    const ig_program *to_scores = &a->programs->scores, *to_weights = &a->programs->weights;
    ig_operand inputs[2] = {{scores, a->score_stride, 1, IG_FLOAT32}};
    const ig_tensor *mask = launch->in[MASK];
    if (mask) {
        int64_t at = ig_offset(3, (int64_t[]){head / a->heads, head % a->heads, first}, a->mask_strides);
        inputs[1] = (ig_operand){(char *)mask->data + at * (ig_dtype_bits(mask->dtype) / 8),
                                 a->mask_strides[2], a->mask_strides[3], mask->dtype};
    }
    if (to_scores->count) ig_evaluate(to_scores, inputs, inputs, rows, a->keys);
    for (int64_t r = 0; r < rows; r++) {
        float *row = scores + r * a->score_stride, largest = mask_row(a, row, NULL);
        float sum = ig_exponentiate(row, row, ig_round_up(a->keys, IG_LANES), largest);
        ig_rescale(row, row, a->keys, 0, 1 / sum, 0);
        factors[r] = 1;
    }
    if (to_weights->count) ig_evaluate(to_weights, inputs, inputs, rows, a->keys);
}

/* Turns products into weights that lack only a factor for each row. Each step goes over all the
 * rows, so that one row's latency hides behind the next's work. */
static void weigh_scores(const ig_launch *launch, int64_t head, int64_t first, int64_t rows,
                         float *scores, float *factors) {
    const attention a = *(const attention *)launch->state;
    if (a.programs) {
        weigh_by_programs(launch, head, first, rows, scores, factors);
        return;
    }
    float largest[MOST_ROWS];
    if (launch->in[MASK]) {
        int64_t index[] = {head / a.heads, head % a.heads, first};
        const float *mask =
            (const float *)launch->in[MASK]->data + ig_offset(3, index, a.mask_strides);
        for (int64_t r = 0; r < rows; r++)
            largest[r] = mask_row(&a, scores + r * a.score_stride, mask + r * a.mask_strides[2]);
    } else {
        for (int64_t r = 0; r < rows; r++)
            largest[r] = mask_row(&a, scores + r * a.score_stride, NULL);
    }
    int64_t padded = ig_round_up(a.keys, IG_LANES);
    for (int64_t r = 0; r < rows; r++) {
        float *row = scores + r * a.score_stride;
        factors[r] = 1 / ig_exponentiate(row, row, padded, largest[r]);
    }
    for (int64_t r = 0; a.zero_nan_rows && r < rows; r++) {
        if (!isnan(factors[r])) continue;
        memset(scores + r * a.score_stride, 0, (size_t)padded * sizeof(float));
        factors[r] = 1;
    }
}

/* ---- Few queries: keys and values are read where they are ---- */

static void score_query(const attention *a, float *scores, const float *query, matrix keys) {
    for (int64_t key = 0; key < a->keys; key += IG_LANES) {
        const float *rows[IG_LANES];
        ig_vec sums[IG_LANES];
        IG_EACH (j, IG_LANES) {
            rows[j] = keys.data + ig_min(key + j, a->keys - 1) * keys.stride;
            sums[j] = ig_zero();
        }
        for (int64_t i = 0; i < a->size; i += IG_LANES) {
            ig_vec q = ig_load_upto(query + i, a->size - i);
            IG_EACH (j, IG_LANES)
                sums[j] = ig_fma(q, ig_load_upto(rows[j] + i, a->size - i), sums[j]);
        }
        ig_transpose(sums);
        IG_EACH (j, IG_LANES - 1) sums[0] += sums[j + 1];
        ig_store(scores + key, sums[0]);
    }
}

IG_INLINE void mix_vectors(float *out, const float *weights, int64_t keys, const float *values,
                           int64_t stride, const int vectors, int64_t lanes) {
    ig_vec sums[IG_FOLD_VECTORS] = {0};
    for (int64_t key = 0; key < keys; key++) {
        IG_EACH (j, vectors) {
            ig_vec v = ig_load_upto(values + key * stride + j * IG_LANES, lanes);
            sums[j] = ig_fma(ig_splat(weights[key]), v, sums[j]);
        }
    }
    IG_EACH (j, vectors) ig_store_upto(out + j * IG_LANES, sums[j], lanes);
}

static void mix_values(const attention *a, float *out, const float *weights, matrix values) {
    int64_t i = 0;
    for (; i + IG_FOLD_VECTORS * IG_LANES <= a->value_size; i += IG_FOLD_VECTORS * IG_LANES)
        mix_vectors(out + i, weights, a->keys, values.data + i, values.stride, IG_FOLD_VECTORS,
                    IG_LANES);
    for (; i < a->value_size; i += IG_LANES)
        mix_vectors(out + i, weights, a->keys, values.data + i, values.stride, 1,
                    a->value_size - i);
}

/* ---- Blocks ---- */

static void multiply(matrix c, matrix a, const float *packed, int64_t rows, int64_t columns,
                     int64_t depth) {
    ig_gemm(&(ig_product){.rows = rows,
                          .columns = columns,
                          .depth = depth,
                          .a = a.data,
                          .a_stride = a.stride,
                          .b = packed,
                          .c = c.data,
                          .c_stride = c.stride});
}

/* Values are summed a run of keys at a time. In one long sum, the roundings of many like terms,
 * such as those of silence or padding, all fall the same way. */
static int64_t keys_in_run(const attention *a) {
    enum { RUN = 128 };
    return ig_max(RUN, a->value_size);
}

static void pack_values(const attention *a, float *packed, matrix v) {
    for (int64_t key = 0, run = keys_in_run(a); key < a->keys; key += run)
        ig_pack(packed + ig_packed_floats(key, a->value_size), v.data + key * v.stride, v.stride,
                ig_min(run, a->keys - key), a->value_size);
}

/* A later run's sums take the place of the first run's weights, which are spent by then. */
static void mix_block(const attention *a, matrix out, matrix weights, const float *packed,
                      int64_t rows) {
    for (int64_t key = 0, run = keys_in_run(a); key < a->keys; key += run) {
        multiply(key ? weights : out, (matrix){weights.data + key, weights.stride},
                 packed + ig_packed_floats(key, a->value_size), rows, a->value_size,
                 ig_min(run, a->keys - key));
        for (int64_t r = 0; key && r < rows; r++) {
            float *total = out.data + r * out.stride;
            const float *part = weights.data + r * weights.stride;
            for (int64_t i = 0, left = a->value_size; left > 0; i += IG_LANES, left -= IG_LANES)
                ig_store_upto(total + i,
                              ig_load_upto(total + i, left) + ig_load_upto(part + i, left), left);
        }
    }
}

static void attend_block(const ig_launch *launch, workspace *w, int64_t head, int64_t first) {
    const attention *a = launch->state;
    int64_t rows = ig_min(a->block_rows, a->queries - first);
    matrix q = head_of(a, launch->in[Q], head, first),
           out = head_of(a, launch->out[0], head, first);
    matrix k = head_of(a, launch->in[K], head, 0), v = head_of(a, launch->in[V], head, 0);
    float *packed_keys = w->floats, *packed_values = packed_keys + a->key_floats;
    matrix scores = {packed_values + a->value_floats, a->score_stride};
    float factors[MOST_ROWS];
    if (a->queries <= FEW_QUERIES) {
        for (int64_t r = 0; r < rows; r++)
            score_query(a, scores.data + r * scores.stride, q.data + r * q.stride, k);
        weigh_scores(launch, head, first, rows, scores.data, factors);
        for (int64_t r = 0; r < rows; r++)
            mix_values(a, out.data + r * out.stride, scores.data + r * scores.stride, v);
    } else {
        if (w->packed_head != head) {
            ig_pack_transposed(packed_keys, k.data, k.stride, a->size, a->keys);
            pack_values(a, packed_values, v);
            w->packed_head = head;
        }
        multiply(scores, q, packed_keys, rows, a->keys, a->size);
        weigh_scores(launch, head, first, rows, scores.data, factors);
        mix_block(a, out, scores, packed_values, rows);
    }
    for (int64_t r = 0; r < rows; r++) {
        float *row = out.data + r * out.stride;
        ig_rescale(row, row, a->value_size, 0, factors[r], 0);
    }
}

static void attend_blocks(const void *job, int64_t first, int64_t end, int worker) {
    const ig_launch *launch = job;
    const attention *a = launch->state;
    for (int64_t block = first; block < end; block++)
        attend_block(launch, workspace_of(launch, worker), block / a->blocks,
                     block % a->blocks * a->block_rows);
}

static ig_status run_attention(const ig_launch *launch) {
    const attention *a = launch->state;
    for (int worker = 0; worker < launch->threads; worker++)
        workspace_of(launch, worker)->packed_head = -1;
    int64_t cost =
        ig_saturating_mul(ig_min(a->block_rows, a->queries) * a->keys, a->size + a->value_size);
    ig_parallel_ranges(launch->threads, launch->in[Q]->dim[0] * a->heads * a->blocks, cost / 2,
                       attend_blocks, launch);
    return IG_OK;
}

static bool fits_attention(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_float32(tactic, node) && !ig_find_attr(node, "columns");
}

static bool fits_rounded(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[Q], IG_ONLY(IG_FLOAT32));
}

const ig_tactic IG_ISA(ig_attention_tactics)[] = {
    {.name = "attention",
     .op = "Attention",
     .domain = IG_INGOT_DOMAIN,
     .strided_inputs = IG_ALL_PORTS,
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_attention,
     .prepare = prepare_attention,
     .run = run_attention},
    {.name = "rounded_attention",
     .op = "RoundedAttention",
     .domain = IG_INGOT_DOMAIN,
     .strided_inputs = IG_ALL_PORTS,
     .strided_outputs = IG_ALL_PORTS,
     .fits = fits_rounded,
     .prepare = prepare_rounded,
     .run = run_attention},
    {0},
};
