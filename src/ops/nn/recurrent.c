/* RNN, GRU and LSTM: one walk over directions, sequences and time, with a cell for each. */
#include "graph/functions.h"
#include "ops/arithmetic.h"
#include "ops/checks.h"
#include "ops/math/stream.h"
#include "ops/nn/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { Y, LAST_H, LAST_C };
enum { RNN, GRU, LSTM };

enum { FORWARD, REVERSE, BIDIRECTIONAL };
static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

/* ---- Activations ---- */

enum {
    RELU,
    TANH,
    SIGMOID,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS
};

typedef struct activation {
    const char *name;
    int function;
    int parameters; /* alpha, then beta */
    double alpha, beta;
} activation;

static const activation known_activations[] = {
    {"Relu", RELU, 0, 0, 0},
    {"Tanh", TANH, 0, 0, 0},
    {"Sigmoid", SIGMOID, 0, 0, 0},
    {"Affine", AFFINE, 2, 1, 0},
    {"LeakyRelu", LEAKY_RELU, 1, 0.01, 0},
    {"ThresholdedRelu", THRESHOLDED_RELU, 1, 1, 0},
    {"ScaledTanh", SCALED_TANH, 2, 1, 1},
    {"HardSigmoid", HARD_SIGMOID, 2, 0.2, 0.5},
    {"Elu", ELU, 1, 1, 0},
    {"Softsign", SOFTSIGN, 0, 0, 0},
    {"Softplus", SOFTPLUS, 0, 0, 0},
};

static double activate(const activation *f, double x) {
    switch (f->function) {
    case RELU: return x < 0 ? 0 : x;
    case TANH: return tanh(x);
    case SIGMOID: return ig_real_sigmoid(x);
    case AFFINE: return f->alpha * x + f->beta;
    case LEAKY_RELU: return x < 0 ? f->alpha * x : x;
    case THRESHOLDED_RELU: return x > f->alpha ? x : 0;
    case SCALED_TANH: return f->alpha * tanh(f->beta * x);
    case HARD_SIGMOID: return ig_real_clip(f->alpha * x + f->beta, 0, 1);
    case ELU: return ig_real_elu(x, f->alpha);
    case SOFTSIGN: return x / (1 + fabs(x));
    default: return ig_real_softplus(x);
    }
}

/* ---- Cells ---- */

enum { MOST_ACTIVATIONS = 3 };

/* One direction's weights, and the state of the sequence that is passing through them. */
typedef struct cell {
    int64_t hidden;
    const double *r, *recurrent_bias, *peepholes;
    const activation *activations;
    double clip;
    bool linear_before_reset, input_forget;
    double *gates; /* a step starts with the input's share of each */
    double *h, *c;
} cell;

static double recur(const cell *v, int64_t row, const double *h) {
    return ig_dot(v->r + row * v->hidden, h, v->hidden) + v->recurrent_bias[row];
}

static double gate(const cell *v, int function, double x) {
    return activate(&v->activations[function], ig_real_clip(x, -v->clip, v->clip));
}

static void rnn_step(const cell *v) {
    for (int64_t i = 0; i < v->hidden; i++) v->gates[i] += recur(v, i, v->h);
    for (int64_t i = 0; i < v->hidden; i++) v->h[i] = gate(v, 0, v->gates[i]);
}

static void gru_step(const cell *v) {
    int64_t n = v->hidden;
    double *update = v->gates, *reset = update + n, *candidate = reset + n;
    for (int64_t i = 0; i < 2 * n; i++) v->gates[i] = gate(v, 0, v->gates[i] + recur(v, i, v->h));
    if (v->linear_before_reset) {
        for (int64_t i = 0; i < n; i++) candidate[i] += reset[i] * recur(v, 2 * n + i, v->h);
    } else {
        for (int64_t i = 0; i < n; i++) reset[i] *= v->h[i];
        for (int64_t i = 0; i < n; i++) candidate[i] += recur(v, 2 * n + i, reset);
    }
    for (int64_t i = 0; i < n; i++)
        v->h[i] = (1 - update[i]) * gate(v, 1, candidate[i]) + update[i] * v->h[i];
}

static double peep(const cell *v, int which, int64_t i) {
    double x = v->gates[which * v->hidden + i];
    return gate(v, 0, v->peepholes ? x + v->peepholes[which * v->hidden + i] * v->c[i] : x);
}

