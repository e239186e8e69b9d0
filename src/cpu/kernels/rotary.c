/* Rotating heads, and the tactics for ONNX's and ONNX Runtime's RotaryEmbedding. */
#include "cpu/kernels/rotary.h"

#include <string.h>

#include "cpu/kernels/fits.h"
#include "cpu/loops.h"
#include "ops/nn/rotary.h"

IG_INLINE void rotate_halves(float *to, const float *from, const float *cos, const float *sin,
                             int64_t pairs) {
    for (int64_t i = 0, left = pairs; left > 0; i += IG_LANES, left -= IG_LANES) {
        ig_vec c = ig_load_upto(cos + i, left), s = ig_load_upto(sin + i, left);
        ig_vec real = ig_load_upto(from + i, left);
        ig_vec imaginary = ig_load_upto(from + pairs + i, left);
        ig_store_upto(to + i, real * c - imaginary * s, left);
        ig_store_upto(to + pairs + i, real * s + imaginary * c, left);
    }
}

/* The first half of a vector's lanes, each twice. */
IG_INLINE ig_vec load_doubled(const float *from, int64_t remaining) {
    ig_vec once = ig_load_upto(from, remaining), twice = once;
    IG_EACH (i, IG_LANES) twice[i] = once[i / 2];
    return twice;
}

IG_INLINE void rotate_neighbours(float *to, const float *from, const float *cos, const float *sin,
                                 int64_t pairs) {
    ig_vec signs = ig_to_float((ig_lane_numbers() & 1) * 2 - 1);
    for (int64_t i = 0, left = 2 * pairs; left > 0; i += IG_LANES, left -= IG_LANES) {
        ig_vec c = load_doubled(cos + i / 2, left / 2), s = load_doubled(sin + i / 2, left / 2);
        ig_vec v = ig_load_upto(from + i, left);
        ig_store_upto(to + i, v * c + ig_swap_lanes(v, 1) * (s * signs), left);
    }
}

static void rotate_tokens(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_rotating r = *(const ig_rotating *)job;
    size_t unturned = (size_t)(r.size - 2 * r.pairs) * sizeof(float);
    for (int64_t token = first; token < end; token++) {
        const float *cos = (const float *)r.cos->data + r.positions[token] * ig_row_stride(r.cos);
        const float *sin = (const float *)r.sin->data + r.positions[token] * ig_row_stride(r.sin);
        const float *from = ig_head_row(&r.from, token / r.length, 0, token % r.length);
        float *to = ig_head_row(&r.to, token / r.length, 0, token % r.length);
        for (int64_t head = 0; head < r.heads; head++) {
            const float *x = from + head * r.from.head_step;
            float *y = to + head * r.to.head_step;
            if (r.interleaved)
                rotate_neighbours(y, x, cos, sin, r.pairs);
            else
                rotate_halves(y, x, cos, sin, r.pairs);
            if (unturned) memcpy(y + 2 * r.pairs, x + 2 * r.pairs, unturned);
        }
    }
}

ig_status ig_rotate_heads(const ig_rotating *r, int threads) {
    int64_t tokens = r->batch * r->length;
    for (int64_t token = 0; token < tokens; token++)
        IG_TRY(ig_check_position(r->cos, r->positions[token]));
    ig_parallel_ranges(threads, tokens, 2 * r->heads * r->size, rotate_tokens, r);
    return IG_OK;
}

/* ---- Tactics ---- */

/* The two operators have their inputs in different orders. */
enum { COS_VARIANT, POSITIONS_VARIANT };

static bool fits_rotary(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_is_tensor_of(node->in[0], IG_ONLY(IG_FLOAT32));
}

static void prepare_rotary(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    const ig_tensor *const *tables = launch->in + launch->tactic->variant[COS_VARIANT];
    int64_t heads = ig_attr_int(launch->node, "num_heads");
    int64_t rotated = ig_attr_int(launch->node, "rotary_embedding_dim");
    if (!heads && x->rank == 3) heads = x->dim[2] / (2 * tables[0]->dim[1]);
    ig_heads shape = ig_heads_of(x, heads);
    ig_rotating *r = launch->state = IG_NEW(arena, ig_rotating, 1);
    *r = (ig_rotating){.batch = shape.batch,
                       .heads = shape.heads,
                       .length = shape.length,
                       .size = shape.size,
                       .pairs = (rotated ? rotated : shape.size) / 2,
                       .interleaved = ig_attr_int(launch->node, "interleaved"),
                       .cos = tables[0],
                       .sin = tables[1]};
    launch->scratch_bytes = (size_t)(r->batch * r->length) * sizeof(int64_t);
}

static ig_status run_rotary(const ig_launch *launch) {
    ig_rotating r = *(const ig_rotating *)launch->state;
    const ig_tensor *ids = launch->in[launch->tactic->variant[POSITIONS_VARIANT]];
    int64_t *positions = launch->scratch, rows = ig_count_between(r.cos, 0, r.cos->rank - 1);
    if (ids)
        ig_list_positions(positions, ids, r.batch, r.length, ids->rank < 2);
    else
        for (int64_t token = 0; token < r.batch * r.length; token++)
            positions[token] = token % rows;
    r.positions = positions;
    r.from = ig_head_rows_of(launch->in[0], r.size);
    r.to = ig_head_rows_of(launch->out[0], r.size);
    return ig_rotate_heads(&r, launch->threads);
}

#define ROTARY(name_, domain_, cos, positions)                                                     \
    {                                                                                              \
        .name = (name_), .op = "RotaryEmbedding", .domain = (domain_),                             \
        .variant = {(cos), (positions)}, .strided_inputs = IG_INPUT(0),                            \
        .strided_outputs = IG_ALL_PORTS, .fits = fits_rotary, .prepare = prepare_rotary,           \
        .run = run_rotary                                                                          \
    }

const ig_tactic IG_ISA(ig_rotary_tactics)[] = {
    ROTARY("rotary", NULL, 1, 3),
    ROTARY("rotary_contrib", IG_MICROSOFT_DOMAIN, 2, 1),
    {0},
};
