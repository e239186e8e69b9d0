/* LSTM, GRU and RNN with constant weights and the usual activations. One product gives the inputs'
 * share of every step; the steps themselves are shared out by sequence or by hidden unit. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/lockstep.h"
#include "base/threads.h"
#include "cpu/kernels/cells.h"
#include "cpu/kernels/fits.h"
#include "cpu/kernels/gemm.h"
#include "cpu/loops.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { Y, LAST_H, LAST_C };
enum { BY_SEQUENCE, BY_UNIT }; /* variant[0] */

enum {
    LINE_FLOATS = IG_ALIGNMENT / sizeof(float),
    PROJECTED_ROWS = 20 * IG_TILE_ROWS,
    PROJECTED_PANELS = 4,
    FEWEST_SEQUENCES = 3,    /* that are worth a thread of their own */
    CACHED_WEIGHTS = 1 << 13 /* floats that a core's L1 cache holds */
};

/* The vectors that each sequence keeps in the scratch. Steps alternate between the two states. */
enum { EVEN_H, ODD_H, MEMORY, RESET_H, VECTORS };

/* ---- Weights ---- */

/* Where the parts of one direction's packed weights start, in floats. W comes first. */
typedef struct weights {
    int64_t ways, features, hidden, columns;
    int64_t padded; /* the hidden size in whole cache lines */
    int stage_count;
    ig_stage stages[2];
    ig_storage storage; /* of the matrices, which every step reads */
    int64_t bias, candidate_bias, matrices[2], floats;
} weights;

/* Whether the node's activations, if it names any, take turns in these. */
static bool has_activations(const ig_node *node, const char *const *cycle, size_t count) {
    ig_strings names = ig_attr_strings(node, "activations");
    for (size_t i = 0; i < names.count; i++)
        if (strcasecmp(names.items[i].data, cycle[i % count]) != 0) return false;
    return true;
}

static const char *const gated[] = {"Sigmoid", "Tanh", "Tanh"}, *const rectified[] = {"Relu"};

static weights weights_of(const ig_tactic *tactic, const ig_node *node) {
    const ig_dim *dim = node->in[W]->fact.type.dim;
    weights w = {.ways = dim[0].value,
                 .columns = dim[1].value,
                 .features = dim[2].value,
                 .hidden = node->in[R]->fact.type.dim[2].value,
                 .stage_count = 1,
                 .storage = ig_storage_of(tactic->weight_type)};
    if (ig_is_op(node, "LSTM")) {
        w.stages[0] = IG_STAGE_LSTM;
    } else if (ig_is_op(node, "RNN")) {
        w.stages[0] = has_activations(node, gated + 1, 1) ? IG_STAGE_RNN_TANH : IG_STAGE_RNN_RELU;
    } else if (ig_attr_int(node, "linear_before_reset")) {
        w.stages[0] = IG_STAGE_GRU;
    } else {
        w.stages[0] = IG_STAGE_GRU_GATES;
        w.stages[w.stage_count++] = IG_STAGE_GRU_CANDIDATE;
    }
    w.padded = ig_round_up(w.hidden, LINE_FLOATS);
    w.bias = ig_round_up(ig_packed_floats(w.features, w.columns), LINE_FLOATS);
    w.candidate_bias = w.bias + ig_round_up(w.columns, LINE_FLOATS);
    w.floats = w.candidate_bias + w.padded;
    for (int s = 0; s < w.stage_count; s++) {
        w.matrices[s] = w.floats;
        w.floats += w.padded * ig_cell_depth(w.hidden) * ig_stage_gates(w.stages[s]) *
                    ig_storage_bits(w.storage) / 32;
    }
    return w;
}

static bool has_usual_activations(const ig_node *node) {
    if (!ig_is_op(node, "RNN")) return has_activations(node, gated, ig_is_op(node, "LSTM") ? 3 : 2);
    return has_activations(node, gated + 1, 1) || has_activations(node, rectified, 1);
}

static bool is_weight(const ig_value *value, int rank) {
    const ig_tensor *constant = value->fact.constant;
    return constant && constant->rank == rank && ig_count(constant) > 0;
}