static void lstm_step(const cell *v) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    int64_t n = v->hidden;
    for (int64_t i = 0; i < 4 * n; i++) v->gates[i] += recur(v, i, v->h);
    for (int64_t i = 0; i < n; i++) {
        double input = peep(v, INPUT, i);
        double forget = v->input_forget ? 1 - input : peep(v, FORGET, i);
        v->c[i] = forget * v->c[i] + input * gate(v, 1, v->gates[CANDIDATE * n + i]);
        v->h[i] = peep(v, OUTPUT, i) * activate(&v->activations[2], v->c[i]);
    }
}

static const struct cell_kind {
    int gates, activation_count;
    const char *activations[MOST_ACTIVATIONS];
    void (*step)(const cell *v);
} kinds[] = {
    [RNN] = {1, 1, {"Tanh"}, rnn_step},
    [GRU] = {3, 2, {"Sigmoid", "Tanh"}, gru_step},
    [LSTM] = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step},
};

static int direction_count(const ig_node *node) {
    return ig_attr_is(node, "direction", "bidirectional") ? 2 : 1;
}

/* Only the functions that have parameters take values from the two lists. */
static ig_status read_activations(const ig_node *node, activation *to) {
    const struct cell_kind *kind = &kinds[node->op->variant];
    ig_strings names = ig_attr_strings(node, "activations");
    ig_floats alphas = ig_attr_floats(node, "activation_alpha");
    ig_floats betas = ig_attr_floats(node, "activation_beta");
    size_t each = (size_t)kind->activation_count, count = each * (size_t)direction_count(node);
    if (names.count && names.count != count && names.count != 2 * each)
        return IG_INVALID("attribute 'activations' has %zu names, expected %zu", names.count,
                          count);
    for (size_t i = 0, alpha = 0, beta = 0; i < count; i++) {
        const char *name = names.count ? names.items[i].data : kind->activations[i % each];
        size_t at = 0;
        while (strcasecmp(name, known_activations[at].name) != 0)
            if (++at == IG_COUNT_OF(known_activations))
                return IG_INVALID("attribute 'activations' names the unknown function '%s'", name);
        to[i] = known_activations[at];
        if (to[i].parameters > 0 && alpha < alphas.count) to[i].alpha = alphas.items[alpha++];
        if (to[i].parameters > 1 && beta < betas.count) to[i].beta = betas.items[beta++];
    }
    return IG_OK;
}

/* ---- Shapes ---- */

enum { MOST_EMPTY_STEPS = 1 << 16 };

static ig_status check_attributes(const ig_node *node) {
    activation activations[2 * MOST_ACTIVATIONS];
    int64_t layout;
    IG_TRY(ig_check_choice(node, "direction", directions));
    IG_TRY(ig_attr_between(node, "layout", 0, 1, &layout));
    if (ig_find_attr(node, "clip") && !(ig_attr_float(node, "clip") > 0))
        return IG_INVALID("attribute 'clip' is %g, expected more than 0",
                          ig_attr_float(node, "clip"));
    return read_activations(node, activations);
}

