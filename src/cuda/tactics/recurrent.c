/* RNN, GRU and LSTM with their usual activations. */
#include <math.h>
#include <strings.h>

#include "cuda/tactics/teams.h"

#include "cuda/kernels/recurrent.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { Y, LAST_H, LAST_C };

/* The fields of a tactic's variant. */
enum { CELL, KERNEL };

enum {
    MOST_HIDDEN = 1 << 17,          /* keeps a grid's second axis in range */
    MOST_HIDDEN_IN_BLOCK = 1 << 10, /* past this, a block is sure to lose */
    GROUPED_SEQUENCES = 4,
    WARP_THREADS = 32
};

static int cell_of(const ig_tactic *tactic, const ig_node *node) {
    bool two_phases =
        tactic->variant[CELL] == IG_GRU_CELL && !ig_attr_int(node, "linear_before_reset");
    return two_phases ? IG_TWO_PHASE_GRU_CELL : tactic->variant[CELL];
}

static int phases_per_step(const ig_tactic *tactic, const ig_node *node) {
    return cell_of(tactic, node) == IG_TWO_PHASE_GRU_CELL ? 2 : 1;
}

static int64_t estimate(const ig_node *node, int input, int axis) {
    return ig_dim_estimate(node->in[input]->fact.type.dim[axis]);
}

static int64_t estimated_batch(const ig_node *node) {
    return estimate(node, X, !ig_attr_int(node, "layout"));
}

/* How many sequences share one reading of the weights. A plan's code depends on this, so it goes by
 * the type of X, and not by an estimate. */
static int grouped_sequences(const ig_node *node) {
    ig_dim batch = node->in[X]->fact.type.dim[!ig_attr_int(node, "layout")];
    return ig_dim_is(batch, 1) ? 1 : GROUPED_SEQUENCES;
}

/* Each direction has Tanh alone, or Sigmoid and then Tanh for the rest. */
static bool has_usual_activations(const ig_tactic *tactic, const ig_node *node) {
    static const size_t counts[] = {[IG_RNN_CELL] = 1, [IG_GRU_CELL] = 2, [IG_LSTM_CELL] = 3};
    size_t each = counts[tactic->variant[CELL]];
    ig_strings names = ig_attr_strings(node, "activations");
    for (size_t i = 0; i < names.count; i++)
        if (strcasecmp(names.items[i].data, each > 1 && i % each == 0 ? "Sigmoid" : "Tanh") != 0)
            return false;
    return true;
}

static bool fits_recurrent(const ig_tactic *tactic, const ig_node *node) {
    const ig_type *r = &node->in[R]->fact.type;
    if (!ig_takes_tensor_of(node, IG_SINGLE_FLOATS) || r->rank != 3) return false;
    bool in_block = tactic->variant[KERNEL] == IG_RECUR_IN_BLOCK;
    return ig_dim_at_most(r->dim[2], in_block ? MOST_HIDDEN_IN_BLOCK : MOST_HIDDEN) &&
           has_usual_activations(tactic, node);
}

/* Of the recurrence alone: its latency, and reading R for each step. */
static double recurrent_cost(const ig_tactic *tactic, const ig_node *node, int units) {
    const double barrier_seconds = 5e-7, launch_seconds = 2.5e-6, unit_bytes_per_second = 6e10;
    double steps = (double)estimate(node, X, (int)ig_attr_int(node, "layout"));
    double bytes = (double)estimate(node, R, 1) * (double)estimate(node, R, 2) *
                   ig_dtype_bits(ig_input_dtype(node, R)) / 8;
    bool in_block = tactic->variant[KERNEL] == IG_RECUR_IN_BLOCK;
    int64_t groups = ig_ceil_div(estimated_batch(node), in_block ? 1 : grouped_sequences(node));
    double readings = (double)groups * (double)estimate(node, R, 0) / units;
    double latency = phases_per_step(tactic, node) * (in_block ? barrier_seconds : launch_seconds);
    return steps *
           (latency + (in_block ? ceil(readings) : readings) * bytes / unit_bytes_per_second);
}

static const char *recurrent_source(const ig_tactic *tactic, const ig_node *node,
                                    const ig_backend *backend, ig_arena *arena) {
    (void)backend;
    ig_source source = {.arena = arena};
    ig_emit(&source, "using element = %s;\n", ig_cuda_type(ig_input_dtype(node, X)));
    ig_define(&source, "CELL", cell_of(tactic, node));
    ig_define(&source, "GROUPED", grouped_sequences(node));
    ig_emit_text(&source, ig_cuda_recurrent_h);
    ig_emit_text(&source, ig_cuda_recurrent);
    return ig_source_text(&source);
}

typedef struct recurrence {
    ig_recurrent_arguments arguments;
    ig_grid projection, grid;
    int64_t phases, state_floats;
} recurrence;

static void set_strides(ig_recurrent_arguments *a, bool batch_first, int64_t rows) {
    int64_t n = a->hidden, columns = a->ways * rows;
    if (batch_first) {
        a->projected_strides = (ig_recurrent_strides){columns, rows, a->steps * columns};
        a->y_strides = (ig_recurrent_strides){a->ways * n, n, a->steps * a->ways * n};
        a->state_strides = (ig_recurrent_strides){0, n, a->ways * n};
    } else {
        a->projected_strides = (ig_recurrent_strides){a->batch * columns, rows, columns};
        a->y_strides = (ig_recurrent_strides){a->ways * a->batch * n, a->batch * n, n};
        a->state_strides = (ig_recurrent_strides){0, a->batch * n, n};
    }
}