static bool fits_recurrent(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    if (!ig_is_tensor_of(node->in[X], IG_ONLY(IG_FLOAT32)) || !is_weight(node->in[W], 3) ||
        !is_weight(node->in[R], 3) || (ig_input(node, B) && !is_weight(node->in[B], 2)))
        return false;
    /* The shape rule has not seen the weights if the rank of X is unknown. */
    return node->in[X]->fact.type.rank == 3 && !ig_input(node, PEEPHOLES) &&
           !ig_find_attr(node, "clip") && !ig_attr_int(node, "input_forget") &&
           has_usual_activations(node);
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    weights w = weights_of(tactic, node);
    return (size_t)(w.ways * w.floats) * sizeof(float);
}

static void pack_matrix(float *to, const float *rows, const weights *w, int gates) {
    int64_t hidden = w->hidden;
    for (int64_t unit = 0; unit < hidden; unit += IG_LANES) {
        int64_t first = unit / IG_LANES * ig_cell_depth(hidden) * gates;
        for (int gate = 0; gate < gates; gate++) {
            const float *from = rows + (gate * hidden + unit) * hidden;
            for (int64_t k = 0; k < hidden; k++) {
                ig_vec v = ig_zero();
                IG_EACH (i, IG_LANES) v[i] = unit + i < hidden ? from[i * hidden + k] : 0;
                ig_store_stored(to, first + k * gates + gate, v, w->storage);
            }
        }
    }
}

static void pack_biases(const weights *w, float *to, const float *input, const float *recurrent) {
    int64_t summed = w->stages[0] == IG_STAGE_GRU ? 2 * w->hidden : w->columns;
    for (int64_t i = 0; i < w->columns; i++) {
        to[w->bias + i] = input[i] + (i < summed ? recurrent[i] : 0);
        if (i >= summed) to[w->candidate_bias + i - summed] = recurrent[i];
    }
}

static void pack_recurrent(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                           void *packed) {
    weights w = weights_of(tactic, node);
    const float *rows = in[R]->data;
    for (int64_t way = 0; way < w.ways; way++) {
        float *to = (float *)packed + way * w.floats;
        const float *input_weights = (const float *)in[W]->data + way * w.columns * w.features;
        ig_pack_transposed(to, input_weights, w.features, w.features, w.columns);
        for (int s = 0; s < w.stage_count; s++) {
            int gates = ig_stage_gates(w.stages[s]);
            pack_matrix(to + w.matrices[s], rows, &w, gates);
            rows += gates * w.hidden * w.hidden;
        }
        if (!ig_input(node, B)) continue;
        const float *biases = (const float *)in[B]->data + way * 2 * w.columns;
        pack_biases(&w, to, biases, biases + w.columns);
    }
}

/* ---- Planning ---- */

typedef struct recurrence {
    weights w;
    int64_t steps, batch;
    bool batch_first, reverse;
    /* Each direction's work is cut into this many parts: of its sequences, or of its units. */
    int64_t parts;
} recurrence;

static int64_t part_count(const ig_tactic *tactic, const weights *w, int64_t batch, int threads) {
    int64_t most = tactic->variant[0] == BY_UNIT ? w->padded / LINE_FLOATS
                                                 : ig_ceil_div(batch, FEWEST_SEQUENCES);
    return ig_max(1, ig_min(most, ig_min(threads, IG_MAX_PARTS) / w->ways));
}

/* Of one step: a lone sequence is bound by reading the weights. */
static double recurrent_cost(const ig_tactic *tactic, const ig_node *node, int threads) {
    const double seconds_per_product = 2.2e-11, seconds_per_weight = 1.8e-11,
                 seconds_per_meeting = 3e-7;
    weights w = weights_of(tactic, node);
    const ig_dim *x = node->in[X]->fact.type.dim;
    bool batch_first = ig_attr_int(node, "layout");
    int64_t batch = ig_dim_estimate(x[!batch_first]);
    int64_t sharers = ig_min(threads, w.ways * part_count(tactic, &w, batch, threads));
    double products = (double)(w.ways * w.columns * w.hidden) * (double)batch;
    int64_t readers = tactic->variant[0] == BY_UNIT ? sharers : ig_min(sharers, w.ways);
    double step = products * seconds_per_product / (double)sharers +
                  (double)(w.ways * w.columns * w.hidden) * seconds_per_weight / (double)readers;
    bool bound_by_cache = batch == 1 && products / (double)sharers > CACHED_WEIGHTS;
    if (w.storage != IG_AS_FLOAT32) step *= bound_by_cache ? 0.8 : 1.1;
    if (tactic->variant[0] == BY_UNIT) step += seconds_per_meeting * w.stage_count;
    return step * (double)ig_dim_estimate(x[batch_first]);
}

