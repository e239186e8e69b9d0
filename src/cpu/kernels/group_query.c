/* The tactic for ONNX Runtime's GroupQueryAttention: it extends the cache, and attends to that. */
#include <string.h>

#include "cpu/kernels/blocks.h"
#include "cpu/kernels/fits.h"
#include "cpu/kernels/rotary.h"
#include "cpu/loops.h"
#include "ops/contrib/group_query_attention.h"
#include "ops/nn/rotary.h"

enum { QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, TOTAL_LENGTH = 6, COS, SIN, POSITIONS };
enum { Y, PRESENT_KEY, PRESENT_VALUE };

typedef struct group_query {
    ig_attending plan;
    bool rotates, interleaved;
    /* In the scratch: */
    size_t counts, positions, rotated_queries, rotated_keys;
} group_query;

static bool fits_group_query(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    for (int i = POSITIONS + 1; i < node->in_count; i++)
        if (node->in[i]) return false;
    if (node->out_count != PRESENT_VALUE + 1 || !node->out[PRESENT_KEY] ||
        !node->out[PRESENT_VALUE])
        return false;
    return ig_is_tensor_of(node->in[QUERY], IG_ONLY(IG_FLOAT32)) && ig_attr_int(node, "causal") &&
           ig_attr_float(node, "softcap") <= 0 && ig_attr_int(node, "smooth_softmax") != 1 &&
           ig_attr_int(node, "local_window_size") != 0;
}

static void prepare_group_query(ig_launch *launch, ig_arena *arena) {
    const ig_node *node = launch->node;
    const ig_tensor *cache = launch->out[PRESENT_KEY];
    group_query *g = launch->state = IG_NEW(arena, group_query, 1);
    int64_t size = cache->dim[IG_FEATURE], queries = launch->in[QUERY]->dim[1];
    /* A total below the queries is refused by the run. */
    g->plan = (ig_attending){.batch = cache->dim[IG_BATCH],
                             .heads = ig_attr_int(node, "num_heads"),
                             .key_heads = cache->dim[IG_HEAD],
                             .queries = queries,
                             .keys = ig_max(queries, ig_get_int(launch->in[TOTAL_LENGTH], 0)),
                             .size = size,
                             .value_size = size,
                             .scale = (float)ig_attention_scale(node, size),
                             .window = ig_max(0, ig_attr_int(node, "local_window_size"))};
    g->rotates = ig_attr_int(node, "do_rotary");
    g->interleaved = ig_attr_int(node, "rotary_interleaved");
    ig_plan_attending(&g->plan, launch);
    g->counts = ig_reserve_scratch(launch, 2 * g->plan.batch * (int64_t)sizeof(int64_t));
    if (!g->rotates) return;
    int64_t tokens = g->plan.batch * queries, head_bytes = tokens * size * (int64_t)sizeof(float);
    g->positions = ig_reserve_scratch(launch, tokens * (int64_t)sizeof(int64_t));
    g->rotated_queries = ig_reserve_scratch(launch, g->plan.heads * head_bytes);
    g->rotated_keys = ig_reserve_scratch(launch, g->plan.key_heads * head_bytes);
}

static void *scratch_at(const ig_launch *launch, size_t offset) {
    return (char *)launch->scratch + offset;
}

/* Without key and value, each row of the query holds the heads of all three. */
static ig_head_rows operand_rows(const ig_launch *launch, const ig_attending *a, int input) {
    if (launch->in[input]) return ig_head_rows_of(launch->in[input], a->size);
    ig_head_rows rows = ig_head_rows_of(launch->in[QUERY], a->size);
    rows.data += (a->heads + (input - KEY) * a->key_heads) * a->size;
    return rows;
}

/* ---- Rotating ---- */

static void list_positions(const ig_launch *launch, const ig_attending *a, int64_t *positions) {
    if (launch->in[POSITIONS]) {
        bool is_prompt = a->keys == a->queries;
        ig_list_positions(positions, launch->in[POSITIONS], a->batch, a->queries, is_prompt);
        return;
    }
    for (int64_t token = 0; token < a->batch * a->queries; token++)
        positions[token] = a->earlier[token / a->queries] + token % a->queries;
}

