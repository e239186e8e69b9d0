/* Softmax and its relatives, and the two losses that are built on it. */
#include "graph/functions.h"
#include "ops/math/rules.h"
#include "ops/math/stream.h"

static void subtract_largest(double *values, int64_t length) {
    double largest = -INFINITY;
    for (int64_t i = 0; i < length; i++) largest = ig_real_max(largest, values[i]);
    for (int64_t i = 0; i < length; i++) values[i] -= largest;
}

static void softmax(double *values, int64_t length) {
    subtract_largest(values, length);
    double sum = 0;
    for (int64_t i = 0; i < length; i++) {
        values[i] = exp(values[i]);
        sum += values[i];
    }
    for (int64_t i = 0; i < length; i++) values[i] /= sum;
}

static double to_half(double value) {
    return ig_decode_float(IG_FLOAT16, ig_encode_float(IG_FLOAT16, value, false));
}

/* ONNX defines Softmax by five operators that each round to the input's type, and its float16
 * tests are tight enough to tell. Only a sum that would overflow is left unrounded. */
static void half_softmax(double *values, int64_t length) {
    subtract_largest(values, length);
    double sum = 0;
    for (int64_t i = 0; i < length; i++) {
        values[i] = to_half(exp(to_half(values[i])));
        sum += values[i];
    }
    if (isfinite(to_half(sum))) sum = to_half(sum);
    for (int64_t i = 0; i < length; i++) values[i] /= sum;
}

/* The largest term is 1, and stays out of the sum so that it does not swamp the small ones. */
static void log_softmax(double *values, int64_t length) {
    subtract_largest(values, length);
    double others = 0;
    bool found = false;
    for (int64_t i = 0; i < length; i++) {
        if (found || values[i] != 0) others += exp(values[i]);
        found |= values[i] == 0;
    }
    double log_sum = log1p(others);
    for (int64_t i = 0; i < length; i++) values[i] -= log_sum;
}

/* The first NaN wins, as in ArgMax. */
static void hardmax(double *values, int64_t length) {
    int64_t winner = 0;
    for (int64_t i = 1; i < length && !isnan(values[winner]); i++)
        if (values[i] > values[winner] || isnan(values[i])) winner = i;
    for (int64_t i = 0; i < length; i++) values[i] = i == winner;
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

static ig_status softmax_reference(const ig_call *c) {
    static void (*const functions[])(double *, int64_t) = {softmax, log_softmax, hardmax};
    ig_lines lines = ig_lines_of(c->scratch, c->in[0], c->out[0], 1u << ig_own_axis(c));
    bool in_half = c->node->op->variant == SOFTMAX && c->in[0]->dtype == IG_FLOAT16;
    void (*function)(double *, int64_t) = in_half ? half_softmax : functions[c->node->op->variant];
    while (ig_next_line(&lines)) function(lines.values, lines.length);
    return IG_OK;
}

/* ---- Losses ---- */

enum { CLASS_AXIS = 1 };

static ig_status loss_shape(const ig_shape_call *s) {
    IG_TRY(ig_check_choice(s->node, "reduction", IG_CHOICES("none", "sum", "mean")));
    IG_TRY(ig_expect_rank(s->in[0], "the input of scores", 2, IG_MAX_RANK));
    ig_type scores = s->in[0]->type, loss = s->in[1]->type;
    IG_TRY(ig_expect_rank(s->in[1], "the input of labels", scores.rank - 1, scores.rank - 1));
    for (int i = 0; i < loss.rank; i++)
        IG_TRY(ig_expect_dim(&loss.dim[i], scores.dim[i ? i + 1 : 0], "a dimension of the labels"));
    if (s->in[2]) {
        IG_TRY(ig_expect_rank(s->in[2], "the input of weights", 1, 1));
        IG_TRY(ig_expect_dim(&scores.dim[CLASS_AXIS], s->in[2]->type.dim[0],
                             "the number of classes, against the weights,"));
    }
    int rank = ig_attr_is(s->node, "reduction", "none") ? loss.rank : 0;
    s->out[0].type = ig_tensor_type(scores.dtype, rank, loss.dim);
    return IG_OK;
}

static ig_status cross_entropy_shape(const ig_shape_call *s) {
    s->out[1].type = s->in[0]->type;
    return loss_shape(s);
}

static ig_status negative_log_likelihood(const ig_call *c, const ig_tensor *log_probabilities) {
    const ig_attr *ignored = ig_find_attr(c->node, "ignore_index");
    bool reduces = !ig_attr_is(c->node, "reduction", "none");
    int64_t classes = c->in[0]->dim[CLASS_AXIS], inner = ig_count_from(c->in[0], CLASS_AXIS + 1);
    double total = 0, total_weight = 0;
    for (int64_t i = 0, end = ig_count(c->in[1]); i < end; i++) {
        int64_t label = ig_get_int(c->in[1], i);
        double loss = 0;
        if (!ignored || label != ignored->i) {
            if (label < 0 || label >= classes)
                return IG_INVALID("label %lld is %lld, expected one of %lld classes", (long long)i,
                                  (long long)label, (long long)classes);
            double weight = c->in[2] ? ig_get(c->in[2], label) : 1;
            loss = -weight *
                   ig_get(log_probabilities, (i / inner * classes + label) * inner + i % inner);
            total += loss;
            total_weight += weight;
        }
        if (!reduces) ig_put(c->out[0], i, loss);
    }
    if (ig_attr_is(c->node, "reduction", "mean")) total /= total_weight;
    if (reduces) ig_put(c->out[0], 0, total);
    return IG_OK;
}

static ig_status likelihood_reference(const ig_call *c) {
    return negative_log_likelihood(c, c->in[0]);
}

static ig_status cross_entropy_reference(const ig_call *c) {
    const ig_tensor *scores = c->in[0];
    ig_tensor *logs = ig_new_tensor(c->scratch, IG_FLOAT64, scores->rank, scores->dim);
    ig_lines lines = ig_lines_of(c->scratch, scores, logs, 1u << CLASS_AXIS);
    while (ig_next_line(&lines)) log_softmax(lines.values, lines.length);
    if (c->out[1]) {
        ig_stream out = ig_flat_stream(c->out[1]);
        ig_write_reals(&out, logs->data, ig_count(logs));
    }
    return negative_log_likelihood(c, logs);
}

#define ALONG_AXIS(name_, which)                                                                   \
    .name = (name_), .since = 1, .inputs = "T", .T = IG_FLOATS, .variant = (which),                \
    .attrs = IG_ATTRS(IG_INT("axis", -1)), .shape = ig_shape_along_axis,                           \
    .reference = softmax_reference
#define LOSS(name_)                                                                                \
    .name = (name_), .since = 12, .inputs = "T i T?", .T = IG_FLOATS,                              \
    .attrs = IG_ATTRS(IG_OPTIONAL("ignore_index", IG_ATTR_INT), IG_TEXT("reduction", "mean"))

const ig_op ig_softmax_ops[] = {
    {ALONG_AXIS("Softmax", SOFTMAX)},
    {ALONG_AXIS("LogSoftmax", LOG_SOFTMAX)},
    {ALONG_AXIS("Hardmax", HARDMAX)},
    {LOSS("NegativeLogLikelihoodLoss"), .shape = loss_shape, .reference = likelihood_reference},
    {LOSS("SoftmaxCrossEntropyLoss"), .min_outputs = 1, .max_outputs = 2,
     .shape = cross_entropy_shape, .reference = cross_entropy_reference},
    {0},
};
