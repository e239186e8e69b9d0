/* TreeEnsemble. */
#include "ops/tensor/rules.h"

#include <math.h>

enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER, MODE_COUNT };
enum { AVERAGE, SUM, MINIMUM, MAXIMUM, AGGREGATE_COUNT };
enum { NONE, SOFTMAX, LOGISTIC, SOFTMAX_ZERO, PROBIT, TRANSFORM_COUNT };

#define TREE_TYPES (IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_FLOAT64) | IG_ONLY(IG_FLOAT16))

typedef struct forest {
    ig_ints roots, features, missing_is_true, targets;
    ig_ints next[2], next_is_leaf[2]; /* by the outcome of a node's test */
    const ig_tensor *modes, *splits, *weights, *members;
    int64_t target_count, aggregate, transform;
} forest;

static forest forest_of(const ig_node *node) {
    return (forest){
        .roots = ig_attr_ints(node, "tree_roots"),
        .features = ig_attr_ints(node, "nodes_featureids"),
        .missing_is_true = ig_attr_ints(node, "nodes_missing_value_tracks_true"),
        .targets = ig_attr_ints(node, "leaf_targetids"),
        .next = {ig_attr_ints(node, "nodes_falsenodeids"), ig_attr_ints(node, "nodes_truenodeids")},
        .next_is_leaf = {ig_attr_ints(node, "nodes_falseleafs"),
                         ig_attr_ints(node, "nodes_trueleafs")},
        .modes = ig_attr_tensor(node, "nodes_modes"),
        .splits = ig_attr_tensor(node, "nodes_splits"),
        .weights = ig_attr_tensor(node, "leaf_weights"),
        .members = ig_attr_tensor(node, "membership_values"),
        .target_count = ig_attr_int(node, "n_targets"),
        .aggregate = ig_attr_int(node, "aggregate_function"),
        .transform = ig_attr_int(node, "post_transform"),
    };
}

/* ---- Checking ---- */

static ig_status expect_below(int64_t value, int64_t limit, const char *what) {
    if (value >= 0 && value < limit) return IG_OK;
    return IG_INVALID("%s is %" PRId64 ", expected 0 or more and below %" PRId64, what, value,
                      limit);
}

static ig_status expect_all_below(ig_ints values, int64_t limit, const char *what) {
    for (size_t i = 0; i < values.count; i++) IG_TRY(expect_below(values.items[i], limit, what));
    return IG_OK;
}

static ig_status check_tables(const forest *f) {
    IG_TRY(ig_expect_value(f->modes, "nodes_modes", IG_TENSOR, IG_ONLY(IG_UINT8)));
    IG_TRY(ig_expect_value(f->splits, "nodes_splits", IG_TENSOR, TREE_TYPES));
    IG_TRY(ig_expect_value(f->weights, "leaf_weights", IG_TENSOR, TREE_TYPES));
    if (f->members) IG_TRY(ig_expect_value(f->members, "membership_values", IG_TENSOR, TREE_TYPES));
    size_t nodes = f->features.count;
    size_t lengths[] = {f->next[0].count,
                        f->next[1].count,
                        f->next_is_leaf[0].count,
                        f->next_is_leaf[1].count,
                        (size_t)ig_count(f->modes),
                        (size_t)ig_count(f->splits),
                        f->missing_is_true.count ? f->missing_is_true.count : nodes};
    for (size_t i = 0; i < IG_COUNT_OF(lengths); i++)
        if (lengths[i] != nodes)
            return IG_INVALID(
                "the nodes_* attributes have %zu and %zu entries, expected one length", nodes,
                lengths[i]);
    if ((size_t)ig_count(f->weights) == f->targets.count) return IG_OK;
    return IG_INVALID("leaf_weights has %" PRId64 " entries, expected %zu", ig_count(f->weights),
                      f->targets.count);
}