/* Rotates `rows` into the scratch, and points it there. */
static ig_status rotate(const ig_launch *launch, ig_head_rows *rows, int64_t heads, size_t offset) {
    const group_query *g = launch->state;
    int64_t size = g->plan.size, length = g->plan.queries;
    ig_rotating r = {
        .batch = g->plan.batch,
        .heads = heads,
        .length = length,
        .size = size,
        .pairs = launch->in[COS]->dim[1],
        .interleaved = g->interleaved,
        .cos = launch->in[COS],
        .sin = launch->in[SIN],
        .positions = scratch_at(launch, g->positions),
        .from = *rows,
        .to = {scratch_at(launch, offset), heads * length * size, length * size, size}};
    *rows = r.to;
    return ig_rotate_heads(&r, launch->threads);
}

/* ---- The cache ---- */

typedef struct extension {
    const ig_launch *launch;
    const ig_attending *attending;
    ig_head_rows added[2]; /* keys and values */
} extension;

/* An item is the keys or the values of one head. */
static void extend_heads(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const extension *e = job;
    const ig_attending *a = e->attending;
    size_t row_bytes = (size_t)a->size * sizeof(float);
    for (int64_t item = first; item < end; item++) {
        int64_t side = item % 2, head = item / 2 % a->key_heads, batch = item / 2 / a->key_heads;
        int64_t earlier = a->earlier[batch], room = e->launch->out[PRESENT_KEY]->dim[IG_POSITION];
        float *to = ig_head_row(side ? &a->v : &a->k, batch, head, 0);
        if (earlier) {
            ig_head_rows past = ig_head_rows_of(e->launch->in[PAST_KEY + side], a->size);
            memcpy(to, ig_head_row(&past, batch, head, 0), (size_t)earlier * row_bytes);
        }
        to += earlier * a->size;
        for (int64_t row = 0; row < a->queries; row++, to += a->size)
            memcpy(to, ig_head_row(&e->added[side], batch, head, row), row_bytes);
        memset(to, 0, (size_t)(room - earlier - a->queries) * row_bytes);
    }
}

static ig_status run_group_query(const ig_launch *launch) {
    const group_query *g = launch->state;
    ig_attending a = g->plan;
    int64_t *counts = scratch_at(launch, g->counts);
    IG_TRY(ig_count_cached_tokens(launch->in, counts, counts + a.batch));
    a.earlier = counts;
    a.lengths = counts + a.batch;
    a.q = operand_rows(launch, &a, QUERY);
    a.k = ig_head_rows_of(launch->out[PRESENT_KEY], a.size);
    a.v = ig_head_rows_of(launch->out[PRESENT_VALUE], a.size);
    a.y = ig_head_rows_of(launch->out[Y], a.size);
    a.launch = launch;
    extension e = {launch, &a, {operand_rows(launch, &a, KEY), operand_rows(launch, &a, VALUE)}};
    if (g->rotates) {
        list_positions(launch, &a, scratch_at(launch, g->positions));
        IG_TRY(rotate(launch, &a.q, a.heads, g->rotated_queries));
        IG_TRY(rotate(launch, &e.added[0], a.key_heads, g->rotated_keys));
    }
    ig_parallel_ranges(launch->threads, 2 * a.batch * a.key_heads, a.k.head_step, extend_heads, &e);
    ig_attend_heads(&a);
    return IG_OK;
}

const ig_tactic IG_ISA(ig_group_query_tactics)[] = {
    {.name = "group_query_attention",
     .op = "GroupQueryAttention",
     .domain = IG_MICROSOFT_DOMAIN,
     .strided_inputs = IG_INPUT(QUERY) | IG_INPUT(KEY) | IG_INPUT(VALUE),
     .empty_inputs = IG_INPUT(PAST_KEY) | IG_INPUT(PAST_VALUE),
     .fits = fits_group_query,
     .prepare = prepare_group_query,
     .run = run_group_query},
    {0},
};