static int64_t state_floats(const recurrence *r) {
    return r->w.ways * r->batch * VECTORS * r->w.padded;
}

static void prepare_recurrent(ig_launch *launch, ig_arena *arena) {
    recurrence *r = launch->state = IG_NEW(arena, recurrence, 1);
    r->w = weights_of(launch->tactic, launch->node);
    r->batch_first = ig_attr_int(launch->node, "layout");
    r->reverse = ig_attr_is(launch->node, "direction", "reverse");
    r->steps = launch->in[X]->dim[r->batch_first];
    r->batch = launch->in[X]->dim[!r->batch_first];
    r->parts = part_count(launch->tactic, &r->w, r->batch, launch->threads);
    int64_t projected = ig_saturating_mul(r->w.ways * r->w.columns, r->steps * r->batch);
    launch->scratch_bytes =
        (size_t)ig_saturating_mul(ig_saturating_add(state_floats(r), projected), sizeof(float));
}

/* ---- Running ---- */

static float *state_of(const ig_launch *launch, int64_t way, int64_t sequence, int64_t vector) {
    const recurrence *r = launch->state;
    return (float *)launch->scratch +
           ((way * r->batch + sequence) * VECTORS + vector) * r->w.padded;
}

/* The inputs' share of the gates, for a row of X. */
static float *projection_of(const ig_launch *launch, int64_t way, int64_t row) {
    const recurrence *r = launch->state;
    return (float *)launch->scratch + state_floats(r) +
           (way * r->steps * r->batch + row) * r->w.columns;
}

static int64_t length_of(const ig_launch *launch, int64_t sequence) {
    const recurrence *r = launch->state;
    return launch->in[LENGTHS] ? ((const int32_t *)launch->in[LENGTHS]->data)[sequence] : r->steps;
}

static void project_blocks(const void *job, int64_t first, int64_t end, int worker) {
    (void)worker;
    const ig_launch *launch = job;
    const recurrence *r = launch->state;
    const weights *w = &r->w;
    int64_t rows = r->steps * r->batch, row_blocks = ig_ceil_div(rows, PROJECTED_ROWS);
    int64_t column_blocks = ig_ceil_div(ig_panel_count(w->columns), PROJECTED_PANELS);
    for (int64_t block = first; block < end; block++) {
        int64_t panel = block % column_blocks * PROJECTED_PANELS;
        int64_t column = ig_panel_start(w->columns, panel);
        int64_t row = block / column_blocks % row_blocks * PROJECTED_ROWS;
        int64_t way = block / column_blocks / row_blocks;
        const float *packed = (const float *)launch->packed + way * w->floats;
        ig_gemm(
            &(ig_product){.rows = ig_min(PROJECTED_ROWS, rows - row),
                          .columns = ig_panel_start(w->columns, panel + PROJECTED_PANELS) - column,
                          .depth = w->features,
                          .a = (const float *)launch->in[X]->data + row * w->features,
                          .a_stride = w->features,
                          .b = packed + column * w->features,
                          .c = projection_of(launch, way, row) + column,
                          .c_stride = w->columns,
                          .bias = packed + w->bias + column,
                          .prefetch = true});
    }
}

static void project_inputs(const ig_launch *launch) {
    const recurrence *r = launch->state;
    int64_t rows = r->steps * r->batch;
    int64_t blocks = r->w.ways * ig_ceil_div(rows, PROJECTED_ROWS) *
                     ig_ceil_div(ig_panel_count(r->w.columns), PROJECTED_PANELS);
    int64_t cost = ig_min(rows, PROJECTED_ROWS) * PROJECTED_PANELS * IG_PANEL * r->w.features / 2;
    ig_parallel_ranges(launch->threads, blocks, cost, project_blocks, launch);
}

