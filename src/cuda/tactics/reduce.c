/* The Reduce operators, ArgMax and ArgMin, and the normalizations of channels-last images. */
#include "cuda/tactics/teams.h"
#include "ops/math/rules.h"

#include "cuda/kernels/reduce.h"

enum {
    SUM,
    MEAN,
    L1,
    SUM_SQUARE,
    PRODUCT,
    MIN,
    MAX,
    ARG_MIN,
    ARG_MAX,
    /* These take only floats. */
    L2,
    LOG_SUM,
    LOG_SUM_EXP,
    MOMENTS
};

static const char *const reducers[] = {
    [SUM] = "sum_reducer",
    [MEAN] = "mean_reducer",
    [L1] = "l1_reducer",
    [SUM_SQUARE] = "sum_square_reducer",
    [PRODUCT] = "product_reducer",
    [MIN] = "extreme_reducer<true>",
    [MAX] = "extreme_reducer<false>",
    [ARG_MIN] = "arg_reducer<true>",
    [ARG_MAX] = "arg_reducer<false>",
    [L2] = "l2_reducer",
    [LOG_SUM] = "log_sum_reducer",
    [LOG_SUM_EXP] = "log_sum_exp_reducer",
    [MOMENTS] = "moments_reducer",
};

/* In elements for each thread. */
enum {
    USUAL_SHARE = 16,
    SHARE_WORTH_A_LAUNCH = 32,
    LONGEST_SHARE = 1024 /* bounds the rounding error of a running sum */
};
enum { BLOCKS_PER_UNIT = 4, MOST_PARTS = 65535 };

typedef struct reduction {
    ig_reduce_arguments first;
    ig_merge_arguments second;
    ig_grid grid;
    bool merges;
    ig_group_norm_arguments norm;
} reduction;

static bool fits_reduction(const ig_tactic *tactic, const ig_node *node) {
    return ig_takes_tensor_of(node,
                              tactic->variant[0] < L2 ? IG_NUMBERS | IG_ONLY(IG_BOOL) : IG_FLOATS);
}

static const char *reduction_source(const ig_tactic *tactic, const ig_node *node,
                                    const ig_backend *backend, ig_arena *arena) {
    (void)backend;
    ig_dtype dtype = ig_input_dtype(node, 0);
    ig_source source = ig_team_source(arena, dtype);
    if (ig_is_float(dtype)) {
        ig_emit_text(&source, "#define LOWEST (-INFINITY)\n#define HIGHEST INFINITY\n");
    } else {
        ig_define(&source, "LOWEST", ig_lowest_integer(dtype));
        ig_define(&source, "HIGHEST", ig_highest_integer(dtype));
    }
    ig_define(&source, "LAST_WINS", ig_attr_int(node, "select_last_index") != 0);
    ig_emit_text(&source, ig_cuda_reduce_h);
    ig_emit_text(&source, ig_cuda_keys_cuh);
    ig_emit_text(&source, ig_cuda_reducers_cuh);
    ig_emit(&source, "using reducer = %s;\n", reducers[tactic->variant[0]]);
    ig_emit_text(&source, ig_cuda_reduce);
    if (tactic->variant[0] == MOMENTS) ig_emit_text(&source, ig_cuda_group_norm);
    return ig_source_text(&source);
}

/* Lines are cut where they are too few to fill the card, or very long. */
static int64_t count_parts(const ig_launch *launch, int64_t share, int64_t blocks) {
    if (share <= SHARE_WORTH_A_LAUNCH) return 1;
    int64_t to_fill_card = (int64_t)launch->backend->units * BLOCKS_PER_UNIT / blocks;
    int64_t parts = ig_min(to_fill_card, ig_ceil_div(share, USUAL_SHARE));
    return ig_min(ig_max(parts, ig_ceil_div(share, LONGEST_SHARE)), MOST_PARTS);
}

/* Each result comes from `lines_per_result` lines in a row. */
static reduction *plan_reduction(ig_launch *launch, ig_arena *arena, uint32_t axes,
                                 int64_t lines_per_result) {
    reduction *r = launch->state = IG_NEW(arena, reduction, 1);
    ig_reduce_arguments *first = &r->first;
    first->lines = ig_walk_of(launch->in[0], ~axes);
    first->along = ig_walk_of(launch->in[0], axes);
    int64_t lines = first->lines.count, length = first->along.count;
    bool is_contiguous = first->along.stride[0] == 1 || lines == 1;
    first->team = ig_choose_team(launch, (ig_team_job){lines, length, is_contiguous, USUAL_SHARE});
    r->grid = ig_team_grid(first->team, lines);
    int64_t share = ig_ceil_div(length, first->team.size);
    int64_t parts = r->grid.blocks[1] = count_parts(launch, share, r->grid.blocks[0]);
    first->part_length = ig_ceil_div(share, parts) * first->team.size;

    r->second = (ig_merge_arguments){.results = lines / lines_per_result,
                                     .parts_per_result = parts * lines_per_result,
                                     .length = length};
    r->second.team = ig_choose_team(
        launch, (ig_team_job){r->second.results, r->second.parts_per_result, true, USUAL_SHARE});
    r->merges = r->second.parts_per_result > 1;
    if (r->merges) launch->scratch_bytes = (size_t)(lines * parts) * IG_REDUCER_STATE_BYTES;
    return r;
}

