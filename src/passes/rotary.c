/* Recognising rotary position embedding, x * cos + concat(-second half, first half) * sin. */
#include "passes/rules.h"

#include <string.h>

enum { X, COS, SIN };
enum { MOST_FOLLOWED = 10 };

/* ---- Tables whose rows repeat themselves, so that both members of a pair turn alike ---- */

static bool rows_repeat(const ig_tensor *table) {
    size_t half = (size_t)(table->dim[table->rank - 1] / 2) * sizeof(float);
    const char *row = table->data;
    if (table->dtype != IG_FLOAT32) return false;
    for (int64_t left = ig_count_between(table, 0, table->rank - 1); left; left--, row += 2 * half)
        if (memcmp(row, row + half, half) != 0) return false;
    return true;
}

/* Whether each row of the result is a row of the first input, given that they are as long. */
static bool moves_whole_rows(const ig_node *node) {
    ig_axes perm;
    int last = ig_rank_of(node->in[0]) - 1;
    if (ig_transposed_by(node->out[0], &perm)) return perm.axis[last] == last;
    if (ig_is_op(node, "Gather")) return ig_axis(ig_attr_int(node, "axis"), last + 1) != last;
    return ig_is_any(node, IG_RESHAPES " Expand Slice");
}

/* `width` is even, and a value whose rows have one element is broadcast to it. */
static bool has_equal_halves(const ig_value *value, int64_t width, int depth) {
    if (!ig_has_rank(value) || depth == MOST_FOLLOWED) return false;
    if (ig_rank_of(value) == 0 || ig_dim_is(ig_dim_at(value, -1), 1)) return true;
    if (!ig_dim_is(ig_dim_at(value, -1), width)) return false;
    if (value->fact.constant) return rows_repeat(value->fact.constant);
    const ig_node *node = value->producer;
    if (!node || !node->in_count || !ig_has_rank(node->in[0])) return false;
    if (ig_is_elementwise(node))
        return node->in_count <= 2 && has_equal_halves(node->in[0], width, depth + 1) &&
               (!ig_input(node, 1) || has_equal_halves(node->in[1], width, depth + 1));
    if (ig_rank_of(node->in[0]) == 0) return false;
    ig_dim before = ig_dim_at(node->in[0], -1);
    if (ig_is_op(node, "Concat"))
        return node->in_count == 2 && node->in[0] == node->in[1] && ig_dim_is(before, width / 2);
    return ig_dim_is(before, width) && moves_whole_rows(node) &&
           has_equal_halves(node->in[0], width, depth + 1);
}

/* ---- The pattern ---- */

/* The x of concat(-second half of x, first half of x), or NULL. */
static ig_value *turned_from(const ig_value *value) {
    const ig_node *concat = ig_private_producer(value, "Concat");
    const ig_node *negation = concat ? ig_private_producer(concat->in[0], "Neg") : NULL;
    if (!negation || concat->in_count != 2 || ig_rank_of(value) != 4) return NULL;
    int64_t first = -1, second = -1;
    ig_value *x = ig_whole_of(concat->in[1], &first);
    if (ig_whole_of(negation->in[0], &second) != x || first != 0 || second < 1) return NULL;
    bool halves =
        ig_dim_is(ig_dim_at(x, -1), 2 * second) && ig_dim_is(ig_dim_at(concat->in[1], -1), second);
    return halves && ig_same_shape(ig_type_at(value), ig_type_at(x)) ? x : NULL;
}

static bool match_terms(const ig_node *plain, const ig_node *turned, ig_value **operands) {
    for (int side = 0; plain && turned && side < 2; side++) {
        ig_value *x = operands[X] = turned_from(turned->in[side]);
        if (!x || (plain->in[0] != x && plain->in[1] != x)) continue;
        operands[COS] = plain->in[plain->in[0] == x];
        operands[SIN] = turned->in[!side];
        return true;
    }
    return false;
}

/* The size of an axis of a table that is broadcast to rank 4. */
static ig_dim table_dim(const ig_value *table, int axis) {
    return axis - 4 + ig_rank_of(table) < 0 ? ig_dim_of(1) : ig_dim_at(table, axis - 4);
}

