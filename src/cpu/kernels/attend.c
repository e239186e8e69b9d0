/* Attention. Scores exist only for one block of queries of one head at a time. */
#include "cpu/kernels/attend.h"

#include <string.h>

#include "cpu/kernels/evaluate.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/softmax.h"
#include "cpu/loops.h"
#include "ops/fused/attention.h"

enum {
    FEW_QUERIES = 3, /* up to this many do not repay packing the keys and values */
    MOST_ROWS = 8 * IG_TILE_ROWS,
    /* Values are summed a run of keys at a time. In one long sum, the roundings of many like terms,
     * such as those of silence or padding, all fall the same way. */
    RUN = 128,
    LINE_FLOATS = IG_ALIGNMENT / sizeof(float)
};

/* The start of each worker's scratch; its packed keys, packed values and scores follow. */
typedef struct workspace {
    int64_t packed_head;   /* of the keys, numbered through the batch; -1 for none */
    bool judged, moderate; /* whether that head is known to be moderate or not, and which */
    _Alignas(IG_ALIGNMENT) float floats[];
} workspace;

void ig_plan_attending(ig_attending *a, ig_launch *launch) {
    a->block_rows = ig_ceil_div(a->queries, ig_ceil_div(a->queries, MOST_ROWS));
    if (a->queries > FEW_QUERIES) {
        a->block_rows = ig_round_up(a->block_rows, IG_TILE_ROWS);
        a->key_floats = ig_round_up(ig_packed_floats(a->size, a->keys), LINE_FLOATS);
        a->value_floats = ig_round_up(ig_packed_floats(a->keys, a->value_size), LINE_FLOATS);
    }
    a->blocks = ig_ceil_div(a->queries, a->block_rows);
    /* An odd number of cache lines keeps the rows out of each other's cache sets. A window's last
     * vector may reach past the keys. */
    a->score_stride =
        (ig_ceil_div(a->keys + (a->window ? IG_LANES : 0), LINE_FLOATS) | 1) * LINE_FLOATS;
    int64_t floats =
        LINE_FLOATS + a->key_floats + a->value_floats + a->block_rows * a->score_stride;
    a->space = ig_reserve_workspace(launch, launch->threads, floats * (int64_t)sizeof(float));
}

static workspace *workspace_of(const ig_attending *a, int worker) {
    return ig_workspace_of(a->launch, a->space, worker);
}

typedef struct matrix {
    float *data;
    int64_t stride;
} matrix;

/* Some queries of one head. */
typedef struct block {
    int64_t batch, key_head, first, rows;
    matrix q, k, v, y, scores;
    void *mask; /* its first row's, or NULL */
    /* Row r weighs the keys from starts[r] to ends[r], and all rows the first `keys` at most. */
    int64_t starts[MOST_ROWS], ends[MOST_ROWS], keys;
    float factors[MOST_ROWS]; /* what each row of weights still lacks */
} block;

/* ---- Keys that no query of a block sees ---- */

/* Between moderate queries and keys, a score is under 1e16 in size. So a key whose mask is this low
 * gets a weight of exactly 0, beside one whose mask is this high. */
#define MODERATE_SQUARES 1e16F
#define HIDDEN_MASK (-1e30F)
#define VISIBLE_MASK (-1e20F)

static bool is_moderate(matrix m, int64_t rows, int64_t columns, float scale) {
    ig_vec squares = ig_zero();
    for (int64_t r = 0; r < rows; r++) {
        ig_vec sum = ig_zero();
        for (int64_t i = 0; i < columns; i += IG_LANES) {
            ig_vec v = ig_load_upto(m.data + r * m.stride + i, columns - i) * scale;
            sum = ig_fma(v, v, sum);
        }
        squares += sum;
    }
    return ig_sum_lanes(squares) < MODERATE_SQUARES;
}

/* Where the hidden keys at the end of a row of the mask begin. */
static int64_t visible_end(const float *mask, int64_t keys) {
    int64_t end = keys;
    while (end >= IG_LANES && !ig_any(~(ig_load(mask + end - IG_LANES) <= HIDDEN_MASK)))
        end -= IG_LANES;
    while (end && mask[end - 1] <= HIDDEN_MASK) end--;
    return end && mask[end - 1] >= VISIBLE_MASK ? end : keys;
}