static ig_status reduce_into(const ig_launch *launch, void *results) {
    const reduction *r = launch->state;
    ig_reduce_arguments first = r->first;
    ig_merge_arguments second = r->second;
    first.x = launch->in[0]->data;
    first.y = second.y = results;
    second.parts = first.parts = r->merges ? launch->scratch : NULL;
    IG_TRY(ig_cuda_launch(launch, IG_REDUCE_LINES, r->grid, &first, sizeof first));
    if (!r->merges) return IG_OK;
    return ig_cuda_launch(launch, IG_REDUCE_PARTS, ig_team_grid(second.team, second.results),
                          &second, sizeof second);
}

static void prepare_reduce(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *listed = launch->in[1];
    int64_t count = listed ? ig_count(listed) : 0;
    uint32_t axes = count || ig_attr_int(launch->node, "noop_with_empty_axes") ? 0 : UINT32_MAX;
    for (int64_t i = 0; i < count; i++)
        axes |= 1U << ig_axis(ig_get_int(listed, i), launch->in[0]->rank);
    plan_reduction(launch, arena, axes, 1);
}

static void prepare_arg(ig_launch *launch, ig_arena *arena) {
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), launch->in[0]->rank);
    plan_reduction(launch, arena, 1U << axis, 1);
}

static ig_status run_reduction(const ig_launch *launch) {
    return reduce_into(launch, launch->out[0]->data);
}

/* ---- InstanceNormalization and GroupNormalization ---- */

static void prepare_groups(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *x = launch->in[0];
    int last = x->rank - 1;
    int64_t channels = x->dim[last], groups = ig_attr_int(launch->node, "num_groups");
    if (!groups) groups = channels;
    reduction *r = plan_reduction(launch, arena, ~(1U | 1U << last), channels / groups);
    r->norm = (ig_group_norm_arguments){.rows = ig_count_between(x, 0, last),
                                        .pixels = ig_count_between(x, 1, last),
                                        .channels = channels,
                                        .groups = groups,
                                        .x_stride = ig_row_stride(x),
                                        .y_stride = ig_row_stride(launch->out[0]),
                                        .group_size = ig_cuda_divisor(channels / groups),
                                        .epsilon = ig_attr_float(launch->node, "epsilon")};
    launch->scratch_bytes += (size_t)r->second.results * sizeof(ig_group_statistics);
}

static ig_status run_groups(const ig_launch *launch) {
    enum { WIDTH = IG_GROUP_NORM_WIDTH };
    const reduction *r = launch->state;
    const ig_tensor *const *in = launch->in;
    ig_group_norm_arguments a = r->norm;
    IG_TRY(ig_expect_narrow(a.channels, "channels"));
    /* They follow the parts. */
    void *end = (char *)launch->scratch + launch->scratch_bytes;
    ig_group_statistics *statistics = (ig_group_statistics *)end - r->second.results;
    IG_TRY(reduce_into(launch, statistics));
    a.statistics = statistics;
    a.x = in[0]->data;
    a.scale = in[1]->data;
    a.bias = in[2]->data;
    a.y = launch->out[0]->data;
    bool vectors = ig_has_vector_rows(in[0], WIDTH) && ig_has_vector_rows(launch->out[0], WIDTH) &&
                   ig_starts_on_vector(in[1], WIDTH) && ig_starts_on_vector(in[2], WIDTH);
    return ig_cuda_launch(launch, vectors ? IG_NORMALIZE_VECTORS : IG_NORMALIZE_ELEMENTS,
                          ig_item_grid(ig_count(in[0]) / (vectors ? WIDTH : 1)), &a, sizeof a);
}

#define REDUCTION(name_, op_, kind)                                                                \
    .name = (name_), .op = (op_), .variant = {kind}, .strided_inputs = IG_INPUT(0),                \
    .fits = fits_reduction, .source = reduction_source
#define REDUCE(name, op, kind)                                                                     \
    REDUCTION(name, op, kind), .prepare = prepare_reduce, .run = run_reduction
#define ARG(name, op, kind) REDUCTION(name, op, kind), .prepare = prepare_arg, .run = run_reduction
#define GROUPS(name, op)                                                                           \
    REDUCTION(name, op, MOMENTS), .domain = IG_INGOT_DOMAIN, .strided_outputs = IG_ALL_PORTS,      \
                                  .prepare = prepare_groups, .run = run_groups

const ig_tactic ig_cuda_reduce_tactics[] = {
    {REDUCE("reduce_sum", "ReduceSum", SUM)},
    {REDUCE("reduce_mean", "ReduceMean", MEAN)},
    {REDUCE("reduce_l1", "ReduceL1", L1)},
    {REDUCE("reduce_l2", "ReduceL2", L2)},
    {REDUCE("reduce_sum_square", "ReduceSumSquare", SUM_SQUARE)},
    {REDUCE("reduce_log_sum", "ReduceLogSum", LOG_SUM)},
    {REDUCE("reduce_log_sum_exp", "ReduceLogSumExp", LOG_SUM_EXP)},
    {REDUCE("reduce_prod", "ReduceProd", PRODUCT)},
    {REDUCE("reduce_min", "ReduceMin", MIN)},
    {REDUCE("reduce_max", "ReduceMax", MAX)},
    {ARG("arg_min", "ArgMin", ARG_MIN)},
    {ARG("arg_max", "ArgMax", ARG_MAX)},
    {GROUPS("instance_norm", "InstanceNormalization")},
    {GROUPS("group_norm", "GroupNormalization")},
    {0},
};