static ig_status check_forest(const forest *f, int64_t feature_count) {
    int64_t nodes = (int64_t)f->features.count, leaves = (int64_t)f->targets.count;
    IG_TRY(check_tables(f));
    IG_TRY(expect_below(f->aggregate, AGGREGATE_COUNT, "aggregate_function"));
    IG_TRY(expect_below(f->transform, TRANSFORM_COUNT, "post_transform"));
    IG_TRY(expect_all_below(f->roots, nodes, "a root"));
    IG_TRY(expect_all_below(f->features, feature_count, "a feature id"));
    IG_TRY(expect_all_below(f->targets, f->target_count, "a target id"));
    for (int64_t i = 0; i < nodes; i++) {
        IG_TRY(expect_below(ig_get_int(f->modes, i), MODE_COUNT, "a mode"));
        for (int outcome = 0; outcome < 2; outcome++)
            IG_TRY(expect_below(f->next[outcome].items[i],
                                f->next_is_leaf[outcome].items[i] ? leaves : nodes, "a branch"));
    }
    return IG_OK;
}

static ig_status trees_shape(const ig_shape_call *s) {
    forest f = forest_of(s->node);
    IG_TRY(ig_expect_rank(s->in[0], "input X", 2, 2));
    ig_dim features = s->in[0]->type.dim[1];
    s->out[0].type = s->in[0]->type;
    s->out[0].type.dim[1] = ig_dim_of(f.target_count);
    return check_forest(&f, ig_dim_is_const(features) ? features.value : IG_MAX_ELEMENTS);
}

/* ---- Predicting ---- */

/* Where each membership test's set begins in the list. A NaN ends each set. */
static ig_status locate_sets(const forest *f, int64_t *set_starts) {
    int64_t at = 0, count = f->members ? ig_count(f->members) : 0;
    for (int64_t i = 0; i < (int64_t)f->features.count; i++) {
        if (ig_get_int(f->modes, i) != MEMBER) continue;
        set_starts[i] = at;
        while (at < count && !isnan(ig_get(f->members, at))) at++;
        if (at++ == count) return IG_INVALID("membership_values has no set for node %" PRId64, i);
    }
    return IG_OK;
}

static bool is_member(const forest *f, int64_t at, double value) {
    while (!isnan(ig_get(f->members, at)))
        if (ig_get(f->members, at++) == value) return true;
    return false;
}

static bool passes(const forest *f, const int64_t *set_starts, int64_t node, double value) {
    if (isnan(value) && f->missing_is_true.count && f->missing_is_true.items[node]) return true;
    double split = ig_get(f->splits, node);
    switch (ig_get_int(f->modes, node)) {
    case AT_MOST: return value <= split;
    case BELOW: return value < split;
    case AT_LEAST: return value >= split;
    case ABOVE: return value > split;
    case EQUAL: return value == split;
    case UNEQUAL: return value != split;
    default: return is_member(f, set_starts[node], value);
    }
}

/* -1 if the branches go round in a circle. */
static int64_t find_leaf(const forest *f, const int64_t *set_starts, int64_t node,
                         const ig_tensor *samples, int64_t row) {
    for (size_t steps = 0; steps < f->features.count; steps++) {
        double value = ig_get(samples, row * samples->dim[1] + f->features.items[node]);
        bool outcome = passes(f, set_starts, node, value);
        if (f->next_is_leaf[outcome].items[node]) return f->next[outcome].items[node];
        node = f->next[outcome].items[node];
    }
    return -1;
}

/* A target that no leaf has reached yet scores NaN. */
static double aggregate(const forest *f, double score, double weight) {
    if (f->aggregate == AVERAGE) weight /= (double)f->roots.count;
    if (isnan(score)) return weight;
    if (f->aggregate == MINIMUM) return fmin(score, weight);
    return f->aggregate == MAXIMUM ? fmax(score, weight) : score + weight;
}