/* Leaves out what a causal or a padding mask hides, unless an infinity or NaN might be in it. */
static void trim_to_mask(const ig_attending *a, workspace *w, block *b) {
    int64_t ends[MOST_ROWS], keys = 0, stride = a->mask_strides[2];
    for (int64_t r = b->rows - 1; r >= 0; r--) {
        bool repeats = stride == 0 && r + 1 < b->rows;
        ends[r] = repeats ? keys : visible_end((const float *)b->mask + r * stride, a->keys);
        keys = ig_max(keys, ends[r]);
        if (keys > a->keys - IG_PANEL) return;
    }
    if (!w->judged)
        w->moderate =
            is_moderate(b->k, a->keys, a->size, 1) && is_moderate(b->v, a->keys, a->value_size, 1);
    w->judged = true;
    if (!w->moderate || !is_moderate(b->q, b->rows, a->size, a->scale)) return;
    memcpy(b->ends, ends, (size_t)b->rows * sizeof *ends);
    b->keys = keys;
}

static void find_spans(const ig_attending *a, block *b) {
    for (int64_t r = 0; r < b->rows; r++) {
        b->keys = b->ends[r] = a->earlier ? a->earlier[b->batch] + b->first + r + 1 : a->keys;
        b->starts[r] = a->window ? ig_max(0, b->ends[r] - a->window) : 0;
    }
}

/* ---- Softmax ---- */

/* A row of products, and what turns them into scores. */
typedef struct score_row {
    float *data;
    const float *mask;
    bool mask_varies, mask_replaces;
    float scale;
} score_row;

IG_INLINE ig_vec masked_scores(score_row row, int64_t key, int64_t remaining) {
    ig_vec addend = ig_zero();
    if (row.mask)
        addend = row.mask_varies ? ig_load_upto(row.mask + key, remaining) : ig_splat(*row.mask);
    ig_vec sum = ig_fma(ig_load_upto(row.data + key, remaining), ig_splat(row.scale), addend);
    return row.mask_replaces ? ig_select(addend <= IG_REPLACING_MASK, addend, sum) : sum;
}

/* Scales and masks some keys, pads them to whole vectors, and returns their largest score. */
IG_INLINE float mask_row(score_row row, int64_t key, int64_t end) {
    ig_vec largest = ig_splat(-INFINITY);
    for (; key + IG_LANES <= end; key += IG_LANES) {
        ig_vec v = masked_scores(row, key, IG_LANES);
        ig_store(row.data + key, v);
        largest = ig_vmax(v, largest);
    }
    int rest = (int)(end - key);
    if (rest) {
        ig_vec v = masked_scores(row, key, rest);
        v = ig_select(ig_lane_numbers() < rest, v, ig_splat(-INFINITY));
        ig_store(row.data + key, v);
        largest = ig_vmax(v, largest);
    }
    return ig_max_lanes(largest);
}

IG_INLINE void clear_weights(float *row, int64_t first, int64_t end) {
    if (first < end) memset(row + first, 0, (size_t)(end - first) * sizeof(float));
}

static void weigh_by_programs(const ig_attending *a, block *b) {
    const ig_program *to_scores = &a->programs->scores, *to_weights = &a->programs->weights;
    ig_operand inputs[2] = {{b->scores.data, b->scores.stride, 1, IG_FLOAT32}};
    if (b->mask)
        inputs[1] = (ig_operand){b->mask, a->mask_strides[2], a->mask_strides[3], a->mask->dtype};
    if (to_scores->count) ig_evaluate(to_scores, inputs, inputs, b->rows, a->keys);
    for (int64_t r = 0; r < b->rows; r++) {
        float *row = b->scores.data + r * b->scores.stride;
        float largest = mask_row((score_row){row, .scale = 1}, 0, a->keys);
        float sum = ig_exponentiate(row, row, ig_round_up(a->keys, IG_LANES), largest);
        ig_rescale(row, row, a->keys, 0, 1 / sum, 0);
        b->factors[r] = 1;
    }
    if (to_weights->count) ig_evaluate(to_weights, inputs, inputs, b->rows, a->keys);
}