/* The axis of x, 1 or 2, along which the table holds a row for each token; 0 if neither is. */
static int token_axis(ig_symbols *symbols, const ig_value *x, const ig_value *table) {
    int axis = ig_dim_is(table_dim(table, 1), 1) ? 2 : 1;
    ig_dim batch = table_dim(table, 0), length = table_dim(table, axis);
    if (!ig_dim_is(table_dim(table, 3 - axis), 1) || !ig_is_positive(ig_dim_at(x, 3 - axis)))
        return 0;
    if (ig_dim_is(length, 1) != ig_dim_is(ig_dim_at(x, axis), 1)) return 0;
    if (!ig_dim_is(batch, 1) && !ig_assume_equal(symbols, batch, ig_dim_at(x, 0))) return 0;
    return ig_assume_equal(symbols, length, ig_dim_at(x, axis)) ? axis : 0;
}

static bool are_tables_for(const ig_value *x, const ig_value *cos, const ig_value *sin) {
    int64_t width = ig_dim_at(x, -1).value;
    return ig_rank_of(cos) >= 1 && ig_rank_of(cos) <= 4 && ig_dim_is(ig_dim_at(cos, -1), width) &&
           ig_same_shape(ig_type_at(cos), ig_type_at(sin)) && has_equal_halves(cos, width, 0) &&
           has_equal_halves(sin, width, 0);
}

/* What `node` would make of [batch, length, heads, size], in that order. */
static ig_value *rotate_heads_inside(ig_patch *p, const ig_node *node, ig_value *x) {
    ig_type joined = *ig_type_at(x);
    joined.rank = 3;
    joined.dim[2] = ig_dim_mul(joined.dim[2], joined.dim[3]);
    ig_value *rows = ig_patch_reshape(p, x, &joined);
    ig_node *copy = ig_patch_copy(p, node);
    ig_set_input(copy, X, rows);
    ig_set_int(copy, "num_heads", ig_dim_at(x, 2).value);
    return ig_patch_reshape(p, ig_patch_infer(p, copy), ig_type_at(x));
}

/* The operator reads only the first half of each row of its tables. */
static void recognise_rotation(ig_patch *p, ig_node *sum) {
    const ig_node *left = ig_private_producer(sum->in[0], "Mul");
    const ig_node *right = ig_private_producer(sum->in[1], "Mul");
    ig_value *in[3];
    if (!ig_is_float32(sum->out[0])) return;
    if (!match_terms(left, right, in) && !match_terms(right, left, in)) return;
    if (!are_tables_for(in[X], in[COS], in[SIN])) return;
    int axis = token_axis(p->graph->symbols, in[X], in[COS]);
    if (!axis) return;
    ig_type table = {
        .rank = 3, .dim = {table_dim(in[COS], 0), table_dim(in[COS], axis), table_dim(in[COS], 3)}};
    for (int i = COS; i <= SIN; i++) in[i] = ig_patch_reshape(p, in[i], &table);
    ig_axes order = ig_moving_perm(4, axis, 2);
    in[X] = ig_patch_transpose(p, in[X], &order);
    ig_value *rotated = ig_patch_op(p, "RotaryEmbedding", in, 3);
    ig_patch_replace(p, sum->out[0], ig_patch_transpose(p, rotated, &order));
}

/* The heads are then rotated where their projection left them, which is where attention wants them.
 */
static void rotate_before_transposing(ig_patch *p, ig_node *node) {
    ig_axes perm, swap = ig_moving_perm(4, 2, 1);
    const ig_node *transpose = ig_transposed_by(node->in[X], &perm);
    if (!transpose || node->in[X]->use_count > 1 || !ig_same_axes(&perm, &swap)) return;
    if (!ig_is_positive(ig_dim_at(node->in[X], 1))) return;
    ig_value *rotated = rotate_heads_inside(p, node, transpose->in[0]);
    ig_patch_replace(p, node->out[0], ig_patch_transpose(p, rotated, &swap));
}

const ig_rule ig_rotary_rules[] = {
    {"rotary-embedding", "Add", recognise_rotation},
    {"rotary-first", "RotaryEmbedding " IG_MICROSOFT_DOMAIN ".RotaryEmbedding",
     rotate_before_transposing},
    {0},
};
