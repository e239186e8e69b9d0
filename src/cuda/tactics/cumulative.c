/* CumSum and CumProd along any axis. */
#include "cuda/tactics/teams.h"
#include "ops/math/rules.h"

#include "cuda/kernels/cumulative.h"

enum { X, AXIS };

typedef struct options {
    bool is_exclusive, reverses;
} options;

static bool fits_cumulative(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_takes_tensor_of(node, IG_NUMBERS);
}

static const char *cumulative_source(const ig_tactic *tactic, const ig_node *node,
                                     const ig_backend *backend, ig_arena *arena) {
    (void)tactic;
    (void)backend;
    ig_source source = ig_team_source(arena, ig_input_dtype(node, X));
    ig_define(&source, "MULTIPLIES", ig_is_op(node, "CumProd"));
    ig_emit_text(&source, ig_cuda_cumulative_h);
    ig_emit_text(&source, ig_cuda_cumulative);
    return ig_source_text(&source);
}

static void prepare_cumulative(ig_launch *launch, ig_arena *arena) {
    options *o = launch->state = IG_NEW(arena, options, 1);
    *o = (options){ig_attr_int(launch->node, "exclusive"), ig_attr_int(launch->node, "reverse")};
}

static ig_status run_cumulative(const ig_launch *launch) {
    const options *o = launch->state;
    const ig_tensor *x = launch->in[X];
    /* The axis does not affect the shape, so its value may come here unchecked. */
    uint32_t axes = 0;
    IG_TRY(ig_add_axis(ig_get_int(launch->in[AXIS], 0), x->rank, &axes));
    ig_walk along = ig_walk_of(x, axes);
    int64_t step = along.stride[0];
    ig_cumulative_arguments a = {.x = x->data,
                                 .y = launch->out[0]->data,
                                 .lines = ig_walk_of(x, ~axes),
                                 .length = along.count,
                                 .start = o->reverses ? (along.count - 1) * step : 0,
                                 .step = o->reverses ? -step : step,
                                 .is_exclusive = o->is_exclusive};
    int64_t runs = ig_ceil_div(a.length, IG_CUMULATIVE_RUN);
    a.team = ig_choose_team(launch, (ig_team_job){a.lines.count, runs, step == 1, 1});
    return ig_cuda_launch(launch, 0, ig_team_grid(a.team, a.lines.count), &a, sizeof a);
}

#define CUMULATIVE(name_, op_)                                                                     \
    .name = (name_), .op = (op_), .host_inputs = IG_INPUT(AXIS), .fits = fits_cumulative,          \
    .source = cumulative_source, .prepare = prepare_cumulative, .run = run_cumulative

const ig_tactic ig_cuda_cumulative_tactics[] = {
    {CUMULATIVE("cum_sum", "CumSum")},
    {CUMULATIVE("cum_prod", "CumProd")},
    {0},
};