/* Turns products into weights that lack only a factor for each row. Each step goes over all the
 * rows, so that one row's latency hides behind the next's work. */
static void weigh_scores(const ig_attending *a, block *b) {
    if (a->programs) {
        weigh_by_programs(a, b);
        return;
    }
    float largest[MOST_ROWS];
    for (int64_t r = 0; r < b->rows; r++) {
        score_row row = {b->scores.data + r * b->scores.stride, .scale = a->scale};
        if (b->mask) {
            row.mask = (const float *)b->mask + r * a->mask_strides[2];
            row.mask_varies = a->mask_strides[3];
            row.mask_replaces = a->mask_replaces;
            largest[r] = mask_row(row, b->starts[r], b->ends[r]);
        } else { /* the same call, which is then inlined without a mask */
            largest[r] = mask_row(row, b->starts[r], b->ends[r]);
        }
    }
    for (int64_t r = 0; r < b->rows; r++) {
        float *span = b->scores.data + r * b->scores.stride + b->starts[r];
        int64_t padded = ig_round_up(b->ends[r] - b->starts[r], IG_LANES);
        b->factors[r] = 1 / ig_exponentiate(span, span, padded, largest[r]);
    }
    for (int64_t r = 0; r < b->rows; r++) {
        float *row = b->scores.data + r * b->scores.stride;
        int64_t end = a->lengths ? ig_min(b->ends[r], a->lengths[b->batch]) : b->ends[r];
        if (a->zero_nan_rows && isnan(b->factors[r])) {
            b->factors[r] = 1;
            end = 0;
        }
        clear_weights(row, 0, b->starts[r]);
        clear_weights(row, end, b->keys);
    }
}

/* ---- Few queries: keys and values are read where they are ---- */