/* The quantile of the normal distribution, by bisection. */
static double probit(double probability) {
    if (!(probability > 0 && probability < 1))
        return probability == 0 ? -INFINITY : probability == 1 ? INFINITY : NAN;
    double low = -40, high = 40;
    for (int i = 0; i < 60; i++) {
        double middle = (low + high) / 2;
        if (erfc(-middle / sqrt(2)) / 2 < probability)
            low = middle;
        else
            high = middle;
    }
    return high;
}

static void softmax(double *scores, int64_t count, bool keeps_zeros) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (!keeps_zeros || scores[i] != 0) largest = fmax(largest, scores[i]);
    for (int64_t i = 0; i < count; i++) {
        if (!keeps_zeros || scores[i] != 0) scores[i] = exp(scores[i] - largest);
        sum += scores[i];
    }
    for (int64_t i = 0; sum > 0 && i < count; i++) scores[i] /= sum;
}

static void transform(const forest *f, double *scores) {
    for (int64_t i = 0; i < f->target_count; i++) {
        if (isnan(scores[i])) scores[i] = 0;
        if (f->transform == LOGISTIC) scores[i] = 1 / (1 + exp(-scores[i]));
        if (f->transform == PROBIT) scores[i] = probit(scores[i]);
    }
    if (f->transform == SOFTMAX || f->transform == SOFTMAX_ZERO)
        softmax(scores, f->target_count, f->transform == SOFTMAX_ZERO);
}

static ig_status trees_reference(const ig_call *c) {
    forest f = forest_of(c->node);
    int64_t *set_starts = IG_NEW(c->scratch, int64_t, f.features.count);
    double *scores = IG_NEW(c->scratch, double, f.target_count);
    IG_TRY(locate_sets(&f, set_starts));
    for (int64_t row = 0; row < c->in[0]->dim[0]; row++) {
        for (int64_t i = 0; i < f.target_count; i++) scores[i] = NAN;
        for (size_t tree = 0; tree < f.roots.count; tree++) {
            int64_t leaf = find_leaf(&f, set_starts, f.roots.items[tree], c->in[0], row);
            if (leaf < 0) return IG_INVALID("tree %zu has a cycle", tree);
            double *score = &scores[f.targets.items[leaf]];
            *score = aggregate(&f, *score, ig_get(f.weights, leaf));
        }
        transform(&f, scores);
        for (int64_t i = 0; i < f.target_count; i++)
            ig_put(c->out[0], row * f.target_count + i, scores[i]);
    }
    return IG_OK;
}

const ig_op ig_tree_ops[] = {
    {.name = "TreeEnsemble",
     .domain = IG_ML_DOMAIN,
     .since = 5,
     .inputs = "T",
     .T = TREE_TYPES,
     .attrs = IG_ATTRS(
         IG_REQUIRED("tree_roots", IG_ATTR_INTS), IG_REQUIRED("nodes_featureids", IG_ATTR_INTS),
         IG_REQUIRED("nodes_modes", IG_ATTR_TENSOR), IG_REQUIRED("nodes_splits", IG_ATTR_TENSOR),
         IG_REQUIRED("nodes_truenodeids", IG_ATTR_INTS),
         IG_REQUIRED("nodes_falsenodeids", IG_ATTR_INTS),
         IG_REQUIRED("nodes_trueleafs", IG_ATTR_INTS),
         IG_REQUIRED("nodes_falseleafs", IG_ATTR_INTS), IG_INTS("nodes_missing_value_tracks_true"),
         IG_OPTIONAL("nodes_hitrates", IG_ATTR_TENSOR),
         IG_OPTIONAL("membership_values", IG_ATTR_TENSOR),
         IG_REQUIRED("leaf_targetids", IG_ATTR_INTS), IG_REQUIRED("leaf_weights", IG_ATTR_TENSOR),
         IG_INT("n_targets", 1), IG_INT("aggregate_function", SUM), IG_INT("post_transform", NONE)),
     .shape = trees_shape,
     .reference = trees_reference},
    {0},
};
