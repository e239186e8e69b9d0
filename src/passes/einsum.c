/* Lowering an Einsum of two operands to a MatMul between Transposes and Reshapes. */
#include "passes/rules.h"

#include <string.h>

/* A label is a letter, or for the axes of an ellipsis, a number counted from its end. */
enum { LABELS = 128 };

/* Reads the term of `length` characters as the labels of `rank` axes, which must all differ. */
static bool read_term(const char *term, size_t length, int rank, ig_axes *labels) {
    size_t letters = 0;
    for (size_t i = 0; i < length; i++) letters += term[i] >= 'A';
    if (letters > (size_t)rank) return false;
    int hidden = rank - (int)letters;
    bool seen[LABELS] = {0};
    labels->count = 0;
    for (size_t i = 0; i < length; i++) {
        if (term[i] == '.')
            while (hidden) labels->axis[labels->count++] = hidden--;
        if (term[i] < 'A') continue;
        int label = term[i] & (LABELS - 1);
        if (seen[label]) return false;
        seen[label] = true;
        labels->axis[labels->count++] = label;
    }
    return labels->count == rank;
}

static int find_label(const ig_axes *labels, int label) {
    for (int i = 0; i < labels->count; i++)
        if (labels->axis[i] == label) return i;
    return -1;
}

static bool append(ig_axes *list, const ig_axes *more) {
    if (list->count + more->count > IG_MAX_RANK) return false;
    for (int i = 0; i < more->count; i++) list->axis[list->count++] = more->axis[i];
    return true;
}

typedef struct contraction {
    ig_axes a, b, result;
    ig_axes batch, rows, columns, summed;
    ig_dim size[LABELS]; /* of each label, in the first operand that has it */
} contraction;

/* Without "->", the result has the ellipsis, then the letters that appear once, in order. */
static bool imply_result(contraction *c) {
    c->result.count = 0;
    for (int i = 0; i < LABELS; i++) {
        int label = i < 'A' ? 'A' - 1 - i : i;
        int times = (find_label(&c->a, label) >= 0) + (find_label(&c->b, label) >= 0);
        if (times == 0 || (times == 2 && label >= 'A')) continue;
        if (!append(&c->result, &(ig_axes){1, {label}})) return false;
    }
    return true;
}

static bool read_equation(const ig_node *node, contraction *c) {
    const char *first = ig_attr_string(node, "equation"), *comma = strchr(first, ',');
    if (!comma) return false;
    const char *second = comma + 1, *arrow = strchr(second, '>');
    if (!read_term(first, (size_t)(comma - first), ig_rank_of(node->in[0]), &c->a)) return false;
    if (!read_term(second, strcspn(second, ">"), ig_rank_of(node->in[1]), &c->b)) return false;
    if (!arrow) return imply_result(c);
    return read_term(arrow, strlen(arrow), ig_rank_of(node->out[0]), &c->result);
}

/* False if a label of one operand alone is summed, or a summed one may be broadcast. */
static bool classify(const ig_node *node, contraction *c) {
    for (int i = 0; i < c->result.count; i++) {
        int label = c->result.axis[i];
        bool in_a = find_label(&c->a, label) >= 0, in_b = find_label(&c->b, label) >= 0;
        ig_axes *role = in_a && in_b ? &c->batch : in_a ? &c->rows : &c->columns;
        role->axis[role->count++] = label;
    }
    for (int i = 0; i < c->b.count; i++) c->size[c->b.axis[i]] = ig_dim_at(node->in[1], i);
    for (int i = 0; i < c->a.count; i++) {
        int label = c->a.axis[i];
        ig_dim size = ig_dim_at(node->in[0], i);
        if (find_label(&c->result, label) < 0) {
            if (find_label(&c->b, label) < 0) return false;
            if (!ig_assume_equal(node->graph->symbols, size, c->size[label])) return false;
            c->summed.axis[c->summed.count++] = label;
        }
        c->size[label] = size;
    }
    return c->batch.count + c->columns.count + c->summed.count == c->b.count &&
           c->batch.count + 2 <= IG_MAX_RANK;
}

/* The permutation that puts axes labelled `from` in the order `to`. */
static ig_axes reordering(const ig_axes *from, const ig_axes *to) {
    ig_axes perm = {.count = to->count};
    for (int i = 0; i < to->count; i++) perm.axis[i] = find_label(from, to->axis[i]);
    return perm;
}

static ig_axes matrix_order(const contraction *c, const ig_axes *rows, const ig_axes *columns) {
    ig_axes order = c->batch;
    append(&order, rows);
    append(&order, columns);
    return order;
}

/* An operand as [batch..., rows, columns]. */
static ig_value *as_matrices(ig_patch *p, const contraction *c, ig_value *x, const ig_axes *labels,
                             const ig_axes *rows, const ig_axes *columns) {
    ig_axes order = matrix_order(c, rows, columns), perm = reordering(labels, &order);
    ig_type shape = ig_permuted_type(ig_type_at(x), &perm);
    ig_dim *matrix = shape.dim + c->batch.count;
    ig_dim height = ig_dim_product(matrix, rows->count);
    matrix[1] = ig_dim_product(matrix + rows->count, columns->count);
    matrix[0] = height;
    shape.rank = c->batch.count + 2;
    return ig_patch_reshape(p, ig_patch_transpose(p, x, &perm), &shape);
}

static void lower_einsum(ig_patch *p, ig_node *node) {
    ig_value *result = node->out[0];
    if (node->in_count != 2 || !ig_is_float32(result) || !ig_has_rank(result)) return;
    if (!ig_has_rank(node->in[0]) || !ig_has_rank(node->in[1])) return;
    contraction c = {0};
    if (!read_equation(node, &c) || !classify(node, &c)) return;
    ig_value *a = as_matrices(p, &c, node->in[0], &c.a, &c.rows, &c.summed);
    ig_value *b = as_matrices(p, &c, node->in[1], &c.b, &c.summed, &c.columns);
    ig_axes order = matrix_order(&c, &c.rows, &c.columns);
    ig_axes to_order = reordering(&c.result, &order), to_result = ig_inverse_perm(&to_order);
    ig_type shape = ig_permuted_type(ig_type_at(result), &to_order);
    ig_value *product = ig_patch_reshape(p, ig_patch_op(p, "MatMul", IG_VALUES(a, b)), &shape);
    ig_patch_replace(p, result, ig_patch_transpose(p, product, &to_result));
}

const ig_rule ig_einsum_rules[] = {
    {"einsum", "Einsum", lower_einsum},
    {0},
};