/* One stage of one step, over some units of one direction. */
typedef struct turn {
    const ig_launch *launch;
    int64_t step;
    int stage;
    int64_t way, first_unit, end_unit;
} turn;

/* `backward` is for ig_cell_step. */
static void step_together(const turn *t, int64_t first, int64_t end, bool backward) {
    const ig_launch *launch = t->launch;
    const recurrence *r = launch->state;
    const weights *w = &r->w;
    const float *packed = (const float *)launch->packed + t->way * w->floats;
    ig_cell cells[IG_CELL_ROWS];
    ig_cell_step s = {.stage = w->stages[t->stage],
                      .hidden = w->hidden,
                      .matrix = (const char *)(packed + w->matrices[t->stage]),
                      .storage = w->storage,
                      .candidate_bias = packed + w->candidate_bias,
                      .first_block = t->first_unit / IG_LANES,
                      .end_block = ig_ceil_div(t->end_unit, IG_LANES),
                      .backward = backward,
                      .alone = r->batch == 1,
                      .cells = cells};
    int64_t outputs[IG_CELL_ROWS];
    for (int64_t b = first; b < end; b++) {
        int64_t length = length_of(launch, b);
        if (t->step >= length) continue;
        int64_t time = r->reverse || t->way == 1 ? length - 1 - t->step : t->step;
        int64_t row = r->batch_first ? b * r->steps + time : time * r->batch + b;
        outputs[s.rows] =
            r->batch_first ? row * w->ways + t->way : (time * w->ways + t->way) * r->batch + b;
        cells[s.rows++] = (ig_cell){.inputs = projection_of(launch, t->way, row),
                                    .h = state_of(launch, t->way, b, t->step % 2),
                                    .next_h = state_of(launch, t->way, b, 1 - t->step % 2),
                                    .memory = state_of(launch, t->way, b, MEMORY),
                                    .reset_h = state_of(launch, t->way, b, RESET_H)};
    }
    if (!s.rows) return;
    ig_step_cells(&s);
    if (!launch->out[Y] || t->stage < w->stage_count - 1) return;
    for (int i = 0; i < s.rows; i++)
        memcpy((float *)launch->out[Y]->data + outputs[i] * w->hidden + t->first_unit,
               s.cells[i].next_h + t->first_unit,
               (size_t)(t->end_unit - t->first_unit) * sizeof(float));
}

/* Going back and forth, each pass starts on the weights that the last left in the caches. */
static void step_sequences(const turn *t, int64_t first, int64_t end) {
    int64_t passes = ig_ceil_div(end - first, IG_CELL_ROWS);
    for (int64_t pass = 0; pass < passes; pass++) {
        int64_t next = first + ig_ceil_div(end - first, passes - pass);
        step_together(t, first, next, (t->step * passes + pass) % 2);
        first = next;
    }
}

static void run_sequences(void *argument, int64_t task, int worker) {
    (void)worker;
    const ig_launch *launch = argument;
    const recurrence *r = launch->state;
    int64_t part = task % r->parts;
    int64_t first = r->batch * part / r->parts, end = r->batch * (part + 1) / r->parts;
    turn t = {.launch = launch, .way = task / r->parts, .end_unit = r->w.hidden};
    for (t.step = 0; t.step < r->steps; t.step++)
        for (t.stage = 0; t.stage < r->w.stage_count; t.stage++) step_sequences(&t, first, end);
}

static void run_units(const void *job, int64_t number, int task) {
    const ig_launch *launch = job;
    const recurrence *r = launch->state;
    int64_t part = task % r->parts, lines = r->w.padded / LINE_FLOATS;
    turn t = {.launch = launch,
              .step = number / r->w.stage_count,
              .stage = (int)(number % r->w.stage_count),
              .way = task / r->parts,
              .first_unit = lines * part / r->parts * LINE_FLOATS,
              .end_unit = ig_min(lines * (part + 1) / r->parts * LINE_FLOATS, r->w.hidden)};
    step_sequences(&t, 0, r->batch);
}

static void run_steps(const ig_launch *launch) {
    const recurrence *r = launch->state;
    int tasks = (int)(r->w.ways * r->parts);
    if (launch->tactic->variant[0] == BY_SEQUENCE) {
        ig_parallel(launch->threads, tasks, run_sequences, (void *)launch);
    } else {
        ig_lockstep(launch->threads, tasks, r->steps * r->w.stage_count, run_units, launch);
    }
}