static ig_status recurrent_shape(const ig_shape_call *s) {
    IG_TRY(check_attributes(s->node));
    IG_TRY(ig_expect_rank(s->in[X], "input X", 3, 3));
    IG_TRY(ig_expect_rank(s->in[R], "input R", 3, 3));
    const ig_type *x = &s->in[X]->type;
    int batch_first = (int)ig_attr_int(s->node, "layout");
    ig_dim steps = x->dim[batch_first], batch = x->dim[!batch_first];
    /* An empty input costs no memory, so nothing else would bound the work on it. */
    if (ig_dim_is(x->dim[2], 0) && ig_dim_at_least(steps, MOST_EMPTY_STEPS + 1))
        return ig_fail(IG_UNSUPPORTED, "input X has no features, and more than %d steps",
                       MOST_EMPTY_STEPS);
    ig_dim ways = ig_dim_of(direction_count(s->node)), hidden = s->in[R]->type.dim[2];
    if (ig_find_attr(s->node, "hidden_size"))
        IG_TRY(ig_expect_dim(&hidden, ig_dim_of(ig_attr_int(s->node, "hidden_size")),
                             "the hidden size in R and in hidden_size"));
    ig_dim rows = ig_dim_mul(hidden, ig_dim_of(kinds[s->node->op->variant].gates));
    ig_dim state[] = {batch_first ? batch : ways, batch_first ? ways : batch, hidden};
    IG_TRY(ig_expect_shape(s->in[W], "input W", IG_DIMS(ways, rows, x->dim[2])));
    IG_TRY(ig_expect_shape(s->in[R], "input R", IG_DIMS(ways, rows, hidden)));
    IG_TRY(ig_expect_shape(s->in[B], "input B", IG_DIMS(ways, ig_dim_add(rows, rows))));
    IG_TRY(ig_expect_shape(s->in[LENGTHS], "input sequence_lens", IG_DIMS(batch)));
    IG_TRY(ig_expect_shape(s->in[INITIAL_H], "input initial_h", 3, state));
    if (s->node->op->variant == LSTM) {
        IG_TRY(ig_expect_shape(s->in[INITIAL_C], "input initial_c", 3, state));
        IG_TRY(
            ig_expect_shape(s->in[PEEPHOLES], "input P", IG_DIMS(ways, ig_dim_sub(rows, hidden))));
        s->out[LAST_C].type = ig_tensor_type(x->dtype, 3, state);
    }
    s->out[Y].type = batch_first ? ig_tensor_type(x->dtype, IG_DIMS(batch, steps, ways, hidden))
                                 : ig_tensor_type(x->dtype, IG_DIMS(steps, ways, batch, hidden));
    s->out[LAST_H].type = ig_tensor_type(x->dtype, 3, state);
    return IG_OK;
}

/* ---- The walk ---- */

typedef struct walk {
    const ig_call *call;
    const struct cell_kind *kind;
    bool batch_first, reverse;
    int64_t steps, batch, ways, way, features, rows;
    const double *x, *w, *input_bias;
    cell cell;
} walk;

static void load_state(const ig_tensor *initial, int64_t at, int64_t count, double *to) {
    if (initial)
        ig_widen_reals(initial, at, 1, count, to);
    else
        memset(to, 0, (size_t)count * sizeof *to);
}

static void run_sequence(const walk *v, int64_t b, int64_t length) {
    const ig_call *c = v->call;
    bool has_cell = v->kind == &kinds[LSTM];
    int64_t n = v->cell.hidden;
    int64_t state = (v->batch_first ? b * v->ways + v->way : v->way * v->batch + b) * n;
    /* As in ONNX Runtime, a sequence that sequence_lens calls empty ends in a state of zeros. */
    bool starts = length > 0 || !c->in[LENGTHS];
    load_state(starts ? c->in[INITIAL_H] : NULL, state, n, v->cell.h);
    load_state(starts && has_cell ? c->in[INITIAL_C] : NULL, state, n, v->cell.c);
    for (int64_t step = 0; step < length; step++) {
        int64_t t = v->reverse ? length - 1 - step : step;
        int64_t item = v->batch_first ? b * v->steps + t : t * v->batch + b;
        for (int64_t row = 0; row < v->rows; row++)
            v->cell.gates[row] =
                v->input_bias[row] +
                ig_dot(v->w + row * v->features, v->x + item * v->features, v->features);
        v->kind->step(&v->cell);
        int64_t out =
            v->batch_first ? item * v->ways + v->way : (t * v->ways + v->way) * v->batch + b;
        if (c->out[Y]) ig_narrow_reals(c->out[Y], out * n, 1, n, v->cell.h);
    }
    if (c->out[LAST_H]) ig_narrow_reals(c->out[LAST_H], state, 1, n, v->cell.h);
    if (has_cell && c->out[LAST_C]) ig_narrow_reals(c->out[LAST_C], state, 1, n, v->cell.c);
}

/* The current direction's part of a weight; zeros if it is left out. */
static const double *load_weight(const walk *v, const ig_tensor *weight, int64_t count) {
    double *to = IG_NEW(v->call->scratch, double, count);
    if (weight) ig_widen_reals(weight, v->way * count, 1, count, to);
    return to;
}