static void score_query(const ig_attending *a, float *scores, const float *query, matrix keys,
                        int64_t count) {
    for (int64_t key = 0; key < count; key += IG_LANES) {
        const float *rows[IG_LANES];
        ig_vec sums[IG_LANES];
        IG_EACH (j, IG_LANES) {
            rows[j] = keys.data + ig_min(key + j, count - 1) * keys.stride;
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

static void mix_values(const ig_attending *a, float *out, const float *weights, matrix values,
                       int64_t keys) {
    int64_t i = 0;
    for (; i + IG_FOLD_VECTORS * IG_LANES <= a->value_size; i += IG_FOLD_VECTORS * IG_LANES)
        mix_vectors(out + i, weights, keys, values.data + i, values.stride, IG_FOLD_VECTORS,
                    IG_LANES);
    for (; i < a->value_size; i += IG_LANES)
        mix_vectors(out + i, weights, keys, values.data + i, values.stride, 1, a->value_size - i);
}

static void attend_few(const ig_attending *a, block *b) {
    for (int64_t r = 0; r < b->rows; r++)
        score_query(a, b->scores.data + r * b->scores.stride, b->q.data + r * b->q.stride, b->k,
                    b->keys);
    weigh_scores(a, b);
    for (int64_t r = 0; r < b->rows; r++)
        mix_values(a, b->y.data + r * b->y.stride, b->scores.data + r * b->scores.stride, b->v,
                   b->keys);
}

/* ---- Many queries: two products ---- */

static void pack_head(const ig_attending *a, workspace *w, const block *b) {
    int64_t head = b->batch * a->key_heads + b->key_head;
    if (w->packed_head == head) return;
    w->packed_head = head;
    w->judged = false;
    ig_pack_transposed(w->floats, b->k.data, b->k.stride, a->size, a->keys);
    for (int64_t key = 0; key < a->keys; key += RUN)
        ig_pack(w->floats + a->key_floats + ig_packed_floats(key, a->value_size),
                b->v.data + key * b->v.stride, b->v.stride, ig_min(RUN, a->keys - key),
                a->value_size);
}

static void score_block(const ig_attending *a, const block *b, const float *packed) {
    ig_gemm(&(ig_product){.rows = b->rows,
                          .columns = ig_panel_start(a->keys, ig_ceil_div(b->keys, IG_PANEL)),
                          .depth = a->size,
                          .a = b->q.data,
                          .a_stride = b->q.stride,
                          .b = packed,
                          .c = b->scores.data,
                          .c_stride = b->scores.stride});
}

/* A panel at a time, since the depth may be less than what was packed. */
static void mix_block(const ig_attending *a, const block *b, const float *packed) {
    for (int64_t key = 0; key < b->keys; key += RUN) {
        const float *run = packed + ig_packed_floats(key, a->value_size);
        for (int64_t panel = 0; panel < ig_panel_count(a->value_size); panel++) {
            int64_t column = panel * IG_PANEL;
            ig_gemm(&(ig_product){.rows = b->rows,
                                  .columns = ig_panel_start(a->value_size, panel + 1) - column,
                                  .depth = ig_min(RUN, b->keys - key),
                                  .a = b->scores.data + key,
                                  .a_stride = b->scores.stride,
                                  .b = run + column * ig_min(RUN, a->keys - key),
                                  .c = b->y.data + column,
                                  .c_stride = b->y.stride,
                                  .accumulate = key > 0});
        }
    }
}

static void attend_many(const ig_attending *a, workspace *w, block *b) {
    pack_head(a, w, b);
    if (b->mask && a->mask_strides[3] && !a->earlier && !a->programs) trim_to_mask(a, w, b);
    score_block(a, b, w->floats);
    weigh_scores(a, b);
    mix_block(a, b, w->floats + a->key_floats);
}

/* ---- Blocks ---- */

static matrix rows_from(const ig_head_rows *h, int64_t batch, int64_t head, int64_t row) {
    return (matrix){ig_head_row(h, batch, head, row), h->row_step};
}

static void find_block(const ig_attending *a, workspace *w, int64_t index, block *b) {
    int64_t head = index / a->blocks % a->heads;
    b->batch = index / a->blocks / a->heads;
    b->key_head = head / (a->heads / a->key_heads);
    b->first = index % a->blocks * a->block_rows;
    b->rows = ig_min(a->block_rows, a->queries - b->first);
    b->q = rows_from(&a->q, b->batch, head, b->first);
    b->k = rows_from(&a->k, b->batch, b->key_head, 0);
    b->v = rows_from(&a->v, b->batch, b->key_head, 0);
    b->y = rows_from(&a->y, b->batch, head, b->first);
    b->scores = (matrix){w->floats + a->key_floats + a->value_floats, a->score_stride};
    int64_t position[] = {b->batch, head, b->first};
    int64_t at = ig_offset(3, position, a->mask_strides);
    b->mask = a->mask ? (char *)a->mask->data + at * (ig_dtype_bits(a->mask->dtype) / 8) : NULL;
    find_spans(a, b);
}

static void attend_blocks(const void *job, int64_t first, int64_t end, int worker) {
    const ig_attending *a = job;
    workspace *w = workspace_of(a, worker);
    for (int64_t index = first; index < end; index++) {
        block b;
        find_block(a, w, index, &b);
        if (a->queries <= FEW_QUERIES)
            attend_few(a, &b);
        else
            attend_many(a, w, &b);
        for (int64_t r = 0; r < b.rows; r++) {
            float *row = b.y.data + r * b.y.stride;
            ig_rescale(row, row, a->value_size, 0, b.factors[r], 0);
        }
    }
}

void ig_attend_heads(const ig_attending *a) {
    int threads = a->launch->threads;
    for (int worker = 0; worker < threads; worker++) workspace_of(a, worker)->packed_head = -1;
    int64_t cost =
        ig_saturating_mul(ig_min(a->block_rows, a->queries) * a->keys, a->size + a->value_size);
    ig_parallel_ranges(threads, a->batch * a->heads * a->blocks, cost / 2, attend_blocks, a);
}