static ig_grid recurrence_grid(const ig_launch *launch, const ig_recurrent_arguments *a) {
    if (launch->tactic->variant[KERNEL] == IG_RECUR_ONE_PHASE)
        return (ig_grid){.blocks = {ig_ceil_div(a->batch, grouped_sequences(launch->node)),
                                    ig_ceil_div(a->hidden, IG_ONE_PHASE_UNITS), a->ways},
                         .threads = IG_ONE_PHASE_THREADS};
    int64_t threads = ig_round_up(a->hidden * IG_IN_BLOCK_LANES, WARP_THREADS);
    return (ig_grid){.blocks = {a->batch, 1, a->ways},
                     .threads = (int)ig_min(threads, IG_IN_BLOCK_THREADS),
                     .shared_bytes = (size_t)a->hidden * IG_STATE_VECTORS * sizeof(float)};
}

static void prepare_recurrent(ig_launch *launch, ig_arena *arena) {
    const ig_node *node = launch->node;
    const ig_tensor *x = launch->in[X], *weights = launch->in[R];
    bool batch_first = ig_attr_int(node, "layout");
    recurrence *r = launch->state = IG_NEW(arena, recurrence, 1);
    ig_recurrent_arguments *a = &r->arguments;
    *a = (ig_recurrent_arguments){.steps = x->dim[batch_first],
                                  .batch = x->dim[!batch_first],
                                  .features = x->dim[2],
                                  .hidden = weights->dim[2],
                                  .ways = weights->dim[0],
                                  .clip = ig_find_attr(node, "clip") ? ig_attr_float(node, "clip")
                                                                     : INFINITY,
                                  .reverses = ig_attr_is(node, "direction", "reverse"),
                                  .couples_gates = ig_attr_int(node, "input_forget") != 0};
    set_strides(a, batch_first, weights->dim[1]);
    int64_t rows = a->steps * a->batch, columns = a->ways * weights->dim[1];
    r->projection = (ig_grid){
        .blocks = {ig_ceil_div(rows, IG_PROJECTION_TILE), ig_ceil_div(columns, IG_PROJECTION_TILE)},
        .threads = IG_PROJECTION_THREADS};
    r->grid = recurrence_grid(launch, a);
    if (launch->tactic->variant[KERNEL] == IG_RECUR_ONE_PHASE) {
        r->phases = a->steps * phases_per_step(launch->tactic, node);
        r->state_floats = a->ways * a->batch * IG_STATE_VECTORS * a->hidden;
    }
    launch->scratch_bytes = (size_t)(r->state_floats + rows * columns) * sizeof(float);
}

static void bind_tensors(const ig_launch *launch, ig_recurrent_arguments *a) {
    const ig_tensor *const *in = launch->in;
    a->x = in[X]->data;
    a->w = in[W]->data;
    a->r = in[R]->data;
    a->has_vector_weights = ig_has_vector_rows(in[R], 4);
    a->bias = ig_data_of(in[B]);
    a->lengths = ig_data_of(in[LENGTHS]);
    a->initial_h = ig_data_of(in[INITIAL_H]);
    a->y = ig_data_of(launch->out[Y]);
    a->last_h = ig_data_of(launch->out[LAST_H]);
    if (launch->tactic->variant[CELL] != IG_LSTM_CELL) return;
    a->initial_c = ig_data_of(in[INITIAL_C]);
    a->peepholes = ig_data_of(in[PEEPHOLES]);
    a->last_c = ig_data_of(launch->out[LAST_C]);
}

static ig_status run_recurrent(const ig_launch *launch) {
    const recurrence *r = launch->state;
    ig_recurrent_arguments a = r->arguments;
    bind_tensors(launch, &a);
    a.fault = ig_cuda_fault(launch);
    a.states = launch->scratch;
    if (a.steps) {
        a.projected = a.states + r->state_floats;
        IG_TRY(ig_cuda_launch(launch, IG_PROJECT_INPUTS, r->projection, &a, sizeof a));
    }
    for (a.phase = -1; a.phase < r->phases; a.phase++)
        IG_TRY(ig_cuda_launch(launch, launch->tactic->variant[KERNEL], r->grid, &a, sizeof a));
    return IG_OK;
}

#define RECURRENT(name_, op_, cell, kernel)                                                        \
    .name = (name_), .op = (op_), .variant = {cell, kernel}, .fits = fits_recurrent,               \
    .cost = recurrent_cost, .source = recurrent_source, .prepare = prepare_recurrent,              \
    .run = run_recurrent

const ig_tactic ig_cuda_recurrent_tactics[] = {
    {RECURRENT("rnn_loop", "RNN", IG_RNN_CELL, IG_RECUR_IN_BLOCK)},
    {RECURRENT("rnn_steps", "RNN", IG_RNN_CELL, IG_RECUR_ONE_PHASE)},
    {RECURRENT("gru_loop", "GRU", IG_GRU_CELL, IG_RECUR_IN_BLOCK)},
    {RECURRENT("gru_steps", "GRU", IG_GRU_CELL, IG_RECUR_ONE_PHASE)},
    {RECURRENT("lstm_loop", "LSTM", IG_LSTM_CELL, IG_RECUR_IN_BLOCK)},
    {RECURRENT("lstm_steps", "LSTM", IG_LSTM_CELL, IG_RECUR_ONE_PHASE)},
    {0},
};