static ig_status run_direction(walk *v) {
    const ig_call *c = v->call;
    v->reverse = v->way == 1 || ig_attr_choice(c->node, "direction", directions) == REVERSE;
    v->w = load_weight(v, c->in[W], v->rows * v->features);
    v->input_bias = load_weight(v, c->in[B], 2 * v->rows);
    v->cell.r = load_weight(v, c->in[R], v->rows * v->cell.hidden);
    v->cell.recurrent_bias = v->input_bias + v->rows;
    if (v->kind == &kinds[LSTM] && c->in[PEEPHOLES])
        v->cell.peepholes = load_weight(v, c->in[PEEPHOLES], 3 * v->cell.hidden);
    for (int64_t b = 0; b < v->batch; b++) {
        int64_t length = c->in[LENGTHS] ? ig_get_int(c->in[LENGTHS], b) : v->steps;
        if (length < 0 || length > v->steps)
            return IG_INVALID("sequence_lens holds %" PRId64 ", expected 0 to %" PRId64, length,
                              v->steps);
        run_sequence(v, b, length);
    }
    return IG_OK;
}

static ig_status recurrent_reference(const ig_call *c) {
    const ig_tensor *x = c->in[X];
    int64_t hidden = c->in[R]->dim[2], rows = c->in[R]->dim[1];
    if (!hidden) return IG_OK;
    activation activations[2 * MOST_ACTIVATIONS];
    IG_TRY(read_activations(c->node, activations));
    bool batch_first = ig_attr_int(c->node, "layout");
    walk v = {.call = c,
              .kind = &kinds[c->node->op->variant],
              .batch_first = batch_first,
              .steps = x->dim[batch_first],
              .batch = x->dim[!batch_first],
              .ways = direction_count(c->node),
              .features = x->dim[2],
              .rows = rows,
              .x = ig_all_reals(c->scratch, x)};
    v.cell =
        (cell){.hidden = hidden,
               .clip = ig_find_attr(c->node, "clip") ? ig_attr_float(c->node, "clip") : INFINITY,
               .linear_before_reset = ig_attr_int(c->node, "linear_before_reset"),
               .input_forget = ig_attr_int(c->node, "input_forget"),
               .gates = IG_NEW(c->scratch, double, rows),
               .h = IG_NEW(c->scratch, double, hidden),
               .c = IG_NEW(c->scratch, double, hidden)};
    if (c->out[Y]) ig_zero_tensor(c->out[Y]);
    for (v.way = 0; v.way < v.ways; v.way++) {
        v.cell.activations = activations + v.way * v.kind->activation_count;
        IG_TRY(run_direction(&v));
    }
    return IG_OK;
}

#define RECURRENT_ATTRS                                                                            \
    IG_OPTIONAL("activation_alpha", IG_ATTR_FLOATS),                                               \
        IG_OPTIONAL("activation_beta", IG_ATTR_FLOATS),                                            \
        IG_OPTIONAL("activations", IG_ATTR_STRINGS), IG_OPTIONAL("clip", IG_ATTR_FLOAT),           \
        IG_TEXT("direction", "forward"), IG_OPTIONAL("hidden_size", IG_ATTR_INT),                  \
        IG_INT("layout", 0)

const ig_op ig_recurrent_ops[] = {
    {.name = "RNN",
     .since = 1,
     .inputs = "T T T T? U? T?",
     .T = IG_FLOATS,
     .U = IG_ONLY(IG_INT32),
     .max_outputs = 2,
     .attrs = IG_ATTRS(RECURRENT_ATTRS),
     .variant = RNN,
     .arithmetic = ig_recurrent_arithmetic,
     .shape = recurrent_shape,
     .reference = recurrent_reference},
    {.name = "GRU",
     .since = 1,
     .inputs = "T T T T? U? T?",
     .T = IG_FLOATS,
     .U = IG_ONLY(IG_INT32),
     .max_outputs = 2,
     .attrs = IG_ATTRS(RECURRENT_ATTRS, IG_INT("linear_before_reset", 0)),
     .variant = GRU,
     .arithmetic = ig_recurrent_arithmetic,
     .shape = recurrent_shape,
     .reference = recurrent_reference},
    {.name = "LSTM",
     .since = 1,
     .inputs = "T T T T? U? T? T? T?",
     .T = IG_FLOATS,
     .U = IG_ONLY(IG_INT32),
     .max_outputs = 3,
     .attrs = IG_ATTRS(RECURRENT_ATTRS, IG_INT("input_forget", 0)),
     .variant = LSTM,
     .arithmetic = ig_recurrent_arithmetic,
     .shape = recurrent_shape,
     .reference = recurrent_reference},
    {0},
};