/* One sequence's row of an initial or a last state. */
static float *port_row(const recurrence *r, const ig_tensor *port, int64_t way, int64_t b) {
    int64_t row = r->batch_first ? b * r->w.ways + way : way * r->batch + b;
    return (float *)port->data + row * r->w.hidden;
}

static void load_states(const ig_launch *launch, const ig_tensor *initial, int64_t vector) {
    const recurrence *r = launch->state;
    for (int64_t i = 0; initial && i < r->w.ways * r->batch; i++) {
        int64_t way = i / r->batch, b = i % r->batch;
        /* A sequence that sequence_lens calls empty ends in a state of zeros. */
        if (launch->in[LENGTHS] && !length_of(launch, b)) continue;
        memcpy(state_of(launch, way, b, vector), port_row(r, initial, way, b),
               (size_t)r->w.hidden * sizeof(float));
    }
}

static void store_states(const ig_launch *launch, const ig_tensor *last, int64_t vector) {
    const recurrence *r = launch->state;
    for (int64_t i = 0; last && i < r->w.ways * r->batch; i++) {
        int64_t way = i / r->batch, b = i % r->batch;
        int64_t latest = vector == EVEN_H ? length_of(launch, b) % 2 : vector;
        memcpy(port_row(r, last, way, b), state_of(launch, way, b, latest),
               (size_t)r->w.hidden * sizeof(float));
    }
}

static ig_status run_recurrent(const ig_launch *launch) {
    const recurrence *r = launch->state;
    bool ragged = false;
    for (int64_t b = 0; b < r->batch; b++) {
        int64_t length = length_of(launch, b);
        if (length < 0 || length > r->steps)
            return IG_INVALID("sequence_lens holds %" PRId64 ", expected 0 to %" PRId64, length,
                              r->steps);
        ragged |= length < r->steps;
    }
    if (ragged && launch->out[Y]) ig_zero_tensor(launch->out[Y]);
    bool has_memory = r->w.stages[0] == IG_STAGE_LSTM;
    memset(launch->scratch, 0, (size_t)state_floats(r) * sizeof(float));
    load_states(launch, launch->in[INITIAL_H], EVEN_H);
    if (has_memory) load_states(launch, launch->in[INITIAL_C], MEMORY);
    project_inputs(launch);
    run_steps(launch);
    store_states(launch, launch->out[LAST_H], EVEN_H);
    if (has_memory) store_states(launch, launch->out[LAST_C], MEMORY);
    return IG_OK;
}

#define RECURRENT(name_, op_, sharing)                                                             \
    .name = (name_), .op = (op_), .variant = {sharing},                                            \
    .packed_inputs = IG_INPUT(W) | IG_INPUT(R) | IG_INPUT(B), .fits = fits_recurrent,              \
    .cost = recurrent_cost, .packed_bytes = packed_bytes, .pack = pack_recurrent,                  \
    .prepare = prepare_recurrent, .run = run_recurrent
#define IN_EACH_TYPE(name, op, sharing)                                                            \
    {RECURRENT(name, op, sharing)},                                                                \
        {RECURRENT(name "_fp16", op, sharing), IG_ROUNDS_WEIGHTS(R, IG_FLOAT16)}, {                \
        RECURRENT(name "_bf16", op, sharing), IG_ROUNDS_WEIGHTS(R, IG_BFLOAT16)                    \
    }

const ig_tactic IG_ISA(ig_recurrent_tactics)[] = {
    IN_EACH_TYPE("lstm_by_sequence", "LSTM", BY_SEQUENCE),
    IN_EACH_TYPE("lstm_by_unit", "LSTM", BY_UNIT),
    IN_EACH_TYPE("gru_by_sequence", "GRU", BY_SEQUENCE),
    IN_EACH_TYPE("gru_by_unit", "GRU", BY_UNIT),
    {RECURRENT("rnn_by_sequence", "RNN", BY_SEQUENCE)},
    {RECURRENT("rnn_by_unit", "RNN", BY_UNIT)},
    {0},
};
